/* The operations of gateway.h that go through an entity's partitions in order until they have found enough. */
#include "broker/gateway/tour.h"

enum { SESSIONS_PER_LIST_MAX = 1000 };

struct browsing {
    struct tour tour;
    uint64_t wanted;
    uint64_t from; /* a sequence number, a time before which, or a time since which */
    uint64_t skip;
    uint8_t text[SESSION_ID_BYTES_MAX]; /* a session, or the cursor of a list */
    size_t text_size;
};

static struct browsing *browsing_of(struct call *step)
{
    return (struct browsing *)tour_of(step);
}

static void start(struct gateway *gateway, struct browsing browsing, struct bytes session, struct call *call)
{
    struct error error;
    if (route_session(gateway, browsing.tour.address, session, &error) == NULL) {
        gateway_refuse(gateway, call, &error);
        return;
    }
    bytes_copy(browsing.text, session);
    browsing.text_size = session.size;
    struct browsing *started = NEW(struct browsing);
    *started = browsing;
    tour_start(&started->tour, gateway, call);
}

static struct request *queue_request(const struct browsing *browsing, enum partition_operation operation)
{
    struct request *request = request_new((uint8_t)operation);
    buffer_put_varint(&request->operation, queue_number(browsing->tour.address));
    return request;
}

static void on_peeked(struct call *step, struct reader *content, struct bytes body, struct bulk *bulk)
{
    browsing_of(step)->wanted = 0;
    if (tour_of(step)->job.caller != NULL)
        answer_with_message(tour_of(step)->job.caller, content, body, bulk);
}

/* The first partition that has anything is the last, since it may have more that did not fit. */
static struct request *next_peek(struct tour *tour, const struct entity *entity)
{
    struct browsing *browsing = (struct browsing *)tour;
    if (browsing->wanted == 0 || !tour_advance(tour, entity))
        return NULL;
    struct request *request = queue_request(browsing, OPERATION_PEEK);
    buffer_put_sized(&request->operation, bytes_of(browsing->text, browsing->text_size));
    buffer_put_varint(&request->operation, browsing->from);
    buffer_put_varint(&request->operation, browsing->wanted);
    request->item = on_peeked;
    return request;
}

void gateway_peek(struct gateway *gateway, struct address address, struct bytes session, uint64_t sequence,
                  uint32_t count, struct peek_call *call)
{
    struct call *caller = &call->call;
    if (injection_is_armed(&gateway->injection) && !injection_admits(gateway, address, ON_PEEK, PEEK_CALL, &caller))
        return;
    struct tour tour = {
        .address = address, .next = next_peek, .partition = (uint32_t)(sequence >> SEQUENCE_PARTITION_SHIFT)};
    start(gateway, (struct browsing){.tour = tour, .wanted = MIN(count, (uint32_t)PEEK_MESSAGES_MAX), .from = sequence},
          session, caller);
}

static void on_deleted(struct call *step, struct reader *result)
{
    struct tour *tour = tour_of(step);
    uint64_t deleted = reader_varint(result);
    browsing_of(step)->wanted -= deleted;
    tour->committed |= deleted > 0;
    if (tour->job.caller != NULL)
        CONTAINER_OF(tour->job.caller, struct count_call, call)->count += deleted;
}

static struct request *next_delete(struct tour *tour, const struct entity *entity)
{
    struct browsing *browsing = (struct browsing *)tour;
    if (browsing->wanted == 0 || !tour_advance(tour, entity))
        return NULL;
    struct request *request = queue_request(browsing, OPERATION_DELETE);
    buffer_put_sized(&request->operation, bytes_of(browsing->text, browsing->text_size));
    buffer_put_varint(&request->operation, browsing->wanted);
    buffer_put_varint(&request->operation, browsing->from);
    request->answered = on_deleted;
    return request;
}

void gateway_delete_batch(struct gateway *gateway, struct address address, struct bytes session, uint32_t count,
                          uint64_t before_ms, struct count_call *call)
{
    struct tour tour = {.address = address, .next = next_delete};
    call->count = 0;
    start(gateway, (struct browsing){.tour = tour, .wanted = MIN(count, (uint32_t)DELETE_BATCH_MAX), .from = before_ms},
          session, &call->call);
}

static void on_listed(struct call *step, struct reader *result)
{
    struct browsing *browsing = browsing_of(step);
    struct bytes cursor = reader_sized(result);
    browsing->text_size = MIN(cursor.size, sizeof browsing->text);
    bytes_copy(browsing->text, bytes_of(cursor.data, browsing->text_size));
    while (reader_has_more(result) && browsing->wanted > 0 && browsing->tour.job.caller != NULL) {
        struct sessions_call *call = CONTAINER_OF(browsing->tour.job.caller, struct sessions_call, call);
        struct bytes session = reader_sized(result);
        if (browsing->skip > 0) {
            browsing->skip--;
        } else {
            browsing->wanted--;
            call->found(call, session);
        }
    }
}

static struct request *next_page(struct tour *tour, const struct entity *entity)
{
    struct browsing *browsing = (struct browsing *)tour;
    if (browsing->wanted == 0 || (browsing->text_size == 0 && !tour_advance(tour, entity)))
        return NULL;
    struct request *request = queue_request(browsing, OPERATION_LIST_SESSIONS);
    buffer_put_varint(&request->operation, browsing->from);
    buffer_put_sized(&request->operation, bytes_of(browsing->text, browsing->text_size));
    request->answered = on_listed;
    return request;
}

void gateway_list_sessions(struct gateway *gateway, struct address address, uint64_t updated_since_ms, uint64_t skip,
                           uint32_t top, struct sessions_call *call)
{
    struct tour tour = {.address = address, .next = next_page};
    start(
        gateway,
        (struct browsing){
            .tour = tour, .wanted = MIN(top, (uint32_t)SESSIONS_PER_LIST_MAX), .from = updated_since_ms, .skip = skip},
        (struct bytes){0}, &call->call);
}
