#include "proto/amqp/message.h"
#include "proto/amqp/writer.h"
#include "tests/support/amqp.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

/* NULL if the bytes are exactly one valid value. */
static const char *fault_in(struct bytes encoded, struct error *error)
{
    struct reader reader = reader_of(encoded);
    struct amqp_value value = amqp_read(&reader);
    if (!reader_finished(&reader))
        return "unreadable";
    return amqp_validate(value, error) == RB_OK ? NULL : error->text;
}

static void every_encoding_of_the_specification_is_read(void **state)
{
    (void)state;
    assert_amqp_equal(LITERAL("\x40\x41\x42\x56\x01\x56\x00"), "null true false true false");
    assert_amqp_equal(LITERAL("\x50\xff\x60\xff\xfe\x43\x52\xff\x70\xff\xff\xff\xff"),
                      "255ub 65534us 0u 255u 4294967295u");
    assert_amqp_equal(LITERAL("\x44\x53\x80\x80\xff\xff\xff\xff\xff\xff\xff\xff"), "0ul 128ul 18446744073709551615ul");
    assert_amqp_equal(LITERAL("\x51\x80\x61\xff\xfe\x54\xff\x71\x80\x00\x00\x00"), "-128b -2s -1 -2147483648");
    assert_amqp_equal(LITERAL("\x55\x7f\x81\x80\0\0\0\0\0\0\0"), "127l -9223372036854775808l");
    assert_amqp_equal(LITERAL("\x72\x3f\xc0\0\0\x82\xc0\x04\0\0\0\0\0\0"), "float(1.5) double(-2.5)");
    assert_amqp_equal(LITERAL("\x83\0\0\x01\x31\x67\xad\xb8\xa1\x73\0\0\x20\xac"), "1311704463521t char:000020ac");
    assert_amqp_equal(LITERAL("\x74wxyz\x84stuvwxyz"), "decimal32:7778797a decimal64:737475767778797a");
    assert_amqp_equal(LITERAL("\x94klmnopqrstuvwxyz\x98klmnopqrstuvwxyz"),
                      "decimal128:6b6c6d6e6f707172737475767778797a uuid:6b6c6d6e6f707172737475767778797a");
    assert_amqp_equal(LITERAL("\xa0\x01x\xa1\x00\xa3\x01z"), "<x> \"\" :z");
    assert_amqp_equal(LITERAL("\xb0\0\0\0\x01x\xb1\0\0\0\x01y\xb3\0\0\0\x01z"), "<x> \"y\" :z");
    assert_amqp_equal(LITERAL("\x45\xc0\x03\x02\x41\x45\xd0\0\0\0\x05\0\0\0\x01\x40"), "[] [true []] [null]");
    assert_amqp_equal(LITERAL("\xc1\x03\x02\x43\x41\xd1\0\0\0\x04\0\0\0\0"), "{0u true} {}");
    assert_amqp_equal(LITERAL("\xe0\x04\x02\x54\x01\xff\xf0\0\0\0\x07\0\0\0\x01\xa3\x01x"), "#[1 -1] #[:x]");
    assert_amqp_equal(LITERAL("\xe0\x02\x02\x41\xe0\x08\x01\x00\x53\x07\xc0\x02\x01\x42"), "#[true true] #[[false]]");
    assert_amqp_equal(LITERAL("\x00\xa3\x01x\x00\x53\x10\x40"), "@:x @0x10 null");
}

static void an_empty_array_needs_no_constructor(void **state)
{
    (void)state;
    assert_amqp_equal(LITERAL("\xe0\x01\x00\xe0\x02\x00\xa3"), "#[] #[]");
}

static void malformed_values_are_refused(void **state)
{
    (void)state;
    const struct bytes cases[] = {
        LITERAL(""),
        LITERAL("\x01"),                                 /* no such code */
        LITERAL("\x70\0\0"),                             /* cut short */
        LITERAL("\xb0\xff\xff\xff\xff"),                 /* a size beyond the input */
        LITERAL("\xc0\x00"),                             /* no room for the count */
        LITERAL("\xc0\x02\x02\x40"),                     /* fewer elements than counted */
        LITERAL("\xc0\x03\x01\x40\x40"),                 /* more */
        LITERAL("\xc0\x03\x01\xa1\x05"),                 /* an element that overruns its list */
        LITERAL("\xc1\x02\x01\x40"),                     /* a key without a value */
        LITERAL("\xe0\x01\x01"),                         /* elements without a constructor */
        LITERAL("\xe0\x03\x01\x01\x40"),                 /* a constructor that is none */
        LITERAL("\xe0\x07\x00\x00\xc0\x02\x01\x01\x40"), /* a bad descriptor inside a constructor */
        LITERAL("\xf0\0\0\0\x05\xff\xff\xff\xff\x40"),   /* four billion nulls */
        LITERAL("\x00\x53\x10"),                         /* a descriptor of nothing */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        if (fault_in(cases[i], &error) == NULL)
            fail_msg("case %zu was accepted", i);
    }
}

static void put_nested_lists(struct buffer *out, size_t depth)
{
    out->size = 0;
    for (size_t level = depth; level > 0; level--) {
        buffer_put_u8(out, 0xd0);
        buffer_put_u32(out, (uint32_t)(9 * level - 4));
        buffer_put_u32(out, 1);
    }
    amqp_put_null(out);
}

static void nesting_is_bounded(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct error error;
    put_nested_lists(&out, AMQP_NESTING_MAX);
    assert_null(fault_in(buffer_bytes(&out), &error));
    put_nested_lists(&out, AMQP_NESTING_MAX + 1);
    assert_contains(fault_in(buffer_bytes(&out), &error), "nested more than 32 deep");
    put_nested_lists(&out, 1000000);
    assert_contains(fault_in(buffer_bytes(&out), &error), "nested more than 32 deep");

    memset(out.data, 0, out.size); /* descriptors of descriptors */
    assert_non_null(fault_in(buffer_bytes(&out), &error));
    buffer_free(&out);
}

static void elements_without_width_are_bounded_in_sum(void **state)
{
    (void)state;
    struct bytes most_nulls = LITERAL("\xf0\0\0\0\x05\0\x01\0\0\x40");
    struct error error;
    assert_null(fault_in(most_nulls, &error));

    struct buffer out = {0};
    size_t list = amqp_begin_list(&out);
    buffer_put(&out, most_nulls);
    buffer_put(&out, most_nulls);
    amqp_end(&out, list);
    assert_contains(fault_in(buffer_bytes(&out), &error), "elements of no width");
    buffer_free(&out);
}

static void lookups_find_fields_and_keys(void **state)
{
    (void)state;
    struct buffer out = {0};
    amqp_spell(&out, "[1 {7 8 :a [\"b\"] \"b\" 5ul}]");
    struct amqp_value list = amqp_decode(buffer_bytes(&out)), map = amqp_list_get(list, 1);
    assert_amqp_equal(amqp_map_get(map, "a").encoded, "[\"b\"]");
    int64_t integer;
    assert_true(amqp_to_integer(amqp_map_get(map, "b"), &integer));
    assert_int_equal(integer, 5);
    assert_int_equal(amqp_map_get(map, "c").type, AMQP_NULL);
    assert_int_equal(amqp_map_get(list, "a").type, AMQP_NULL);
    assert_int_equal(amqp_list_get(list, 2).type, AMQP_NULL);
    assert_false(amqp_to_integer(amqp_decode(LITERAL("\x80\x80\0\0\0\0\0\0\0")), &integer));
    buffer_free(&out);
}

/* Writes a random value, and beside it the text that it must read back as. */
static void put_random(uint64_t *seed, struct buffer *out, struct buffer *text, unsigned depth)
{
    uint64_t number = seeded_next(seed) >> seeded_below(seed, 64);
    size_t count = seeded_below(seed, 5);
    char letters[300];
    struct bytes word = bytes_of(memset(letters, 'a' + (int)count, sizeof letters), number % sizeof letters);
    size_t kind = seeded_below(seed, depth < 4 ? 10 : 6);
    if (kind == 0) {
        amqp_put_uint(out, (uint32_t)number);
        buffer_put_format(text, "%" PRIu32 "u", (uint32_t)number);
    } else if (kind == 1) {
        amqp_put_ulong(out, number);
        buffer_put_format(text, "%" PRIu64 "ul", number);
    } else if (kind == 2) {
        amqp_put_long(out, (int64_t)~number);
        buffer_put_format(text, "%" PRId64 "l", (int64_t)~number);
    } else if (kind == 3) {
        amqp_put_double(out, (double)number / 8);
        buffer_put_format(text, "double(%g)", (double)number / 8);
    } else if (kind == 4) {
        amqp_put_string(out, word);
        buffer_put_format(text, "\"%.*s\"", BYTES_FORMAT(word));
    } else if (kind == 5) {
        size_t array = amqp_begin_array(out, AMQP_SYMBOL, 1);
        amqp_put_array_text(out, word);
        amqp_end(out, array);
        buffer_put_format(text, "#[:%.*s]", BYTES_FORMAT(word));
    } else if (kind == 6) {
        amqp_put_descriptor(out, number);
        buffer_put_format(text, "@0x%" PRIx64 " ", number);
        put_random(seed, out, text, depth + 1);
    } else {
        bool is_map = kind == 7;
        size_t mark = is_map ? amqp_begin_map(out) : amqp_begin_list(out);
        buffer_put_format(text, is_map ? "{" : "[");
        for (size_t i = 0; i < (is_map ? 2 * count : count); i++) {
            buffer_put_format(text, "%s", i > 0 ? " " : "");
            put_random(seed, out, text, depth + 1);
        }
        buffer_put_format(text, is_map ? "}" : "]");
        amqp_end(out, mark);
    }
}

static void whatever_is_written_reads_back(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        struct buffer out = {0}, text = {0};
        put_random(&seed, &out, &text, 0);
        assert_amqp_equal(buffer_bytes(&out), (const char *)text.data);
        struct error error;
        assert_non_null(fault_in(bytes_of(out.data, seeded_below(&seed, out.size)), &error));
        buffer_free(&out);
        buffer_free(&text);
    }
}

static void a_mutated_value_is_refused_or_can_be_walked_whole(void **state)
{
    (void)state;
    uint64_t seed = 2;
    size_t accepted = 0, refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct buffer out = {0}, text = {0};
        put_random(&seed, &out, &text, 1);
        struct bytes mutant = seeded_mutant(&seed, buffer_bytes(&out));
        struct error error;
        if (fault_in(mutant, &error) == NULL) {
            amqp_print(&text, mutant);
            struct reader skipper = reader_of(mutant);
            amqp_skip(&skipper);
            assert_true(reader_finished(&skipper));
            accepted++;
        } else {
            refused++;
        }
        free((void *)mutant.data);
        buffer_free(&out);
        buffer_free(&text);
    }
    assert_true(accepted > 300 && refused > 300);
}

static void sections_are_found_in_any_order(void **state)
{
    (void)state;
    struct buffer out = {0}, body = {0};
    amqp_spell(&out, "@0x73 [\"id\"] @0x75 <a> @:amqp:data:binary <b> @0x78 {} @0x71 {:k 1} @0x70 [true] @0x74 null");
    struct amqp_message message;
    struct error error;
    assert_int_equal(amqp_message_validate(buffer_bytes(&out), &message, &error), RB_OK);
    assert_amqp_equal(message.header.encoded, "[true]");
    assert_amqp_equal(message.delivery_annotations.encoded, "{:k 1}");
    assert_amqp_equal(amqp_list_get(message.properties, PROPERTY_MESSAGE_ID).encoded, "\"id\"");
    assert_int_equal(message.annotations.type, AMQP_NULL);
    assert_int_equal(message.application_properties.type, AMQP_NULL);
    amqp_put_body(&body, &message);
    assert_bytes_equal(buffer_bytes(&body), LITERAL("\x00\x53\x75\xa0\x01\x61\x00\x53\x75\xa0\x01\x62"));
    buffer_free(&out);
    buffer_free(&body);
}

static void a_malformed_message_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "no sections"},
        {"\"bare\"", "not an AMQP message section"},
        {"@0x10 []", "not an AMQP message section"},
        {"@0x70 [] @0x70 []", "more than one header"},
        {"@0x74 []", "application-properties section must be of type map, not list"},
        {"@0x75 \"text\"", "data section must be of type binary"},
        {"@0x77 1 @0x77 2", "body is one amqp-value"},
        {"@0x75 <a> @0x76 []", "body is one amqp-value"},
        {"@0x75 <a> @0x78 {} @0x75 <b>", "body is one amqp-value"},
        {"@0x77", "cut short"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct buffer out = {0};
        amqp_spell(&out, cases[i][0]);
        struct amqp_message message;
        struct error error;
        assert_int_equal(amqp_message_validate(buffer_bytes(&out), &message, &error), RB_PROTOCOL);
        assert_contains(error.text, cases[i][1]);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_encoding_of_the_specification_is_read),
        cmocka_unit_test(an_empty_array_needs_no_constructor),
        cmocka_unit_test(malformed_values_are_refused),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(elements_without_width_are_bounded_in_sum),
        cmocka_unit_test(lookups_find_fields_and_keys),
        cmocka_unit_test(whatever_is_written_reads_back),
        cmocka_unit_test(a_mutated_value_is_refused_or_can_be_walked_whole),
        cmocka_unit_test(sections_are_found_in_any_order),
        cmocka_unit_test(a_malformed_message_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
