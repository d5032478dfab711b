/* Who this node is, and how it comes to belong to a cluster.
 *
 * An empty data directory proves nothing, so a node that finds one only draws an incarnation and waits. Founding is an
 * operator's act, which names the incarnations of that moment. Later ones are admitted by the catalog, with new
 * replicas. Either way the node learns of it from a welcome, which any member sends until it is taken up.
 * It runs on the first shard. */
#pragma once

#include "broker/catalog/keeper.h"

struct membership {
    struct host *host;
    struct keeper *keeper;
    uint64_t incarnation;
    struct write_request identity_write, retirement_write;
    struct broker_handler *handler; /* set by the owner; told if the data directory has been replaced */
    struct peer_listener listener;
    struct timer review;
};

/* Checks the storage's identity, or gives it one. Comes before anything else is read from it. */
enum status membership_open(struct membership *membership, struct host *host, struct keeper *keeper,
                            const char *cluster, struct error *error);
/* Starts the catalog, if this node has one, once the host is loaded. */
enum status membership_resume(struct membership *membership, struct error *error);
void membership_free(struct membership *membership);

/* These two are for any shard, with its peers. */
enum status membership_found(struct peers *peers, struct error *error);
bool membership_is_admitted(const struct keeper *keeper, const struct peers *peers, uint32_t node);
