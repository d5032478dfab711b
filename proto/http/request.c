#include "proto/http/request.h"

#include <ctype.h>

#include <openssl/crypto.h>

/* Headers are kept as "name\0value\0", since neither can hold a zero byte. */

static int refuse(struct http_parser *parser, unsigned status, enum status code, const char *why)
{
    parser->refusal.status = status;
    error_set(&parser->refusal.cause, code, "%s", why);
    return HPE_USER;
}

static int refuse_size(struct http_parser *parser, unsigned status, const char *part, size_t size_max)
{
    if (parser->refusal.status != 0)
        return HPE_USER;
    parser->refusal.status = status;
    error_set(&parser->refusal.cause, RB_TOO_LARGE, "the request's %s is larger than %zu bytes", part, size_max);
    return HPE_USER;
}

static int on_target(llhttp_t *machine, const char *data, size_t size)
{
    struct http_parser *parser = machine->data;
    buffer_put(&parser->target, bytes_of(data, size));
    return HPE_OK;
}

static int on_header_text(llhttp_t *machine, const char *data, size_t size)
{
    struct http_parser *parser = machine->data;
    /* Trailers are dropped: they must not pass for headers, nor grow. */
    if (!parser->head_complete)
        buffer_put(&parser->headers, bytes_of(data, size));
    return HPE_OK;
}

static int on_header_text_end(llhttp_t *machine)
{
    return on_header_text(machine, "", 1);
}

static int on_head_end(llhttp_t *machine)
{
    struct http_parser *parser = machine->data;
    parser->head_complete = true;
    return HPE_PAUSED;
}

static bool admits_body(struct http_parser *parser, uint64_t size)
{
    if (size > parser->body_bytes_max && parser->raise_limit != NULL)
        parser->body_bytes_max = parser->raise_limit(parser);
    return size <= parser->body_bytes_max;
}

static int on_body(llhttp_t *machine, const char *data, size_t size)
{
    struct http_parser *parser = machine->data;
    if (!admits_body(parser, parser->body.size + size))
        return refuse_size(parser, 413, "body", parser->body_bytes_max);
    buffer_put(&parser->body, bytes_of(data, size));
    return HPE_OK;
}

static int on_request_end(llhttp_t *machine)
{
    struct http_parser *parser = machine->data;
    parser->complete = true;
    parser->request.body = buffer_bytes(&parser->body);
    return HPE_PAUSED;
}

void http_parser_init(struct http_parser *parser, size_t body_bytes_max)
{
    *parser = (struct http_parser){
        .usual_body_bytes_max = body_bytes_max,
        .body_bytes_max = body_bytes_max,
        .callbacks = {.on_url = on_target,
                      .on_header_field = on_header_text,
                      .on_header_field_complete = on_header_text_end,
                      .on_header_value = on_header_text,
                      .on_header_value_complete = on_header_text_end,
                      .on_headers_complete = on_head_end,
                      .on_body = on_body,
                      .on_message_complete = on_request_end},
    };
    llhttp_init(&parser->machine, HTTP_REQUEST, &parser->callbacks);
    parser->machine.data = parser;
}

void http_parser_free(struct http_parser *parser)
{
    buffer_free(&parser->target);
    buffer_free(&parser->headers);
    buffer_free(&parser->body);
}

void http_parser_reset(struct http_parser *parser)
{
    size_t (*raise_limit)(struct http_parser *) = parser->raise_limit;
    http_parser_free(parser);
    http_parser_init(parser, parser->usual_body_bytes_max);
    parser->raise_limit = raise_limit;
}

void http_parser_move(struct http_parser *to, struct http_parser *from)
{
    *to = *from;
    to->machine.data = to;
    to->machine.settings = &to->callbacks;
    to->raise_limit = NULL;
    from->target = from->headers = from->body = (struct buffer){0};
    http_parser_reset(from);
}

/* Runs llhttp until the input, the head or the request ends. Returns the bytes that it used. */
static struct bytes execute(struct http_parser *parser, struct bytes input)
{
    const char *start = input.size > 0 ? (const char *)input.data : "";
    llhttp_errno_t result = llhttp_execute(&parser->machine, start, input.size);
    if (result == HPE_PAUSED) {
        input.size = (size_t)(llhttp_get_error_pos(&parser->machine) - start);
        llhttp_resume(&parser->machine);
    } else if (result != HPE_OK && parser->refusal.status == 0) {
        refuse(parser, 400, RB_PROTOCOL, llhttp_get_error_reason(&parser->machine));
        error_wrap(&parser->refusal.cause, "the request is not valid HTTP");
    }
    return input;
}

struct bytes http_take_until(struct bytes *rest, char separator)
{
    const uint8_t *found = rest->size > 0 ? memchr(rest->data, separator, rest->size) : NULL;
    struct bytes taken = bytes_of(rest->data, found != NULL ? (size_t)(found - rest->data) : rest->size);
    *rest = bytes_after(*rest, taken.size + 1);
    return taken;
}

static void finish_head(struct http_parser *parser)
{
    llhttp_t *machine = &parser->machine;
    struct http_request *request = &parser->request;
    request->method = llhttp_method_name(llhttp_get_method(machine));
    request->query = buffer_bytes(&parser->target);
    request->path = http_take_until(&request->query, '?');
    request->headers = buffer_bytes(&parser->headers);
    request->is_1_1 = llhttp_get_http_minor(machine) == 1;
    request->keep_alive = request->is_1_1 && llhttp_should_keep_alive(machine) && !llhttp_get_upgrade(machine);
    if (llhttp_get_http_major(machine) != 1)
        refuse(parser, 505, RB_UNSUPPORTED, "only HTTP/1.1 and HTTP/1.0 are spoken here");
    else if (!admits_body(parser, machine->content_length))
        refuse_size(parser, 413, "body", parser->body_bytes_max);
}

static void feed_head(struct http_parser *parser, struct bytes *input)
{
    size_t allowed = MIN(input->size, HTTP_HEAD_BYTES_MAX - parser->head_bytes);
    struct bytes used = execute(parser, bytes_of(input->data, allowed));
    *input = bytes_after(*input, used.size);
    parser->head_bytes += used.size;
    /* llhttp 8 joins folded lines, which a proxy in front may have read as two headers (RFC 9112, 5.2). */
    for (size_t i = 0; i < used.size; parser->last_head_byte = used.data[i++])
        if (parser->last_head_byte == '\n' && (used.data[i] == ' ' || used.data[i] == '\t'))
            refuse(parser, 400, RB_PROTOCOL, "a header is folded over several lines");

    if (parser->refusal.status != 0)
        return;
    if (parser->head_complete)
        finish_head(parser);
    else if (parser->head_bytes == HTTP_HEAD_BYTES_MAX)
        refuse_size(parser, 431, "head", HTTP_HEAD_BYTES_MAX);
}

enum http_progress http_parser_feed(struct http_parser *parser, struct bytes *input)
{
    CHECK(!parser->complete && parser->refusal.status == 0);
    bool began_in_head = !parser->head_complete;
    if (began_in_head)
        feed_head(parser, input);
    if (parser->head_complete && parser->refusal.status == 0)
        *input = bytes_after(*input, execute(parser, *input).size);

    if (parser->refusal.status != 0)
        return HTTP_REFUSED;
    if (parser->complete)
        return HTTP_COMPLETE;
    if (began_in_head && parser->head_complete &&
        bytes_equal_ignoring_case(http_request_header(&parser->request, "Expect"), bytes_of_text("100-continue")))
        return HTTP_EXPECTS_CONTINUE;
    return HTTP_NEEDS_MORE;
}

size_t http_parser_expected_bytes(const struct http_parser *parser)
{
    if (!parser->head_complete)
        return 0;
    return parser->machine.flags & F_CHUNKED ? parser->body_bytes_max
                                             : parser->body.size + parser->machine.content_length;
}

static bool is_blank(uint8_t character)
{
    return character == ' ' || character == '\t';
}

struct bytes http_take_element(struct bytes *list, char separator)
{
    struct bytes element = http_take_until(list, separator);
    while (element.size > 0 && is_blank(element.data[element.size - 1]))
        element.size--;
    while (element.size > 0 && is_blank(element.data[0]))
        element = bytes_after(element, 1);
    return element;
}

struct bytes http_take_last_segment(struct bytes *path)
{
    const uint8_t *slash = path->size > 0 ? memrchr(path->data, '/', path->size) : NULL;
    struct bytes last = slash != NULL ? bytes_after(*path, (size_t)(slash - path->data) + 1) : *path;
    path->size -= last.size + (slash != NULL);
    return last;
}

bool http_is_plain_value(struct bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if (value.data[i] < ' ' || value.data[i] > '~')
            return false;
    return true;
}

bool http_next_header(struct bytes *headers, struct bytes *name, struct bytes *value)
{
    *name = http_take_until(headers, '\0');
    *value = http_take_element(headers, '\0');
    return name->size > 0;
}

bool http_request_is_read(const struct http_request *request)
{
    return strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
}

struct bytes http_request_header(const struct http_request *request, const char *name)
{
    struct bytes rest = request->headers;
    for (struct bytes found, value; http_next_header(&rest, &found, &value);)
        if (bytes_equal_ignoring_case(found, bytes_of_text(name)))
            return value;
    return (struct bytes){0};
}

struct bytes http_request_parameter(const struct http_request *request, const char *name)
{
    for (struct bytes rest = request->query; rest.size > 0;) {
        struct bytes value = http_take_until(&rest, '&');
        struct buffer key = {0};
        bool found = http_percent_decode(http_take_until(&value, '='), &key) &&
                     bytes_equal_ignoring_case(buffer_bytes(&key), bytes_of_text(name));
        buffer_free(&key);
        if (found)
            return value;
    }
    return (struct bytes){0};
}

bool http_percent_decode(struct bytes encoded, struct buffer *decoded)
{
    for (struct reader reader = reader_of(encoded); reader_has_more(&reader);) {
        uint8_t byte = reader_u8(&reader);
        if (byte == '%') {
            int high = OPENSSL_hexchar2int(reader_u8(&reader));
            int low = OPENSSL_hexchar2int(reader_u8(&reader));
            if (high < 0 || low < 0)
                return false;
            byte = (uint8_t)(high << 4 | low);
        }
        buffer_put_u8(decoded, byte);
    }
    return true;
}

void http_percent_encode(struct bytes plain, struct buffer *encoded)
{
    for (size_t i = 0; i < plain.size; i++) {
        uint8_t byte = plain.data[i];
        if (isalnum(byte) || (byte != 0 && strchr("-._~", byte) != NULL))
            buffer_put_u8(encoded, byte);
        else
            buffer_put_format(encoded, "%%%02X", byte);
    }
}
