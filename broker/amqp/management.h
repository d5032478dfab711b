/* An entity's $management node. */
#pragma once

#include "broker/amqp/request.h"

/* More on an entity whose messages may be larger than a batch. */
enum { MANAGEMENT_REQUEST_BYTES_MAX = BATCH_BYTES_MAX + PROPERTIES_BYTES_MAX };

void management_serve(struct request *request);
