/* Puts a question to every shard of every node, and gathers the answers. */
#pragma once

#include "broker/gateway/gateway.h"
#include "replication/peers.h"
#include "replication/repair/repair.h"

/* The numbers are on the wire. */
enum question {
    QUESTION_VERIFY = 1,   /* starts a scrub of every replica, and is then answered like the next */
    QUESTION_PROGRESS = 2, /* see `inquest_progress` */
    QUESTION_REPLICAS = 3, /* see recovery.h */
    QUESTION_ACTIVITY = 4, /* for these two, see activity.h */
    QUESTION_CLIENTS = 5,
    QUESTION_BACKLOGS = 6, /* see backlog.h */
};

struct inquest_call {
    struct call call;
    /* Set when done. */
    uint32_t silent_node; /* a member that did not answer, or 0 */
    struct bytes answers; /* (node | sized answer)..., borrowed until `done` returns */
};

struct shard;

struct inquirer {
    struct shard *shard;
    struct host *host;
    struct peer_listener listener;
    LIST_HEAD(, inquest) inquests;
};

void inquirer_init(struct inquirer *inquirer, struct shard *shard);
void inquirer_free(struct inquirer *inquirer);
/* Never fails, and finishes within a few seconds. */
void inquirer_ask(struct inquirer *inquirer, enum question question, struct bytes terms, struct inquest_call *call);

/* The sums over all that answered. */
struct repair_progress {
    struct repair_status status;
    struct repair_counts counts;
};

struct repair_progress inquest_progress(const struct inquest_call *call);
