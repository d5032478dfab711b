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
/* Of the world's namespace. Returns once every node's meter has it. */
void scenario_set_quota(struct world *world, enum quota_id id, uint64_t value);
/* The lowest node that is neither of these. */
uint32_t other_node(uint32_t a, uint32_t b);
/* Sends that many messages of that size, one by one. Each is its number from `first`, padded with spaces. */
void scenario_fill(struct world *world, uint32_t node, uint64_t queue, size_t first, size_t count, size_t size);
/* Takes that many messages under lock, and settles them all in one way. */
void scenario_settle(struct world *world, uint32_t node, uint64_t queue, uint32_t count, enum settlement settlement);
/* The messages are those of `scenario_fill`, numbered from 0. */
void assert_filled(const struct messages *messages, size_t count, size_t size);
/* Runs `story` in a child process, which must stop itself with these words. */
void assert_stops(struct world *world, void (*story)(struct world *world, uint64_t queue), uint64_t queue,
                  const char *words);
/* `expected` is the bodies, with a space between each two. */
void assert_bodies(const struct messages *messages, const char *expected);
void assert_contents(struct world *world, uint32_t node, struct address address, const char *expected);
