/* The other nodes as this one sees them: who is there, what time they make it, and one packet to each per turn.
 * Every packet is a heartbeat, so groups need none of their own while they sleep.
 *
 *     packet    version: 1 | boot: 8 | incarnation: 8 | founding: 8 | wall clock: 8 | catalog version: 8 | parcel...
 *     parcel    type: 1 | size: 4 | content */
#pragma once

#include "base/scheduler.h"
#include "replication/network.h"

/* The numbers are on the wire. */
enum parcel_type {
    PARCEL_RAFT = 1,
    PARCEL_SNAPSHOT_CHUNK = 2,
    PARCEL_SNAPSHOT_ANSWER = 3,
    /* The broker's, which this part only carries. */
    PARCEL_TO_LEADER = 16,
    PARCEL_TO_GATEWAY = 17,
    PARCEL_WELCOME = 18,
    PARCEL_SURVEY = 19,
    PARCEL_SURVEY_ANSWER = 20,
    PARCEL_TYPE_COUNT = 32,
};

enum peer_event {
    PEER_LOST,     /* silent, refusing connections, or restarted */
    PEER_BACK,     /* heard again, or newly connected: it may have missed anything */
    PEER_NEWS,     /* its incarnation, founding or catalog version changed */
    PEER_WRITABLE, /* no longer congested */
};

/* Embedded in whoever takes parcels of some types, or wants the events. Either callback may be NULL. */
struct peer_listener {
    void (*parcel)(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content);
    void (*event)(struct peer_listener *listener, uint32_t node, enum peer_event event);
    STAILQ_ENTRY(peer_listener) link;
};

/* This node has an entry too, which is always alive. */
struct peer {
    bool configured, alive;
    uint64_t boot; /* drawn at each start; 0 if it was never heard */
    uint64_t previous_boot;
    uint64_t incarnation;
    uint64_t founding; /* tells clusters apart that share a configuration; 0 before it belongs to one */
    uint64_t catalog_version;

    int64_t clock_offset_ms; /* its wall clock less our monotonic one; remembered while it is away */
    unsigned silent_beats;
    bool refused, congested, due;
    struct buffer packet;
    size_t parcel_start;
};

struct peers {
    struct scheduler *scheduler;
    struct network *network;
    struct network_handler handler;
    uint32_t self, highest;
    struct peer nodes[NODES_MAX + 1];
    struct peer_listener *by_type[PARCEL_TYPE_COUNT];
    STAILQ_HEAD(, peer_listener) listeners;
    struct timer beat;
    struct task flush, loop_back;
};

void peers_init(struct peers *peers, struct scheduler *scheduler, struct network *network, uint32_t self,
                const uint32_t *nodes, size_t node_count);
/* Nothing is delivered after this. */
void peers_stop(struct peers *peers);
void peers_free(struct peers *peers);

/* Listeners last as long as the peers do. */
void peers_listen(struct peers *peers, struct peer_listener *listener);
void peers_route(struct peers *peers, enum parcel_type type, struct peer_listener *listener);

static inline struct peer *peers_self(struct peers *peers)
{
    return &peers->nodes[peers->self];
}

static inline bool peers_is_alive(const struct peers *peers, uint32_t node)
{
    return node <= NODES_MAX && peers->nodes[node].alive;
}

/* Write the parcel's content to the buffer, then end it. A parcel to this node arrives later in the same turn. */
struct buffer *parcel_begin(struct peers *peers, uint32_t node, enum parcel_type type);
void parcel_end(struct peers *peers, uint32_t node);
/* Tells every peer now of a change to this node's entry. */
void peers_announce(struct peers *peers);

/* While true, hold bulk data back; PEER_WRITABLE follows. */
bool peers_is_congested(struct peers *peers, uint32_t node);
/* The live node that is in this boot, or 0. */
uint32_t peers_find_boot(const struct peers *peers, uint64_t boot);
/* That process is known to be gone, not merely silent. */
bool peers_boot_is_over(const struct peers *peers, uint64_t boot);
bool peers_have_majority(const struct peers *peers);

/* The median of the nodes' wall clocks, which one wrong clock cannot move. Between two middle clocks it takes the
 * earlier, unless that is behind `past_ms`, a time known to have passed. */
uint64_t peers_time_ms(struct peers *peers, uint64_t past_ms);
