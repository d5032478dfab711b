/* One shard's part in rebalancing, for the groups that it leads. It tells the balancer which have finished moving, and
 * which of those that wait to be moved are busy. And it hands each to its preferred leader, a few at a time.
 *
 *     moves   (finished: 1 | group | revision)... */
#pragma once

#include "broker/gateway/core.h"
#include "broker/model/findings.h"

struct steward {
    struct host *host;
    struct gateway *gateway;
    uint64_t delay_ms;
    struct displaced *displaced;         /* by group, in the order of their turns */
    uint64_t unsteady_ms[NODES_MAX + 1]; /* when each node was last seen to come, go or drain */
    uint32_t next_to_look_at;            /* in the search for busy groups */
    struct timer round;
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct examiner examiner;
};

/* A leader hands over once it has led, and the preferred one's node has been there, for `delay_ms`. */
void steward_init(struct steward *steward, struct host *host, struct gateway *gateway, uint64_t delay_ms);
void steward_free(struct steward *steward);
/* This shard has come to lead the group, or its placement has changed. */
void steward_review(struct steward *steward, uint32_t group);
