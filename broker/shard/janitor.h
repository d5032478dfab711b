/* On the catalog's leader, deletes the queues, topics and subscriptions that have been idle for as long as they allow.
 */
#pragma once

#include "broker/gateway/core.h"

struct janitor {
    struct gateway *gateway;
    struct timer round;
    LIST_HEAD(, visit) visits;
    size_t visit_count;
    uint64_t version_last_round; /* of the catalog */
    uint64_t next_entity;        /* where the next round begins, if the last ran out of visits */
    uint64_t usable_since_ms;
};

void janitor_init(struct janitor *janitor, struct gateway *gateway);
void janitor_free(struct janitor *janitor);
