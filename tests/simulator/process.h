/* One node's fake operating system: its clocks, randomness and log, and one loop that takes the I/O events of all
 * its shards. */
#pragma once

#include "base/crew.h"
#include "tests/simulator/timeline.h"

/* Something on its way to a process. */
struct event {
    /* Called once, and may free the event. `alive` is false if the process ended first. */
    void (*arrive)(struct event *event, bool alive);
    struct process *process;
    struct timer timer;
    TAILQ_ENTRY(event) link;
};

struct process {
    struct timeline *timeline;
    uint32_t node;
    int64_t clock_error_ms;                  /* of its wall clock */
    void (*turned)(struct process *process); /* after each turn of its loop */

    bool running, paused;
    uint64_t boots;
    struct platform platform;
    struct scheduler scheduler;
    struct crew crew;
    uint64_t last_memo_ms[CREW_MAX];
    uint64_t monotonic_offset_ms;
    struct timer turn;
    TAILQ_HEAD(, event) on_the_way, arrived;
};

void process_init(struct process *process, struct timeline *timeline, uint32_t node,
                  void (*turned)(struct process *process));
void process_start(struct process *process, size_t shard_count);
/* Drops its events. Free what used its scheduler, then call `scheduler_free`. */
void process_end(struct process *process);
void process_set_paused(struct process *process, bool paused);

void process_post(struct process *process, struct event *event, uint64_t delay_ms);
/* Gives it a turn, as after a call from outside. */
void process_wake(struct process *process);
