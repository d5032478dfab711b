/* What the shards say, to an inquest, of how many messages a namespace's entities or a topic's subscriptions hold. */
#pragma once

#include "broker/shard/canvass.h"

/* The numbers are on the wire. */
enum backlog_kind { BACKLOG_ACTIVE = 0, BACKLOG_DEAD_LETTERED = 1 };

/* With topic 0 it asks after entities, and otherwise after that topic's subscriptions. */
void backlog_put_terms(struct buffer *terms, uint64_t namespace_id, uint64_t topic_id, enum backlog_kind kind);

/* One shard's counting, which takes some turns of its loop. */
struct backlog_count {
    struct canvass canvass;
    enum backlog_kind kind;
    struct buffer counts; /* for the caller to free */
};

/* `end` is the canvass's. Once it has finished, the answer can be written. */
void backlog_count(struct backlog_count *count, struct shard *shard, struct bytes terms, uint64_t deadline_ms,
                   void (*end)(struct canvass *canvass, bool finished));

/*     partitions that were skipped | (an entity's id or a subscription's number | a count)... */
void backlog_answer(const struct backlog_count *count, struct buffer *answer);

/* The sums of all shards' answers. All zeros is empty. */
struct backlogs {
    struct backlog *sums;
    bool is_partial; /* a node did not answer in time, or could not read a partition */
};

void backlogs_add(struct backlogs *backlogs, const struct inquest_call *call);
/* Of an entity's id, or a subscription's number. */
uint64_t backlogs_find(const struct backlogs *backlogs, uint64_t id);
void backlogs_free(struct backlogs *backlogs);
