/* The state machine of one partition of a queue or topic, and what its leader must propose for it. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/machine/service.h"
#include "broker/partition/cache.h"

/* Its instance is the service in one of these. */
extern const struct machine_class PARTITION_MACHINE;

/* For the leader, in a query: proposes what the partition lacks of the catalog's description of its entity. */
void partition_propose_description(struct service *service, struct state *state, const struct catalog *catalog);
