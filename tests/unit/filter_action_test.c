#include "broker/model/amendments.h"
#include "proto/amqp/value.h"
#include "tests/support/rule_fixture.h"
#include "tests/support/test.h"

static const char MESSAGE[] = "s=s:abc|n=i:5|d=d:1.5|yes=b:1|nil=x:40|id=x:9800112233445566778899aabbccddeeff|"
                              "short=x:61fffe|when=t:0|bin=x:a001ff|dec=x:743200000f|#0=s:m1|#3=s:label|#6=y:a/b";

/* NULL data if there is none. */
static struct bytes amended(struct bytes amendments, struct bytes wanted)
{
    struct reader reader = reader_of(amendments);
    for (struct bytes name, value; amendment_next(&reader, &name, &value);)
        if (bytes_equal(name, wanted))
            return value.size > 0 ? value : bytes_of_text("");
    return (struct bytes){0};
}

/* The name "#N" is system field N. `typed` is NULL for no amendment, and "x:" for a removal. */
static void assert_amends(const struct route_copy *copy, const char *name, const char *typed, const char *action)
{
    const uint8_t field[] = {AMENDMENT_FIELD_MARK, (uint8_t)strtol(name + 1, NULL, 10)};
    struct bytes found = amended(copy->amendments, name[0] == '#' ? bytes_of(field, 2) : bytes_of_text(name));
    struct buffer expected = {0};
    bool right = (found.data != NULL) == (typed != NULL) &&
                 (typed == NULL || bytes_equal(found, encode_value(&expected, typed)));
    buffer_free(&expected);
    if (!right)
        fail_msg("%s: %s is not %s", action, name, typed != NULL ? typed : "left alone");
}

static const struct route_copy *run(struct rule_fixture *fixture, const char *action, enum route_failure failure)
{
    const struct route_copy *copy = rule_fixture_try(fixture, sql_rule(NULL, action));
    assert_non_null(copy);
    if (copy->failure != failure)
        fail_msg("%s: failure %d: %.*s", action, copy->failure, BYTES_FORMAT(copy->failure_text));
    return copy;
}

static void steps_yield_amendments(void **state)
{
    static const char *const examples[][3] = {
        {"SET a=1", "RuleName", "s:r"},
        {"SET rulename=1", "RuleName", "s:1"},
        {"SET a=RuleName", "a", "s:r"},
        {"SET a=1", "a", "l:1"},
        {"SET a=n+1", "a", "l:6"},
        {"SET a=n", "a", "i:5"},
        {"SET a=short", "a", "x:61fffe"},
        {"SET a=bin", "a", "x:a001ff"},
        {"SET a=when", "a", "t:0"},
        {"SET a=sys.TimeToLive", "a", "p:36000000000"},
        {"SET a=-dec", "a", "x:94b03e000000000000000000000000000f"},
        {"SET a=0.0/0", "a", "x:827ff8000000000000"},
        {"SET a=1, SET b=a+1", "b", "l:2"},
        {"SET a=NULL", "a", "x:40"},
        {"SET s=none", "s", "x:40"},
        {"SET S=1.5", "s", "s:1.5"},
        {"SET s=yes", "s", "s:True"},
        {"SET n=' 12 '", "n", "i:12"},
        {"SET d=2", "d", "d:2"},
        {"SET d='1e3'", "d", "d:1000"},
        {"SET yes='FALSE'", "yes", "b:0"},
        {"SET n=1.5", "n", "i:2"},
        {"SET n=2.5", "n", "i:2"},
        {"SET n=dec", "n", "i:2"},
        {"SET nil=1", "nil", "l:1"},
        {"SET a='x' SET A=1", "a", "s:1"},
        {"REMOVE s SET s=1", "s", "l:1"},
        {"SET id='ffeeddcc-bbaa-9988-7766-554433221100'", "id", "x:98ffeeddccbbaa99887766554433221100"},
        {"REMOVE S", "s", "x:"},
        {"REMOVE none", "none", NULL},
        {"REMOVE s SET a=s", "a", "x:40"},
        {"SET sys.Label=1", "#5", "s:1"},
        {"SET sys.ContentType='c/d'", "#8", "y:c/d"},
        {"SET sys.PartitionKey='k'", "#9", "s:k"},
        {"SET sys.ViaPartitionKey='k'", "#10", "s:k"},
        {"SET sys.TimeToLive='00:01:30'", "#11", "u:90000"},
        {"SET sys.TimeToLive='1.00:00:00.5'", "#11", "u:86400500"},
        {"SET sys.ScheduledEnqueueTimeUtc='2024-03-01T01:00:00.25+01:00'", "#12", "t:1709251200250"},
        {"SET when='2024-02-29T23:59Z' SET s=when", "s", "s:02/29/2024 23:59:00"},
        {"SET sys.CorrelationId='c'", "#2", "s:c"},
        {"SET sys.To='t' SET sys.To='u'", "#3", "s:u"},
        {"SET sys.ReplyTo='t'", "#4", "s:t"},
        {"SET sys.ReplyToSessionId='t'", "#7", "s:t"},
        {"SET sys.MessageId='m2'", "#1", NULL},
        {"SET sys.MessageId='m2' SET a=sys.MessageId", "a", "s:m2"},
        {"SET sys.Label=NULL", "#5", NULL},
        {"SET sys.ContentType=none", "#8", NULL},
        {"SET sys.ForcePersistence=TRUE SET a=sys.ForcePersistence", "a", "b:1"},
    };
    rule_fixture_message(*state, MESSAGE);
    for (size_t i = 0; i < ARRAY_LENGTH(examples); i++)
        assert_amends(run(*state, examples[i][0], ROUTE_FAILURE_NONE), examples[i][1], examples[i][2], examples[i][0]);
}

static void a_failed_step_keeps_the_earlier_ones(void **state)
{
    static const char *const examples[][2] = {
        {"SET n='x'", "Input string was not in a correct format."},
        {"SET n='1.5'", "Input string was not in a correct format."},
        {"SET n=2147483648", "Value was either too large or too small for an Int32."},
        {"SET short='40000'", "Value was either too large or too small for an Int16."},
        {"SET n=0.0/0", "Value was either too large or too small for an Int32."},
        {"SET id='x'", "Guid should contain 32 digits with 4 dashes (xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx)."},
        {"SET yes='1'", "String was not recognized as a valid Boolean."},
        {"SET when='2023-02-29'", "String was not recognized as a valid DateTime."},
        {"SET n=1/0", "Attempted to divide by zero."},
        {"REMOVE sys.Odd",
         "A system property cannot be removed. The system property specified was 'Odd'.\r\nParameter name: name"},
        {"SET sys.TimeToLive=5", "Invalid cast from 'System.Int64' to 'System.TimeSpan'."},
        {"SET sys.TimeToLive='PT1M'", "String was not recognized as a valid TimeSpan."},
        {"SET sys.TimeToLive='00:00:00'", "TimeToLive must be a positive duration."},
        {"SET sys.ContentType='é'", "ContentType takes only ASCII characters."},
        {"SET sys.SessionId=''+1e99+id",
         "Operator '+' cannot be applied to operands of type 'string' and 'System.Guid'"},
        {"SET s=id SET sys.SessionId=s+s+s+s", "SessionId has at most 128 characters."},
    };
    rule_fixture_message(*state, MESSAGE);
    for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
        char *action = text_format("SET before=1; %s; SET after=1", examples[i][0]);
        const struct route_copy *copy = run(*state, action, ROUTE_FAILURE_ACTION);
        assert_bytes_equal(copy->failure_text, bytes_of_text(examples[i][1]));
        assert_amends(copy, "RuleName", "s:r", action);
        assert_amends(copy, "before", "l:1", action);
        assert_amends(copy, "after", NULL, action);
        free(action);
    }
}

static void the_queue_learns_what_concerns_it(void **state)
{
    const struct route_copy *copy = run(
        *state, "SET sys.SessionId='new' SET sys.TimeToLive='00:00:02' SET sys.ScheduledEnqueueTimeUtc='1970-01-02'",
        ROUTE_FAILURE_NONE);
    assert_true(copy->sets_session_id && copy->sets_time_to_live);
    assert_bytes_equal(copy->session_id, bytes_of_text("new"));
    assert_int_equal(copy->time_to_live_ms, 2000);
    assert_int_equal(amqp_decode(amendments_get_field(copy->amendments, AMENDED_SCHEDULED_TIME)).integer, 86400000);

    rule_fixture_message(*state, "#10=s:old");
    copy = run(*state, "SET sys.SessionId='new'", ROUTE_FAILURE_NONE);
    assert_false(copy->sets_session_id || copy->sets_time_to_live);
    assert_bytes_equal(amqp_decode(amendments_get_field(copy->amendments, AMENDED_PARTITION_KEY)).bytes,
                       bytes_of_text("new"));
}

static void parameters_keep_their_type_and_ids_follow_the_random_bytes(void **state)
{
    struct rule_fixture *fixture = *state;
    struct buffer map = {0};
    struct rule rule = sql_rule(NULL, "SET a=@a SET b=newid() SET c=newid()");
    rule.action.parameters = encode_map(&map, "@a=i:3");
    const struct route_copy *copy = rule_fixture_try(fixture, rule);
    assert_amends(copy, "a", "i:3", "a parameter");
    struct bytes b = amended(copy->amendments, bytes_of_text("b"));
    assert_int_equal(amqp_decode(b).type, AMQP_UUID);
    assert_false(bytes_equal(b, amended(copy->amendments, bytes_of_text("c"))));

    map.size = 0;
    buffer_put(&map, copy->amendments);
    fixture->seed = 0;
    assert_bytes_equal(rule_fixture_route(fixture).copies[0].amendments, buffer_bytes(&map));
    buffer_free(&map);
}

static void a_forwarded_message_is_seen_with_its_amendments(void **state)
{
    struct rule_fixture *fixture = *state;
    struct buffer earlier = {0};
    rule_fixture_message(fixture, MESSAGE);
    buffer_put(
        &earlier,
        run(fixture, "SET n=6 SET a=1 REMOVE s SET sys.Label='new' SET sys.To='t'", ROUTE_FAILURE_NONE)->amendments);
    fixture->facts.amendments = buffer_bytes(&earlier);

    const struct route_copy *copy =
        rule_fixture_try(fixture, sql_rule("n=6 AND a=1 AND NOT EXISTS(s) AND sys.Label='new'", NULL));
    assert_non_null(copy);
    assert_int_equal(copy->failure, ROUTE_FAILURE_NONE);
    assert_bytes_equal(copy->amendments, fixture->facts.amendments);

    copy = run(fixture, "SET n=n+1 SET sys.To='u'", ROUTE_FAILURE_NONE);
    assert_int_equal(copy->amendments.size, earlier.size);
    assert_amends(copy, "n", "i:7", "again");
    assert_amends(copy, "s", "x:", "again");
    assert_amends(copy, "#3", "s:t", "again");
    buffer_free(&earlier);
}

static void growth_is_bounded(void **state)
{
    char *message = text_format("s=s:%030000d", 0);
    rule_fixture_message(*state, message);
    free(message);
    static const char *const examples[][2] = {
        {"SET a=s SET a=s+s", "exceeds the limit of 32768"},
        {"SET a=s SET b=s+s+s", "exceeds the limit of 65536"},
        {"SET a=s SET b=s SET c=s", "The changed properties exceed"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
        const struct route_copy *copy = run(*state, examples[i][0], i == 1 ? ROUTE_FAILURE_ACTION : ROUTE_FAILURE_SIZE);
        assert_non_null(
            memmem(copy->failure_text.data, copy->failure_text.size, examples[i][1], strlen(examples[i][1])));
        assert_in_range(copy->amendments.size, 30000, PROPERTIES_BYTES_MAX);
    }
    assert_in_range(run(*state, "SET a=s SET a=s SET a=s SET a=s", ROUTE_FAILURE_NONE)->amendments.size, 30000, 30100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RULE_TEST(steps_yield_amendments),
        RULE_TEST(a_failed_step_keeps_the_earlier_ones),
        RULE_TEST(the_queue_learns_what_concerns_it),
        RULE_TEST(parameters_keep_their_type_and_ids_follow_the_random_bytes),
        RULE_TEST(a_forwarded_message_is_seen_with_its_amendments),
        RULE_TEST(growth_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
