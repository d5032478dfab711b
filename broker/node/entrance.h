/* Where clients come in. Every port speaks everything: the first bytes tell TLS, AMQP and HTTP apart, and again
 * inside TLS. */
#pragma once

#include "base/listener.h"
#include "broker/admin/exchange.h"
#include "broker/node/config.h"

struct entrance {
    const struct config *config;
    struct http_service http;
    SSL_CTX *tls;
    struct stream_set streams;
    struct listener listener;
    size_t connections_max;
    uint64_t quiet_until_ms; /* refusals are logged sparingly, since anyone can cause them */
};

/* Borrows its arguments. After a failure there is nothing to close. */
enum status entrance_open(struct entrance *entrance, struct loop *loop, const struct config *config,
                          struct shard *shard, struct error *error);
/* Ends every client's connection. Turns the loop: not for use inside a callback. */
void entrance_close(struct entrance *entrance);
