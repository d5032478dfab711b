/* Appends AMQP values to a buffer. */
#pragma once

#include "proto/amqp/value.h"

void amqp_put_null(struct buffer *out);
void amqp_put_nulls(struct buffer *out, size_t count);
void amqp_put_boolean(struct buffer *out, bool value);
void amqp_put_ubyte(struct buffer *out, uint8_t value);
void amqp_put_ushort(struct buffer *out, uint16_t value);
void amqp_put_uint(struct buffer *out, uint32_t value);
void amqp_put_ulong(struct buffer *out, uint64_t value);
void amqp_put_int(struct buffer *out, int32_t value);
void amqp_put_long(struct buffer *out, int64_t value);
void amqp_put_double(struct buffer *out, double value);
void amqp_put_timestamp(struct buffer *out, int64_t unix_ms);
void amqp_put_uuid(struct buffer *out, const uint8_t bytes[16]);
void amqp_put_binary(struct buffer *out, struct bytes bytes);
void amqp_put_string(struct buffer *out, struct bytes text);
void amqp_put_symbol(struct buffer *out, struct bytes text);
/* Copies a value as it was encoded, or writes a null for an absent one. Not for an array's element. */
void amqp_put_value(struct buffer *out, struct amqp_value value);
/* Describes the value that is written next. A code below 256 takes the form 00 53 xx, the only one in which the Python
 * SDK reads a section or performative. */
void amqp_put_descriptor(struct buffer *out, uint64_t code);

/* Begin a list, map or binary, write what is inside it, and end it with the mark that beginning returned. Ending counts
 * the elements, so the count cannot be wrong. */
size_t amqp_begin_list(struct buffer *out);
size_t amqp_begin_map(struct buffer *out);
size_t amqp_begin_binary(struct buffer *out);
void amqp_end(struct buffer *out, size_t mark);
/* Makes one that has ended count bytes which are not in the buffer, but will be sent in its midst; or, for a negative
 * `change`, no longer count some. Call it after all that is around it has ended too. */
void amqp_resize(struct buffer *out, size_t mark, int64_t change);
/* A descriptor, then the beginning of a list. */
size_t amqp_begin_described_list(struct buffer *out, uint64_t code);

/* An array is begun with the type of its elements: long, timestamp, uuid, string or symbol. Each element is then
 * written bare: 8 bytes with buffer_put_u64, 16 with buffer_put, text with `amqp_put_array_text`. */
size_t amqp_begin_array(struct buffer *out, enum amqp_type type, uint32_t count);
void amqp_put_array_text(struct buffer *out, struct bytes text);
