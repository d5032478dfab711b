/* The answers to requests that succeed. The exchange's kind and parameters say what they are about. */
#pragma once

#include "broker/admin/exchange.h"

/* Each ends the exchange, or waits and runs the present step again. */
exchange_step atom_reply_found, atom_reply_created, atom_reply_updated, atom_reply_deleted;
/* One page of what `path`, the request's decoded path, lists. */
void atom_reply_page(struct exchange *exchange, const char *path);
/* The feed that is Azure's answer for the root, and for a queue or topic that does not exist. */
void atom_reply_nothing(struct exchange *exchange);
