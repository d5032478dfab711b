/* A transaction is gathered at the gateway, staged, and made visible by one command of one partition. */
#include "broker/gateway/channel.h"
#include "broker/gateway/transaction.h"
#include "broker/model/operations.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/stories.h"

struct counter {
    struct world *world;
    struct address in, out;
    struct lock_token token; /* of letter 1, in `in` */
};

static struct lock_token lock_one(struct world *world, struct address address, uint64_t serial)
{
    struct inbox inbox;
    assert_int_equal(send_letter(world, 1, address, (struct letter_form){.serial = serial}), RB_OK);
    inbox_open(&inbox, world, 1, address, RECEIVE_PEEK_LOCK, 1);
    assert_true(inbox_await(&inbox, 1, SECOND_MS));
    struct lock_token token = inbox.taken.list[0].token;
    inbox_close(&inbox);
    return token;
}

static struct counter open_counter(struct world_options options)
{
    struct counter counter = {.world = scenario_begin(options)};
    counter.in = story_create(counter.world, ENTITY_QUEUE, "in", standard_settings());
    counter.out = story_create(counter.world, ENTITY_QUEUE, "out", standard_settings());
    counter.token = lock_one(counter.world, counter.in, 1);
    return counter;
}

static void add_send(struct transaction *transaction, struct address address, struct letter_form form)
{
    struct buffer letter = {0};
    struct error error;
    letter_encode(&letter, &form);
    assert_int_equal(transaction_send(transaction, address, NULL,
                                      &(struct incoming_message){.encoded = buffer_bytes(&letter)}, 1, &error),
                     RB_OK);
    buffer_free(&letter);
}

static enum status add_completion(struct transaction *transaction, struct address address, struct lock_token token)
{
    struct error error;
    return transaction_settle(transaction, address, SETTLE_COMPLETE, &token, 1, (struct bytes){0}, &error);
}

/* Completes letter 1, and sends 2 and 3 onwards and 4 back. */
static struct transaction *gather(const struct counter *counter, uint32_t node, size_t size)
{
    struct transaction *transaction = transaction_begin(world_gateway(counter->world, node));
    assert_int_equal(add_completion(transaction, counter->in, counter->token), RB_OK);
    for (uint64_t serial = 2; serial <= 4; serial++)
        add_send(transaction, serial < 4 ? counter->out : counter->in,
                 (struct letter_form){.serial = serial, .size = size});
    return transaction;
}

static enum status commit(struct world *world, uint32_t node, struct transaction *transaction)
{
    struct operation operation = {0};
    world_gateway(world, node);
    transaction_commit(transaction, operation_call(&operation));
    return operation_await(world, &operation);
}

static void assert_counter(const struct counter *counter, uint32_t node, const char *in, const char *out)
{
    world_run_for(counter->world, SECOND_MS);
    assert_letters(counter->world, node, counter->in, in);
    assert_letters(counter->world, node, counter->out, out);
}

static void a_commit_survives_its_leader_whole_and_once(void **state)
{
    (void)state;
    for (uint64_t crash_ms = 0; crash_ms < 12; crash_ms++) {
        struct counter counter = open_counter((struct world_options){.seed = crash_ms});
        uint32_t leader = world_await_leader(counter.world, counter.in.entity), gateway = other_node(leader, 0);
        struct operation operation = {0};
        transaction_commit(gather(&counter, gateway, 140 * KIB), operation_call(&operation));
        world_run_for(counter.world, crash_ms);
        world_crash(counter.world, leader, CRASH_REBOOT);
        assert_int_equal(operation_await(counter.world, &operation), RB_OK);
        assert_counter(&counter, gateway, "4", "2 3");
        scenario_end(counter.world);
    }
}

static void a_settlement_elsewhere_fails_it_and_the_locks_hold(void **state)
{
    (void)state;
    struct counter counter = open_counter((struct world_options){0});
    struct lock_token foreign = lock_one(counter.world, counter.out, 9);
    struct transaction *transaction = gather(&counter, 2, 0);
    assert_int_equal(add_completion(transaction, counter.out, foreign), RB_NOT_ALLOWED);
    assert_int_equal(commit(counter.world, 2, transaction), RB_NOT_ALLOWED);
    assert_counter(&counter, 2, "1", "9");
    assert_int_equal(client_settle(counter.world, 3, counter.in, SETTLE_COMPLETE, counter.token), RB_OK);
    scenario_end(counter.world);
}

static void a_step_that_fails_undoes_those_before_it(void **state)
{
    (void)state;
    struct counter counter = open_counter((struct world_options){0});
    struct transaction *transaction = gather(&counter, 2, 0);
    story_update(counter.world, 1, counter.in, SETTING_STATUS, STATUS_SEND_DISABLED);
    assert_int_equal(commit(counter.world, 2, transaction), RB_DISABLED);
    assert_counter(&counter, 2, "1", "");
    assert_int_equal(client_settle(counter.world, 3, counter.in, SETTLE_COMPLETE, counter.token), RB_OK);
    audit_emptiness(counter.world);
    scenario_end(counter.world);
}

static void what_its_target_refuses_becomes_a_transfer_dead_letter(void **state)
{
    (void)state;
    struct counter counter = open_counter((struct world_options){0});
    struct transaction *transaction = gather(&counter, 2, 0);
    story_update(counter.world, 1, counter.out, SETTING_STATUS, STATUS_SEND_DISABLED);
    assert_int_equal(commit(counter.world, 2, transaction), RB_OK);
    assert_counter(&counter, 2, "4", "");
    assert_letters(counter.world, 2, subqueue_of(counter.in, SUBQUEUE_TRANSFER_DEAD_LETTER), "2 3");
    scenario_end(counter.world);
}

static void keep_number(struct schedule_call *call, uint64_t sequence)
{
    struct operation *operation = CONTAINER_OF(call, struct operation, schedule);
    messages_add(&operation->peeked, &(struct outgoing_message){.sequence = sequence});
}

static void a_scheduled_number_is_told_first_and_is_real_after_the_commit(void **state)
{
    (void)state;
    struct counter counter = open_counter((struct world_options){0});
    struct world *world = counter.world;
    struct transaction *transaction = transaction_begin(world_gateway(world, 2));
    struct operation schedule = {.schedule.numbered = keep_number}, cancel = {0};
    struct buffer letter = {0};
    letter_encode(&letter,
                  &(struct letter_form){.serial = 2, .due_ms = timeline_unix_ms(&world->timeline) + 60 * SECOND_MS});
    assert_int_equal(add_completion(transaction, counter.in, counter.token), RB_OK);
    operation_call(&schedule);
    transaction_schedule(transaction, counter.out, &(struct incoming_message){.encoded = buffer_bytes(&letter)}, 1,
                         &schedule.schedule);
    assert_int_equal(operation_await(world, &schedule), RB_OK);
    assert_int_equal(send_letter(world, 3, counter.out, (struct letter_form){.serial = 3}), RB_OK);
    assert_counter(&counter, 2, "1", "3");

    assert_int_equal(commit(world, 2, transaction), RB_OK);
    assert_counter(&counter, 2, "", "2 3");
    gateway_cancel_scheduled(world_gateway(world, 3), counter.out, &schedule.peeked.list[0].sequence, 1,
                             operation_call(&cancel));
    assert_int_equal(operation_await(world, &cancel), RB_OK);
    assert_counter(&counter, 2, "", "3");
    messages_free(&schedule.peeked);
    buffer_free(&letter);
    scenario_end(world);
}

static void what_is_staged_is_unseen_and_ends_with_its_gateway(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct address queue = story_create(world, ENTITY_QUEUE, "in", standard_settings());
    struct operation operation = {0};
    struct request *request = request_new(OPERATION_STAGE);
    buffer_put_varint(&request->operation, 1);
    buffer_put_varint(&request->operation, 0);
    carried_message_write(&request->operation, &(struct carried_message){.encoded = bytes_of_text("staged")});
    channel_submit(channel_to(world_gateway(world, 2), (uint32_t)queue.entity), request, operation_call(&operation));
    assert_int_equal(operation_await(world, &operation), RB_OK);
    assert_contents(world, 1, queue, "");
    world_crash(world, 2, CRASH_KILL);
    world_heal(world);
    audit_emptiness(world);
    scenario_end(world);
}

struct bottleneck {
    uint32_t node;
    unsigned large_packets;
};

static bool pass_one_large_packet(void *context, uint32_t from, uint32_t to, struct bytes packet)
{
    (void)to;
    struct bottleneck *bottleneck = context;
    return from == bottleneck->node && packet.size > 100 * KIB && bottleneck->large_packets++ > 0;
}

static void a_commit_that_timed_out_leaves_nothing_staged(void **state)
{
    (void)state;
    struct counter counter = open_counter((struct world_options){.limits.request_timeout_ms = 2 * SECOND_MS});
    struct bottleneck bottleneck = {other_node(world_await_leader(counter.world, counter.in.entity), 0), 0};
    assert_letters(counter.world, bottleneck.node, counter.in, "1");
    counter.world->wire.intercept = pass_one_large_packet;
    counter.world->wire.intercept_context = &bottleneck;
    assert_int_equal(commit(counter.world, bottleneck.node, gather(&counter, bottleneck.node, 900 * KIB)), RB_TIMEOUT);
    counter.world->wire.intercept = NULL;
    assert_counter(&counter, bottleneck.node, "1", "");
    assert_int_equal(client_settle(counter.world, 1, counter.in, SETTLE_COMPLETE, counter.token), RB_OK);
    audit_emptiness(counter.world);
    scenario_end(counter.world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commit_survives_its_leader_whole_and_once),
        cmocka_unit_test(a_settlement_elsewhere_fails_it_and_the_locks_hold),
        cmocka_unit_test(a_step_that_fails_undoes_those_before_it),
        cmocka_unit_test(what_its_target_refuses_becomes_a_transfer_dead_letter),
        cmocka_unit_test(a_scheduled_number_is_told_first_and_is_real_after_the_commit),
        cmocka_unit_test(what_is_staged_is_unseen_and_ends_with_its_gateway),
        cmocka_unit_test(a_commit_that_timed_out_leaves_nothing_staged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
