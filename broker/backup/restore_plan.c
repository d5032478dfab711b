#include "broker/backup/restore_plan.h"

#include "broker/backup/restore_access.h"
#include "broker/catalog/pairing.h"
#include "broker/gateway/access.h"
#include "broker/gateway/manage.h"
#include "broker/model/names.h"

void restore_plan_free(struct restore_plan *plan)
{
    for (size_t i = 0; i < plan->namespace_count; i++)
        access_rules_free(&plan->namespaces[i].access);
    free(plan->namespaces);
    free(plan->entities);
    free(plan->issuers);
    *plan = (struct restore_plan){0};
}

static int compare_with_group(const void *group, const void *planned)
{
    const struct entity *entity = ((const struct planned_entity *)planned)->source;
    uint32_t wanted = *(const uint32_t *)group;
    return (wanted >= entity->id + entity->partition_count) - (wanted < entity->id);
}

const struct planned_entity *restore_plan_find(const struct restore_plan *plan, uint32_t old_group)
{
    return bsearch(&old_group, plan->entities, plan->entity_count, sizeof *plan->entities, compare_with_group);
}

/* Takes over the name. */
static struct access_rule *add_rule(struct access_rules *access, const struct access_rule *rule, char *name)
{
    access->rules = memory_resize(access->rules, access->count + 1, sizeof *access->rules);
    struct access_rule *added = &access->rules[access->count++];
    *added = *rule;
    added->name = name;
    return added;
}

static struct access_rules copy_rules(const struct access_rules *old, bool new_keys, struct platform *platform)
{
    struct access_rules access = {0};
    for (size_t i = 0; i < old->count; i++) {
        struct access_rule *rule = add_rule(&access, &old->rules[i], text_copy(old->rules[i].name));
        for (size_t k = 0; k < ARRAY_LENGTH(rule->keys) && new_keys; k++)
            manage_generate_key(platform, rule->keys[k]);
    }
    return access;
}

struct access_rules restore_plan_keys(const struct planned_entity *entity, struct platform *platform)
{
    enum key_outcome keys = entity->space->keys;
    bool is_copy = !bytes_equal_ignoring_case(bytes_of_text(entity->name), bytes_of_text(entity->source->name));
    return copy_rules(&entity->source->access, keys == KEYS_GENERATED || (keys == KEYS_KEPT && is_copy), platform);
}

static bool has_key(const struct access_rules *access, const char *key)
{
    for (size_t i = 0; i < access->count; i++)
        if (strcmp(access->rules[i].keys[0], key) == 0 || strcmp(access->rules[i].keys[1], key) == 0)
            return true;
    return false;
}

static bool has_name(const struct access_rules *access, const char *name)
{
    for (size_t i = 0; i < access->count; i++)
        if (bytes_equal_ignoring_case(bytes_of_text(access->rules[i].name), bytes_of_text(name)))
            return true;
    return false;
}

static bool share_a_key(const struct access_rules *some, const struct access_rules *others)
{
    for (size_t i = 0; i < some->count; i++)
        if (has_key(others, some->rules[i].keys[0]) || has_key(others, some->rules[i].keys[1]))
            return true;
    return false;
}

static bool is_in_use(const struct name_space *space)
{
    for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next)
        if (entity->restore == 0)
            return true;
    return false;
}

/* Or its twin in a paired region, which has an id of its own. */
static bool is_the_original(const struct name_space *space, const struct name_space *source)
{
    return space->created_ms == source->created_ms &&
           bytes_equal_ignoring_case(bytes_of_text(space->name), bytes_of_text(source->name));
}

static bool has_a_key_of(const struct name_space *space, const struct name_space *source)
{
    for (const struct entity *entity = source->entities; entity != NULL; entity = entity->by_name.next) {
        const struct entity *namesake =
            entity->access.count > 0 ? catalog_find_entity(space, bytes_of_text(entity->name)) : NULL;
        if (namesake != NULL && share_a_key(&entity->access, &namesake->access))
            return true;
    }
    return share_a_key(&source->access, &space->access);
}

static enum key_outcome choose_keys(const struct name_space *source, const struct name_space *present,
                                    const struct catalog *cluster, bool whole)
{
    if (present != NULL && (is_the_original(present, source) || (!whole && is_in_use(present))))
        return KEYS_KEPT;
    for (const struct name_space *other = NULL; (other = catalog_next_namespace(cluster, other)) != NULL;)
        if (other != present && (is_the_original(other, source) || has_a_key_of(other, source)))
            return KEYS_GENERATED;
    return KEYS_RESTORED;
}

/* No key that works stops working. A rule whose name is taken comes in under one that answers to it too. */
static void merge_keys(struct planned_namespace *space, const struct access_rules *present, struct platform *platform)
{
    struct access_rules restored = copy_rules(&space->source->access, space->keys == KEYS_GENERATED, platform);
    for (size_t i = 0; i < present->count; i++)
        add_rule(&space->access, &present->rules[i], text_copy(present->rules[i].name));
    for (const struct access_rule *rule = restored.rules; rule < restored.rules + restored.count; rule++) {
        if (space->keys == KEYS_GENERATED ? has_name(present, rule->name)
                                          : has_key(present, rule->keys[0]) && has_key(present, rule->keys[1]))
            continue;
        char *name = text_copy(rule->name);
        while (has_name(&space->access, name)) {
            char *longer = text_format("%s" RESTORED_RULE_SUFFIX, name);
            free(name);
            name = longer;
        }
        add_rule(&space->access, rule, name);
    }
    access_rules_free(&restored);
}

static enum status plan_namespace(struct planned_namespace *space, bool whole, const struct catalog *cluster,
                                  struct platform *platform, struct error *error)
{
    const struct name_space *present = catalog_find_namespace(cluster, bytes_of_text(space->name));
    if (namespace_name_check(bytes_of_text(space->name), error) != RB_OK)
        return error->code;
    space->exists = present != NULL;
    space->keys = choose_keys(space->source, present, cluster, whole);
    space->quotas = present != NULL && is_in_use(present) ? present->quotas : space->source->quotas;
    if (space->keys != KEYS_KEPT)
        merge_keys(space, present != NULL ? &present->access : &(struct access_rules){0}, platform);
    if (space->access.count > ACCESS_RULES_MAX)
        return error_set(error, RB_QUOTA,
                         "with the backup's, the namespace '%s' would have %zu keys, and takes %d: delete some first",
                         space->name, space->access.count, ACCESS_RULES_MAX);
    return RB_OK;
}

static enum status plan_entity(struct planned_entity *entity, const struct catalog *cluster, struct error *error)
{
    const struct name_space *space = catalog_find_namespace(cluster, bytes_of_text(entity->space->name));
    const struct entity *present = space != NULL ? catalog_find_entity(space, bytes_of_text(entity->name)) : NULL;
    if (present != NULL && present->restore == 0)
        return error_set(error, RB_EXISTS,
                         "'%s' exists in the namespace '%s', and is never overwritten: delete it, or restore with "
                         "--as NAME. Nothing was written",
                         present->name, space->name);
    if (space != NULL && pairing_check_restore(space->pairing, error) != RB_OK)
        return error->code;
    entity->leftover = present != NULL ? present->id : 0;
    return entity_name_check(bytes_of_text(entity->name), error);
}

static enum status find_selected(const struct catalog *backup, const struct selection *selection,
                                 const struct name_space **space, const struct entity **entity, struct error *error)
{
    if (selection->namespace_name == NULL)
        return RB_OK;
    *space = catalog_find_namespace(backup, bytes_of_text(selection->namespace_name));
    if (*space == NULL)
        return error_set(error, RB_NOT_FOUND, "the backup has no namespace '%s'", selection->namespace_name);
    if (selection->entity_name == NULL)
        return RB_OK;
    *entity = catalog_find_entity(*space, bytes_of_text(selection->entity_name));
    if (*entity == NULL)
        return error_set(error, RB_NOT_FOUND, "the backup has no queue or topic '%s' in the namespace '%s'",
                         selection->entity_name, (*space)->name);
    return RB_OK;
}

static int compare_entities(const void *a, const void *b)
{
    uint64_t left = ((const struct planned_entity *)a)->source->id,
             right = ((const struct planned_entity *)b)->source->id;
    return (left > right) - (left < right);
}

enum status restore_plan_make(struct restore_plan *plan, const struct catalog *backup,
                              const struct selection *selection, const struct catalog *cluster,
                              struct platform *platform, struct error *error)
{
    const struct name_space *only_space = NULL;
    const struct entity *only_entity = NULL;
    if (backup->cluster_version > cluster->cluster_version)
        return error_set(error, RB_UNSUPPORTED,
                         "the backup is of version %d, and the cluster is at %d: upgrade it, and finalize that, first",
                         backup->cluster_version, cluster->cluster_version);
    if (find_selected(backup, selection, &only_space, &only_entity, error) != RB_OK)
        return error->code;
    const char *space_name = only_entity == NULL ? selection->new_name : NULL;
    const char *entity_name = only_entity != NULL ? selection->new_name : NULL;
    plan->namespaces = memory_zeroed(HASH_CNT(by_id, backup->namespaces), sizeof *plan->namespaces);
    plan->entities = memory_zeroed(HASH_CNT(by_id, backup->entities), sizeof *plan->entities);
    for (const struct name_space *source = NULL; (source = catalog_next_namespace(backup, source)) != NULL;) {
        if (only_space != NULL && source != only_space)
            continue;
        struct planned_namespace *space = &plan->namespaces[plan->namespace_count++];
        *space = (struct planned_namespace){.source = source, .name = space_name != NULL ? space_name : source->name};
        for (const struct entity *each = source->entities; each != NULL; each = each->by_name.next)
            if (only_entity == NULL || each == only_entity)
                plan->entities[plan->entity_count++] =
                    (struct planned_entity){each, space, .name = entity_name != NULL ? entity_name : each->name};
    }
    qsort(plan->entities, plan->entity_count, sizeof *plan->entities, compare_entities);
    for (size_t i = 0; i < plan->entity_count; i++)
        if (plan_entity(&plan->entities[i], cluster, error) != RB_OK)
            return error->code;
    for (size_t i = 0; i < plan->namespace_count; i++)
        if (plan_namespace(&plan->namespaces[i], only_entity == NULL, cluster, platform, error) != RB_OK)
            return error->code;
    return restore_plan_access(plan, backup, only_space == NULL, cluster, error);
}
