/* Ids are never reused, and a node without data votes on nothing. */
#include "replication/replica.h"
#include "storage/keys.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/scenario.h"

static void empty_nodes_wait_to_be_founded(void **state)
{
    (void)state;
    struct world *world = world_new((struct world_options){.node_count = 3});
    struct error error;
    world_start(world, 1);
    world_start(world, 2);
    world_run_for(world, SECOND_MS);
    assert_int_equal(shard_found_cluster(world->nodes[1].shard, &error), RB_BUSY);
    assert_contains(error.text, "node 3");

    world_start(world, 3);
    world_run_for(world, 30 * SECOND_MS);
    for (uint32_t node = 1; node <= 3; node++)
        assert_null(world_group(world, node, CATALOG_GROUP));
    assert_true(world_found(world));
    assert_int_equal(shard_found_cluster(world->nodes[2].shard, &error), RB_EXISTS);
    scenario_end(world);
}

/* Either nobody remembers the founding, and it can be done again, or those who do bring the others in. */
static void a_founding_survives_a_power_cut_at_any_moment(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct world *world = world_new((struct world_options){.seed = seed, .node_count = 3});
        struct error error;
        world_heal(world);
        world_run_for(world, 200);
        assert_int_equal(shard_found_cluster(world->nodes[1].shard, &error), RB_OK);
        process_wake(&world->nodes[1].process);
        world_run_for(world, seed / 3);
        for (uint32_t node = 1; node <= seed % 3 + 1; node++)
            world_crash(world, node, CRASH_POWER_CUT);
        assert_true(client_open_cluster(world));
        scenario_end(world);
    }
}

static void a_wiped_node_does_not_help_to_forget_what_it_acknowledged(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    uint64_t old_replica = group_replica(world_group(world, 2, queue));
    struct error error;
    world_crash(world, 3, CRASH_KILL);
    assert_int_equal(client_send(world, 1, queue, "precious"), RB_OK);

    world_crash(world, 1, CRASH_KILL);
    world_wipe(world, 2);
    world_start(world, 2);
    world_start(world, 3);
    world_run_for(world, 30 * SECOND_MS);
    assert_int_equal(world_leader(world, queue), 0);
    assert_int_equal(world_leader(world, CATALOG_GROUP), 0);
    assert_int_equal(shard_found_cluster(world->nodes[2].shard, &error), RB_EXISTS);

    world_start(world, 1);
    audit_rest(world);
    assert_true(group_replica(world_group(world, 2, queue)) > old_replica);
    assert_true(world_move_leader(world, queue, 2));
    assert_contents(world, 2, main_queue(queue), "precious");
    scenario_end(world);
}

static void every_node_can_be_replaced_in_turn(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 5});
    uint64_t queue = scenario_queue(world, "orders");
    for (uint32_t node = 1; node <= 5; node++) {
        world_wipe(world, node);
        scenario_fill(world, node % 5 + 1, queue, node - 1, 1, 1);
        world_start(world, node);
        assert_true(world_await_whole(world));
    }
    audit_rest(world);
    assert_contents(world, 1, main_queue(queue), "0 1 2 3 4");
    scenario_end(world);
}

/* A node can come to lead a partition before its copy of the catalog has caught up. */
static void a_leader_with_an_old_catalog_keeps_the_newer_replica(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(world_move_leader(world, queue, 1));
    struct group *leader = world_group(world, 1, queue);
    struct members old = {0};
    members_copy(&old, &leader->consensus.members);
    world_wipe(world, 3);
    world_start(world, 3);
    assert_true(world_await_whole(world));

    uint64_t members_index = leader->consensus.members_index;
    group_set_target(leader, &old);
    world_run_for(world, 3 * SECOND_MS);
    assert_int_equal(leader->consensus.members_index, members_index);
    members_free(&old);
    scenario_end(world);
}

static void a_queue_that_is_made_again_has_nothing_of_the_old_one(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t old = scenario_queue(world, "orders");
    struct operation deletion = {0};
    struct inbox inbox;
    assert_int_equal(client_send(world, 1, old, "old"), RB_OK);
    inbox_open(&inbox, world, 1, main_queue(old), RECEIVE_PEEK_LOCK, 1);
    assert_true(inbox_await(&inbox, 1, SECOND_MS));

    world_crash(world, 3, CRASH_KILL);
    start_delete(world, 2, old, &deletion);
    assert_int_equal(operation_await(world, &deletion), RB_OK);
    assert_int_equal(inbox.failure.code, RB_NOT_FOUND);
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(queue > old);
    assert_int_equal(client_settle(world, 1, main_queue(queue), SETTLE_COMPLETE, inbox.taken.list[0].token),
                     RB_LOCK_LOST);

    world_start(world, 3);
    audit_emptiness(world);
    assert_null(world_group(world, 3, old));
    inbox_close(&inbox);
    scenario_end(world);
}

static void assert_refused(struct world *world, uint32_t node, enum status status, const char *words)
{
    struct error error;
    uint64_t writes = world->nodes[node].disk.writes;
    assert_int_equal(world_try_start(world, node, &error), status);
    assert_contains(error.text, words);
    assert_int_equal(world->nodes[node].disk.writes, writes);
}

static void storage_that_is_foreign_newer_or_unreadable_is_refused(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct world_node *node = &world->nodes[1];
    struct broker_options options = node->options;
    world_crash(world, 1, CRASH_KILL);

    node->options.cluster = "another";
    assert_refused(world, 1, RB_INVALID, "belongs to another cluster, 'simulated'");
    node->options = options;
    node->options.node = 2;
    assert_refused(world, 1, RB_INVALID, "belongs to node 1, not to node 2");
    node->options = options;
    node->disk.fails_reads = true;
    assert_refused(world, 1, RB_IO, "Input/output error");
    node->disk.fails_reads = false;
    world_start(world, 1);
    assert_true(world_await_whole(world));

    world_crash(world, 1, CRASH_KILL);
    struct storage_key key = fact_key(FACT_IDENTITY);
    struct storage_batch batch = {0};
    batch_put(&batch, STORAGE_STATE, storage_key_bytes(&key), bytes_of(&(uint8_t){STORAGE_FORMAT + 1}, 1));
    disk_apply(&node->disk, &batch);
    batch_free(&batch);
    assert_refused(world, 1, RB_UNSUPPORTED, "newer format");
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(empty_nodes_wait_to_be_founded),
        cmocka_unit_test(a_founding_survives_a_power_cut_at_any_moment),
        cmocka_unit_test(a_wiped_node_does_not_help_to_forget_what_it_acknowledged),
        cmocka_unit_test(every_node_can_be_replaced_in_turn),
        cmocka_unit_test(a_leader_with_an_old_catalog_keeps_the_newer_replica),
        cmocka_unit_test(a_queue_that_is_made_again_has_nothing_of_the_old_one),
        cmocka_unit_test(storage_that_is_foreign_newer_or_unreadable_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
