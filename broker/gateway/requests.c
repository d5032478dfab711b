/* The operations of gateway.h that send messages, or that name tokens or sequence numbers. */
#include "broker/gateway/tour.h"

static void on_numbered(struct call *call, struct reader *result)
{
    struct schedule_call *schedule = CONTAINER_OF(call, struct schedule_call, call);
    while (reader_has_more(result))
        schedule->numbered(schedule, reader_varint(result));
}

static struct request *send_request(const struct incoming_message *messages, size_t count, bool tells_numbers)
{
    struct request *request = request_new(OPERATION_SEND);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += messages[i].encoded.size + 3;
    buffer_reserve(&request->operation, bytes + 20);
    buffer_put_u8(&request->operation, tells_numbers);
    buffer_put_varint(&request->operation, count);
    for (size_t i = 0; i < count; i++) {
        struct carried_message carried = bulk_carry(messages[i].bulk, messages[i].encoded);
        carried_message_write(&request->operation, &carried);
        request->message_bytes += carried.encoded.size + carried.bulk_bytes;
    }
    request->messages = count;
    request->answered = on_numbered;
    return request;
}

static bool has_bulk_elsewhere(const struct incoming_message *messages, size_t count, uint32_t group)
{
    for (size_t i = 0; i < count; i++)
        if (messages[i].bulk != NULL && bulk_group(messages[i].bulk) != group)
            return true;
    return false;
}

/* A batch whose keys belong to several partitions is a transaction, so that it still arrives whole. So is a large
 * message whose key came after its body, since a transaction moves a bulk to where it is needed. */
static void send_to_partitions(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                               size_t count, struct schedule_call *schedule, struct call *call)
{
    uint8_t partitions[BATCH_MESSAGES_MAX];
    struct error error;
    bool mixed;
    if (gateway_check_use(gateway, address, USE_SEND, &error) != RB_OK ||
        route_messages(gateway, address, messages, count, partitions, &mixed, &error) != RB_OK)
        gateway_refuse(gateway, call, &error);
    else if (mixed || has_bulk_elsewhere(messages, count, (uint32_t)address.entity + partitions[0]))
        transaction_send_batch(gateway, address, messages, count, schedule, call);
    else
        channel_submit(channel_to(gateway, (uint32_t)address.entity + partitions[0]),
                       send_request(messages, count, schedule != NULL), call);
}

void gateway_send(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                  size_t count, struct call *call)
{
    if (injection_is_armed(&gateway->injection) && !injection_admits(gateway, address, ON_SEND, PLAIN_CALL, &call))
        return;
    send_to_partitions(gateway, address, messages, count, NULL, call);
}

void gateway_schedule(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                      size_t count, struct schedule_call *call)
{
    struct call *caller = &call->call;
    if (injection_is_armed(&gateway->injection) && !injection_admits(gateway, address, ON_SEND, SCHEDULE_CALL, &caller))
        return;
    send_to_partitions(gateway, address, messages, count, CONTAINER_OF(caller, struct schedule_call, call), caller);
}

/* What an operation names, and how it is written for one partition. */
struct naming {
    enum partition_operation operation;
    enum settlement settlement;
    bool deletes;
    struct bytes items, amendments; /* tokens or sequence numbers */
    size_t count;
};

static bool settles(const struct naming *naming)
{
    return naming->operation == OPERATION_SETTLE || naming->operation == OPERATION_SETTLE_LAST;
}

/* NULL if it names nothing there. */
static struct request *naming_request(const struct naming *naming, const struct entity *entity, uint32_t partition,
                                      struct address address)
{
    struct request *request = request_new((uint8_t)naming->operation);
    struct buffer *operation = &request->operation;
    const void *items = naming->items.data;
    size_t written;
    if (settles(naming)) {
        written = write_settlement(operation, entity, partition, address, naming->settlement, items, naming->count,
                                   naming->amendments);
    } else if (naming->operation == OPERATION_RENEW) {
        buffer_put_varint(operation, queue_number(address));
        written = write_tokens(operation, entity, partition, items, naming->count);
        request->answered = answer_with_deadline;
    } else {
        if (naming->operation == OPERATION_FETCH) {
            buffer_put_varint(operation, queue_number(address));
            buffer_put_varint(operation, 0);
            buffer_put_u8(operation, naming->deletes);
            request->item = answer_with_message;
        }
        written = write_sequences(operation, entity, partition, items, naming->count);
    }
    if (written > 0)
        return request;
    request_free(request);
    return NULL;
}

struct naming_tour {
    struct tour tour;
    struct naming naming;
    uint64_t fetched_bytes, fetched_large_bytes;
    uint64_t storage[]; /* for the items, then the amendments */
};

static void pass_message(struct call *step, struct reader *content, struct bytes body, struct bulk *bulk)
{
    struct tour *tour = tour_of(step);
    tour->committed = true;
    ((struct naming_tour *)tour)->fetched_bytes += body.size;
    ((struct naming_tour *)tour)->fetched_large_bytes += bulk != NULL ? bulk_size(bulk) : 0;
    if (tour->job.caller != NULL)
        answer_with_message(tour->job.caller, content, body, bulk);
}

/* All that is fetched goes into one reply, so a tour that has as much as one partition may give ends there. */
static struct request *next_named(struct tour *tour, const struct entity *entity)
{
    const struct naming_tour *self = (struct naming_tour *)tour;
    struct request *request = NULL;
    if (self->fetched_bytes >= FETCH_BYTES_MAX || self->fetched_large_bytes >= FETCH_LARGE_BYTES_MAX)
        return NULL;
    while (request == NULL && tour_advance(tour, entity))
        request = naming_request(&self->naming, entity, tour->partition, tour->address);
    if (request != NULL && request->answered != NULL)
        request->answered = tour_pass_deadline;
    if (request != NULL)
        request->item = pass_message;
    return request;
}

static void start_naming_tour(struct gateway *gateway, struct address address, const struct naming *naming,
                              struct call *call)
{
    struct naming_tour *tour = memory_zeroed(1, sizeof *tour + naming->items.size + naming->amendments.size);
    uint8_t *storage = (uint8_t *)tour->storage;
    bytes_copy(storage, naming->items);
    bytes_copy(storage + naming->items.size, naming->amendments);
    tour->naming = *naming;
    tour->naming.items.data = storage;
    tour->naming.amendments.data = storage + naming->items.size;
    tour->tour =
        (struct tour){.address = address, .next = next_named, .persists = naming->operation != OPERATION_FETCH};
    tour_start(&tour->tour, gateway, call);
}

static bool faults_admit(struct gateway *gateway, struct address address, const struct naming *naming,
                         struct call **call)
{
    if (naming->operation == OPERATION_CANCEL)
        return injection_admits(gateway, address, ON_SEND, PLAIN_CALL, call);
    if (naming->operation == OPERATION_FETCH)
        return injection_admits(gateway, address, ON_RECEIVE, PEEK_CALL, call);
    return injection_admits_locks(gateway, address, naming->operation == OPERATION_RENEW ? ON_RENEW : ON_SETTLE,
                                  (const struct lock_token *)naming->items.data, naming->count, call);
}

static void submit_naming(struct gateway *gateway, struct address address, const struct naming *naming,
                          struct call *call)
{
    if (injection_is_armed(&gateway->injection) && !faults_admit(gateway, address, naming, &call))
        return;
    bool names_tokens = settles(naming) || naming->operation == OPERATION_RENEW;
    struct error error;
    const struct entity *entity = route_entity(gateway, address, &error);
    if (entity == NULL ||
        check_item_count(naming->count, names_tokens ? "lock tokens" : "sequence numbers", &error) != RB_OK ||
        check_amendments(naming->amendments, &error) != RB_OK) {
        gateway_refuse(gateway, call, &error);
    } else if (entity->partition_count == 1 || (names_tokens && naming->count == 1)) {
        uint32_t partition = names_tokens ? route_token(entity, (const struct lock_token *)naming->items.data) : 0;
        channel_submit(channel_to(gateway, entity->partitions[partition].group),
                       naming_request(naming, entity, partition, address), call);
    } else if (call != NULL) {
        start_naming_tour(gateway, address, naming, call);
    } else {
        for (uint32_t partition = 0; partition < entity->partition_count; partition++) {
            struct request *request = naming_request(naming, entity, partition, address);
            if (request != NULL)
                channel_submit(channel_to(gateway, entity->partitions[partition].group), request, NULL);
        }
    }
}

void gateway_settle(struct gateway *gateway, struct address address, enum settlement settlement,
                    const struct lock_token *tokens, size_t count, struct bytes amendments, struct call *call)
{
    submit_naming(gateway, address,
                  &(struct naming){.operation = OPERATION_SETTLE,
                                   .settlement = settlement,
                                   .items = bytes_of(tokens, count * sizeof *tokens),
                                   .amendments = amendments,
                                   .count = count},
                  call);
}

void gateway_settle_and_end_session(struct gateway *gateway, struct address address, enum settlement settlement,
                                    const struct lock_token *tokens, size_t count, struct bytes amendments,
                                    struct call *call)
{
    submit_naming(gateway, address,
                  &(struct naming){.operation = OPERATION_SETTLE_LAST,
                                   .settlement = settlement,
                                   .items = bytes_of(tokens, count * sizeof *tokens),
                                   .amendments = amendments,
                                   .count = count},
                  call);
}

void gateway_renew(struct gateway *gateway, struct address address, const struct lock_token *tokens, size_t count,
                   struct renew_call *call)
{
    submit_naming(gateway, address,
                  &(struct naming){
                      .operation = OPERATION_RENEW, .items = bytes_of(tokens, count * sizeof *tokens), .count = count},
                  &call->call);
}

void gateway_cancel_scheduled(struct gateway *gateway, struct address address, const uint64_t *sequences, size_t count,
                              struct call *call)
{
    struct error error;
    if (check_schedulable(address, &error) != RB_OK) {
        gateway_refuse(gateway, call, &error);
        return;
    }
    submit_naming(gateway, address,
                  &(struct naming){.operation = OPERATION_CANCEL,
                                   .items = bytes_of(sequences, count * sizeof *sequences),
                                   .count = count},
                  call);
}

void gateway_receive_deferred(struct gateway *gateway, struct address address, enum receive_mode mode,
                              const uint64_t *sequences, size_t count, struct peek_call *call)
{
    submit_naming(gateway, address,
                  &(struct naming){.operation = OPERATION_FETCH,
                                   .deletes = mode == RECEIVE_AND_DELETE,
                                   .items = bytes_of(sequences, count * sizeof *sequences),
                                   .count = count},
                  &call->call);
}

void gateway_dispose(struct channel *channel, uint32_t queue, enum settlement settlement, struct lock_token token)
{
    struct request *request = request_new(OPERATION_SETTLE);
    buffer_put_varint(&request->operation, queue);
    buffer_put_u8(&request->operation, (uint8_t)settlement);
    buffer_put_sized(&request->operation, (struct bytes){0});
    buffer_put(&request->operation, bytes_of(token.bytes, sizeof token.bytes));
    request->essential = true;
    channel_submit(channel, request, NULL);
}
