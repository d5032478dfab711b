#include "proto/amqp/connection.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/amqp/session.h"

enum { TICK_MS_MAX = 30 * 1000 };

static const uint8_t AMQP_PROTOCOL[PROTOCOL_HEADER_BYTES] = {'A', 'M', 'Q', 'P', 0, 1, 0, 0};
static const uint8_t SASL_PROTOCOL[PROTOCOL_HEADER_BYTES] = {'A', 'M', 'Q', 'P', 3, 1, 0, 0};

/* MSSBCBS is the .NET SDK's name for "anonymous for now, with a token to follow". */
static const char *const MECHANISMS[] = {"MSSBCBS", "PLAIN", "ANONYMOUS"};

void amqp_connection_init(struct amqp_connection *connection, const struct amqp_connection_handler *handler,
                          struct buffer *out)
{
    *connection = (struct amqp_connection){
        .handler = handler,
        .out = out,
        .out_frame_bytes_max = FRAME_BYTES_MIN,
        .tick_ms = TICK_MS_MAX,
    };
}

static void end_session(struct amqp_connection *connection, size_t channel)
{
    session_free(connection->sessions[channel]);
    connection->sessions[channel] = NULL;
    connection->session_count--;
}

void amqp_connection_free(struct amqp_connection *connection)
{
    connection->phase = AMQP_FINISHED;
    for (size_t channel = 0; channel < connection->session_slots; channel++)
        if (connection->sessions[channel] != NULL)
            end_session(connection, channel);
    free(connection->sessions);
    connection->sessions = NULL;
    connection->session_slots = 0;
}

static void flush_settlements(struct amqp_connection *connection)
{
    while (!LIST_EMPTY(&connection->sessions_to_flush))
        settlement_flush(LIST_FIRST(&connection->sessions_to_flush));
}

void amqp_connection_flush(struct amqp_connection *connection)
{
    flush_settlements(connection);
    connection->flush_requested = false;
}

static void finish(struct amqp_connection *connection)
{
    connection->phase = AMQP_FINISHED;
    frame_request_flush(connection);
}

static void send_protocol_header(struct amqp_connection *connection, const uint8_t header[PROTOCOL_HEADER_BYTES])
{
    buffer_put(connection->out, bytes_of(header, PROTOCOL_HEADER_BYTES));
    frame_request_flush(connection);
}

static void send_mechanisms(struct amqp_connection *connection)
{
    struct frame frame = frame_begin(connection->out, 0, AMQP_SASL_MECHANISMS);
    size_t array = amqp_begin_array(frame.out, AMQP_SYMBOL, ARRAY_LENGTH(MECHANISMS));
    for (size_t i = 0; i < ARRAY_LENGTH(MECHANISMS); i++)
        amqp_put_array_text(frame.out, bytes_of_text(MECHANISMS[i]));
    amqp_end(frame.out, array);
    frame_send(connection, frame);
}

static void send_sasl_outcome(struct amqp_connection *connection, enum amqp_login_result result)
{
    struct frame frame = frame_begin(connection->out, 0, AMQP_SASL_OUTCOME);
    amqp_put_ubyte(frame.out, (uint8_t)result);
    amqp_put_null(frame.out); /* additional-data */
    frame_send(connection, frame);
}

static void send_open(struct amqp_connection *connection)
{
    struct frame frame = frame_begin(connection->out, 0, AMQP_OPEN);
    amqp_put_string(frame.out, bytes_of_text("raftbus"));
    amqp_put_null(frame.out); /* hostname */
    amqp_put_uint(frame.out, AMQP_FRAME_BYTES_MAX);
    amqp_put_ushort(frame.out, AMQP_CHANNEL_MAX);
    amqp_put_uint(frame.out, AMQP_SILENCE_MS_MAX / 2);
    amqp_put_nulls(frame.out, 2);                                 /* locales */
    size_t offered = amqp_begin_array(frame.out, AMQP_SYMBOL, 2); /* JMS asks for these */
    amqp_put_array_text(frame.out, bytes_of_text("DELAYED_DELIVERY"));
    amqp_put_array_text(frame.out, bytes_of_text("SHARED-SUBS"));
    amqp_end(frame.out, offered);
    amqp_put_nulls(frame.out, 2); /* desired-capabilities, properties */
    frame_send(connection, frame);
}

static void send_close(struct amqp_connection *connection, const struct amqp_fault *fault)
{
    flush_settlements(connection);
    struct frame frame = frame_begin(connection->out, 0, AMQP_CLOSE);
    frame_put_fault(connection, frame, fault);
    frame_send(connection, frame);
}

void amqp_connection_close(struct amqp_connection *connection, const char *condition, const char *format, ...)
{
    if (connection->phase == AMQP_FINISHED)
        return;
    char description[ERROR_TEXT_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
    amqp_fault_set(&connection->fault, condition, description);

    if (connection->phase == AMQP_AWAITING_SASL_INIT)
        send_sasl_outcome(connection, AMQP_LOGIN_REFUSED);
    if (connection->phase == AMQP_CHECKING_LOGIN)
        send_sasl_outcome(connection, AMQP_LOGIN_TRY_LATER);
    if (connection->phase == AMQP_AWAITING_OPEN)
        send_open(connection); /* A close may only follow an open. */
    connection->hung_up = connection->hangs_up_when_forced && strcmp(condition, AMQP_CONNECTION_FORCED) == 0;
    if (connection->hung_up)
        flush_settlements(connection);
    else if (connection->phase >= AMQP_AWAITING_OPEN)
        send_close(connection, &connection->fault);
    finish(connection);
}

void amqp_connection_answer_login(struct amqp_connection *connection, enum amqp_login_result result)
{
    if (connection->phase != AMQP_CHECKING_LOGIN)
        return;
    send_sasl_outcome(connection, result);
    if (result == AMQP_LOGIN_OK)
        connection->phase = AMQP_AWAITING_SECOND_HEADER;
    else
        finish(connection);
}

uint32_t amqp_connection_tick_ms(const struct amqp_connection *connection)
{
    return connection->tick_ms;
}

void amqp_connection_tick(struct amqp_connection *connection, bool listening)
{
    if (connection->phase != AMQP_OPENED)
        return;
    if (listening)
        links_drop_stalled(connection);
    connection->futile_steps -= MIN(connection->futile_steps, (uint64_t)connection->tick_ms * AMQP_FUTILE_STEPS_PER_MS);
    connection->silent_ms = connection->heard || !listening ? 0 : connection->silent_ms + connection->tick_ms;
    if (connection->silent_ms >= AMQP_SILENCE_MS_MAX) {
        amqp_connection_close(connection, AMQP_CONNECTION_FORCED, "no frame has come for %d s",
                              AMQP_SILENCE_MS_MAX / 1000);
    } else if (connection->wants_heartbeats && !connection->spoke) {
        static const uint8_t empty_frame[FRAME_HEADER_BYTES] = {0, 0, 0, FRAME_HEADER_BYTES, FRAME_HEADER_BYTES / 4};
        buffer_put(connection->out, bytes_of(empty_frame, sizeof empty_frame));
        frame_request_flush(connection);
    }
    connection->heard = connection->spoke = false;
}

static void receive_protocol_header(struct amqp_connection *connection, const uint8_t *header)
{
    bool is_first = connection->phase == AMQP_AWAITING_HEADER;
    if (memcmp(header, AMQP_PROTOCOL, PROTOCOL_HEADER_BYTES) == 0) {
        /* Skipping SASL is the same as ANONYMOUS. The JavaScript SDK does so when it has a token but no key. */
        send_protocol_header(connection, AMQP_PROTOCOL);
        connection->phase = AMQP_AWAITING_OPEN;
    } else if (is_first && memcmp(header, SASL_PROTOCOL, PROTOCOL_HEADER_BYTES) == 0) {
        send_protocol_header(connection, SASL_PROTOCOL);
        send_mechanisms(connection);
        connection->phase = AMQP_AWAITING_SASL_INIT;
    } else {
        send_protocol_header(connection, is_first ? SASL_PROTOCOL : AMQP_PROTOCOL);
        amqp_connection_close(connection, AMQP_FRAMING_ERROR, "the protocol header is not that of AMQP 1.0");
    }
}

/* RFC 4616:   identity to act as, which is ignored | NUL | user | NUL | password */
static bool split_plain(struct bytes response, struct bytes *user, struct bytes *password)
{
    *password = response;
    for (int part = 0; part < 2; part++) {
        const uint8_t *end = password->size > 0 ? memchr(password->data, 0, password->size) : NULL;
        if (end == NULL)
            return false;
        *user = bytes_of(password->data, (size_t)(end - password->data));
        *password = bytes_after(*password, user->size + 1);
    }
    return true;
}

static void receive_sasl_init(struct amqp_connection *connection, const struct amqp_sasl_init *init)
{
    struct bytes user, password;
    if (bytes_equal_text(init->mechanism, "ANONYMOUS") || bytes_equal_text(init->mechanism, "MSSBCBS")) {
        connection->phase = AMQP_CHECKING_LOGIN;
        amqp_connection_answer_login(connection, AMQP_LOGIN_OK);
    } else if (bytes_equal_text(init->mechanism, "PLAIN") && split_plain(init->response, &user, &password)) {
        connection->phase = AMQP_CHECKING_LOGIN;
        connection->handler->login(connection, init->hostname, user, password);
    } else {
        amqp_connection_close(connection, AMQP_UNAUTHORIZED_ACCESS,
                              "the SASL mechanism was not offered, or its response is malformed");
    }
}

static void receive_open(struct amqp_connection *connection, const struct amqp_open *open)
{
    if (open->frame_bytes_max < FRAME_BYTES_MIN) {
        amqp_connection_close(connection, AMQP_INVALID_FIELD, "max-frame-size must be at least %d", FRAME_BYTES_MIN);
        return;
    }
    if (open->idle_timeout_ms > 0 && open->idle_timeout_ms < AMQP_IDLE_TIMEOUT_MS_MIN) {
        amqp_connection_close(connection, AMQP_INVALID_FIELD, "idle-time-out must be at least %d ms",
                              AMQP_IDLE_TIMEOUT_MS_MIN);
        return;
    }
    connection->out_frame_bytes_max = MIN(open->frame_bytes_max, AMQP_FRAME_BYTES_MAX);
    connection->wants_heartbeats = open->idle_timeout_ms > 0;
    /* At most two ticks pass between frames, which is half of what the client bears. */
    if (connection->wants_heartbeats)
        connection->tick_ms = MIN(open->idle_timeout_ms / 4, TICK_MS_MAX);
    send_open(connection);
    connection->phase = AMQP_OPENED;
    connection->handler->opened(connection, open);
}

static void receive_begin(struct amqp_connection *connection, uint16_t channel, const struct amqp_begin *begin)
{
    connection->sessions = slots_reach(connection->sessions, &connection->session_slots, channel);
    connection->sessions[channel] = session_begin(connection, channel, begin);
    connection->session_count++;
}

static void receive_end(struct amqp_connection *connection, uint16_t channel)
{
    end_session(connection, channel);
    struct frame frame = frame_begin(connection->out, channel, AMQP_END);
    amqp_put_null(frame.out); /* error */
    frame_send(connection, frame);
}

static void receive_when_open(struct amqp_connection *connection, uint16_t channel,
                              const struct amqp_performative *performative, struct bytes body)
{
    enum amqp_code code = performative->code;
    struct amqp_session *session = channel < connection->session_slots ? connection->sessions[channel] : NULL;
    if (code == AMQP_CLOSE) {
        connection->closed_by_client = true;
        send_close(connection, NULL);
        finish(connection);
    } else if (channel > AMQP_CHANNEL_MAX) {
        amqp_connection_close(connection, AMQP_FRAMING_ERROR, "channel %u exceeds the channel-max of %d", channel,
                              AMQP_CHANNEL_MAX);
    } else if (code == AMQP_OPEN || code == AMQP_SASL_INIT || (code == AMQP_BEGIN) != (session == NULL)) {
        amqp_connection_close(connection, AMQP_ILLEGAL_STATE, "performative 0x%02x is out of place on channel %u", code,
                              channel);
    } else if ((code == AMQP_BEGIN || code == AMQP_ATTACH) && !connection->trusted &&
               connection->session_count + connection->link_count >= AMQP_UNTRUSTED_ENDPOINTS_MAX) {
        amqp_connection_close(connection, AMQP_RESOURCE_LIMIT_EXCEEDED,
                              "a client has at most %d sessions and links until it has authenticated",
                              AMQP_UNTRUSTED_ENDPOINTS_MAX);
    } else if (code == AMQP_BEGIN) {
        receive_begin(connection, channel, &performative->begin);
    } else if (code == AMQP_END) {
        receive_end(connection, channel);
    } else {
        session_receive(session, performative, body);
    }
}

static void receive_frame(struct amqp_connection *connection, uint16_t channel, struct bytes body)
{
    struct amqp_performative performative;
    struct error error;
    if (amqp_performative_read(body, &performative, &error) != RB_OK)
        amqp_connection_close(connection, AMQP_DECODE_ERROR, "%s", error.text);
    else if (connection->phase == AMQP_OPENED)
        receive_when_open(connection, channel, &performative, body);
    else if (connection->phase == AMQP_AWAITING_OPEN && performative.code == AMQP_OPEN)
        receive_open(connection, &performative.open);
    else if (connection->phase == AMQP_AWAITING_SASL_INIT && performative.code == AMQP_SASL_INIT)
        receive_sasl_init(connection, &performative.sasl_init);
    else
        amqp_connection_close(connection, AMQP_ILLEGAL_STATE, "performative 0x%02x is out of place in the handshake",
                              performative.code);
}

/* Judges a frame by its header, so that a bad one is refused before it has been buffered. */
static bool check_frame_header(struct amqp_connection *connection, size_t size, size_t body_offset, uint8_t type)
{
    bool in_sasl = connection->phase == AMQP_AWAITING_SASL_INIT;
    size_t size_max = in_sasl ? AMQP_SASL_FRAME_BYTES_MAX : AMQP_FRAME_BYTES_MAX;
    if (size > size_max)
        amqp_connection_close(connection, AMQP_FRAMING_ERROR, "a frame of %zu bytes exceeds the max-frame-size of %zu",
                              size, size_max);
    else if (body_offset < FRAME_HEADER_BYTES || body_offset > size)
        amqp_connection_close(connection, AMQP_FRAMING_ERROR, "a frame of %zu bytes cannot have its body at offset %zu",
                              size, body_offset);
    else if (type != (in_sasl ? FRAME_TYPE_SASL : FRAME_TYPE_AMQP))
        amqp_connection_close(connection, AMQP_FRAMING_ERROR, "a frame of type %u is out of place", type);
    return connection->phase != AMQP_FINISHED;
}

size_t amqp_connection_receive(struct amqp_connection *connection, struct bytes input)
{
    if (connection->phase == AMQP_FINISHED)
        return input.size;
    connection->heard = true;
    if (connection->phase == AMQP_CHECKING_LOGIN || input.size < FRAME_HEADER_BYTES)
        return 0;
    if (connection->phase == AMQP_AWAITING_HEADER || connection->phase == AMQP_AWAITING_SECOND_HEADER) {
        receive_protocol_header(connection, input.data);
        return PROTOCOL_HEADER_BYTES;
    }

    size_t size = load_u32(input.data);
    size_t body_offset = (size_t)4 * input.data[4];
    if (!check_frame_header(connection, size, body_offset, input.data[5]))
        return input.size;
    if (input.size < size)
        return 0;
    if (size > body_offset) /* An empty frame is a heartbeat. */
        receive_frame(connection, load_u16(input.data + 6), bytes_of(input.data + body_offset, size - body_offset));
    return size;
}
