/* The bulk of a large message is the tail of its body, which the machine never reads. A gateway writes and reads it
 * piece by piece through a hold, which keeps the body until the gateway lets go or its registration ends. So half an
 * upload leaves nothing behind, and a delivery can be read to its end whatever becomes of the message. */
#pragma once

#include "broker/partition/records.h"

enum status holds_append(struct partition *partition, struct reader *reader, struct error *error);
enum status holds_read(struct partition *partition, struct reader *reader, struct error *error);
enum status holds_let_go(struct partition *partition, struct reader *reader, struct error *error);

/* RB_BUSY if a message of the request being applied has a bulk that is not all here. */
enum status holds_check(struct partition *partition, const struct carried_message *message, struct error *error);
/* Makes a body of a message that has passed that check, with a holder for the caller. */
uint64_t holds_keep_body(struct partition *partition, const struct carried_message *message);

/* An output with the message's body. A large one is lent under a new hold. */
void holds_output(struct partition *partition, struct registration *to, enum output_kind kind, struct bytes content,
                  const struct message *message);

/* Drops some of an ended registration's holds. True when none is left. */
bool holds_forget(struct partition *partition, uint32_t registration);
