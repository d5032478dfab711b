/* Where everything lies in a node's storage. A store is the local number under which one copy of a group's log and
 * state is kept, so that a snapshot is staged beside the old copy and takes its place with one small write.
 *
 *     STORAGE_STATE   0 | name                      facts about the node
 *                     0 | 'c' | slot: 1             how many stores a slot has had, and its last replica
 *                     1 | group: 4                  a replica: its id, store, term and vote
 *                     2 | store: 8                  a store that is being staged, and is dropped after a crash
 *                     3 | store: 8 | 0              the checkpoint: how far the records have been applied
 *                     3 | store: 8 | 1 | index: 8   a log entry's term, type and size
 *                     3 | store: 8 | 2 | key        a row of the state machine's records
 *     STORAGE_PACKS   store: 8 | pack: 8            a log entry's payload, or bodies from a snapshot */
#pragma once

#include "storage/batch.h"

/* Of this layout and of every value in it. A node refuses a storage with a higher one. */
enum { STORAGE_FORMAT = 1 };

enum node_fact {
    FACT_IDENTITY = 'i',
    FACT_FOUNDING = 'f',
    FACT_COUNTERS = 'c',
    FACT_VERSION = 'v',
    FACT_RETIRED = 'x'
};

struct storage_key {
    uint8_t data[48];
    size_t size;
};

static inline struct bytes storage_key_bytes(const struct storage_key *key)
{
    return bytes_of(key->data, key->size);
}

struct storage_key fact_key(enum node_fact fact);
struct storage_key counters_key(uint8_t slot);
struct storage_key replica_key(uint32_t group);
struct storage_key staging_key(uint64_t store);
struct storage_key checkpoint_key(uint64_t store);
struct storage_key entry_key(uint64_t store, uint64_t index);
struct storage_key record_key(uint64_t store, struct bytes key);
struct storage_key pack_key(uint64_t store, uint64_t pack);

/* The key of a record, from its key in the storage. */
struct bytes record_key_inner(struct bytes stored);
/* The number that ends a staging, entry or pack key. */
uint64_t storage_key_number(struct bytes stored);

void batch_delete_store(struct storage_batch *batch, uint64_t store);
