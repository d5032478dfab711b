/* `cluster recover`: groups that have lost their majority for good go on from the best replica that is left.
 *
 * Every node must be there, the lost ones with empty data directories. That shows the loss to be final, and leaves the
 * old data no place from which to form a cluster of its own. Nothing is remembered between steps: each looks at all
 * replicas, and orders what is due, so a recovery that was cut short is simply run again. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/shard/inquest.h"

struct stranded_group {
    uint32_t group;
    uint32_t survivor; /* the node with the best replica; 0 if there is none, and the group starts empty */
    uint64_t time_ms;  /* that replica has all that happened before */
};

struct recovery {
    struct stranded_group *stranded; /* the catalog first, if it is one */
    size_t stranded_count;

    struct peers *peers;
    const struct catalog *catalog;
    struct sighted_replica *replicas; /* by group */
    size_t replica_count;
};

/* From the answers to QUESTION_REPLICAS. RB_BUSY if a node is missing; RB_CONFLICT if this node's catalog is not the
 * best, so that another must be asked. Free it in the same callback, after a failure too. */
enum status recovery_plan(struct recovery *recovery, struct peers *peers, const struct catalog *catalog,
                          const struct inquest_call *call, struct error *error);
bool recovery_includes_catalog(const struct recovery *recovery);
/* Gives the orders that are due. Plan again, until nothing is stranded. */
void recovery_step(const struct recovery *recovery);
void recovery_free(struct recovery *recovery);

/* On every shard. */
void recovery_describe_replicas(struct host *host, struct buffer *answer);
void recovery_obey(struct host *host, struct bytes order);
