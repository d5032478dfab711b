/* Who a receiver is, for an operator who asks after a lock or a session. The name is written once, and locks refer to
 * it by a number. As they outlive their receiver, so does the name, by the length of a lock. */
#pragma once

#include "broker/partition/records.h"

/* Returns its number, or 0 for an empty name. */
uint64_t holder_add(struct partition *partition, struct bytes name);
/* The receiver has closed. */
void holder_retire(struct partition *partition, const struct receiver_record *receiver);
void holder_forget(struct partition *partition, uint64_t holder);
/* Empty if it is not known. */
struct bytes holder_name(struct partition *partition, uint64_t holder);

enum status holders_list_sessions(struct partition *partition, struct reader *reader, struct error *error);
enum status holders_settle_last(struct partition *partition, struct reader *reader, struct error *error);
enum status holders_break_session(struct partition *partition, struct reader *reader, struct error *error);
