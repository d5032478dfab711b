/* Which of a node's shards has what. Every group belongs to a slot for life, and the slots are dealt out to however
 * many shards the node runs. So a sender need not know that number, and it can change at any restart. A shard's own
 * number is one of its slots. */
#pragma once

#include "base/crew.h"

enum {
    SLOT_COUNT = 4 * CREW_MAX, /* which most numbers of cores divide */
    FIRST_SLOT = 0,
    EVERY_SLOT = 255, /* as an address: one copy for each shard */
};

/* The first group, which is the catalog, is the first shard's. */
static inline uint8_t slot_of_group(uint32_t group)
{
    return (uint8_t)((group - 1) % SLOT_COUNT);
}

static inline size_t slot_shard(uint8_t slot, const struct crew *crew)
{
    return slot % crew->count;
}
