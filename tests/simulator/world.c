#include "tests/simulator/world.h"

#include "replication/replica.h"

#define PATIENCE_MS (60 * SECOND_MS)

static const char *const ADDRESSES[WORLD_NODES_MAX] = {"one:1",  "two:1", "three:1", "four:1",
                                                       "five:1", "six:1", "seven:1"};

static void follow_roster(struct world *world, const struct roster *roster)
{
    if (roster->version <= world->roster_version)
        return;
    world->roster_version = roster->version;
    for (uint32_t node = 1; node <= world->node_count; node++) {
        if (roster->nodes[node].state == NODE_REMOVED && world->states[node] != NODE_REMOVED)
            world->nodes[node].outside = true;
        world->states[node] = roster->nodes[node].state;
    }
}

static void on_stop_due(struct timer *timer)
{
    struct world_node *node = CONTAINER_OF(timer, struct world_node, stop);
    world_crash(node->world, node->process.node, CRASH_KILL);
}

static void on_turned(struct process *process)
{
    struct world_node *node = CONTAINER_OF(process, struct world_node, process);
    follow_roster(node->world, &gateway_catalog(shard_gateway(node->shard))->roster);
    if (node->finished && (node->outside || node->world->states[process->node] == NODE_DEPARTING))
        timer_start(&node->stop, 0);
    struct world_watcher *watcher, *following;
    LIST_FOREACH_SAFE (watcher, &node->world->watchers, link, following)
        if (watcher->turned != NULL)
            watcher->turned(watcher, process->node);
}

static void on_finished(struct broker_handler *handler, const struct error *failure)
{
    struct world_node *node = CONTAINER_OF(handler, struct world_node, handler);
    node->finished = true;
    node->failure = failure != NULL ? *failure : (struct error){0};
}

struct world *world_new(struct world_options options)
{
    CHECK(options.node_count >= 1 && options.node_count <= WORLD_NODES_MAX);
    struct world *world = NEW(struct world);
    timeline_init(&world->timeline, options.seed, options.verbose);
    wire_init(&world->wire, &world->timeline);
    world->node_count = options.node_count;
    for (uint32_t id = 1; id <= world->node_count; id++) {
        struct world_node *node = &world->nodes[id];
        world->node_ids[id - 1] = id;
        node->world = world;
        process_init(&node->process, &world->timeline, id, on_turned);
        disk_init(&node->disk, &node->process);
        node->options = options.limits;
        node->options.crew = &node->process.crew;
        node->handler.finished = on_finished;
        node->options.handler = &node->handler;
        node->options.release = &RELEASE;
        node->options.cluster = "simulated";
        node->options.node = id;
        node->options.nodes = world->node_ids;
        node->options.addresses = ADDRESSES;
        node->options.node_count = MAX(id, world->node_count - options.spare_count);
        node->outside = id > world->node_count - options.spare_count;
        timer_init(&node->stop, &world->timeline.scheduler, on_stop_due);
    }
    return world;
}

void world_free(struct world *world)
{
    world->timeline.verbose = false;
    for (uint32_t node = 1; node <= world->node_count; node++)
        world_wipe(world, node);
    timeline_free(&world->timeline);
    free(world);
}

void world_watch(struct world *world, struct world_watcher *watcher)
{
    LIST_INSERT_HEAD(&world->watchers, watcher, link);
}

void world_unwatch(struct world_watcher *watcher)
{
    LIST_REMOVE(watcher, link);
}

void world_run_for(struct world *world, uint64_t duration_ms)
{
    timeline_run(&world->timeline, duration_ms, NULL, NULL);
}

bool world_run_until(struct world *world, uint64_t duration_ms, bool (*condition)(void *context), void *context)
{
    return timeline_run(&world->timeline, duration_ms, condition, context);
}

enum status world_try_start(struct world *world, uint32_t node, struct error *error)
{
    struct world_node *starting = &world->nodes[node];
    size_t shard_count = timeline_between(&world->timeline, 1, WORLD_SHARDS_MAX);
    timeline_note(&world->timeline, "node %" PRIu32 " starts with %zu shards", node, shard_count);
    starting->finished = false;
    process_start(&starting->process, shard_count);
    struct wire_port *port = wire_attach(&world->wire, &starting->process);
    for (size_t shard = 0; shard < shard_count; shard++)
        starting->options.shards[shard] =
            (struct shard_ports){&starting->process.scheduler, &starting->disk.storage, &port->plugs[shard].network};
    if (broker_open(&starting->options, &starting->broker, error) == RB_OK) {
        starting->shard = broker_shard(starting->broker, timeline_between(&world->timeline, 0, shard_count - 1));
        wire_connect(&world->wire, node);
        return RB_OK;
    }
    wire_detach(&world->wire, node, false);
    process_end(&starting->process);
    scheduler_free(&starting->process.scheduler);
    return error->code;
}

void world_start(struct world *world, uint32_t node)
{
    struct error error;
    if (world->nodes[node].shard == NULL && world_try_start(world, node, &error) != RB_OK)
        timeline_fail(&world->timeline, "node %" PRIu32 " refuses its own data: %s", node, error.text);
}

bool world_found(struct world *world)
{
    struct error error;
    world_heal(world);
    do
        world_run_for(world, 10);
    while (!timeline_has_failed(&world->timeline) && shard_found_cluster(world->nodes[1].shard, &error) == RB_BUSY);
    process_wake(&world->nodes[1].process);
    return world_await_whole(world);
}

void world_crash(struct world *world, uint32_t node, enum crash crash)
{
    static const char *const names[] = {"is killed", "loses power", "reboots"};
    struct world_node *victim = &world->nodes[node];
    if (victim->shard == NULL)
        return;
    timeline_note(&world->timeline, "node %" PRIu32 " %s", node, names[crash]);
    timer_stop(&victim->stop);
    wire_detach(&world->wire, node, crash != CRASH_POWER_CUT);
    struct world_watcher *watcher, *following;
    LIST_FOREACH_SAFE (watcher, &world->watchers, link, following)
        if (watcher->stopping != NULL)
            watcher->stopping(watcher, node);
    broker_stop(victim->broker);
    process_end(&victim->process);
    broker_free(victim->broker);
    victim->shard = NULL;
    CHECK(victim->process.scheduler.heap_count == 0);
    scheduler_free(&victim->process.scheduler);
    world->batches_lost += disk_settle(&victim->disk, crash != CRASH_KILL);
}

void world_wipe(struct world *world, uint32_t node)
{
    world_crash(world, node, CRASH_KILL);
    timeline_note(&world->timeline, "node %" PRIu32 " is wiped", node);
    disk_erase(&world->nodes[node].disk);
}

void world_provide(struct world *world, uint32_t node)
{
    CHECK(world->nodes[node].outside);
    world_wipe(world, node);
    world->nodes[node].outside = false;
    world->wire.certified_ms[node] = timeline_unix_ms(&world->timeline);
    world_start(world, node);
}

const char *world_address(uint32_t node)
{
    return ADDRESSES[node - 1];
}

void world_pause(struct world *world, uint32_t node)
{
    timeline_note(&world->timeline, "node %" PRIu32 " is paused", node);
    process_set_paused(&world->nodes[node].process, true);
}

void world_resume(struct world *world, uint32_t node)
{
    if (!world->nodes[node].process.paused)
        return;
    timeline_note(&world->timeline, "node %" PRIu32 " goes on", node);
    process_set_paused(&world->nodes[node].process, false);
}

void world_set_clock_error(struct world *world, uint32_t node, int64_t error_ms)
{
    timeline_note(&world->timeline, "node %" PRIu32 "'s clock is off by %" PRId64 " ms", node, error_ms);
    world->nodes[node].process.clock_error_ms = error_ms;
}

void world_partition(struct world *world, unsigned node_bits)
{
    for (uint32_t from = 1; from <= world->node_count; from++) {
        if (node_bits & NODE_BIT(from))
            timeline_note(&world->timeline, "node %" PRIu32 " is on the far side of a partition", from);
        for (uint32_t to = 1; to <= world->node_count; to++)
            if (!(node_bits & NODE_BIT(from)) != !(node_bits & NODE_BIT(to)))
                wire_cut(&world->wire, from, to);
    }
}

void world_heal(struct world *world)
{
    timeline_note(&world->timeline, "all is healed");
    wire_mend(&world->wire);
    for (uint32_t node = 1; node <= world->node_count; node++) {
        if (!world->nodes[node].outside)
            world_start(world, node);
        world_resume(world, node);
    }
}

bool world_is_running(const struct world *world, uint32_t node)
{
    return world->nodes[node].shard != NULL && !world->nodes[node].process.paused;
}

struct gateway *world_gateway(struct world *world, uint32_t node)
{
    CHECK(world->nodes[node].shard != NULL);
    process_wake(&world->nodes[node].process);
    return shard_gateway(world->nodes[node].shard);
}

struct group *world_group(struct world *world, uint32_t node, uint64_t group)
{
    struct world_node *at = &world->nodes[node];
    if (at->shard == NULL)
        return NULL;
    struct shard *shard = broker_shard(at->broker, slot_shard(slot_of_group((uint32_t)group), &at->process.crew));
    return host_find_group(shard_host(shard), (uint32_t)group);
}

struct group *world_next_group(struct world *world, uint32_t node, struct group *previous)
{
    struct world_node *at = &world->nodes[node];
    for (size_t shard = previous != NULL ? previous->host->peers.shard : 0; shard < at->process.crew.count; shard++) {
        previous = host_next_group(shard_host(broker_shard(at->broker, shard)), previous);
        if (previous != NULL)
            break;
    }
    return previous;
}

uint32_t world_leader(struct world *world, uint64_t group)
{
    uint32_t leader = 0;
    uint64_t term = 0;
    for (uint32_t node = 1; node <= world->node_count; node++) {
        struct group *replica = world_group(world, node, group);
        if (replica != NULL && world_is_running(world, node) && group_is_leading(replica) &&
            group_term(replica) > term) {
            leader = node;
            term = group_term(replica);
        }
    }
    return leader;
}

uint32_t world_await_leader(struct world *world, uint64_t group)
{
    for (uint64_t waited_ms = 0; world_leader(world, group) == 0 && waited_ms < PATIENCE_MS; waited_ms++)
        world_run_for(world, 1);
    return world_leader(world, group);
}

bool world_move_leader(struct world *world, uint64_t group, uint32_t node)
{
    for (int attempt = 0; attempt < 50; attempt++) {
        uint32_t leader = world_await_leader(world, group);
        if (leader == node || leader == 0)
            return leader == node;
        group_transfer(world_group(world, leader, group), node);
        process_wake(&world->nodes[leader].process);
        world_run_for(world, 100);
    }
    return false;
}

static bool is_led_and_whole(struct world *world, uint64_t group)
{
    uint32_t leader = world_leader(world, group);
    return leader != 0 && group_is_whole(world_group(world, leader, group));
}

bool world_is_whole(struct world *world)
{
    const struct catalog *catalog = NULL;
    for (uint32_t node = 1; node <= world->node_count; node++) {
        if (world->nodes[node].outside)
            continue;
        if (!world_is_running(world, node) || !shard_can_serve(world->nodes[node].shard) ||
            world->states[node] != NODE_MEMBER)
            return false;
        catalog = gateway_catalog(shard_gateway(world->nodes[node].shard));
        if (catalog->moving_count > 0)
            return false;
    }
    CHECK(catalog != NULL);
    for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next)
        for (size_t i = 0; i < entity->partition_count; i++)
            if (!is_led_and_whole(world, entity->partitions[i].group))
                return false;
    return is_led_and_whole(world, CATALOG_GROUP);
}

static bool is_whole(void *world)
{
    return world_is_whole(world);
}

bool world_await_whole(struct world *world)
{
    return world_run_until(world, PATIENCE_MS, is_whole, world);
}
