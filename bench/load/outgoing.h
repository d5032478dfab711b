/* The message to send. It is encoded once, and each send overwrites the few bytes that differ. */
#pragma once

#include "bench/load/run.h"

struct outgoing {
    size_t size;
    char *id, *session, *scheduled_time; /* within `bytes`, or NULL */
    char bytes[];
};

enum { OUTGOING_ID_BYTES = 32 };

/* Release it with `free`. */
struct outgoing *outgoing_new(const struct options *options, const char *body);
void outgoing_stamp(struct outgoing *outgoing, const struct options *options, const struct stamp *stamp);
/* The id of one of the sessions over which messages are spread, without a NUL. */
void outgoing_session_id(char id[OUTGOING_ID_BYTES], uint64_t session);
