/* What crosses partitions arrives once and in order, or is dead-lettered for a definite refusal. */
#include "broker/gateway/channel.h"
#include "broker/partition/outbox.h"
#include "tests/simulator/stories.h"

static void forwarding_survives_either_leader_once_and_in_order(void **state)
{
    (void)state;
    const struct letter_form letters[] = {{.serial = 1}, {.serial = 2}, {.serial = 3}};
    for (uint64_t round = 0; round < 24; round++) {
        struct world *world = scenario_begin((struct world_options){.seed = round});
        struct address target = story_create(world, ENTITY_QUEUE, "target", standard_settings());
        struct address source = story_create(world, ENTITY_QUEUE, "source", settings_forwarding("target"));
        uint32_t leader = world_await_leader(world, round % 2 == 0 ? source.entity : target.entity);
        uint32_t survivor = other_node(leader, 0);
        struct operation send = {0};
        start_letters(world, survivor, source, letters, ARRAY_LENGTH(letters), &send);
        world_run_for(world, round);
        world_crash(world, leader, CRASH_REBOOT);
        assert_int_equal(operation_await(world, &send), RB_OK);
        world_run_for(world, 2 * SECOND_MS);
        assert_letters(world, survivor, target, "1 2 3");
        assert_int_equal(client_counts(world, survivor, source.entity).size_bytes, 0);
        scenario_end(world);
    }
}

static void a_dead_target_blocks_no_other_and_causes_no_dead_letter(void **state)
{
    (void)state;
    struct world *world =
        scenario_begin((struct world_options){.node_count = 5, .limits.request_timeout_ms = 2 * SECOND_MS});
    struct address topic = story_create(world, ENTITY_TOPIC, "topic", standard_settings());
    struct address alive = story_create(world, ENTITY_QUEUE, "alive", standard_settings());
    story_create(world, ENTITY_QUEUE, "bystander", standard_settings());
    struct address dead = story_create(world, ENTITY_QUEUE, "dead", standard_settings());
    struct address to_dead = story_subscribe(world, topic, "to-dead", settings_forwarding("dead"));
    story_subscribe(world, topic, "to-alive", settings_forwarding("alive"));
    take_group_down(world, dead.entity);

    for (uint64_t serial = 1; serial <= 3; serial++)
        assert_int_equal(send_letter(world, 4, topic, (struct letter_form){.serial = serial}), RB_OK);
    world_run_for(world, 15 * SECOND_MS);
    assert_letters(world, 4, alive, "1 2 3");
    assert_int_equal(client_counts_at(world, 4, to_dead).transferring, 3);

    world_heal(world);
    world_run_for(world, 5 * SECOND_MS);
    assert_letters(world, 4, dead, "1 2 3");
    assert_letters(world, 4, subqueue_of(to_dead, SUBQUEUE_DEAD_LETTER), "");
    scenario_end(world);
}

/* As a courier would, whose source has not recorded any answer. */
static enum status transfer(struct world *world, struct address target, uint64_t number)
{
    struct buffer letter = {0};
    struct operation operation = {0};
    struct request *request = request_new(OPERATION_TRANSFER);
    letter_encode(&letter, &(struct letter_form){.serial = number});
    outbox_write_transfer(&request->operation, &(struct outbox_item){.number = number, .kind = TRANSFER_FORWARD}, 99, 1,
                          &(struct carried_message){.encoded = buffer_bytes(&letter)});
    buffer_free(&letter);
    channel_submit(channel_to(world_gateway(world, 1), (uint32_t)target.entity), request, operation_call(&operation));
    return operation_await(world, &operation);
}

static void a_target_repeats_its_first_answer(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address target = story_create(world, ENTITY_QUEUE, "target", settings_with(SETTING_STATUS, STATUS_DISABLED));
    assert_int_equal(transfer(world, target, 1), RB_DISABLED);
    story_update(world, 1, target, SETTING_STATUS, STATUS_ACTIVE);
    assert_true(world_move_leader(world, target.entity, other_node(world_await_leader(world, target.entity), 0)));
    assert_int_equal(transfer(world, target, 1), RB_DISABLED);
    assert_int_equal(transfer(world, target, 3), RB_BUSY);
    assert_int_equal(transfer(world, target, 2), RB_OK);
    story_update(world, 1, target, SETTING_STATUS, STATUS_SEND_DISABLED);
    assert_int_equal(transfer(world, target, 2), RB_OK);
    assert_letters(world, 1, target, "2");
    scenario_end(world);
}

static void forwarding_follows_the_name_to_a_new_target(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address target = story_create(world, ENTITY_QUEUE, "target", standard_settings());
    struct address source = story_create(world, ENTITY_QUEUE, "source", settings_forwarding("target"));
    struct operation deletion = {0};
    start_delete(world, 1, target.entity, &deletion);
    assert_int_equal(operation_await(world, &deletion), RB_OK);
    assert_int_equal(send_letter(world, 2, source, (struct letter_form){.serial = 1}), RB_OK);
    target = story_create(world, ENTITY_QUEUE, "TARGET", standard_settings());
    assert_int_equal(send_letter(world, 2, source, (struct letter_form){.serial = 2}), RB_OK);
    world_run_for(world, SECOND_MS);
    assert_letters(world, 3, dead_letters(source.entity), "1");
    assert_letters(world, 3, target, "2");
    scenario_end(world);
}

static void a_cycle_through_a_topic_ends_at_the_hop_limit(void **state)
{
    (void)state;
    static const char *const names[] = {"a", "b", "c"};
    struct world *world = scenario_begin((struct world_options){0});
    struct address topic = story_create(world, ENTITY_TOPIC, "loop", standard_settings()), subscriptions[3];
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        struct settings settings = settings_forwarding("loop");
        settings_set_text(&settings, SETTING_FORWARD_DEAD_LETTERS_TO, bytes_of_text("loop"));
        subscriptions[i] = story_subscribe(world, topic, names[i], settings);
    }
    assert_int_equal(send_letter(world, 1, topic, (struct letter_form){.serial = 1}), RB_OK);
    world_run_for(world, 2 * SECOND_MS);
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        struct entity_counts counts = client_counts_at(world, 1, subscriptions[i]);
        assert_int_equal(counts.dead_lettered, 3 * 3 * 3 * 3);
        assert_int_equal(counts.active + counts.transferring, 0);
    }
    scenario_end(world);
}

/* The courier's read of the body once lost it again to the leader's other queries, for ever. */
static void a_body_larger_than_the_cache_is_forwarded(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.node_count = 1, .limits.cache_bytes = 8 * KIB});
    struct address target = story_create(world, ENTITY_QUEUE, "target", standard_settings());
    struct settings paused = settings_forwarding("target");
    paused.values[SETTING_STATUS] = STATUS_RECEIVE_DISABLED;
    struct address source = story_create(world, ENTITY_QUEUE, "source", paused);
    assert_int_equal(send_letter(world, 1, source, (struct letter_form){.serial = 1, .size = 100 * KIB}), RB_OK);
    assert_int_equal(send_letter(world, 1, source, (struct letter_form){.serial = 2, .size = 100 * KIB}), RB_OK);
    story_update(world, 1, source, SETTING_STATUS, STATUS_ACTIVE);
    world_run_for(world, SECOND_MS);
    assert_letters(world, 1, target, "1 2");
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forwarding_survives_either_leader_once_and_in_order),
        cmocka_unit_test(a_dead_target_blocks_no_other_and_causes_no_dead_letter),
        cmocka_unit_test(a_target_repeats_its_first_answer),
        cmocka_unit_test(forwarding_follows_the_name_to_a_new_target),
        cmocka_unit_test(a_cycle_through_a_topic_ends_at_the_hop_limit),
        cmocka_unit_test(a_body_larger_than_the_cache_is_forwarded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
