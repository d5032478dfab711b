/* A message's body must lie in the command that brings it. So the message is first read under its lock, which keeps it
 * as it is, and then sent back whole. */
#include "broker/gateway/adoption.h"
#include "broker/gateway/tour.h"
#include "proto/amqp/message.h"
#include "proto/amqp/writer.h"

struct update {
    struct tour tour;
    struct lock_token token;
    uint64_t lock_ms;
    enum { UPDATE_READ, UPDATE_WRITE, UPDATE_DONE } stage;
    size_t head_size, body_size;
    uint8_t bytes[]; /* room for all but the body sections, which end where the new one begins */
};

enum { HEAD_ROOM = ADOPTED_PROPERTIES_BYTES_MAX }; /* No stored message has more. */

static void keep_head(struct call *step, struct reader *content, struct bytes encoded, struct bulk *bulk)
{
    (void)content, (void)bulk;
    struct update *update = (struct update *)tour_of(step);
    struct amqp_message message;
    CHECK(amqp_message_parse(encoded, &message, &(struct error){0}) == RB_OK);
    size_t before = message.body.size > 0 ? (size_t)(message.body.data - encoded.data) : encoded.size;
    update->head_size = encoded.size - message.body.size;
    CHECK(update->head_size <= HEAD_ROOM);
    uint8_t *head = update->bytes + HEAD_ROOM - update->head_size;
    bytes_copy(head, bytes_of(encoded.data, before));
    bytes_copy(head + before, bytes_after(encoded, before + message.body.size));
}

static struct request *next_stage(struct tour *tour, const struct entity *entity)
{
    struct update *update = (struct update *)tour;
    if (update->stage == UPDATE_DONE)
        return NULL;
    struct request *request = request_new(OPERATION_UPDATE);
    tour->partition = route_token(entity, &update->token);
    buffer_put_varint(&request->operation, queue_number(tour->address));
    buffer_put(&request->operation, bytes_of(update->token.bytes, sizeof update->token.bytes));
    buffer_put_varint(&request->operation, update->lock_ms);
    buffer_put_u8(&request->operation, update->stage == UPDATE_READ);
    if (update->stage++ == UPDATE_WRITE && update->body_size > 0)
        buffer_put(&request->operation,
                   bytes_of(update->bytes + HEAD_ROOM - update->head_size, update->head_size + update->body_size));
    request->item = keep_head;
    request->message_bytes = update->body_size;
    request->answered = tour_pass_deadline;
    return request;
}

void gateway_update(struct gateway *gateway, struct address address, struct lock_token token, uint64_t lock_ms,
                    const struct bytes *body, struct renew_call *call)
{
    struct call *caller = &call->call;
    if (injection_is_armed(&gateway->injection) &&
        !injection_admits_locks(gateway, address, ON_RENEW, &token, 1, &caller))
        return;
    struct buffer section = {0};
    struct error error;
    if (body != NULL) {
        amqp_put_descriptor(&section, AMQP_BODY_DATA);
        amqp_put_binary(&section, *body);
    }
    if (check_content(buffer_bytes(&section), &error) == RB_OK) {
        struct update *update = memory_zeroed(1, sizeof *update + (body != NULL ? HEAD_ROOM + section.size : 0));
        *update = (struct update){.tour = {.address = address, .next = next_stage},
                                  .token = token,
                                  .lock_ms = lock_ms,
                                  .stage = body != NULL ? UPDATE_READ : UPDATE_WRITE,
                                  .body_size = section.size};
        if (body != NULL)
            bytes_copy(update->bytes + HEAD_ROOM, buffer_bytes(&section));
        tour_start(&update->tour, gateway, caller);
    } else {
        gateway_refuse(gateway, caller, &error);
    }
    buffer_free(&section);
}
