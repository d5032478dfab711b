#include "broker/shard/steward.h"

#include "broker/catalog/spread.h"

/* The limits are for one round. */
enum { ROUND_MS = 100, HANDOVERS_MAX = 8, DISPLACED_VISITS_MAX = 256, BUSY_VISITS_MAX = 2048 };

/* A group that is led here, though another node is preferred. */
struct displaced {
    uint32_t group;
    uint64_t since_ms;
    UT_hash_handle hh;
};

static void wake(struct steward *steward)
{
    if (!timer_is_running(&steward->round))
        timer_start(&steward->round, ROUND_MS);
}

/* 0 unless the group is led here and belongs elsewhere. */
static uint32_t preferred_elsewhere(struct steward *steward, uint32_t id)
{
    const struct partition_placement *partition = catalog_partition(gateway_catalog(steward->gateway), id);
    const struct group *group = host_find_group(steward->host, id);
    if (partition == NULL || group == NULL || !group_is_leading(group))
        return 0;
    return partition->members.list[0].node != steward->host->peers.self ? partition->members.list[0].node : 0;
}

void steward_review(struct steward *steward, uint32_t group)
{
    struct displaced *displaced;
    HASH_FIND(hh, steward->displaced, &group, sizeof group, displaced);
    if (displaced != NULL || preferred_elsewhere(steward, group) == 0)
        return;
    displaced = NEW(struct displaced);
    *displaced = (struct displaced){.group = group, .since_ms = scheduler_now_ms(steward->host->scheduler)};
    HASH_ADD(hh, steward->displaced, group, sizeof group, displaced);
    wake(steward);
}

/* A group that lacks a replica is left alone, since a handover that fails costs an election. */
static bool hand_over(struct steward *steward, struct displaced *displaced, uint32_t node)
{
    struct group *group = host_find_group(steward->host, displaced->group);
    uint64_t now_ms = scheduler_now_ms(steward->host->scheduler);
    if (peers_is_draining(&steward->host->peers, node))
        steward->unsteady_ms[node] = now_ms;
    if (now_ms - MAX(displaced->since_ms, steward->unsteady_ms[node]) < steward->delay_ms || !group_is_whole(group))
        return false;
    displaced->since_ms = now_ms;
    group_transfer(group, node);
    return true;
}

static void visit_displaced(struct steward *steward)
{
    unsigned visits = MIN(HASH_COUNT(steward->displaced), (unsigned)DISPLACED_VISITS_MAX);
    for (unsigned handovers = 0; visits > 0 && steward->displaced != NULL && handovers < HANDOVERS_MAX; visits--) {
        struct displaced *displaced = steward->displaced;
        uint32_t node = preferred_elsewhere(steward, displaced->group);
        HASH_DEL(steward->displaced, displaced);
        if (node == 0) {
            free(displaced);
            continue;
        }
        HASH_ADD(hh, steward->displaced, group, sizeof displaced->group, displaced);
        handovers += hand_over(steward, displaced, node);
    }
}

static void put_move(struct buffer *report, bool finished, const struct partition_placement *partition)
{
    buffer_put_u8(report, finished);
    buffer_put_varint(report, partition->group);
    buffer_put_varint(report, partition->members.revision);
}

static void find_finished(struct steward *steward, const struct catalog *catalog, struct buffer *report)
{
    for (size_t i = 0; i < catalog->moving_count; i++) {
        const struct group *group = host_find_group(steward->host, catalog->moving[i]);
        if (group != NULL && group_has_settled(group))
            put_move(report, true, catalog_partition(catalog, catalog->moving[i]));
    }
}

/* The nodes with replicas that must be rebuilt or moved away. */
static uint64_t troubled_nodes(const struct catalog *catalog)
{
    uint64_t nodes = roster_in_state(&catalog->roster, NODE_LEAVING);
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        nodes |= catalog->tally.lost[node] > 0 ? node_bit(node) : 0;
    return nodes;
}

static bool has_member_among(const struct members *members, uint64_t nodes)
{
    for (size_t i = 0; i < members->count; i++)
        if ((nodes & node_bit(members->list[i].node)) != 0)
            return true;
    return false;
}

static void find_busy(struct steward *steward, const struct catalog *catalog, uint64_t nodes, struct buffer *report)
{
    struct group *group = host_find_group(steward->host, steward->next_to_look_at);
    if (group == NULL)
        group = host_next_group(steward->host, NULL);
    for (unsigned visits = 0; group != NULL && visits < BUSY_VISITS_MAX; visits++) {
        const struct partition_placement *partition =
            group_is_busy(group) ? catalog_partition(catalog, group_id(group)) : NULL;
        if (partition != NULL && !partition->moving && has_member_among(&partition->members, nodes))
            put_move(report, false, partition);
        group = host_next_group(steward->host, group);
    }
    steward->next_to_look_at = group != NULL ? group_id(group) : 0;
}

static void make_round(struct timer *timer)
{
    struct steward *steward = CONTAINER_OF(timer, struct steward, round);
    const struct catalog *catalog = gateway_catalog(steward->gateway);
    struct peers *peers = &steward->host->peers;
    uint64_t troubled = troubled_nodes(catalog);
    struct buffer report = {0};
    find_finished(steward, catalog, &report);
    if (troubled != 0)
        find_busy(steward, catalog, troubled, &report);
    for (uint32_t node = 1; node <= peers->highest && report.size > 0; node++) {
        if (!peers_is_alive(peers, node))
            continue;
        buffer_put(parcel_begin(peers, node, FIRST_SLOT, PARCEL_MOVES), buffer_bytes(&report));
        parcel_end(peers, node);
    }
    buffer_free(&report);
    if (gateway_catalog_is_current(steward->gateway))
        visit_displaced(steward);
    if (steward->displaced != NULL || catalog->moving_count > 0 || troubled != 0)
        wake(steward);
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    struct steward *steward = CONTAINER_OF(watcher, struct steward, watcher);
    if (entity <= CATALOG_GROUP || gateway_catalog(steward->gateway)->moving_count > 0)
        wake(steward);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    struct steward *steward = CONTAINER_OF(listener, struct steward, listener);
    if (event == PEER_LOST || event == PEER_BACK)
        steward->unsteady_ms[node] = scheduler_now_ms(steward->host->scheduler);
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    struct steward *steward = CONTAINER_OF(examiner, struct steward, examiner);
    const struct peers *peers = &steward->host->peers;
    for (const struct displaced *each = steward->displaced; each != NULL; each = each->hh.next) {
        uint32_t node = preferred_elsewhere(steward, each->group);
        if (node == 0 || !peers_is_alive(peers, node) || peers_is_draining(peers, node))
            continue;
        findings_add(findings, SEVERITY_NOTE, 0, "leaders-moving",
                     text_copy("Some groups will be handed to the nodes that are to lead them."), NULL);
        return;
    }
}

void steward_init(struct steward *steward, struct host *host, struct gateway *gateway, uint64_t delay_ms)
{
    *steward = (struct steward){.host = host,
                                .gateway = gateway,
                                .delay_ms = delay_ms,
                                .listener.event = on_peer_event,
                                .watcher.changed = on_catalog_changed,
                                .examiner.examine = examine};
    timer_init(&steward->round, host->scheduler, make_round);
    peers_listen(&host->peers, &steward->listener);
    gateway_watch_catalog(gateway, &steward->watcher);
}

void steward_free(struct steward *steward)
{
    struct displaced *displaced = steward->displaced;
    HASH_CLEAR(hh, steward->displaced);
    while (displaced != NULL) {
        struct displaced *following = displaced->hh.next;
        free(displaced);
        displaced = following;
    }
    timer_stop(&steward->round);
    catalog_unwatch(&steward->watcher);
}
