/* On the catalog's leader, posts each webhook's events, one at a time and in order, and commits what became of each
 * before it goes on. Webhooks share nothing, so a slow one holds up only itself. */
#pragma once

#include "broker/gateway/core.h"
#include "broker/gateway/web.h"
#include "broker/model/findings.h"

enum { POST_RETRY_MS_MIN = 1000, POST_RETRY_MS_MAX = 60 * 1000 };

struct postman {
    struct gateway *gateway; /* the first shard's */
    struct web *web;
    struct postal_round *rounds;
    struct task work; /* to be queued whenever the catalog's state may have changed */
    struct examiner examiner;
    struct metric_source metrics;
};

void postman_init(struct postman *postman, struct gateway *gateway, struct web *web);
void postman_free(struct postman *postman);
