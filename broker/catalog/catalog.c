#include "broker/catalog/catalog.h"

#include "broker/catalog/edit.h"
#include "broker/model/names.h"

void catalog_watch(struct catalog *catalog, struct catalog_watcher *watcher)
{
    LIST_INSERT_HEAD(&catalog->watchers, watcher, link);
}

void catalog_unwatch(struct catalog_watcher *watcher)
{
    LIST_REMOVE(watcher, link);
}

void catalog_notify(struct catalog *catalog, uint64_t entity)
{
    struct catalog_watcher *watcher, *following;
    LIST_FOREACH_SAFE (watcher, &catalog->watchers, link, following)
        watcher->changed(watcher, entity);
}

struct name_space *catalog_edit_namespace(const struct catalog *catalog, uint64_t id)
{
    struct name_space *space;
    HASH_FIND(by_id, catalog->namespaces, &id, sizeof id, space);
    return space;
}

const struct name_space *catalog_namespace(const struct catalog *catalog, uint64_t id)
{
    return catalog_edit_namespace(catalog, id);
}

const struct name_space *catalog_next_namespace(const struct catalog *catalog, const struct name_space *previous)
{
    return previous != NULL ? previous->by_id.next : catalog->namespaces;
}

const struct name_space *catalog_find_namespace(const struct catalog *catalog, struct bytes name)
{
    const struct name_space *space = catalog->namespaces;
    while (space != NULL && !bytes_equal_ignoring_case(bytes_of_text(space->name), name))
        space = space->by_id.next;
    return space;
}

struct entity *catalog_edit_entity(const struct catalog *catalog, uint64_t id)
{
    struct entity *entity;
    HASH_FIND(by_id, catalog->entities, &id, sizeof id, entity);
    return entity;
}

const struct entity *catalog_entity(const struct catalog *catalog, uint64_t id)
{
    return catalog_edit_entity(catalog, id);
}

const struct entity *catalog_group_entity(const struct catalog *catalog, uint32_t group)
{
    for (uint32_t index = 0; index < PARTITIONS_MAX && index < group; index++) {
        const struct entity *entity = catalog_entity(catalog, group - index);
        if (entity != NULL)
            return index < entity->partition_count ? entity : NULL;
    }
    return NULL;
}

static void fold(char *folded, struct bytes name)
{
    for (size_t i = 0; i < name.size; i++)
        folded[i] = (char)(name.data[i] >= 'A' && name.data[i] <= 'Z' ? name.data[i] | 0x20 : name.data[i]);
    folded[name.size] = '\0';
}

/* The hash needs no key: only those who may manage a namespace choose the names in its table. */
const struct entity *catalog_find_entity(const struct name_space *space, struct bytes name)
{
    char folded[ENTITY_NAME_LENGTH_MAX + 1];
    struct entity *entity;
    if (name.size > ENTITY_NAME_LENGTH_MAX)
        return NULL;
    fold(folded, name);
    HASH_FIND(by_name, space->entities, folded, (unsigned)name.size, entity);
    return entity;
}

size_t catalog_entity_count(const struct name_space *space)
{
    return HASH_CNT(by_name, space->entities);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const struct entity *const *)a)->folded_name, (*(const struct entity *const *)b)->folded_name);
}

const struct entity **catalog_list_entities(const struct name_space *space, size_t *count)
{
    const struct entity **list = memory_zeroed(catalog_entity_count(space), sizeof(struct entity *));
    *count = 0;
    for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next)
        list[(*count)++] = entity;
    qsort((void *)list, *count, sizeof(struct entity *), compare_names);
    return list;
}

void catalog_add_namespace(struct catalog *catalog, struct name_space *space)
{
    HASH_ADD(by_id, catalog->namespaces, id, sizeof space->id, space);
}

void catalog_add_entity(struct catalog *catalog, struct entity *entity)
{
    struct name_space *space = catalog_edit_namespace(catalog, entity->namespace_id);
    size_t length = strlen(entity->name);
    CHECK(space != NULL);
    entity->folded_name = memory_allocate(length + 1);
    fold(entity->folded_name, bytes_of(entity->name, length));
    HASH_ADD(by_id, catalog->entities, id, sizeof entity->id, entity);
    HASH_ADD_KEYPTR(by_name, space->entities, entity->folded_name, (unsigned)length, entity);
}

void catalog_remove_entity(struct catalog *catalog, struct entity *entity)
{
    struct name_space *space = catalog_edit_namespace(catalog, entity->namespace_id);
    CHECK(space != NULL);
    HASH_DELETE(by_id, catalog->entities, entity);
    HASH_DELETE(by_name, space->entities, entity);
    for (size_t i = 0; i < entity->partition_count; i++) {
        members_free(&entity->partitions[i].founders);
        members_free(&entity->partitions[i].members);
    }
    free(entity->partitions);
    free(entity->name);
    free(entity->folded_name);
    free(entity);
}

void access_rules_free(struct access_rules *access)
{
    for (size_t i = 0; i < access->count; i++)
        free(access->rules[i].name);
    free(access->rules);
    *access = (struct access_rules){0};
}

void catalog_clear(struct catalog *catalog)
{
    while (catalog->entities != NULL)
        catalog_remove_entity(catalog, catalog->entities);
    struct name_space *space = catalog->namespaces;
    HASH_CLEAR(by_id, catalog->namespaces);
    while (space != NULL) {
        struct name_space *following = space->by_id.next;
        access_rules_free(&space->access);
        free(space->name);
        free(space);
        space = following;
    }
    members_free(&catalog->members);
    catalog->version = 0;
}
