/* A client of a simulated node. Each `start_*` begins an operation, which the caller may await or be told of. */
#pragma once

#include "broker/gateway/manage.h"
#include "broker/gateway/receiver.h"
#include "broker/gateway/tools.h"
#include "tests/simulator/world.h"

/* Copies of messages. All zeros is empty. */
struct messages {
    struct outgoing_message *list;
    size_t count;
};

void messages_add(struct messages *messages, const struct outgoing_message *message);
void messages_free(struct messages *messages);

/* Any call on a gateway. One whose node crashes is cancelled, and stays RB_TIMEOUT. */
struct operation {
    union {
        struct call call;
        struct renew_call renew;
        struct peek_call peek;
        struct inspect_call inspect;
        struct schedule_call schedule;
        struct count_call count;
        struct state_call state;
        struct sweeps_call sweeps;
    };
    struct error outcome;
    struct messages peeked; /* for the caller to free */
    struct world *world;    /* these two only while it peeks or fetches */
    uint32_t node;
    void (*finished)(struct operation *operation); /* may be NULL, and may free the operation */
};

/* Readies a zeroed or finished operation:   gateway_x(world_gateway(world, node), ..., operation_call(&operation)) */
struct call *operation_call(struct operation *operation);
/* Runs the world until it is over. Never finishing is a violation. */
enum status operation_await(struct world *world, struct operation *operation);

void start_create_queue(struct world *world, uint32_t node, const char *name, const struct settings *settings,
                        struct operation *operation);
void start_delete(struct world *world, uint32_t node, uint64_t entity, struct operation *operation);
void start_inspect(struct world *world, uint32_t node, uint64_t entity, struct operation *operation);
void start_send(struct world *world, uint32_t node, uint64_t entity, const struct bytes *bodies, size_t count,
                struct operation *operation);
void start_settle(struct world *world, uint32_t node, struct address address, enum settlement settlement,
                  struct lock_token token, struct operation *operation);
void start_renew(struct world *world, uint32_t node, struct address address, struct lock_token token,
                 struct operation *operation);
void start_peek(struct world *world, uint32_t node, struct address address, uint64_t sequence, uint32_t count,
                struct operation *operation);

/* A deferred message. */
void start_fetch(struct world *world, uint32_t node, struct address address, enum receive_mode mode,
                 const uint64_t *sequences, size_t count, struct operation *operation);

static inline struct address main_queue(uint64_t entity)
{
    return (struct address){.entity = entity, .subqueue = SUBQUEUE_MAIN};
}

static inline struct address dead_letters(uint64_t entity)
{
    return (struct address){.entity = entity, .subqueue = SUBQUEUE_DEAD_LETTER};
}

/* As that node's catalog has it, or 0. */
uint64_t client_find(struct world *world, uint32_t node, const char *name);

/* These wait. `client_open_cluster` founds the cluster and makes the namespace in which the others work. */
bool client_open_cluster(struct world *world);
/* Returns its id, or 0. `settings` may be NULL. */
uint64_t client_create_queue(struct world *world, uint32_t node, const char *name, const struct settings *settings);
/* Through node 1. The address is all zeros after a failure. `settings` and `rule` may be NULL. */
struct address client_create(struct world *world, enum entity_kind kind, const char *name,
                             const struct settings *settings);
struct address client_subscribe(struct world *world, uint64_t topic, const char *name, const struct settings *settings,
                                const struct rule *rule);
enum status client_send(struct world *world, uint32_t node, uint64_t entity, const char *text);
enum status client_settle(struct world *world, uint32_t node, struct address address, enum settlement settlement,
                          struct lock_token token);
/* A failure is a violation. `client_browse` peeks at all there is. */
struct entity_counts client_counts(struct world *world, uint32_t node, uint64_t entity);
struct entity_counts client_counts_at(struct world *world, uint32_t node, struct address address);
struct messages client_browse(struct world *world, uint32_t node, struct address address);

/* A receiver that keeps what it is given. It closes itself when its node crashes. */
struct inbox {
    struct world *world;
    uint32_t node;
    struct receiver *receiver; /* NULL once closed; use it through `inbox_receiver` */
    struct messages taken;
    bool stalled;             /* it declines deliveries */
    unsigned drains;          /* that were answered */
    uint64_t locked_until_ms; /* of its session, once it has one */
    struct error failure;
    /* If set, this is offered the messages instead, and may close the inbox. */
    bool (*offered)(struct inbox *inbox, const struct outgoing_message *message);
    /* If set, this is told of a drain's answer, and may close the inbox. */
    void (*drained)(struct inbox *inbox);

    struct receiver_handler handler;
    struct world_watcher watcher;
};

/* For a receiver of another kind: pass the handler to its opening, and put the result in `receiver`. */
struct receiver_handler *inbox_init(struct inbox *inbox, struct world *world, uint32_t node);
void inbox_open(struct inbox *inbox, struct world *world, uint32_t node, struct address address, enum receive_mode mode,
                uint32_t credit);
void inbox_open_selecting(struct inbox *inbox, struct world *world, uint32_t node, struct address address,
                          const char *selector, uint32_t credit);
/* For NULL, the next session that has messages. */
void inbox_open_session(struct inbox *inbox, struct world *world, uint32_t node, struct address address,
                        enum receive_mode mode, const char *session, uint32_t credit);
/* A state, if there is one, comes as the body of a peeked message. */
void start_get_state(struct inbox *inbox, struct operation *operation);
/* Also wakes its node. */
struct receiver *inbox_receiver(struct inbox *inbox);
/* Waits until it has taken that many in all. */
bool inbox_await(struct inbox *inbox, size_t count, uint64_t duration_ms);
/* Frees what it has taken. Closing twice does no harm. */
void inbox_close(struct inbox *inbox);
