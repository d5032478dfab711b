/* Locks. A lock is replicated state of its own, so its token outlives the link, the gateway and the leader. */
#pragma once

#include "broker/partition/records.h"

/* Locks a message that is no longer available, and returns what its receiver is told. With a `taker`, the lock has no
 * deadline, and the message goes when that registration completes it or ends. */
struct outgoing_message lock_grant(struct partition *partition, struct message *message, uint32_t taker);
void lock_expire(struct partition *partition, uint32_t number);

enum status locks_settle(struct partition *partition, struct reader *reader, struct error *error);
enum status locks_renew(struct partition *partition, struct reader *reader, struct error *error);
/* Removes some of the messages that an ended registration had taken. True when none is left. */
bool locks_forget_taker(struct partition *partition, uint32_t registration);
