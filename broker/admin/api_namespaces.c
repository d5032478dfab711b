#include "broker/admin/api.h"

static void describe_rule(json_object *described, const struct access_rule *rule)
{
    static const struct {
        enum right right;
        const char *name;
    } rights[] = {{RIGHT_SEND, "send"}, {RIGHT_LISTEN, "listen"}, {RIGHT_MANAGE, "manage"}};

    json_set_text(described, "name", rule->name);
    json_object *names = json_set_array(described, "rights");
    for (size_t i = 0; i < ARRAY_LENGTH(rights); i++)
        if ((rule->rights & rights[i].right) != 0)
            json_object_array_add(names, json_object_new_string(rights[i].name));
    json_set_text(described, "primary_key", rule->keys[0]);
    json_set_text(described, "secondary_key", rule->keys[1]);
}

static void describe(json_object *described, const struct name_space *space)
{
    json_set_text(described, "name", space->name);
    json_set_number(described, "created_ms", space->created_ms);
}

static void reply_with_namespace(struct exchange *exchange, unsigned status)
{
    const struct name_space *space = api_find_namespace(exchange);
    if (space == NULL)
        return;
    json_object *body = json_object_new_object();
    describe(body, space);
    json_object *rules = json_set_array(body, "rules");
    for (size_t i = 0; i < space->access.count; i++)
        describe_rule(json_append_object(rules), &space->access.rules[i]);
    exchange_reply(exchange, status, body);
}

void api_show_namespace(struct exchange *exchange)
{
    reply_with_namespace(exchange, 200);
}

static void reply_created(struct exchange *exchange)
{
    reply_with_namespace(exchange, 201);
}

void api_create_namespace(struct exchange *exchange)
{
    json_object *body = api_read_body(exchange, (const char *[]){NULL});
    if (body == NULL)
        return;
    json_object_put(body);
    manage_create_namespace(exchange->gateway, buffer_bytes(&exchange->parameters[0]),
                            exchange_then(exchange, reply_created));
}

void api_list_namespaces(struct exchange *exchange)
{
    if (exchange_awaits_catalog(exchange))
        return;
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    json_object *body = json_object_new_object();
    json_object *list = json_set_array(body, "namespaces");
    for (const struct name_space *space = NULL; (space = catalog_next_namespace(catalog, space)) != NULL;)
        describe(json_append_object(list), space);
    exchange_reply(exchange, 200, body);
}
