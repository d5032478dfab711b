/* A drain is answered after its deliveries, or after 100 ms. */
#include "tests/simulator/scenario.h"

static bool is_drained(void *inbox)
{
    return ((struct inbox *)inbox)->drains > 0;
}

static void a_drain_is_answered_after_what_is_there(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    struct inbox inbox;
    assert_int_equal(client_send(world, 1, queue, "a"), RB_OK);
    assert_int_equal(client_send(world, 1, queue, "b"), RB_OK);
    inbox_open(&inbox, world, other_node(world_await_leader(world, queue), 0), main_queue(queue), RECEIVE_PEEK_LOCK, 5);
    receiver_drain(inbox_receiver(&inbox));
    assert_true(world_run_until(world, 99, is_drained, &inbox));
    assert_bodies(&inbox.taken, "a b");

    assert_int_equal(client_send(world, 1, queue, "c"), RB_OK);
    assert_false(inbox_await(&inbox, 3, SECOND_MS));
    assert_int_equal(inbox.drains, 1);
    inbox_close(&inbox);
    scenario_end(world);
}

static void grants_that_come_after_the_time_out_go_back_to_their_places(void **state)
{
    (void)state;
    for (enum receive_mode mode = RECEIVE_PEEK_LOCK; mode <= RECEIVE_AND_DELETE; mode++) {
        struct world *world = scenario_begin((struct world_options){0});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
        struct inbox inbox;
        scenario_fill(world, gateway, queue, 0, 4, 1);

        wire_congest(&world->wire, leader, gateway, 500);
        inbox_open(&inbox, world, gateway, main_queue(queue), mode, 2);
        receiver_drain(inbox_receiver(&inbox));
        assert_true(world_run_until(world, 100, is_drained, &inbox));
        assert_false(inbox_await(&inbox, 1, 600));

        receiver_set_credit(inbox_receiver(&inbox), 4);
        assert_true(inbox_await(&inbox, 4, SECOND_MS));
        assert_bodies(&inbox.taken, "0 1 2 3");
        assert_int_equal(inbox.taken.list[0].failed_deliveries, 0);
        inbox_close(&inbox);
        scenario_end(world);
    }
}

/* New credit comes at each moment around the arrival of the late grants. */
static void new_credit_does_not_overtake_what_goes_back(void **state)
{
    (void)state;
    for (uint64_t credit_ms = 195; credit_ms < 210; credit_ms++) {
        struct world *world = scenario_begin((struct world_options){.seed = credit_ms});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
        struct inbox inbox;
        scenario_fill(world, gateway, queue, 0, 6, 1);

        wire_congest(&world->wire, leader, gateway, 200);
        inbox_open(&inbox, world, gateway, main_queue(queue), RECEIVE_PEEK_LOCK, 3);
        receiver_drain(inbox_receiver(&inbox));
        world_run_for(world, credit_ms);
        receiver_set_credit(inbox_receiver(&inbox), 6);
        assert_true(inbox_await(&inbox, 6, SECOND_MS));
        assert_bodies(&inbox.taken, "0 1 2 3 4 5");
        inbox_close(&inbox);
        scenario_end(world);
    }
}

/* The advance shows in that a renewal is served while the leader cannot be heard. */
static void messages_taken_in_advance_for_a_fast_receiver_go_back_uncounted_when_it_pauses(void **state)
{
    (void)state;
    enum { RENEWAL = 40, RENEWALS = 12, TAKEN = RENEWAL * (RENEWALS + 1) };
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
    struct inbox fast, other;
    scenario_fill(world, gateway, queue, 0, TAKEN + RENEWAL, 1);
    inbox_open(&fast, world, gateway, main_queue(queue), RECEIVE_PEEK_LOCK, 0);
    for (size_t renewal = 1; renewal <= RENEWALS; renewal++) {
        receiver_set_credit(inbox_receiver(&fast), RENEWAL);
        assert_false(inbox_await(&fast, renewal * RENEWAL + 1, 50));
    }
    wire_congest(&world->wire, leader, gateway, 50);
    receiver_set_credit(inbox_receiver(&fast), RENEWAL);
    assert_true(inbox_await(&fast, TAKEN, 10));

    assert_false(inbox_await(&fast, TAKEN + 1, 200));
    inbox_open(&other, world, leader, main_queue(queue), RECEIVE_PEEK_LOCK, RENEWAL);
    assert_true(inbox_await(&other, RENEWAL, SECOND_MS));
    for (size_t i = 0; i < RENEWAL; i++) {
        assert_int_equal(other.taken.list[i].sequence, TAKEN + 1 + i);
        assert_int_equal(other.taken.list[i].failed_deliveries, 0);
    }
    inbox_close(&other);
    inbox_close(&fast);
    scenario_end(world);
}

static void a_fast_receiver_gets_each_message_once_and_in_order_through_an_election(void **state)
{
    (void)state;
    enum { RENEWAL = 32, COUNT = 24 * RENEWAL };
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct world *world = scenario_begin((struct world_options){.seed = seed});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
        struct inbox inbox;
        scenario_fill(world, gateway, queue, 0, COUNT, 1);
        inbox_open(&inbox, world, gateway, main_queue(queue), RECEIVE_PEEK_LOCK, 0);
        for (size_t renewal = 1; renewal <= COUNT / RENEWAL; renewal++) {
            receiver_set_credit(inbox_receiver(&inbox), RENEWAL);
            world_run_for(world, seed);
            if (renewal == 12)
                world_crash(world, leader, seed % 2 == 0 ? CRASH_KILL : CRASH_POWER_CUT);
            assert_true(inbox_await(&inbox, renewal * RENEWAL, 2 * SECOND_MS));
        }
        for (size_t i = 0; i < COUNT; i++) {
            assert_int_equal(inbox.taken.list[i].sequence, i + 1);
            assert_int_equal(inbox.taken.list[i].failed_deliveries, 0);
        }
        inbox_close(&inbox);
        scenario_end(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fast_receiver_gets_each_message_once_and_in_order_through_an_election),
        cmocka_unit_test(messages_taken_in_advance_for_a_fast_receiver_go_back_uncounted_when_it_pauses),
        cmocka_unit_test(a_drain_is_answered_after_what_is_there),
        cmocka_unit_test(grants_that_come_after_the_time_out_go_back_to_their_places),
        cmocka_unit_test(new_credit_does_not_overtake_what_goes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
