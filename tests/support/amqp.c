#include "tests/support/amqp.h"

#include "proto/amqp/writer.h"
#include "tests/support/test.h"

static struct bytes take_until(const char **text, const char *ends)
{
    struct bytes taken = bytes_of(*text, strcspn(*text, ends));
    *text += taken.size;
    return taken;
}

static void spell_word(struct buffer *out, const char **text)
{
    char *suffix_start;
    long long number = strtoll(*text, &suffix_start, 0);
    *text = suffix_start;
    struct bytes suffix = take_until(text, " ]}");
    if (bytes_equal_text(suffix, "null"))
        amqp_put_null(out);
    else if (bytes_equal_text(suffix, "true") || bytes_equal_text(suffix, "false"))
        amqp_put_boolean(out, suffix.data[0] == 't');
    else if (bytes_equal_text(suffix, "u"))
        amqp_put_uint(out, (uint32_t)number);
    else if (bytes_equal_text(suffix, "ub"))
        amqp_put_ubyte(out, (uint8_t)number);
    else if (bytes_equal_text(suffix, "us"))
        amqp_put_ushort(out, (uint16_t)number);
    else if (bytes_equal_text(suffix, "ul"))
        amqp_put_ulong(out, (uint64_t)number);
    else if (bytes_equal_text(suffix, "l"))
        amqp_put_long(out, number);
    else if (bytes_equal_text(suffix, "t"))
        amqp_put_timestamp(out, number);
    else if (suffix.size == 0)
        amqp_put_int(out, (int32_t)number);
    else
        fatal("cannot spell '%.*s'", BYTES_FORMAT(suffix));
}

void amqp_spell(struct buffer *out, const char *text)
{
    size_t marks[2 * AMQP_NESTING_MAX], depth = 0;
    while (*text != '\0') {
        char first = *text++;
        if (first == '[' || first == '{') {
            CHECK(depth < ARRAY_LENGTH(marks));
            marks[depth++] = first == '[' ? amqp_begin_list(out) : amqp_begin_map(out);
        } else if (first == ']' || first == '}') {
            CHECK(depth > 0);
            amqp_end(out, marks[--depth]);
        } else if (first == '"' || first == '<') {
            (first == '"' ? amqp_put_string : amqp_put_binary)(out, take_until(&text, first == '"' ? "\"" : ">"));
            text++;
        } else if (first == ':') {
            amqp_put_symbol(out, take_until(&text, " ]}"));
        } else if (first == '@' && *text == ':') {
            buffer_put_u8(out, 0);
        } else if (first == '@') {
            char *end;
            amqp_put_descriptor(out, strtoull(text, &end, 0));
            text = end;
        } else if (first != ' ') {
            text--;
            spell_word(out, &text);
        }
    }
}

static void print_value(struct buffer *text, struct amqp_value value);

static void print_elements(struct buffer *text, const char *open, struct amqp_value compound, const char *close)
{
    buffer_put_format(text, "%s", open);
    for (struct amqp_cursor cursor = amqp_elements(compound); cursor.left > 0;) {
        print_value(text, amqp_next(&cursor));
        buffer_put_format(text, "%s", cursor.left > 0 ? " " : "");
    }
    buffer_put_format(text, "%s", close);
}

static void print_described(struct buffer *text, struct amqp_value value)
{
    struct amqp_value descriptor = amqp_descriptor(value);
    buffer_put_format(text, "@");
    if (descriptor.type == AMQP_ULONG)
        buffer_put_format(text, "0x%" PRIx64, descriptor.natural);
    else
        print_value(text, descriptor);
    buffer_put_format(text, " ");
    print_value(text, amqp_undescribed(value));
}

static void print_scalar(struct buffer *text, struct amqp_value value)
{
    static const char *const suffixes[AMQP_DESCRIBED] = {
        [AMQP_UBYTE] = "ub", [AMQP_USHORT] = "us", [AMQP_UINT] = "u", [AMQP_ULONG] = "ul",    [AMQP_BYTE] = "b",
        [AMQP_SHORT] = "s",  [AMQP_INT] = "",      [AMQP_LONG] = "l", [AMQP_TIMESTAMP] = "t",
    };
    if (value.type >= AMQP_UBYTE && value.type <= AMQP_ULONG) {
        buffer_put_format(text, "%" PRIu64 "%s", value.natural, suffixes[value.type]);
    } else if (suffixes[value.type] != NULL) {
        buffer_put_format(text, "%" PRId64 "%s", value.integer, suffixes[value.type]);
    } else if (value.type == AMQP_FLOAT || value.type == AMQP_DOUBLE) {
        buffer_put_format(text, "%s(%g)", amqp_type_name(value.type), value.real);
    } else {
        buffer_put_format(text, "%s", amqp_type_name(value.type));
        for (size_t i = 0; i < value.bytes.size; i++)
            buffer_put_format(text, "%s%02x", i == 0 ? ":" : "", value.bytes.data[i]);
    }
}

static void print_value(struct buffer *text, struct amqp_value value)
{
    if (value.type == AMQP_BOOLEAN)
        buffer_put_format(text, "%s", value.boolean ? "true" : "false");
    else if (value.type == AMQP_STRING)
        buffer_put_format(text, "\"%.*s\"", BYTES_FORMAT(value.bytes));
    else if (value.type == AMQP_SYMBOL)
        buffer_put_format(text, ":%.*s", BYTES_FORMAT(value.bytes));
    else if (value.type == AMQP_BINARY)
        buffer_put_format(text, "<%.*s>", BYTES_FORMAT(value.bytes));
    else if (value.type == AMQP_LIST || value.type == AMQP_ARRAY)
        print_elements(text, value.type == AMQP_LIST ? "[" : "#[", value, "]");
    else if (value.type == AMQP_MAP)
        print_elements(text, "{", value, "}");
    else if (value.type == AMQP_DESCRIBED)
        print_described(text, value);
    else
        print_scalar(text, value);
}

void amqp_print(struct buffer *text, struct bytes encoded)
{
    buffer_put_format(text, "%s", "");
    for (struct reader reader = reader_of(encoded); reader_has_more(&reader);) {
        struct amqp_value value = amqp_read(&reader);
        struct error error;
        assert_false(reader.failed);
        assert_int_equal(amqp_validate(value, &error), RB_OK);
        print_value(text, value);
        buffer_put_format(text, "%s", reader_has_more(&reader) ? " " : "");
    }
}

void assert_amqp_equal(struct bytes encoded, const char *expected)
{
    struct buffer text = {0};
    amqp_print(&text, encoded);
    assert_string_equal((const char *)text.data, expected);
    buffer_free(&text);
}
