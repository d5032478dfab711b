/* A message on its way in and out, in no protocol's terms. */
#pragma once

#include "base/bytes.h"

enum {
    BATCH_MESSAGES_MAX = 4500,
    BATCH_BYTES_MAX = 1024 * 1024,
    PEEK_MESSAGES_MAX = 250,
    TOKENS_PER_REQUEST_MAX = 1000,
    PROPERTIES_BYTES_MAX = 64 * 1024,
};

/* Where messages are sent or wait. Ids are never reused, so an address outlives its entity harmlessly. */
enum subqueue { SUBQUEUE_MAIN, SUBQUEUE_DEAD_LETTER };

struct address {
    uint64_t entity;
    enum subqueue subqueue;
};

/* In the byte order of an AMQP uuid:   partition: 4 | lock number: 4 | secret: 8 */
struct lock_token {
    uint8_t bytes[16];
};

struct incoming_message {
    struct bytes encoded; /* a whole, valid AMQP message; stored and handed back untouched */
};

/* Amendments are application properties that were set after the send, and that replace the sender's of the same
 * name. They are a run of (sized name, sized AMQP value), which `amendment_put` writes and `amendment_next` reads. */
static inline void amendment_put(struct buffer *amendments, struct bytes name, struct bytes value)
{
    buffer_put_sized(amendments, name);
    buffer_put_sized(amendments, value);
}

static inline bool amendment_next(struct reader *amendments, struct bytes *name, struct bytes *value)
{
    *name = reader_sized(amendments);
    *value = reader_sized(amendments);
    return !amendments->failed;
}

/* A message as delivered or peeked. Its bytes are borrowed for the call that passes it. */
struct outgoing_message {
    struct bytes encoded;
    struct bytes amendments;
    uint64_t sequence;
    uint64_t enqueued_ms;
    uint32_t failed_deliveries; /* 0 the first time, as AMQP counts */
    uint64_t locked_until_ms;   /* 0 unless this delivery holds a peek-lock */
    struct lock_token token;    /* zeros when peeked; in a receive-and-delete, unique but of no use to a client */
};

/* The numbers are replicated. */
enum settlement {
    SETTLE_COMPLETE = 1,
    SETTLE_ABANDON = 2,     /* counts as a failed delivery */
    SETTLE_RELEASE = 3,     /* given back unseen: not counted */
    SETTLE_DEAD_LETTER = 4, /* reason and description travel as amendments */
};

struct entity_counts {
    uint64_t active; /* locked ones included */
    uint64_t dead_lettered;
    uint64_t size_bytes;
};
