/* How a draining node sees a client off, so that nothing fails and nothing happens twice. An SDK repeats a send that
 * was not answered, so every send is either answered well before the close, or never looked at. */
#pragma once

#include "base/scheduler.h"
#include "broker/gateway/guests.h"
#include "proto/amqp/link.h"

struct client;
struct link;

enum farewell_stage {
    FAREWELL_NONE,
    /* No more messages are delivered. Sends go on, since a handler may have to send before it settles. */
    FAREWELL_SETTLING,
    /* The socket is not read, until the senders all wait for answers and nothing is on the wire. Credit that is taken
     * back under a send wraps round in the Go SDK, and strands the JavaScript SDK's next send for 90 s. */
    FAREWELL_PAUSING,
    /* Credit is taken back, and the connection closes once it is quiet. */
    FAREWELL_CLOSING,
};

/* What becomes of a link's sends once it has no credit. Those that crossed the withdrawal are served, however late the
 * first comes. But they must end, and the Python SDK grants itself credit. */
struct late_sends {
    enum { LATE_SERVED, LATE_FINISHING /* the one that is arriving */, LATE_IGNORED } fate;
    uint64_t first_ms; /* 0 until one has come */
};

struct farewell {
    struct guest guest;
    enum farewell_stage stage;
    bool stirred; /* something was answered since the last look */
    uint64_t stage_ms, busy_ms, deadline_ms, let_go_ms;
    struct timer look;
};

void farewell_init(struct client *client);
void farewell_free(struct client *client);
/* The client has opened its connection. One that came during a drain is turned away now, when it can be told why. */
void farewell_note_open(struct client *client);

/* Grants a link on which the client sends, unless credit has been taken back. */
void farewell_grant(struct link *link, uint32_t credit);
/* False if the delivery is to be ignored. */
bool farewell_admits(struct link *link, const struct amqp_arrival *arrival);
/* RB_BUSY for a client that is leaving, and holds no message that a new transaction could settle. */
enum status farewell_check_declare(const struct client *client, struct error *error);
