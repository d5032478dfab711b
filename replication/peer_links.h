/* The product's network: one connection to each peer, always with mutual TLS 1.3.
 * A node proves who it is with a certificate that the cluster's CA signed and that names its `peer_identity`. */
#pragma once

#include "base/endpoint.h"
#include "base/loop.h"
#include "base/tls.h"
#include "replication/network.h"

struct peer_address {
    uint32_t node;
    struct endpoint endpoint;
};

/* Everything is copied. */
struct peer_links_options {
    const char *cluster;
    uint32_t node;
    struct endpoint listen;
    const struct peer_address *peers; /* this node's own entry is skipped */
    size_t peer_count;
    struct tls_files tls;
};

enum {
    PEER_SILENCE_MS_MAX = 3000,               /* then the link is replaced, so the host must send heartbeats */
    PEER_QUEUED_BYTES_MAX = 64 * 1024 * 1024, /* likewise */
};

/* The URI "raftbus://CLUSTER/node/ID", for the caller to free. */
char *peer_identity(const char *cluster, uint32_t node);

/* The network's handler must be set before the loop turns. */
enum status peer_links_open(struct loop *loop, const struct peer_links_options *options, struct network **network,
                            struct error *error);
/* From here on the handler is not called and packets are dropped. Turns the loop: not for use inside a callback. */
void peer_links_stop(struct network *network);
/* Only after `peer_links_stop`. */
void peer_links_free(struct network *network);
