/* The network between the simulated nodes. Left alone, it delivers every packet in order within a millisecond. */
#pragma once

#include "replication/network.h"
#include "tests/simulator/process.h"

enum { WORLD_NODES_MAX = 7, WORLD_SHARDS_MAX = 3 };

struct wire_plug {
    struct network network;
    struct wire_port *port;
};

struct wire_port {
    struct wire_plug plugs[WORLD_SHARDS_MAX]; /* by shard */
    struct wire *wire;
    struct process *process;
    uint64_t removed_ms[WORLD_NODES_MAX + 1]; /* as it was told of each peer */
    bool trusts_abroad;
};

/* One direction. */
struct wire_link {
    bool cut; /* drops packets without a word */
    uint64_t congested_until_ms, last_arrival_ms;
    uint64_t newest_boot; /* of the sender, among the packets that have arrived */
};

struct wire {
    struct timeline *timeline;
    unsigned loss_percent, duplicate_percent;
    unsigned late_percent; /* these are overtaken */
    uint64_t delay_ms_max, late_ms_max;
    /* Returns true for a packet that is to be lost. May be NULL. */
    bool (*intercept)(void *context, uint32_t from, uint32_t to, struct bytes packet);
    void *intercept_context;

    uint64_t certified_ms[WORLD_NODES_MAX + 1]; /* when each node's certificate was issued */
    uint64_t clear_ms;                          /* when the last congestion ends */
    /* To another region, which is partner 1. Loss, duplicates and late packets are as they are here. */
    struct wire *abroad;
    bool is_cut_off;
    uint64_t distance_ms;
    uint64_t far_bytes_per_ms; /* of each link; 0 for no limit */
    struct wire_link far_links[WORLD_NODES_MAX + 1][WORLD_NODES_MAX + 1];
    struct wire_port ports[WORLD_NODES_MAX + 1];
    struct wire_link links[WORLD_NODES_MAX + 1][WORLD_NODES_MAX + 1];
};

void wire_init(struct wire *wire, struct timeline *timeline);
struct wire_port *wire_attach(struct wire *wire, struct process *process);
/* Tells both ends of each link that is whole, once the node's networks have handlers. */
void wire_connect(struct wire *wire, uint32_t node);
/* With `refuses`, its peers soon learn that the process is gone. Without, it only falls silent. */
void wire_detach(struct wire *wire, uint32_t node, bool refuses);

void wire_cut(struct wire *wire, uint32_t from, uint32_t to);
/* Holds the link's packets back for that long, and tells the sender that its queue is full. */
void wire_congest(struct wire *wire, uint32_t from, uint32_t to, uint64_t duration_ms);
/* Joins what was cut. Some links come back as new connections, and others as if nothing had happened. */
void wire_mend(struct wire *wire);
