/* Changes to subscriptions and rules. The gateway has checked a rule's content. */
#include "broker/catalog/change.h"
#include "broker/model/names.h"

struct place {
    const struct name_space *space;
    struct entity *topic;
    struct subscription *subscription;
};

static bool read_topic(struct change_context *change, struct place *place)
{
    change->subject = reader_varint(change->reader);
    place->topic = catalog_edit_entity(change->catalog, change->subject);
    if (place->topic == NULL || place->topic->kind != ENTITY_TOPIC) {
        error_set(change->error, RB_NOT_FOUND, "The messaging entity could not be found: there is no such topic.");
        return false;
    }
    place->space = catalog_namespace(change->catalog, place->topic->namespace_id);
    return change_check_primary(change, place->space->id) == RB_OK && change_check_whole(change, place->topic) == RB_OK;
}

static bool read_subscription(struct change_context *change, struct place *place)
{
    if (!read_topic(change, place))
        return false;
    place->subscription = catalog_edit_subscription(place->topic, reader_varint32(change->reader));
    if (place->subscription == NULL)
        error_set(change->error, RB_NOT_FOUND,
                  "The messaging entity could not be found: there is no such subscription.");
    return place->subscription != NULL;
}

void change_touch_subscription(struct change_context *change, struct entity *topic, struct subscription *subscription)
{
    subscription->version = change->version;
    subscription->sealed = SEAL_NONE;
    subscription_save(change->state, topic, subscription);
    change_touch_entity(change, topic);
}

static void finish(struct change_context *change, const struct place *place)
{
    place->subscription->updated_ms = step_now_ms(change->step);
    place->subscription->idle_check_ms = 0; /* Its limit may be lower now. */
    change_touch_subscription(change, place->topic, place->subscription);
}

/* `replaced` may be NULL. */
static enum status check_filter_quota(struct change_context *change, const struct place *place, const struct rule *rule,
                                      const struct stored_rule *replaced)
{
    bool correlates = rule->filter == FILTER_CORRELATION;
    if (replaced != NULL && (replaced->rule.filter == FILTER_CORRELATION) == correlates)
        return RB_OK;
    return correlates ? change_check_quota(change, place->space, QUOTA_CORRELATION_FILTERS,
                                           place->topic->correlation_filter_count + 1)
                      : change_check_quota(change, place->space, QUOTA_SQL_FILTERS, place->topic->sql_filter_count + 1);
}

/* A copy stays in the partition where its message arrived, and all of a session must lie in one. */
static enum status check_action(struct change_context *change, const struct entity *topic,
                                const struct settings *subscription, const struct rule *rule)
{
    if (topic->partition_count == 1 || !subscription->values[SETTING_REQUIRES_SESSION] || !rule_sets_session(rule))
        return RB_OK;
    return error_set(change->error, RB_INVALID,
                     "a rule cannot set sys.SessionId in a subscription with sessions of a partitioned topic: let one "
                     "without sessions forward to a queue that has them");
}

static void add_rule(struct change_context *change, const struct place *place, const struct rule *rule)
{
    stored_rule_save(
        change->state, place->topic, place->subscription,
        catalog_add_rule(place->topic, place->subscription, change->version, step_now_ms(change->step), rule));
}

static void remove_rule(struct change_context *change, const struct place *place, struct stored_rule *rule)
{
    stored_rule_erase(change->state, place->topic, place->subscription, rule);
    catalog_remove_rule(place->topic, place->subscription, rule);
    place->subscription->rule_removed_version = change->version;
}

enum status change_create_subscription(struct change_context *change)
{
    struct place place;
    struct settings settings;
    struct rule rule;
    if (!read_topic(change, &place))
        return change->error->code;
    struct bytes name = reader_sized(change->reader);
    settings_read(change->reader, &settings);
    rule_read(change->reader, &rule);
    if (change_check_read(change) != RB_OK || subscription_name_check(name, change->error) != RB_OK)
        return change->error->code;
    if (catalog_find_subscription(place.topic, name) != NULL)
        return error_set(change->error, RB_EXISTS, "The messaging entity '%s/Subscriptions/%.*s' already exists.",
                         place.topic->name, BYTES_FORMAT(name));
    if (place.topic->last_subscription == SUBSCRIPTION_NUMBER_MAX)
        return error_set(change->error, RB_QUOTA, "the topic has used all its subscription numbers");
    if (change_check_settings(change, place.space, ENTITY_SUBSCRIPTION, (struct bytes){0}, NULL, &settings) != RB_OK ||
        change_check_quota(change, place.space, QUOTA_SUBSCRIPTIONS,
                           HASH_CNT(by_number, place.topic->subscriptions) + 1) != RB_OK ||
        check_filter_quota(change, &place, &rule, NULL) != RB_OK ||
        check_action(change, place.topic, &settings, &rule) != RB_OK)
        return change->error->code;

    place.subscription = NEW(struct subscription);
    place.subscription->number = ++place.topic->last_subscription;
    place.subscription->name = bytes_to_text(name);
    place.subscription->created_ms = step_now_ms(change->step);
    catalog_add_subscription(change->catalog, place.topic, place.subscription, &settings);
    add_rule(change, &place, &rule);
    finish(change, &place);
    return RB_OK;
}

enum status change_update_subscription(struct change_context *change)
{
    struct place place;
    struct settings settings;
    if (!read_subscription(change, &place))
        return change->error->code;
    uint64_t if_version = reader_varint(change->reader);
    settings_read(change->reader, &settings);
    if (change_check_read(change) != RB_OK ||
        change_check_version(change, if_version, place.subscription->version) != RB_OK ||
        change_check_settings(change, place.space, ENTITY_SUBSCRIPTION, (struct bytes){0},
                              &place.subscription->settings, &settings) != RB_OK)
        return change->error->code;
    catalog_set_settings(change->catalog, place.topic, place.subscription, &settings);
    finish(change, &place);
    return RB_OK;
}

void change_delete_subscription(struct change_context *change, struct entity *topic, struct subscription *subscription)
{
    subscription_erase(change->state, topic, subscription);
    catalog_remove_subscription(change->catalog, topic, subscription);
    topic->subscription_removed_version = change->version;
    change_touch_entity(change, topic);
}

static enum status rule_not_found(struct change_context *change, struct bytes name)
{
    return error_set(change->error, RB_NOT_FOUND, "The messaging entity '%.*s' could not be found.",
                     BYTES_FORMAT(name));
}

enum status change_add_rule(struct change_context *change)
{
    struct place place;
    struct rule rule;
    if (!read_subscription(change, &place))
        return change->error->code;
    bool replace = reader_u8(change->reader) != 0;
    rule_read(change->reader, &rule);
    if (change_check_read(change) != RB_OK)
        return change->error->code;
    struct stored_rule *existing = catalog_edit_rule(place.subscription, rule.name);
    if (existing != NULL && !replace)
        return error_set(change->error, RB_EXISTS, "The messaging entity '%.*s' already exists.",
                         BYTES_FORMAT(rule.name));
    if (existing == NULL && replace)
        return rule_not_found(change, rule.name);
    if (check_filter_quota(change, &place, &rule, existing) != RB_OK ||
        check_action(change, place.topic, &place.subscription->settings, &rule) != RB_OK)
        return change->error->code;
    if (existing != NULL)
        remove_rule(change, &place, existing);
    add_rule(change, &place, &rule);
    finish(change, &place);
    return RB_OK;
}

static enum status check_replacement(struct change_context *change, const struct place *place, struct reader rules)
{
    uint64_t counts[2] = {place->topic->sql_filter_count, place->topic->correlation_filter_count};
    for (const struct stored_rule *old = place->subscription->rules; old != NULL; old = old->by_name.next)
        counts[old->rule.filter == FILTER_CORRELATION]--;
    for (struct rule rule; reader_has_more(&rules) && rule_read(&rules, &rule);) {
        if (check_action(change, place->topic, &place->subscription->settings, &rule) != RB_OK)
            return change->error->code;
        counts[rule.filter == FILTER_CORRELATION]++;
    }
    if (rules.failed)
        return error_set(change->error, RB_PROTOCOL, "the rules are malformed");
    if (change_check_quota(change, place->space, QUOTA_SQL_FILTERS, counts[0]) != RB_OK)
        return change->error->code;
    return change_check_quota(change, place->space, QUOTA_CORRELATION_FILTERS, counts[1]);
}

/* A rule's id is the version that brought it, so this one change takes a version for each. */
enum status change_replace_rules(struct change_context *change)
{
    struct place place;
    if (!read_subscription(change, &place) || check_replacement(change, &place, *change->reader) != RB_OK)
        return change->error->code;
    while (place.subscription->rules != NULL)
        remove_rule(change, &place, place.subscription->rules);
    for (struct rule rule; reader_has_more(change->reader) && rule_read(change->reader, &rule);) {
        if (catalog_find_rule(place.subscription, rule.name) == NULL)
            add_rule(change, &place, &rule);
        change->catalog->version = change->version++;
    }
    finish(change, &place);
    return RB_OK;
}

enum status change_remove_rule(struct change_context *change)
{
    struct place place;
    if (!read_subscription(change, &place))
        return change->error->code;
    struct bytes name = reader_sized(change->reader);
    struct stored_rule *rule = catalog_edit_rule(place.subscription, name);
    if (rule == NULL)
        return rule_not_found(change, name);
    remove_rule(change, &place, rule);
    finish(change, &place);
    return RB_OK;
}
