/* storage/state against a model: a sorted array with a slot for every key that the test uses. */
#include "storage/keys.h"
#include "storage/state/bodies.h"
#include "storage/state/export.h"
#include "storage/state/repack.h"
#include "tests/support/seeded.h"
#include "tests/support/stepped_storage.h"

enum {
    SEEDS = 24,
    STEPS = 500,
    KINDS = 3,
    KEYS_PER_KIND = 21,
    KEYS = KINDS * KEYS_PER_KIND,
    BODIES = 24,
    ENTRY_BYTES = 24,
    ATTEMPTS_MAX = 2000,
};

struct slot {
    unsigned holders; /* of a record, 1 if it is there */
    size_t size;
    uint8_t data[ENTRY_BYTES];
};

struct model {
    struct slot records[KEYS], bodies[BODIES];
    uint64_t log_base;
};

struct trial {
    uint64_t random;
    struct stepped_storage *disk;
    struct state_pool pool;
    struct state state;
    uint64_t store, last_entry;
    uint8_t entry[ENTRY_BYTES];

    struct model model;
    struct model draft; /* with the changes of the run under way */
    struct model flushed, written;
    struct storage_batch flush;
    bool flushing;
    uint64_t run_seed;
    size_t abandoned_runs;
};

/* A kind's keys fall under two prefixes, and into rows of up to three, with a row's first and last slot among them. */
static struct key key_at(size_t slot)
{
    size_t rank = slot % KEYS_PER_KIND;
    struct key prefix = key_add_u8(key_of((uint8_t)(1 + slot / KEYS_PER_KIND)), (uint8_t)(rank / 11));
    return key_add_u8(prefix, (uint8_t)(rank % 11 * 21));
}

static struct slot slot_of(struct bytes bytes)
{
    struct slot slot = {.holders = 1, .size = bytes.size};
    bytes_copy(slot.data, bytes);
    return slot;
}

static void assert_slot(const struct slot *slot, bool found, const struct bytes *value)
{
    assert_int_equal(found, slot->holders > 0);
    if (found)
        assert_bytes_equal(*value, bytes_of(slot->data, slot->size));
}

static void check_get(struct state *state, const struct model *model, size_t slot)
{
    struct bytes value;
    bool found = state_get(state, key_at(slot), &value);
    assert_slot(&model->records[slot], found, &value);
}

static void check_seek(struct state *state, const struct model *model, size_t slot, size_t prefix_size)
{
    struct key key = key_at(slot), prefix = key_from_bytes(bytes_of(key.bytes, prefix_size));
    struct bytes value;
    if (slot % KEYS_PER_KIND == 0 || (prefix_size == 2 && slot % KEYS_PER_KIND == 11))
        key = prefix;
    bool found = state_seek(state, &key, prefix, &value);
    while (slot < KEYS && model->records[slot].holders == 0)
        slot++;
    struct key expected = key_at(slot);
    if (slot == KEYS || !bytes_start_with(key_bytes(&expected), key_bytes(&prefix))) {
        assert_false(found);
        return;
    }
    assert_slot(&model->records[slot], found, &value);
    assert_bytes_equal(key_bytes(&key), key_bytes(&expected));
}

static void check_body(struct state *state, const struct model *model, size_t id)
{
    struct bytes value;
    bool found = state_get(state, body_key(id, 0), &value);
    if (found)
        value = body_read(state, id);
    assert_slot(&model->bodies[id], found, &value);
}

static void check_something(struct state *state, const struct model *model, uint64_t *random)
{
    size_t slot = seeded_below(random, KEYS), choice = seeded_below(random, 4);
    if (choice == 0)
        check_get(state, model, slot);
    else if (choice == 1)
        check_body(state, model, slot % BODIES);
    else
        check_seek(state, model, slot, choice - 1);
}

static void change_something(struct state *state, struct model *draft, uint64_t *random)
{
    size_t slot = seeded_below(random, KEYS), id = seeded_below(random, BODIES), choice = seeded_below(random, 8);
    struct bytes piece = bytes_after(state->entry, seeded_below(random, ENTRY_BYTES + 4));
    if (choice < 2) {
        state_put(state, key_at(slot), piece);
        draft->records[slot] = slot_of(piece);
    } else if (choice < 4) {
        assert_int_equal(state_delete(state, key_at(slot)), draft->records[slot].holders);
        draft->records[slot].holders = 0;
    } else if (draft->bodies[id].holders == 0) {
        body_keep(state, id, piece);
        draft->bodies[id] = slot_of(piece);
    } else if (choice == 4) {
        body_retain(state, id);
        draft->bodies[id].holders++;
    } else {
        body_release(state, id);
        draft->bodies[id].holders--;
    }
}

static void random_command(struct state *state, void *context)
{
    struct trial *trial = context;
    uint64_t random = trial->run_seed;
    for (size_t count = 1 + seeded_below(&random, 6); count > 0; count--) {
        change_something(state, &trial->draft, &random);
        if (seeded_below(&random, 2) == 0)
            check_something(state, &trial->draft, &random);
    }
}

static void random_query(struct state *state, void *context)
{
    struct trial *trial = context;
    check_something(state, &trial->model, &trial->random);
}

static void check_and_delete_everything(struct state *state, void *context)
{
    struct model *draft = &((struct trial *)context)->draft;
    for (size_t slot = 0; slot < KEYS; slot++) {
        check_get(state, draft, slot);
        state_delete(state, key_at(slot));
    }
    for (size_t id = 0; id < BODIES; id++)
        for (; draft->bodies[id].holders > 0; draft->bodies[id].holders--) {
            check_body(state, draft, id);
            body_release(state, id);
        }
}

static void finish_flush(struct trial *trial)
{
    if (!trial->flushing)
        return;
    stepped_storage_commit(trial->disk, &trial->flush);
    batch_free(&trial->flush);
    state_flushed(&trial->state);
    trial->written = trial->flushed;
    trial->flushing = false;
}

/* What may happen at any moment, also between the runs of one change. A query that is abandoned is not run again. */
static void let_time_pass(struct trial *trial)
{
    size_t choice = seeded_below(&trial->random, 16);
    if (choice == 0)
        finish_flush(trial);
    else if (choice < 5)
        state_query(&trial->state, random_query, trial);
    else
        stepped_storage_step_job(trial->disk, choice);
}

static void apply_entry(struct trial *trial, state_function *command)
{
    for (size_t i = 0; i < ENTRY_BYTES; i++)
        trial->entry[i] = (uint8_t)seeded_next(&trial->random);
    trial->run_seed = seeded_next(&trial->random);
    trial->state.entry_index = ++trial->last_entry;
    trial->state.entry = bytes_of(trial->entry, ENTRY_BYTES);
    struct storage_batch batch = {0};
    struct storage_key key = pack_key(trial->store, trial->last_entry);
    batch_put(&batch, STORAGE_PACKS, storage_key_bytes(&key), trial->state.entry);
    stepped_storage_commit(trial->disk, &batch);
    batch_free(&batch);

    for (size_t attempts = 1;; attempts++, trial->abandoned_runs++) {
        trial->draft = trial->model;
        if (state_run(&trial->state, command, trial))
            break;
        assert_true(attempts < ATTEMPTS_MAX);
        let_time_pass(trial);
    }
    trial->model = trial->draft;
    trial->state.entry = (struct bytes){0};
}

static void trim_log(struct state *state, void *context)
{
    struct trial *trial = context;
    for (; trial->model.log_base < trial->draft.log_base; trial->model.log_base++)
        if (!pack_holds_bodies(state, trial->model.log_base + 1))
            state_delete_pack(state, trial->model.log_base + 1, &trial->flush);
}

/* Trims the log as far towards `log_base` as it can without the disk. */
static void start_flush(struct trial *trial, uint64_t log_base)
{
    finish_flush(trial);
    state_flush(&trial->state, trial->model.log_base, &trial->flush);
    trial->draft.log_base = log_base;
    state_query(&trial->state, trim_log, trial);
    trial->flushed = trial->model;
    trial->flushing = true;
}

static void ignore_resumption(struct state *state)
{
    (void)state;
}

/* Like a crash, this loses what is not written. Reads that are under way come back to nobody. */
static void reopen(struct trial *trial)
{
    batch_free(&trial->flush);
    trial->flushing = false;
    trial->model = trial->written;
    state_free(&trial->state);
    state_init(&trial->state, &trial->pool, trial->store, false, ignore_resumption);
    trial->state.entry_index = trial->last_entry;
    struct error error;
    if (seeded_below(&trial->random, 8) == 0)
        assert_ok(state_make_resident(&trial->state, &error), &error);
}

static uint64_t hash_of(struct trial *trial, uint64_t store)
{
    uint64_t hash;
    struct error error;
    assert_ok(export_hash(&trial->disk->storage, NULL, store, &hash, &error), &error);
    return hash;
}

static void delete_store(struct trial *trial, uint64_t store)
{
    struct storage_batch batch = {0};
    batch_delete_store(&batch, store);
    stepped_storage_commit(trial->disk, &batch);
    batch_free(&batch);
}

static void move_to_a_new_store(struct trial *trial)
{
    struct exporter exporter;
    struct storage_batch batch = {0};
    struct buffer chunk = {0};
    struct error error;
    exporter_init(&exporter, &trial->disk->storage, NULL, trial->store);
    struct importer importer;
    for (importer_init(&importer, trial->store + 1); !exporter.finished; chunk.size = 0) {
        assert_ok(exporter_next(&exporter, seeded_below(&trial->random, 200), &chunk, &error), &error);
        assert_ok(importer_add(&importer, &batch, buffer_bytes(&chunk), &error), &error);
    }
    stepped_storage_commit(trial->disk, &batch);
    batch_free(&batch);
    buffer_free(&chunk);
    exporter_free(&exporter);
    importer_free(&importer);

    assert_int_equal(hash_of(trial, trial->store), hash_of(trial, trial->store + 1));
    delete_store(trial, trial->store++);
    trial->written.log_base = trial->last_entry;
    reopen(trial);
}

static void shrink(struct trial *trial, bool idle)
{
    while (state_is_loading(&trial->state))
        let_time_pass(trial);
    state_shrink(&trial->state, idle);
}

static void take_a_step(struct trial *trial)
{
    size_t choice = seeded_below(&trial->random, 200);
    if (choice < 80)
        apply_entry(trial, random_command);
    else if (choice < 150)
        let_time_pass(trial);
    else if (choice < 168)
        start_flush(trial, trial->last_entry - seeded_below(&trial->random, trial->last_entry) % 8);
    else if (choice < 197)
        shrink(trial, choice % 2 == 0);
    else if (choice < 199)
        reopen(trial);
    else
        move_to_a_new_store(trial);
}

static void run_trial(struct trial *trial, size_t cache_bytes)
{
    trial->model = trial->written = (struct model){.log_base = trial->last_entry = 1};
    state_pool_init(&trial->pool, &trial->disk->storage, cache_bytes);
    state_init(&trial->state, &trial->pool, ++trial->store, true, ignore_resumption);
    for (int step = 0; step < STEPS; step++)
        take_a_step(trial);

    apply_entry(trial, check_and_delete_everything);
    do
        start_flush(trial, trial->last_entry);
    while (stepped_storage_step_job(trial->disk, 0));
    finish_flush(trial);
    assert_int_equal(stepped_storage_count(trial->disk, STORAGE_STATE), 0);
    assert_int_equal(stepped_storage_count(trial->disk, STORAGE_PACKS), 0);
    state_free(&trial->state);
    assert_int_equal(trial->pool.record_bytes, 0);
    state_pool_free(&trial->pool);
}

static void no_result_depends_on_what_is_cached_and_nothing_is_left_on_disk(void **state)
{
    static const size_t cache_bytes[] = {0, 8 * KIB, 32 * KIB, 96 * KIB};
    struct trial *trial = NEW(struct trial);
    trial->disk = *state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        trial->random = seed;
        run_trial(trial, cache_bytes[seed % ARRAY_LENGTH(cache_bytes)]);
    }
    assert_true(trial->abandoned_runs > SEEDS * STEPS / 10);
    free(trial);
}

static void load_a_kind_then_get_the_next_ones_bare_key(struct state *state, void *context)
{
    (void)context;
    struct bytes value;
    assert_false(state_get(state, key_of(1), &value));
    assert_true(state_get(state, key_of(2), &value));
}

static void the_record_at_the_end_of_a_load_is_not_taken_for_absent(void **fixture)
{
    struct stepped_storage *disk = *fixture;
    struct storage_batch batch = {0};
    struct storage_key key = record_key(1, bytes_of_text("\2"));
    batch_put(&batch, STORAGE_STATE, storage_key_bytes(&key), bytes_of("\0\4root", 6));
    stepped_storage_commit(disk, &batch);
    batch_free(&batch);

    struct state_pool pool;
    struct state state;
    state_pool_init(&pool, &disk->storage, MIB);
    state_init(&state, &pool, 1, false, ignore_resumption);
    while (!state_query(&state, load_a_kind_then_get_the_next_ones_bare_key, NULL))
        assert_true(stepped_storage_step_job(disk, 0));
    state_free(&state);
    state_pool_free(&pool);
}

static const uint8_t SPARSE_ENTRY[4096] = "body";

static void keep_a_small_part(struct state *state, void *context)
{
    (void)context;
    body_keep(state, state->entry_index, bytes_of(SPARSE_ENTRY, 4));
}

static void release_the_first(struct state *state, void *context)
{
    (void)context;
    body_release(state, 1);
}

static void read_the_second(struct state *state, void *context)
{
    (void)context;
    assert_bytes_equal(body_read(state, 2), bytes_of_text("body"));
}

static void flush_now(struct state *state, struct stepped_storage *disk, uint64_t log_base)
{
    struct storage_batch batch = {0};
    state_flush(state, log_base, &batch);
    stepped_storage_commit(disk, &batch);
    batch_free(&batch);
    state_flushed(state);
}

static void a_body_is_not_moved_into_a_pack_that_has_died_meanwhile(void **fixture)
{
    enum { LOG_BASE = 2 };
    struct state_pool pool;
    struct state state;
    struct stepped_storage *disk = *fixture;
    struct blob *entry = blob_copy(bytes_of(SPARSE_ENTRY, sizeof SPARSE_ENTRY));
    state_pool_init(&pool, &disk->storage, MIB);
    state_init(&state, &pool, 1, true, ignore_resumption);
    state.entry = bytes_of(SPARSE_ENTRY, sizeof SPARSE_ENTRY);
    while (state.entry_index < LOG_BASE) {
        packs_insert(&pool.packs, state.store, ++state.entry_index, entry);
        assert_true(state_run(&state, keep_a_small_part, NULL));
    }
    blob_release(entry);

    struct repacker repacker = {0};
    assert_int_equal(repack_step(&state, &repacker, LOG_BASE), REPACK_GOES_ON);
    assert_true(state_run(&state, release_the_first, NULL));
    for (enum repack_outcome outcome; (outcome = repack_step(&state, &repacker, LOG_BASE)) != REPACK_FINISHED;)
        if (outcome == REPACK_FULL)
            flush_now(&state, disk, LOG_BASE);
    flush_now(&state, disk, LOG_BASE);

    assert_int_equal(stepped_storage_count(disk, STORAGE_PACKS), 1);
    while (!state_query(&state, read_the_second, NULL))
        assert_true(stepped_storage_step_job(disk, 0));
    state_free(&state);
    state_pool_free(&pool);
}

static void a_damaged_chunk_is_refused_or_stays_within_its_store(void **state)
{
    (void)state;
    static const uint8_t chunk[] = {1, 1, 2, 7, 7, 3, 'o', 'n', 'e', 2, 9, 0, 1, 4, 'b', 'o', 'd', 'y'};
    struct storage_key first = checkpoint_key(5), beyond = checkpoint_key(6);
    size_t accepted = 0, refused = 0;
    for (uint64_t random = 0; accepted + refused < 2000;) {
        struct bytes mutant = seeded_mutant(&random, bytes_of(chunk, sizeof chunk));
        struct storage_batch batch = {0};
        struct error error;
        struct importer importer;
        importer_init(&importer, 5);
        enum status status = importer_add(&importer, &batch, mutant, &error);
        importer_free(&importer);
        accepted += status == RB_OK;
        refused += status == RB_CORRUPT;
        struct change change;
        for (size_t position = 0; batch_next(&batch, &position, &change);)
            assert_true(change.space == STORAGE_PACKS || (bytes_compare(change.key, storage_key_bytes(&first)) > 0 &&
                                                          bytes_compare(change.key, storage_key_bytes(&beyond)) < 0));
        batch_free(&batch);
        free((void *)mutant.data);
    }
    assert_true(accepted > 0 && refused > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stepped_storage_test(no_result_depends_on_what_is_cached_and_nothing_is_left_on_disk),
        stepped_storage_test(the_record_at_the_end_of_a_load_is_not_taken_for_absent),
        stepped_storage_test(a_body_is_not_moved_into_a_pack_that_has_died_meanwhile),
        cmocka_unit_test(a_damaged_chunk_is_refused_or_stays_within_its_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
