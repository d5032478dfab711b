#pragma once

#include "bench/load/common.h"

#include <sys/types.h>

enum { ADDRESSES_MAX = 256, PIDS_MAX = 16, BODY_BYTES_MIN = 32, BODY_BYTES_MAX = 1 << 20, MESSAGES_MAX = 1 << 27 };

/* The strings are borrowed from argv. */
struct options {
    const char *host, *port, *user, *password, *ledger, *source, *subject;
    const char *addresses[ADDRESSES_MAX];
    size_t address_count;
    pid_t pids[PIDS_MAX];
    size_t pid_count;
    size_t body_bytes;
    int64_t in_flight, credit, count;
    int64_t duration_ns, timeout_ns;
    double rate;      /* 0: as fast as the broker takes them */
    int64_t sessions; /* 0: none; -1: a new one for each message */
    bool send, receive, ids, schedule;
};

/* Prints the usage and exits if the arguments are wrong. */
struct options options_parse(int argc, char **argv);
