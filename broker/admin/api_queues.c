#include "broker/admin/api.h"
#include "broker/model/names.h"

/* After NULL the exchange has been dealt with. */
static const struct entity *find_queue(struct exchange *exchange)
{
    const struct name_space *space = api_find_namespace(exchange);
    if (space == NULL)
        return NULL;
    struct bytes name = buffer_bytes(&exchange->parameters[1]);
    struct error error;
    if (entity_name_check(name, &error) == RB_OK) {
        const struct entity *entity = catalog_find_entity(space, name);
        if (entity != NULL && entity->kind == ENTITY_QUEUE)
            return entity;
        if (exchange_awaits_catalog(exchange))
            return NULL;
        error_set(&error, RB_NOT_FOUND, "there is no queue '%.*s' in the namespace '%s'", BYTES_FORMAT(name),
                  space->name);
    }
    exchange_fail(exchange, &error);
    return NULL;
}

static json_object *describe(const struct entity *entity)
{
    json_object *described = json_object_new_object();
    json_set_text(described, "name", entity->name);
    json_set_number(described, "created_ms", entity->created_ms);
    json_object *settings = json_set_object(described, "settings");
    for (size_t id = 0; id < SETTING_COUNT; id++)
        json_set_number(settings, SETTINGS[id].name, entity->settings.values[id]);
    return described;
}

static enum status read_settings(json_object *body, struct settings *settings, struct error *error)
{
    settings_init(settings);
    json_object *given;
    if (!json_object_object_get_ex(body, "settings", &given))
        return RB_OK;
    if (!json_object_is_type(given, json_type_object))
        return error_set(error, RB_INVALID, "'settings' must be an object");
    json_object_object_foreach (given, name, value) {
        size_t id = 0;
        while (id < SETTING_COUNT && strcmp(SETTINGS[id].name, name) != 0)
            id++;
        if (id == SETTING_COUNT)
            return error_set(error, RB_INVALID, "unknown setting '%s'", name);
        if (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0)
            return error_set(error, RB_INVALID, "the setting '%s' must be a whole number, and not negative", name);
        settings->values[id] = json_object_get_uint64(value);
    }
    return settings_check(settings, ENTITY_QUEUE, error);
}

static void reply_created(struct exchange *exchange)
{
    const struct entity *queue = find_queue(exchange);
    if (queue != NULL)
        exchange_reply(exchange, 201, describe(queue));
}

void api_create_queue(struct exchange *exchange)
{
    const struct name_space *space = api_find_namespace(exchange);
    json_object *body = space != NULL ? api_read_body(exchange, (const char *[]){"settings", NULL}) : NULL;
    if (body == NULL)
        return;
    struct settings settings;
    struct error error;
    if (read_settings(body, &settings, &error) == RB_OK)
        manage_create_entity(exchange->gateway, space->id, ENTITY_QUEUE, buffer_bytes(&exchange->parameters[1]),
                             &settings, NULL, exchange_then(exchange, reply_created));
    else
        exchange_fail(exchange, &error);
    json_object_put(body);
}

static void describe_partition(json_object *described, const struct partition_placement *placement, uint32_t leader)
{
    json_set_number(described, "leader", leader);
    json_object *replicas = json_set_array(described, "replicas");
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        if (members_on_node(&placement->members, node) != NULL)
            json_object_array_add(replicas, json_object_new_uint64(node));
}

static void reply_with_inspection(struct exchange *exchange)
{
    /* Waiting for the catalog now would overwrite the inspection. */
    exchange->catalog_awaited = true;
    const struct entity *queue = find_queue(exchange);
    if (queue == NULL)
        return;
    const struct inspect_call *inspection = &exchange->waiting.inspect;
    json_object *body = describe(queue);
    json_object *counts = json_set_object(body, "counts");
    json_set_number(counts, "active", inspection->counts.active);
    json_set_number(counts, "dead_lettered", inspection->counts.dead_lettered);
    json_set_number(counts, "size_bytes", inspection->counts.size_bytes);
    json_object *partitions = json_set_array(body, "partitions");
    for (size_t i = 0; i < queue->partition_count; i++)
        describe_partition(json_append_object(partitions), &queue->partitions[i], inspection->leaders[i]);
    exchange_reply(exchange, 200, body);
}

void api_show_queue(struct exchange *exchange)
{
    const struct entity *queue = find_queue(exchange);
    if (queue == NULL)
        return;
    exchange_then(exchange, reply_with_inspection);
    manage_inspect(exchange->gateway, queue->id, 0, &exchange->waiting.inspect);
}

static void reply_deleted(struct exchange *exchange)
{
    json_object *body = json_object_new_object();
    json_set_flag(body, "deleted", true);
    exchange_reply(exchange, 200, body);
}

void api_delete_queue(struct exchange *exchange)
{
    const struct entity *queue = find_queue(exchange);
    if (queue != NULL)
        manage_delete_entity(exchange->gateway, queue->id, exchange_then(exchange, reply_deleted));
}

void api_list_queues(struct exchange *exchange)
{
    const struct name_space *space = exchange_awaits_catalog(exchange) ? NULL : api_find_namespace(exchange);
    if (space == NULL)
        return;
    size_t count;
    const struct entity **entities = catalog_list_entities(space, &count);
    json_object *body = json_object_new_object();
    json_object *queues = json_set_array(body, "queues");
    for (size_t i = 0; i < count; i++)
        if (entities[i]->kind == ENTITY_QUEUE)
            json_object_array_add(queues, describe(entities[i]));
    free(entities);
    exchange_reply(exchange, 200, body);
}
