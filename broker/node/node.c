#include "broker/node/node.h"

#include "broker/node/entrance.h"
#include "storage/rocks.h"

struct node {
    const struct config *config;
    struct loop loop;
    struct storage *storage;
    struct network *network;
    struct shard *shard;
};

static enum status open_links(struct node *node, struct error *error)
{
    const struct config *config = node->config;
    struct peer_links_options options = {
        .cluster = config->cluster,
        .node = (uint32_t)config->node,
        .listen = config->peer_listen,
        .peers = config->peers.list,
        .peer_count = config->peers.count,
        .tls = {config->peer_certificate_file, config->peer_key_file, config->peer_ca_file},
    };
    return peer_links_open(&node->loop, &options, &node->network, error);
}

static enum status open_shard(struct node *node, struct error *error)
{
    const struct config *config = node->config;
    uint32_t nodes[NODES_MAX];
    for (size_t i = 0; i < config->peers.count; i++)
        nodes[i] = config->peers.list[i].node;
    struct shard_options options = {
        .scheduler = &node->loop.scheduler,
        .storage = node->storage,
        .network = node->network,
        .cluster = config->cluster,
        .node = (uint32_t)config->node,
        .nodes = nodes,
        .node_count = config->peers.count,
        .log_retained_bytes = config->log_retained_kb * KIB,
        .cache_bytes = config->cache_mb * MIB,
        .held_request_bytes = config->held_requests_mb * MIB,
        .request_timeout_ms = config->request_timeout_ms,
    };
    struct shard *shard;
    if (shard_open(&options, &shard, error) != RB_OK)
        return error_wrap(error, "cannot use the data in %s", config->data_dir);
    node->shard = shard;
    return RB_OK;
}

static enum status serve_clients(struct node *node, struct error *error)
{
    const struct config *config = node->config;
    struct platform *platform = &node->loop.platform;
    struct entrance entrance;
    if (entrance_open(&entrance, &node->loop, config, node->shard, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < config->listen.count; i++)
        log_write(platform, LOG_INFO, "raftbus " RAFTBUS_VERSION ", node %" PRIu64 " of the cluster %s, listens on %s",
                  config->node, config->cluster, endpoint_format(&config->listen.list[i]).text);
    loop_run_until_signal(&node->loop);
    log_write(platform, LOG_INFO, "stopping");
    entrance_close(&entrance);
    return RB_OK;
}

/* Of whatever was opened, in the order that the shard asks for. */
static void close_parts(struct node *node)
{
    if (node->shard != NULL)
        shard_stop(node->shard);
    if (node->network != NULL)
        peer_links_stop(node->network);
    if (node->storage != NULL)
        rocks_close(node->storage);
    if (node->shard != NULL)
        shard_free(node->shard);
    if (node->network != NULL)
        peer_links_free(node->network);
}

enum status node_run(const struct config *config, struct error *error)
{
    struct node node = {.config = config};
    loop_hold_stop_signals();
    loop_init(&node.loop);
    bool served = rocks_open(&node.loop, config->data_dir, &node.storage, error) == RB_OK &&
                  open_links(&node, error) == RB_OK && open_shard(&node, error) == RB_OK &&
                  serve_clients(&node, error) == RB_OK;
    close_parts(&node);
    loop_free(&node.loop);
    return served ? RB_OK : error->code;
}
