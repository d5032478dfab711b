#include "broker/model/operations.h"

void carried_message_write(struct buffer *buffer, const struct carried_message *message)
{
    buffer_put_varint(buffer, 2 * message->encoded.size + (message->hold != 0));
    if (message->hold != 0) {
        buffer_put_varint(buffer, message->hold);
        buffer_put_varint(buffer, message->bulk_bytes);
    }
    buffer_put(buffer, message->encoded);
}

struct carried_message carried_message_read(struct reader *reader)
{
    struct carried_message message = {0};
    uint64_t form = reader_varint(reader);
    if (form % 2 != 0) {
        message.hold = reader_varint(reader);
        message.bulk_bytes = reader_varint32(reader);
    }
    message.encoded = reader_take(reader, form / 2);
    return message;
}

void message_facts_write(struct buffer *buffer, const struct outgoing_message *message)
{
    buffer_put_varint(buffer, message->sequence);
    buffer_put_varint(buffer, message->enqueued_sequence);
    buffer_put_varint(buffer, message->enqueued_ms);
    buffer_put_varint(buffer, message->time_to_live_ms + 1);
    buffer_put_u8(buffer, (uint8_t)message->state);
    buffer_put_varint(buffer, message->failed_deliveries);
    buffer_put_varint(buffer, message->locked_until_ms);
    buffer_put(buffer, bytes_of(message->token.bytes, sizeof message->token.bytes));
    buffer_put_sized(buffer, message->amendments);
}

struct outgoing_message message_facts_read(struct reader *reader, struct bytes encoded)
{
    struct outgoing_message message = {.encoded = encoded, .sequence = reader_varint(reader)};
    message.enqueued_sequence = reader_varint(reader);
    message.enqueued_ms = reader_varint(reader);
    message.time_to_live_ms = reader_varint(reader) - 1;
    message.state = reader_u8(reader);
    message.failed_deliveries = reader_varint32(reader);
    message.locked_until_ms = reader_varint(reader);
    bytes_copy(message.token.bytes, reader_take(reader, sizeof message.token.bytes));
    message.amendments = reader_sized(reader);
    return message;
}

void entity_counts_write(struct buffer *buffer, const struct entity_counts *counts)
{
    const uint64_t numbers[] = {counts->active,        counts->deferred,     counts->scheduled,
                                counts->dead_lettered, counts->transferring, counts->transfer_dead_lettered,
                                counts->size_bytes,    counts->accessed_ms};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_put_varint(buffer, numbers[i]);
}

void entity_counts_add(struct reader *reader, struct entity_counts *counts)
{
    uint64_t *const sums[] = {&counts->active,        &counts->deferred,     &counts->scheduled,
                              &counts->dead_lettered, &counts->transferring, &counts->transfer_dead_lettered,
                              &counts->size_bytes};
    for (size_t i = 0; i < ARRAY_LENGTH(sums); i++)
        *sums[i] += reader_varint(reader);
    uint64_t accessed_ms = reader_varint(reader);
    counts->accessed_ms = MAX(counts->accessed_ms, accessed_ms);
}

void rebalance_step_write(struct buffer *buffer, struct rebalance_step step)
{
    buffer_put_u8(buffer, step.kind);
    buffer_put_varint(buffer, step.group);
    buffer_put_varint(buffer, step.revision);
    buffer_put_varint(buffer, step.from);
    buffer_put_varint(buffer, step.to);
}

bool rebalance_step_read(struct reader *reader, struct rebalance_step *step)
{
    step->kind = reader_u8(reader);
    step->group = reader_varint32(reader);
    step->revision = reader_varint(reader);
    step->from = reader_varint32(reader);
    step->to = reader_varint32(reader);
    return !reader->failed;
}
