/* What every protocol asks of the broker. The gateway reaches a partition the same way wherever its leader is, and
 * holds and resends requests through an election. Requests to one partition happen once, in the order of the calls,
 * and finish in that order, unless one is refused here or times out, or it is a receiver's and passes sends that wait
 * for their namespace's share (admission.h). The caller has checked the client's rights. */
#pragma once

#include "base/scheduler.h"
#include "broker/catalog/catalog.h"
#include "broker/gateway/call.h"
#include "broker/model/message.h"

struct gateway;

struct scheduler *gateway_scheduler(struct gateway *gateway);
struct catalog *gateway_catalog(struct gateway *gateway);
/* Until `catalog_unwatch`. */
void gateway_watch_catalog(struct gateway *gateway, struct catalog_watcher *watcher);
/* Unix time as the cluster agrees on it. Use it, not the wall clock, to judge a token's expiry. */
uint64_t gateway_time_ms(struct gateway *gateway);

/* False while this node may have missed a change to the catalog, as after a restart. Then a name or key that is not
 * found may exist all the same: wait with `gateway_await_catalog`, and look again before refusing. */
bool gateway_catalog_is_current(struct gateway *gateway);
/* Fails with RB_TIMEOUT if the node stays cut off. */
void gateway_await_catalog(struct gateway *gateway, struct call *call);

/* Turns "NAME" or "TOPIC/Subscriptions/NAME", with "/$DeadLetterQueue" or "/$Transfer/$DeadLetterQueue" or neither, in
 * any case, into an address. RB_NOT_FOUND has Azure's text. */
enum status gateway_resolve(struct gateway *gateway, uint64_t namespace_id, struct bytes path, struct address *address,
                            struct error *error);

/* Where the protocols count the incomplete messages of all clients whose namespace is not known yet. */
size_t *gateway_partial_bytes(struct gateway *gateway);

/* Whether the address can be used so, as the catalog stands: for refusing a link at once, and for ending one after a
 * change. RB_NOT_FOUND, RB_DISABLED or RB_NOT_ALLOWED. The operations below check again for themselves. */
enum status gateway_check_use(struct gateway *gateway, struct address address, enum use use, struct error *error);

/* The same for a send, which may go `via` another entity. Then a disabled destination is no obstacle: what it refuses
 * goes to a transfer dead-letter queue. */
enum status gateway_check_send(struct gateway *gateway, struct address address, const struct address *via,
                               struct error *error);
/* RB_QUOTA if a node with one of the entity's replicas is short of room. A send checks this by itself. */
enum status gateway_check_disks(struct gateway *gateway, struct address address, struct error *error);

/* Likewise, or if the namespace is full. */
enum status gateway_check_storage(struct gateway *gateway, struct address address, struct error *error);

/* Stores all the messages or none. Session, keys, time to live and scheduled time are read from the messages. */
void gateway_send(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                  size_t count, struct call *call);

struct schedule_call {
    struct call call;
    /* Called for each message in order, before a successful `done`. A duplicate gets the surviving message's. */
    void (*numbered)(struct schedule_call *call, uint64_t sequence);
};

/* A send that tells the sequence numbers. */
void gateway_schedule(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                      size_t count, struct schedule_call *call);

/* The operations that name tokens or sequence numbers do all or nothing within each partition that those lie in. */

/* RB_MESSAGE_NOT_FOUND if one is not scheduled, as when it has become active. */
void gateway_cancel_scheduled(struct gateway *gateway, struct address address, const uint64_t *sequences, size_t count,
                              struct call *call);

/* RB_LOCK_LOST, or RB_SESSION_LOCK_LOST where there are sessions. A token works through any node, but only with the
 * address that it was given at. `call` may be NULL. */
void gateway_settle(struct gateway *gateway, struct address address, enum settlement settlement,
                    const struct lock_token *tokens, size_t count, struct bytes amendments, struct call *call);
/* Where there are sessions, the receiver then loses that of the first token, and its other messages go back. */
void gateway_settle_and_end_session(struct gateway *gateway, struct address address, enum settlement settlement,
                                    const struct lock_token *tokens, size_t count, struct bytes amendments,
                                    struct call *call);

struct renew_call {
    struct call call;
    uint64_t locked_until_ms; /* set on success, for all the tokens */
};

void gateway_renew(struct gateway *gateway, struct address address, const struct lock_token *tokens, size_t count,
                   struct renew_call *call);

/* Renews one lock, for that long unless it is 0. With a `body`, its message has that as its one data section from now
 * on. RB_NOT_ALLOWED for a large message's. */
void gateway_update(struct gateway *gateway, struct address address, struct lock_token token, uint64_t lock_ms,
                    const struct bytes *body, struct renew_call *call);

struct peek_call {
    struct call call;
    /* Called for each message in order, before `done`. If the call then fails, discard them. */
    void (*found)(struct peek_call *call, const struct outgoing_message *message);
};

/* Finds up to `count` messages from `sequence` upwards, of one session unless that is empty. It may find fewer, but
 * none only if there is none. On a topic it finds the scheduled ones. */
void gateway_peek(struct gateway *gateway, struct address address, struct bytes session, uint64_t sequence,
                  uint32_t count, struct peek_call *call);

enum receive_mode { RECEIVE_PEEK_LOCK, RECEIVE_AND_DELETE };

/* RB_MESSAGE_NOT_FOUND if one is not deferred, or is locked. Where there are sessions, use `session_receive_deferred`.
 */
void gateway_receive_deferred(struct gateway *gateway, struct address address, enum receive_mode mode,
                              const uint64_t *sequences, size_t count, struct peek_call *call);

struct count_call {
    struct call call;
    uint64_t count; /* set on success */
};

/* Deletes up to `count` available messages that were enqueued before that time, of one session unless that is empty. */
void gateway_delete_batch(struct gateway *gateway, struct address address, struct bytes session, uint32_t count,
                          uint64_t before_ms, struct count_call *call);

struct sessions_call {
    struct call call;
    void (*found)(struct sessions_call *call, struct bytes session); /* for each, before `done` */
};

/* Lists the sessions whose state was set at or after that time or, for NEVER, those that have messages. The order is
 * stable, so that `skip` pages through them. */
void gateway_list_sessions(struct gateway *gateway, struct address address, uint64_t updated_since_ms, uint64_t skip,
                           uint32_t top, struct sessions_call *call);
