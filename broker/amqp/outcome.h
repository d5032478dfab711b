/* Answering a client's transfer or disposition with what became of it. */
#pragma once

#include "broker/amqp/link.h"

struct delivery {
    uint32_t id;
    bool settled;                                  /* by the client, which then wants no answer */
    const struct amqp_transaction_id *transaction; /* borrowed; NULL outside one */
};

static inline struct delivery delivery_of(const struct amqp_arrival *arrival)
{
    return (struct delivery){arrival->id, arrival->settled,
                             arrival->transaction.present ? &arrival->transaction : NULL};
}

/* Returns a call for the gateway, outside a transaction. When it is done, the delivery is settled with `on_success` or
 * refused. Until then `bytes` count as the client's work. */
struct call *outcome_await(struct link *link, struct delivery delivery, enum amqp_code on_success, size_t bytes);
/* For a link that is ending. The operations go on, unanswered. */
void outcomes_abandon(struct link *link);

/* Answers at once; in a transaction, with what the commit will bring. */
void outcome_answer(struct link *link, struct delivery delivery, enum amqp_code outcome);
/* Rejects the delivery, and dooms its transaction. If it is settled already, the only way to tell the client is to
 * detach, so this may free the link. */
void outcome_refuse(struct link *link, struct delivery delivery, const struct error *error);

/* Returns true for a message that has arrived, whole or in parts. Any other has been dealt with, as by
 * `outcome_refuse`. */
bool outcome_screen(struct link *link, const struct amqp_arrival *arrival);
