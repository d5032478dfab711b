/* The log's line for an administrative change: who asked, from where, for what, and what came of it. Each protocol
 * begins one where its requests come in, so no handler has to think of it. */
#pragma once

#include "broker/gateway/access.h"
#include "broker/gateway/gateway.h"

/* All zeros is a request that is not audited, on which every call but the first does nothing. */
struct audit {
    struct gateway *gateway;
    struct buffer who, what;
};

/* Does nothing to one that has begun, as when a request starts over. */
void audit_begin(struct audit *audit, struct gateway *gateway, const char *client, const char *protocol,
                 const char *action, struct bytes target);
/* Adds to what was asked for. Pass no key or body. */
void audit_detail(struct audit *audit, const char *name, struct bytes value);
void audit_name_operator(struct audit *audit, const char *name);
void audit_name_key(struct audit *audit, const struct grant *grant);
/* Writes the line, and leaves the audit zeroed. `status` is as in HTTP, or 0 if the client went before the answer. */
void audit_end(struct audit *audit, unsigned status);
/* For one of many steps of a change that has its line already. */
void audit_cancel(struct audit *audit);

/* Counts a key or token that was not accepted. */
void audit_count_bad_credential(struct gateway *gateway);
