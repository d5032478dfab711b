#include "broker/filter/action.h"

#include "broker/filter/convert.h"
#include "broker/filter/evaluator.h"
#include "broker/filter/unicode.h"
#include "broker/model/envelope.h"
#include "proto/amqp/writer.h"

enum { MERGED_BYTE_UNITS = 4 };

struct action {
    struct evaluation evaluation;
    struct buffer amendments; /* of this action alone, in the order of its steps */
    struct buffer value;      /* the one that is being encoded */
    struct buffer merged;
};

static void remember(struct action *action, struct change change)
{
    struct change *kept = arena_allocate(&action->evaluation.work->arena, sizeof *kept);
    *kept = change;
    kept->earlier = action->evaluation.changes;
    action->evaluation.changes = kept;
}

static bool check_value_size(struct action *action, struct bytes name, struct value value)
{
    size_t size = value_has_bytes(value.type) ? value.bytes.size : 0;
    if (size > PROPERTY_BYTES_MAX)
        return work_overflow(action->evaluation.work,
                             "A value of %zu bytes exceeds the limit of %d for the property '%.*s'.", size,
                             PROPERTY_BYTES_MAX, BYTES_FORMAT(name));
    return work_spend(action->evaluation.work, name.size + size);
}

/* An unknown value removes the property. */
static bool change_user_property(struct action *action, struct change property, struct value value)
{
    if (!check_value_size(action, property.name.written, value))
        return false;
    action->value.size = 0;
    if (value.type != VALUE_UNKNOWN)
        value_put_amqp(&action->value, value);
    amendment_put(&action->amendments, property.name.written, buffer_bytes(&action->value));
    property.value = value;
    remember(action, property);
    return true;
}

static bool set_user_property(struct action *action, struct property_name name, struct value value)
{
    struct change property = evaluation_find(&action->evaluation, name);
    if (value.type == VALUE_UNKNOWN)
        value.type = VALUE_NULL;
    if (!value_is_absent(property.value) && !convert(action->evaluation.work, &value, property.value.type))
        return false;
    return change_user_property(action, property, value);
}

static bool is_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] >= 0x80)
            return false;
    return true;
}

static bool check_system_value(struct action *action, enum system_property property, struct value value)
{
    const struct system_facts *facts = system_facts(property);
    struct work *work = action->evaluation.work;
    if (!check_value_size(action, bytes_of_text(facts->name), value))
        return false;
    if (facts->length_max > 0 && unicode_length(value.bytes) > facts->length_max)
        return work_fail(work, "%s has at most %zu characters.", facts->name, facts->length_max);
    if (property == SYSTEM_CONTENT_TYPE && !is_ascii(value.bytes))
        return work_fail(work, "ContentType takes only ASCII characters.");
    if (property == SYSTEM_TIME_TO_LIVE && value.integer <= 0)
        return work_fail(work, "TimeToLive must be a positive duration.");
    return true;
}

static void amend_field(struct action *action, enum amended_field field, struct value value)
{
    action->value.size = 0;
    if (field == AMENDED_CONTENT_TYPE)
        amqp_put_symbol(&action->value, value.bytes);
    else if (field == AMENDED_TIME_TO_LIVE)
        amqp_put_ulong(&action->value,
                       value.integer == INT64_MAX ? UINT64_MAX : (uint64_t)howmany(value.integer, TICKS_PER_MS));
    else
        value_put_amqp(&action->value, value);
    amendment_put_field(&action->amendments, field, buffer_bytes(&action->value));
}

static bool set_system_property(struct action *action, enum system_property property, struct value value)
{
    const struct system_facts *facts = system_facts(property);
    if (value_is_absent(value))
        return true;
    if (!convert(action->evaluation.work, &value, facts->type) || !check_system_value(action, property, value))
        return false;
    remember(action, (struct change){.system = property, .value = value});
    bool original_survives =
        facts->access == SYSTEM_FILLS_GAP && view_system(action->evaluation.view, property).type != VALUE_NULL;
    if (!original_survives && facts->amended != AMENDED_NO_FIELD)
        amend_field(action, facts->amended, value);
    return property != SYSTEM_SESSION_ID || set_system_property(action, SYSTEM_PARTITION_KEY, value);
}

static bool run_step(struct action *action, const struct node *step)
{
    const struct node *target = step->operands;
    bool is_system = target->kind == NODE_SYSTEM_PROPERTY;
    if (step->kind == NODE_SET) {
        struct value value;
        if (!evaluate(&action->evaluation, target->next, &value))
            return false;
        return is_system ? set_system_property(action, target->system, value)
                         : set_user_property(action, target->name, value);
    }
    if (is_system)
        return work_fail(action->evaluation.work,
                         "A system property cannot be removed. The system property specified was '%.*s'.\r\n"
                         "Parameter name: name",
                         BYTES_FORMAT(target->name.written));
    struct change property = evaluation_find(&action->evaluation, target->name);
    return property.value.type == VALUE_UNKNOWN || change_user_property(action, property, (struct value){0});
}

/* The action's own amendments were paid for when they were made. */
static bool merge(struct action *action, size_t unpaid_size)
{
    if (!work_spend(action->evaluation.work, MERGED_BYTE_UNITS * unpaid_size))
        return false;
    action->merged.size = 0;
    amendments_merge(&action->merged, action->evaluation.view->facts->amendments, buffer_bytes(&action->amendments));
    return true;
}

/* Undoes what was amended since `mark` if the step failed or the copy has no room for it. */
static bool conclude_step(struct action *action, size_t mark, bool succeeded)
{
    size_t size = action->evaluation.view->facts->amendments.size + action->amendments.size;
    if (succeeded && size > PROPERTIES_BYTES_MAX)
        succeeded = merge(action, size) &&
                    (action->merged.size <= PROPERTIES_BYTES_MAX ||
                     work_overflow(action->evaluation.work, "The changed properties exceed the limit of %d bytes.",
                                   PROPERTIES_BYTES_MAX));
    if (!succeeded)
        action->amendments.size = mark;
    return succeeded;
}

/* The value in the copy's own amendments, if it was this action that set it. */
static bool was_set(const struct action *action, const struct route_copy *copy, enum amended_field field,
                    struct amqp_value *value)
{
    bool set = amendments_get_field(buffer_bytes(&action->amendments), field).size > 0;
    *value = set ? amqp_decode(amendments_get_field(copy->amendments, field)) : (struct amqp_value){0};
    return set;
}

static void describe_copy(const struct action *action, struct route_copy *copy)
{
    copy->amendments = arena_copy(action->evaluation.view->arena, buffer_bytes(&action->merged));
    struct amqp_value value;
    copy->sets_session_id = was_set(action, copy, AMENDED_SESSION_ID, &value);
    copy->session_id = session_name_of(value);
    copy->sets_time_to_live = was_set(action, copy, AMENDED_TIME_TO_LIVE, &value);
    copy->time_to_live_ms = value.natural;
}

bool action_run(const struct node *steps, struct bytes rule_name, struct view *view, struct work *work,
                struct route_copy *copy)
{
    struct action action = {.evaluation = {.view = view, .work = work}};
    struct property_name stamp = {bytes_of_text("RuleName"), bytes_of_text("rulename")};
    bool succeeded = change_user_property(&action, evaluation_find(&action.evaluation, stamp),
                                          value_of_bytes(VALUE_STRING, rule_name));
    succeeded = conclude_step(&action, 0, succeeded);
    for (const struct node *step = steps; step != NULL && succeeded; step = step->next) {
        size_t mark = action.amendments.size;
        succeeded = conclude_step(&action, mark, run_step(&action, step));
    }
    if (merge(&action, view->facts->amendments.size))
        describe_copy(&action, copy);
    else
        succeeded = false;
    buffer_free(&action.amendments);
    buffer_free(&action.value);
    buffer_free(&action.merged);
    return succeeded;
}
