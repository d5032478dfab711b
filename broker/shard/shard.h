/* The broker without its sockets: one loop's groups, catalog and gateway. `raftbus serve` gives it libuv and RocksDB;
 * the simulator gives it fakes. */
#pragma once

#include "broker/gateway/gateway.h"
#include "replication/network.h"
#include "storage/storage.h"

struct shard;

/* The pointers are borrowed for the shard's life, except `cluster` and `nodes`, which are copied. */
struct shard_options {
    struct scheduler *scheduler;
    struct storage *storage;
    struct network *network;
    const char *cluster; /* the id that the cluster's nodes share */
    uint32_t node;
    const uint32_t *nodes; /* all of them, this one included */
    size_t node_count;

    /* Limits; 0 means the standard value. */
    size_t log_retained_bytes;   /* of each group's log, kept for a replica that is away: 64 MiB */
    size_t cache_bytes;          /* of state and bodies in memory: 128 MiB */
    size_t held_request_bytes;   /* of requests in flight, before senders are slowed: 32 MiB */
    uint64_t request_timeout_ms; /* how long a request is held without an answer: 20 s */
};

/* Reads the storage, blocking. Refuses one that belongs to another cluster or node, or has a newer format. On an
 * empty one, the node draws a new incarnation and waits to be founded with, or admitted to, its cluster. */
enum status shard_open(const struct shard_options *options, struct shard **shard, struct error *error);

/* Stopping is the same as crashing: all that was acknowledged is on disk already. Close the receivers and cancel the
 * calls, then stop the network and close the storage, letting its callbacks run; then free the shard. After
 * `shard_stop` it starts no more reads or writes and holds no view. */
void shard_stop(struct shard *shard);
void shard_free(struct shard *shard);

struct gateway *shard_gateway(struct shard *shard);
struct host *shard_host(struct shard *shard);

/* Founds the cluster from its configured nodes. RB_BUSY names a node that is not connected yet. RB_EXISTS if any of
 * them belongs to a founded cluster already. */
enum status shard_found_cluster(struct shard *shard, struct error *error);

/* This node is an admitted member, reaches a majority, and has a current catalog. */
bool shard_can_serve(struct shard *shard);

struct node_report {
    uint32_t node;
    bool reachable; /* it answered the survey; the counts are 0 otherwise */
    bool admitted;
    uint64_t replicas;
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
};

/* Asks every node how it is. Never fails, and finishes within a second. */
void shard_survey(struct shard *shard, struct survey_call *call);
