/* What `raftbus init` was told, kept as cluster.json for the commands that later issue from its directory. */
#pragma once

#include "broker/cli/invocation.h"
#include "replication/network.h"

/* Its texts are borrowed from the plan's file. */
struct planned_node {
    uint32_t id;
    const char *host;
    const char *zone; /* may be empty */
};

struct plan {
    json_object *file; /* owns all texts */
    const char *cluster, *data_dir;
    const char *operator_name, *token_sha256;
    struct texts public_names, addresses, settings;
    uint16_t ports[8], peer_port;
    size_t port_count;
    uint64_t lifetime_ms; /* of the nodes' certificates */
    struct planned_node nodes[NODES_MAX];
    size_t node_count;
};

/* A plan starts as all zeros, and must be freed after a failure too. */
enum status plan_make(struct plan *plan, const struct invocation *invocation, const char *cluster,
                      const char *token_sha256, struct error *error);
enum status plan_read(struct plan *plan, const char *path, struct error *error);
void plan_free(struct plan *plan);

/* The node becomes the last of the plan's, with an id that none has had. */
enum status plan_add_node(struct plan *plan, const char *host, const char *zone, struct error *error);
/* For this command alone. */
enum status plan_set_lifetime(struct plan *plan, const char *duration, struct error *error);

bool host_is_address(const char *host);
