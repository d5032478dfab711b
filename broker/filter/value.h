/* The values of filters and actions. They have .NET's types, since those decide what Azure does with them. */
#pragma once

#include "broker/filter/decimal.h"
#include "proto/amqp/value.h"

/* Times and durations count ticks of 100 ns; times from the start of the year 1. */
#define TICKS_PER_MS INT64_C(10000)
#define TICKS_PER_SECOND (1000 * TICKS_PER_MS)
#define TICKS_PER_DAY (86400 * TICKS_PER_SECOND)
#define TICKS_AT_UNIX_EPOCH (719162 * TICKS_PER_DAY)

enum { GUID_BYTES = 16 };

enum value_type {
    VALUE_UNKNOWN, /* a missing property, and whatever follows from one */
    VALUE_NULL,
    VALUE_BOOL,
    VALUE_CHAR,
    VALUE_SBYTE, /* the numbers, in the order in which they promote */
    VALUE_BYTE,
    VALUE_SHORT,
    VALUE_USHORT,
    VALUE_INT,
    VALUE_UINT,
    VALUE_LONG,
    VALUE_ULONG,
    VALUE_FLOAT,
    VALUE_DOUBLE,
    VALUE_DECIMAL,
    VALUE_STRING,
    VALUE_GUID,
    VALUE_DATE_TIME,
    VALUE_DATE_TIME_OFFSET,
    VALUE_TIME_SPAN,
    VALUE_URI,
    VALUE_STATE,
    VALUE_OPAQUE, /* a binary, list or the like, which can only be copied */
};

/* Borrows its bytes. */
struct value {
    enum value_type type;
    union {
        wide_int integer; /* also a bool, a char, a state, and ticks */
        double real;      /* a float too */
        struct decimal decimal;
        struct bytes bytes; /* a string's or URI's text, a GUID in AMQP's order, the encoding of what is opaque */
    };
};

struct value_type_facts {
    const char *keyword; /* as C# says it */
    const char *name;    /* as the runtime says it */
    int64_t min;         /* the range of `integer` */
    uint64_t max;
};

const struct value_type_facts *value_type_facts(enum value_type type);

static inline bool value_type_holds(enum value_type type, wide_int integer)
{
    return integer >= value_type_facts(type)->min && integer <= value_type_facts(type)->max;
}

static inline bool value_is_integer(enum value_type type)
{
    return type >= VALUE_SBYTE && type <= VALUE_ULONG;
}

static inline bool value_is_real(enum value_type type)
{
    return type == VALUE_FLOAT || type == VALUE_DOUBLE;
}

static inline bool value_is_number(enum value_type type)
{
    return type >= VALUE_SBYTE && type <= VALUE_DECIMAL;
}

static inline bool value_is_time(enum value_type type)
{
    return type == VALUE_DATE_TIME || type == VALUE_DATE_TIME_OFFSET;
}

static inline bool value_has_bytes(enum value_type type)
{
    return type == VALUE_STRING || type == VALUE_GUID || type == VALUE_URI || type == VALUE_OPAQUE;
}

static inline bool value_is_absent(struct value value)
{
    return value.type == VALUE_UNKNOWN || value.type == VALUE_NULL;
}

static inline struct value value_of_integer(enum value_type type, wide_int integer)
{
    return (struct value){.type = type, .integer = integer};
}

static inline struct value value_of_real(enum value_type type, double real)
{
    return (struct value){.type = type, .real = type == VALUE_FLOAT ? (float)real : real};
}

static inline struct value value_of_bytes(enum value_type type, struct bytes bytes)
{
    return (struct value){.type = type, .bytes = bytes};
}

/* The nearest that the type holds. */
struct value value_clamped(enum value_type type, wide_int integer);
struct value value_of_unix_ms(wide_int unix_ms);
int64_t value_to_unix_ms(struct value time);

struct value value_of_amqp(struct amqp_value amqp);
/* An unknown is written as a null. */
void value_put_amqp(struct buffer *out, struct value value);
