/* One run of `bench`: sends numbered messages, and follows each until it has come back and is completed. */
#pragma once

#include "broker/cli/bench/client.h"
#include "broker/cli/bench/latencies.h"

enum { LOAD_BODY_BYTES_MIN = 16 };

struct load_plan {
    uint64_t body_bytes;
    uint64_t in_flight; /* from a send until its completion is confirmed */
    uint64_t rate;      /* messages a second; 0 for no limit */
    uint64_t duration_ms, timeout_ms;
};

struct load_tally {
    uint64_t sent, acknowledged, received;
    uint64_t missing; /* acknowledged, and not received */
    uint64_t duplicated;
    uint64_t elapsed_ns; /* until the last arrival */
    struct latencies to_acknowledge, to_receive;
};

/* Blocks, and shows its progress if standard error is a terminal. SIGINT or SIGTERM ends the sending early, and a
 * second one the wait for what is in flight. It fails unless every message came back as it was sent, and once.
 * `tally` must be zeroed, and holds what was seen after a failure too. */
enum status load_run(const struct load_plan *plan, const struct bench_destination *destination,
                     struct load_tally *tally, struct error *error);
