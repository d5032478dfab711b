/* An entity's $management node. */
#pragma once

#include "broker/amqp/request.h"

enum {
    MANAGEMENT_REQUEST_BYTES_MAX = BATCH_BYTES_MAX + PROPERTIES_BYTES_MAX,
    /* A peek's reply takes no further message once it has this many bytes. */
    PEEK_REPLY_BYTES = 1024 * 1024,
};

void management_serve(struct request *request);
