/* On the catalog's leader, moves replicas to where they belong, and sees leaving nodes out.
 *
 * After a change to the catalog, or to who is reachable or full, it sweeps over the partitions once for each motive, a
 * slice in each round. It rests after a sweep during which nothing changed. All that it has begun is in the catalog, so
 * the next leader goes on with it. It runs on the first shard. */
#pragma once

#include "broker/gateway/core.h"
#include "broker/shard/plan.h"

struct balancer {
    struct gateway *gateway;
    uint64_t term, roster_version, ready_nodes, full_nodes; /* when the sweep began */
    uint64_t catalog_version;                               /* likewise */
    enum motive motive;                                     /* MOTIVE_COUNT while it rests */
    uint64_t next_entity;
    bool is_calm; /* the sweep has found no move under way, and has planned none */
    uint64_t departing_since_ms[NODES_MAX + 1];
    struct buffer reports; /* from the stewards, since the last round */
    struct call request;
    struct timer round;
    struct peer_listener listener;
    struct catalog_watcher watcher;
};

void balancer_init(struct balancer *balancer, struct gateway *gateway);
void balancer_free(struct balancer *balancer);
