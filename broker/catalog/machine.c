#include "broker/catalog/machine.h"

#include "broker/catalog/change.h"
#include "broker/catalog/keeper.h"
#include "broker/machine/registry.h"
#include "broker/model/operations.h"

static struct keeper *keeper_of(const struct step *step)
{
    return CONTAINER_OF(step->instance, struct keeper, service);
}

static void advance_version(struct step *step)
{
    keeper_of(step)->catalog.version++;
    catalog_save_head(step->state, &keeper_of(step)->catalog);
}

static enum status raise_version(struct change_context *change)
{
    uint8_t version = reader_u8(change->reader);
    if (change_check_read(change) != RB_OK)
        return change->error->code;
    change->catalog->cluster_version = MAX(change->catalog->cluster_version, version);
    change_notify(change, 0);
    return RB_OK;
}

static enum status request(struct step *step, uint8_t operation, struct reader *reader, struct error *error)
{
    static enum status (*const changes[])(struct change_context *change) = {
        [OPERATION_CREATE_NAMESPACE] = change_create_namespace,
        [OPERATION_UPDATE_NAMESPACE] = change_update_namespace,
        [OPERATION_CREATE_ENTITY] = change_create_entity,
        [OPERATION_UPDATE_ENTITY] = change_update_entity,
        [OPERATION_DELETE_ENTITY] = change_delete,
        [OPERATION_CREATE_SUBSCRIPTION] = change_create_subscription,
        [OPERATION_UPDATE_SUBSCRIPTION] = change_update_subscription,
        [OPERATION_ADD_RULE] = change_add_rule,
        [OPERATION_REMOVE_RULE] = change_remove_rule,
        [OPERATION_SEAL] = change_seal,
        [OPERATION_CREATE_OPERATOR] = change_create_operator,
        [OPERATION_REVOKE_OPERATOR] = change_revoke_operator,
        [OPERATION_RAISE_VERSION] = raise_version,
        [OPERATION_RESTORE_ENTITY] = change_restore_entity,
        [OPERATION_RESTORE_SUBSCRIPTION] = change_restore_subscription,
        [OPERATION_RESTORE_RULE] = change_restore_rule,
        [OPERATION_DELETE_LEFTOVER] = change_delete_leftover,
        [OPERATION_FINISH_RESTORE] = change_finish_restore,
    };
    if (operation >= ARRAY_LENGTH(changes) || changes[operation] == NULL)
        return error_set(error, RB_UNSUPPORTED, "change %d is not known", operation);
    struct keeper *keeper = keeper_of(step);
    keeper_begin_change(keeper);
    struct change_context change = {.step = step,
                                    .state = step->state,
                                    .catalog = &keeper->catalog,
                                    .changed = &keeper->changed,
                                    .reader = reader,
                                    .error = error,
                                    .version = keeper->catalog.version + 1};
    enum status status = changes[operation](&change);
    access_rules_free(&change.access);
    if (status != RB_OK)
        return status;
    advance_version(step);
    struct buffer *result = state_scratch(step->state);
    buffer_put_varint(result, change.version);
    buffer_put_varint(result, change.subject);
    step_answer(step, buffer_bytes(result));
    return RB_OK;
}

static void members_changed(struct step *step)
{
    advance_version(step);
    buffer_put_u64(&keeper_of(step)->changed, 0);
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
    members_changed(step);
}

static void configure(struct step *step, struct reader *reader)
{
    struct catalog *catalog = &keeper_of(step)->catalog;
    keeper_begin_change(keeper_of(step));
    uint8_t change = reader_u8(reader);
    if (change == MEMBERSHIP_ADMIT) {
        uint32_t node = reader_varint32(reader);
        admit(step, catalog, node, reader_u64(reader));
    } else if (catalog->version == 0) {
        catalog->cluster_version = reader_u8(reader);
        members_read(reader, &catalog->members);
        catalog->last_replica = catalog->members.count;
        catalog->last_group = CATALOG_GROUP;
        members_changed(step);
    }
}

const struct machine_class CATALOG_MACHINE = {.request = request, .configure = configure};
