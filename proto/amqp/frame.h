/* Writing frames, for the engine and for client_frames.h.
 *
 *     size: 4 | data offset, in words: 1 | type: 1 | channel: 2 | performative | payload
 *
 * The Python SDK indexes a performative's fields without checking their number, so every one is written in full. */
#pragma once

#include "proto/amqp/connection.h"
#include "proto/amqp/writer.h"

enum { PROTOCOL_HEADER_BYTES = 8 };
enum { FRAME_HEADER_BYTES = 8, FRAME_BYTES_MIN = 512, FRAME_TYPE_AMQP = 0, FRAME_TYPE_SASL = 1 };

struct frame {
    struct buffer *out;
    size_t start, list;
};

/* Writes the header and opens the performative's list. */
struct frame frame_begin(struct buffer *out, uint16_t channel, enum amqp_code code);
/* Ends the list. A payload may follow. */
void frame_end_fields(struct frame frame);
/* Sets the size of the frame at `start`, which runs to the end of the buffer. */
void frame_seal(struct buffer *out, size_t start);

/* Ends a frame that has no payload, in the connection's output. A connection that has finished takes it back. */
void frame_send(struct amqp_connection *connection, struct frame frame);
void frame_request_flush(struct amqp_connection *connection);
/* Writes a fault, cut short if the client's frames are too small for it. */
void frame_put_fault(struct amqp_connection *connection, struct frame frame, const struct amqp_fault *fault);
