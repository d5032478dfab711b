/* The message to send. It is encoded once, and each send overwrites the few bytes that differ. */
#pragma once

#include "bench/load/run.h"

struct outgoing {
    size_t size;
    char *id, *session, *scheduled_time; /* within `bytes`, or NULL */
    char bytes[BODY_BYTES_MAX + 1024];
};

void outgoing_encode(struct outgoing *outgoing, const struct options *options, const char *body);
void outgoing_stamp(struct outgoing *outgoing, const struct options *options, const struct stamp *stamp);
