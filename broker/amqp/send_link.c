/* A link on which the client sends messages to an entity. */
#include "broker/amqp/intake.h"
#include "broker/amqp/outcome.h"
#include "proto/amqp/writer.h"

/* Topped up at half, so a sender always has at least a thousand. Bytes are bounded apart from it. */
enum { SEND_CREDIT = 2048 };

static void top_up(struct link *link)
{
    if (link->wire->credit > SEND_CREDIT / 2)
        return;
    if (client_may_have_credit(link->client))
        amqp_link_grant(link->wire, SEND_CREDIT);
    else
        link_wait(link);
}

static void pass_on(struct link *link, const struct amqp_arrival *arrival, const struct incoming_message *messages,
                    size_t count)
{
    struct delivery delivery = {arrival->id, arrival->settled};
    gateway_send(link->client->gateway, link->address, messages, count,
                 outcome_await(link, delivery, AMQP_ACCEPTED, arrival->payload.size));
    client_note_send(link->client);
}

static enum status send_batch(struct link *link, const struct amqp_arrival *arrival, uint64_t now_ms,
                              struct error *error)
{
    struct incoming_message *messages;
    size_t count;
    if (intake_batch(arrival->payload, now_ms, &messages, &count, error) != RB_OK)
        return error->code;
    if (count > 0)
        pass_on(link, arrival, messages, count);
    else if (!arrival->settled)
        amqp_link_settle(link->wire, arrival->id, AMQP_ACCEPTED, NULL);
    free(messages);
    return RB_OK;
}

static enum status send_arrival(struct link *link, const struct amqp_arrival *arrival, struct error *error)
{
    uint64_t now_ms = gateway_time_ms(link->client->gateway);
    if (arrival->format == AMQP_BATCH_FORMAT)
        return send_batch(link, arrival, now_ms, error);
    if (arrival->format != 0)
        return error_set(error, RB_UNSUPPORTED, "message format 0x%08" PRIx32 " is not supported", arrival->format);
    if (intake_message(arrival->payload, now_ms, error) != RB_OK)
        return error->code;
    pass_on(link, arrival, &(struct incoming_message){.encoded = arrival->payload}, 1);
    return RB_OK;
}

static void arrived(struct amqp_link *wire, const struct amqp_arrival *arrival)
{
    struct link *link = wire->owner;
    struct error error;
    top_up(link);
    if (outcome_screen(link, arrival) && send_arrival(link, arrival, &error) != RB_OK)
        outcome_refuse(link, (struct delivery){arrival->id, arrival->settled}, &error);
}

static void apply_settings(struct link *link, const struct entity *entity)
{
    link->wire->message_bytes_max = entity->settings.values[SETTING_MAX_MESSAGE_SIZE_KB] * KIB;
}

static enum status check_attach(const struct link *link, struct error *error)
{
    if (link->address.subqueue != SUBQUEUE_MAIN)
        return error_set(error, RB_NOT_ALLOWED, "messages cannot be sent to a dead-letter queue");
    if (amqp_map_get(link->wire->attach.properties, "com.microsoft:transfer-destination-address").type != AMQP_NULL)
        return error_set(error, RB_UNSUPPORTED, "sending via another entity is not supported");
    return RB_OK;
}

static void open_sender(struct link *link)
{
    struct error error;
    if (check_attach(link, &error) != RB_OK) {
        link_fail(link, &error);
        return;
    }
    apply_settings(link, catalog_entity(gateway_catalog(link->client->gateway), link->address.entity));

    struct buffer properties = {0};
    size_t map = amqp_begin_map(&properties);
    amqp_put_symbol(&properties, bytes_of_text("com.microsoft:max-message-batch-size"));
    amqp_put_ulong(&properties, MIN(link->wire->message_bytes_max, BATCH_BYTES_MAX));
    amqp_end(&properties, map);
    amqp_link_accept(link->wire, buffer_bytes(&properties));
    buffer_free(&properties);
    top_up(link);
}

const struct link_kind SEND_LINK = {
    .size = sizeof(struct link),
    .handler = {.arrived = arrived, .detached = link_detached},
    .open = open_sender,
    .retry = top_up,
    .entity_changed = apply_settings,
};
