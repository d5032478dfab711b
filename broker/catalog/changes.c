#include "broker/catalog/changes.h"

#include "broker/catalog/edit.h"
#include "broker/catalog/keeper.h"
#include "broker/catalog/records.h"
#include "broker/machine/registry.h"
#include "broker/model/names.h"
#include "broker/model/operations.h"

enum { NAMESPACES_MAX = 1000, ENTITIES_PER_NAMESPACE_MAX = 10000 };

static struct keeper *keeper_of(const struct step *step)
{
    return CONTAINER_OF(step->instance, struct keeper, service);
}

/* `entity` is 0 for a change to anything else. */
static void record_change(struct step *step, uint64_t entity)
{
    struct keeper *keeper = keeper_of(step);
    keeper->catalog.version++;
    catalog_save_head(step->state, &keeper->catalog);
    buffer_put_u64(&keeper->changed, entity);
}

static enum status answer_change(struct step *step, uint64_t id)
{
    struct buffer *result = state_scratch(step->state);
    buffer_put_varint(result, keeper_of(step)->catalog.version);
    buffer_put_varint(result, id);
    step_answer(step, buffer_bytes(result));
    return RB_OK;
}

static enum status malformed(struct error *error)
{
    return error_set(error, RB_PROTOCOL, "the change is malformed");
}

static enum status check_namespace(const struct catalog *catalog, struct bytes name, struct error *error)
{
    if (namespace_name_check(name, error) != RB_OK)
        return error->code;
    if (catalog_find_namespace(catalog, name) != NULL)
        return error_set(error, RB_EXISTS, "the namespace '%.*s' exists already", BYTES_FORMAT(name));
    if (HASH_CNT(by_id, catalog->namespaces) >= NAMESPACES_MAX)
        return error_set(error, RB_QUOTA, "the cluster has %d namespaces, and takes no more", NAMESPACES_MAX);
    return RB_OK;
}

static enum status create_namespace(struct step *step, struct catalog *catalog, struct reader *reader,
                                    struct error *error)
{
    struct bytes name = reader_sized(reader);
    struct access_rules access;
    access_rules_read(reader, &access);
    if ((reader_finished(reader) ? check_namespace(catalog, name, error) : malformed(error)) != RB_OK) {
        access_rules_free(&access);
        return error->code;
    }
    struct name_space *space = NEW(struct name_space);
    *space = (struct name_space){.id = ++catalog->last_namespace,
                                 .name = bytes_to_text(name),
                                 .created_ms = step_now_ms(step),
                                 .access = access};
    catalog_add_namespace(catalog, space);
    namespace_save(step->state, space);
    record_change(step, 0);
    return answer_change(step, space->id);
}

/* Groups start at each node in turn, which spreads replicas and, as the first is preferred, leaders. Nodes that the
 * asking gateway could reach come before the others. */
static void place(struct catalog *catalog, struct partition_placement *partition, uint64_t live_nodes)
{
    const struct members *nodes = &catalog->members;
    for (int live = 1; live >= 0; live--) {
        for (size_t i = 0; i < nodes->count && partition->members.count < REPLICAS_PER_PARTITION; i++) {
            struct member member = nodes->list[(partition->group + i) % nodes->count];
            if ((int)(live_nodes >> (member.node - 1) & 1) != live)
                continue;
            member.replica = ++catalog->last_replica;
            member.voter = true;
            members_add(&partition->members, member);
        }
    }
    members_copy(&partition->founders, &partition->members);
}

static enum status check_entity(const struct name_space *space, struct bytes name, const struct settings *settings,
                                struct error *error)
{
    if (space == NULL)
        return error_set(error, RB_NOT_FOUND, "the namespace does not exist");
    if (entity_name_check(name, error) != RB_OK || settings_check(settings, error) != RB_OK)
        return error->code;
    if (catalog_find_entity(space, name) != NULL)
        return error_set(error, RB_EXISTS, "The messaging entity '%.*s' already exists.", BYTES_FORMAT(name));
    if (catalog_entity_count(space) >= ENTITIES_PER_NAMESPACE_MAX)
        return error_set(error, RB_QUOTA, "the namespace has %d entities, and takes no more",
                         ENTITIES_PER_NAMESPACE_MAX);
    return RB_OK;
}

static enum status create_entity(struct step *step, struct catalog *catalog, struct reader *reader, struct error *error)
{
    struct entity draft = {.namespace_id = reader_varint(reader), .partition_count = 1};
    draft.kind = reader_u8(reader);
    struct bytes name = reader_sized(reader);
    settings_read(reader, &draft.settings);
    uint64_t live_nodes = reader_u64(reader);
    if (!reader_finished(reader) || draft.kind != ENTITY_QUEUE)
        return malformed(error);
    if (check_entity(catalog_namespace(catalog, draft.namespace_id), name, &draft.settings, error) != RB_OK)
        return error->code;
    if (catalog->last_group > UINT32_MAX - PARTITIONS_MAX)
        return error_set(error, RB_QUOTA, "the cluster has used all its partition ids");

    struct entity *entity = NEW(struct entity);
    *entity = draft;
    entity->id = catalog->last_group + 1;
    entity->name = bytes_to_text(name);
    entity->version = catalog->version + 1;
    entity->created_ms = entity->updated_ms = step_now_ms(step);
    entity->partitions = memory_zeroed(entity->partition_count, sizeof *entity->partitions);
    for (size_t i = 0; i < entity->partition_count; i++) {
        entity->partitions[i].group = ++catalog->last_group;
        place(catalog, &entity->partitions[i], live_nodes);
    }
    catalog_add_entity(catalog, entity);
    entity_save(step->state, entity);
    record_change(step, entity->id);
    return answer_change(step, entity->id);
}

static enum status delete_entity(struct step *step, struct catalog *catalog, struct reader *reader, struct error *error)
{
    uint64_t id = reader_varint(reader);
    struct entity *entity = catalog_edit_entity(catalog, id);
    if (entity == NULL)
        return error_set(error, RB_NOT_FOUND, "The messaging entity could not be found.");
    entity_erase(step->state, entity);
    catalog_remove_entity(catalog, entity);
    record_change(step, id);
    return answer_change(step, id);
}

static enum status request(struct step *step, uint8_t operation, struct reader *reader, struct error *error)
{
    struct catalog *catalog = &keeper_of(step)->catalog;
    switch (operation) {
    case OPERATION_CREATE_NAMESPACE:
        return create_namespace(step, catalog, reader, error);
    case OPERATION_CREATE_ENTITY:
        return create_entity(step, catalog, reader, error);
    case OPERATION_DELETE_ENTITY:
        return delete_entity(step, catalog, reader, error);
    default:
        return error_set(error, RB_UNSUPPORTED, "change %d is not known", operation);
    }
}

static bool renew_replica(struct catalog *catalog, struct members *members, uint32_t node, uint64_t incarnation)
{
    for (size_t i = 0; i < members->count; i++) {
        if (members->list[i].node == node) {
            members->list[i].replica = ++catalog->last_replica;
            members->list[i].incarnation = incarnation;
            return true;
        }
    }
    return false;
}

/* The node has lost its data. Each of its replicas gets a successor, which that group's leader will fill. */
static void admit(struct step *step, struct catalog *catalog, uint32_t node, uint64_t incarnation)
{
    const struct member *member = members_on_node(&catalog->members, node);
    if (member == NULL || member->incarnation == incarnation || incarnation_is_retired(step->state, incarnation))
        return;
    incarnation_retire(step->state, member->incarnation);
    renew_replica(catalog, &catalog->members, node, incarnation);
    for (struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next) {
        bool changed = false;
        for (size_t i = 0; i < entity->partition_count; i++)
            changed |= renew_replica(catalog, &entity->partitions[i].members, node, incarnation);
        if (changed)
            entity_save(step->state, entity);
    }
    record_change(step, 0);
}

static void configure(struct step *step, struct reader *reader)
{
    struct catalog *catalog = &keeper_of(step)->catalog;
    uint8_t change = reader_u8(reader);
    if (change == MEMBERSHIP_ADMIT) {
        uint32_t node = reader_varint32(reader);
        admit(step, catalog, node, reader_u64(reader));
    } else if (catalog->version == 0) {
        members_read(reader, &catalog->members);
        catalog->last_replica = catalog->members.count;
        catalog->last_group = CATALOG_GROUP;
        record_change(step, 0);
    }
}

const struct machine_class CATALOG_MACHINE = {.request = request, .configure = configure};
