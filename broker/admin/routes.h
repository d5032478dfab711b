/* Every path that a node answers over HTTP, and who may ask. */
#pragma once

#include "broker/admin/exchange.h"

/* Passes a complete request to its handler, or refuses it. */
void routes_dispatch(struct exchange *exchange);
/* In which to refuse a request. It may be incomplete. */
enum dialect routes_dialect(const struct http_request *request);
