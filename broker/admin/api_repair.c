/* `cluster verify` and `cluster recover`. Each request answers at once, and the client asks again until it is over. */
#include "broker/admin/api.h"
#include "broker/shard/recovery.h"
#include "replication/host.h"

static void inquire(struct exchange *exchange, enum question question, exchange_step *next)
{
    exchange_then(exchange, next);
    shard_inquire(exchange->service->shard, question, (struct bytes){0}, &exchange->waiting.inquest);
}

static void reply_with_progress(struct exchange *exchange)
{
    struct repair_progress progress = inquest_progress(&exchange->waiting.inquest);
    json_object *body = json_object_new_object();
    json_set_number(body, "silent_node", exchange->waiting.inquest.silent_node);
    json_set_number(body, "unverified", progress.status.unverified);
    json_set_number(body, "mending", progress.status.mending);
    json_set_number(body, "stuck", progress.status.stuck);
    json_set_number(body, "condemned", progress.status.condemned);
    json_set_number(body, "disputed", progress.status.disputed);
    json_object *totals = json_set_object(body, "totals");
    json_set_number(totals, "replicas", progress.counts.scrubbed_replicas);
    json_set_number(totals, "bytes", progress.counts.scrubbed_bytes);
    json_set_number(totals, "mismatches", progress.counts.mismatches);
    json_set_number(totals, "damaged_packs", progress.counts.damaged_packs);
    json_set_number(totals, "mended_packs", progress.counts.mended_packs);
    json_set_number(totals, "condemned_replicas", progress.counts.condemned_replicas);
    exchange_reply(exchange, 200, body);
}

void api_show_verification(struct exchange *exchange)
{
    inquire(exchange, QUESTION_PROGRESS, reply_with_progress);
}

void api_verify(struct exchange *exchange)
{
    if (api_read_empty_body(exchange))
        inquire(exchange, QUESTION_VERIFY, reply_with_progress);
}

static void describe_stranded(json_object *described, const struct catalog *catalog, const struct stranded_group *group)
{
    const struct entity *entity = catalog_group_entity(catalog, group->group);
    json_set_number(described, "group", group->group);
    if (entity != NULL) {
        json_set_text(described, "namespace", catalog_namespace(catalog, entity->namespace_id)->name);
        json_set_text(described, "entity", entity->name);
        json_set_number(described, "partition", group->group - entity->id);
    }
    json_set_number(described, "survivor", group->survivor);
    json_set_number(described, "complete_until_ms", group->time_ms);
}

static void reply_with_plan(struct exchange *exchange, bool takes_step)
{
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    struct recovery recovery;
    struct error error;
    if (recovery_plan(&recovery, &shard_host(exchange->service->shard)->peers, catalog, &exchange->waiting.inquest,
                      &error) != RB_OK) {
        recovery_free(&recovery);
        exchange_fail(exchange, &error);
        return;
    }
    if (takes_step && (recovery_includes_catalog(&recovery) || gateway_catalog_is_current(exchange->gateway)))
        recovery_step(&recovery);
    json_object *body = json_object_new_object(), *stranded = json_set_array(body, "stranded");
    for (size_t i = 0; i < recovery.stranded_count; i++)
        describe_stranded(json_append_object(stranded), catalog, &recovery.stranded[i]);
    recovery_free(&recovery);
    exchange_reply(exchange, 200, body);
}

static void show_plan(struct exchange *exchange)
{
    reply_with_plan(exchange, false);
}

static void take_step(struct exchange *exchange)
{
    reply_with_plan(exchange, true);
}

void api_show_recovery(struct exchange *exchange)
{
    inquire(exchange, QUESTION_REPLICAS, show_plan);
}

void api_recover(struct exchange *exchange)
{
    if (api_read_empty_body(exchange))
        inquire(exchange, QUESTION_REPLICAS, take_step);
}
