#include "proto/amqp/value.h"

#include "proto/amqp/format.h"

/* A code that is not listed reads as AMQP_NULL, and is told from the real null by `is_known`. */
static const uint8_t TYPE_OF_CODE[256] = {
    [FORMAT_TRUE] = AMQP_BOOLEAN,
    [FORMAT_FALSE] = AMQP_BOOLEAN,
    [FORMAT_BOOLEAN] = AMQP_BOOLEAN,
    [FORMAT_UBYTE] = AMQP_UBYTE,
    [FORMAT_USHORT] = AMQP_USHORT,
    [FORMAT_UINT0] = AMQP_UINT,
    [FORMAT_UINT8] = AMQP_UINT,
    [FORMAT_UINT] = AMQP_UINT,
    [FORMAT_ULONG0] = AMQP_ULONG,
    [FORMAT_ULONG8] = AMQP_ULONG,
    [FORMAT_ULONG] = AMQP_ULONG,
    [FORMAT_BYTE] = AMQP_BYTE,
    [FORMAT_SHORT] = AMQP_SHORT,
    [FORMAT_INT8] = AMQP_INT,
    [FORMAT_INT] = AMQP_INT,
    [FORMAT_LONG8] = AMQP_LONG,
    [FORMAT_LONG] = AMQP_LONG,
    [FORMAT_FLOAT] = AMQP_FLOAT,
    [FORMAT_DOUBLE] = AMQP_DOUBLE,
    [FORMAT_DECIMAL32] = AMQP_DECIMAL32,
    [FORMAT_DECIMAL64] = AMQP_DECIMAL64,
    [FORMAT_DECIMAL128] = AMQP_DECIMAL128,
    [FORMAT_CHAR] = AMQP_CHAR,
    [FORMAT_TIMESTAMP] = AMQP_TIMESTAMP,
    [FORMAT_UUID] = AMQP_UUID,
    [FORMAT_BINARY8] = AMQP_BINARY,
    [FORMAT_BINARY32] = AMQP_BINARY,
    [FORMAT_STRING8] = AMQP_STRING,
    [FORMAT_STRING32] = AMQP_STRING,
    [FORMAT_SYMBOL8] = AMQP_SYMBOL,
    [FORMAT_SYMBOL32] = AMQP_SYMBOL,
    [FORMAT_LIST0] = AMQP_LIST,
    [FORMAT_LIST8] = AMQP_LIST,
    [FORMAT_LIST32] = AMQP_LIST,
    [FORMAT_MAP8] = AMQP_MAP,
    [FORMAT_MAP32] = AMQP_MAP,
    [FORMAT_ARRAY8] = AMQP_ARRAY,
    [FORMAT_ARRAY32] = AMQP_ARRAY,
};

static bool is_known(uint8_t code)
{
    return TYPE_OF_CODE[code] != AMQP_NULL || code == FORMAT_NULL;
}

static bool is_widthless(uint8_t code)
{
    return code >> 4 == 4;
}

static uint32_t read_size(struct reader *reader, uint8_t code)
{
    return (code & 0x10) != 0 ? reader_u32(reader) : reader_u8(reader);
}

/* What follows a format code, less its size field. */
static inline struct bytes take_content(struct reader *reader, uint8_t code)
{
    static const uint8_t widths[] = {[4] = 0, [5] = 1, [6] = 2, [7] = 4, [8] = 8, [9] = 16};
    if (!is_known(code)) {
        reader_fail(reader);
        return (struct bytes){0};
    }
    return reader_take(reader, code < FORMAT_BINARY8 ? widths[code >> 4] : read_size(reader, code));
}

/* Works on a copy of the reader, which can then live in registers. */
__attribute__((always_inline)) static inline struct reader skipped(struct reader reader)
{
    /* A described value is two values, either of which may be described in turn. */
    for (size_t owed = 1, descriptors = 0; owed > 0 && !reader.failed;) {
        uint8_t code = reader_u8(&reader);
        if (code != FORMAT_DESCRIBED) {
            take_content(&reader, code);
            owed--;
        } else if (++descriptors <= AMQP_NESTING_MAX) {
            owed++;
        } else {
            reader_fail(&reader);
        }
    }
    return reader;
}

void amqp_skip(struct reader *reader)
{
    *reader = skipped(*reader);
}

static uint64_t load_natural(struct bytes content)
{
    switch (content.size) {
    case 1:
        return content.data[0];
    case 2:
        return load_u16(content.data);
    case 4:
        return load_u32(content.data);
    case 8:
        return load_u64(content.data);
    default:
        return 0;
    }
}

static int64_t load_integer(struct bytes content)
{
    uint64_t sign = content.size > 0 ? UINT64_C(1) << (8 * content.size - 1) : 0;
    return (int64_t)((load_natural(content) ^ sign) - sign);
}

static double load_real(struct bytes content)
{
    union {
        uint32_t bits;
        float real;
    } narrow = {(uint32_t)load_natural(content)};
    union {
        uint64_t bits;
        double real;
    } wide = {load_natural(content)};
    return content.size == sizeof narrow ? narrow.real : wide.real;
}

static inline bool open_compound(struct amqp_value *value, uint8_t code)
{
    if (code == FORMAT_LIST0)
        return true;
    struct reader inside = reader_of(value->bytes);
    value->count = read_size(&inside, code);
    value->bytes = inside.rest;
    size_t count_max =
        value->type == AMQP_ARRAY ? MAX(inside.rest.size, AMQP_WIDTHLESS_ELEMENTS_MAX) : inside.rest.size;
    return !inside.failed && value->count <= count_max && (value->type != AMQP_MAP || value->count % 2 == 0);
}

__attribute__((always_inline)) static inline struct amqp_value read_content(struct reader *reader, uint8_t code)
{
    struct amqp_value value = {.type = TYPE_OF_CODE[code], .bytes = take_content(reader, code)};
    switch (value.type) {
    case AMQP_BOOLEAN:
        value.boolean = code == FORMAT_TRUE || load_natural(value.bytes) != 0;
        break;
    case AMQP_UBYTE:
    case AMQP_USHORT:
    case AMQP_UINT:
    case AMQP_ULONG:
    case AMQP_CHAR:
        value.natural = load_natural(value.bytes);
        break;
    case AMQP_BYTE:
    case AMQP_SHORT:
    case AMQP_INT:
    case AMQP_LONG:
    case AMQP_TIMESTAMP:
        value.integer = load_integer(value.bytes);
        break;
    case AMQP_FLOAT:
    case AMQP_DOUBLE:
        value.real = load_real(value.bytes);
        break;
    case AMQP_LIST:
    case AMQP_MAP:
    case AMQP_ARRAY:
        if (!open_compound(&value, code))
            reader_fail(reader);
        break;
    default:
        break;
    }
    return reader->failed ? (struct amqp_value){0} : value;
}

struct amqp_value amqp_read(struct reader *reader)
{
    struct reader start = *reader, after = start;
    struct amqp_value value = {.type = AMQP_DESCRIBED};
    if (start.rest.size > 0 && start.rest.data[0] == FORMAT_DESCRIBED) {
        after = skipped(start);
        value.bytes = bytes_of(start.rest.data + 1, start.rest.size - after.rest.size - 1);
    } else {
        value = read_content(&after, reader_u8(&after));
    }
    *reader = after;
    if (after.failed)
        return (struct amqp_value){0};
    return (struct amqp_value){value.type,
                               value.count,
                               {.natural = value.natural},
                               value.bytes,
                               bytes_of(start.rest.data, start.rest.size - after.rest.size)};
}

static bool starts_with_descriptor(const struct reader *reader)
{
    return reader_has_more(reader) && reader->rest.data[0] == FORMAT_DESCRIBED;
}

struct amqp_cursor amqp_elements(struct amqp_value compound)
{
    if (compound.type != AMQP_LIST && compound.type != AMQP_MAP && compound.type != AMQP_ARRAY)
        return (struct amqp_cursor){0};
    struct amqp_cursor cursor = {.reader = reader_of(compound.bytes), .left = compound.count};
    /* The Python SDK writes an empty array without a constructor. */
    if (compound.type != AMQP_ARRAY || (compound.count == 0 && compound.bytes.size == 0))
        return cursor;
    while (starts_with_descriptor(&cursor.reader)) {
        reader_u8(&cursor.reader);
        amqp_skip(&cursor.reader);
    }
    cursor.shared_code = reader_u8(&cursor.reader);
    if (!is_known(cursor.shared_code))
        reader_fail(&cursor.reader);
    return cursor;
}

struct amqp_value amqp_next_shared(struct amqp_cursor *cursor)
{
    return read_content(&cursor->reader, cursor->shared_code);
}

bool amqp_next_pair(struct amqp_cursor *cursor, struct amqp_value *key, struct amqp_value *value)
{
    if (cursor->left < 2)
        return false;
    *key = amqp_next(cursor);
    *value = amqp_next(cursor);
    return !cursor->reader.failed;
}

struct validation {
    size_t widthless_elements;
    struct error *error;
};

static enum status validate(struct validation *validation, struct amqp_value value, unsigned depth);

static enum status malformed(struct validation *validation, enum amqp_type type)
{
    return error_set(validation->error, RB_PROTOCOL, "an AMQP %s does not hold what its size, count and types claim",
                     amqp_type_name(type));
}

static enum status validate_array_descriptors(struct validation *validation, struct amqp_value array, unsigned depth)
{
    for (struct reader reader = reader_of(array.bytes); starts_with_descriptor(&reader);) {
        reader_u8(&reader);
        if (validate(validation, amqp_read(&reader), ++depth) != RB_OK)
            return RB_PROTOCOL;
        if (reader.failed)
            return malformed(validation, AMQP_ARRAY);
    }
    return RB_OK;
}

/* False, having read nothing, if the next value has others inside it. */
static bool skip_scalar(struct reader *reader)
{
    if (!reader_has_more(reader) || starts_with_descriptor(reader) || TYPE_OF_CODE[reader->rest.data[0]] >= AMQP_LIST)
        return false;
    take_content(reader, reader_u8(reader));
    return true;
}

static struct amqp_cursor parts_of(struct amqp_value value)
{
    if (value.type == AMQP_DESCRIBED)
        return (struct amqp_cursor){.reader = reader_of(value.bytes), .left = 2};
    return amqp_elements(value);
}

static enum status validate(struct validation *validation, struct amqp_value value, unsigned depth)
{
    if (depth > AMQP_NESTING_MAX)
        return error_set(validation->error, RB_PROTOCOL, "AMQP values are nested more than %d deep", AMQP_NESTING_MAX);
    if (value.type < AMQP_LIST)
        return RB_OK;
    if (value.type == AMQP_ARRAY && validate_array_descriptors(validation, value, depth) != RB_OK)
        return RB_PROTOCOL;

    struct amqp_cursor cursor = parts_of(value);
    if (is_widthless(cursor.shared_code)) {
        validation->widthless_elements += cursor.left;
        if (validation->widthless_elements > AMQP_WIDTHLESS_ELEMENTS_MAX)
            return error_set(validation->error, RB_PROTOCOL, "AMQP arrays hold more than %d elements of no width",
                             AMQP_WIDTHLESS_ELEMENTS_MAX);
        cursor.left = 0;
    }
    while (cursor.left > 0 && !cursor.reader.failed) {
        if (cursor.shared_code == 0 && depth < AMQP_NESTING_MAX && skip_scalar(&cursor.reader))
            cursor.left--;
        else if (validate(validation, amqp_next(&cursor), depth + 1) != RB_OK)
            return RB_PROTOCOL;
    }
    return reader_finished(&cursor.reader) ? RB_OK : malformed(validation, value.type);
}

enum status amqp_validate(struct amqp_value value, struct error *error)
{
    return validate(&(struct validation){.error = error}, value, 0);
}

struct amqp_value amqp_list_get(struct amqp_value list, uint32_t index)
{
    if (list.type != AMQP_LIST || index >= list.count)
        return (struct amqp_value){0};
    struct reader reader = reader_of(list.bytes);
    for (uint32_t i = 0; i < index; i++)
        amqp_skip(&reader);
    return amqp_read(&reader);
}

struct amqp_value amqp_map_get(struct amqp_value map, const char *key)
{
    if (map.type != AMQP_MAP)
        return (struct amqp_value){0};
    struct bytes wanted = bytes_of_text(key);
    struct reader reader = reader_of(map.bytes);
    for (uint32_t i = 0; i < map.count; i += 2) {
        struct amqp_value found = amqp_read(&reader);
        if (amqp_is_text(found) && bytes_equal(found.bytes, wanted))
            return amqp_read(&reader);
        amqp_skip(&reader);
    }
    return (struct amqp_value){0};
}

struct amqp_value amqp_descriptor(struct amqp_value described)
{
    return described.type == AMQP_DESCRIBED ? amqp_decode(described.bytes) : (struct amqp_value){0};
}

struct amqp_value amqp_undescribed(struct amqp_value value)
{
    if (value.type != AMQP_DESCRIBED)
        return value;
    struct reader reader = skipped(reader_of(value.bytes));
    return amqp_read(&reader);
}

bool amqp_to_integer(struct amqp_value value, int64_t *integer)
{
    bool is_natural = value.type >= AMQP_UBYTE && value.type <= AMQP_ULONG;
    bool is_integer = (value.type >= AMQP_BYTE && value.type <= AMQP_LONG) || value.type == AMQP_TIMESTAMP;
    if (!is_integer && !(is_natural && value.natural <= INT64_MAX))
        return false;
    *integer = value.integer;
    return true;
}

const char *amqp_type_name(enum amqp_type type)
{
    static const char *const names[] = {
        "null",   "boolean",   "ubyte",     "ushort",    "uint",
        "ulong",  "byte",      "short",     "int",       "long",
        "float",  "double",    "decimal32", "decimal64", "decimal128",
        "char",   "timestamp", "uuid",      "binary",    "string",
        "symbol", "list",      "map",       "array",     "described value",
    };
    _Static_assert(ARRAY_LENGTH(names) == AMQP_DESCRIBED + 1, "one name for each type, in their order");
    return names[type];
}
