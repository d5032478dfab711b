#include "storage/rocks.h"

#include <pthread.h>
#include <unistd.h>

#include <rocksdb/c.h>

#include "base/file.h"
#include "storage/reclaimer.h"

enum { BLOCK_CACHE_BYTES = 32 * 1024 * 1024, BLOOM_BITS_PER_KEY = 10 };

/* Debian's RocksDB aborts, and names no cause, when it cannot write to its diary, the file LOG. So that gets only the
 * lines about opening, for which there must be room. Every failure reaches us as a complaint. */
static const char DATABASE_OPTIONS[] =
    "max_total_wal_size=128M;"
    "track_and_verify_wals_in_manifest=true;"
    "create_if_missing=true;create_missing_column_families=true;max_open_files=1024;max_background_jobs=3;"
    "enable_write_thread_adaptive_yield=false;allow_concurrent_memtable_write=false;avoid_unnecessary_blocking_io=true;"
    "info_log_level=HEADER_LEVEL;keep_log_file_num=4;stats_dump_period_sec=0;max_manifest_file_size=32M";

static const struct {
    const char *name, *options;
} FAMILIES[STORAGE_SPACE_COUNT] = {
    [STORAGE_STATE] = {"default", "memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.05;"
                                  "write_buffer_size=16M;max_write_buffer_number=3;compression=kNoCompression;"
                                  "level_compaction_dynamic_level_bytes=true"},
    /* Packs die in the order of their birth, so most blob files empty without being rewritten. */
    [STORAGE_PACKS] = {"packs", "write_buffer_size=64M;max_write_buffer_number=3;compression=kNoCompression;"
                                "enable_blob_files=true;min_blob_size=512;enable_blob_garbage_collection=false;"
                                "blob_garbage_collection_age_cutoff=1.0;"
                                "level_compaction_dynamic_level_bytes=true"},
};

struct database {
    size_t users;
    int directory_lock;
    rocksdb_t *handle;
    rocksdb_column_family_handle_t *families[STORAGE_SPACE_COUNT];
    struct reclaimer reclaimer;
    struct witness witness;
    struct warden warden;
    void (*on_damage)(void *context, const struct error *cause);
    void *damage_context;
};

/* One loop's way to it. */
struct rocks {
    struct storage storage;
    struct loop *loop;
    struct database *database;
    size_t jobs_running, views_open;

    /* Writes have a thread of their own, so that a commit never waits behind reads. The write belongs to that thread
     * from `write_wanted` until `write_finished`. */
    uv_thread_t writer;
    uv_sem_t write_wanted, write_finished;
    uv_async_t wake_loop;
    struct {
        const struct storage_batch *batch; /* NULL between writes */
        void (*done)(void *context, const struct error *failure);
        void *context;
        struct error outcome;
    } write;
};

struct running_job {
    uv_work_t work;
    struct rocks *rocks;
    struct storage_job *job;
};

static struct rocks *rocks_of(struct storage *storage)
{
    return CONTAINER_OF(storage, struct rocks, storage);
}

static const char *chars(struct bytes bytes)
{
    return bytes.size > 0 ? (const char *)bytes.data : "";
}

/* Frees RocksDB's complaint, which is NULL after a success. */
static enum status take_complaint(char *complaint, struct error *error)
{
    if (complaint == NULL)
        return RB_OK;
    bool corrupt = bytes_start_with(bytes_of_text(complaint), bytes_of_text("Corruption")) ||
                   bytes_start_with(bytes_of_text(complaint), bytes_of_text("IO error: No such file"));
    error_set(error, corrupt ? RB_CORRUPT : RB_IO, "%s", complaint);
    rocksdb_free(complaint);
    return error->code;
}

static void report_damage(const struct database *database, const struct error *error)
{
    if (error->code == RB_CORRUPT && database->on_damage != NULL)
        database->on_damage(database->damage_context, error);
}

/* A damaged blob does no harm where it lies: it is not read again once its pack has been written anew. */
static enum status take_read_complaint(const struct rocks *rocks, char *complaint, struct error *error)
{
    if (take_complaint(complaint, error) == RB_OK)
        return RB_OK;
    if (strstr(error->text, ".sst") != NULL)
        report_damage(rocks->database, error);
    return error->code;
}

static rocksdb_readoptions_t *new_read_options(struct storage_view *view)
{
    rocksdb_readoptions_t *options = rocksdb_readoptions_create();
    if (view != NULL)
        rocksdb_readoptions_set_snapshot(options, (const rocksdb_snapshot_t *)view);
    return options;
}

/* Takes over the options. */
static enum status get_with(struct storage *storage, rocksdb_readoptions_t *options, enum storage_space space,
                            struct bytes key, struct buffer *value, struct error *error)
{
    struct rocks *rocks = rocks_of(storage);
    char *complaint = NULL;
    rocksdb_pinnableslice_t *found = rocksdb_get_pinned_cf(
        rocks->database->handle, options, rocks->database->families[space], chars(key), key.size, &complaint);
    rocksdb_readoptions_destroy(options);
    if (complaint != NULL)
        return take_read_complaint(rocks, complaint, error);
    if (found == NULL)
        return error_set(error, RB_NOT_FOUND, "no such record");
    size_t size;
    const char *data = rocksdb_pinnableslice_value(found, &size);
    buffer_put(value, bytes_of(data, size));
    rocksdb_pinnableslice_destroy(found);
    return RB_OK;
}

static enum status get(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes key,
                       struct buffer *value, struct error *error)
{
    return get_with(storage, new_read_options(view), space, key, value, error);
}

/* Any failure is left for the read that waits to report. */
static enum status get_cached(struct storage *storage, enum storage_space space, struct bytes key, struct buffer *value,
                              struct error *error)
{
    enum { BLOCK_CACHE_TIER = 1 };
    rocksdb_readoptions_t *options = new_read_options(NULL);
    rocksdb_readoptions_set_read_tier(options, BLOCK_CACHE_TIER);
    enum status status = get_with(storage, options, space, key, value, error);
    return status == RB_OK || status == RB_NOT_FOUND ? status : RB_BUSY;
}

static enum status scan(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes from,
                        struct bytes to, storage_visitor *visit, void *context, struct error *error)
{
    struct rocks *rocks = rocks_of(storage);
    rocksdb_readoptions_t *options = new_read_options(view);
    /* Without the bound, the end of a range would walk over every tombstone that follows it. */
    rocksdb_readoptions_set_iterate_upper_bound(options, chars(to), to.size);
    rocksdb_iterator_t *iterator =
        rocksdb_create_iterator_cf(rocks->database->handle, options, rocks->database->families[space]);
    for (rocksdb_iter_seek(iterator, chars(from), from.size); rocksdb_iter_valid(iterator);
         rocksdb_iter_next(iterator)) {
        struct bytes key, value;
        key.data = (const uint8_t *)rocksdb_iter_key(iterator, &key.size);
        value.data = (const uint8_t *)rocksdb_iter_value(iterator, &value.size);
        if (!visit(context, key, value))
            break;
    }
    char *complaint = NULL;
    rocksdb_iter_get_error(iterator, &complaint);
    rocksdb_iter_destroy(iterator);
    rocksdb_readoptions_destroy(options);
    return take_read_complaint(rocks, complaint, error);
}

static struct storage_view *open_view(struct storage *storage)
{
    struct rocks *rocks = rocks_of(storage);
    rocks->views_open++;
    return (struct storage_view *)rocksdb_create_snapshot(rocks->database->handle);
}

static void close_view(struct storage *storage, struct storage_view *view)
{
    struct rocks *rocks = rocks_of(storage);
    rocks->views_open--;
    rocksdb_release_snapshot(rocks->database->handle, (const rocksdb_snapshot_t *)view);
}

static void work_on_job(uv_work_t *work)
{
    struct storage_job *job = CONTAINER_OF(work, struct running_job, work)->job;
    job->work(job);
}

static void finish_job(uv_work_t *work, int result)
{
    CHECK(result == 0);
    struct running_job *running = CONTAINER_OF(work, struct running_job, work);
    running->rocks->jobs_running--;
    running->job->done(running->job);
    free(running);
}

static void run(struct storage *storage, struct storage_job *job)
{
    struct rocks *rocks = rocks_of(storage);
    struct running_job *running = NEW(struct running_job);
    running->rocks = rocks;
    running->job = job;
    rocks->jobs_running++;
    CHECK(uv_queue_work(&rocks->loop->uv, &running->work, work_on_job, finish_job) == 0);
}

static void translate_batch(struct rocks *rocks, const struct storage_batch *batch, rocksdb_writebatch_t *native)
{
    struct change change;
    for (size_t position = 0; batch_next(batch, &position, &change);) {
        rocksdb_column_family_handle_t *family = rocks->database->families[change.space];
        const char *key = chars(change.key), *value = chars(change.value);
        reclaimer_count(&rocks->database->reclaimer, &change);
        switch (change.kind) {
        case CHANGE_PUT:
            rocksdb_writebatch_put_cf(native, family, key, change.key.size, value, change.value.size);
            break;
        case CHANGE_DELETE:
            rocksdb_writebatch_delete_cf(native, family, key, change.key.size);
            break;
        case CHANGE_DELETE_RANGE:
            rocksdb_writebatch_delete_range_cf(native, family, key, change.key.size, value, change.value.size);
            break;
        }
    }
}

static void write_until_closed(void *argument)
{
    struct rocks *rocks = argument;
    pthread_setname_np(pthread_self(), "raftbus:writer");
    rocksdb_writebatch_t *native = rocksdb_writebatch_create();
    rocksdb_writeoptions_t *options = rocksdb_writeoptions_create();
    for (uv_sem_wait(&rocks->write_wanted); rocks->write.batch != NULL; uv_sem_wait(&rocks->write_wanted)) {
        translate_batch(rocks, rocks->write.batch, native);
        rocksdb_writeoptions_set_sync(options, rocks->write.batch->sync);
        char *complaint = NULL;
        /* Other shards' writes may come between, which only makes this too low. */
        uint64_t sequence =
            rocksdb_get_latest_sequence_number(rocks->database->handle) + (uint64_t)rocksdb_writebatch_count(native);
        rocksdb_write(rocks->database->handle, options, native, &complaint);
        rocks->write.outcome.code = take_complaint(complaint, &rocks->write.outcome);
        report_damage(rocks->database, &rocks->write.outcome);
        if (rocks->write.outcome.code == RB_OK && rocks->write.batch->sync)
            witness_note_synced(&rocks->database->witness, sequence);
        uv_sem_post(&rocks->write_finished);
        uv_async_send(&rocks->wake_loop);
        rocksdb_writebatch_clear(native);
    }
    rocksdb_writeoptions_destroy(options);
    rocksdb_writebatch_destroy(native);
}

static void start_write(struct storage *storage, const struct storage_batch *batch,
                        void (*done)(void *context, const struct error *failure), void *context)
{
    struct rocks *rocks = rocks_of(storage);
    CHECK(rocks->write.batch == NULL);
    rocks->write.batch = batch;
    rocks->write.done = done;
    rocks->write.context = context;
    uv_sem_post(&rocks->write_wanted);
}

static void finish_write(uv_async_t *wake_loop)
{
    struct rocks *rocks = wake_loop->data;
    if (uv_sem_trywait(&rocks->write_finished) != 0)
        return;
    struct error outcome = rocks->write.outcome; /* `done` may start the next write */
    rocks->write.batch = NULL;
    rocks->write.done(rocks->write.context, outcome.code != RB_OK ? &outcome : NULL);
}

static rocksdb_options_t *new_options(const char *text)
{
    rocksdb_options_t *standard = rocksdb_options_create(), *options = rocksdb_options_create();
    char *complaint = NULL;
    rocksdb_get_options_from_string(standard, text, options, &complaint);
    if (complaint != NULL)
        fatal("RocksDB does not take our options: %s", complaint);
    rocksdb_options_destroy(standard);
    return options;
}

static rocksdb_options_t *new_family_options(enum storage_space space, rocksdb_cache_t *cache)
{
    rocksdb_block_based_table_options_t *table = rocksdb_block_based_options_create();
    rocksdb_block_based_options_set_block_cache(table, cache);
    /* Counted in the cache, indexes and filters cannot grow with the backlog. They are cut into small blocks, since one
     * that does not fit a shard of the cache would be read whole for every lookup. */
    rocksdb_block_based_options_set_index_type(table, rocksdb_block_based_table_index_type_two_level_index_search);
    rocksdb_block_based_options_set_partition_filters(table, space == STORAGE_STATE);
    rocksdb_block_based_options_set_cache_index_and_filter_blocks(table, true);
    rocksdb_block_based_options_set_pin_l0_filter_and_index_blocks_in_cache(table, true);
    if (space == STORAGE_STATE)
        rocksdb_block_based_options_set_filter_policy(table,
                                                      rocksdb_filterpolicy_create_bloom_full(BLOOM_BITS_PER_KEY));
    rocksdb_options_t *options = new_options(FAMILIES[space].options);
    rocksdb_options_set_block_based_table_factory(options, table);
    rocksdb_block_based_options_destroy(table);
    return options;
}

/* The log and the flushes of the write buffers must fit into the reserve, which is a third of a small disk. */
static void fit_to_disk(rocksdb_options_t *options, rocksdb_options_t *const *family_options, const char *directory)
{
    uint64_t disk_bytes = room_measure(directory).total_bytes;
    if (disk_bytes == 0 || disk_bytes >= 2048 * MIB)
        return;
    rocksdb_options_set_max_total_wal_size(options, disk_bytes / 16);
    for (enum storage_space space = 0; space < STORAGE_SPACE_COUNT; space++)
        rocksdb_options_set_write_buffer_size(family_options[space], disk_bytes / 64);
}

/* A replica must never forget what it acknowledged, and RocksDB's usual recovery drops all from the first bad record of
 * the write-ahead log on. But a power cut can leave such a record too, at its full length with zeros in it. Only the
 * witness tells the two apart; without one, just a last record that is cut short will do. That rules out recycling log
 * files, whose stale tails look like damage. They are still preallocated. */
static int recovery_mode(const struct database *database)
{
    return database->witness.testimony.given ? rocksdb_point_in_time_recovery
                                             : rocksdb_tolerate_corrupted_tail_records_recovery;
}

static enum status open_database(struct database *database, const char *directory, bool read_only, struct error *error)
{
    rocksdb_cache_t *cache = rocksdb_cache_create_lru(BLOCK_CACHE_BYTES);
    rocksdb_options_t *options = new_options(DATABASE_OPTIONS), *family_options[STORAGE_SPACE_COUNT];
    const char *names[STORAGE_SPACE_COUNT];
    for (enum storage_space space = 0; space < STORAGE_SPACE_COUNT; space++) {
        names[space] = FAMILIES[space].name;
        family_options[space] = new_family_options(space, cache);
    }
    rocksdb_options_set_wal_recovery_mode(options, recovery_mode(database));
    fit_to_disk(options, family_options, directory);
    const rocksdb_options_t *const *each = (const rocksdb_options_t *const *)family_options;
    char *complaint = NULL;
    database->handle = read_only
                           ? rocksdb_open_for_read_only_column_families(options, directory, STORAGE_SPACE_COUNT, names,
                                                                        each, database->families, false, &complaint)
                           : rocksdb_open_column_families(options, directory, STORAGE_SPACE_COUNT, names, each,
                                                          database->families, &complaint);
    for (enum storage_space space = 0; space < STORAGE_SPACE_COUNT; space++)
        rocksdb_options_destroy(family_options[space]);
    rocksdb_options_destroy(options);
    rocksdb_cache_destroy(cache);
    return take_complaint(complaint, error);
}

static void close_handle(struct database *database)
{
    for (enum storage_space space = 0; space < STORAGE_SPACE_COUNT; space++)
        rocksdb_column_family_handle_destroy(database->families[space]);
    rocksdb_close(database->handle);
}

/* Opening it for writing would delete the damaged log, and with it whatever might be saved by hand. */
static enum status check_synced_writes(struct database *database, const char *directory, struct error *error)
{
    uint64_t synced = database->witness.testimony.sequence;
    if (synced == 0)
        return RB_OK;
    if (open_database(database, directory, true, error) != RB_OK)
        return error->code;
    uint64_t found = rocksdb_get_latest_sequence_number(database->handle);
    close_handle(database);
    if (found < synced)
        return error_set(error, RB_CORRUPT, "the write-ahead log has lost %" PRIu64 " changes that were synced",
                         synced - found);
    return RB_OK;
}

static struct storage_room room(struct storage *storage)
{
    return warden_room(&rocks_of(storage)->database->warden);
}

static struct storage *attach(struct database *database, struct loop *loop)
{
    struct rocks *rocks = NEW(struct rocks);
    rocks->storage = (struct storage){get, scan, get_cached, open_view, close_view, run, start_write, room};
    rocks->loop = loop;
    rocks->database = database;
    database->users++;
    CHECK(uv_sem_init(&rocks->write_wanted, 0) == 0 && uv_sem_init(&rocks->write_finished, 0) == 0);
    CHECK(uv_async_init(&loop->uv, &rocks->wake_loop, finish_write) == 0);
    rocks->wake_loop.data = rocks;
    CHECK(uv_thread_create(&rocks->writer, write_until_closed, rocks) == 0);
    return &rocks->storage;
}

static enum status check_room_to_open(const char *directory, struct error *error)
{
    struct storage_room room = room_measure(directory);
    if (room.total_bytes > 0 && room.free_bytes < MIB)
        return error_set(error, RB_IO, "No space left on the disk of %s: make room, and start the node again",
                         directory);
    return RB_OK;
}

enum status rocks_open(struct loop *loop, const char *directory, struct storage **storage, struct error *error)
{
    int lock;
    if (directory_make(directory, error) != RB_OK || check_room_to_open(directory, error) != RB_OK ||
        directory_lock(directory, &lock, error) != RB_OK)
        return error->code;
    struct database *database = NEW(struct database);
    if (witness_open(&database->witness, directory, error) != RB_OK ||
        check_synced_writes(database, directory, error) != RB_OK ||
        open_database(database, directory, false, error) != RB_OK) {
        witness_close(&database->witness);
        free(database);
        close(lock);
        return error_wrap(error, "cannot open the data in %s", directory);
    }
    database->directory_lock = lock;
    warden_start(&database->warden, database->handle, database->families, &database->witness);
    reclaimer_start(&database->reclaimer, database->handle, database->families, &database->warden);
    *storage = attach(database, loop);
    return RB_OK;
}

void rocks_set_reserve(struct storage *storage, uint64_t bytes)
{
    warden_set_reserve(&rocks_of(storage)->database->warden, bytes);
}

void rocks_watch_damage(struct storage *storage, void (*on_damage)(void *context, const struct error *cause),
                        void *context)
{
    rocks_of(storage)->database->on_damage = on_damage;
    rocks_of(storage)->database->damage_context = context;
}

struct storage *rocks_share(struct storage *storage, struct loop *loop)
{
    return attach(rocks_of(storage)->database, loop);
}

static void close_database(struct database *database)
{
    warden_stop(&database->warden);
    reclaimer_stop(&database->reclaimer);
    warden_free(&database->warden);
    close_handle(database);
    witness_follow_manifest(&database->witness);
    witness_close(&database->witness);
    close(database->directory_lock);
    free(database);
}

static void release(uv_handle_t *wake_loop)
{
    free(wake_loop->data);
}

void rocks_close(struct storage *storage)
{
    struct rocks *rocks = rocks_of(storage);
    while (rocks->write.batch != NULL || rocks->jobs_running > 0)
        loop_turn(rocks->loop);
    CHECK(rocks->views_open == 0);
    uv_sem_post(&rocks->write_wanted);
    uv_thread_join(&rocks->writer);
    uv_sem_destroy(&rocks->write_wanted);
    uv_sem_destroy(&rocks->write_finished);
    if (--rocks->database->users == 0)
        close_database(rocks->database);
    uv_close((uv_handle_t *)&rocks->wake_loop, release);
}
