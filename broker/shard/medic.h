/* One shard's part in keeping the node well. It reports damage and lack of room to `cluster status`, and carries out
 * the orders of a recovery. The first shard's also tells the cluster when the disk is nearly full, and proposes
 * successors for condemned replicas while it leads the catalog. */
#pragma once

#include "broker/catalog/keeper.h"
#include "broker/model/findings.h"

struct medic {
    struct host *host;
    struct keeper *keeper;
    struct peer_listener listener;
    struct examiner examiner;
    struct timer look_at_disk;
};

void medic_init(struct medic *medic, struct host *host, struct keeper *keeper);
void medic_free(struct medic *medic);
