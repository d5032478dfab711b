#include "tests/simulator/wire.h"

enum cargo { CARRIES_PACKET, CARRIES_LINK_EVENT, CARRIES_WRITABLE };

struct transit {
    struct event event;
    struct wire *wire;
    uint32_t from;
    size_t from_shard;
    uint64_t boot;
    enum cargo kind;
    enum link_event link_event;
    size_t size;
    uint8_t packet[];
};

static bool is_attached(const struct wire *wire, uint32_t node)
{
    return wire->ports[node].process != NULL;
}

static void deliver_to(const struct transit *transit, struct network_handler *handler)
{
    if (transit->kind == CARRIES_WRITABLE)
        handler->writable(handler, transit->from);
    else if (transit->kind == CARRIES_PACKET)
        handler->received(handler, transit->from, bytes_of(transit->packet, transit->size));
    else
        handler->link_changed(handler, transit->from, transit->link_event);
}

/* A packet goes to one shard, and news of a link to all. Nothing of a process comes after something of its successor.
 */
static void deliver(struct transit *transit, uint32_t to)
{
    struct wire_port *port = &transit->wire->ports[to];
    struct wire_link *link = node_is_foreign(transit->from)
                                 ? &transit->wire->abroad->far_links[node_at_home(transit->from)][to]
                                 : &transit->wire->links[transit->from][to];
    if (transit->kind != CARRIES_WRITABLE && transit->boot < link->newest_boot)
        return;
    link->newest_boot = transit->kind != CARRIES_WRITABLE ? transit->boot : link->newest_boot;
    size_t count = port->process->crew.count;
    for (size_t shard = 0; shard < count; shard++)
        if (transit->kind != CARRIES_PACKET || shard == transit->from_shard % count)
            deliver_to(transit, port->plugs[shard].network.handler);
}

static void on_arrival(struct event *event, bool alive)
{
    struct transit *transit = CONTAINER_OF(event, struct transit, event);
    if (alive)
        deliver(transit, event->process->node);
    free(transit);
}

static struct transit *post(struct wire *wire, uint32_t from, uint32_t to, enum cargo kind, struct bytes packet,
                            uint64_t delay_ms)
{
    struct transit *transit = memory_allocate(sizeof *transit + packet.size);
    const struct process *sender = (node_is_foreign(from) ? wire->abroad : wire)->ports[node_at_home(from)].process;
    *transit = (struct transit){.event.arrive = on_arrival,
                                .wire = wire,
                                .from = from,
                                .boot = sender != NULL ? sender->boots : 0,
                                .kind = kind,
                                .size = packet.size};
    bytes_copy(transit->packet, packet);
    process_post(wire->ports[to].process, &transit->event, delay_ms);
    return transit;
}

static uint64_t travel_ms(struct wire *wire, struct wire_link *link)
{
    struct timeline *timeline = wire->timeline;
    uint64_t arrival_ms =
        MAX(timeline->now_ms, link->congested_until_ms) + timeline_between(timeline, 0, wire->delay_ms_max);
    link->last_arrival_ms = MAX(link->last_arrival_ms, arrival_ms);
    uint64_t late_ms =
        timeline_chance(timeline, wire->late_percent) ? timeline_between(timeline, 1, wire->late_ms_max) : 0;
    return link->last_arrival_ms + late_ms - timeline->now_ms;
}

static bool refuses_certificate(const struct wire *wire, uint32_t node, uint32_t peer)
{
    return wire->ports[node].removed_ms[peer] > wire->certified_ms[peer];
}

static void announce(struct wire *wire, uint32_t from, uint32_t to, enum link_event event)
{
    struct wire_link *link = &wire->links[from][to];
    if (from == to || !is_attached(wire, from) || !is_attached(wire, to) || link->cut || wire->links[to][from].cut)
        return;
    uint64_t delay_ms = event == LINK_UP ? 0 : timeline_between(wire->timeline, 0, 5);
    post(wire, from, to, CARRIES_LINK_EVENT, (struct bytes){0}, delay_ms)->link_event = event;
}

static bool reaches_abroad(const struct wire *wire, uint32_t from, uint32_t to)
{
    return wire->abroad != NULL && !wire->is_cut_off && to <= WORLD_NODES_MAX && is_attached(wire, from) &&
           is_attached(wire->abroad, to) && wire->abroad->ports[to].trusts_abroad;
}

static void send_abroad(struct wire_plug *plug, uint32_t from, uint32_t to, struct bytes packet)
{
    struct wire *wire = plug->port->wire;
    if (!reaches_abroad(wire, from, to) || timeline_chance(wire->timeline, wire->loss_percent))
        return;
    struct wire_link *link = &wire->far_links[from][to];
    if (wire->far_bytes_per_ms != 0)
        link->last_arrival_ms =
            MAX(link->last_arrival_ms, wire->timeline->now_ms) + packet.size / wire->far_bytes_per_ms;
    for (int copies = timeline_chance(wire->timeline, wire->duplicate_percent) ? 2 : 1; copies > 0; copies--)
        post(wire->abroad, foreign_node(1, from), to, CARRIES_PACKET, packet, wire->distance_ms + travel_ms(wire, link))
            ->from_shard = (size_t)(plug - plug->port->plugs);
}

static void send_packet(struct network *network, uint32_t to, struct bytes packet)
{
    struct wire_plug *plug = CONTAINER_OF(network, struct wire_plug, network);
    struct wire_port *port = plug->port;
    struct wire *wire = port->wire;
    uint32_t from = (uint32_t)(port - wire->ports);
    timeline_trace(wire->timeline, packet);
    if (node_is_foreign(to)) {
        send_abroad(plug, from, node_at_home(to), packet);
        return;
    }
    struct wire_link *link = &wire->links[from][to];
    if (!is_attached(wire, from) || !is_attached(wire, to) || link->cut ||
        timeline_chance(wire->timeline, wire->loss_percent) ||
        (wire->intercept != NULL && wire->intercept(wire->intercept_context, from, to, packet)))
        return;
    if (refuses_certificate(wire, to, from))
        announce(wire, to, from, LINK_DISMISSED);
    if (refuses_certificate(wire, to, from) || refuses_certificate(wire, from, to))
        return;
    for (int copies = timeline_chance(wire->timeline, wire->duplicate_percent) ? 2 : 1; copies > 0; copies--)
        post(wire, from, to, CARRIES_PACKET, packet, travel_ms(wire, link))->from_shard = (size_t)(plug - port->plugs);
}

static size_t queued_bytes(struct network *network, uint32_t to)
{
    struct wire_port *port = CONTAINER_OF(network, struct wire_plug, network)->port;
    struct wire *wire = port->wire;
    return !node_is_foreign(to) && wire->timeline->now_ms < wire->links[port - wire->ports][to].congested_until_ms
               ? PACKET_BYTES_MAX
               : 0;
}

static void list(struct network *network, uint32_t node, const struct peer_listing *listing)
{
    if (node <= WORLD_NODES_MAX)
        CONTAINER_OF(network, struct wire_plug, network)->port->removed_ms[node] = listing->removed_ms;
}

static void trust(struct network *network, uint32_t partner, const char *cluster, struct bytes authorities)
{
    (void)authorities;
    CHECK(partner == 1);
    CONTAINER_OF(network, struct wire_plug, network)->port->trusts_abroad = cluster != NULL;
}

static void write_authorities(struct network *network, struct buffer *authorities)
{
    (void)network;
    buffer_put(authorities, bytes_of_text("simulated"));
}

void wire_init(struct wire *wire, struct timeline *timeline)
{
    *wire = (struct wire){.timeline = timeline, .delay_ms_max = 1, .late_ms_max = 1};
}

struct wire_port *wire_attach(struct wire *wire, struct process *process)
{
    struct wire_port *port = &wire->ports[process->node];
    *port = (struct wire_port){.wire = wire, .process = process};
    for (size_t shard = 0; shard < WORLD_SHARDS_MAX; shard++)
        port->plugs[shard] = (struct wire_plug){{.send = send_packet,
                                                 .queued_bytes = queued_bytes,
                                                 .list = list,
                                                 .trust = trust,
                                                 .write_authorities = write_authorities},
                                                port};
    for (uint32_t peer = 1; peer <= WORLD_NODES_MAX; peer++)
        wire->links[process->node][peer].congested_until_ms = 0;
    return port;
}

void wire_connect(struct wire *wire, uint32_t node)
{
    for (uint32_t peer = 1; peer <= WORLD_NODES_MAX; peer++) {
        announce(wire, node, peer, LINK_UP);
        announce(wire, peer, node, LINK_UP);
    }
}

void wire_detach(struct wire *wire, uint32_t node, bool refuses)
{
    for (uint32_t peer = 1; refuses && peer <= WORLD_NODES_MAX; peer++)
        announce(wire, node, peer, LINK_REFUSED);
    for (uint32_t peer = 1; refuses && peer <= WORLD_NODES_MAX; peer++)
        if (reaches_abroad(wire, node, peer))
            post(wire->abroad, foreign_node(1, node), peer, CARRIES_LINK_EVENT, (struct bytes){0}, wire->distance_ms)
                ->link_event = LINK_REFUSED;
    wire->ports[node].process = NULL;
}

void wire_cut(struct wire *wire, uint32_t from, uint32_t to)
{
    wire->links[from][to].cut = true;
}

void wire_congest(struct wire *wire, uint32_t from, uint32_t to, uint64_t duration_ms)
{
    if (from == to || !is_attached(wire, from))
        return;
    wire->links[from][to].congested_until_ms = wire->timeline->now_ms + duration_ms;
    wire->clear_ms = MAX(wire->clear_ms, wire->timeline->now_ms + duration_ms);
    post(wire, to, from, CARRIES_WRITABLE, (struct bytes){0}, duration_ms);
}

void wire_mend(struct wire *wire)
{
    for (uint32_t a = 1; a <= WORLD_NODES_MAX; a++) {
        for (uint32_t b = a + 1; b <= WORLD_NODES_MAX; b++) {
            bool was_cut = wire->links[a][b].cut || wire->links[b][a].cut;
            wire->links[a][b].cut = wire->links[b][a].cut = false;
            if (was_cut && timeline_chance(wire->timeline, 50)) {
                announce(wire, a, b, LINK_UP);
                announce(wire, b, a, LINK_UP);
            }
        }
    }
}
