/* Paired namespaces in two regions. */
#include "broker/gateway/transaction.h"
#include "broker/geo/syphon.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/bulks.h"
#include "tests/simulator/regions.h"
#include "tests/simulator/stories.h"

enum { DISTANCE_MS = 25, LAG_CAP_MS = 10000 };

struct regions {
    struct world *a, *b;
};

/* The second cluster has used some ids, so that no entity has the same one in both. */
static struct regions begin(uint32_t secondary_nodes)
{
    struct world *a = scenario_begin((struct world_options){.limits.cache_bytes = 256 * KIB});
    struct world *b =
        world_new((struct world_options){.seed = 2, .node_count = secondary_nodes, .verbose = a->timeline.verbose});
    regions_join(a, b, DISTANCE_MS);
    assert_true(client_open_cluster(b));
    struct operation operation = {0};
    start_delete(b, 1, scenario_queue(b, "earlier"), &operation);
    assert_int_equal(operation_await(b, &operation), RB_OK);
    return (struct regions){a, b};
}

static void pair(struct regions regions, enum geo_mode mode)
{
    assert_int_equal(regions_pair(regions.a, regions.b, mode, LAG_CAP_MS), RB_OK);
    assert_true(region_await_in_sync(regions.a));
}

static void end(struct regions regions)
{
    assert_string_equal(regions.a->timeline.violation, "");
    regions_free(regions.a, regions.b);
}

static void end_equal(struct regions regions)
{
    assert_true(region_await_in_sync(regions.a));
    audit_rest(regions.a);
    audit_rest(regions.b);
    regions_compare(regions.a, regions.b);
    end(regions);
}

static struct address named(struct world *world, const char *path)
{
    struct address address;
    struct error error;
    assert_int_equal(
        gateway_resolve(world_gateway(world, 1), world->namespace_id, bytes_of_text(path), &address, &error), RB_OK);
    return address;
}

static enum status send_to(struct world *world, const char *name, uint64_t serial)
{
    return send_letter(world, 1, named(world, name), (struct letter_form){.serial = serial});
}

static void assert_holds(struct world *world, const char *path, const char *serials)
{
    assert_letters(world, 1, named(world, path), serials);
}

static void crash_all(struct world *world)
{
    for (uint32_t node = 1; node <= world->node_count; node++)
        world_crash(world, node, CRASH_POWER_CUT);
}

static void a_full_namespace_is_copied_and_then_shipped(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    uint64_t queue = scenario_queue(regions.a, "orders");
    struct address topic = story_create(regions.a, ENTITY_TOPIC, "events", settings_with(SETTING_PARTITIONS, 3));
    story_subscribe(regions.a, topic, "audit", settings_forwarding("orders"));
    scenario_fill(regions.a, 1, queue, 0, 200, 1000);
    pair(regions, GEO_SYNC);
    scenario_fill(regions.a, 2, queue, 200, 10, 1000);
    struct messages messages = client_browse(regions.b, 1, named(regions.b, "orders"));
    assert_filled(&messages, 210, 1000);
    messages_free(&messages);
    assert_int_equal(send_to(regions.b, "events", 1), RB_OK);
    end_equal(regions);
}

static void a_migration_goes_on_in_the_other_region(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_SYNC);
    story_adopt(regions.a, 1, named(regions.a, "orders"), (struct letter_form){.serial = 1}, 7, VISIBLE_ACTIVE);
    assert_true(region_promote(regions.b));
    story_adopt(regions.b, 1, named(regions.b, "orders"), (struct letter_form){.serial = 1}, 7, VISIBLE_ACTIVE);
    assert_holds(regions.b, "orders", "1");
    end(regions);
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
    struct regions regions = begin(3);
    uint64_t queue = scenario_queue(regions.a, "orders");
    scenario_fill(regions.a, 1, queue, 0, 300, 8000);
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_SYNC, LAG_CAP_MS), RB_OK);
    assert_true(world_run_until(regions.a, 10 * SECOND_MS, has_copied_something, regions.a));
    regions_cut(regions.a, true);
    scenario_fill(regions.a, 1, queue, 300, 5, 8000);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_NOT_ALLOWED);
    assert_true(world_move_leader(regions.a, queue, other_node(world_leader(regions.a, queue), 0)));
    regions_cut(regions.a, false);
    end_equal(regions);
}

static void a_secondary_with_entities_is_refused_and_a_paired_one_passes_changes_on(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    struct operation operation = {0};
    uint64_t own = scenario_queue(regions.b, "own");
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_SYNC, LAG_CAP_MS), RB_EXISTS);
    start_delete(regions.b, 1, own, &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_OK);
    pair(regions, GEO_SYNC);
    struct address topic = story_create(regions.b, ENTITY_TOPIC, "events", standard_settings());
    story_subscribe(regions.b, topic, "audit", standard_settings());
    assert_int_equal(send_to(regions.b, "events", 1), RB_OK);
    assert_holds(regions.a, "events/Subscriptions/audit", "1");
    start_inspect(regions.b, 1, topic.entity, &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_OK);
    assert_int_equal(operation.inspect.leaders[0], world_leader(regions.b, topic.entity));
    operation = (struct operation){0};
    start_create_queue(regions.b, 1, "events", NULL, &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_EXISTS);
    start_delete(regions.b, 1, scenario_queue(regions.b, "brief"), &operation);
    assert_int_equal(operation_await(regions.b, &operation), RB_OK);
    assert_int_equal(client_find(regions.a, 1, "brief") + client_find(regions.b, 1, "brief"), 0);
    end_equal(regions);
}

static void sync_mode_adds_one_round_trip_and_acknowledges_nothing_alone(void **state)
{
    (void)state;
    struct regions regions = begin(3);
    pair(regions, GEO_SYNC);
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
    end_equal(regions);
}

static void async_mode_stops_at_its_cap(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    world_run_for(regions.a, LAG_CAP_MS - SECOND_MS);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_false(region_inquire(regions.a, false).in_sync);
    world_run_for(regions.a, 2 * SECOND_MS);
    assert_int_equal(send_to(regions.a, "orders", 3), RB_BUSY);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_int_equal(send_to(regions.a, "orders", 4), RB_OK);
    pair(regions, GEO_SYNC);
    end_equal(regions);
}

static void a_planned_promotion_keeps_locks_and_receivers(void **state)
{
    (void)state;
    struct regions regions = begin(3);
    struct address queue = story_create(regions.a, ENTITY_QUEUE, "orders", settings_with(SETTING_PARTITIONS, 2));
    struct inbox inbox;
    pair(regions, GEO_ASYNC);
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
        client_settle(regions.b, 1, named(regions.b, "orders"), SETTLE_COMPLETE, inbox.taken.list[1].token), RB_OK);
    story_create(regions.b, ENTITY_QUEUE, "later", settings_forwarding("orders"));
    assert_int_equal(send_to(regions.b, "later", 3), RB_OK);
    assert_true(inbox_await(&inbox, 3, SECOND_MS));

    assert_true(region_promote(regions.a));
    assert_int_equal(send_to(regions.a, "later", 4), RB_OK);
    assert_true(inbox_await(&inbox, 4, SECOND_MS));
    inbox_close(&inbox);
    end_equal(regions);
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

static void senders_that_outrun_the_link_are_slowed_for_a_copy_and_for_a_promotion(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    struct flood flood = {.operation.finished = flood_on, regions.a, scenario_queue(regions.a, "orders"), 10};
    regions.a->wire.far_bytes_per_ms = 100;
    scenario_fill(regions.a, 1, flood.queue, 0, flood.count, 2000);
    assert_int_equal(regions_pair(regions.a, regions.b, GEO_ASYNC, LAG_CAP_MS_STANDARD), RB_OK);
    flood.sent_ms = regions.a->timeline.now_ms;
    flood_on(&flood.operation);
    regions_cut(regions.a, true);
    world_run_for(regions.a, 2 * SECOND_MS);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    world_run_for(regions.a, 4 * SECOND_MS);
    assert_false(region_inquire(regions.a, false).in_sync);

    assert_true(region_promote(regions.b));
    flood.is_ending = true;
    assert_int_equal(operation_await(regions.a, &flood.operation), RB_OK);
    assert_in_range(flood.longest_wait_ms, 0, 2 * SECOND_MS);
    assert_int_equal(client_counts(regions.b, 1, named(regions.b, "orders").entity).active, flood.count);
    end(regions);
}

static void a_sweep_and_a_back_off_go_on_after_a_promotion(void **state)
{
    (void)state;
    struct regions regions = begin(3);
    story_create(regions.a, ENTITY_QUEUE, "source", settings_with(SETTING_RETRY_DELAY, 20 * SECOND_MS));
    pair(regions, GEO_SYNC);
    struct address target = story_create(regions.a, ENTITY_QUEUE, "target", standard_settings());
    for (uint64_t serial = 1; serial <= 5; serial++)
        assert_int_equal(send_to(regions.a, "source", serial), RB_OK);
    scenario_settle(regions.a, 1, named(regions.a, "source").entity, 1, SETTLE_ABANDON);

    /* Given at the secondary, which has other ids. */
    struct sweep_order order = {1, SWEEP_MOVE, selection_of(1U << BROWSE_ACTIVE), .rate = 1};
    tools_aim(&order, catalog_entity(gateway_catalog(world_gateway(regions.b, 1)), named(regions.b, "target").entity));
    story_sweep(regions.b, 1, named(regions.b, "source"), 1, &order, false);
    assert_true(region_promote(regions.b));
    assert_int_equal(story_sweep(regions.b, 1, named(regions.b, "source"), 1, NULL, false).stage, SWEEP_RUNNING);
    world_run_for(regions.b, 6 * SECOND_MS);
    assert_letters(regions.a, 1, target, "2 3 4 5");
    assert_holds(regions.b, "source", "1");

    order = (struct sweep_order){2, SWEEP_PURGE, .selection = selection_of(EVERY_STATE)};
    assert_int_equal(story_sweep(regions.b, 1, named(regions.b, "target"), 2, &order, false).count, 4);
    end_equal(regions);
}

static bool has_yielded(void *world)
{
    return !pairing_is_primary(region_pairing(world));
}

static bool is_primary(void *world)
{
    return !has_yielded(world);
}

static void a_forced_promotion_overtakes_a_planned_one(void **state)
{
    (void)state;
    for (int heard = 0; heard <= 1; heard++) {
        struct regions regions = begin(1);
        scenario_queue(regions.a, "orders");
        pair(regions, GEO_SYNC);
        assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
        region_inquire(regions.b, true);
        assert_true(heard ? world_run_until(regions.a, SECOND_MS, is_primary, regions.b)
                          : world_run_until(regions.a, SECOND_MS, has_yielded, regions.a));
        regions_cut(regions.a, true);
        assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
        assert_int_equal(send_to(regions.b, "orders", 2), RB_OK);
        regions_cut(regions.a, false);
        assert_true(region_await_in_sync(regions.b));
        assert_holds(regions.a, "orders", "1 2");
        end_equal(regions);
    }
}

static void assert_marked(struct world *world, const char *path, size_t index, const char *property, const char *text)
{
    struct messages messages = client_browse(world, 1, named(world, path));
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
        bulks_upload(world_gateway(world, 1), named(world, name), NULL, NULL, buffer_bytes(&letter));
    gateway_send(world_gateway(world, 1), named(world, name), &message, 1, operation_call(&operation));
    bulk_release(message.bulk);
    assert_int_equal(operation_await(world, &operation), RB_OK);
    buffer_free(&letter);
}

static void the_syphon_brings_the_tail_once_and_sets_aside_what_has_no_place(void **state)
{
    (void)state;
    struct regions regions = begin(3);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    story_subscribe(regions.a, story_create(regions.a, ENTITY_TOPIC, "events", standard_settings()), "audit",
                    standard_settings());
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    pair(regions, GEO_ASYNC);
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
    end_equal(regions);
}

/* In sync mode a cut leaves a forwarded message both in its source's outbox and in its target. */
static void a_transfer_that_was_taken_is_recovered_once_also_by_a_former_mirror(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    pair(regions, GEO_SYNC);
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
    end_equal(regions);
}

/* Completes the first message of "in", and sends one with that serial to "out". */
static void process(struct world *world, uint64_t serial)
{
    struct inbox inbox;
    struct buffer letter = {0};
    struct operation operation = {0};
    struct error error;
    inbox_open(&inbox, world, 1, named(world, "in"), RECEIVE_PEEK_LOCK, 1);
    assert_true(inbox_await(&inbox, 1, SECOND_MS));
    letter_encode(&letter, &(struct letter_form){.serial = serial});
    struct transaction *transaction = transaction_begin(world_gateway(world, 1));
    transaction_settle(transaction, named(world, "in"), SETTLE_COMPLETE, &inbox.taken.list[0].token, 1,
                       (struct bytes){0}, &error);
    transaction_send(transaction, named(world, "out"), NULL,
                     &(struct incoming_message){.encoded = buffer_bytes(&letter)}, 1, &error);
    transaction_commit(transaction, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
    inbox_close(&inbox);
    buffer_free(&letter);
}

static void the_output_of_a_redelivered_input_is_set_aside(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "in");
    scenario_queue(regions.a, "out");
    pair(regions, GEO_ASYNC);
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
    end_equal(regions);
}

/* Found by jepsen/. At the lag cap the target takes a transfer and does not say so, which leaves it in the outbox too.
 */
static void a_former_mirror_syphons_a_forwarded_message_once(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    pair(regions, GEO_ASYNC);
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
    end_equal(regions);
}

static bool is_fenced(void *world)
{
    return region_pairing(world) != NULL && region_pairing(world)->tail != TAIL_NONE;
}

static void a_primary_that_restarts_asks_first_and_is_fenced(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_ASYNC);
    crash_all(regions.a);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_SUSPEND), RB_OK);
    world_heal(regions.a);
    assert_int_not_equal(send_to(regions.a, "orders", 1), RB_OK);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, is_fenced, regions.a));
    assert_int_equal(send_to(regions.a, "orders", 2), RB_BUSY);
    assert_int_equal(region_steer(regions.b, ORDER_RESUME), RB_OK);
    assert_true(region_await_in_sync(regions.b));
    assert_int_equal(send_to(regions.a, "orders", 3), RB_OK);
    assert_holds(regions.b, "orders", "3");
    end_equal(regions);
}

/* Found by jepsen/: the old primary's nodes spun within one turn, and never heard from their disks again. */
static void a_fenced_partition_that_has_fallen_asleep_is_syphoned(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    regions_cut(regions.a, false);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, is_fenced, regions.a));
    regions_cut(regions.a, true);
    world_run_for(regions.a, 5 * SECOND_MS);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1");
    end_equal(regions);
}

static void of_two_forced_sides_one_wins_and_the_other_is_syphoned(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_SYNC);
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    region_inquire(regions.b, true);
    assert_true(world_run_until(regions.a, SECOND_MS, has_yielded, regions.a));
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 3), RB_OK);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_true(is_primary(regions.a) != is_primary(regions.b));
    assert_holds(regions.a, "orders", is_primary(regions.a) ? "1 2 3" : "1 3 2");
    end_equal(regions);
}

/* Its positions run far beyond those that the other side uses in the era of which it has only heard. */
static void a_fenced_side_that_is_forced_back_loses_nothing_of_the_other(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_ASYNC);
    regions_cut(regions.a, true);
    for (int i = 0; i < 20; i++)
        assert_holds(regions.a, "orders", "");
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_SUSPEND), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 1), RB_OK);
    regions_cut(regions.a, false);
    assert_true(world_run_until(regions.a, 5 * SECOND_MS, is_fenced, regions.a));
    world_run_for(regions.a, SECOND_MS);
    assert_int_equal(region_steer(regions.a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    assert_holds(regions.a, "orders", "1");
    end_equal(regions);
}

static void a_fresh_copy_replaces_the_old_one_only_when_it_is_complete(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    uint64_t queue = scenario_queue(regions.a, "orders");
    scenario_fill(regions.a, 1, queue, 0, 3, 8000);
    pair(regions, GEO_SYNC);
    assert_int_equal(region_steer(regions.a, ORDER_SUSPEND), RB_OK);
    scenario_fill(regions.a, 1, queue, 3, 200, 8000);
    assert_int_equal(region_steer(regions.a, ORDER_RESUME), RB_OK);
    world_run_for(regions.a, 300);
    assert_true(pairing_is_staging(region_pairing(regions.b)));
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_int_equal(client_counts(regions.b, 1, named(regions.b, "orders").entity).active, 3);
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_int_equal(client_counts(regions.b, 1, named(regions.b, "orders").entity).active, 203);
    end_equal(regions);
}

static void metadata_mode_copies_no_message_and_syphons_them_all(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    assert_int_equal(send_to(regions.a, "orders", 1), RB_OK);
    pair(regions, GEO_METADATA);
    assert_int_equal(send_to(regions.b, "orders", 2), RB_OK);
    regions_cut(regions.a, true);
    world_run_for(regions.a, 2 * LAG_CAP_MS);
    assert_int_equal(send_to(regions.a, "orders", 3), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_holds(regions.b, "orders", "");
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.b));
    assert_holds(regions.b, "orders", "1 2 3");
    pair((struct regions){regions.b, regions.a}, GEO_SYNC);
    end_equal(regions);
}

/* The primary's holds a journal and trails, and the secondary's a pairing whose messages are not its own. */
static void a_backup_of_either_side_restores_as_an_unpaired_namespace(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("orders"));
    pair(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "front", 1), RB_OK);
    assert_true(region_promote(regions.b));
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.b, "front", 2), RB_OK);
    for (int is_primary = 0; is_primary <= 1; is_primary++) {
        struct safe safe;
        safe_init(&safe);
        assert_int_equal(safe_create(&safe, is_primary ? regions.b : regions.a), RB_OK);
        struct world *world = world_after(regions.a, 1);
        assert_int_equal(safe_restore(&safe, world, (struct selection){0}), RB_OK);
        assert_null(region_pairing(world));
        if (is_primary) {
            assert_int_equal(send_to(world, "front", 3), RB_OK);
            world_run_for(world, SECOND_MS);
            assert_holds(world, "orders", "1 2 3");
        } else {
            assert_int_equal(client_find(world, 1, "orders"), 0);
        }
        safe_free(&safe);
        scenario_end(world);
    }
    end(regions);
}

static void create_relay(struct world *world, const char *name)
{
    struct settings settings;
    settings_init(&settings);
    settings.values[SETTING_REQUIRES_CLIENT_AUTHORIZATION] = false;
    struct operation creation = {0};
    manage_create_entity(world_gateway(world, 1), world->namespace_id, ENTITY_RELAY, bytes_of_text(name), &settings,
                         NULL, operation_call(&creation));
    assert_int_equal(operation_await(world, &creation), RB_OK);
}

static void relays_follow_a_pairing_and_outlast_a_promotion(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    create_relay(regions.a, "before");
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_SYNC);
    create_relay(regions.a, "after");
    create_relay(regions.b, "asked-of-the-secondary");
    assert_true(region_promote(regions.b));
    static const char *const names[] = {"before", "after", "asked-of-the-secondary"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        const struct catalog *catalog = gateway_catalog(world_gateway(regions.b, 1));
        const struct entity *relay =
            catalog_find_entity(catalog_namespace(catalog, regions.b->namespace_id), bytes_of_text(names[i]));
        assert_non_null(relay);
        assert_ptr_equal(catalog_entity(catalog, relay->id), relay);
        assert_int_equal(relay->kind, ENTITY_RELAY);
        assert_false(relay->settings.values[SETTING_REQUIRES_CLIENT_AUTHORIZATION]);
    }
    assert_int_equal(send_to(regions.b, "orders", 1), RB_OK);
    assert_holds(regions.b, "orders", "1");
    end_equal((struct regions){regions.b, regions.a});
}

static bool are_unpaired(void *regions)
{
    return region_pairing(((struct regions *)regions)->a) == NULL &&
           region_pairing(((struct regions *)regions)->b) == NULL;
}

static void unpairing_from_either_side_deletes_the_copy(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    for (uint64_t round = 1; round <= 2; round++) {
        pair(regions, GEO_SYNC);
        assert_int_equal(send_to(regions.b, "orders", round), RB_OK);
        assert_int_equal(region_steer(round == 1 ? regions.a : regions.b, ORDER_UNPAIR), RB_OK);
        assert_true(world_run_until(regions.a, 5 * SECOND_MS, are_unpaired, &regions));
        assert_int_equal(client_find(regions.b, 1, "orders"), 0);
    }
    assert_holds(regions.a, "orders", "1 2");
    world_run_for(regions.a, 15 * SECOND_MS);
    assert_null(gateway_catalog(world_gateway(regions.a, 1))->partners[1].cluster);
    audit_emptiness(regions.b);
    end(regions);
}

static void unpairing_by_force_keeps_both_copies(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "orders");
    pair(regions, GEO_SYNC);
    assert_int_equal(send_to(regions.b, "orders", 1), RB_OK);
    regions_cut(regions.a, true);
    assert_int_equal(region_steer(regions.a, ORDER_UNPAIR_BY_FORCE), RB_OK);
    assert_int_equal(region_steer(regions.b, ORDER_UNPAIR_BY_FORCE), RB_OK);
    assert_int_equal(send_to(regions.a, "orders", 2), RB_OK);
    assert_int_equal(send_to(regions.b, "orders", 3), RB_OK);
    assert_holds(regions.a, "orders", "1 2");
    assert_holds(regions.b, "orders", "1 3");
    end(regions);
}

static void assert_restores(struct world *source, const char *serials)
{
    struct safe safe;
    safe_init(&safe);
    if (safe_create(&safe, source) != RB_OK)
        fail_msg("%s", safe.error.text);
    struct world *world = world_after(source, 1);
    assert_int_equal(safe_restore(&safe, world, (struct selection){0}), RB_OK);
    assert_holds(world, "q", serials);
    safe_free(&safe);
    scenario_end(world);
}

static void backups_take_a_journal_and_entities_that_were_made_elsewhere(void **state)
{
    (void)state;
    struct regions regions = begin(1);
    scenario_queue(regions.a, "q");
    story_create(regions.a, ENTITY_QUEUE, "front", settings_forwarding("q"));
    pair(regions, GEO_ASYNC);
    assert_int_equal(send_to(regions.a, "front", 1), RB_OK);
    assert_true(region_await_in_sync(regions.a));
    regions_cut(regions.a, true);
    assert_int_equal(send_to(regions.a, "q", 2), RB_OK);
    assert_restores(regions.a, "1 2");
    regions_cut(regions.a, false);
    assert_true(region_await_in_sync(regions.a));
    assert_true(region_promote(regions.b));
    assert_restores(regions.b, "1 2");
    end(regions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_namespace_is_copied_and_then_shipped),
        cmocka_unit_test(a_migration_goes_on_in_the_other_region),
        cmocka_unit_test(a_copy_goes_on_after_a_break_and_after_an_election),
        cmocka_unit_test(a_secondary_with_entities_is_refused_and_a_paired_one_passes_changes_on),
        cmocka_unit_test(sync_mode_adds_one_round_trip_and_acknowledges_nothing_alone),
        cmocka_unit_test(async_mode_stops_at_its_cap),
        cmocka_unit_test(a_planned_promotion_keeps_locks_and_receivers),
        cmocka_unit_test(senders_that_outrun_the_link_are_slowed_for_a_copy_and_for_a_promotion),
        cmocka_unit_test(a_sweep_and_a_back_off_go_on_after_a_promotion),
        cmocka_unit_test(a_forced_promotion_overtakes_a_planned_one),
        cmocka_unit_test(the_syphon_brings_the_tail_once_and_sets_aside_what_has_no_place),
        cmocka_unit_test(a_transfer_that_was_taken_is_recovered_once_also_by_a_former_mirror),
        cmocka_unit_test(the_output_of_a_redelivered_input_is_set_aside),
        cmocka_unit_test(a_former_mirror_syphons_a_forwarded_message_once),
        cmocka_unit_test(a_primary_that_restarts_asks_first_and_is_fenced),
        cmocka_unit_test(a_fenced_partition_that_has_fallen_asleep_is_syphoned),
        cmocka_unit_test(of_two_forced_sides_one_wins_and_the_other_is_syphoned),
        cmocka_unit_test(a_fenced_side_that_is_forced_back_loses_nothing_of_the_other),
        cmocka_unit_test(a_fresh_copy_replaces_the_old_one_only_when_it_is_complete),
        cmocka_unit_test(metadata_mode_copies_no_message_and_syphons_them_all),
        cmocka_unit_test(a_backup_of_either_side_restores_as_an_unpaired_namespace),
        cmocka_unit_test(relays_follow_a_pairing_and_outlast_a_promotion),
        cmocka_unit_test(unpairing_from_either_side_deletes_the_copy),
        cmocka_unit_test(backups_take_a_journal_and_entities_that_were_made_elsewhere),
        cmocka_unit_test(unpairing_by_force_keeps_both_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
