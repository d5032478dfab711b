/* A link on which the client receives an entity's messages and settles them. */
#include "broker/amqp/outcome.h"
#include "broker/amqp/render.h"
#include "broker/amqp/verdict.h"
#include "broker/gateway/receiver.h"
#include "proto/uuid.h"

_Static_assert(sizeof(struct lock_token) == AMQP_TAG_BYTES, "a delivery's tag is its lock token");

struct receive_link {
    struct link link;
    struct receiver_handler handler;
    struct receiver *receiver;
    enum receive_mode mode;
    bool declined; /* a message was offered that the client could not take */
    bool draining;
    bool flowed_while_draining;
};

static struct receive_link *receive_link_of(struct link *link)
{
    return CONTAINER_OF(link, struct receive_link, link);
}

static bool deliver(struct receiver_handler *handler, const struct outgoing_message *message)
{
    struct receive_link *self = CONTAINER_OF(handler, struct receive_link, handler);
    struct link *link = &self->link;
    if (!link_can_send_or_wait(link)) {
        self->declined = true;
        return false;
    }
    struct lock_token tag = message->token;
    uuid_swap_guid_order(tag.bytes);
    struct amqp_departure departure =
        amqp_link_begin_send(link->wire, tag.bytes, self->mode == RECEIVE_PEEK_LOCK ? AMQP_TRACKED : AMQP_PRESETTLED);
    render_message(departure.out, link->address.entity, message, RENDER_WHOLE);
    amqp_link_end_send(link->wire, &departure);
    return true;
}

static void resume(struct link *link)
{
    struct receive_link *self = receive_link_of(link);
    if (self->declined)
        receiver_resume(self->receiver);
    self->declined = false;
}

static void pass_on_flow(struct receive_link *self)
{
    receiver_set_credit(self->receiver, self->link.wire->credit);
    self->draining = self->link.wire->drain;
    if (self->draining)
        receiver_drain(self->receiver);
}

static void flowed(struct amqp_link *wire)
{
    struct receive_link *self = receive_link_of(wire->owner);
    /* The answer to a drain takes all credit with it, so newer credit is passed on after that. */
    if (self->draining)
        self->flowed_while_draining = true;
    else
        pass_on_flow(self);
    resume(&self->link);
}

static void drained(struct receiver_handler *handler)
{
    struct receive_link *self = CONTAINER_OF(handler, struct receive_link, handler);
    self->draining = false;
    if (self->flowed_while_draining)
        pass_on_flow(self);
    else
        amqp_link_finish_drain(self->link.wire);
    self->flowed_while_draining = false;
}

static void failed(struct receiver_handler *handler, const struct error *failure)
{
    link_fail(&CONTAINER_OF(handler, struct receive_link, handler)->link, failure);
}

static void decided(struct amqp_link *wire, const struct amqp_verdict *decision)
{
    struct link *link = wire->owner;
    struct delivery delivery = {decision->id, decision->settled};
    struct verdict verdict;
    struct error error;
    if (verdict_read(decision->state, &verdict, &error) == RB_OK) {
        struct lock_token token;
        memcpy(token.bytes, decision->tag, sizeof token.bytes);
        uuid_swap_guid_order(token.bytes);
        gateway_settle(link->client->gateway, link->address, verdict.settlement, &token, 1,
                       buffer_bytes(&verdict.amendments),
                       outcome_await(link, delivery, verdict.answer, verdict.amendments.size));
    } else {
        outcome_refuse(link, delivery, &error);
    }
    buffer_free(&verdict.amendments);
}

/* To ignore a filter, or a wish to browse, would take messages that the client did not ask for. */
static enum status check_source(struct amqp_value source, struct error *error)
{
    if (bytes_equal_text(amqp_text(amqp_terminus_get(source, TERMINUS_DISTRIBUTION_MODE)), "copy"))
        return error_set(error, RB_UNSUPPORTED, "browsing on a link is not supported; peek instead");
    struct amqp_cursor filters = amqp_elements(amqp_terminus_get(source, TERMINUS_FILTER));
    struct amqp_value name, filter;
    if (!amqp_next_pair(&filters, &name, &filter))
        return RB_OK;
    if (bytes_equal_text(amqp_text(name), "com.microsoft:session-filter"))
        return error_set(error, RB_UNSUPPORTED, "message sessions are not supported");
    return error_set(error, RB_UNSUPPORTED, "the filter '%.*s' is not supported", BYTES_FORMAT(amqp_text(name)));
}

static void open_receiver(struct link *link)
{
    struct receive_link *self = receive_link_of(link);
    struct error error;
    if (check_source(link->wire->attach.source, &error) != RB_OK) {
        link_fail(link, &error);
        return;
    }
    self->mode = link->wire->attach.send_mode == AMQP_SEND_SETTLED ? RECEIVE_AND_DELETE : RECEIVE_PEEK_LOCK;
    self->handler = (struct receiver_handler){.deliver = deliver, .drained = drained, .failed = failed};
    self->receiver = receiver_open(link->client->gateway, link->address, self->mode, &self->handler);
    amqp_link_accept(link->wire, (struct bytes){0});
    if (link->wire->credit > 0 || link->wire->drain)
        pass_on_flow(self);
}

static void close_receiver(struct link *link)
{
    if (receive_link_of(link)->receiver != NULL)
        receiver_close(receive_link_of(link)->receiver);
}

const struct link_kind RECEIVE_LINK = {
    .size = sizeof(struct receive_link),
    .handler = {.flowed = flowed, .decided = decided, .detached = link_detached},
    .open = open_receiver,
    .retry = resume,
    .close = close_receiver,
};
