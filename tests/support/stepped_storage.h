/* RocksDB in a sandbox, whose writes and jobs happen only when the test says so. Their order then follows a seed. */
#pragma once

#include "storage/storage.h"
#include "tests/support/sandbox.h"

enum { STEPPED_JOBS_MAX = 64 };

struct stepped_storage {
    struct storage storage;
    struct storage *rocks;
    struct sandbox *sandbox;
    struct {
        struct storage_job *job;
        bool worked;
    } jobs[STEPPED_JOBS_MAX];
    size_t job_count;

    const struct storage_batch *batch; /* NULL between writes */
    void (*written)(void *context, const struct error *failure);
    void *context;
    size_t write_count;
};

/* As cmocka's `*state`. A test finishes the jobs that it starts. */
int stepped_storage_set_up(void **state);
int stepped_storage_tear_down(void **state);
#define stepped_storage_test(test)                                                                                     \
    cmocka_unit_test_setup_teardown(test, stepped_storage_set_up, stepped_storage_tear_down)

/* Does one job's reading or, the next time, calls it back. Any `choice` will do. False if there is no job. */
bool stepped_storage_step_job(struct stepped_storage *stepped, size_t choice);
/* False if no write waits. */
bool stepped_storage_finish_write(struct stepped_storage *stepped);
/* Writes at once. */
void stepped_storage_commit(struct stepped_storage *stepped, const struct storage_batch *batch);
size_t stepped_storage_count(struct stepped_storage *stepped, enum storage_space space);
