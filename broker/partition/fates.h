/* What becomes of a message that is not consumed: it returns, expires, is dead-lettered, or is forwarded.
 * Each takes a message without a lock. */
#pragma once

#include "broker/partition/outbox.h"

/* After its lock has gone: back to where it was, counting a failed delivery or not, unless its time or tries are up. */
void fate_return(struct partition *partition, struct message *message, bool failed);
void fate_expire(struct partition *partition, struct message *message);
/* `reason` is NULL if the client gave it, or none. */
void fate_dead_letter(struct partition *partition, struct message *message, const char *reason,
                      struct bytes description);
void fate_dead_letter_sessionless(struct partition *partition, struct message *message);
/* From a main queue. */
void fate_forward(struct partition *partition, struct message *message);
/* For a lane whose dead letters have a new target: those that it holds, from `sequence` on, soon follow. Each is tried
 * once, since one that is refused comes back under its old number. */
void fate_plan_dead_letter_sweep(struct partition *partition, uint32_t lane, uint64_t sequence);
void fate_sweep_dead_letters(struct partition *partition, uint32_t lane, uint64_t sequence);

/* The lane of its message's queue had sent it off, and the target has refused it. */
void fate_refused(struct partition *partition, struct outbox_item *item, enum status refusal);

/* An operator's doing. It starts afresh, at the back of its lane's main queue or in the target. */
void fate_requeue(struct partition *partition, struct message *message);
void fate_move(struct partition *partition, struct message *message, const struct target *target, uint64_t sweep);

/* Why it was dead-lettered; empty if that was not said. */
struct bytes fate_reason(const struct message *message);
/* A message that was ever redriven, even in vain, may come again where it has been, so duplicate detection lets it
 * pass. */
bool fate_is_redriven(struct bytes amendments);
/* Whether that sweep of its lane has moved it, and it has come back. */
bool fate_was_moved_by(struct partition *partition, const struct message *message, uint64_t sweep);

/* A cause is a dead letter's reason, description and source. */
void fate_write_cause_removal(struct buffer *amendments);
/* These only amend it. The second also keeps the mark of a redrive. */
void fate_forget_cause(struct partition *partition, struct message *message);
void fate_keep_cause_alone(struct partition *partition, struct message *message);
/* So that it is not scheduled again wherever it goes next. */
void fate_unschedule(struct partition *partition, struct message *message);
