/* What an operator does to the nodes of a simulated cluster. */
#pragma once

#include "tests/simulator/client.h"

/* These ask through a running member, and do not wait. `operation` may be NULL. */
void start_add_node(struct world *world, uint32_t node, const char *zone, uint32_t replaces,
                    struct operation *operation);
void start_remove_node(struct world *world, uint32_t node, struct operation *operation);
void start_set_zone(struct world *world, uint32_t node, const char *zone, struct operation *operation);

/* Takes the next step in making the node a member, whatever state it is in, and returns whether it is one. */
bool operator_bring_in(struct world *world, uint32_t node);
