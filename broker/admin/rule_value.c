#include "broker/admin/rule_value.h"

#include "broker/filter/rule.h"
#include "proto/amqp/format.h"
#include "proto/amqp/writer.h"
#include "proto/atom/schema.h"
#include "proto/uuid.h"

static bool put_string(struct bytes text, struct buffer *out)
{
    amqp_put_string(out, text);
    return true;
}

static bool put_long(struct bytes text, struct buffer *out)
{
    int64_t value;
    if (!schema_parse_integer(text, &value))
        return false;
    amqp_put_long(out, value);
    return true;
}

static bool put_int(struct bytes text, struct buffer *out)
{
    /* The Python SDK calls every negative number an int. */
    int64_t value;
    if (!schema_parse_integer(text, &value) || value < INT32_MIN || value > INT32_MAX)
        return put_long(text, out);
    amqp_put_int(out, (int32_t)value);
    return true;
}

static bool put_double(struct bytes text, struct buffer *out)
{
    double value;
    if (!schema_parse_double(text, &value))
        return false;
    amqp_put_double(out, value);
    return true;
}

static bool put_boolean(struct bytes text, struct buffer *out)
{
    bool value;
    if (!schema_parse_boolean(text, &value))
        return false;
    amqp_put_boolean(out, value);
    return true;
}

static bool put_time(struct bytes text, struct buffer *out)
{
    int64_t unix_ms;
    if (!schema_parse_time(text, &unix_ms))
        return false;
    amqp_put_timestamp(out, unix_ms);
    return true;
}

static bool put_duration(struct bytes text, struct buffer *out)
{
    int64_t ticks;
    if (!schema_parse_duration(text, &ticks))
        return false;
    buffer_put_u8(out, FORMAT_DESCRIBED);
    amqp_put_symbol(out, bytes_of_text(RULE_DURATION_DESCRIPTOR));
    amqp_put_long(out, ticks);
    return true;
}

enum status rule_value_parse(const char *type, struct bytes text, struct buffer *encoded, struct error *error)
{
    static const struct {
        const char *name;
        bool (*put)(struct bytes text, struct buffer *out);
    } types[] = {{"string", put_string},   {"int", put_int},       {"long", put_long},        {"double", put_double},
                 {"boolean", put_boolean}, {"dateTime", put_time}, {"duration", put_duration}};

    for (size_t i = 0; i < ARRAY_LENGTH(types); i++)
        if (strcmp(types[i].name, type) == 0)
            return types[i].put(text, encoded)
                       ? RB_OK
                       : error_set(error, RB_INVALID, "'%.*s' is not a valid %s", BYTES_FORMAT(text), type);
    return error_set(error, RB_INVALID,
                     "'%s' is not a type: there are string, int, long, double, boolean, dateTime and duration", type);
}

static const char *typed(const char *type, const char *formatted, struct buffer *text)
{
    buffer_put(text, bytes_of_text(formatted));
    return type;
}

static void put_hexadecimal(struct amqp_value value, struct buffer *text)
{
    struct bytes bytes = value.type == AMQP_BINARY ? value.bytes : value.encoded;
    for (size_t i = 0; i < bytes.size; i++)
        buffer_put_format(text, "%02x", bytes.data[i]);
}

const char *rule_value_format(struct amqp_value value, struct buffer *text)
{
    bool is_duration = bytes_equal_text(amqp_text(amqp_descriptor(value)), RULE_DURATION_DESCRIPTOR);
    value = amqp_undescribed(value);
    int64_t integer;
    if (amqp_to_integer(value, &integer)) {
        if (is_duration)
            return typed("duration", schema_format_duration(integer).text, text);
        if (value.type == AMQP_TIMESTAMP)
            return typed("dateTime", schema_format_time(integer).text, text);
        buffer_put_format(text, "%" PRId64, integer);
        return value.type == AMQP_LONG || integer < INT32_MIN || integer > INT32_MAX ? "long" : "int";
    }
    if (value.type == AMQP_ULONG || value.type == AMQP_FLOAT || value.type == AMQP_DOUBLE)
        return typed("double", schema_format_double(value.type == AMQP_ULONG ? (double)value.natural : value.real).text,
                     text);
    if (value.type == AMQP_BOOLEAN)
        return typed("boolean", value.boolean ? "true" : "false", text);
    if (value.type == AMQP_UUID)
        return typed("string", uuid_to_text(value.bytes.data).text, text);
    if (amqp_is_text(value))
        buffer_put(text, value.bytes);
    else if (value.type != AMQP_NULL)
        put_hexadecimal(value, text);
    return "string";
}
