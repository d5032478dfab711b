/* The other nodes as one shard sees them: who is there, what time they make it, and one packet to each per turn.
 * Every packet is a heartbeat, so groups need none of their own while they sleep.
 *
 *     packet    version: 1 | boot: 8 | incarnation: 8 | founding: 8 | wall clock: 8 | catalog version: 8 |
 *               drain changes: 8 | full changes: 8 | release: 3 | oldest version: 1 | newest version: 1 | parcel...
 *     parcel    type: 1 | slot: 1 | size: 4 | content
 *
 * The header is the same in every version, so that any two releases can tell whether they fit. Its `version` is the one
 * in force on the sender, in which the parcels are written.
 *
 * A packet may arrive at any shard of a node, which passes the parcels for other slots on, under the same header.
 *
 * Foreign nodes are peers too, but count towards no majority and no clock, and only PARCEL_ABROAD is taken from them.
 */
#pragma once

#include <stdatomic.h>

#include "base/release.h"
#include "base/scheduler.h"
#include "replication/network.h"
#include "replication/slots.h"

enum { PACKET_HEADER_BYTES = 1 + 7 * 8 + sizeof(struct release) };

/* The numbers are on the wire. */
enum parcel_type {
    PARCEL_RAFT = 1,
    PARCEL_SNAPSHOT_CHUNK = 2,
    PARCEL_SNAPSHOT_ANSWER = 3,
    PARCEL_BEAT = 4,   /* empty: takes a header to every shard */
    PARCEL_LINKED = 5, /* empty: one of the sender's links is new, so earlier parcels may have been lost */
    PARCEL_REPAIR = 9,
    PARCEL_RETIRED = 10,   /* incarnation: 8, to a node that runs on a data directory which was replaced */
    PARCEL_DISMISSED = 14, /* empty, and from this node itself: a peer says that it was removed */
    PARCEL_ROSTER = 15,    /* the only one that is taken from a node which is not known here */
    /* The broker's, which this part only carries. */
    PARCEL_TO_LEADER = 16,
    PARCEL_TO_GATEWAY = 17,
    PARCEL_WELCOME = 18,
    PARCEL_SURVEY = 19,
    PARCEL_SURVEY_ANSWER = 20,
    PARCEL_DRAIN = 21,
    PARCEL_DRAIN_ANSWER = 22,
    PARCEL_ZONE = 26,
    PARCEL_MOVES = 27,
    PARCEL_VAULT = 28,
    PARCEL_VAULT_ANSWER = 29,
    PARCEL_PIPE = 30,
    PARCEL_PRESENCE = 31,
    PARCEL_USAGE = 37,
    PARCEL_RENEWAL = 40,
    PARCEL_RECOVERY = 41,
    PARCEL_INQUEST = 42,
    PARCEL_INQUEST_ANSWER = 43,
    PARCEL_ADMISSION = 44,
    PARCEL_ABROAD = 56, /* holds one of another type: see broker/machine/passport.h */
    PARCEL_SHIPMENT = 57,
    PARCEL_RECEIPT = 58,
    PARCEL_CAUSE = 59,
    PARCEL_TIDINGS = 60,
    PARCEL_ENVOY = 61,
    PARCEL_ROLL_CALL = 62,
    PARCEL_REPORT = 63,
    PARCEL_PETITION = 64,
    PARCEL_TYPE_COUNT = 72,
};

enum peer_event {
    PEER_LOST,     /* silent, refusing connections, or restarted */
    PEER_BACK,     /* heard again, or newly connected: it may have missed anything */
    PEER_NEWS,     /* its incarnation, founding, version, catalog version or draining changed */
    PEER_WRITABLE, /* no longer congested */
};

/* Embedded in whoever takes parcels of some types, or wants the events. Either callback may be NULL. */
struct peer_listener {
    void (*parcel)(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content);
    void (*event)(struct peer_listener *listener, uint32_t node, enum peer_event event);
    bool looks_abroad; /* it wants the events of foreign nodes too */
    STAILQ_ENTRY(peer_listener) link;
};

/* This node has an entry too, which is always alive. */
struct peer {
    bool configured, joining, alive;
    uint64_t boot; /* drawn at each start, with 0 for its lowest byte; 0 if it was never heard */
    uint64_t previous_boot;
    uint64_t incarnation;
    uint64_t founding; /* tells clusters apart that share a configuration; 0 before it belongs to one */
    uint64_t catalog_version;
    uint64_t drain_changes; /* how often it has begun or ceased to drain in this boot */
    uint64_t full_changes;  /* likewise, to be short of room on its disk */
    struct release release;
    uint8_t version; /* of the cluster, as it has it on disk; 0 before it belongs to one */

    int64_t clock_offset_ms; /* its wall clock less our monotonic one; remembered while it is away */
    unsigned silent_beats;
    bool refused, congested, due;
    struct buffer packet;
    size_t parcel_start;
};

/* What the shards of a node share. */
struct switchboard {
    struct crew *crew;
    struct peers *shards[CREW_MAX];
    const struct buffer
        *retired; /* (incarnation: 8)... whose packets are dropped; changes only in a halt. May be NULL */
    atomic_uint_fast64_t past_ms; /* about the latest time in any log */
};

struct peers {
    struct switchboard *switchboard;
    uint8_t shard;
    atomic_size_t passed_bytes; /* on their way here from other shards */
    struct scheduler *scheduler;
    struct network *network;
    struct network_handler handler;
    uint32_t self, highest;
    uint32_t highest_foreign;
    struct peer nodes[PEERS_MAX + 1];
    uint64_t absent_since_ms[PARTNERS_MAX + 1]; /* NEVER while a majority of that partner's nodes is alive */
    struct peer_listener *by_type[PARCEL_TYPE_COUNT];
    STAILQ_HEAD(, peer_listener) listeners;
    struct timer beat;
    struct task flush, loop_back;
};

struct peers_options {
    struct switchboard *switchboard;
    uint8_t shard; /* they are made in order */
    struct scheduler *scheduler;
    struct network *network;
    uint32_t node;
    const uint32_t *nodes;
    size_t node_count;
};

void peers_init(struct peers *peers, const struct peers_options *options);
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
    return node <= PEERS_MAX && peers->nodes[node].alive;
}

/* The next live node of that partner, or for partner 0 of this cluster. Pass 0 for the first; 0 is the end. */
uint32_t peers_next_alive(const struct peers *peers, uint32_t partner, uint32_t after);
/* For how long no majority of that partner's nodes has been in reach; 0 if one is. */
uint64_t peers_absent_ms(const struct peers *peers, uint32_t partner);

/* It is about to stop, or an operator has emptied it: it must be given no leadership. */
static inline bool peers_is_draining(const struct peers *peers, uint32_t node)
{
    return peers->nodes[node].drain_changes % 2 == 1;
}

/* Its disk is short of room. */
static inline bool peers_is_full(const struct peers *peers, uint32_t node)
{
    return peers->nodes[node].alive && peers->nodes[node].full_changes % 2 == 1;
}

static inline bool peers_has_slot(const struct peers *peers, uint8_t slot)
{
    return slot_shard(slot, peers->switchboard->crew) == peers->shard;
}

/* Write the parcel's content to the buffer, then end it. A parcel to this shard arrives later in the same turn. */
struct buffer *parcel_begin(struct peers *peers, uint32_t node, uint8_t slot, enum parcel_type type);
void parcel_end(struct peers *peers, uint32_t node);
/* Delivers what a foreign node has sent inside a PARCEL_ABROAD, once it is checked, on the shard that has the slot. */
void peers_admit(struct peers *peers, uint32_t node, uint8_t slot, enum parcel_type type, struct bytes content);
/* On the first shard: tells the other shards and every peer of a change to this node's entry. */
void peers_announce(struct peers *peers);
/* On the first shard: from now on every shard treats that other node so. */
void peers_list(struct peers *peers, uint32_t node, const struct peer_listing *listing);
/* On the first shard: see `trust` in network.h. */
void peers_trust(struct peers *peers, uint32_t partner, const char *cluster, struct bytes authorities);
/* While true, hold bulk data back; PEER_WRITABLE follows. */
bool peers_is_congested(struct peers *peers, uint32_t node);
/* A shard's own boot is its node's, with the shard's number for the lowest byte. These take either kind. */
static inline uint8_t boot_shard(uint64_t boot)
{
    return (uint8_t)boot;
}

/* The live node that is in this boot, or 0. */
uint32_t peers_find_boot(const struct peers *peers, uint64_t boot);
/* That process is known to be gone, not merely silent. */
bool peers_boot_is_over(const struct peers *peers, uint64_t boot);
bool incarnations_include(const struct buffer *incarnations, uint64_t incarnation);
bool peers_have_majority(const struct peers *peers);

/* The median of the nodes' wall clocks, which one wrong clock cannot move. Between two middle clocks it takes the
 * earlier, unless that is behind a time that is known to have passed, and further from it than the later. */
uint64_t peers_time_ms(struct peers *peers);
void peers_note_past(struct peers *peers, uint64_t time_ms);
