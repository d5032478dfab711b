/* A partition's part in a backup's cut. Every partition closes its inbox, then each marks its cut and is exported, and
 * then they open again. While all are closed no message crosses between them, so each that is on its way is in its
 * source's outbox, or has been taken by its target, which then knows a repeat. Sources simply try again.
 *
 * An inbox is closed under a lease, and opens by itself when that runs out. */
#pragma once

#include "broker/partition/records.h"

/* The record starts with one of these. */
enum cut_stage { CUT_CLOSED = 1, CUT_MARKED = 2 };

static inline struct key cut_key(uint64_t backup)
{
    return key_add_u64(key_of(KIND_CUT), backup);
}

enum status cut_close_inbox(struct partition *partition, struct reader *reader, struct error *error);
/* Renews the lease. RB_CONFLICT if it has run out. */
enum status cut_mark(struct partition *partition, struct reader *reader, struct error *error);
enum status cut_open_inbox(struct partition *partition, struct reader *reader, struct error *error);
void cut_lapse(struct partition *partition, uint64_t backup);

bool cut_has_closed_inbox(struct partition *partition);
