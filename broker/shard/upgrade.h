/* Keeps this node at the cluster's version. It learns of a higher one from the catalog or from a peer, and records it
 * on disk before it acts on it, so that an older release never opens data that it cannot read. A node whose release
 * does not speak the version gives up. It runs on the first shard. */
#pragma once

#include "broker/catalog/keeper.h"
#include "broker/shard/broker.h"

struct upgrader {
    struct host *host;
    struct keeper *keeper;
    struct broker_handler *handler;
    uint8_t recording; /* the version that is on its way to the disk, or 0 */
    struct write_request write;
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct examiner examiner;
};

void upgrader_init(struct upgrader *upgrader, struct shard *first, struct keeper *keeper,
                   struct broker_handler *handler);
/* Comes before anything else is read from the storage. RB_UNSUPPORTED if this release cannot use it. */
enum status upgrader_load(struct upgrader *upgrader, struct error *error);
void upgrader_free(struct upgrader *upgrader);
