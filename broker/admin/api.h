/* The handlers of the JSON API, which docs/api.md describes. A path's first wildcard names a namespace, and its
 * second an entity. */
#pragma once

#include "broker/admin/exchange.h"

exchange_step api_health, api_show_cluster, api_found_cluster;
exchange_step api_list_namespaces, api_show_namespace, api_create_namespace;
exchange_step api_list_queues, api_show_queue, api_create_queue, api_delete_queue;

/* The namespace that the path names. After NULL the exchange has been dealt with: just return. */
const struct name_space *api_find_namespace(struct exchange *exchange);

/* The request's body, for the caller to release; no body reads as {}. It may hold only the `known` keys, a
 * NULL-terminated list. After NULL the exchange has been dealt with. */
json_object *api_read_body(struct exchange *exchange, const char *const *known);
