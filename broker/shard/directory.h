/* Makes the node's links follow the roster, so that the configuration's peers are only where it starts.
 *
 * A node that is new or was away cannot get the catalog from nodes that it does not know. So the roster is also sent,
 * by itself, to every peer that may lack it, and the newest one counts. In return a node tells its peers the zone that
 * its configuration names. It runs on the first shard. */
#pragma once

#include "broker/catalog/keeper.h"
#include "broker/shard/drain.h"

struct directory {
    struct peers *peers;
    struct keeper *keeper;
    struct drainer *drainer;
    bool removed;
    uint64_t version; /* of the roster in force */
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct timer review;
    struct examiner examiner;
};

/* Once the catalog is loaded. It winds the drainer down when this node has been removed. */
void directory_init(struct directory *directory, struct peers *peers, struct keeper *keeper, struct drainer *drainer);
void directory_free(struct directory *directory);
