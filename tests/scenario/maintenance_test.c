/* Draining a node, its readiness, and upgrades. */
#include "broker/machine/service.h"
#include "replication/replica.h"
#include "tests/simulator/scenario.h"

static const struct release NEXT = {{2, 0, 0}, 1, 2}, AFTER_NEXT = {{3, 0, 0}, 2, 3};

struct asking {
    union {
        struct call call;
        struct drain_call drain;
        struct readiness_call readiness;
    };
    struct error outcome;
};

static void on_answered(struct call *call, const struct error *failure)
{
    if (failure != NULL)
        CONTAINER_OF(call, struct asking, call)->outcome = *failure;
}

static bool is_answered(void *question)
{
    return !call_is_running(&((struct asking *)question)->call);
}

static struct asking await_answer(struct world *world, uint32_t node, struct asking *question)
{
    process_wake(&world->nodes[node].process);
    assert_true(world_run_until(world, 30 * SECOND_MS, is_answered, question));
    return *question;
}

static struct asking order(struct world *world, uint32_t through, uint32_t node, enum drain_order what)
{
    struct asking question = {.call.done = on_answered};
    shard_order_drain(world->nodes[through].shard, node, what, &question.drain);
    return await_answer(world, through, &question);
}

static bool is_ready(struct world *world, uint32_t node)
{
    struct asking question = {.call.done = on_answered};
    shard_check_readiness(world->nodes[node].shard, &question.readiness);
    return await_answer(world, node, &question).readiness.ready;
}

static struct error finalize(struct world *world, uint32_t node)
{
    struct asking question = {.call.done = on_answered};
    shard_finalize_upgrade(world->nodes[node].shard, &question.call);
    return await_answer(world, node, &question).outcome;
}

static size_t leaders_on(struct world *world, uint32_t node)
{
    size_t count = 0;
    for (struct group *group = NULL; (group = world_next_group(world, node, group)) != NULL;)
        count += group_is_leading(group);
    return count;
}

static void create_queues(struct world *world, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char *name = text_format("queue-%zu", i);
        scenario_queue(world, name);
        free(name);
    }
}

static void a_drained_node_hands_over_at_once_and_takes_nothing_back(void **state)
{
    (void)state;
    enum { QUEUES = 300 };
    struct world *world = scenario_begin((struct world_options){.node_count = 5});
    create_queues(world, QUEUES);
    uint32_t node = world_await_leader(world, CATALOG_GROUP), other = other_node(node, 0);
    world_run_for(world, 3 * SECOND_MS); /* The groups fall asleep. */
    assert_true(leaders_on(world, node) > QUEUES / 10);

    assert_int_equal(order(world, other, node, DRAIN_BEGIN).outcome.code, RB_OK);
    world_run_for(world, 200);
    assert_true(order(world, other, node, DRAIN_REPORT).drain.progress.drained);
    size_t elsewhere = 0;
    for (uint32_t each = 1; each <= 5; each++)
        elsewhere += each != node ? leaders_on(world, each) : 0;
    assert_int_equal(elsewhere, QUEUES + 1);
    assert_int_equal(shard_host(world->nodes[node].shard)->led_count, 0);
    assert_false(is_ready(world, node));

    world_crash(world, other, CRASH_KILL);
    for (int look = 0; look < 300; look++) {
        world_run_for(world, 10);
        assert_int_equal(leaders_on(world, node), 0);
    }
    assert_false(order(world, node, node, DRAIN_UNDO).drain.progress.draining);
    assert_true(is_ready(world, node));
    scenario_end(world);
}

static void a_drain_that_costs_a_quorum_must_be_forced(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    world_crash(world, 3, CRASH_KILL);
    world_run_for(world, SECOND_MS);
    assert_int_equal(order(world, 1, 3, DRAIN_BEGIN).outcome.code, RB_BUSY);
    assert_int_equal(order(world, 1, 2, DRAIN_BEGIN).outcome.code, RB_NOT_ALLOWED);
    assert_true(is_ready(world, 2));
    assert_int_equal(order(world, 1, 2, DRAIN_FORCE).outcome.code, RB_OK);
    assert_int_equal(order(world, 1, 1, DRAIN_FORCE).outcome.code, RB_OK);

    /* Draining nodes still lead what no other node can. */
    world_run_for(world, SECOND_MS);
    uint32_t leader = world_await_leader(world, queue);
    world_crash(world, leader, CRASH_KILL);
    assert_int_equal(world_leader(world, queue), 0);
    world_start(world, 3);
    assert_int_equal(client_send(world, 3, queue, "goes on"), RB_OK);
    scenario_end(world);
}

static void wind_down(struct world *world, uint32_t node)
{
    broker_wind_down(world->nodes[node].broker);
    process_wake(&world->nodes[node].process);
}

static void idle_nodes_stop_soon_alone_or_together(void **state)
{
    (void)state;
    for (uint32_t count = 1; count <= 5; count += 2) {
        struct world *world = scenario_begin((struct world_options){.node_count = count});
        create_queues(world, 10);
        wind_down(world, 1);
        world_run_for(world, 200);
        assert_true(world->nodes[1].finished);
        world_crash(world, 1, CRASH_KILL);
        for (uint32_t node = 2; node <= count; node++)
            wind_down(world, node);
        world_run_for(world, 200);
        for (uint32_t node = 2; node <= count; node++)
            assert_true(world->nodes[node].finished);
        scenario_end(world);
    }
}

static void a_node_is_ready_only_if_a_write_can_commit(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    assert_true(is_ready(world, 1));

    /* It hears the others, but they do not hear it. */
    wire_cut(&world->wire, 1, 2);
    wire_cut(&world->wire, 1, 3);
    world_run_for(world, 3 * SECOND_MS);
    assert_false(is_ready(world, 1));
    assert_true(is_ready(world, 2));
    world_heal(world);
    assert_true(world_await_whole(world));
    assert_true(is_ready(world, 1));

    /* A majority is up, but has lost its data. */
    world_wipe(world, 2);
    world_wipe(world, 3);
    world_heal(world);
    world_run_for(world, 3 * SECOND_MS);
    assert_false(is_ready(world, 1));
    scenario_end(world);
}

static void restart_as(struct world *world, uint32_t node, const struct release *release)
{
    world_crash(world, node, CRASH_KILL);
    world->nodes[node].options.release = release;
    world_start(world, node);
    assert_true(world_await_whole(world));
}

static void read_version(struct state *state, void *version)
{
    *(uint64_t *)version = machine_load_root(state).version;
}

static void assert_version(struct world *world, uint64_t expected)
{
    world_run_for(world, SECOND_MS);
    for (uint32_t node = 1; node <= world->node_count; node++) {
        assert_int_equal(shard_versions(world->nodes[node].shard).current, expected);
        for (struct group *group = NULL; (group = world_next_group(world, node, group)) != NULL;) {
            uint64_t version;
            while (!state_query(group_state(group), read_version, &version))
                world_run_for(world, 10);
            assert_int_equal(version, expected);
        }
    }
}

static void assert_shut_out(struct world *world, uint32_t node, const struct release *release, const char *words)
{
    struct error error;
    world_crash(world, node, CRASH_REBOOT);
    world->nodes[node].options.release = release;
    assert_int_equal(world_try_start(world, node, &error), RB_UNSUPPORTED);
    assert_non_null(strstr(error.text, words));

    world_wipe(world, node);
    world_start(world, node);
    world_run_for(world, SECOND_MS);
    assert_true(world->nodes[node].finished);
    assert_non_null(strstr(world->nodes[node].failure.text, words));
    assert_null(world_next_group(world, node, NULL));
}

static void the_version_rises_only_when_an_upgrade_is_finalized(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    assert_shut_out(world, 3, &AFTER_NEXT, "needs at least 2");
    restart_as(world, 3, &NEXT);
    assert_true(world_move_leader(world, queue, 3));
    assert_non_null(strstr(finalize(world, 3).text, "node 1 still runs"));
    restart_as(world, 1, &NEXT);
    restart_as(world, 2, &NEXT);
    scenario_queue(world, "made-by-the-new-release");
    assert_version(world, 1);

    restart_as(world, 3, &RELEASE);
    restart_as(world, 3, &NEXT);
    world_crash(world, 2, CRASH_KILL);
    world_run_for(world, SECOND_MS);
    assert_non_null(strstr(finalize(world, 1).text, "node 2 is away"));
    restart_as(world, 2, &NEXT);
    assert_int_equal(finalize(world, 1).code, RB_OK);
    assert_version(world, 2);

    assert_shut_out(world, 3, &RELEASE, "speaks only up to 1");
    restart_as(world, 3, &AFTER_NEXT);
    assert_version(world, 2);
    scenario_end(world);
}

static void a_new_cluster_starts_at_what_all_its_founders_speak(void **state)
{
    (void)state;
    const struct release *const founders[][3] = {{&NEXT, &NEXT, &RELEASE}, {&AFTER_NEXT, &NEXT, &AFTER_NEXT}};
    for (size_t i = 0; i < ARRAY_LENGTH(founders); i++) {
        struct world *world = world_new((struct world_options){.seed = 1, .node_count = 3});
        for (uint32_t node = 1; node <= 3; node++)
            world->nodes[node].options.release = founders[i][node - 1];
        assert_true(client_open_cluster(world));
        scenario_queue(world, "orders");
        assert_version(world, i + 1);
        scenario_end(world);
    }
}

static void a_damaged_replica_does_not_stand_in_for_a_draining_node(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(world_move_leader(world, queue, 1));
    wire_cut(&world->wire, 3, 1); /* The leader does not hear it plead, so it gets no successor. */
    world_gateway(world, 3);
    succession_condemn(world_group(world, 3, queue), &(struct error){RB_CORRUPT, "planted"});
    world_run_for(world, 300);
    assert_int_equal(order(world, 2, 2, DRAIN_BEGIN).outcome.code, RB_NOT_ALLOWED);
    world_heal(world);
    world_run_for(world, 5 * SECOND_MS);
    assert_true(world_await_whole(world));
    assert_int_equal(order(world, 2, 2, DRAIN_BEGIN).outcome.code, RB_OK);
    scenario_end(world);
}

static void an_emptied_node_is_ready_once_it_is_refilled(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    create_queues(world, 40);
    for (uint32_t node = 1; node <= 3; node++) {
        world_wipe(world, node);
        world_start(world, node);
        for (int look = 0; look < 3000 && !is_ready(world, node); look++)
            world_run_for(world, 10);
        assert_true(is_ready(world, node));
    }
    assert_true(world_await_whole(world));
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_drained_node_hands_over_at_once_and_takes_nothing_back),
        cmocka_unit_test(a_drain_that_costs_a_quorum_must_be_forced),
        cmocka_unit_test(idle_nodes_stop_soon_alone_or_together),
        cmocka_unit_test(a_node_is_ready_only_if_a_write_can_commit),
        cmocka_unit_test(the_version_rises_only_when_an_upgrade_is_finalized),
        cmocka_unit_test(a_new_cluster_starts_at_what_all_its_founders_speak),
        cmocka_unit_test(a_damaged_replica_does_not_stand_in_for_a_draining_node),
        cmocka_unit_test(an_emptied_node_is_ready_once_it_is_refilled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
