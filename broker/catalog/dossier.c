/*     'J' | namespace: 8 | number: 4 | 0: 1   ->   serial: 8 | a part of a dossier, in a row of its own */
#include "broker/catalog/dossier.h"

#include <xxhash.h>

#include "broker/catalog/spread.h"

enum { KIND_DOSSIER_PART = 'J' };

static void write_records(struct buffer *records, struct state *state, enum record_owner owner, uint64_t id)
{
    for (const struct record_class *each = RECORD_CLASSES; each->kind != 0; each++) {
        struct key prefix = key_add_u64(key_of(each->kind), id);
        struct bytes value;
        for (struct key key = prefix; each->owner == owner && record_seek(state, &key, prefix, &value);
             key = key_successor(key)) {
            buffer_put_u8(records, each->kind);
            buffer_put_sized(records, key_fields(&key, prefix).rest);
            buffer_put_sized(records, value);
        }
    }
}

static void put_sized_and_empty(struct buffer *buffer, struct buffer *part)
{
    buffer_put_sized(buffer, buffer_bytes(part));
    part->size = 0;
}

uint64_t dossier_hash(const struct catalog *catalog, struct state *state, const struct pairing *pairing)
{
    struct buffer facts = {0};
    buffer_put_varint(&facts, pairing->version);
    write_records(&facts, state, OF_NAMESPACE, pairing->namespace_id);
    uint64_t hash = XXH3_64bits(facts.data, facts.size);
    buffer_free(&facts);
    const struct name_space *space = catalog_namespace(catalog, pairing->namespace_id);
    for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next) {
        uint8_t version[8];
        store_u64(version, entity->version);
        hash += XXH3_64bits_withSeed(version, sizeof version, entity->alias);
    }
    return hash;
}

static int compare_aliases(const void *a, const void *b)
{
    uint32_t left = (*(const struct entity *const *)a)->alias, right = (*(const struct entity *const *)b)->alias;
    return (left > right) - (left < right);
}

/* In an array for the caller to free. `space` may be NULL. */
static struct entity **list_by_alias(const struct name_space *space, size_t *count)
{
    struct entity **list = memory_zeroed(space != NULL ? catalog_entity_count(space) : 0, sizeof(struct entity *));
    *count = 0;
    for (struct entity *entity = space != NULL ? space->entities : NULL; entity != NULL; entity = entity->by_name.next)
        list[(*count)++] = entity;
    qsort((void *)list, *count, sizeof(struct entity *), compare_aliases);
    return list;
}

void dossier_write(struct buffer *dossier, const struct catalog *catalog, struct state *state,
                   const struct pairing *pairing, uint64_t base)
{
    struct buffer part = {0};
    size_t count;
    struct entity **entities = list_by_alias(catalog_namespace(catalog, pairing->namespace_id), &count);
    buffer_put_varint(dossier, base);
    buffer_put_varint(dossier, catalog->version);
    buffer_put_u64(dossier, dossier_hash(catalog, state, pairing));
    buffer_put_varint(dossier, catalog->last_group);
    accord_write(dossier, &pairing->accord);
    write_records(&part, state, OF_NAMESPACE, pairing->namespace_id);
    put_sized_and_empty(dossier, &part);
    for (size_t i = 0; i < count; i++)
        buffer_put_varint(&part, entities[i]->alias);
    put_sized_and_empty(dossier, &part);
    for (size_t i = 0; i < count; i++) {
        if (entities[i]->version <= base)
            continue;
        buffer_put_varint(dossier, entities[i]->alias);
        entity_write(&part, entities[i]);
        put_sized_and_empty(dossier, &part);
        write_records(&part, state, OF_ENTITY, entities[i]->id);
        put_sized_and_empty(dossier, &part);
    }
    free((void *)entities);
    buffer_free(&part);
}

/* One dossier being applied. */
struct following {
    struct change_context *change;
    struct name_space *space;
    uint64_t live_nodes, full_nodes;
    bool staged;
};

static void erase_under(struct state *state, struct key prefix)
{
    struct bytes value;
    for (struct key key = prefix; record_seek(state, &key, prefix, &value); key = key_successor(key))
        state_delete(state, key);
}

static void replace_records(struct state *state, enum record_owner owner, uint64_t id, struct bytes records)
{
    for (const struct record_class *each = RECORD_CLASSES; each->kind != 0; each++) {
        if (each->owner != owner)
            continue;
        struct key prefix = key_add_u64(key_of(each->kind), id);
        erase_under(state, prefix);
        for (struct reader reader = reader_of(records); reader_has_more(&reader);) {
            uint8_t kind = reader_u8(&reader);
            struct bytes rest = reader_sized(&reader), value = reader_sized(&reader);
            if (kind == each->kind)
                state_put(state, key_add(prefix, rest), value);
        }
    }
}

/* Any link may rest on one of its keys. */
static void notify_of(struct change_context *change, const struct entity *entity)
{
    change_notify(change, entity->access.count > 0 ? 0 : entity->id);
}

static void drop_entity(struct change_context *change, struct entity *entity)
{
    notify_of(change, entity);
    replace_records(change->state, OF_ENTITY, entity->id, (struct bytes){0});
    entity_erase(change->state, entity);
    catalog_remove_entity(change->catalog, entity);
}

void dossier_drop_entities(struct change_context *change, struct name_space *space, bool staged)
{
    struct name_space *holder = staged ? space->staging : space;
    while (holder != NULL && holder->entities != NULL)
        drop_entity(change, holder->entities);
}

static struct name_space *holder_of(const struct following *following)
{
    return following->staged ? following->space->staging : following->space;
}

static void drop_unlisted(const struct following *following, struct reader aliases)
{
    size_t count;
    struct entity **entities = list_by_alias(holder_of(following), &count);
    uint32_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        while (listed < entities[i]->alias && reader_has_more(&aliases))
            listed = reader_varint32(&aliases);
        if (listed != entities[i]->alias)
            drop_entity(following->change, entities[i]);
    }
    free((void *)entities);
}

static void place(const struct following *following, struct entity *entity)
{
    struct catalog *catalog = following->change->catalog;
    entity->id = catalog->last_group + 1;
    entity->partitions = memory_zeroed(entity->partition_count, sizeof *entity->partitions);
    for (size_t i = 0; i < entity->partition_count; i++) {
        entity->partitions[i].group = ++catalog->last_group;
        spread_place(catalog, &entity->partitions[i], following->live_nodes, following->full_nodes);
    }
    catalog->last_group = MAX(catalog->last_group, (uint32_t)entity->id); /* A relay uses one up too. */
}

/* Clients are checked against the old copy until the fresh one is complete, so a revoked key must go there too. */
static void pass_keys_to_old_copy(const struct following *following, const struct entity *staged)
{
    struct change_context *change = following->change;
    const struct entity *namesake = catalog_find_entity(following->space, bytes_of_text(staged->name));
    if (namesake == NULL)
        return;
    struct entity *old = catalog_edit_entity(change->catalog, namesake->id);
    struct buffer keys = {0};
    access_rules_write(&keys, &staged->access);
    struct reader reader = reader_of(buffer_bytes(&keys));
    notify_of(change, old);
    access_rules_free(&old->access);
    access_rules_read(&reader, &old->access);
    entity_save(change->state, old);
    buffer_free(&keys);
}

/* One that is known keeps its place in the tables, whose order must be that of the ids on every replica. */
static void follow_entity(const struct following *following, struct reader *dossier)
{
    struct change_context *change = following->change;
    uint32_t alias = reader_varint32(dossier);
    struct reader fields = reader_of(reader_sized(dossier));
    struct entity *entity = catalog_edit_alias(holder_of(following), alias);
    struct settings settings;
    if (entity != NULL) {
        notify_of(change, entity);
        catalog_remove_entity_parts(change->catalog, entity);
        entity_read(&fields, entity, &settings);
        catalog_set_settings(change->catalog, entity, NULL, &settings);
    } else {
        entity = NEW(struct entity);
        *entity = (struct entity){.namespace_id = following->space->id, .alias = alias, .staged = following->staged};
        entity_read(&fields, entity, &settings);
        place(following, entity);
        catalog_add_entity(change->catalog, entity, &settings);
    }
    CHECK(reader_finished(&fields));
    entity_save(change->state, entity);
    notify_of(change, entity);
    replace_records(change->state, OF_ENTITY, entity->id, reader_sized(dossier));
    catalog_load_entity_parts(change->catalog, change->state, entity->id);
    if (following->staged)
        pass_keys_to_old_copy(following, entity);
}

/* Returns whether they differed. */
static bool follow_namespace(const struct following *following, struct bytes records)
{
    struct state *state = following->change->state;
    struct buffer present = {0};
    write_records(&present, state, OF_NAMESPACE, following->space->id);
    bool differs = !bytes_equal(buffer_bytes(&present), records);
    buffer_free(&present);
    if (differs)
        replace_records(state, OF_NAMESPACE, following->space->id, records);
    return differs;
}

/* Changes the records alone, from which the catalog must then be loaded. */
static void bring_copy_into_use(const struct following *following)
{
    struct pairing *pairing = following->space->pairing;
    const struct name_space *staging = following->space->staging;
    dossier_drop_entities(following->change, following->space, false);
    for (const struct entity *each = staging != NULL ? staging->entities : NULL; each != NULL;
         each = each->by_name.next) {
        struct entity entity = *each;
        entity.staged = false;
        entity_save(following->change->state, &entity);
    }
    pairing->held_stream = pairing->accord.stream;
    pairing->tail = TAIL_NONE;
}

static bool is_next(const struct pairing *pairing, const struct accord *accord, uint64_t base, uint64_t version)
{
    const struct accord *known = &pairing->accord;
    return !pairing_is_primary(pairing) && (known->epoch == 0 || accord->era == known->era) &&
           accord->epoch >= known->epoch && version > pairing->followed &&
           (base == 0 || (accord->stream == known->stream && base <= pairing->followed));
}

/* Versions and group ids never fall behind the primary's, so those that are given out after a promotion are new. */
static bool follow(struct following *following, struct reader dossier)
{
    struct change_context *change = following->change;
    struct catalog *catalog = change->catalog;
    struct pairing *pairing = following->space->pairing;
    uint64_t base = reader_varint(&dossier), version = reader_varint(&dossier), hash = reader_u64(&dossier);
    uint32_t last_group = reader_varint32(&dossier);
    struct accord accord = accord_read(&dossier);
    struct bytes records = reader_sized(&dossier), aliases = reader_sized(&dossier);
    if (dossier.failed || !is_next(pairing, &accord, base, version))
        return false;
    catalog->version = MAX(catalog->version, version);
    catalog->last_group = MAX(catalog->last_group, last_group);
    bool is_new_accord = accord.epoch != pairing->accord.epoch || accord.phase != pairing->accord.phase ||
                         accord.stream != pairing->accord.stream;
    if (accord.stream != pairing->accord.stream)
        dossier_drop_entities(change, following->space, true);
    pairing->accord = accord;
    pairing->version = is_new_accord ? catalog->version + 1 : pairing->version;
    pairing->followed = version;
    pairing->followed_hash = hash;
    pairing->followed_group = last_group;

    following->staged = accord.stream != pairing->held_stream;
    drop_unlisted(following, reader_of(aliases));
    while (reader_has_more(&dossier))
        follow_entity(following, &dossier);
    bool is_complete = following->staged && pairing->tail != TAIL_HELD &&
                       (accord.phase == PHASE_STEADY || accord.phase == PHASE_TAKING_OVER);
    if (is_complete)
        bring_copy_into_use(following);
    pairing_save(change->state, pairing);
    bool reloads = follow_namespace(following, records) || is_complete;
    if (reloads) {
        catalog_save_head(change->state, catalog);
        CHECK(catalog_load(catalog, change->state));
    }
    change_notify(change, reloads || is_new_accord ? 0 : CATALOG_GROUP);
    return true;
}

static struct key parts_key(uint64_t namespace_id)
{
    return key_add_u64(key_of(KIND_DOSSIER_PART), namespace_id);
}

static struct key part_key(uint64_t namespace_id, uint32_t number)
{
    return key_add_u8(key_add_u32(parts_key(namespace_id), number), 0);
}

void dossier_drop_parts(struct state *state, uint64_t namespace_id)
{
    erase_under(state, parts_key(namespace_id));
}

bool dossier_take_part(struct change_context *change)
{
    struct reader *reader = change->reader;
    struct following following = {.change = change,
                                  .space = catalog_edit_namespace(change->catalog, reader_varint(reader))};
    following.live_nodes = reader_u64(reader);
    following.full_nodes = reader_u64(reader);
    uint64_t serial = reader_u64(reader);
    uint32_t number = reader_varint32(reader);
    bool is_last = reader_u8(reader) != 0;
    if (reader->failed || following.space == NULL || following.space->pairing == NULL)
        return false;
    uint64_t id = following.space->id;
    struct bytes value;
    if (number == 0)
        dossier_drop_parts(change->state, id);
    else if (!state_get(change->state, part_key(id, number - 1), &value) || load_u64(value.data) != serial)
        return false;
    if (!is_last) {
        struct buffer *part = state_scratch(change->state);
        buffer_put_u64(part, serial);
        buffer_put(part, reader->rest);
        state_put(change->state, part_key(id, number), buffer_bytes(part));
        return false;
    }
    struct buffer dossier = {0};
    for (uint32_t earlier = 0; earlier < number && state_get(change->state, part_key(id, earlier), &value); earlier++)
        buffer_put(&dossier, bytes_after(value, sizeof serial));
    buffer_put(&dossier, reader->rest);
    dossier_drop_parts(change->state, id);
    bool changed = follow(&following, reader_of(buffer_bytes(&dossier)));
    buffer_free(&dossier);
    return changed;
}
