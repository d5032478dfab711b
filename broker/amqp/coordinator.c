#include "broker/amqp/coordinator.h"

#include "broker/amqp/outcome.h"
#include "broker/amqp/transactions.h"
#include "proto/amqp/message.h"

enum { COORDINATOR_CREDIT = 1024, COORDINATOR_MESSAGE_BYTES_MAX = 4 * 1024 };
enum { DECLARE_GLOBAL_ID = 0 };
enum { DISCHARGE_ID, DISCHARGE_FAIL };

struct coordinator {
    struct link link;
    bool is_cross_entity;
    struct address via;
};

static struct coordinator *coordinator_of(struct link *link)
{
    return CONTAINER_OF(link, struct coordinator, link);
}

static struct coordinator *find_cross_entity(const struct link *link)
{
    for (struct amqp_link *wire = NULL; (wire = amqp_link_next_sibling(link->wire, wire)) != NULL;)
        if (wire->handler == &COORDINATOR_LINK.handler && coordinator_of(wire->owner)->is_cross_entity)
            return coordinator_of(wire->owner);
    return NULL;
}

void coordinator_note_use(const struct link *link)
{
    struct coordinator *coordinator = find_cross_entity(link);
    if (coordinator != NULL && coordinator->via.entity == 0)
        coordinator->via.entity = link->via.entity != 0 ? link->via.entity : link->address.entity;
}

struct address coordinator_via(const struct link *link)
{
    const struct coordinator *coordinator = find_cross_entity(link);
    return coordinator != NULL ? coordinator->via : (struct address){0};
}

static enum status declare(struct link *link, uint32_t delivery, struct amqp_value fields, struct error *error)
{
    if (amqp_list_get(fields, DECLARE_GLOBAL_ID).type != AMQP_NULL)
        return error_set(error, RB_UNSUPPORTED, "distributed transactions are not supported");
    struct amqp_transaction_id id;
    if (farewell_check_declare(link->client, error) != RB_OK || transactions_declare(link, &id, error) != RB_OK)
        return error->code;
    amqp_link_settle_declared(link->wire, delivery, &id);
    return RB_OK;
}

static enum status obey(struct link *link, const struct amqp_arrival *arrival, struct error *error)
{
    if (arrival->settled)
        return error_set(error, RB_NOT_ALLOWED, "a declare or discharge must be sent unsettled, to take its answer");
    struct amqp_message message;
    if (amqp_message_validate(arrival->payload, &message, error) != RB_OK)
        return error->code;
    struct amqp_value body = amqp_body_value(&message);
    struct amqp_value fields = amqp_undescribed(body);
    if (amqp_code_of(body) == AMQP_DECLARE)
        return declare(link, arrival->id, fields, error);
    if (amqp_code_of(body) != AMQP_DISCHARGE)
        return error_set(error, RB_PROTOCOL, "a coordinator takes only a declare or a discharge");
    struct amqp_transaction_id id = amqp_transaction_id_of(amqp_list_get(fields, DISCHARGE_ID));
    transactions_discharge(link, arrival->id, &id, !amqp_is_true(amqp_list_get(fields, DISCHARGE_FAIL)));
    return RB_OK;
}

static void arrived(struct amqp_link *wire, const struct amqp_arrival *arrival)
{
    struct link *link = wire->owner;
    struct error error;
    if (wire->credit <= COORDINATOR_CREDIT / 2)
        farewell_grant(link, COORDINATOR_CREDIT);
    if (outcome_screen(link, arrival) && obey(link, arrival, &error) != RB_OK)
        outcome_refuse(link, delivery_of(arrival), &error);
}

static bool session_carries_messages(const struct link *link)
{
    for (struct amqp_link *wire = NULL; (wire = amqp_link_next_sibling(link->wire, wire)) != NULL;)
        if (wire->handler == &SEND_LINK.handler || wire->handler == &RECEIVE_LINK.handler)
            return true;
    return false;
}

static void open_coordinator(struct link *link)
{
    coordinator_of(link)->is_cross_entity = !session_carries_messages(link);
    link->wire->message_bytes_max = COORDINATOR_MESSAGE_BYTES_MAX;
    amqp_link_accept(link->wire, (struct bytes){0});
    farewell_grant(link, COORDINATOR_CREDIT);
}

const struct link_kind COORDINATOR_LINK = {
    .size = sizeof(struct coordinator),
    .handler = {.arrived = arrived, .detached = link_detached},
    .open = open_coordinator,
    .close = transactions_end_all,
};
