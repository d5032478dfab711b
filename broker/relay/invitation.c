#include "broker/relay/invitation.h"

#include "base/endpoint.h"
#include "broker/relay/messages.h"
#include "proto/uuid.h"

/* News of a listener takes a moment to arrive, and one that has lost its node takes a moment to come back. */
enum { RETRY_MS = 20, ATTEMPTS_MAX = 25 };

static void fail(struct invitation *invitation, const struct error *cause)
{
    invitation_stop(invitation);
    invitation->failed(invitation, cause);
}

static void make_offer(struct timer *timer)
{
    struct invitation *invitation = CONTAINER_OF(timer, struct invitation, retry);
    const struct party *party = invitation->party;
    const struct relay_listener *listener = presence_choose(shard_presences(party->shard), party->warrant.namespace_id,
                                                            bytes_of_text(party->warrant.relay));
    struct error error;
    if (invitation->attempts++ == ATTEMPTS_MAX) {
        error_set(&error, RB_NOT_FOUND,
                  listener != NULL            ? "no listener of the relay '%s' takes senders"
                  : party->warrant.is_dynamic ? "there is no relay '%s'"
                                              : "the relay '%s' has no listener",
                  party->warrant.relay);
        fail(invitation, &error);
    } else if (listener == NULL) {
        timer_start(timer, RETRY_MS);
    } else {
        struct buffer copy = {0};
        buffer_put(&copy, buffer_bytes(&invitation->offer));
        invitation->pipe = pipe_open(shard_pipes(party->shard), &listener->address, &invitation->offer_handler);
        pipe_send(invitation->pipe, MESSAGE_OFFER, &copy);
    }
}

static void on_answer(struct pipe_handler *handler, uint8_t kind, struct bytes message)
{
    struct invitation *invitation = CONTAINER_OF(handler, struct invitation, offer_handler);
    if (kind == MESSAGE_REVOKED) {
        fail(invitation, &(struct error){RB_NOT_FOUND, "the listener's key or role was taken away"});
    } else if (kind == MESSAGE_FRAMES && invitation->answered != NULL && !invitation->is_claimed) {
        port_close(&invitation->port);
        invitation->is_binding = true;
        invitation->answered(invitation, message);
    }
}

static void on_offer_ended(struct pipe_handler *handler, enum pipe_ending ending)
{
    struct invitation *invitation = CONTAINER_OF(handler, struct invitation, offer_handler);
    invitation->pipe = NULL;
    if (invitation->is_claimed)
        return;
    if (invitation->is_binding && ending != PIPE_REFUSED && ending != PIPE_UNREACHABLE)
        fail(invitation, &(struct error){RB_IO, "the listener went away before it had answered"});
    else
        timer_start(&invitation->retry, RETRY_MS);
}

static void void_address(struct invitation *invitation)
{
    port_close(&invitation->port);
    timer_stop(&invitation->retry);
    buffer_free(&invitation->offer);
}

static void on_called(struct port *port, struct pipe *pipe, uint8_t kind, struct bytes message)
{
    struct invitation *invitation = CONTAINER_OF(port, struct invitation, port);
    struct reader reader = reader_of(message);
    if (kind != MESSAGE_CLAIM || reader_u8(&reader) != invitation->action)
        return;
    unsigned refusal = reader_varint32(&reader);
    struct buffer consent = {0};
    buffer_put_varint(&consent, invitation->party->warrant.namespace_id);
    pipe_adopt(pipe, invitation->handler);
    pipe_send(pipe, MESSAGE_CONSENT, &consent);
    invitation->party->pipe = pipe;
    invitation->is_claimed = true;
    void_address(invitation);
    if (invitation->pipe != NULL)
        pipe_send(invitation->pipe, MESSAGE_TAKEN, &(struct buffer){0});
    invitation->claimed(invitation, &(struct claim){refusal, reader.rest});
}

void invitation_init(struct invitation *invitation, struct exchange *exchange)
{
    invitation->port.called = on_called;
    invitation->offer_handler = (struct pipe_handler){on_answer, NULL, on_offer_ended};
    timer_init(&invitation->retry, gateway_scheduler(exchange->gateway), make_offer);
    port_open(shard_pipes(exchange->service->shard), &invitation->port);
}

json_object *invitation_describe(const struct invitation *invitation, const struct exchange *exchange,
                                 struct bytes target, struct bytes id)
{
    struct platform *platform = gateway_scheduler(exchange->gateway)->platform;
    uint8_t random[16];
    platform->random(platform, random, sizeof random);
    struct uuid_text drawn = uuid_to_text(random);
    id = id.size > 0 ? id : bytes_of_text(drawn.text);
    struct buffer address = {0};
    buffer_put(&address, target);
    address_add_rendezvous(&address, invitation->action, id, &invitation->port.address);
    json_object *description = json_object_new_object();
    json_set(description, "address", json_of_bytes(buffer_bytes(&address)));
    json_set(description, "id", json_of_bytes(id));
    buffer_free(&address);
    struct endpoint sender;
    if (endpoint_parse(exchange->client, &sender, &(struct error){0}) == RB_OK) {
        json_object *remote = json_set_object(description, "remoteEndpoint");
        json_set_text(remote, "address", sender.host);
        json_set_number(remote, "port", sender.port);
    }
    return description;
}

void invitation_send(struct invitation *invitation, json_object *description, struct bytes body)
{
    json_object *notice = json_object_new_object();
    json_set(notice, action_name(invitation->action), description);
    buffer_put_sized(&invitation->offer, bytes_of_text(json_text(notice)));
    buffer_put(&invitation->offer, body);
    json_object_put(notice);
    make_offer(&invitation->retry);
}

void invitation_stop(struct invitation *invitation)
{
    void_address(invitation);
    pipe_close(invitation->pipe);
    invitation->pipe = NULL;
}
