/* The inside of a gateway, and how a shard makes one. Protocols include gateway.h instead. */
#pragma once

#include "broker/catalog/keeper.h"
#include "broker/gateway/channel.h"

/* A call that waits for something other than a group's answer. */
struct waiter {
    struct call *call;
    uint64_t version; /* of the catalog */
    uint64_t deadline_ms;
    struct error *refusal;
    TAILQ_ENTRY(waiter) link;
};

TAILQ_HEAD(waiters, waiter);

struct gateway {
    struct scheduler *scheduler;
    struct peers *peers;
    struct keeper *keeper;
    uint64_t request_timeout_ms;
    size_t held_bytes, held_bytes_max;

    struct channel *channels;
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct waiters refused, for_room, for_catalog;
    struct task wake;
    struct timer poll;
    LIST_HEAD(, change_in_progress) changes;
};

void gateway_init(struct gateway *gateway, struct peers *peers, struct keeper *keeper, uint64_t request_timeout_ms,
                  size_t held_bytes_max);
void gateway_free(struct gateway *gateway);

/* Fails the call later in this turn. */
void gateway_refuse(struct gateway *gateway, struct call *call, const struct error *refusal);
/* Finishes when this node and every one that it reaches have that version of the catalog. */
void gateway_await_version(struct gateway *gateway, uint64_t version, struct call *call);
void gateway_release_bytes(struct gateway *gateway, size_t bytes);

/* The channel to the entity's partition, or NULL with RB_NOT_FOUND. */
struct channel *gateway_channel(struct gateway *gateway, uint64_t entity, struct error *error);
void gateway_entity_gone(struct error *error);
/* Settles one lock on the gateway's own account. */
void gateway_dispose(struct channel *channel, uint32_t queue, enum settlement settlement, struct lock_token token);

void manage_free(struct gateway *gateway);
/* A delivery for a receiver that has closed. */
void receiver_give_back(struct channel *channel, struct reader *content);
