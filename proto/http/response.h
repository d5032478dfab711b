/* Writes HTTP/1.1 responses. */
#pragma once

#include "base/rope.h"

struct http_response {
    unsigned status;
    const char *content_type; /* NULL without a body */
    const char *headers;      /* NULL, or whole lines of our own making, each ending in CRLF */
    struct bytes body;
    struct rope rest; /* more of the body, which is counted here and left for the server to send and free */
    bool head_only;   /* it answers HEAD: the body is described but not sent */
    bool close;
};

void http_response_write(struct buffer *output, const struct http_response *response);
void http_continue_write(struct buffer *output);
