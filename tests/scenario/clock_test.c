/* One wrong clock changes nothing. */
#include "replication/replica.h"
#include "tests/simulator/scenario.h"

static const int64_t ERRORS_MS[] = {(int64_t)YEAR_MS, -(int64_t)YEAR_MS};

/* A message is stamped with the true time, and its lock lasts five true seconds. */
static void assert_time_is_right(struct world *world, uint32_t node, uint64_t queue)
{
    struct inbox inbox;
    uint64_t sent_ms = timeline_unix_ms(&world->timeline);
    assert_int_equal(client_send(world, node, queue, "a"), RB_OK);
    inbox_open(&inbox, world, node, main_queue(queue), RECEIVE_PEEK_LOCK, 2);
    assert_true(inbox_await(&inbox, 1, SECOND_MS));
    assert_in_range(inbox.taken.list[0].enqueued_ms, sent_ms - 10, timeline_unix_ms(&world->timeline));
    assert_false(inbox_await(&inbox, 2, 4900));
    assert_true(inbox_await(&inbox, 2, 200));
    inbox_close(&inbox);
}

static void a_leader_whose_clock_is_a_year_off_keeps_true_time(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(ERRORS_MS); i++) {
        struct world *world = scenario_begin((struct world_options){0});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t leader = world_await_leader(world, queue);
        world_set_clock_error(world, leader, ERRORS_MS[i]);
        assert_time_is_right(world, leader, queue);
        assert_int_equal(world_leader(world, queue), leader);
        scenario_end(world);
    }
}

/* Both have restarted, so they do not even remember the third node's clock; and a new queue has no past. */
static void two_nodes_alone_tell_which_of_their_clocks_is_wrong(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(ERRORS_MS); i++) {
        struct world *world = scenario_begin((struct world_options){0});
        for (uint32_t node = 1; node <= 3; node++)
            world_crash(world, node, CRASH_KILL);
        world_set_clock_error(world, 1, ERRORS_MS[i]);
        world_start(world, 1);
        world_start(world, 2);
        assert_time_is_right(world, 2, scenario_queue(world, "orders"));
        scenario_end(world);
    }
}

static void a_clock_that_seems_a_little_behind_goes_before_one_that_is_far_ahead(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 2});
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(world_move_leader(world, queue, 1));
    world_set_clock_error(world, 1, (int64_t)YEAR_MS);
    world_set_clock_error(world, 2, -9 * (int64_t)SECOND_MS); /* as it looks when its beats are held up */
    world_run_for(world, 2 * SECOND_MS);
    assert_int_equal(client_send(world, 1, queue, "m"), RB_OK);
    assert_true(world_group(world, 1, queue)->time_ms <= timeline_unix_ms(&world->timeline));
    scenario_end(world);
}

static void log_time_stands_still_when_all_clocks_go_back(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    assert_int_equal(client_send(world, 1, queue, "a"), RB_OK);
    for (uint32_t node = 1; node <= 3; node++)
        world_set_clock_error(world, node, -(int64_t)YEAR_MS);
    world_crash(world, world_leader(world, queue), CRASH_KILL);
    world_heal(world);
    assert_true(world_await_whole(world));
    assert_int_equal(client_send(world, 1, queue, "b"), RB_OK);

    struct messages messages = client_browse(world, 1, main_queue(queue));
    assert_bodies(&messages, "a b");
    assert_in_range(messages.list[1].enqueued_ms, messages.list[0].enqueued_ms, messages.list[0].enqueued_ms + 100);
    messages_free(&messages);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leader_whose_clock_is_a_year_off_keeps_true_time),
        cmocka_unit_test(two_nodes_alone_tell_which_of_their_clocks_is_wrong),
        cmocka_unit_test(a_clock_that_seems_a_little_behind_goes_before_one_that_is_far_ahead),
        cmocka_unit_test(log_time_stands_still_when_all_clocks_go_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
