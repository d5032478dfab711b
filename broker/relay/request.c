#include "broker/relay/request.h"

#include "broker/admin/http_server.h"
#include "broker/relay/headers.h"
#include "broker/relay/invitation.h"
#include "broker/relay/messages.h"

enum { PATIENCE_MS = 60 * 1000 }; /* for the response, and for any progress of a body */

enum upload {
    UPLOAD_GATHERING, /* until the body has ended, or is too large for a control channel */
    UPLOAD_WAITING,   /* for the listener to open the rendezvous address */
    UPLOAD_STREAMING,
    UPLOAD_DONE,
};

enum download { DOWNLOAD_HEAD, DOWNLOAD_BODY, DOWNLOAD_DONE };

struct relayed_request {
    struct party party;
    const struct http_service *service;
    struct invitation invitation;
    struct pipe_handler handler;
    char *via;

    struct http_parser parser;
    json_object *description;
    enum upload upload;

    struct frame_reader reader;
    struct buffer text;
    enum download download;
    bool drops_body, keeps_alive;
};

static struct relayed_request *request_of(struct party *party)
{
    return CONTAINER_OF(party, struct relayed_request, party);
}

/* A response that has begun is cut short, which the sender can tell by its chunks. */
static void fail(struct relayed_request *request, unsigned status, const struct error *cause)
{
    if (request->download == DOWNLOAD_HEAD)
        party_refuse(&request->party, status, cause);
    else
        party_close(&request->party);
}

static void send_frame(struct relayed_request *request, enum frame_opcode opcode, bool is_last, struct bytes payload)
{
    struct buffer frame = {0};
    frame_write(&frame, &(struct fragment){opcode, is_last, payload, {0}}, NULL);
    pipe_send(request->party.pipe, MESSAGE_FRAMES, &frame);
}

static void send_body(struct relayed_request *request, enum frame_opcode opcode)
{
    struct http_parser *parser = &request->parser;
    struct bytes rest = buffer_bytes(&parser->body);
    do {
        struct bytes part = bytes_of(rest.data, MIN(rest.size, (size_t)FRAGMENT_BYTES_MAX));
        rest = bytes_after(rest, part.size);
        send_frame(request, opcode, parser->complete && rest.size == 0, part);
        opcode = OPCODE_CONTINUATION;
    } while (rest.size > 0);
    parser->body.size = 0;
    request->upload = parser->complete ? UPLOAD_DONE : UPLOAD_STREAMING;
}

static void invite_if_ready(struct relayed_request *request)
{
    struct bytes body = buffer_bytes(&request->parser.body);
    if (body.size > CONTROL_MESSAGE_BYTES_MAX) {
        json_object *brief = json_object_new_object();
        json_set_text(brief, "address", json_member_text(request->description, "address"));
        json_set_text(brief, "id", json_member_text(request->description, "id"));
        request->upload = UPLOAD_WAITING;
        invitation_send(&request->invitation, brief, (struct bytes){0});
    } else if (request->parser.complete) {
        json_set_flag(request->description, "body", body.size > 0);
        request->upload = UPLOAD_DONE;
        request->invitation.is_binding = true;
        invitation_send(&request->invitation, json_object_get(request->description), body);
    }
}

/* Once the request has ended, reading goes on only to notice a sender that leaves, and stops at the next request. */
static size_t received(struct party *party, struct bytes input)
{
    struct relayed_request *request = request_of(party);
    struct http_parser *parser = &request->parser;
    struct bytes rest = input;
    if (parser->complete || request->upload == UPLOAD_WAITING) {
        party_set_deaf(party, true);
        return 0;
    }
    timer_start(&party->deadline, PATIENCE_MS);
    if (http_parser_feed(parser, &rest) == HTTP_REFUSED)
        fail(request, parser->refusal.status, &parser->refusal.cause);
    else if (request->upload == UPLOAD_GATHERING)
        invite_if_ready(request);
    else if (request->upload == UPLOAD_STREAMING && party->pipe != NULL)
        send_body(request, OPCODE_CONTINUATION);
    else
        parser->body.size = 0;
    return input.size - rest.size;
}

static void on_claimed(struct invitation *invitation, const struct claim *claim)
{
    (void)claim;
    struct relayed_request *request = request_of(invitation->party);
    if (request->upload == UPLOAD_WAITING) {
        json_object *notice = json_object_new_object();
        json_object_object_del(request->description, "address");
        json_set_flag(request->description, "body", true);
        json_set(notice, "request", json_object_get(request->description));
        send_frame(request, OPCODE_TEXT, true, bytes_of_text(json_text(notice)));
        json_object_put(notice);
        send_body(request, OPCODE_BINARY);
        party_set_deaf(&request->party, false);
    }
    party_flush(&request->party);
}

static void on_failed(struct invitation *invitation, const struct error *cause)
{
    fail(request_of(invitation->party), 502, cause);
}

static void finish_response(struct relayed_request *request)
{
    struct party *party = &request->party;
    request->download = DOWNLOAD_DONE;
    invitation_stop(&request->invitation);
    if (party->pipe != NULL) {
        struct buffer frame = {0};
        frame_write_close(&frame, CLOSE_NORMAL, "", NULL);
        pipe_send(party->pipe, MESSAGE_LAST_FRAMES, &frame);
        pipe_close(party->pipe);
        party->pipe = NULL;
    }
    if (party_is_drained(party))
        timer_start(&party->deadline, 0);
}

static enum status write_head(struct relayed_request *request, json_object *response, struct error *error)
{
    const struct http_request *asked = &request->parser.request;
    struct buffer *output = &request->party.transport->output;
    unsigned status;
    if (strcmp(json_member_text(response, "requestId"), json_member_text(request->description, "id")) != 0)
        return error_set(error, RB_PROTOCOL, "it does not have the request's id");
    if (headers_write_response(output, response, request->via, &status, error) != RB_OK)
        return error->code;
    bool has_body = json_member_flag(response, "body");
    request->drops_body = status == 204 || status == 304 || strcmp(asked->method, "HEAD") == 0;
    request->keeps_alive =
        asked->keep_alive && request->parser.complete && !gateway_is_draining(request->party.gateway);
    buffer_put_format(output, "%s%s\r\n",
                      request->drops_body ? ""
                      : !has_body         ? "Content-Length: 0\r\n"
                      : asked->is_1_1     ? "Transfer-Encoding: chunked\r\n"
                                          : "",
                      request->keeps_alive ? "" : "Connection: close\r\n");
    request->download = DOWNLOAD_BODY;
    if (!has_body)
        finish_response(request);
    return RB_OK;
}

static enum status take_head(struct relayed_request *request, const struct fragment *fragment, struct error *error)
{
    buffer_put(&request->text, fragment->payload);
    if (request->text.size > CONTROL_MESSAGE_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "its head is larger than %d bytes", CONTROL_MESSAGE_BYTES_MAX);
    if (!fragment->is_last)
        return RB_OK;
    json_object *notice;
    if (json_parse_object(buffer_bytes(&request->text), &notice, error) != RB_OK)
        return error->code;
    enum status status = write_head(request, json_member(notice, "response", json_type_object), error);
    json_object_put(notice);
    return status;
}

static void take_body(struct relayed_request *request, const struct fragment *fragment)
{
    struct buffer *output = &request->party.transport->output;
    bool is_chunked = request->parser.request.is_1_1 && !request->drops_body;
    if (is_chunked && fragment->payload.size > 0)
        http_chunk_write(output, fragment->payload);
    else if (!request->drops_body)
        buffer_put(output, fragment->payload);
    if (is_chunked && fragment->is_last)
        http_chunk_write(output, (struct bytes){0});
    if (fragment->is_last)
        finish_response(request);
}

static enum status take_fragment(struct relayed_request *request, const struct fragment *fragment, struct error *error)
{
    struct party *party = &request->party;
    if (fragment->opcode == OPCODE_CLOSE)
        return error_set(error, RB_PROTOCOL, "the listener closed its socket before the end");
    if (fragment->opcode == OPCODE_PING && party->pipe != NULL && !pipe_is_congested(party->pipe))
        send_frame(request, OPCODE_PONG, true, fragment->payload);
    if (fragment->opcode == OPCODE_PING || fragment->opcode == OPCODE_PONG)
        return RB_OK;
    if (request->reader.in_text != (request->download == DOWNLOAD_HEAD))
        return error_set(error, RB_PROTOCOL, "it must be a text message, and then a binary one");
    timer_start(&party->deadline, PATIENCE_MS);
    if (request->download == DOWNLOAD_HEAD)
        return take_head(request, fragment, error);
    take_body(request, fragment);
    return RB_OK;
}

static void take_frames(struct relayed_request *request, struct bytes frames)
{
    struct fragment fragment;
    struct error error;
    while (request->download != DOWNLOAD_DONE && frame_read(&request->reader, &frames, &fragment) == FRAME_READ) {
        if (take_fragment(request, &fragment, &error) != RB_OK) {
            error_wrap(&error, "the listener's response");
            fail(request, 502, &error);
            return;
        }
    }
    party_flush(&request->party);
}

static void on_answered(struct invitation *invitation, struct bytes frames)
{
    take_frames(request_of(invitation->party), frames);
}

static struct relayed_request *request_of_pipe(struct pipe_handler *handler)
{
    return CONTAINER_OF(handler, struct relayed_request, handler);
}

static void on_frames(struct pipe_handler *handler, uint8_t kind, struct bytes message)
{
    if (kind == MESSAGE_FRAMES || kind == MESSAGE_LAST_FRAMES)
        take_frames(request_of_pipe(handler), message);
}

static void on_writable(struct pipe_handler *handler)
{
    party_flush(&request_of_pipe(handler)->party);
}

static void on_ended(struct pipe_handler *handler, enum pipe_ending ending)
{
    (void)ending;
    request_of_pipe(handler)->party.pipe = NULL;
    fail(request_of_pipe(handler), 502, &(struct error){RB_IO, "the listener went away before it had answered"});
}

/* The HTTP server would not wait for a slow reader, so it gets the connection only when all has been written. */
static void wrote(struct party *party)
{
    struct relayed_request *request = request_of(party);
    if (request->download != DOWNLOAD_DONE || !party_is_drained(party)) {
        timer_start(&party->deadline, PATIENCE_MS);
    } else if (request->keeps_alive) {
        const struct http_service *service = request->service;
        http_server_resume(service, party_give_back(party));
    } else {
        party_close(party);
    }
}

static void dismiss(struct party *party, enum close_code code, const struct error *cause)
{
    (void)code;
    fail(request_of(party), failure_http_status(cause->code), cause);
}

static void time_out(struct party *party)
{
    struct relayed_request *request = request_of(party);
    if (request->download == DOWNLOAD_DONE && party_is_drained(party))
        wrote(party);
    else if (request->upload == UPLOAD_GATHERING)
        fail(request, 408, &(struct error){RB_TIMEOUT, "the request's body has stalled for 60 s"});
    else
        fail(request, 504, &(struct error){RB_TIMEOUT, "the listener did not answer within 60 s"});
}

static void stop(struct party *party)
{
    invitation_stop(&request_of(party)->invitation);
}

static void relayed_request_free(struct party *party)
{
    struct relayed_request *request = request_of(party);
    http_parser_free(&request->parser);
    json_object_put(request->description);
    buffer_free(&request->text);
    free(request->via);
    free(request);
}

static const struct party_class REQUEST = {.received = received,
                                           .wrote = wrote,
                                           .dismiss = dismiss,
                                           .time_out = time_out,
                                           .stop = stop,
                                           .free = relayed_request_free};

static void describe(struct relayed_request *request, const struct exchange *exchange, const struct warrant *warrant)
{
    struct buffer target = {0};
    buffer_put_format(&target, "/$hc/%s", warrant->relay);
    request->description =
        invitation_describe(&request->invitation, exchange, buffer_bytes(&target), (struct bytes){0});
    target.size = 0;
    address_put_target(&target, exchange->request);
    json_set(request->description, "requestTarget", json_of_bytes(buffer_bytes(&target)));
    json_set_text(request->description, "method", exchange->request->method);
    json_set(request->description, "requestHeaders", headers_describe(exchange, request->via));
    buffer_free(&target);
}

void request_serve(struct exchange *exchange, struct warrant *warrant)
{
    struct error error;
    if (warrant_check_presence(exchange, warrant, &error) != RB_OK) {
        exchange_fail(exchange, &error);
        return;
    }
    struct relayed_request *request = NEW(struct relayed_request);
    struct party *party = &request->party;
    struct bytes host = http_request_header(exchange->request, "Host");
    request->service = exchange->service;
    request->via = text_format("1.1 %.*s", BYTES_FORMAT(host.size > 0 ? host : bytes_of_text("raftbus")));
    request->handler = (struct pipe_handler){on_frames, on_writable, on_ended};
    request->invitation = (struct invitation){.party = party,
                                              .action = ACTION_REQUEST,
                                              .handler = &request->handler,
                                              .claimed = on_claimed,
                                              .failed = on_failed,
                                              .answered = on_answered};
    invitation_init(&request->invitation, exchange);
    describe(request, exchange, warrant);
    http_server_take_parser(exchange, &request->parser);
    party_take(party, &REQUEST, exchange);
    if (party_admit(party, warrant)) {
        timer_start(&party->deadline, PATIENCE_MS);
        invite_if_ready(request);
    }
}
