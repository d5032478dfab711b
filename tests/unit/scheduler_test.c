#include "base/scheduler.h"
#include "tests/support/seeded.h"
#include "tests/support/still_platform.h"
#include "tests/support/test.h"

enum { PROBES = 50 };

struct probe {
    struct timer timer;
    struct task task;
    struct buffer *trace;
    uint8_t name;
    struct probe *follower; /* started or queued in its turn */
};

struct bench {
    struct still_platform clock;
    struct scheduler scheduler;
    struct probe probes[PROBES]; /* named from 'a', and spread over the stages in that order */
    struct buffer trace;
};

static void on_timer(struct timer *timer)
{
    struct probe *probe = CONTAINER_OF(timer, struct probe, timer);
    buffer_put_u8(probe->trace, probe->name);
    if (probe->follower != NULL)
        timer_start(&probe->follower->timer, 0);
}

static void on_task(struct task *task)
{
    struct probe *probe = CONTAINER_OF(task, struct probe, task);
    buffer_put_u8(probe->trace, probe->name);
    if (probe->follower != NULL)
        task_queue(&probe->follower->task);
}

static int set_up(void **state)
{
    struct bench *bench = *state = NEW(struct bench);
    still_platform_init(&bench->clock);
    scheduler_init(&bench->scheduler, &bench->clock.platform);
    for (size_t i = 0; i < PROBES; i++) {
        struct probe *probe = &bench->probes[i];
        *probe = (struct probe){.trace = &bench->trace, .name = (uint8_t)('a' + i)};
        timer_init(&probe->timer, &bench->scheduler, on_timer);
        task_init(&probe->task, &bench->scheduler, i % STAGE_SPARE, on_task);
    }
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    scheduler_free(&bench->scheduler);
    buffer_free(&bench->trace);
    free(bench);
    return 0;
}

static void a_task_runs_once_and_after_all_earlier_stages(void **state)
{
    struct bench *bench = *state;
    bench->probes[2].follower = &bench->probes[0];
    for (const char *name = "echcdb"; *name != '\0'; name++)
        task_queue(&bench->probes[*name - 'a'].task);
    task_cancel(&bench->probes[3].task);
    task_cancel(&bench->probes[3].task);
    assert_int_equal(scheduler_run(&bench->scheduler), NEVER);
    assert_bytes_equal(buffer_bytes(&bench->trace), bytes_of_text("bcahe"));
}

static void a_timer_started_by_a_timer_waits_for_the_next_turn(void **state)
{
    struct bench *bench = *state;
    bench->probes[0].follower = &bench->probes[0];
    task_queue(&bench->probes[2].task);
    timer_start(&bench->probes[0].timer, 0);
    timer_start(&bench->probes[1].timer, 0);
    assert_int_equal(scheduler_run(&bench->scheduler), 0);
    assert_bytes_equal(buffer_bytes(&bench->trace), bytes_of_text("abc"));
}

static void the_longest_delay_does_not_wrap(void **state)
{
    struct bench *bench = *state;
    bench->clock.now_ms = 5;
    timer_start(&bench->probes[0].timer, NEVER);
    assert_int_equal(scheduler_run(&bench->scheduler), NEVER);
    assert_int_equal(bench->trace.size, 0);
}

struct plan {
    uint64_t due_ms; /* NEVER while stopped */
    int started;
};

static struct plan *earliest(struct plan plans[PROBES])
{
    struct plan *best = plans;
    for (struct plan *plan = plans; plan < plans + PROBES; plan++)
        if (plan->due_ms != best->due_ms ? plan->due_ms < best->due_ms : plan->started < best->started)
            best = plan;
    return best;
}

static void timers_fire_by_deadline_and_then_by_start(void **state)
{
    struct bench *bench = *state;
    struct plan plans[PROBES];
    for (size_t i = 0; i < PROBES; i++)
        plans[i] = (struct plan){NEVER, 0};
    struct buffer expected = {0};
    uint64_t random = 1;
    for (int step = 0; step < 20000; step++) {
        size_t i = seeded_below(&random, PROBES), choice = seeded_below(&random, 10);
        if (choice < 7) {
            uint64_t delay_ms = seeded_below(&random, 30);
            timer_start(&bench->probes[i].timer, delay_ms);
            plans[i] = (struct plan){bench->clock.now_ms + delay_ms, step};
        } else if (choice < 9) {
            timer_stop(&bench->probes[i].timer);
            plans[i].due_ms = NEVER;
        } else {
            bench->clock.now_ms += seeded_below(&random, 4);
            for (struct plan *plan; (plan = earliest(plans))->due_ms <= bench->clock.now_ms; plan->due_ms = NEVER)
                buffer_put_u8(&expected, bench->probes[plan - plans].name);
            assert_int_equal(scheduler_run(&bench->scheduler), earliest(plans)->due_ms);
        }
    }
    assert_bytes_equal(buffer_bytes(&bench->trace), buffer_bytes(&expected));
    buffer_free(&expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_task_runs_once_and_after_all_earlier_stages, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_timer_started_by_a_timer_waits_for_the_next_turn, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_longest_delay_does_not_wrap, set_up, tear_down),
        cmocka_unit_test_setup_teardown(timers_fire_by_deadline_and_then_by_start, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
