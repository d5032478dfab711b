#include "proto/http/authority.h"
#include "proto/http/request.h"
#include "proto/http/response.h"
#include "tests/support/test.h"

enum { BODY_BYTES_MAX = 10 };

/* Feeds the text in pieces, and tells what came of it. The caller frees the story. */
static char *tell(const char *text, size_t piece)
{
    struct http_parser parser;
    http_parser_init(&parser, BODY_BYTES_MAX);
    const struct http_request *request = &parser.request;
    struct buffer story = {0};
    for (struct bytes rest = bytes_of_text(text); rest.size > 0 && parser.refusal.status == 0;) {
        size_t offered = MIN(piece, rest.size);
        struct bytes input = bytes_of(rest.data, offered);
        enum http_progress progress = http_parser_feed(&parser, &input);
        rest = bytes_after(rest, offered - input.size);
        if (progress == HTTP_EXPECTS_CONTINUE)
            buffer_put_format(&story, "continue;");
        if (progress == HTTP_REFUSED)
            buffer_put_format(&story, "%u;", parser.refusal.status);
        if (progress != HTTP_COMPLETE)
            continue;
        buffer_put_format(&story, "%s %.*s ?%.*s x=%.*s [%.*s]%s;", request->method, BYTES_FORMAT(request->path),
                          BYTES_FORMAT(request->query), BYTES_FORMAT(http_request_header(request, "X")),
                          BYTES_FORMAT(request->body), request->keep_alive ? "" : " close");
        http_parser_reset(&parser);
    }
    http_parser_free(&parser);
    buffer_put_u8(&story, '\0');
    return (char *)story.data;
}

static void assert_story(const char *text, const char *expected)
{
    static const size_t pieces[] = {1, 2, 3, 7, 19, SIZE_MAX};
    for (size_t i = 0; i < ARRAY_LENGTH(pieces); i++) {
        char *story = tell(text, pieces[i]);
        assert_string_equal(story, expected);
        free(story);
    }
}

static void requests_read_the_same_wherever_they_are_cut(void **state)
{
    (void)state;
    assert_story("GET /$health HTTP/1.1\r\n\r\n", "GET /$health ? x= [];");
    assert_story("GET /a%20b?c=d?e HTTP/1.1\r\nEmpty:\r\nx:  one two \t\r\nX: second\r\n\r\n",
                 "GET /a%20b ?c=d?e x=one two [];");
    assert_story("PUT /a HTTP/1.1\r\nContent-Length: 10\r\n\r\n0123456789DELETE /b HTTP/1.1\r\nX: 1\r\n\r\n",
                 "PUT /a ? x= [0123456789];DELETE /b ? x=1 [];");
    assert_story("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\nX: trailer\r\n\r\n",
                 "POST / ? x= [abc];");
    assert_story("GET / HTTP/1.1\r\nConnection: close\r\n\r\n", "GET / ? x= [] close;");
    assert_story("GET / HTTP/1.0\r\n\r\n", "GET / ? x= [] close;");
    assert_story("GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n", "GET / ? x= [] close;");
    assert_story("PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\na", "");
}

static void a_client_that_waits_is_told_to_continue_unless_its_body_is_too_large(void **state)
{
    (void)state;
    assert_story("PUT / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 2\r\n\r\na", "continue;");
    assert_story("PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 11\r\n\r\n", "413;");
}

static void ambiguous_and_broken_requests_are_refused(void **state)
{
    (void)state;
    assert_story("hello\r\n", "400;");
    assert_story("GET / HTTP/2.0\r\n\r\n", "505;");
    assert_story("GET / HTTP/1.1\r\nX: folded\r\n over\r\n\r\n", "400;");
    assert_story("GET / HTTP/1.1\r\nX : space\r\n\r\n", "400;");
    assert_story("PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400;");
    assert_story("PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "400;");
    assert_story("PUT / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400;");
    assert_story("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n012345\r\n5\r\n01234\r\n0\r\n\r\n", "413;");
}

static void the_head_may_reach_its_limit_but_not_pass_it(void **state)
{
    (void)state;
    int room = HTTP_HEAD_BYTES_MAX - (int)strlen("GET / HTTP/1.1\r\nY: \r\n\r\n");
    for (int extra = 0; extra <= 1; extra++) {
        char *text = text_format("GET / HTTP/1.1\r\nY: %0*d\r\n\r\n", room + extra, 0);
        assert_story(text, extra == 0 ? "GET / ? x= [];" : "431;");
        free(text);
    }
}

static void percent_escapes_need_two_digits(void **state)
{
    (void)state;
    struct buffer decoded = {0};
    assert_true(http_percent_decode(bytes_of_text("a%2Fb%2f+%25%00"), &decoded));
    assert_bytes_equal(buffer_bytes(&decoded), bytes_of("a/b/+%\0", 7));
    assert_false(http_percent_decode(bytes_of_text("%"), &decoded));
    assert_false(http_percent_decode(bytes_of_text("%4"), &decoded));
    assert_false(http_percent_decode(bytes_of_text("%g0"), &decoded));
    buffer_free(&decoded);
}

static void an_answer_to_head_has_the_length_but_no_body(void **state)
{
    (void)state;
    struct buffer output = {0};
    http_response_write(&output, &(struct http_response){
                                     .status = 404, .body = bytes_of_text("body"), .head_only = true, .close = true});
    assert_bytes_equal(buffer_bytes(&output), bytes_of_text("HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n"
                                                            "Cache-Control: no-store\r\nConnection: close\r\n\r\n"));
    buffer_free(&output);
}

static void a_private_host_is_one_that_no_site_can_have(void **state)
{
    (void)state;
    static const char *const private[] = {"",
                                          "localhost:80",
                                          "a.LOCALHOST",
                                          "sb-emulator:5300",
                                          "host.docker.internal",
                                          "sb.ns.svc.cluster.local",
                                          "172.17.0.1:5300",
                                          "[fd00::1]:5300"};
    static const char *const public[] = {"a.example",           "a.example.:80", "localhost.example",
                                         "internal.example:80", "a.notlocal",    "127.0.0.1.example"};
    for (size_t i = 0; i < ARRAY_LENGTH(private); i++)
        assert_true(http_authority_is_private(bytes_of_text(private[i])));
    for (size_t i = 0; i < ARRAY_LENGTH(public); i++)
        assert_false(http_authority_is_private(bytes_of_text(public[i])));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_read_the_same_wherever_they_are_cut),
        cmocka_unit_test(a_client_that_waits_is_told_to_continue_unless_its_body_is_too_large),
        cmocka_unit_test(ambiguous_and_broken_requests_are_refused),
        cmocka_unit_test(the_head_may_reach_its_limit_but_not_pass_it),
        cmocka_unit_test(percent_escapes_need_two_digits),
        cmocka_unit_test(an_answer_to_head_has_the_length_but_no_body),
        cmocka_unit_test(a_private_host_is_one_that_no_site_can_have),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
