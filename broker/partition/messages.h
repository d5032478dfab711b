/* A message's way through a queue. These keep its indexes and the counts in step with its record. */
#pragma once

#include "broker/partition/records.h"

enum status messages_send(struct partition *partition, struct reader *reader, struct error *error);
enum status messages_peek(struct partition *partition, struct reader *reader, struct error *error);

/* The first that is available, which it then no longer is. The caller locks it. */
bool message_take_next(struct partition *partition, uint32_t queue, struct message *message);
bool message_is_waiting(struct partition *partition, uint32_t queue);
/* Saves it in a new state. */
void message_set_state(struct partition *partition, struct message *message, enum message_state state);

/* These take a message whose lock is gone. */
void message_remove(struct partition *partition, struct message *message);
void message_dead_letter(struct partition *partition, struct message *message);
/* Counts a failed delivery, and makes the message available again or dead-letters it. */
void message_fail(struct partition *partition, struct message *message);

/* What the message's amendments would be with these added. */
struct bytes message_merged_amendments(struct partition *partition, const struct message *message, struct bytes added);
/* Does not save it. */
void message_amend(struct partition *partition, struct message *message, struct bytes added);
struct outgoing_message message_facts(const struct message *message);
