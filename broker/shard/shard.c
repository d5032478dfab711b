#include "broker/shard/shard.h"

#include "broker/gateway/core.h"
#include "broker/shard/janitor.h"
#include "broker/shard/placement.h"
#include "broker/shard/survey.h"

enum { REQUEST_TIMEOUT_MS = 20000 };

struct shard {
    struct host host;
    struct service_router router;
    struct keeper keeper;
    struct membership membership;
    struct placement placement;
    struct gateway gateway;
    struct surveyor surveyor;
    struct janitor janitor;
    bool stopped;
};

static uint64_t or_standard(uint64_t value, uint64_t standard)
{
    return value != 0 ? value : standard;
}

static enum status load(struct shard *shard, const char *cluster, struct error *error)
{
    if (membership_open(&shard->membership, &shard->host, &shard->keeper, cluster, error) != RB_OK ||
        host_load(&shard->host, error) != RB_OK)
        return error->code;
    surveyor_init(&shard->surveyor, &shard->membership);
    placement_init(&shard->placement, &shard->host, &shard->gateway);
    return membership_resume(&shard->membership, error);
}

enum status shard_open(const struct shard_options *options, struct shard **shard, struct error *error)
{
    struct shard *opened = NEW(struct shard);
    host_init(&opened->host, &(struct host_options){options->scheduler, options->storage, options->network,
                                                    options->node, options->nodes, options->node_count,
                                                    or_standard(options->log_retained_bytes, 64 * MIB),
                                                    or_standard(options->cache_bytes, 128 * MIB)});
    service_router_init(&opened->router, &opened->host);
    gateway_init(&opened->gateway, &opened->host.peers, &opened->keeper,
                 or_standard(options->request_timeout_ms, REQUEST_TIMEOUT_MS),
                 or_standard(options->held_request_bytes, 32 * MIB));
    janitor_init(&opened->janitor, &opened->gateway);
    if (load(opened, options->cluster, error) != RB_OK) {
        shard_free(opened);
        options->network->handler = NULL;
        return error->code;
    }
    *shard = opened;
    return RB_OK;
}

void shard_stop(struct shard *shard)
{
    if (shard->stopped)
        return;
    shard->stopped = true;
    surveyor_free(&shard->surveyor);
    janitor_free(&shard->janitor);
    placement_free(&shard->placement);
    gateway_free(&shard->gateway);
    membership_free(&shard->membership);
    keeper_free(&shard->keeper);
    host_stop(&shard->host);
}

void shard_free(struct shard *shard)
{
    shard_stop(shard);
    host_free(&shard->host);
    free(shard);
}

struct gateway *shard_gateway(struct shard *shard)
{
    return &shard->gateway;
}

struct host *shard_host(struct shard *shard)
{
    return &shard->host;
}

enum status shard_found_cluster(struct shard *shard, struct error *error)
{
    return membership_found(&shard->membership, error);
}

bool shard_can_serve(struct shard *shard)
{
    return membership_is_admitted(&shard->membership, shard->host.peers.self) && keeper_is_current(&shard->keeper);
}

void shard_survey(struct shard *shard, struct survey_call *call)
{
    surveyor_ask(&shard->surveyor, call);
}
