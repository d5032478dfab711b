/* The cluster's nodes: where each is, and how far it has come or gone. */
#pragma once

#include "base/error.h"
#include "replication/network.h"

/* In the order in which a node passes through them. The numbers are stored. */
enum node_state {
    NODE_UNKNOWN = 0,
    NODE_JOINING = 1,   /* added, and not heard from yet */
    NODE_MEMBER = 2,    /* the only state in which it is given replicas */
    NODE_LEAVING = 3,   /* its replicas are being moved away */
    NODE_DEPARTING = 4, /* it holds nothing, and has a moment to see its clients off */
    NODE_REMOVED = 5,
};

enum { ZONE_LENGTH_MAX = 63 };

struct roster_node {
    enum node_state state;
    char *address;       /* where it listens for its peers; NULL only if it is unknown */
    char *zone;          /* likewise. Empty for a node that shares its fate with no other */
    uint32_t replaces;   /* the node that leaves once this one has joined, or 0 */
    uint64_t removed_ms; /* when this id was last removed, or 0 */
};

/* Owns its texts. All zeros is empty. */
struct roster {
    uint64_t version; /* of the catalog, when it last changed */
    struct roster_node nodes[NODES_MAX + 1];
};

static inline bool node_is_listed(const struct roster_node *node)
{
    return node->state != NODE_UNKNOWN && node->state != NODE_REMOVED;
}

/* Sets of nodes are the bits of a number. */
static inline uint64_t node_bit(uint32_t node)
{
    CHECK(node >= 1 && node <= NODES_MAX);
    return UINT64_C(1) << (node - 1);
}

/* Copies the texts, which may be the node's own. */
void roster_describe(struct roster *roster, uint32_t node, struct bytes address, struct bytes zone);
void roster_free(struct roster *roster);
bool roster_share_zone(const struct roster *roster, uint32_t a, uint32_t b);
/* The set of those in that state. */
uint64_t roster_in_state(const struct roster *roster, enum node_state state);

void roster_write(struct buffer *buffer, const struct roster *roster);
/* Replaces what the roster held. The caller frees it, also if the reader has failed. */
void roster_read(struct reader *reader, struct roster *roster);

/* "joining", "member" and so on. */
const char *node_state_name(enum node_state state);
/* RB_INVALID says what is wrong with it. */
enum status zone_check(struct bytes zone, struct error *error);
