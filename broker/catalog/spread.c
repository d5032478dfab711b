#include "broker/catalog/spread.h"

/* A new group passes over a node that has this many more than another. Taking turns makes smaller differences. */
enum { REPLICAS_AHEAD = 3, LEADERS_AHEAD = 2 };

bool spread_is_lost(const struct catalog *catalog, const struct member *member)
{
    const struct member *node = members_on_node(&catalog->members, member->node);
    return node == NULL || node->incarnation != member->incarnation;
}

uint32_t spread_count_unrefilled(const struct catalog *catalog, uint32_t node)
{
    uint32_t count = catalog->tally.lost[node];
    for (size_t i = 0; i < catalog->moving_count; i++) {
        const struct partition_placement *partition = catalog_partition(catalog, catalog->moving[i]);
        const struct member *member = members_on_node(&partition->members, node);
        count += (partition->refilling & node_bit(node)) != 0 && member != NULL && !spread_is_lost(catalog, member);
    }
    return count;
}

uint64_t spread_holders(const struct catalog *catalog, const struct members *members)
{
    uint64_t nodes = 0;
    for (const struct member *member = members->list; member < members->list + members->count; member++)
        nodes |= spread_is_lost(catalog, member) ? 0 : node_bit(member->node);
    return nodes;
}

static bool depends_on(const struct catalog *catalog, const struct partition_placement *partition, uint32_t node)
{
    uint64_t holders = spread_holders(catalog, &partition->members) | spread_holders(catalog, &partition->leaving);
    size_t others = (size_t)__builtin_popcountll(holders & ~partition->filling & ~node_bit(node));
    return (holders & node_bit(node)) != 0 && 2 * others <= partition->members.count;
}

uint32_t spread_count_dependent(const struct catalog *catalog, uint32_t node)
{
    uint32_t count = 0;
    for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next)
        for (size_t i = 0; i < entity->partition_count; i++)
            count += depends_on(catalog, &entity->partitions[i], node);
    return count;
}

/* Adding UINT32_MAX takes one away. */
static void add_to_counts(struct catalog *catalog, const struct partition_placement *partition, uint32_t amount)
{
    const struct members *members = &partition->members;
    catalog->tally.preferred[members->list[0].node] += amount;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        catalog->tally.replicas[member->node] += amount;
        catalog->tally.lost[member->node] += spread_is_lost(catalog, member) ? amount : 0;
        for (size_t i = 0; i < members->count; i++)
            catalog->shared[member->node][members->list[i].node] += amount;
    }
    for (size_t i = 0; i < partition->leaving.count; i++)
        catalog->tally.leaving[partition->leaving.list[i].node] += amount;
}

void spread_count(struct catalog *catalog, const struct partition_placement *partition)
{
    add_to_counts(catalog, partition, 1);
    if (!partition->moving)
        return;
    catalog->moving = memory_resize(catalog->moving, catalog->moving_count + 1, sizeof *catalog->moving);
    catalog->moving[catalog->moving_count++] = partition->group;
}

void spread_uncount(struct catalog *catalog, const struct partition_placement *partition)
{
    add_to_counts(catalog, partition, UINT32_MAX);
    for (size_t i = 0; partition->moving && i < catalog->moving_count; i++)
        if (catalog->moving[i] == partition->group)
            catalog->moving[i] = catalog->moving[--catalog->moving_count];
}

unsigned spread_crowding(const struct roster *roster, const struct members *members, uint32_t except, uint32_t node)
{
    unsigned count = 0;
    for (size_t i = 0; i < members->count; i++)
        count += members->list[i].node != except && roster_share_zone(roster, node, members->list[i].node);
    return count;
}

bool spread_is_settled(const struct catalog *catalog)
{
    for (uint32_t id = 1; id <= NODES_MAX; id++) {
        const struct roster_node *node = &catalog->roster.nodes[id];
        if ((node_is_listed(node) && node->state != NODE_MEMBER) || catalog->tally.lost[id] > 0)
            return false;
    }
    return catalog->moving_count == 0 && !catalog->levelling;
}

struct search {
    const struct roster *roster;
    const struct tally *tally;
    const struct members *members;
    uint32_t from;
    uint64_t live_nodes, full_nodes;
    uint32_t ahead; /* a difference in replicas that outweighs coming first */

    uint32_t best;
    unsigned best_flaws;
};

static void consider(struct search *search, uint32_t node)
{
    if (search->roster->nodes[node].state != NODE_MEMBER || members_on_node(search->members, node) != NULL)
        return;
    const uint32_t *replicas = search->tally->replicas;
    unsigned flaws = 4 * spread_crowding(search->roster, search->members, search->from, node) +
                     2U * ((search->live_nodes & node_bit(node)) == 0) + ((search->full_nodes & node_bit(node)) != 0);
    if (search->best == 0 || flaws < search->best_flaws ||
        (flaws == search->best_flaws && replicas[node] + search->ahead <= replicas[search->best])) {
        search->best = node;
        search->best_flaws = flaws;
    }
}

uint32_t spread_choose(const struct roster *roster, const struct tally *tally, const struct members *members,
                       uint32_t from, uint64_t live_nodes)
{
    struct search search = {roster, tally, members, from, live_nodes, .ahead = 1};
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        consider(&search, node);
    return search.best != 0 && (live_nodes & node_bit(search.best)) != 0 ? search.best : 0;
}

static void choose_leader(const struct tally *tally, struct members *members, uint64_t live_nodes)
{
    for (size_t i = 1; i < members->count; i++) {
        struct member first = members->list[0], other = members->list[i];
        if ((live_nodes & node_bit(other.node)) != 0 &&
            ((live_nodes & node_bit(first.node)) == 0 ||
             tally->preferred[other.node] + LEADERS_AHEAD <= tally->preferred[first.node])) {
            members->list[0] = other;
            members->list[i] = first;
        }
    }
}

/* Groups start at each node in turn. */
void spread_place(struct catalog *catalog, struct partition_placement *partition, uint64_t live_nodes,
                  uint64_t full_nodes)
{
    const struct members *nodes = &catalog->members;
    struct members *members = &partition->members;
    while (members->count < REPLICAS_PER_PARTITION) {
        struct search search = {&catalog->roster, &catalog->tally,        members, 0, live_nodes,
                                full_nodes,       .ahead = REPLICAS_AHEAD};
        for (size_t i = 0; i < nodes->count; i++)
            consider(&search, nodes->list[(partition->group + i) % nodes->count].node);
        if (search.best == 0)
            break;
        members_add(members, (struct member){++catalog->last_replica, members_on_node(nodes, search.best)->incarnation,
                                             search.best, .voter = true});
    }
    choose_leader(&catalog->tally, members, live_nodes);
    members_copy(&partition->founders, members);
    spread_count(catalog, partition);
}

void spread_voters(struct catalog *catalog)
{
    struct members *nodes = &catalog->members, voters = {0};
    while (voters.count < CATALOG_VOTERS_MAX) {
        const struct member *best = NULL;
        unsigned best_flaws = 0;
        for (const struct member *each = nodes->list; each < nodes->list + nodes->count; each++) {
            if (catalog->roster.nodes[each->node].state != NODE_MEMBER || members_on_node(&voters, each->node) != NULL)
                continue;
            unsigned flaws = 2 * spread_crowding(&catalog->roster, &voters, 0, each->node) + !each->voter;
            if (best == NULL || flaws < best_flaws) {
                best = each;
                best_flaws = flaws;
            }
        }
        if (best == NULL)
            break;
        members_add(&voters, *best);
    }
    for (size_t i = 0; i < nodes->count; i++)
        nodes->list[i].voter = members_on_node(&voters, nodes->list[i].node) != NULL;
    members_free(&voters);
}
