/* On a partition's leader, carries its outbox to the targets through its shard's gateway, and commits what they say.
 * It may send any item any number of times: the target takes each number once. */
#pragma once

#include "broker/gateway/gateway.h"
#include "broker/machine/service.h"

struct courier {
    struct gateway *gateway;
    struct service *service;
    uint64_t term; /* in which its streams began */
    struct stream_out *streams;
    struct task work;
    struct timer retry;
};

void courier_init(struct courier *courier, struct gateway *gateway, struct service *service);
void courier_free(struct courier *courier);
/* The outbox may have changed. */
void courier_review(struct courier *courier);
