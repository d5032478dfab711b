/* Keeps views of one shard's replicas while they are being exported, and reads from them for whoever asks. A view
 * outlasts elections, and even its replica, but not its process. Those of one backup share a lease.
 *
 *     order    kind: 1 | backup: 8 | the asking shard: 1 | ticket: 8 | group | content
 *     answer   ticket: 8 | status: 1 | content, or the error's text */
#pragma once

#include "broker/backup/protocol.h"
#include "replication/host.h"

enum vault_order {
    /* sized key | number. Answers once it has a view in which that record starts with at least that number. */
    VAULT_OPEN = 1,
    VAULT_READ = 2, /* like ERRAND_READ */
    /* These two are for every slot, and get no answer. */
    VAULT_KEEP = 3,
    VAULT_DROP = 4,
};

struct vault {
    struct host *host;
    struct peer_listener listener;
    LIST_HEAD(, shelf) shelves;
};

void vault_init(struct vault *vault, struct host *host);
/* A view that is being read is closed when that ends. */
void vault_free(struct vault *vault);
