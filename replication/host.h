/* The replicas in one shard's slots, and what they share: the peers, the write to disk, and the caches. */
#pragma once

#include "replication/members.h"
#include "replication/peers.h"
#include "replication/repair/parts.h"
#include "storage/state/state.h"
#include "storage/writer.h"

struct host {
    struct scheduler *scheduler;
    struct platform *platform;
    struct storage *storage;
    struct peers peers;
    struct writer writer;
    struct state_pool states;
    size_t log_retained_bytes;
    size_t catch_up_log_bytes; /* kept beyond that for a follower that is there and catching up */
    size_t snapshot_chunk_bytes;

    struct group *groups; /* by id, in order of arrival */
    /* By slot, since each shard writes at its own pace. */
    struct slot_counters {
        uint64_t stores, last_replica;
    } counters[SLOT_COUNT];
    size_t led_count; /* of groups in which this replica is Raft's leader */
    size_t snapshots_being_sent;
    uint64_t idle_snapshots_after_ms; /* a busy group is waiting for its turn */
    struct rouser {
        TAILQ_HEAD(, group) waiting; /* sleeping groups that have yet to act on the loss of a node */
        struct timer round;
    } rouser;
    struct scrubber scrubber;
    struct repair_counts repairs;
    struct peer_listener listener;
    struct host_counts {
        uint64_t elections_won, entries_applied, snapshots_installed;
    } counts; /* for the metrics */
};

struct host_options {
    struct peers_options peers;
    struct storage *storage;
    size_t log_retained_bytes, cache_bytes;
    uint64_t scrub_interval_ms; /* 0 for no scrub */
};

void host_init(struct host *host, const struct host_options *options);
/* Loads the stored replicas, blocking. Each then waits for `group_start`. */
enum status host_load(struct host *host, struct error *error);
/* Frees the groups, and starts no more I/O. */
void host_stop(struct host *host);
void host_free(struct host *host);

struct group *host_find_group(struct host *host, uint32_t id);
/* Pass NULL for the first. */
struct group *host_next_group(struct host *host, struct group *previous);
size_t host_group_count(const struct host *host);

/* Makes this node's replica of a group, which then waits for `group_start`. A founder bootstraps it; any other
 * replica starts empty, and votes on nothing until the leader has filled and promoted it. A slot's replicas are made in
 * the order of their ids, and NULL is returned for one that this node has had before: having forgotten, it must not
 * vote.
 */
struct group *host_create_group(struct host *host, uint32_t id, uint64_t replica, const struct members *founders);
/* Frees the group and deletes its data. */
void host_delete_group(struct host *host, struct group *group);

/* A store number that was never used, in the group's slot. */
uint64_t host_new_store(struct host *host, uint32_t group);
