#include "storage/warden.h"

#include <pthread.h>
#include <sys/statvfs.h>

enum {
    ROUND_MS = 1000,
    /* A disk is looked at again before writes at this rate could have taken it into the reserve. */
    FASTEST_BYTES_PER_MS = 2 * 1024 * 1024,
    LOOK_MS_MIN = 20,
    IDLE_ROUNDS = 2,
    /* Each flush makes files, which must then be compacted. */
    ROUNDS_BETWEEN_FLUSHES = 30,
};

/* The write-ahead log, the flushes of every write buffer, and what clients have in flight. */
#define WORKING_BYTES (512 * MIB)
/* RocksDB compacts no more than about this at a time. */
#define COMPACTION_BYTES_MAX (2048 * MIB)

struct storage_room room_measure(const char *path)
{
    struct statvfs facts;
    if (statvfs(path, &facts) != 0)
        return (struct storage_room){0};
    return (struct storage_room){.total_bytes = facts.f_blocks * facts.f_frsize,
                                 .free_bytes = facts.f_bavail * facts.f_frsize};
}

/* Space comes back only by compaction, which writes a copy of the records before it deletes them. */
static uint64_t standard_reserve(const struct warden *warden, uint64_t total_bytes)
{
    uint64_t record_bytes = 0;
    rocksdb_property_int_cf(warden->database, warden->families[STORAGE_STATE], "rocksdb.live-sst-files-size",
                            &record_bytes);
    return MIN(WORKING_BYTES, total_bytes / 3) + MIN(record_bytes, COMPACTION_BYTES_MAX);
}

/* Returns how long until the next look. */
static uint64_t look_at_disk(struct warden *warden)
{
    struct storage_room room = room_measure(warden->witness->directory);
    uint64_t standard = standard_reserve(warden, room.total_bytes);
    uv_mutex_lock(&warden->mutex);
    room.reserve_bytes = warden->wanted_reserve_bytes != 0 ? warden->wanted_reserve_bytes : standard;
    uint64_t needed_bytes = room.reserve_bytes + (warden->room.is_short ? room.reserve_bytes / 8 : 0);
    room.is_short = room.total_bytes > 0 && room.free_bytes < needed_bytes;
    warden->room = room;
    uv_mutex_unlock(&warden->mutex);
    uint64_t safe_ms = (room.free_bytes - MIN(room.free_bytes, needed_bytes)) / FASTEST_BYTES_PER_MS;
    return MIN(MAX(safe_ms, (uint64_t)LOOK_MS_MIN), (uint64_t)ROUND_MS);
}

static void flush(const struct warden *warden, bool wait)
{
    rocksdb_flushoptions_t *options = rocksdb_flushoptions_create();
    rocksdb_flushoptions_set_wait(options, wait);
    for (enum storage_space space = 0; space < STORAGE_SPACE_COUNT; space++) {
        char *complaint = NULL; /* The log still has it all, and the next write fails for the same reason. */
        rocksdb_flush_cf(warden->database, options, warden->families[space], &complaint);
        rocksdb_free(complaint);
    }
    rocksdb_flushoptions_destroy(options);
}

static void flush_if_idle(struct warden *warden)
{
    uint64_t sequence = rocksdb_get_latest_sequence_number(warden->database);
    warden->idle_rounds = sequence == warden->seen_sequence ? warden->idle_rounds + 1 : 0;
    warden->seen_sequence = sequence;
    if (++warden->rounds_since_flush < ROUNDS_BETWEEN_FLUSHES || warden->idle_rounds < IDLE_ROUNDS ||
        sequence == warden->flushed_sequence)
        return;
    warden->flushed_sequence = sequence;
    warden->rounds_since_flush = 0;
    flush(warden, false);
}

/* False once the warden is to stop. */
static bool rest(struct warden *warden, uint64_t duration_ms)
{
    uv_mutex_lock(&warden->mutex);
    if (!warden->stopping)
        uv_cond_timedwait(&warden->stop_wanted, &warden->mutex, duration_ms * 1000 * 1000);
    bool goes_on = !warden->stopping;
    uv_mutex_unlock(&warden->mutex);
    return goes_on;
}

static void watch_until_stopped(void *argument)
{
    struct warden *warden = argument;
    pthread_setname_np(pthread_self(), "raftbus:warden");
    for (uint64_t waited_ms = 0, wait_ms = LOOK_MS_MIN; rest(warden, wait_ms); wait_ms = look_at_disk(warden)) {
        waited_ms += wait_ms;
        if (waited_ms < ROUND_MS)
            continue;
        waited_ms = 0;
        witness_follow_manifest(warden->witness);
        witness_save(warden->witness);
        flush_if_idle(warden);
    }
}

void warden_start(struct warden *warden, rocksdb_t *database, rocksdb_column_family_handle_t **families,
                  struct witness *witness)
{
    *warden = (struct warden){
        .database = database, .families = families, .witness = witness, .rounds_since_flush = ROUNDS_BETWEEN_FLUSHES};
    CHECK(uv_mutex_init(&warden->mutex) == 0 && uv_cond_init(&warden->stop_wanted) == 0);
    witness_follow_manifest(witness);
    witness_save(witness);
    look_at_disk(warden);
    CHECK(uv_thread_create(&warden->thread, watch_until_stopped, warden) == 0);
}

void warden_stop(struct warden *warden)
{
    uv_mutex_lock(&warden->mutex);
    warden->stopping = true;
    uv_cond_signal(&warden->stop_wanted);
    uv_mutex_unlock(&warden->mutex);
    uv_thread_join(&warden->thread);
    flush(warden, true);
}

void warden_free(struct warden *warden)
{
    uv_cond_destroy(&warden->stop_wanted);
    uv_mutex_destroy(&warden->mutex);
}

void warden_set_reserve(struct warden *warden, uint64_t bytes)
{
    uv_mutex_lock(&warden->mutex);
    warden->wanted_reserve_bytes = bytes;
    uv_mutex_unlock(&warden->mutex);
    look_at_disk(warden);
}

struct storage_room warden_room(struct warden *warden)
{
    uv_mutex_lock(&warden->mutex);
    struct storage_room room = warden->room;
    uv_mutex_unlock(&warden->mutex);
    return room;
}
