/* Reads AMQP 1.0's typed values (part 1 of the specification) without copying or allocating.
 *
 * Reading is shallow: a list, map or array is measured, and its elements are read only when asked for. Any bytes are
 * safe to read. Those that are stored or passed on must first go through `amqp_validate`. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum {
    AMQP_NESTING_MAX = 32,
    /* Every other element takes at least a byte, but an array of nulls could claim billions in ten bytes. */
    AMQP_WIDTHLESS_ELEMENTS_MAX = 65536,
};

enum amqp_type {
    AMQP_NULL,
    AMQP_BOOLEAN,
    AMQP_UBYTE,
    AMQP_USHORT,
    AMQP_UINT,
    AMQP_ULONG,
    AMQP_BYTE,
    AMQP_SHORT,
    AMQP_INT,
    AMQP_LONG,
    AMQP_FLOAT,
    AMQP_DOUBLE,
    AMQP_DECIMAL32,
    AMQP_DECIMAL64,
    AMQP_DECIMAL128,
    AMQP_CHAR,
    AMQP_TIMESTAMP,
    AMQP_UUID,
    AMQP_BINARY,
    AMQP_STRING,
    AMQP_SYMBOL,
    AMQP_LIST,
    AMQP_MAP,
    AMQP_ARRAY,
    AMQP_DESCRIBED,
};

/* Borrows the bytes that it was read from. All zeros is a null, which also stands for "absent". */
struct amqp_value {
    enum amqp_type type;
    uint32_t count; /* of a list's or array's elements, or of a map's keys and values together */
    union {
        bool boolean;
        uint64_t natural; /* ubyte to ulong, char */
        int64_t integer;  /* byte to long, timestamp */
        double real;      /* float, double */
    };
    struct bytes bytes;   /* the content of a binary, string, symbol, uuid or decimal; of a compound, what is inside */
    struct bytes encoded; /* the whole encoding; empty if absent, and for an array's element, which has none alone */
};

/* On malformed input, fails the reader and returns a null. */
struct amqp_value amqp_read(struct reader *reader);

static inline struct amqp_value amqp_decode(struct bytes encoded)
{
    struct reader reader = reader_of(encoded);
    return amqp_read(&reader);
}

/* Steps over one value, faster than reading it. */
void amqp_skip(struct reader *reader);

/* Checks a value that `amqp_read` returned and all that is inside it, in linear time. RB_PROTOCOL. */
enum status amqp_validate(struct amqp_value value, struct error *error);

/* Walks a list, an array, or a map's keys and values in turn. Any other value has no elements.
 *
 *     struct amqp_cursor cursor = amqp_elements(map);
 *     for (struct amqp_value key, value; amqp_next_pair(&cursor, &key, &value);)
 */
struct amqp_cursor {
    struct reader reader;
    uint32_t left;
    uint8_t shared_code; /* an array's one format code, or 0. Its elements' descriptors are passed over. */
};

struct amqp_cursor amqp_elements(struct amqp_value compound);
struct amqp_value amqp_next_shared(struct amqp_cursor *cursor);

/* Past the end, or after malformed input, it returns nulls, which is what a list's omitted fields mean. */
static inline struct amqp_value amqp_next(struct amqp_cursor *cursor)
{
    if (cursor->reader.failed)
        cursor->left = 0;
    if (cursor->left == 0)
        return (struct amqp_value){0};
    cursor->left--;
    return cursor->shared_code != 0 ? amqp_next_shared(cursor) : amqp_read(&cursor->reader);
}

bool amqp_next_pair(struct amqp_cursor *cursor, struct amqp_value *key, struct amqp_value *value);

/* Each returns a null if there is no such thing. A map's key may be a string or a symbol. */
struct amqp_value amqp_list_get(struct amqp_value list, uint32_t index);
struct amqp_value amqp_map_get(struct amqp_value map, const char *key);
struct amqp_value amqp_descriptor(struct amqp_value described);
/* What a described value describes; any other value as it is. */
struct amqp_value amqp_undescribed(struct amqp_value value);

static inline bool amqp_is_text(struct amqp_value value)
{
    return value.type == AMQP_STRING || value.type == AMQP_SYMBOL;
}

static inline bool amqp_is_true(struct amqp_value value)
{
    return value.type == AMQP_BOOLEAN && value.boolean;
}

/* Empty unless it is a string or a symbol. */
static inline struct bytes amqp_text(struct amqp_value value)
{
    return amqp_is_text(value) ? value.bytes : (struct bytes){0};
}

/* Clients disagree on the width and sign of numbers. Takes any integer or timestamp that fits. */
bool amqp_to_integer(struct amqp_value value, int64_t *integer);

/* "ulong", "list" and so on. */
const char *amqp_type_name(enum amqp_type type);
