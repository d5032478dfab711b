/* `cluster recover` goes on from a minority, and the lost nodes' data can never come back. */
#include "broker/gateway/core.h"
#include "replication/replica.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/damage.h"
#include "tests/simulator/operator.h"
#include "tests/simulator/stories.h"

static void assert_recovers(struct world *world, size_t groups)
{
    struct error error;
    size_t stranded;
    world_run_for(world, 3 * SECOND_MS);
    assert_int_equal(damage_recover(world, &stranded, &error), RB_OK);
    assert_int_equal(stranded, groups);
    assert_true(world_await_whole(world));
}

static void lose(struct world *world, unsigned node_bits)
{
    for (uint32_t node = 1; node <= world->node_count; node++)
        if (node_bits & NODE_BIT(node))
            world_wipe(world, node);
    world_heal(world);
}

static void one_node_of_three_is_enough(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 9; seed++) {
        struct world *world = scenario_begin((struct world_options){.seed = seed});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t survivor = seed % 3 + 1;
        scenario_fill(world, survivor, queue, 0, 3, 1);
        world_run_for(world, 200 + seed * 400);
        lose(world, ~NODE_BIT(survivor));
        assert_recovers(world, 2);
        assert_int_equal(client_send(world, survivor, queue, "3"), RB_OK);
        assert_int_not_equal(client_create_queue(world, survivor % 3 + 1, "more", NULL), 0);
        audit_rest(world);
        world_crash(world, survivor, CRASH_KILL);
        assert_contents(world, survivor % 3 + 1, main_queue(queue), "0 1 2 3");
        scenario_end(world);
    }
}

static void a_recovered_cluster_can_be_backed_up(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    scenario_queue(world, "orders");
    struct address front = story_create(world, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    assert_int_equal(send_letter(world, 1, front, (struct letter_form){.serial = 1}), RB_OK);
    world_run_for(world, SECOND_MS);
    lose(world, ~NODE_BIT(1));
    assert_recovers(world, 3);
    struct safe safe;
    safe_init(&safe);
    assert_int_equal(safe_create(&safe, world), RB_OK);
    safe_free(&safe);
    scenario_end(world);
}

/* Its replica of the topic still hears of every change. */
static void cut_the_catalog_off_from_node_3(struct world *world, struct address topic)
{
    assert_true(world_move_leader(world, CATALOG_GROUP, 1) && world_move_leader(world, topic.entity, 2));
    world_run_for(world, 2 * SECOND_MS);
    wire_cut(&world->wire, 1, 3);
}

static void a_subscription_that_only_its_partition_has_heard_of_is_forgotten(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address topic = story_create(world, ENTITY_TOPIC, "topic", standard_settings());
    cut_the_catalog_off_from_node_3(world, topic);
    struct operation creation = {0};
    struct settings settings = standard_settings();
    manage_create_subscription(world_gateway(world, 2), topic.entity, bytes_of_text("lost"), &settings, NULL,
                               operation_call(&creation));
    world_run_for(world, 200);
    assert_int_equal(send_letter(world, 2, topic, (struct letter_form){.serial = 1}), RB_OK);
    world_run_for(world, 200);
    lose(world, ~NODE_BIT(3));
    assert_recovers(world, 2);
    assert_null(catalog_entity(gateway_catalog(world_gateway(world, 3)), topic.entity)->subscriptions);
    struct address next = story_subscribe(world, topic, "next", standard_settings());
    assert_int_equal(send_letter(world, 3, topic, (struct letter_form){.serial = 2}), RB_OK);
    assert_letters(world, 3, next, "2");
    scenario_end(world);
}

static void a_rule_whose_removal_was_lost_is_in_force_again(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address topic = story_create(world, ENTITY_TOPIC, "topic", standard_settings());
    struct address kept = story_subscribe(world, topic, "kept", standard_settings());
    struct operation removal = {0};
    cut_the_catalog_off_from_node_3(world, topic);
    manage_remove_rule(world_gateway(world, 2), topic.entity, kept.subscription, bytes_of_text(RULE_DEFAULT_NAME),
                       operation_call(&removal));
    world_run_for(world, 400);
    lose(world, ~NODE_BIT(3));
    assert_recovers(world, 2);
    assert_int_equal(send_letter(world, 3, topic, (struct letter_form){.serial = 1}), RB_OK);
    assert_letters(world, 3, kept, "1");
    scenario_end(world);
}

static void a_cluster_that_has_its_majorities_is_left_alone(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    scenario_queue(world, "orders");
    lose(world, NODE_BIT(2));
    assert_recovers(world, 0);
    scenario_end(world);
}

static void nodes_that_are_merely_away_are_not_given_up(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct error error;
    size_t stranded;
    world_partition(world, NODE_BIT(1));
    world_run_for(world, 3 * SECOND_MS);
    assert_int_equal(damage_recover(world, &stranded, &error), RB_BUSY);
    assert_contains(error.text, "node 2 does not answer");
    scenario_end(world);
}

/* The survivor is behind: its own gateway, and the target of its outbox, have seen more than it has. */
static void numbers_that_the_lost_nodes_gave_out_are_not_used_again(void **state)
{
    (void)state;
    for (int source_is_behind = 0; source_is_behind <= 1; source_is_behind++) {
        struct world *world = scenario_begin((struct world_options){0});
        struct address target = story_create(world, ENTITY_QUEUE, "target", standard_settings());
        struct address source = story_create(world, ENTITY_QUEUE, "source", settings_forwarding("target"));
        uint64_t behind = source_is_behind ? source.entity : target.entity;
        assert_true(world_move_leader(world, behind, 2));
        assert_int_equal(send_letter(world, 1, source, (struct letter_form){.serial = 1}), RB_OK);
        audit_rest(world);
        world_group(world, 1, behind)->repair.soundness = REPLICA_FORGETFUL; /* It hears nothing for a while. */
        assert_int_equal(send_letter(world, 1, source, (struct letter_form){.serial = 2}), RB_OK);
        world_run_for(world, SECOND_MS);
        struct messages before = client_browse(world, 1, target);
        world_run_for(world, SECOND_MS);
        world_wipe(world, 2);
        world_wipe(world, 3);
        world_run_for(world, SECOND_MS);
        world_group(world, 1, behind)->repair.soundness = REPLICA_SOUND;
        world_heal(world);

        assert_recovers(world, 3);
        assert_int_equal(send_letter(world, 1, source, (struct letter_form){.serial = 3}), RB_OK);
        audit_rest(world);
        struct messages after = client_browse(world, 1, target);
        assert_serials(&after, source_is_behind ? "1 2 3" : "1 3");
        assert_true(after.list[after.count - 1].sequence > before.list[1].sequence);
        messages_free(&before);
        messages_free(&after);
        scenario_end(world);
    }
}

static void of_five_nodes_only_the_groups_without_a_majority_are_touched(void **state)
{
    (void)state;
    for (unsigned lost = NODE_BIT(1) | NODE_BIT(2); lost < NODE_BIT(4); lost += NODE_BIT(3)) {
        struct world *world = scenario_begin((struct world_options){.node_count = 5});
        uint64_t queues[6];
        unsigned copies_left[ARRAY_LENGTH(queues)] = {0};
        size_t stranded = (lost & NODE_BIT(3)) != 0;
        for (size_t i = 0; i < ARRAY_LENGTH(queues); i++) {
            queues[i] = scenario_queue(world, (char[]){(char)('a' + i), '\0'});
            assert_int_equal(client_send(world, 5, queues[i], "old"), RB_OK);
        }
        audit_rest(world);
        for (size_t i = 0; i < ARRAY_LENGTH(queues); i++) {
            for (uint32_t node = 1; node <= 5; node++)
                copies_left[i] += !(lost & NODE_BIT(node)) && world_group(world, node, queues[i]) != NULL;
            stranded += copies_left[i] < 2;
        }
        lose(world, lost);
        assert_recovers(world, stranded);
        for (size_t i = 0; i < ARRAY_LENGTH(queues); i++) {
            assert_int_equal(client_send(world, 5, queues[i], "new"), RB_OK);
            assert_contents(world, 1, main_queue(queues[i]), copies_left[i] > 0 ? "old new" : "new");
        }
        audit_rest(world);
        scenario_end(world);
    }
}

static void two_replicas_that_lost_their_logs_are_recovered_from_the_third(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    scenario_fill(world, 1, queue, 0, 3, 1);
    audit_rest(world);
    for (uint32_t node = 1; node <= 2; node++) {
        damage_replica(world, node, CATALOG_GROUP, DAMAGE_LOG, 0);
        damage_replica(world, node, queue, DAMAGE_LOG, 0);
        world_crash(world, node, CRASH_KILL);
    }
    world_heal(world);
    assert_recovers(world, 2);
    audit_rest(world);
    assert_contents(world, 1, main_queue(queue), "0 1 2");
    scenario_end(world);
}

/* The damaged two still vote, but neither can send the snapshot that the third needs. */
static void a_sound_replica_that_nobody_can_bring_up_to_date_is_recovered(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.limits.log_retained_bytes = 1});
    uint64_t queue = scenario_queue(world, "orders");
    scenario_fill(world, 1, queue, 0, 3, 1);
    audit_rest(world);
    world_crash(world, 3, CRASH_KILL);
    scenario_fill(world, 1, queue, 3, 3, 1);
    world_run_for(world, 5 * SECOND_MS);
    for (uint32_t node = 1; node <= 2; node++) {
        world_gateway(world, node);
        succession_condemn(world_group(world, node, queue), &(struct error){RB_CORRUPT, "planted"});
    }
    world_heal(world);
    world_run_for(world, 10 * SECOND_MS);
    assert_int_equal(world_leader(world, queue), 0);
    assert_recovers(world, 1);
    assert_contents(world, 1, main_queue(queue), "0 1 2");
    scenario_end(world);
}

static void the_lost_nodes_old_data_never_runs_again(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    struct disk shelved[4] = {0};
    struct error error;
    audit_rest(world);
    for (uint32_t node = 2; node <= 3; node++) {
        world_crash(world, node, CRASH_KILL);
        disk_swap(&world->nodes[node].disk, &shelved[node]);
    }
    world_heal(world);
    assert_recovers(world, 2);
    assert_int_equal(client_send(world, 1, queue, "new"), RB_OK);

    for (uint32_t node = 2; node <= 3; node++) {
        world_crash(world, node, CRASH_KILL);
        disk_swap(&world->nodes[node].disk, &shelved[node]);
    }
    world_heal(world);
    world_run_for(world, SECOND_MS);
    for (uint32_t node = 2; node <= 3; node++) {
        assert_int_equal(world->nodes[node].failure.code, RB_NOT_ALLOWED);
        world_crash(world, node, CRASH_POWER_CUT);
        assert_int_equal(world_try_start(world, node, &error), RB_NOT_ALLOWED);
        assert_contains(error.text, "replaced");
        disk_swap(&world->nodes[node].disk, &shelved[node]);
        disk_erase(&shelved[node]);
        world_start(world, node);
    }
    audit_rest(world);
    assert_contents(world, 2, main_queue(queue), "new");
    scenario_end(world);
}

static void an_admission_in_the_tail_of_the_log_outlives_a_recovery(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 4, .spare_count = 1});
    struct operation operation = {0};
    start_add_node(world, 4, "", 0, &operation);
    assert_int_equal(operation_await(world, &operation), RB_OK);
    assert_true(world_move_leader(world, CATALOG_GROUP, 1));
    world_run_for(world, 500);
    for (uint32_t node = 2; node <= 3; node++)
        world_group(world, node, CATALOG_GROUP)->repair.soundness = REPLICA_FORGETFUL; /* It hears nothing. */
    world_provide(world, 4);
    world_run_for(world, SECOND_MS);
    assert_int_not_equal(world_gateway(world, 1)->keeper->proposed[4].incarnation, 0);
    assert_int_equal(world->states[4], NODE_JOINING);

    lose(world, NODE_BIT(2) | NODE_BIT(3));
    assert_recovers(world, 1);
    start_remove_node(world, 4, &operation);
    assert_int_equal(operation_await(world, &operation), RB_OK);
    world_run_for(world, 10 * SECOND_MS);
    assert_int_equal(world->states[4], NODE_REMOVED);
    scenario_end(world);
}

static void a_damaged_replica_in_a_cluster_of_two_is_recovered(void **state)
{
    (void)state;
    for (uint32_t round = 0; round < 4; round++) {
        struct world *world = scenario_begin((struct world_options){.seed = round, .node_count = 2});
        uint64_t queue = scenario_queue(world, "orders");
        uint32_t node = round % 2 + 1;
        scenario_fill(world, 1, queue, 0, 3, 1);
        audit_rest(world);
        world_gateway(world, node);
        succession_condemn(world_group(world, node, round & 2 ? CATALOG_GROUP : queue),
                           &(struct error){RB_CORRUPT, "planted"});
        assert_recovers(world, 1);
        audit_rest(world);
        assert_true(damage_is_confined_to(world, 0));
        assert_contents(world, node, main_queue(queue), "0 1 2");
        scenario_end(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_node_of_three_is_enough),
        cmocka_unit_test(a_recovered_cluster_can_be_backed_up),
        cmocka_unit_test(a_subscription_that_only_its_partition_has_heard_of_is_forgotten),
        cmocka_unit_test(a_rule_whose_removal_was_lost_is_in_force_again),
        cmocka_unit_test(a_cluster_that_has_its_majorities_is_left_alone),
        cmocka_unit_test(nodes_that_are_merely_away_are_not_given_up),
        cmocka_unit_test(numbers_that_the_lost_nodes_gave_out_are_not_used_again),
        cmocka_unit_test(of_five_nodes_only_the_groups_without_a_majority_are_touched),
        cmocka_unit_test(two_replicas_that_lost_their_logs_are_recovered_from_the_third),
        cmocka_unit_test(a_sound_replica_that_nobody_can_bring_up_to_date_is_recovered),
        cmocka_unit_test(the_lost_nodes_old_data_never_runs_again),
        cmocka_unit_test(an_admission_in_the_tail_of_the_log_outlives_a_recovery),
        cmocka_unit_test(a_damaged_replica_in_a_cluster_of_two_is_recovered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
