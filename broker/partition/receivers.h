/* Receivers, and granting them messages. Those with credit wait in line, and take turns. */
#pragma once

#include "broker/partition/records.h"

enum { GRANTS_PER_COMMAND = 1024 };

enum status receivers_open(struct partition *partition, struct reader *reader, struct error *error);
enum status receivers_credit(struct partition *partition, struct reader *reader, struct error *error);
enum status receivers_drain(struct partition *partition, struct reader *reader, struct error *error);
enum status receivers_close(struct partition *partition, struct reader *reader, struct error *error);

/* At the end of a command, so that a grant rides in the same entry as the send that made it possible. */
void receivers_dispatch(struct partition *partition);

void receivers_resume(struct partition *partition, uint32_t registration);
/* Closes some of an ended registration's receivers. True when none is left. */
bool receivers_forget(struct partition *partition, uint32_t registration);
