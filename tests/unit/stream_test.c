#include "base/listener.h"
#include "tests/support/sandbox.h"

struct side {
    struct transport_handler handler;
    struct transport *transport; /* NULL once closed */
    size_t unit;                 /* it uses input only in multiples of this */
    struct buffer used;
    bool refused;
};

struct wire {
    struct sandbox *sandbox;
    struct stream_set streams;
    struct listener listener;
    SSL_CTX *tls;
    struct side client, server;
};

static size_t received(struct transport_handler *handler, struct bytes input)
{
    struct side *side = CONTAINER_OF(handler, struct side, handler);
    input.size -= input.size % side->unit;
    buffer_put(&side->used, input);
    return input.size;
}

static void writable(struct transport_handler *handler)
{
    assert_false(transport_is_congested(CONTAINER_OF(handler, struct side, handler)->transport));
}

static void closed(struct transport_handler *handler)
{
    struct side *side = CONTAINER_OF(handler, struct side, handler);
    side->refused = stream_was_refused(side->transport);
    side->transport = NULL;
}

static void adopt(struct wire *wire, struct side *side, struct transport *transport)
{
    *side = (struct side){.handler = {received, writable, closed}, .transport = transport, .unit = 1};
    transport->handler = &side->handler;
    if (wire->tls != NULL)
        stream_start_tls(transport, wire->tls);
}

static void accepted(struct listener *listener, struct transport *transport)
{
    struct wire *wire = CONTAINER_OF(listener, struct wire, listener);
    adopt(wire, &wire->server, transport);
}

static SSL_CTX *new_context(void)
{
    struct tls_authority *authority = tls_authority_new("test");
    struct tls_identity identity = tls_authority_sign(authority, "side", "DNS:localhost", UINT64_MAX);
    struct error error;
    SSL_CTX *context = NULL;
    assert_ok(tls_mutual_context(&identity, authority->identity.chain, &context, &error), &error);
    tls_identity_free(&identity);
    tls_authority_free(authority);
    return context;
}

static void dial(struct wire *wire, const struct endpoint *endpoint)
{
    struct sockaddr_storage address;
    assert_true(endpoint_to_address(endpoint, &address));
    adopt(wire, &wire->client, stream_connect(&wire->streams, &address));
}

static void wire_open(struct wire *wire, struct sandbox *sandbox, bool encrypted)
{
    *wire = (struct wire){.sandbox = sandbox, .listener = {.streams = &wire->streams, .accepted = accepted}};
    wire->tls = encrypted ? new_context() : NULL;
    stream_set_init(&wire->streams, &sandbox->loop);
    struct endpoint endpoint = sandbox_free_endpoint();
    struct error error;
    assert_ok(listener_add(&wire->listener, &endpoint, &error), &error);
    dial(wire, &endpoint);
    TURN_UNTIL(sandbox, wire->server.transport != NULL);
    listener_close(&wire->listener);
}

static void wire_close(struct wire *wire)
{
    stream_set_close(&wire->streams);
    SSL_CTX_free(wire->tls);
    buffer_free(&wire->client.used);
    buffer_free(&wire->server.used);
}

static void say(struct side *side, struct bytes words)
{
    buffer_put(&side->transport->output, words);
    side->transport->flush(side->transport);
}

static void unused_input_is_offered_again(void **state)
{
    for (int encrypted = 0; encrypted <= 1; encrypted++) {
        struct wire wire;
        wire_open(&wire, *state, encrypted);
        wire.server.unit = 4;
        say(&wire.client, bytes_of_text("abcdef"));
        TURN_UNTIL(*state, wire.server.used.size == 4);
        say(&wire.client, bytes_of_text("ghi"));
        TURN_UNTIL(*state, wire.server.used.size == 8);

        wire.server.unit = 1;
        wire.server.transport->pause(wire.server.transport, true);
        wire.server.transport->pause(wire.server.transport, false);
        assert_int_equal(wire.server.used.size, 8);
        TURN_UNTIL(*state, wire.server.used.size == 9);
        assert_bytes_equal(buffer_bytes(&wire.server.used), bytes_of_text("abcdefghi"));
        wire_close(&wire);
    }
}

static void a_paused_reader_congests_the_writer_and_still_gets_all_before_the_close(void **state)
{
    struct sandbox *sandbox = *state;
    for (int encrypted = 0; encrypted <= 1; encrypted++) {
        struct wire wire;
        wire_open(&wire, sandbox, encrypted);
        say(&wire.server, bytes_of_text("hello"));
        TURN_UNTIL(sandbox, wire.client.used.size == 5);
        wire.server.transport->pause(wire.server.transport, true);

        struct buffer sent = {0};
        const size_t piece = 100 * KIB;
        while (!transport_is_congested(wire.client.transport)) {
            sandbox->loop.platform.random(&sandbox->loop.platform, buffer_extend(&sent, piece), piece);
            say(&wire.client, bytes_after(buffer_bytes(&sent), sent.size - piece));
            sandbox_turn(sandbox);
        }
        assert_int_equal(wire.server.used.size, 0);
        wire.client.transport->close(wire.client.transport);
        say(&wire.client, bytes_of_text("too late"));
        wire.server.transport->pause(wire.server.transport, false);
        TURN_UNTIL(sandbox, wire.streams.count == 0);
        assert_true(bytes_equal(buffer_bytes(&wire.server.used), buffer_bytes(&sent)));
        buffer_free(&sent);
        wire_close(&wire);
    }
}

static void a_closing_stream_asks_for_no_more_output(void **state)
{
    struct wire wire;
    wire_open(&wire, *state, false);
    assert_false(transport_is_congested(wire.client.transport));
    wire.client.transport->close(wire.client.transport);
    assert_true(transport_is_congested(wire.client.transport));
    wire_close(&wire);
}

static void closing_ends_even_if_the_other_side_never_reads(void **state)
{
    struct wire wire;
    wire_open(&wire, *state, false);
    wire.server.transport->pause(wire.server.transport, true);
    memset(buffer_extend(&wire.client.transport->output, 64 * MIB), 0, 64 * MIB);
    wire.client.transport->close(wire.client.transport);
    TURN_UNTIL(*state, wire.client.transport == NULL);
    assert_int_equal(wire.server.used.size, 0);
    wire_close(&wire);
}

static void an_idle_stream_gives_its_buffers_back(void **state)
{
    struct wire wire;
    wire_open(&wire, *state, true);
    say(&wire.client, bytes_of_text("words"));
    TURN_UNTIL(*state, wire.server.used.size == 5);
    assert_true(wire.client.transport->output.capacity > 0);
    TURN_UNTIL(*state, wire.client.transport->output.capacity == 0);
    wire_close(&wire);
}

static void a_port_without_a_listener_refuses(void **state)
{
    struct wire wire = {.sandbox = *state};
    stream_set_init(&wire.streams, &wire.sandbox->loop);
    struct endpoint endpoint = sandbox_free_endpoint();
    dial(&wire, &endpoint);
    TURN_UNTIL(*state, wire.client.transport == NULL);
    assert_true(wire.client.refused);
}

static void only_loopback_addresses_count_as_loopback(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool loopback;
    } cases[] = {{"127.0.0.1:1", true},  {"127.9.9.9:1", true}, {"[::1]:1", true},          {"128.0.0.1:1", false},
                 {"1.0.0.127:1", false}, {"[::]:1", false},     {"[2001:db8::1]:1", false}, {"0.0.0.0:1", false}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct endpoint endpoint;
        struct sockaddr_storage address;
        struct error error;
        assert_ok(endpoint_parse(cases[i].text, &endpoint, &error), &error);
        assert_true(endpoint_to_address(&endpoint, &address));
        assert_int_equal(address_is_loopback(&address), cases[i].loopback);
        endpoint = endpoint_of_address(&address);
        assert_string_equal(endpoint_format(&endpoint).text, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandbox_test(unused_input_is_offered_again),
        sandbox_test(a_paused_reader_congests_the_writer_and_still_gets_all_before_the_close),
        sandbox_test(a_closing_stream_asks_for_no_more_output),
        sandbox_test(closing_ends_even_if_the_other_side_never_reads),
        sandbox_test(an_idle_stream_gives_its_buffers_back),
        sandbox_test(a_port_without_a_listener_refuses),
        cmocka_unit_test(only_loopback_addresses_count_as_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
