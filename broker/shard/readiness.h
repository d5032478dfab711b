/* Whether a write can commit. Hearing a majority does not show that: its nodes may not hear us, have no leader, or
 * have disks that hang. So a shard that is asked commits an empty request to the catalog, at most once a second. */
#pragma once

#include "broker/gateway/core.h"

struct readiness {
    struct gateway *gateway;
    atomic_uint_fast64_t *proven_until_ms; /* the node's */
    struct call probe;
    struct waiters waiters;
    struct timer patience;
};

void readiness_init(struct readiness *readiness, struct gateway *gateway, atomic_uint_fast64_t *proven_until_ms);
void readiness_free(struct readiness *readiness);
