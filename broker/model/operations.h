/* What a gateway can ask of a partition or of the catalog, and what comes back. The numbers and layouts are
 * replicated. Fields are varints unless noted; a queue is a `queue_number`, and a message a `carried_message`.
 * Between partitions a group goes by its alias (catalog.h). */
#pragma once

#include "broker/model/message.h"

enum partition_operation {
    OPERATION_SEND = 1,        /* tells numbers: 1 | count | message...     ->  sequence... if asked */
    OPERATION_SETTLE = 2,      /* queue | settlement: 1 | sized amendments | (token: 16)... */
    OPERATION_RENEW = 3,       /* queue | (token: 16)...                            ->  locked until */
    OPERATION_PEEK = 4,        /* queue | sized session | from sequence | count     ->  an item for each message */
    OPERATION_INSPECT = 5,     /* subscription                                      ->  entity version | counts */
    OPERATION_CANCEL = 10,     /* sequence... */
    OPERATION_FETCH = 11,      /* queue | session's receiver | deletes: 1 | sequence...  ->  an item for each */
    OPERATION_DELETE = 12,     /* queue | sized session | count | enqueued before   ->  how many */
    OPERATION_CHECK_SEAL = 13, /* subscription | catalog version; RB_CONFLICT unless it refuses all use */

    /* Limits count from the receiver's opening: it is granted a message while it has had fewer, and fewer bytes. */
    OPERATION_OPEN = 6,   /* receiver | queue | deletes: 1 | session_choice: 1 | sized session | sized selector |
                             sized name | lock duration, or 0 */
    OPERATION_CREDIT = 7, /* receiver | message limit | byte limit */
    OPERATION_DRAIN = 8,  /* the same, and what is left lapses | watch: 1        ->  more were available: 1 */
    OPERATION_CLOSE = 9,  /* receiver */

    OPERATION_RENEW_SESSION = 14, /* receiver                                    ->  locked until */
    OPERATION_GET_STATE = 15,     /* receiver                                    ->  an item, if there is a state */
    OPERATION_SET_STATE = 16,     /* receiver | present: 1 | state */
    OPERATION_LIST_SESSIONS =
        17, /* queue | updated since | sized cursor        ->  sized cursor | (sized session)... */

    /* A gateway sends a transaction's stages and its commit without anything between them. */
    OPERATION_RESERVE = 18,     /* count                                         ->  the first of so many sequences */
    OPERATION_STAGE = 19,       /* transaction | index of the first | message... */
    OPERATION_COMMIT = 20,      /* transaction | (sized operation)...: SETTLE, CANCEL, SET_STATE, SEND_STAGED */
    OPERATION_SEND_STAGED = 21, /* index | reserved sequence | target group | via subscription */

    /* Which of these outbox items have yet to arrive; without any, the last for each of the entity's own partitions. */
    OPERATION_UNDELIVERED = 23, /* (target group | number)...                    ->  the same */

    /* From another partition's outbox */
    OPERATION_TRANSFER = 22, /* source group | number | done through | moved: 1 | hops | enqueued sequence |
                                reserved sequence | sized amendments | sized lineage | message */
    /* A hold keeps the bulk of a large message for a gateway. It numbers those that it fills with even numbers. */
    OPERATION_APPEND = 24, /* hold | bytes so far | piece */
    OPERATION_READ = 25,   /* hold | piece, from 1 -> a piece */
    OPERATION_LET_GO = 26, /* hold */

    /* For a backup's cut (partition/cut.h) and for a restore (partition/revival.h). Each may be repeated. */
    OPERATION_CLOSE_INBOX = 27, /* backup: 8 | lease */
    OPERATION_CUT = 28,         /* backup: 8 | lease */
    OPERATION_OPEN_INBOX = 29,  /* backup: 8 */
    OPERATION_LOAD = 30,        /* number, from 1 | export item... */
    OPERATION_REVIVE = 31,      /* how many loads there were                     ->  finished: 1 */

    /* An injected fault ends the receiver's session, those locks, and so many of any. */
    OPERATION_EXPIRE = 32, /* session's receiver | queue | count | (token: 16)...  ->  how many of any */

    /* For the syphon (partition/trail.h and homecoming.h). */
    OPERATION_FORKS = 40,
    OPERATION_RECOVER = 41,

    /* Renews one lock, and gives its message another content unless that is empty. `reads` only asks for it, as an
       item. */
    OPERATION_UPDATE = 50, /* queue | token: 16 | lock duration, or 0 | reads: 1 | encoded  ->  locked until */
    /* As OPERATION_SETTLE. Then the session in which the first lock lay, if any, is taken from its receiver. */
    OPERATION_SETTLE_LAST = 60,

    /* An operator's tools. Each starts with a subscription, and its items are sightings (model/selection.h). */
    OPERATION_BROWSE = 51,        /* selection | count          ->  the sequence to go on from, or 0 */
    OPERATION_TALLY = 52,         /* selection  ->  the same | each state's count | (sized reason | count)... */
    OPERATION_TAIL = 53,          /* selection | count | from sequence, or 0 for now  ->  the next | missed some: 1 */
    OPERATION_MEND = 54,          /* sequence | mending: 1 | encoded                  ->  its sequence now */
    OPERATION_INSERT = 55,        /* (sized encoded)... */
    OPERATION_START_SWEEP = 56,   /* sweep_order                     ->  sweep... */
    OPERATION_REVIEW_SWEEPS = 57, /* the one to cancel, or 0: 8      ->  the same */
    OPERATION_HELD_SESSIONS = 58, /* ->  items:   sized session | sized holder | locked until | messages */
    OPERATION_BREAK_SESSION = 59, /* sized session */

    /* From another broker (partition/adoption.h) */
    OPERATION_ADOPT = 70,       /* queue | source | (facts | message)...    ->  repeats */
    OPERATION_ADOPT_STATE = 71, /* queue | source | sized session | state   ->  1 if it keeps another, or 0 */
    OPERATION_CONCLUDE = 72,

    OPERATION_END = 73,
};

/* Of one OPERATION_FETCH. Large messages are only lent, so they count apart. */
enum { FETCH_BYTES_MAX = 16 * 1024 * 1024, FETCH_LARGE_BYTES_MAX = 1024 * 1024 * 1024 };

enum session_choice { SESSION_NONE = 0, SESSION_NAMED = 1, SESSION_NEXT = 2 };

/* A notice goes on, after its receiver, with one of these. */
enum notice_kind {
    NOTICE_DELIVERY = 1,  /* queue | the message's facts; the output's body is the message */
    NOTICE_AVAILABLE = 2, /* once, to a receiver whose drain asked to watch */
    NOTICE_SESSION = 3,   /* locked until | session */
    NOTICE_CLOSED = 4,    /* status: 1 | text */
};

/* Each is answered with   catalog version | the id of the namespace or entity */
enum catalog_operation {
    OPERATION_CREATE_NAMESPACE = 1,    /* sized name | access rules | quotas | the cluster's units */
    OPERATION_CREATE_ENTITY = 2,       /* namespace | kind: 1 | sized name | settings | access rules | live nodes: 8 |
                                          full nodes: 8 */
    OPERATION_DELETE_ENTITY = 3,       /* entity | subscription | if version */
    OPERATION_UPDATE_NAMESPACE = 4,    /* namespace | if version | access rules | quotas | the cluster's units */
    OPERATION_UPDATE_ENTITY = 5,       /* entity | if version | settings | access rules */
    OPERATION_CREATE_SUBSCRIPTION = 6, /* topic | sized name | settings | rule */
    OPERATION_UPDATE_SUBSCRIPTION = 7, /* topic | subscription | if version | settings */
    OPERATION_ADD_RULE = 8,            /* topic | subscription | replace: 1 | rule */
    OPERATION_REMOVE_RULE = 9,         /* topic | subscription | sized name */
    OPERATION_SEAL = 10,               /* entity | subscription | if version | seal: 1 */
    OPERATION_CREATE_OPERATOR = 11,    /* sized name | token's hash: 32 | the operators of the nodes' configs */
    OPERATION_REVOKE_OPERATOR = 12,    /* sized name | the same */
    OPERATION_RAISE_VERSION = 13,      /* cluster version: 1 */
    OPERATION_DELETE_NAMESPACE = 14,   /* namespace */
    OPERATION_SET_PERIMETER = 15,      /* namespace | if version | perimeter */
    OPERATION_PUT_ISSUER = 16,         /* if version, or 0 for a new one | issuer */
    OPERATION_REMOVE_ISSUER = 17,      /* sized name */
    OPERATION_ASSIGN_ROLE = 18,        /* namespace | role */
    OPERATION_REMOVE_ROLE = 19,        /* the same */
    OPERATION_REPLACE_RULES = 60,      /* topic | subscription | rule... */
    OPERATION_ADD_NODE = 20,           /* node | replaces | sized address | sized zone | live nodes: 8 */
    OPERATION_UPDATE_NODE = 21,        /* node | sized address, empty to keep it | sized zone | sets the zone: 1 */
    OPERATION_REMOVE_NODE = 22,        /* node | live nodes: 8 */
    OPERATION_REBALANCE = 23,          /* rebalance_step... */

    /* Each starts with   restore: 8,   and may be repeated. `place` is how many came before it in its owner. */
    OPERATION_RESTORE_ENTITY = 40,       /* created | last subscription | the fields of OPERATION_CREATE_ENTITY */
    OPERATION_RESTORE_SUBSCRIPTION = 41, /* topic | place | created | number | sized name | settings */
    OPERATION_RESTORE_RULE = 42,         /* topic | place | created | subscription | rule */
    OPERATION_DELETE_LEFTOVER = 43,      /* the fields of OPERATION_DELETE_ENTITY; RB_EXISTS if it is whole */
    OPERATION_FINISH_RESTORE = 44,       /* one of its entities | how many it has */

    /* See catalog/change_pairing.h. The first two are   namespace | pairing: 8 | mode: 1 | lag cap | the other cluster
     */
    OPERATION_PAIR_SECONDARY = 50,
    OPERATION_PAIR_PRIMARY = 51,
    OPERATION_STEER_PAIRING = 52, /* namespace | geo_order: 1 */

    OPERATION_CREATE_WEBHOOK = 70, /* namespace | webhook */
    OPERATION_DELETE_WEBHOOK = 71, /* namespace | sized name */
    /* These make no version, and have answers of their own (catalog/backlog.h). Each starts with a namespace. */
    OPERATION_RAISE_EVENTS = 72,    /* event... */
    OPERATION_REPORT_POST = 73,     /* webhook | number | post_outcome: 1 | cause */
    OPERATION_READ_LEDGERS = 74,    /* ->  (webhook | ledger)... */
    OPERATION_DROP_BACKLOG = 75,    /* webhook */
    OPERATION_COUNT_LISTENERS = 76, /* how many: 1 | relay */
};

enum step_kind {
    STEP_MOVE = 1,       /* the group's replica on `from` goes to `to`; without a `from`, it gets one more */
    STEP_SETTLE = 2,     /* the group has committed its members */
    STEP_PREFER = 3,     /* `to` is to lead the group */
    STEP_LET_DEPART = 4, /* `from` holds nothing any more */
    STEP_DISMISS = 5,    /* `from` has stopped, or has had its time */
    STEP_LEVELLED = 6,   /* all is spread evenly */
};

/* kind: 1 | group | revision | from | to */
struct rebalance_step {
    uint8_t kind;
    uint32_t group;
    uint64_t revision; /* of the group's members; for STEP_LEVELLED, the roster's version */
    uint32_t from, to; /* nodes */
};

void rebalance_step_write(struct buffer *buffer, struct rebalance_step step);
/* False at the end. */
bool rebalance_step_read(struct reader *reader, struct rebalance_step *step);

/* Within a partition, a queue is a subscription's number (0 for the entity itself) and a subqueue. */
static inline uint32_t queue_of(uint32_t subscription, enum subqueue subqueue)
{
    return subscription << 2 | subqueue;
}

static inline uint32_t queue_number(struct address address)
{
    return queue_of(address.subscription, address.subqueue);
}

static inline uint32_t queue_subscription(uint32_t queue)
{
    return queue >> 2;
}

static inline enum subqueue queue_subqueue(uint32_t queue)
{
    return MIN(queue & 3, (uint32_t)SUBQUEUE_TRANSFER_DEAD_LETTER);
}

/* 2 * size | encoded, or for a large one 2 * size + 1 | hold | bytes of its bulk | encoded */
struct carried_message {
    struct bytes encoded;
    uint64_t hold, bulk_bytes;
};

void carried_message_write(struct buffer *buffer, const struct carried_message *message);
struct carried_message carried_message_read(struct reader *reader);

/* All of an outgoing message but `encoded` and `bulk`. */
void message_facts_write(struct buffer *buffer, const struct outgoing_message *message);
struct outgoing_message message_facts_read(struct reader *reader, struct bytes encoded);

void entity_counts_write(struct buffer *buffer, const struct entity_counts *counts);
/* Adds to `counts`, so that partitions sum up. */
void entity_counts_add(struct reader *reader, struct entity_counts *counts);
