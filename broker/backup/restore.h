/* Restores a backup, or a part of one, into a cluster of any size. Its entities refuse use until all are whole, and
 * then come into use together. After a failure it can be run again, and replaces what it left. */
#pragma once

#include "broker/backup/restore_plan.h"

/* The inventory is the archive's. Fills the empty plan, which the caller frees after a failure too. */
enum status backup_restore(struct backup_link *link, struct archive *archive, const struct inventory *inventory,
                           const struct selection *selection, struct restore_plan *plan, struct error *error);
