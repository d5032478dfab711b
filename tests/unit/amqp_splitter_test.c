#include "proto/amqp/splitter.h"

#include "proto/amqp/message.h"
#include "proto/amqp/writer.h"
#include "tests/support/amqp.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

#define MESSAGE "@0x73 [\"id\"] @0x75 <one> @0x75 <> @0x75 <three> @0x78 {:sum 1}"

static enum status split(struct bytes message, size_t step, struct amqp_splitter *splitter, struct buffer *body)
{
    struct error error;
    *splitter = (struct amqp_splitter){.head_bytes_max = 100};
    for (struct reader rest = reader_of(message); reader_has_more(&rest);)
        if (amqp_splitter_feed(splitter, reader_take(&rest, MIN(step, rest.rest.size)), body, &error) != RB_OK)
            return error.code;
    return amqp_splitter_finish(splitter, &error);
}

static void assert_splits(struct bytes message, const char *head, const char *expected_body)
{
    for (size_t step = 1; step <= message.size; step++) {
        struct amqp_splitter splitter;
        struct buffer body = {0};
        assert_int_equal(split(message, step, &splitter, &body), RB_OK);
        assert_amqp_equal(buffer_bytes(&splitter.head), head);
        assert_amqp_equal(buffer_bytes(&body), expected_body);
        amqp_splitter_free(&splitter);
        buffer_free(&body);
    }
}

static void parts_may_end_anywhere(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {MESSAGE, "@0x73 [\"id\"] @0x78 {:sum 1}", "@0x75 <one> @0x75 <> @0x75 <three>"},
        {"@0x76 [1 2] @0x76 [] @0x74 {}", "@0x74 {}", "@0x76 [1 2] @0x76 []"},
        {"@0x77 @0x99 5l", "@0x70 []", "@0x77 @0x99 5l"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct buffer message = {0};
        amqp_spell(&message, cases[i][0]);
        assert_splits(buffer_bytes(&message), cases[i][1], cases[i][2]);
        buffer_free(&message);
    }
    assert_splits(LITERAL("\0\xa3\x10"
                          "amqp:data:binary\xa0\1x"),
                  "@0x70 []", "@0x75 <x>");
}

static void it_takes_every_mutation_that_is_valid_whole(void **state)
{
    (void)state;
    uint64_t random = 1;
    size_t valid = 0;
    for (size_t i = 0; i < 5000; i++) {
        struct buffer message = {0}, body = {0};
        struct amqp_splitter splitter;
        struct amqp_message whole;
        struct amqp_enclosure enclosure;
        struct error error;
        amqp_spell(&message, MESSAGE);
        size_t at = seeded_next(&random) % message.size;
        message.data[at] = (uint8_t)seeded_next(&random);
        enum status status = split(buffer_bytes(&message), 3, &splitter, &body);
        if (amqp_message_validate(buffer_bytes(&message), &whole, &error) == RB_OK) {
            assert_int_equal(status, RB_OK);
            assert_bytes_equal(buffer_bytes(&body), whole.body);
            valid++;
        }
        if (amqp_find_enclosure(buffer_bytes(&message), 0, &enclosure))
            assert_in_range(enclosure.offset, 0, message.size);
        amqp_splitter_free(&splitter);
        buffer_free(&message);
        buffer_free(&body);
    }
    assert_in_range(valid, 100, 4900);
}

static void an_enclosed_binary_is_found_from_its_start(void **state)
{
    (void)state;
    struct buffer request = {0};
    amqp_spell(&request, "@0x73 [\"id\"]");
    amqp_put_descriptor(&request, AMQP_BODY_VALUE);
    size_t map = amqp_begin_map(&request);
    amqp_spell(&request, ":other <small> :message");
    size_t binary = amqp_begin_binary(&request), offset = request.size;
    memset(buffer_extend(&request, 1000), 'x', 1000);
    amqp_end(&request, binary);
    amqp_end(&request, map);

    struct amqp_enclosure found;
    assert_false(amqp_find_enclosure(bytes_of(request.data, offset - 1), 500, &found));
    assert_false(amqp_find_enclosure(buffer_bytes(&request), 1000, &found));
    assert_true(amqp_find_enclosure(bytes_of(request.data, offset), 500, &found));
    assert_int_equal(found.offset, offset);
    request.size = offset + 2;
    for (size_t i = 0; i < found.depth; i++)
        amqp_resize(&request, found.marks[i], 2 - (int64_t)found.size);
    assert_amqp_equal(buffer_bytes(&request), "@0x73 [\"id\"] @0x77 {:other <small> :message <xx>}");
    buffer_free(&request);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_may_end_anywhere),
        cmocka_unit_test(it_takes_every_mutation_that_is_valid_whole),
        cmocka_unit_test(an_enclosed_binary_is_found_from_its_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
