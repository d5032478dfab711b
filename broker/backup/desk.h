/* Runs the errands of protocol.h, through one shard's gateway and any node's vault. It keeps nothing between two
 * requests. */
#pragma once

#include "broker/backup/protocol.h"
#include "broker/gateway/call.h"
#include "replication/peers.h"

struct desk {
    struct gateway *gateway;
    struct peer_listener listener;
    struct running_errand *at_vaults; /* by ticket */
    uint64_t last_ticket;
};

struct desk_call {
    struct call call;
    struct bytes reply; /* borrowed during a successful `done` */
};

/* What it is running ends with the gateway. */
void desk_init(struct desk *desk, struct gateway *gateway);
/* The request opens the catalog, as each backup and restore does first, or changes it. */
bool desk_concerns_catalog(struct bytes request);
/* Fails only if the request is malformed or this node is out of touch. An errand's own failure is in the reply. */
void desk_serve(struct desk *desk, struct bytes request, struct desk_call *call);
