/* What every protocol asks of the broker. The gateway reaches a partition the same way wherever its leader is, and
 * holds and resends requests through an election. Requests to one partition happen once, in the order of the calls,
 * and finish in that order, unless one is refused here or times out. The caller has checked the client's rights. */
#pragma once

#include "base/scheduler.h"
#include "broker/catalog/catalog.h"
#include "broker/gateway/call.h"
#include "broker/model/message.h"

struct gateway;

struct scheduler *gateway_scheduler(struct gateway *gateway);
struct catalog *gateway_catalog(struct gateway *gateway);
/* Unix time as the cluster agrees on it. Use it, not the wall clock, to judge a token's expiry. */
uint64_t gateway_time_ms(struct gateway *gateway);

/* False while this node may have missed a change to the catalog, as after a restart. Then a name or key that is not
 * found may exist all the same: wait with `gateway_await_catalog`, and look again before refusing. */
bool gateway_catalog_is_current(struct gateway *gateway);
/* Fails with RB_TIMEOUT if the node stays cut off. */
void gateway_await_catalog(struct gateway *gateway, struct call *call);

/* Turns "NAME" or "NAME/$DeadLetterQueue", in any case, into an address. RB_NOT_FOUND has Azure's text. */
enum status gateway_resolve(struct gateway *gateway, uint64_t namespace_id, struct bytes path, struct address *address,
                            struct error *error);

/* Back-pressure. While the requests that the node holds exceed its budget, take no more messages from clients: give
 * no credit, and stop reading from a client that sends all the same. */
bool gateway_has_room(struct gateway *gateway);
/* Finishes, never with a failure, when there is room. Waiters are woken in order. */
void gateway_await_room(struct gateway *gateway, struct call *call);

/* Stores all the messages or none. */
void gateway_send(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                  size_t count, struct call *call);

/* Settles all the locks or, with RB_LOCK_LOST, none. A token works through any node, but only with the address that
 * it was given at. `call` may be NULL. */
void gateway_settle(struct gateway *gateway, struct address address, enum settlement settlement,
                    const struct lock_token *tokens, size_t count, struct bytes amendments, struct call *call);

struct renew_call {
    struct call call;
    uint64_t locked_until_ms; /* set on success, for all the tokens */
};

void gateway_renew(struct gateway *gateway, struct address address, const struct lock_token *tokens, size_t count,
                   struct renew_call *call);

struct peek_call {
    struct call call;
    /* Called for each message in order, before `done`. If the call then fails, discard them. */
    void (*found)(struct peek_call *call, const struct outgoing_message *message);
};

/* Finds up to `count` messages from `sequence` upwards. It may find fewer, but none only if there is none. */
void gateway_peek(struct gateway *gateway, struct address address, uint64_t sequence, uint32_t count,
                  struct peek_call *call);
