#include "broker/admin/messages/json_value.h"

#include <math.h>
#include <sodium.h>

#include "base/quantity.h"
#include "broker/admin/rule_value.h"
#include "proto/amqp/format.h"
#include "proto/amqp/writer.h"
#include "proto/atom/schema.h"
#include "proto/utf8.h"
#include "proto/uuid.h"

/* What lies deeper goes as AMQP encodes it, so that the text stays within what `json_parse` takes. */
enum { NESTING_MAX = 3 };

/* JavaScript rounds what is larger. */
#define EXACT_INTEGER_MAX ((INT64_C(1) << 53) - 1)

static const struct integer_form {
    uint8_t format, bytes;
    bool is_signed;
} INTEGERS[AMQP_DESCRIBED + 1] = {
    [AMQP_UBYTE] = {FORMAT_UBYTE, 1, false}, [AMQP_USHORT] = {FORMAT_USHORT, 2, false},
    [AMQP_UINT] = {FORMAT_UINT, 4, false},   [AMQP_ULONG] = {FORMAT_ULONG, 8, false},
    [AMQP_BYTE] = {FORMAT_BYTE, 1, true},    [AMQP_SHORT] = {FORMAT_SHORT, 2, true},
    [AMQP_INT] = {FORMAT_INT, 4, true},      [AMQP_LONG] = {FORMAT_LONG, 8, true},
    [AMQP_CHAR] = {FORMAT_CHAR, 4, false},
};

bool is_plain_text(struct bytes bytes)
{
    return bytes.size == 0 || (memchr(bytes.data, 0, bytes.size) == NULL && utf8_is_valid(bytes));
}

json_object *json_of_base64(struct bytes bytes)
{
    size_t size = sodium_base64_ENCODED_LEN(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    char *text = memory_allocate(size);
    json_object *value = json_object_new_string(sodium_bin2base64(
        text, size, bytes.size > 0 ? bytes.data : (const uint8_t *)"", bytes.size, sodium_base64_VARIANT_ORIGINAL));
    free(text);
    return value;
}

enum status base64_from_json(json_object *given, struct buffer *out, struct error *error)
{
    size_t length = json_bytes(given).size, size = 0;
    if (!json_object_is_type(given, json_type_string) ||
        sodium_base642bin(buffer_reserve(out, length), length, json_object_get_string(given), length, "\r\n", &size,
                          NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return error_set(error, RB_INVALID, "it is not a string in base64");
    out->size += size;
    return RB_OK;
}

static json_object *typed(const char *type, json_object *value)
{
    json_object *described = json_object_new_object();
    json_set_text(described, "type", type);
    json_set(described, "value", value);
    return described;
}

static json_object *typed_text(struct amqp_value value, const char *text)
{
    return typed(amqp_type_name(value.type), json_object_new_string(text));
}

static json_object *nested_to_json(struct amqp_value value, unsigned depth);

static json_object *pairs_to_json(struct amqp_value map, unsigned depth)
{
    json_object *pairs = json_object_new_array();
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value key, value; amqp_next_pair(&cursor, &key, &value);) {
        json_object *pair = json_object_new_array_ext(2);
        json_object_array_add(pair, nested_to_json(key, depth));
        json_object_array_add(pair, nested_to_json(value, depth));
        json_object_array_add(pairs, pair);
    }
    return pairs;
}

static json_object *compound_to_json(struct amqp_value value, unsigned depth)
{
    if (value.type == AMQP_MAP)
        return typed("map", pairs_to_json(value, depth));
    json_object *list = json_object_new_array();
    if (value.type == AMQP_LIST) {
        for (struct amqp_cursor cursor = amqp_elements(value); cursor.left > 0;)
            json_object_array_add(list, nested_to_json(amqp_next(&cursor), depth));
        return list;
    }
    struct reader parts = reader_of(bytes_after(value.encoded, 1));
    json_object_array_add(list, nested_to_json(amqp_read(&parts), depth));
    json_object_array_add(list, nested_to_json(amqp_read(&parts), depth));
    return typed("described", list);
}

static json_object *integer_to_json(struct amqp_value value)
{
    if (value.type == AMQP_LONG && value.integer >= -EXACT_INTEGER_MAX && value.integer <= EXACT_INTEGER_MAX)
        return json_object_new_int64(value.integer);
    char *digits = INTEGERS[value.type].is_signed ? text_format("%" PRId64, value.integer)
                                                  : text_format("%" PRIu64, value.natural);
    json_object *described = typed_text(value, digits);
    free(digits);
    return described;
}

static bool time_has_text(int64_t unix_ms)
{
    int64_t read_ms;
    struct schema_text text = schema_format_time(unix_ms);
    return schema_parse_time(bytes_of_text(text.text), &read_ms) && read_ms == unix_ms;
}

static json_object *nested_to_json(struct amqp_value value, unsigned depth)
{
    enum amqp_type type = value.type;
    if (type == AMQP_NULL)
        return NULL;
    if (type == AMQP_BOOLEAN)
        return json_object_new_boolean(value.boolean);
    if (INTEGERS[type].bytes > 0)
        return integer_to_json(value);
    if ((type == AMQP_FLOAT || type == AMQP_DOUBLE) && !isnan(value.real))
        return typed_text(value, schema_format_double(value.real).text);
    if (type == AMQP_TIMESTAMP && time_has_text(value.integer))
        return typed_text(value, schema_format_time(value.integer).text);
    if (type == AMQP_UUID)
        return typed_text(value, uuid_to_text(value.bytes.data).text);
    if (type == AMQP_BINARY)
        return typed("binary", json_of_base64(value.bytes));
    if (amqp_is_text(value) && is_plain_text(value.bytes))
        return type == AMQP_STRING ? json_of_bytes(value.bytes) : typed("symbol", json_of_bytes(value.bytes));
    if ((type == AMQP_LIST || type == AMQP_MAP || type == AMQP_DESCRIBED) && depth < NESTING_MAX)
        return compound_to_json(value, depth + 1);
    return typed("amqp", json_of_base64(value.encoded));
}

json_object *value_to_json(struct amqp_value value)
{
    return nested_to_json(value, 0);
}

static size_t count_parts(struct amqp_value value, unsigned depth)
{
    size_t count = 1;
    if (value.type == AMQP_DESCRIBED && depth < NESTING_MAX) {
        struct reader parts = reader_of(bytes_after(value.encoded, 1));
        count += count_parts(amqp_read(&parts), depth + 1);
        count += count_parts(amqp_read(&parts), depth + 1);
    } else if ((value.type == AMQP_LIST || value.type == AMQP_MAP) && depth < NESTING_MAX) {
        for (struct amqp_cursor cursor = amqp_elements(value); cursor.left > 0;)
            count += count_parts(amqp_next(&cursor), depth + 1);
    }
    return count;
}

size_t value_count_parts(struct amqp_value value)
{
    return count_parts(value, 0);
}

json_object *map_to_json(struct amqp_value map, enum amqp_type key_type)
{
    json_object *described = json_object_new_object();
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value key, value;
         amqp_next_pair(&cursor, &key, &value) && key.type == key_type && is_plain_text(key.bytes);) {
        char *name = bytes_to_text(key.bytes);
        json_set(described, name, value_to_json(value));
        free(name);
    }
    if ((uint32_t)json_object_object_length(described) == map.count / 2)
        return described;
    json_object_put(described);
    return pairs_to_json(map, 1);
}

static bool put_integer(struct integer_form form, const char *text, struct buffer *out)
{
    bool negative = form.is_signed && text[0] == '-';
    uint64_t magnitude, highest = (UINT64_MAX >> (64 - 8 * form.bytes + form.is_signed)) + negative;
    if (number_parse(text + negative, 0, highest, &magnitude, &(struct error){0}) != RB_OK)
        return false;
    uint8_t bytes[8];
    store_u64(bytes, negative ? 0 - magnitude : magnitude);
    buffer_put_u8(out, form.format);
    buffer_put(out, bytes_of(bytes + sizeof bytes - form.bytes, form.bytes));
    return true;
}

static bool put_float(struct bytes text, struct buffer *out)
{
    double wide;
    uint32_t bits;
    if (!schema_parse_double(text, &wide) || (isfinite(wide) && fabs(wide) > __FLT_MAX__))
        return false;
    float narrow = (float)wide;
    memcpy(&bits, &narrow, sizeof bits);
    buffer_put_u8(out, FORMAT_FLOAT);
    buffer_put_u32(out, bits);
    return true;
}

static enum status put_scalar(const char *name, json_object *given, struct buffer *out, struct error *error)
{
    if (given == NULL || json_object_is_type(given, json_type_object) || json_object_is_type(given, json_type_array))
        return error_set(error, RB_INVALID, "a %s needs a string as its 'value'", name);
    const char *text = json_object_get_string(given);
    struct bytes bytes = json_object_is_type(given, json_type_string) ? json_bytes(given) : bytes_of_text(text);
    enum amqp_type type = AMQP_NULL;
    while (type < AMQP_DESCRIBED && strcmp(amqp_type_name(type), name) != 0)
        type++;
    if (type == AMQP_DESCRIBED && strcmp(name, "dateTime") != 0 && strcmp(name, "duration") != 0)
        return error_set(error, RB_INVALID,
                         "'%s' is not a type, such as string, int, long, double, boolean, uuid, timestamp or binary",
                         name);
    uint8_t uuid[16];
    bool valid = true;
    if (INTEGERS[type].bytes > 0)
        valid = put_integer(INTEGERS[type], text, out);
    else if (type == AMQP_FLOAT)
        valid = put_float(bytes, out);
    else if (type == AMQP_SYMBOL)
        amqp_put_symbol(out, bytes);
    else if (type != AMQP_UUID)
        return rule_value_parse(type == AMQP_TIMESTAMP ? "dateTime" : name, bytes, out, error);
    else if (uuid_of_text(bytes, uuid))
        amqp_put_uuid(out, uuid);
    else
        valid = false;
    return valid ? RB_OK : error_set(error, RB_INVALID, "'%s' is not a valid %s", text, name);
}

static enum status put_elements(json_object *list, struct buffer *out, struct error *error)
{
    for (size_t i = 0; i < json_object_array_length(list); i++)
        if (value_from_json(json_object_array_get_idx(list, i), out, error) != RB_OK)
            return error->code;
    return RB_OK;
}

static enum status put_pair(json_object *pair, struct buffer *out, struct error *error)
{
    if (!json_object_is_type(pair, json_type_array) || json_object_array_length(pair) != 2)
        return error_set(error, RB_INVALID, "a pair is a list of two values");
    return put_elements(pair, out, error);
}

static enum status put_entries(json_object *given, enum amqp_type key_type, struct buffer *out, struct error *error)
{
    json_object_object_foreach (given, name, value) {
        (key_type == AMQP_SYMBOL ? amqp_put_symbol : amqp_put_string)(out, bytes_of_text(name));
        if (value_from_json(value, out, error) != RB_OK)
            return error_wrap(error, "'%s'", name);
    }
    return RB_OK;
}

enum status map_from_json(json_object *given, enum amqp_type key_type, struct buffer *out, struct error *error)
{
    bool has_pairs = json_object_is_type(given, json_type_array);
    if (!has_pairs && !json_object_is_type(given, json_type_object))
        return error_set(error, RB_INVALID, "it must be an object, or a list of pairs");
    size_t map = amqp_begin_map(out);
    if (!has_pairs && put_entries(given, key_type, out, error) != RB_OK)
        return error->code;
    for (size_t i = 0; has_pairs && i < json_object_array_length(given); i++)
        if (put_pair(json_object_array_get_idx(given, i), out, error) != RB_OK)
            return error->code;
    amqp_end(out, map);
    return RB_OK;
}

static enum status put_encoded(json_object *given, struct buffer *out, struct error *error)
{
    size_t start = out->size;
    if (base64_from_json(given, out, error) != RB_OK)
        return error->code;
    struct reader reader = reader_of(bytes_after(buffer_bytes(out), start));
    amqp_read(&reader);
    return reader_finished(&reader) ? RB_OK : error_set(error, RB_INVALID, "it is not one value as AMQP encodes it");
}

static enum status put_binary(json_object *given, struct buffer *out, struct error *error)
{
    size_t binary = amqp_begin_binary(out);
    if (base64_from_json(given, out, error) != RB_OK)
        return error->code;
    amqp_end(out, binary);
    return RB_OK;
}

static enum status put_typed(json_object *given, struct buffer *out, struct error *error)
{
    const char *type = json_member_text(given, "type");
    json_object *value;
    if (json_object_object_length(given) != 2 || type[0] == '\0' || !json_object_object_get_ex(given, "value", &value))
        return error_set(error, RB_INVALID, "an object must have a 'type' and a 'value', and nothing else");
    if (strcmp(type, "map") == 0)
        return map_from_json(value, AMQP_STRING, out, error);
    if (strcmp(type, "binary") == 0)
        return put_binary(value, out, error);
    if (strcmp(type, "amqp") == 0)
        return put_encoded(value, out, error);
    if (strcmp(type, "described") != 0)
        return put_scalar(type, value, out, error);
    buffer_put_u8(out, FORMAT_DESCRIBED);
    return put_pair(value, out, error);
}

static enum status put_list(json_object *given, struct buffer *out, struct error *error)
{
    size_t list = amqp_begin_list(out);
    if (put_elements(given, out, error) != RB_OK)
        return error->code;
    amqp_end(out, list);
    return RB_OK;
}

enum status value_from_json(json_object *given, struct buffer *out, struct error *error)
{
    switch (json_object_get_type(given)) {
    case json_type_null:
        amqp_put_null(out);
        return RB_OK;
    case json_type_boolean:
        amqp_put_boolean(out, json_object_get_boolean(given));
        return RB_OK;
    case json_type_double:
        amqp_put_double(out, json_object_get_double(given));
        return RB_OK;
    case json_type_string:
        amqp_put_string(out, json_bytes(given));
        return RB_OK;
    case json_type_int: /* json-c gives the nearest that it can hold for one that is too large. */
        return json_object_get_int64(given) == INT64_MIN ? error_set(error, RB_INVALID, "the number is too large")
                                                         : put_scalar("long", given, out, error);
    case json_type_array:
        return put_list(given, out, error);
    default:
        return put_typed(given, out, error);
    }
}
