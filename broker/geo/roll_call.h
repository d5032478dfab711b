/* How the envoy learns that every partition of a namespace has done what the pairing asks of it: taken up its terms and
 * shipped all that it had when it was first called or, on a fenced side, handed in its tail.
 *
 *     PARCEL_ROLL_CALL   namespace | number: 8 | the pairing's version | poll | drains: 1
 *     ENVOY_PRESENT      number: 8 | poll | lag | copied bytes | stranded | (group | recovered | set aside)...
 *
 * Partitions are named and not counted, since one may have two leaders for a moment. */
#pragma once

#include "broker/geo/border.h"

/* A pairing that lags by more than this is not in sync, and is not handed over. */
enum { ROLL_CALL_MS = 1000 };

struct roll_call {
    uint64_t number; /* 0 while none is running */
    uint64_t version, catalog_version;
    uint32_t last_group; /* entities that are made later are not called */
    bool drains;         /* those that lag are to slow their senders */
    uint64_t started_ms, next_poll_ms;
    struct present *present;
    struct syphon_counts syphoned;
    struct roll_figures {
        uint64_t partitions, done;
        uint64_t lag_ms, copied_bytes, stranded;
    } figures, polled; /* the highest of any poll, and the last one's so far */
    uint64_t poll;
};

void roll_call_start(struct roll_call *roll, struct border *border, const struct pairing *pairing, bool drains);
/* Calls again when it is time. True when all are done, or it has gone on for long enough. */
bool roll_call_review(struct roll_call *roll, struct border *border, const struct pairing *pairing);
void roll_call_take_answer(struct roll_call *roll, struct reader *reader);
void roll_call_end(struct roll_call *roll);

/* On any shard. */
void roll_call_answer(struct border *border, uint32_t node, struct reader *reader);
