/* How a failure looks over HTTP. */
#pragma once

#include "base/error.h"
#include "proto/http/response.h"

/* Our own API speaks JSON, and Azure's XML. */
enum dialect { DIALECT_JSON, DIALECT_ATOM };

unsigned failure_http_status(enum status code);
/* The response borrows `body`, which it fills. */
struct http_response failure_response(enum dialect dialect, unsigned status, const struct error *failure,
                                      struct buffer *body);
