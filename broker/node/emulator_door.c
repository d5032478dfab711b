#include "broker/node/emulator_door.h"

/* A client that shows a token is asking after a queue of that name. */
static bool claims(const struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    return gateway_catalog(exchange->gateway)->emulated_namespace != NULL && http_request_is_read(request) &&
           bytes_equal_ignoring_case(request->path, bytes_of_text("/health")) &&
           http_request_header(request, "Authorization").size == 0;
}

/* To the byte, since health checks search the text. */
static void reply(struct exchange *exchange)
{
    bool ready = exchange->waiting.readiness.ready;
    const char *body =
        ready ? "{\"status\":\"healthy\",\"message\":\"Service is healthy.\"}"
              : "{\"status\":\"unhealthy\",\"message\":\"Service not available. Please try after some time.\"}";
    exchange->respond(exchange, &(struct http_response){.status = ready ? 200 : 503,
                                                        .content_type = JSON_CONTENT_TYPE,
                                                        .body = bytes_of_text(body)});
}

static void serve(struct exchange *exchange)
{
    exchange_then(exchange, reply);
    shard_check_readiness(exchange->service->shard, &exchange->waiting.readiness);
}

const struct http_door EMULATOR_HEALTH_DOOR = {.claims = claims, .serve = serve};
