/* What a replica keeps beside its records, and could make again from them. */
#pragma once

#include "broker/filter/router.h"
#include "broker/machine/service.h"

struct partition_replica {
    struct service service;
    /* A topic's compiled rules; NULL until a message needs them. While they are being read, which can take several
     * runs of one command, `next_rule` says how far that has come. */
    struct router *router;
    struct key next_rule;
    bool router_complete;
};

void partition_replica_forget(struct partition_replica *replica);
