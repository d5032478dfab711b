/* A receiver with a restless client: it raises and lowers its credit, drains, stalls, and closes without warning. */
#pragma once

#include "tests/simulator/ledger.h"
#include "tests/simulator/simulation.h"

/* Its owner sets the first four fields, and zeroes the rest. */
struct consumer {
    struct simulation *simulation;
    void (*locked)(void *owner, struct ledger *ledger, struct grant *grant);
    void *owner;
    /* It is the queue's only receiver and never closes, so it must see the messages in order. */
    bool is_alone;

    struct inbox inbox;
    struct ledger *ledger;
    enum subqueue subqueue;
    enum receive_mode mode;
    uint32_t credit;
    bool draining;
    uint64_t stalled_until_ms, last_sequence;
};

static inline bool consumer_is_open(const struct consumer *consumer)
{
    return consumer->inbox.receiver != NULL;
}

void consumer_open(struct consumer *consumer, uint32_t node, struct ledger *ledger, enum subqueue subqueue,
                   enum receive_mode mode);
/* Does something at random, if it is open and its node runs. */
void consumer_stir(struct consumer *consumer);
void consumer_close(struct consumer *consumer);

enum { CONSUMER_CREDIT_MAX = 20 };
