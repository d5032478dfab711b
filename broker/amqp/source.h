/* What a receiver's source asks for, and the answer that grants it a session. */
#pragma once

#include "proto/amqp/performative.h"

struct source_wish {
    bool wants_session;
    bool names_session; /* otherwise any will do */
    struct bytes session;
};

/* RB_UNSUPPORTED, RB_INVALID. */
enum status source_read(struct amqp_value source, struct source_wish *wish, struct error *error);

/* Writes a source that wanted a session, with the granted one in the form that the client used. */
void source_put_granted(struct buffer *out, struct amqp_value source, struct bytes session);
