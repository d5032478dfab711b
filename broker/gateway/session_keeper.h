/* Holds a session for a client that has no lasting connection, between its receive and its settlement. */
#pragma once

#include "broker/gateway/receiver.h"

/* Takes over a receiver that holds a session and has been drained. It is closed when the session's lock runs out or is
 * ended, as by `gateway_settle_and_end_session` on any node. Its handler is not used again. `leave_within_ms` is what a
 * draining node has allowed, or NEVER. */
void session_keep(struct receiver *receiver, uint64_t leave_within_ms);
