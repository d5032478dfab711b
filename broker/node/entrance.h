/* Where clients come in. Every port speaks everything: the first bytes tell TLS, AMQP and HTTP apart, and again
 * inside TLS. */
#pragma once

#include "base/threads.h"
#include "broker/node/config.h"
#include "broker/shard/broker.h"

struct entrance;

/* The first shard accepts, and deals the connections out in turn. Borrows its arguments. */
enum status entrance_open(struct threads *threads, const struct config *config, const struct tls_slot *tls,
                          struct broker *broker, struct entrance **entrance, struct error *error);
/* Ends every client's connection, and frees the entrance. Turns the loops, so none may be running. */
void entrance_close(struct entrance *entrance);
