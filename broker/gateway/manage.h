/* Changing the catalog, and asking after entities. A change finishes once it has committed, every reachable node has
 * it, and the partitions that it concerns obey it. The caller has checked the client's rights. */
#pragma once

#include "broker/gateway/gateway.h"

/* It comes with the rule RootManageSharedAccessKey and fresh keys. RB_EXISTS, RB_INVALID. */
void manage_create_namespace(struct gateway *gateway, struct bytes name, struct call *call);

/* RB_EXISTS, RB_INVALID, RB_QUOTA, or RB_NOT_FOUND for the namespace. */
void manage_create_entity(struct gateway *gateway, uint64_t namespace_id, enum entity_kind kind, struct bytes name,
                          const struct settings *settings, struct call *call);
/* With all its messages. RB_NOT_FOUND. */
void manage_delete_entity(struct gateway *gateway, uint64_t entity, struct call *call);

struct inspect_call {
    struct call call;
    /* Set on success. */
    struct entity_counts counts;
    uint32_t leaders[PARTITIONS_MAX]; /* node ids, in the order of the entity's partitions */
};

/* Asks the entity's partitions, so the counts include all that was acknowledged before. */
void manage_inspect_entity(struct gateway *gateway, uint64_t entity, struct inspect_call *call);
