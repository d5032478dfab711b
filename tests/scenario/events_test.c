/* When events are raised, and that they reach a webhook whatever fails. */
#include "base/endpoint.h"
#include "broker/events/destinations.h"
#include "broker/events/ledgers.h"
#include "broker/events/lookout.h"
#include "broker/events/postman.h"
#include "broker/shard/parts.h"
#include "tests/simulator/backups.h"
#include "tests/simulator/regions.h"
#include "tests/simulator/stories.h"
#include "tests/simulator/webhooks.h"

#define UNHEARD "ActiveMessagesAvailableWithNoListeners "
#define PERIODIC "ActiveMessagesAvailablePeriodicNotifications "
#define DEAD_UNHEARD "DeadletterMessagesAvailableWithNoListeners "
#define DEAD_PERIODIC "DeadletterMessagesAvailablePeriodicNotifications "

enum { SOON_MS = 3 * SECOND_MS };

static struct world *begin(struct fake_webhooks *fake, uint64_t seed)
{
    struct world *world = world_new((struct world_options){.seed = seed, .node_count = 3});
    fake_webhooks_init(fake, world);
    world_run_for(world, seed * SECOND_MS); /* so that no namespace passes for another world's */
    assert_true(client_open_cluster(world));
    return world;
}

static void end(struct fake_webhooks *fake)
{
    fake_webhooks_free(fake);
    scenario_end(fake->world);
}

static void send_one(struct world *world, uint64_t entity)
{
    assert_int_equal(client_send(world, 1, entity, "hello"), RB_OK);
}

static void expect_success(struct call *call, const struct error *failure)
{
    (void)call;
    assert_null(failure);
}

static bool has_finished(void *call)
{
    return !call_is_running(call);
}

static struct ledger_of_events ledger_of(struct world *world, size_t index)
{
    struct ledgers_call read = {.call.done = expect_success};
    ledgers_read(world_gateway(world, 2), world->namespace_id, &read);
    assert_true(world_run_until(world, SOON_MS, has_finished, &read.call) && index < read.count);
    return read.ledgers[index];
}

static void events_come_on_leaving_zero_and_then_at_their_periods(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 1);
    struct fake_webhook *all = fake_webhook_add(&fake, "all", ~0U, "");
    uint64_t queue = scenario_queue(world, "q");
    assert_posts(all, SOON_MS, "");
    send_one(world, queue);
    assert_posts(all, SOON_MS, UNHEARD "queues/q, " PERIODIC "queues/q");
    send_one(world, queue);
    assert_contents(world, 1, main_queue(queue), "hello hello");
    assert_posts(all, PERIODIC_PERIOD_MS - 2 * SOON_MS, "");
    assert_posts(all, 2 * SOON_MS, PERIODIC "queues/q");
    assert_posts(all, UNHEARD_PERIOD_MS - PERIODIC_PERIOD_MS,
                 PERIODIC "queues/q, " PERIODIC "queues/q, " UNHEARD "queues/q, " PERIODIC "queues/q");
    scenario_settle(world, 1, queue, 2, SETTLE_COMPLETE);
    assert_posts(all, UNHEARD_PERIOD_MS + SOON_MS, "");
    assert_int_equal(ledger_of(world, 0).delivered, 7);
    end(&fake);
}

static void a_receiver_silences_only_its_own_queue_and_only_while_it_stays(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 2);
    uint64_t queue = scenario_queue(world, "q");
    scenario_fill(world, 1, queue, 0, 2, 10);
    scenario_settle(world, 1, queue, 1, SETTLE_DEAD_LETTER);
    struct inbox first, second;
    inbox_open(&first, world, 2, dead_letters(queue), RECEIVE_PEEK_LOCK, 0);
    world_run_for(world, SECOND_MS);
    struct fake_webhook *all = fake_webhook_add(&fake, "all", ~0U, "");
    assert_posts(all, SOON_MS, UNHEARD "queues/q, " PERIODIC "queues/q, " DEAD_PERIODIC "queues/q");
    inbox_open(&second, world, 3, main_queue(queue), RECEIVE_PEEK_LOCK, 0);
    inbox_close(&first);
    assert_posts(all, SOON_MS, DEAD_UNHEARD "queues/q");
    inbox_close(&second);
    assert_posts(all, SOON_MS, UNHEARD "queues/q");
    end(&fake);
}

static void a_queue_that_was_empty_for_an_instant_is_told_of_again(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 3);
    struct fake_webhook *hook = fake_webhook_add(&fake, "hook", 1U << EVENT_ACTIVE_PERIODIC, "");
    uint64_t queue = scenario_queue(world, "q");
    send_one(world, queue);
    assert_posts(hook, SOON_MS, PERIODIC "queues/q");
    scenario_settle(world, 1, queue, 1, SETTLE_COMPLETE);
    send_one(world, queue);
    assert_posts(hook, SOON_MS, PERIODIC "queues/q");
    end(&fake);
}

static void types_and_entities_filter(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 4);
    struct fake_webhook *one = fake_webhook_add(&fake, "one", 1U << EVENT_ACTIVE_UNHEARD, "T/subscriptions/A\n"),
                        *some = fake_webhook_add(&fake, "some", 1U << EVENT_ACTIVE_PERIODIC, "q\nt\n");
    struct address topic = story_create(world, ENTITY_TOPIC, "t", standard_settings());
    story_subscribe(world, topic, "a", standard_settings());
    story_subscribe(world, topic, "ab", standard_settings());
    send_one(world, scenario_queue(world, "q/2"));
    assert_int_equal(send_letter(world, 1, topic, (struct letter_form){0}), RB_OK);
    assert_posts(one, SOON_MS, UNHEARD "topics/t/subscriptions/a");
    assert_posts(some, 0, PERIODIC "topics/t/subscriptions/a, " PERIODIC "topics/t/subscriptions/ab");
    end(&fake);
}

static void a_failing_receiver_is_retried_ever_more_slowly_and_delays_no_other(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 5);
    unsigned type = 1U << EVENT_ACTIVE_PERIODIC;
    struct fake_webhook *down = fake_webhook_add(&fake, "down", type, ""),
                        *slow = fake_webhook_add(&fake, "slow", type, ""),
                        *picky = fake_webhook_add(&fake, "picky", type, ""),
                        *well = fake_webhook_add(&fake, "well", type, "");
    down->status = 503;
    slow->delay_ms = 25 * SECOND_MS;
    picky->status = 400;
    uint64_t version = gateway_catalog(world_gateway(world, 1))->version, queue = scenario_queue(world, "q");
    send_one(world, queue);
    assert_posts(well, SOON_MS, PERIODIC "queues/q");
    world_run_for(world, 130 * SECOND_MS);
    assert_int_equal(down->attempts, 8); /* after 0, 1, 3, 7, 15, 31, 63 and 123 s */
    struct ledger_of_events ledger = ledger_of(world, 0);
    assert_true(ledger.waiting == 2 && ledger.failures == 8 && ledger.dropped == 0);
    assert_contains(ledger.failure, "503");
    ledger = ledger_of(world, 2);
    assert_true(ledger.waiting == 0 && ledger.dropped == 5 && picky->attempts == 5);
    assert_int_equal(gateway_catalog(world_gateway(world, 1))->version, version + 1);

    scenario_settle(world, 1, queue, 1, SETTLE_COMPLETE);
    down->status = 204;
    assert_posts(down, POST_RETRY_MS_MAX, PERIODIC "queues/q, " PERIODIC "queues/q");
    assert_int_equal(ledger_of(world, 0).attempts, 0);
    end(&fake);
}

/* The message is gone by then, so nothing could raise the event again. */
static void an_event_outlives_its_postman_and_a_power_cut(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct fake_webhooks fake;
        struct world *world = begin(&fake, seed);
        struct fake_webhook *hook = fake_webhook_add(&fake, "hook", 1U << EVENT_ACTIVE_UNHEARD, "");
        uint64_t queue = scenario_queue(world, "q");
        hook->delay_ms = 20 * SECOND_MS;
        send_one(world, queue);
        world_run_for(world, SOON_MS);
        scenario_settle(world, 1, queue, 1, SETTLE_COMPLETE);
        struct uuid_text id = hook->last_id;
        hook->delay_ms = 0;
        uint32_t leader = world_await_leader(world, CATALOG_GROUP);
        for (uint32_t node = 1; node <= 3; node++)
            if (node == leader || seed % 2 == 0)
                world_crash(world, node, CRASH_POWER_CUT);
        if (seed % 2 == 0)
            world_heal(world);
        assert_posts(hook, 5 * SOON_MS, UNHEARD "queues/q");
        assert_int_equal(hook->attempts, 2);
        assert_string_equal(hook->last_id.text, id.text);
        end(&fake);
    }
}

static void a_new_leader_tells_of_what_the_old_one_had_no_time_for(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 6);
    struct fake_webhook *hook = fake_webhook_add(&fake, "hook", 1U << EVENT_ACTIVE_UNHEARD, "");
    uint64_t queue = scenario_queue(world, "q");
    world_run_for(world, SOON_MS);
    send_one(world, queue);
    world_crash(world, world_await_leader(world, queue), CRASH_KILL);
    assert_int_equal(hook->attempts, 0);
    assert_posts(hook, 2 * SOON_MS, UNHEARD "queues/q");
    end(&fake);
}

static void find_any_ledger(struct state *state, void *found)
{
    *(bool *)found = backlog_next_ledger(state, &(struct webhook_key){0}, &(struct ledger_of_events){0});
}

static bool has_ledgers(struct world *world)
{
    bool found;
    assert_true(state_query(group_state(world_group(world, 1, CATALOG_GROUP)), find_any_ledger, &found));
    return found;
}

static void raise_hundreds(struct world *world, size_t count)
{
    struct bus_event events[100];
    for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
        events[i] = (struct bus_event){EVENT_LISTENER_CAME, "relay", "", i};
    while (count-- > 0) {
        struct operation operation = {0};
        ledgers_raise(world_gateway(world, 1), world->namespace_id, events, ARRAY_LENGTH(events),
                      operation_call(&operation));
        assert_int_equal(operation_await(world, &operation), RB_OK);
    }
}

static void posts_are_kept_to_the_namespaces_units(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 10);
    scenario_set_quota(world, QUOTA_UNITS, 1);
    const struct fake_webhook *one = fake_webhook_add(&fake, "one", ~0U, ""),
                              *two = fake_webhook_add(&fake, "two", ~0U, "");
    raise_hundreds(world, 2);
    world_run_for(world, SECOND_MS);
    /* A second's worth at 1.5 ms each, and what was saved up. */
    assert_in_range(one->attempts + two->attempts, 60, 110);
    world_run_for(world, 2 * SOON_MS);
    assert_true(one->attempts == 200 && two->attempts == 200);
    end(&fake);
}

static void a_backlog_has_a_limit_and_goes_with_its_webhook(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 7);
    fake_webhook_add(&fake, "down", ~0U, "")->status = 500;
    raise_hundreds(world, BACKLOG_EVENTS_MAX / 100 + 1);
    struct ledger_of_events ledger = ledger_of(world, 0);
    assert_true(ledger.waiting == BACKLOG_EVENTS_MAX && ledger.dropped == 100 && has_ledgers(world));
    struct operation operation = {0};
    manage_delete_webhook(world_gateway(world, 1), world->namespace_id, bytes_of_text("DOWN"),
                          operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
    world_run_for(world, POST_RETRY_MS_MAX);
    assert_false(has_ledgers(world));
    end(&fake);
}

static void a_restore_brings_webhooks_back_but_gives_none_to_a_copy(void **state)
{
    (void)state;
    struct fake_webhooks old, fake;
    struct safe safe;
    begin(&old, 1);
    fake_webhook_add(&old, "hook", 1U << EVENT_ACTIVE_UNHEARD, "")->status = 500;
    struct address queue = main_queue(scenario_queue(old.world, "q"));
    assert_int_equal(send_letter(old.world, 1, queue, (struct letter_form){0}), RB_OK);
    world_run_for(old.world, SOON_MS);
    safe_init(&safe);
    assert_int_equal(safe_create(&safe, old.world), RB_OK);

    struct world *world = begin(&fake, 8);
    struct fake_webhook *hook = fake_webhook_listen(&fake, "hook");
    assert_int_equal(safe_restore(&safe, world, (struct selection){0}), RB_OK);
    assert_posts(hook, SOON_MS, UNHEARD "queues/q");
    assert_int_equal(safe_restore(&safe, world, (struct selection){"default", NULL, "drill"}), RB_OK);
    assert_posts(hook, SOON_MS, "");
    safe_free(&safe);
    end(&fake);
    end(&old);
}

static void webhooks_follow_a_pairing_and_only_the_primary_raises_events(void **state)
{
    (void)state;
    struct fake_webhooks first, second;
    struct world *a = begin(&first, 1), *b = world_new((struct world_options){.seed = 2, .node_count = 3});
    fake_webhooks_init(&second, b);
    regions_join(a, b, 25);
    assert_true(client_open_cluster(b));
    struct fake_webhook *from_a =
                            fake_webhook_add(&first, "hook", 1U << EVENT_ACTIVE_UNHEARD | 1U << EVENT_PROMOTED, ""),
                        *from_b = fake_webhook_listen(&second, "hook");
    uint64_t queue = scenario_queue(a, "q");
    assert_int_equal(regions_pair(a, b, GEO_SYNC, 10000), RB_OK);
    assert_true(region_await_in_sync(a));
    assert_int_equal(send_letter(a, 1, main_queue(queue), (struct letter_form){0}), RB_OK);
    assert_posts(from_a, SOON_MS, UNHEARD "queues/q");
    assert_posts(from_b, 0, "");

    assert_true(region_promote(b));
    world_run_for(b, SOON_MS);
    assert_int_equal(from_b->attempts, 2);
    assert_contains((const char *)from_b->taken.data, "NamespacePromoted geo");
    from_b->taken.size = 0;
    assert_posts(from_b, UNHEARD_PERIOD_MS, UNHEARD "queues/q");
    assert_posts(from_a, 0, "");

    regions_cut(a, true);
    assert_int_equal(region_steer(a, ORDER_PROMOTE_BY_FORCE), RB_OK);
    assert_posts(from_a, SOON_MS, "NamespacePromoted geo, " UNHEARD "queues/q");
    assert_string_equal(a->timeline.violation, "");
    fake_webhooks_free(&first);
    fake_webhooks_free(&second);
    regions_free(a, b);
}

static struct presences *presences_of(struct world *world, uint32_t node)
{
    world_gateway(world, node);
    return &world->nodes[node].shard->presences;
}

static struct relay_listener *listen_on(struct world *world, uint32_t node, const char *relay, uint8_t number)
{
    struct port_address address = {(uint8_t)node, (uint8_t)shard_number(world->nodes[node].shard), {number}, {0}};
    return presence_announce(presences_of(world, node), world->namespace_id, relay, &address);
}

static void a_secondary_tells_of_no_listeners(void **state)
{
    (void)state;
    struct fake_webhooks first, second;
    struct world *a = begin(&first, 1), *b = world_new((struct world_options){.seed = 2, .node_count = 3});
    fake_webhooks_init(&second, b);
    regions_join(a, b, 25);
    assert_true(client_open_cluster(b));
    struct fake_webhook *from_a = fake_webhook_add(&first, "hook", 1U << EVENT_LISTENER_CAME, ""),
                        *from_b = fake_webhook_listen(&second, "hook");
    assert_int_equal(regions_pair(a, b, GEO_SYNC, 10000), RB_OK);
    assert_true(region_await_in_sync(a));
    listen_on(a, 1, "r", 1);
    listen_on(b, 1, "r", 2);
    assert_posts(from_a, SOON_MS, "RelayListenerConnected relays/r 1");
    assert_posts(from_b, SOON_MS, "");
    fake_webhooks_free(&first);
    fake_webhooks_free(&second);
    regions_free(a, b);
}

static void each_listener_is_told_of_once_even_if_it_goes_with_the_leader(void **state)
{
    (void)state;
    struct fake_webhooks fake;
    struct world *world = begin(&fake, 9);
    uint32_t leader = world_await_leader(world, CATALOG_GROUP), other = other_node(leader, 0);
    listen_on(world, other, "r", 1);
    listen_on(world, other, "unwanted", 2);
    world_run_for(world, SOON_MS);
    struct fake_webhook *hook = fake_webhook_add(&fake, "hook", ~0U, "R\n");
    assert_posts(hook, SOON_MS, "RelayListenerConnected relays/r 1");
    presence_withdraw(presences_of(world, other), listen_on(world, other, "r", 3));
    assert_posts(hook, SOON_MS, "RelayListenerConnected relays/r 2, RelayListenerDisconnected relays/r 1");
    listen_on(world, leader, "R", 4);
    assert_posts(hook, SOON_MS, "RelayListenerConnected relays/r 2");
    world_crash(world, leader, CRASH_POWER_CUT);
    assert_posts(hook, 5 * SOON_MS, "RelayListenerDisconnected relays/r 1");
    world_heal(world);
    assert_true(world_await_whole(world) && world_move_leader(world, CATALOG_GROUP, leader));
    assert_posts(hook, 5 * SOON_MS, "");
    end(&fake);
}

/* Nothing is dialled here. */
static void only_a_range_inside_loopback_or_link_local_opens_those(void **state)
{
    (void)state;
    static const struct {
        const char *range, *address;
        bool is_allowed;
    } cases[] = {
        {"192.0.2.0/24", "192.0.2.9:1", true},
        {"192.0.2.0/25", "192.0.2.128:1", false},
        {"0.0.0.0/0", "192.0.2.9:1", true},
        {"0.0.0.0/0", "127.0.0.3:1", false},
        {"0.0.0.0/0", "0.0.0.0:1", false},
        {"0.0.0.0/0", "169.254.0.1:1", false},
        {"127.0.0.0/8", "127.0.0.3:1", true},
        {"127.0.0.2", "[::ffff:127.0.0.2]:1", true},
        {"::/0", "[::ffff:127.0.0.3]:1", false},
        {"::/0", "[2001:db8::1]:1", true},
        {"::/0", "[::1]:1", false},
        {"::/0", "[::]:1", false},
        {"::/0", "[fe80::1]:1", false},
        {"::1", "[::1]:1", true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct subnet range;
        struct endpoint endpoint;
        struct sockaddr_storage address;
        struct error error;
        assert_true(subnet_parse(cases[i].range, &range, &error) == RB_OK &&
                    endpoint_parse(cases[i].address, &endpoint, &error) == RB_OK &&
                    endpoint_to_address(&endpoint, &address));
        assert_int_equal(destination_is_allowed(&(struct subnets){&range, 1}, &address), cases[i].is_allowed);
        assert_false(destination_is_allowed(&(struct subnets){0}, &address));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(events_come_on_leaving_zero_and_then_at_their_periods),
        cmocka_unit_test(a_receiver_silences_only_its_own_queue_and_only_while_it_stays),
        cmocka_unit_test(a_queue_that_was_empty_for_an_instant_is_told_of_again),
        cmocka_unit_test(types_and_entities_filter),
        cmocka_unit_test(a_failing_receiver_is_retried_ever_more_slowly_and_delays_no_other),
        cmocka_unit_test(an_event_outlives_its_postman_and_a_power_cut),
        cmocka_unit_test(a_new_leader_tells_of_what_the_old_one_had_no_time_for),
        cmocka_unit_test(posts_are_kept_to_the_namespaces_units),
        cmocka_unit_test(a_backlog_has_a_limit_and_goes_with_its_webhook),
        cmocka_unit_test(a_restore_brings_webhooks_back_but_gives_none_to_a_copy),
        cmocka_unit_test(webhooks_follow_a_pairing_and_only_the_primary_raises_events),
        cmocka_unit_test(a_secondary_tells_of_no_listeners),
        cmocka_unit_test(each_listener_is_told_of_once_even_if_it_goes_with_the_leader),
        cmocka_unit_test(only_a_range_inside_loopback_or_link_local_opens_those),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
