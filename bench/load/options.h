#pragma once

#include "bench/load/common.h"

#include <sys/types.h>

enum {
    LINKS_MAX = 256, /* in each direction */
    SOURCES_MAX = 14,
    PIDS_MAX = 16,
    BODY_BYTES_MIN = 32,
    BODY_BYTES_MAX = 1 << 27,
    MESSAGES_MAX = 1 << 28,
    TRANSACTION_MESSAGES_MAX = 100,
};

/* The strings are borrowed from argv. */
struct options {
    const char *host, *port, *user, *password, *ca_file, *ledger, *subject;
    const char *addresses[LINKS_MAX], *sources[SOURCES_MAX];
    size_t address_count, source_count;
    pid_t pids[PIDS_MAX];
    size_t pid_count;
    size_t body_bytes;
    int64_t in_flight, credit, count, backlog;
    size_t transaction, defer_every, idle_connections; /* 0: none */
    int64_t duration_ns, timeout_ns;
    double rate;      /* 0: as fast as the broker takes them */
    int64_t sessions; /* 0: none; -1: a new one for each message */
    bool send, receive, ids, schedule;
};

/* Prints the usage and exits if the arguments are wrong. */
struct options options_parse(int argc, char **argv);
/* One for each source, session or address. */
size_t options_receiver_count(const struct options *options);

/* How often each message must arrive. */
static inline size_t options_copies(const struct options *options)
{
    return options->source_count > 0 ? options->source_count : 1;
}
