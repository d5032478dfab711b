/* Empties a node of leaders and clients, on an operator's order or before it stops. It runs on the first shard, and
 * looks at the others while they are halted. A drain lasts until it is undone or the process ends. */
#pragma once

#include "broker/shard/broker.h"
#include "replication/peers.h"

struct drainer {
    struct shard *shards;
    struct peers *peers;
    struct broker_handler *handler;
    uint64_t timeout_ms, deadline_ms;
    bool stopping;
    bool was_empty; /* at the last look */
    struct drain_progress progress;
    struct timer look;
    struct peer_listener listener;
    struct examiner examiner;
};

void drainer_init(struct drainer *drainer, struct shard *shards, uint64_t timeout_ms, struct broker_handler *handler);
void drainer_free(struct drainer *drainer);
/* Drains, and then tells the handler. */
void drainer_wind_down(struct drainer *drainer);

/* Takes one shard's orders to the node that they are for. */
struct drain_orders {
    struct peers *peers;
    struct peer_listener listener;
    uint64_t last_number;
    LIST_HEAD(, sent_order) sent;
};

void drain_orders_init(struct drain_orders *orders, struct peers *peers);
void drain_orders_free(struct drain_orders *orders);
