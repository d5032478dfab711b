/* Health, drains and upgrades. */
#include "broker/admin/api.h"
#include "replication/host.h"

void api_live(struct exchange *exchange)
{
    json_object *body = json_object_new_object();
    json_set_flag(body, "live", true);
    exchange_reply(exchange, 200, body);
}

static void reply_with_readiness(struct exchange *exchange)
{
    bool ready = exchange->waiting.readiness.ready;
    json_object *body = json_object_new_object();
    json_set_flag(body, "ready", ready);
    if (!ready)
        json_set_flag(body, "joined", gateway_catalog(exchange->gateway)->version > 0);
    exchange_reply(exchange, ready ? 200 : 503, body);
}

void api_health(struct exchange *exchange)
{
    exchange_then(exchange, reply_with_readiness);
    shard_check_readiness(exchange->service->shard, &exchange->waiting.readiness);
}

static void reply_with_drain(struct exchange *exchange)
{
    const struct drain_progress *progress = &exchange->waiting.drain.progress;
    json_object *body = json_object_new_object();
    json_set_flag(body, "draining", progress->draining);
    json_set_flag(body, "drained", progress->drained);
    json_set_flag(body, "overdue", progress->overdue);
    json_set_number(body, "leaders", progress->leaders);
    json_set_number(body, "clients", progress->clients);
    exchange_reply(exchange, 200, body);
}

static void order_drain(struct exchange *exchange, enum drain_order order)
{
    uint32_t node = api_read_node_id(exchange);
    if (node == 0)
        return;
    exchange_then(exchange, reply_with_drain);
    shard_order_drain(exchange->service->shard, node, order, &exchange->waiting.drain);
}

void api_show_drain(struct exchange *exchange)
{
    order_drain(exchange, DRAIN_REPORT);
}

void api_begin_drain(struct exchange *exchange)
{
    json_object *body = api_read_body(exchange, (const char *[]){"force", NULL}), *force;
    if (body == NULL)
        return;
    struct error error;
    if (json_optional(body, "force", json_type_boolean, &force, &error) == RB_OK)
        order_drain(exchange, json_member_flag(body, "force") ? DRAIN_FORCE : DRAIN_BEGIN);
    else
        exchange_fail(exchange, &error);
    json_object_put(body);
}

void api_undo_drain(struct exchange *exchange)
{
    order_drain(exchange, DRAIN_UNDO);
}

void api_describe_versions(json_object *described, struct exchange *exchange)
{
    struct cluster_versions versions = shard_versions(exchange->service->shard);
    json_set_number(described, "version", versions.current);
    if (versions.newest > versions.current && versions.current != 0)
        json_set_number(described, "pending_version", versions.newest);
}

void api_describe_release(json_object *described, struct exchange *exchange, uint32_t node)
{
    const struct peers *peers = &shard_host(exchange->service->shard)->peers;
    const struct peer *peer = &peers->nodes[node];
    json_set_flag(described, "draining", peer->alive && peers_is_draining(peers, node));
    if (peer->boot == 0)
        return;
    json_set_text(described, "release", release_format(&peer->release).text);
    json_set_number(described, "version", peer->version);
}

static void reply_with_versions(struct exchange *exchange)
{
    json_object *body = json_object_new_object();
    api_describe_versions(body, exchange);
    exchange_reply(exchange, 200, body);
}

void api_finalize_upgrade(struct exchange *exchange)
{
    if (!exchange_awaits_catalog(exchange) && api_read_empty_body(exchange))
        shard_finalize_upgrade(exchange->service->shard, exchange_then(exchange, reply_with_versions));
}
