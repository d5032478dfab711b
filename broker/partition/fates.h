/* What becomes of a message that is not consumed: it returns, expires, is dead-lettered, or is forwarded.
 * Each takes a message without a lock. */
#pragma once

#include "broker/partition/records.h"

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

/* The numbers are stored. */
enum transfer_kind { TRANSFER_FORWARD = 1, TRANSFER_DEAD_LETTER = 2, TRANSFER_VIA = 3 };

/* For a message in no queue, which that queue's lane had sent off and the target has refused. */
void fate_refused(struct partition *partition, struct message *message, enum transfer_kind kind, enum status refusal);
