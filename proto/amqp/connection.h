/* The server's side of an AMQP 1.0 connection. It has no socket and no clock: its owner brings bytes and ticks, and
 * frames are appended to the owner's buffer. It answers SASL, open, begin and end by itself; links (link.h) are the
 * owner's to accept or refuse. A client that breaks the protocol or a limit gets a close that says why. */
#pragma once

#include "proto/amqp/fault.h"
#include "proto/amqp/performative.h"

enum {
    AMQP_FRAME_BYTES_MAX = 64 * 1024,
    AMQP_SASL_FRAME_BYTES_MAX = 16 * 1024, /* a password may be an access token */
    AMQP_ATTACH_BYTES_MAX = 8 * 1024,
    AMQP_CHANNEL_MAX = 4999,
    AMQP_HANDLE_MAX = 1023,
    AMQP_LINKS_MAX = 10000,
    AMQP_UNTRUSTED_ENDPOINTS_MAX = 64, /* sessions and links together, until the client is trusted */
    /* Of messages that have arrived in part. One that would exceed it is dropped as AMQP_ARRIVED_NO_ROOM. */
    AMQP_PARTIAL_BYTES_MAX = 16 * 1024 * 1024,
    AMQP_SHARED_PARTIAL_BYTES_MAX = 256 * 1024 * 1024, /* the same, of all the connections that share a count */
    AMQP_PART_BYTES = 250 * 1024,                      /* and up to a frame more */
    AMQP_ARRIVAL_STALL_MS = 60 * 1000,                 /* then a message that has arrived in part is dropped */
    /* Of frames that wait for their session's window. Beyond it, no link can send. */
    AMQP_BACKLOG_BYTES_MAX = 4 * 1024 * 1024,
    /* Deliveries that the client has not settled. Beyond it the oldest is forgotten, and its settlement ignored. */
    AMQP_UNSETTLED_MAX = 128 * 1024,
    /* Deliveries looked at in vain for the client's dispositions. The second is by how much that count falls. */
    AMQP_FUTILE_STEPS_MAX = 4 * 1000 * 1000,
    AMQP_FUTILE_STEPS_PER_MS = 1000,
    AMQP_SILENCE_MS_MAX = 300 * 1000, /* half of it is announced, as section 2.4.5 advises */
    AMQP_IDLE_TIMEOUT_MS_MIN = 100,   /* the least that a client may ask for */
};

enum amqp_phase {
    AMQP_AWAITING_HEADER,
    AMQP_AWAITING_SASL_INIT,
    AMQP_CHECKING_LOGIN,
    AMQP_AWAITING_SECOND_HEADER,
    AMQP_AWAITING_OPEN,
    AMQP_OPENED,
    AMQP_FINISHED, /* nothing more is read or written: send what is in the buffer, and hang up */
};

enum amqp_login_result { AMQP_LOGIN_OK = 0, AMQP_LOGIN_REFUSED = 1, AMQP_LOGIN_TRY_LATER = 4 };

struct amqp_connection;
struct amqp_link;

/* None of these may free the connection. */
struct amqp_connection_handler {
    /* SASL PLAIN. Answer with `amqp_connection_answer_login`, now or later. No input is used until then. */
    void (*login)(struct amqp_connection *connection, struct bytes hostname, struct bytes user, struct bytes password);
    void (*opened)(struct amqp_connection *connection, const struct amqp_open *open);
    /* Give the link a handler, or close it. */
    void (*attached)(struct amqp_connection *connection, struct amqp_link *link);
    /* A link that could not send for want of a session's window may be able to now. */
    void (*unblocked)(struct amqp_connection *connection);
    /* There is output, or the connection has finished. Not called again until `amqp_connection_flush`. */
    void (*needs_flush)(struct amqp_connection *connection);
    /* A transfer or disposition of this transaction has crossed our detach, and no link's handler hears of it. */
    void (*step_dropped)(struct amqp_connection *connection, const struct amqp_transaction_id *transaction);
};

struct amqp_connection {
    const struct amqp_connection_handler *handler;
    struct buffer *out;
    enum amqp_phase phase;
    struct amqp_fault fault; /* why we finished it; no condition if the client did */
    bool closed_by_client;
    bool hung_up; /* finished with no close, as `hangs_up_when_forced` asks */
    size_t partial_bytes, backlog_bytes;
    bool trusted;                           /* the owner sets it once the client has proved who it is */
    bool hangs_up_when_forced;              /* the owner may set it: no close is sent for AMQP_CONNECTION_FORCED */
    size_t *shared_partial_bytes;           /* the owner may set it before any input */
    const size_t *shared_partial_bytes_max; /* lowers AMQP_SHARED_PARTIAL_BYTES_MAX, unless it is NULL or 0 */

    /* The rest is private. */
    uint32_t out_frame_bytes_max;
    uint32_t tick_ms, silent_ms;
    bool wants_heartbeats, heard, spoke, flush_requested;
    struct amqp_session **sessions; /* by channel */
    size_t session_slots, session_count, link_count;
    LIST_HEAD(, amqp_session) sessions_to_flush;
    struct amqp_unsettled *unsettled; /* by channel and delivery id, oldest first */
    LIST_HEAD(, amqp_link) gathering; /* the links on which a message has arrived in part */
    uint64_t futile_steps;
};

void amqp_connection_init(struct amqp_connection *connection, const struct amqp_connection_handler *handler,
                          struct buffer *out);
/* Finishes it without a word, and tells every link's handler that it is detached. May be called more than once. */
void amqp_connection_free(struct amqp_connection *connection);

/* Moves it to another shared count, with that limit. Both are borrowed. */
void amqp_connection_share_partial(struct amqp_connection *connection, size_t *bytes, const size_t *bytes_max);

/* Handles one frame or protocol header, so that the owner can stop between any two. Returns the bytes used: 0 while the
 * frame is incomplete or a login is being checked. */
size_t amqp_connection_receive(struct amqp_connection *connection, struct bytes input);
/* Writes the settlements that were being gathered. Call it before sending the buffer. */
void amqp_connection_flush(struct amqp_connection *connection);

/* Sends heartbeats, and closes a connection that has been silent for too long. Call it each `amqp_connection_tick_ms`
 * from `opened` on. Time in which the owner was not `listening` is not held against the client. */
void amqp_connection_tick(struct amqp_connection *connection, bool listening);
uint32_t amqp_connection_tick_ms(const struct amqp_connection *connection);

void amqp_connection_answer_login(struct amqp_connection *connection, enum amqp_login_result result);
/* Finishes the connection, telling the client why if its handshake has come far enough and `hangs_up_when_forced` does
 * not apply. Safe inside any handler: links stay, mute, until `amqp_connection_free`. */
void amqp_connection_close(struct amqp_connection *connection, const char *condition, const char *format, ...)
    PRINTF_LIKE(3);
