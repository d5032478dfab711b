/* Filling a dormant partition with another's export, through its own log, so that every replica gets the same.
 *
 * Loading takes records and bodies as they are, and knows nothing of what they mean: whoever sends them has put new
 * group ids in place of the old (broker/backup/translation.h). Reviving then ends what belonged to the old cluster's
 * clients. The partition wakes when the catalog lets its leader describe it. */
#pragma once

#include "broker/partition/records.h"

/* The outbox stream of the messages whose target is not restored. No group has this id. */
enum { ORPHANS_TARGET = 0 };

/* Takes each number once, in order. RB_BUSY if an earlier one is missing. */
enum status revival_load(struct partition *partition, struct reader *reader, struct error *error);
/* Does a bounded part, and answers whether that was the last. Locked messages come back uncounted, staged ones go,
 * orphans are dead-lettered, and sequence numbers jump. */
enum status revival_revive(struct partition *partition, struct reader *reader, struct error *error);
/* Past any sequence number that another copy of this partition can have given out since that time. */
void revival_jump_sequences(struct partition *partition, uint64_t exported_ms);
/* For a partition that takes another's place and knows nothing of its numbers. Clients may still hold those, and must
 * not cancel or fetch another message by them. So these come from the time, far above any that began at 1. */
void revival_start_sequences_late(struct partition *partition);
