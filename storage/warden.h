/* A thread for the database's light chores, which must not wait behind a compaction: it measures the room on the disk,
 * keeps the witness up with the manifest, and empties the write-ahead log when nothing is being written. Damage to that
 * log costs the whole store, and damage to a table or blob file only what it hits. */
#pragma once

#include <stdatomic.h>

#include <rocksdb/c.h>

#include "storage/storage.h"
#include "storage/witness.h"

struct warden {
    rocksdb_t *database;
    rocksdb_column_family_handle_t **families;
    struct witness *witness;
    uv_thread_t thread;
    uv_mutex_t mutex; /* guards the next three */
    uv_cond_t stop_wanted;
    bool stopping;
    uint64_t wanted_reserve_bytes;
    struct storage_room room;

    uint64_t seen_sequence, flushed_sequence;
    unsigned idle_rounds, rounds_since_flush;
};

void warden_start(struct warden *warden, rocksdb_t *database, rocksdb_column_family_handle_t **families,
                  struct witness *witness);
/* Empties the write-ahead log a last time. `warden_room` may be called until `warden_free`. */
void warden_stop(struct warden *warden);
void warden_free(struct warden *warden);

/* These two are for any thread. 0 stands for the standard reserve. */
void warden_set_reserve(struct warden *warden, uint64_t bytes);
struct storage_room warden_room(struct warden *warden);

/* Of the file system that holds the path. All zeros if that cannot be told. */
struct storage_room room_measure(const char *path);
