/* Requests happen once and in order, whatever becomes of the leader. */
#include "tests/simulator/scenario.h"

static void start_text(struct world *world, uint32_t node, uint64_t queue, const char *text,
                       struct operation *operation)
{
    struct bytes body = bytes_of_text(text);
    start_send(world, node, queue, &body, 1, operation);
}

/* The leader dies at each moment of the sends' way in turn. */
static void sends_in_flight_survive_the_leader_once_and_in_order(void **state)
{
    (void)state;
    static const char *const texts[] = {"b", "c", "d"};
    for (uint64_t crash_ms = 0; crash_ms < 8; crash_ms++) {
        struct world *world = scenario_begin((struct world_options){.seed = crash_ms});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
        assert_int_equal(client_send(world, gateway, queue, "a"), RB_OK);

        struct operation sends[ARRAY_LENGTH(texts)] = {0};
        for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
            start_text(world, gateway, queue, texts[i], &sends[i]);
            world_run_for(world, i == 0 ? crash_ms : 0);
        }
        uint64_t crashed_ms = world->timeline.now_ms;
        world_crash(world, leader, CRASH_REBOOT);
        for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
            assert_int_equal(operation_await(world, &sends[i]), RB_OK);
        assert_in_range(world->timeline.now_ms - crashed_ms, 0, 500);
        assert_contents(world, gateway, main_queue(queue), "a b c d");
        scenario_end(world);
    }
}

static void a_send_whose_answer_is_lost_is_not_repeated(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t leader = world_await_leader(world, queue), gateway = other_node(leader, 0);
    assert_int_equal(client_send(world, gateway, queue, "a"), RB_OK);

    struct operation send = {0};
    wire_cut(&world->wire, leader, gateway);
    start_text(world, gateway, queue, "b", &send);
    world_run_for(world, 3 * SECOND_MS);
    assert_true(call_is_running(&send.call));
    assert_contents(world, leader, main_queue(queue), "a b");
    world_heal(world);
    assert_int_equal(operation_await(world, &send), RB_OK);
    assert_contents(world, gateway, main_queue(queue), "a b");
    scenario_end(world);
}

static void a_gateway_that_was_given_up_reports_an_unknown_outcome(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.limits.request_timeout_ms = 60 * SECOND_MS});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t gateway = other_node(world_await_leader(world, queue), 0);
    assert_int_equal(client_send(world, gateway, queue, "a"), RB_OK);

    struct operation sent = {0}, held = {0};
    world_partition(world, NODE_BIT(gateway));
    start_text(world, gateway, queue, "lost", &sent);
    world_run_for(world, 15 * SECOND_MS);
    start_text(world, gateway, queue, "b", &held);
    world_heal(world);
    assert_int_equal(operation_await(world, &sent), RB_TIMEOUT);
    assert_int_equal(operation_await(world, &held), RB_OK);
    assert_contents(world, gateway, main_queue(queue), "a b");
    scenario_end(world);
}

static void a_gateway_that_was_given_up_while_idle_sends_without_an_error(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t gateway = other_node(world_await_leader(world, queue), 0);
    assert_int_equal(client_send(world, gateway, queue, "a"), RB_OK);
    world_run_for(world, SECOND_MS);

    world_pause(world, gateway);
    world_run_for(world, 15 * SECOND_MS);
    world_resume(world, gateway);
    world_run_for(world, 5 * SECOND_MS);
    assert_int_equal(client_send(world, gateway, queue, "b"), RB_OK);
    assert_contents(world, gateway, main_queue(queue), "a b");
    scenario_end(world);
}

static void an_answer_that_waited_out_a_pause_does_not_vouch_for_the_registration(void **state)
{
    (void)state;
    for (uint64_t pause_after_ms = 0; pause_after_ms < 16; pause_after_ms++) {
        struct world *world = scenario_begin((struct world_options){0});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t gateway = other_node(world_await_leader(world, queue), 0);
        assert_int_equal(client_send(world, gateway, queue, "a"), RB_OK);
        world_run_for(world, SECOND_MS);

        struct operation crossing = {0};
        struct bytes body = bytes_of_text("b");
        start_send(world, gateway, queue, &body, 1, &crossing);
        world_run_for(world, pause_after_ms);
        world_pause(world, gateway);
        world_run_for(world, 15 * SECOND_MS);
        world_resume(world, gateway);
        operation_await(world, &crossing);
        world_run_for(world, 5 * SECOND_MS);
        assert_int_equal(client_send(world, gateway, queue, "c"), RB_OK);
        scenario_end(world);
    }
}

static void a_send_that_a_deletion_overtakes_is_not_called_refused(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(world_move_leader(world, queue, 2));
    assert_int_equal(client_send(world, 3, queue, "a"), RB_OK);

    struct operation send = {0}, deletion = {0};
    wire_cut(&world->wire, 2, 3);
    start_text(world, 3, queue, "b", &send);
    world_run_for(world, 20);
    assert_contents(world, 2, main_queue(queue), "a b");
    start_delete(world, 1, queue, &deletion);
    assert_int_equal(operation_await(world, &deletion), RB_OK);
    assert_int_equal(operation_await(world, &send), RB_TIMEOUT);
    assert_int_equal(client_send(world, 3, queue, "c"), RB_NOT_FOUND);
    scenario_end(world);
}

static void without_a_majority_sends_time_out_and_service_resumes(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.limits.request_timeout_ms = 3 * SECOND_MS});
    uint64_t queue = scenario_queue(world, "orders");
    uint32_t survivor = world_await_leader(world, queue), first = other_node(survivor, 0);
    assert_int_equal(client_send(world, survivor, queue, "a"), RB_OK);

    world_crash(world, first, CRASH_KILL);
    world_crash(world, other_node(survivor, first), CRASH_POWER_CUT);
    world_run_for(world, 3 * SECOND_MS);
    uint64_t asked_ms = world->timeline.now_ms;
    assert_int_equal(client_send(world, survivor, queue, "unknown"), RB_TIMEOUT);
    assert_in_range(world->timeline.now_ms - asked_ms, 3 * SECOND_MS, 4 * SECOND_MS);
    assert_false(shard_can_serve(world->nodes[survivor].shard));

    world_start(world, first);
    assert_int_equal(client_send(world, survivor, queue, "b"), RB_OK);
    struct messages contents = client_browse(world, survivor, main_queue(queue));
    assert_bodies(&contents, contents.count == 3 ? "a unknown b" : "a b");
    messages_free(&contents);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_in_flight_survive_the_leader_once_and_in_order),
        cmocka_unit_test(a_send_whose_answer_is_lost_is_not_repeated),
        cmocka_unit_test(a_gateway_that_was_given_up_reports_an_unknown_outcome),
        cmocka_unit_test(a_gateway_that_was_given_up_while_idle_sends_without_an_error),
        cmocka_unit_test(an_answer_that_waited_out_a_pause_does_not_vouch_for_the_registration),
        cmocka_unit_test(a_send_that_a_deletion_overtakes_is_not_called_refused),
        cmocka_unit_test(without_a_majority_sends_time_out_and_service_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
