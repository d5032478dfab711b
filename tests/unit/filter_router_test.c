#include "broker/filter/correlation.h"
#include "tests/support/rule_fixture.h"
#include "tests/support/test.h"

/* Each copy is "subscription.rule", with + if it is amended and ! if it failed. */
static void assert_copies(struct rule_fixture *fixture, const char *expected)
{
    struct buffer text = {0};
    struct route route = rule_fixture_route(fixture);
    for (const struct route_copy *copy = route.copies; route.count-- > 0; copy++)
        buffer_put_format(&text, "%" PRIu32 ".%" PRIu64 "%s%s ", copy->subscription, copy->rule,
                          copy->amendments.size > 0 ? "+" : "", copy->failure != ROUTE_FAILURE_NONE ? "!" : "");
    buffer_put_u8(&text, 0);
    assert_string_equal((char *)text.data, expected);
    buffer_free(&text);
}

static struct rule correlation_rule(struct bytes label, struct bytes properties)
{
    return (struct rule){.name = bytes_of_text("r"),
                         .filter = FILTER_CORRELATION,
                         .fields[CORRELATION_LABEL] = label,
                         .properties = properties};
}

static void plain_rules_share_a_copy_and_actions_get_their_own(void **state)
{
    struct rule_fixture *fixture = *state;
    rule_fixture_message(fixture, "#3=s:a");
    assert_copies(fixture, "");
    struct rule labelled = correlation_rule(bytes_of_text("a"), (struct bytes){0});
    rule_fixture_add(fixture, 9, 4, sql_rule(NULL, NULL));
    rule_fixture_add(fixture, 9, 3, sql_rule("1=1", "SET x=1"));
    rule_fixture_add(fixture, 9, 2, labelled);
    rule_fixture_add(fixture, 9, 5, sql_rule("x=1", "SET y=1"));
    rule_fixture_add(fixture, 2, 8, sql_rule(NULL, NULL));
    rule_fixture_add(fixture, 3, 1, (struct rule){.name = bytes_of_text("r"), .filter = FILTER_FALSE});
    labelled.has_action = true;
    labelled.action.text = bytes_of_text("SET x=2");
    rule_fixture_add(fixture, 9, 1, labelled);
    assert_copies(fixture, "2.8 9.1+ 9.2 9.3+ ");

    router_remove_rule(fixture->router, 9, 2);
    router_remove_rule(fixture->router, 9, 2);
    router_remove_rule(fixture->router, 2, 8);
    assert_copies(fixture, "9.1+ 9.3+ 9.4 ");
    router_remove_subscription(fixture->router, 9);
    router_remove_subscription(fixture->router, 9);
    assert_copies(fixture, "");
}

static void an_error_costs_only_its_own_copy(void **state)
{
    struct rule_fixture *fixture = *state;
    rule_fixture_add(fixture, 1, 1, sql_rule(NULL, NULL));
    rule_fixture_add(fixture, 1, 2, sql_rule("1/0=1", NULL));
    rule_fixture_add(fixture, 1, 3, sql_rule("1/0=1", "SET a=1"));
    rule_fixture_add(fixture, 1, 4, sql_rule(NULL, "SET a=1/0"));
    rule_fixture_add(fixture, 2, 1, sql_rule("1/0=1", NULL));
    rule_fixture_add(fixture, 2, 2, sql_rule(NULL, NULL));
    assert_copies(fixture, "1.1 1.2! 1.3! 1.4+! 2.1! 2.2 ");
    struct route route = rule_fixture_route(fixture);
    assert_string_equal(route_failure_reason(route.copies[2].failure), "FilterException");
    assert_string_equal(route_failure_reason(route.copies[3].failure), "RuleActionException");
}

static void a_correlation_filter_reads_each_field(void **state)
{
    static const char *const messages[] = {"#5=s:v", "#0=s:v",  "#2=s:v",  "#4=s:v",
                                           "#3=s:v", "#10=s:v", "#12=s:v", "#6=y:v"};
    for (size_t field = 0; field < CORRELATION_FIELD_COUNT; field++) {
        struct rule rule = correlation_rule((struct bytes){0}, (struct bytes){0});
        rule.fields[field] = bytes_of_text("v");
        for (size_t sent = 0; sent < CORRELATION_FIELD_COUNT; sent++) {
            rule_fixture_message(*state, messages[sent]);
            assert_int_equal(rule_fixture_try(*state, rule) != NULL, sent == field);
        }
    }
}

static void a_correlation_filter_compares_typed_values(void **state)
{
    static const struct {
        const char *filter, *message;
        bool matches;
    } examples[] = {
        {"a=s:x", "A=y:x", true},
        {"a=s:x", "a=s:X", false},
        {"a=s:x", "b=s:x", false},
        {"a=d:1", "a=i:1", true},
        {"a=l:1", "a=u:1", true},
        {"a=d:1.5", "a=i:1", false},
        {"a=d:1.5", "a=x:743200000f", true},
        {"a=s:1", "a=i:1", false},
        {"a=b:1", "a=i:1", false},
        {"a=b:1", "a=b:1", true},
        {"a=t:5", "a=t:5", true},
        {"a=t:5", "a=l:5", false},
        {"a=p:5", "a=p:5", true},
        {"a=x:40", "a=x:40", true},
        {"a=x:40", "", false},
        {"a=l:-1", "a=u:18446744073709551615", false},
        {"a=i:1|b=i:2", "a=i:1", false},
        {"a=i:1|A=i:1", "a=i:1|A=i:1", true},
    };
    struct buffer map = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
        rule_fixture_message(*state, examples[i].message);
        struct rule rule = correlation_rule((struct bytes){0}, encode_map(&map, examples[i].filter));
        if ((rule_fixture_try(*state, rule) != NULL) != examples[i].matches)
            fail_msg("%s against %s", examples[i].filter, examples[i].message);
    }
    buffer_free(&map);
}

/* A label and properties with values of 1 to 3, or 0 where there is none. */
struct traits {
    uint32_t values[5];
    bool in_use;
};

static struct traits draw_traits(struct rule_fixture *fixture, uint32_t one_in, struct buffer *text)
{
    struct traits traits = {.values[0] = 1 + rule_fixture_draw(fixture, 3), .in_use = true};
    text->size = 0;
    buffer_put_format(text, "#3=s:%" PRIu32, traits.values[0]);
    for (size_t i = 1; i < ARRAY_LENGTH(traits.values); i++) {
        traits.values[i] = rule_fixture_draw(fixture, one_in) == 0 ? rule_fixture_draw(fixture, 4) : 0;
        if (traits.values[i] != 0)
            buffer_put_format(text, "|p%zu=i:%" PRIu32, i, traits.values[i]);
    }
    return traits;
}

static bool satisfies(const struct traits *message, const struct traits *filter)
{
    for (size_t i = 0; i < ARRAY_LENGTH(filter->values); i++)
        if (filter->values[i] != 0 && filter->values[i] != message->values[i])
            return false;
    return filter->in_use;
}

static void the_index_agrees_with_a_scan_while_rules_come_and_go(void **state)
{
    struct rule_fixture *fixture = *state;
    struct traits filters[200] = {0};
    struct buffer text = {0}, map = {0};
    size_t matches = 0;
    for (int round = 0; round < 3000; round++) {
        uint32_t changed = rule_fixture_draw(fixture, ARRAY_LENGTH(filters));
        router_remove_rule(fixture->router, changed, 1);
        filters[changed] = draw_traits(fixture, 2, &text);
        filters[changed].in_use = rule_fixture_draw(fixture, 4) > 0;
        if (filters[changed].in_use)
            rule_fixture_add(fixture, changed, 1,
                             correlation_rule(bytes_of(text.data + 5, 1), encode_map(&map, (char *)text.data)));

        struct traits message = draw_traits(fixture, 1, &text);
        rule_fixture_message(fixture, (char *)text.data);
        struct route route = rule_fixture_route(fixture);
        size_t next = 0;
        for (uint32_t i = 0; i < ARRAY_LENGTH(filters); i++)
            if (satisfies(&message, &filters[i])) {
                assert_true(next < route.count && route.copies[next].subscription == i);
                next++;
            }
        assert_int_equal(next, route.count);
        matches += next;
    }
    assert_true(matches > 3000);
    buffer_free(&text);
    buffer_free(&map);
}

static void count_match(void *count, struct correlation_entry *entry)
{
    (void)entry;
    ++*(size_t *)count;
}

/* Every filter has the same label and the same first and last property, and differs in the one between. */
static size_t steps_among(struct rule_fixture *fixture, size_t count)
{
    struct correlation_index *index = correlation_index_new();
    struct correlation_entry *entries = memory_zeroed(count, sizeof *entries);
    struct buffer map = {0};
    for (size_t i = 0; i < count; i++) {
        char *values = text_format("a=i:0|m=i:%zu|z=i:0", i);
        struct rule rule = correlation_rule(bytes_of_text("same"), encode_map(&map, values));
        correlation_add(index, &entries[i], &rule);
        free(values);
    }
    rule_fixture_message(fixture, "#3=s:same|a=i:0|m=i:0|z=i:0");
    struct arena arena = {0};
    size_t found = 0;
    size_t steps =
        correlation_match(index, &(struct view){.facts = &fixture->facts, .arena = &arena}, count_match, &found);
    assert_int_equal(found, 1);
    for (size_t i = 0; i < count; i++)
        correlation_remove(index, &entries[i]);
    correlation_index_free(index);
    arena_free(&arena);
    buffer_free(&map);
    free(entries);
    return steps;
}

static void many_correlation_filters_take_about_the_steps_of_one(void **state)
{
    assert_true(steps_among(*state, 10000) <= 2 * steps_among(*state, 1));
}

static void costly_rules_run_out_of_work_and_ordinary_ones_go_on(void **state)
{
    struct rule_fixture *fixture = *state;
    char *message = text_format("s=s:%032000d", 0);
    rule_fixture_message(fixture, message);
    struct buffer costly = {0};
    for (int i = 0; i < 25; i++)
        buffer_put_format(&costly, "%ss+s<>''", i > 0 ? " AND " : "");
    for (uint32_t i = 0; i < 100; i++)
        rule_fixture_add(fixture, i, 1, sql_rule((char *)costly.data, NULL));
    rule_fixture_add(fixture, 100, 1, sql_rule("s<>'a'", "SET a=1"));

    struct route route = rule_fixture_route(fixture);
    assert_int_equal(route.count, 101);
    assert_int_equal(route.copies[0].failure, ROUTE_FAILURE_NONE);
    assert_bytes_equal(route.copies[99].failure_text,
                       bytes_of_text("The rule needs more work for this message than is allowed."));
    assert_int_equal(route.copies[100].failure, ROUTE_FAILURE_NONE);
    buffer_free(&costly);
    free(message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RULE_TEST(plain_rules_share_a_copy_and_actions_get_their_own),
        RULE_TEST(an_error_costs_only_its_own_copy),
        RULE_TEST(a_correlation_filter_reads_each_field),
        RULE_TEST(a_correlation_filter_compares_typed_values),
        RULE_TEST(the_index_agrees_with_a_scan_while_rules_come_and_go),
        RULE_TEST(many_correlation_filters_take_about_the_steps_of_one),
        RULE_TEST(costly_rules_run_out_of_work_and_ordinary_ones_go_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
