/* Gives the disk back. RocksDB frees what was deleted only when it compacts, and it compacts only under writes, so a
 * queue that has been drained would keep its space until the next load came. This thread compacts once a good part of
 * a family has been deleted, and much sooner when the disk is short of room. */
#pragma once

#include <stdatomic.h>

#include <rocksdb/c.h>
#include <uv.h>

#include "storage/warden.h"

struct reclaimer {
    rocksdb_t *database;
    rocksdb_column_family_handle_t **families;
    struct warden *warden;
    atomic_uint_fast64_t deletes[STORAGE_SPACE_COUNT];
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t stop_wanted;
    bool stopping;
};

void reclaimer_start(struct reclaimer *reclaimer, rocksdb_t *database, rocksdb_column_family_handle_t **families,
                     struct warden *warden);
/* From any thread. */
void reclaimer_count(struct reclaimer *reclaimer, const struct change *change);
/* Ends RocksDB's background work, so the database must be closed next. */
void reclaimer_stop(struct reclaimer *reclaimer);
