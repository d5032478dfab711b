#include "broker/gateway/channel.h"

#include "broker/catalog/pairing.h"
#include "broker/gateway/core.h"
#include "broker/model/operations.h"

enum {
    PARCEL_BYTES_FULL = 256 * 1024,
    REQUEST_OVERHEAD_BYTES = 256,
    SYNC_FIRST_RETRY_MS = 50,
    SYNC_RETRY_MS_MAX = 800,
    CHECK_MS = 500,
    /* Without an answer for this long, something was lost. */
    STALL_MS = 1000,
    /* A receiver that hears nothing asks now and then whether the leader is still there. */
    QUIET_MS = 3000,
    /* Less than a leader waits before it ends a silent registration. */
    DOUBT_MS = 8000,
    CONFIRM_MS = 50,
    LINGER_MS = 2,
};

static uint64_t now_ms(const struct channel *channel)
{
    return scheduler_now_ms(channel->gateway->scheduler);
}

struct request *request_new(uint8_t operation)
{
    struct request *request = NEW(struct request);
    request->code = operation;
    buffer_put_u8(&request->operation, operation);
    return request;
}

void request_free(struct request *request)
{
    buffer_free(&request->operation);
    free(request);
}

bool channel_is_stalled(const struct channel *channel)
{
    return !TAILQ_EMPTY(&channel->requests) && now_ms(channel) - channel->heard_ms >= CHECK_MS;
}

static void uncount(struct channel *channel, struct request *request)
{
    channel->gateway->held_bytes -= request->counted_bytes;
    meter_hold(channel->meter, -(int64_t)request->counted_bytes);
    request->counted_bytes = 0;
}

static void remove_request(struct channel *channel, struct request *request)
{
    if (channel->unsent == request)
        channel->unsent = TAILQ_NEXT(request, link);
    TAILQ_REMOVE(&channel->requests, request, link);
    CHECK(TAILQ_FIRST(&channel->requests) != request); /* for the analyzer, which cannot follow the list's links */
    uncount(channel, request);
}

static void finish_removed(struct request *request, const struct error *failure)
{
    call_finish(&request->call, failure);
    request_free(request);
}

static enum request_kind kind_of(const struct channel *channel, const struct request *request)
{
    bool settles = request->code == OPERATION_SETTLE || request->code == OPERATION_SETTLE_LAST;
    return channel->group == CATALOG_GROUP     ? REQUEST_CATALOG
           : request->code == OPERATION_SEND   ? REQUEST_SEND
           : settles                           ? REQUEST_SETTLE
           : request->code == OPERATION_COMMIT ? REQUEST_TRANSACTION
                                               : REQUEST_OTHER;
}

/* Only what clients wait for. One that has timed out was counted then, and now does nothing. */
static void count_outcome(struct channel *channel, const struct request *request, enum status status, uint64_t now_us)
{
    struct gateway_counts *counts = &channel->gateway->counts;
    if (request->essential || request->code == OPERATION_NOTHING)
        return;
    histogram_observe(&counts->durations[kind_of(channel, request)], now_us - request->submitted_us);
    if (status != RB_OK)
        counts->failures[status]++;
    else
        channel->meter->counts.sent += request->messages;
}

static void finish_request(struct channel *channel, struct request *request, const struct error *failure)
{
    remove_request(channel, request);
    finish_removed(request, failure);
}

static struct passport passport_of(const struct channel *channel)
{
    return catalog_gateway_passport(gateway_catalog(channel->gateway), channel->group);
}

static struct buffer *ask_begin(struct channel *channel, uint32_t node, enum to_leader kind)
{
    struct peers *peers = channel->gateway->peers;
    struct passport passport = node_is_foreign(node) ? passport_of(channel) : (struct passport){0};
    uint8_t slot = node_is_foreign(node) ? peers->shard : slot_of_group(channel->group);
    struct buffer *parcel = passport_parcel_begin(peers, node, slot, PARCEL_TO_LEADER, channel->group, &passport);
    channel->asked_ms = kind != ASK_WHO ? now_ms(channel) : channel->asked_ms;
    buffer_put_u8(parcel, (uint8_t)kind);
    buffer_put_varint(parcel, channel->registration);
    buffer_put_u8(parcel, peers->shard);
    return parcel;
}

static void send_sync(struct channel *channel, uint32_t node)
{
    struct buffer *parcel = ask_begin(channel, node, ASK_SYNC);
    buffer_put_varint(parcel, channel->received);
    buffer_put_varint(parcel, channel->nonce);
    buffer_put_varint(parcel, channel->serial);
    parcel_end(channel->gateway->peers, node);
}

static void send_sync_to_all(struct channel *channel)
{
    struct peers *peers = channel->gateway->peers;
    struct passport passport = passport_of(channel);
    for (uint32_t node = 0; (node = passport_next_node(peers, &passport, node)) != 0;)
        send_sync(channel, node);
    uint64_t delay_ms = (uint64_t)SYNC_FIRST_RETRY_MS << MIN(channel->sync_attempts, 8);
    channel->sync_attempts++;
    timer_start(&channel->check, MIN(delay_ms, (uint64_t)SYNC_RETRY_MS_MAX));
}

void channel_ask_who(struct channel *channel)
{
    struct peers *peers = channel->gateway->peers;
    channel->home_leader = 0;
    for (uint32_t node = 0; (node = peers_next_alive(peers, 0, node)) != 0;) {
        ask_begin(channel, node, ASK_WHO);
        parcel_end(peers, node);
    }
}

static void take_who(struct channel *channel, uint32_t node, uint64_t term)
{
    if (term < channel->home_term)
        return;
    channel->home_leader = node;
    channel->home_term = term;
}

static bool is_in_use(const struct channel *channel)
{
    return !TAILQ_EMPTY(&channel->requests) || channel->listeners != NULL;
}

/* A channel that is not in use stays without a leader, and lets its group sleep. */
static void lose_leader(struct channel *channel)
{
    channel->leader = 0;
    channel->nonce++;
    channel->sync_attempts = 0;
    if (is_in_use(channel))
        send_sync_to_all(channel);
}

/* After a long silence the registration may have ended unnoticed. A request sent under it would have an unknown
 * outcome, so the channel syncs first. An answer can be older than it seems, if this node was paused. */
static void start_checking(struct channel *channel, bool was_idle)
{
    uint64_t silent_ms = now_ms(channel) - MIN(channel->heard_ms, channel->asked_ms);
    bool in_doubt = was_idle && channel->leader != 0 && silent_ms >= DOUBT_MS;
    bool checking = timer_is_running(&channel->check);
    if (was_idle)
        channel->heard_ms = now_ms(channel);
    if (in_doubt || (channel->leader == 0 && (!checking || channel->sync_attempts == 0)))
        lose_leader(channel);
    else if (!checking)
        timer_start(&channel->check, CHECK_MS);
}

static void send_parcel(struct channel *channel)
{
    struct buffer *parcel = ask_begin(channel, channel->leader, ASK_REQUESTS);
    size_t start = parcel->size;
    channel->confirmed = channel->received;
    buffer_put_varint(parcel, channel->confirmed);
    for (size_t count = 0;
         channel->unsent != NULL && count < OPERATIONS_PER_COMMAND && parcel->size - start < PARCEL_BYTES_FULL;
         count++) {
        struct request *request = channel->unsent;
        if (request->number == 0)
            request->number = ++channel->last_number;
        if (count == 0)
            buffer_put_varint(parcel, request->number);
        buffer_put_sized(parcel, buffer_bytes(&request->operation));
        channel->unsent = TAILQ_NEXT(request, link);
    }
    parcel_end(channel->gateway->peers, channel->leader);
}

static void flush(struct task *task)
{
    struct channel *channel = CONTAINER_OF(task, struct channel, flush);
    timer_stop(&channel->linger);
    while (channel->leader != 0 && channel->unsent != NULL &&
           !peers_is_congested(channel->gateway->peers, channel->leader))
        send_parcel(channel);
}

static void stop_lingering(struct timer *timer)
{
    task_queue(&CONTAINER_OF(timer, struct channel, linger)->flush);
}

static void enqueue_at(struct channel *channel, struct request *request, uint64_t at_ms)
{
    request->deadline_ms = request->essential ? NEVER : at_ms + channel->gateway->request_timeout_ms;
    bool was_idle = TAILQ_EMPTY(&channel->requests);
    TAILQ_INSERT_TAIL(&channel->requests, request, link);
    if (channel->unsent == NULL)
        channel->unsent = request;
    if (request->call == NULL || !request->call->unhurried)
        task_queue(&channel->flush);
    else if (!timer_is_running(&channel->linger))
        timer_start(&channel->linger, LINGER_MS);
    start_checking(channel, was_idle);
}

void channel_enqueue(struct channel *channel, struct request *request)
{
    enqueue_at(channel, request, now_ms(channel));
}

void channel_refuse(struct channel *channel, struct request *request, const struct error *refusal)
{
    uncount(channel, request);
    finish_removed(request, refusal);
}

void channel_submit(struct channel *channel, struct request *request, struct call *call)
{
    struct meter *meter = channel->meter;
    request->submitted_us = scheduler_now_us(channel->gateway->scheduler);
    call_start(&request->call, call);
    request->counted_bytes = request->operation.capacity + REQUEST_OVERHEAD_BYTES;
    channel->gateway->held_bytes += request->counted_bytes;
    meter_hold(meter, (int64_t)request->counted_bytes);
    uint64_t carried_ns = meter_count_item(meter, request->operation.size);
    if (meter->gated || meter->lines.count > 0)
        admission_submit(channel, request, carried_ns);
    else
        enqueue_at(channel, request, request->submitted_us / 1000);
}

static void unknown_outcome(struct error *error, const char *cause)
{
    error_set(error, RB_TIMEOUT, "The operation did not complete, and may or may not have happened: %s.", cause);
}

/* One that was sent keeps its number, which must not be skipped, but has nothing more to do if it was not applied. */
static void expire_requests(struct channel *channel)
{
    struct error failure;
    unknown_outcome(&failure, "no majority of the entity's replicas has answered in time");
    uint64_t expired_ms = now_ms(channel);
    struct request *request, *following;
    TAILQ_FOREACH_SAFE (request, &channel->requests, link, following) {
        if (request->deadline_ms == NEVER)
            continue;
        if (request->deadline_ms > expired_ms)
            return;
        count_outcome(channel, request, RB_TIMEOUT, 1000 * expired_ms);
        if (request->number == 0) {
            finish_request(channel, request, &failure);
            continue;
        }
        uncount(channel, request);
        buffer_free(&request->operation);
        request->code = OPERATION_NOTHING;
        buffer_put_u8(&request->operation, OPERATION_NOTHING);
        request->deadline_ms = NEVER;
        call_finish(&request->call, &failure);
    }
}

static void check(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, check);
    timer_start(timer, CHECK_MS);
    expire_requests(channel);
    uint64_t silent_ms = now_ms(channel) - channel->heard_ms;
    if (!is_in_use(channel)) {
        timer_stop(timer);
    } else if (channel->leader == 0) {
        send_sync_to_all(channel);
    } else if (silent_ms >= (TAILQ_EMPTY(&channel->requests) ? QUIET_MS + STALL_MS : STALL_MS)) {
        lose_leader(channel);
    } else if (silent_ms >= QUIET_MS) {
        ask_begin(channel, channel->leader, ASK_PROGRESS);
        parcel_end(channel->gateway->peers, channel->leader);
    }
}

static void confirm(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, confirm);
    if (channel->confirmed == channel->received)
        return;
    struct request *request = request_new(OPERATION_NOTHING);
    request->essential = true;
    channel_submit(channel, request, NULL);
}

static void finish_through(struct channel *channel, uint64_t number)
{
    uint64_t now_us = 0;
    for (struct request *request;
         (request = TAILQ_FIRST(&channel->requests)) != NULL && request->number != 0 && request->number <= number;) {
        now_us = now_us != 0 ? now_us : scheduler_now_us(channel->gateway->scheduler);
        channel->heard_ms = now_us / 1000;
        count_outcome(channel, request, RB_OK, now_us);
        finish_request(channel, request, NULL);
    }
}

static void take_result(struct channel *channel, struct request *request, struct reader *content)
{
    enum status status = reader_u8(content);
    count_outcome(channel, request, status, scheduler_now_us(channel->gateway->scheduler));
    struct error failure;
    if (status != RB_OK)
        error_set(&failure, status, "%.*s", BYTES_FORMAT(content->rest));
    else if (request->call != NULL && request->answered != NULL)
        request->answered(request->call, content);
    finish_request(channel, request, status != RB_OK ? &failure : NULL);
}

static void take_notice(struct channel *channel, struct reader *content, struct bytes body, struct bulk *bulk)
{
    uint64_t id = reader_varint(content);
    struct channel_listener *listener;
    HASH_FIND(hh, channel->listeners, &id, sizeof id, listener);
    if (listener != NULL)
        listener->notice(listener, content, body, bulk);
    else
        receiver_give_back(channel, content);
}

/* Outputs are committed facts, so any node's will do. */
static void take_output(struct channel *channel, uint32_t node, struct reader *reader)
{
    uint64_t number = reader_varint(reader), request_number = reader_varint(reader);
    uint8_t kind = reader_u8(reader);
    struct reader content = reader_of(reader_sized(reader));
    if (reader->failed || number != channel->received + 1) {
        if (number > channel->received && node == channel->leader)
            lose_leader(channel);
        return;
    }
    channel->received = number;
    uint64_t carried_ns = meter_count_item(channel->meter, content.rest.size + reader->rest.size);
    if (channel->meter->paced)
        meter_pay(channel->meter, carried_ns + PRICE_MESSAGE_NS * REPLICAS_PER_PARTITION);
    channel->heard_ms = now_ms(channel);
    if (!timer_is_running(&channel->confirm))
        timer_start(&channel->confirm, CONFIRM_MS);
    finish_through(channel, request_number - 1);
    struct bulk *bulk = kind & OUTPUT_LENDS ? bulk_borrow(channel->gateway, channel->group, &content) : NULL;
    if ((kind & ~OUTPUT_LENDS) == OUTPUT_NOTICE) {
        take_notice(channel, &content, reader->rest, bulk);
    } else {
        struct request *request = TAILQ_FIRST(&channel->requests);
        CHECK(request != NULL && request->number == request_number);
        meter_spend_credits(channel->meter, (kind & ~OUTPUT_LENDS) == OUTPUT_ITEM);
        if (kind == OUTPUT_RESULT)
            take_result(channel, request, &content);
        else if (request->call != NULL && request->item != NULL)
            request->item(request->call, &content, reader->rest, bulk);
    }
    bulk_release(bulk);
}

static void take_progress(struct channel *channel, uint32_t node, struct reader *reader)
{
    uint64_t applied = reader_varint(reader), made = reader_varint(reader);
    if (made <= channel->received)
        finish_through(channel, applied);
    else if (node == channel->leader)
        lose_leader(channel);
    if (node == channel->leader && TAILQ_EMPTY(&channel->requests))
        channel->heard_ms = now_ms(channel);
}

/* Above 0 if that leader came after the last one that the channel has synced with. */
static int compare_leader(const struct channel *channel, uint64_t epoch, uint64_t term)
{
    if (epoch != channel->epoch)
        return epoch > channel->epoch ? 1 : -1;
    return (term > channel->term) - (term < channel->term);
}

static void take_synced(struct channel *channel, uint32_t node, uint32_t registration, struct reader *reader)
{
    uint64_t epoch = reader_varint(reader), term = reader_varint(reader);
    uint64_t nonce = reader_varint(reader), applied = reader_varint(reader);
    int order = compare_leader(channel, epoch, term);
    if (channel->registration == 0 && nonce == channel->nonce && registration > channel->ended_registration)
        channel->registration = registration;
    if (registration != channel->registration || nonce != channel->nonce || order < 0 ||
        (order == 0 && channel->leader != 0))
        return;
    channel->leader = node;
    channel->epoch = epoch;
    channel->term = term;
    channel->foreign_era = node_is_foreign(node) ? passport_of(channel).era : 0;
    channel->heard_ms = now_ms(channel);
    TAILQ_FOREACH (channel->unsent, &channel->requests, link)
        if (channel->unsent->number == 0 || channel->unsent->number > applied)
            break;
    task_queue(&channel->flush);
}

static void reset_listeners(struct channel_listener *listeners, const struct error *failure)
{
    while (listeners != NULL) {
        struct channel_listener *listener = listeners;
        HASH_DEL(listeners, listener);
        listener->reset(listener, failure);
    }
}

/* What was never sent goes on under a new registration. */
static void take_ended(struct channel *channel)
{
    line_call_owner(channel->meter, channel);
    struct request_list ended = TAILQ_HEAD_INITIALIZER(ended);
    struct request *request, *following;
    TAILQ_FOREACH_SAFE (request, &channel->requests, link, following) {
        if (request->number != 0 || (request->essential && !request->outlives_registration)) {
            remove_request(channel, request);
            TAILQ_INSERT_TAIL(&ended, request, link);
        }
    }
    channel->ended_registration = channel->registration;
    channel->registration = 0;
    channel->last_number = channel->received = channel->confirmed = 0;
    lose_leader(channel);
    struct channel_listener *listeners = channel->listeners;
    channel->listeners = NULL;
    reset_listeners(listeners, NULL);

    struct error failure;
    unknown_outcome(&failure, "this node was cut off from the entity's replicas");
    TAILQ_FOREACH_SAFE (request, &ended, link, following)
        finish_removed(request, &failure);
}

void channel_review_pairing(struct channel *channel)
{
    if (channel->foreign_era == 0 || channel->foreign_era == passport_of(channel).era)
        return;
    channel->serial = ++channel->gateway->channels_begun;
    channel->foreign_era = channel->epoch = channel->term = channel->registration = 0;
    take_ended(channel);
}

static void take_leader(struct channel *channel, uint32_t node, struct reader *reader)
{
    uint64_t epoch = reader_varint(reader), term = reader_varint(reader);
    if (compare_leader(channel, epoch, term) <= 0)
        return;
    if (channel->leader != 0)
        lose_leader(channel);
    else if (is_in_use(channel))
        send_sync(channel, node);
}

void channel_receive(struct channel *channel, uint32_t node, struct reader *reader)
{
    uint8_t kind = reader_u8(reader);
    uint32_t registration = reader_varint32(reader);
    channel->answering_node = node;
    if (kind == TELL_LEADER)
        take_leader(channel, node, reader);
    else if (kind == TELL_WHO)
        take_who(channel, node, reader_varint(reader));
    else if (kind == TELL_SYNCED)
        take_synced(channel, node, registration, reader);
    else if (registration != channel->registration || registration == 0)
        return;
    else if (kind == TELL_OUTPUT)
        take_output(channel, node, reader);
    else if (kind == TELL_PROGRESS)
        take_progress(channel, node, reader);
    else if (kind == TELL_ENDED)
        take_ended(channel);
    else if (kind == TELL_NOT_LEADER && node == channel->leader)
        lose_leader(channel);
}

void channel_peer_changed(struct channel *channel, uint32_t node, enum peer_event event)
{
    if (event == PEER_WRITABLE && channel->unsent != NULL)
        task_queue(&channel->flush);
    else if (event != PEER_WRITABLE && node == channel->leader)
        lose_leader(channel);
    else if (event == PEER_BACK && channel->leader == 0 && is_in_use(channel) &&
             (!node_is_foreign(node) || node_partner(node) == passport_of(channel).partner))
        send_sync(channel, node);
}

void channel_listen(struct channel *channel, struct channel_listener *listener)
{
    listener->id = ++channel->last_listener;
    HASH_ADD(hh, channel->listeners, id, sizeof listener->id, listener);
    start_checking(channel, TAILQ_EMPTY(&channel->requests));
}

void channel_unlisten(struct channel *channel, struct channel_listener *listener)
{
    HASH_DEL(channel->listeners, listener);
}

struct channel *channel_find(struct gateway *gateway, uint32_t group)
{
    struct channel *channel;
    HASH_FIND(hh, gateway->channels, &group, sizeof group, channel);
    return channel;
}

static void find_entity(struct channel *channel)
{
    const struct entity *entity = catalog_group_entity(gateway_catalog(channel->gateway), channel->group);
    channel->alias = entity != NULL ? entity_group_alias(entity, channel->group) : 0;
    meter_release(channel->meter);
    channel->meter = meter_retain(meters_find(&channel->gateway->meters, entity != NULL ? entity->namespace_id : 0));
}

struct channel *channel_to(struct gateway *gateway, uint32_t group)
{
    struct channel *channel = channel_find(gateway, group);
    /* A courier can know of a group before this node's catalog does. */
    if (channel != NULL && channel->meter->namespace_id == 0 && TAILQ_EMPTY(&channel->requests))
        find_entity(channel);
    if (channel != NULL)
        return channel;
    channel = NEW(struct channel);
    channel->gateway = gateway;
    channel->group = group;
    find_entity(channel);
    channel->serial = ++gateway->channels_begun;
    /* An answer to an earlier boot or channel must not match. */
    channel->nonce = (peers_self(gateway->peers)->boot >> 32) + (channel->serial << 32);
    TAILQ_INIT(&channel->requests);
    task_init(&channel->flush, gateway->scheduler, STAGE_REQUEST, flush);
    timer_init(&channel->check, gateway->scheduler, check);
    timer_init(&channel->linger, gateway->scheduler, stop_lingering);
    timer_init(&channel->confirm, gateway->scheduler, confirm);
    HASH_ADD(hh, gateway->channels, group, sizeof channel->group, channel);
    return channel;
}

void channel_free(struct channel *channel, const struct error *failure)
{
    line_call_owner(channel->meter, channel);
    HASH_DEL(channel->gateway->channels, channel);
    CHECK(failure != NULL || channel->listeners == NULL);
    reset_listeners(channel->listeners, failure);
    struct error unknown;
    unknown_outcome(&unknown, "the entity was deleted or replaced meanwhile");
    for (struct request *request; (request = TAILQ_FIRST(&channel->requests)) != NULL;) {
        if (failure == NULL && request->call != NULL)
            call_cancel(request->call);
        finish_request(channel, request, request->number != 0 ? &unknown : failure);
    }
    task_cancel(&channel->flush);
    timer_stop(&channel->check);
    timer_stop(&channel->confirm);
    timer_stop(&channel->linger);
    meter_release(channel->meter);
    free(channel);
}
