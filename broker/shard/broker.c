#include "broker/shard/broker.h"

#include "broker/events/postman.h"
#include "broker/events/relay_watch.h"
#include "broker/geo/envoy.h"
#include "broker/shard/autoscaler.h"
#include "broker/shard/balancer.h"
#include "broker/shard/directory.h"
#include "broker/shard/janitor.h"
#include "broker/shard/parts.h"
#include "broker/shard/upgrade.h"

enum { REQUEST_TIMEOUT_MS = 20000, DRAIN_TIMEOUT_MS = 20000, HANDOVER_DELAY_MS = 30000 };
enum { SCRUB_INTERVAL_MS = 24 * 60 * 60 * 1000 };

struct broker {
    struct switchboard switchboard;
    /* These run on the first shard. */
    struct keeper keeper;
    struct membership membership;
    struct directory directory;
    struct balancer balancer;
    struct janitor janitor;
    struct autoscaler autoscaler;
    struct envoy envoy;
    struct drainer drainer;
    struct upgrader upgrader;
    struct refresher refresher;
    struct postman postman;
    struct relay_watch relay_watch;

    atomic_uint_fast64_t ready_until_ms;
    bool stopped;
    size_t shard_count;
    struct shard shards[];
};

static uint64_t or_standard(uint64_t value, uint64_t standard)
{
    return value != 0 ? value : standard;
}

static void init_shard(struct broker *broker, uint8_t number, const struct broker_options *options)
{
    struct shard *shard = &broker->shards[number];
    const struct shard_ports *ports = &options->shards[number];
    host_init(&shard->host, &(struct host_options){
                                .peers = {&broker->switchboard, number, ports->scheduler, ports->network, options->node,
                                          options->nodes, options->node_count},
                                .storage = ports->storage,
                                .log_retained_bytes = or_standard(options->log_retained_bytes, 64 * MIB),
                                .cache_bytes = or_standard(options->cache_bytes / broker->shard_count, 64 * MIB),
                                .scrub_interval_ms = or_standard(options->scrub_interval_ms, SCRUB_INTERVAL_MS),
                            });
    peers_self(&shard->host.peers)->release = *options->release;
    service_router_init(&shard->router, &shard->host);
    gateway_init(&shard->gateway, &shard->host.peers, &broker->keeper,
                 or_standard(options->request_timeout_ms, REQUEST_TIMEOUT_MS),
                 or_standard(options->held_request_bytes / broker->shard_count, 32 * MIB), options->messaging_units);
    shard->gateway.key_waits.refresher = &broker->refresher;
    border_init(&shard->border, &shard->host, &shard->gateway, options->cluster);
    shard->web = options->web;
    desk_init(&shard->desk, &shard->gateway);
    vault_init(&shard->vault, &shard->host);
    pipes_init(&shard->pipes, &shard->host.peers);
    presences_init(&shard->presences, &shard->host.peers);
    surveyor_init(&shard->surveyor, &shard->host, &broker->keeper);
    readiness_init(&shard->readiness, &shard->gateway, &broker->ready_until_ms);
    drain_orders_init(&shard->drain_orders, &shard->host.peers);
    inquirer_init(&shard->inquirer, shard);
    geo_watch_init(&shard->geo_watch, &shard->border);
    shard_add_examiner(shard, &shard->geo_watch.examiner);
    shard_add_metrics(shard, &shard->geo_watch.metrics);
    medic_init(&shard->medic, &shard->host, &broker->keeper);
    shard_add_examiner(shard, &shard->medic.examiner);
    steward_init(&shard->steward, &shard->host, &shard->gateway,
                 or_standard(options->handover_delay_ms, HANDOVER_DELAY_MS));
    shard_add_examiner(shard, &shard->steward.examiner);
}

static void open_directory(struct broker *broker, const struct broker_options *options)
{
    for (size_t i = 0; i < options->node_count; i++)
        broker->keeper.addresses[options->nodes[i]] = text_copy(options->addresses[i]);
    broker->keeper.zones[options->node] = text_copy(options->zone != NULL ? options->zone : "");
    directory_init(&broker->directory, &broker->shards[0].host.peers, &broker->keeper, &broker->drainer);
    shard_add_examiner(&broker->shards[0], &broker->directory.examiner);
}

static enum status load(struct broker *broker, const char *cluster, struct error *error)
{
    if (upgrader_load(&broker->upgrader, error) != RB_OK ||
        membership_open(&broker->membership, &broker->shards[0].host, &broker->keeper, cluster, error) != RB_OK)
        return error->code;
    for (struct shard *shard = broker->shards; shard < broker->shards + broker->shard_count; shard++) {
        if (host_load(&shard->host, error) != RB_OK)
            return error->code;
        placement_init(&shard->placement, &shard->host, &shard->gateway, &shard->steward, &shard->border);
    }
    return membership_resume(&broker->membership, error);
}

enum status broker_open(const struct broker_options *options, struct broker **broker, struct error *error)
{
    size_t count = options->crew->count;
    struct broker *opened = memory_zeroed(1, sizeof *opened + count * sizeof(struct shard));
    opened->switchboard.crew = options->crew;
    opened->switchboard.retired = &opened->keeper.catalog.retired;
    opened->shard_count = count;
    for (size_t number = 0; number < count; number++)
        init_shard(opened, (uint8_t)number, options);
    balancer_init(&opened->balancer, &opened->shards[0].gateway);
    janitor_init(&opened->janitor, &opened->shards[0].gateway);
    autoscaler_init(&opened->autoscaler, &opened->shards[0].gateway);
    drainer_init(&opened->drainer, opened->shards, or_standard(options->drain_timeout_ms, DRAIN_TIMEOUT_MS),
                 options->handler);
    upgrader_init(&opened->upgrader, &opened->shards[0], &opened->keeper, options->handler);
    refresher_init(&opened->refresher, &opened->shards[0].gateway, options->crew, options->web);
    postman_init(&opened->postman, &opened->shards[0].gateway, options->web);
    relay_watch_init(&opened->relay_watch, &opened->shards[0].gateway, &opened->shards[0].presences);
    if (load(opened, options->cluster, error) != RB_OK) {
        broker_free(opened);
        for (size_t number = 0; number < count; number++)
            options->shards[number].network->handler = NULL;
        return error->code;
    }
    open_directory(opened, options);
    shard_add_examiner(&opened->shards[0], &opened->refresher.examiner);
    shard_add_metrics(&opened->shards[0], &opened->refresher.metrics);
    envoy_init(&opened->envoy, &opened->shards[0].border, &opened->keeper);
    shard_add_examiner(&opened->shards[0], &opened->postman.examiner);
    shard_add_metrics(&opened->shards[0], &opened->postman.metrics);
    opened->membership.handler = options->handler;
    *broker = opened;
    return RB_OK;
}

void broker_wind_down(struct broker *broker)
{
    drainer_wind_down(&broker->drainer);
}

void broker_stop(struct broker *broker)
{
    if (broker->stopped)
        return;
    broker->stopped = true;
    envoy_free(&broker->envoy);
    directory_free(&broker->directory);
    balancer_free(&broker->balancer);
    janitor_free(&broker->janitor);
    autoscaler_free(&broker->autoscaler);
    drainer_free(&broker->drainer);
    upgrader_free(&broker->upgrader);
    relay_watch_free(&broker->relay_watch);
    postman_free(&broker->postman);
    refresher_free(&broker->refresher);
    for (struct shard *shard = broker->shards; shard < broker->shards + broker->shard_count; shard++) {
        vault_free(&shard->vault);
        presences_free(&shard->presences);
        pipes_free(&shard->pipes);
        surveyor_free(&shard->surveyor);
        readiness_free(&shard->readiness);
        drain_orders_free(&shard->drain_orders);
        canvasses_end(&shard->canvasses);
        placement_free(&shard->placement);
        medic_free(&shard->medic);
        inquirer_free(&shard->inquirer);
        steward_free(&shard->steward);
        gateway_free(&shard->gateway);
        border_free(&shard->border);
    }
    membership_free(&broker->membership);
    keeper_free(&broker->keeper);
    for (size_t number = 0; number < broker->shard_count; number++)
        host_stop(&broker->shards[number].host);
}

void broker_free(struct broker *broker)
{
    broker_stop(broker);
    for (size_t number = 0; number < broker->shard_count; number++)
        host_free(&broker->shards[number].host);
    free(broker);
}

struct shard *broker_shard(struct broker *broker, size_t number)
{
    return &broker->shards[number];
}
