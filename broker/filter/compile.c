#include "broker/filter/compile.h"

#include "broker/filter/unicode.h"
#include "broker/model/names.h"

static bool names_selector(struct bytes name)
{
    return bytes_equal_ignoring_case(name, bytes_of_text(RULE_SELECTOR_NAME));
}

static enum status check_name(struct bytes name, struct error *error)
{
    if (bytes_equal_ignoring_case(name, bytes_of_text(RULE_DEFAULT_NAME)) || names_selector(name))
        return RB_OK;
    if (name.size == 0 || name.size > RULE_NAME_LENGTH_MAX)
        return error_set(error, RB_INVALID, "a rule's name has 1 to %d characters, not %zu", RULE_NAME_LENGTH_MAX,
                         name.size);
    if (memchr(name.data, '/', name.size) != NULL || entity_name_check(name, error) != RB_OK)
        return error_set(error, RB_INVALID,
                         "a rule's name takes only ASCII letters, digits and .-_ and starts and ends with a letter or "
                         "digit, unless it is " RULE_DEFAULT_NAME);
    return RB_OK;
}

static enum status check_text(const char *what, struct bytes text, struct error *error)
{
    return unicode_is_valid(text) ? RB_OK : error_set(error, RB_INVALID, "%s is not valid UTF-8.", what);
}

static enum status check_size(const char *what, size_t size, struct error *error)
{
    if (size <= RULE_VALUES_BYTES_MAX)
        return RB_OK;
    return error_set(error, RB_QUOTA, "%s take %zu bytes, and the limit is %d.", what, size, RULE_VALUES_BYTES_MAX);
}

static enum status check_pair(struct amqp_value key, struct amqp_value encoded, struct error *error)
{
    if (!amqp_is_text(key))
        return error_set(error, RB_INVALID, "A rule's parameters and properties have strings as names, not a %s.",
                         amqp_type_name(key.type));
    if (check_text("The name of a parameter or property", key.bytes, error) != RB_OK)
        return error->code;
    struct value value = value_of_amqp(encoded);
    if (value.type == VALUE_OPAQUE)
        return error_set(error, RB_INVALID, "A rule cannot compare a value of type %s, which '%.*s' has.",
                         amqp_type_name(encoded.type), BYTES_FORMAT(key.bytes));
    bool is_text = value.type == VALUE_STRING || value.type == VALUE_URI;
    return is_text ? check_text("The value of a parameter or property", value.bytes, error) : RB_OK;
}

static enum status check_map(struct bytes encoded, struct error *error)
{
    if (encoded.size == 0)
        return RB_OK;
    struct reader reader = reader_of(encoded);
    struct amqp_value map = amqp_read(&reader);
    if (!reader_finished(&reader) || (map.type != AMQP_MAP && map.type != AMQP_NULL) ||
        amqp_validate(map, error) != RB_OK)
        return error_set(error, RB_INVALID, "A rule's parameters and properties must be a valid AMQP map.");
    struct amqp_cursor cursor = amqp_elements(map);
    for (struct amqp_value key, value; amqp_next_pair(&cursor, &key, &value);)
        if (check_pair(key, value, error) != RB_OK)
            return error->code;
    return RB_OK;
}

static enum status check_correlation(const struct rule *rule, struct error *error)
{
    size_t fields_size = 0;
    for (size_t i = 0; i < CORRELATION_FIELD_COUNT; i++)
        fields_size += rule->fields[i].size;
    if (check_size("The correlation filter's conditions", fields_size + rule->properties.size, error) != RB_OK ||
        check_map(rule->properties, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < CORRELATION_FIELD_COUNT; i++)
        if (check_text(system_facts((enum system_property)i)->name, rule->fields[i], error) != RB_OK)
            return error->code;
    if (fields_size == 0 && amqp_decode(rule->properties).count == 0)
        return error_set(error, RB_INVALID, "A correlation filter needs at least one condition.");
    return RB_OK;
}

static enum status check_sql(const char *what, struct rule_sql sql, struct error *error)
{
    size_t length = unicode_length(sql.text);
    if (length > RULE_SQL_LENGTH_MAX)
        return error_set(error, RB_QUOTA, "%s has %zu characters, and the limit is %d.", what, length,
                         RULE_SQL_LENGTH_MAX);
    if (check_text(what, sql.text, error) != RB_OK || check_size("The parameters", sql.parameters.size, error) != RB_OK)
        return error->code;
    return check_map(sql.parameters, error);
}

static enum status compile_parts(const struct rule *rule, struct compiled_rule *compiled, struct error *error)
{
    if (check_name(rule->name, error) != RB_OK ||
        (rule->filter == FILTER_CORRELATION && check_correlation(rule, error) != RB_OK))
        return error->code;
    if (rule->filter == FILTER_SQL) {
        compiled->dialect = names_selector(rule->name) ? DIALECT_JMS : DIALECT_SERVICE_BUS;
        if (check_sql("The SQL filter", rule->sql, error) == RB_OK)
            compiled->filter = parse_filter(&compiled->arena, rule->sql, compiled->dialect, error);
        if (compiled->filter == NULL)
            return error->code;
    }
    if (rule->has_action) {
        if (check_sql("The SQL action", rule->action, error) == RB_OK)
            compiled->action = parse_action(&compiled->arena, rule->action, error);
        if (compiled->action == NULL)
            return error->code;
        compiled->name = arena_copy(&compiled->arena, rule->name);
    }
    return RB_OK;
}

enum status rule_compile(const struct rule *rule, struct compiled_rule *compiled, struct error *error)
{
    *compiled = (struct compiled_rule){0};
    enum status status = compile_parts(rule, compiled, error);
    if (status != RB_OK)
        arena_free(&compiled->arena);
    return status;
}

enum status rule_check(const struct rule *rule, struct error *error)
{
    struct compiled_rule compiled;
    enum status status = rule_compile(rule, &compiled, error);
    arena_free(&compiled.arena);
    return status;
}

bool rule_sets_session(const struct rule *rule)
{
    struct compiled_rule compiled;
    if (!rule->has_action || rule_compile(rule, &compiled, &(struct error){0}) != RB_OK)
        return false;
    bool sets = false;
    for (const struct node *step = compiled.action; step != NULL; step = step->next)
        sets |= step->kind == NODE_SET && step->operands->kind == NODE_SYSTEM_PROPERTY &&
                step->operands->system == SYSTEM_SESSION_ID;
    arena_free(&compiled.arena);
    return sets;
}
