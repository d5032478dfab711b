/* The product's crew: the first loop runs on the caller's thread, and each of the others on its own.
 * Before `threads_start` and after `threads_stop`, all of them are the caller's to use. */
#pragma once

#include "base/crew.h"
#include "base/loop.h"

struct thread {
    struct threads *threads;
    struct loop loop;
    uv_thread_t id;
    uv_async_t bell;
    uv_mutex_t mutex; /* guards the memos */
    STAILQ_HEAD(memos, memo) memos;
};

/* Must not move. */
struct threads {
    struct crew crew;
    struct thread *list;
    bool running, disbanded;
    unsigned halts;

    uv_mutex_t mutex; /* guards what follows */
    uv_cond_t all_halted, released;
    bool halting, stopping;
    size_t halted_count;
    uint64_t releases;
};

void threads_init(struct threads *threads, size_t count);
/* Runs all loops but the first, which the caller runs between these two. */
void threads_start(struct threads *threads);
void threads_stop(struct threads *threads);
/* No memo arrives alive after this. */
void threads_disband(struct threads *threads);
/* See `loop_free`. */
void threads_free(struct threads *threads);
