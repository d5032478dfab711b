/* One run of the load, in no protocol's terms: when to send, whether what arrives is right, and the report. */
#pragma once

#include "bench/load/histogram.h"
#include "bench/load/ledger.h"

/* Every body starts with a stamp. The rest is fixed noise, compared on arrival. */
struct stamp {
    char magic[8];
    int64_t run, number, sent_ns;
};

struct cpu_time {
    int64_t own_ns, broker_ns;
};

struct run {
    const struct options *options;
    struct ledger *ledger;
    const char *error; /* the first; NULL if there was none */
    int64_t sent, accepted, refused, received, duplicates, reordered, corrupt, foreign, peak_in_flight;
    int64_t now_ns;   /* as of the last `run_tick` */
    int64_t start_ns; /* 0 until the links are up */
    int64_t progress_ns, last_accepted_ns, last_arrival_ns, longest_gap_ns;
    int64_t highest_arrived[LINKS_MAX];
    struct cpu_time cpu_at_start;
    struct histogram to_accept, to_receive;
    char body[];
};

/* Borrows `options`. Release the run with `free`. */
struct run *run_new(const struct options *options);
/* Starts the clock, once every link is up. */
void run_begin(struct run *run);
/* Reads the clock, for all that follows. Once for each batch of messages is precise enough, and much cheaper. */
void run_tick(struct run *run);
void run_fail(struct run *run, const char *error);
bool run_is_over(struct run *run);
/* How long the loop may wait for input. */
int64_t run_idle_ns(const struct run *run);

/* If a message may be sent now, counts it as sent and gives its stamp. */
bool run_next_send(struct run *run, struct stamp *stamp);
void run_on_outcome(struct run *run, const struct stamp *stamp, bool accepted);
/* `message` is as it was received, with whatever the broker put around the body. */
void run_on_arrival(struct run *run, size_t receiver, const char *message, size_t size);

/* Prints one line of JSON, and returns the exit status. */
int run_report(struct run *run);
