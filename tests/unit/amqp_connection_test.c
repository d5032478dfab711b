/* The engine against a scripted client. Every byte reaches it alone, so each test also shows that it resumes anywhere.
 */
#include "proto/amqp/link.h"
#include "proto/amqp/writer.h"
#include "tests/support/amqp.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

#define SASL_HEADER LITERAL("AMQP\3\1\0\0")
#define PLAIN_HEADER LITERAL("AMQP\0\1\0\0")
#define TAG "0123456789abcdef"
#define SENDER "@0x12 [\"s\" 0u false 2ub 0ub @0x28 [] @0x29 [\"q\"] null null 7u]"
#define RECEIVER "@0x12 [\"r\" 1u true 0ub 1ub @0x28 [\"q\"] @0x29 []]"

struct server {
    struct amqp_connection connection;
    struct buffer input, output;
    size_t output_read;
    struct buffer events;  /* what the handlers were told */
    struct buffer payload; /* of the transfers that were read */
    struct buffer text;
    struct amqp_link *link; /* the latest */
    bool answers_later;
};

static struct server *server_of(struct amqp_connection *connection)
{
    return CONTAINER_OF(connection, struct server, connection);
}

static struct buffer *events_of(struct amqp_link *link)
{
    return &((struct server *)link->owner)->events;
}

static void arrived(struct amqp_link *link, const struct amqp_arrival *arrival)
{
    static const char *const kinds[] = {"arrived", "in-parts", "aborted", "too-large", "no-room", "stalled"};
    buffer_put_format(events_of(link), "%s %" PRIu32 "%s '%.*s'; ", kinds[arrival->kind], arrival->id,
                      arrival->settled ? " settled" : "", BYTES_FORMAT(arrival->payload));
}

static void part(struct amqp_link *link, const struct amqp_arrival *arrival)
{
    buffer_put_format(events_of(link), "part ");
    arrived(link, arrival);
}

static void flowed(struct amqp_link *link)
{
    buffer_put_format(events_of(link), "credit %" PRIu32 "%s; ", link->credit, link->drain ? " drain" : "");
}

static void decided(struct amqp_link *link, const struct amqp_verdict *verdict)
{
    assert_memory_equal(verdict->tag, TAG, AMQP_TAG_BYTES);
    buffer_put_format(events_of(link), "decided %" PRIu32 " 0x%x; ", verdict->id, amqp_code_of(verdict->state));
}

static void detached(struct amqp_link *link)
{
    buffer_put_format(events_of(link), "detached %.*s; ", BYTES_FORMAT(link->attach.name));
}

static void attached(struct amqp_connection *connection, struct amqp_link *link)
{
    static const struct amqp_link_handler handler = {arrived, flowed, decided, detached, part, NULL};
    link->handler = &handler;
    link->owner = server_of(connection);
    link->message_bytes_max = link->attach.client_receives ? 0 : 16;
    server_of(connection)->link = link;
    if (!server_of(connection)->answers_later)
        amqp_link_accept(link, (struct bytes){0});
}

static void login(struct amqp_connection *connection, struct bytes hostname, struct bytes user, struct bytes password)
{
    buffer_put_format(&server_of(connection)->events, "login %.*s %.*s %.*s; ", BYTES_FORMAT(hostname),
                      BYTES_FORMAT(user), BYTES_FORMAT(password));
}

static void opened(struct amqp_connection *connection, const struct amqp_open *open)
{
    buffer_put_format(&server_of(connection)->events, "opened %.*s; ", BYTES_FORMAT(open->hostname));
}

static void step_dropped(struct amqp_connection *connection, const struct amqp_transaction_id *transaction)
{
    buffer_put_format(&server_of(connection)->events, "dropped from %.*s; ", (int)transaction->size,
                      (const char *)transaction->bytes);
}

static void ignore(struct amqp_connection *connection)
{
    (void)connection;
}

static int create_server(void **state)
{
    static const struct amqp_connection_handler handler = {login, opened, attached, ignore, ignore, step_dropped};
    struct server *server = *state = NEW(struct server);
    amqp_connection_init(&server->connection, &handler, &server->output);
    return 0;
}

static int destroy_server(void **state)
{
    struct server *server = *state;
    amqp_connection_free(&server->connection);
    assert_int_equal(server->connection.partial_bytes + server->connection.backlog_bytes, 0);
    struct buffer *buffers[] = {&server->input, &server->output, &server->events, &server->payload, &server->text};
    for (size_t i = 0; i < ARRAY_LENGTH(buffers); i++)
        buffer_free(buffers[i]);
    free(server);
    return 0;
}

static void offer(struct server *server)
{
    for (size_t used; (used = amqp_connection_receive(&server->connection, buffer_bytes(&server->input))) > 0;)
        buffer_drop_front(&server->input, used);
}

static void feed(struct server *server, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++) {
        buffer_put_u8(&server->input, bytes.data[i]);
        offer(server);
    }
}

static void put_frame(struct buffer *out, uint16_t channel, struct bytes body, const char *payload)
{
    buffer_put_u32(out, (uint32_t)(8 + body.size + strlen(payload)));
    buffer_put_u8(out, 2);
    buffer_put_u8(out, amqp_code_of(amqp_decode(body)) == AMQP_SASL_INIT);
    buffer_put_u16(out, channel);
    buffer_put(out, body);
    buffer_put(out, bytes_of_text(payload));
}

static void spell_frame(struct buffer *out, uint16_t channel, const char *performative, const char *payload)
{
    struct buffer body = {0};
    amqp_spell(&body, performative);
    put_frame(out, channel, buffer_bytes(&body), payload);
    buffer_free(&body);
}

static void say_on(struct server *server, uint16_t channel, const char *performative, const char *payload)
{
    struct buffer frame = {0};
    spell_frame(&frame, channel, performative, payload);
    feed(server, buffer_bytes(&frame));
    buffer_free(&frame);
}

static void say(struct server *server, const char *performative)
{
    say_on(server, 0, performative, "");
}

/* The next frame's performative as text, or "nothing". */
static const char *hear(struct server *server)
{
    amqp_connection_flush(&server->connection);
    struct bytes rest = bytes_after(buffer_bytes(&server->output), server->output_read);
    if (rest.size == 0)
        return "nothing";
    if (bytes_start_with(rest, LITERAL("AMQP"))) {
        server->output_read += 8;
        return rest.data[4] == 3 ? "SASL header" : "AMQP header";
    }
    size_t size = load_u32(rest.data);
    assert_in_range(size, 8, MIN(rest.size, server->connection.out_frame_bytes_max));
    server->output_read += size;
    struct reader body = reader_of(bytes_of(rest.data + 8, size - 8));
    if (!reader_has_more(&body))
        return "heartbeat";
    server->text.size = 0;
    amqp_print(&server->text, amqp_read(&body).encoded);
    buffer_put(&server->payload, body.rest);
    return (const char *)server->text.data;
}

#define assert_hears(server, expected) assert_string_equal(hear(server), expected)

static void assert_told(struct server *server, const char *expected)
{
    buffer_put_format(&server->events, "%s", "");
    assert_string_equal((const char *)server->events.data, expected);
    server->events.size = 0;
}

static void catch_up(struct server *server)
{
    while (strcmp(hear(server), "nothing") != 0)
        continue;
    server->events.size = 0;
}

/* With frames of 512 bytes, an idle time-out of a second, and a session on channel 0. */
static int open_server(void **state)
{
    create_server(state);
    feed(*state, PLAIN_HEADER);
    say(*state, "@0x10 [\"client\" \"host\" 512u null 1000u]");
    say(*state, "@0x11 [null 0u 1000000u 100u]");
    catch_up(*state);
    return 0;
}

static void attach_receiver(struct server *server, const char *flow)
{
    say(server, RECEIVER);
    say(server, flow);
    catch_up(server);
}

static void send_message(struct server *server, struct bytes payload)
{
    struct amqp_departure departure = amqp_link_begin_send(server->link, (const uint8_t *)TAG, AMQP_TRACKED);
    buffer_put(departure.out, payload);
    amqp_link_end_send(server->link, &departure);
}

static void every_performative_has_all_its_fields(void **state)
{
    struct server *server = *state;
    feed(server, SASL_HEADER);
    assert_hears(server, "SASL header");
    assert_hears(server, "@0x40 [#[:MSSBCBS :PLAIN :ANONYMOUS]]");
    say(server, "@0x41 [:MSSBCBS]");
    assert_hears(server, "@0x44 [0ub null]");
    feed(server, PLAIN_HEADER);
    assert_hears(server, "AMQP header");
    say(server, "@:amqp:open:list [\"client\" \"host\"]");
    assert_hears(
        server, "@0x10 [\"raftbus\" null 65536u 4999us 150000u null null #[:DELAYED_DELIVERY :SHARED-SUBS] null null]");
    say_on(server, 3, "@0x11 [null 5u 100u 100u]", "");
    assert_hears(server, "@0x11 [3us 0u 16777216u 16777216u 1023u null null null]");
    say_on(server, 3, RECEIVER, "");
    assert_hears(server,
                 "@0x12 [\"r\" 1u false 0ub 1ub @0x28 [\"q\"] @0x29 [] null null 0u 2147483647ul null null null]");
    say_on(server, 3, SENDER, "");
    assert_hears(server, "@0x12 [\"s\" 0u true 2ub 0ub @0x28 [] @0x29 [\"q\"] null null null 16ul null null null]");
    amqp_link_grant(server->link, 10);
    assert_hears(server, "@0x13 [5u 16777216u 0u 16777216u 0u 7u 10u null false false null]");
    say_on(server, 3, "@0x16 [0u true]", "");
    assert_hears(server, "@0x16 [0u true null]");
    say_on(server, 3, "@0x17 []", "");
    assert_hears(server, "@0x17 [null]");
    say(server, "@0x18 []");
    assert_hears(server, "@0x18 [null]");
    assert_told(server, "opened host; detached s; detached r; ");
    assert_int_equal(server->connection.phase, AMQP_FINISHED);
}

static void input_waits_while_a_login_is_checked(void **state)
{
    struct server *server = *state;
    struct buffer script = {0};
    buffer_put(&script, SASL_HEADER);
    put_frame(&script, 0, LITERAL("\x00\x53\x41\xc0\x15\x03\xa3\x05PLAIN\xa0\x08\0who\0key\xa1\x01h"), "");
    buffer_put(&script, PLAIN_HEADER);
    spell_frame(&script, 0, "@0x10 [\"client\" \"host\"]", "");
    feed(server, buffer_bytes(&script));
    assert_told(server, "login h who key; ");
    amqp_connection_answer_login(&server->connection, AMQP_LOGIN_OK);
    offer(server);
    assert_told(server, "opened host; ");
    buffer_free(&script);
}

static void a_mechanism_that_was_not_offered_is_refused(void **state)
{
    struct server *server = *state;
    feed(server, SASL_HEADER);
    catch_up(server);
    say(server, "@0x41 [:EXTERNAL]");
    assert_hears(server, "@0x44 [1ub null]");
    assert_int_equal(server->connection.phase, AMQP_FINISHED);
}

static void another_protocol_is_told_ours(void **state)
{
    struct server *server = *state;
    feed(server, LITERAL("AMQP\0\0\x09\1"));
    assert_hears(server, "SASL header");
    assert_hears(server, "nothing");
    assert_int_equal(server->connection.phase, AMQP_FINISHED);
}

static void transfers_are_joined_aborted_and_limited(void **state)
{
    struct server *server = *state;
    say(server, SENDER);
    say_on(server, 0, "@0x14 [0u 0u <t> 0u false true]", "he");
    say_on(server, 0, "@0x14 [0u null null null true false]", "llo");
    assert_told(server, "arrived 0 settled 'hello'; ");
    say_on(server, 0, "@0x14 [0u 1u <t> 0u false true]", "never");
    say(server, "@0x14 [0u 1u null null null true null null null true]");
    assert_told(server, "aborted 1 ''; ");
    say_on(server, 0, "@0x14 [0u 2u <t> 0u false true]", "sixteen bytes...");
    say_on(server, 0, "@0x14 [0u 2u null null null true]", "!");
    say_on(server, 0, "@0x14 [0u 2u]", "more");
    assert_told(server, "too-large 2 ''; ");
    say_on(server, 0, "@0x14 [0u 3u <t> 0u]", "sixteen bytes...");
    assert_told(server, "arrived 3 'sixteen bytes...'; ");
}

static void partial_messages_share_one_budget(void **state)
{
    struct server *server = *state;
    say(server, SENDER);
    server->link->message_bytes_max = SIZE_MAX;
    char *piece = memory_zeroed(60001, 1);
    memset(piece, 'x', 60000);
    for (size_t sent = 0; sent <= AMQP_PARTIAL_BYTES_MAX; sent += 60000) {
        spell_frame(&server->input, 0, "@0x14 [0u 0u <t> 0u false true]", piece);
        offer(server);
    }
    assert_int_equal(server->connection.partial_bytes, 0);
    say(server, "@0x14 [0u]");
    assert_told(server, "no-room 0 ''; ");
    free(piece);
}

static void connections_share_another(void **state)
{
    struct server *server = *state;
    size_t shared = AMQP_SHARED_PARTIAL_BYTES_MAX - 5;
    server->connection.shared_partial_bytes = &shared;
    say(server, SENDER);
    say_on(server, 0, "@0x14 [0u 0u <t> 0u false true]", "four");
    assert_int_equal(shared, AMQP_SHARED_PARTIAL_BYTES_MAX - 1);
    say_on(server, 0, "@0x14 [0u]", "more");
    say_on(server, 0, "@0x14 [0u 1u <t> 0u]", "in one frame");
    assert_told(server, "no-room 0 ''; arrived 1 'in one frame'; ");
    assert_int_equal(shared, AMQP_SHARED_PARTIAL_BYTES_MAX - 5);
    server->connection.shared_partial_bytes = NULL;
}

static void a_large_message_arrives_in_parts_unless_it_stalls(void **state)
{
    struct server *server = *state;
    say(server, SENDER);
    server->link->whole_bytes_max = 4;
    for (int stalls = 0; stalls <= 1; stalls++) {
        say_on(server, 0, "@0x14 [0u 0u <t> 0u false true]", "abc");
        say_on(server, 0, "@0x14 [0u null null null null true]", "de");
        say_on(server, 0, "@0x14 [0u null null null null true]", "f");
        assert_told(server, "part in-parts 0 'abcde'; ");
        for (uint32_t ms = 0; ms <= AMQP_ARRIVAL_STALL_MS; ms += amqp_connection_tick_ms(&server->connection))
            amqp_connection_tick(&server->connection, stalls);
        say_on(server, 0, "@0x14 [0u]", "g");
        assert_told(server, stalls ? "part stalled 0 ''; stalled 0 ''; " : "part in-parts 0 'fg'; in-parts 0 ''; ");
    }
}

static void consecutive_acceptances_share_a_frame(void **state)
{
    struct server *server = *state;
    say(server, SENDER);
    catch_up(server);
    struct amqp_fault fault;
    amqp_fault_set(&fault, "a:b", "no {0}\n\xff");
    const uint32_t ids[] = {UINT32_MAX - 1, UINT32_MAX, 0, 1, 2, 3, 4, 6};
    for (size_t i = 0; i < ARRAY_LENGTH(ids); i++)
        amqp_link_settle(server->link, ids[i], ids[i] == 3 ? AMQP_REJECTED : AMQP_ACCEPTED, &fault);
    amqp_link_close(server->link, NULL);
    assert_hears(server, "@0x15 [true 4294967294u 4294967295u true @0x24 [] false]");
    assert_hears(server, "@0x15 [true 0u 2u true @0x24 [] false]");
    assert_hears(server, "@0x15 [true 3u 3u true @0x25 [@0x1d [:a:b \"no (0)?\?\" null]] false]");
    assert_hears(server, "@0x15 [true 4u 4u true @0x24 [] false]");
    assert_hears(server, "@0x15 [true 6u 6u true @0x24 [] false]");
    assert_hears(server, "@0x16 [0u true null]");
}

static void a_long_description_is_cut_to_fit_the_frame(void **state)
{
    struct server *server = *state;
    say(server, SENDER);
    catch_up(server);
    struct amqp_fault fault = {.condition = "a:b"};
    memset(fault.description, 'x', sizeof fault.description - 1);
    amqp_link_settle(server->link, 0, AMQP_REJECTED, &fault);
    assert_contains(hear(server), "xxx\" null]] false]");
}

static void credit_counts_what_the_client_has_not_seen(void **state)
{
    struct server *server = *state;
    attach_receiver(server, "@0x13 [0u 100u 0u 100u 1u 0u 2u]");
    send_message(server, LITERAL("a"));
    send_message(server, LITERAL("b"));
    assert_hears(server, "@0x14 [1u 0u <" TAG "> 0u false false null null null null null]");
    assert_false(amqp_link_can_send(server->link));
    say(server, "@0x13 [1u 100u 0u 100u 1u 1u 5u]");
    say(server, "@0x13 [1u 100u 0u 100u 1u 0u 1u]");
    assert_told(server, "credit 4; credit 0; ");
}

static void a_shut_window_holds_back_the_rest_of_a_message_and_the_drain(void **state)
{
    struct server *server = *state;
    attach_receiver(server, "@0x13 [0u 1u 0u 100u 1u 0u 5u null true]");
    uint8_t message[1000];
    for (size_t i = 0; i < sizeof message; i++)
        message[i] = (uint8_t)(i % 251);
    send_message(server, bytes_of(message, sizeof message));
    assert_false(amqp_link_can_send(server->link));
    amqp_link_finish_drain(server->link);
    assert_contains(hear(server), "0u false true null");
    assert_hears(server, "nothing");

    say(server, "@0x13 [1u 1u 0u 100u]");
    assert_contains(hear(server), "0u false true null");
    assert_hears(server, "nothing");
    say(server, "@0x13 [2u 9u 0u 100u]");
    assert_contains(hear(server), "0u false false null");
    assert_hears(server, "@0x13 [0u 16777216u 3u 16777216u 1u 5u 0u null true false null]");
    assert_bytes_equal(buffer_bytes(&server->payload), bytes_of(message, sizeof message));
}

static void a_drain_whose_answer_was_never_sent_costs_no_credit(void **state)
{
    struct server *server = *state;
    attach_receiver(server, "@0x13 [0u 1u 0u 100u 1u 0u 10u null true]");
    uint8_t message[1000] = {0};
    send_message(server, bytes_of(message, sizeof message));
    amqp_link_finish_drain(server->link);
    say(server, "@0x13 [1u 0u 0u 100u 1u 1u 3u]");
    assert_int_equal(server->link->credit, 3);
}

static void steps_that_cross_a_detach_are_reported(void **state)
{
    struct server *server = *state;
    attach_receiver(server, "@0x13 [0u 100u 0u 100u 1u 0u 10u]");
    send_message(server, LITERAL("m"));
    say(server, "@0x15 [true 7u null true @0x34 [<t0> @0x24 []]]");
    amqp_link_close(server->link, NULL);
    say(server, "@0x15 [true 0u null true @0x34 [<t1> @0x24 []]]");
    assert_told(server, "dropped from t1; ");

    say(server, SENDER);
    amqp_link_close(server->link, NULL);
    catch_up(server);
    say_on(server, 0, "@0x14 [0u 0u <t> 0u false false null @0x34 [<t2>]]", "late");
    assert_told(server, "dropped from t2; ");
}

static void dispositions_that_match_nothing_have_a_limit(void **state)
{
    struct server *server = *state;
    enum { HELD = 2000 };
    attach_receiver(server, "@0x13 [0u 100000u 0u 100u 1u 0u 100000u]");
    for (int i = 0; i < HELD; i++)
        send_message(server, LITERAL("m"));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < AMQP_FUTILE_STEPS_MAX / HELD; i++)
            say(server, "@0x15 [true 1000000u 2000000u true @0x24 []]");
        assert_int_equal(server->connection.phase, AMQP_OPENED);
        for (uint32_t ms = 0; round == 0 && ms < 5000; ms += amqp_connection_tick_ms(&server->connection))
            amqp_connection_tick(&server->connection, true);
    }
    say(server, "@0x15 [true 1000000u 2000000u true @0x24 []]");
    assert_string_equal(server->connection.fault.condition, AMQP_RESOURCE_LIMIT_EXCEEDED);
}

static void a_disposition_decides_each_delivery_in_its_range_once(void **state)
{
    struct server *server = *state;
    attach_receiver(server, "@0x13 [0u 100u 0u 100u 1u 0u 10u]");
    for (int i = 0; i < 5; i++)
        send_message(server, LITERAL("m"));
    say(server, "@0x15 [true 0u null false @0x23 [0u 0ul]]"); /* not an outcome */
    say(server, "@0x15 [false 0u 4u true @0x24 []]");         /* of the client's own transfers */
    assert_told(server, "");
    say(server, "@0x15 [true 1u 2u false @0x24 []]");
    assert_told(server, "decided 1 0x24; decided 2 0x24; ");
    say(server, "@0x15 [true 2u 2000000000u true @0x26 []]");
    assert_told(server, "decided 3 0x26; decided 4 0x26; ");
}

static void the_oldest_unsettled_delivery_is_forgotten_at_the_limit(void **state)
{
    struct server *server = *state;
    attach_receiver(server, "@0x13 [0u 1000000u 0u 100u 1u 0u 1000000u]");
    for (int i = 0; i <= AMQP_UNSETTLED_MAX; i++) {
        send_message(server, LITERAL("m"));
        server->output.size = server->output_read;
    }
    say(server, "@0x15 [true 0u 1u true @0x24 []]");
    assert_told(server, "decided 1 0x24; ");
}

static void an_attach_can_be_answered_later_or_never(void **state)
{
    struct server *server = *state;
    server->answers_later = true;
    say(server, RECEIVER);
    say(server, "@0x13 [0u 100u 0u 100u 1u null 3u]");
    assert_hears(server, "nothing");
    assert_false(amqp_link_can_send(server->link));
    amqp_link_accept(server->link, (struct bytes){0});
    assert_int_equal(server->link->credit, 3);
    catch_up(server);

    say(server, SENDER);
    say(server, "@0x16 [0u true]");
    assert_contains(hear(server), "@0x12 [\"s\" 0u true 2ub 0ub null null ");
    assert_hears(server, "@0x16 [0u true null]");
    assert_told(server, "detached s; ");
}

static void a_closed_link_ignores_what_crossed_its_detach(void **state)
{
    struct server *server = *state;
    say(server, SENDER);
    amqp_link_close(server->link, NULL);
    catch_up(server);
    say_on(server, 0, "@0x14 [0u 0u <t> 0u]", "late");
    say(server, "@0x16 [0u true]");
    assert_hears(server, "nothing");
    assert_told(server, "");
}

static void heartbeats_are_sent_and_silence_closes(void **state)
{
    struct server *server = *state;
    uint32_t tick_ms = amqp_connection_tick_ms(&server->connection);
    assert_int_equal(tick_ms, 250);
    amqp_connection_tick(&server->connection, true);
    assert_hears(server, "nothing"); /* We have just spoken. */
    for (uint32_t ms = 0; ms < 2 * AMQP_SILENCE_MS_MAX - tick_ms; ms += tick_ms) {
        amqp_connection_tick(&server->connection, ms >= AMQP_SILENCE_MS_MAX);
        assert_hears(server, "heartbeat");
    }
    amqp_connection_tick(&server->connection, true);
    assert_contains(hear(server), "amqp:connection:forced \"no frame has come for 300 s");
}

static void a_client_that_cannot_bear_a_forced_close_is_hung_up_on(void **state)
{
    struct server *server = *state;
    server->connection.hangs_up_when_forced = true;
    amqp_connection_close(&server->connection, AMQP_CONNECTION_FORCED, "go elsewhere");
    assert_hears(server, "nothing");
    assert_int_equal(server->connection.phase, AMQP_FINISHED);
    assert_true(server->connection.hung_up);
}

static void such_a_client_is_still_told_of_its_own_faults(void **state)
{
    struct server *server = *state;
    server->connection.hangs_up_when_forced = true;
    amqp_connection_close(&server->connection, AMQP_UNAUTHORIZED_ACCESS, "no");
    assert_contains(hear(server), "amqp:unauthorized-access");
    assert_false(server->connection.hung_up);
}

static void a_stranger_gets_few_sessions(void **state)
{
    struct server *server = *state;
    for (int channel = 1; channel < AMQP_UNTRUSTED_ENDPOINTS_MAX; channel++)
        say_on(server, (uint16_t)channel, "@0x11 [null 0u 1u 1u]", "");
    catch_up(server);
    server->connection.trusted = true;
    say(server, SENDER);
    assert_contains(hear(server), "@0x12");
    server->connection.trusted = false;
    say(server, RECEIVER);
    assert_contains(hear(server), "until it has authenticated");
}

static void a_breach_of_the_protocol_closes_with_its_cause(void **unused)
{
    (void)unused;
    const struct {
        struct bytes raw;
        uint16_t channel;
        const char *performative, *cause;
    } cases[] = {
        {.raw = LITERAL("\0\1\0\1\2\0\0\0"), .cause = "65537 bytes exceeds the max-frame-size"},
        {.raw = LITERAL("\0\0\0\4\2\0\0\0"), .cause = "cannot have its body at offset 8"},
        {.raw = LITERAL("\0\0\0\x08\1\0\0\0"), .cause = "cannot have its body at offset 4"},
        {.raw = LITERAL("\0\0\0\x08\2\1\0\0"), .cause = "type 1 is out of place"},
        {.performative = "\"text\"", .cause = "does not hold a performative"},
        {.performative = "@0x13 [0u]", .cause = "'incoming-window' of performative 0x13"},
        {.performative = "@0x15 [true 5u 4u]", .cause = "'last' of performative 0x15"},
        {.performative = "@0x12 [\"x\" 2u true 3ub]", .cause = "'snd-settle-mode'"},
        {.performative = "@0x12 [\"x\" 1024u true]", .cause = "exceeds the handle-max"},
        {.performative = SENDER, .cause = "handle 0 is in use"},
        {.performative = "@0x14 [9u 0u]", .cause = "amqp:session:unattached-handle"},
        {.performative = "@0x14 [0u]", .cause = "needs a delivery-id"},
        {.performative = "@0x10 [\"again\"]", .cause = "0x10 is out of place"},
        {.performative = "@0x11 [null 0u 1u 1u]", .cause = "0x11 is out of place on channel 0"},
        {.channel = 1, .performative = "@0x17 []", .cause = "0x17 is out of place on channel 1"},
        {.channel = 5000, .performative = "@0x11 [null 0u 1u 1u]", .cause = "exceeds the channel-max"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        void *state;
        open_server(&state);
        say(state, SENDER);
        catch_up(state);
        if (cases[i].performative != NULL)
            say_on(state, cases[i].channel, cases[i].performative, "");
        feed(state, cases[i].raw);
        const char *close = hear(state);
        assert_contains(close, "@0x18 [@0x1d [:amqp:");
        assert_contains(close, cases[i].cause);
        say(state, "@0x18 []");
        assert_hears(state, "nothing");
        destroy_server(&state);
    }
}

static void a_mutated_conversation_gets_only_well_formed_answers(void **unused)
{
    (void)unused;
    static const char *const conversation[] = {
        "@0x11 [null 0u 2u 100u]",
        SENDER,
        RECEIVER,
        "@0x13 [0u 2u 0u 100u 1u 0u 5u null true true]",
        "@0x14 [0u 0u <t> 0u false true]",
        "@0x14 [0u]",
        "@0x15 [true 0u 9u false @0x27 [true false {:k 1}]]",
        "@0x16 [1u true]",
        "@0x17 []",
    };
    struct buffer script = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(conversation); i++)
        spell_frame(&script, 1, conversation[i], "xy");

    uint64_t seed = 3;
    size_t survivors = 0;
    for (int round = 0; round < 2000; round++) {
        void *state;
        open_server(&state);
        struct server *server = state;
        struct bytes mutant = seeded_mutant(&seed, buffer_bytes(&script));
        for (struct bytes rest = mutant; rest.size > 0;) {
            size_t used = amqp_connection_receive(&server->connection, rest);
            rest = bytes_after(rest, used > 0 ? used : rest.size);
        }
        catch_up(server);
        survivors += server->connection.phase == AMQP_OPENED;
        free((void *)mutant.data);
        destroy_server(&state);
    }
    assert_in_range(survivors, 100, 1900);
    buffer_free(&script);
}

#define fresh_test(test) cmocka_unit_test_setup_teardown(test, create_server, destroy_server)
#define opened_test(test) cmocka_unit_test_setup_teardown(test, open_server, destroy_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        fresh_test(every_performative_has_all_its_fields),
        fresh_test(input_waits_while_a_login_is_checked),
        fresh_test(a_mechanism_that_was_not_offered_is_refused),
        fresh_test(another_protocol_is_told_ours),
        opened_test(transfers_are_joined_aborted_and_limited),
        opened_test(partial_messages_share_one_budget),
        opened_test(connections_share_another),
        opened_test(a_large_message_arrives_in_parts_unless_it_stalls),
        opened_test(consecutive_acceptances_share_a_frame),
        opened_test(a_long_description_is_cut_to_fit_the_frame),
        opened_test(credit_counts_what_the_client_has_not_seen),
        opened_test(a_shut_window_holds_back_the_rest_of_a_message_and_the_drain),
        opened_test(a_drain_whose_answer_was_never_sent_costs_no_credit),
        opened_test(steps_that_cross_a_detach_are_reported),
        opened_test(dispositions_that_match_nothing_have_a_limit),
        opened_test(a_disposition_decides_each_delivery_in_its_range_once),
        opened_test(the_oldest_unsettled_delivery_is_forgotten_at_the_limit),
        opened_test(an_attach_can_be_answered_later_or_never),
        opened_test(a_closed_link_ignores_what_crossed_its_detach),
        opened_test(heartbeats_are_sent_and_silence_closes),
        opened_test(a_client_that_cannot_bear_a_forced_close_is_hung_up_on),
        opened_test(such_a_client_is_still_told_of_its_own_faults),
        opened_test(a_stranger_gets_few_sessions),
        cmocka_unit_test(a_breach_of_the_protocol_closes_with_its_cause),
        cmocka_unit_test(a_mutated_conversation_gets_only_well_formed_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
