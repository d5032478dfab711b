/* Private to the engine: a session, with its windows and its deliveries' settlement. We answer on the channel and with
 * the handles that the client chose, so one number serves both directions. */
#pragma once

#include "proto/amqp/frame.h"
#include "proto/amqp/link.h"

/* Accepted deliveries with consecutive ids, not yet written. */
struct accepted_run {
    uint32_t first, count;
};

struct amqp_session {
    struct amqp_connection *connection;
    uint16_t channel;
    struct amqp_link **handles;
    size_t handle_slots;
    LIST_HEAD(, amqp_link) links;

    uint32_t next_incoming_id, announced_incoming_id;
    uint32_t next_outgoing_id, outgoing_window;
    uint32_t next_delivery_id;

    /* The frames of one delivery that the window cut short, and whether a drain's answer waits behind them. */
    struct buffer backlog;
    size_t backlog_sent;
    struct amqp_link *backlog_link;
    bool backlog_holds_drain;

    struct accepted_run accepted[2]; /* by `client_receives` */
    bool awaits_flush;
    LIST_ENTRY(amqp_session) to_flush;
};

/* Grows an array of pointers, with NULLs, until it has a slot at `index`. */
void *slots_reach(void *slots, size_t *count, size_t index);

/* Answers a begin. */
struct amqp_session *session_begin(struct amqp_connection *connection, uint16_t channel,
                                   const struct amqp_begin *begin);
void session_free(struct amqp_session *session);
/* Handles an attach, flow, transfer, disposition or detach. */
void session_receive(struct amqp_session *session, const struct amqp_performative *performative, struct bytes body);

/* Writes the session's state, and that of a link if one is given. */
void session_send_flow(struct amqp_session *session, const struct amqp_link *link, bool drained);
/* Sends as much of the backlog as the window takes. */
void session_send_backlog(struct amqp_session *session);
void session_drop_backlog(struct amqp_session *session);

/* link.c */
struct amqp_link *link_create(struct amqp_session *session, struct bytes attach_body);
/* Tells the handler, unless the owner closed the link. */
void link_destroy(struct amqp_link *link);
void link_receive_flow(struct amqp_link *link, const struct amqp_flow *flow);
void link_receive_transfer(struct amqp_link *link, const struct amqp_transfer *transfer);
/* Once all that was sent before it has gone. */
void link_answer_drain(struct amqp_link *link);
/* At each tick. */
void links_drop_stalled(struct amqp_connection *connection);
/* Answers, and destroys the link, unless its handler's `closing` puts that off. */
void link_receive_detach(struct amqp_link *link, bool closed);

/* settlement.c */
void settlement_track(struct amqp_link *link, uint32_t id, const uint8_t tag[AMQP_TAG_BYTES]);
void settlement_forget_link(struct amqp_link *link);
void settlement_receive(struct amqp_session *session, const struct amqp_disposition *disposition);
/* Writes the accepted runs, and takes the session off its connection's list. */
void settlement_flush(struct amqp_session *session);
