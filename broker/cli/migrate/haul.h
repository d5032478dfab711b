/* Moves what one queue, subscription or dead-letter queue of the origin holds, or a topic's scheduled messages. Nothing
 * is removed there before it has committed here, and the cluster drops what comes twice. So it keeps no notes, and can
 * stop anywhere. */
#pragma once

#include "broker/cli/messages/place.h"
#include "broker/cli/migrate/origin.h"

/* What has left the origin. */
enum cargo { CARGO_ACTIVE, CARGO_SCHEDULED, CARGO_DEFERRED, CARGO_DEAD_LETTERED, CARGO_STATES, CARGO_KINDS };

struct migration {
    struct origin origin;
    struct api_client *client;
    const volatile sig_atomic_t *interrupted;
    struct progress progress;
    uint64_t expected, moved[CARGO_KINDS];
    uint64_t repeats;         /* messages that the cluster had been given before */
    json_object *states_kept; /* by "PATH/SESSION": it has another state here, so the origin's stays there */
};

uint64_t migration_messages_moved(const struct migration *migration);

struct haul_order {
    const char *path; /* at the origin */
    uint64_t source;  /* stands for its queue or topic */
    enum subqueue subqueue;
    struct api_request adopt; /* without a body */
    bool has_scheduled, has_others, has_sessions;
    bool is_partitioned, may_be_large;
    bool forwards; /* it does, or one of its subscriptions */
    /* At the first thing that is locked, stop with RB_SESSION_LOCKED, rather than move the rest out of order. */
    bool minds_locks;
};

enum status haul(struct migration *migration, const struct haul_order *order, struct error *error);
