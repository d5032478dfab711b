/* A transaction's messages come first, in commands of their own, so that the commit is small however large they are.
 * A gateway has one transaction staged at a time. Nothing sees them, and they go with the commit, with the next
 * transaction, or with the registration. */
#pragma once

#include "broker/partition/records.h"

enum status staging_stage(struct partition *partition, struct reader *reader, struct error *error);
/* Only as a step of the transaction that is committing. */
enum status staging_send(struct partition *partition, struct reader *reader, struct error *error);
void staging_clear(struct partition *partition, uint32_t registration);
