/* The properties of the `sys.` scope. */
#pragma once

#include "broker/filter/value.h"
#include "broker/model/amendments.h"

enum system_property {
    SYSTEM_CORRELATION_ID, /* the first eight are those of `enum correlation_field` */
    SYSTEM_MESSAGE_ID,
    SYSTEM_TO,
    SYSTEM_REPLY_TO,
    SYSTEM_LABEL,
    SYSTEM_SESSION_ID,
    SYSTEM_REPLY_TO_SESSION_ID,
    SYSTEM_CONTENT_TYPE,
    SYSTEM_PARTITION_KEY,
    SYSTEM_VIA_PARTITION_KEY,
    SYSTEM_TIME_TO_LIVE,
    SYSTEM_SCHEDULED_TIME,
    SYSTEM_FORCE_PERSISTENCE,
    SYSTEM_DEAD_LETTER_SOURCE,
    SYSTEM_ENQUEUED_TIME,
    SYSTEM_EXPIRES_AT,
    SYSTEM_LOCKED_UNTIL,
    SYSTEM_LOCK_TOKEN,
    SYSTEM_STATE,
    SYSTEM_DELIVERY_COUNT,
    SYSTEM_SEQUENCE_NUMBER,
    SYSTEM_ENQUEUED_SEQUENCE_NUMBER,
    SYSTEM_SIZE,
    SYSTEM_PROPERTY_COUNT,
};

enum system_access { SYSTEM_READ_ONLY, SYSTEM_OVERWRITES, SYSTEM_FILLS_GAP };

struct system_facts {
    const char *name;
    enum value_type type;
    enum system_access access;
    enum amended_field amended; /* how a new value reaches the receiver, if it does */
    size_t length_max;          /* in characters; 0 if it has no limit of its own */
};

const struct system_facts *system_facts(enum system_property property);
/* SYSTEM_PROPERTY_COUNT if there is none. */
enum system_property system_property_named(struct bytes name);
