/* What takes time in the relay's protocol: addresses, tokens and requests that expire, pings, drains and throttling. */
#include "broker/admin/http_server.h"
#include "broker/gateway/admission.h"
#include "broker/relay/door.h"
#include "broker/rendezvous/presence.h"
#include "proto/websocket/frames.h"
#include "proto/websocket/handshake.h"
#include "tests/simulator/scenario.h"

enum { HOUR_MS = 3600 * SECOND_MS };

static const struct http_door *const DOORS[] = {&RELAY_DOOR, NULL};
static const uint8_t MASK[4] = {1, 2, 3, 4};

/* A client's connection, in memory. It reads whatever comes, unless it is deaf. */
struct visitor {
    struct transport transport;
    struct http_service service;
    struct world *world;
    uint32_t node;
    struct buffer heard;
    bool is_deaf, is_paused, is_closed;
};

static struct visitor *visitor_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct visitor, transport);
}

static void flush(struct transport *transport)
{
    if (visitor_of(transport)->is_deaf)
        return;
    buffer_put(&visitor_of(transport)->heard, buffer_bytes(&transport->output));
    transport->output.size = 0;
}

static size_t queued_bytes(const struct transport *transport)
{
    return transport->output.size;
}

static void set_paused(struct transport *transport, bool paused)
{
    visitor_of(transport)->is_paused = paused;
}

static void close_gently(struct transport *transport)
{
    flush(transport);
    visitor_of(transport)->is_closed = true;
}

/* Takes the buffer's memory. */
static void say(struct visitor *visitor, struct buffer *words)
{
    world_gateway(visitor->world, visitor->node);
    struct transport_handler *handler = visitor->transport.handler;
    assert_int_equal(handler->received(handler, buffer_bytes(words)), words->size);
    buffer_free(words);
}

static void say_frame(struct visitor *visitor, enum frame_opcode opcode, struct bytes payload)
{
    struct buffer frame = {0};
    frame_write(&frame, &(struct fragment){opcode, true, payload, {0}}, MASK);
    say(visitor, &frame);
}

static char *sign(struct world *world, uint64_t life_ms)
{
    struct gateway *gateway = world_gateway(world, 1);
    const struct access_rule *root = catalog_namespace(gateway_catalog(gateway), world->namespace_id)->access.rules;
    return sas_sign("http://bus/echo", root->name, root->keys[0], gateway_time_ms(gateway) + life_ms);
}

/* An upgrade if the target is below /$hc/. */
static struct visitor *visit(struct world *world, uint32_t node, const char *target, uint64_t token_life_ms)
{
    struct visitor *visitor = NEW(struct visitor);
    *visitor = (struct visitor){
        .transport = {.peer_address = "192.0.2.1:1", .flush = flush, queued_bytes, set_paused, close_gently},
        .service = {.shard = world->nodes[node].shard, .doors = DOORS, .request_arrival_ms = SECOND_MS},
        .world = world,
        .node = node};
    char *token = sign(world, token_life_ms), *header = text_format("ServiceBusAuthorization: %s\r\n", token);
    struct buffer request = {0};
    if (target[1] == '$')
        websocket_request_write(&request, "bus", target, header, (uint8_t[WEBSOCKET_NONCE_BYTES]){0});
    else
        buffer_put_format(&request, "GET %s HTTP/1.1\r\nHost: bus\r\n%s\r\n", target, header);
    http_server_serve(&visitor->service, &visitor->transport);
    say(visitor, &request);
    world_run_for(world, 100);
    free(header);
    free(token);
    return visitor;
}

static struct visitor *listen_at(struct world *world, uint32_t node)
{
    return visit(world, node, "/$hc/echo?sb-hc-action=listen", HOUR_MS);
}

static struct visitor *connect_at(struct world *world, uint32_t node)
{
    return visit(world, node, "/$hc/echo?sb-hc-action=connect", HOUR_MS);
}

/* NULL if it has not heard that. */
static const char *find(const struct visitor *visitor, const char *text)
{
    return visitor->heard.size > 0 ? memmem(visitor->heard.data, visitor->heard.size, text, strlen(text)) : NULL;
}

/* Opens the one address that the listener has been told. */
static struct visitor *accept_at(struct world *world, uint32_t node, const struct visitor *listener)
{
    const char *start = find(listener, "/$hc/echo?");
    assert_non_null(start);
    char *target = bytes_to_text(bytes_of(start, strcspn(start, "\"")));
    struct visitor *claimant = visit(world, node, target, 0);
    free(target);
    return claimant;
}

/* The code of the closing frame that it has heard, or 0. */
static unsigned close_code(const struct visitor *visitor)
{
    struct bytes frames = buffer_bytes(&visitor->heard);
    frames = bytes_after(frames, (size_t)(find(visitor, "\r\n\r\n") - (const char *)frames.data) + 4);
    struct frame_reader reader = {0};
    for (struct fragment fragment; frame_read(&reader, &frames, &fragment) == FRAME_READ;)
        if (fragment.opcode == OPCODE_CLOSE)
            return load_u16(fragment.payload.data);
    return 0;
}

static void leave(struct visitor *visitor)
{
    world_gateway(visitor->world, visitor->node);
    visitor->transport.handler->closed(visitor->transport.handler);
    buffer_free(&visitor->transport.output);
    buffer_free(&visitor->heard);
    free(visitor);
}

static void end(struct world *world, struct visitor *const *visitors)
{
    for (; *visitors != NULL; visitors++)
        leave(*visitors);
    scenario_end(world);
}

#define END(world, ...) end(world, (struct visitor *const[]){__VA_ARGS__, NULL})

static void an_address_expires_after_30_seconds(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    world_run_for(world, 29 * SECOND_MS);
    assert_int_equal(sender->heard.size, 0);
    world_run_for(world, SECOND_MS);
    assert_non_null(find(sender, "HTTP/1.1 504 "));
    struct visitor *late = accept_at(world, 3, listener);
    assert_non_null(find(late, "HTTP/1.1 403 "));
    END(world, listener, sender, late);
}

static void a_request_without_an_answer_fails_after_60_seconds(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = listen_at(world, 1), *sender = visit(world, 2, "/echo/slow", HOUR_MS);
    world_run_for(world, 59 * SECOND_MS);
    assert_int_equal(sender->heard.size, 0);
    say_frame(listener, OPCODE_PONG, (struct bytes){0});
    world_run_for(world, SECOND_MS);
    assert_non_null(find(sender, "HTTP/1.1 504 "));
    assert_null(find(sender, "Via:"));
    struct visitor *late = accept_at(world, 3, listener);
    assert_non_null(find(late, "HTTP/1.1 403 "));
    END(world, listener, sender, late);
}

static void a_listener_is_pinged_and_dropped_if_it_stays_silent(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *silent = listen_at(world, 1), *alive = listen_at(world, 2);
    for (int i = 0; i < 3; i++) {
        alive->heard.size = 0;
        assert_false(silent->is_closed);
        world_run_for(world, 21 * SECOND_MS);
        assert_bytes_equal(buffer_bytes(&alive->heard), bytes_of("\x89", 2));
        say_frame(alive, OPCODE_PONG, (struct bytes){0});
    }
    assert_int_equal(close_code(silent), CLOSE_GOING_AWAY);
    assert_int_equal(presence_count(shard_presences(world->nodes[3].shard), world->namespace_id, bytes_of_text("echo")),
                     1);
    END(world, silent, alive);
}

static void a_token_that_is_not_renewed_closes_the_control_channel_alone(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = visit(world, 1, "/$hc/echo?sb-hc-action=listen", 5 * SECOND_MS);
    struct visitor *sender = visit(world, 2, "/$hc/echo?sb-hc-action=connect", 5 * SECOND_MS);
    struct visitor *claimant = accept_at(world, 3, listener);
    char *token = sign(world, 15 * SECOND_MS), *renewal = text_format("{\"renewToken\":{\"token\":\"%s\"}}", token);
    say_frame(listener, OPCODE_TEXT, bytes_of_text(renewal));
    world_run_for(world, 15 * SECOND_MS);
    assert_int_equal(close_code(listener), 0);
    world_run_for(world, 4 * SECOND_MS);
    assert_int_equal(close_code(listener), CLOSE_POLICY_VIOLATION);

    say_frame(sender, OPCODE_TEXT, bytes_of_text("still there"));
    world_run_for(world, 100);
    assert_non_null(find(claimant, "still there"));
    free(renewal);
    free(token);
    END(world, listener, sender, claimant);
}

static void a_sender_goes_to_another_listener_when_its_first_falls_silent(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *lost = listen_at(world, 1), *kept = listen_at(world, 3);
    world_pause(world, 1);
    struct visitor *first = connect_at(world, 2), *second = connect_at(world, 2);
    for (int i = 0; i < 2; i++) {
        leave(accept_at(world, 3, kept));
        kept->heard.size = 0;
        world_run_for(world, 2 * SECOND_MS);
    }
    assert_non_null(find(first, "HTTP/1.1 101 "));
    assert_non_null(find(second, "HTTP/1.1 101 "));
    world_resume(world, 1);
    END(world, lost, kept, first, second);
}

static void a_draining_node_lets_a_listener_answer_and_then_sends_all_away(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    struct visitor *claimant = accept_at(world, 1, listener), *asker = visit(world, 3, "/echo", HOUR_MS);
    struct drain_call drain = {0};
    shard_order_drain(world->nodes[1].shard, 1, DRAIN_BEGIN, &drain);
    call_cancel(&drain.call);
    world_run_for(world, SECOND_MS);
    assert_int_equal(close_code(listener), 0);
    struct visitor *newcomer = listen_at(world, 1);
    assert_non_null(find(newcomer, "HTTP/1.1 503 "));

    const char *id = strstr(find(listener, "sb-hc-action=request"), "sb-hc-id=") + strlen("sb-hc-id=");
    char *response = text_format("{\"response\":{\"requestId\":\"%.36s\",\"statusCode\":\"202\"}}", id);
    say_frame(listener, OPCODE_TEXT, bytes_of_text(response));
    world_run_for(world, 100);
    assert_non_null(find(asker, "HTTP/1.1 202 "));
    assert_int_equal(close_code(listener), CLOSE_GOING_AWAY);
    assert_int_equal(close_code(sender), 0);
    world_run_for(world, 5 * SECOND_MS);
    assert_int_equal(close_code(sender), CLOSE_GOING_AWAY);
    assert_int_equal(close_code(claimant), CLOSE_GOING_AWAY);
    free(response);
    END(world, listener, sender, claimant, asker, newcomer);
}

static void listeners_and_senders_count_as_connections(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    scenario_set_quota(world, QUOTA_CONNECTIONS, 2);
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    struct visitor *claimant = accept_at(world, 3, listener), *third = connect_at(world, 3);
    assert_non_null(find(sender, "HTTP/1.1 101 "));
    assert_non_null(find(third, "ConnectionsQuotaExceeded"));
    leave(sender);
    world_run_for(world, 500);
    struct visitor *next = listen_at(world, 3);
    assert_non_null(find(next, "HTTP/1.1 101 "));
    END(world, listener, claimant, third, next);
}

static void relayed_bytes_are_kept_to_the_namespaces_units(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    scenario_set_quota(world, QUOTA_UNITS, 1);
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    struct visitor *claimant = accept_at(world, 3, listener);
    uint8_t *block = memory_zeroed(256, KIB);
    size_t carried = 0;
    for (int ms = 0; ms < 1000; ms++) {
        if (!sender->is_paused)
            say_frame(sender, OPCODE_BINARY, bytes_of(block, 256 * KIB));
        world_run_for(world, 1);
        carried += claimant->heard.size;
        claimant->heard.size = 0;
    }
    /* A second's worth, and what was saved up. Without a unit it carries twice as much. */
    size_t due = UNIT_NS_PER_S / (2 * PRICE_CARRIED_BYTE_NS);
    assert_in_range(carried, due / 2, due * 3 / 2);
    free(block);
    END(world, listener, sender, claimant);
}

static void an_idle_connection_is_charged_no_memory(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    struct visitor *claimant = accept_at(world, 3, listener);
    const struct meter *meter = gateway_meter(world_gateway(world, 2), world->namespace_id);
    say_frame(sender, OPCODE_TEXT, bytes_of_text("and then silence"));
    assert_int_not_equal(meter->outgoing_bytes, 0);
    world_run_for(world, 100);
    assert_int_equal(meter->outgoing_bytes, 0);
    END(world, listener, sender, claimant);
}

static void a_sender_whose_bytes_go_nowhere_is_soon_not_read(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    struct visitor *claimant = accept_at(world, 3, listener);
    say_frame(claimant, OPCODE_CLOSE, bytes_of_text("\x03\xe8"));
    leave(claimant);
    world_run_for(world, 100);
    uint8_t *block = memory_zeroed(1024, KIB);
    for (int i = 0; i < 17 && !sender->is_paused; i++) {
        say_frame(sender, OPCODE_BINARY, bytes_of(block, 1024 * KIB));
        world_run_for(world, 100);
    }
    assert_true(sender->is_paused);
    world_run_for(world, 60 * SECOND_MS);
    assert_true(sender->is_closed);
    free(block);
    END(world, listener, sender);
}

static void a_socket_that_leaves_its_last_bytes_unread_cannot_stay_by_talking(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    struct visitor *listener = listen_at(world, 1), *sender = connect_at(world, 2);
    struct visitor *claimant = accept_at(world, 3, listener);
    claimant->is_deaf = true;
    leave(sender);
    for (int i = 0; i < 3; i++) {
        assert_false(claimant->is_closed);
        say_frame(claimant, OPCODE_CLOSE, (struct bytes){0});
        world_run_for(world, 21 * SECOND_MS);
    }
    assert_true(claimant->is_closed);
    END(world, listener, claimant);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_expires_after_30_seconds),
        cmocka_unit_test(a_request_without_an_answer_fails_after_60_seconds),
        cmocka_unit_test(a_listener_is_pinged_and_dropped_if_it_stays_silent),
        cmocka_unit_test(a_token_that_is_not_renewed_closes_the_control_channel_alone),
        cmocka_unit_test(a_sender_goes_to_another_listener_when_its_first_falls_silent),
        cmocka_unit_test(a_draining_node_lets_a_listener_answer_and_then_sends_all_away),
        cmocka_unit_test(listeners_and_senders_count_as_connections),
        cmocka_unit_test(relayed_bytes_are_kept_to_the_namespaces_units),
        cmocka_unit_test(an_idle_connection_is_charged_no_memory),
        cmocka_unit_test(a_sender_whose_bytes_go_nowhere_is_soon_not_read),
        cmocka_unit_test(a_socket_that_leaves_its_last_bytes_unread_cannot_stay_by_talking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
