/* Which nodes a group's replicas belong on: first over as many zones as there are, then evenly. */
#pragma once

#include "broker/catalog/catalog.h"

enum { CATALOG_VOTERS_MAX = 5, NEEDED_MOVES_MAX = 32 /* under way at a time */ };

/* Keep the catalog's counts in step: uncount a partition before changing it, and count it afterwards. */
void spread_count(struct catalog *catalog, const struct partition_placement *partition);
void spread_uncount(struct catalog *catalog, const struct partition_placement *partition);

/* It went with its node's data directory. */
bool spread_is_lost(const struct catalog *catalog, const struct member *member);
/* The nodes of the members that are not lost. */
uint64_t spread_holders(const struct catalog *catalog, const struct members *members);
/* How many of the replicas that the node has lost are not known to be back. */
uint32_t spread_count_unrefilled(const struct catalog *catalog, uint32_t node);
/* How many partitions have no majority of filled replicas without the one in the node's admitted data directory. */
uint32_t spread_count_dependent(const struct catalog *catalog, uint32_t node);
/* How many of the members, but for the one on `except`, are in that node's zone. */
unsigned spread_crowding(const struct roster *roster, const struct members *members, uint32_t except, uint32_t node);
/* No node is coming or going, and no replica is to be moved or rebuilt. */
bool spread_is_settled(const struct catalog *catalog);

/* Gives a new partition its replicas, and counts it. Within what the zones allow, it prefers the `live_nodes`, and
 * among those the ones that are not full. */
void spread_place(struct catalog *catalog, struct partition_placement *partition, uint64_t live_nodes,
                  uint64_t full_nodes);
/* The best node for a replica in place of the one on `from`, or in addition if that is 0. Returns 0 if there is none,
 * or if the zones call for a node that is not among the `live_nodes`. */
uint32_t spread_choose(const struct roster *roster, const struct tally *tally, const struct members *members,
                       uint32_t from, uint64_t live_nodes);
/* Spreads the catalog's own voters over the zones, changing as few as it can. */
void spread_voters(struct catalog *catalog);
