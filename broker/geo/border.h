/* One shard's dealings with the other regions. Its customs check each parcel from abroad against the catalog, so a
 * partner reaches only the namespaces that are paired with it. It keeps what it has heard of each pairing, and the twin
 * (twin.h) of each paired partition that the shard leads. */
#pragma once

#include "broker/gateway/core.h"
#include "broker/geo/tidings.h"

/* Tells the world outside that a namespace has been promoted here. */
struct herald {
    void (*announce)(struct herald *herald, const char *namespace_name, bool was_forced, struct call *call);
};

struct border {
    char *cluster;         /* this one's id */
    struct herald *herald; /* for the node to set on its first shard; may be NULL */
    struct host *host;
    struct gateway *gateway;
    const struct catalog *catalog;
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct buffer cleared; /* the parcel that is passing the customs */
    struct tidings *tidings;
    struct task *on_tidings; /* queued when some come; may be NULL */
    /* Runs for a moment after the start, in which a primary waits to hear whether it still is one. */
    struct timer first_asking;
    struct twin *twins;       /* by group */
    uint64_t in_flight_bytes; /* shipped, and not applied over there yet */
    size_t copy_count;
    TAILQ_HEAD(, shipper) awaiting_copy;
    LIST_HEAD(, inquiry) inquiries;
    struct change_detour detour;
    LIST_HEAD(, petition) petitions;
};

void border_init(struct border *border, struct host *host, struct gateway *gateway, const char *cluster);
/* After the partitions and the gateway have stopped. */
void border_free(struct border *border);
/* NULL if nothing has been heard since this node started. */
const struct tidings *border_tidings(const struct border *border, const struct pairing *pairing);
/* So the catalog says, and the other side has not said otherwise, although it has had the time. */
bool border_is_primary(const struct border *border, const struct pairing *pairing);
