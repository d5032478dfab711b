/* Operations on a queue that run in the background, and whose outcomes go into its ledger. */
#pragma once

#include "tests/simulator/ledger.h"
#include "tests/simulator/simulation.h"

struct errands {
    struct simulation *simulation;
    struct world_watcher watcher;
    LIST_HEAD(, errand) running;
};

void errands_init(struct errands *errands, struct simulation *simulation);
/* Once the nodes are down. */
void errands_free(struct errands *errands);
/* One that never finishes is a violation. */
void errands_await(struct errands *errands);

/* Each goes through that node, which must be up. */
void errand_send(struct errands *errands, uint32_t node, struct ledger *ledger, const size_t *sizes, size_t count);
void errand_settle(struct errands *errands, uint32_t node, struct ledger *ledger, struct grant *grant,
                   enum settlement settlement);
void errand_renew(struct errands *errands, uint32_t node, struct ledger *ledger, struct grant *grant);
/* Tries to complete with a token that is one bit off, or at the wrong address. */
void errand_forge(struct errands *errands, uint32_t node, struct ledger *ledger, const struct grant *grant);
void errand_peek(struct errands *errands, uint32_t node, struct ledger *ledger, enum subqueue subqueue,
                 uint64_t sequence, uint32_t count);
void errand_inspect(struct errands *errands, uint32_t node, struct ledger *ledger);
