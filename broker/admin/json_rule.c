#include "broker/admin/json_rule.h"

#include "broker/admin/rule_value.h"
#include "proto/amqp/writer.h"

const char *const RULE_JSON_KEYS[] = {"filter", "action", NULL};
const char *const CORRELATION_JSON_KEYS[] = {
    "correlation_id",      "message_id",   "to",         "reply_to", "subject", "session_id",
    "reply_to_session_id", "content_type", "properties", "type",     NULL};

static const char *const FILTER_TYPES[] = {
    [FILTER_TRUE] = "true", [FILTER_FALSE] = "false", [FILTER_SQL] = "sql", [FILTER_CORRELATION] = "correlation"};

/* A string or a boolean stands for itself. JSON would blur the other types, so they are spelt out. */
static json_object *value_to_json(struct amqp_value value)
{
    if (value.type == AMQP_BOOLEAN)
        return json_object_new_boolean(value.boolean);
    struct buffer text = {0};
    const char *type = rule_value_format(value, &text);
    json_object *described = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    if (strcmp(type, "string") == 0)
        return described;
    json_object *typed = json_object_new_object();
    json_set_text(typed, "type", type);
    json_set(typed, "value", described);
    return typed;
}

static void values_to_json(json_object *owner, const char *key, struct bytes map)
{
    struct amqp_cursor cursor = amqp_elements(amqp_decode(map));
    json_object *described = cursor.left > 0 ? json_set_object(owner, key) : NULL;
    for (struct amqp_value name, value; amqp_next_pair(&cursor, &name, &value);) {
        json_object *valid_name = json_of_bytes(amqp_text(name));
        json_set(described, json_object_get_string(valid_name), value_to_json(value));
        json_object_put(valid_name);
    }
}

static void sql_to_json(json_object *described, struct rule_sql sql)
{
    json_set(described, "expression", json_of_bytes(sql.text));
    values_to_json(described, "parameters", sql.parameters);
}

void rule_to_json(json_object *described, const struct rule *rule)
{
    json_object *filter = json_set_object(described, "filter");
    json_set_text(filter, "type", FILTER_TYPES[rule->filter]);
    if (rule->filter == FILTER_SQL)
        sql_to_json(filter, rule->sql);
    if (rule->filter == FILTER_CORRELATION) {
        for (size_t field = 0; field < CORRELATION_FIELD_COUNT; field++)
            if (rule->fields[field].size > 0)
                json_set(filter, CORRELATION_JSON_KEYS[field], json_of_bytes(rule->fields[field]));
        values_to_json(filter, "properties", rule->properties);
    }
    if (rule->has_action)
        sql_to_json(json_set_object(described, "action"), rule->action);
}

static enum status read_value(json_object *given, struct buffer *encoded, struct error *error)
{
    static const char *const types[] = {[json_type_boolean] = "boolean",
                                        [json_type_double] = "double",
                                        [json_type_int] = "long",
                                        [json_type_string] = "string"};
    const char *type = types[json_object_get_type(given)];
    if (json_object_is_type(given, json_type_object)) {
        if (json_check_keys(given, (const char *[]){"type", "value", NULL}, error) != RB_OK)
            return error->code;
        type = json_member_text(given, "type");
        given = json_object_object_get(given, "value");
    }
    if (type == NULL || types[json_object_get_type(given)] == NULL)
        return error_set(error, RB_INVALID, "a value is a string, a number, a boolean, or has a 'type' and a 'value'");
    struct bytes text =
        json_object_is_type(given, json_type_string) ? json_bytes(given) : bytes_of_text(json_text(given));
    return rule_value_parse(type, text, encoded, error);
}

static enum status read_values(json_object *owner, const char *key, struct buffer *encoded, struct error *error)
{
    json_object *given;
    enum status status = json_optional(owner, key, json_type_object, &given, error);
    if (given == NULL)
        return status;
    size_t map = amqp_begin_map(encoded);
    json_object_object_foreach (given, name, value) {
        amqp_put_string(encoded, bytes_of_text(name));
        if (read_value(value, encoded, error) != RB_OK)
            return error_wrap(error, "'%s'", name);
    }
    amqp_end(encoded, map);
    return RB_OK;
}

static enum status read_sql(json_object *given, const char *const *known_keys, struct rule_sql *sql,
                            struct buffer *values, struct error *error)
{
    json_object *expression = NULL;
    if (json_check_keys(given, known_keys, error) != RB_OK ||
        json_optional(given, "expression", json_type_string, &expression, error) != RB_OK ||
        read_values(given, "parameters", values, error) != RB_OK)
        return error->code;
    *sql = (struct rule_sql){json_bytes(expression), buffer_bytes(values)};
    return RB_OK;
}

static enum status read_correlation(json_object *given, struct draft *draft, struct error *error)
{
    if (json_check_keys(given, CORRELATION_JSON_KEYS, error) != RB_OK ||
        read_values(given, "properties", &draft->filter_values, error) != RB_OK)
        return error->code;
    draft->rule.properties = buffer_bytes(&draft->filter_values);
    for (size_t field = 0; field < CORRELATION_FIELD_COUNT; field++) {
        json_object *text;
        if (json_optional(given, CORRELATION_JSON_KEYS[field], json_type_string, &text, error) != RB_OK)
            return error->code;
        /* It would be no condition, and the rule would take more than was meant. */
        if (text != NULL && json_bytes(text).size == 0)
            return error_set(error, RB_INVALID, "'%s' is empty", CORRELATION_JSON_KEYS[field]);
        draft->rule.fields[field] = json_bytes(text);
    }
    return RB_OK;
}

static enum status read_filter(json_object *given, struct draft *draft, struct error *error)
{
    struct rule *rule = &draft->rule;
    while (strcmp(FILTER_TYPES[rule->filter], json_member_text(given, "type")) != 0)
        if (rule->filter++ == FILTER_CORRELATION)
            return error_set(error, RB_INVALID, "a filter's 'type' is \"true\", \"false\", \"sql\" or \"correlation\"");
    if (rule->filter == FILTER_SQL)
        return read_sql(given, (const char *[]){"type", "expression", "parameters", NULL}, &rule->sql,
                        &draft->filter_values, error);
    if (rule->filter == FILTER_CORRELATION)
        return read_correlation(given, draft, error);
    return json_check_keys(given, (const char *[]){"type", NULL}, error);
}

enum status rule_from_json(json_object *given, struct bytes name, struct draft *draft, struct error *error)
{
    draft->has_rule = true;
    draft->rule = (struct rule){.name = name};
    json_object *filter, *action = NULL;
    if (json_optional(given, "filter", json_type_object, &filter, error) != RB_OK ||
        json_optional(given, "action", json_type_object, &action, error) != RB_OK ||
        (filter != NULL && read_filter(filter, draft, error) != RB_OK))
        return error->code;
    draft->rule.has_action = action != NULL;
    if (action == NULL)
        return RB_OK;
    return read_sql(action, (const char *[]){"expression", "parameters", NULL}, &draft->rule.action,
                    &draft->action_values, error);
}
