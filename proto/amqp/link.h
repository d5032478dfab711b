/* One link of a connection. The connection owns it. The owner may use it from `attached` until it calls
 * `amqp_link_close` or is told `detached`, whichever comes first. */
#pragma once

#include "proto/amqp/connection.h"

enum { AMQP_TAG_BYTES = 16 };

enum amqp_arrival_kind {
    AMQP_ARRIVED_WHOLE,
    AMQP_ARRIVED_IN_PARTS, /* its payload went to `part` */
    /* These have no payload, but they used a credit all the same. */
    AMQP_ARRIVED_ABORTED,
    AMQP_ARRIVED_TOO_LARGE,
    AMQP_ARRIVED_NO_ROOM,
    AMQP_ARRIVED_STALLED,
};

/* A delivery from the client. Unless it is settled or aborted, it is owed an `amqp_link_settle`. */
struct amqp_arrival {
    enum amqp_arrival_kind kind;
    uint32_t id;
    uint32_t format;
    bool settled;
    struct amqp_transaction_id transaction;
    struct bytes payload; /* borrowed for the call */
};

/* What the client made of one of our deliveries. Unless it is settled, it is owed an `amqp_link_settle`. */
struct amqp_verdict {
    uint32_t id;
    uint8_t tag[AMQP_TAG_BYTES];
    bool settled;
    struct amqp_value state; /* validated, and borrowed for the call; a null if the client settled without one */
};

/* The first three may close the link. */
struct amqp_link_handler {
    void (*arrived)(struct amqp_link *link, const struct amqp_arrival *arrival); /* if the client sends */
    void (*flowed)(struct amqp_link *link); /* if the client receives: it has set `credit` and `drain` */
    void (*decided)(struct amqp_link *link, const struct amqp_verdict *verdict);
    void (*detached)(struct amqp_link *link);
    /* Takes the next part of a message that exceeds `whole_bytes_max`, or is told that it has been dropped. `arrived`
     * follows its end. It must not close the link. */
    void (*part)(struct amqp_link *link, const struct amqp_arrival *arrival);
    /* May be NULL. The client closes the link. Return true to answer later, with `amqp_link_close`; until then only
     * `detached` may be called. */
    bool (*closing)(struct amqp_link *link);
};

struct amqp_departure {
    struct buffer *out;
    size_t frame_start, payload_start;
    uint32_t id;
    uint8_t tag[AMQP_TAG_BYTES];
    bool settled;
};

enum amqp_link_phase { AMQP_LINK_UNANSWERED, AMQP_LINK_ATTACHED, AMQP_LINK_PARTING, AMQP_LINK_CLOSED };

struct amqp_link {
    /* For the owner to set. */
    const struct amqp_link_handler *handler;
    void *owner;
    size_t message_bytes_max; /* of what the client may send; announced by `amqp_link_accept` */
    size_t whole_bytes_max;   /* unless 0: a larger message arrives in parts, and a larger batch is too large */
    bool splits_early; /* any but a batch then comes in parts from AMQP_PART_BYTES on. Change it between messages */

    /* For the owner to read. */
    struct amqp_attach attach;
    enum amqp_link_phase phase;
    uint32_t credit; /* what the sending side has left; a client that sends without any is not stopped here */
    bool drain;

    /* The rest is private. */
    struct amqp_session *session;
    LIST_ENTRY(amqp_link) in_session;
    uint32_t delivery_count;
    uint32_t credit_given_up; /* by a drain; it joins the count only when the client is told */
    LIST_HEAD(, amqp_unsettled) unsettled;
    bool arriving; /* more frames of `arrival` are to come */
    struct amqp_arrival arrival;
    struct buffer partial;
    size_t arrived_bytes;
    uint32_t stalled_ms;
    bool is_gathering;
    LIST_ENTRY(amqp_link) in_gathering;
    bool departing;   /* more parts of `departure` are to go */
    bool holds_drain; /* and a drain's answer after them */
    struct amqp_departure departure;
    uint8_t attach_frame[]; /* what `attach` borrows */
};

/* Answers the attach, now or later, with the client's own termini and modes. `properties` is an encoded map, or empty.
 * Credit that came before the answer is in `credit`; `flowed` is not called for it. */
void amqp_link_accept(struct amqp_link *link, struct bytes properties);
/* The same, with an encoded terminus in place of the one that the client gave for our end. */
void amqp_link_accept_at(struct amqp_link *link, struct bytes terminus, struct bytes properties);
/* Refuses the attach if it was not answered, and detaches. The handler is not called again. `fault` may be NULL. */
void amqp_link_close(struct amqp_link *link, const struct amqp_fault *fault);

/* Walks the links of the same session, this one included. Pass NULL for the first. */
struct amqp_link *amqp_link_next_sibling(const struct amqp_link *link, const struct amqp_link *previous);

/* Settles a delivery in either direction. The outcome is AMQP_ACCEPTED, _RELEASED, _MODIFIED or _REJECTED; only the
 * last takes a fault, and need not. Consecutive acceptances share a frame. */
void amqp_link_settle(struct amqp_link *link, uint32_t id, enum amqp_code outcome, const struct amqp_fault *fault);

/* Settles a declare with the id of its transaction. */
void amqp_link_settle_declared(struct amqp_link *link, uint32_t id, const struct amqp_transaction_id *transaction);
/* Settles a delivery with the outcome that it will have if the transaction commits. */
void amqp_link_settle_within(struct amqp_link *link, uint32_t id, const struct amqp_transaction_id *transaction,
                             enum amqp_code outcome);
/* Answers a verdict likewise, but leaves the delivery unsettled, so that the client can give another. */
void amqp_link_answer_within(struct amqp_link *link, const struct amqp_verdict *verdict,
                             const struct amqp_transaction_id *transaction, enum amqp_code outcome);
/* Settles a delivery that was left so, unless the client has given another verdict since. */
void amqp_link_conclude(struct amqp_link *link, uint32_t id, enum amqp_code outcome);

/* When the client sends: replaces its credit. */
void amqp_link_grant(struct amqp_link *link, uint32_t credit);

/* When the client receives: there is credit, and room in the session's window. */
bool amqp_link_can_send(const struct amqp_link *link);

enum amqp_tracking {
    AMQP_PRESETTLED,
    AMQP_TRACKED,   /* the client's verdict comes to `decided` */
    AMQP_UNTRACKED, /* unsettled because the client insists, but of no interest */
};

/* A message is written straight into the output: begin, append it to `out`, and end, with no other call between. */
struct amqp_departure amqp_link_begin_send(struct amqp_link *link, const uint8_t tag[AMQP_TAG_BYTES],
                                           enum amqp_tracking tracking);
void amqp_link_end_send(struct amqp_link *link, const struct amqp_departure *departure);
/* Or it is sent in parts, between which other links may send. The first must follow at once. */
void amqp_link_begin_parts(struct amqp_link *link, const uint8_t tag[AMQP_TAG_BYTES], enum amqp_tracking tracking);
/* Returns how many of the bytes the session's window took. The handler's `unblocked` says when to send the rest. */
size_t amqp_link_send_part(struct amqp_link *link, struct bytes part, bool is_last);

/* Gives up the remaining credit, and tells the client so after all that was sent before. */
void amqp_link_finish_drain(struct amqp_link *link);

/* The client has yet to settle a tracked delivery. */
bool amqp_link_has_unsettled(const struct amqp_link *link);
/* A message has come, or gone, in part. */
bool amqp_link_is_arriving(const struct amqp_link *link);
bool amqp_link_is_departing(const struct amqp_link *link);
