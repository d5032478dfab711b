#include "replication/peers.h"

enum {
    PROTOCOL_VERSION = 1,
    HEADER_BYTES = 1 + 5 * 8,
    BEAT_MS = 100,
    /* Beats are counted, not timed, so that a node that was itself paused does not take everyone for lost. */
    SILENT_BEATS_MAX = 10,
    PACKET_BYTES_FULL = 1024 * 1024,
    CONGESTED_BYTES = 2 * 1024 * 1024,
    CLOCK_SLACK_MS = 5000,
};

static void tell(struct peers *peers, uint32_t node, enum peer_event event)
{
    struct peer_listener *listener;
    STAILQ_FOREACH (listener, &peers->listeners, link)
        if (listener->event != NULL)
            listener->event(listener, node, event);
}

static void set_alive(struct peers *peers, uint32_t node, bool alive)
{
    if (peers->nodes[node].alive == alive)
        return;
    peers->nodes[node].alive = alive;
    log_write(peers->scheduler->platform, alive ? LOG_INFO : LOG_WARNING, "node %" PRIu32 " is %s", node,
              alive ? "reachable" : "unreachable");
    tell(peers, node, alive ? PEER_BACK : PEER_LOST);
}

static void deliver_parcels(struct peers *peers, uint32_t node, struct reader reader)
{
    while (reader_has_more(&reader)) {
        uint8_t type = reader_u8(&reader);
        struct bytes content = reader_take(&reader, reader_u32(&reader));
        if (!reader.failed && type < PARCEL_TYPE_COUNT && peers->by_type[type] != NULL)
            peers->by_type[type]->parcel(peers->by_type[type], node, type, content);
    }
}

static struct peer *find_peer(struct peers *peers, uint32_t node)
{
    return node <= NODES_MAX && node != peers->self && peers->nodes[node].configured ? &peers->nodes[node] : NULL;
}

static void on_packet(struct network_handler *handler, uint32_t node, struct bytes packet)
{
    struct peers *peers = CONTAINER_OF(handler, struct peers, handler);
    struct peer *peer = find_peer(peers, node);
    struct reader reader = reader_of(packet);
    uint8_t version = reader_u8(&reader);
    uint64_t boot = reader_u64(&reader), incarnation = reader_u64(&reader), founding = reader_u64(&reader);
    uint64_t wall_ms = reader_u64(&reader), catalog_version = reader_u64(&reader);
    uint64_t own_founding = peers_self(peers)->founding;
    if (peer == NULL || reader.failed || version != PROTOCOL_VERSION ||
        (founding != 0 && own_founding != 0 && founding != own_founding))
        return;

    if (boot != peer->boot) {
        peer->previous_boot = peer->boot;
        peer->boot = boot;
        peer->refused = false;
        set_alive(peers, node, false);
    }
    bool news =
        incarnation != peer->incarnation || founding != peer->founding || catalog_version != peer->catalog_version;
    peer->incarnation = incarnation;
    peer->founding = founding;
    peer->catalog_version = catalog_version;
    peer->clock_offset_ms = (int64_t)(wall_ms - scheduler_now_ms(peers->scheduler));
    peer->silent_beats = 0;
    set_alive(peers, node, !peer->refused); /* A dead process's last packets may come after its refusal. */
    if (news)
        tell(peers, node, PEER_NEWS);
    deliver_parcels(peers, node, reader);
}

static void greet(struct peers *peers, struct peer *peer)
{
    peer->due = true;
    task_queue(&peers->flush);
}

static void on_link_changed(struct network_handler *handler, uint32_t node, enum link_event event)
{
    struct peers *peers = CONTAINER_OF(handler, struct peers, handler);
    struct peer *peer = find_peer(peers, node);
    if (peer == NULL || event == LINK_DOWN)
        return;
    peer->refused = event == LINK_REFUSED;
    if (peer->refused) {
        set_alive(peers, node, false);
        return;
    }
    greet(peers, peer);
    if (peer->alive)
        tell(peers, node, PEER_BACK);
}

static size_t queued_bytes(struct peers *peers, uint32_t node)
{
    size_t unsent = node != peers->self ? peers->network->queued_bytes(peers->network, node) : 0;
    return unsent + peers->nodes[node].packet.size;
}

static void end_congestion(struct peers *peers, uint32_t node)
{
    if (peers->nodes[node].congested && queued_bytes(peers, node) < CONGESTED_BYTES) {
        peers->nodes[node].congested = false;
        tell(peers, node, PEER_WRITABLE);
    }
}

static void on_writable(struct network_handler *handler, uint32_t node)
{
    struct peers *peers = CONTAINER_OF(handler, struct peers, handler);
    if (find_peer(peers, node) != NULL)
        end_congestion(peers, node);
}

bool peers_is_congested(struct peers *peers, uint32_t node)
{
    bool congested = queued_bytes(peers, node) >= CONGESTED_BYTES;
    peers->nodes[node].congested |= congested;
    return congested;
}

static struct buffer *open_packet(struct peer *peer)
{
    if (peer->packet.size == 0)
        buffer_extend(&peer->packet, HEADER_BYTES);
    return &peer->packet;
}

static void send_packet(struct peers *peers, uint32_t node)
{
    struct platform *platform = peers->scheduler->platform;
    const struct peer *self = peers_self(peers);
    struct peer *peer = &peers->nodes[node];
    uint8_t *header = open_packet(peer)->data;
    const uint64_t fields[] = {self->boot, self->incarnation, self->founding, platform->wall_ms(platform),
                               self->catalog_version};
    header[0] = PROTOCOL_VERSION;
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        store_u64(header + 1 + 8 * i, fields[i]);
    if (peer->configured)
        peers->network->send(peers->network, node, buffer_bytes(&peer->packet));
    peer->packet.size = 0;
    peer->due = false;
}

static void flush(struct task *task)
{
    struct peers *peers = CONTAINER_OF(task, struct peers, flush);
    for (uint32_t node = 1; node <= NODES_MAX; node++) {
        if (node != peers->self && peers->nodes[node].due) {
            send_packet(peers, node);
            end_congestion(peers, node);
        }
    }
}

static void loop_back(struct task *task)
{
    struct peers *peers = CONTAINER_OF(task, struct peers, loop_back);
    struct peer *self = peers_self(peers);
    struct buffer packet = self->packet;
    self->packet = (struct buffer){0};
    deliver_parcels(peers, peers->self, reader_of(bytes_after(buffer_bytes(&packet), HEADER_BYTES)));
    if (self->packet.data == NULL) {
        self->packet = packet;
        self->packet.size = 0;
    } else {
        buffer_free(&packet);
    }
    end_congestion(peers, peers->self);
}

void peers_announce(struct peers *peers)
{
    for (uint32_t node = 1; node <= peers->highest; node++)
        if (find_peer(peers, node) != NULL)
            greet(peers, &peers->nodes[node]);
}

static void beat(struct timer *timer)
{
    struct peers *peers = CONTAINER_OF(timer, struct peers, beat);
    timer_start(timer, BEAT_MS);
    peers_announce(peers);
    for (uint32_t node = 1; node <= peers->highest; node++)
        if (node != peers->self && peers->nodes[node].alive && ++peers->nodes[node].silent_beats > SILENT_BEATS_MAX)
            set_alive(peers, node, false);
}

void peers_init(struct peers *peers, struct scheduler *scheduler, struct network *network, uint32_t self,
                const uint32_t *nodes, size_t node_count)
{
    *peers = (struct peers){
        .scheduler = scheduler, .network = network, .handler = {on_packet, on_link_changed, on_writable}, .self = self};
    STAILQ_INIT(&peers->listeners);
    for (size_t i = 0; i < node_count; i++) {
        CHECK(nodes[i] >= 1 && nodes[i] <= NODES_MAX);
        peers->nodes[nodes[i]].configured = true;
        peers->highest = MAX(peers->highest, nodes[i]);
    }
    CHECK(self <= NODES_MAX && peers->nodes[self].configured);
    peers_self(peers)->alive = true;
    peers_self(peers)->boot = platform_random_u64(scheduler->platform) | 1;
    network->handler = &peers->handler;
    task_init(&peers->flush, scheduler, STAGE_FLUSH, flush);
    task_init(&peers->loop_back, scheduler, STAGE_WORK, loop_back);
    timer_init(&peers->beat, scheduler, beat);
    timer_start(&peers->beat, 0);
}

void peers_stop(struct peers *peers)
{
    timer_stop(&peers->beat);
    task_cancel(&peers->flush);
    task_cancel(&peers->loop_back);
    STAILQ_INIT(&peers->listeners);
    memset((void *)peers->by_type, 0, sizeof peers->by_type);
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        peers->nodes[node].configured = false;
}

void peers_free(struct peers *peers)
{
    peers_stop(peers);
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        buffer_free(&peers->nodes[node].packet);
}

void peers_listen(struct peers *peers, struct peer_listener *listener)
{
    STAILQ_INSERT_TAIL(&peers->listeners, listener, link);
}

void peers_route(struct peers *peers, enum parcel_type type, struct peer_listener *listener)
{
    peers->by_type[type] = listener;
}

struct buffer *parcel_begin(struct peers *peers, uint32_t node, enum parcel_type type)
{
    CHECK(node >= 1 && node <= NODES_MAX);
    struct peer *peer = &peers->nodes[node];
    struct buffer *packet = open_packet(peer);
    buffer_put_u8(packet, (uint8_t)type);
    buffer_put_u32(packet, 0);
    peer->parcel_start = packet->size;
    return packet;
}

void parcel_end(struct peers *peers, uint32_t node)
{
    struct peer *peer = &peers->nodes[node];
    store_u32(peer->packet.data + peer->parcel_start - 4, (uint32_t)(peer->packet.size - peer->parcel_start));
    if (node == peers->self) {
        task_queue(&peers->loop_back);
        return;
    }
    CHECK(peer->packet.size <= PACKET_BYTES_MAX);
    if (peer->packet.size >= PACKET_BYTES_FULL)
        send_packet(peers, node);
    greet(peers, peer);
}

uint32_t peers_find_boot(const struct peers *peers, uint64_t boot)
{
    for (uint32_t node = 1; node <= peers->highest; node++)
        if (peers->nodes[node].alive && peers->nodes[node].boot == boot)
            return node;
    return 0;
}

bool peers_boot_is_over(const struct peers *peers, uint64_t boot)
{
    for (uint32_t node = 1; node <= peers->highest; node++) {
        const struct peer *peer = &peers->nodes[node];
        if (peer->previous_boot == boot || (peer->boot == boot && peer->refused))
            return true;
    }
    return false;
}

bool peers_have_majority(const struct peers *peers)
{
    size_t configured = 0, alive = 0;
    for (uint32_t node = 1; node <= peers->highest; node++) {
        configured += peers->nodes[node].configured;
        alive += peers->nodes[node].alive;
    }
    return 2 * alive > configured;
}

uint64_t peers_time_ms(struct peers *peers, uint64_t past_ms)
{
    struct platform *platform = peers->scheduler->platform;
    uint64_t now_ms = scheduler_now_ms(peers->scheduler);
    uint64_t clocks[NODES_MAX] = {platform->wall_ms(platform)};
    size_t count = 1;
    for (uint32_t node = 1; node <= peers->highest; node++) {
        if (node == peers->self || peers->nodes[node].boot == 0)
            continue;
        uint64_t clock_ms = now_ms + (uint64_t)peers->nodes[node].clock_offset_ms;
        size_t at = count++;
        for (; at > 0 && clocks[at - 1] > clock_ms; at--)
            clocks[at] = clocks[at - 1];
        clocks[at] = clock_ms;
    }
    uint64_t earlier_ms = clocks[(count - 1) / 2];
    return earlier_ms + CLOCK_SLACK_MS >= past_ms ? earlier_ms : clocks[count / 2];
}
