#include "proto/http/response.h"

static const char *reason_phrase(unsigned status)
{
    static const struct {
        unsigned status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {201, "Created"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return ""; /* RFC 9112, 4: the phrase is optional */
}

void http_response_write(struct buffer *output, const struct http_response *response)
{
    buffer_put_format(output, "HTTP/1.1 %u %s\r\nContent-Length: %zu\r\nCache-Control: no-store\r\n", response->status,
                      reason_phrase(response->status), response->body.size + response->rest.size);
    if (response->content_type != NULL)
        buffer_put_format(output, "Content-Type: %s\r\nX-Content-Type-Options: nosniff\r\n", response->content_type);
    buffer_put_format(output, "%s%s\r\n", response->headers != NULL ? response->headers : "",
                      response->close ? "Connection: close\r\n" : "");
    if (!response->head_only)
        buffer_put(output, response->body);
}

void http_continue_write(struct buffer *output)
{
    buffer_put(output, bytes_of_text("HTTP/1.1 100 Continue\r\n\r\n"));
}
