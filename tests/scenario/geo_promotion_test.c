/* Planned and forced promotions, and fencing. */
#include "tests/simulator/region_stories.h"

static void a_planned_promotion_keeps_locks_and_receivers(void **state)
{
    (void)state;
    struct regions regions = regions_begin(3);
    struct address queue = story_create(regions.a, ENTITY_QUEUE, "orders", settings_with(SETTING_PARTITIONS, 2));
    struct inbox inbox;
    regions_sync(regions, GEO_ASYNC);
    inbox_open(&inbox, regions.a, 2, queue, RECEIVE_PEEK_LOCK, 10);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_true(inbox_await(&inbox, 2, SECOND_MS));

    uint64_t began_ms = regions.a->timeline.now_ms;
    assert_true(region_promote(regions.b));
    assert_in_range(regions.a->timeline.now_ms - began_ms, 0, SECOND_MS);
    assert_false(pairing_is_primary(region_pairing(regions.a)));
    assert_int_equal(client_settle(regions.a, 1, queue, SETTLE_COMPLETE, inbox.taken.list[0].token), RB_OK);
    assert_int_equal(
        client_settle(regions.b, 1, address_of(regions.b, "orders"), SETTLE_COMPLETE, inbox.taken.list[1].token),
        RB_OK);
    story_create(regions.b, ENTITY_QUEUE, "later", settings_forwarding("orders"));
    assert_int_equal(send_to(regions.b, "later", 3), RB_OK);
    assert_true(inbox_await(&inbox, 3, SECOND_MS));

    assert_true(region_promote(regions.a));
    assert_int_equal(send_to(regions.a, "later", 4), RB_OK);
    assert_true(inbox_await(&inbox, 4, SECOND_MS));
    inbox_close(&inbox);
    regions_end_equal(regions);
}

/* Sends each message as soon as the one before is answered. */
struct flood {
    struct operation operation;
    struct world *world;
    uint64_t queue, count, sent_ms, longest_wait_ms;
    bool is_ending;
};

static void flood_on(struct operation *operation)
{
    static const uint8_t body[2000];
    struct flood *flood = CONTAINER_OF(operation, struct flood, operation);
    assert_int_equal(operation->outcome.code, RB_OK);
    flood->longest_wait_ms = MAX(flood->longest_wait_ms, flood->world->timeline.now_ms - flood->sent_ms);
    flood->sent_ms = flood->world->timeline.now_ms;
    if (flood->is_ending)
        return;
    flood->count++;
    start_send(flood->world, 1, flood->queue, &(struct bytes){body, sizeof body}, 1, operation);
}

static bool is_steady(void *world)
{
    return region_pairing(world)->accord.phase == PHASE_STEADY;
}

static void senders_that_outrun_the_link_are_slowed_for_a_copy_and_for_a_promotion(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct flood flood = {.operation.finished = flood_on, regions.a, scenario_queue(regions.a, "orders"), 10};
    regions.a->wire.far_bytes_per_ms = 100;
    scenario_fill(regions.a, 1, flood.queue, 0, flood.count, 2000);
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_ASYNC, LAG_CAP_MS_STANDARD), RB_OK);
    flood.sent_ms = regions.a->timeline.now_ms;
    flood_on(&flood.operation);
    regions_cut(regions.a, true);
    world_run_for(regions.a, 2 * SECOND_MS);
    regions_cut(regions.a, false);
    assert_true(world_run_until(regions.a, 120 * SECOND_MS, is_steady, regions.a));
    world_run_for(regions.a, 2 * SECOND_MS);
    assert_false(region_inquire(regions.b, true).in_sync);

    regions_cut(regions.a, true);
    world_run_for(regions.a, 3 * SECOND_MS);
    regions_cut(regions.a, false);
    assert_true(region_promote(regions.b));
    flood.is_ending = true;
    assert_int_equal(operation_await(regions.a, &flood.operation), RB_OK);
    assert_in_range(flood.longest_wait_ms, 0, 2 * SECOND_MS);
    assert_int_equal(client_counts(regions.b, 1, address_of(regions.b, "orders").entity).active, flood.count);
    regions_end(regions);
}

static void a_migration_goes_on_in_the_other_region(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    story_adopt(regions.a, 1, address_of(regions.a, "orders"), (struct letter_form){.serial = 1}, 7, VISIBLE_ACTIVE);
    assert_true(region_promote(regions.b));
    story_adopt(regions.b, 1, address_of(regions.b, "orders"), (struct letter_form){.serial = 1}, 7, VISIBLE_ACTIVE);
    assert_holds(regions.b, "orders", "1");
    regions_end(regions);
}

static void a_sweep_and_a_back_off_go_on_after_a_promotion(void **state)
{
    (void)state;
    struct regions regions = regions_begin(3);
    story_create(regions.a, ENTITY_QUEUE, "source", settings_with(SETTING_RETRY_DELAY, 20 * SECOND_MS));
    regions_sync(regions, GEO_SYNC);
    struct address target = story_create(regions.a, ENTITY_QUEUE, "target", standard_settings());
    for (uint64_t serial = 1; serial <= 5; serial++)
        assert_int_equal(send_to(regions.a, "source", serial), RB_OK);
    scenario_settle(regions.a, 1, address_of(regions.a, "source").entity, 1, SETTLE_ABANDON);

    /* Given at the secondary, which has other ids. */
    struct sweep_order order = {1, SWEEP_MOVE, selection_of(1U << BROWSE_ACTIVE), .rate = 1};
    tools_aim(&order,
              catalog_entity(gateway_catalog(world_gateway(regions.b, 1)), address_of(regions.b, "target").entity));
    story_sweep(regions.b, 1, address_of(regions.b, "source"), 1, &order, false);
    assert_true(region_promote(regions.b));
    assert_int_equal(story_sweep(regions.b, 1, address_of(regions.b, "source"), 1, NULL, false).stage, SWEEP_RUNNING);
    world_run_for(regions.b, 6 * SECOND_MS);
    assert_letters(regions.a, 1, target, "2 3 4 5");
    assert_holds(regions.b, "source", "1");

    order = (struct sweep_order){2, SWEEP_PURGE, .selection = selection_of(EVERY_STATE)};
    assert_int_equal(story_sweep(regions.b, 1, address_of(regions.b, "target"), 2, &order, false).count, 4);
    regions_end_equal(regions);
}

static void a_forced_promotion_overtakes_a_planned_one(void **state)
{
    (void)state;
    for (int heard = 0; heard <= 1; heard++) {
        struct regions regions = regions_begin(1);
        scenario_queue(regions.a, "orders");
        regions_sync(regions, GEO_SYNC);
        assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
        region_inquire(regions.b, true);
        assert_true(heard ? world_run_until(regions.a, SECOND_MS, region_is_primary, regions.b)
                          : world_run_until(regions.a, SECOND_MS, region_is_secondary, regions.a));
        regions_cut(regions.a, true);
        assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
        assert_int_equal(send_to(regions.b, "orders", 2), RB_OK);
        regions_cut(regions.a, false);
        assert_true(region_await_in_sync(regions.b));
        assert_holds(regions.a, "orders", "1 2");
        regions_end_equal(regions);
    }
}

static void a_primary_that_restarts_asks_first_and_is_fenced(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_ASYNC);
    crash_all(regions.a);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_SUSPEND), RB_OK);
    world_heal(regions.a);
    assert_int_not_equal(send_to(regions.a, "orders", 1), RB_OK);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, region_is_fenced, regions.a));
    assert_int_equal(send_to(regions.a, "orders", 2), RB_BUSY);
    assert_int_equal(region_steer(regions.b, ORDER_RESUME), RB_OK);
    assert_true(region_await_in_sync(regions.b));
    assert_int_equal(send_to(regions.a, "orders", 3), RB_OK);
    assert_holds(regions.b, "orders", "3");
    regions_end_equal(regions);
}

static void what_was_in_use_is_not_idle_after_a_promotion_of_the_metadata(void **state)
{
    (void)state;
    enum { IDLE_MS = 5 * 60 * 1000 };
    struct regions regions = regions_begin(1);
    story_create(regions.a, ENTITY_QUEUE, "orders", settings_with(SETTING_AUTO_DELETE_ON_IDLE, IDLE_MS));
    regions_sync(regions, GEO_METADATA);
    for (uint64_t serial = 1; serial <= 2; serial++) {
        world_run_for(regions.a, IDLE_MS * 2 / 3);
        assert_int_equal(send_to(regions.a, "orders", serial), RB_OK);
    }
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    world_run_for(regions.b, IDLE_MS / 5);
    assert_int_not_equal(client_find(regions.b, 1, "orders"), 0);
    regions_end(regions);
}

static void sequence_numbers_rise_through_promotions_of_the_metadata(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_METADATA);
    struct world *const primaries[] = {regions.a, regions.b, regions.a};
    uint64_t highest = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(primaries); i++) {
        if (i > 0)
            assert_int_equal(region_steer(primaries[i], ORDER_PROMOTE_METADATA), RB_OK);
        assert_true(region_await_in_sync(primaries[i]));
        assert_int_equal(send_to(primaries[i], "orders", 1 + i), RB_OK);
        struct messages messages = client_browse(primaries[i], 1, address_of(primaries[i], "orders"));
        assert_int_equal(messages.count, 1 + i);
        assert_true(messages.list[0].sequence > highest);
        highest = messages.list[i].sequence;
        messages_free(&messages);
    }
    regions_end(regions);
}

static void of_two_forced_sides_one_wins_and_the_other_is_syphoned(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    region_inquire(regions.b, true);
    assert_true(world_run_until(regions.a, SECOND_MS, region_is_secondary, regions.a));
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 3), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_true(region_is_primary(regions.a) != region_is_primary(regions.b));
    assert_holds(regions.a, "orders", region_is_primary(regions.a) ? "1 2 3" : "1 3 2");
    regions_end_equal(regions);
}

/* Its positions run far beyond those that the other side uses in the era of which it has only heard. */
static void a_fenced_side_that_is_forced_back_loses_nothing_of_the_other(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    for (int i = 0; i < 20; i++)
        assert_holds(regions.a, "orders", "");
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_SUSPEND), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 1), RB_OK);
    regions_cut(regions.a, false);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, region_is_fenced, regions.a));
    world_run_for(regions.a, SECOND_MS);
    assert_int_equal(region_steer(regions.a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    assert_holds(regions.a, "orders", "1");
    regions_end_equal(regions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_planned_promotion_keeps_locks_and_receivers),
        cmocka_unit_test(senders_that_outrun_the_link_are_slowed_for_a_copy_and_for_a_promotion),
        cmocka_unit_test(a_migration_goes_on_in_the_other_region),
        cmocka_unit_test(a_sweep_and_a_back_off_go_on_after_a_promotion),
        cmocka_unit_test(a_forced_promotion_overtakes_a_planned_one),
        cmocka_unit_test(a_primary_that_restarts_asks_first_and_is_fenced),
        cmocka_unit_test(what_was_in_use_is_not_idle_after_a_promotion_of_the_metadata),
        cmocka_unit_test(sequence_numbers_rise_through_promotions_of_the_metadata),
        cmocka_unit_test(of_two_forced_sides_one_wins_and_the_other_is_syphoned),
        cmocka_unit_test(a_fenced_side_that_is_forced_back_loses_nothing_of_the_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
