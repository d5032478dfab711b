/* This node's copy of the catalog: members, namespaces, keys, entities and their placement.
 * Every pointer into it is borrowed until the end of the current callback; keep ids instead. */
#pragma once

#include <uthash.h>

#include "broker/model/settings.h"
#include "replication/members.h"

enum right { RIGHT_SEND = 1, RIGHT_LISTEN = 2, RIGHT_MANAGE = 4 };

enum { KEY_TEXT_LENGTH = 44 }; /* 256 bits in base64 */

/* Either key signs. RIGHT_MANAGE always comes with the other two. */
struct access_rule {
    char *name;
    unsigned rights;
    char keys[2][KEY_TEXT_LENGTH + 1];
};

struct access_rules {
    struct access_rule *rules;
    size_t count;
};

void access_rules_free(struct access_rules *access);

struct name_space {
    uint64_t id;
    char *name;
    uint64_t created_ms;
    struct access_rules access;
    struct entity *entities; /* by folded name */
    UT_hash_handle by_id;
};

/* An entity's partitions are consecutive groups, and the first one's id is the entity's too. */
enum { CATALOG_GROUP = 1, PARTITIONS_MAX = 64, REPLICAS_PER_PARTITION = 3 };

struct partition_placement {
    uint32_t group;
    struct members founders; /* only these may bootstrap it */
    struct members members;  /* what its leader works towards */
};

struct entity {
    uint64_t id;
    uint64_t namespace_id;
    enum entity_kind kind;
    char *name;
    char *folded_name;
    uint64_t version; /* of the catalog, when this entity last changed */
    uint64_t created_ms, updated_ms;
    struct settings settings;
    struct partition_placement *partitions;
    size_t partition_count;
    UT_hash_handle by_id, by_name;
};

/* Told after the catalog changed. `entity` is the id of one that was created, changed or deleted, or 0 when anything
 * else, or everything, may have changed. A watcher may remove itself, and no other, during the call. */
struct catalog_watcher {
    void (*changed)(struct catalog_watcher *watcher, uint64_t entity);
    LIST_ENTRY(catalog_watcher) link;
};

struct catalog {
    uint64_t version;       /* rises with every change; 0 until the first */
    struct members members; /* the admitted nodes, each with its replica of the catalog */
    uint64_t last_namespace, last_replica;
    uint32_t last_group;
    struct name_space *namespaces;
    struct entity *entities;
    LIST_HEAD(, catalog_watcher) watchers;
};

void catalog_watch(struct catalog *catalog, struct catalog_watcher *watcher);
void catalog_unwatch(struct catalog_watcher *watcher);

/* NULL if there is none. */
const struct name_space *catalog_namespace(const struct catalog *catalog, uint64_t id);
const struct name_space *catalog_find_namespace(const struct catalog *catalog, struct bytes name);
const struct entity *catalog_entity(const struct catalog *catalog, uint64_t id);
const struct entity *catalog_find_entity(const struct name_space *space, struct bytes name);

/* The entity of which this group is a partition. */
const struct entity *catalog_group_entity(const struct catalog *catalog, uint32_t group);

/* Pass NULL for the first. */
const struct name_space *catalog_next_namespace(const struct catalog *catalog, const struct name_space *previous);
size_t catalog_entity_count(const struct name_space *space);
/* A namespace's entities in order of name, in an array for the caller to free. */
const struct entity **catalog_list_entities(const struct name_space *space, size_t *count);
