/* What an old primary hands in after a forced promotion. */
#include "broker/gateway/transaction.h"
#include "tests/simulator/bulks.h"
#include "tests/simulator/region_stories.h"

static void assert_marked(struct world *world, const char *path, size_t index, const char *property, const char *text)
{
    struct messages messages = client_browse(world, 1, address_of(world, path));
    assert_true(index < messages.count);
    assert_bytes_equal(amended_text(messages.list[index].amendments, property), bytes_of_text(text));
    messages_free(&messages);
}

static void send_large(struct world *world, const char *name, uint64_t serial)
{
    struct buffer letter = {0};
    struct operation operation = {0};
    letter_encode(&letter, &(struct letter_form){.serial = serial, .bulk_bytes = 1000});
    struct incoming_message message =
        bulks_upload(world_gateway(world, 1), address_of(world, name), NULL, NULL, buffer_bytes(&letter));
    gateway_send(world_gateway(world, 1), address_of(world, name), &message, 1, operation_call(&operation));
    bulk_release(message.bulk);
    assert_int_equal(operation_await(world, &operation), RB_OK);
    buffer_free(&letter);
}

static void the_syphon_brings_the_tail_once_and_sets_aside_what_has_no_place(void **state)
{
    (void)state;
    struct regions regions = regions_begin(3);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    story_subscribe(regions.a, story_create(regions.a, ENTITY_TOPIC, "events", standard_settings()), "audit",
                    standard_settings());
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    regions_sync(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "front", 2), RB_OK);
    assert_true(region_await_in_sync(regions.a));

    regions_cut(regions.a, true);
    send_large(regions.a, "orders", 3);
    assert_int_equal(send_to(regions.a, "front", 4), RB_OK);
    assert_int_equal(send_to(regions.a, "events", 5), RB_OK);
    scenario_queue(regions.a, "unknown");
    assert_int_equal(send_to(regions.a, "unknown", 6), RB_OK);
    crash_all(regions.a);
    uint64_t began_ms = regions.b->timeline.now_ms;
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 7), RB_OK);
    assert_in_range(regions.b->timeline.now_ms - began_ms, 0, SECOND_MS);
    assert_holds(regions.b, "orders", "1 2 7");

    regions_cut(regions.a, false);
    world_heal(regions.a);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1 2 7 3 4");
    assert_holds(regions.a, "events/Subscriptions/audit", "5");
    assert_holds(regions.b, REFUGE_QUEUE, "6");
    assert_marked(regions.b, "orders", 3, RECOVERED_FROM, "orders");
    assert_marked(regions.b, REFUGE_QUEUE, 0, RECOVERY_REASON, "EntityNotFound");
    assert_int_equal(region_pairing(regions.a)->syphoned.recovered, 3);
    assert_int_equal(region_pairing(regions.a)->syphoned.set_aside, 1);
    bulks_await(regions.b);
    assert_true(regions.b->bulks_read > 0);
    regions_end_equal(regions);
}

/* In sync mode a cut leaves a forwarded message both in its source's outbox and in its target. */
static void a_transfer_that_was_taken_is_recovered_once_also_by_a_former_mirror(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    regions_sync(regions, GEO_SYNC);
    assert_true(region_promote(regions.b));
    assert_int_equal(send_to(regions.b, "front", 1), RB_OK);
    assert_true(region_promote(regions.a));
    assert_int_equal(send_to(regions.a, "front", 2), RB_OK);
    assert_holds(regions.a, "orders", "1 2");
    assert_true(region_await_in_sync(regions.a));
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "front", 3), RB_TIMEOUT);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1 2 3");
    regions_end_equal(regions);
}

/* Completes the first message of "in", and sends one with that serial to "out". */
static void process(struct world *world, uint64_t serial)
{
    struct inbox inbox;
    struct buffer letter = {0};
    struct operation operation = {0};
    struct error error;
    inbox_open(&inbox, world, 1, address_of(world, "in"), RECEIVE_PEEK_LOCK, 1);
    assert_true(inbox_await(&inbox, 1, SECOND_MS));
    letter_encode(&letter, &(struct letter_form){.serial = serial});
    struct transaction *transaction = transaction_begin(world_gateway(world, 1));
    transaction_settle(transaction, address_of(world, "in"), SETTLE_COMPLETE, &inbox.taken.list[0].token, 1,
                       (struct bytes){0}, &error);
    transaction_send(transaction, address_of(world, "out"), NULL,
                     &(struct incoming_message){.encoded = buffer_bytes(&letter)}, 1, &error);
    transaction_commit(transaction, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
    inbox_close(&inbox);
    buffer_free(&letter);
}

static void what_was_on_its_way_arrives_as_the_transfer_would_have(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    struct address source =
        story_create(regions.a, ENTITY_QUEUE, "source", settings_with(SETTING_TIME_TO_LIVE, 60 * SECOND_MS));
    uint64_t target = scenario_queue(regions.a, "target");
    regions_sync(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    uint64_t tomorrow_ms = gateway_time_ms(world_gateway(regions.a, 1)) + 24ULL * 3600 * SECOND_MS;
    assert_int_equal(send_to(regions.a, "source", 1), RB_OK);
    assert_int_equal(send_letter(regions.a, 1, source, (struct letter_form){.serial = 2, .due_ms = tomorrow_ms}),
                     RB_OK);
    struct sweep_order order = {1, SWEEP_MOVE, .selection = selection_of(EVERY_STATE)};
    tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(regions.a, 1)), target));
    story_sweep(regions.a, 1, source, 1, &order, false);
    crash_all(regions.a);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    world_run_for(regions.b, 61 * SECOND_MS);
    regions_cut(regions.a, false);
    world_heal(regions.a);
    assert_true(region_await_in_sync(regions.b));
    struct entity_counts counts = client_counts(regions.b, 1, address_of(regions.b, "target").entity);
    assert_int_equal(counts.active, 1);
    assert_int_equal(counts.scheduled, 1);
    regions_end_equal(regions);
}

static void send_with_id(struct world *world, const char *name, uint64_t serial, const char *id)
{
    assert_int_equal(send_letter(world, 1, address_of(world, name), (struct letter_form){.serial = serial, .id = id}),
                     RB_OK);
}

static void the_syphon_drops_what_was_sent_again_and_nothing_else(void **state)
{
    (void)state;
    static const char *const entities[] = {"queue", "topic"};
    static const char *const places[] = {"queue", "topic/Subscriptions/one", "topic/Subscriptions/two"};
    struct regions regions = regions_begin(1);
    struct settings detecting = settings_with(SETTING_DUPLICATE_DETECTION, true);
    detecting.values[SETTING_DUPLICATE_WINDOW] = 30 * SECOND_MS;
    story_create(regions.a, ENTITY_QUEUE, "queue", detecting);
    struct address topic = story_create(regions.a, ENTITY_TOPIC, "topic", detecting);
    story_subscribe(regions.a, topic, "one", standard_settings());
    story_subscribe(regions.a, topic, "two", standard_settings());
    regions_sync(regions, GEO_METADATA);
    for (size_t i = 0; i < ARRAY_LENGTH(entities); i++) {
        send_with_id(regions.a, entities[i], 1, "hourly");
        send_with_id(regions.a, entities[i], 2, "daily");
    }
    world_run_for(regions.a, 31 * SECOND_MS);
    for (size_t i = 0; i < ARRAY_LENGTH(entities); i++) {
        send_with_id(regions.a, entities[i], 3, "hourly");
        send_with_id(regions.a, entities[i], 4, "unanswered");
    }
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    for (size_t i = 0; i < ARRAY_LENGTH(entities); i++) {
        send_with_id(regions.b, entities[i], 5, "unanswered");
        send_with_id(regions.b, entities[i], 6, "daily");
    }
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    for (size_t i = 0; i < ARRAY_LENGTH(entities); i++)
        send_with_id(regions.b, entities[i], 7, "hourly");
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
        assert_holds(regions.b, places[i], "5 6 1 2 3");
    regions_end(regions);
}

static void the_output_of_a_redelivered_input_is_set_aside(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "in");
    scenario_queue(regions.a, "out");
    regions_sync(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "in", 1), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "in", 2), RB_OK);
    process(regions.a, 11);
    process(regions.a, 12);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "in", "1");
    assert_holds(regions.b, "out", "12");
    assert_holds(regions.b, REFUGE_QUEUE, "11");
    assert_marked(regions.b, REFUGE_QUEUE, 0, RECOVERY_REASON, "InputRedelivered");
    regions_end_equal(regions);
}

/* Found by jepsen/. At the lag cap the target takes a transfer and does not say so, which leaves it in the outbox too.
 */
static void a_former_mirror_syphons_a_forwarded_message_once(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    regions_sync(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "front", 1), RB_OK);
    world_run_for(regions.a, SECOND_MS);
    assert_true(region_promote(regions.b));

    regions.b->wire.is_cut_off = true; /* One way only, so that its gateway still takes sends. */
    assert_int_equal(send_to(regions.b, "orders", 2), RB_OK);
    world_run_for(regions.b, LAG_CAP_MS - SECOND_MS / 4);
    assert_int_equal(send_to(regions.b, "front", 3), RB_OK); /* The courier could not register any later. */
    world_run_for(regions.b, SECOND_MS / 2);
    assert_int_equal(send_to(regions.b, "front", 4), RB_OK);
    world_run_for(regions.b, SECOND_MS);
    assert_int_equal(region_steer(regions.a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_holds(regions.a, "orders", "1 2 3 4");
    regions_end_equal(regions);
}

/* Found by jepsen/: the old primary's nodes spun within one turn, and never heard from their disks again. */
static void a_fenced_partition_that_has_fallen_asleep_is_syphoned(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, region_is_fenced, regions.a));
    regions_cut(regions.a, true);
    world_run_for(regions.a, 5 * SECOND_MS);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1");
    regions_end_equal(regions);
}

static void metadata_mode_copies_no_message_and_syphons_them_all(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    regions_sync(regions, GEO_METADATA);
    assert_int_equal(send_to(regions.b, "orders", 2), RB_OK);
    regions_cut(regions.a, true);
    world_run_for(regions.a, 2 * LAG_CAP_MS);
    assert_int_equal(send_to(regions.a, "orders", 3), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_holds(regions.b, "orders", "");
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1 2 3");
    regions_sync((struct regions){regions.b, regions.a}, GEO_SYNC);
    regions_end_equal(regions);
}

static void a_primary_that_is_deposed_while_it_unpairs_hands_in_its_tail(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    scenario_queue(regions.a, "orders");
    regions_sync(regions, GEO_SYNC);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.a, ORDER_UNPAIR), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1 2");
    regions_end_equal(regions);
}

static void an_operator_can_have_the_whole_tail_set_aside(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    story_create(regions.a, ENTITY_QUEUE, "orders", settings_with(SETTING_TIME_TO_LIVE, 30 * SECOND_MS));
    regions_sync(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_AND_SET_ASIDE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1");
    world_run_for(regions.b, 30 * SECOND_MS);
    assert_holds(regions.b, "orders", "");
    assert_holds(regions.b, REFUGE_QUEUE, "2");
    assert_marked(regions.b, REFUGE_QUEUE, 0, RECOVERED_FROM, "orders");
    assert_marked(regions.b, REFUGE_QUEUE, 0, RECOVERY_REASON, "SetAsideByOperator");

    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.b, "orders", 3), RB_OK);
    assert_int_equal(region_steer(regions.a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_holds(regions.a, "orders", "3");
    regions_end(regions);
}

/* As after some thousands of forced promotions, two of which each drill makes in metadata mode. */
static void ids_never_wrap_round_and_the_syphon_tells_two_uses_of_an_alias_apart(void **state)
{
    (void)state;
    struct regions regions = regions_begin(1);
    regions_sync(regions, GEO_METADATA);
    regions_cut(regions.a, true);
    for (uint32_t node = 1; node <= 3; node++)
        gateway_catalog(world_gateway(regions.a, node))->last_group = UINT32_MAX - 1000;
    gateway_catalog(world_gateway(regions.b, 1))->last_group = UINT32_MAX - 1000;
    uint64_t alias = scenario_queue(regions.a, "theirs");
    assert_int_equal(send_to(regions.a, "theirs", 1), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(scenario_queue(regions.b, "ours"), alias);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "ours", "");
    assert_holds(regions.b, REFUGE_QUEUE, "1");
    regions_end(regions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_syphon_brings_the_tail_once_and_sets_aside_what_has_no_place),
        cmocka_unit_test(a_transfer_that_was_taken_is_recovered_once_also_by_a_former_mirror),
        cmocka_unit_test(what_was_on_its_way_arrives_as_the_transfer_would_have),
        cmocka_unit_test(the_syphon_drops_what_was_sent_again_and_nothing_else),
        cmocka_unit_test(the_output_of_a_redelivered_input_is_set_aside),
        cmocka_unit_test(a_former_mirror_syphons_a_forwarded_message_once),
        cmocka_unit_test(a_fenced_partition_that_has_fallen_asleep_is_syphoned),
        cmocka_unit_test(metadata_mode_copies_no_message_and_syphons_them_all),
        cmocka_unit_test(a_primary_that_is_deposed_while_it_unpairs_hands_in_its_tail),
        cmocka_unit_test(an_operator_can_have_the_whole_tail_set_aside),
        cmocka_unit_test(ids_never_wrap_round_and_the_syphon_tells_two_uses_of_an_alias_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
