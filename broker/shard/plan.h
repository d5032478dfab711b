/* One round of the balancer's decisions: what to do about a partition, given what was decided before it. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/model/operations.h"

/* Why something moves, the most urgent first. */
enum motive {
    MOTIVE_RESCUE,   /* a replica is lost, or is on a dead node that is being removed */
    MOTIVE_REHOUSE,  /* its node is leaving, it crowds a zone, or the group has too few */
    MOTIVE_REPLICAS, /* its node has more than its share */
    MOTIVE_LEADERS,  /* likewise, of the preferred leaders */
    MOTIVE_COUNT,
};

struct plan {
    const struct catalog *catalog;
    uint64_t ready_nodes; /* those that are reachable, admitted, and have the catalog */
    uint64_t full_nodes;  /* those whose disks are short of room: nothing moves to them */
    struct tally tally;   /* as it will be after the steps */
    size_t moves, preferences;
    struct buffer steps; /* each a rebalance_step; the caller's to free */
};

/* Starts with what the moves under way need: another destination, for one that has lost its own. */
void plan_init(struct plan *plan, const struct catalog *catalog, uint64_t ready_nodes, uint64_t full_nodes);
/* False once no more may be begun for that motive. */
bool plan_has_room(const struct plan *plan, enum motive motive);
/* Adds a step if the motive calls for one, and it can be carried out now. */
void plan_consider(struct plan *plan, const struct partition_placement *partition, enum motive motive);
