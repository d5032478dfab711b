#include "tests/support/stepped_storage.h"

#include "storage/rocks.h"

static struct stepped_storage *stepped_of(struct storage *storage)
{
    return CONTAINER_OF(storage, struct stepped_storage, storage);
}

static enum status get(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes key,
                       struct buffer *value, struct error *error)
{
    struct storage *rocks = stepped_of(storage)->rocks;
    return rocks->get(rocks, view, space, key, value, error);
}

static enum status scan(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes from,
                        struct bytes to, storage_visitor *visit, void *context, struct error *error)
{
    struct storage *rocks = stepped_of(storage)->rocks;
    return rocks->scan(rocks, view, space, from, to, visit, context, error);
}

static enum status get_cached(struct storage *storage, enum storage_space space, struct bytes key, struct buffer *value,
                              struct error *error)
{
    struct storage *rocks = stepped_of(storage)->rocks;
    return rocks->get_cached(rocks, space, key, value, error);
}

static struct storage_view *open_view(struct storage *storage)
{
    struct storage *rocks = stepped_of(storage)->rocks;
    return rocks->open_view(rocks);
}

static void close_view(struct storage *storage, struct storage_view *view)
{
    struct storage *rocks = stepped_of(storage)->rocks;
    rocks->close_view(rocks, view);
}

static void hold_job(struct storage *storage, struct storage_job *job)
{
    struct stepped_storage *stepped = stepped_of(storage);
    CHECK(stepped->job_count < STEPPED_JOBS_MAX);
    stepped->jobs[stepped->job_count].job = job;
    stepped->jobs[stepped->job_count++].worked = false;
}

static void hold_write(struct storage *storage, const struct storage_batch *batch,
                       void (*done)(void *context, const struct error *failure), void *context)
{
    struct stepped_storage *stepped = stepped_of(storage);
    assert_null(stepped->batch);
    stepped->batch = batch;
    stepped->written = done;
    stepped->context = context;
}

static struct storage_room room(struct storage *storage)
{
    struct storage *rocks = stepped_of(storage)->rocks;
    return rocks->room(rocks);
}

int stepped_storage_set_up(void **state)
{
    sandbox_set_up(state);
    struct stepped_storage *stepped = NEW(struct stepped_storage);
    stepped->storage = (struct storage){get, scan, get_cached, open_view, close_view, hold_job, hold_write, room};
    stepped->sandbox = *state;
    *state = stepped;
    struct error error;
    assert_ok(rocks_open(&stepped->sandbox->loop, "data", &stepped->rocks, &error), &error);
    return 0;
}

int stepped_storage_tear_down(void **state)
{
    struct stepped_storage *stepped = *state;
    rocks_close(stepped->rocks);
    *state = stepped->sandbox;
    free(stepped);
    return sandbox_tear_down(state);
}

bool stepped_storage_step_job(struct stepped_storage *stepped, size_t choice)
{
    if (stepped->job_count == 0)
        return false;
    size_t at = choice % stepped->job_count;
    struct storage_job *job = stepped->jobs[at].job;
    if (stepped->jobs[at].worked) {
        stepped->jobs[at] = stepped->jobs[--stepped->job_count];
        job->done(job);
    } else {
        stepped->jobs[at].worked = true;
        job->work(job);
    }
    return true;
}

bool stepped_storage_finish_write(struct stepped_storage *stepped)
{
    if (stepped->batch == NULL)
        return false;
    stepped_storage_commit(stepped, stepped->batch);
    stepped->batch = NULL;
    stepped->write_count++;
    stepped->written(stepped->context, NULL);
    return true;
}

static void stop_waiting(void *waiting, const struct error *failure)
{
    assert_null(failure);
    *(bool *)waiting = false;
}

void stepped_storage_commit(struct stepped_storage *stepped, const struct storage_batch *batch)
{
    struct storage_batch unsynced = *batch; /* No test cuts the power, so none waits for the disk. */
    unsynced.sync = false;
    bool waiting = true;
    stepped->rocks->write(stepped->rocks, &unsynced, stop_waiting, &waiting);
    TURN_UNTIL(stepped->sandbox, !waiting);
}

static bool count_one(void *count, struct bytes key, struct bytes value)
{
    (void)key, (void)value;
    ++*(size_t *)count;
    return true;
}

size_t stepped_storage_count(struct stepped_storage *stepped, enum storage_space space)
{
    size_t count = 0;
    struct error error;
    assert_ok(scan(&stepped->storage, NULL, space, (struct bytes){0}, bytes_of_text("\xff"), count_one, &count, &error),
              &error);
    return count;
}
