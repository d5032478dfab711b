#include "broker/filter/value.h"

#include <math.h>

#include "broker/filter/rule.h"
#include "proto/amqp/format.h"
#include "proto/amqp/writer.h"

#define DATE_TIME_OFFSET_DESCRIPTOR "com.microsoft:datetime-offset"
#define URI_DESCRIPTOR "com.microsoft:uri"
#define STATE_NAME "Microsoft.ServiceBus.Messaging.MessageState"
#define TICKS_AT_END_OF_9999 (3652059 * TICKS_PER_DAY - 1)

const struct value_type_facts *value_type_facts(enum value_type type)
{
    static const struct value_type_facts facts[] = {
        [VALUE_UNKNOWN] = {"null", "null", 0, 0},
        [VALUE_NULL] = {"null", "null", 0, 0},
        [VALUE_BOOL] = {"bool", "System.Boolean", 0, 1},
        [VALUE_CHAR] = {"char", "System.Char", 0, 0x10ffff},
        [VALUE_SBYTE] = {"sbyte", "System.SByte", INT8_MIN, INT8_MAX},
        [VALUE_BYTE] = {"byte", "System.Byte", 0, UINT8_MAX},
        [VALUE_SHORT] = {"short", "System.Int16", INT16_MIN, INT16_MAX},
        [VALUE_USHORT] = {"ushort", "System.UInt16", 0, UINT16_MAX},
        [VALUE_INT] = {"int", "System.Int32", INT32_MIN, INT32_MAX},
        [VALUE_UINT] = {"uint", "System.UInt32", 0, UINT32_MAX},
        [VALUE_LONG] = {"long", "System.Int64", INT64_MIN, INT64_MAX},
        [VALUE_ULONG] = {"ulong", "System.UInt64", 0, UINT64_MAX},
        [VALUE_FLOAT] = {"float", "System.Single", 0, 0},
        [VALUE_DOUBLE] = {"double", "System.Double", 0, 0},
        [VALUE_DECIMAL] = {"decimal", "System.Decimal", 0, 0},
        [VALUE_STRING] = {"string", "System.String", 0, 0},
        [VALUE_GUID] = {"System.Guid", "System.Guid", 0, 0},
        [VALUE_DATE_TIME] = {"System.DateTime", "System.DateTime", 0, TICKS_AT_END_OF_9999},
        [VALUE_DATE_TIME_OFFSET] = {"System.DateTimeOffset", "System.DateTimeOffset", 0, TICKS_AT_END_OF_9999},
        [VALUE_TIME_SPAN] = {"System.TimeSpan", "System.TimeSpan", INT64_MIN, INT64_MAX},
        [VALUE_URI] = {"System.Uri", "System.Uri", 0, 0},
        [VALUE_STATE] = {STATE_NAME, STATE_NAME, 0, 0},
        [VALUE_OPAQUE] = {"object", "System.Object", 0, 0},
    };
    return &facts[type];
}

struct value value_clamped(enum value_type type, wide_int integer)
{
    wide_int min = value_type_facts(type)->min, max = value_type_facts(type)->max;
    return value_of_integer(type, MAX(min, MIN(integer, max)));
}

struct value value_of_unix_ms(wide_int unix_ms)
{
    return value_clamped(VALUE_DATE_TIME, unix_ms * TICKS_PER_MS + TICKS_AT_UNIX_EPOCH);
}

int64_t value_to_unix_ms(struct value time)
{
    return (int64_t)time.integer / TICKS_PER_MS - TICKS_AT_UNIX_EPOCH / TICKS_PER_MS;
}

static struct value of_described(struct amqp_value described)
{
    struct bytes descriptor = amqp_text(amqp_descriptor(described));
    struct amqp_value inner = amqp_undescribed(described);
    int64_t ticks;
    if (bytes_equal_text(descriptor, RULE_DURATION_DESCRIPTOR) && amqp_to_integer(inner, &ticks))
        return value_of_integer(VALUE_TIME_SPAN, ticks);
    if (bytes_equal_text(descriptor, DATE_TIME_OFFSET_DESCRIPTOR) && amqp_to_integer(inner, &ticks))
        return value_clamped(VALUE_DATE_TIME_OFFSET, ticks);
    if (bytes_equal_text(descriptor, URI_DESCRIPTOR) && amqp_is_text(inner))
        return value_of_bytes(VALUE_URI, inner.bytes);
    return value_of_bytes(VALUE_OPAQUE, described.encoded);
}

struct value value_of_amqp(struct amqp_value amqp)
{
    static const enum value_type types[AMQP_DESCRIBED + 1] = {
        [AMQP_NULL] = VALUE_NULL,     [AMQP_BOOLEAN] = VALUE_BOOL, [AMQP_UBYTE] = VALUE_BYTE,
        [AMQP_USHORT] = VALUE_USHORT, [AMQP_UINT] = VALUE_UINT,    [AMQP_ULONG] = VALUE_ULONG,
        [AMQP_BYTE] = VALUE_SBYTE,    [AMQP_SHORT] = VALUE_SHORT,  [AMQP_INT] = VALUE_INT,
        [AMQP_LONG] = VALUE_LONG,     [AMQP_FLOAT] = VALUE_FLOAT,  [AMQP_DOUBLE] = VALUE_DOUBLE,
        [AMQP_CHAR] = VALUE_CHAR,     [AMQP_UUID] = VALUE_GUID,    [AMQP_STRING] = VALUE_STRING,
        [AMQP_SYMBOL] = VALUE_STRING,
    };
    struct value value = {.type = types[amqp.type]};
    if (value.type == VALUE_NULL)
        return value;
    if (value.type == VALUE_BOOL)
        return value_of_integer(VALUE_BOOL, amqp.boolean);
    if (value_is_integer(value.type) && value_type_facts(value.type)->min < 0)
        return value_of_integer(value.type, amqp.integer);
    if (value_is_integer(value.type) || value.type == VALUE_CHAR)
        return value_clamped(value.type, amqp.natural);
    if (value_is_real(value.type))
        return value_of_real(value.type, amqp.real);
    if (value_has_bytes(value.type))
        return value_of_bytes(value.type, amqp.bytes);
    if (amqp.type == AMQP_TIMESTAMP)
        return value_of_unix_ms(amqp.integer);
    if (amqp.type == AMQP_DESCRIBED)
        return of_described(amqp);
    if (amqp.type >= AMQP_DECIMAL32 && amqp.type <= AMQP_DECIMAL128 && decimal_decode(amqp.bytes, &value.decimal))
        return (struct value){.type = VALUE_DECIMAL, .decimal = value.decimal};
    return value_of_bytes(VALUE_OPAQUE, amqp.encoded);
}

static void put_descriptor(struct buffer *out, const char *symbol)
{
    buffer_put_u8(out, FORMAT_DESCRIBED);
    amqp_put_symbol(out, bytes_of_text(symbol));
}

static void put_fixed(struct buffer *out, enum amqp_format format, size_t width, uint64_t bits)
{
    uint8_t all[sizeof bits];
    store_u64(all, bits);
    buffer_put_u8(out, (uint8_t)format);
    buffer_put(out, bytes_of(all + sizeof all - width, width));
}

static void put_real(struct buffer *out, struct value value)
{
    /* Processors disagree on the bits of a NaN that they make, and replicas must not. */
    double real = isnan(value.real) ? NAN : value.real;
    union {
        float real;
        uint32_t bits;
    } narrow = {(float)real};
    if (value.type == VALUE_FLOAT)
        put_fixed(out, FORMAT_FLOAT, sizeof narrow, narrow.bits);
    else
        amqp_put_double(out, real);
}

void value_put_amqp(struct buffer *out, struct value value)
{
    static const struct {
        enum amqp_format format;
        size_t width;
    } fixed[VALUE_OPAQUE + 1] = {
        [VALUE_UNKNOWN] = {FORMAT_NULL, 0}, [VALUE_NULL] = {FORMAT_NULL, 0},     [VALUE_CHAR] = {FORMAT_CHAR, 4},
        [VALUE_SBYTE] = {FORMAT_BYTE, 1},   [VALUE_BYTE] = {FORMAT_UBYTE, 1},    [VALUE_SHORT] = {FORMAT_SHORT, 2},
        [VALUE_INT] = {FORMAT_INT, 4},      [VALUE_USHORT] = {FORMAT_USHORT, 2}, [VALUE_UINT] = {FORMAT_UINT, 4},
        [VALUE_LONG] = {FORMAT_LONG, 8},    [VALUE_ULONG] = {FORMAT_ULONG, 8},   [VALUE_STATE] = {FORMAT_INT, 4},
    };
    switch (value.type) {
    case VALUE_BOOL:
        amqp_put_boolean(out, value.integer != 0);
        break;
    case VALUE_FLOAT:
    case VALUE_DOUBLE:
        put_real(out, value);
        break;
    case VALUE_DECIMAL:
        buffer_put_u8(out, FORMAT_DECIMAL128);
        decimal_put_128(out, value.decimal);
        break;
    case VALUE_STRING:
        amqp_put_string(out, value.bytes);
        break;
    case VALUE_GUID:
        amqp_put_uuid(out, value.bytes.data);
        break;
    case VALUE_DATE_TIME:
        amqp_put_timestamp(out, value_to_unix_ms(value));
        break;
    case VALUE_DATE_TIME_OFFSET:
    case VALUE_TIME_SPAN:
        put_descriptor(out, value.type == VALUE_TIME_SPAN ? RULE_DURATION_DESCRIPTOR : DATE_TIME_OFFSET_DESCRIPTOR);
        amqp_put_long(out, (int64_t)value.integer);
        break;
    case VALUE_URI:
        put_descriptor(out, URI_DESCRIPTOR);
        amqp_put_string(out, value.bytes);
        break;
    case VALUE_OPAQUE:
        buffer_put(out, value.bytes);
        break;
    default:
        put_fixed(out, fixed[value.type].format, fixed[value.type].width, (uint64_t)value.integer);
    }
}
