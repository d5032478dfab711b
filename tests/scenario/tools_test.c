/* What the simulator's small queues do not reach: purges that take many ticks, long sweeps, and time. */
#include "broker/gateway/admission.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/stories.h"

/* More than one step can reap. */
enum { BACKLOG = 6000, BATCH = 1000 };

static uint64_t purge_all(struct world *world, struct address address)
{
    struct sweep_order order = {1, SWEEP_PURGE, .selection = selection_of(EVERY_STATE)};
    struct sweep_progress progress = story_sweep(world, 1, address, 1, &order, false);
    assert_int_equal(progress.stage, SWEEP_DONE);
    return progress.count;
}

static void fill(struct world *world, struct address address, size_t count, struct letter_form form)
{
    static struct letter_form forms[BATCH];
    for (size_t sent = 0; sent < count;) {
        struct operation operation = {0};
        size_t some = MIN(count - sent, (size_t)BATCH);
        for (size_t i = 0; i < some; i++) {
            forms[i] = form;
            forms[i].serial += sent++;
        }
        start_letters(world, 1, address, forms, some, &operation);
        assert_int_equal(operation_await(world, &operation), RB_OK);
    }
}

static void a_purge_hides_all_at_once_and_spares_what_comes_next(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct settings settings = settings_with(SETTING_DEAD_LETTER_EXPIRED, true);
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", settings);
    uint64_t now_ms = gateway_time_ms(world_gateway(world, 1));
    fill(world, queue, 3 * BACKLOG, (struct letter_form){.serial = 100});
    fill(world, queue, 1, (struct letter_form){.serial = 2, .time_to_live_ms = 5 * SECOND_MS});
    fill(world, queue, 1, (struct letter_form){.serial = 3, .due_ms = now_ms + 5 * SECOND_MS});
    struct inbox inbox;
    inbox_open(&inbox, world, 1, queue, RECEIVE_PEEK_LOCK, 2);
    assert_true(inbox_await(&inbox, 2, SECOND_MS));
    assert_int_equal(client_settle(world, 1, queue, SETTLE_DEAD_LETTER, inbox.taken.list[0].token), RB_OK);

    assert_int_equal(purge_all(world, queue), 3 * BACKLOG + 2);
    struct operation inspect = {0}, send = {0}, settle = {0};
    start_inspect(world, 1, queue.entity, &inspect);
    start_settle(world, 1, queue, SETTLE_ABANDON, inbox.taken.list[1].token, &settle);
    start_letters(world, 1, queue, &(struct letter_form){.serial = 1}, 1, &send);
    receiver_set_credit(inbox_receiver(&inbox), 10);
    assert_int_equal(operation_await(world, &settle), RB_LOCK_LOST);
    assert_int_equal(operation_await(world, &send), RB_OK);
    const struct entity_counts *counts = &inspect.inspect.counts;
    assert_int_equal(counts->active + counts->scheduled + counts->dead_lettered, 0);
    assert_true(counts->size_bytes > 0); /* So this has seen it before it was reaped. */

    world_run_for(world, 10 * SECOND_MS);
    assert_serials(&inbox.taken, "100 101 1");
    assert_int_equal(client_settle(world, 1, queue, SETTLE_COMPLETE, inbox.taken.list[2].token), RB_OK);
    inbox_close(&inbox);
    assert_letters(world, 1, dead_letters(queue.entity), "");
    assert_int_equal(client_counts(world, 1, queue.entity).size_bytes, 0);
    scenario_end(world);
}

static void no_purged_session_is_handed_out(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", settings_with(SETTING_REQUIRES_SESSION, true));
    fill(world, queue, 2 * BACKLOG, (struct letter_form){.serial = 100, .session = "old"});
    assert_int_equal(purge_all(world, queue), 2 * BACKLOG);
    struct inbox inbox;
    inbox_open_session(&inbox, world, 1, queue, RECEIVE_AND_DELETE, NULL, 10);
    fill(world, queue, 1, (struct letter_form){.serial = 1, .session = "new"});
    world_run_for(world, 2 * SECOND_MS);
    assert_serials(&inbox.taken, "1");
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_slow_move_outlives_its_leader_and_can_be_cancelled(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address source = story_create(world, ENTITY_QUEUE, "source", standard_settings());
    struct address target = story_create(world, ENTITY_QUEUE, "target", standard_settings());
    fill(world, source, 200, (struct letter_form){.serial = 1});
    uint32_t leader = world_await_leader(world, source.entity), survivor = other_node(leader, 0);
    struct sweep_order order = {7, SWEEP_MOVE, selection_of(EVERY_STATE), .rate = 10};
    tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(world, survivor)), target.entity));
    story_sweep(world, leader, source, 7, &order, false);
    world_run_for(world, 2 * SECOND_MS);
    assert_in_range(story_sweep(world, survivor, source, 7, &order, false).count, 18, 22);

    world_crash(world, leader, CRASH_KILL);
    world_run_for(world, 8 * SECOND_MS);
    assert_int_equal(story_sweep(world, survivor, source, 7, NULL, true).stage, SWEEP_CANCELLED);
    world_run_for(world, 5 * SECOND_MS);
    struct sweep_progress progress = story_sweep(world, survivor, source, 7, NULL, false);
    assert_in_range(progress.count, 70, 103);
    assert_int_equal(client_counts(world, survivor, target.entity).active, progress.count);
    assert_int_equal(client_counts(world, survivor, source.entity).active, 200 - progress.count);
    scenario_end(world);
}

static void a_move_stops_at_a_full_target_and_loses_nothing(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address source = story_create(world, ENTITY_QUEUE, "source", standard_settings());
    struct address target = story_create(world, ENTITY_QUEUE, "target", settings_with(SETTING_MAX_SIZE_MB, 1));
    fill(world, source, 4000, (struct letter_form){.serial = 1, .size = 500});
    struct sweep_order order = {1, SWEEP_MOVE, .selection = selection_of(EVERY_STATE)};
    tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(world, 1)), target.entity));
    story_sweep(world, 1, source, 1, &order, false);
    world_run_for(world, 10 * SECOND_MS);
    struct sweep_progress progress = story_sweep(world, 1, source, 1, NULL, false);
    assert_int_equal(progress.stage, SWEEP_FAILED);
    assert_int_equal(progress.refusal, RB_QUOTA);
    assert_in_range(progress.count, 1500, 2000);
    assert_true(progress.examined < 4000);
    assert_int_equal(client_counts(world, 1, target.entity).active, progress.count);
    assert_int_equal(client_counts(world, 1, source.entity).active, 4000 - progress.count);
    scenario_end(world);
}

static void a_redriven_message_that_dies_again_is_no_duplicate(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address errors =
        story_create(world, ENTITY_QUEUE, "errors", settings_with(SETTING_DUPLICATE_DETECTION, true));
    struct settings settings = standard_settings();
    settings_set_text(&settings, SETTING_FORWARD_DEAD_LETTERS_TO, bytes_of_text("errors"));
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", settings);
    fill(world, queue, 1, (struct letter_form){.serial = 1, .id = "same"});
    for (uint64_t round = 1; round <= 2; round++) {
        scenario_settle(world, 1, queue.entity, 1, SETTLE_DEAD_LETTER);
        world_run_for(world, SECOND_MS);
        assert_letters(world, 1, errors, "1");
        struct sweep_order order = {round, SWEEP_MOVE, .selection = selection_of(EVERY_STATE)};
        tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(world, 1)), queue.entity));
        story_sweep(world, 1, errors, round, &order, false);
        world_run_for(world, SECOND_MS);
    }
    scenario_end(world);
}

static void a_move_to_its_own_partitioned_topic_takes_each_message_once(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address topic = story_create(world, ENTITY_TOPIC, "topic", settings_with(SETTING_PARTITIONS, 16));
    struct address swept = story_subscribe(world, topic, "swept", standard_settings());
    struct address witness = story_subscribe(world, topic, "witness", standard_settings());
    for (size_t i = 0; i < 16; i++)
        fill(world, topic, 16, (struct letter_form){.serial = 1 + 16 * i});
    struct sweep_order order = {1, SWEEP_MOVE, .selection = selection_of(EVERY_STATE)};
    tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(world, 1)), topic.entity));
    story_sweep(world, 1, swept, 1, &order, false);
    world_run_for(world, 5 * SECOND_MS);
    struct messages messages = client_browse(world, 1, witness);
    assert_int_equal(messages.count, 2 * 256);
    messages_free(&messages);
    scenario_end(world);
}

static void a_redrive_is_no_duplicate_where_it_is_forwarded_to(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", settings_with(SETTING_DUPLICATE_DETECTION, true));
    struct address topic = story_create(world, ENTITY_TOPIC, "topic", standard_settings());
    story_subscribe(world, topic, "subscription", settings_forwarding("queue"));
    fill(world, topic, 2, (struct letter_form){.serial = 1, .id = "same"});
    scenario_settle(world, 1, queue.entity, 1, SETTLE_DEAD_LETTER);
    struct sweep_order order = {1, SWEEP_MOVE, .selection = selection_of(EVERY_STATE)};
    tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(world, 1)), topic.entity));
    story_sweep(world, 1, queue, 1, &order, false);
    world_run_for(world, SECOND_MS);
    assert_letters(world, 1, dead_letters(queue.entity), "");
    assert_letters(world, 1, queue, "1");
    scenario_end(world);
}

enum { HEAVY_MESSAGES = 90, HEAVY_KIB = 200 };

static uint64_t work_ns(struct world *world)
{
    struct meter *meter = gateway_meter(world_gateway(world, 1), world->namespace_id);
    meter_tally(meter);
    return meter->counts.work_ns;
}

/* What it changes would fit into one step many times over, and cost next to nothing. */
static void assert_pays_for_reading(struct world *world, struct address queue, const struct sweep_order *order)
{
    uint64_t before_ns = work_ns(world);
    assert_in_range(story_sweep(world, 1, queue, order->id, order, false).examined, 1, HEAVY_MESSAGES - 1);
    world_run_for(world, 5 * SECOND_MS);
    struct sweep_progress progress = story_sweep(world, 1, queue, order->id, NULL, false);
    assert_int_equal(progress.stage, SWEEP_DONE);
    assert_int_equal(progress.examined, HEAVY_MESSAGES);
    assert_true(work_ns(world) - before_ns >= HEAVY_MESSAGES * HEAVY_KIB * PRICE_CHANGE_NS);
}

static void a_sweep_pays_for_the_bodies_that_it_reads_and_takes_several_steps(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", standard_settings());
    struct address target = story_create(world, ENTITY_QUEUE, "target", settings_with(SETTING_PARTITIONS, 2));
    for (uint64_t serial = 1; serial <= HEAVY_MESSAGES; serial++)
        fill(world, queue, 1, (struct letter_form){.serial = serial, .size = HEAVY_KIB * KIB});
    world_run_for(world, SECOND_MS);

    struct message_selection all = selection_of(EVERY_STATE);
    struct sweep_order searching = {1, SWEEP_PURGE, .selection = all}, filtering = {2, SWEEP_PURGE, .selection = all};
    struct sweep_order back = {3, SWEEP_MOVE, .selection = all}, away = {4, SWEEP_MOVE, .selection = all};
    searching.selection.contains = bytes_of_text("in none of them");
    filtering.selection.filter = bytes_of_text("n = 0");
    tools_aim(&away, catalog_entity(gateway_catalog(world_gateway(world, 1)), target.entity));
    assert_pays_for_reading(world, queue, &searching);
    assert_pays_for_reading(world, queue, &filtering);
    assert_pays_for_reading(world, queue, &back);
    assert_pays_for_reading(world, queue, &away);
    scenario_end(world);
}

static void a_session_waits_for_its_retry_and_others_do_not(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct settings settings = settings_with(SETTING_REQUIRES_SESSION, true);
    settings.values[SETTING_RETRY_DELAY] = SECOND_MS;
    settings.values[SETTING_RETRY_FACTOR] = 3;
    settings.values[SETTING_MAX_RETRY_DELAY] = 5 * SECOND_MS;
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", settings);
    fill(world, queue, 2, (struct letter_form){.serial = 1, .session = "a"});
    struct inbox inbox, other;
    inbox_open_session(&inbox, world, 1, queue, RECEIVE_PEEK_LOCK, NULL, 1);
    const uint64_t delays_ms[] = {SECOND_MS, 3 * SECOND_MS, 5 * SECOND_MS};
    for (size_t i = 0; i < ARRAY_LENGTH(delays_ms); i++) {
        assert_true(inbox_await(&inbox, i + 1, 400));
        assert_int_equal(client_settle(world, 1, queue, SETTLE_ABANDON, inbox.taken.list[i].token), RB_OK);
        receiver_set_credit(inbox_receiver(&inbox), 1);
        assert_false(inbox_await(&inbox, i + 2, delays_ms[i] - 200));
    }
    assert_serials(&inbox.taken, "1 1 1");
    inbox_close(&inbox);

    fill(world, queue, 1, (struct letter_form){.serial = 3, .session = "b"});
    inbox_open_session(&other, world, 1, queue, RECEIVE_PEEK_LOCK, NULL, 5);
    inbox_open_session(&inbox, world, 1, queue, RECEIVE_PEEK_LOCK, NULL, 5);
    world_run_for(world, SECOND_MS);
    assert_serials(&other.taken, "3");
    assert_serials(&inbox.taken, "1 2");
    inbox_close(&other);
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_waiting_message_expires_on_time(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct settings settings = settings_with(SETTING_RETRY_DELAY, 60 * SECOND_MS);
    settings.values[SETTING_DEAD_LETTER_EXPIRED] = true;
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", settings);
    fill(world, queue, 1, (struct letter_form){.serial = 1, .time_to_live_ms = 5 * SECOND_MS});
    scenario_settle(world, 1, queue.entity, 1, SETTLE_ABANDON);
    world_run_for(world, 6 * SECOND_MS);
    assert_letters(world, 1, dead_letters(queue.entity), "1");
    world_run_for(world, 60 * SECOND_MS);
    assert_letters(world, 1, queue, "");
    scenario_end(world);
}

struct tailing {
    struct tail_call call;
    bool done;
    struct messages seen;
};

static void on_tailed(struct call *call, const struct error *failure)
{
    assert_null(failure);
    ((struct tailing *)call)->done = true;
}

static void on_arrival(struct browse_call *call, const struct sighting *sighting)
{
    messages_add(&((struct tailing *)call)->seen, &sighting->message);
}

static void tail(struct world *world, struct address address, struct tailing *tailing, const char *expected,
                 bool missed)
{
    struct message_selection selection = selection_of(EVERY_STATE);
    tailing->call.browse = (struct browse_call){.call.done = on_tailed, .found = on_arrival};
    tailing->done = false;
    tools_tail(world_gateway(world, 1), address, &selection, 2, &tailing->call);
    world_run_for(world, 200);
    assert_true(tailing->done);
    assert_serials(&tailing->seen, expected);
    assert_int_equal(tailing->call.missed, missed);
    messages_free(&tailing->seen);
}

static void a_tail_sees_what_is_consumed_and_admits_what_it_missed(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", standard_settings());
    struct tailing tailing = {0};
    fill(world, queue, 1, (struct letter_form){.serial = 1});
    tail(world, queue, &tailing, "", false);
    fill(world, queue, 1, (struct letter_form){.serial = 2});
    scenario_settle(world, 1, queue.entity, 2, SETTLE_COMPLETE);
    tail(world, queue, &tailing, "2", false);
    fill(world, queue, 2050, (struct letter_form){.serial = 10});
    tail(world, queue, &tailing, "12 13", true);
    world_run_for(world, 31 * SECOND_MS);
    tail(world, queue, &tailing, "", true);
    scenario_end(world);
}

static void a_tail_keeps_one_copy_of_a_message_that_could_not_be_moved(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue = story_create(world, ENTITY_QUEUE, "queue", standard_settings());
    struct address target = story_create(world, ENTITY_QUEUE, "target", settings_with(SETTING_REQUIRES_SESSION, true));
    struct sweep_order order = {1,
                                SWEEP_MOVE,
                                selection_of(EVERY_STATE),
                                .target_name = bytes_of_text("target"),
                                .target = (uint32_t)target.entity,
                                .target_partitions = 1};
    struct tailing tailing = {0};
    struct safe safe;
    tail(world, queue, &tailing, "", false);
    fill(world, queue, 1, (struct letter_form){.serial = 1});
    story_sweep(world, 1, queue, 1, &order, false);
    world_run_for(world, SECOND_MS);
    assert_int_equal(story_sweep(world, 1, queue, 1, NULL, false).refused, 1);
    safe_init(&safe);
    assert_int_equal(safe_create(&safe, world), RB_OK);
    safe_free(&safe);
    world_run_for(world, 31 * SECOND_MS);
    assert_letters(world, 1, queue, "1");
    scenario_end(world);
}

static void put_label_rule(struct buffer *rules, const char *name, const char *label)
{
    struct rule rule = {.name = bytes_of_text(name), .filter = FILTER_CORRELATION};
    rule.fields[CORRELATION_LABEL] = bytes_of_text(label);
    rule.has_action = true; /* so that each rule that matches makes a copy */
    rule.action.text = bytes_of_text("SET seen = 1");
    rule_write(rules, &rule);
}

static void every_message_meets_the_old_rules_or_the_new(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address topic = story_create(world, ENTITY_TOPIC, "topic", standard_settings());
    struct address subscription = story_subscribe(world, topic, "subscription", standard_settings());
    uint64_t sent = 0;
    for (int round = 0; round < 6; round++) {
        struct buffer rules = {0};
        struct operation replace = {0};
        put_label_rule(&rules, "other", "other");
        put_label_rule(&rules, round % 2 == 0 ? "even" : "odd", "wanted");
        manage_replace_rules(world_gateway(world, 2), topic.entity, subscription.subscription, buffer_bytes(&rules),
                             operation_call(&replace));
        buffer_free(&rules);
        while (call_is_running(&replace.call))
            fill(world, topic, 1, (struct letter_form){.serial = ++sent, .subject = "wanted"});
        assert_int_equal(replace.outcome.code, RB_OK);
    }
    fill(world, topic, 1, (struct letter_form){.serial = 999, .subject = "unwanted"});
    fill(world, topic, 1, (struct letter_form){.serial = ++sent, .subject = "other"});
    assert_int_equal(client_counts_at(world, 1, subscription).active, sent);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_purge_hides_all_at_once_and_spares_what_comes_next),
        cmocka_unit_test(no_purged_session_is_handed_out),
        cmocka_unit_test(a_slow_move_outlives_its_leader_and_can_be_cancelled),
        cmocka_unit_test(a_move_stops_at_a_full_target_and_loses_nothing),
        cmocka_unit_test(a_redriven_message_that_dies_again_is_no_duplicate),
        cmocka_unit_test(a_move_to_its_own_partitioned_topic_takes_each_message_once),
        cmocka_unit_test(a_redrive_is_no_duplicate_where_it_is_forwarded_to),
        cmocka_unit_test(a_sweep_pays_for_the_bodies_that_it_reads_and_takes_several_steps),
        cmocka_unit_test(a_session_waits_for_its_retry_and_others_do_not),
        cmocka_unit_test(a_waiting_message_expires_on_time),
        cmocka_unit_test(a_tail_sees_what_is_consumed_and_admits_what_it_missed),
        cmocka_unit_test(a_tail_keeps_one_copy_of_a_message_that_could_not_be_moved),
        cmocka_unit_test(every_message_meets_the_old_rules_or_the_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
