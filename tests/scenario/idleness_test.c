/* What is idle is deleted, and nothing that was acknowledged meanwhile goes with it. */
#include "replication/replica.h"
#include "tests/simulator/stories.h"

#include <stdio.h>

#define MINUTE_MS (60 * SECOND_MS)
#define IDLE_MS (5 * MINUTE_MS)

static struct settings fleeting(void)
{
    return settings_with(SETTING_AUTO_DELETE_ON_IDLE, IDLE_MS);
}

static bool exists(struct world *world, uint32_t node, struct address address)
{
    const struct entity *entity =
        catalog_entity(gateway_catalog(shard_gateway(world->nodes[node].shard)), address.entity);
    return entity != NULL && catalog_settings(entity, address.subscription) != NULL;
}

enum activity { NOTHING, SEND, RECEIVE, PEEK, UPDATE, ADD_RULE, INSPECT, SCHEDULE, WAIT };

struct clause {
    enum entity_kind kind; /* of what may be deleted */
    enum activity activity;
    bool on_other; /* a topic's activity is on its subscription, or the other way round */
    enum { AT_ONCE, LATER, NOT } goes;
};

static const struct clause CLAUSES[] = {
    {ENTITY_QUEUE, NOTHING, false, AT_ONCE},
    {ENTITY_QUEUE, INSPECT, false, AT_ONCE},
    {ENTITY_QUEUE, SEND, false, LATER},
    {ENTITY_QUEUE, RECEIVE, false, LATER},
    {ENTITY_QUEUE, PEEK, false, LATER},
    {ENTITY_QUEUE, UPDATE, false, LATER},
    {ENTITY_QUEUE, SCHEDULE, false, NOT},
    {ENTITY_QUEUE, WAIT, false, NOT},
    {ENTITY_TOPIC, NOTHING, false, AT_ONCE},
    {ENTITY_TOPIC, SEND, false, LATER},
    {ENTITY_TOPIC, UPDATE, false, LATER},
    {ENTITY_TOPIC, SCHEDULE, false, NOT},
    {ENTITY_TOPIC, RECEIVE, true, LATER},
    {ENTITY_TOPIC, ADD_RULE, true, LATER},
    {ENTITY_TOPIC, WAIT, true, NOT},
    {ENTITY_SUBSCRIPTION, SEND, true, AT_ONCE},
    {ENTITY_SUBSCRIPTION, RECEIVE, false, LATER},
    {ENTITY_SUBSCRIPTION, PEEK, false, LATER},
    {ENTITY_SUBSCRIPTION, UPDATE, false, LATER},
    {ENTITY_SUBSCRIPTION, ADD_RULE, false, LATER},
    {ENTITY_SUBSCRIPTION, WAIT, false, NOT},
};

struct candidate {
    struct address subject, other;
    struct inbox inbox;
};

/* Each holds a message, which does not keep it alive. */
static struct candidate create_candidate(struct world *world, enum entity_kind kind, size_t number)
{
    char name[16];
    snprintf(name, sizeof name, "e%zu", number);
    struct address entity = story_create(world, kind == ENTITY_QUEUE ? kind : ENTITY_TOPIC, name,
                                         kind == ENTITY_SUBSCRIPTION ? standard_settings() : fleeting());
    struct address subscription =
        kind == ENTITY_QUEUE
            ? entity
            : story_subscribe(world, entity, "s", kind == ENTITY_TOPIC ? standard_settings() : fleeting());
    assert_int_equal(send_letter(world, 1, entity, (struct letter_form){.serial = 1}), RB_OK);
    return kind == ENTITY_SUBSCRIPTION ? (struct candidate){.subject = subscription, .other = entity}
                                       : (struct candidate){.subject = entity, .other = subscription};
}

static void perform(struct world *world, enum activity activity, struct address address, struct inbox *inbox)
{
    struct operation operation = {0};
    if (activity == SEND || activity == SCHEDULE) {
        uint64_t due_ms = activity == SCHEDULE ? timeline_unix_ms(&world->timeline) + 60 * MINUTE_MS : 0;
        assert_int_equal(send_letter(world, 1, address, (struct letter_form){.serial = 2, .due_ms = due_ms}), RB_OK);
    } else if (activity == RECEIVE || activity == WAIT) {
        inbox_open(inbox, world, 1, address, RECEIVE_AND_DELETE, 2);
        assert_true(inbox_await(inbox, 1, SECOND_MS));
    } else if (activity == PEEK) {
        assert_letters(world, 1, address, "1");
    } else if (activity == UPDATE) {
        story_update(world, 1, address, SETTING_BATCHED_OPERATIONS, false);
    } else if (activity == ADD_RULE) {
        manage_add_rule(world_gateway(world, 1), address.entity, address.subscription,
                        &(struct rule){.name = bytes_of_text("new")}, false, operation_call(&operation));
        assert_int_equal(operation_await(world, &operation), RB_OK);
    } else if (activity == INSPECT) {
        assert_int_equal(client_counts_at(world, 1, address).active, 1);
    }
    if (activity == RECEIVE)
        inbox_close(inbox);
}

static void assert_survivors(struct world *world, const struct candidate *candidates, unsigned from)
{
    for (size_t i = 0; i < ARRAY_LENGTH(CLAUSES); i++)
        if (exists(world, 1, candidates[i].subject) != (CLAUSES[i].goes >= from))
            fail_msg("clause %zu does not hold at stage %u", i, from);
}

static void each_kind_of_use_keeps_alive_what_it_should(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct candidate candidates[ARRAY_LENGTH(CLAUSES)];
    for (size_t i = 0; i < ARRAY_LENGTH(CLAUSES); i++)
        candidates[i] = create_candidate(world, CLAUSES[i].kind, i);
    story_create(world, ENTITY_QUEUE, "target", standard_settings());
    struct settings forwarding = settings_forwarding("target");
    forwarding.values[SETTING_AUTO_DELETE_ON_IDLE] = IDLE_MS;
    struct address forwarder = story_create(world, ENTITY_QUEUE, "forwarder", forwarding);

    world_run_for(world, 2 * MINUTE_MS);
    for (size_t i = 0; i < ARRAY_LENGTH(CLAUSES); i++)
        perform(world, CLAUSES[i].activity, CLAUSES[i].on_other ? candidates[i].other : candidates[i].subject,
                &candidates[i].inbox);
    world_run_for(world, 3 * MINUTE_MS - 10 * SECOND_MS);
    assert_survivors(world, candidates, AT_ONCE);
    world_run_for(world, 2 * MINUTE_MS);
    assert_survivors(world, candidates, LATER);
    world_run_for(world, 20 * SECOND_MS);
    assert_survivors(world, candidates, NOT);
    world_run_for(world, IDLE_MS);
    assert_survivors(world, candidates, NOT);
    assert_true(exists(world, 1, forwarder));
    for (size_t i = 0; i < ARRAY_LENGTH(CLAUSES); i++)
        inbox_close(&candidates[i].inbox);
    scenario_end(world);
}

static void clients_have_time_to_return_after_the_cluster_was_down(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = story_create(world, ENTITY_QUEUE, "q", fleeting());
    world_crash(world, 2, CRASH_KILL);
    world_crash(world, 3, CRASH_KILL);
    world_run_for(world, 2 * IDLE_MS);
    world_heal(world);
    assert_true(world_move_leader(world, CATALOG_GROUP, 1));
    world_run_for(world, IDLE_MS - MINUTE_MS);
    assert_true(exists(world, 1, queue));
    world_run_for(world, 2 * MINUTE_MS);
    assert_false(exists(world, 1, queue));
    scenario_end(world);
}

static void a_lowered_limit_counts_from_the_change(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue =
        story_create(world, ENTITY_QUEUE, "q", settings_with(SETTING_AUTO_DELETE_ON_IDLE, 3 * IDLE_MS));
    world_run_for(world, 3 * IDLE_MS - MINUTE_MS);
    assert_letters(world, 1, queue, "");
    world_run_for(world, 2 * MINUTE_MS);
    story_update(world, 1, queue, SETTING_AUTO_DELETE_ON_IDLE, IDLE_MS);
    world_run_for(world, IDLE_MS + 10 * SECOND_MS);
    assert_false(exists(world, 1, queue));
    scenario_end(world);
}

struct watch {
    struct world *world;
    struct address address;
    uint32_t node;
};

static bool is_sealed(void *context)
{
    const struct watch *watch = context;
    return catalog_entity(gateway_catalog(shard_gateway(watch->world->nodes[watch->node].shard)), watch->address.entity)
        ->sealed;
}

/* The janitor comes every five seconds, so a scout tells when the others' turn is. */
static void a_send_that_races_the_deletion_is_refused_or_saves_the_queue(void **state)
{
    (void)state;
    enum { QUEUES = 12, STEP_MS = 4 };
    struct world *world = scenario_begin((struct world_options){0});
    struct watch scout = {world, story_create(world, ENTITY_QUEUE, "scout", fleeting()), 1};
    struct address queues[QUEUES];
    struct operation sends[QUEUES] = {0};
    struct settings partitioned = fleeting();
    partitioned.values[SETTING_PARTITIONS] = 2;
    world_run_for(world, 5 * SECOND_MS);
    for (size_t i = 0; i < QUEUES; i++)
        queues[i] = story_create(world, ENTITY_QUEUE, (char[]){(char)('a' + i), '\0'}, partitioned);
    assert_true(world_run_until(world, 2 * IDLE_MS, is_sealed, &scout));
    world_run_for(world, 5 * SECOND_MS - QUEUES * STEP_MS / 2);
    for (size_t i = 0; i < QUEUES; i++) {
        start_letters(world, 2, queues[i], &(struct letter_form){.serial = 1}, 1, &sends[i]);
        world_run_for(world, STEP_MS);
    }
    world_run_for(world, 2 * SECOND_MS);

    size_t saved = 0;
    for (size_t i = 0; i < QUEUES; i++) {
        if (operation_await(world, &sends[i]) != RB_OK)
            continue;
        assert_letters(world, 3, queues[i], "1");
        for (uint64_t serial = 2; serial <= 3; serial++) /* Neither partition stays sealed. */
            assert_int_equal(send_letter(world, 3, queues[i], (struct letter_form){.serial = serial}), RB_OK);
        saved++;
    }
    assert_in_range(saved, 1, QUEUES - 1);
    scenario_end(world);
}

static void a_partition_that_never_hears_of_its_deletion_takes_nothing(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 5});
    struct watch queue = {world, story_create(world, ENTITY_QUEUE, "q", fleeting()), 1};
    assert_true(world_move_leader(world, CATALOG_GROUP, 1));
    assert_true(world_move_leader(world, queue.address.entity, 3));
    assert_true(world_run_until(world, 2 * IDLE_MS, is_sealed, &queue));
    const struct log *log = &world_group(world, 1, CATALOG_GROUP)->consensus.log;
    for (uint64_t sealed_at = log->last, waited_ms = 0; log->last == sealed_at && waited_ms < SECOND_MS; waited_ms++)
        world_run_for(world, 1);
    world_partition(world, NODE_BIT(3) | NODE_BIT(4));
    world_run_for(world, MINUTE_MS);
    assert_false(exists(world, 1, queue.address));
    assert_true(exists(world, 3, queue.address));
    assert_int_equal(send_letter(world, 3, queue.address, (struct letter_form){.serial = 1}), RB_BUSY);
    scenario_end(world);
}

static void a_seal_does_not_outlast_its_janitor(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct watch queue = {world, story_create(world, ENTITY_QUEUE, "q", fleeting()), 2};
    assert_true(world_move_leader(world, CATALOG_GROUP, 1));
    assert_true(world_run_until(world, 2 * IDLE_MS, is_sealed, &queue));
    world_crash(world, 1, CRASH_KILL);
    world_run_for(world, 8 * SECOND_MS);
    assert_int_equal(send_letter(world, 2, queue.address, (struct letter_form){.serial = 1}), RB_OK);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_use_keeps_alive_what_it_should),
        cmocka_unit_test(clients_have_time_to_return_after_the_cluster_was_down),
        cmocka_unit_test(a_lowered_limit_counts_from_the_change),
        cmocka_unit_test(a_send_that_races_the_deletion_is_refused_or_saves_the_queue),
        cmocka_unit_test(a_partition_that_never_hears_of_its_deletion_takes_nothing),
        cmocka_unit_test(a_seal_does_not_outlast_its_janitor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
