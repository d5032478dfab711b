/* Real AMQP messages, for the features that read what is in them. */
#pragma once

#include "base/bytes.h"
#include "broker/model/message.h"

/* A text that is NULL, and a time that is 0, is left out. */
struct letter_form {
    uint64_t serial; /* the application property "n" */
    const char *id, *subject, *session, *partition_key;
    uint64_t due_ms;
    uint32_t time_to_live_ms;
    size_t size;       /* of its body */
    size_t bulk_bytes; /* the application property "bulk"; see bulks.h */
};

void letter_encode(struct buffer *out, const struct letter_form *form);
/* Both are 0 if it is no letter. */
uint64_t letter_serial(struct bytes encoded);
uint64_t letter_bulk_bytes(struct bytes encoded);
/* The text that an amendment gives to the application property, or empty. */
struct bytes amended_text(struct bytes amendments, const char *name);
