#include "tests/support/test.h"

static void assert_round_trip(uint64_t value, size_t size)
{
    struct buffer buffer = {0};
    buffer_put_varint(&buffer, value);
    assert_int_equal(buffer.size, size);
    for (size_t kept = 0; kept <= size; kept++) {
        struct reader reader = reader_of(bytes_of(buffer.data, kept));
        assert_int_equal(reader_varint(&reader), kept == size ? value : 0);
        assert_int_equal(reader_finished(&reader), kept == size);
    }
    buffer_free(&buffer);
}

static void a_varint_takes_a_byte_for_seven_bits_and_fails_if_cut(void **state)
{
    (void)state;
    assert_round_trip(0, 1);
    for (size_t bit = 0; bit < 64; bit++) {
        assert_round_trip(UINT64_C(1) << bit, bit / 7 + 1);
        assert_round_trip(UINT64_MAX >> (63 - bit), bit / 7 + 1);
    }
}

static void a_varint_starts_with_its_lowest_bits(void **state)
{
    (void)state;
    struct reader reader = reader_of(bytes_of_text("\x85\x03"));
    assert_int_equal(reader_varint(&reader), 5 + 3 * 128);
}

static void a_varint_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    static const char *const too_wide[] = {"\x81\x80\x80\x80\x80\x80\x80\x80\x80\x02",
                                           "\x81\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"};
    for (size_t i = 0; i < ARRAY_LENGTH(too_wide); i++) {
        struct reader reader = reader_of(bytes_of_text(too_wide[i]));
        assert_int_equal(reader_varint(&reader), 0);
        assert_true(reader.failed);
    }
    struct reader reader = reader_of(bytes_of_text("\xff\xff\xff\xff\x0f\x81\x80\x80\x80\x10"));
    assert_int_equal(reader_varint32(&reader), UINT32_MAX);
    assert_int_equal(reader_varint32(&reader), 0);
    assert_true(reader.failed);
}

static void a_reader_that_has_failed_yields_nothing_more(void **state)
{
    (void)state;
    struct reader reader = reader_of(bytes_of_text("\2ab\4xyz"));
    assert_bytes_equal(reader_sized(&reader), bytes_of_text("ab"));
    assert_int_equal(reader_sized(&reader).size, 0);
    assert_int_equal(reader_u8(&reader), 0);
    assert_false(reader_finished(&reader));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_varint_takes_a_byte_for_seven_bits_and_fails_if_cut),
        cmocka_unit_test(a_varint_starts_with_its_lowest_bits),
        cmocka_unit_test(a_varint_that_does_not_fit_is_refused),
        cmocka_unit_test(a_reader_that_has_failed_yields_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
