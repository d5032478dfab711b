/* The inside of a gateway, and how a shard makes one. Protocols include gateway.h instead. */
#pragma once

#include "base/metrics.h"
#include "broker/catalog/keeper.h"
#include "broker/gateway/channel.h"
#include "broker/gateway/guests.h"
#include "broker/gateway/injection.h"
#include "broker/gateway/pieces.h"
#include "broker/gateway/refresher.h"
#include "broker/quota/meters.h"

/* A call that waits for something other than a group's answer. */
struct waiter {
    struct call *call;
    uint64_t version; /* of the catalog */
    uint64_t deadline_ms;
    struct error *refusal;
    TAILQ_ENTRY(waiter) link;
};

TAILQ_HEAD(waiters, waiter);

/* An operation that outlasts the function that started it, and that the gateway frees if it stops first. */
struct job {
    struct gateway *gateway;
    struct call *caller; /* NULL once it has cancelled */
    void (*release)(struct job *job);
    LIST_ENTRY(job) link;
};

enum request_kind {
    REQUEST_SEND,
    REQUEST_SETTLE,
    REQUEST_TRANSACTION,
    REQUEST_CATALOG,
    REQUEST_OTHER,
    REQUEST_KIND_COUNT
};

/* For the metrics. The gateway's own housekeeping is left out. */
struct gateway_counts {
    struct histogram durations[REQUEST_KIND_COUNT];
    uint64_t failures[UINT8_MAX + 1]; /* by status, which is a byte in a result */
    uint64_t authentication_failures;
};

/* Takes those changes to the catalog that another cluster must make, or must have too. */
struct change_detour {
    /* False if it is for this one. The request stays the caller's. */
    bool (*take)(struct change_detour *detour, const struct request *request, struct call *call);
    /* Finishes when the other has the namespace as of that version of this catalog, or need not have. */
    void (*await_copy)(struct change_detour *detour, uint64_t namespace_id, uint64_t version, struct call *call);
};

struct gateway {
    struct scheduler *scheduler;
    struct peers *peers;
    struct keeper *keeper;
    struct change_detour *detour; /* may be NULL */
    uint64_t request_timeout_ms;
    size_t held_bytes;
    struct meters meters;

    struct channel *channels;
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct catalog_watchers watchers; /* this shard's */
    struct waiters refused, for_catalog;
    struct key_waits key_waits;
    struct task wake;
    struct timer poll;
    LIST_HEAD(, job) jobs;
    uint64_t channels_begun, receivers_opened, last_transaction;
    size_t partial_bytes;
    struct piece_line pieces;
    struct guests guests;
    struct injection injection;
    struct gateway_counts counts;
    struct nameless_audits {
        uint64_t second, count;
    } nameless_audits;
};

void gateway_init(struct gateway *gateway, struct peers *peers, struct keeper *keeper, uint64_t request_timeout_ms,
                  size_t held_bytes_max, uint64_t messaging_units);
void gateway_free(struct gateway *gateway);

void job_start(struct job *job, struct gateway *gateway, struct call *caller, void (*release)(struct job *job));
/* Finishes the caller's call, then releases the job. */
void job_finish(struct job *job, const struct error *failure);

/* Finishes the call later in this turn, with the refusal or, if that is NULL, successfully. */
void gateway_refuse(struct gateway *gateway, struct call *call, const struct error *refusal);
/* Finishes when this node and every one that it reaches have that version of the catalog. */
void gateway_await_version(struct gateway *gateway, uint64_t version, struct call *call);
/* For a channel whose meter is gated: has the request enqueued or refused, now or later. */
void admission_submit(struct channel *channel, struct request *request, uint64_t carried_ns);

void gateway_entity_gone(struct error *error);
/* Settles one lock on the gateway's own account. */
void gateway_dispose(struct channel *channel, uint32_t queue, enum settlement settlement, struct lock_token token);

/* A send, or with `schedule` one that tells its numbers, as a transaction of its own. */
void transaction_send_batch(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                            size_t count, struct schedule_call *schedule, struct call *call);
struct change_call {
    struct call call;
    uint64_t version; /* of the catalog, set once the change is committed */
};

/* Makes a change that another cluster's gateway has written. Takes the request over. */
void manage_submit(struct gateway *gateway, struct request *request, struct change_call *call);
/* As bits. */
uint64_t manage_full_nodes(const struct gateway *gateway);
/* Ends the creation of an entity: the nodes that are live, and those that are full. */
void manage_put_node_states(struct gateway *gateway, struct buffer *operation);
/* Both fail with RB_CONFLICT unless the entity or subscription has that version, or that is 0. */
void manage_delete_if(struct gateway *gateway, struct address address, uint64_t version, struct call *call);
void manage_seal_if(struct gateway *gateway, struct address address, uint64_t version, enum seal seal,
                    struct call *call);
/* A delivery for a receiver that has closed. */
void receiver_give_back(struct channel *channel, struct reader *content);
