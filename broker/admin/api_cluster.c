#include "broker/admin/api.h"
#include "broker/catalog/spread.h"

static void describe_findings(json_object *array, const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->list[i];
        json_object *described = json_append_object(array);
        json_set_text(described, "severity", severity_name(finding->severity));
        json_set_text(described, "code", finding->code);
        if (finding->node != 0)
            json_set_number(described, "node", finding->node);
        json_set_text(described, "cause", finding->cause);
        json_set_text(described, "remedy", finding->remedy);
    }
}

static void reply_with_survey(struct exchange *exchange)
{
    const struct survey_call *survey = &exchange->waiting.survey;
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    json_object *body = json_object_new_object();
    json_set_flag(body, "founded", survey->founded);
    json_set_flag(body, "healthy", survey->healthy);
    json_set_flag(body, "balanced", spread_is_settled(catalog));
    json_set_number(body, "groups", survey->groups);
    api_describe_versions(body, exchange);
    describe_findings(json_set_array(body, "findings"), survey->findings);
    json_object *nodes = json_set_array(body, "nodes");
    for (const struct node_report *report = survey->nodes; report < survey->nodes + survey->node_count; report++) {
        json_object *node = json_append_object(nodes);
        json_set_number(node, "id", report->node);
        const struct roster_node *listed = &catalog->roster.nodes[report->node];
        json_set_text(node, "state", node_state_name(listed->state));
        json_set_text(node, "zone", listed->zone != NULL ? listed->zone : "");
        json_set_flag(node, "reachable", report->reachable);
        json_set_flag(node, "admitted", report->admitted);
        api_describe_release(node, exchange, report->node);
        json_set_number(node, "shards", report->shards);
        json_set_number(node, "replicas", report->replicas);
        json_set_number(node, "leaders", report->leaders);
        json_set_number(node, "leaders_degraded", report->leaders_degraded);
    }
    exchange_reply(exchange, 200, body);
}

void api_show_cluster(struct exchange *exchange)
{
    exchange_then(exchange, reply_with_survey);
    shard_survey(exchange->service->shard, &exchange->waiting.survey);
}

void api_found_cluster(struct exchange *exchange)
{
    if (!api_read_empty_body(exchange))
        return;
    struct error error;
    if (shard_found_cluster(exchange->service->shard, &error) != RB_OK) {
        exchange_fail(exchange, &error);
        return;
    }
    json_object *body = json_object_new_object();
    json_set_flag(body, "founded", true);
    exchange_reply(exchange, 200, body);
}
