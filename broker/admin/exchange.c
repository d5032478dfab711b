#include "broker/admin/exchange.h"

void exchange_free(struct exchange *exchange)
{
    call_cancel(&exchange->waiting.call);
    for (size_t i = 0; i < ARRAY_LENGTH(exchange->parameters); i++)
        buffer_free(&exchange->parameters[i]);
    exchange->catalog_awaited = false;
}

static void carry_on(struct call *call, const struct error *failure)
{
    struct exchange *exchange = CONTAINER_OF(call, struct exchange, waiting.call);
    if (failure != NULL)
        exchange_fail(exchange, failure);
    else
        exchange->step(exchange);
}

struct call *exchange_then(struct exchange *exchange, exchange_step *next)
{
    memset(&exchange->waiting, 0, sizeof exchange->waiting);
    exchange->step = next;
    exchange->waiting.call.done = carry_on;
    return &exchange->waiting.call;
}

bool exchange_awaits_catalog(struct exchange *exchange)
{
    if (exchange->catalog_awaited || gateway_catalog_is_current(exchange->gateway))
        return false;
    exchange->catalog_awaited = true;
    gateway_await_catalog(exchange->gateway, exchange_then(exchange, exchange->step));
    return true;
}

struct http_response json_response(unsigned status, json_object *body)
{
    return (struct http_response){
        .status = status, .content_type = "application/json", .body = bytes_of_text(json_text(body))};
}

static void reply_with_headers(struct exchange *exchange, unsigned status, const char *headers, json_object *body)
{
    struct http_response response = json_response(status, body);
    response.headers = headers;
    exchange->respond(exchange, &response);
    json_object_put(body);
}

void exchange_reply(struct exchange *exchange, unsigned status, json_object *body)
{
    reply_with_headers(exchange, status, NULL, body);
}

void exchange_refuse(struct exchange *exchange, unsigned status, const char *headers, const struct error *failure)
{
    reply_with_headers(exchange, status, headers, failure_to_json(failure));
}

void exchange_fail(struct exchange *exchange, const struct error *failure)
{
    exchange_refuse(exchange, failure_http_status(failure->code), NULL, failure);
}

json_object *failure_to_json(const struct error *failure)
{
    json_object *body = json_object_new_object();
    json_set_text(body, "error", status_name(failure->code));
    json_set_text(body, "message", failure->text);
    return body;
}

unsigned failure_http_status(enum status code)
{
    static const unsigned statuses[] = {
        [RB_INVALID] = 400,      [RB_PROTOCOL] = 400,    [RB_NOT_FOUND] = 404,   [RB_EXISTS] = 409,
        [RB_UNAUTHORIZED] = 401, [RB_NOT_ALLOWED] = 403, [RB_UNSUPPORTED] = 501, [RB_TOO_LARGE] = 413,
        [RB_QUOTA] = 403,        [RB_LOCK_LOST] = 410,   [RB_BUSY] = 503,        [RB_TIMEOUT] = 504,
    };
    return (size_t)code < ARRAY_LENGTH(statuses) && statuses[code] != 0 ? statuses[code] : 500;
}
