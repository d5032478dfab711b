/* Makes a backup of a cluster that goes on serving. broker/partition/cut.h explains the cut. */
#pragma once

#include "broker/backup/inventory.h"

/* Writes the archive, and reads it back into the empty inventory, which the caller frees after a failure too. If a node
 * that holds a view is lost, it starts again, a few times. */
enum status backup_create(struct backup_link *link, struct archive *archive, struct inventory *inventory,
                          struct error *error);
