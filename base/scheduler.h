/* Timers, and work put off until the end of the loop's turn. It does no I/O: whoever owns the loop calls
 * scheduler_run before sleeping. Timers and tasks are embedded in their owners, who find themselves again with
 * CONTAINER_OF and must stop them before they are freed. */
#pragma once

#include "base/platform.h"

/* A task runs only when no earlier stage has one waiting, so each stage gathers all that the earlier ones made. */
enum stage {
    STAGE_WORK,    /* applying entries, delivering results */
    STAGE_REQUEST, /* one command for all of a gateway's requests to a group */
    STAGE_PROPOSE, /* one entry for all of a group's commands */
    STAGE_FLUSH,   /* one write for all groups, one packet for each peer */
    STAGE_SOCKET,  /* one system call for each socket */
    STAGE_SPARE,   /* what nobody is waiting for, while the disk and the peers do their part */
    STAGE_COUNT,
};

struct task {
    struct scheduler *scheduler;
    void (*run)(struct task *task);
    enum stage stage;
    bool queued;
    TAILQ_ENTRY(task) link;
};

struct timer {
    struct scheduler *scheduler;
    void (*fire)(struct timer *timer);
    uint64_t due_ms;
    uint64_t order;  /* breaks ties, so that a seed replays */
    size_t position; /* in the heap, from 1; 0 while stopped */
};

struct scheduler {
    struct platform *platform;
    TAILQ_HEAD(, task) stages[STAGE_COUNT];
    struct timer **heap;
    size_t heap_count, heap_capacity;
    uint64_t next_order;
};

#define NEVER UINT64_MAX

void scheduler_init(struct scheduler *scheduler, struct platform *platform);
void scheduler_free(struct scheduler *scheduler);
uint64_t scheduler_now_ms(const struct scheduler *scheduler);

static inline uint64_t scheduler_now_us(const struct scheduler *scheduler)
{
    return scheduler->platform->monotonic_us(scheduler->platform);
}

/* Fires the timers that are due, then runs tasks until none is left. Returns the monotonic time at which it must
 * be called again, or NEVER. It must also be called after any I/O event. */
uint64_t scheduler_run(struct scheduler *scheduler);

void task_init(struct task *task, struct scheduler *scheduler, enum stage stage, void (*run)(struct task *task));
/* Queuing a task that is queued, or cancelling one that is not, does nothing. */
void task_queue(struct task *task);
/* The task keeps that stage from now on. */
void task_queue_at(struct task *task, enum stage stage);
void task_cancel(struct task *task);

void timer_init(struct timer *timer, struct scheduler *scheduler, void (*fire)(struct timer *timer));
/* Fires once, replacing any earlier start. A delay of 0 means the next turn, which lets I/O in first. */
void timer_start(struct timer *timer, uint64_t delay_ms);
void timer_stop(struct timer *timer);

static inline bool timer_is_running(const struct timer *timer)
{
    return timer->position != 0;
}
