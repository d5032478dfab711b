/* A client's WebSocket to one node of the cluster. It answers pings by itself. */
#pragma once

#include "broker/cli/relay/agent.h"
#include "proto/websocket/frames.h"
#include "proto/websocket/handshake.h"

/* Embedded in its owner, who sets the callbacks, and must last while it is in use. */
struct uplink {
    void (*opened)(struct uplink *uplink);
    /* A part of a message, or a closing frame. */
    void (*received)(struct uplink *uplink, const struct fragment *fragment);
    void (*wrote)(struct uplink *uplink); /* may be NULL */
    /* The last call, after which it can be opened again. `refusal` is the HTTP status of one, or 0. */
    void (*closed)(struct uplink *uplink, unsigned refusal, const char *reason);

    struct agent *agent;
    const struct endpoint *node;
    struct transport *transport; /* NULL while there is none */
    bool is_open, has_sent_close;

    struct dial dial;
    struct transport_handler handler;
    struct buffer upgrade;
    struct websocket_proof proof;
    struct frame_reader reader;
    struct timer silence;
    uint64_t silence_ms_max;
    unsigned refusal;
    char *reason;
};

/* To the relay, with a token. `action` is "listen" or "connect". A listener gives up on a silent node. */
void uplink_open(struct uplink *uplink, struct agent *agent, const char *action);
/* To a rendezvous address that came from that node. */
void uplink_open_address(struct uplink *uplink, struct agent *agent, const struct endpoint *node, const char *address);

static inline bool uplink_is_in_use(const struct uplink *uplink)
{
    return uplink->transport != NULL || uplink->dial.is_running;
}

/* These do nothing unless it is open, and has sent no closing frame. */
void uplink_send(struct uplink *uplink, enum frame_opcode opcode, struct bytes message);
void uplink_send_close(struct uplink *uplink, enum close_code code);
