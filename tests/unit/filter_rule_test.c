#include "tests/support/rule_fixture.h"
#include "tests/support/test.h"

#define SYNTAX "Additional details= syntax error, unexpected "

static void assert_refused(struct rule rule, enum status status, const char *part)
{
    struct error error = {0};
    if (rule_check(&rule, &error) != status || strstr(error.text, part) == NULL)
        fail_msg("%.*s%.*s: '%s' lacks '%s'", BYTES_FORMAT(rule.sql.text), BYTES_FORMAT(rule.action.text), error.text,
                 part);
}

static void assert_accepted(struct rule rule)
{
    assert_refused(rule, RB_OK, "");
}

static void the_grammar_is_strict(void **state)
{
    (void)state;
    static const char *const filters[] = {
        "",
        " ",
        "TRUE",
        "a",
        "(a)",
        "NOT a",
        "a AND b=1",
        "a==1",
        "a=1;",
        "a=0x1",
        "a=N'x'",
        "a=1 /* c */",
        "a=1 -- c d",
        "a=1=1",
        "(a=1)=TRUE",
        "a+1 IS NULL",
        "(a) IS NULL",
        "p('a') IS NULL",
        "EXISTS('a')",
        "EXISTS a",
        "a IN ()",
        "a IN (1,)",
        "a NOT = 1",
        "a IS 1",
        "a=1.",
        "a=.5",
        "a=1e",
        "user.a.b=1",
        "like=1",
        "(a=1",
        "a=1)",
        "SET a=1",
    };
    static const char *const actions[] = {
        "",
        ";",
        "SET a=1;;",
        "SET a=1,",
        "SET a=1;,SET b=1",
        "SET a=b=1",
        "SET a=(b=1)",
        "SET a=b IN (1)",
        "SET a=b LIKE 'c'",
        "SET a",
        "SET a<1",
        "SET 'a'=1",
        "SET p('a')=1",
        "REMOVE",
        "a=1",
        "SET a=1,b=2",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(filters); i++)
        assert_refused(sql_rule(filters[i], NULL), RB_INVALID, SYNTAX);
    for (size_t i = 0; i < ARRAY_LENGTH(actions); i++)
        assert_refused(sql_rule(NULL, actions[i]), RB_INVALID, SYNTAX);
    assert_accepted(sql_rule("1/0='a'", "SET a=1 SET b=2, REMOVE c; REMOVE sys.Nothing;"));
}

static void errors_name_the_cause(void **state)
{
    (void)state;
    static const char *const examples[][3] = {
        {"a=", NULL, "There was an error parsing the SQL expression. [Token line=2, column=0, Token in error= <EOF>, "},
        {"é=1 AND\n é==1", NULL, "[Token line=2, column=3, Token in error= =, " SYNTAX "=, expecting a value]"},
        {"_a=1", NULL, "line=1, column=0, Token in error= _, Additional details= Unrecognized character. '_']"},
        {"a='b", NULL, "The string ('b) was not terminated properly."},
        {"a.b=1", NULL, "The specified scope (a) is not supported."},
        {"a=9223372036854775808", NULL, "Value was either too large or too small for an Int64."},
        {"a=1e999", NULL, "Value was either too large or too small for a Double."},
        {"sys.Subject='a'", NULL,
         "The specified property Subject does not exist, or it is not a gettable property of the "
         "Microsoft.ServiceBus.Messaging.BrokeredMessage class.\r\nParameter name: qualifiedPropertyName"},
        {NULL, "SET sys.Size=1",
         "The specified property (Size) does not exist or it is not a settable property of the "
         "Microsoft.ServiceBus.Messaging.BrokeredMessage class.\r\nParameter name: property"},
        {NULL, "SET sys.Nothing=1", "(Nothing) does not exist"},
        {NULL, "SET sys.SequenceNumber=1", "not a settable"},
        {NULL, "SET sys.DeliveryCount=1", "not a settable"},
        {NULL, "SET sys.EnqueuedTimeUtc=1", "not a settable"},
        {"len(a)=1", NULL, "The specified function name (len) is unknown. Make sure the function name is correct."},
        {"len(a)=", NULL, SYNTAX},
        {"newid(1) = = ", NULL,
         "The 'newid' function expects 0 argument(s), but 1 argument(s) was/were specified.\r\nParameter name: "
         "arguments"},
        {"property()=1", NULL, "The 'property' function expects 1 argument(s), but 0"},
        {"a LIKE 1", NULL,
         "Expression of type 'System.Int64' cannot be used for parameter of type 'System.Object' of method "
         "'System.Nullable`1[System.Boolean] LikeMethod(System.Object, System.Object, System.Object)'"},
        {"a='\xff'", NULL, "The SQL filter is not valid UTF-8."},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(examples); i++)
        assert_refused(sql_rule(examples[i][0], examples[i][1]), RB_INVALID, examples[i][2]);
}

static void parameters_and_uses_must_agree(void **state)
{
    (void)state;
    struct buffer map = {0};
    struct rule rule = sql_rule("a=@a", NULL);
    rule.sql.parameters = encode_map(&map, "@b=i:1");
    assert_refused(
        rule, RB_INVALID,
        "A parameter (@a) used in the expression specified in SqlExpression is missing from the Parameters property.");
    rule.sql.parameters = encode_map(&map, "@a=i:1|@b=i:1");
    assert_refused(rule, RB_INVALID,
                   "The specified parameter (@b) in Parameters property was not used in the expression specified in "
                   "SqlExpression.");
    rule.sql.parameters = encode_map(&map, "@a=x:45");
    assert_refused(rule, RB_INVALID, "type list, which '@a' has");
    rule.sql.parameters.size--;
    assert_refused(rule, RB_INVALID, "valid AMQP map");

    rule = sql_rule("a=@a", "SET a=@a");
    rule.sql.parameters = encode_map(&map, "@a=i:1");
    assert_refused(rule, RB_INVALID, "is missing");
    buffer_free(&map);
}

static struct rule named(const char *name)
{
    return (struct rule){.name = bytes_of_text(name)};
}

static void names(void **state)
{
    (void)state;
    assert_accepted(named("$default"));
    assert_accepted(named("A.b-c_45678901234567890123456789012345678901234567"));
    static const char *const bad[] = {
        "", "$a", "a/b", "a b", "a.", "é", "123456789012345678901234567890123456789012345678901"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_refused(named(bad[i]), RB_INVALID, "a rule's name");
}

static const char *repeat(struct buffer *out, const char *before, const char *part, size_t count, const char *after)
{
    out->size = 0;
    buffer_put_format(out, "%s", before);
    for (size_t i = 0; i < count; i++)
        buffer_put_format(out, "%s", part);
    buffer_put_format(out, "%s", after);
    return (const char *)out->data;
}

static void limits(void **state)
{
    struct buffer text = {0};
    assert_accepted(sql_rule(repeat(&text, "a='", "é", 1020, "'"), NULL));
    assert_refused(sql_rule(repeat(&text, "a='", "é", 1021, "'"), NULL), RB_QUOTA, "1025 characters");
    assert_refused(sql_rule(NULL, repeat(&text, "SET a=1", " ", 1018, "")), RB_QUOTA, "The SQL action has 1025");
    assert_accepted(sql_rule(NULL, repeat(&text, "", "SET a=1;", 32, "")));
    assert_refused(sql_rule(NULL, repeat(&text, "", "SET a=1;", 33, "")), RB_QUOTA, "at most 32 steps");
    assert_accepted(sql_rule(repeat(&text, "", "-", 128, "1=1"), NULL));
    static const char *const nesting[] = {"-", "(", "NOT ", "p("};
    for (size_t i = 0; i < ARRAY_LENGTH(nesting); i++)
        assert_refused(sql_rule(repeat(&text, "", nesting[i], 129, "1=1"), NULL), RB_QUOTA, "nested more than 128");
    assert_non_null(rule_fixture_try(*state, sql_rule(repeat(&text, "", "1+", 509, "1=510"), NULL)));

    struct rule correlation = {.name = bytes_of_text("r"), .filter = FILTER_CORRELATION};
    assert_refused(correlation, RB_INVALID, "at least one condition");
    correlation.fields[CORRELATION_TO] = bytes_of_text(repeat(&text, "", "a", RULE_VALUES_BYTES_MAX + 1, ""));
    assert_refused(correlation, RB_QUOTA, "65537 bytes");
    buffer_free(&text);
}

static void the_stored_form_reads_back_and_notices_damage(void **state)
{
    struct rule_fixture *fixture = *state;
    struct buffer map = {0}, stored = {0};
    struct rule rule = sql_rule(NULL, "SET a=@a"), read;
    rule.filter = FILTER_CORRELATION;
    rule.fields[CORRELATION_CONTENT_TYPE] = bytes_of_text("a/b");
    rule.properties = rule.action.parameters = encode_map(&map, "@a=i:1");
    rule_write(&stored, &rule);
    struct reader reader = reader_of(buffer_bytes(&stored));
    assert_true(rule_read(&reader, &read) && reader_finished(&reader));
    assert_true(read.filter == FILTER_CORRELATION && read.has_action);
    assert_bytes_equal(read.name, rule.name);
    assert_bytes_equal(read.fields[CORRELATION_CONTENT_TYPE], bytes_of_text("a/b"));
    assert_bytes_equal(read.properties, rule.properties);
    assert_bytes_equal(read.action.text, rule.action.text);
    assert_bytes_equal(read.action.parameters, rule.action.parameters);

    struct error error;
    for (size_t size = 0; size < stored.size; size++)
        assert_int_equal(router_add_rule(fixture->router, 1, 1, bytes_of(stored.data, size), &error), RB_CORRUPT);
    assert_int_equal(router_add_rule(fixture->router, 1, 1, buffer_bytes(&stored), &error), RB_OK);
    assert_int_equal(router_add_rule(fixture->router, 1, 1, buffer_bytes(&stored), &error), RB_EXISTS);
    stored.data[0]++;
    assert_int_equal(router_add_rule(fixture->router, 1, 2, buffer_bytes(&stored), &error), RB_CORRUPT);
    buffer_free(&map);
    buffer_free(&stored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_grammar_is_strict),
        cmocka_unit_test(errors_name_the_cause),
        cmocka_unit_test(parameters_and_uses_must_agree),
        cmocka_unit_test(names),
        RULE_TEST(limits),
        RULE_TEST(the_stored_form_reads_back_and_notices_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
