/* How a shard reaches the other nodes: mutual TLS in the product, a faulty wire in the simulator.
 * Packets arrive whole, from the node that they claim, at any of a node's shards. They may be lost, and nothing relies
 * on their order. */
#pragma once

#include "base/bytes.h"

enum {
    NODES_MAX = 64, /* in a cluster; node ids run from 1 to this */
    PACKET_BYTES_MAX = 16 * 1024 * 1024,
};

enum link_event {
    LINK_UP,      /* packets can be sent now; earlier ones may have been lost */
    LINK_DOWN,    /* packets are dropped until LINK_UP */
    LINK_REFUSED, /* down, and a new connection was refused: the process is gone */
};

/* Set by the host. Never called from inside a call on the network. */
struct network_handler {
    void (*received)(struct network_handler *handler, uint32_t node, struct bytes packet);
    void (*link_changed)(struct network_handler *handler, uint32_t node, enum link_event event);
    /* A link whose queue was not empty has written some of it. */
    void (*writable)(struct network_handler *handler, uint32_t node);
};

struct network {
    struct network_handler *handler;
    /* Copies the packet, or drops it while the link is down. Called at STAGE_FLUSH at the latest. */
    void (*send)(struct network *network, uint32_t node, struct bytes packet);
    /* Bytes sent that the kernel has not taken yet. Senders of bulk data wait while this is high. */
    size_t (*queued_bytes)(struct network *network, uint32_t node);
};
