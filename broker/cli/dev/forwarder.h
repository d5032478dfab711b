/* The one port of a development cluster. For each new connection it asks the nodes in turn for /$health, and joins
 * the client to the first that can serve. It knows nothing of processes, so it also finds a node restarted by hand. */
#pragma once

#include "base/listener.h"

struct forwarder {
    struct stream_set streams;
    struct listener listener;
    uint16_t first_node_port; /* on 127.0.0.1; the others follow it */
    size_t node_count;
    size_t next_node;
};

/* It starts without a port: give it some with `listener_add`, and set the nodes, before the loop turns. */
void forwarder_init(struct forwarder *forwarder, struct loop *loop);
/* Turns the loop: not for use inside a callback. */
void forwarder_close(struct forwarder *forwarder);
