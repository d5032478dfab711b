/* The leader's half of description.h. */
#include "broker/partition/description.h"
#include "broker/partition/partition.h"

enum { COMMAND_BYTES_FULL = 256 * 1024 };

struct describer {
    struct service *service;
    const struct name_space *space;
    const struct entity *entity;
    uint64_t base;
    struct buffer *command;
    size_t start;
    bool unbroken; /* the next item belongs in the same command as the last */
};

static void begin_command(struct describer *describer)
{
    describer->command = service_command_begin(describer->service, COMMAND_CONFIGURE);
    describer->start = describer->command->size;
    buffer_put_u8(describer->command, OWN_DESCRIPTION);
    buffer_put_varint(describer->command, describer->base);
    buffer_put_varint(describer->command, describer->entity->version);
}

static struct buffer *begin_item(struct describer *describer, enum description_item item, uint32_t number)
{
    if (describer->command->size - describer->start >= COMMAND_BYTES_FULL && !describer->unbroken) {
        group_command_end(describer->service->group);
        begin_command(describer);
    }
    buffer_put_u8(describer->command, (uint8_t)item);
    buffer_put_varint(describer->command, number);
    return describer->command;
}

static struct target find_target(const struct describer *describer, struct bytes name)
{
    const struct entity *entity = name.size > 0 ? catalog_find_messaging_entity(describer->space, name) : NULL;
    if (entity == NULL)
        return (struct target){0};
    return (struct target){entity->alias, (uint32_t)entity->partition_count,
                           entity->settings.values[SETTING_DUPLICATE_DETECTION] != 0};
}

static void describe_lane(struct describer *describer, uint32_t number, const char *path,
                          const struct settings *settings, enum seal sealed)
{
    struct policy policy = {.sealed = sealed,
                            .path = bytes_of_text(path),
                            .settings = *settings,
                            .forward = find_target(describer, settings_text(settings, SETTING_FORWARD_TO)),
                            .forward_dead_letters =
                                find_target(describer, settings_text(settings, SETTING_FORWARD_DEAD_LETTERS_TO))};
    settings_set_text(&policy.settings, SETTING_USER_METADATA, (struct bytes){0});
    struct buffer encoded = {0};
    policy_write(&encoded, &policy);
    buffer_put_sized(begin_item(describer, ITEM_LANE, number), buffer_bytes(&encoded));
    buffer_free(&encoded);
}

static void describe_subscription(struct describer *describer, const struct subscription *subscription)
{
    char *path = text_format("%s/Subscriptions/%s", describer->entity->name, subscription->name);
    describe_lane(describer, subscription->number, path, &subscription->settings, subscription->sealed);
    free(path);

    if (subscription->rule_removed_version > describer->base) {
        struct buffer *command = begin_item(describer, ITEM_RULES_LEFT, subscription->number);
        buffer_put_varint(command, HASH_CNT(by_name, subscription->rules));
        for (const struct stored_rule *rule = subscription->rules; rule != NULL; rule = rule->by_name.next)
            buffer_put_varint(command, rule->id);
    }
    /* After a recovery, the catalog may have a rule again that the partition has removed. */
    uint64_t known = subscription->rule_removed_version > describer->base + RECOVERY_JUMP / 2 ? 0 : describer->base;
    /* Rules that replace others come in the command that removes those, so that no message falls in between. */
    size_t rule_bytes = 0;
    for (const struct stored_rule *rule = catalog_rules_after(subscription, known); rule != NULL;
         rule = rule->by_name.next) {
        rule_bytes += rule->stored.size;
        describer->unbroken = subscription->rule_removed_version > describer->base && rule_bytes <= RULE_SET_BYTES_MAX;
        struct buffer *command = begin_item(describer, ITEM_RULE, subscription->number);
        buffer_put_varint(command, rule->id);
        buffer_put_sized(command, buffer_bytes(&rule->stored));
    }
    describer->unbroken = false;
}

void partition_propose_description(struct service *service, struct state *state, const struct catalog *catalog)
{
    uint32_t group = group_id(service->group);
    const struct entity *entity = catalog_group_entity(catalog, group);
    uint64_t base = configuration_load(state).version;
    if (entity == NULL || entity->restore != 0 || entity->version <= base)
        return;
    struct describer describer = {service, catalog_namespace(catalog, entity->namespace_id), entity, .base = base};
    const struct subscription *subscription;
    begin_command(&describer);
    describe_lane(&describer, 0, entity->name, &entity->settings, entity->sealed);
    if (entity->subscription_removed_version > base) {
        struct buffer *command = begin_item(&describer, ITEM_LANES_LEFT, entity->last_subscription);
        buffer_put_varint(command, HASH_CNT(by_number, entity->subscriptions));
        for (subscription = entity->subscriptions; subscription != NULL; subscription = subscription->by_number.next)
            buffer_put_varint(command, subscription->number);
    }
    for (subscription = entity->subscriptions; subscription != NULL; subscription = subscription->by_number.next)
        if (subscription->version > base)
            describe_subscription(&describer, subscription);

    if (base == 0 && entity->alias != entity->id) /* A copy's id is above all of its primary's. */
        begin_item(&describer, ITEM_SUCCESSION, 0);

    struct buffer *command = begin_item(&describer, ITEM_ENTITY, entity_group_alias(entity, group));
    buffer_put_varint(command, group - entity->id);
    buffer_put_u8(command, (uint8_t)entity->kind);
    buffer_put_varint(command, entity->last_subscription);
    quotas_write(command, &describer.space->quotas);
    group_command_end(service->group);
}
