#include "proto/amqp/writer.h"

#include "proto/amqp/format.h"

/* A mark is the offset of:   code: 1 | size: 4 | count: 4 */
enum { SIZE_END = 5, COUNT_END = 9 };

static void put_8(struct buffer *out, uint8_t code, uint8_t value)
{
    buffer_put_u16(out, (uint16_t)(code << 8 | value));
}

static void put_32(struct buffer *out, uint8_t code, uint32_t value)
{
    uint8_t *at = buffer_extend(out, 1 + sizeof value);
    at[0] = code;
    store_u32(at + 1, value);
}

static void put_64(struct buffer *out, uint8_t code, uint64_t value)
{
    uint8_t *at = buffer_extend(out, 1 + sizeof value);
    at[0] = code;
    store_u64(at + 1, value);
}

static void put_variable(struct buffer *out, uint8_t short_code, uint8_t long_code, struct bytes bytes)
{
    CHECK(bytes.size <= UINT32_MAX);
    if (bytes.size <= UINT8_MAX)
        put_8(out, short_code, (uint8_t)bytes.size);
    else
        put_32(out, long_code, (uint32_t)bytes.size);
    buffer_put(out, bytes);
}

void amqp_put_null(struct buffer *out)
{
    buffer_put_u8(out, FORMAT_NULL);
}

void amqp_put_nulls(struct buffer *out, size_t count)
{
    memset(buffer_extend(out, count), FORMAT_NULL, count);
}

void amqp_put_boolean(struct buffer *out, bool value)
{
    buffer_put_u8(out, value ? FORMAT_TRUE : FORMAT_FALSE);
}

void amqp_put_ubyte(struct buffer *out, uint8_t value)
{
    put_8(out, FORMAT_UBYTE, value);
}

void amqp_put_ushort(struct buffer *out, uint16_t value)
{
    buffer_put_u8(out, FORMAT_USHORT);
    buffer_put_u16(out, value);
}

void amqp_put_uint(struct buffer *out, uint32_t value)
{
    if (value == 0)
        buffer_put_u8(out, FORMAT_UINT0);
    else if (value <= UINT8_MAX)
        put_8(out, FORMAT_UINT8, (uint8_t)value);
    else
        put_32(out, FORMAT_UINT, value);
}

void amqp_put_ulong(struct buffer *out, uint64_t value)
{
    if (value <= UINT8_MAX)
        put_8(out, FORMAT_ULONG8, (uint8_t)value);
    else
        put_64(out, FORMAT_ULONG, value);
}

void amqp_put_int(struct buffer *out, int32_t value)
{
    put_32(out, FORMAT_INT, (uint32_t)value);
}

void amqp_put_long(struct buffer *out, int64_t value)
{
    put_64(out, FORMAT_LONG, (uint64_t)value);
}

void amqp_put_double(struct buffer *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_64(out, FORMAT_DOUBLE, bits);
}

void amqp_put_timestamp(struct buffer *out, int64_t unix_ms)
{
    put_64(out, FORMAT_TIMESTAMP, (uint64_t)unix_ms);
}

void amqp_put_uuid(struct buffer *out, const uint8_t bytes[16])
{
    buffer_put_u8(out, FORMAT_UUID);
    buffer_put(out, bytes_of(bytes, 16));
}

void amqp_put_binary(struct buffer *out, struct bytes bytes)
{
    put_variable(out, FORMAT_BINARY8, FORMAT_BINARY32, bytes);
}

void amqp_put_string(struct buffer *out, struct bytes text)
{
    put_variable(out, FORMAT_STRING8, FORMAT_STRING32, text);
}

void amqp_put_symbol(struct buffer *out, struct bytes text)
{
    put_variable(out, FORMAT_SYMBOL8, FORMAT_SYMBOL32, text);
}

void amqp_put_value(struct buffer *out, struct amqp_value value)
{
    if (value.type == AMQP_NULL) {
        amqp_put_null(out);
        return;
    }
    CHECK(value.encoded.size > 0);
    buffer_put(out, value.encoded);
}

void amqp_put_descriptor(struct buffer *out, uint64_t code)
{
    buffer_put_u8(out, FORMAT_DESCRIBED);
    amqp_put_ulong(out, code);
}

static size_t begin(struct buffer *out, uint8_t code, size_t head_size)
{
    size_t mark = out->size;
    *buffer_extend(out, head_size) = code;
    return mark;
}

size_t amqp_begin_list(struct buffer *out)
{
    return begin(out, FORMAT_LIST32, COUNT_END);
}

size_t amqp_begin_map(struct buffer *out)
{
    return begin(out, FORMAT_MAP32, COUNT_END);
}

size_t amqp_begin_binary(struct buffer *out)
{
    return begin(out, FORMAT_BINARY32, SIZE_END);
}

size_t amqp_begin_described_list(struct buffer *out, uint64_t code)
{
    amqp_put_descriptor(out, code);
    return amqp_begin_list(out);
}

size_t amqp_begin_array(struct buffer *out, enum amqp_type type, uint32_t count)
{
    static const uint8_t codes[AMQP_DESCRIBED + 1] = {
        [AMQP_LONG] = FORMAT_LONG,       [AMQP_TIMESTAMP] = FORMAT_TIMESTAMP, [AMQP_UUID] = FORMAT_UUID,
        [AMQP_STRING] = FORMAT_STRING32, [AMQP_SYMBOL] = FORMAT_SYMBOL32,
    };
    CHECK(codes[type] != 0);
    size_t mark = begin(out, FORMAT_ARRAY32, SIZE_END);
    buffer_put_u32(out, count);
    buffer_put_u8(out, codes[type]);
    return mark;
}

void amqp_put_array_text(struct buffer *out, struct bytes text)
{
    buffer_put_u32(out, (uint32_t)text.size);
    buffer_put(out, text);
}

void amqp_end(struct buffer *out, size_t mark)
{
    uint8_t *head = out->data + mark;
    size_t size = out->size - mark - SIZE_END;
    CHECK(size <= UINT32_MAX);
    store_u32(head + 1, (uint32_t)size);
    if (head[0] != FORMAT_LIST32 && head[0] != FORMAT_MAP32)
        return;

    uint32_t count = 0;
    struct reader elements = reader_of(bytes_after(buffer_bytes(out), mark + COUNT_END));
    for (; reader_has_more(&elements); count++)
        amqp_skip(&elements);
    CHECK(!elements.failed);
    store_u32(head + SIZE_END, count);
}

void amqp_resize(struct buffer *out, size_t mark, int64_t change)
{
    int64_t size = load_u32(out->data + mark + 1) + change;
    CHECK(size >= 0 && size <= UINT32_MAX);
    store_u32(out->data + mark + 1, (uint32_t)size);
}
