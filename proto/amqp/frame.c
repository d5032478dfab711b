#include "proto/amqp/frame.h"

struct frame frame_begin(struct buffer *out, uint16_t channel, enum amqp_code code)
{
    size_t start = out->size;
    uint8_t *header = buffer_extend(out, FRAME_HEADER_BYTES);
    header[4] = FRAME_HEADER_BYTES / 4;
    header[5] = code >= AMQP_SASL_MECHANISMS ? FRAME_TYPE_SASL : FRAME_TYPE_AMQP;
    store_u16(header + 6, channel);
    return (struct frame){.out = out, .start = start, .list = amqp_begin_described_list(out, code)};
}

void frame_end_fields(struct frame frame)
{
    amqp_end(frame.out, frame.list);
}

void frame_seal(struct buffer *out, size_t start)
{
    store_u32(out->data + start, (uint32_t)(out->size - start));
}

void frame_request_flush(struct amqp_connection *connection)
{
    connection->spoke = true;
    if (connection->flush_requested)
        return;
    connection->flush_requested = true;
    connection->handler->needs_flush(connection);
}

void frame_send(struct amqp_connection *connection, struct frame frame)
{
    if (connection->phase == AMQP_FINISHED) {
        frame.out->size = frame.start;
        return;
    }
    frame_end_fields(frame);
    frame_seal(frame.out, frame.start);
    frame_request_flush(connection);
}

void frame_put_fault(struct amqp_connection *connection, struct frame frame, const struct amqp_fault *fault)
{
    size_t start = frame.out->size;
    amqp_put_fault(frame.out, fault);
    size_t size = frame.out->size - frame.start + 1; /* A disposition has one more byte to come. */
    if (fault == NULL || size <= connection->out_frame_bytes_max)
        return;
    struct amqp_fault shorter = *fault;
    shorter.description[strlen(shorter.description) - (size - connection->out_frame_bytes_max)] = '\0';
    frame.out->size = start;
    amqp_put_fault(frame.out, &shorter);
}
