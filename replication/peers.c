#include "replication/peers.h"

enum {
    BEAT_MS = 100,
    /* Beats are counted, not timed, so that a node that was itself paused does not take everyone for lost. */
    SILENT_BEATS_MAX = 10,
    PACKET_BYTES_FULL = 1024 * 1024,
    CONGESTED_BYTES = 2 * 1024 * 1024,
    CLOCK_SLACK_MS = 5000,
    /* Every sender keeps to a window, so only a shard that is stuck has this much waiting. The rest is dropped. */
    PASSED_BYTES_MAX = 64 * 1024 * 1024,
};

/* Parcels on their way from one shard of a node to another. */
struct passed_packet {
    struct memo memo;
    struct peers *to;
    uint32_t node;
    struct buffer bytes;
    uint8_t admitted; /* the type, if the bytes are no packet but the content of one parcel from abroad */
};

/* Goes through this cluster's nodes, then the foreign ones. Pass 0 for the first; 0 is the end. */
static uint32_t next_node(const struct peers *peers, uint32_t node)
{
    node = node == peers->highest ? NODES_MAX + 1 : node + 1;
    return node <= MAX(peers->highest, peers->highest_foreign) ? node : 0;
}

uint32_t peers_next_alive(const struct peers *peers, uint32_t partner, uint32_t after)
{
    uint32_t last = partner == 0 ? peers->highest : foreign_node(partner, NODES_MAX);
    for (uint32_t node = MAX(after, foreign_node(partner, 0)) + 1; node <= last; node++)
        if (peers->nodes[node].alive)
            return node;
    return 0;
}

static bool reaches_majority(const struct peers *peers, uint32_t first, uint32_t last)
{
    size_t configured = 0, alive = 0;
    for (uint32_t node = first; node <= last; node++) {
        if (peers->nodes[node].joining)
            continue;
        configured += peers->nodes[node].configured;
        alive += peers->nodes[node].alive;
    }
    return 2 * alive > configured;
}

static void review_absence(struct peers *peers, uint32_t partner)
{
    uint64_t *since_ms = &peers->absent_since_ms[partner];
    if (reaches_majority(peers, foreign_node(partner, 1), foreign_node(partner, NODES_MAX)))
        *since_ms = NEVER;
    else if (*since_ms == NEVER)
        *since_ms = scheduler_now_ms(peers->scheduler);
}

uint64_t peers_absent_ms(const struct peers *peers, uint32_t partner)
{
    uint64_t since_ms = peers->absent_since_ms[partner];
    return since_ms == NEVER ? 0 : scheduler_now_ms(peers->scheduler) - since_ms + 1;
}

static void tell(struct peers *peers, uint32_t node, enum peer_event event)
{
    struct peer_listener *listener;
    STAILQ_FOREACH (listener, &peers->listeners, link)
        if (listener->event != NULL && (listener->looks_abroad || !node_is_foreign(node)))
            listener->event(listener, node, event);
}

static void set_alive(struct peers *peers, uint32_t node, bool alive)
{
    if (peers->nodes[node].alive == alive)
        return;
    peers->nodes[node].alive = alive;
    if (peers->shard == 0)
        log_write(peers->scheduler->platform, alive ? LOG_INFO : LOG_WARNING, "%s %" PRIu32 " is %s", node_title(node),
                  node_at_home(node), alive ? "reachable" : "unreachable");
    if (node_is_foreign(node))
        review_absence(peers, node_partner(node));
    tell(peers, node, alive ? PEER_BACK : PEER_LOST);
}

static void take_packet(struct peers *peers, uint32_t node, struct bytes packet, bool was_passed);

static void deliver(struct peers *peers, uint32_t node, uint8_t type, struct bytes content)
{
    struct peer_listener *listener = type < PARCEL_TYPE_COUNT ? peers->by_type[type] : NULL;
    if (listener != NULL)
        listener->parcel(listener, node, type, content);
}

static void on_passed(struct memo *memo, bool alive)
{
    struct passed_packet *packet = CONTAINER_OF(memo, struct passed_packet, memo);
    packet->to->passed_bytes -= packet->bytes.size;
    if (alive && packet->admitted != 0)
        deliver(packet->to, packet->node, packet->admitted, buffer_bytes(&packet->bytes));
    else if (alive)
        take_packet(packet->to, packet->node, buffer_bytes(&packet->bytes), true);
    buffer_free(&packet->bytes);
    free(packet);
}

static void pass_to(struct peers *to, uint32_t node, struct buffer bytes, uint8_t admitted)
{
    if (to->passed_bytes > PASSED_BYTES_MAX) {
        buffer_free(&bytes);
        return;
    }
    struct passed_packet *packet = NEW(struct passed_packet);
    *packet = (struct passed_packet){{.arrive = on_passed}, to, node, bytes, admitted};
    to->passed_bytes += bytes.size;
    to->switchboard->crew->post(to->switchboard->crew, to->shard, &packet->memo);
}

void peers_admit(struct peers *peers, uint32_t node, uint8_t slot, enum parcel_type type, struct bytes content)
{
    if (peers_has_slot(peers, slot)) {
        deliver(peers, node, (uint8_t)type, content);
        return;
    }
    struct buffer copy = {0};
    buffer_put(&copy, content);
    pass_to(peers->switchboard->shards[slot_shard(slot, peers->switchboard->crew)], node, copy, (uint8_t)type);
}

struct parcel {
    uint8_t type, slot;
    struct bytes content, whole;
};

static bool next_parcel(struct reader *reader, struct parcel *parcel)
{
    parcel->whole = reader->rest;
    parcel->type = reader_u8(reader);
    parcel->slot = reader_u8(reader);
    parcel->content = reader_take(reader, reader_u32(reader));
    parcel->whole.size -= reader->rest.size;
    return !reader->failed;
}

static void pass_others_on(struct peers *peers, uint32_t node, struct bytes packet)
{
    const struct crew *crew = peers->switchboard->crew;
    struct buffer parts[CREW_MAX];
    memset(parts, 0, crew->count * sizeof *parts);
    struct parcel parcel;
    for (struct reader reader = reader_of(bytes_after(packet, PACKET_HEADER_BYTES)); next_parcel(&reader, &parcel);) {
        size_t first = parcel.slot == EVERY_SLOT ? 0 : slot_shard(parcel.slot, crew);
        for (size_t shard = first; shard < (parcel.slot == EVERY_SLOT ? crew->count : first + 1); shard++) {
            if (shard == peers->shard)
                continue;
            if (parts[shard].size == 0)
                buffer_put(&parts[shard], bytes_of(packet.data, PACKET_HEADER_BYTES));
            buffer_put(&parts[shard], parcel.whole);
        }
    }
    for (size_t shard = 0; shard < crew->count; shard++)
        if (parts[shard].size > 0)
            pass_to(peers->switchboard->shards[shard], node, parts[shard], 0);
}

static void deliver_own(struct peers *peers, uint32_t node, struct bytes packet, bool was_alive)
{
    struct parcel parcel;
    for (struct reader reader = reader_of(bytes_after(packet, PACKET_HEADER_BYTES)); next_parcel(&reader, &parcel);) {
        if (parcel.slot != EVERY_SLOT && !peers_has_slot(peers, parcel.slot))
            continue;
        if (parcel.type == PARCEL_LINKED && was_alive)
            tell(peers, node, PEER_BACK);
        else if (node_is_foreign(node) == (parcel.type == PARCEL_ABROAD))
            deliver(peers, node, parcel.type, parcel.content);
    }
}

static struct peer *find_peer(struct peers *peers, uint32_t node)
{
    return node <= PEERS_MAX && node != peers->self && peers->nodes[node].configured ? &peers->nodes[node] : NULL;
}

static bool can_speak_with(const struct peer *self, const struct peer *peer)
{
    uint8_t needed = MAX(MAX(self->version, peer->version), MAX(self->release.oldest, peer->release.oldest));
    return needed <= MIN(self->release.newest, peer->release.newest);
}

static void complain_of_release(struct peers *peers, uint32_t node)
{
    const struct release *release = &peers->nodes[node].release;
    if (peers->shard == 0)
        log_write(peers->scheduler->platform, LOG_ERROR,
                  "%s %" PRIu32 " is ignored: it runs raftbus %s, which speaks versions %d to %d", node_title(node),
                  node_at_home(node), release_format(release).text, release->oldest, release->newest);
}

bool incarnations_include(const struct buffer *incarnations, uint64_t incarnation)
{
    for (size_t at = 0; incarnations != NULL && at < incarnations->size; at += sizeof incarnation)
        if (load_u64(incarnations->data + at) == incarnation)
            return true;
    return false;
}

/* False if the packet is not for this node. */
static bool take_header(struct peers *peers, uint32_t node, struct bytes packet)
{
    struct peer *peer = find_peer(peers, node);
    struct reader reader = reader_of(packet);
    uint8_t version = reader_u8(&reader);
    uint64_t boot = reader_u64(&reader), incarnation = reader_u64(&reader), founding = reader_u64(&reader);
    uint64_t wall_ms = reader_u64(&reader), catalog_version = reader_u64(&reader);
    uint64_t drain_changes = reader_u64(&reader), full_changes = reader_u64(&reader);
    struct bytes release = reader_take(&reader, sizeof peer->release);
    uint64_t own_founding = node_is_foreign(node) ? 0 : peers_self(peers)->founding;
    if (peer == NULL || reader.failed || (founding != 0 && own_founding != 0 && founding != own_founding))
        return false;
    if (incarnation != peer->incarnation && incarnations_include(peers->switchboard->retired, incarnation)) {
        buffer_put_u64(parcel_begin(peers, node, FIRST_SLOT, PARCEL_RETIRED), incarnation);
        parcel_end(peers, node);
        return false;
    }
    /* A dead process's last packets may come after its refusal, and would only hold the elections up. */
    if (boot == peer->boot && peer->refused)
        return false;
    /* Or after its successor's first, by another shard's link, and would have the successor taken for dead. */
    if (boot == peer->previous_boot && peer->alive)
        return false;
    const struct peer before = *peer;
    if (boot != peer->boot) {
        peer->previous_boot = peer->boot;
        peer->boot = boot;
        peer->refused = false;
        set_alive(peers, node, false);
        peer->incarnation = peer->founding = peer->catalog_version = peer->drain_changes = peer->full_changes = 0;
        peer->version = 0;
        bytes_copy(&peer->release, release);
    }
    /* Within a boot these only rise, and packets from different shards overtake each other. */
    peer->incarnation = MAX(peer->incarnation, incarnation);
    peer->founding = MAX(peer->founding, founding);
    peer->catalog_version = MAX(peer->catalog_version, catalog_version);
    peer->drain_changes = MAX(peer->drain_changes, drain_changes);
    peer->version = MAX(peer->version, version);
    peer->full_changes = MAX(peer->full_changes, full_changes);
    peer->clock_offset_ms = (int64_t)(wall_ms - scheduler_now_ms(peers->scheduler));
    peer->silent_beats = 0;
    bool fits = can_speak_with(peers_self(peers), peer);
    if (!fits && (before.alive || boot != before.boot))
        complain_of_release(peers, node);
    set_alive(peers, node, fits);
    if (peer->incarnation != before.incarnation || peer->founding != before.founding ||
        peer->catalog_version != before.catalog_version || peer->drain_changes != before.drain_changes ||
        peer->version != before.version)
        tell(peers, node, PEER_NEWS);
    return fits;
}

/* A node that was away may know none of today's members, and hears of them this way. */
static void take_from_stranger(struct peers *peers, uint32_t node, struct bytes packet)
{
    struct reader reader = reader_of(packet);
    reader_take(&reader, 1 + 2 * sizeof(uint64_t));
    uint64_t founding = reader_u64(&reader), own_founding = peers_self(peers)->founding;
    struct peer_listener *listener = peers->by_type[PARCEL_ROSTER];
    if (listener == NULL || packet.size < PACKET_HEADER_BYTES || (own_founding != 0 && founding != own_founding))
        return;
    struct parcel parcel;
    for (reader = reader_of(bytes_after(packet, PACKET_HEADER_BYTES)); next_parcel(&reader, &parcel);)
        if (parcel.type == PARCEL_ROSTER)
            listener->parcel(listener, node, PARCEL_ROSTER, parcel.content);
}

static void take_packet(struct peers *peers, uint32_t node, struct bytes packet, bool was_passed)
{
    bool was_alive = peers_is_alive(peers, node);
    if (node != peers->self && !take_header(peers, node, packet))
        return;
    if (!was_passed && peers->switchboard->crew->count > 1)
        pass_others_on(peers, node, packet);
    deliver_own(peers, node, packet, was_alive);
}

static void on_packet(struct network_handler *handler, uint32_t node, struct bytes packet)
{
    struct peers *peers = CONTAINER_OF(handler, struct peers, handler);
    if (find_peer(peers, node) != NULL)
        take_packet(peers, node, packet, false);
    else if (!node_is_foreign(node))
        take_from_stranger(peers, node, packet);
}

static void greet(struct peers *peers, struct peer *peer)
{
    peer->due = true;
    task_queue(&peers->flush);
}

static void tell_every_shard(struct peers *peers, uint32_t node, enum parcel_type type)
{
    parcel_begin(peers, node, EVERY_SLOT, type);
    parcel_end(peers, node);
}

static void on_link_changed(struct network_handler *handler, uint32_t node, enum link_event event)
{
    struct peers *peers = CONTAINER_OF(handler, struct peers, handler);
    struct peer *peer = find_peer(peers, node);
    if (peer == NULL || event == LINK_DOWN || (event == LINK_DISMISSED && node_is_foreign(node)))
        return;
    if (event == LINK_DISMISSED) {
        parcel_begin(peers, peers->self, FIRST_SLOT, PARCEL_DISMISSED);
        parcel_end(peers, peers->self);
        return;
    }
    peer->refused = event == LINK_REFUSED;
    if (peer->refused) {
        set_alive(peers, node, false);
        return;
    }
    tell_every_shard(peers, node, PARCEL_LINKED);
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
        memset(buffer_extend(&peer->packet, PACKET_HEADER_BYTES), 0, PACKET_HEADER_BYTES);
    return &peer->packet;
}

static void send_packet(struct peers *peers, uint32_t node)
{
    struct platform *platform = peers->scheduler->platform;
    const struct peer *self = peers_self(peers);
    struct peer *peer = &peers->nodes[node];
    uint8_t *header = open_packet(peer)->data;
    const uint64_t fields[] = {
        self->boot,          self->incarnation, self->founding, platform->wall_ms(platform), self->catalog_version,
        self->drain_changes, self->full_changes};
    header[0] = self->version;
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        store_u64(header + 1 + 8 * i, fields[i]);
    memcpy(header + PACKET_HEADER_BYTES - sizeof self->release, &self->release, sizeof self->release);
    if (peer->configured)
        peers->network->send(peers->network, node, buffer_bytes(&peer->packet));
    peer->packet.size = 0;
    peer->due = false;
}

static void flush(struct task *task)
{
    struct peers *peers = CONTAINER_OF(task, struct peers, flush);
    for (uint32_t node = 1; node <= MAX(peers->highest_foreign, (uint32_t)NODES_MAX); node++) {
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
    take_packet(peers, peers->self, buffer_bytes(&packet), false);
    if (self->packet.data == NULL) {
        self->packet = packet;
        self->packet.size = 0;
    } else {
        buffer_free(&packet);
    }
    end_congestion(peers, peers->self);
}

/* Every link must carry something, but only the first shard's heartbeats are passed on. */
static void send_heartbeats(struct peers *peers)
{
    for (uint32_t node = 0; (node = next_node(peers, node)) != 0;) {
        if (find_peer(peers, node) == NULL)
            continue;
        if (peers->shard == 0)
            tell_every_shard(peers, node, PARCEL_BEAT);
        greet(peers, &peers->nodes[node]);
    }
}

void peers_announce(struct peers *peers)
{
    struct crew *crew = peers->switchboard->crew;
    const struct peer *self = peers_self(peers);
    crew->halt(crew);
    for (size_t shard = 1; shard < crew->count; shard++) {
        struct peer *copy = peers_self(peers->switchboard->shards[shard]);
        copy->incarnation = self->incarnation;
        copy->founding = self->founding;
        copy->catalog_version = self->catalog_version;
        copy->full_changes = self->full_changes;
        copy->drain_changes = self->drain_changes;
        copy->version = self->version;
    }
    crew->release(crew);
    send_heartbeats(peers);
}

static void list_on_shard(struct peers *peers, uint32_t node, const struct peer_listing *listing)
{
    struct peer *peer = &peers->nodes[node];
    peers->network->list(peers->network, node, listing);
    if (peer->configured && !listing->listed) {
        set_alive(peers, node, false);
        *peer = (struct peer){.previous_boot = peer->boot, .packet = peer->packet};
        peer->packet.size = 0;
    }
    peer->configured = listing->listed;
    peer->joining = listing->joining;
    uint32_t *highest = node_is_foreign(node) ? &peers->highest_foreign : &peers->highest;
    if (listing->listed)
        *highest = MAX(*highest, node);
    if (node_is_foreign(node))
        review_absence(peers, node_partner(node));
}

void peers_list(struct peers *peers, uint32_t node, const struct peer_listing *listing)
{
    struct crew *crew = peers->switchboard->crew;
    CHECK(node != peers->self);
    crew->halt(crew);
    for (size_t shard = 0; shard < crew->count; shard++)
        list_on_shard(peers->switchboard->shards[shard], node, listing);
    crew->release(crew);
}

void peers_trust(struct peers *peers, uint32_t partner, const char *cluster, struct bytes authorities)
{
    struct crew *crew = peers->switchboard->crew;
    crew->halt(crew);
    for (size_t shard = 0; shard < crew->count; shard++) {
        struct peers *each = peers->switchboard->shards[shard];
        each->network->trust(each->network, partner, cluster, authorities);
        each->absent_since_ms[partner] = NEVER;
        review_absence(each, partner);
    }
    crew->release(crew);
}

static void beat(struct timer *timer)
{
    struct peers *peers = CONTAINER_OF(timer, struct peers, beat);
    timer_start(timer, BEAT_MS);
    send_heartbeats(peers);
    for (uint32_t node = 0; (node = next_node(peers, node)) != 0;)
        if (node != peers->self && peers->nodes[node].alive && ++peers->nodes[node].silent_beats > SILENT_BEATS_MAX)
            set_alive(peers, node, false);
}

static uint64_t node_boot(uint64_t boot)
{
    return boot - boot_shard(boot);
}

void peers_init(struct peers *peers, const struct peers_options *options)
{
    struct scheduler *scheduler = options->scheduler;
    *peers = (struct peers){.switchboard = options->switchboard,
                            .shard = options->shard,
                            .scheduler = scheduler,
                            .network = options->network,
                            .handler = {on_packet, on_link_changed, on_writable},
                            .self = options->node};
    options->switchboard->shards[options->shard] = peers;
    STAILQ_INIT(&peers->listeners);
    for (const uint32_t *node = options->nodes; node < options->nodes + options->node_count; node++) {
        CHECK(*node >= 1 && *node <= NODES_MAX);
        peers->nodes[*node].configured = true;
        peers->highest = MAX(peers->highest, *node);
    }
    CHECK(peers->self <= NODES_MAX && peers_self(peers)->configured);
    peers_self(peers)->alive = true;
    peers_self(peers)->release = RELEASE;
    peers_self(peers)->boot = peers->shard == 0 ? node_boot(platform_random_u64(scheduler->platform) | 0x100)
                                                : peers_self(options->switchboard->shards[0])->boot;
    peers->network->handler = &peers->handler;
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
    for (uint32_t node = 1; node <= PEERS_MAX; node++)
        peers->nodes[node].configured = false;
}

void peers_free(struct peers *peers)
{
    peers_stop(peers);
    for (uint32_t node = 1; node <= PEERS_MAX; node++)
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

struct buffer *parcel_begin(struct peers *peers, uint32_t node, uint8_t slot, enum parcel_type type)
{
    CHECK(node >= 1 && node <= PEERS_MAX);
    struct peer *peer = &peers->nodes[node];
    struct buffer *packet = open_packet(peer);
    buffer_put_u8(packet, (uint8_t)type);
    buffer_put_u8(packet, slot);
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
    for (uint32_t node = 0; (node = next_node(peers, node)) != 0;)
        if (peers->nodes[node].alive && peers->nodes[node].boot == node_boot(boot))
            return node;
    return 0;
}

bool peers_boot_is_over(const struct peers *peers, uint64_t boot)
{
    for (uint32_t node = 0; (node = next_node(peers, node)) != 0;) {
        const struct peer *peer = &peers->nodes[node];
        if (peer->previous_boot == node_boot(boot) || (peer->boot == node_boot(boot) && peer->refused))
            return true;
    }
    return false;
}

bool peers_have_majority(const struct peers *peers)
{
    return reaches_majority(peers, 1, peers->highest);
}

/* Seldom written, since every shard reads it for every entry. If two race, either value is true. */
void peers_note_past(struct peers *peers, uint64_t time_ms)
{
    if (time_ms > peers->switchboard->past_ms + CLOCK_SLACK_MS / 10)
        peers->switchboard->past_ms = time_ms;
}

uint64_t peers_time_ms(struct peers *peers)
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
    uint64_t earlier_ms = clocks[(count - 1) / 2], later_ms = clocks[count / 2], past_ms = peers->switchboard->past_ms;
    if (earlier_ms + CLOCK_SLACK_MS >= past_ms)
        return earlier_ms;
    /* A right clock looks behind too if its last beat was held up, and a leap ahead could never be taken back. */
    return later_ms <= past_ms + (past_ms - earlier_ms) ? later_ms : earlier_ms;
}
