/* On the catalog's leader, deletes the queues, topics and subscriptions that have been idle for as long as they allow.
 *
 * It seals one in the catalog. Each partition that is still idle when it hears of that refuses all use from then on.
 * If all do, it is deleted, and otherwise unsealed. So nothing that was acknowledged in the meantime can go with it,
 * whatever the clocks say and however late a partition hears of the deletion. */
#pragma once

#include "broker/gateway/core.h"

struct janitor {
    struct gateway *gateway;
    struct timer round;
    LIST_HEAD(, visit) visits;
    size_t visit_count;
};

void janitor_init(struct janitor *janitor, struct gateway *gateway);
void janitor_free(struct janitor *janitor);
