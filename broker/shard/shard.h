/* One loop's part of the broker: the groups in its slots, and a gateway for its clients. See broker.h for making one.
 */
#pragma once

#include "base/metrics.h"
#include "broker/backup/desk.h"
#include "broker/gateway/gateway.h"
#include "broker/shard/findings.h"
#include "broker/shard/stock.h"
#include "replication/network.h"

struct shard;

struct gateway *shard_gateway(struct shard *shard);
struct host *shard_host(struct shard *shard);
struct desk *shard_desk(struct shard *shard);

struct scrape_call {
    struct call call;
    const struct samples *samples; /* borrowed for `done` */
};

/* Gathers the metrics of all this node's shards. Never fails. */
void shard_scrape(struct shard *shard, struct scrape_call *call);
/* While no loop runs. The source is asked on this shard's thread, and must last until the loops have stopped. */
void shard_add_metrics(struct shard *shard, struct metric_source *source);

/* Founds the cluster from its configured nodes. RB_BUSY names a node that is not connected yet. RB_EXISTS if any of
 * them belongs to a founded cluster already. */
enum status shard_found_cluster(struct shard *shard, struct error *error);

/* This node is an admitted member, reaches a majority, and has a current catalog. */
bool shard_can_serve(struct shard *shard);

struct node_report {
    uint32_t node;
    bool reachable; /* it answered the survey; the counts may be short otherwise */
    bool admitted;
    uint64_t shards, replicas;
    uint64_t leaders;
    uint64_t leaders_degraded; /* of the groups that it leads, those with a replica that is away or behind */
};

struct survey_call {
    struct call call;
    /* Set when done. */
    bool founded;
    bool healthy; /* every group has a leader, and all its replicas are current */
    uint64_t groups;
    struct node_report nodes[NODES_MAX];
    size_t node_count;
    const struct findings *findings; /* borrowed until `done` returns */
    const struct stock *stock;       /* likewise */
};

/* Asks every node how it is. Never fails, and finishes within a second. */
void shard_survey(struct shard *shard, struct survey_call *call);
/* The examiner must last until the broker stops. For what concerns a whole node, use its first shard. */
void shard_add_examiner(struct shard *shard, struct examiner *examiner);
