#include "broker/websocket/door.h"

#include "broker/admin/origin.h"
#include "broker/amqp/client.h"
#include "broker/websocket/tunnel.h"
#include "proto/websocket/handshake.h"

/* The Java SDK asks for a whole URL, and .NET adds a slash. */
static bool claims(const struct exchange *exchange)
{
    struct resource_path path;
    return resource_path_of_address(exchange->request->path, &path) &&
           bytes_equal_ignoring_case(bytes_of_text(path.text), bytes_of_text("$servicebus/websocket"));
}

bool websocket_door_admits(struct exchange *exchange)
{
    struct error error;
    enum status status = websocket_check_request(exchange->request, &error);
    if (status == RB_OK && gateway_catalog(exchange->gateway)->emulated_namespace != NULL &&
        origin_check_remote_page(exchange, &error) != RB_OK)
        status = error_set(&error, RB_NOT_ALLOWED, "the emulator takes no WebSocket from another site");
    if (status == RB_UNSUPPORTED)
        exchange_refuse(exchange, 426, WEBSOCKET_DEMAND, &error);
    else if (status != RB_OK)
        exchange_fail(exchange, &error);
    return status == RB_OK;
}

static void serve(struct exchange *exchange)
{
    if (!websocket_door_admits(exchange))
        return;
    const struct http_request *request = exchange->request;
    struct bytes subprotocol = websocket_choose_subprotocol(request, (const char *[]){"AMQPWSB10", "amqp", NULL});
    if (subprotocol.size == 0) {
        exchange_fail(exchange, &(struct error){RB_INVALID, "Sec-WebSocket-Protocol must offer AMQPWSB10 or amqp"});
    } else {
        struct gateway *gateway = exchange->gateway;
        struct transport *wire = exchange->transport;
        websocket_accept_write(&wire->output, request, subprotocol);
        exchange->let_go(exchange);
        amqp_client_serve(gateway, tunnel_open(gateway_scheduler(gateway), wire));
    }
}

const struct http_door AMQP_WEBSOCKET_DOOR = {.claims = claims, .serve = serve};
