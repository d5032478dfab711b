/* A walk past a shard's replicas, a few in each turn of the loop, which takes the census of each partition that is led
 * there. It writes no log entry and wakes no group. */
#pragma once

#include "broker/partition/census.h"
#include "broker/shard/shard.h"

struct canvass {
    /* The caller sets these. */
    uint64_t namespace_id; /* if not 0, only its partitions are visited, and it is charged */
    uint64_t entity_id;    /* if not 0, only this one's */
    uint64_t deadline_ms;  /* after which it no longer waits for the disk */
    /* `census` is NULL unless the replica leads a partition, and could be read in time. */
    void (*visit)(struct canvass *canvass, struct group *group, const struct census *census);
    /* Called once, and may free the canvass. `finished` is false if the shard is stopping. */
    void (*end)(struct canvass *canvass, bool finished);

    struct shard *shard;
    size_t skipped;   /* partitions that were not read by the deadline */
    uint32_t *groups; /* the ids of those that are yet to be visited, since any may go meanwhile */
    size_t group_count;
    struct timer turn;
    LIST_ENTRY(canvass) link;
};

LIST_HEAD(canvasses, canvass);

/* On the shard's own thread. */
void canvass_start(struct canvass *canvass, struct shard *shard);
void canvasses_end(struct canvasses *canvasses);
