#include "base/threads.h"

#include <pthread.h>

static struct threads *threads_of(struct crew *crew)
{
    return CONTAINER_OF(crew, struct threads, crew);
}

static void post(struct crew *crew, size_t loop, struct memo *memo)
{
    struct thread *thread = &threads_of(crew)->list[loop];
    if (threads_of(crew)->disbanded) {
        memo->arrive(memo, false);
        return;
    }
    uv_mutex_lock(&thread->mutex);
    STAILQ_INSERT_TAIL(&thread->memos, memo, link);
    uv_mutex_unlock(&thread->mutex);
    uv_async_send(&thread->bell);
}

static void deliver_memos(struct thread *thread, bool alive)
{
    uv_mutex_lock(&thread->mutex);
    struct memo *memo = STAILQ_FIRST(&thread->memos);
    STAILQ_INIT(&thread->memos);
    uv_mutex_unlock(&thread->mutex);
    while (memo != NULL) {
        struct memo *following = STAILQ_NEXT(memo, link);
        memo->arrive(memo, alive);
        memo = following;
    }
}

static void obey_first(struct thread *thread)
{
    struct threads *threads = thread->threads;
    uv_mutex_lock(&threads->mutex);
    if (threads->halting) {
        threads->halted_count++;
        uv_cond_signal(&threads->all_halted);
        for (uint64_t releases = threads->releases; threads->releases == releases;)
            uv_cond_wait(&threads->released, &threads->mutex);
    }
    if (threads->stopping)
        uv_stop(&thread->loop.uv);
    uv_mutex_unlock(&threads->mutex);
}

static void answer_bell(uv_async_t *bell)
{
    struct thread *thread = CONTAINER_OF(bell, struct thread, bell);
    if (thread != thread->threads->list)
        obey_first(thread);
    deliver_memos(thread, true);
}

static void ring_others(struct threads *threads)
{
    for (size_t i = 1; i < threads->crew.count; i++)
        uv_async_send(&threads->list[i].bell);
}

static void halt(struct crew *crew)
{
    struct threads *threads = threads_of(crew);
    if (threads->halts++ > 0 || !threads->running)
        return;
    uv_mutex_lock(&threads->mutex);
    threads->halting = true;
    ring_others(threads);
    while (threads->halted_count < crew->count - 1)
        uv_cond_wait(&threads->all_halted, &threads->mutex);
    uv_mutex_unlock(&threads->mutex);
}

static void release(struct crew *crew)
{
    struct threads *threads = threads_of(crew);
    if (--threads->halts > 0)
        return;
    uv_mutex_lock(&threads->mutex);
    threads->halting = false;
    threads->halted_count = 0;
    threads->releases++;
    uv_cond_broadcast(&threads->released);
    uv_mutex_unlock(&threads->mutex);
}

void threads_init(struct threads *threads, size_t count)
{
    CHECK(count >= 1 && count <= CREW_MAX);
    *threads =
        (struct threads){.crew = {count, post, halt, release}, .list = memory_zeroed(count, sizeof(struct thread))};
    CHECK(uv_mutex_init(&threads->mutex) == 0 && uv_cond_init(&threads->all_halted) == 0 &&
          uv_cond_init(&threads->released) == 0);
    for (struct thread *thread = threads->list; thread < threads->list + count; thread++) {
        thread->threads = threads;
        loop_init(&thread->loop);
        STAILQ_INIT(&thread->memos);
        CHECK(uv_mutex_init(&thread->mutex) == 0 && uv_async_init(&thread->loop.uv, &thread->bell, answer_bell) == 0);
    }
}

static void run_loop(void *thread)
{
    pthread_setname_np(pthread_self(), "raftbus:shard");
    uv_run(&((struct thread *)thread)->loop.uv, UV_RUN_DEFAULT);
}

static void set_stopping(struct threads *threads, bool stopping)
{
    uv_mutex_lock(&threads->mutex);
    threads->stopping = stopping;
    uv_mutex_unlock(&threads->mutex);
}

void threads_start(struct threads *threads)
{
    threads->running = true;
    for (size_t i = 1; i < threads->crew.count; i++)
        CHECK(uv_thread_create(&threads->list[i].id, run_loop, &threads->list[i]) == 0);
}

void threads_stop(struct threads *threads)
{
    set_stopping(threads, true);
    ring_others(threads);
    for (size_t i = 1; i < threads->crew.count; i++)
        uv_thread_join(&threads->list[i].id);
    set_stopping(threads, false);
    threads->running = false;
}

void threads_disband(struct threads *threads)
{
    threads->disbanded = true;
    for (size_t i = 0; i < threads->crew.count; i++)
        deliver_memos(&threads->list[i], false);
}

void threads_free(struct threads *threads)
{
    for (struct thread *thread = threads->list; thread < threads->list + threads->crew.count; thread++) {
        uv_close((uv_handle_t *)&thread->bell, NULL);
        loop_free(&thread->loop);
        uv_mutex_destroy(&thread->mutex);
    }
    uv_cond_destroy(&threads->released);
    uv_cond_destroy(&threads->all_halted);
    uv_mutex_destroy(&threads->mutex);
    free(threads->list);
}
