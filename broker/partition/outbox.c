#include "broker/partition/outbox.h"

#include "broker/machine/standing.h"
#include "broker/partition/trail.h"

void outbox_skip_numbers(struct partition *partition)
{
    uint64_t number = partition_now_ms(partition) * NUMBERS_PER_MS_MAX;
    struct bytes value;
    number_save(partition->state, key_under(KIND_OUTBOX_STREAM, FIRST_NUMBER_STREAM), number);
    for (struct key key = key_of(KIND_OUTBOX_STREAM);
         state_seek(partition->state, &key, key_of(KIND_OUTBOX_STREAM), &value); key = key_successor(key))
        number_save(partition->state, key, number);
}

static uint64_t last_number(struct state *state, uint32_t target)
{
    uint64_t number = number_load(state, key_under(KIND_OUTBOX_STREAM, target));
    return number != 0 ? number : number_load(state, key_under(KIND_OUTBOX_STREAM, FIRST_NUMBER_STREAM));
}

void outbox_add(struct partition *partition, const struct outbox_item *item)
{
    const struct message *message = &item->message;
    uint32_t target = item->target;
    uint64_t number = last_number(partition->state, target) + 1;
    number_save(partition->state, key_under(KIND_OUTBOX_STREAM, target), number);
    queue_lane(partition, message->queue)->transferring++;

    struct buffer *value = state_scratch(partition->state);
    buffer_put_u8(value, (uint8_t)item->kind);
    buffer_put_varint(value, item->reserved_sequence);
    buffer_put_varint(value, item->sweep);
    buffer_put_u8(value, (uint8_t)item->state);
    buffer_put_varint(value, message->queue);
    buffer_put_varint(value, message->sequence);
    message_write(value, message);
    state_put(partition->state, key_numbered(KIND_OUTBOX, target, number), buffer_bytes(value));
}

void outbox_remove(struct partition *partition, const struct outbox_item *item)
{
    state_delete(partition->state, key_numbered(KIND_OUTBOX, item->target, item->number));
    queue_lane(partition, item->message.queue)->transferring--;
}

void outbox_item_read(struct reader *reader, struct outbox_item *item)
{
    uint8_t kind = reader_u8(reader);
    if (kind < TRANSFER_FORWARD || kind > TRANSFER_MOVE) {
        reader_fail(reader);
        kind = TRANSFER_FORWARD;
    }
    *item = (struct outbox_item){.kind = kind, .reserved_sequence = reader_varint(reader)};
    item->sweep = reader_varint(reader);
    item->state = reader_u8(reader);
    item->message.queue = reader_varint32(reader);
    item->message.sequence = reader_varint(reader);
    message_read(reader, &item->message);
}

bool outbox_seek(struct state *state, uint32_t target, uint64_t number, struct outbox_item *item)
{
    struct key key = key_numbered(KIND_OUTBOX, target, number);
    struct reader reader = {0};
    if (!state_seek(state, &key, key_of(KIND_OUTBOX), &reader.rest))
        return false;
    outbox_item_read(&reader, item);
    CHECK(!reader.failed);
    item->target = key_owner(&key);
    item->number = key_number(&key);
    return true;
}

void outbox_write_transfer(struct buffer *operation, const struct outbox_item *item, uint32_t source, uint64_t first,
                           const struct carried_message *message)
{
    buffer_reserve(operation, message->encoded.size + item->message.amendments.size + 96);
    buffer_put_varint(operation, source);
    buffer_put_varint(operation, item->number);
    buffer_put_varint(operation, first - 1);
    buffer_put_u8(operation, item->kind == TRANSFER_MOVE);
    buffer_put_varint(operation, outbox_item_hops(item));
    buffer_put_varint(operation, item->message.enqueued_sequence);
    buffer_put_varint(operation, item->reserved_sequence);
    buffer_put_sized(operation, item->message.amendments);
    buffer_put_sized(operation, trail_lineage(item->message.trail));
    carried_message_write(operation, message);
}

void outbox_write_done(struct buffer *command, uint32_t target, uint64_t number, enum status refusal)
{
    buffer_put_u8(command, OWN_OUTBOX_DONE);
    buffer_put_varint(command, target);
    buffer_put_varint(command, number);
    buffer_put_u8(command, (uint8_t)refusal);
}

bool outbox_take_done(struct partition *partition, struct reader command, struct outbox_item *item,
                      enum status *refusal)
{
    uint32_t target = reader_varint32(&command);
    uint64_t through = reader_varint(&command);
    if (!outbox_seek(partition->state, target, 0, item) || item->target != target || item->number > through)
        return false;
    *refusal = item->number == through ? reader_u8(&command) : RB_OK;
    step_add_cause(partition->step, (struct cause){target, KIND_INBOX_STREAM, item->number});
    outbox_remove(partition, item);
    return true;
}

static void list_if_undelivered(struct state *state, struct buffer *list, uint32_t target, uint64_t number)
{
    struct outbox_item first;
    if (!outbox_seek(state, target, 0, &first) || first.target != target || first.number > number)
        return;
    buffer_put_varint(list, target);
    buffer_put_varint(list, number);
}

enum status outbox_tell_undelivered(struct partition *partition, struct reader *reader, struct error *error)
{
    struct state *state = partition->state;
    uint32_t first = partition->configuration.group - partition->configuration.index;
    uint64_t count = reader_has_more(reader) ? 0 : lane_setting(partition_lane(partition, 0), SETTING_PARTITIONS);
    struct buffer *list = state_scratch(state);
    for (uint32_t target = first; target < first + count; target++)
        list_if_undelivered(state, list, target, number_load(state, key_under(KIND_OUTBOX_STREAM, target)));
    while (reader_has_more(reader)) {
        uint32_t target = reader_varint32(reader);
        list_if_undelivered(state, list, target, reader_varint(reader));
    }
    if (reader->failed)
        return malformed(error);
    step_answer(partition->step, buffer_bytes(list));
    return RB_OK;
}
