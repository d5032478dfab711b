#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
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

static void copy_directory(const char *from, const char *to)
{
    glob_t files;
    struct error error;
    char *pattern = text_format("%s/*", from);
    assert_ok(directory_make(to, &error), &error);
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *copy = text_format("%s%s", to, strrchr(files.gl_pathv[i], '/'));
        uv_fs_t request;
        assert_int_equal(uv_fs_copyfile(NULL, &request, files.gl_pathv[i], copy, 0, NULL), 0);
        uv_fs_req_cleanup(&request);
        free(copy);
    }
    globfree(&files);
    free(pattern);
}

/* Leaves in "crashed" what a kill would: a table and a blob file, and two synced writes in the write-ahead log. */
static void crash_with_every_kind_of_file(struct sandbox *sandbox)
{
    static const uint8_t body[4096];
    struct storage *storage = open_storage(sandbox);
    struct storage_batch batch = {0};
    batch_put(&batch, STORAGE_PACKS, TEXT("pack"), bytes_of(body, sizeof body));
    batch_put(&batch, STORAGE_STATE, TEXT("row"), bytes_of(body, sizeof body));
    commit(sandbox, storage, &batch);
    rocks_close(storage);
    storage = open_storage(sandbox);
    commit_one(sandbox, storage, "a", "first");
    commit_one(sandbox, storage, "b", "second");
    copy_directory("deep/data", "crashed");
    rocks_close(storage);
}

enum harm { HARM_FLIP, HARM_CUT, HARM_BLANK, HARM_REMOVE };

static off_t size_of(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 ? facts.st_size : -1;
}

/* Returns the path of the largest file that matches, for the caller to free. */
static char *harm_file(const char *directory, const char *name, enum harm harm)
{
    glob_t files;
    char *pattern = text_format("%s/%s", directory, name);
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    size_t largest = 0;
    for (size_t i = 0; i < files.gl_pathc; i++)
        largest = size_of(files.gl_pathv[i]) > size_of(files.gl_pathv[largest]) ? i : largest;
    char *path = text_copy(files.gl_pathv[largest]);
    globfree(&files);
    free(pattern);

    off_t size = size_of(path), middle = size / 2;
    int descriptor = open(path, O_RDWR);
    uint8_t byte = 0;
    assert_int_equal(pread(descriptor, &byte, 1, middle), 1);
    if (harm == HARM_FLIP)
        assert_int_equal(pwrite(descriptor, &(uint8_t){byte ^ 4}, 1, middle), 1);
    else
        assert_int_equal(harm != HARM_REMOVE ? ftruncate(descriptor, middle) : unlink(path), 0);
    if (harm == HARM_BLANK)
        assert_int_equal(ftruncate(descriptor, size), 0);
    close(descriptor);
    return path;
}

static void note_damage(void *count, const struct error *cause)
{
    (void)cause;
    ++*(int *)count;
}

/* The first failure in opening it and reading all four values. */
static enum status read_everything(struct sandbox *sandbox, const char *directory, int *table_damage)
{
    static const char *const keys[] = {"pack", "row", "a", "b"};
    struct storage *storage;
    struct error error;
    struct buffer value = {0};
    enum status status = rocks_open(&sandbox->loop, directory, &storage, &error);
    if (status != RB_OK)
        return status;
    rocks_watch_damage(storage, note_damage, table_damage);
    for (size_t i = 0; i < ARRAY_LENGTH(keys) && status == RB_OK; i++)
        status = storage->get(storage, NULL, i == 0 ? STORAGE_PACKS : STORAGE_STATE, TEXT(keys[i]), &value, &error);
    buffer_free(&value);
    rocks_close(storage);
    return status;
}

static void no_damage_to_any_file_goes_unnoticed(void **state)
{
    static const struct {
        const char *name;
        enum status outcome;
    } kinds[] = {{"*.log", RB_CORRUPT},   {"*.sst", RB_CORRUPT}, {"*.blob", RB_CORRUPT}, {"MANIFEST-*", RB_CORRUPT},
                 {"CURRENT", RB_CORRUPT}, {"OPTIONS-*", RB_OK},  {"WITNESS", RB_OK}};
    crash_with_every_kind_of_file(*state);
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
        for (enum harm harm = HARM_FLIP; harm <= HARM_REMOVE; harm++) {
            char *directory = text_format("case-%zu-%d", i, harm);
            int table_damage = 0;
            copy_directory("crashed", directory);
            char *path = harm_file(directory, kinds[i].name, harm);
            off_t size = size_of(path);
            if (read_everything(*state, directory, &table_damage) != kinds[i].outcome)
                fail_msg("harm %d to %s has the wrong outcome", harm, path);
            assert_int_equal(table_damage, strstr(path, ".sst") != NULL && harm == HARM_FLIP);
            if (kinds[i].outcome != RB_OK)
                assert_int_equal(size_of(path), size);
            free(path);
            free(directory);
        }
    }
}

static void bring_back_old_witnesses(void)
{
    glob_t files;
    assert_int_equal(glob("before/WITNESS*", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *path = text_format("crashed%s", strchr(files.gl_pathv[i], '/'));
        assert_int_equal(rename(files.gl_pathv[i], path), 0);
        free(path);
    }
    globfree(&files);
}

/* The witness lags, as it does when the power fails during a write. */
static void tear_a_write(struct sandbox *sandbox, enum harm harm, bool witness_torn)
{
    struct storage *storage = open_storage(sandbox);
    commit_one(sandbox, storage, "a", "first");
    copy_directory("deep/data", "before");
    commit_one(sandbox, storage, "b", "the second is the longer half of the log");
    copy_directory("deep/data", "crashed");
    rocks_close(storage);
    bring_back_old_witnesses();
    if (witness_torn)
        free(harm_file("crashed", "WITNESS", HARM_BLANK));
    free(harm_file("crashed", "*.log", harm));

    struct error error;
    assert_ok(rocks_open(&sandbox->loop, "crashed", &storage, &error), &error);
    assert_scan(storage, NULL, "", "z", "a=first ");
    commit_one(sandbox, storage, "c", "third");
    copy_directory("crashed", "again");
    rocks_close(storage);
    assert_ok(rocks_open(&sandbox->loop, "again", &storage, &error), &error);
    assert_scan(storage, NULL, "", "z", "a=first c=third ");
    rocks_close(storage);
}

static void a_write_cut_short_before_its_sync_is_lost_whole(void **state)
{
    tear_a_write(*state, HARM_CUT, false);
}

static void so_is_one_whose_length_reached_the_disk_before_its_bytes(void **state)
{
    tear_a_write(*state, HARM_BLANK, false);
}

static void even_if_the_same_power_cut_tears_the_witness_of_a_new_store(void **state)
{
    tear_a_write(*state, HARM_BLANK, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandbox_test(changes_apply_in_order_and_scans_keep_their_bounds),
        sandbox_test(a_view_does_not_see_later_writes),
        sandbox_test(closing_finishes_the_write_and_the_jobs_in_flight),
        sandbox_test(a_directory_in_use_is_refused),
        sandbox_test(a_write_cut_short_before_its_sync_is_lost_whole),
        sandbox_test(so_is_one_whose_length_reached_the_disk_before_its_bytes),
        sandbox_test(even_if_the_same_power_cut_tears_the_witness_of_a_new_store),
        sandbox_test(no_damage_to_any_file_goes_unnoticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
