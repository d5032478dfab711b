#include "broker/model/operations.h"

void message_facts_write(struct buffer *buffer, const struct outgoing_message *message)
{
    buffer_put_varint(buffer, message->sequence);
    buffer_put_varint(buffer, message->enqueued_ms);
    buffer_put_varint(buffer, message->failed_deliveries);
    buffer_put_varint(buffer, message->locked_until_ms);
    buffer_put(buffer, bytes_of(message->token.bytes, sizeof message->token.bytes));
    buffer_put_sized(buffer, message->amendments);
}

struct outgoing_message message_facts_read(struct reader *reader, struct bytes encoded)
{
    struct outgoing_message message = {.encoded = encoded, .sequence = reader_varint(reader)};
    message.enqueued_ms = reader_varint(reader);
    message.failed_deliveries = reader_varint32(reader);
    message.locked_until_ms = reader_varint(reader);
    bytes_copy(message.token.bytes, reader_take(reader, sizeof message.token.bytes));
    message.amendments = reader_sized(reader);
    return message;
}

void entity_counts_write(struct buffer *buffer, const struct entity_counts *counts)
{
    buffer_put_varint(buffer, counts->active);
    buffer_put_varint(buffer, counts->dead_lettered);
    buffer_put_varint(buffer, counts->size_bytes);
}

void entity_counts_add(struct reader *reader, struct entity_counts *counts)
{
    counts->active += reader_varint(reader);
    counts->dead_lettered += reader_varint(reader);
    counts->size_bytes += reader_varint(reader);
}
