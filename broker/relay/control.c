#include "broker/relay/control.h"

#include "broker/relay/messages.h"
#include "broker/relay/party.h"
#include "proto/websocket/handshake.h"
#include "proto/websocket/websocket.h"

enum {
    PING_AFTER_MS = 20 * 1000, /* of silence */
    UNANSWERED_PINGS_MAX = 2,
    EXPIRY_GRACE_MS = 3000, /* Microsoft's Node packages renew a token in the second in which it expires */
    EXPIRY_LOOK_MS_MAX = 60 * 1000,
};

/* A sender that has been announced, and is still there. */
struct offer {
    struct pipe_handler handler;
    struct pipe *pipe;
    struct control *control;
    char *id; /* a request's; for a WebSocket, whose id is the sender's choice, its address */
    bool is_taken;
    UT_hash_handle hh;
};

struct control {
    struct party party;
    struct websocket websocket;
    char *origin; /* scheme and host, by which the listener reaches the cluster */
    struct port port;
    struct relay_listener *presence;
    struct offer *offers;
    size_t waiting_count;    /* of those that are not taken */
    struct offer *answering; /* whose response's body comes next */
    struct buffer message;   /* that is arriving */
    struct timer expiry;
    unsigned unanswered_pings;
};

static struct control *control_of(struct party *party)
{
    return CONTAINER_OF(party, struct control, party);
}

/* A token that has merely expired passes the review, and leaves the senders alone. */
static void dismiss_senders_if_revoked(struct party *party)
{
    if (warrant_review(party->gateway, party->transport->peer_address, &party->warrant, &(struct error){0}) == RB_OK)
        return;
    for (struct offer *offer = control_of(party)->offers; offer != NULL; offer = offer->hh.next)
        pipe_send(offer->pipe, MESSAGE_REVOKED, &(struct buffer){0});
}

static void dismiss(struct party *party, enum close_code code, const struct error *cause)
{
    struct websocket *websocket = &control_of(party)->websocket;
    if (!websocket->closed)
        frame_write_close(&party->transport->output, code, cause->text, NULL);
    websocket->closed = true;
    if (code == CLOSE_POLICY_VIOLATION)
        dismiss_senders_if_revoked(party);
    party_close(party);
}

static void offer_free(struct offer *offer)
{
    struct control *control = offer->control;
    if (control->answering == offer)
        control->answering = NULL;
    HASH_DELETE(hh, control->offers, offer);
    control->waiting_count -= !offer->is_taken;
    pipe_close(offer->pipe);
    free(offer->id);
    free(offer);
}

static void leave_if_done(struct control *control)
{
    if (control->presence == NULL && control->waiting_count == 0 && !control->party.is_closing)
        dismiss(&control->party, CLOSE_GOING_AWAY, &(struct error){RB_BUSY, "this node is draining: connect again"});
}

static void on_taken(struct pipe_handler *handler, uint8_t kind, struct bytes message)
{
    (void)message;
    struct offer *offer = CONTAINER_OF(handler, struct offer, handler);
    if (kind != MESSAGE_TAKEN || offer->is_taken)
        return;
    offer->is_taken = true;
    offer->control->waiting_count--;
    leave_if_done(offer->control);
}

static void on_offer_ended(struct pipe_handler *handler, enum pipe_ending ending)
{
    (void)ending;
    struct offer *offer = CONTAINER_OF(handler, struct offer, handler);
    struct control *control = offer->control;
    offer->pipe = NULL;
    offer_free(offer);
    leave_if_done(control);
}

/* Nothing may come between a request and its body. */
static void announce(struct control *control, json_object *notice, json_object *details, struct bytes body)
{
    char *address = text_format("%s%s", control->origin, json_member_text(details, "address"));
    json_set(details, "address", json_of_bytes(bytes_of_text(address)));
    free(address);
    websocket_send(&control->websocket, &(struct websocket_part){bytes_of_text(json_text(notice)), true, true});
    if (body.size > 0)
        websocket_send(&control->websocket, &(struct websocket_part){body, .is_last = true});
    party_flush(&control->party);
}

/* A listener that does not read is offered nothing, so the sender tries another. */
static void on_called(struct port *port, struct pipe *pipe, uint8_t kind, struct bytes message)
{
    struct control *control = CONTAINER_OF(port, struct control, port);
    struct reader reader = reader_of(message);
    json_object *notice;
    if (kind != MESSAGE_OFFER || transport_is_congested(control->party.transport) ||
        json_parse_object(reader_sized(&reader), &notice, &(struct error){0}) != RB_OK)
        return;
    json_object *request = json_member(notice, "request", json_type_object);
    json_object *details = request != NULL ? request : json_member(notice, "accept", json_type_object);
    struct offer *offer = NEW(struct offer);
    *offer = (struct offer){.handler = {on_taken, NULL, on_offer_ended},
                            .pipe = pipe,
                            .control = control,
                            .id = text_copy(json_member_text(details, request != NULL ? "id" : "address"))};
    HASH_ADD_KEYPTR(hh, control->offers, offer->id, (unsigned)strlen(offer->id), offer);
    control->waiting_count++;
    pipe_adopt(pipe, &offer->handler);
    announce(control, notice, details, reader.rest);
    json_object_put(notice);
}

/* Without back-pressure, since one slow sender must not hold the channel up. That is why messages have a limit. */
static void pass_back(struct offer *offer, enum frame_opcode opcode)
{
    struct buffer frame = {0};
    frame_write(&frame, &(struct fragment){opcode, true, buffer_bytes(&offer->control->message), {0}}, NULL);
    pipe_send(offer->pipe, MESSAGE_FRAMES, &frame);
}

/* A response that nobody waits for any more is dropped, with its body. */
static void take_response(struct control *control, const json_object *response)
{
    const char *id = json_member_text(response, "requestId");
    struct offer *offer;
    HASH_FIND(hh, control->offers, id, (unsigned)strlen(id), offer);
    if (offer == NULL || offer->is_taken)
        return;
    pass_back(offer, OPCODE_TEXT);
    if (json_member_flag(response, "body"))
        control->answering = offer;
    else
        offer_free(offer);
}

static void watch_expiry(struct timer *timer)
{
    struct control *control = CONTAINER_OF(timer, struct control, expiry);
    uint64_t now_ms = gateway_time_ms(control->party.gateway);
    uint64_t until_ms = saturating_add(control->party.warrant.grant.expires_ms, EXPIRY_GRACE_MS);
    if (now_ms < until_ms)
        timer_start(timer, MIN(until_ms - now_ms, (uint64_t)EXPIRY_LOOK_MS_MAX));
    else
        dismiss(&control->party, CLOSE_POLICY_VIOLATION,
                &(struct error){RB_UNAUTHORIZED, "ExpiredToken: the token has expired, and was not renewed"});
}

static void renew(struct control *control, const char *token)
{
    struct party *party = &control->party;
    struct error error;
    if (warrant_renew(party->gateway, party->transport->peer_address, &party->warrant, bytes_of_text(token), &error) ==
        RB_OK)
        watch_expiry(&control->expiry);
    else
        dismiss(party, CLOSE_POLICY_VIOLATION, &error);
}

/* Commands that are not known are passed over, as the listeners do with ours. */
static void take_command(struct control *control)
{
    json_object *command;
    struct error error;
    if (json_parse_object(buffer_bytes(&control->message), &command, &error) != RB_OK) {
        error_wrap(&error, "a command");
        dismiss(&control->party, CLOSE_PROTOCOL_ERROR, &error);
        return;
    }
    const json_object *response = json_member(command, "response", json_type_object);
    const json_object *renewal = json_member(command, "renewToken", json_type_object);
    if (response != NULL)
        take_response(control, response);
    else if (renewal != NULL)
        renew(control, json_member_text(renewal, "token"));
    json_object_put(command);
}

static void take_part(struct websocket *websocket, const struct websocket_part *part)
{
    struct control *control = CONTAINER_OF(websocket, struct control, websocket);
    if (control->message.size + part->bytes.size > CONTROL_MESSAGE_BYTES_MAX) {
        dismiss(&control->party, CLOSE_TOO_LARGE,
                &(struct error){RB_TOO_LARGE, "a message above 64 KiB must go through a rendezvous address"});
        return;
    }
    buffer_put(&control->message, part->bytes);
    if (!part->is_last)
        return;
    struct offer *answering = control->answering;
    if (answering != NULL && !part->is_text)
        pass_back(answering, OPCODE_BINARY);
    if (answering != NULL)
        offer_free(answering);
    if (part->is_text)
        take_command(control);
    buffer_free(&control->message);
}

static size_t received(struct party *party, struct bytes input)
{
    struct control *control = control_of(party);
    control->unanswered_pings = 0;
    timer_start(&party->deadline, PING_AFTER_MS);
    websocket_receive(&control->websocket, input);
    if (control->websocket.closed)
        party_close(party);
    leave_if_done(control);
    /* It pings, and does not read the answers. Offers alone never come to this much. */
    party_set_deaf(party, party->transport->queued_bytes(party->transport) >= 2 * TRANSPORT_CONGESTED_BYTES);
    return input.size;
}

static void wrote(struct party *party)
{
    party_set_deaf(party, false);
}

static void ping(struct party *party)
{
    struct control *control = control_of(party);
    if (control->unanswered_pings++ == UNANSWERED_PINGS_MAX) {
        dismiss(party, CLOSE_GOING_AWAY, &(struct error){RB_TIMEOUT, "the listener does not answer pings"});
        return;
    }
    frame_write(&party->transport->output, &(struct fragment){OPCODE_PING, .is_last = true}, NULL);
    party_flush(party);
    timer_start(&party->deadline, PING_AFTER_MS);
}

static void withdraw(struct control *control)
{
    presence_withdraw(shard_presences(control->party.shard), control->presence);
    control->presence = NULL;
    port_close(&control->port);
}

static void wind_down(struct party *party)
{
    withdraw(control_of(party));
    leave_if_done(control_of(party));
}

static void stop(struct party *party)
{
    struct control *control = control_of(party);
    withdraw(control);
    timer_stop(&control->expiry);
    struct offer *offer, *next;
    HASH_ITER (hh, control->offers, offer, next)
        offer_free(offer);
}

static void control_free(struct party *party)
{
    struct control *control = control_of(party);
    websocket_free(&control->websocket);
    buffer_free(&control->message);
    free(control->origin);
    free(control);
}

static const struct party_class CONTROL = {.received = received,
                                           .wrote = wrote,
                                           .dismiss = dismiss,
                                           .time_out = ping,
                                           .wind_down = wind_down,
                                           .stop = stop,
                                           .free = control_free};

static enum status check_room(const struct exchange *exchange, const struct warrant *warrant, struct error *error)
{
    const struct presences *presences = shard_presences(exchange->service->shard);
    if (http_request_header(exchange->request, "Host").size == 0)
        return error_set(error, RB_INVALID, "a listener must send Host, of which its rendezvous addresses are made");
    if (presence_count(presences, warrant->namespace_id, bytes_of_text(warrant->relay)) >= RELAY_LISTENERS_MAX)
        return error_set(error, RB_QUOTA, "the relay '%s' has %d listeners, which is the most", warrant->relay,
                         RELAY_LISTENERS_MAX);
    if (presences_own_count(presences) >= SHARD_LISTENERS_MAX)
        return error_set(error, RB_BUSY, "this node has %d listeners for each core: try another", SHARD_LISTENERS_MAX);
    return RB_OK;
}

static char *find_origin(const struct exchange *exchange)
{
    struct bytes outer_scheme = http_request_header(exchange->request, "X-Forwarded-Proto");
    bool is_secure = exchange->transport->encrypted || bytes_equal_ignoring_case(outer_scheme, bytes_of_text("https"));
    return text_format("%s://%.*s", is_secure ? "wss" : "ws",
                       BYTES_FORMAT(http_request_header(exchange->request, "Host")));
}

void control_serve(struct exchange *exchange, struct warrant *warrant)
{
    struct error error;
    if (check_room(exchange, warrant, &error) != RB_OK) {
        exchange_fail(exchange, &error);
        return;
    }
    struct control *control = NEW(struct control);
    struct party *party = &control->party;
    struct buffer handshake = {0};
    websocket_accept_write(&handshake, exchange->request, (struct bytes){0});
    websocket_init(&control->websocket, &exchange->transport->output, take_part);
    control->origin = find_origin(exchange);
    control->port.called = on_called;
    timer_init(&control->expiry, gateway_scheduler(exchange->gateway), watch_expiry);
    party_take(party, &CONTROL, exchange);
    if (party_admit(party, warrant)) {
        buffer_put(&party->transport->output, buffer_bytes(&handshake));
        party_flush(party);
        port_open(shard_pipes(party->shard), &control->port);
        control->presence = presence_announce(shard_presences(party->shard), party->warrant.namespace_id,
                                              party->warrant.relay, &control->port.address);
        timer_start(&party->deadline, PING_AFTER_MS);
        watch_expiry(&control->expiry);
    }
    buffer_free(&handshake);
}
