/* Copying a paired namespace's partitions, and what each mode promises. */
#include "tests/simulator/region_stories.h"

static void a_full_namespace_is_copied_and_then_shipped(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    uint64_t queue = scenario_queue(regions.a, "orders");
    struct address topic = story_create(regions.a, ENTITY_TOPIC, "events", settings_with(SETTING_PARTITIONS, 3));
    story_subscribe(regions.a, topic, "audit", settings_forwarding("orders"));
    scenario_fill(regions.a, 1, queue, 0, 200, 1000);
    regions_sync(regions, GEO_SYNC);
    scenario_fill(regions.a, 2, queue, 200, 10, 1000);
    struct messages messages = client_browse(regions.b, 1, address_of(regions.b, "orders"));
    assert_filled(&messages, 210, 1000);
    messages_free(&messages);
    assert_int_equal(send_to(regions.b, "events", 1), RB_OK);
    regions_end_equal(regions);
}

static bool has_copied_something(void *primary)
{
    struct world *secondary = CONTAINER_OF(((struct world *)primary)->wire.abroad, struct world, wire);
    const struct name_space *space =
        catalog_namespace(gateway_catalog(shard_gateway(secondary->nodes[1].shard)), secondary->namespace_id);
    struct group *group = space->staging != NULL ? world_group(secondary, 1, space->staging->entities->id) : NULL;
    return group != NULL && group_applied(group) > 4;
}

static void a_copy_goes_on_after_a_break_and_after_an_election(void **state)
{
    (void)state;
    struct regions regions = regions_begin(3);
    uint64_t queue = scenario_queue(regions.a, "orders");
    scenario_fill(regions.a, 1, queue, 0, 300, 8000);
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_SYNC, LAG_CAP_MS), RB_OK);
    assert_true(world_run_until(regions.a, 10 * SECOND_MS, has_copied_something, regions.a));
    regions_cut(regions.a, true);
    scenario_fill(regions.a, 1, queue, 300, 5, 8000);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_NOT_ALLOWED);
    assert_true(world_move_leader(regions.a, queue, other_node(world_leader(regions.a, queue), 0)));
    regions_cut(regions.a, false);
    regions_end_equal(regions);
}

static void sync_mode_adds_one_round_trip_and_acknowledges_nothing_alone(void **state)
{
    (void)state;
    struct regions regions = regions_begin(3);
    regions_sync(regions, GEO_SYNC);
    scenario_queue(regions.a, "orders");
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    uint64_t began_ms = regions.a->timeline.now_ms;
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_in_range(regions.a->timeline.now_ms - began_ms, 2 * DISTANCE_MS, 3 * DISTANCE_MS);

    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "orders", 3), RB_TIMEOUT);
    assert_int_equal(send_to(regions.a, "orders", 4), RB_BUSY);
    assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 5), RB_OK);
    regions_cut(regions.a, false);
    assert_int_equal(region_steer(regions.a, ORDER_RESUME), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    assert_holds(regions.b, "orders", "1 2 3 5");
    regions_end_equal(regions);
}

static void async_mode_stops_at_its_cap(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    scenario_queue(regions.a, "idle");
    regions_sync(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    world_run_for(regions.a, LAG_CAP_MS - SECOND_MS);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    world_run_for(regions.a, SECOND_MS + 100);
    assert_int_equal(send_to(regions.a, "idle", 1), RB_BUSY); /* which has no lag of its own */
    assert_int_equal(send_to(regions.a, "orders", 3), RB_BUSY);
    assert_false(region_inquire(regions.a, false).in_sync);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_int_equal(send_to(regions.a, "orders", 4), RB_OK);
    regions_sync(regions, GEO_SYNC);
    regions_end_equal(regions);
}

static uint64_t most_in_flight(struct world *world)
{
    uint64_t bytes = 0;
    for (uint32_t node = 1; node <= 3; node++)
        bytes = MAX(bytes, shard_border(world->nodes[node].shard)->in_flight_bytes);
    return bytes;
}

static void many_partitions_catch_up_within_one_window(void **state)
{
    (void)state;
    enum { QUEUES = 6, MESSAGES = 100, MESSAGE_BYTES = 8000 };
    struct regions regions = regions_begin(1);
    uint64_t queues[QUEUES], most = 0;
    for (size_t i = 0; i < QUEUES; i++)
        queues[i] = scenario_queue(regions.a, (char[]){'q', (char)('0' + i), '\0'});
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_ASYNC, 30 * LAG_CAP_MS), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    regions_cut(regions.a, true);
    for (size_t i = 0; i < QUEUES; i++)
        scenario_fill(regions.a, 1, queues[i], 0, MESSAGES, MESSAGE_BYTES);
    regions_cut(regions.a, false);
    for (uint64_t ms = 0; ms < 3 * SECOND_MS; ms++) {
        world_run_for(regions.a, 1);
        most = MAX(most, most_in_flight(regions.a));
    }
    /* The shared window is 512 KiB here, and a node that leads two of the queues owes three times that. */
    assert_in_range(most, 512 * KIB, 900 * KIB);
    assert_true(region_await_in_sync(regions.a));
    assert_int_equal(most_in_flight(regions.a), 0);
    regions_end_equal(regions);
}

static void a_fresh_copy_replaces_the_old_one_only_when_it_is_complete(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    uint64_t queue = scenario_queue(regions.a, "orders");
    scenario_fill(regions.a, 1, queue, 0, 3, 8000);
    regions_sync(regions, GEO_SYNC);
    assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
    scenario_fill(regions.a, 1, queue, 3, 200, 8000);
    assert_int_equal(region_steer(regions.a, ORDER_RESUME), RB_OK);
    world_run_for(regions.a, 300);
    assert_true(pairing_is_staging(region_pairing(regions.b)));
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(client_counts(regions.b, 1, address_of(regions.b, "orders").entity).active, 3);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_int_equal(client_counts(regions.b, 1, address_of(regions.b, "orders").entity).active, 203);
    regions_end_equal(regions);
}

/* Found by jepsen/: messages flowed, and the pairing was never in sync again. */
static void a_late_receipt_from_a_former_leader_strands_nothing(void **state)
{
    (void)state;
    struct regions regions = regions_begin(3);
    uint64_t queue = scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    uint64_t mirror = address_of(regions.b, "orders").entity;
    uint32_t former = world_leader(regions.b, mirror);
    regions.b->wire.far_links[former][world_leader(regions.a, queue)].congested_until_ms =
        regions.b->timeline.now_ms + 5 * SECOND_MS;
    struct operation held = {0};
    start_letters(regions.a, 1, main_queue(queue), &(struct letter_form){.serial = 1}, 1, &held);
    world_run_for(regions.a, SECOND_MS);
    assert_true(world_move_leader(regions.b, mirror, other_node(former, 0)));
    assert_int_equal(operation_await(regions.a, &held), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    world_run_for(regions.a, 6 * SECOND_MS);
    assert_int_equal(send_to(regions.a, "orders", 3), RB_OK);
    assert_true(region_inquire(regions.a, false).in_sync);
    regions_end_equal(regions);
}

static void set_disk_short(struct world *world, bool is_short)
{
    world->nodes[1].disk.is_short = is_short;
    world_run_for(world, SECOND_MS);
}

static void neither_side_fills_the_others_disk(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    uint64_t queue = scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    set_disk_short(regions.a, true);
    assert_int_equal(send_to(regions.b, "orders", 1), RB_QUOTA);
    set_disk_short(regions.a, false);
    assert_int_equal(send_to(regions.b, "orders", 2), RB_OK);
    set_disk_short(regions.b, true);
    assert_int_equal(send_to(regions.a, "orders", 3), RB_QUOTA);
    scenario_settle(regions.a, 1, queue, 1, SETTLE_COMPLETE);
    assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 4), RB_OK);
    assert_holds(regions.a, "orders", "4");
    regions_end(regions);
}

static bool is_copying(void *world)
{
    return region_pairing(world)->accord.phase == PHASE_COPYING;
}

static const struct entity *staged_queue(struct world *world)
{
    const struct name_space *space = catalog_namespace(gateway_catalog(world_gateway(world, 1)), world->namespace_id);
    return space->staging != NULL ? space->staging->entities : NULL;
}

static bool has_staged_queue(void *world)
{
    return staged_queue(world) != NULL;
}

/* Nothing else caps the journals of a copy. The link between these regions is slow, so that it takes a while. */
static void a_copy_is_given_up_when_the_secondary_is_full_or_has_unpaired(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    regions.a->wire.distance_ms = regions.b->wire.distance_ms = 400;
    scenario_fill(regions.a, 1, scenario_queue(regions.a, "orders"), 0, 3, 100);
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_SYNC, LAG_CAP_MS), RB_OK);
    assert_true(world_run_until(regions.b, 10 * SECOND_MS, has_staged_queue, regions.b));
    uint64_t abandoned = staged_queue(regions.b)->id;
    set_disk_short(regions.b, true);
    world_run_for(regions.a, 5 * SECOND_MS);
    assert_int_equal(region_pairing(regions.a)->accord.phase, PHASE_SUSPENDED);
    assert_null(catalog_entity(gateway_catalog(world_gateway(regions.b, 1)), abandoned));
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);

    set_disk_short(regions.b, false);
    world_run_for(regions.a, 5 * SECOND_MS);
    assert_int_equal(region_pairing(regions.a)->accord.phase, PHASE_SUSPENDED);
    assert_int_equal(region_steer(regions.a, ORDER_RESUME), RB_OK);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, is_copying, regions.a));
    assert_int_equal(region_steer(regions.b, ORDER_UNPAIR_BY_FORCE), RB_OK);
    world_run_for(regions.a, 3 * SECOND_MS);
    assert_int_equal(region_pairing(regions.a)->accord.phase, PHASE_WAITING);
    regions_end(regions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_namespace_is_copied_and_then_shipped),
        cmocka_unit_test(a_copy_goes_on_after_a_break_and_after_an_election),
        cmocka_unit_test(sync_mode_adds_one_round_trip_and_acknowledges_nothing_alone),
        cmocka_unit_test(async_mode_stops_at_its_cap),
        cmocka_unit_test(many_partitions_catch_up_within_one_window),
        cmocka_unit_test(a_fresh_copy_replaces_the_old_one_only_when_it_is_complete),
        cmocka_unit_test(a_late_receipt_from_a_former_leader_strands_nothing),
        cmocka_unit_test(neither_side_fills_the_others_disk),
        cmocka_unit_test(a_copy_is_given_up_when_the_secondary_is_full_or_has_unpaired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
