#include "broker/shard/plan.h"

#include "broker/catalog/spread.h"

enum {
    OPTIONAL_MOVES_MAX = 16, /* under way at a time */
    PREFERENCES_MAX = 64,    /* in a round */
};

static bool is_ready(const struct plan *plan, uint32_t node)
{
    return (plan->ready_nodes & node_bit(node)) != 0;
}

static bool is_present(const struct plan *plan, const struct member *member)
{
    return is_ready(plan, member->node) && !spread_is_lost(plan->catalog, member);
}

static bool is_leaving(const struct plan *plan, uint32_t node)
{
    return plan->catalog->roster.nodes[node].state != NODE_MEMBER;
}

static size_t count_absent(const struct plan *plan, const struct members *members)
{
    size_t absent = 0;
    for (size_t i = 0; i < members->count; i++)
        absent += !is_present(plan, &members->list[i]);
    return absent;
}

static uint32_t choose(const struct plan *plan, const struct members *members, uint32_t from)
{
    return spread_choose(&plan->catalog->roster, &plan->tally, members, from, plan->ready_nodes & ~plan->full_nodes);
}

/* Does nothing without a `to`. */
static bool move(struct plan *plan, const struct partition_placement *partition, uint32_t from, uint32_t to)
{
    if (to == 0)
        return false;
    rebalance_step_write(&plan->steps,
                         (struct rebalance_step){STEP_MOVE, partition->group, partition->members.revision, from, to});
    plan->moves++;
    plan->tally.replicas[from] -= from != 0;
    plan->tally.replicas[to]++;
    return true;
}

static void rescue(struct plan *plan, const struct partition_placement *partition)
{
    const struct members *members = &partition->members;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        uint32_t node = member->node;
        if (is_present(plan, member))
            continue;
        uint32_t to = is_leaving(plan, node) ? choose(plan, members, node) : is_ready(plan, node) ? node : 0;
        if (move(plan, partition, node, to))
            return;
    }
}

/* How many fewer of the others would share the replica's zone. */
static int zone_gain(const struct plan *plan, const struct members *members, uint32_t from, uint32_t to)
{
    const struct roster *roster = &plan->catalog->roster;
    return (int)spread_crowding(roster, members, from, from) - (int)spread_crowding(roster, members, from, to);
}

static void rehouse(struct plan *plan, const struct partition_placement *partition)
{
    const struct members *members = &partition->members;
    uint32_t from = 0, to = members->count < REPLICAS_PER_PARTITION ? choose(plan, members, 0) : 0;
    for (size_t i = 0; i < members->count; i++) {
        uint32_t node = members->list[i].node;
        if (is_leaving(plan, node)) {
            move(plan, partition, node, choose(plan, members, node));
            return;
        }
        if (spread_crowding(&plan->catalog->roster, members, node, node) == 0)
            continue;
        uint32_t better = choose(plan, members, node);
        if (better != 0 && zone_gain(plan, members, node, better) > 0 &&
            (to == 0 || (from != 0 && plan->tally.replicas[node] > plan->tally.replicas[from]))) {
            from = node;
            to = better;
        }
    }
    move(plan, partition, from, to);
}

/* By how much the difference is more than is put up with. Entities come and go, so unless the nodes have changed, only
 * a marked one is a cause to move anything. */
static int64_t excess(const struct plan *plan, uint32_t more, uint32_t fewer)
{
    return (int64_t)more - fewer - (plan->catalog->levelling ? 1 : 4 + fewer / 8);
}

static void level_replicas(struct plan *plan, const struct partition_placement *partition)
{
    const struct members *members = &partition->members;
    uint32_t from = 0, to = 0;
    int64_t greatest = 0;
    for (size_t i = 0; i < members->count; i++) {
        uint32_t node = members->list[i].node, lighter = choose(plan, members, node);
        if (lighter == 0 || zone_gain(plan, members, node, lighter) < 0)
            continue;
        int64_t amount = excess(plan, plan->tally.replicas[node], plan->tally.replicas[lighter]);
        if (amount > greatest) {
            greatest = amount;
            from = node;
            to = lighter;
        }
    }
    move(plan, partition, from, to);
}

static void level_leaders(struct plan *plan, const struct partition_placement *partition)
{
    const struct members *members = &partition->members;
    uint32_t *preferred = plan->tally.preferred, from = members->list[0].node, to = from;
    for (size_t i = 1; i < members->count; i++)
        if (!is_leaving(plan, members->list[i].node) && preferred[members->list[i].node] < preferred[to])
            to = members->list[i].node;
    if (excess(plan, preferred[from], preferred[to]) <= 0)
        return;
    rebalance_step_write(&plan->steps,
                         (struct rebalance_step){STEP_PREFER, partition->group, members->revision, from, to});
    plan->preferences++;
    preferred[from]--;
    preferred[to]++;
}

/* A move that waits for a node holds up no others. */
void plan_init(struct plan *plan, const struct catalog *catalog, uint64_t ready_nodes, uint64_t full_nodes)
{
    *plan = (struct plan){
        .catalog = catalog, .ready_nodes = ready_nodes, .full_nodes = full_nodes, .tally = catalog->tally};
    for (size_t i = 0; i < catalog->moving_count; i++) {
        const struct partition_placement *partition = catalog_partition(catalog, catalog->moving[i]);
        if (count_absent(plan, &partition->members) == 0)
            plan->moves++;
        else
            rescue(plan, partition);
    }
}

bool plan_has_room(const struct plan *plan, enum motive motive)
{
    if (motive == MOTIVE_LEADERS)
        return plan->preferences < PREFERENCES_MAX;
    return plan->moves < (motive == MOTIVE_REPLICAS ? OPTIONAL_MOVES_MAX : NEEDED_MOVES_MAX);
}

/* A group changes its members only while all those that stay are there. */
void plan_consider(struct plan *plan, const struct partition_placement *partition, enum motive motive)
{
    static void (*const planners[MOTIVE_COUNT])(struct plan *, const struct partition_placement *) = {
        rescue, rehouse, level_replicas, level_leaders};
    if (!partition->moving && count_absent(plan, &partition->members) == (motive == MOTIVE_RESCUE ? 1 : 0))
        planners[motive](plan, partition);
}
