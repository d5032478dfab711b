/* All that clients did to one queue and saw of it, and the rules that this history must obey. What can be judged at
 * once is (ledger.c); the rest waits until the queue has been emptied (ledger_review.c). It knows nothing of nodes. */
#pragma once

#include "broker/gateway/receiver.h"
#include "tests/simulator/coverage.h"
#include "tests/simulator/timeline.h"

/* A moment is a number that rises with everything that the ledger is told; 0 is "not yet". */
struct sent_message {
    uint64_t checksum;
    size_t size;
    size_t batch;    /* the number of the first message that was sent with it */
    uint64_t sender; /* a boot of a gateway */
    uint64_t began, ended, began_ms;
    enum status status;

    uint64_t sequence, enqueued_ms; /* 0 until it is seen */
    uint64_t removed;               /* the moment at which a client learnt that it was gone */
    bool may_be_removed;
    LIST_HEAD(, grant) grants; /* in the order of their locks' numbers */
};

/* A delivery that a client took. */
struct grant {
    size_t message;
    enum subqueue subqueue;
    bool deletes;
    struct lock_token token;
    uint32_t failed_deliveries;
    uint64_t seen;
    uint64_t granted_ms; /* at the latest */
    uint64_t until_ms;   /* at the earliest */
    /* Attempts that were not refused. */
    unsigned attempts[SETTLE_DEAD_LETTER + 1];
    enum settlement confirmed; /* or 0 */
    uint64_t confirmed_at;
    LIST_ENTRY(grant) link;
};

struct ledger {
    struct timeline *timeline;
    struct coverage *coverage;
    uint64_t entity, lock_duration_ms, max_delivery_count;
    uint64_t moment;
    struct sent_message **messages;
    size_t count;

    bool doomed;             /* its deletion was asked for, so it may lose anything */
    uint64_t losses_allowed; /* what receive-and-delete may have had in flight to gateways that were lost */
    bool has_deleting_receivers;
};

struct ledger *ledger_new(struct timeline *timeline, struct coverage *coverage, uint64_t entity,
                          const struct settings *settings);
void ledger_free(struct ledger *ledger);
/* For the `began` of an operation that is about to start. */
uint64_t ledger_moment(struct ledger *ledger);

/* Appends the body of message `ledger->count`, which belongs to the batch that starts with message `batch`. */
void ledger_send_began(struct ledger *ledger, uint64_t sender, size_t batch, size_t size, struct buffer *body);
void ledger_send_ended(struct ledger *ledger, size_t batch, enum status status);

/* NULL after a violation. The ledger owns the grant. */
struct grant *ledger_delivered(struct ledger *ledger, enum subqueue subqueue, enum receive_mode mode,
                               const struct outgoing_message *message);
void ledger_settle_began(struct ledger *ledger, struct grant *grant, enum settlement settlement);
void ledger_settle_ended(struct ledger *ledger, struct grant *grant, enum settlement settlement, uint64_t began,
                         enum status status);
void ledger_renew_ended(struct ledger *ledger, struct grant *grant, uint64_t began, enum status status,
                        uint64_t until_ms);

void ledger_peeked(struct ledger *ledger, uint64_t began, const struct outgoing_message *messages, size_t count);
void ledger_inspected(struct ledger *ledger, uint64_t began, const struct entity_counts *counts);

/* Once the queue and its dead letters are empty, or it is doomed. */
void ledger_review(struct ledger *ledger);

/* For the ledger's own files. */
void ledger_fail(struct ledger *ledger, size_t message, const char *what);

static inline bool was_refused(enum status status)
{
    return status != RB_OK && status != RB_TIMEOUT;
}
