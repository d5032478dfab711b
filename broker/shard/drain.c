/*     order    number | the asking shard: 1 | drain_order: 1
 *     answer   number | draining: 1 | drained: 1 | overdue: 1 | leaders | clients | status: 1 | the error's text */
#include "broker/shard/drain.h"

#include "broker/shard/parts.h"

enum {
    LOOK_MS = 20,
    DRAINED_LOOK_MS = 200, /* for a leadership that no other replica would take */
    /* With no node left for clients to go to, there is only the time to answer what is in flight. */
    LAST_NODE_MS = 400,
    /* After the deadline, at which the clients are closed, for giving back what they had been granted. */
    OVERTIME_MS = 100,
    ANSWER_MS = 3000,
};

static size_t shard_count(const struct drainer *drainer)
{
    return drainer->peers->switchboard->crew->count;
}

static void halt_others(const struct drainer *drainer)
{
    drainer->peers->switchboard->crew->halt(drainer->peers->switchboard->crew);
}

static void release_others(const struct drainer *drainer)
{
    drainer->peers->switchboard->crew->release(drainer->peers->switchboard->crew);
}

static uint64_t now_ms(const struct drainer *drainer)
{
    return scheduler_now_ms(drainer->peers->scheduler);
}

static void set_draining(struct drainer *drainer, bool draining)
{
    if (drainer->progress.draining == draining)
        return;
    drainer->progress = (struct drain_progress){.draining = draining};
    peers_self(drainer->peers)->drain_changes++;
    peers_announce(drainer->peers);
    log_write(drainer->peers->scheduler->platform, LOG_INFO, draining ? "draining" : "no longer draining");
}

static void set_deadline(struct drainer *drainer, uint64_t within_ms)
{
    drainer->deadline_ms = now_ms(drainer) + within_ms;
    halt_others(drainer);
    for (size_t i = 0; i < shard_count(drainer); i++) {
        struct guest *guest;
        LIST_FOREACH (guest, &drainer->shards[i].gateway.guests.list, link)
            guest->ask_to_leave(guest, within_ms);
    }
    release_others(drainer);
}

static void begin(struct drainer *drainer)
{
    set_draining(drainer, true);
    set_deadline(drainer, drainer->timeout_ms);
    drainer->was_empty = false;
    /* Not at once: if the whole cluster is stopping, that will be known by then. */
    timer_start(&drainer->look, LOOK_MS);
}

/* Returns whether nothing is left to wait for. */
static bool empty_shard(struct drainer *drainer, struct shard *shard)
{
    const struct gateway *gateway = &shard->gateway;
    bool handing_over = false;
    /* Every shard is halted, and most of a drain is spent waiting for clients after the last handover. */
    for (struct group *group = NULL;
         shard->host.led_count > 0 && (group = host_next_group(&shard->host, group)) != NULL;) {
        drainer->progress.leaders += group_is_leading(group);
        handing_over |= group_hand_over(group);
    }
    drainer->progress.clients += gateway->guests.count;
    /* What the gateway holds includes giving back what closed receivers were granted. A node that stays up goes on
     * with that, and answers operators. */
    bool working = gateway->held_bytes > 0 || gateway->guests.requests > 0;
    return !handing_over && gateway->guests.count == 0 && !(drainer->stopping && working);
}

static bool is_last_node(const struct peers *peers)
{
    for (uint32_t node = 1; node <= peers->highest; node++)
        if (peers_is_alive(peers, node) && !peers_is_draining(peers, node))
            return false;
    return true;
}

static void log_outcome(const struct drainer *drainer)
{
    const struct drain_progress *progress = &drainer->progress;
    struct platform *platform = drainer->peers->scheduler->platform;
    if (progress->drained)
        log_write(platform, LOG_INFO, "drained");
    else
        log_write(platform, LOG_WARNING,
                  "the drain is out of time, with %" PRIu64 " groups led and %" PRIu64 " clients", progress->leaders,
                  progress->clients);
}

static void look(struct timer *timer)
{
    struct drainer *drainer = CONTAINER_OF(timer, struct drainer, look);
    struct drain_progress *progress = &drainer->progress;
    bool is_futile = is_last_node(drainer->peers) || !peers_have_majority(drainer->peers);
    if (drainer->stopping && is_futile && drainer->deadline_ms > now_ms(drainer) + LAST_NODE_MS)
        set_deadline(drainer, LAST_NODE_MS);

    bool was_over = progress->drained || progress->overdue, empty = true;
    progress->leaders = progress->clients = 0;
    halt_others(drainer);
    for (size_t i = 0; i < shard_count(drainer); i++)
        empty &= empty_shard(drainer, &drainer->shards[i]);
    release_others(drainer);
    /* Twice in a row, so that the last words have been written. */
    progress->drained = empty && drainer->was_empty;
    progress->overdue = !empty && now_ms(drainer) >= drainer->deadline_ms + OVERTIME_MS;
    drainer->was_empty = empty;

    bool over = progress->drained || progress->overdue;
    if (over && !was_over)
        log_outcome(drainer);
    if (over && drainer->stopping)
        drainer->handler->finished(drainer->handler, NULL);
    else
        timer_start(timer, over ? DRAINED_LOOK_MS : LOOK_MS);
}

void drainer_wind_down(struct drainer *drainer)
{
    drainer->stopping = true;
    begin(drainer);
}

static enum status check_quorums(struct drainer *drainer, struct error *error)
{
    size_t endangered = 0;
    halt_others(drainer);
    for (size_t i = 0; i < shard_count(drainer); i++)
        for (struct group *group = NULL; (group = host_next_group(&drainer->shards[i].host, group)) != NULL;)
            endangered += !group_can_spare_replica(group);
    release_others(drainer);
    if (endangered == 0)
        return RB_OK;
    return error_set(error, RB_NOT_ALLOWED,
                     "without node %" PRIu32
                     ", %zu of its groups would have no quorum of sound replicas on nodes that are up and not "
                     "draining: bring the others back first, or force the drain",
                     drainer->peers->self, endangered);
}

static enum status obey(struct drainer *drainer, enum drain_order order, struct error *error)
{
    if (order == DRAIN_UNDO) {
        if (drainer->stopping)
            return error_set(error, RB_NOT_ALLOWED, "node %" PRIu32 " is stopping", drainer->peers->self);
        timer_stop(&drainer->look);
        set_draining(drainer, false);
    } else if (order != DRAIN_REPORT && !drainer->progress.draining) {
        if (order != DRAIN_FORCE && check_quorums(drainer, error) != RB_OK)
            return error->code;
        begin(drainer);
    }
    return RB_OK;
}

static void on_order(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    (void)type;
    struct drainer *drainer = CONTAINER_OF(listener, struct drainer, listener);
    struct reader reader = reader_of(content);
    uint64_t number = reader_varint(&reader);
    uint8_t shard = reader_u8(&reader), order = reader_u8(&reader);
    if (reader.failed)
        return;
    struct error error = {0};
    obey(drainer, order, &error);
    struct buffer *parcel = parcel_begin(drainer->peers, node, shard, PARCEL_DRAIN_ANSWER);
    buffer_put_varint(parcel, number);
    buffer_put_u8(parcel, drainer->progress.draining);
    buffer_put_u8(parcel, drainer->progress.drained);
    buffer_put_u8(parcel, drainer->progress.overdue);
    buffer_put_varint(parcel, drainer->progress.leaders);
    buffer_put_varint(parcel, drainer->progress.clients);
    buffer_put_u8(parcel, (uint8_t)error.code);
    buffer_put(parcel, bytes_of_text(error.text));
    parcel_end(drainer->peers, node);
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct drainer *drainer = CONTAINER_OF(examiner, struct drainer, examiner);
    uint32_t node = drainer->peers->self;
    if (drainer->stopping)
        findings_add(findings, SEVERITY_NOTE, node, "node-stopping", text_format("Node %" PRIu32 " is stopping.", node),
                     NULL);
    else if (drainer->progress.draining)
        findings_add(findings, SEVERITY_WARNING, node, "node-draining",
                     text_format("Node %" PRIu32 " is %s, and takes no clients.", node,
                                 drainer->progress.drained ? "drained" : "draining"),
                     text_format("Restart it, or run: raftbus node undrain %" PRIu32, node));
}

void drainer_init(struct drainer *drainer, struct shard *shards, uint64_t timeout_ms, struct broker_handler *handler)
{
    *drainer = (struct drainer){.shards = shards,
                                .peers = &shards[0].host.peers,
                                .handler = handler,
                                .timeout_ms = timeout_ms,
                                .listener.parcel = on_order,
                                .examiner.examine = examine};
    timer_init(&drainer->look, drainer->peers->scheduler, look);
    peers_route(drainer->peers, PARCEL_DRAIN, &drainer->listener);
    shard_add_examiner(&shards[0], &drainer->examiner);
}

void drainer_free(struct drainer *drainer)
{
    timer_stop(&drainer->look);
}

struct sent_order {
    struct call *call;
    uint64_t number;
    struct error failure; /* unless an answer comes */
    struct timer timeout;
    LIST_ENTRY(sent_order) link;
};

static void finish_order(struct timer *timer)
{
    struct sent_order *sent = CONTAINER_OF(timer, struct sent_order, timeout);
    LIST_REMOVE(sent, link);
    timer_stop(timer);
    call_finish(&sent->call, sent->failure.code != RB_OK ? &sent->failure : NULL);
    free(sent);
}

static void on_answer(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    (void)node, (void)type;
    struct reader reader = reader_of(content);
    uint64_t number = reader_varint(&reader);
    struct sent_order *sent;
    LIST_FOREACH (sent, &CONTAINER_OF(listener, struct drain_orders, listener)->sent, link)
        if (sent->number == number)
            break;
    if (sent == NULL || sent->call == NULL)
        return;
    struct drain_progress *progress = &CONTAINER_OF(sent->call, struct drain_call, call)->progress;
    progress->draining = reader_u8(&reader);
    progress->drained = reader_u8(&reader);
    progress->overdue = reader_u8(&reader);
    progress->leaders = reader_varint(&reader);
    progress->clients = reader_varint(&reader);
    enum status status = reader_u8(&reader);
    error_set(&sent->failure, status, "%.*s", BYTES_FORMAT(reader.rest));
    finish_order(&sent->timeout);
}

void shard_order_drain(struct shard *shard, uint32_t node, enum drain_order order, struct drain_call *call)
{
    struct drain_orders *orders = &shard->drain_orders;
    struct peers *peers = orders->peers;
    struct error refusal;
    if (!peers_is_alive(peers, node)) {
        if (node <= NODES_MAX && peers->nodes[node].configured)
            error_set(&refusal, RB_BUSY, "node %" PRIu32 " is unreachable", node);
        else
            error_set(&refusal, RB_NOT_FOUND, "the cluster has no node %" PRIu32, node);
        gateway_refuse(&shard->gateway, &call->call, &refusal);
        return;
    }
    struct sent_order *sent = NEW(struct sent_order);
    sent->number = ++orders->last_number;
    error_set(&sent->failure, RB_TIMEOUT, "node %" PRIu32 " did not answer", node);
    call_start(&sent->call, &call->call);
    timer_init(&sent->timeout, peers->scheduler, finish_order);
    timer_start(&sent->timeout, ANSWER_MS);
    LIST_INSERT_HEAD(&orders->sent, sent, link);

    struct buffer *parcel = parcel_begin(peers, node, FIRST_SLOT, PARCEL_DRAIN);
    buffer_put_varint(parcel, sent->number);
    buffer_put_u8(parcel, peers->shard);
    buffer_put_u8(parcel, (uint8_t)order);
    parcel_end(peers, node);
}

void drain_orders_init(struct drain_orders *orders, struct peers *peers)
{
    *orders = (struct drain_orders){.peers = peers, .listener.parcel = on_answer};
    peers_route(peers, PARCEL_DRAIN_ANSWER, &orders->listener);
}

void drain_orders_free(struct drain_orders *orders)
{
    struct sent_order *sent, *following;
    LIST_FOREACH_SAFE (sent, &orders->sent, link, following) {
        if (sent->call != NULL)
            call_cancel(sent->call);
        finish_order(&sent->timeout);
    }
}
