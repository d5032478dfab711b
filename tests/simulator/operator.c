#include "tests/simulator/operator.h"

/* NULL if there is none. */
static struct gateway *pick_gateway(struct world *world)
{
    uint32_t first = (uint32_t)timeline_between(&world->timeline, 1, world->node_count);
    for (uint32_t i = 0; i < world->node_count; i++) {
        uint32_t node = (first + i) % world->node_count + 1;
        if (world_is_running(world, node) && world->states[node] == NODE_MEMBER)
            return world_gateway(world, node);
    }
    return NULL;
}

static struct call *call_of(struct operation *operation)
{
    return operation != NULL ? operation_call(operation) : NULL;
}

void start_add_node(struct world *world, uint32_t node, const char *zone, uint32_t replaces,
                    struct operation *operation)
{
    struct gateway *gateway = pick_gateway(world);
    timeline_note(&world->timeline, "node %" PRIu32 " is to be added", node);
    if (gateway != NULL)
        manage_add_node(gateway, node, bytes_of_text(world_address(node)), bytes_of_text(zone), replaces,
                        call_of(operation));
}

void start_remove_node(struct world *world, uint32_t node, struct operation *operation)
{
    struct gateway *gateway = pick_gateway(world);
    timeline_note(&world->timeline, "node %" PRIu32 " is to be removed", node);
    if (gateway != NULL)
        manage_remove_node(gateway, node, call_of(operation));
}

void start_set_zone(struct world *world, uint32_t node, const char *zone, struct operation *operation)
{
    struct gateway *gateway = pick_gateway(world);
    struct bytes name = bytes_of_text(zone);
    timeline_note(&world->timeline, "node %" PRIu32 " is to be in the zone '%s'", node, zone);
    if (gateway != NULL)
        manage_update_node(gateway, node, (struct bytes){0}, &name, call_of(operation));
}

bool operator_bring_in(struct world *world, uint32_t node)
{
    if (world->nodes[node].outside)
        world_provide(world, node);
    if (world->states[node] == NODE_UNKNOWN || world->states[node] == NODE_REMOVED)
        start_add_node(world, node, "", 0, NULL);
    return world->states[node] == NODE_MEMBER;
}
