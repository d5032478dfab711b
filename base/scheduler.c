#include "base/scheduler.h"

void scheduler_init(struct scheduler *scheduler, struct platform *platform)
{
    *scheduler = (struct scheduler){.platform = platform};
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        TAILQ_INIT(&scheduler->stages[stage]);
}

void scheduler_free(struct scheduler *scheduler)
{
    free(scheduler->heap);
}

uint64_t scheduler_now_ms(const struct scheduler *scheduler)
{
    return scheduler->platform->monotonic_ms(scheduler->platform);
}

static struct task *next_task(const struct scheduler *scheduler)
{
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        if (!TAILQ_EMPTY(&scheduler->stages[stage]))
            return TAILQ_FIRST(&scheduler->stages[stage]);
    return NULL;
}

uint64_t scheduler_run(struct scheduler *scheduler)
{
    uint64_t now_ms = scheduler_now_ms(scheduler);
    uint64_t first_new_order = scheduler->next_order;
    while (scheduler->heap_count > 0) {
        struct timer *timer = scheduler->heap[1];
        if (timer->due_ms > now_ms || timer->order >= first_new_order)
            break;
        timer_stop(timer);
        timer->fire(timer);
    }
    for (struct task *task; (task = next_task(scheduler)) != NULL;) {
        task_cancel(task);
        task->run(task);
    }
    return scheduler->heap_count > 0 ? scheduler->heap[1]->due_ms : NEVER;
}

void task_init(struct task *task, struct scheduler *scheduler, enum stage stage, void (*run)(struct task *task))
{
    *task = (struct task){.scheduler = scheduler, .run = run, .stage = stage};
}

void task_queue(struct task *task)
{
    if (!task->queued)
        TAILQ_INSERT_TAIL(&task->scheduler->stages[task->stage], task, link);
    task->queued = true;
}

void task_queue_at(struct task *task, enum stage stage)
{
    if (task->stage != stage)
        task_cancel(task);
    task->stage = stage;
    task_queue(task);
}

void task_cancel(struct task *task)
{
    if (task->queued)
        TAILQ_REMOVE(&task->scheduler->stages[task->stage], task, link);
    task->queued = false;
}

static bool fires_before(const struct timer *a, const struct timer *b)
{
    return a->due_ms != b->due_ms ? a->due_ms < b->due_ms : a->order < b->order;
}

static void heap_set(struct scheduler *scheduler, size_t position, struct timer *timer)
{
    scheduler->heap[position] = timer;
    timer->position = position;
}

/* Fills the hole at `position` with `timer`, moving it up or down to where it belongs. */
static void heap_settle(struct scheduler *scheduler, size_t position, struct timer *timer)
{
    struct timer **heap = scheduler->heap;
    for (; position > 1 && fires_before(timer, heap[position / 2]); position /= 2)
        heap_set(scheduler, position, heap[position / 2]);
    for (size_t child; (child = 2 * position) <= scheduler->heap_count; position = child) {
        if (child < scheduler->heap_count && fires_before(heap[child + 1], heap[child]))
            child++;
        if (!fires_before(heap[child], timer))
            break;
        heap_set(scheduler, position, heap[child]);
    }
    heap_set(scheduler, position, timer);
}

void timer_init(struct timer *timer, struct scheduler *scheduler, void (*fire)(struct timer *timer))
{
    *timer = (struct timer){.scheduler = scheduler, .fire = fire};
}

void timer_start(struct timer *timer, uint64_t delay_ms)
{
    struct scheduler *scheduler = timer->scheduler;
    timer->due_ms = saturating_add(scheduler_now_ms(scheduler), delay_ms);
    timer->order = scheduler->next_order++;
    if (!timer_is_running(timer)) {
        timer->position = ++scheduler->heap_count;
        if (scheduler->heap_count >= scheduler->heap_capacity) {
            scheduler->heap_capacity = 2 * scheduler->heap_count + 16;
            scheduler->heap = memory_resize(scheduler->heap, scheduler->heap_capacity, sizeof(struct timer *));
        }
    }
    heap_settle(scheduler, timer->position, timer);
}

void timer_stop(struct timer *timer)
{
    if (!timer_is_running(timer))
        return;
    struct scheduler *scheduler = timer->scheduler;
    struct timer *last = scheduler->heap[scheduler->heap_count--];
    if (last != timer)
        heap_settle(scheduler, timer->position, last);
    timer->position = 0;
}
