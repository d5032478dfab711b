/*     version: 1 | sized name | filter kind: 1 | filter | has action: 1 | [sql]
 *
 *     sql          sized text | sized parameters
 *     correlation  eight sized fields | sized properties
 */
#include "broker/filter/rule.h"

enum { RULE_VERSION = 1 };

static void write_sql(struct buffer *out, struct rule_sql sql)
{
    buffer_put_sized(out, sql.text);
    buffer_put_sized(out, sql.parameters);
}

static void read_sql(struct reader *reader, struct rule_sql *sql)
{
    sql->text = reader_sized(reader);
    sql->parameters = reader_sized(reader);
}

void rule_write(struct buffer *out, const struct rule *rule)
{
    buffer_put_u8(out, RULE_VERSION);
    buffer_put_sized(out, rule->name);
    buffer_put_u8(out, (uint8_t)rule->filter);
    if (rule->filter == FILTER_SQL)
        write_sql(out, rule->sql);
    if (rule->filter == FILTER_CORRELATION) {
        for (size_t i = 0; i < CORRELATION_FIELD_COUNT; i++)
            buffer_put_sized(out, rule->fields[i]);
        buffer_put_sized(out, rule->properties);
    }
    buffer_put_u8(out, rule->has_action);
    if (rule->has_action)
        write_sql(out, rule->action);
}

bool rule_read(struct reader *reader, struct rule *rule)
{
    *rule = (struct rule){0};
    if (reader_u8(reader) != RULE_VERSION)
        reader_fail(reader);
    rule->name = reader_sized(reader);
    uint8_t kind = reader_u8(reader);
    if (kind <= FILTER_CORRELATION)
        rule->filter = (enum filter_kind)kind;
    else
        reader_fail(reader);
    if (rule->filter == FILTER_SQL)
        read_sql(reader, &rule->sql);
    if (rule->filter == FILTER_CORRELATION) {
        for (size_t i = 0; i < CORRELATION_FIELD_COUNT; i++)
            rule->fields[i] = reader_sized(reader);
        rule->properties = reader_sized(reader);
    }
    rule->has_action = reader_u8(reader) != 0;
    if (rule->has_action)
        read_sql(reader, &rule->action);
    return !reader->failed;
}
