/* Nodes come and go, and replicas and leaders follow. */
#include "broker/catalog/spread.h"
#include "replication/replica.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/damage.h"
#include "tests/simulator/operator.h"
#include "tests/simulator/stories.h"

enum { QUEUES = 10, DELAY_MS = 2000 };

static struct world *begin(uint32_t founders, uint32_t spares)
{
    return scenario_begin((struct world_options){
        .node_count = founders + spares, .spare_count = spares, .limits.handover_delay_ms = DELAY_MS});
}

/* Each holds the message "0". Their ids follow the one that is returned. */
static uint64_t make_queues(struct world *world, size_t count)
{
    uint64_t queue = 0;
    for (size_t i = 0; i < count; i++) {
        char *name = text_format("queue-%" PRIu64, world->timeline.now_ms);
        queue = scenario_queue(world, name);
        scenario_fill(world, 1, queue, 0, 1, 1);
        free(name);
    }
    return queue - count + 1;
}

static const struct catalog *catalog_on(struct world *world, uint32_t node)
{
    return gateway_catalog(world_gateway(world, node));
}

static const struct catalog *newest_catalog(struct world *world)
{
    return catalog_on(world, world_await_leader(world, CATALOG_GROUP));
}

static void add(struct world *world, uint32_t node, const char *zone, uint32_t replaces)
{
    struct operation operation = {0};
    start_add_node(world, node, zone, replaces, &operation);
    assert_int_equal(operation_await(world, &operation), RB_OK);
    world_provide(world, node);
}

static struct error try_remove(struct world *world, uint32_t node)
{
    struct operation operation = {0};
    start_remove_node(world, node, &operation);
    operation_await(world, &operation);
    return operation.outcome;
}

static void await_gone(struct world *world, uint32_t node)
{
    for (int second = 0; second < 120 && world->states[node] != NODE_REMOVED; second++)
        world_run_for(world, SECOND_MS);
    assert_int_equal(world->states[node], NODE_REMOVED);
    assert_null(world->nodes[node].shard);
}

static void remove_node(struct world *world, uint32_t node)
{
    assert_int_equal(try_remove(world, node).code, RB_OK);
    await_gone(world, node);
}

static void assert_stays(struct world *world, uint32_t node, const char *words)
{
    struct error refusal = try_remove(world, node);
    assert_int_equal(refusal.code, RB_NOT_ALLOWED);
    assert_contains(refusal.text, words);
}

static void set_zones(struct world *world, const char *letters)
{
    for (uint32_t node = 1; letters[node - 1] != '\0'; node++) {
        struct operation operation = {0};
        start_set_zone(world, node, (char[]){letters[node - 1], '\0'}, &operation);
        assert_int_equal(operation_await(world, &operation), RB_OK);
    }
}

static void come_to_rest(struct world *world)
{
    audit_rest(world);
    world_run_for(world, 3 * DELAY_MS);
    audit_rest(world);
}

/* By what the nodes really hold and lead. */
static void assert_even(struct world *world, unsigned groups)
{
    unsigned nodes = 0, all_replicas = 0;
    come_to_rest(world);
    for (uint32_t node = 1; node <= world->node_count; node++)
        nodes += !world->nodes[node].outside;
    for (uint32_t node = 1; node <= world->node_count; node++) {
        unsigned replicas = 0, leaders = 0;
        if (world->nodes[node].outside)
            continue;
        for (struct group *group = NULL; (group = world_next_group(world, node, group)) != NULL;) {
            replicas += group->id != CATALOG_GROUP;
            leaders += group->id != CATALOG_GROUP && group_is_leading(group);
        }
        assert_in_range(replicas, 3 * groups / nodes, (3 * groups + nodes - 1) / nodes);
        assert_in_range(leaders + 1, groups / nodes, (groups + nodes - 1) / nodes + 2);
        all_replicas += replicas;
    }
    assert_int_equal(all_replicas, 3 * groups);
}

static void assert_kept(struct world *world, uint32_t node, uint64_t first, size_t count)
{
    for (uint64_t queue = first; queue < first + count; queue++)
        assert_contents(world, node, main_queue(queue), "0");
}

static size_t catalog_voters(struct world *world, unsigned node_bits)
{
    const struct members *members =
        &world_group(world, world_await_leader(world, CATALOG_GROUP), CATALOG_GROUP)->consensus.members;
    size_t count = 0;
    for (size_t i = 0; i < members->count; i++)
        count += members->list[i].voter && (node_bits & NODE_BIT(members->list[i].node)) != 0;
    return count;
}

static void assert_zones_apart(struct world *world)
{
    const struct catalog *catalog = newest_catalog(world);
    for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next) {
        const struct members *members = &entity->partitions[0].members;
        for (size_t i = 0; i < members->count; i++)
            assert_int_equal(spread_crowding(&catalog->roster, members, members->list[i].node, members->list[i].node),
                             0);
    }
}

static void three_nodes_become_five_and_three_others_under_load(void **state)
{
    (void)state;
    struct world *world = begin(3, 2);
    uint64_t first = make_queues(world, QUEUES), busy = first + QUEUES - 1;
    size_t sent = 1;
    add(world, 4, "", 0);
    add(world, 5, "", 0);
    for (; !spread_is_settled(catalog_on(world, 3)); world_run_for(world, 20))
        scenario_fill(world, 3, busy, sent++, 1, 1);
    assert_even(world, QUEUES);
    assert_int_equal(catalog_voters(world, ~0U), 5);

    assert_int_equal(try_remove(world, 1).code, RB_OK);
    assert_int_equal(try_remove(world, 2).code, RB_OK);
    for (; !spread_is_settled(catalog_on(world, 3)); world_run_for(world, 20))
        scenario_fill(world, 3, busy, sent++, 1, 1);
    assert_true(world->nodes[1].shard == NULL && world->nodes[2].shard == NULL);
    assert_even(world, QUEUES);
    assert_int_equal(catalog_voters(world, ~0U), 3);
    assert_kept(world, 5, first, QUEUES - 1);
    struct messages messages = client_browse(world, 4, main_queue(busy));
    assert_filled(&messages, sent, 1);
    messages_free(&messages);
    scenario_end(world);
}

static void levelling_ends_although_the_catalog_keeps_changing(void **state)
{
    (void)state;
    struct world *world = begin(3, 1);
    make_queues(world, 300); /* more than one round's sweep takes */
    struct address busy = story_create(world, ENTITY_QUEUE, "busy", standard_settings());
    add(world, 4, "", 0);
    world_run_for(world, SECOND_MS);
    assert_true(catalog_on(world, 1)->levelling);
    for (uint64_t i = 0; i < 2000 && catalog_on(world, 1)->levelling; i++, world_run_for(world, 30))
        story_update(world, 1, busy, SETTING_MAX_DELIVERY_COUNT, 1 + i % 2);
    assert_false(catalog_on(world, 1)->levelling);
    scenario_end(world);
}

static void only_a_few_replicas_move_at_a_time(void **state)
{
    (void)state;
    struct world *world = begin(3, 2);
    make_queues(world, 40);
    add(world, 4, "", 0);
    add(world, 5, "", 0);
    size_t most = 0;
    for (; !spread_is_settled(catalog_on(world, 1)); world_run_for(world, 10))
        most = MAX(most, catalog_on(world, 1)->moving_count);
    assert_int_equal(most, 16);
    assert_even(world, 40);
    scenario_end(world);
}

static uint64_t sum_of_terms(struct world *world, uint64_t first, size_t count)
{
    uint64_t sum = 0;
    for (uint64_t queue = first; queue < first + count; queue++)
        sum += group_term(world_group(world, world_await_leader(world, queue), queue));
    return sum;
}

static void new_groups_are_even_from_the_start_and_stay_put(void **state)
{
    (void)state;
    for (uint32_t nodes = 5; nodes <= 7; nodes += 2) {
        struct world *world = begin(nodes, 0);
        uint64_t first = make_queues(world, 2 * nodes), version = newest_catalog(world)->version;
        assert_even(world, 2 * nodes);
        uint64_t terms = sum_of_terms(world, first, 2 * nodes);
        world_run_for(world, 30 * SECOND_MS);
        assert_int_equal(sum_of_terms(world, first, 2 * nodes), terms);
        assert_int_equal(newest_catalog(world)->version, version);
        assert_int_equal(catalog_voters(world, ~0U), 5);
        scenario_end(world);
    }
}

static void leaders_return_to_a_node_once_it_has_been_back_for_a_while(void **state)
{
    (void)state;
    struct world *world = begin(5, 0);
    uint64_t queue = make_queues(world, 5);
    come_to_rest(world);
    uint32_t home = world_leader(world, queue);
    for (int flaps = 0; flaps < 3; flaps++) {
        world_crash(world, home, CRASH_KILL);
        world_run_for(world, SECOND_MS);
        world_start(world, home);
        world_run_for(world, DELAY_MS - 200);
        assert_int_not_equal(world_leader(world, queue), home);
    }
    world_run_for(world, SECOND_MS);
    assert_int_equal(world_leader(world, queue), home);
    scenario_end(world);
}

static void replicas_and_voters_spread_over_zones(void **state)
{
    (void)state;
    struct world *world = begin(7, 0);
    uint64_t first = make_queues(world, 7);
    set_zones(world, "aaaabbc");
    come_to_rest(world);
    assert_zones_apart(world);
    assert_int_equal(catalog_voters(world, ~0U), 5);
    assert_int_equal(catalog_voters(world, NODE_BIT(5) | NODE_BIT(6) | NODE_BIT(7)), 3);

    /* A zone that is down keeps its place. */
    world_crash(world, 7, CRASH_KILL);
    world_run_for(world, 2 * SECOND_MS);
    make_queues(world, 3);
    assert_zones_apart(world);
    world_start(world, 7);

    for (uint32_t node = 2; node <= 4; node++)
        world_crash(world, node, CRASH_KILL);
    world_run_for(world, 3 * SECOND_MS);
    world_crash(world, 1, CRASH_KILL);
    assert_kept(world, 5, first, 7);
    scenario_end(world);
}

static void a_node_is_in_its_configured_zone_before_it_gets_anything(void **state)
{
    (void)state;
    struct world *world = begin(3, 1);
    set_zones(world, "abc");
    make_queues(world, QUEUES);
    world->nodes[4].options.zone = "c";
    add(world, 4, "", 0);
    for (; !spread_is_settled(catalog_on(world, 1)); world_run_for(world, 20))
        assert_zones_apart(world);
    assert_string_equal(catalog_on(world, 1)->roster.nodes[4].zone, "c");
    assert_int_equal(catalog_on(world, 1)->tally.replicas[4], QUEUES / 2);
    scenario_end(world);
}

static void a_dead_node_is_replaced_and_refused_when_it_comes_back(void **state)
{
    (void)state;
    struct world *world = begin(3, 1);
    set_zones(world, "abc");
    uint64_t first = make_queues(world, 3);
    world_crash(world, 3, CRASH_POWER_CUT);
    world_run_for(world, 2 * SECOND_MS);
    add(world, 4, "", 3);
    await_gone(world, 3);
    assert_even(world, 3);
    assert_string_equal(catalog_on(world, 4)->roster.nodes[4].zone, "c");

    world_start(world, 3);
    world_run_for(world, SECOND_MS);
    assert_null(world->nodes[3].shard);

    /* Being added again does not revive its certificate. */
    struct operation operation = {0};
    start_add_node(world, 3, "", 0, &operation);
    assert_int_equal(operation_await(world, &operation), RB_OK);
    world_wipe(world, 3);
    world_start(world, 3);
    world_run_for(world, SECOND_MS);
    assert_null(world->nodes[3].shard);
    world_provide(world, 3);
    assert_true(world_await_whole(world));
    assert_kept(world, 3, first, 3);
    scenario_end(world);
}

static void a_change_that_would_cost_a_quorum_is_refused(void **state)
{
    (void)state;
    struct world *world = begin(5, 0);
    make_queues(world, 5);
    world_crash(world, 5, CRASH_KILL);
    world_run_for(world, 2 * SECOND_MS);
    assert_stays(world, 1, "node 5 is unreachable");
    world_crash(world, 4, CRASH_KILL);
    world_run_for(world, 2 * SECOND_MS);
    assert_stays(world, 1, "only 2 of the 4");
    assert_stays(world, 5, "both unreachable");
    world_start(world, 4);
    world_run_for(world, 2 * SECOND_MS);
    remove_node(world, 5);
    remove_node(world, 4);
    assert_stays(world, 3, "node replace");
    assert_int_equal(try_remove(world, 5).code, RB_NOT_FOUND);
    assert_even(world, 5);
    scenario_end(world);
}

static void a_single_node_grows_by_backup_and_restore(void **state)
{
    (void)state;
    struct world *world = begin(1, 1);
    struct operation operation = {0};
    start_add_node(world, 2, "", 0, &operation);
    assert_int_equal(operation_await(world, &operation), RB_NOT_ALLOWED);
    assert_contains(operation.outcome.text, "backup restore");
    assert_stays(world, 1, "backup restore");
    scenario_end(world);
}

static void two_nodes_get_their_third_replicas_from_a_third(void **state)
{
    (void)state;
    struct world *world = begin(2, 1);
    make_queues(world, 3);
    add(world, 3, "", 0);
    assert_even(world, 3);
    scenario_end(world);
}

static void nodes_that_never_start_cost_no_majority(void **state)
{
    (void)state;
    struct world *world = begin(3, 2);
    for (uint32_t node = 4; node <= 5; node++) {
        add(world, node, "", 0);
        world_wipe(world, node);
    }
    world_crash(world, 3, CRASH_KILL);
    world_run_for(world, 2 * SECOND_MS);
    assert_true(shard_can_serve(world->nodes[1].shard));
    make_queues(world, 1);
    remove_node(world, 4);
    scenario_end(world);
}

/* Its configuration names nodes 1 to 3 alone, and its disk is empty. */
static void a_node_finds_a_cluster_of_which_it_knows_nobody(void **state)
{
    (void)state;
    struct world *world = begin(3, 2);
    uint64_t first = make_queues(world, 3);
    for (uint32_t node = 1; node <= 2; node++) {
        add(world, node + 3, "", node);
        await_gone(world, node);
    }
    world_wipe(world, 3);
    world_start(world, 3);
    assert_even(world, 3);
    assert_kept(world, 3, first, 3);
    scenario_end(world);
}

/* On four nodes, the only other place for the replica is the one that it was leaving. */
static void a_move_outlives_the_death_of_its_destination_at_any_moment(void **state)
{
    (void)state;
    for (uint64_t after_ms = 0; after_ms < 800; after_ms += 100) {
        struct world *world = begin(3, 1);
        uint64_t first = make_queues(world, 4);
        add(world, 4, "", 0);
        while (catalog_on(world, 1)->moving_count == 0)
            world_run_for(world, 10);
        world_run_for(world, after_ms);
        world_crash(world, 4, CRASH_POWER_CUT);
        world_run_for(world, 3 * SECOND_MS);
        remove_node(world, 4);
        assert_even(world, 4);
        assert_kept(world, 1, first, 4);
        scenario_end(world);
    }
}

static void a_replica_stays_until_its_group_has_let_it_go(void **state)
{
    (void)state;
    struct world *world = begin(4, 0);
    uint64_t queue = make_queues(world, 1);
    uint32_t leaving = world_leader(world, queue), successor = 1;
    while (world_group(world, successor, queue) != NULL)
        successor++;
    assert_int_equal(try_remove(world, leaving).code, RB_OK);
    while (catalog_on(world, leaving)->moving_count == 0)
        world_run_for(world, 1);
    world_pause(world, successor);
    world_run_for(world, 20 * SECOND_MS);
    assert_non_null(world_group(world, leaving, queue));
    assert_int_equal(world->states[leaving], NODE_LEAVING);
    world_resume(world, successor);
    await_gone(world, leaving);
    assert_kept(world, successor, queue, 1);
    scenario_end(world);
}

static void a_node_refills_while_another_voter_of_the_catalog_is_down(void **state)
{
    (void)state;
    struct world *world = begin(5, 0);
    uint64_t first = make_queues(world, 5);
    assert_true(world_move_leader(world, CATALOG_GROUP, 5));
    world_crash(world, 5, CRASH_KILL);
    world_wipe(world, 4);
    world_start(world, 4);
    world_run_for(world, 10 * SECOND_MS);
    assert_true(gateway_catalog_is_current(world_gateway(world, 4)));
    assert_true(catalog_on(world, 1)->tally.lost[4] <= catalog_on(world, 1)->shared[4][5]);
    world_heal(world);
    audit_rest(world);
    assert_kept(world, 4, first, 5);
    scenario_end(world);
}

static void a_full_node_is_given_no_replica_until_it_has_room(void **state)
{
    (void)state;
    struct world *world = begin(4, 0);
    uint64_t first = make_queues(world, 4);
    uint32_t replicas = catalog_on(world, 1)->tally.replicas[3];
    world->nodes[3].disk.is_short = true;
    world_run_for(world, SECOND_MS);
    assert_int_equal(try_remove(world, 4).code, RB_OK);
    world_run_for(world, 10 * SECOND_MS);
    assert_int_equal(catalog_on(world, 1)->tally.replicas[3], replicas);
    world->nodes[3].disk.is_short = false;
    await_gone(world, 4);
    assert_kept(world, 3, first, 4);
    scenario_end(world);
}

static void a_full_node_is_not_refilled_until_it_has_room(void **state)
{
    (void)state;
    struct world *world = begin(3, 0);
    uint64_t queue = make_queues(world, 1);
    world_wipe(world, 3);
    world->nodes[3].disk.is_short = true;
    world_start(world, 3);
    world_run_for(world, 10 * SECOND_MS);
    assert_true(gateway_catalog_is_current(world_gateway(world, 3)));
    assert_false(shard_can_serve(world->nodes[3].shard));
    assert_int_equal(group_applied(world_group(world, 3, queue)), 0);
    world->nodes[3].disk.is_short = false;
    audit_rest(world);
    assert_kept(world, 3, queue, 1);
    scenario_end(world);
}

static void a_busy_group_is_rebuilt_before_the_idle_ones(void **state)
{
    (void)state;
    struct world *world = begin(3, 0);
    uint64_t busy = make_queues(world, 100) + 99;
    world_wipe(world, 3);
    world_run_for(world, 2 * SECOND_MS);
    world_start(world, 3);
    for (size_t sent = 1; world_group(world, 3, busy) == NULL; world_run_for(world, 20))
        scenario_fill(world, 1, busy, sent++, 1, 1);
    assert_in_range(catalog_on(world, 1)->tally.lost[3], 30, 99);
    assert_true(world_await_whole(world));
    scenario_end(world);
}

struct status_call {
    struct survey_call survey;
    struct buffer codes;
    bool allows_empty_disk; /* some remedy does */
};

static void note_codes(struct call *call, const struct error *failure)
{
    struct status_call *status = CONTAINER_OF(call, struct status_call, survey.call);
    assert_null(failure);
    for (size_t i = 0; i < status->survey.findings->count; i++) {
        const struct finding *finding = &status->survey.findings->list[i];
        buffer_put_format(&status->codes, "%s%s", i > 0 ? " " : "", finding->code);
        status->allows_empty_disk |= strstr(finding->remedy, "empty disk") != NULL;
    }
}

static struct status_call ask_status(struct world *world)
{
    struct status_call status = {.survey.call.done = note_codes};
    shard_survey(world->nodes[1].shard, &status.survey);
    process_wake(&world->nodes[1].process);
    world_run_for(world, SECOND_MS);
    return status;
}

static void assert_findings(struct world *world, const char *expected)
{
    struct buffer codes = ask_status(world).codes;
    assert_bytes_equal(buffer_bytes(&codes), bytes_of_text(expected));
    buffer_free(&codes);
}

static bool status_allows_empty_disk(struct world *world)
{
    struct status_call status = ask_status(world);
    buffer_free(&status.codes);
    return status.allows_empty_disk;
}

static void the_status_names_what_is_wrong_the_worst_first(void **state)
{
    (void)state;
    struct world *world = begin(3, 1);
    make_queues(world, 3);
    come_to_rest(world);
    assert_findings(world, "");
    set_zones(world, "aab");
    come_to_rest(world);
    assert_findings(world, "two-zones");
    set_zones(world, "abc");
    come_to_rest(world);
    add(world, 4, "", 0);
    world_wipe(world, 4);
    assert_findings(world, "node-joining");
    remove_node(world, 4);
    world_crash(world, 3, CRASH_KILL);
    world_run_for(world, 2 * SECOND_MS);
    assert_findings(world, "groups-degraded node-unreachable");
    assert_true(status_allows_empty_disk(world));
    world_crash(world, 2, CRASH_KILL);
    world_run_for(world, 5 * SECOND_MS);
    assert_findings(world, "groups-leaderless node-unreachable node-unreachable");
    assert_false(status_allows_empty_disk(world));
    scenario_end(world);
}

/* It is admitted anew, but stays without its partitions while its disk is short. */
static void start_empty_and_full(struct world *world, uint32_t node)
{
    world_wipe(world, node);
    world->nodes[node].disk.is_short = true;
    world_start(world, node);
    world_run_for(world, 10 * SECOND_MS);
}

static void a_second_emptied_node_waits_for_its_old_directory_or_a_recovery(void **state)
{
    (void)state;
    for (int round = 0; round < 4; round++) {
        struct world *world = begin(3, 0);
        size_t count = round & 2 ? 40 : 2, stranded;
        uint64_t first = make_queues(world, count);
        struct disk shelved = {0};
        struct error error;
        audit_rest(world);
        start_empty_and_full(world, 3);
        world_crash(world, 2, CRASH_KILL);
        disk_swap(&world->nodes[2].disk, &shelved);
        world_start(world, 2);
        world_run_for(world, 5 * SECOND_MS);
        world->nodes[3].disk.is_short = false;
        world_run_for(world, 10 * SECOND_MS);
        assert_non_null(newest_catalog(world));
        assert_null(world_group(world, 2, CATALOG_GROUP));
        assert_false(shard_can_serve(world->nodes[3].shard));
        struct buffer codes = ask_status(world).codes;
        buffer_put_u8(&codes, 0);
        assert_contains((const char *)codes.data, "node-held-back");
        buffer_free(&codes);

        if (round & 1) {
            assert_int_equal(damage_recover(world, &stranded, &error), RB_OK);
            assert_int_equal(stranded, count);
        } else {
            world_crash(world, 2, CRASH_KILL);
            disk_swap(&world->nodes[2].disk, &shelved);
            world_start(world, 2);
        }
        audit_rest(world);
        assert_kept(world, 3, first, count);
        disk_erase(&shelved);
        scenario_end(world);
    }
}

static void a_node_that_lost_its_data_counts_for_no_removal(void **state)
{
    (void)state;
    struct world *world = begin(5, 0);
    make_queues(world, 5);
    start_empty_and_full(world, 5);
    assert_stays(world, 1, "node 5 is unreachable or yet to be refilled");
    world_wipe(world, 4);
    world_start(world, 4);
    world_run_for(world, 3 * SECOND_MS);
    assert_stays(world, 1, "only 2 of the 4");
    scenario_end(world);
}

static void a_new_queue_avoids_a_full_node(void **state)
{
    (void)state;
    struct world *world = begin(4, 0);
    world->nodes[3].disk.is_short = true;
    world_run_for(world, SECOND_MS);
    make_queues(world, 6);
    assert_int_equal(catalog_on(world, 1)->tally.replicas[3], 0);
    scenario_end(world);
}

static void damaged_replicas_get_their_successors_a_few_at_a_time(void **state)
{
    (void)state;
    enum { COUNT = NEEDED_MOVES_MAX + 8 };
    struct world *world = begin(3, 0);
    uint64_t first = make_queues(world, COUNT);
    audit_rest(world);
    world_gateway(world, 3);
    for (uint64_t queue = first; queue < first + COUNT; queue++)
        succession_condemn(world_group(world, 3, queue), &(struct error){RB_CORRUPT, "planted"});
    size_t most = 0;
    for (int look = 0; look < 500; look++, world_run_for(world, 10)) {
        most = MAX(most, catalog_on(world, 1)->moving_count);
        assert_int_equal(spread_count_unrefilled(catalog_on(world, 1), 3), 0);
    }
    assert_in_range(most, 1, NEEDED_MOVES_MAX);
    audit_rest(world);
    assert_true(damage_is_confined_to(world, 0));
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_nodes_become_five_and_three_others_under_load),
        cmocka_unit_test(levelling_ends_although_the_catalog_keeps_changing),
        cmocka_unit_test(only_a_few_replicas_move_at_a_time),
        cmocka_unit_test(new_groups_are_even_from_the_start_and_stay_put),
        cmocka_unit_test(leaders_return_to_a_node_once_it_has_been_back_for_a_while),
        cmocka_unit_test(replicas_and_voters_spread_over_zones),
        cmocka_unit_test(a_node_is_in_its_configured_zone_before_it_gets_anything),
        cmocka_unit_test(a_dead_node_is_replaced_and_refused_when_it_comes_back),
        cmocka_unit_test(a_change_that_would_cost_a_quorum_is_refused),
        cmocka_unit_test(a_single_node_grows_by_backup_and_restore),
        cmocka_unit_test(two_nodes_get_their_third_replicas_from_a_third),
        cmocka_unit_test(nodes_that_never_start_cost_no_majority),
        cmocka_unit_test(a_node_finds_a_cluster_of_which_it_knows_nobody),
        cmocka_unit_test(a_move_outlives_the_death_of_its_destination_at_any_moment),
        cmocka_unit_test(a_replica_stays_until_its_group_has_let_it_go),
        cmocka_unit_test(a_node_refills_while_another_voter_of_the_catalog_is_down),
        cmocka_unit_test(a_full_node_is_given_no_replica_until_it_has_room),
        cmocka_unit_test(a_full_node_is_not_refilled_until_it_has_room),
        cmocka_unit_test(a_busy_group_is_rebuilt_before_the_idle_ones),
        cmocka_unit_test(the_status_names_what_is_wrong_the_worst_first),
        cmocka_unit_test(a_second_emptied_node_waits_for_its_old_directory_or_a_recovery),
        cmocka_unit_test(a_node_that_lost_its_data_counts_for_no_removal),
        cmocka_unit_test(a_new_queue_avoids_a_full_node),
        cmocka_unit_test(damaged_replicas_get_their_successors_a_few_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
