/* What must come to hold in a healed cluster that is left alone. Each runs the world until it does, and reports a
 * violation after two minutes. */
#pragma once

#include "tests/simulator/world.h"

/* Every node has the replicas that the catalog gives it and no others, all asleep with equal states on disk. */
void audit_rest(struct world *world);
/* Besides, every outbox is empty. */
void audit_transfers(struct world *world);
/* That, and once every message is consumed: no body, log entry, output or stray store is left on any disk. */
void audit_emptiness(struct world *world);
