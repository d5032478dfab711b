/* Serves one client's AMQP connection: SASL, tokens, links and management requests, all in the gateway's terms. */
#pragma once

#include "base/transport.h"
#include "broker/gateway/gateway.h"

/* Becomes the transport's handler, and expects the stream from its first byte. Frees itself when the transport has
 * closed. */
void amqp_client_serve(struct gateway *gateway, struct transport *transport);
