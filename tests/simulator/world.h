/* A cluster of real brokers on fake processes, disks and a fake wire. Nothing happens except inside `world_run_*`.
 * Node ids run from 1 to `node_count`. At each start a node draws how many shards it runs. */
#pragma once

#include "broker/shard/broker.h"
#include "replication/group.h"
#include "tests/simulator/disk.h"
#include "tests/simulator/wire.h"

struct world_node {
    struct world *world;
    struct process process;
    struct disk disk;
    struct broker_options options; /* for its next start */
    struct broker *broker;
    struct shard *shard; /* the one that has the clients; NULL while the node is down */
    struct broker_handler handler;
    bool finished; /* its broker has asked to be stopped, since its last start */
    struct error failure;
    bool outside;      /* of the cluster: a spare, or removed. It is not started with the others, nor waited for */
    struct timer stop; /* once it has wound down after its removal */
};

/* Either callback may be NULL. A watcher may remove itself, and no other, during a call. */
struct world_watcher {
    /* Just before the node crashes: close what is open on it. */
    void (*stopping)(struct world_watcher *watcher, uint32_t node);
    void (*turned)(struct world_watcher *watcher, uint32_t node);
    LIST_ENTRY(world_watcher) link;
};

struct world {
    struct timeline timeline;
    struct wire wire;
    uint32_t node_count, node_ids[WORLD_NODES_MAX];
    struct world_node nodes[WORLD_NODES_MAX + 1];
    LIST_HEAD(, world_watcher) watchers;
    uint64_t roster_version;                     /* the newest that any node has applied */
    enum node_state states[WORLD_NODES_MAX + 1]; /* by that roster */
    uint64_t namespace_id;
    uint64_t batches_lost;
    uint64_t bulks_being_read, bulks_read;
};

struct world_options {
    uint64_t seed;
    uint32_t node_count;
    uint32_t spare_count; /* the last so many are no founders, and the founders are not configured with them */
    bool verbose;
    struct broker_options limits; /* only its limits count */
};

/* All nodes are down, with empty disks. */
struct world *world_new(struct world_options options);
void world_free(struct world *world);
void world_watch(struct world *world, struct world_watcher *watcher);
void world_unwatch(struct world_watcher *watcher);

void world_run_for(struct world *world, uint64_t duration_ms);
/* False if the condition did not come to hold within that time. */
bool world_run_until(struct world *world, uint64_t duration_ms, bool (*condition)(void *context), void *context);

enum status world_try_start(struct world *world, uint32_t node, struct error *error);
/* Does nothing to a node that is up. A refusal is a violation. */
void world_start(struct world *world, uint32_t node);
/* Starts every node, founds the cluster, and waits until all can serve. */
bool world_found(struct world *world);

enum crash {
    CRASH_KILL,      /* the disk keeps all, and peers' connections are refused */
    CRASH_POWER_CUT, /* unsynced writes may be lost, and the node falls silent */
    CRASH_REBOOT,    /* unsynced writes may be lost, and connections are refused */
};

/* Does nothing to a node that is down. */
void world_crash(struct world *world, uint32_t node, enum crash crash);
/* Crashes it, and leaves it down with an empty disk. */
void world_wipe(struct world *world, uint32_t node);
/* For a node that is outside: gives it an empty disk and a new certificate, and starts it. It has yet to be added. */
void world_provide(struct world *world, uint32_t node);
/* What the node is configured with. */
const char *world_address(uint32_t node);
void world_pause(struct world *world, uint32_t node);
void world_resume(struct world *world, uint32_t node);
void world_set_clock_error(struct world *world, uint32_t node, int64_t error_ms);

#define NODE_BIT(node) (1u << (node))
/* Cuts those nodes off from the others, both ways. */
void world_partition(struct world *world, unsigned node_bits);
/* Mends the wire, and starts or resumes every node. Clocks, loss and delays stay as they are. */
void world_heal(struct world *world);

/* It is up and not paused. */
bool world_is_running(const struct world *world, uint32_t node);
/* Of a node that is up, which takes a turn afterwards. */
struct gateway *world_gateway(struct world *world, uint32_t node);
/* NULL if the node is down or has no such replica. */
struct group *world_group(struct world *world, uint32_t node, uint64_t group);
/* The replicas on all the shards of a node that is up. Pass NULL for the first. */
struct group *world_next_group(struct world *world, uint32_t node, struct group *previous);
/* The running node that leads the group in the highest term, or 0. An entity's id is its first group's. */
uint32_t world_leader(struct world *world, uint64_t group);
/* Waits for there to be one. */
uint32_t world_await_leader(struct world *world, uint64_t group);
/* Returns whether the node came to lead. */
bool world_move_leader(struct world *world, uint64_t group, uint32_t node);

/* No node is coming or going, each member can serve, no replica is moving, and every group has a leader and all its
 * replicas current. */
bool world_is_whole(struct world *world);
bool world_await_whole(struct world *world);
