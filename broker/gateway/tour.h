/* An operation that takes several requests, one after another: to each partition of an entity, or for each page. */
#pragma once

#include "broker/gateway/routes.h"

/* Comes first in a struct of the operation's own, which is allocated with malloc and freed when it ends. */
struct tour {
    struct job job;
    struct address address;
    /* Returns the next request, which goes to `partition`, having moved that on as it sees fit; or NULL to end. The
     * request's callbacks get `step`. It is not asked again once the caller has cancelled. */
    struct request *(*next)(struct tour *tour, const struct entity *entity);
    uint32_t partition;
    bool started;
    /* Something irreversible has been handed to the caller, so a later failure only ends the tour early. */
    bool committed;
    /* Its steps are changes that stand alone: it goes on past one that is refused, and fails at the end. Otherwise a
     * repeat would stop at what the first attempt had done, and never reach the rest. */
    bool persists;
    bool has_succeeded;
    struct error failure;
    struct call step;
};

void tour_start(struct tour *tour, struct gateway *gateway, struct call *call);
/* For `next`: stays on the first partition the first time, and moves on after that. False past the last. */
bool tour_advance(struct tour *tour, const struct entity *entity);
/* A request's `answered`, where the caller is a renew_call. */
void tour_pass_deadline(struct call *step, struct reader *result);

static inline struct tour *tour_of(struct call *step)
{
    return CONTAINER_OF(step, struct tour, step);
}
