#include "tests/support/rule_fixture.h"

#include "proto/amqp/message.h"
#include "proto/amqp/writer.h"
#include "tests/support/test.h"

uint32_t rule_fixture_draw(struct rule_fixture *fixture, uint32_t end)
{
    fixture->seed = fixture->seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(fixture->seed >> 33) % end;
}

static void draw_bytes(void *fixture, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)rule_fixture_draw(fixture, 256);
}

int rule_fixture_open(void **state)
{
    struct rule_fixture *fixture = NEW(struct rule_fixture);
    fixture->router = router_new();
    fixture->facts = (struct route_facts){.sequence = 7,
                                          .enqueued_ms = 1000000,
                                          .time_to_live_ms = 3600000,
                                          .random = draw_bytes,
                                          .random_context = fixture};
    rule_fixture_message(fixture, "");
    *state = fixture;
    return 0;
}

int rule_fixture_close(void **state)
{
    struct rule_fixture *fixture = *state;
    router_free(fixture->router);
    buffer_free(&fixture->message);
    free(fixture);
    return 0;
}

static void put_value(struct buffer *out, const char *typed)
{
    const char *text = typed + 2;
    switch (typed[0]) {
    case 's':
        return amqp_put_string(out, bytes_of_text(text));
    case 'y':
        return amqp_put_symbol(out, bytes_of_text(text));
    case 'b':
        return amqp_put_boolean(out, text[0] == '1');
    case 'i':
        return amqp_put_int(out, (int32_t)strtol(text, NULL, 10));
    case 'l':
        return amqp_put_long(out, strtoll(text, NULL, 10));
    case 'u':
        return amqp_put_ulong(out, strtoull(text, NULL, 10));
    case 'd':
        return amqp_put_double(out, strtod(text, NULL));
    case 't':
        return amqp_put_timestamp(out, strtoll(text, NULL, 10));
    case 'p':
        buffer_put_u8(out, 0);
        amqp_put_symbol(out, bytes_of_text(RULE_DURATION_DESCRIPTOR));
        return amqp_put_long(out, strtoll(text, NULL, 10));
    default:
        assert_int_equal(typed[0], 'x');
        for (; text[0] != '\0'; text += 2)
            buffer_put_u8(out, (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16));
    }
}

struct bytes encode_value(struct buffer *out, const char *typed)
{
    out->size = 0;
    put_value(out, typed);
    return buffer_bytes(out);
}

/* `kind` is '#' for the one field, 'x' for annotations and 0 for the others. Returns whether it put any. */
static bool put_values(struct buffer *out, const char *values, int kind, long field)
{
    size_t start = out->size;
    char *copy = text_copy(values), *rest = copy;
    for (char *item; (item = strsep(&rest, "|")) != NULL && item[0] != '\0';) {
        const char *name = strsep(&item, "=");
        int its_kind = name[0] == '#' ? '#' : (strncmp(name, "x-opt-", 6) == 0 ? 'x' : 0);
        if (item == NULL || its_kind != kind || (kind == '#' && strtol(name + 1, NULL, 10) != field))
            continue;
        if (kind != '#')
            (kind == 'x' ? amqp_put_symbol : amqp_put_string)(out, bytes_of_text(name));
        put_value(out, item);
    }
    free(copy);
    return out->size > start;
}

static void put_map(struct buffer *out, const char *values, int kind)
{
    size_t map = amqp_begin_map(out);
    put_values(out, values, kind, 0);
    amqp_end(out, map);
}

struct bytes encode_map(struct buffer *out, const char *values)
{
    out->size = 0;
    if (values != NULL)
        put_map(out, values, 0);
    return buffer_bytes(out);
}

void rule_fixture_message(struct rule_fixture *fixture, const char *values)
{
    struct buffer *out = &fixture->message;
    out->size = 0;
    amqp_put_descriptor(out, AMQP_MESSAGE_ANNOTATIONS);
    put_map(out, values, 'x');
    size_t list = amqp_begin_described_list(out, AMQP_PROPERTIES);
    for (long field = 0; field < PROPERTY_FIELD_COUNT; field++)
        if (!put_values(out, values, '#', field))
            amqp_put_null(out);
    amqp_end(out, list);
    amqp_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    put_map(out, values, 0);
    fixture->facts.encoded = buffer_bytes(out);

    struct amqp_message parsed;
    struct error error;
    assert_int_equal(amqp_message_validate(fixture->facts.encoded, &parsed, &error), RB_OK);
}

struct rule sql_rule(const char *filter, const char *action)
{
    return (struct rule){.name = bytes_of_text("r"),
                         .filter = filter != NULL ? FILTER_SQL : FILTER_TRUE,
                         .sql.text = bytes_of_text(filter != NULL ? filter : ""),
                         .has_action = action != NULL,
                         .action.text = bytes_of_text(action != NULL ? action : "")};
}

void rule_fixture_add(struct rule_fixture *fixture, uint32_t subscription, uint64_t id, struct rule rule)
{
    struct buffer stored = {0};
    struct error error;
    rule_write(&stored, &rule);
    enum status status = router_add_rule(fixture->router, subscription, id, buffer_bytes(&stored), &error);
    buffer_free(&stored);
    if (status != RB_OK)
        fail_msg("%.*s %.*s: %s", BYTES_FORMAT(rule.sql.text), BYTES_FORMAT(rule.action.text), error.text);
}

struct route rule_fixture_route(struct rule_fixture *fixture)
{
    return router_route(fixture->router, &fixture->facts);
}

const struct route_copy *rule_fixture_try(struct rule_fixture *fixture, struct rule rule)
{
    router_remove_subscription(fixture->router, 1);
    rule_fixture_add(fixture, 1, 1, rule);
    struct route route = rule_fixture_route(fixture);
    assert_in_range(route.count, 0, 1);
    return route.count > 0 ? route.copies : NULL;
}
