/* Checks what a client hands in, once, so that all that is stored can be delivered to every SDK. */
#pragma once

#include "broker/model/message.h"
#include "proto/amqp/message.h"

/* RB_PROTOCOL, RB_INVALID, RB_TOO_LARGE. */
enum status intake_message(struct bytes encoded, struct error *error);
/* Likewise with another limit for all but its body. */
enum status intake_message_within(struct bytes encoded, size_t properties_bytes_max, struct error *error);

/* Splits a batch and checks each message. They borrow the envelope; on success the caller frees the array. */
enum status intake_batch(struct bytes envelope, struct incoming_message **messages, size_t *count, struct error *error);

/* Appends a property that a settlement sets, or all those of a validated map. A null adds no map, and no dead-letter
 * reason or description. RB_INVALID, RB_TOO_LARGE. */
enum status intake_amendment(struct buffer *amendments, struct bytes name, struct amqp_value value,
                             struct error *error);
enum status intake_amendments(struct buffer *amendments, struct amqp_value map, struct error *error);
