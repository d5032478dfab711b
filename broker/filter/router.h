/* One topic's compiled rules, which turn a message into the copies that its subscriptions get.
 *
 * Deterministic: the copies depend on the set of rules, the facts and the random bytes, and on nothing else, such as
 * the order in which the rules were added. Reads no clock, does no I/O and calls back only for random bytes.
 * The index is hashed with a secret key of its own, on which no result depends. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct router;

/* What a rule can know of a message. Borrowed for the call. */
struct route_facts {
    struct bytes encoded;    /* a whole, valid AMQP message */
    struct bytes amendments; /* those that it has already: see broker/model/amendments.h */
    uint64_t sequence;
    uint64_t enqueued_ms;
    uint64_t time_to_live_ms;        /* the effective one; UINT64_MAX for ever */
    struct bytes dead_letter_source; /* empty if none */
    uint32_t failed_deliveries;
    /* For newid(). Every replica must draw the same bytes. */
    void (*random)(void *context, void *bytes, size_t size);
    void *random_context;
};

enum route_failure {
    ROUTE_FAILURE_NONE,
    ROUTE_FAILURE_FILTER,
    ROUTE_FAILURE_ACTION,
    ROUTE_FAILURE_SIZE, /* an action made the properties too large */
};

struct route_copy {
    uint32_t subscription;
    uint64_t rule;           /* for the one copy of the rules without an action, the lowest that matched */
    struct bytes amendments; /* all that the copy has, the earlier ones included */
    /* A failed copy is dead-lettered or dropped, as its subscription's settings say. */
    enum route_failure failure;
    struct bytes failure_text; /* the dead letter's description */
    /* What this rule's action changed, for the queue to obey. The amendments say the same. */
    bool sets_session_id, sets_time_to_live;
    struct bytes session_id;
    uint64_t time_to_live_ms; /* above 0; UINT64_MAX for ever */
};

/* Ordered by (subscription, rule). The router owns all of it, until its next call; a copy's amendments may also be
 * the very bytes of the facts'. */
struct route {
    const struct route_copy *copies;
    size_t count;
    uint64_t work_units; /* what it took, in units of about a nanosecond, and the same on every replica */
};

struct router *router_new(void);
void router_free(struct router *router);

/* `stored` is what `rule_write` wrote, and is not kept. RB_EXISTS, RB_CORRUPT, or a failure of `rule_check`; a failure
 * changes nothing. Adding and removing take a time that does not depend on the other rules. */
enum status router_add_rule(struct router *router, uint32_t subscription, uint64_t rule, struct bytes stored,
                            struct error *error);
/* Both do nothing if there is no such thing. */
void router_remove_rule(struct router *router, uint32_t subscription, uint64_t rule);
void router_remove_subscription(struct router *router, uint32_t subscription);

struct route router_route(struct router *router, const struct route_facts *facts);

/* The dead-letter reason: "FilterException" or "RuleActionException". */
const char *route_failure_reason(enum route_failure failure);
