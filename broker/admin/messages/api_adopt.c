/* The receiving end of `raftbus migrate`. */
#include "broker/admin/api.h"
#include "broker/admin/messages/adoption.h"
#include "broker/amqp/intake.h"
#include "broker/amqp/vocabulary.h"
#include "broker/gateway/adoption.h"
#include "broker/gateway/bulk.h"
#include "broker/model/amendments.h"
#include "broker/model/envelope.h"
#include "proto/amqp/writer.h"

enum { PIECE_BYTES = 256 * 1024 };

/* A life that ends in the last years of the calendar is how Service Bus says "for ever". */
#define ETERNITY_MS ((uint64_t)LATEST_TIME_MS / 2)

struct intake {
    struct exchange_work work;
    struct exchange *exchange;
    struct address address;
    uint8_t kind;
    uint64_t source;
    struct count_call counted;
    struct buffer head, body; /* of a large message */
    struct bytes unsent;      /* of that body */
    size_t count;
    struct outgoing_message messages[ADOPTION_MESSAGES_MAX];
    struct buffer amendments[ADOPTION_MESSAGES_MAX];
};

static void free_intake(struct exchange_work *work)
{
    struct intake *intake = CONTAINER_OF(work, struct intake, work);
    call_cancel(&intake->counted.call);
    bulk_release(intake->messages[0].bulk);
    buffer_free(&intake->head);
    buffer_free(&intake->body);
    for (size_t i = 0; i < intake->count; i++)
        buffer_free(&intake->amendments[i]);
    free(intake);
}

static void answer(struct call *call, const struct error *failure)
{
    struct intake *intake = CONTAINER_OF(call, struct intake, counted.call);
    if (failure != NULL) {
        exchange_fail(intake->exchange, failure);
        return;
    }
    json_object *body = json_object_new_object();
    if (intake->kind == ADOPTION_STATE) {
        json_set_flag(body, "kept", intake->counted.count > 0);
    } else {
        json_set_number(body, "count", intake->count - intake->counted.count);
        json_set_number(body, "repeats", intake->counted.count);
    }
    exchange_reply(intake->exchange, 200, body);
}

static uint64_t natural_of(struct amqp_value value)
{
    int64_t number;
    return amqp_to_integer(value, &number) && number > 0 ? (uint64_t)number : 0;
}

/* The broker reads these only where it keeps them itself. */
static void keep_cause(const struct amqp_message *message, struct buffer *amendments)
{
    struct amqp_value reason = amqp_map_get(message->application_properties, DEAD_LETTER_REASON);
    struct amqp_value source = amqp_map_get(message->annotations, ANNOTATION_DEAD_LETTER_SOURCE);
    if (reason.type == AMQP_STRING)
        amendment_put(amendments, bytes_of_text(DEAD_LETTER_REASON), reason.encoded);
    if (source.type == AMQP_STRING)
        amendment_put_field(amendments, AMENDED_DEAD_LETTER_SOURCE, source.encoded);
}

static void split(struct intake *intake, const struct amqp_message *message)
{
    amqp_put_section(&intake->head, AMQP_HEADER, message->header);
    amqp_put_section(&intake->head, AMQP_DELIVERY_ANNOTATIONS, message->delivery_annotations);
    amqp_put_section(&intake->head, AMQP_MESSAGE_ANNOTATIONS, message->annotations);
    amqp_put_section(&intake->head, AMQP_PROPERTIES, message->properties);
    amqp_put_section(&intake->head, AMQP_APPLICATION_PROPERTIES, message->application_properties);
    amqp_put_section(&intake->head, AMQP_FOOTER, message->footer);
    amqp_put_body(&intake->body, message);
    intake->unsent = buffer_bytes(&intake->body);
    intake->messages[0].encoded = buffer_bytes(&intake->head);
}

static enum status read_message(struct intake *intake, struct reader *reader, struct error *error)
{
    uint8_t state = reader_u8(reader);
    struct bytes encoded = reader_sized(reader);
    struct amqp_message message;
    if (reader->failed || state > VISIBLE_SCHEDULED || intake->count == ADOPTION_MESSAGES_MAX)
        return error_set(error, RB_INVALID, "this is no list of up to %d messages", ADOPTION_MESSAGES_MAX);
    if (amqp_message_parse(encoded, &message, error) != RB_OK)
        return error->code;
    struct buffer *amendments = &intake->amendments[intake->count];
    struct outgoing_message *facts = &intake->messages[intake->count++];
    *facts = (struct outgoing_message){
        .encoded = encoded,
        .sequence = natural_of(amqp_map_get(message.annotations, ANNOTATION_SEQUENCE_NUMBER)),
        .enqueued_ms = natural_of(amqp_map_get(message.annotations, ANNOTATION_ENQUEUED_TIME)),
        .state = state,
        .failed_deliveries = (uint32_t)MIN(natural_of(amqp_list_get(message.header, HEADER_DELIVERY_COUNT)), INT32_MAX),
    };
    if (intake_message_within(encoded, ADOPTED_PROPERTIES_BYTES_MAX, error) != RB_OK)
        return error_wrap(error, "message %" PRIu64, facts->sequence);
    if (amqp_map_get(message.annotations, ANNOTATION_SEQUENCE_NUMBER).type == AMQP_NULL)
        return error_set(error, RB_INVALID, "a message has no sequence number, so a repeat could not be told");
    uint64_t life_ms = envelope_of(encoded, (struct bytes){0}).time_to_live_ms;
    facts->time_to_live_ms = life_ms < ETERNITY_MS ? life_ms : FOREVER;
    keep_cause(&message, amendments);
    facts->amendments = buffer_bytes(amendments);
    if (encoded.size > BATCH_BYTES_MAX && intake->count == 1 && !reader_has_more(reader))
        split(intake, &message);
    return RB_OK;
}

static enum status read_messages(struct intake *intake, struct reader *reader, struct error *error)
{
    size_t bytes = 0;
    intake->address.subqueue = reader_u8(reader);
    if (intake->address.subqueue > SUBQUEUE_TRANSFER_DEAD_LETTER)
        return error_set(error, RB_INVALID, "there is no such subqueue");
    while (reader_has_more(reader)) {
        if (read_message(intake, reader, error) != RB_OK)
            return error->code;
        bytes += intake->messages[intake->count - 1].encoded.size;
    }
    if (bytes > BATCH_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "several messages have at most %d bytes together", BATCH_BYTES_MAX);
    return RB_OK;
}

static void store(struct call *call, const struct error *failure)
{
    struct intake *intake = CONTAINER_OF(call, struct intake, counted.call);
    struct bulk *bulk = intake->messages[0].bulk;
    while (intake->unsent.size > 0 && !bulk_is_backed_up(bulk) && bulk_failure(bulk) == NULL) {
        bulk_append(bulk, bytes_of(intake->unsent.data, MIN(intake->unsent.size, (size_t)PIECE_BYTES)));
        intake->unsent = bytes_after(intake->unsent, PIECE_BYTES);
    }
    failure = bulk != NULL ? bulk_failure(bulk) : failure;
    if (failure != NULL) {
        answer(call, failure);
    } else if (intake->unsent.size > 0) {
        call->done = store;
        bulk_await(bulk, call);
    } else {
        call_cancel(call);
        call->done = answer;
        gateway_adopt(intake->exchange->gateway, intake->address, intake->source, intake->messages, intake->count,
                      &intake->counted);
    }
}

static enum status start(struct intake *intake, const struct entity *entity, struct reader request, struct error *error)
{
    struct gateway *gateway = intake->exchange->gateway;
    uint8_t format = reader_u8(&request), kind = reader_u8(&request);
    if (format != ADOPTION_FORMAT || kind < ADOPTION_MESSAGES || kind > ADOPTION_CONCLUSION)
        return error_set(error, RB_INVALID, "this request is for `raftbus migrate` of the same release");
    intake->kind = kind;
    intake->source = kind != ADOPTION_CONCLUSION ? reader_u64(&request) : 0;
    if (kind == ADOPTION_CONCLUSION) {
        gateway_conclude_adoption(gateway, intake->address, &intake->counted.call);
    } else if (kind == ADOPTION_STATE) {
        struct bytes id = reader_sized(&request);
        if (id.size > SESSION_ID_BYTES_MAX || request.rest.size == 0 || request.rest.size > BATCH_BYTES_MAX)
            return error_set(error, RB_INVALID, "a session has an id of up to %d bytes, and a state of 1 to %d",
                             SESSION_ID_BYTES_MAX, BATCH_BYTES_MAX);
        gateway_adopt_state(gateway, intake->address, intake->source,
                            session_name_of((struct amqp_value){.type = AMQP_STRING, .bytes = id}), request.rest,
                            &intake->counted);
    } else if (read_messages(intake, &request, error) == RB_OK) {
        if (intake->unsent.size > 0)
            intake->messages[0].bulk = adoption_start_bulk(gateway, entity, intake->messages[0].encoded);
        store(&intake->counted.call, NULL);
    } else {
        return error->code;
    }
    return RB_OK;
}

void api_adopt(struct exchange *exchange)
{
    struct target target;
    struct error error;
    if (!api_find(exchange, exchange->kind, &target))
        return;
    struct intake *intake = NEW(struct intake);
    intake->work.free = free_intake;
    intake->exchange = exchange;
    intake->address = target_address(&target);
    intake->counted.call.done = answer;
    exchange->work = &intake->work;
    if (start(intake, target.entity, reader_of(exchange->request->body), &error) != RB_OK)
        exchange_fail(exchange, &error);
}
