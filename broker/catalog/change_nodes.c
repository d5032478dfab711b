/* Changes to the roster, and to the catalog's own members, which follow it. */
#include "base/endpoint.h"
#include "broker/catalog/change.h"
#include "broker/catalog/spread.h"

static void save_roster(struct change_context *change)
{
    change->catalog->roster.version = change->version;
    spread_voters(change->catalog);
    catalog_save_roster(change->state, change->catalog);
    change_notify(change, CATALOG_GROUP);
}

bool change_found(struct change_context *change)
{
    struct catalog *catalog = change->catalog;
    if (catalog->version != 0)
        return false;
    catalog->cluster_version = reader_u8(change->reader);
    members_read(change->reader, &catalog->members);
    roster_read(change->reader, &catalog->roster);
    catalog->last_replica = catalog->members.count;
    catalog->last_group = CATALOG_GROUP;
    save_roster(change);
    change_notify(change, 0);
    return true;
}

bool change_give_zone(struct change_context *change)
{
    struct roster *roster = &change->catalog->roster;
    uint32_t id = reader_varint32(change->reader);
    const struct roster_node *node = &roster->nodes[id];
    if (!node_is_listed(node) || node->zone[0] != '\0')
        return false;
    roster_describe(roster, id, bytes_of_text(node->address), change->reader->rest);
    change->catalog->levelling = true;
    save_roster(change);
    return true;
}

static void start_leaving(struct catalog *catalog, uint32_t node)
{
    catalog->roster.nodes[node].state = NODE_LEAVING;
    catalog->levelling = true;
    for (uint32_t other = 1; other <= NODES_MAX; other++)
        if (catalog->roster.nodes[other].replaces == node)
            catalog->roster.nodes[other].replaces = 0;
}

/* A node that was added, or one that has lost its data. The balancer gives it the partitions' replicas.
 * This retires its old data directory, which may be intact, so it waits while groups have no majority without that. */
bool change_admit(struct change_context *change)
{
    struct catalog *catalog = change->catalog;
    uint32_t id = reader_varint32(change->reader);
    uint64_t incarnation = reader_u64(change->reader);
    bool is_forced = reader_u8(change->reader) != 0;
    struct roster_node *node = &catalog->roster.nodes[id];
    const struct member *member = members_on_node(&catalog->members, id);
    if (!node_is_listed(node) || (member != NULL && member->incarnation == incarnation) ||
        incarnations_include(&catalog->retired, incarnation) || (!is_forced && spread_count_dependent(catalog, id) > 0))
        return false;

    struct member successor = {++catalog->last_replica, incarnation, id, .voter = member != NULL && member->voter};
    if (member != NULL) {
        incarnation_retire(change->state, catalog, member->incarnation);
        catalog->members.list[member - catalog->members.list] = successor;
        catalog->tally.lost[id] = catalog->tally.replicas[id];
    } else {
        members_add(&catalog->members, successor);
        node->state = NODE_MEMBER;
        catalog->levelling = true;
        if (node->replaces != 0 && node->zone[0] == '\0')
            roster_describe(&catalog->roster, id, bytes_of_text(node->address),
                            bytes_of_text(catalog->roster.nodes[node->replaces].zone));
        if (node->replaces != 0)
            start_leaving(catalog, node->replaces);
    }
    save_roster(change);
    return true;
}

static enum status check_listed(const struct change_context *change, uint32_t node)
{
    if (node < 1 || node > NODES_MAX || !node_is_listed(&change->catalog->roster.nodes[node]))
        return error_set(change->error, RB_NOT_FOUND, "the cluster has no node %" PRIu32, node);
    return RB_OK;
}

static enum status check_address(const struct change_context *change, uint32_t node, struct bytes address)
{
    for (uint32_t id = 1; id <= NODES_MAX; id++) {
        const struct roster_node *other = &change->catalog->roster.nodes[id];
        if (id != node && node_is_listed(other) && bytes_equal_ignoring_case(bytes_of_text(other->address), address))
            return error_set(change->error, RB_EXISTS, "node %" PRIu32 " has the address %s already", id,
                             other->address);
    }
    char *text = bytes_to_text(address);
    enum status status = endpoint_parse(text, &(struct endpoint){0}, change->error);
    free(text);
    return status;
}

/* Rule 8 of replication/consensus.h. */
static enum status check_not_alone(const struct change_context *change)
{
    if (change->catalog->members.count == 1)
        return error_set(change->error, RB_NOT_ALLOWED,
                         "a cluster of one node can neither grow nor shrink: run `raftbus backup create`, and then "
                         "`raftbus backup restore` in a new cluster");
    return RB_OK;
}

/* `successors` are the nodes that come in its place. */
static enum status check_quorums(const struct change_context *change, uint32_t node, uint64_t live_nodes,
                                 int successors)
{
    const struct catalog *catalog = change->catalog;
    uint64_t staying = roster_in_state(&catalog->roster, NODE_MEMBER) & ~node_bit(node);
    for (uint32_t id = 1; id <= NODES_MAX; id++)
        live_nodes &= spread_count_unrefilled(catalog, id) > 0 ? ~node_bit(id) : UINT64_MAX;
    int count = __builtin_popcountll(staying) + successors;
    int live_count = __builtin_popcountll(staying & live_nodes) + successors;
    if (2 * live_count <= count)
        return error_set(change->error, RB_NOT_ALLOWED,
                         "only %d of the %d nodes that would remain are reachable and have their data, which is no "
                         "majority: bring the others back first",
                         live_count, count);
    for (uint32_t other = 1; other <= NODES_MAX; other++) {
        uint32_t shared = catalog->shared[node][other];
        if (other == node || shared == 0 || (live_nodes & node_bit(other)) != 0)
            continue;
        if ((live_nodes & node_bit(node)) == 0)
            return error_set(change->error, RB_NOT_ALLOWED,
                             "nodes %" PRIu32 " and %" PRIu32
                             " are both unreachable or yet to be refilled, and without them %" PRIu32
                             " groups have no majority: bring one back, or see `raftbus cluster recover`",
                             node, other, shared);
        if ((staying & node_bit(other)) != 0)
            return error_set(change->error, RB_NOT_ALLOWED,
                             "node %" PRIu32 " is unreachable or yet to be refilled, so %" PRIu32
                             " groups need node %" PRIu32 " for their majority: bring node %" PRIu32
                             " back, or remove it first",
                             other, shared, node, other);
    }
    return RB_OK;
}

static enum status check_replaceable(const struct change_context *change, uint32_t node, uint64_t live_nodes)
{
    if (check_listed(change, node) != RB_OK)
        return change->error->code;
    enum node_state state = change->catalog->roster.nodes[node].state;
    if (state != NODE_MEMBER)
        return error_set(change->error, RB_NOT_ALLOWED, "node %" PRIu32 " is %s, and only a member can be replaced",
                         node, node_state_name(state));
    return check_quorums(change, node, live_nodes, 1);
}

enum status change_add_node(struct change_context *change)
{
    struct roster *roster = &change->catalog->roster;
    uint32_t node = reader_varint32(change->reader), replaces = reader_varint32(change->reader);
    struct bytes address = reader_sized(change->reader), zone = reader_sized(change->reader);
    uint64_t live_nodes = reader_u64(change->reader);
    if (change_check_read(change) != RB_OK || check_not_alone(change) != RB_OK)
        return change->error->code;
    if (node < 1 || node > NODES_MAX)
        return error_set(change->error, RB_INVALID, "a node's id is from 1 to %d", NODES_MAX);
    if (node_is_listed(&roster->nodes[node]))
        return error_set(change->error, RB_EXISTS, "the cluster has a node %" PRIu32 " already", node);
    if (check_address(change, node, address) != RB_OK || zone_check(zone, change->error) != RB_OK ||
        (replaces != 0 && check_replaceable(change, replaces, live_nodes) != RB_OK))
        return change->error->code;

    roster_describe(roster, node, address, zone);
    roster->nodes[node].state = NODE_JOINING;
    roster->nodes[node].replaces = replaces;
    save_roster(change);
    return RB_OK;
}

enum status change_update_node(struct change_context *change)
{
    struct roster *roster = &change->catalog->roster;
    uint32_t node = reader_varint32(change->reader);
    struct bytes address = reader_sized(change->reader), zone = reader_sized(change->reader);
    bool sets_zone = reader_u8(change->reader) != 0;
    if (change_check_read(change) != RB_OK || check_listed(change, node) != RB_OK ||
        (address.size > 0 && check_address(change, node, address) != RB_OK) || zone_check(zone, change->error) != RB_OK)
        return change->error->code;

    roster_describe(roster, node, address.size > 0 ? address : bytes_of_text(roster->nodes[node].address),
                    sets_zone ? zone : bytes_of_text(roster->nodes[node].zone));
    change->catalog->levelling |= sets_zone;
    save_roster(change);
    return RB_OK;
}

static void strike_off(struct change_context *change, uint32_t id)
{
    struct roster_node *node = &change->catalog->roster.nodes[id];
    node->state = NODE_REMOVED;
    node->replaces = 0;
    node->removed_ms = step_now_ms(change->step);
    save_roster(change);
}

/* Asking again for a node that is on its way out is no mistake, so that a command that was interrupted can be rerun. */
enum status change_remove_node(struct change_context *change)
{
    struct catalog *catalog = change->catalog;
    uint32_t node = reader_varint32(change->reader);
    uint64_t live_nodes = reader_u64(change->reader);
    if (change_check_read(change) != RB_OK || check_listed(change, node) != RB_OK || check_not_alone(change) != RB_OK)
        return change->error->code;
    if (catalog->roster.nodes[node].state == NODE_JOINING)
        strike_off(change, node);
    if (catalog->roster.nodes[node].state != NODE_MEMBER)
        return RB_OK;
    if (__builtin_popcountll(roster_in_state(&catalog->roster, NODE_MEMBER)) <= REPLICAS_PER_PARTITION)
        return error_set(change->error, RB_NOT_ALLOWED,
                         "fewer than %d nodes would remain, and the loss of any would cost the quorum: use `raftbus "
                         "node replace`. For a cluster of one node, use `raftbus backup create` and `restore`",
                         REPLICAS_PER_PARTITION);
    if (check_quorums(change, node, live_nodes, 0) != RB_OK)
        return change->error->code;
    start_leaving(catalog, node);
    save_roster(change);
    return RB_OK;
}

void change_let_depart(struct change_context *change, uint32_t node)
{
    struct catalog *catalog = change->catalog;
    if (check_listed(change, node) != RB_OK || catalog->roster.nodes[node].state != NODE_LEAVING ||
        catalog->tally.replicas[node] + catalog->tally.leaving[node] > 0)
        return;
    catalog->roster.nodes[node].state = NODE_DEPARTING;
    save_roster(change);
}

void change_dismiss(struct change_context *change, uint32_t node)
{
    struct catalog *catalog = change->catalog;
    if (check_listed(change, node) != RB_OK || catalog->roster.nodes[node].state != NODE_DEPARTING)
        return;
    const struct member *member = members_on_node(&catalog->members, node);
    incarnation_retire(change->state, catalog, member->incarnation);
    members_remove(&catalog->members, member->replica);
    strike_off(change, node);
}
