/* Reads HTTP/1.1 requests, one after another, from bytes that may be cut anywhere. */
#pragma once

#include <llhttp.h>

#include "base/bytes.h"
#include "base/error.h"

enum { HTTP_HEAD_BYTES_MAX = 16 * 1024 }; /* the request line and all headers */

/* Its bytes are borrowed from the parser until `http_parser_reset`. */
struct http_request {
    const char *method;
    struct bytes path;    /* still percent-encoded */
    struct bytes query;   /* after the '?' */
    struct bytes headers; /* read with `http_request_header` */
    struct bytes body;
    bool is_1_1; /* as opposed to HTTP/1.0 */
    bool keep_alive;
};

enum http_progress {
    HTTP_NEEDS_MORE,
    HTTP_EXPECTS_CONTINUE, /* the client waits for "100 Continue": send it, then feed the rest */
    HTTP_COMPLETE,         /* see `request`; what follows it was not used */
    HTTP_REFUSED,          /* see `refusal`: send it and close */
};

/* Must not move while it reads a request. */
struct http_parser {
    struct http_request request;
    struct {
        unsigned status;
        struct error cause;
    } refusal;

    /* May be set by its owner. Asked when a body is, or is announced to be, above the limit, for a higher one.
     * It may set `refusal`, to give a better reason than the size. */
    size_t (*raise_limit)(struct http_parser *parser);

    llhttp_t machine;
    llhttp_settings_t callbacks;
    size_t usual_body_bytes_max, body_bytes_max;
    size_t head_bytes;
    uint8_t last_head_byte;
    bool head_complete, complete;
    struct buffer target, headers, body;
};

void http_parser_init(struct http_parser *parser, size_t body_bytes_max);
void http_parser_free(struct http_parser *parser);
/* Forgets the request, ready for the next. */
void http_parser_reset(struct http_parser *parser);

/* With the request that it is reading. The old one is left reset. */
void http_parser_move(struct http_parser *to, struct http_parser *from);

/* Takes what it uses off the front of `input`. */
enum http_progress http_parser_feed(struct http_parser *parser, struct bytes *input);

/* How large the body is expected to be: 0 until the head is in, and the present limit if it comes in chunks. */
size_t http_parser_expected_bytes(const struct http_parser *parser);

/* Takes the next off the front of a copy of a request's `headers`. */
bool http_next_header(struct bytes *headers, struct bytes *name, struct bytes *value);
/* Takes what comes before the first separator, or else all, off the front of a list. The separator is dropped. */
struct bytes http_take_until(struct bytes *rest, char separator);
/* Likewise, and trims its blanks. */
struct bytes http_take_element(struct bytes *list, char separator);

/* Takes what comes after the last slash, or else all, off the end of a path. The slash is dropped. */
struct bytes http_take_last_segment(struct bytes *path);
/* It is printable ASCII, and so can stand in a header as it is. */
bool http_is_plain_value(struct bytes value);

/* Its method is GET or HEAD. */
bool http_request_is_read(const struct http_request *request);

/* The value of the first header of that name, in any case. Empty if there is none. */
struct bytes http_request_header(const struct http_request *request, const char *name);

/* The value of the query's first parameter of that name, in any case, still percent-encoded. Empty if there is none. */
struct bytes http_request_parameter(const struct http_request *request, const char *name);

/* Appends the decoded bytes. False if a '%' lacks its two hexadecimal digits. */
bool http_percent_decode(struct bytes encoded, struct buffer *decoded);
/* Appends the bytes, with all but letters, digits and -._~ escaped. */
void http_percent_encode(struct bytes plain, struct buffer *encoded);
