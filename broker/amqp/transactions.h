/* The transactions that a client has declared. Each belongs to a coordinator link, and its id is good on every link of
 * the connection. */
#pragma once

#include "broker/amqp/link.h"
#include "broker/gateway/transaction.h"

enum {
    /* Of one connection, from the declare until the discharge is answered. */
    TRANSACTIONS_MAX = 4096,
    UNTRUSTED_TRANSACTIONS_MAX = 256,
    TRANSACTION_BYTES_MAX = 128 * 1024 * 1024, /* of all their steps together */
};

/* RB_QUOTA. */
enum status transactions_declare(struct link *coordinator, struct amqp_transaction_id *id, struct error *error);
/* Commits or rolls back, and settles the delivery that asked for it, now or later. */
void transactions_discharge(struct link *coordinator, uint32_t delivery, const struct amqp_transaction_id *id,
                            bool commit);
/* For a coordinator that is ending: rolls back what it declared. Its commits go on, unanswered. */
void transactions_end_all(struct link *coordinator);

/* Finds the transaction for a step that holds on to `bytes`. RB_NOT_ALLOWED if it is not open, or RB_QUOTA. */
enum status transactions_add_step(struct client *client, const struct amqp_transaction_id *id, size_t bytes,
                                  struct transaction **transaction, struct error *error);
/* NULL unless it is open. */
struct transaction *transactions_find(const struct client *client, const struct amqp_transaction_id *id);
/* A step was refused, so the commit must fail. Does nothing unless the transaction is open. */
void transactions_doom(struct client *client, const struct amqp_transaction_id *id, const struct error *error);

/* Both follow a step. The first is for a delivery that the client settled itself, and so cannot settle again. The
 * second is for one that was left unsettled, and needs `transactions_forget_receiver` when the link ends. */
void transactions_abandon_on_rollback(struct link *receiver, const struct amqp_transaction_id *id,
                                      const struct lock_token *token);
void transactions_conclude_on_commit(struct link *receiver, const struct amqp_transaction_id *id, uint32_t delivery,
                                     enum amqp_code outcome);
void transactions_forget_receiver(struct link *receiver);
