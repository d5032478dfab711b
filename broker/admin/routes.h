/* Every path that a node answers over HTTP, and who may ask. */
#pragma once

#include "broker/admin/exchange.h"

/* Passes a complete request to its handler, or refuses it. */
void routes_dispatch(struct exchange *exchange);
/* An operator who restores a backup may send more than anybody else. The request's head is complete. */
bool routes_allow_large_body(const struct exchange *exchange);
/* In which to refuse a request. It may be incomplete. */
enum dialect routes_dialect(const struct http_request *request);
