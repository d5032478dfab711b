#include "broker/amqp/rule_format.h"

#include "proto/amqp/writer.h"

#define RULE_DESCRIPTION UINT64_C(0x13700000004)
#define EMPTY_ACTION UINT64_C(0x13700000005)
#define SQL_ACTION UINT64_C(0x13700000006)

/* One digit shorter than those above, as the SDKs have them. */
static const uint64_t FILTER_DESCRIPTORS[] = {
    [FILTER_SQL] = UINT64_C(0x1370000006),
    [FILTER_TRUE] = UINT64_C(0x1370000007),
    [FILTER_FALSE] = UINT64_C(0x1370000008),
    [FILTER_CORRELATION] = UINT64_C(0x1370000009),
};

enum { SQL_COMPATIBILITY_LEVEL = 20 };

static const char *const CORRELATION_KEYS[CORRELATION_FIELD_COUNT] = {
    [CORRELATION_CORRELATION_ID] = "correlation-id",
    [CORRELATION_MESSAGE_ID] = "message-id",
    [CORRELATION_TO] = "to",
    [CORRELATION_REPLY_TO] = "reply-to",
    [CORRELATION_LABEL] = "label",
    [CORRELATION_SESSION_ID] = "session-id",
    [CORRELATION_REPLY_TO_SESSION_ID] = "reply-to-session-id",
    [CORRELATION_CONTENT_TYPE] = "content-type",
};

/* A null stands for "none" wherever it is. */
static enum status get(struct amqp_value map, const char *key, enum amqp_type type, struct amqp_value *value,
                       struct error *error)
{
    *value = amqp_map_get(map, key);
    if (value->type == AMQP_NULL || value->type == type || (type == AMQP_STRING && amqp_is_text(*value)))
        return RB_OK;
    return error_set(error, RB_INVALID, "a rule's '%s' must be of type %s, not %s", key, amqp_type_name(type),
                     amqp_type_name(value->type));
}

static enum status get_text(struct amqp_value map, const char *key, struct bytes *text, struct error *error)
{
    struct amqp_value value;
    enum status status = get(map, key, AMQP_STRING, &value, error);
    *text = amqp_text(value);
    return status;
}

static enum status read_sql_filter(struct amqp_value filter, struct rule *rule, struct error *error)
{
    if (get_text(filter, "expression", &rule->sql.text, error) != RB_OK)
        return error->code;
    /* This is how the SDKs send their true and false filters. */
    rule->filter = bytes_equal_text(rule->sql.text, "1=1")   ? FILTER_TRUE
                   : bytes_equal_text(rule->sql.text, "1=0") ? FILTER_FALSE
                                                             : FILTER_SQL;
    return RB_OK;
}

static enum status read_correlation_filter(struct amqp_value filter, struct rule *rule, struct error *error)
{
    rule->filter = FILTER_CORRELATION;
    for (size_t i = 0; i < CORRELATION_FIELD_COUNT; i++)
        if (get_text(filter, CORRELATION_KEYS[i], &rule->fields[i], error) != RB_OK)
            return error->code;
    struct amqp_value properties;
    if (get(filter, "properties", AMQP_MAP, &properties, error) != RB_OK)
        return error->code;
    if (properties.count > 0)
        rule->properties = properties.encoded;
    return RB_OK;
}

enum status rule_from_amqp(struct amqp_value description, struct rule *rule, struct error *error)
{
    *rule = (struct rule){0};
    struct amqp_value sql, correlation, action;
    if (get(description, "sql-filter", AMQP_MAP, &sql, error) != RB_OK ||
        get(description, "correlation-filter", AMQP_MAP, &correlation, error) != RB_OK ||
        get(description, "sql-rule-action", AMQP_MAP, &action, error) != RB_OK ||
        get_text(action, "expression", &rule->action.text, error) != RB_OK)
        return error->code;
    rule->has_action = rule->action.text.size > 0;
    if (sql.type == correlation.type)
        return error_set(error, RB_INVALID, "'rule-description' needs either 'sql-filter' or 'correlation-filter'");
    return sql.type == AMQP_MAP ? read_sql_filter(sql, rule, error) : read_correlation_filter(correlation, rule, error);
}

static void put_sql(struct buffer *out, struct rule_sql sql)
{
    amqp_put_string(out, sql.text);
    amqp_put_int(out, SQL_COMPATIBILITY_LEVEL);
}

static void put_correlation(struct buffer *out, const struct rule *rule)
{
    for (size_t i = 0; i < CORRELATION_FIELD_COUNT; i++) {
        if (rule->fields[i].size > 0)
            amqp_put_string(out, rule->fields[i]);
        else
            amqp_put_null(out);
    }
    if (rule->properties.size > 0)
        buffer_put(out, rule->properties);
    else /* The JavaScript and .NET SDKs fail on a null. */
        amqp_end(out, amqp_begin_map(out));
}

void rule_to_amqp(struct buffer *out, const struct rule *rule, uint64_t created_ms)
{
    size_t description = amqp_begin_described_list(out, RULE_DESCRIPTION);
    size_t filter = amqp_begin_described_list(out, FILTER_DESCRIPTORS[rule->filter]);
    if (rule->filter == FILTER_SQL)
        put_sql(out, rule->sql);
    if (rule->filter == FILTER_CORRELATION)
        put_correlation(out, rule);
    amqp_end(out, filter);

    size_t action = amqp_begin_described_list(out, rule->has_action ? SQL_ACTION : EMPTY_ACTION);
    if (rule->has_action)
        put_sql(out, rule->action);
    amqp_end(out, action);
    amqp_put_string(out, rule->name);
    amqp_put_timestamp(out, (int64_t)created_ms);
    amqp_end(out, description);
}
