#include "broker/gateway/taps.h"
#include "broker/model/envelope.h"

enum { WINDOW_BYTES_FIRST = 64 * 1024, WINDOW_BYTES_MAX = 2 * 1024 * 1024, DRAIN_MS = 100 };
enum { THROTTLED_MS = 100, BLOCKED_MS = 500 };
enum { PROMPT_MS = 100, PROMPT_RENEWALS = 8, ADVANCE_MIN = 32, ADVANCE_MAX = 1024, ADVANCE_DELIVERIES_MIN = 10 };

static uint64_t size_of(const struct outgoing_message *message)
{
    return message->encoded.size + message->amendments.size + bulk_size(message->bulk);
}

static void give_back(struct tap *tap, struct lock_token token)
{
    tap->giving_back = true;
    if (tap->channel != NULL)
        gateway_dispose(tap->channel, queue_number(tap->receiver->address), SETTLE_RELEASE, token);
}

void receiver_give_back(struct channel *channel, struct reader *content)
{
    if (reader_u8(content) != NOTICE_DELIVERY)
        return;
    uint32_t queue = reader_varint32(content);
    gateway_dispose(channel, queue, SETTLE_RELEASE, message_facts_read(content, (struct bytes){0}).token);
}

static void count_parked(struct receiver *receiver, const struct parked *parked, int change)
{
    receiver->parked_count += (uint64_t)change;
    receiver->parked_bytes += (uint64_t)change * size_of(&parked->message);
    receiver->meter->outgoing_bytes +=
        (size_t)change * (parked->message.encoded.size + parked->message.amendments.size);
}

static struct parked *unpark(struct receiver *receiver)
{
    struct parked *parked = STAILQ_FIRST(&receiver->parked);
    STAILQ_REMOVE_HEAD(&receiver->parked, link);
    count_parked(receiver, parked, -1);
    return parked;
}

static void free_parked(struct parked *parked)
{
    bulk_release(parked->message.bulk);
    free(parked);
}

static void give_back_parked(struct receiver *receiver)
{
    while (!STAILQ_EMPTY(&receiver->parked)) {
        struct parked *parked = unpark(receiver);
        give_back(parked->tap, parked->message.token);
        free_parked(parked);
    }
}

static void park(struct tap *tap, const struct outgoing_message *message)
{
    struct parked *parked = memory_allocate(sizeof *parked + message->encoded.size + message->amendments.size);
    parked->tap = tap;
    parked->spared = 0;
    parked->message = *message;
    bulk_retain(message->bulk);
    parked->message.encoded.data = parked->bytes;
    parked->message.amendments.data = parked->bytes + message->encoded.size;
    bytes_copy(parked->bytes, message->encoded);
    bytes_copy(parked->bytes + message->encoded.size, message->amendments);
    STAILQ_INSERT_TAIL(&tap->receiver->parked, parked, link);
    count_parked(tap->receiver, parked, 1);
}

/* A cut counts as taken: the message stays locked, or is deleted, though the client never sees it. */
static bool deliver_under_faults(struct receiver *receiver, const struct outgoing_message *message, unsigned spared)
{
    struct gateway *gateway = receiver->gateway;
    struct address address = receiver->address;
    if (receiver->failure != NULL || timer_is_running(&receiver->injected_delay))
        return false;
    struct strike strike = injection_draw(gateway, address, ON_RECEIVE, ~(FAULT_BIT(FAULT_BUSY) | spared));
    if (strike.kind == FAULT_DELAY) {
        timer_start(&receiver->injected_delay, strike.delay_ms);
        return false;
    }
    if (strike.kind != FAULT_NONE) {
        struct error failure;
        strike_failure(strike, &failure);
        receiver_fail(receiver, &failure);
        return strike.kind == FAULT_CUT;
    }
    bool taken = receiver->handler->deliver(receiver->handler, message);
    if (taken)
        injection_note_delivery(gateway, address, message);
    return taken;
}

/* The first was struck, and must not be counted again. Those behind it have waited too. */
static void end_injected_delay(struct timer *timer)
{
    struct receiver *receiver = CONTAINER_OF(timer, struct receiver, injected_delay);
    struct parked *parked;
    STAILQ_FOREACH (parked, &receiver->parked, link)
        parked->spared |= parked == STAILQ_FIRST(&receiver->parked) ? ANY_FAULT : FAULT_BIT(FAULT_DELAY);
    receiver_resume(receiver);
}

enum offer { OFFER_TAKEN, OFFER_DECLINED, OFFER_CLOSED };

/* The handler may close the receiver, having taken the message or not. */
static enum offer offer(struct tap *tap, const struct outgoing_message *message, unsigned spared)
{
    struct receiver *receiver = tap->receiver;
    struct channel *channel = tap->channel;
    uint32_t queue = queue_number(receiver->address);
    struct meter *meter = receiver->meter;
    bool deletes = receiver->deletes, closed = false;
    receiver->closed = &closed;
    receiver->credit--;
    bool taken = injection_is_armed(&receiver->gateway->injection)
                     ? deliver_under_faults(receiver, message, spared)
                     : receiver->handler->deliver(receiver->handler, message);
    meter_spend_credits(meter, taken);
    meter->counts.delivered += taken;
    if (taken && deletes && message->bulk != NULL)
        bulk_delete_when_read(message->bulk, queue, message->token);
    else if (taken ? deletes : closed)
        gateway_dispose(channel, queue, taken ? SETTLE_COMPLETE : SETTLE_RELEASE, message->token);
    if (closed)
        return OFFER_CLOSED;
    receiver->closed = NULL;
    receiver->blocked = !taken;
    if (taken)
        receiver->window_bytes = MIN(receiver->window_bytes + size_of(message), (uint64_t)WINDOW_BYTES_MAX);
    else
        receiver->credit++;
    return taken ? OFFER_TAKEN : OFFER_DECLINED;
}

static bool can_take(const struct receiver *receiver)
{
    return receiver->credit > 0 && !receiver->blocked && meter_has_credits_to_deliver(receiver->meter);
}

static void take_delivery(struct tap *tap, struct reader *content, struct bytes body, struct bulk *bulk)
{
    struct receiver *receiver = tap->receiver;
    reader_varint(content); /* the queue */
    struct outgoing_message message = message_facts_read(content, body);
    message.bulk = bulk;
    tap->granted++;
    tap->granted_bytes += size_of(&message);
    if (tap->giving_back || receiver->failure != NULL || receiver_room(receiver) == 0 ||
        !meter_may_deliver(receiver->meter))
        give_back(tap, message.token);
    else if (!can_take(receiver) || receiver->parked_count > 0 || offer(tap, &message, 0) == OFFER_DECLINED)
        park(tap, &message);
}

/* The first partition to offer a session wins. Closing the other taps releases any that they were given meanwhile. */
static void take_session(struct tap *tap, struct reader *content)
{
    struct receiver *receiver = tap->receiver;
    uint64_t locked_until_ms = reader_varint(content);
    receiver->session_tap = tap;
    for (size_t i = 0; i < receiver->tap_count; i++)
        if (&receiver->taps[i] != tap)
            tap_close(&receiver->taps[i]);
    if (receiver->failure == NULL)
        receiver->handler->accepted(receiver->handler, content->rest, locked_until_ms);
}

void receiver_fail(struct receiver *receiver, const struct error *failure)
{
    if (receiver->failure != NULL)
        return;
    receiver->failure = NEW(struct error);
    *receiver->failure = *failure;
    task_queue(&receiver->work);
}

static void on_notice(struct channel_listener *listener, struct reader *content, struct bytes body, struct bulk *bulk)
{
    struct tap *tap = CONTAINER_OF(listener, struct tap, listener);
    struct error failure;
    task_queue(&tap->receiver->work);
    switch (reader_u8(content)) {
    case NOTICE_DELIVERY:
        take_delivery(tap, content, body, bulk);
        break;
    case NOTICE_AVAILABLE:
        tap->ready = true;
        break;
    case NOTICE_SESSION:
        take_session(tap, content);
        break;
    case NOTICE_CLOSED:
        failure.code = reader_u8(content);
        error_set(&failure, failure.code, "%.*s", BYTES_FORMAT(content->rest));
        receiver_fail(tap->receiver, &failure);
        break;
    default:
        break;
    }
}

/* A receiver carries on under the new registration, unseen by its client, unless it held a session. */
static void on_reset(struct channel_listener *listener, const struct error *failure)
{
    struct tap *tap = CONTAINER_OF(listener, struct tap, listener);
    struct receiver *receiver = tap->receiver;
    struct error lost;
    tap_cancel_calls(tap);
    if (failure == NULL && receiver->session_tap == NULL) {
        tap_open(tap);
        return;
    }
    error_set(&lost, RB_SESSION_LOCK_LOST, "The session lock was lost while this node was cut off. Accept it again.");

    tap->channel = NULL;
    receiver_fail(receiver, failure != NULL ? failure : &lost);
}

static void finish_drain(struct receiver *receiver)
{
    give_back_parked(receiver);
    timer_stop(&receiver->drain_timer);
    receiver->credit = 0;
    receiver->draining = false;
    task_queue(&receiver->work);
    receiver->handler->drained(receiver->handler);
}

static void on_drain_timeout(struct timer *timer)
{
    finish_drain(CONTAINER_OF(timer, struct receiver, drain_timer));
}

static void end_advance(struct receiver *receiver)
{
    receiver->advance = receiver->prompt_renewals = 0;
    timer_stop(&receiver->renewal_overdue);
    if (receiver->parked_count > receiver->credit)
        give_back_parked(receiver);
    task_queue(&receiver->work);
}

static void on_renewal_overdue(struct timer *timer)
{
    end_advance(CONTAINER_OF(timer, struct receiver, renewal_overdue));
}

/* If this node dies, what it took in advance is lost to a receiver that deletes, and otherwise counts as a failed
 * delivery, which matters where few are allowed. */
static bool may_advance(const struct receiver *receiver)
{
    const struct entity *entity = catalog_entity(gateway_catalog(receiver->gateway), receiver->address.entity);
    const struct settings *settings = entity != NULL ? catalog_settings(entity, receiver->address.subscription) : NULL;
    return !receiver->deletes && settings != NULL &&
           settings->values[SETTING_MAX_DELIVERY_COUNT] >= ADVANCE_DELIVERIES_MIN;
}

static void note_renewal(struct receiver *receiver, uint32_t added)
{
    if (added < ADVANCE_MIN || !may_advance(receiver))
        return;
    timer_start(&receiver->renewal_overdue, PROMPT_MS);
    if (receiver->prompt_renewals < PROMPT_RENEWALS)
        receiver->prompt_renewals++;
    else
        receiver->advance = MAX(receiver->advance, MIN(added, ADVANCE_MAX));
}

static void on_impatience(struct timer *timer)
{
    task_queue(&CONTAINER_OF(timer, struct receiver, impatience)->work);
}

static void on_throttle(struct timer *timer)
{
    task_queue(&CONTAINER_OF(timer, struct receiver, throttle)->work);
}

/* Nothing tells a receiver when its namespace has credits or memory again, or runs out of memory, so it looks. One
 * whose client does not read gives back what it holds, for the sake of those that do. */
static void heed_meter(struct receiver *receiver)
{
    const struct meter *meter = receiver->meter;
    if (receiver->blocked && !meter_may_deliver(meter))
        give_back_parked(receiver);
    if (!meter_may_deliver(meter) || !meter_has_credits_to_deliver(meter))
        timer_start(&receiver->throttle, receiver->blocked ? BLOCKED_MS : THROTTLED_MS);
    else if (meter->memory_bytes > 0 && receiver->blocked && receiver->parked_count > 0)
        timer_start(&receiver->throttle, BLOCKED_MS);
}

static void report_failure(struct receiver *receiver)
{
    struct receiver_handler *handler = receiver->handler;
    timer_stop(&receiver->drain_timer);
    receiver->handler = NULL;
    struct error failure = *receiver->failure;
    handler->failed(handler, &failure);
}

static void work(struct task *task)
{
    struct receiver *receiver = CONTAINER_OF(task, struct receiver, work);
    if (receiver->failure != NULL) {
        if (receiver->handler != NULL)
            report_failure(receiver);
        return;
    }
    while (!STAILQ_EMPTY(&receiver->parked) && can_take(receiver)) {
        struct parked *parked = unpark(receiver);
        enum offer outcome = offer(parked->tap, &parked->message, parked->spared);
        if (outcome == OFFER_DECLINED) {
            STAILQ_INSERT_HEAD(&receiver->parked, parked, link);
            count_parked(receiver, parked, 1);
            break;
        }
        free_parked(parked);
        if (outcome == OFFER_CLOSED)
            return;
    }
    heed_meter(receiver);
    if (receiver->draining && (receiver->credit == 0 || (receiver->parked_count == 0 && taps_are_dry(receiver))))
        finish_drain(receiver);
    else
        taps_update(receiver);
}

static struct receiver *open_taps(struct gateway *gateway, struct address address, enum receive_mode mode,
                                  enum session_choice choice, struct bytes session, struct bytes selector,
                                  struct receiver_handler *handler)
{
    struct error error;
    const struct entity *entity = route_session(gateway, address, session, &error);
    if (entity != NULL && injection_is_armed(&gateway->injection)) {
        struct strike strike = injection_draw(gateway, address, ON_RECEIVE, FAULT_BIT(FAULT_BUSY));
        if (strike.kind != FAULT_NONE) {
            strike_failure(strike, &error);
            entity = NULL;
        }
    }
    size_t count = entity == NULL ? 0 : choice == SESSION_NAMED ? 1 : entity->partition_count;
    struct receiver *receiver = memory_zeroed(1, sizeof *receiver + count * sizeof(struct tap));
    *receiver = (struct receiver){
        .gateway = gateway,
        .meter = meter_retain(meters_find(&gateway->meters, entity != NULL ? entity->namespace_id : 0)),
        .handler = handler,
        .address = address,
        .deletes = mode == RECEIVE_AND_DELETE,
        .choice = choice,
        .window_bytes = WINDOW_BYTES_FIRST,
        .tap_count = count};
    buffer_put(&receiver->session, session);
    buffer_put(&receiver->selector, selector);
    STAILQ_INIT(&receiver->parked);
    timer_init(&receiver->drain_timer, gateway->scheduler, on_drain_timeout);
    timer_init(&receiver->renewal_overdue, gateway->scheduler, on_renewal_overdue);
    timer_init(&receiver->impatience, gateway->scheduler, on_impatience);
    timer_init(&receiver->injected_delay, gateway->scheduler, end_injected_delay);
    timer_init(&receiver->throttle, gateway->scheduler, on_throttle);
    task_init(&receiver->work, gateway->scheduler, STAGE_WORK, work);
    if (entity == NULL) {
        receiver_fail(receiver, &error);
        return receiver;
    }
    /* Receivers start at different partitions, so that short-lived ones do not all favour the first. */
    uint64_t first =
        choice == SESSION_NAMED ? key_partition(session, entity->partition_count) : gateway->receivers_opened++;
    for (size_t i = 0; i < count; i++) {
        receiver->taps[i] = (struct tap){
            .receiver = receiver,
            .channel = channel_to(gateway, entity->partitions[(first + i) % entity->partition_count].group),
            .listener = {.notice = on_notice, .reset = on_reset}};
        tap_open(&receiver->taps[i]);
    }
    return receiver;
}

struct receiver *receiver_open(struct gateway *gateway, struct address address, enum receive_mode mode,
                               struct receiver_handler *handler)
{
    return receiver_open_selecting(gateway, address, mode, (struct bytes){0}, handler);
}

struct receiver *receiver_open_selecting(struct gateway *gateway, struct address address, enum receive_mode mode,
                                         struct bytes selector, struct receiver_handler *handler)
{
    return open_taps(gateway, address, mode, SESSION_NONE, (struct bytes){0}, selector, handler);
}

struct receiver *receiver_open_session(struct gateway *gateway, struct address address, enum receive_mode mode,
                                       const struct bytes *session, struct receiver_handler *handler)
{
    return open_taps(gateway, address, mode, session != NULL ? SESSION_NAMED : SESSION_NEXT,
                     session != NULL ? *session : (struct bytes){0}, (struct bytes){0}, handler);
}

void receiver_close(struct receiver *receiver)
{
    if (receiver->closed != NULL)
        *receiver->closed = true;
    give_back_parked(receiver);
    for (size_t i = 0; i < receiver->tap_count; i++)
        tap_close(&receiver->taps[i]);
    timer_stop(&receiver->drain_timer);
    timer_stop(&receiver->impatience);
    timer_stop(&receiver->injected_delay);
    timer_stop(&receiver->renewal_overdue);
    timer_stop(&receiver->throttle);
    task_cancel(&receiver->work);
    meter_release(receiver->meter);
    buffer_free(&receiver->session);
    buffer_free(&receiver->selector);
    free(receiver->failure);
    free(receiver);
}

void receiver_set_credit(struct receiver *receiver, uint32_t credit)
{
    uint32_t before = receiver->credit;
    receiver->credit = credit;
    if (credit < before)
        end_advance(receiver);
    else
        note_renewal(receiver, credit - before);
    task_queue(&receiver->work);
}

void receiver_drain(struct receiver *receiver)
{
    if (receiver->draining || receiver->handler == NULL)
        return;
    receiver->draining = true;
    receiver->advance = receiver->prompt_renewals = 0; /* What is parked is delivered, or goes back when it ends. */
    for (size_t i = 0; i < receiver->tap_count; i++)
        receiver->taps[i].ready = true;
    timer_start(&receiver->drain_timer, DRAIN_MS);
    task_queue(&receiver->work);
}

void receiver_resume(struct receiver *receiver)
{
    receiver->blocked = false;
    task_queue(&receiver->work);
}
