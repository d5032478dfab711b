/* One HTTP request on its way to an answer. A route's handler ends it exactly once, at once or from a call's `done`,
 * and must not touch it afterwards. */
#pragma once

#include "broker/admin/json.h"
#include "broker/admin/operator.h"
#include "broker/gateway/manage.h"
#include "broker/shard/shard.h"
#include "proto/http/request.h"
#include "proto/http/response.h"

/* What all of a node's HTTP connections share. */
struct http_service {
    struct shard *shard;
    const struct operators *operators;
    uint64_t request_arrival_ms; /* from a request's first byte to its last */
};

enum { EXCHANGE_PARAMETERS_MAX = 4 };

struct exchange;
typedef void exchange_step(struct exchange *exchange);

struct exchange {
    const struct http_service *service;
    struct gateway *gateway;
    const struct http_request *request;
    /* Ends the exchange. */
    void (*respond)(struct exchange *exchange, struct http_response *response);

    /* The rest is cleared for each request. */
    struct buffer parameters[EXCHANGE_PARAMETERS_MAX]; /* the route's wildcards, decoded */
    exchange_step *step;                               /* running now, or due when the call has succeeded */
    bool catalog_awaited;
    /* Cancelled if the client goes away. */
    union {
        struct call call;
        struct inspect_call inspect;
        struct survey_call survey;
    } waiting;
};

/* Cancels its call and clears it for the next request. */
void exchange_free(struct exchange *exchange);

/* Returns the call to start an operation with. If that succeeds, `next` runs; if it fails, so does the exchange. */
struct call *exchange_then(struct exchange *exchange, exchange_step *next);

/* Call it before trusting that the catalog lacks something. If it returns true, this node may be behind: return, and
 * the present step runs again once it has caught up. */
bool exchange_awaits_catalog(struct exchange *exchange);

/* These end the exchange. The body is released. */
void exchange_reply(struct exchange *exchange, unsigned status, json_object *body);
void exchange_fail(struct exchange *exchange, const struct error *failure);
/* With a status and header lines of the caller's choice. */
void exchange_refuse(struct exchange *exchange, unsigned status, const char *headers, const struct error *failure);

/* The response borrows the body. */
struct http_response json_response(unsigned status, json_object *body);
json_object *failure_to_json(const struct error *failure);
unsigned failure_http_status(enum status code);
