/* Deliveries and locks outlive the leader and the gateway. */
#include "tests/simulator/scenario.h"

static void a_new_leader_resends_what_the_gateway_has_missed(void **state)
{
    (void)state;
    for (enum receive_mode mode = RECEIVE_PEEK_LOCK; mode <= RECEIVE_AND_DELETE; mode++) {
        struct world *world = scenario_begin((struct world_options){0});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
        struct inbox inbox;
        inbox_open(&inbox, world, gateway, main_queue(queue), mode, 10);
        world_run_for(world, 100);

        wire_cut(&world->wire, leader, gateway);
        assert_int_equal(client_send(world, leader, queue, "a"), RB_OK);
        assert_int_equal(client_send(world, leader, queue, "b"), RB_OK);
        assert_int_equal(inbox.taken.count, 0);
        world_crash(world, leader, CRASH_POWER_CUT);
        world_run_for(world, 3 * SECOND_MS);

        assert_bodies(&inbox.taken, "a b");
        assert_int_equal(inbox.taken.list[0].failed_deliveries, 0);
        assert_int_equal(client_counts(world, gateway, queue).active, mode == RECEIVE_PEEK_LOCK ? 2 : 0);
        inbox_close(&inbox);
        scenario_end(world);
    }
}

static void locks_outlive_their_node_until_their_deadline(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t leader = world_await_leader(world, queue), survivor = other_node(leader, 0);
    struct inbox first, second;
    assert_int_equal(client_send(world, leader, queue, "settled"), RB_OK);
    assert_int_equal(client_send(world, leader, queue, "left"), RB_OK);
    inbox_open(&first, world, leader, main_queue(queue), RECEIVE_PEEK_LOCK, 2);
    assert_true(inbox_await(&first, 2, SECOND_MS));
    const struct outgoing_message *settled = &first.taken.list[0], *left = &first.taken.list[1];

    world_crash(world, leader, CRASH_KILL);
    inbox_open(&second, world, survivor, main_queue(queue), RECEIVE_PEEK_LOCK, 2);
    assert_int_equal(client_settle(world, survivor, main_queue(queue), SETTLE_COMPLETE, settled->token), RB_OK);
    assert_true(inbox_await(&second, 1, 10 * SECOND_MS));
    assert_in_range(timeline_unix_ms(&world->timeline), left->locked_until_ms, left->locked_until_ms + 100);
    assert_bodies(&second.taken, "left");
    assert_int_equal(second.taken.list[0].failed_deliveries, 1);
    assert_int_equal(client_settle(world, survivor, main_queue(queue), SETTLE_COMPLETE, left->token), RB_LOCK_LOST);
    inbox_close(&first);
    inbox_close(&second);
    scenario_end(world);
}

static void receive_and_delete_loses_only_what_was_in_flight_to_a_dead_gateway(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
    struct inbox inbox;
    inbox_open(&inbox, world, gateway, main_queue(queue), RECEIVE_AND_DELETE, 10);
    inbox.stalled = true;
    assert_int_equal(client_send(world, gateway, queue, "gone"), RB_OK);
    world_run_for(world, 100);

    world_crash(world, gateway, CRASH_KILL);
    world_run_for(world, 100);
    assert_int_equal(client_send(world, leader, queue, "kept"), RB_OK);
    assert_contents(world, leader, main_queue(queue), "kept");
    assert_int_equal(client_counts(world, leader, queue).size_bytes, strlen("kept"));
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_stalled_reader_holds_little_and_gives_it_back_uncounted(void **state)
{
    (void)state;
    enum { COUNT = 40, SIZE = 10000 };
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    struct inbox inbox;
    scenario_fill(world, 1, queue, 0, COUNT, SIZE);
    inbox_open(&inbox, world, 2, main_queue(queue), RECEIVE_AND_DELETE, 1000);
    inbox.stalled = true;
    world_run_for(world, SECOND_MS);
    assert_in_range(client_counts(world, 1, queue).active, COUNT - 10, COUNT - 1);

    inbox_close(&inbox);
    world_run_for(world, 100);
    inbox_open(&inbox, world, 3, main_queue(queue), RECEIVE_PEEK_LOCK, 1000);
    assert_true(inbox_await(&inbox, COUNT, SECOND_MS));
    assert_filled(&inbox.taken, COUNT, SIZE);
    assert_int_equal(inbox.taken.list[0].failed_deliveries, 0);
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_power_cut_of_all_nodes_keeps_sends_and_completions(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    struct inbox inbox;
    assert_int_equal(client_send(world, 1, queue, "a"), RB_OK);
    assert_int_equal(client_send(world, 2, queue, "b"), RB_OK);
    inbox_open(&inbox, world, 3, main_queue(queue), RECEIVE_PEEK_LOCK, 1);
    assert_true(inbox_await(&inbox, 1, SECOND_MS));
    assert_int_equal(client_settle(world, 3, main_queue(queue), SETTLE_COMPLETE, inbox.taken.list[0].token), RB_OK);

    for (uint32_t node = 1; node <= 3; node++)
        world_crash(world, node, CRASH_POWER_CUT);
    world_heal(world);
    assert_true(world_await_whole(world));
    assert_contents(world, 1, main_queue(queue), "b");
    inbox_close(&inbox);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_leader_resends_what_the_gateway_has_missed),
        cmocka_unit_test(locks_outlive_their_node_until_their_deadline),
        cmocka_unit_test(receive_and_delete_loses_only_what_was_in_flight_to_a_dead_gateway),
        cmocka_unit_test(a_stalled_reader_holds_little_and_gives_it_back_uncounted),
        cmocka_unit_test(a_power_cut_of_all_nodes_keeps_sends_and_completions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
