/* A client's bytes, into the AMQP engine under an owner that accepts whatever it is asked. */
#include "proto/amqp/connection.h"
#include "proto/amqp/link.h"
#include "tests/fuzz/conversation.h"

enum { MESSAGE_BYTES_MAX = 2000, WHOLE_BYTES_MAX = 200, DELIVERY_BYTES = 700, DELIVERIES_PER_FLOW = 3 };

static void on_arrived(struct amqp_link *link, const struct amqp_arrival *arrival)
{
    CHECK(arrival->payload.size <= MESSAGE_BYTES_MAX);
    exact_free(exact_copy(arrival->payload));
    if (arrival->settled || arrival->kind == AMQP_ARRIVED_ABORTED)
        return;
    if (arrival->transaction.present)
        amqp_link_settle_within(link, arrival->id, &arrival->transaction, AMQP_ACCEPTED);
    else
        amqp_link_settle(link, arrival->id, arrival->id % 4 == 3 ? AMQP_REJECTED : AMQP_ACCEPTED, NULL);
}

static void on_part(struct amqp_link *link, const struct amqp_arrival *arrival)
{
    (void)link;
    exact_free(exact_copy(arrival->payload));
}

static void on_flowed(struct amqp_link *link)
{
    for (uint8_t count = 0; count < DELIVERIES_PER_FLOW && amqp_link_can_send(link); count++) {
        struct amqp_departure departure = amqp_link_begin_send(link, (uint8_t[AMQP_TAG_BYTES]){count}, AMQP_TRACKED);
        memset(buffer_extend(departure.out, DELIVERY_BYTES), count, DELIVERY_BYTES);
        amqp_link_end_send(link, &departure);
    }
    if (link->drain)
        amqp_link_finish_drain(link);
}

static void on_decided(struct amqp_link *link, const struct amqp_verdict *verdict)
{
    struct amqp_transaction_id transaction = amqp_state_transaction(verdict->state);
    if (verdict->settled)
        return;
    if (transaction.present)
        amqp_link_answer_within(link, verdict, &transaction, AMQP_ACCEPTED);
    else
        amqp_link_settle(link, verdict->id, AMQP_ACCEPTED, NULL);
}

static void on_detached(struct amqp_link *link)
{
    (void)link;
}

/* Refuses the links whose names start with '!'. */
static void on_attached(struct amqp_connection *connection, struct amqp_link *link)
{
    static const struct amqp_link_handler handler = {
        .arrived = on_arrived, .flowed = on_flowed, .decided = on_decided, .detached = on_detached, .part = on_part};
    (void)connection;
    if (bytes_start_with(link->attach.name, bytes_of_text("!"))) {
        amqp_link_close(link, &(struct amqp_fault){AMQP_INVALID_FIELD, "refused"});
        return;
    }
    link->handler = &handler;
    link->message_bytes_max = MESSAGE_BYTES_MAX;
    link->whole_bytes_max = link->attach.handle % 2 == 0 ? WHOLE_BYTES_MAX : 0;
    amqp_link_accept(link, (struct bytes){0});
    if (!link->attach.client_receives)
        amqp_link_grant(link, 10);
}

static void on_login(struct amqp_connection *connection, struct bytes hostname, struct bytes user,
                     struct bytes password)
{
    (void)hostname;
    connection->trusted = bytes_equal(user, password);
    amqp_connection_answer_login(connection, connection->trusted ? AMQP_LOGIN_OK : AMQP_LOGIN_REFUSED);
}

static void on_opened(struct amqp_connection *connection, const struct amqp_open *open)
{
    (void)connection, (void)open;
}

static void on_step_dropped(struct amqp_connection *connection, const struct amqp_transaction_id *transaction)
{
    (void)connection;
    CHECK(transaction->present);
}

static void do_nothing(struct amqp_connection *connection)
{
    (void)connection;
}

/* Offers `step` more bytes whenever the engine wants more. Returns its answers. */
static struct buffer converse(struct bytes input, size_t step)
{
    static const struct amqp_connection_handler handler = {on_login,   on_opened,  on_attached,
                                                           do_nothing, do_nothing, on_step_dropped};
    struct amqp_connection connection;
    struct buffer out = {0};
    amqp_connection_init(&connection, &handler, &out);
    for (size_t offered = 0; connection.phase != AMQP_FINISHED && offered < input.size;) {
        offered = MIN(offered + step, input.size);
        struct bytes copy = exact_copy(bytes_of(input.data, offered));
        size_t used = amqp_connection_receive(&connection, copy);
        exact_free(copy);
        CHECK(used <= offered);
        input = bytes_after(input, used);
        offered = used > 0 ? 0 : offered;
    }
    for (int tick = 0; tick < 3 && connection.phase == AMQP_OPENED; tick++)
        amqp_connection_tick(&connection, true);
    amqp_connection_flush(&connection);
    conversation_check_answers(buffer_bytes(&out), AMQP_FRAME_BYTES_MAX);
    amqp_connection_free(&connection);
    return out;
}

static void run(struct bytes input)
{
    struct buffer at_once = converse(input, input.size), in_drops = converse(input, 7 + input.size / 64);
    CHECK(bytes_equal(buffer_bytes(&at_once), buffer_bytes(&in_drops)));
    buffer_free(&at_once);
    buffer_free(&in_drops);
}

static void sow(struct seeds *seeds)
{
    struct buffer opening = {0};
    conversation_open(&opening, "key", "key");
    conversations_sow(seeds, buffer_bytes(&opening));
    buffer_free(&opening);
    conversation_open(&seeds->next, NULL, NULL);
    seeds_end_one(seeds);
}

const struct fuzz_target FUZZ_FRAMES = {"frames", run, sow, 5000};
