/* On the catalog's leader, deletes the queues, topics and subscriptions that have been idle for as long as they allow.
 * It asks the partitions, has them refuse all use for a moment, and deletes within that moment, so nothing that was
 * acknowledged in the meantime can go with them. */
#pragma once

#include "broker/gateway/core.h"

struct janitor {
    struct gateway *gateway;
    struct timer round;
    size_t visits;
};

void janitor_init(struct janitor *janitor, struct gateway *gateway);
void janitor_free(struct janitor *janitor);
