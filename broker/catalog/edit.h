/* Changing this node's copy of the catalog. Only the catalog's state machine does. */
#pragma once

#include "broker/catalog/catalog.h"

struct name_space *catalog_edit_namespace(const struct catalog *catalog, uint64_t id);
struct entity *catalog_edit_entity(const struct catalog *catalog, uint64_t id);

/* The catalog takes them over, with all that they point to. */
void catalog_add_namespace(struct catalog *catalog, struct name_space *space);
void catalog_add_entity(struct catalog *catalog, struct entity *entity);
void catalog_remove_entity(struct catalog *catalog, struct entity *entity);
/* Keeps the watchers. */
void catalog_clear(struct catalog *catalog);

void catalog_notify(struct catalog *catalog, uint64_t entity);
