#include "broker/partition/holds.h"

#include "storage/state/bodies.h"

/* Apart from the entity's size, so that uploads which stall keep no other message out. */
#define UPLOADING_BYTES_MAX (UINT64_C(4096) * MIB)

static bool is_upload(uint64_t hold)
{
    return hold % 2 == 0;
}

static struct key own_key(const struct partition *partition, uint64_t hold)
{
    return key_numbered(KIND_HOLD, partition->step->origin->id, hold);
}

/* 0 unless it is an upload that has exactly so many bytes. */
static uint64_t upload_body(struct partition *partition, uint64_t hold, uint64_t bytes)
{
    uint64_t body = is_upload(hold) ? number_load(partition->state, own_key(partition, hold)) : 0;
    return body != 0 && body_tail(partition->state, body).bytes == bytes ? body : 0;
}

static enum status piece_missing(struct error *error)
{
    return error_set(error, RB_BUSY, "a piece of the message did not reach the entity in time");
}

enum status holds_append(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t hold = reader_varint(reader), offset = reader_varint(reader);
    struct bytes piece = reader_take_rest(reader);
    struct lane *lane;
    if (piece.size == 0 || !is_upload(hold))
        return malformed(error);
    if (lane_use(partition, 0, &lane, error) != RB_OK)
        return error->code;
    if (partition->counters.uploading_bytes + piece.size > UPLOADING_BYTES_MAX)
        return error_set(error, RB_BUSY, "the entity holds %" PRIu64 " MB of large messages that are still being sent",
                         UPLOADING_BYTES_MAX / MIB);
    if (offset == 0 && number_load(partition->state, own_key(partition, hold)) == 0)
        number_save(partition->state, own_key(partition, hold), step_keep_body(partition->step, (struct bytes){0}));
    uint64_t body = upload_body(partition, hold, offset);
    if (body == 0)
        return piece_missing(error);
    body_extend(partition->state, body, piece);
    partition->counters.uploading_bytes += piece.size;
    return RB_OK;
}

enum status holds_read(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t hold = reader_varint(reader), piece = reader_varint(reader);
    if (!reader_finished(reader) || piece == 0)
        return malformed(error);
    uint64_t body = number_load(partition->state, own_key(partition, hold));
    if (body == 0 || piece > body_tail(partition->state, body).pieces)
        return error_set(error, RB_BUSY, "the rest of a large message was lost while this node was cut off");
    struct buffer *content = state_scratch(partition->state);
    buffer_put_varint(content, piece);
    step_output(partition->step, partition->step->origin, OUTPUT_PIECE, buffer_bytes(content), body);
    return RB_OK;
}

static void drop(struct partition *partition, struct key key)
{
    uint64_t body = number_load(partition->state, key);
    if (body == 0)
        return;
    if (is_upload(key_number(&key)))
        partition->counters.uploading_bytes -= body_tail(partition->state, body).bytes;
    body_release(partition->state, body);
    state_delete(partition->state, key);
}

enum status holds_let_go(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t hold = reader_varint(reader);
    if (!reader_finished(reader))
        return malformed(error);
    drop(partition, own_key(partition, hold));
    return RB_OK;
}

enum status holds_check(struct partition *partition, const struct carried_message *message, struct error *error)
{
    if (message->hold != 0 && upload_body(partition, message->hold, message->bulk_bytes) == 0)
        return piece_missing(error);
    return RB_OK;
}

uint64_t holds_keep_body(struct partition *partition, const struct carried_message *message)
{
    if (message->hold == 0)
        return step_keep_body(partition->step, message->encoded);
    uint64_t body = number_load(partition->state, own_key(partition, message->hold));
    body_replace_head(partition->state, body, message->encoded);
    body_retain(partition->state, body);
    return body;
}

void holds_output(struct partition *partition, struct registration *to, enum output_kind kind, struct bytes content,
                  const struct message *message)
{
    if (!message->large) {
        step_output(partition->step, to, kind, content, message->body);
        return;
    }
    content = state_copy(partition->state, content);
    uint64_t hold = 2 * ++partition->counters.last_ticket + 1;
    number_save(partition->state, key_numbered(KIND_HOLD, to->id, hold), message->body);
    body_retain(partition->state, message->body);
    struct body_tail tail = body_tail(partition->state, message->body);

    struct buffer *lending = state_scratch(partition->state);
    buffer_put_varint(lending, hold);
    body_tail_write(lending, tail);
    buffer_put(lending, content);
    step_output(partition->step, to, kind | OUTPUT_LENDS, buffer_bytes(lending), message->body);
}

bool holds_forget(struct partition *partition, uint32_t registration)
{
    for (struct key key; first_under(partition, key_under(KIND_HOLD, registration), &key, NULL);) {
        if (step_is_tired(partition->step))
            return false;
        drop(partition, key);
    }
    return true;
}
