#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/rocks.h"
#include "tests/support/sandbox.h"

#define TEXT bytes_of_text

static struct storage *open_storage(struct sandbox *sandbox)
{
    struct storage *storage = NULL;
    struct error error;
    assert_ok(rocks_open(&sandbox->loop, "deep/data", &storage, &error), &error);
    return storage;
}

static void note_done(void *done, const struct error *failure)
{
    assert_null(failure);
    *(bool *)done = true;
}

static void commit(struct sandbox *sandbox, struct storage *storage, struct storage_batch *batch)
{
    bool done = false;
    batch->sync = true;
    storage->write(storage, batch, note_done, &done);
    assert_false(done);
    TURN_UNTIL(sandbox, done);
    batch_free(batch);
}

static void commit_one(struct sandbox *sandbox, struct storage *storage, const char *key, const char *value)
{
    struct storage_batch batch = {0};
    batch_put(&batch, STORAGE_STATE, TEXT(key), TEXT(value));
    commit(sandbox, storage, &batch);
}

static bool list_record(void *list, struct bytes key, struct bytes value)
{
    buffer_put_format(list, "%.*s=%.*s ", BYTES_FORMAT(key), BYTES_FORMAT(value));
    return !bytes_equal_text(value, "stop");
}

static void assert_scan(struct storage *storage, struct storage_view *view, const char *from, const char *to,
                        const char *expected)
{
    struct buffer list = {0};
    struct error error;
    assert_ok(storage->scan(storage, view, STORAGE_STATE, TEXT(from), TEXT(to), list_record, &list, &error), &error);
    assert_bytes_equal(buffer_bytes(&list), TEXT(expected));
    buffer_free(&list);
}

static void changes_apply_in_order_and_scans_keep_their_bounds(void **state)
{
    struct storage *storage = open_storage(*state);
    struct storage_batch batch = {0};
    for (const char *key = "abcdefg"; *key != '\0'; key++)
        batch_put(&batch, STORAGE_STATE, bytes_of(key, 1), TEXT("1"));
    batch_delete(&batch, STORAGE_STATE, TEXT("b"));
    batch_delete_range(&batch, STORAGE_STATE, TEXT("c"), TEXT("f"));
    batch_put(&batch, STORAGE_STATE, TEXT("d"), TEXT(""));
    batch_put(&batch, STORAGE_STATE, TEXT("f"), TEXT("stop"));
    batch_put(&batch, STORAGE_PACKS, TEXT("b"), TEXT("other space"));
    commit(*state, storage, &batch);

    assert_scan(storage, NULL, "", "z", "a=1 d= f=stop ");
    assert_scan(storage, NULL, "d", "f", "d= ");
    assert_scan(storage, NULL, "g", "z", "g=1 ");
    assert_scan(storage, NULL, "g", "g", "");
    rocks_close(storage);
}

static void a_view_does_not_see_later_writes(void **state)
{
    struct storage *storage = open_storage(*state);
    commit_one(*state, storage, "key", "old");
    struct storage_view *view = storage->open_view(storage);
    commit_one(*state, storage, "key", "new");

    struct buffer values = {0};
    struct error error;
    assert_ok(storage->get(storage, view, STORAGE_STATE, TEXT("key"), &values, &error), &error);
    assert_ok(storage->get(storage, NULL, STORAGE_STATE, TEXT("key"), &values, &error), &error);
    assert_int_equal(storage->get(storage, NULL, STORAGE_PACKS, TEXT("key"), &values, &error), RB_NOT_FOUND);
    assert_bytes_equal(buffer_bytes(&values), TEXT("oldnew"));
    assert_scan(storage, view, "a", "z", "key=old ");
    buffer_free(&values);
    storage->close_view(storage, view);
    rocks_close(storage);
}

struct read_job {
    struct storage_job job;
    struct storage *storage;
    struct buffer value;
    enum status status;
    pthread_t thread;
    bool done;
};

static void read_pack(struct storage_job *job)
{
    struct read_job *read = CONTAINER_OF(job, struct read_job, job);
    struct error error;
    read->thread = pthread_self();
    read->status = read->storage->get(read->storage, NULL, STORAGE_PACKS, TEXT("pack"), &read->value, &error);
}

static void note_read(struct storage_job *job)
{
    CONTAINER_OF(job, struct read_job, job)->done = true;
}

static void closing_finishes_the_write_and_the_jobs_in_flight(void **state)
{
    struct buffer body = {0};
    memset(buffer_extend(&body, MIB), 'x', MIB);
    struct blob *pack = blob_adopt(&body);
    struct storage_batch batch = {0};
    batch_put_blob(&batch, STORAGE_PACKS, TEXT("pack"), pack);
    struct storage *storage = open_storage(*state);
    bool written = false;
    storage->write(storage, &batch, note_done, &written);
    rocks_close(storage);
    assert_true(written);

    struct read_job read = {.job = {.work = read_pack, .done = note_read}, .storage = open_storage(*state)};
    read.storage->run(read.storage, &read.job);
    rocks_close(read.storage);
    assert_true(read.done);
    assert_false(pthread_equal(read.thread, pthread_self()));
    assert_int_equal(read.status, RB_OK);
    assert_bytes_equal(buffer_bytes(&read.value), pack->bytes);
    buffer_free(&read.value);
    batch_free(&batch);
    blob_release(pack);
}

static void a_directory_in_use_is_refused(void **state)
{
    struct sandbox *sandbox = *state;
    struct storage *storage = open_storage(sandbox), *second;
    struct error error;
    assert_int_equal(rocks_open(&sandbox->loop, "deep/data", &second, &error), RB_BUSY);
    assert_string_equal(error.text, "the directory deep/data is in use by another process");
    commit_one(sandbox, storage, "still", "works");
    rocks_close(storage);
}

/* Leaves two synced writes in the write-ahead log, and returns it open, positioned `offset` before its end. */
static FILE *open_log_of_two_writes(struct sandbox *sandbox, long offset)
{
    struct storage *storage = open_storage(sandbox);
    commit_one(sandbox, storage, "a", "first");
    commit_one(sandbox, storage, "b", "second");
    rocks_close(storage);
    glob_t logs;
    assert_int_equal(glob("deep/data/*.log", 0, NULL, &logs), 0);
    assert_int_equal(logs.gl_pathc, 1);
    FILE *log = fopen(logs.gl_pathv[0], "r+");
    globfree(&logs);
    CHECK(log != NULL && fseek(log, -offset, SEEK_END) == 0);
    return log;
}

static void a_write_cut_short_is_lost_whole(void **state)
{
    FILE *log = open_log_of_two_writes(*state, 3);
    assert_int_equal(ftruncate(fileno(log), ftell(log)), 0);
    fclose(log);
    struct storage *storage = open_storage(*state);
    assert_scan(storage, NULL, "", "z", "a=first ");
    rocks_close(storage);
}

static void a_damaged_write_is_never_dropped_in_silence(void **state)
{
    struct sandbox *sandbox = *state;
    FILE *log = open_log_of_two_writes(sandbox, 3);
    fputc('!', log);
    fclose(log);
    struct storage *storage;
    struct error error;
    assert_int_equal(rocks_open(&sandbox->loop, "deep/data", &storage, &error), RB_CORRUPT);
    assert_contains(error.text, "checksum");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandbox_test(changes_apply_in_order_and_scans_keep_their_bounds),
        sandbox_test(a_view_does_not_see_later_writes),
        sandbox_test(closing_finishes_the_write_and_the_jobs_in_flight),
        sandbox_test(a_directory_in_use_is_refused),
        sandbox_test(a_write_cut_short_is_lost_whole),
        sandbox_test(a_damaged_write_is_never_dropped_in_silence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
