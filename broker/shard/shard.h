/* One loop's part of the broker: the groups in its slots, and a gateway for its clients. See broker.h for making one.
 */
#pragma once

#include "base/metrics.h"
#include "broker/backup/desk.h"
#include "broker/gateway/gateway.h"
#include "broker/model/findings.h"
#include "broker/shard/inquest.h"
#include "broker/shard/stock.h"
#include "replication/network.h"

struct shard;

struct gateway *shard_gateway(struct shard *shard);
struct host *shard_host(struct shard *shard);
struct desk *shard_desk(struct shard *shard);
struct border *shard_border(struct shard *shard);
struct web *shard_web(struct shard *shard);
size_t shard_number(const struct shard *shard);
struct pipes *shard_pipes(struct shard *shard);
struct presences *shard_presences(struct shard *shard);

struct scrape_call {
    struct call call;
    struct samples *samples; /* borrowed for `done` */
};

/* Gathers the metrics of all this node's shards. Never fails. */
void shard_scrape(struct shard *shard, struct scrape_call *call);
/* While no loop runs. The source is asked on this shard's thread, and must last until the loops have stopped. */
void shard_add_metrics(struct shard *shard, struct metric_source *source);

/* Founds the cluster from its configured nodes. RB_BUSY names a node that is not connected yet. RB_EXISTS if any of
 * them belongs to a founded cluster already. */
enum status shard_found_cluster(struct shard *shard, struct error *error);

/* This node is an admitted member, reaches a majority, has a current catalog, is not draining, and has got back any
 * replicas that it lost. */
bool shard_can_serve(struct shard *shard);

/* As this shard sees it now. */
bool shard_reaches(struct shard *shard, uint32_t node);

struct readiness_call {
    struct call call;
    bool ready; /* set when done: it can serve, and a write of its own has committed within the last second */
};

/* Never fails, and finishes within two seconds. */
void shard_check_readiness(struct shard *shard, struct readiness_call *call);

/* The numbers are on the wire. */
enum drain_order { DRAIN_REPORT = 0, DRAIN_BEGIN = 1, DRAIN_FORCE = 2, DRAIN_UNDO = 3 };

struct drain_progress {
    bool draining;
    bool drained; /* it has no clients, and leads nothing that another node could */
    bool overdue; /* it is not, and its time is up */
    uint64_t leaders, clients;
};

struct drain_call {
    struct call call;
    struct drain_progress progress; /* set on success */
};

/* To any node. DRAIN_BEGIN fails with RB_NOT_ALLOWED if the node's absence would cost a group its quorum. */
void shard_order_drain(struct shard *shard, uint32_t node, enum drain_order order, struct drain_call *call);

struct cluster_versions {
    uint8_t current; /* 0 until the cluster is founded */
    uint8_t newest;  /* that any member speaks */
};

struct cluster_versions shard_versions(struct shard *shard);
/* Raises the cluster to the newest version. RB_NOT_ALLOWED names a member that is away or does not speak it. */
void shard_finalize_upgrade(struct shard *shard, struct call *call);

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
void shard_inquire(struct shard *shard, enum question question, struct bytes terms, struct inquest_call *call);
/* The examiner must last until the broker stops. For what concerns a whole node, use its first shard. */
void shard_add_examiner(struct shard *shard, struct examiner *examiner);
