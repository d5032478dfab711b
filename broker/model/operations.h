/* What a gateway can ask of a partition or of the catalog, and what comes back. The numbers and layouts are
 * replicated. Fields are varints unless noted; a queue is a `queue_number`. */
#pragma once

#include "broker/model/message.h"

enum partition_operation {
    OPERATION_SEND = 1,    /* count | (sized message)... */
    OPERATION_SETTLE = 2,  /* queue | settlement: 1 | sized amendments | (token: 16)... */
    OPERATION_RENEW = 3,   /* queue | (token: 16)...                 ->  locked until */
    OPERATION_PEEK = 4,    /* queue | from sequence | count          ->  an item for each message */
    OPERATION_INSPECT = 5, /*                                        ->  entity version | counts */
    /* Limits count from the receiver's opening: it is granted a message while it has had fewer, and fewer bytes. */
    OPERATION_OPEN = 6,   /* receiver | queue | deletes: 1 */
    OPERATION_CREDIT = 7, /* receiver | message limit | byte limit */
    OPERATION_DRAIN = 8,  /* the same, and what is left lapses      ->  more were available: 1 */
    OPERATION_CLOSE = 9,  /* receiver */
};

/* A notice goes on, after its receiver, with one of these. */
enum notice_kind {
    NOTICE_DELIVERY = 1, /* queue | the message's facts; the output's body is the message */
};

enum catalog_operation {
    OPERATION_CREATE_NAMESPACE = 1, /* sized name | access rules */
    OPERATION_CREATE_ENTITY = 2,    /* namespace | kind: 1 | sized name | settings | live nodes: 8, as bits */
    OPERATION_DELETE_ENTITY = 3,    /* entity */
    /* Each is answered with   catalog version | id */
};

static inline uint32_t queue_number(struct address address)
{
    return address.subqueue;
}

/* All of an outgoing message but `encoded`. */
void message_facts_write(struct buffer *buffer, const struct outgoing_message *message);
struct outgoing_message message_facts_read(struct reader *reader, struct bytes encoded);

void entity_counts_write(struct buffer *buffer, const struct entity_counts *counts);
/* Adds to `counts`, so that partitions sum up. */
void entity_counts_add(struct reader *reader, struct entity_counts *counts);
