#include "broker/amqp/request.h"

#include "broker/amqp/faults.h"
#include "broker/amqp/inflow.h"
#include "broker/amqp/outcome.h"
#include "broker/gateway/bulk.h"
#include "proto/amqp/writer.h"

enum { REQUEST_CREDIT = 256 };

TAILQ_HEAD(requests, request);

struct reply_link {
    struct link link;
    struct requests running, answered;
    uint64_t replies_sent;
};

static struct reply_link *reply_link_of(struct link *link)
{
    return CONTAINER_OF(link, struct reply_link, link);
}

struct amqp_value request_property(const struct request *request, const char *name)
{
    return amqp_map_get(request->message.application_properties, name);
}

struct amqp_value request_argument(const struct request *request, const char *name)
{
    return amqp_map_get(amqp_body_value(&request->message), name);
}

void request_reserve(struct request *request, size_t bytes)
{
    client_remove_work(request->link->client, request->work_bytes);
    request->work_bytes += bytes;
    client_add_work(request->link->client, request->work_bytes);
}

/* Large messages count as a batch, so that a client which does not read keeps only a few of them on the disk. */
static size_t unsent_size(const struct request *request)
{
    return sizeof *request + request->encoded_size + request->reply.text.capacity +
           (request->reply.gaps.size > 0 ? BATCH_BYTES_MAX : 0);
}

static struct result_bulk *result_bulks(const struct request *request, size_t *count)
{
    *count = request->result_bulks.size / sizeof(struct result_bulk);
    return (struct result_bulk *)request->result_bulks.data;
}

static void stop_running(struct request *request)
{
    call_cancel(&request->call);
    audit_end(&request->audit, 0);
    size_t count;
    struct result_bulk *bulks = result_bulks(request, &count);
    for (size_t i = 0; i < count; i++)
        bulk_release(bulks[i].bulk);
    buffer_free(&request->result_bulks);
    buffer_free(&request->results);
    client_remove_work(request->link->client, request->work_bytes);
    TAILQ_REMOVE(&reply_link_of(request->link)->running, request, in_link);
}

static void free_answered(struct reply_link *self, struct request *request)
{
    self->link.client->unsent_reply_bytes -= unsent_size(request);
    TAILQ_REMOVE(&self->answered, request, in_link);
    outflow_free(&request->reply);
    free(request);
}

/* A reply that has gaps only begins. */
static void send_reply(struct reply_link *self, struct outflow *reply)
{
    struct amqp_link *wire = self->link.wire;
    enum amqp_tracking tracking = wire->attach.send_mode == AMQP_SEND_UNSETTLED ? AMQP_UNTRACKED : AMQP_PRESETTLED;
    uint8_t tag[AMQP_TAG_BYTES] = {0};
    store_u64(tag, ++self->replies_sent);
    if (reply->gaps.size > 0) {
        outflow_begin(reply, &self->link, tag, tracking);
        return;
    }
    struct amqp_departure departure = amqp_link_begin_send(wire, tag, tracking);
    buffer_put(departure.out, buffer_bytes(&reply->text));
    amqp_link_end_send(wire, &departure);
}

static void send_replies(struct link *link)
{
    struct reply_link *self = reply_link_of(link);
    struct request *request, *next;
    TAILQ_FOREACH_SAFE (request, &self->answered, in_link, next) {
        if (!outflow_has_begun(&request->reply)) {
            if (!link_can_send_or_wait(link))
                break;
            send_reply(self, &request->reply);
        }
        if (outflow_has_begun(&request->reply) && !outflow_go_on(&request->reply))
            return;
        free_answered(self, request);
    }
    if (link->wire->drain)
        amqp_link_finish_drain(link->wire);
}

static void finish(struct request *request)
{
    struct link *link = request->link;
    stop_running(request);
    link->client->unsent_reply_bytes += unsent_size(request);
    TAILQ_INSERT_TAIL(&reply_link_of(link)->answered, request, in_link);
    /* One that has begun goes on by itself, and might end the link under our caller. */
    if (!outflow_has_begun(&TAILQ_FIRST(&reply_link_of(link)->answered)->reply))
        send_replies(link);
}

/* Each SDK reads one spelling on $cbs and the other on $management. */
static void put_status(struct buffer *out, int32_t status_code, const struct amqp_fault *fault)
{
    static const char *const spellings[][3] = {
        {"status-code", "status-description", "error-condition"},
        {"statusCode", "statusDescription", "errorCondition"},
    };
    amqp_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    size_t map = amqp_begin_map(out);
    for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++) {
        amqp_put_string(out, bytes_of_text(spellings[i][0]));
        amqp_put_int(out, status_code);
        amqp_put_string(out, bytes_of_text(spellings[i][1]));
        amqp_put_string(out, bytes_of_text(fault != NULL ? fault->description : "OK"));
        if (fault != NULL) {
            amqp_put_string(out, bytes_of_text(spellings[i][2]));
            amqp_put_symbol(out, bytes_of_text(fault->condition));
        }
    }
    amqp_end(out, map);
}

/* All but the body's value. */
static void put_reply_head(struct request *request, int32_t status_code, const struct amqp_fault *fault)
{
    audit_end(&request->audit, (unsigned)status_code);
    struct buffer *out = &request->reply.text;
    size_t properties = amqp_begin_described_list(out, AMQP_PROPERTIES);
    amqp_put_nulls(out, PROPERTY_CORRELATION_ID);
    amqp_put_value(out, amqp_list_get(request->message.properties, PROPERTY_MESSAGE_ID));
    amqp_put_nulls(out, PROPERTY_FIELD_COUNT - PROPERTY_CORRELATION_ID - 1);
    amqp_end(out, properties);
    put_status(out, status_code, fault);
    amqp_put_descriptor(out, AMQP_BODY_VALUE);
}

void request_fail(struct request *request, const struct error *error)
{
    struct amqp_fault fault = fault_of(error);
    put_reply_head(request, fault_status_code(error->code), &fault);
    amqp_put_null(&request->reply.text);
    finish(request);
}

void request_succeed(struct request *request, int32_t status_code)
{
    put_reply_head(request, status_code, NULL);
    amqp_put_null(&request->reply.text);
    finish(request);
}

struct reply request_begin_reply(struct request *request)
{
    put_reply_head(request, 200, NULL);
    return (struct reply){&request->reply.text, amqp_begin_map(&request->reply.text)};
}

void request_end_reply(struct request *request, struct reply reply)
{
    amqp_end(reply.out, reply.map);
    finish(request);
}

void request_add_bulk(struct request *request, struct result_bulk bulk)
{
    bulk_retain(bulk.bulk);
    buffer_put(&request->result_bulks, bytes_of(&bulk, sizeof bulk));
}

void request_reply_with_messages(struct request *request)
{
    struct reply reply = request_begin_reply(request);
    amqp_put_string(reply.out, bytes_of_text("messages"));
    size_t list = amqp_begin_list(reply.out), base = reply.out->size, count;
    buffer_put(reply.out, buffer_bytes(&request->results));
    amqp_end(reply.out, list);
    amqp_end(reply.out, reply.map);

    const struct result_bulk *bulks = result_bulks(request, &count);
    for (size_t i = 0; i < count; i++) {
        const size_t marks[] = {reply.map, list, base + bulks[i].map, base + bulks[i].binary};
        for (size_t depth = 0; depth < ARRAY_LENGTH(marks); depth++)
            amqp_resize(reply.out, marks[depth], (int64_t)bulk_size(bulks[i].bulk));
        outflow_add_gap(&request->reply, base + bulks[i].offset, bulks[i].bulk);
    }
    finish(request);
}

/* The SDKs name their reply link in different ways, or not at all. This one rule finds it for all of them. */
static struct link *find_reply_link(const struct link *request_link, struct bytes reply_to)
{
    struct link *best = NULL;
    int best_fit = 0;
    for (struct amqp_link *wire = NULL; (wire = amqp_link_next_sibling(request_link->wire, wire)) != NULL;) {
        struct link *link = wire->owner;
        if (wire->handler != &REPLY_LINK.handler || wire->phase != AMQP_LINK_ATTACHED ||
            !bytes_equal_ignoring_case(bytes_of_text(link->path), bytes_of_text(request_link->path)))
            continue;
        struct bytes target = amqp_text(amqp_terminus_get(wire->attach.target, TERMINUS_ADDRESS));
        int fit = bytes_equal(target, reply_to) ? 3 : bytes_equal(wire->attach.name, reply_to) ? 2 : 1;
        if (fit > best_fit) {
            best = link;
            best_fit = fit;
        }
    }
    return best;
}

static enum status prepare(struct request *request, struct link *request_link, struct error *error)
{
    if (request_link->client->unsent_reply_bytes >= UNSENT_REPLY_BYTES_MAX)
        return error_set(error, RB_BUSY, "%d bytes of replies are waiting for this client to take them",
                         UNSENT_REPLY_BYTES_MAX);
    if (amqp_message_validate(bytes_of(request->encoded, request->encoded_size), &request->message, error) != RB_OK)
        return error->code;
    struct amqp_value reply_to = amqp_list_get(request->message.properties, PROPERTY_REPLY_TO);
    request->link = find_reply_link(request_link, amqp_text(reply_to));
    if (request->link == NULL)
        return error_set(error, RB_NOT_ALLOWED,
                         "to take the reply, first attach a receiver to '%s' in the same session", request_link->path);
    return RB_OK;
}

static void take_request(struct link *link, const struct amqp_arrival *arrival, struct inflow *inflow)
{
    struct bytes encoded = arrival->payload;
    struct error error;
    if (inflow != NULL && inflow_finish_request(inflow, &encoded, &error) != RB_OK) {
        outcome_refuse(link, delivery_of(arrival), &error);
        return;
    }
    struct request *request = memory_zeroed(1, sizeof *request + encoded.size);
    request->encoded_size = request->work_bytes = encoded.size;
    request->transaction_id = arrival->transaction;
    bytes_copy(request->encoded, encoded);
    if (inflow != NULL) {
        request->enclosed_head = request->encoded + inflow->enclosure.offset;
        request->enclosed_bulk = inflow->bulk;
    }
    if (prepare(request, link, &error) != RB_OK) {
        free(request);
        outcome_refuse(link, delivery_of(arrival), &error);
        return;
    }
    outcome_answer(link, delivery_of(arrival), AMQP_ACCEPTED);
    client_add_work(link->client, request->work_bytes);
    TAILQ_INSERT_TAIL(&reply_link_of(request->link)->running, request, in_link);
    link->route.serve(request);
}

static void request_arrived(struct amqp_link *wire, const struct amqp_arrival *arrival)
{
    struct link *link = wire->owner;
    struct inflow *inflow = inflow_take_over(link);
    if (wire->credit <= REQUEST_CREDIT / 2)
        farewell_grant(link, REQUEST_CREDIT);
    if (outcome_screen(link, arrival))
        take_request(link, arrival, inflow);
    inflow_free(inflow);
}

/* A request may carry a whole message, to schedule it. */
static enum status set_size_limit(struct link *link, struct error *error)
{
    (void)error;
    size_t message_bytes = link_message_bytes_max(link);
    link->wire->message_bytes_max = link->route.request_bytes_max + message_bytes - MIN(message_bytes, BATCH_BYTES_MAX);
    return RB_OK;
}

static void open_request_link(struct link *link)
{
    set_size_limit(link, NULL);
    link->wire->whole_bytes_max = link->route.request_bytes_max;
    amqp_link_accept(link->wire, (struct bytes){0});
    farewell_grant(link, REQUEST_CREDIT);
}

const struct link_kind REQUEST_LINK = {
    .size = sizeof(struct link),
    .handler = {.arrived = request_arrived, .detached = link_detached, .part = inflow_take_request},
    .open = open_request_link,
    .review = set_size_limit,
};

static void open_reply_link(struct link *link)
{
    TAILQ_INIT(&reply_link_of(link)->running);
    TAILQ_INIT(&reply_link_of(link)->answered);
    amqp_link_accept(link->wire, (struct bytes){0});
    send_replies(link);
}

static void reply_link_flowed(struct amqp_link *wire)
{
    send_replies(wire->owner);
}

static void close_reply_link(struct link *link)
{
    struct reply_link *self = reply_link_of(link);
    struct request *request, *next;
    TAILQ_FOREACH_SAFE (request, &self->running, in_link, next) {
        stop_running(request);
        free(request);
    }
    TAILQ_FOREACH_SAFE (request, &self->answered, in_link, next)
        free_answered(self, request);
}

const struct link_kind REPLY_LINK = {
    .size = sizeof(struct reply_link),
    .handler = {.flowed = reply_link_flowed, .detached = link_detached},
    .open = open_reply_link,
    .retry = send_replies,
    .close = close_reply_link,
};
