#include "storage/reclaimer.h"

#define ROUND_NS (UINT64_C(1000) * 1000 * 1000)

enum {
    ROUNDS_WITH_ROOM = 20,
    /* Short of room, it is worth eight times the trouble. */
    URGENCY = 8,
    /* Below this, a family is not worth the trouble. */
    FAMILY_BYTES_MIN = 8 * 1024 * 1024,
    /* Compacting costs as much as there are keys, so it waits until one in this many has been deleted. */
    KEYS_PER_DELETE = 8,
    /* Nobody knows how much a range held. */
    RANGE_DELETES = 1 << 20,
};

void reclaimer_count(struct reclaimer *reclaimer, const struct change *change)
{
    if (change->kind != CHANGE_PUT)
        atomic_fetch_add_explicit(&reclaimer->deletes[change->space], change->kind == CHANGE_DELETE ? 1 : RANGE_DELETES,
                                  memory_order_relaxed);
}

static uint64_t property(const struct reclaimer *reclaimer, enum storage_space space, const char *name)
{
    uint64_t value = 0;
    rocksdb_property_int_cf(reclaimer->database, reclaimer->families[space], name, &value);
    return value;
}

static void compact(const struct reclaimer *reclaimer, enum storage_space space)
{
    enum { BOTTOMMOST_FORCE_OPTIMIZED = 3 };
    rocksdb_compactoptions_t *options = rocksdb_compactoptions_create();
    rocksdb_compactoptions_set_exclusive_manual_compaction(options, false);
    rocksdb_compactoptions_set_bottommost_level_compaction(options, BOTTOMMOST_FORCE_OPTIMIZED);
    rocksdb_compact_range_cf_opt(reclaimer->database, reclaimer->families[space], options, NULL, 0, NULL, 0);
    rocksdb_compactoptions_destroy(options);
}

/* Of the blob files, oldest first, compactions rewrite this share. */
static void set_blob_collection(const struct reclaimer *reclaimer, enum storage_space space, uint64_t percent)
{
    char *cutoff = text_format("%" PRIu64 ".%02" PRIu64, percent / 100, percent % 100);
    char *complaint = NULL; /* Only space depends on it. */
    rocksdb_set_options_cf(
        reclaimer->database, reclaimer->families[space], 2,
        (const char *const[]){"enable_blob_garbage_collection", "blob_garbage_collection_age_cutoff"},
        (const char *const[]){percent > 0 ? "true" : "false", cutoff}, &complaint);
    rocksdb_free(complaint);
    free(cutoff);
}

/* A blob file goes only when all of it is dead. Copying the living out is worth it once they are the lesser half. The
 * copy is made before anything is deleted, so a disk with little room gets there in several passes. */
static void collect_blobs(const struct reclaimer *reclaimer, enum storage_space space, uint64_t urgency)
{
    uint64_t garbage_bytes = property(reclaimer, space, "rocksdb.live-blob-file-garbage-size");
    uint64_t all_bytes = property(reclaimer, space, "rocksdb.live-blob-file-size");
    if (garbage_bytes * urgency < FAMILY_BYTES_MIN || 2 * garbage_bytes * urgency < all_bytes)
        return;
    uint64_t spare_bytes = warden_room(reclaimer->warden).free_bytes / 2;
    uint64_t percent = all_bytes - garbage_bytes <= spare_bytes ? 100 : MAX(100 * spare_bytes / all_bytes, 1);
    set_blob_collection(reclaimer, space, percent);
    compact(reclaimer, space);
    set_blob_collection(reclaimer, space, 0);
}

static void reclaim(struct reclaimer *reclaimer, enum storage_space space, uint64_t urgency)
{
    uint64_t deletes = atomic_load(&reclaimer->deletes[space]);
    uint64_t bytes = property(reclaimer, space, "rocksdb.live-sst-files-size") +
                     property(reclaimer, space, "rocksdb.live-blob-file-size") +
                     property(reclaimer, space, "rocksdb.cur-size-all-mem-tables");
    if (deletes > 0 && bytes * urgency >= FAMILY_BYTES_MIN &&
        deletes * KEYS_PER_DELETE * urgency >= property(reclaimer, space, "rocksdb.estimate-num-keys")) {
        atomic_fetch_sub(&reclaimer->deletes[space], deletes);
        compact(reclaimer, space);
    } else if (urgency == 1) {
        return;
    }
    collect_blobs(reclaimer, space, urgency);
}

static void reclaim_until_stopped(void *argument)
{
    struct reclaimer *reclaimer = argument;
    uv_mutex_lock(&reclaimer->mutex);
    for (uint64_t round = 1; !reclaimer->stopping; round++) {
        if (uv_cond_timedwait(&reclaimer->stop_wanted, &reclaimer->mutex, ROUND_NS) == 0)
            continue;
        uv_mutex_unlock(&reclaimer->mutex);
        bool is_short = warden_room(reclaimer->warden).is_short;
        if (is_short || round % ROUNDS_WITH_ROOM == 0)
            for (enum storage_space space = 0; space < STORAGE_SPACE_COUNT; space++)
                reclaim(reclaimer, space, is_short ? URGENCY : 1);
        uv_mutex_lock(&reclaimer->mutex);
    }
    uv_mutex_unlock(&reclaimer->mutex);
}

void reclaimer_start(struct reclaimer *reclaimer, rocksdb_t *database, rocksdb_column_family_handle_t **families,
                     struct warden *warden)
{
    reclaimer->warden = warden;
    reclaimer->database = database;
    reclaimer->families = families;
    for (size_t space = 0; space < STORAGE_SPACE_COUNT; space++)
        atomic_init(&reclaimer->deletes[space], 1); /* The last run may have left some. */
    CHECK(uv_mutex_init(&reclaimer->mutex) == 0 && uv_cond_init(&reclaimer->stop_wanted) == 0);
    CHECK(uv_thread_create(&reclaimer->thread, reclaim_until_stopped, reclaimer) == 0);
}

void reclaimer_stop(struct reclaimer *reclaimer)
{
    uv_mutex_lock(&reclaimer->mutex);
    reclaimer->stopping = true;
    uv_cond_signal(&reclaimer->stop_wanted);
    uv_mutex_unlock(&reclaimer->mutex);
    rocksdb_cancel_all_background_work(reclaimer->database, false);
    uv_thread_join(&reclaimer->thread);
    uv_cond_destroy(&reclaimer->stop_wanted);
    uv_mutex_destroy(&reclaimer->mutex);
}
