#include "broker/catalog/records.h"

#include "broker/catalog/edit.h"

enum { KIND_HEAD = 'C', KIND_ENTITY = 'E', KIND_NAMESPACE = 'N', KIND_RETIRED = 'X' };
enum { ACCESS_RULES_MAX = 12 };

void access_rules_write(struct buffer *buffer, const struct access_rules *access)
{
    buffer_put_varint(buffer, access->count);
    for (size_t i = 0; i < access->count; i++) {
        const struct access_rule *rule = &access->rules[i];
        buffer_put_sized(buffer, bytes_of_text(rule->name));
        buffer_put_varint(buffer, rule->rights);
        buffer_put_sized(buffer, bytes_of_text(rule->keys[0]));
        buffer_put_sized(buffer, bytes_of_text(rule->keys[1]));
    }
}

void access_rules_read(struct reader *reader, struct access_rules *access)
{
    uint64_t count = reader_varint(reader);
    if (count > ACCESS_RULES_MAX)
        reader_fail(reader);
    access->count = reader->failed ? 0 : count;
    access->rules = access->count > 0 ? memory_zeroed(access->count, sizeof *access->rules) : NULL;
    for (size_t i = 0; i < access->count; i++) {
        struct access_rule *rule = &access->rules[i];
        rule->name = bytes_to_text(reader_sized(reader));
        rule->rights = reader_varint32(reader);
        for (size_t k = 0; k < ARRAY_LENGTH(rule->keys); k++) {
            struct bytes key = reader_sized(reader);
            if (key.size > KEY_TEXT_LENGTH)
                reader_fail(reader);
            else
                bytes_copy(rule->keys[k], key);
        }
    }
}

void catalog_save_head(struct state *state, const struct catalog *catalog)
{
    struct buffer *value = state_scratch(state);
    buffer_put_varint(value, catalog->version);
    buffer_put_varint(value, catalog->last_namespace);
    buffer_put_varint(value, catalog->last_replica);
    buffer_put_varint(value, catalog->last_group);
    members_write(value, &catalog->members);
    state_put(state, key_of(KIND_HEAD), buffer_bytes(value));
}

static void read_head(struct catalog *catalog, uint64_t id, struct reader *reader)
{
    (void)id;
    catalog->version = reader_varint(reader);
    catalog->last_namespace = reader_varint(reader);
    catalog->last_replica = reader_varint(reader);
    catalog->last_group = reader_varint32(reader);
    members_read(reader, &catalog->members);
}

void namespace_save(struct state *state, const struct name_space *space)
{
    struct buffer *value = state_scratch(state);
    buffer_put_sized(value, bytes_of_text(space->name));
    buffer_put_varint(value, space->created_ms);
    access_rules_write(value, &space->access);
    state_put(state, key_add_u64(key_of(KIND_NAMESPACE), space->id), buffer_bytes(value));
}

static void read_namespace(struct catalog *catalog, uint64_t id, struct reader *reader)
{
    struct name_space *space = NEW(struct name_space);
    space->id = id;
    space->name = bytes_to_text(reader_sized(reader));
    space->created_ms = reader_varint(reader);
    access_rules_read(reader, &space->access);
    catalog_add_namespace(catalog, space);
}

void entity_save(struct state *state, const struct entity *entity)
{
    struct buffer *value = state_scratch(state);
    buffer_put_varint(value, entity->namespace_id);
    buffer_put_u8(value, (uint8_t)entity->kind);
    buffer_put_sized(value, bytes_of_text(entity->name));
    buffer_put_varint(value, entity->version);
    buffer_put_varint(value, entity->created_ms);
    buffer_put_varint(value, entity->updated_ms);
    settings_write(value, &entity->settings);
    buffer_put_varint(value, entity->partition_count);
    for (size_t i = 0; i < entity->partition_count; i++) {
        members_write(value, &entity->partitions[i].founders);
        members_write(value, &entity->partitions[i].members);
    }
    state_put(state, key_add_u64(key_of(KIND_ENTITY), entity->id), buffer_bytes(value));
}

static void read_entity(struct catalog *catalog, uint64_t id, struct reader *reader)
{
    struct entity *entity = NEW(struct entity);
    entity->id = id;
    entity->namespace_id = reader_varint(reader);
    entity->kind = reader_u8(reader);
    entity->name = bytes_to_text(reader_sized(reader));
    entity->version = reader_varint(reader);
    entity->created_ms = reader_varint(reader);
    entity->updated_ms = reader_varint(reader);
    settings_read(reader, &entity->settings);
    entity->partition_count = reader_varint(reader);
    CHECK(entity->partition_count <= PARTITIONS_MAX);
    entity->partitions = memory_zeroed(entity->partition_count, sizeof *entity->partitions);
    for (size_t i = 0; i < entity->partition_count; i++) {
        entity->partitions[i].group = (uint32_t)(id + i);
        members_read(reader, &entity->partitions[i].founders);
        members_read(reader, &entity->partitions[i].members);
    }
    catalog_add_entity(catalog, entity);
}

void entity_erase(struct state *state, const struct entity *entity)
{
    state_delete(state, key_add_u64(key_of(KIND_ENTITY), entity->id));
}

void incarnation_retire(struct state *state, uint64_t incarnation)
{
    state_put(state, key_add_u64(key_of(KIND_RETIRED), incarnation), (struct bytes){0});
}

bool incarnation_is_retired(struct state *state, uint64_t incarnation)
{
    struct bytes value;
    return state_get(state, key_add_u64(key_of(KIND_RETIRED), incarnation), &value);
}

static void read_all(struct catalog *catalog, struct state *state, uint8_t kind,
                     void (*read)(struct catalog *catalog, uint64_t id, struct reader *reader))
{
    struct reader reader = {0};
    for (struct key key = key_of(kind); state_seek(state, &key, key_of(kind), &reader.rest); key = key_successor(key)) {
        read(catalog, load_u64(key.bytes + 1), &reader);
        CHECK(reader_finished(&reader));
    }
}

void catalog_load(struct catalog *catalog, struct state *state)
{
    catalog_clear(catalog);
    read_all(catalog, state, KIND_HEAD, read_head);
    read_all(catalog, state, KIND_NAMESPACE, read_namespace);
    read_all(catalog, state, KIND_ENTITY, read_entity);
}
