/* What the scenario tests share. Set RAFTBUS_VERBOSE to see the nodes' logs. */
#pragma once

#include "tests/simulator/client.h"
#include "tests/support/test.h"

/* A founded cluster with a namespace. It has three nodes unless the options say otherwise. */
struct world *scenario_begin(struct world_options options);
/* Fails the test on a violation, and frees the world. */
void scenario_end(struct world *world);

/* With locks of five seconds. */
uint64_t scenario_queue(struct world *world, const char *name);
/* The lowest node that is neither of these. */
uint32_t other_node(uint32_t a, uint32_t b);
/* `expected` is the bodies, with a space between each two. */
void assert_bodies(const struct messages *messages, const char *expected);
void assert_contents(struct world *world, uint32_t node, struct address address, const char *expected);
