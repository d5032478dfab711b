#include "replication/replica.h"

enum { GROUPS_PER_ROUND = 100, ROUND_MS = 100 };

static void make_round(struct timer *timer)
{
    struct rouser *rouser = CONTAINER_OF(timer, struct rouser, round);
    for (unsigned count = 0; count < GROUPS_PER_ROUND && !TAILQ_EMPTY(&rouser->waiting); count++)
        group_rouse(TAILQ_FIRST(&rouser->waiting));
    if (!TAILQ_EMPTY(&rouser->waiting))
        timer_start(timer, ROUND_MS);
}

void rouser_init(struct host *host)
{
    TAILQ_INIT(&host->rouser.waiting);
    timer_init(&host->rouser.round, host->scheduler, make_round);
}

void rouser_peer_lost(struct host *host, uint32_t node)
{
    struct rouser *rouser = &host->rouser;
    unsigned sleepers = 0;
    for (struct group *group = host->groups; group != NULL; group = group->hh.next) {
        bool leads = consensus_is_leader(&group->consensus);
        bool concerned =
            leads ? members_on_node(&group->consensus.members, node) != NULL : group_leader_node(group) == node;
        if (!concerned || group->awaits_rousing)
            continue;
        if (!group->asleep || sleepers++ < GROUPS_PER_ROUND) {
            group_peer_changed(group, node, PEER_LOST);
            continue;
        }
        group->awaits_rousing = true;
        if (leads)
            TAILQ_INSERT_TAIL(&rouser->waiting, group, rousing);
        else /* Its alarms cannot ring until it has a leader. */
            TAILQ_INSERT_HEAD(&rouser->waiting, group, rousing);
    }
    if (!TAILQ_EMPTY(&rouser->waiting) && !timer_is_running(&rouser->round))
        timer_start(&rouser->round, ROUND_MS);
}

bool rouser_forget(struct group *group)
{
    if (!group->awaits_rousing)
        return false;
    group->awaits_rousing = false;
    TAILQ_REMOVE(&group->host->rouser.waiting, group, rousing);
    return true;
}
