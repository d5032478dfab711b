#include "broker/shard/courier.h"

#include "broker/gateway/routes.h"
#include "broker/partition/outbox.h"
#include "storage/state/bodies.h"

enum { WINDOW_ITEMS = 512, WINDOW_BYTES = 2 * 1024 * 1024, RETRY_MS = 100 };

struct transfer {
    struct stream_out *stream;
    struct call call;
    uint64_t number;
    size_t bytes;
    STAILQ_ENTRY(transfer) link;
};

struct stream_out {
    struct courier *courier;
    uint32_t target;                /* its alias */
    uint32_t group;                 /* that has it here; 0 once it is deleted */
    uint64_t sent, taken, proposed; /* the last number that was sent, answered, and proposed as done */
    STAILQ_HEAD(, transfer) in_flight;
    size_t in_flight_count, in_flight_bytes;
    /* The bulk of item `sent` + 1, which goes ahead of it. */
    struct bulk *bulk;
    uint32_t pieces_sent;
    struct call bulk_turn;

    bool resting; /* until the retry */
    bool seen;
    UT_hash_handle hh;
};

static bool is_on_duty(const struct courier *courier)
{
    return courier->service->open && group_term(courier->service->group) == courier->term;
}

static void drop_first_transfer(struct stream_out *stream)
{
    struct transfer *transfer = STAILQ_FIRST(&stream->in_flight);
    STAILQ_REMOVE_HEAD(&stream->in_flight, link);
    stream->in_flight_count--;
    stream->in_flight_bytes -= transfer->bytes;
    call_cancel(&transfer->call);
    free(transfer);
}

static void drop_bulk(struct stream_out *stream)
{
    call_cancel(&stream->bulk_turn);
    bulk_release(stream->bulk);
    stream->bulk = NULL;
    stream->pieces_sent = 0;
}

static void go_back(struct stream_out *stream)
{
    drop_bulk(stream);
    while (!STAILQ_EMPTY(&stream->in_flight))
        drop_first_transfer(stream);
    stream->sent = stream->taken;
}

static void drop_streams(struct courier *courier, bool all)
{
    struct stream_out *stream, *following;
    HASH_ITER (hh, courier->streams, stream, following) {
        if (stream->seen && !all)
            continue;
        go_back(stream);
        HASH_DEL(courier->streams, stream);
        free(stream);
    }
}

static void propose_done(struct stream_out *stream, enum status refusal)
{
    struct service *service = stream->courier->service;
    outbox_write_done(service_command_begin(service, COMMAND_CONFIGURE), stream->target, stream->taken, refusal);
    group_command_end(service->group);
    stream->proposed = stream->taken;
}

static void rest(struct stream_out *stream)
{
    stream->resting = true;
    if (!timer_is_running(&stream->courier->retry))
        timer_start(&stream->courier->retry, RETRY_MS);
}

/* An unknown outcome, or "not now", is never a reason to dead-letter. */
static void on_answered(struct call *call, const struct error *failure)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);
    struct stream_out *stream = transfer->stream;
    task_queue(&stream->courier->work);
    if (!is_on_duty(stream->courier))
        return;
    if (transfer != STAILQ_FIRST(&stream->in_flight) ||
        (failure != NULL && (failure->code == RB_TIMEOUT || failure->code == RB_BUSY))) {
        go_back(stream);
        rest(stream);
        return;
    }
    stream->taken = transfer->number;
    drop_first_transfer(stream);
    if (failure != NULL)
        propose_done(stream, failure->code);
}

static struct stream_out *find_stream(struct courier *courier, const struct outbox_item *first)
{
    struct stream_out *stream;
    HASH_FIND(hh, courier->streams, &first->target, sizeof first->target, stream);
    if (stream != NULL)
        return stream;
    stream = NEW(struct stream_out);
    stream->courier = courier;
    stream->target = first->target;
    stream->sent = stream->taken = stream->proposed = first->number - 1;
    STAILQ_INIT(&stream->in_flight);
    HASH_ADD(hh, courier->streams, target, sizeof stream->target, stream);
    return stream;
}

/* While the namespace is short of room, each stream still moves, one item at a time. */
static bool may_send(struct stream_out *stream)
{
    if (stream->resting || stream->in_flight_count == 0)
        return !stream->resting;
    const struct channel *channel = channel_find(stream->courier->gateway, stream->group);
    return stream->in_flight_count < WINDOW_ITEMS && stream->in_flight_bytes < WINDOW_BYTES &&
           (channel == NULL || line_has_room(channel->meter));
}

static void on_bulk_turn(struct call *call, const struct error *failure)
{
    (void)failure;
    task_queue(&CONTAINER_OF(call, struct stream_out, bulk_turn)->courier->work);
}

/* True when the item may follow. It does after a failure too, since only its own answer says what becomes of it. */
static bool send_bulk(struct stream_out *stream, struct state *state, const struct message *message)
{
    struct body_tail tail = body_tail(state, message->body);
    if (stream->bulk == NULL)
        stream->bulk = bulk_start_in(stream->courier->gateway, stream->group);
    while (bulk_failure(stream->bulk) == NULL) {
        if (bulk_is_backed_up(stream->bulk)) {
            stream->bulk_turn.done = on_bulk_turn;
            bulk_await(stream->bulk, &stream->bulk_turn);
            return false;
        }
        if (stream->pieces_sent == tail.pieces)
            break;
        bulk_append(stream->bulk, body_read_piece(state, message->body, stream->pieces_sent + 1));
        stream->pieces_sent++;
    }
    return true;
}

static void send_item(struct stream_out *stream, struct state *state, const struct outbox_item *item, uint64_t first)
{
    struct gateway *gateway = stream->courier->gateway;
    struct bytes encoded = body_read(state, item->message.body);
    struct transfer *transfer = NEW(struct transfer);
    *transfer =
        (struct transfer){.stream = stream, .call.done = on_answered, .number = item->number, .bytes = encoded.size};
    STAILQ_INSERT_TAIL(&stream->in_flight, transfer, link);
    stream->in_flight_count++;
    stream->in_flight_bytes += transfer->bytes;
    stream->sent = item->number;
    if (stream->group == 0) {
        struct error gone;
        gateway_entity_gone(&gone);
        gateway_refuse(gateway, &transfer->call, &gone);
        return;
    }
    struct carried_message carried = bulk_carry(stream->bulk, encoded);
    carried.bulk_bytes = item->message.body_size - encoded.size; /* even if not all of it has gone */
    struct request *request = request_new(OPERATION_TRANSFER);
    outbox_write_transfer(&request->operation, item,
                          catalog_group_alias(gateway_catalog(gateway), group_id(stream->courier->service->group)),
                          first, &carried);
    channel_submit(channel_to(gateway, stream->group), request, &transfer->call);
}

/* Between two replicas on one disk a message only moves, which must go on for that disk to be drained. */
static bool would_fill_a_disk(const struct stream_out *stream)
{
    struct gateway *gateway = stream->courier->gateway;
    const struct catalog *catalog = gateway_catalog(gateway);
    const struct partition_placement *target = catalog_partition(catalog, stream->group);
    uint32_t node = target != NULL ? partition_full_node(gateway, target) : 0;
    const struct partition_placement *source =
        node != 0 ? catalog_partition(catalog, group_id(stream->courier->service->group)) : NULL;
    return source != NULL && members_on_node(&source->members, node) == NULL;
}

/* False if this node's catalog is behind. */
static bool find_group(struct stream_out *stream)
{
    const struct catalog *catalog = gateway_catalog(stream->courier->gateway);
    const struct entity *source = catalog_group_entity(catalog, group_id(stream->courier->service->group));
    stream->group = source != NULL ? catalog_alias_group(source->space, stream->target) : 0;
    return stream->group != 0 || (source != NULL && stream->target <= catalog->last_group);
}

static void carry(struct state *state, void *context)
{
    struct courier *courier = context;
    for (struct stream_out *stream = courier->streams; stream != NULL; stream = stream->hh.next) {
        stream->seen = false;
        if (stream->proposed < stream->taken)
            propose_done(stream, RB_OK);
    }
    struct outbox_item first = {0}, item;
    while (outbox_seek(state, first.target + 1, 0, &first) && !courier->service->class->is_dormant(state)) {
        struct stream_out *stream = find_stream(courier, &first);
        stream->seen = true;
        if (!find_group(stream) || would_fill_a_disk(stream))
            rest(stream);
        while (may_send(stream) && outbox_seek(state, stream->target, stream->sent + 1, &item) &&
               item.target == stream->target &&
               (!item.message.large || stream->group == 0 || send_bulk(stream, state, &item.message))) {
            send_item(stream, state, &item, first.number);
            drop_bulk(stream);
        }
    }
    drop_streams(courier, false);
}

static void work(struct task *task)
{
    struct courier *courier = CONTAINER_OF(task, struct courier, work);
    if (!is_on_duty(courier))
        drop_streams(courier, true);
    courier->term = group_term(courier->service->group);
    if (is_on_duty(courier))
        state_query(group_state(courier->service->group), carry, courier);
}

static void on_retry(struct timer *timer)
{
    struct courier *courier = CONTAINER_OF(timer, struct courier, retry);
    for (struct stream_out *stream = courier->streams; stream != NULL; stream = stream->hh.next)
        stream->resting = false;
    task_queue(&courier->work);
}

void courier_review(struct courier *courier)
{
    if (courier->service->open || courier->streams != NULL)
        task_queue(&courier->work);
}

void courier_init(struct courier *courier, struct gateway *gateway, struct service *service)
{
    *courier = (struct courier){.gateway = gateway, .service = service};
    task_init(&courier->work, gateway_scheduler(gateway), STAGE_WORK, work);
    timer_init(&courier->retry, gateway_scheduler(gateway), on_retry);
}

void courier_free(struct courier *courier)
{
    drop_streams(courier, true);
    task_cancel(&courier->work);
    timer_stop(&courier->retry);
}
