/* Strikes the cluster at random, and takes each fault back after a while. A seed uses only some kinds of fault, so
 * that the rare effects of one are not drowned by another's. */
#pragma once

#include "tests/simulator/simulation.h"

struct nemesis *nemesis_start(struct simulation *simulation);
/* Heals everything but the wrong clock, waits for congested links to clear and removed nodes to be back, and frees the
 * nemesis. */
void nemesis_stop(struct nemesis *nemesis);
