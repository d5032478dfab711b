#include "broker/shard/balancer.h"

enum {
    ROUND_MS = 100,
    RESTING_ROUND_MS = 1000,
    VISITS_MAX = 1024, /* of partitions, in a round */
    REPORT_BYTES_MAX = 64 * 1024,
    DEPARTURE_MS_MAX = 60000,
};

static uint64_t find_ready_nodes(const struct gateway *gateway)
{
    const struct members *members = &gateway->keeper->catalog.members;
    uint64_t nodes = 0;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        const struct peer *peer = &gateway->peers->nodes[member->node];
        if (peer->alive && peer->incarnation == member->incarnation && peer->catalog_version > 0)
            nodes |= node_bit(member->node);
    }
    return nodes;
}

static bool is_among(const struct buffer *groups, uint32_t group)
{
    for (size_t at = 0; at < groups->size; at += sizeof group)
        if (load_u32(groups->data + at) == group)
            return true;
    return false;
}

/* Busy groups get their turn before the sweep's. */
static void take_reports(struct balancer *balancer, struct plan *plan)
{
    struct buffer seen = {0};
    for (struct reader reader = reader_of(buffer_bytes(&balancer->reports)); reader_has_more(&reader);) {
        bool finished = reader_u8(&reader) != 0;
        uint32_t group = reader_varint32(&reader);
        uint64_t revision = reader_varint(&reader);
        const struct partition_placement *partition = catalog_partition(plan->catalog, group);
        if (partition == NULL || partition->members.revision != revision || partition->moving != finished ||
            (!finished && !plan_has_room(plan, MOTIVE_RESCUE)) || is_among(&seen, group))
            continue;
        size_t planned_bytes = plan->steps.size;
        if (finished)
            rebalance_step_write(&plan->steps, (struct rebalance_step){STEP_SETTLE, group, .revision = revision});
        else
            plan_consider(plan, partition, MOTIVE_RESCUE);
        if (!finished && balancer->motive != MOTIVE_RESCUE)
            plan_consider(plan, partition, MOTIVE_REHOUSE);
        if (plan->steps.size > planned_bytes)
            buffer_put_u32(&seen, group);
    }
    buffer_free(&seen);
    buffer_free(&balancer->reports);
}

/* A node departs only once the catalog's own group has taken its vote away. */
static void see_nodes_out(struct balancer *balancer, struct plan *plan)
{
    const struct catalog *catalog = plan->catalog;
    uint64_t now_ms = scheduler_now_ms(balancer->gateway->scheduler);
    for (uint32_t node = 1; node <= NODES_MAX; node++) {
        enum node_state state = catalog->roster.nodes[node].state;
        uint64_t *since_ms = &balancer->departing_since_ms[node];
        *since_ms = state != NODE_DEPARTING ? 0 : *since_ms != 0 ? *since_ms : now_ms;
        if (state == NODE_LEAVING && catalog->tally.replicas[node] + catalog->tally.leaving[node] == 0 &&
            group_has_settled(balancer->gateway->keeper->service.group))
            rebalance_step_write(&plan->steps, (struct rebalance_step){STEP_LET_DEPART, .from = node});
        if (state == NODE_DEPARTING &&
            (!peers_is_alive(balancer->gateway->peers, node) || now_ms - *since_ms >= DEPARTURE_MS_MAX))
            rebalance_step_write(&plan->steps, (struct rebalance_step){STEP_DISMISS, .from = node});
    }
}

/* Whatever may have made something urgent cuts a sweep short. Other changes wait for its end. */
static void begin_sweep_if_due(struct balancer *balancer, const struct plan *plan)
{
    const struct catalog *catalog = plan->catalog;
    uint64_t term = group_term(balancer->gateway->keeper->service.group);
    if (term == balancer->term && catalog->roster.version == balancer->roster_version &&
        plan->ready_nodes == balancer->ready_nodes && plan->full_nodes == balancer->full_nodes &&
        (balancer->motive != MOTIVE_COUNT ||
         (catalog->version == balancer->catalog_version && (balancer->is_calm || !catalog->levelling))))
        return;
    balancer->term = term;
    balancer->roster_version = catalog->roster.version;
    balancer->ready_nodes = plan->ready_nodes;
    balancer->full_nodes = plan->full_nodes;
    balancer->catalog_version = catalog->version;
    balancer->motive = MOTIVE_RESCUE;
    balancer->is_calm = true;
    balancer->next_entity = 0;
}

/* Returns whether it got to the end. An entity that has gone from under it makes it start over. */
static bool sweep_on(struct balancer *balancer, struct plan *plan, size_t *visits)
{
    const struct entity *entity = catalog_entity(plan->catalog, balancer->next_entity);
    for (entity = entity != NULL ? entity : plan->catalog->entities; entity != NULL; entity = entity->by_id.next) {
        balancer->next_entity = entity->id;
        if (*visits >= VISITS_MAX)
            return false;
        for (size_t i = 0; i < entity->partition_count; i++, ++*visits) {
            if (!plan_has_room(plan, balancer->motive))
                return false;
            plan_consider(plan, &entity->partitions[i], balancer->motive);
        }
    }
    balancer->next_entity = 0;
    return true;
}

/* What is decided for one motive is in the catalog before the next has its turn. */
static void sweep(struct balancer *balancer, struct plan *plan)
{
    size_t visits = 0, moves = plan->moves;
    while (balancer->motive != MOTIVE_COUNT && plan->moves == moves && sweep_on(balancer, plan, &visits))
        balancer->motive++;
}

static bool has_levelled(const struct balancer *balancer, const struct plan *plan)
{
    const struct catalog *catalog = plan->catalog;
    return balancer->motive == MOTIVE_COUNT && balancer->is_calm &&
           roster_in_state(&catalog->roster, NODE_LEAVING) == 0 &&
           (roster_in_state(&catalog->roster, NODE_MEMBER) & ~plan->ready_nodes) == 0;
}

static void on_answered(struct call *call, const struct error *failure)
{
    struct balancer *balancer = CONTAINER_OF(call, struct balancer, request);
    if (failure != NULL)
        balancer->term = 0; /* so that what may not have happened is planned again */
    timer_start(&balancer->round, ROUND_MS);
}

static void make_round(struct timer *timer)
{
    struct balancer *balancer = CONTAINER_OF(timer, struct balancer, round);
    struct gateway *gateway = balancer->gateway;
    const struct catalog *catalog = gateway_catalog(gateway);
    timer_start(timer, RESTING_ROUND_MS);
    if (!gateway->keeper->service.open || catalog->version == 0 || call_is_running(&balancer->request))
        return;

    struct plan plan;
    plan_init(&plan, catalog, find_ready_nodes(gateway), manage_full_nodes(gateway));
    begin_sweep_if_due(balancer, &plan);
    take_reports(balancer, &plan);
    sweep(balancer, &plan);
    see_nodes_out(balancer, &plan);
    balancer->is_calm &= plan.steps.size == 0 && catalog->moving_count == 0;
    if (catalog->levelling && has_levelled(balancer, &plan))
        rebalance_step_write(&plan.steps, (struct rebalance_step){STEP_LEVELLED, .revision = catalog->roster.version});
    if (plan.steps.size > 0) {
        struct request *request = request_new(OPERATION_REBALANCE);
        buffer_put(&request->operation, buffer_bytes(&plan.steps));
        channel_submit(channel_to(gateway, CATALOG_GROUP), request, &balancer->request);
    }
    buffer_free(&plan.steps);
    if (balancer->motive != MOTIVE_COUNT || catalog->moving_count > 0 || catalog->levelling)
        timer_start(timer, ROUND_MS);
}

static void hasten(struct balancer *balancer)
{
    if (balancer->gateway->keeper->service.open &&
        balancer->round.due_ms > scheduler_now_ms(balancer->gateway->scheduler) + ROUND_MS)
        timer_start(&balancer->round, ROUND_MS);
}

static void on_report(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    (void)node, (void)type;
    struct balancer *balancer = CONTAINER_OF(listener, struct balancer, listener);
    if (balancer->gateway->keeper->service.open && balancer->reports.size < REPORT_BYTES_MAX)
        buffer_put(&balancer->reports, content);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    (void)node;
    struct balancer *balancer = CONTAINER_OF(listener, struct balancer, listener);
    if (event != PEER_WRITABLE && find_ready_nodes(balancer->gateway) != balancer->ready_nodes)
        hasten(balancer);
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    if (entity <= CATALOG_GROUP)
        hasten(CONTAINER_OF(watcher, struct balancer, watcher));
}

void balancer_init(struct balancer *balancer, struct gateway *gateway)
{
    *balancer = (struct balancer){.gateway = gateway,
                                  .request.done = on_answered,
                                  .listener = {.parcel = on_report, .event = on_peer_event},
                                  .watcher.changed = on_catalog_changed};
    timer_init(&balancer->round, gateway->scheduler, make_round);
    timer_start(&balancer->round, RESTING_ROUND_MS);
    peers_listen(gateway->peers, &balancer->listener);
    peers_route(gateway->peers, PARCEL_MOVES, &balancer->listener);
    gateway_watch_catalog(gateway, &balancer->watcher);
}

void balancer_free(struct balancer *balancer)
{
    call_cancel(&balancer->request);
    timer_stop(&balancer->round);
    catalog_unwatch(&balancer->watcher);
    buffer_free(&balancer->reports);
}
