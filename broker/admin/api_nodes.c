/* The roster. These read the catalog alone, so they are cheap enough to poll. */
#include "broker/admin/api.h"
#include "broker/catalog/spread.h"

static void describe(struct exchange *exchange, uint32_t id, json_object *described)
{
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    const struct roster_node *node = &catalog->roster.nodes[id];
    const struct member *member = members_on_node(&catalog->members, id);
    json_set_number(described, "id", id);
    json_set_text(described, "state", node_state_name(node->state));
    json_set(described, "address", json_of_bytes(bytes_of_text(node->address)));
    json_set_text(described, "zone", node->zone);
    json_set_flag(described, "reachable", shard_reaches(exchange->service->shard, id));
    json_set_flag(described, "catalog_voter", member != NULL && member->voter);
    json_set_number(described, "replicas", catalog->tally.replicas[id] + catalog->tally.leaving[id]);
    json_set_number(described, "preferred_leaders", catalog->tally.preferred[id]);
    if (node->replaces != 0)
        json_set_number(described, "replaces", node->replaces);
}

void api_list_nodes(struct exchange *exchange)
{
    if (exchange_awaits_catalog(exchange))
        return;
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    json_object *body = json_object_new_object();
    json_set_flag(body, "balanced", spread_is_settled(catalog));
    json_set_number(body, "moving", catalog->moving_count);
    json_object *nodes = json_set_array(body, "nodes");
    for (uint32_t id = 1; id <= NODES_MAX; id++)
        if (node_is_listed(&catalog->roster.nodes[id]))
            describe(exchange, id, json_append_object(nodes));
    exchange_reply(exchange, 200, body);
}

void api_show_node(struct exchange *exchange)
{
    uint32_t id = api_read_node_id(exchange);
    if (id == 0 || exchange_awaits_catalog(exchange))
        return;
    if (gateway_catalog(exchange->gateway)->roster.nodes[id].state == NODE_UNKNOWN) {
        struct error error;
        error_set(&error, RB_NOT_FOUND, "the cluster has no node %" PRIu32, id);
        exchange_fail(exchange, &error);
        return;
    }
    json_object *body = json_object_new_object();
    describe(exchange, id, body);
    exchange_reply(exchange, 200, body);
}

/* Borrowed from the body; NULL where it has none. */
struct node_fields {
    json_object *address, *zone, *replaces;
};

static enum status read_fields(json_object *body, struct node_fields *fields, struct error *error)
{
    if (json_optional(body, "address", json_type_string, &fields->address, error) != RB_OK ||
        json_optional(body, "zone", json_type_string, &fields->zone, error) != RB_OK ||
        json_optional(body, "replaces", json_type_int, &fields->replaces, error) != RB_OK)
        return error->code;
    int64_t replaces = json_object_get_int64(fields->replaces);
    if (fields->replaces != NULL && (replaces < 1 || replaces > NODES_MAX))
        return error_set(error, RB_INVALID, "replaces: a node's id is from 1 to %d", NODES_MAX);
    if (fields->address != NULL && json_bytes(fields->address).size == 0)
        return error_set(error, RB_INVALID, "the address is empty");
    return RB_OK;
}

void api_add_node(struct exchange *exchange)
{
    uint32_t id = api_read_node_id(exchange);
    json_object *body = id != 0 ? api_read_body(exchange, (const char *[]){"address", "zone", "replaces", NULL}) : NULL;
    if (body == NULL)
        return;
    struct node_fields fields = {0};
    struct error error;
    if (read_fields(body, &fields, &error) != RB_OK)
        exchange_fail(exchange, &error);
    else if (fields.address == NULL)
        exchange_fail(exchange, &(struct error){RB_INVALID, "a new node needs an address"});
    else
        manage_add_node(exchange->gateway, id, json_bytes(fields.address), json_bytes(fields.zone),
                        (uint32_t)json_object_get_int(fields.replaces), exchange_then(exchange, api_show_node));
    json_object_put(body);
}

void api_update_node(struct exchange *exchange)
{
    uint32_t id = api_read_node_id(exchange);
    json_object *body = id != 0 ? api_read_body(exchange, (const char *[]){"address", "zone", NULL}) : NULL;
    if (body == NULL)
        return;
    struct node_fields fields = {0};
    struct error error;
    if (read_fields(body, &fields, &error) == RB_OK) {
        struct bytes zone = json_bytes(fields.zone);
        manage_update_node(exchange->gateway, id, json_bytes(fields.address), fields.zone != NULL ? &zone : NULL,
                           exchange_then(exchange, api_show_node));
    } else {
        exchange_fail(exchange, &error);
    }
    json_object_put(body);
}

void api_remove_node(struct exchange *exchange)
{
    uint32_t id = api_read_node_id(exchange);
    if (id != 0)
        manage_remove_node(exchange->gateway, id, exchange_then(exchange, api_show_node));
}
