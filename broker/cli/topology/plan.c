#include "broker/cli/topology/plan.h"

#include "base/suggestion.h"
#include "broker/admin/json_rule.h"
#include "broker/cli/messages/place.h"

/* Forwarding needs its target, and moves messages, which a topic drops unless its rules are in place. */
enum round { ROUND_ENTITIES, ROUND_RULES, ROUND_FORWARDING, ROUND_DELETIONS, ROUND_COUNT };

/* Something in the namespace. */
struct spot {
    enum target_kind kind;
    const char *names[LEVEL_COUNT];
};

static const char *name_of(json_object *item)
{
    return json_member_text(item, "name");
}

static struct spot spot_within(struct spot spot, enum target_kind kind, json_object *item)
{
    spot.kind = kind;
    spot.names[TARGET_KINDS[kind].level] = name_of(item);
    return spot;
}

static char *spot_text(struct spot spot)
{
    struct buffer text = {0};
    for (enum target_level level = LEVEL_ENTITY; level <= TARGET_KINDS[spot.kind].level; level++)
        buffer_put_format(&text, "%s%s", level > LEVEL_ENTITY ? "/" : "", spot.names[level]);
    return (char *)text.data;
}

static json_object *note(struct topology_plan *plan, const char *action, struct spot spot)
{
    json_object *change = json_append_object(plan->changes);
    char *name = spot_text(spot);
    json_set_text(change, "action", action);
    json_set_text(change, "kind", TARGET_KINDS[spot.kind].noun);
    json_set_text(change, "name", name);
    free(name);
    plan->count += strcmp(action, "keep") != 0;
    plan->deletions += strcmp(action, "delete") == 0;
    return change;
}

static void add_segment(json_object *step, const char *segment)
{
    json_object_array_add(json_object_object_get(step, "path"), json_object_new_string(segment));
}

/* Takes over the body. */
static json_object *add_step(struct topology_plan *plan, enum round round, const char *method, struct spot spot,
                             json_object *body)
{
    json_object *step = json_append_object(plan->steps);
    char *name = spot_text(spot);
    json_set_number(step, "round", round);
    json_set_text(step, "method", method);
    json_set_text(step, "name", name);
    json_set(step, "body", body);
    json_set_array(step, "path");
    free(name);
    if (spot.kind == TARGET_SUBSCRIPTION) {
        add_segment(step, outline_plural(TARGET_TOPIC));
        add_segment(step, spot.names[LEVEL_ENTITY]);
    }
    add_segment(step, spot.kind == TARGET_ENTITY ? "entities" : outline_plural(spot.kind));
    add_segment(step, spot.names[TARGET_KINDS[spot.kind].level]);
    return step;
}

static json_object *object_with(const char *key, json_object *value)
{
    json_object *object = json_object_new_object();
    json_set(object, key, json_object_get(value));
    return object;
}

/* Adds the owner's list to an object, by name. */
static json_object *index_list(json_object *index, json_object *owner, const char *plural)
{
    for (size_t i = 0; i < json_member_length(owner, plural); i++) {
        json_object *item = json_member_element(owner, plural, i);
        char *key = outline_key(name_of(item));
        json_set(index, key, json_object_get(item));
        free(key);
    }
    return index;
}

static json_object *look_up(json_object *index, const char *name)
{
    char *key = outline_key(name);
    json_object *found = json_object_object_get(index, key);
    free(key);
    return found;
}

static void note_difference(json_object *differences, const char *key, json_object *present, json_object *wanted)
{
    json_object *from = json_object_object_get(present, key), *to = json_object_object_get(wanted, key);
    if (json_object_equal(from, to))
        return;
    json_object *difference = json_set_object(differences, key);
    json_set(difference, "from", json_object_get(from));
    json_set(difference, "to", json_object_get(to));
}

/* Takes over the differences, and returns whether there are any. */
static bool note_differences(struct topology_plan *plan, const char *action, struct spot spot, json_object *differences)
{
    bool differs = json_object_object_length(differences) > 0;
    if (differs)
        json_set(note(plan, action, spot), "differences", differences);
    else
        json_object_put(differences);
    return differs;
}

/* Rules */

/* A subscription is created with this rule, which takes nothing, and gets its own in a second step. */
static bool is_placeholder(json_object *subscription)
{
    json_object *rule = json_member_element(subscription, "rules", 0);
    return json_member_length(subscription, "rules") == 1 && strcmp(name_of(rule), RULE_DEFAULT_NAME) == 0 &&
           strcmp(json_member_text(json_object_object_get(rule, "filter"), "type"), "false") == 0 &&
           json_object_object_get(rule, "action") == NULL;
}

static enum status check_fit_in_one_step(json_object *rules, struct error *error)
{
    struct buffer encoded = {0};
    size_t count = json_object_array_length(rules);
    for (size_t i = 0; i < count; i++) {
        json_object *rule = json_object_array_get_idx(rules, i);
        struct draft draft;
        draft_init(&draft, NULL);
        if (rule_from_json(rule, bytes_of_text(name_of(rule)), &draft, error) == RB_OK)
            rule_write(&encoded, &draft.rule);
        draft_free(&draft);
    }
    size_t size = encoded.size;
    buffer_free(&encoded);
    if (count <= RULE_SET_RULES_MAX && size <= RULE_SET_BYTES_MAX)
        return RB_OK;
    return error_set(error, RB_TOO_LARGE,
                     "it would have %zu rules of %zu KB, and one step takes %d of %d KB: make it and its rules with "
                     "`subscription create` and `rule create` first",
                     count, (size + KIB - 1) / KIB, RULE_SET_RULES_MAX, RULE_SET_BYTES_MAX / 1024);
}

/* All rules are replaced in one step, so those that stay are put back. */
static enum status compare_rules(struct topology_plan *plan, struct spot owner, json_object *wanted,
                                 json_object *present, struct error *error)
{
    bool is_new = present == NULL || is_placeholder(present), may_change = is_new || plan->reach != PLAN_ADDS;
    size_t count_before = plan->count;
    json_object *mine = index_list(json_object_new_object(), wanted, "rules"), *rules = json_object_new_array();
    json_object *theirs = index_list(json_object_new_object(), present, "rules");
    for (size_t i = 0; i < json_member_length(wanted, "rules"); i++) {
        json_object *rule = json_member_element(wanted, "rules", i), *old = look_up(theirs, name_of(rule));
        json_object *differences = json_object_new_object();
        json_object_array_add(rules, json_object_get(rule));
        if (old != NULL || !may_change) {
            note_difference(differences, "filter", old, rule);
            note_difference(differences, "action", old, rule);
        } else {
            note(plan, "create", spot_within(owner, TARGET_RULE, rule));
        }
        note_differences(plan, may_change ? "update" : "keep", spot_within(owner, TARGET_RULE, rule), differences);
    }
    for (size_t i = 0; i < json_member_length(present, "rules"); i++) {
        json_object *old = json_member_element(present, "rules", i);
        if (look_up(mine, name_of(old)) != NULL || (is_new && plan->reach != PLAN_PRUNES))
            continue;
        note(plan, plan->reach == PLAN_PRUNES ? "delete" : "keep", spot_within(owner, TARGET_RULE, old));
        if (plan->reach != PLAN_PRUNES)
            json_object_array_add(rules, json_object_get(old));
    }
    enum status status = RB_OK;
    if (present == NULL || plan->count > count_before) {
        status = check_fit_in_one_step(rules, error);
        add_segment(add_step(plan, ROUND_RULES, "PUT", owner, object_with("rules", rules)), "rules");
    }
    json_object_put(rules);
    json_object_put(mine);
    json_object_put(theirs);
    return status;
}

/* Keys */

static enum status compare_keys(struct topology_plan *plan, struct spot owner, json_object *wanted, bool exists,
                                struct error *error)
{
    struct api_request request = plan->space;
    json_object *listed = NULL;
    memcpy(&request.path[2], (const char *[]){"entities", name_of(wanted), "keys"}, 3 * sizeof *request.path);
    if (exists && api_client_insist(plan->client, &request, &listed, error) != RB_OK)
        return error->code;
    json_object *present = index_list(json_object_new_object(), listed, "keys");
    for (size_t i = 0; i < json_member_length(wanted, "keys"); i++) {
        json_object *key = json_member_element(wanted, "keys", i), *old = look_up(present, name_of(key));
        if (strcmp(json_member_text(old, "primary_key"), json_member_text(key, "primary_key")) == 0)
            continue;
        json_set_text(note(plan, old == NULL ? "create" : "keep", spot_within(owner, TARGET_SUBSCRIPTION, key)), "kind",
                      "key");
        if (old != NULL)
            continue;
        json_object *body = NULL;
        CHECK(json_object_deep_copy(key, &body, NULL) == 0);
        json_object_object_del(body, "name");
        json_object *step = add_step(plan, ROUND_RULES, "PUT", spot_within(owner, TARGET_ENTITY, wanted), body);
        add_segment(step, "keys");
        add_segment(step, name_of(key));
    }
    json_object_put(present);
    json_object_put(listed);
    return RB_OK;
}

/* Entities */

static bool is_forwarding(enum setting_id id)
{
    return id == SETTING_FORWARD_TO || id == SETTING_FORWARD_DEAD_LETTERS_TO;
}

static enum status refuse_target(const struct topology_plan *plan, const char *setting, const char *target,
                                 struct error *error)
{
    struct suggestion suggestion = {.typed = bytes_of_text(target)};
    json_object_iter survivor;
    json_object_object_foreachC(plan->survivors, survivor)
        suggestion_consider(&suggestion, bytes_of_text(name_of(survivor.val)));
    error_set(error, RB_NOT_ALLOWED, "'%s' names '%s', and there would be no such queue or topic", setting, target);
    return suggestion_offer(&suggestion, error);
}

static enum status check_setting(const struct topology_plan *plan, struct spot spot, enum setting_id id,
                                 json_object *wanted, json_object *present, struct error *error)
{
    const char *name = SETTINGS[id].name, *target = json_member_text(wanted, name);
    if (is_forwarding(id) && target[0] != '\0' && look_up(plan->survivors, target) == NULL)
        return refuse_target(plan, name, target, error);
    if (is_forwarding(id) && spot.kind != TARGET_SUBSCRIPTION && strcasecmp(target, spot.names[LEVEL_ENTITY]) == 0)
        return error_set(error, RB_INVALID, "'%s' cannot name the entity itself", name);
    bool matters = plan->reach != PLAN_ADDS ? SETTINGS[id].fixed : id == SETTING_REQUIRES_SESSION;
    if (matters && present != NULL &&
        !json_object_equal(json_object_object_get(wanted, name), json_object_object_get(present, name)))
        return error_set(error, RB_NOT_ALLOWED,
                         "it exists here with another '%s', which cannot change: delete it first", name);
    return RB_OK;
}

static void plan_settings(struct topology_plan *plan, struct spot spot, json_object *item, json_object *present)
{
    json_object *wanted = json_object_object_get(item, "settings"), *value;
    json_object *changed = json_object_new_object(), *kept = json_object_new_object();
    json_object *early = json_object_new_object(), *late = json_object_new_object();
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const char *name = SETTINGS[id].name;
        if (!json_object_object_get_ex(wanted, name, &value))
            continue;
        bool starts_forwarding = is_forwarding(id) && json_bytes(value).size > 0;
        bool is_due = plan->reach != PLAN_ADDS || (starts_forwarding && json_member_text(present, name)[0] == '\0');
        if (present != NULL)
            note_difference(is_due ? changed : kept, name, present, wanted);
        if (present == NULL || json_object_object_get(changed, name) != NULL)
            json_set(starts_forwarding ? late : early, name, json_object_get(value));
    }
    if (present == NULL) {
        json_object *body = object_with("settings", early);
        if (json_object_object_get(item, "rules") != NULL)
            json_set_text(json_set_object(json_set_object(body, "rule"), "filter"), "type", "false");
        note(plan, "create", spot);
        add_step(plan, ROUND_ENTITIES, "PUT", spot, body);
    } else if (json_object_object_length(early) > 0) {
        add_step(plan, ROUND_ENTITIES, "PATCH", spot, object_with("settings", early));
    }
    if (json_object_object_length(late) > 0)
        add_step(plan, ROUND_FORWARDING, "PATCH", spot, object_with("settings", late));
    note_differences(plan, "update", spot, changed);
    note_differences(plan, "keep", spot, kept);
    json_object_put(early);
    json_object_put(late);
}

static enum status compare_list(struct topology_plan *plan, struct spot owner, enum target_kind kind,
                                json_object *wanted, json_object *present, struct error *error);

static enum status compare_entity(struct topology_plan *plan, struct spot spot, json_object *wanted,
                                  json_object *present, struct error *error)
{
    json_object *settings = json_object_object_get(present, "settings");
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        if (check_setting(plan, spot, id, json_object_object_get(wanted, "settings"), settings, error) != RB_OK)
            return error->code;
    plan_settings(plan, spot, wanted, settings);
    if (json_member_length(wanted, "keys") > 0 && compare_keys(plan, spot, wanted, present != NULL, error) != RB_OK)
        return error->code;
    if (json_object_object_get(wanted, "rules") != NULL)
        return compare_rules(plan, spot, wanted, present, error);
    return spot.kind == TARGET_TOPIC ? compare_list(plan, spot, TARGET_SUBSCRIPTION, wanted, present, error) : RB_OK;
}

static enum status compare_list(struct topology_plan *plan, struct spot owner, enum target_kind kind,
                                json_object *wanted, json_object *present, struct error *error)
{
    const char *plural = outline_plural(kind), *other = kind == TARGET_QUEUE ? "topics" : "queues";
    json_object *mine = index_list(json_object_new_object(), wanted, plural);
    json_object *theirs = index_list(json_object_new_object(), present, plural);
    json_object *others = index_list(json_object_new_object(), present, other);
    enum status status = RB_OK;
    for (size_t i = 0; i < json_member_length(wanted, plural) && status == RB_OK; i++) {
        json_object *item = json_member_element(wanted, plural, i);
        status =
            look_up(others, name_of(item)) != NULL
                ? error_set(error, RB_NOT_ALLOWED, "one of the %s here has that name: delete it first", other)
                : compare_entity(plan, spot_within(owner, kind, item), item, look_up(theirs, name_of(item)), error);
        if (status != RB_OK)
            error_wrap(error, "the %s '%s'", TARGET_KINDS[kind].noun, name_of(item));
    }
    for (size_t i = 0; i < json_member_length(present, plural) && plan->reach != PLAN_ADDS; i++) {
        json_object *old = json_member_element(present, plural, i);
        if (look_up(mine, name_of(old)) != NULL)
            continue;
        note(plan, plan->reach == PLAN_PRUNES ? "delete" : "keep", spot_within(owner, kind, old));
        if (plan->reach == PLAN_PRUNES)
            add_step(plan, ROUND_DELETIONS, "DELETE", spot_within(owner, kind, old), NULL);
    }
    json_object_put(mine);
    json_object_put(theirs);
    json_object_put(others);
    return status;
}

enum status topology_plan_make(struct topology_plan *plan, const struct invocation *invocation,
                               struct api_client *client, json_object *outline, enum plan_reach reach,
                               struct error *error)
{
    *plan = (struct topology_plan){.changes = json_object_new_array(),
                                   .client = client,
                                   .space = command_request("GET", invocation, client),
                                   .reach = reach,
                                   .steps = json_object_new_array(),
                                   .survivors = json_object_new_object()};
    json_object *present;
    enum status status = outline_of_cluster(client, plan->space, &present, error);
    for (enum target_kind kind = TARGET_QUEUE; kind <= TARGET_TOPIC; kind++) {
        index_list(plan->survivors, outline, outline_plural(kind));
        index_list(plan->survivors, reach != PLAN_PRUNES ? present : NULL, outline_plural(kind));
    }
    for (enum target_kind kind = TARGET_QUEUE; kind <= TARGET_TOPIC && status == RB_OK; kind++)
        status = compare_list(plan, (struct spot){0}, kind, outline, present, error);
    json_object_put(present);
    return status;
}

void topology_plan_free(struct topology_plan *plan)
{
    json_object_put(plan->changes);
    json_object_put(plan->steps);
    json_object_put(plan->survivors);
}

static enum status take_step(const struct topology_plan *plan, json_object *step, struct error *error)
{
    struct api_request request = plan->space;
    json_object *reply = NULL;
    request.method = json_member_text(step, "method");
    request.body = json_object_object_get(step, "body");
    for (size_t i = 0; i < json_member_length(step, "path"); i++)
        request.path[2 + i] = json_object_get_string(json_member_element(step, "path", i));
    enum status status = api_client_insist(plan->client, &request, &reply, error);
    json_object_put(reply);
    /* An attempt whose answer was lost may have done it. */
    if (status == RB_OK || status == (request.body != NULL ? RB_EXISTS : RB_NOT_FOUND))
        return RB_OK;
    return error_wrap(error, "stopped at '%s'", json_member_text(step, "name"));
}

enum status topology_plan_carry_out(const struct topology_plan *plan, struct error *error)
{
    struct progress progress = {0};
    size_t count = json_object_array_length(plan->steps), done = 0;
    enum status status = RB_OK;
    for (enum round round = 0; round < ROUND_COUNT; round++) {
        for (size_t i = 0; i < count && status == RB_OK; i++) {
            json_object *step = json_object_array_get_idx(plan->steps, i);
            if (json_member_number(step, "round") != round)
                continue;
            progress_show(&progress, "Changing the topology: step %zu of %zu", ++done, count);
            status = take_step(plan, step, error);
        }
    }
    progress_end(&progress);
    return status;
}

void topology_print_changes(json_object *changes, FILE *stream)
{
    for (size_t i = 0; i < json_object_array_length(changes); i++) {
        json_object *change = json_object_array_get_idx(changes, i);
        json_object *differences = json_object_object_get(change, "differences");
        bool stays = strcmp(json_member_text(change, "action"), "keep") == 0;
        terminal_line(stream, "%-6s %s %s", json_member_text(change, "action"), json_member_text(change, "kind"),
                      json_member_text(change, "name"));
        if (differences == NULL)
            continue;
        json_object_object_foreach (differences, name, difference) {
            terminal_line(stream, "         %s: %s%s%s", name, json_line(json_object_object_get(difference, "from")),
                          stays ? ", not " : " -> ", json_line(json_object_object_get(difference, "to")));
        }
    }
}
