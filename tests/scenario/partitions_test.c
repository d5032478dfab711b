/* An entity of several partitions. */
#include "broker/model/envelope.h"
#include "tests/simulator/stories.h"

enum { PARTITIONS = 5 };

static struct address create_spread(struct world *world)
{
    return story_create(world, ENTITY_QUEUE, "spread", settings_with(SETTING_PARTITIONS, PARTITIONS));
}

static const char *key_for(uint32_t partition)
{
    static const char keys[] = "abcdefghijklmnopqrstuvwxyz";
    const char *key = keys;
    while (key_partition(bytes_of_text(key), PARTITIONS) != partition)
        assert_true(*++key != '\0');
    return key;
}

static void sends_without_a_key_avoid_a_partition_that_is_down(void **state)
{
    (void)state;
    struct world *world =
        scenario_begin((struct world_options){.node_count = 5, .limits.request_timeout_ms = 2 * SECOND_MS});
    struct address queue = create_spread(world);
    take_group_down(world, queue.entity + 3);
    uint64_t began_ms = world->timeline.now_ms;
    for (uint64_t serial = 1; serial <= 9; serial++)
        assert_int_equal(send_letter(world, 4, queue, (struct letter_form){.serial = serial}), RB_OK);
    assert_in_range(world->timeline.now_ms - began_ms, 0, 500);
    assert_int_equal(send_letter(world, 4, queue, (struct letter_form){.serial = 10, .partition_key = key_for(3)}),
                     RB_TIMEOUT);

    struct inbox inbox;
    inbox_open(&inbox, world, 5, queue, RECEIVE_PEEK_LOCK, 9);
    assert_true(inbox_await(&inbox, 9, 3 * SECOND_MS));
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_receiver_draws_fairly_from_all_partitions(void **state)
{
    (void)state;
    enum { EACH = 20, TAKEN = 4 * PARTITIONS };
    for (uint32_t credit = 1; credit <= TAKEN; credit += TAKEN - 1) {
        struct world *world = scenario_begin((struct world_options){0});
        struct address queue = create_spread(world);
        for (uint32_t partition = 0; partition < PARTITIONS; partition++) {
            struct letter_form letters[EACH];
            struct operation send = {0};
            for (size_t i = 0; i < EACH; i++)
                letters[i] = (struct letter_form){.serial = i + 1, .partition_key = key_for(partition)};
            start_letters(world, 1, queue, letters, EACH, &send);
            assert_int_equal(operation_await(world, &send), RB_OK);
        }
        struct inbox inbox;
        inbox_open(&inbox, world, 2, queue, RECEIVE_PEEK_LOCK, 0);
        while (inbox.taken.count < TAKEN) {
            receiver_set_credit(inbox_receiver(&inbox), credit);
            assert_true(inbox_await(&inbox, inbox.taken.count + credit, SECOND_MS));
        }
        size_t drawn[PARTITIONS] = {0};
        for (size_t i = 0; i < TAKEN; i++)
            drawn[inbox.taken.list[i].sequence >> SEQUENCE_PARTITION_SHIFT]++;
        for (size_t i = 0; i < PARTITIONS; i++)
            assert_in_range(drawn[i], 3, 5);
        inbox_close(&inbox);
        scenario_end(world);
    }
}

static void start_mixed_batch(struct world *world, uint32_t node, struct address queue, uint32_t second,
                              struct operation *send)
{
    const struct letter_form letters[] = {{.serial = 1, .partition_key = key_for(0)},
                                          {.serial = 2, .partition_key = key_for(second)}};
    start_letters(world, node, queue, letters, ARRAY_LENGTH(letters), send);
}

static void the_next_send_does_not_overtake_a_batch_of_several_keys(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = create_spread(world);
    struct operation send = {0};
    uint32_t node = world_await_leader(world, queue.entity + 1);
    start_mixed_batch(world, node, queue, 1, &send);
    assert_int_equal(operation_await(world, &send), RB_OK);
    assert_int_equal(send_letter(world, node, queue, (struct letter_form){.serial = 3, .partition_key = key_for(1)}),
                     RB_OK);
    assert_letters(world, node, queue, "1 2 3");
    scenario_end(world);
}

static void a_full_partition_does_not_tear_a_batch(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct settings small = settings_with(SETTING_PARTITIONS, PARTITIONS);
    small.values[SETTING_MAX_SIZE_MB] = 1;
    struct address queue = story_create(world, ENTITY_QUEUE, "small", small);
    const struct letter_form letters[] = {{.serial = 1, .partition_key = key_for(0)},
                                          {.serial = 2, .partition_key = key_for(1), .size = 200 * KIB}};
    enum { BATCHES = 12 };
    for (size_t i = 0; i < BATCHES; i++) {
        struct operation send = {0};
        start_letters(world, 1, queue, letters, ARRAY_LENGTH(letters), &send);
        assert_int_equal(operation_await(world, &send), RB_OK);
    }
    assert_int_equal(send_letter(world, 1, queue, letters[1]), RB_QUOTA);
    struct inbox inbox;
    inbox_open(&inbox, world, 1, queue, RECEIVE_AND_DELETE, 100);
    assert_true(inbox_await(&inbox, 2 * BATCHES, 30 * SECOND_MS));
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_cancel_goes_on_past_a_partition_that_refuses(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = create_spread(world);
    uint64_t due_ms = timeline_unix_ms(&world->timeline) + 600 * SECOND_MS, sequences[3];
    for (uint32_t i = 0; i < ARRAY_LENGTH(sequences); i++) {
        struct letter_form form = {.serial = 1 + i, .partition_key = key_for(i), .due_ms = i == 1 ? 0 : due_ms};
        assert_int_equal(send_letter(world, 1, queue, form), RB_OK);
        sequences[i] = ((uint64_t)i << SEQUENCE_PARTITION_SHIFT) + 1;
    }
    struct operation cancel = {0};
    gateway_cancel_scheduled(world_gateway(world, 1), queue, sequences, ARRAY_LENGTH(sequences),
                             operation_call(&cancel));
    assert_int_equal(operation_await(world, &cancel), RB_MESSAGE_NOT_FOUND);
    assert_letters(world, 1, queue, "2");
    scenario_end(world);
}

static void a_fetch_from_many_partitions_has_a_limit(void **state)
{
    (void)state;
    enum { EACH = 45, ALL = EACH * PARTITIONS }; /* 9 MB in each */
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    struct address queue = create_spread(world);
    for (uint32_t i = 0; i < ALL; i++)
        assert_int_equal(
            send_letter(world, 1, queue,
                        (struct letter_form){.serial = 1, .partition_key = key_for(i % PARTITIONS), .size = 200 * KIB}),
            RB_OK);
    struct inbox inbox;
    struct lock_token tokens[ALL];
    uint64_t sequences[ALL];
    inbox_open(&inbox, world, 1, queue, RECEIVE_PEEK_LOCK, ALL);
    assert_true(inbox_await(&inbox, ALL, 30 * SECOND_MS));
    for (size_t i = 0; i < ALL; i++) {
        tokens[i] = inbox.taken.list[i].token;
        sequences[i] = inbox.taken.list[i].sequence;
    }
    struct operation deferral = {0}, fetch = {0};
    gateway_settle(world_gateway(world, 1), queue, SETTLE_DEFER, tokens, ALL, (struct bytes){0},
                   operation_call(&deferral));
    assert_int_equal(operation_await(world, &deferral), RB_OK);
    start_fetch(world, 1, queue, RECEIVE_AND_DELETE, sequences, ALL, &fetch);
    assert_int_equal(operation_await(world, &fetch), RB_OK);
    assert_int_equal(fetch.peeked.count, 2 * EACH);
    messages_free(&fetch.peeked);
    inbox_close(&inbox);
    scenario_end(world);
}

static void a_change_of_status_does_not_tear_a_batch(void **state)
{
    (void)state;
    struct world *world =
        scenario_begin((struct world_options){.node_count = 5, .limits.request_timeout_ms = 2 * SECOND_MS});
    struct address queue = create_spread(world);
    struct operation send = {0}, update = {0};
    struct settings disabled = settings_with(SETTING_PARTITIONS, PARTITIONS);
    disabled.values[SETTING_STATUS] = STATUS_SEND_DISABLED;
    take_group_down(world, queue.entity + 3);
    start_mixed_batch(world, 4, queue, 3, &send);
    assert_int_equal(operation_await(world, &send), RB_TIMEOUT);
    manage_update_entity(world_gateway(world, 4), queue.entity, 0, &disabled, NULL, operation_call(&update));
    assert_int_equal(operation_await(world, &update), RB_TIMEOUT);
    world_heal(world);
    world_run_for(world, 5 * SECOND_MS);
    assert_int_equal(send_letter(world, 4, queue, (struct letter_form){.serial = 3}), RB_DISABLED);
    assert_letters(world, 4, queue, "1 2");
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sends_without_a_key_avoid_a_partition_that_is_down),
        cmocka_unit_test(a_receiver_draws_fairly_from_all_partitions),
        cmocka_unit_test(the_next_send_does_not_overtake_a_batch_of_several_keys),
        cmocka_unit_test(a_full_partition_does_not_tear_a_batch),
        cmocka_unit_test(a_cancel_goes_on_past_a_partition_that_refuses),
        cmocka_unit_test(a_fetch_from_many_partitions_has_a_limit),
        cmocka_unit_test(a_change_of_status_does_not_tear_a_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
