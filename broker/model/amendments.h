/* What was changed in a message after its send. A body is stored once, so changes travel beside it, as a run of
 *
 *     sized name | sized AMQP value
 *
 * An amendment replaces the sender's application property of exactly that name, or adds one. An empty value removes
 * it. A name of the two bytes {0xff, field}, which no UTF-8 text has, sets a system field instead. */
#pragma once

#include "broker/model/message.h"

enum { AMENDMENT_FIELD_MARK = 0xff };

/* The numbers are stored. A value is an AMQP string unless noted, and is never empty or null. */
enum amended_field {
    AMENDED_NO_FIELD = 0, /* an application property */
    AMENDED_MESSAGE_ID = 1,
    AMENDED_CORRELATION_ID = 2,
    AMENDED_TO = 3,
    AMENDED_REPLY_TO = 4,
    AMENDED_SUBJECT = 5,
    AMENDED_SESSION_ID = 6,
    AMENDED_REPLY_TO_SESSION_ID = 7,
    AMENDED_CONTENT_TYPE = 8, /* a symbol */
    AMENDED_PARTITION_KEY = 9,
    AMENDED_VIA_PARTITION_KEY = 10,
    AMENDED_TIME_TO_LIVE = 11,   /* a ulong of milliseconds; UINT64_MAX for ever */
    AMENDED_SCHEDULED_TIME = 12, /* a timestamp */
    AMENDED_DEAD_LETTER_SOURCE = 13,
    AMENDED_REDRIVEN = 14, /* a binary that names the sweep which last did so. No client sees it */
    AMENDED_FIELD_END,
};

static inline enum amended_field amendment_field(struct bytes name)
{
    bool is_field = name.size == 2 && name.data[0] == AMENDMENT_FIELD_MARK && name.data[1] < AMENDED_FIELD_END;
    return is_field ? (enum amended_field)name.data[1] : AMENDED_NO_FIELD;
}

void amendment_put_field(struct buffer *amendments, enum amended_field field, struct bytes value);
/* The encoded value that the field was last set to, or empty. */
struct bytes amendments_get_field(struct bytes amendments, enum amended_field field);

/* Appends both runs as one, in which each name comes once, at the place and with the value that it had last.
 * Neither run may lie in `out`. */
void amendments_merge(struct buffer *out, struct bytes earlier, struct bytes later);
