#include "broker/admin/http_server.h"

#include "broker/admin/routes.h"
#include "broker/gateway/guests.h"
#include "proto/atom/xml.h"

enum { BODY_BYTES_MAX = XML_BYTES_MAX, IDLE_TIMEOUT_MS = 60000 };

enum phase { PHASE_IDLE, PHASE_READING, PHASE_ANSWERING, PHASE_CLOSING, PHASE_LET_GO };

struct connection {
    struct transport_handler handler;
    struct transport *transport;
    enum phase phase;
    bool in_flight; /* from a request's first byte until its answer */
    bool is_receiving;
    bool is_watching;
    struct timer deadline;
    /* A long answer goes out a part in each turn, and no faster than the client reads. */
    struct rope unsent;
    struct body_feed *feed;
    struct call feed_ready;
    bool is_chunked;
    bool head_only;
    struct timer next_part;
    bool last_answer;
    struct http_parser parser;
    struct exchange exchange;
    struct http_tenant tenant;
};

static void send_response(struct transport *transport, const struct http_response *response)
{
    http_response_write(&transport->output, response);
    transport->flush(transport);
}

void http_server_refuse(struct transport *transport, enum dialect dialect, unsigned status, const struct error *cause)
{
    struct buffer body = {0};
    struct http_response response = failure_response(dialect, status, cause, &body);
    response.close = true;
    send_response(transport, &response);
    transport->close(transport);
    buffer_free(&body);
}

void http_server_turn_away(struct transport *transport, const struct error *cause)
{
    http_server_refuse(transport, DIALECT_JSON, failure_http_status(cause->code), cause);
}

static void end_request(struct connection *connection)
{
    if (connection->in_flight)
        gateway_end_request(connection->exchange.gateway);
    connection->in_flight = false;
}

static void end_answer(struct connection *connection)
{
    end_request(connection);
    rope_free(&connection->unsent);
    call_cancel(&connection->feed_ready);
    if (connection->feed != NULL)
        connection->feed->free(connection->feed);
    connection->feed = NULL;
    timer_stop(&connection->next_part);
}

static void begin_closing(struct connection *connection)
{
    connection->phase = PHASE_CLOSING;
    end_answer(connection);
    call_cancel(&connection->tenant.room);
    timer_stop(&connection->deadline);
    connection->transport->close(connection->transport);
}

static void connection_free(struct connection *connection)
{
    timer_stop(&connection->deadline);
    end_answer(connection);
    exchange_free(&connection->exchange);
    http_tenant_free(&connection->tenant);
    http_parser_free(&connection->parser);
    free(connection);
}

/* Pipelined requests wait while one is being answered, and while the client does not read its answers. */
static bool can_read(const struct connection *connection)
{
    return connection->phase <= PHASE_READING && !transport_is_congested(connection->transport) &&
           !call_is_running(&connection->tenant.room);
}

static void update_pause(struct connection *connection)
{
    connection->transport->pause(connection->transport, !can_read(connection) && !connection->is_watching);
}

/* Only reading shows that a client has gone. */
static void watch_client(struct exchange *exchange)
{
    struct connection *connection = CONTAINER_OF(exchange, struct connection, exchange);
    connection->is_watching = true;
    update_pause(connection);
}

/* Returns whether the body has ended. One that fails is cut short, which the client can tell by its chunks. */
static bool send_from_feed(struct connection *connection)
{
    struct transport *transport = connection->transport;
    if (transport_is_congested(transport) || call_is_running(&connection->feed_ready))
        return false;
    struct buffer part = {0};
    enum feed_progress progress = connection->feed->read(connection->feed, &part, &connection->feed_ready);
    if (!connection->is_chunked)
        buffer_put(&transport->output, buffer_bytes(&part));
    else if (part.size > 0)
        http_chunk_write(&transport->output, buffer_bytes(&part));
    if (connection->is_chunked && progress == FEED_ENDED)
        http_chunk_write(&transport->output, (struct bytes){0});
    transport->flush(transport);
    http_tenant_count_output(&connection->tenant);
    buffer_free(&part);
    if (progress == FEED_GOES_ON)
        timer_start(&connection->next_part, 0);
    connection->last_answer |= progress == FEED_FAILED;
    return progress == FEED_ENDED || progress == FEED_FAILED;
}

static void feed_is_ready(struct call *call, const struct error *failure)
{
    (void)failure;
    timer_start(&CONTAINER_OF(call, struct connection, feed_ready)->next_part, 0);
}

static void send_part(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, next_part);
    timer_start(&connection->deadline, IDLE_TIMEOUT_MS);
    if (connection->unsent.count > 0) {
        rope_move_first(&connection->unsent, &connection->transport->output);
        connection->transport->flush(connection->transport);
    }
    if (connection->unsent.count > 0 ||
        (connection->feed != NULL && !connection->head_only && !send_from_feed(connection)))
        return;
    end_answer(connection);
    if (connection->last_answer) {
        /* Closing allows only seconds for what is queued, which may be a message that has been deleted. */
        if (connection->transport->queued_bytes(connection->transport) == 0)
            begin_closing(connection);
        return;
    }
    connection->phase = PHASE_IDLE;
    update_pause(connection);
}

static void respond(struct exchange *exchange, struct http_response *response)
{
    struct connection *connection = CONTAINER_OF(exchange, struct connection, exchange);
    if (response == NULL) {
        exchange_free(exchange);
        begin_closing(connection);
        return;
    }
    connection->head_only = response->head_only = strcmp(exchange->request->method, "HEAD") == 0;
    response->close =
        !exchange->request->keep_alive || !connection->parser.complete || gateway_is_draining(exchange->gateway);
    connection->feed = exchange->feed;
    connection->is_chunked = exchange->request->is_1_1;
    if (connection->feed != NULL)
        response->framing = connection->is_chunked ? HTTP_CHUNKED : HTTP_UNTIL_CLOSE;
    else
        end_request(connection);
    audit_end(&exchange->audit, response->status);
    if (response->status == 401)
        audit_count_bad_credential(exchange->gateway);
    send_response(connection->transport, response);
    http_tenant_count_output(&connection->tenant);
    http_tenant_hold_body(&connection->tenant, 0);
    exchange_free(exchange);
    http_parser_reset(&connection->parser);
    if (response->head_only)
        rope_free(&response->rest);
    connection->unsent = response->rest;
    connection->last_answer = response->close;
    connection->is_watching = false;
    update_pause(connection); /* so that what came meanwhile is offered again. */
    send_part(&connection->next_part);
}

static void let_go(struct exchange *exchange)
{
    struct connection *connection = CONTAINER_OF(exchange, struct connection, exchange);
    struct transport *transport = connection->transport;
    connection->phase = PHASE_LET_GO;
    transport->flush(transport);
    transport->pause(transport, true); /* The next handler is then offered what we have not used. */
    transport->pause(transport, false);
    if (!connection->is_receiving)
        connection_free(connection);
}

static void hold_body(struct connection *connection)
{
    http_tenant_hold_body(&connection->tenant, http_parser_expected_bytes(&connection->parser));
}

static void room_made(struct call *call, const struct error *failure)
{
    (void)failure;
    struct connection *connection = CONTAINER_OF(call, struct connection, tenant.room);
    hold_body(connection);
    timer_start(&connection->deadline, connection->exchange.service->request_arrival_ms);
    update_pause(connection);
}

/* After each read that has left a request unfinished. */
static void meter_body(struct connection *connection, bool began_in_head)
{
    struct http_tenant *tenant = &connection->tenant;
    if (tenant->body_bytes > 0)
        hold_body(connection);
    if (!began_in_head || !connection->parser.head_complete)
        return;
    uint64_t payer = routes_find_payer(&connection->exchange);
    if (payer == 0)
        return;
    if (http_tenant_may_read_body(tenant, payer))
        hold_body(connection);
    else
        timer_start(&connection->deadline, line_patience_ms(tenant->meter));
}

static void read_request(struct connection *connection, struct bytes *input)
{
    struct transport *transport = connection->transport;
    struct http_parser *parser = &connection->parser;
    if (connection->phase == PHASE_IDLE) {
        connection->phase = PHASE_READING;
        connection->in_flight = true;
        gateway_begin_request(connection->exchange.gateway);
        timer_start(&connection->deadline, connection->exchange.service->request_arrival_ms);
    }
    bool began_in_head = !parser->head_complete;
    enum http_progress progress = http_parser_feed(parser, input);
    if (progress == HTTP_EXPECTS_CONTINUE) {
        http_continue_write(&transport->output);
        transport->flush(transport);
    }
    if (progress == HTTP_REFUSED) {
        http_server_refuse(transport, routes_dialect(&parser->request), parser->refusal.status, &parser->refusal.cause);
        begin_closing(connection);
    } else if (progress == HTTP_COMPLETE || (parser->head_complete && routes_stream_body(&connection->exchange))) {
        connection->phase = PHASE_ANSWERING;
        timer_stop(&connection->deadline);
        routes_dispatch(&connection->exchange);
    } else {
        meter_body(connection, began_in_head);
    }
}

static size_t received(struct transport_handler *handler, struct bytes input)
{
    struct connection *connection = CONTAINER_OF(handler, struct connection, handler);
    struct bytes rest = input;
    connection->is_receiving = true;
    while (rest.size > 0 && can_read(connection))
        read_request(connection, &rest);
    connection->is_receiving = false;
    if (connection->phase == PHASE_LET_GO)
        connection_free(connection);
    else if (connection->is_watching && rest.size > HTTP_HEAD_BYTES_MAX)
        begin_closing(connection);
    else
        update_pause(connection);
    return input.size - rest.size;
}

static void writable(struct transport_handler *handler)
{
    struct connection *connection = CONTAINER_OF(handler, struct connection, handler);
    http_tenant_count_output(&connection->tenant);
    if (connection->unsent.count > 0 || connection->feed != NULL || connection->last_answer)
        timer_start(&connection->next_part, 0);
    update_pause(connection);
}

static void closed(struct transport_handler *handler)
{
    connection_free(CONTAINER_OF(handler, struct connection, handler));
}

static void time_out(struct timer *timer)
{
    struct connection *connection = CONTAINER_OF(timer, struct connection, deadline);
    struct error cause;
    if (call_is_running(&connection->tenant.room)) {
        line_refuse_as_busy(connection->tenant.meter, &cause);
        http_server_refuse(connection->transport, routes_dialect(&connection->parser.request),
                           failure_http_status(cause.code), &cause);
    } else if (connection->phase == PHASE_READING) {
        error_set(&cause, RB_PROTOCOL, "the request did not arrive within %" PRIu64 " ms",
                  connection->exchange.service->request_arrival_ms);
        http_server_refuse(connection->transport, routes_dialect(&connection->parser.request), 408, &cause);
    }
    begin_closing(connection);
}

static size_t raise_limit(struct http_parser *parser)
{
    size_t bytes_max = parser->body_bytes_max;
    struct error *cause = &parser->refusal.cause;
    if (routes_allow_body(&CONTAINER_OF(parser, struct connection, parser)->exchange, &bytes_max, cause) != RB_OK)
        parser->refusal.status = failure_http_status(cause->code);
    return bytes_max;
}

void http_server_serve(const struct http_service *service, struct transport *transport)
{
    struct connection *connection = NEW(struct connection);
    connection->handler = (struct transport_handler){received, writable, closed};
    connection->transport = transport;
    connection->exchange = (struct exchange){.service = service,
                                             .gateway = shard_gateway(service->shard),
                                             .client = transport->peer_address,
                                             .transport = transport,
                                             .tenant = &connection->tenant,
                                             .latecomer = gateway_is_draining(shard_gateway(service->shard)),
                                             .request = &connection->parser.request,
                                             .respond = respond,
                                             .let_go = let_go,
                                             .watch_client = watch_client};
    connection->tenant =
        (struct http_tenant){.gateway = connection->exchange.gateway, .transport = transport, .room.done = room_made};
    connection->feed_ready.done = feed_is_ready;
    http_parser_init(&connection->parser, BODY_BYTES_MAX);
    connection->parser.raise_limit = raise_limit;
    timer_init(&connection->next_part, gateway_scheduler(connection->exchange.gateway), send_part);
    timer_init(&connection->deadline, gateway_scheduler(connection->exchange.gateway), time_out);
    timer_start(&connection->deadline, service->request_arrival_ms);
    transport->handler = &connection->handler;
}

void http_server_take_parser(struct exchange *exchange, struct http_parser *parser)
{
    http_parser_move(parser, &CONTAINER_OF(exchange, struct connection, exchange)->parser);
    parser->body_bytes_max = SIZE_MAX;
}

void http_server_resume(const struct http_service *service, struct transport *transport)
{
    http_server_serve(service, transport);
    timer_start(&CONTAINER_OF(transport->handler, struct connection, handler)->deadline, IDLE_TIMEOUT_MS);
    transport->pause(transport, true); /* so that what came meanwhile is offered again. */
    transport->pause(transport, false);
}
