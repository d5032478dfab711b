/* The product's `struct web`. Each download has a thread of its own, so that a slow server holds up neither a loop nor
 * the pool that reads the disk. */
#pragma once

#include <pthread.h>

#include <openssl/types.h>

#include "base/crew.h"
#include "base/subnet.h"
#include "broker/gateway/web.h"

struct downloads {
    struct web web;
    struct crew *crew;
    const struct subnets *webhook_destinations;
    LIST_HEAD(, download) running[CREW_MAX]; /* by shard */
    pthread_mutex_t loading;
    X509_STORE *system_authorities; /* NULL until a post needs them */
};

/* Before any other thread runs. */
void downloads_init(struct downloads *downloads, struct crew *crew, const struct subnets *webhook_destinations);
/* Breaks off those that are running. The loops have stopped, and the crew is not yet disbanded. */
void downloads_stop(struct downloads *downloads);
