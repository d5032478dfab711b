/* Keeps the issuers' signing keys up to date. Each node fetches them on its first shard: when it starts, every ten
 * minutes, and when a token names a key that it lacks. It commits them to the catalog if they have changed. A failure
 * leaves the earlier keys in force. */
#pragma once

#include "base/crew.h"
#include "base/metrics.h"
#include "broker/gateway/gateway.h"
#include "broker/gateway/web.h"
#include "broker/model/findings.h"

enum {
    /* Anyone can name an unknown key, so such a token waits for the next fetch, and cannot bring that forward. */
    REFRESH_SPACING_MS = 3000,
    REFRESH_RETRY_MS = 30 * 1000,
    REFRESH_PERIOD_MS = 10 * 60 * 1000,
};

struct refresher {
    struct gateway *gateway; /* the first shard's */
    struct crew *crew;
    struct web *web;
    LIST_HEAD(, key_source) sources;
    struct catalog_watcher watcher;
    struct examiner examiner;
    struct metric_source metrics;
};

void refresher_init(struct refresher *refresher, struct gateway *gateway, struct crew *crew, struct web *web);
void refresher_free(struct refresher *refresher);

/* The calls of one gateway that wait for a fetch. */
struct key_waits {
    struct refresher *refresher;
    TAILQ_HEAD(, key_wait) list;
    size_t count;
};

/* On any shard. Finishes when the issuer's keys have been fetched again, and this node's catalog has them. The failure
 * is RB_BUSY, and its text is for operators. */
void gateway_await_signing_keys(struct gateway *gateway, const char *issuer_name, struct call *call);

/* What has been waited for on behalf of one token. It starts as zeros. */
struct news {
    bool of_catalog, of_keys;
};

/* Call it before refusing a token. If it returns true, this node may lack its key or its role: verify it again when the
 * call has succeeded. A failure may be shown to anyone, and is worth another try. */
bool gateway_awaits_news(struct gateway *gateway, struct bytes token, struct news *awaited, struct call *call);
/* Whether that would wait. */
bool gateway_may_lack_news(struct gateway *gateway, struct bytes token);
