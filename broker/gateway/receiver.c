/* The partition is told limits, not increments: so many messages and so many bytes since the receiver opened. The
 * first follows the client's credit. The second is a window beyond what the client has taken, which starts small and
 * grows as the client reads, so a client that stops reading holds little memory however much credit it gave. */
#include "broker/gateway/receiver.h"

#include "broker/gateway/core.h"
#include "broker/model/operations.h"

enum { WINDOW_BYTES_FIRST = 64 * 1024, WINDOW_BYTES_MAX = 2 * 1024 * 1024, DRAIN_MS = 100 };

/* Granted, but not taken by the client yet. */
struct parked {
    STAILQ_ENTRY(parked) link;
    struct outgoing_message message;
    uint8_t bytes[];
};

struct receiver {
    struct gateway *gateway;
    struct receiver_handler *handler;
    uint32_t queue;
    bool deletes;
    struct channel *channel; /* NULL once it has failed */
    struct channel_listener listener;
    struct error *failure; /* that the handler has yet to hear of */

    uint32_t credit;
    STAILQ_HEAD(, parked) parked;
    uint64_t parked_count, parked_bytes;
    bool blocked;

    uint64_t granted, granted_bytes; /* as far as they have arrived */
    uint64_t limit, limit_bytes;     /* as last sent */
    uint64_t window_bytes;

    struct call open, update; /* one update of the limits at a time */
    bool update_is_drain, more_available;
    bool giving_back; /* one message went back, so all that follow it must too, until the partition knows */
    bool draining, drain_asked;
    struct timer drain_timer;
    struct task work;

    bool *closed; /* set while the handler is being called */
};

static uint64_t size_of(const struct outgoing_message *message)
{
    return message->encoded.size + message->amendments.size;
}

static void dispose(struct receiver *receiver, enum settlement settlement, struct lock_token token)
{
    if (receiver->channel != NULL)
        gateway_dispose(receiver->channel, receiver->queue, settlement, token);
}

void receiver_give_back(struct channel *channel, struct reader *content)
{
    if (reader_u8(content) != NOTICE_DELIVERY)
        return;
    uint32_t queue = reader_varint32(content);
    gateway_dispose(channel, queue, SETTLE_RELEASE, message_facts_read(content, (struct bytes){0}).token);
}

static struct parked *unpark(struct receiver *receiver)
{
    struct parked *parked = STAILQ_FIRST(&receiver->parked);
    STAILQ_REMOVE_HEAD(&receiver->parked, link);
    receiver->parked_count--;
    receiver->parked_bytes -= size_of(&parked->message);
    return parked;
}

static void give_back_parked(struct receiver *receiver)
{
    while (receiver->parked_count > 0) {
        struct parked *parked = unpark(receiver);
        dispose(receiver, SETTLE_RELEASE, parked->message.token);
        free(parked);
        receiver->giving_back = true;
    }
}

static void park(struct receiver *receiver, const struct outgoing_message *message)
{
    struct parked *parked = memory_allocate(sizeof *parked + size_of(message));
    parked->message = *message;
    parked->message.encoded.data = parked->bytes;
    parked->message.amendments.data = parked->bytes + message->encoded.size;
    bytes_copy(parked->bytes, message->encoded);
    bytes_copy(parked->bytes + message->encoded.size, message->amendments);
    STAILQ_INSERT_TAIL(&receiver->parked, parked, link);
    receiver->parked_count++;
    receiver->parked_bytes += size_of(message);
}

enum offer { OFFER_TAKEN, OFFER_DECLINED, OFFER_CLOSED };

/* The handler may close the receiver, having taken the message or not. */
static enum offer offer(struct receiver *receiver, const struct outgoing_message *message)
{
    struct channel *channel = receiver->channel;
    uint32_t queue = receiver->queue;
    bool deletes = receiver->deletes, closed = false;
    receiver->closed = &closed;
    receiver->credit--;
    bool taken = receiver->handler->deliver(receiver->handler, message);
    if (taken ? deletes : closed)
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

static void on_notice(struct channel_listener *listener, struct reader *content, struct bytes body)
{
    struct receiver *receiver = CONTAINER_OF(listener, struct receiver, listener);
    if (reader_u8(content) != NOTICE_DELIVERY)
        return;
    reader_varint(content); /* the queue */
    struct outgoing_message message = message_facts_read(content, body);
    receiver->granted++;
    receiver->granted_bytes += size_of(&message);
    task_queue(&receiver->work);
    if (receiver->giving_back || receiver->failure != NULL || receiver->parked_count >= receiver->credit) {
        receiver->giving_back = true;
        dispose(receiver, SETTLE_RELEASE, message.token);
    } else if (receiver->blocked || receiver->parked_count > 0 || offer(receiver, &message) == OFFER_DECLINED) {
        park(receiver, &message);
    }
}

static void fail(struct receiver *receiver, const struct error *failure)
{
    if (receiver->failure != NULL)
        return;
    receiver->failure = NEW(struct error);
    *receiver->failure = *failure;
    task_queue(&receiver->work);
}

static void on_opened(struct call *call, const struct error *failure)
{
    if (failure != NULL)
        fail(CONTAINER_OF(call, struct receiver, open), failure);
}

static struct request *receiver_request(const struct receiver *receiver, enum partition_operation operation)
{
    struct request *request = request_new((uint8_t)operation);
    request->essential = true;
    buffer_put_varint(&request->operation, receiver->listener.id);
    return request;
}

static void open_in_partition(struct receiver *receiver)
{
    receiver->granted = receiver->granted_bytes = receiver->limit = receiver->limit_bytes = 0;
    receiver->giving_back = receiver->drain_asked = false;
    channel_listen(receiver->channel, &receiver->listener);
    struct request *request = receiver_request(receiver, OPERATION_OPEN);
    buffer_put_varint(&request->operation, receiver->queue);
    buffer_put_u8(&request->operation, receiver->deletes);
    channel_submit(receiver->channel, request, &receiver->open);
    task_queue(&receiver->work);
}

static void on_reset(struct channel_listener *listener, const struct error *failure)
{
    struct receiver *receiver = CONTAINER_OF(listener, struct receiver, listener);
    call_cancel(&receiver->open);
    call_cancel(&receiver->update);
    if (failure == NULL) {
        open_in_partition(receiver);
        return;
    }
    receiver->channel = NULL;
    fail(receiver, failure);
}

static void on_drain_answered(struct call *call, struct reader *result)
{
    CONTAINER_OF(call, struct receiver, update)->more_available = reader_u8(result) != 0;
}

static void on_updated(struct call *call, const struct error *failure)
{
    struct receiver *receiver = CONTAINER_OF(call, struct receiver, update);
    if (failure != NULL)
        fail(receiver, failure);
    if (receiver->update_is_drain) {
        receiver->limit = receiver->granted;
        receiver->giving_back = false;
    }
    task_queue(&receiver->work);
}

static void send_limits(struct receiver *receiver, enum partition_operation operation, uint64_t limit,
                        uint64_t limit_bytes)
{
    struct request *request = receiver_request(receiver, operation);
    request->answered = on_drain_answered;
    buffer_put_varint(&request->operation, limit);
    buffer_put_varint(&request->operation, limit_bytes);
    receiver->limit = limit;
    receiver->limit_bytes = limit_bytes;
    receiver->update_is_drain = operation == OPERATION_DRAIN;
    channel_submit(receiver->channel, request, &receiver->update);
}

static void update_limits(struct receiver *receiver)
{
    uint64_t limit = receiver->granted + (receiver->credit - receiver->parked_count);
    uint64_t limit_bytes =
        receiver->granted_bytes + receiver->window_bytes - MIN(receiver->parked_bytes, receiver->window_bytes);
    if (receiver->giving_back || limit < receiver->limit) {
        send_limits(receiver, OPERATION_DRAIN, 0, 0); /* Its answer comes after the last grant under the old limit. */
        receiver->drain_asked = false;
    } else if (receiver->draining) {
        if (receiver->parked_count == 0) {
            send_limits(receiver, OPERATION_DRAIN, limit, limit_bytes);
            receiver->drain_asked = true;
        }
    } else if (limit > receiver->limit ||
               (limit > receiver->granted && limit_bytes >= receiver->limit_bytes + receiver->window_bytes / 4)) {
        send_limits(receiver, OPERATION_CREDIT, limit, limit_bytes);
    }
}

static void finish_drain(struct receiver *receiver)
{
    give_back_parked(receiver);
    timer_stop(&receiver->drain_timer);
    receiver->credit = 0;
    receiver->draining = receiver->drain_asked = false;
    task_queue(&receiver->work);
    receiver->handler->drained(receiver->handler);
}

static void on_drain_timeout(struct timer *timer)
{
    finish_drain(CONTAINER_OF(timer, struct receiver, drain_timer));
}

static bool drain_is_over(const struct receiver *receiver)
{
    bool partition_is_empty = receiver->drain_asked && !call_is_running(&receiver->update) && !receiver->more_available;
    return receiver->credit == 0 || (partition_is_empty && receiver->parked_count == 0);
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
    while (receiver->parked_count > 0 && !receiver->blocked) {
        struct parked *parked = unpark(receiver);
        enum offer outcome = offer(receiver, &parked->message);
        if (outcome != OFFER_DECLINED) {
            free(parked);
            if (outcome == OFFER_CLOSED)
                return;
            continue;
        }
        STAILQ_INSERT_HEAD(&receiver->parked, parked, link);
        receiver->parked_count++;
        receiver->parked_bytes += size_of(&parked->message);
    }
    if (receiver->draining && drain_is_over(receiver))
        finish_drain(receiver);
    else if (!call_is_running(&receiver->update))
        update_limits(receiver);
}

struct receiver *receiver_open(struct gateway *gateway, struct address address, enum receive_mode mode,
                               struct receiver_handler *handler)
{
    struct receiver *receiver = NEW(struct receiver);
    *receiver = (struct receiver){.gateway = gateway,
                                  .handler = handler,
                                  .queue = queue_number(address),
                                  .deletes = mode == RECEIVE_AND_DELETE,
                                  .listener = {.notice = on_notice, .reset = on_reset},
                                  .window_bytes = WINDOW_BYTES_FIRST,
                                  .open.done = on_opened,
                                  .update.done = on_updated};
    STAILQ_INIT(&receiver->parked);
    timer_init(&receiver->drain_timer, gateway->scheduler, on_drain_timeout);
    task_init(&receiver->work, gateway->scheduler, STAGE_WORK, work);
    struct error error;
    receiver->channel = gateway_channel(gateway, address.entity, &error);
    if (receiver->channel != NULL)
        open_in_partition(receiver);
    else
        fail(receiver, &error);
    return receiver;
}

void receiver_close(struct receiver *receiver)
{
    if (receiver->closed != NULL)
        *receiver->closed = true;
    call_cancel(&receiver->open);
    call_cancel(&receiver->update);
    if (receiver->channel != NULL) {
        channel_submit(receiver->channel, receiver_request(receiver, OPERATION_CLOSE), NULL);
        channel_unlisten(receiver->channel, &receiver->listener);
    }
    give_back_parked(receiver);
    timer_stop(&receiver->drain_timer);
    task_cancel(&receiver->work);
    free(receiver->failure);
    free(receiver);
}

void receiver_set_credit(struct receiver *receiver, uint32_t credit)
{
    receiver->credit = credit;
    if (receiver->parked_count > credit)
        give_back_parked(receiver);
    task_queue(&receiver->work);
}

void receiver_drain(struct receiver *receiver)
{
    if (receiver->draining || receiver->handler == NULL)
        return;
    receiver->draining = true;
    receiver->drain_asked = false;
    timer_start(&receiver->drain_timer, DRAIN_MS);
    task_queue(&receiver->work);
}

void receiver_resume(struct receiver *receiver)
{
    receiver->blocked = false;
    task_queue(&receiver->work);
}
