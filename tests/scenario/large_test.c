/* Large messages, with small pieces. */
#include "storage/keys.h"
#include "storage/state/packs.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/bulks.h"
#include "tests/simulator/stories.h"

/* More pieces than the repacker looks at in a step. */
enum { BULK_BYTES = 300 * SMALL_PIECE_BYTES };

static void start_large(struct world *world, uint32_t node, struct address address, struct letter_form form,
                        struct operation *operation)
{
    struct buffer letter = {0};
    form.bulk_bytes = BULK_BYTES;
    letter_encode(&letter, &form);
    struct incoming_message message =
        bulks_upload(world_gateway(world, node), address, NULL, NULL, buffer_bytes(&letter));
    gateway_send(world_gateway(world, node), address, &message, 1, operation_call(operation));
    bulk_release(message.bulk);
    buffer_free(&letter);
}

static enum status send_large(struct world *world, uint32_t node, struct address address, struct letter_form form)
{
    struct operation operation = {0};
    start_large(world, node, address, form, &operation);
    return operation_await(world, &operation);
}

static void take_all(struct world *world, uint32_t node, struct address address, size_t count, const char *serials)
{
    struct inbox inbox;
    inbox_open(&inbox, world, node, address, RECEIVE_AND_DELETE, 100);
    assert_true(inbox_await(&inbox, count, 30 * SECOND_MS));
    assert_serials(&inbox.taken, serials);
    bulks_await(world);
    inbox_close(&inbox);
}

static struct bulk *start_pieces(struct world *world, uint32_t node, struct address address, size_t count)
{
    struct bulk *bulk = bulk_start(world_gateway(world, node), address, NULL, NULL, (struct bytes){0});
    while (count-- > 0)
        bulk_append(bulk, bytes_of_text("a piece"));
    return bulk;
}

static void it_keeps_its_place_and_outlives_two_leaders(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = story_create(world, ENTITY_QUEUE, "in", standard_settings());
    uint32_t leader = world_await_leader(world, queue.entity), node = other_node(leader, 0);
    assert_int_equal(send_letter(world, node, queue, (struct letter_form){.serial = 1}), RB_OK);
    struct operation large = {0};
    start_large(world, node, queue, (struct letter_form){.serial = 2}, &large);
    world_run_for(world, 1);
    world_crash(world, leader, CRASH_KILL);
    assert_int_equal(send_letter(world, node, queue, (struct letter_form){.serial = 3}), RB_OK);
    assert_int_equal(operation_await(world, &large), RB_OK);
    world_heal(world);
    assert_true(world_await_whole(world));
    assert_true(world_move_leader(world, queue.entity, leader));

    struct inbox inbox;
    inbox_open(&inbox, world, node, queue, RECEIVE_AND_DELETE, 3);
    assert_true(inbox_await(&inbox, 3, 10 * SECOND_MS));
    world_run_for(world, 10);
    assert_int_equal(world->bulks_being_read, 1);
    world_crash(world, leader, CRASH_KILL);
    bulks_await(world);
    assert_int_equal(world->bulks_read, 1);
    assert_serials(&inbox.taken, "1 2 3");
    inbox_close(&inbox);
    world_heal(world);
    audit_emptiness(world);
    scenario_end(world);
}

static void pieces_that_never_become_a_message_go(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = story_create(world, ENTITY_QUEUE, "in", settings_with(SETTING_DUPLICATE_DETECTION, 1));
    struct address narrow = story_create(world, ENTITY_QUEUE, "narrow", settings_with(SETTING_MAX_MESSAGE_SIZE_KB, 1));
    assert_int_equal(send_large(world, 1, narrow, (struct letter_form){.serial = 1}), RB_TOO_LARGE);
    for (uint64_t serial = 2; serial <= 3; serial++)
        assert_int_equal(send_large(world, 1, queue, (struct letter_form){.serial = serial, .id = "same"}), RB_OK);
    take_all(world, 2, queue, 1, "2");
    bulk_release(start_pieces(world, 1, queue, 20));

    /* Its gateway is given up, and the send is refused, not stored in part. */
    struct bulk *bulk = start_pieces(world, 3, queue, 20);
    world_run_for(world, SECOND_MS);
    world_partition(world, NODE_BIT(3));
    world_run_for(world, 15 * SECOND_MS);
    world_heal(world);
    assert_true(world_await_whole(world));
    struct operation send = {0};
    gateway_send(world_gateway(world, 3), queue, &(struct incoming_message){bytes_of_text("head"), bulk}, 1,
                 operation_call(&send));
    bulk_release(bulk);
    assert_int_equal(operation_await(world, &send), RB_BUSY);
    world_run_for(world, 11 * 60 * SECOND_MS); /* The id is forgotten. */
    audit_emptiness(world);
    scenario_end(world);
}

static bool take_without_reading(struct receiver_handler *handler, const struct outgoing_message *message)
{
    struct inbox *inbox = CONTAINER_OF(handler, struct inbox, handler);
    messages_add(&inbox->taken, message);
    return true;
}

static void one_that_is_not_read_to_its_end_is_not_deleted(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = story_create(world, ENTITY_QUEUE, "in", standard_settings());
    assert_int_equal(send_large(world, 1, queue, (struct letter_form){.serial = 1}), RB_OK);
    struct inbox inbox;
    inbox_open(&inbox, world, 2, queue, RECEIVE_AND_DELETE, 1);
    inbox.handler.deliver = take_without_reading;
    assert_true(inbox_await(&inbox, 1, 10 * SECOND_MS));
    inbox_close(&inbox);
    take_all(world, 3, queue, 1, "1");
    assert_int_equal(world->bulks_read, 1);
    audit_emptiness(world);
    scenario_end(world);
}

static void it_travels_in_snapshots_and_outboxes(void **state)
{
    (void)state;
    struct world *world =
        scenario_begin((struct world_options){.limits = {.log_retained_bytes = KIB, .cache_bytes = 16 * KIB}});
    struct address out = story_create(world, ENTITY_QUEUE, "out", standard_settings());
    struct address in = story_create(world, ENTITY_QUEUE, "in", settings_forwarding("out"));
    world_crash(world, 3, CRASH_KILL);
    for (uint64_t serial = 1; serial <= 3; serial++)
        assert_int_equal((serial == 2 ? send_letter : send_large)(world, 1, in, (struct letter_form){.serial = serial}),
                         RB_OK);
    world_run_for(world, 5 * SECOND_MS);
    world_start(world, 3);
    audit_rest(world);
    assert_true(world_move_leader(world, out.entity, 3));
    take_all(world, 3, out, 3, "1 2 3");
    assert_int_equal(world->bulks_read, 2);
    audit_emptiness(world);
    scenario_end(world);
}

static bool count_repacks(void *count, struct bytes key, struct bytes value)
{
    (void)value;
    *(size_t *)count += storage_key_number(key) >= FIRST_REPACK;
    return true;
}

/* All of it shares an entry with a small message that is much larger. */
static void its_pieces_are_repacked(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = story_create(world, ENTITY_QUEUE, "in", standard_settings());
    struct operation small = {0};
    start_letters(world, 1, queue, &(struct letter_form){.serial = 1, .size = 10 * BULK_BYTES}, 1, &small);
    assert_int_equal(send_large(world, 1, queue, (struct letter_form){.serial = 2}), RB_OK);
    struct inbox inbox;
    inbox_open(&inbox, world, 1, queue, RECEIVE_AND_DELETE, 1);
    assert_true(inbox_await(&inbox, 1, 10 * SECOND_MS));
    inbox_close(&inbox);
    world_run_for(world, 50 * SECOND_MS);

    struct storage *storage = &world->nodes[1].disk.storage;
    struct storage_key from = pack_key(0, 0), to = pack_key(UINT64_MAX, 0);
    struct error error;
    size_t repacks = 0;
    assert_int_equal(storage->scan(storage, NULL, STORAGE_PACKS, storage_key_bytes(&from), storage_key_bytes(&to),
                                   count_repacks, &repacks, &error),
                     RB_OK);
    assert_int_not_equal(repacks, 0);
    take_all(world, 1, queue, 1, "2");
    assert_int_equal(world->bulks_read, 1);
    audit_emptiness(world);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_keeps_its_place_and_outlives_two_leaders),
        cmocka_unit_test(pieces_that_never_become_a_message_go),
        cmocka_unit_test(one_that_is_not_read_to_its_end_is_not_deleted),
        cmocka_unit_test(it_travels_in_snapshots_and_outboxes),
        cmocka_unit_test(its_pieces_are_repacked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
