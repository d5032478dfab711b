/* Operations that happen together or not at all. They are gathered here, and nothing is seen until the commit.
 *
 * A transaction commits in one partition, its home: that of its settlements, cancellations and session states, which
 * must all be the same one; without any, that of `via`, or else of the first send. Messages for anywhere else commit
 * in the home's outbox and arrive shortly after, or in the home's transfer dead-letter queue if they are refused. */
#pragma once

#include "broker/gateway/receiver.h"

enum { TRANSACTION_MS = 120000 };

struct transaction;

struct transaction *transaction_begin(struct gateway *gateway);

/* A step that fails also makes the commit fail, with the same error. */
/* `via` may be NULL. */
enum status transaction_send(struct transaction *transaction, struct address address, const struct address *via,
                             const struct incoming_message *messages, size_t count, struct error *error);
/* Tells the numbers that the messages will have. The call goes on if the transaction ends meanwhile. */
void transaction_schedule(struct transaction *transaction, struct address address,
                          const struct incoming_message *messages, size_t count, struct schedule_call *call);
enum status transaction_cancel_scheduled(struct transaction *transaction, struct address address,
                                         const uint64_t *sequences, size_t count, struct error *error);
/* Whether the locks are still held is known only at the commit. */
enum status transaction_settle(struct transaction *transaction, struct address address, enum settlement settlement,
                               const struct lock_token *tokens, size_t count, struct bytes amendments,
                               struct error *error);
enum status transaction_set_session_state(struct transaction *transaction, struct receiver *receiver,
                                          const struct bytes *state, struct error *error);
/* For a step that the protocol refused itself. */
void transaction_fail(struct transaction *transaction, const struct error *failure);

/* TRANSACTION_MS have passed since its first step. It has let go of its messages, and the commit will fail. */
bool transaction_has_expired(const struct transaction *transaction);

/* Both free the transaction. After a failure other than RB_TIMEOUT nothing has happened, and the locks still hold. */
void transaction_commit(struct transaction *transaction, struct call *call);
void transaction_rollback(struct transaction *transaction);
