#include "base/endpoint.h"
#include "base/subnet.h"
#include "proto/proxy.h"
#include "tests/support/test.h"

#define LITERAL(text) {(const uint8_t *)(text), sizeof(text) - 1}
#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define ONE_IN_V6 "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1"

static void a_header_may_be_cut_anywhere(void **state)
{
    (void)state;
    static const struct {
        struct bytes header;
        const char *client;
    } cases[] = {
        {LITERAL("PROXY TCP4 192.0.2.7 192.0.2.1 4711 443\r\n"), "192.0.2.7:4711"},
        {LITERAL("PROXY TCP6 2001:db8::7 ::1 65535 443\r\n"), "[2001:db8::7]:65535"},
        {LITERAL("PROXY TCP6 ::ffff:192.0.2.7 ::1 1 443\r\n"), "192.0.2.7:1"},
        {LITERAL("PROXY UNKNOWN\r\n"), NULL},
        {LITERAL("PROXY UNKNOWN a b c d e f\r\n"), NULL},
        {LITERAL(V2 "\x21\x11\0\x0c\xc0\0\2\7\xc0\0\2\1\x12\x67\1\xbb"), "192.0.2.7:4711"},
        {LITERAL(V2 "\x21\x11\0\x10\xc0\0\2\7\xc0\0\2\1\x12\x67\1\xbb\4\0\1x"), "192.0.2.7:4711"},
        {LITERAL(V2 "\x21\x21\0\x24" ONE_IN_V6 ONE_IN_V6 "\0\5\1\xbb"), "[::1]:5"},
        {LITERAL(V2 "\x20\0\0\0"), NULL},
        {LITERAL(V2 "\x20\x11\0\x0c\xc0\0\2\7\xc0\0\2\1\x12\x67\1\xbb"), NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct buffer input = {0};
        buffer_put(&input, cases[i].header);
        buffer_put(&input, bytes_of_text("GET /\r\n"));
        struct proxy_header header = {0};
        struct error error;
        for (size_t size = 1; size <= input.size; size++) {
            assert_int_equal(proxy_header_parse(bytes_of(input.data, size), &header, &error), RB_OK);
            assert_int_equal(header.size, size < cases[i].header.size ? 0 : cases[i].header.size);
        }
        struct endpoint client = endpoint_of_address(&header.client);
        if (cases[i].client == NULL)
            assert_int_equal(header.client.ss_family, AF_UNSPEC);
        else
            assert_string_equal(endpoint_format(&client).text, cases[i].client);
        buffer_free(&input);
    }
}

static void a_bad_header_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const struct {
        struct bytes input;
        const char *cause;
    } cases[] = {
        {LITERAL("G"), "no PROXY header"},
        {LITERAL("\x16\3\1"), "no PROXY header"},
        {LITERAL("PROXY TCP4 192.0.2.7 192.0.2.1 4711\r\n"), "two ports"},
        {LITERAL("PROXY TCP4 192.0.2.7 192.0.2.1 1 2 3\r\n"), "two ports"},
        {LITERAL("PROXY TCP4 192.0.2.7 192.0.2.1 65536 2\r\n"), "two ports"},
        {LITERAL("PROXY TCP4 192.0.2.7 192.0.2.1 1 2\0x\r\n"), "two ports"},
        {LITERAL("PROXY TCP4 ::1 ::1 1 2\r\n"), "two ports"},
        {LITERAL("PROXY UDP4 192.0.2.7 192.0.2.1 1 2\r\n"), "two ports"},
        {LITERAL("PROXY " ONE_IN_V6 ONE_IN_V6 ONE_IN_V6 ONE_IN_V6 ONE_IN_V6 ONE_IN_V6 ONE_IN_V6), "does not end"},
        {LITERAL(V2 "\x31\x11\0\x0c"), "unknown version"},
        {LITERAL(V2 "\x21\x11\xff\xff"), "more than"},
        {LITERAL(V2 "\x21\x11\0\4\xc0\0\2\7and what follows"), "too short"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_int_equal(proxy_header_parse(cases[i].input, &(struct proxy_header){0}, &error), RB_PROTOCOL);
        assert_contains(error.text, cases[i].cause);
    }
}

static void a_subnet_holds_its_range_and_no_more(void **state)
{
    (void)state;
    static const struct {
        const char *subnet;
        struct endpoint address;
        bool held;
    } cases[] = {
        {"10.0.0.0/23", {"10.0.1.255", 1}, true}, {"10.0.0.0/23", {"10.0.2.0", 1}, false},
        {"10.0.0.1", {"10.0.0.1", 1}, true},      {"10.0.0.1", {"10.0.0.0", 1}, false},
        {"0.0.0.0/0", {"192.0.2.1", 1}, true},    {"0.0.0.0/0", {"::1", 1}, false},
        {"fd00::/8", {"fdff::1", 1}, true},       {"fd00::/8", {"fc00::1", 1}, false},
    };
    struct subnet subnet;
    struct error error;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct sockaddr_storage address;
        assert_true(endpoint_to_address(&cases[i].address, &address));
        assert_int_equal(subnet_parse(cases[i].subnet, &subnet, &error), RB_OK);
        assert_int_equal(subnets_contain(&(struct subnets){&subnet, 1}, &address), cases[i].held);
    }
    const char *const bad[] = {"", "proxy.example", "10.0.0", "10.0.0.0/", "10.0.0.0/33", "10.0.0.1/24", "::/129"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_int_equal(subnet_parse(bad[i], &subnet, &error), RB_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_may_be_cut_anywhere),
        cmocka_unit_test(a_bad_header_is_refused_with_its_cause),
        cmocka_unit_test(a_subnet_holds_its_range_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
