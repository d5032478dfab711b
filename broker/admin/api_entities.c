#include "broker/admin/api.h"
#include "broker/admin/json_rule.h"
#include "broker/admin/json_settings.h"

json_object *api_describe(const struct target *target)
{
    json_object *described = json_object_new_object();
    json_set(described, "name", json_of_bytes(target->name));
    if (target->subscription != NULL)
        json_set_text(described, "topic", target->entity->name);
    if (target->rule != NULL && target->subscription != NULL)
        json_set_text(described, "subscription", target->subscription->name);
    json_set_number(described, "created_ms", target->created_ms);
    json_set_number(described, "updated_ms", target->updated_ms);
    if (target->entity->restore != 0)
        json_set_flag(described, "restoring", true);
    if (target->rule != NULL)
        rule_to_json(described, &target->rule->rule);
    else
        json_set(described, "settings", settings_to_json(target->settings, TARGET_KINDS[target->kind].settings));
    return described;
}

void api_describe_counts(json_object *owner, const struct target *target, const struct entity_counts *counts)
{
    json_object *described = json_set_object(owner, "counts");
    json_set_number(described, "active", counts->active);
    json_set_number(described, "deferred", counts->deferred);
    json_set_number(described, "scheduled", counts->scheduled);
    json_set_number(described, "dead_lettered", counts->dead_lettered);
    json_set_number(described, "transferring", counts->transferring);
    json_set_number(described, "transfer_dead_lettered", counts->transfer_dead_lettered);
    json_set_number(described, "size_bytes", counts->size_bytes);
    if (target->kind == TARGET_TOPIC)
        json_set_number(described, "subscriptions", HASH_CNT(by_number, target->entity->subscriptions));
}

static void describe_partition(json_object *described, const struct partition_placement *placement, uint32_t leader,
                               uint64_t term)
{
    json_set_number(described, "leader", leader);
    json_set_number(described, "term", term);
    json_object *replicas = json_set_array(described, "replicas");
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        if (members_on_node(&placement->members, node) != NULL)
            json_object_array_add(replicas, json_object_new_uint64(node));
}

void api_show(struct exchange *exchange)
{
    struct target target;
    if (!api_find(exchange, exchange->kind, &target) || exchange_awaits_inspections(exchange, &target, 1))
        return;
    const struct inspection *inspection = exchange_inspection(exchange, &target);
    if (inspection->failure.code != RB_OK) {
        exchange_fail(exchange, &inspection->failure);
        return;
    }
    json_object *body = api_describe(&target);
    if (target.kind != TARGET_RULE)
        api_describe_counts(body, &target, &inspection->result.counts);
    json_object *partitions = json_set_array(body, "partitions");
    for (size_t i = 0; i < target.entity->partition_count; i++)
        describe_partition(json_append_object(partitions), &target.entity->partitions[i], inspection->result.leaders[i],
                           inspection->result.terms[i]);
    exchange_reply(exchange, 200, body);
}

static void reply_changed(struct exchange *exchange)
{
    struct target target;
    if (api_find(exchange, exchange->kind, &target))
        exchange_reply(exchange, strcmp(exchange->request->method, "PUT") == 0 ? 201 : 200, api_describe(&target));
}

static enum status read_draft(struct exchange *exchange, json_object *body, struct draft *draft, struct error *error)
{
    if (exchange->kind == TARGET_RULE)
        return rule_from_json(body, buffer_bytes(&exchange->parameters[LEVEL_RULE]), draft, error);
    json_object *settings, *rule;
    if (json_optional(body, "settings", json_type_object, &settings, error) != RB_OK ||
        json_optional(body, "rule", json_type_object, &rule, error) != RB_OK ||
        settings_from_json(settings, TARGET_KINDS[exchange->kind].settings, &draft->settings, error) != RB_OK)
        return error->code;
    if (rule == NULL)
        return RB_OK;
    if (json_check_keys(rule, RULE_JSON_KEYS, error) != RB_OK)
        return error->code;
    return rule_from_json(rule, bytes_of_text(RULE_DEFAULT_NAME), draft, error);
}

/* Creates a child of `found`, or else changes `found` itself. */
static void change(struct exchange *exchange, const struct target *found, const char *const *known_keys)
{
    json_object *body = api_read_body(exchange, known_keys);
    if (body == NULL)
        return;
    bool updating = found->kind == exchange->kind;
    struct bytes name = buffer_bytes(&exchange->parameters[TARGET_KINDS[exchange->kind].level]);
    struct draft draft;
    draft_init(&draft, updating ? found : NULL);
    struct error error;
    if (read_draft(exchange, body, &draft, &error) != RB_OK)
        exchange_fail(exchange, &error);
    else if (updating)
        target_update(exchange->gateway, found, found->version, &draft,
                      exchange_then_describe(exchange, reply_changed));
    else
        target_create(exchange->gateway, found, exchange->kind, name, &draft,
                      exchange_then_describe(exchange, reply_changed));
    draft_free(&draft);
    json_object_put(body);
}

void api_create(struct exchange *exchange)
{
    const char *const known_keys[] = {"settings", exchange->kind == TARGET_SUBSCRIPTION ? "rule" : NULL, NULL};
    struct target parent;
    if (api_find(exchange, TARGET_KINDS[exchange->kind].parent, &parent))
        change(exchange, &parent, exchange->kind == TARGET_RULE ? RULE_JSON_KEYS : known_keys);
}

void api_update(struct exchange *exchange)
{
    struct target target;
    if (api_find(exchange, exchange->kind, &target))
        change(exchange, &target, exchange->kind == TARGET_RULE ? RULE_JSON_KEYS : (const char *[]){"settings", NULL});
}

static enum status write_rule(json_object *given, struct buffer *rules, struct error *error)
{
    /* The rest is what a list tells of a rule, so that a list can be put back as it is. */
    static const char *const keys[] = {"name",         "filter",     "action",     "topic",
                                       "subscription", "created_ms", "updated_ms", NULL};
    json_object *name = json_member(given, "name", json_type_string);
    if (name == NULL)
        return error_set(error, RB_INVALID, "it must be an object with a 'name'");
    struct draft draft;
    draft_init(&draft, NULL);
    bool valid =
        json_check_keys(given, keys, error) == RB_OK && rule_from_json(given, json_bytes(name), &draft, error) == RB_OK;
    if (valid)
        rule_write(rules, &draft.rule);
    draft_free(&draft);
    return valid ? RB_OK : error->code;
}

static enum status write_rules(json_object *body, struct buffer *rules, struct error *error)
{
    if (json_member(body, "rules", json_type_array) == NULL)
        return error_set(error, RB_INVALID, "'rules' must be a list");
    for (size_t i = 0; i < json_member_length(body, "rules"); i++)
        if (write_rule(json_member_element(body, "rules", i), rules, error) != RB_OK)
            return error_wrap(error, "rule %zu", i + 1);
    return RB_OK;
}

void api_replace_rules(struct exchange *exchange)
{
    struct target owner;
    json_object *body = api_find(exchange, TARGET_SUBSCRIPTION, &owner)
                            ? api_read_body(exchange, (const char *[]){"rules", "total", NULL})
                            : NULL;
    if (body == NULL)
        return;
    struct buffer rules = {0};
    struct error error;
    if (write_rules(body, &rules, &error) == RB_OK)
        manage_replace_rules(exchange->gateway, owner.entity->id, owner.subscription->number, buffer_bytes(&rules),
                             exchange_then_describe(exchange, api_list));
    else
        exchange_fail(exchange, &error);
    buffer_free(&rules);
    json_object_put(body);
}

void api_delete(struct exchange *exchange)
{
    struct target target;
    if (api_find(exchange, exchange->kind, &target))
        target_delete(exchange->gateway, &target, exchange_then(exchange, api_reply_deleted));
}
