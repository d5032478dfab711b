/* The metrics of the process and its machine. They are read on the first shard. */
#pragma once

#include "broker/node/config.h"
#include "broker/shard/broker.h"

struct node_figures {
    struct metric_source source;
    const struct config *config;
    uint64_t started_ms;
};

/* Borrows all its arguments for as long as the broker runs. */
void node_figures_init(struct node_figures *figures, const struct config *config, struct broker *broker);
