/* The annotations and properties to which Service Bus gives a meaning. */
#pragma once

#include "proto/amqp/value.h"

#define ANNOTATION_SEQUENCE_NUMBER "x-opt-sequence-number"
#define ANNOTATION_ENQUEUED_TIME "x-opt-enqueued-time"
#define ANNOTATION_LOCKED_UNTIL "x-opt-locked-until"
#define ANNOTATION_SCHEDULED_TIME "x-opt-scheduled-enqueue-time"
#define ANNOTATION_ENQUEUED_SEQUENCE_NUMBER "x-opt-enqueue-sequence-number"
#define ANNOTATION_STATE "x-opt-message-state"
#define ANNOTATION_DEAD_LETTER_SOURCE "x-opt-deadletter-source"
#define ANNOTATION_LOCK_TOKEN "x-opt-lock-token"
#define ANNOTATION_PARTITION_KEY "x-opt-partition-key"
#define ANNOTATION_VIA_PARTITION_KEY "x-opt-via-partition-key"
#define DEAD_LETTER_REASON "DeadLetterReason"
#define DEAD_LETTER_DESCRIPTION "DeadLetterErrorDescription"

/* The latest time that the SDKs of all time zones can hold: the last day of the year 9999. */
#define LATEST_TIME_MS INT64_C(253402243199000)

/* The Go SDK panics on a known name whose value has another type than it expects, or is null. The Python
 * SDK makes such values when it resends a message: strings in annotations come back as binaries, and timestamps as
 * longs. */
enum name_role {
    NAME_ORDINARY,
    NAME_BROKERS,   /* a sender's value is stale, from a message that it received */
    NAME_OF_STRING, /* a symbol or binary is delivered as a string, and a null is left out */
    NAME_OF_TIME,   /* an integer is delivered as a timestamp, and a null is left out */
};

enum name_role annotation_role(struct bytes name);
enum name_role property_role(struct bytes name);

/* RB_INVALID if the value cannot be given the type of its role. */
enum status name_check_value(enum name_role role, struct bytes name, struct amqp_value value, struct error *error);
