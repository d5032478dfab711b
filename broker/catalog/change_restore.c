/* A restore makes its entities, which refuse use; fills them; and then brings them all into use by one change. So it
 * can be broken off at any point, and leaves either all of them whole or none. */
#include "broker/catalog/change.h"
#include "broker/catalog/pairing.h"
#include "broker/model/names.h"

enum status change_check_whole(const struct change_context *change, const struct entity *entity)
{
    if (entity->restore == 0)
        return RB_OK;
    return error_set(change->error, RB_BUSY,
                     "'%s' is being restored. If that was broken off, run it again or delete it", entity->name);
}

static enum status overtaken(struct change_context *change)
{
    error_set(change->error, RB_NOT_FOUND, "an entity was deleted while it was being restored");
    return RB_NOT_FOUND;
}

/* Nodes tell each other of a new version of the catalog only if it has something for the watchers. */
static enum status done(struct change_context *change)
{
    change_notify(change, change->subject);
    return RB_OK;
}

enum status change_delete_leftover(struct change_context *change)
{
    change->restore = reader_u64(change->reader);
    const struct entity *entity =
        catalog_entity(change->catalog, reader_varint(&(struct reader){.rest = change->reader->rest}));
    if (entity != NULL && entity->restore == 0)
        return error_set(change->error, RB_EXISTS, "another restore has finished '%s' meanwhile", entity->name);
    return change_delete(change);
}

/* The entity that the fields of a creation name, if there is one. */
static const struct entity *find_named(const struct catalog *catalog, struct reader fields)
{
    const struct name_space *space = catalog_namespace(catalog, reader_varint(&fields));
    entity_kind_read(&fields);
    return space != NULL ? catalog_find_entity(space, reader_sized(&fields)) : NULL;
}

enum status change_restore_entity(struct change_context *change)
{
    change->restore = reader_u64(change->reader);
    uint64_t created_ms = reader_varint(change->reader);
    uint32_t last_subscription = reader_varint32(change->reader);
    const struct entity *made = find_named(change->catalog, *change->reader);
    if (made != NULL && made->restore == change->restore) {
        change->subject = made->id;
        return done(change);
    }
    uint64_t namespace_id = reader_varint(&(struct reader){.rest = change->reader->rest});
    if (pairing_check_restore(catalog_pairing(change->catalog, namespace_id), change->error) != RB_OK ||
        change_create_entity(change) != RB_OK)
        return change->error->code;
    struct entity *entity = catalog_edit_entity(change->catalog, change->subject);
    entity->restore = change->restore;
    entity->created_ms = created_ms;
    entity->last_subscription = last_subscription;
    entity_save(change->state, entity);
    return RB_OK;
}

/* How a subscription's or a rule's change starts. */
struct part {
    struct entity *topic;
    uint64_t place, created_ms;
    uint32_t subscription;
};

static bool read_part(struct change_context *change, struct part *part)
{
    change->restore = reader_u64(change->reader);
    change->subject = reader_varint(change->reader);
    part->topic = catalog_edit_entity(change->catalog, change->subject);
    part->place = reader_varint(change->reader);
    part->created_ms = reader_varint(change->reader);
    part->subscription = reader_varint32(change->reader);
    return part->topic != NULL && !entity_is_copy(part->topic) && part->topic->restore == change->restore;
}

static enum status too_early(struct change_context *change)
{
    return error_set(change->error, RB_BUSY, "an earlier part of the topic has not arrived");
}

enum status change_restore_subscription(struct change_context *change)
{
    struct part part;
    struct settings settings;
    if (!read_part(change, &part))
        return overtaken(change);
    struct bytes name = reader_sized(change->reader);
    settings_read(change->reader, &settings);
    if (change_check_read(change) != RB_OK || subscription_name_check(name, change->error) != RB_OK ||
        settings_check(&settings, ENTITY_SUBSCRIPTION, change->error) != RB_OK)
        return change->error->code;
    if (part.topic->kind != ENTITY_TOPIC || part.subscription == 0 || part.subscription > part.topic->last_subscription)
        return error_set(change->error, RB_INVALID, "'%s' has no subscription of that number", part.topic->name);
    if (catalog_subscription(part.topic, part.subscription) != NULL ||
        catalog_find_subscription(part.topic, name) != NULL)
        return done(change);
    if (part.place > HASH_CNT(by_number, part.topic->subscriptions))
        return too_early(change);
    struct subscription *subscription = NEW(struct subscription);
    subscription->number = part.subscription;
    subscription->name = bytes_to_text(name);
    subscription->created_ms = part.created_ms;
    catalog_add_subscription(change->catalog, part.topic, subscription, &settings);
    subscription_save(change->state, part.topic, subscription);
    return done(change);
}

enum status change_restore_rule(struct change_context *change)
{
    struct part part;
    struct rule rule;
    if (!read_part(change, &part))
        return overtaken(change);
    rule_read(change->reader, &rule);
    if (change_check_read(change) != RB_OK || rule_check(&rule, change->error) != RB_OK)
        return change->error->code;
    struct subscription *subscription = catalog_edit_subscription(part.topic, part.subscription);
    if (subscription == NULL || part.place > HASH_CNT(by_name, subscription->rules))
        return too_early(change);
    if (catalog_find_rule(subscription, rule.name) == NULL)
        stored_rule_save(change->state, part.topic, subscription,
                         catalog_add_rule(part.topic, subscription, change->version, part.created_ms, &rule));
    return done(change);
}

/* Its partitions may hold subscriptions that the backup's catalog lacked, which this has them delete. Time spent in the
 * backup does not count as idle. */
static void bring_into_use(struct change_context *change, struct entity *entity)
{
    entity->restore = 0;
    entity->updated_ms = step_now_ms(change->step);
    entity->subscription_removed_version = change->version;
    for (struct subscription *each = entity->subscriptions; each != NULL; each = each->by_number.next) {
        each->updated_ms = entity->updated_ms;
        each->version = change->version;
        subscription_save(change->state, entity, each);
    }
    change_touch_entity(change, entity);
}

enum status change_finish_restore(struct change_context *change)
{
    change->restore = reader_u64(change->reader);
    change->subject = reader_varint(change->reader);
    uint64_t expected = reader_varint(change->reader), count = 0;
    if (change_check_read(change) != RB_OK)
        return change->error->code;
    const struct entity *witness = catalog_entity(change->catalog, change->subject);
    if (witness != NULL && witness->restore == 0)
        return done(change);
    for (const struct entity *entity = change->catalog->entities; entity != NULL; entity = entity->by_id.next)
        count += entity->restore == change->restore && !entity_is_copy(entity);
    if (count != expected)
        return overtaken(change);
    for (struct entity *entity = change->catalog->entities; entity != NULL; entity = entity->by_id.next)
        if (entity->restore == change->restore)
            bring_into_use(change, entity);
    return RB_OK;
}
