#include "broker/filter/convert.h"

#include <math.h>
#include <utf8proc.h>

#include "broker/filter/calendar.h"
#include "broker/filter/number.h"
#include "broker/filter/scan.h"
#include "broker/filter/unicode.h"

enum { CONVERSION_UNITS = 256, PARSED_BYTE_UNITS = 8 };

static bool dash_comes_before(size_t guid_byte)
{
    return guid_byte == 4 || guid_byte == 6 || guid_byte == 8 || guid_byte == 10;
}

static void put_hex(struct buffer *out, struct bytes bytes, bool as_guid)
{
    for (size_t i = 0; i < bytes.size; i++) {
        if (as_guid && dash_comes_before(i))
            buffer_put_u8(out, '-');
        buffer_put_u8(out, (uint8_t)"0123456789abcdef"[bytes.data[i] >> 4]);
        buffer_put_u8(out, (uint8_t)"0123456789abcdef"[bytes.data[i] & 0xf]);
    }
}

static void put_text(struct buffer *out, struct value value)
{
    if (value_is_number(value.type)) {
        number_put_text(out, value);
    } else if (value_is_time(value.type)) {
        calendar_put_time(out, (int64_t)value.integer);
        buffer_put_format(out, "%s", value.type == VALUE_DATE_TIME_OFFSET ? " +00:00" : "");
    } else if (value.type == VALUE_TIME_SPAN) {
        calendar_put_duration(out, (int64_t)value.integer);
    } else if (value.type == VALUE_BOOL) {
        buffer_put_format(out, "%s", value.integer ? "True" : "False");
    } else if (value.type == VALUE_CHAR) {
        int32_t character = utf8proc_codepoint_valid((int32_t)value.integer) ? (int32_t)value.integer : 0xfffd;
        uint8_t encoded[4];
        buffer_put(out, bytes_of(encoded, (size_t)utf8proc_encode_char(character, encoded)));
    } else if (value.type == VALUE_GUID) {
        put_hex(out, value.bytes, true);
    } else if (value.type == VALUE_OPAQUE) {
        put_hex(out, amqp_decode(value.bytes).bytes, false);
    } else if (value.type == VALUE_STATE) {
        buffer_put_format(out, "Active");
    }
}

struct bytes convert_to_text(struct arena *arena, struct value value)
{
    if (value.type == VALUE_STRING || value.type == VALUE_URI)
        return value.bytes;
    struct buffer buffer = {0};
    put_text(&buffer, value);
    struct bytes text = arena_copy(arena, buffer_bytes(&buffer));
    buffer_free(&buffer);
    return text;
}

static bool out_of_range(struct work *work, enum value_type type)
{
    const char *name = value_type_facts(type)->name + strlen("System.");
    if (type == VALUE_BYTE || type == VALUE_SBYTE)
        name = type == VALUE_BYTE ? "unsigned byte" : "signed byte";
    return work_fail(work, "Value was either too large or too small for %s %s.", strchr("Iu", name[0]) ? "an" : "a",
                     name);
}

static bool invalid_cast(struct work *work, enum value_type from, enum value_type to)
{
    return work_fail(work, "Invalid cast from '%s' to '%s'.", value_type_facts(from)->name, value_type_facts(to)->name);
}

static bool unrecognized(struct work *work, enum value_type type)
{
    return work_fail(work, "String was not recognized as a valid %s.",
                     value_type_facts(type)->name + strlen("System."));
}

/* With or without dashes; with them, also in braces or parentheses. */
static bool parse_guid(struct bytes text, uint8_t guid[GUID_BYTES])
{
    uint8_t opening = scan_one_of(&text, "{(");
    bool dashed = opening != 0 || text.size > 2 * (size_t)GUID_BYTES;
    for (size_t i = 0; i < GUID_BYTES; i++) {
        if (dashed && dash_comes_before(i) && !scan_one_of(&text, "-"))
            return false;
        guid[i] = 0;
        for (int half = 0; half < 2; half++) {
            uint8_t digit = scan_one_of(&text, "0123456789abcdefABCDEF");
            if (digit == 0)
                return false;
            guid[i] = (uint8_t)(guid[i] << 4 | ((digit & 0xf) + (digit > '9' ? 9 : 0)));
        }
    }
    return (opening == 0 || scan_one_of(&text, opening == '{' ? "}" : ")")) && text.size == 0;
}

static bool parse_number(struct work *work, struct bytes text, enum value_type type, struct value *value)
{
    enum number_result result = number_from_text(text, type, value);
    if (result == NUMBER_MALFORMED)
        return work_fail(work, "Input string was not in a correct format.");
    return result == NUMBER_OK || out_of_range(work, type);
}

static bool from_string(struct work *work, struct value *value, enum value_type type)
{
    struct bytes whole = value->bytes, text = scan_trimmed(whole);
    *value = (struct value){.type = type};
    switch (type) {
    case VALUE_BOOL:
        value->integer = bytes_equal_ignoring_case(text, bytes_of_text("true"));
        return value->integer || bytes_equal_ignoring_case(text, bytes_of_text("false")) || unrecognized(work, type);
    case VALUE_CHAR:
        value->integer = unicode_first(whole);
        return (value->integer >= 0 && unicode_width(whole) == whole.size) ||
               work_fail(work, "String must be exactly one character long.");
    case VALUE_GUID: {
        uint8_t *guid = arena_allocate(&work->arena, GUID_BYTES);
        value->bytes = bytes_of(guid, GUID_BYTES);
        return parse_guid(text, guid) ||
               work_fail(work, "Guid should contain 32 digits with 4 dashes (xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx).");
    }
    case VALUE_DATE_TIME:
    case VALUE_DATE_TIME_OFFSET:
        return calendar_parse_time(text, &value->integer) || unrecognized(work, VALUE_DATE_TIME);
    case VALUE_TIME_SPAN:
        return calendar_parse_duration(text, &value->integer) || unrecognized(work, type);
    default:
        return value_is_number(type) ? parse_number(work, text, type, value) : invalid_cast(work, VALUE_STRING, type);
    }
}

static bool to_integer(struct work *work, struct value *value, enum value_type type)
{
    if (value_is_real(value->type)) {
        if (!(fabs(value->real) < 0x1p100))
            return out_of_range(work, type);
        *value = value_of_integer(type, (wide_int)nearbyint(value->real));
    }
    *value = value_of_integer(type, value->type == VALUE_DECIMAL ? decimal_round(value->decimal) : value->integer);
    return value_type_holds(type, value->integer) || out_of_range(work, type);
}

static bool from_number(struct work *work, struct value *value, enum value_type type)
{
    if (value_is_integer(type))
        return to_integer(work, value, type);
    if (type == VALUE_DECIMAL && value_is_real(value->type))
        return number_from_text(convert_to_text(&work->arena, *value), type, value) == NUMBER_OK ||
               out_of_range(work, type);
    if (type == VALUE_DECIMAL)
        *value = (struct value){.type = type, .decimal = {value->integer, 0}};
    else if (type == VALUE_BOOL)
        *value = value_of_integer(type, number_to_real(*value) != 0);
    else if (value_is_real(type))
        *value = value_of_real(type, number_to_real(*value));
    else
        return invalid_cast(work, value->type, type);
    return true;
}

bool convert(struct work *work, struct value *value, enum value_type type)
{
    if (value->type == type || value_is_absent(*value))
        return true;
    if (!work_spend(work,
                    CONVERSION_UNITS + (value_has_bytes(value->type) ? PARSED_BYTE_UNITS * value->bytes.size : 0)))
        return false;
    if (value->type == VALUE_STRING)
        return from_string(work, value, type);
    if (type == VALUE_STRING)
        *value = value_of_bytes(type, convert_to_text(&work->arena, *value));
    else if (value_is_time(value->type) && value_is_time(type))
        value->type = type;
    else if (value_is_number(value->type) || value->type == VALUE_BOOL)
        return from_number(work, value, type);
    else
        return invalid_cast(work, value->type, type);
    return true;
}
