#include "storage/state/state.h"

#include "storage/keys.h"

enum { LOAD_ROWS = 256, LOAD_BYTES = 256 * 1024, IDLE_BYTES = 2048 };

struct record_load {
    struct storage_job job;
    struct storage *storage;
    struct state *state; /* NULL once cancelled; the loop's alone */
    uint64_t store;
    struct key from, end;
    struct buffer keys; /* or else an array of keys to read alone, each followed in `records` by its sized run */
    size_t rows_max, bytes_max;
    struct buffer records;
    size_t count;
    bool cut_short;
    struct error error;
};

struct pinned_pack {
    uint64_t pack;
    struct blob *blob;
    bool was_read;
};

void state_pool_init(struct state_pool *pool, struct storage *storage, size_t cache_bytes)
{
    *pool = (struct state_pool){.storage = storage, .record_bytes_max = cache_bytes / 2};
    packs_init(&pool->packs, storage, cache_bytes / 2);
}

void state_pool_free(struct state_pool *pool)
{
    packs_free(&pool->packs);
    buffer_free(&pool->scratch);
    buffer_free(&pool->foreseen);
    buffer_free(&pool->allocations);
}

/* What one busy group may keep, and may grow by between flushes. */
static size_t share_bytes(const struct state *state)
{
    const struct state_pool *pool = state->pool;
    return pool->record_bytes_max / (pool->record_bytes > pool->record_bytes_max ? 256 : 8);
}

static void count_bytes(struct state *state, size_t bytes)
{
    state->pool->record_bytes = state->pool->record_bytes - state->counted_bytes + bytes;
    state->counted_bytes = bytes;
}

static struct pinned_pack *pinned_packs(const struct state *state, size_t *count)
{
    *count = state->pinned.size / sizeof(struct pinned_pack);
    return (struct pinned_pack *)state->pinned.data;
}

static void unpin_packs(struct state *state)
{
    size_t count;
    struct pinned_pack *pinned = pinned_packs(state, &count);
    for (size_t i = 0; i < count; i++)
        blob_release(pinned[i].blob);
    buffer_free(&state->pinned);
}

static void on_pack_loaded(struct pack_request *request, uint64_t pack, struct blob *blob)
{
    struct state *state = CONTAINER_OF(request, struct state, pack_request);
    if (blob != NULL) {
        struct pinned_pack pinned = {pack, blob_retain(blob), false};
        buffer_put(&state->pinned, bytes_of(&pinned, sizeof pinned));
    }
    state->resumed(state);
}

static bool remove_damage(struct state *state, uint64_t pack)
{
    uint64_t *packs = (uint64_t *)state->damaged_packs.data;
    size_t count = state->damaged_packs.size / sizeof *packs;
    for (size_t at = count; at > 0; at--) {
        if (packs[at - 1] == pack) {
            memmove(packs + at - 1, packs + at, (count - at) * sizeof *packs);
            state->damaged_packs.size -= sizeof *packs;
            return true;
        }
    }
    return false;
}

static void report_damage(struct state *state, uint64_t pack, const struct error *cause)
{
    if (state->damaged == NULL)
        fatal("the data directory is damaged: %s", cause->text);
    state->damaged(state, pack, cause);
}

void state_note_damage(struct state *state, uint64_t pack, const struct error *cause)
{
    bool known = remove_damage(state, pack);
    buffer_put(&state->damaged_packs, bytes_of(&pack, sizeof pack));
    if (!known)
        report_damage(state, pack, cause);
}

uint64_t state_next_damage(const struct state *state)
{
    size_t count = state->damaged_packs.size / sizeof(uint64_t);
    return count > 0 ? ((const uint64_t *)state->damaged_packs.data)[count - 1] : 0;
}

void state_put_off_damage(struct state *state, uint64_t pack)
{
    struct buffer *list = &state->damaged_packs;
    if (!remove_damage(state, pack))
        return;
    buffer_extend(list, sizeof pack);
    memmove(list->data + sizeof pack, list->data, list->size - sizeof pack);
    memcpy(list->data, &pack, sizeof pack);
}

void state_mended(struct state *state, uint64_t pack)
{
    remove_damage(state, pack);
    packs_forget(&state->pool->packs, state->store, pack);
    state->pack_request.missing = 0;
    state->resumed(state);
}

/* Others may have been waiting for their turn to read. */
static void on_pack_damaged(struct pack_request *request, uint64_t pack, const struct error *cause)
{
    struct state *state = CONTAINER_OF(request, struct state, pack_request);
    state_note_damage(state, pack, cause);
    state->resumed(state);
}

void state_init(struct state *state, struct state_pool *pool, uint64_t store, bool empty,
                void (*resumed)(struct state *state))
{
    *state = (struct state){.pool = pool,
                            .store = store,
                            .resumed = resumed,
                            .pack_request = {.loaded = on_pack_loaded, .damaged = on_pack_damaged}};
    table_init(&state->table, empty);
}

void state_free(struct state *state)
{
    if (state->record_load != NULL)
        state->record_load->state = NULL;
    packs_cancel(&state->pack_request);
    unpin_packs(state);
    count_bytes(state, 0);
    table_free(&state->table);
    buffer_free(&state->repack);
    blob_release(state->flushed_repack);
    buffer_free(&state->dead_packs);
    buffer_free(&state->damaged_packs);
}

static bool collect(void *context, struct bytes key, struct bytes value)
{
    struct record_load *load = context;
    buffer_put_sized(&load->records, record_key_inner(key));
    buffer_put_sized(&load->records, value);
    /* The first may be the one that memory has already, so it takes two to get any further. */
    load->count++;
    load->cut_short = load->count > 1 && (load->count >= load->rows_max || load->records.size >= load->bytes_max);
    return !load->cut_short;
}

static void read_records(struct storage_job *job)
{
    struct record_load *load = CONTAINER_OF(job, struct record_load, job);
    struct storage_key from = record_key(load->store, key_bytes(&load->from));
    struct storage_key to = record_key(load->store, key_bytes(&load->end));
    to.data[to.size++] = 0; /* The end is read too, since the table will take it for absent otherwise. */
    load->storage->scan(load->storage, NULL, STORAGE_STATE, storage_key_bytes(&from), storage_key_bytes(&to), collect,
                        load, &load->error);
}

/* Appends the row as `table_fill` takes it, if it is there. */
static enum status read_alone(struct storage *storage, uint64_t store, const struct key *key, bool may_wait,
                              struct buffer *records, struct error *error)
{
    struct storage_key stored = record_key(store, key_bytes(key));
    struct buffer value = {0};
    enum status status = may_wait
                             ? storage->get(storage, NULL, STORAGE_STATE, storage_key_bytes(&stored), &value, error)
                             : storage->get_cached(storage, STORAGE_STATE, storage_key_bytes(&stored), &value, error);
    if (status == RB_OK) {
        buffer_put_sized(records, key_bytes(key));
        buffer_put_sized(records, buffer_bytes(&value));
    }
    buffer_free(&value);
    return status == RB_NOT_FOUND ? RB_OK : status;
}

static void read_keys(struct storage_job *job)
{
    struct record_load *load = CONTAINER_OF(job, struct record_load, job);
    const struct key *keys = (const struct key *)load->keys.data;
    struct buffer run = {0};
    for (size_t i = 0; i < load->keys.size / sizeof *keys && load->error.code == RB_OK; i++, run.size = 0) {
        load->error.code = read_alone(load->storage, load->store, &keys[i], true, &run, &load->error);
        buffer_put_sized(&load->records, buffer_bytes(&run));
    }
    buffer_free(&run);
}

static void fill_keys(struct table *table, const struct record_load *load)
{
    struct reader runs = reader_of(buffer_bytes(&load->records));
    for (const struct key *key = (const struct key *)load->keys.data; reader_has_more(&runs); key++)
        table_fill(table, key, key, reader_sized(&runs));
}

static void on_records_read(struct storage_job *job)
{
    struct record_load *load = CONTAINER_OF(job, struct record_load, job);
    struct state *state = load->state;
    if (state != NULL && load->error.code == RB_CORRUPT) {
        state->record_load = NULL;
        report_damage(state, 0, &load->error);
    } else if (state != NULL) {
        if (load->error.code != RB_OK)
            fatal("cannot read from the data directory: %s", load->error.text);
        if (load->keys.size > 0)
            fill_keys(&state->table, load);
        else
            table_fill(&state->table, &load->from, load->cut_short ? NULL : &load->end, buffer_bytes(&load->records));
        state->record_load = NULL;
        state->resumed(state);
    }
    buffer_free(&load->records);
    buffer_free(&load->keys);
    free(load);
}

enum status state_make_resident(struct state *state, struct error *error)
{
    struct record_load load = {.storage = state->pool->storage,
                               .store = state->store,
                               .end = key_of(KIND_END),
                               .rows_max = SIZE_MAX,
                               .bytes_max = SIZE_MAX};
    read_records(&load.job);
    table_free(&state->table);
    table_init(&state->table, false);
    table_fill(&state->table, &load.from, &load.end, buffer_bytes(&load.records));
    buffer_free(&load.records);
    state->resident = true;
    *error = load.error;
    return error->code;
}

/* A run starts over after each load, so one that keeps missing must get ever more at a time. */
static size_t next_load_bytes(struct state *state)
{
    state->load_bytes = MIN((size_t)LOAD_BYTES, MAX(2 * state->load_bytes, share_bytes(state) / 128 + 1));
    return state->load_bytes;
}

/* With one load at a time, and no shrinking meanwhile, what is being read cannot change. */
static _Noreturn void load_and_abandon(struct state *state, struct buffer *keys)
{
    if (state->record_load == NULL) {
        struct record_load *load = state->record_load = NEW(struct record_load);
        *load = (struct record_load){.job = {.work = keys != NULL ? read_keys : read_records, .done = on_records_read},
                                     .storage = state->pool->storage,
                                     .state = state,
                                     .store = state->store};
        if (keys != NULL) {
            buffer_put(&load->keys, buffer_bytes(keys));
        } else {
            load->from = state->table.missed;
            load->end = table_miss_end(&state->table);
            load->rows_max = LOAD_ROWS;
            load->bytes_max = next_load_bytes(state);
        }
        load->storage->run(load->storage, &load->job);
    }
    longjmp(*state->abandon, 1);
}

static void end_run(struct state *state)
{
    struct buffer *allocations = &state->pool->allocations;
    for (size_t i = 0; i < allocations->size / sizeof(void *); i++)
        free(((void **)allocations->data)[i]);
    allocations->size = state->pool->foreseen.size = 0;
    state->abandon = NULL;
    if (!state->resident)
        count_bytes(state, state->table.bytes);
}

static bool attempt(struct state *state, state_function *function, void *context)
{
    jmp_buf abandon;
    const size_t dead_packs_size = state->dead_packs.size;
    CHECK(state->abandon == NULL);
    state->abandon = &abandon;
    state->changes = 0;
    if (setjmp(abandon) != 0) {
        table_rollback(&state->table);
        state->dead_packs.size = dead_packs_size;
        end_run(state);
        return false;
    }
    function(state, context);
    table_commit(&state->table);
    end_run(state);
    return true;
}

/* The run that got through need not be the one that was waiting. That one would wait for ever if its pack is too
 * large for the cache and went before its turn, so the newest stays until it has been read. */
static void end_waiting(struct state *state)
{
    size_t count;
    const struct pinned_pack *pinned = pinned_packs(state, &count);
    struct pinned_pack awaited = {0};
    if (count > 0 && !pinned[count - 1].was_read)
        awaited = (struct pinned_pack){pinned[count - 1].pack, blob_retain(pinned[count - 1].blob), false};
    unpin_packs(state);
    if (awaited.blob != NULL)
        buffer_put(&state->pinned, bytes_of(&awaited, sizeof awaited));
    state->load_bytes = 0;
}

bool state_run(struct state *state, state_function *function, void *context)
{
    state->change_pending = !attempt(state, function, context);
    if (!state->change_pending)
        end_waiting(state);
    return !state->change_pending;
}

bool state_query(struct state *state, state_function *function, void *context)
{
    bool finished = attempt(state, function, context);
    if (finished && !state->change_pending)
        end_waiting(state);
    return finished;
}

_Noreturn void state_miss(struct state *state)
{
    load_and_abandon(state, NULL);
}

/* A new digest is absent, which the storage's filters can tell without the disk. */
void state_foresee(struct state *state, struct key key)
{
    struct bytes value;
    if (table_get(&state->table, &key, &value) != LOOKUP_MISS)
        return;
    key = row_key(&key);
    struct buffer records = {0};
    struct error error;
    if (state->record_load == NULL &&
        read_alone(state->pool->storage, state->store, &key, false, &records, &error) == RB_OK)
        table_fill(&state->table, &key, &key, buffer_bytes(&records));
    else
        buffer_put(&state->pool->foreseen, bytes_of(&key, sizeof key));
    buffer_free(&records);
}

void state_await_foreseen(struct state *state)
{
    if (state->pool->foreseen.size > 0)
        load_and_abandon(state, &state->pool->foreseen);
}

bool state_get_alone(struct state *state, struct key key, struct bytes *value)
{
    state_foresee(state, key);
    state_await_foreseen(state);
    return state_get(state, key, value);
}

/* While a load is under way its stretch must stay as it is, so a miss then waits like any other. */
void state_put_unread(struct state *state, struct key key, struct bytes value)
{
    if (state->record_load == NULL)
        table_assume(&state->table, &key);
    state_put(state, key, value);
}

void state_delete_unread(struct state *state, struct key key)
{
    if (state->record_load == NULL)
        table_assume(&state->table, &key);
    state_delete(state, key);
}

struct state_mark state_mark(const struct state *state)
{
    return (struct state_mark){table_mark(&state->table), state->dead_packs.size};
}

void state_undo(struct state *state, struct state_mark mark)
{
    table_undo(&state->table, mark.table);
    state->dead_packs.size = mark.dead_packs;
}

void *state_allocate(struct state *state, size_t size)
{
    void *memory = memory_zeroed(1, size);
    buffer_put(&state->pool->allocations, bytes_of((void *)&memory, sizeof memory));
    return memory;
}

struct bytes state_copy(struct state *state, struct bytes bytes)
{
    void *copy = state_allocate(state, bytes.size);
    bytes_copy(copy, bytes);
    return bytes_of(copy, bytes.size);
}

struct buffer *state_scratch(struct state *state)
{
    state->pool->scratch.size = 0;
    return &state->pool->scratch;
}

struct bytes state_read_pack(struct state *state, uint64_t pack)
{
    if (pack == state->entry_index && state->entry.size > 0)
        return state->entry;
    if (pack == state->repack_number)
        return buffer_bytes(&state->repack);
    if (pack == state->flushed_repack_number)
        return state->flushed_repack->bytes;
    size_t count;
    struct pinned_pack *pinned = pinned_packs(state, &count);
    for (size_t i = 0; i < count; i++) {
        if (pinned[i].pack == pack) {
            pinned[i].was_read = true;
            return pinned[i].blob->bytes;
        }
    }
    const struct blob *cached = packs_find(&state->pool->packs, state->store, pack);
    if (cached != NULL)
        return cached->bytes;
    if (remove_damage(state, pack))
        buffer_put(&state->damaged_packs, bytes_of(&pack, sizeof pack));
    else if (state->pack_request.load == NULL)
        packs_load(&state->pool->packs, &state->pack_request, state->store, pack,
                   pack >= FIRST_SNAPSHOT_PACK ? pack : state->entry_index);
    longjmp(*state->abandon, 1);
}

void state_await_mending(struct state *state, uint64_t pack, const struct error *cause)
{
    if ((pack == state->entry_index && state->entry.size > 0) || pack == state->repack_number)
        fatal("memory is damaged: %s", cause->text);
    unpin_packs(state);
    packs_forget(&state->pool->packs, state->store, pack);
    state_note_damage(state, pack, cause);
    longjmp(*state->abandon, 1);
}

bool state_wants_flush(const struct state *state)
{
    return state->table.bytes + state->table.deleted.size > state->settled_bytes + share_bytes(state);
}

void state_delete_pack(struct state *state, uint64_t pack, struct storage_batch *batch)
{
    struct storage_key key = pack_key(state->store, pack);
    batch_delete(batch, STORAGE_PACKS, storage_key_bytes(&key));
    packs_forget(&state->pool->packs, state->store, pack);
}

void state_flush(struct state *state, uint64_t log_base, struct storage_batch *batch)
{
    table_flush(&state->table, state->store, batch);
    if (state->repack_number != 0) {
        struct storage_key key = pack_key(state->store, state->repack_number);
        state->flushed_repack = blob_adopt(&state->repack);
        state->flushed_repack_number = state->repack_number;
        state->repack_number = 0;
        batch_put_blob(batch, STORAGE_PACKS, storage_key_bytes(&key), state->flushed_repack);
    }
    for (struct reader reader = reader_of(buffer_bytes(&state->dead_packs)); reader_has_more(&reader);) {
        uint64_t pack = reader_u64(&reader);
        if (pack <= log_base || pack >= FIRST_SNAPSHOT_PACK)
            state_delete_pack(state, pack, batch);
    }
    buffer_free(&state->dead_packs);
}

void state_flushed(struct state *state)
{
    table_flushed(&state->table);
    blob_release(state->flushed_repack);
    state->flushed_repack = NULL;
    state->flushed_repack_number = 0;
}

void state_shrink(struct state *state, bool idle)
{
    CHECK(!state_is_loading(state));
    if (state->resident)
        return;
    if (idle)
        unpin_packs(state);
    size_t keep_bytes = share_bytes(state);
    table_shrink(&state->table, idle ? MIN(keep_bytes, (size_t)IDLE_BYTES) : keep_bytes);
    count_bytes(state, state->table.bytes);
    state->settled_bytes = state->table.bytes;
}
