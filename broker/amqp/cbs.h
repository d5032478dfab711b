/* The $cbs node, to which the SDKs put their tokens. It is the only one open to a client that has proved nothing. */
#pragma once

#include "broker/amqp/request.h"

enum {
    CBS_REQUEST_BYTES_MAX = 16 * 1024,
    /* A first token may be tried against every namespace, so a stranger gets only so many. */
    CBS_UNTRUSTED_REQUESTS_MAX = 64,
};

void cbs_serve(struct request *request);
