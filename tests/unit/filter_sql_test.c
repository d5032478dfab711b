#include "tests/support/rule_fixture.h"
#include "tests/support/test.h"

#define MISMATCH(operator, left, right)                                                                                \
    "Operator '" operator"' cannot be applied to operands of type '" left "' and '" right "'"
#define OVERFLOWS "Arithmetic operation resulted in an overflow."
#define BY_ZERO "Attempted to divide by zero."
#define T "true"
#define F "false"
#define U "unknown"

/* `dec` is 12.50 in 16 bytes, `small` 1.5 in 4 and `big` 9007199254740993 in 8. */
static const char MESSAGE[] =
    "s=s:abc|n=i:5|l=l:5|u=u:5|d=d:1.5|yes=b:1|nil=x:40|f=x:723dcccccd|ch=x:7300000061|tiny=x:51ff|ui=x:70ffffffff|"
    "max=i:2147483647|when=t:86400000|span=p:36000000000|id=x:9800112233445566778899aabbccddeeff|bin=x:a002beef|"
    "dec=x:94303c00000000000000000000000004e2|small=x:743200000f|big=x:846c70000000000001|"
    "uri=x:00a311636f6d2e6d6963726f736f66743a757269a103613a62|"
    "offset=x:00a31d636f6d2e6d6963726f736f66743a6461746574696d652d6f666673657481089f80bf221f4000|"
    "lines=s:a\nb|name=s:S|pattern=s:a!%%|bang=s:!|sys=i:1|user=i:2|newid=i:3|a.b=i:4|=i:6|a]\"b=i:7|sys.Label=i:8|"
    "Größe=i:9|it=s:it's|twin=i:1|TWIN=i:2|sym=y:abc|"
    "#0=s:m1|#2=s:to|#3=s:label|#4=s:back|#5=u:42|#6=y:text/plain|#10=s:s1|#12=s:s2|x-opt-partition-key=s:pk|"
    "x-opt-via-partition-key=s:via|x-opt-scheduled-enqueue-time=t:86400000";

struct example {
    const char *filter;
    const char *outcome; /* T, F, U or the error's text */
    const char *parameters;
};

static char *outcome_of(struct rule_fixture *fixture, struct example example)
{
    struct buffer parameters = {0};
    struct rule rule = sql_rule(example.filter, NULL);
    rule.sql.parameters = encode_map(&parameters, example.parameters);
    const struct route_copy *copy = rule_fixture_try(fixture, rule);
    char *outcome;
    if (copy != NULL) {
        outcome = copy->failure == ROUTE_FAILURE_FILTER ? bytes_to_text(copy->failure_text) : text_copy(T);
    } else {
        char *negation = text_format("NOT (%s)", example.filter);
        rule.sql.text = bytes_of_text(negation);
        outcome = text_copy(rule_fixture_try(fixture, rule) != NULL ? F : U);
        free(negation);
    }
    buffer_free(&parameters);
    return outcome;
}

static void check_all(struct rule_fixture *fixture, const char *message, const struct example *examples, size_t count)
{
    rule_fixture_message(fixture, message);
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) {
        char *outcome = outcome_of(fixture, examples[i]);
        if (strcmp(outcome, examples[i].outcome) != 0) {
            print_error("%s: %s, not %s\n", examples[i].filter, outcome, examples[i].outcome);
            wrong++;
        }
        free(outcome);
    }
    assert_int_equal(wrong, 0);
}

#define IS(text, result) {.filter = (text), .outcome = (result)}
#define CHECK_ALL(message) check_all(*state, message, examples, ARRAY_LENGTH(examples))

static void grammar_and_names(void **state)
{
    static const struct example examples[] = {
        IS("1=1", T),
        IS("1=0", F),
        IS("1=1 OR 1=0 AND 1=0", T),
        IS("(1=1 OR 1=0) AND 1=0", F),
        IS("NOT 1=0 AND 1=0", F),
        IS("not not 1=1", T),
        IS("1+2*3=7", T),
        IS("(1+2)*3=9", T),
        IS("((n)=(5))", T),
        IS("8-2-1=5 AND 8/2/2=2", T),
        IS("n--1=6", T),
        IS("+n=-(-5)", T),
        IS("n\t=\r\n5", T),
        IS("n!=5 OR n<>5", F),
        IS("n<=5 AND n>=5 AND n<6 AND n>4", T),
        IS("n<5 OR n>5", F),
        IS("N=5 aNd USER.n=5 AnD SYS.label='label'", T),
        IS("sys=1 AND user=2 AND newid=3", T),
        IS("[a.b]=4 AND \"a.b\"=4 AND user.[a.b]=4", T),
        IS("[]=6", T),
        IS("[a]]\"b]=7 AND \"a]\"\"b\"=7", T),
        IS("it='it''s'", T),
        IS("lines='a\nb'", T),
        IS("GRÖßE=9", T),
        IS("Label='label'", U),
        IS("twin=1 AND TWIN=2", T),
        IS("Twin=2", T),
        IS("x_1=1", U),
        IS("sym=s", T),
        IS("9223372036854775807>0", T),
        IS("1e2=100 AND 1.5E-1=0.15", T),
        IS("property('N')=5 AND P(name)='abc'", T),
        IS("property('sys.Label')=8", T),
        IS("p('none')=1", U),
        IS("p(none)=1", U),
        IS("newid()=NEWID()", F),
        {"n=@A AND l=@b AND d=@c AND yes=@d AND s=@e", T, "@a=i:5|@B=l:5|@c=d:1.5|@d=b:1|@e=s:abc"},
    };
    CHECK_ALL(MESSAGE);
}

static void system_properties(void **state)
{
    static const struct example examples[] = {
        IS("sys.MessageId='m1' AND sys.To='to' AND sys.[Label]='label' AND sys.ReplyTo='back'", T),
        IS("sys.CorrelationId='42' AND sys.ContentType='text/plain'", T),
        IS("sys.SessionId='s1' AND sys.ReplyToSessionId='s2'", T),
        IS("sys.PartitionKey='pk' AND sys.ViaPartitionKey='via' AND sys.DeadLetterSource='grave'", T),
        IS("sys.ScheduledEnqueueTimeUtc=when", T),
        IS("sys.TimeToLive=span", T),
        IS("sys.ExpiresAtUtc-sys.EnqueuedTimeUtc=sys.TimeToLive", T),
        {"sys.EnqueuedTimeUtc=@t", T, "@t=t:1000000"},
        IS("sys.DeliveryCount=1 AND sys.SequenceNumber=7 AND sys.EnqueuedSequenceNumber=7", T),
        IS("sys.ForcePersistence=FALSE", T),
        IS("sys.LockToken=id", F),
        IS("sys.State=0", MISMATCH("==", "Microsoft.ServiceBus.Messaging.MessageState", "long")),
    };
    ((struct rule_fixture *)*state)->facts.dead_letter_source = bytes_of_text("grave");
    CHECK_ALL(MESSAGE);
}

static void system_properties_of_a_bare_message(void **state)
{
    static const struct example examples[] = {
        IS("sys.MessageId IS NULL AND sys.CorrelationId IS NULL AND sys.To IS NULL AND sys.ReplyTo IS NULL", T),
        IS("sys.Label=NULL AND sys.SessionId=NULL AND sys.ReplyToSessionId=NULL AND sys.ContentType=NULL", T),
        IS("sys.PartitionKey=NULL AND sys.ViaPartitionKey=NULL AND sys.DeadLetterSource=NULL", T),
        IS("sys.ScheduledEnqueueTimeUtc IS NULL OR sys.LockedUntilUtc IS NULL OR sys.LockToken IS NULL", F),
        IS("sys.State IS NULL OR sys.ExpiresAtUtc IS NULL OR sys.TimeToLive IS NULL", F),
        IS("EXISTS(sys.Label)", T),
        IS("sys.Label<>'a'", T),
        IS("sys.Size>100 AND sys.Size<1000", T),
        IS("sys.ExpiresAtUtc LIKE '12/31/9999 23:59:59' AND sys.TimeToLive LIKE '10675199.02:48:05.4775807'", T),
    };
    ((struct rule_fixture *)*state)->facts.time_to_live_ms = UINT64_MAX;
    CHECK_ALL("");
}

static void unknown_and_null(void **state)
{
    static const struct example examples[] = {
        IS("none=1", U),
        IS("none<'a'", U),
        IS("none*'a'=TRUE", U),
        IS("-none=1", U),
        IS("none/0=1", U),
        IS("none LIKE 'a'", U),
        IS("s LIKE none", U),
        IS("none IN (1,'a')", U),
        IS("none NOT IN (1)", U),
        IS("nil=NULL", T),
        IS("nil='a'", F),
        IS("nil<>'a'", T),
        IS("nil NOT IN ('a')", T),
        IS("nil NOT LIKE '%'", T),
        IS("nil=none", U),
        IS("nil<1", F),
        IS("nil>=nil", F),
        IS("nil+1=NULL", T),
        IS("s=NULL", F),
        IS("none IS NULL AND nil IS NULL AND s IS NOT NULL", T),
        IS("EXISTS(nil)", T),
        IS("EXISTS(none)", F),
        IS("none=1 AND 1=0", F),
        IS("1=0 AND none=1", F),
        IS("none=1 AND 1=1", U),
        IS("1=1 AND none=1", U),
        IS("none=1 OR 1=1", T),
        IS("1=1 OR none=1", T),
        IS("none=1 OR 1=0", U),
        IS("1=0 OR none=1", U),
        IS("1=1 OR 1/0=1", T),
        IS("1=0 AND 1/0=1", F),
        IS("1/0=1 OR 1=1", BY_ZERO),
        IS("none=1 AND 1/0=1", BY_ZERO),
        IS("n IN (5,'a')", T),
        IS("n IN (4,'a',5)", MISMATCH("==", "int", "string")),
        IS("n IN (none,4)", U),
        IS("n IN (none,2+3)", T),
        IS("n IN (1,2)", F),
        IS("1/0=s*2", BY_ZERO),
    };
    CHECK_ALL(MESSAGE);
}

static void numbers(void **state)
{
    static const struct example examples[] = {
        IS("n=l AND n=5.0 AND tiny=-1 AND ui=4294967295 AND u=5.0", T),
        IS("f=0.1", F),
        IS("f=0.10000000149011612", T),
        IS("max+1=2147483648", T),
        IS("max+n=0", OVERFLOWS),
        IS("ui+n=4294967300", T),
        IS("ui+ui=0", OVERFLOWS),
        IS("u=5", MISMATCH("==", "ulong", "long")),
        IS("u>ui", F),
        IS("-ui<0", T),
        IS("-u=1", "Operator '-' cannot be applied to operand of type 'ulong'"),
        IS("7/2=3 AND -7/2=-3 AND 7%-2=1 AND -7%2=-1", T),
        IS("1%0=1", BY_ZERO),
        IS("9223372036854775807+1=0", OVERFLOWS),
        IS("9223372036854775807*2=0", OVERFLOWS),
        IS("(-9223372036854775807-1)/-1=0", OVERFLOWS),
        IS("-(-9223372036854775807-1)=0", OVERFLOWS),
        IS("7/2.0=3.5 AND 7.5%2=1.5", T),
        IS("1.0/0>1e308", T),
        IS("0.0/0=0.0/0", F),
        IS("0.0/0<>1", T),
        IS("dec=1.5", MISMATCH("==", "decimal", "double")),
        IS("dec>12 AND dec<13 AND dec*2=25 AND -dec<0", T),
        IS("dec+small=14 AND dec-small=11 AND dec%small*2=1 AND big=9007199254740993", T),
        IS("dec/0=1", BY_ZERO),
        IS("dec/small LIKE '8.333333333333333333333333333' AND dec*small LIKE '18.750'", T),
        IS("big*big=0", OVERFLOWS),
        IS("(dec/3)*(dec/3) LIKE '17.36111111111111111111111111%'", T),
    };
    CHECK_ALL(MESSAGE);
}

static void other_types(void **state)
{
    static const struct example examples[] = {
        IS("s='ABC' OR s='abc '", F),
        IS("s<'b'", MISMATCH("<", "string", "string")),
        IS("yes<>FALSE", T),
        IS("yes>=TRUE", MISMATCH(">=", "bool", "bool")),
        IS("s+'d'='abcd' AND s+n='abc5' AND d+s='1.5abc'", T),
        IS("s+yes=s", MISMATCH("+", "string", "bool")),
        IS("s-1=s", MISMATCH("-", "string", "long")),
        {"when>@t AND span<@p", T, "@t=t:0|@p=p:36000000001"},
        {"when-@t=@p", T, "@t=t:0|@p=p:864000000000"},
        IS("when+span>when AND span+span>span AND offset=when", T),
        IS("n='5'", MISMATCH("==", "int", "string")),
        IS("yes<>'true'", MISMATCH("!=", "bool", "string")),
        IS("ch='a'", MISMATCH("==", "char", "string")),
        IS("when='1970-01-02'", MISMATCH("==", "System.DateTime", "string")),
        IS("yes=1", MISMATCH("==", "bool", "long")),
        IS("offset=''", MISMATCH("==", "System.DateTimeOffset", "string")),
        IS("span='01:00:00'", MISMATCH("==", "System.TimeSpan", "string")),
        IS("uri='a:b'", MISMATCH("==", "System.Uri", "string")),
        IS("bin=bin", MISMATCH("==", "object", "object")),
        IS("id='00112233-4455-6677-8899-AABBCCDDEEFF' AND '00112233445566778899aabbccddeeff'=id", T),
        IS("id<>'{00112233-4455-6677-8899-aabbccddeeff}'", F),
        IS("id<'a'", MISMATCH("<", "System.Guid", "string")),
        IS("id='abc'", "Guid should contain 32 digits with 4 dashes (xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx)."),
    };
    CHECK_ALL(MESSAGE);
}

static void like(void **state)
{
    static const struct example examples[] = {
        IS("s LIKE 'a%' AND s LIKE '_b_' AND s LIKE '%' AND '' LIKE '%%'", T),
        IS("s LIKE 'b'", F),
        IS("s LIKE 'A%'", F),
        IS("s LIKE '[a]bc' OR s LIKE 'a.c' OR s LIKE 'a*'", F),
        IS("lines LIKE '%'", F),
        IS("lines LIKE '%\n%'", T),
        IS("'é€' LIKE '__'", T),
        IS("'a%b' LIKE pattern ESCAPE bang", T),
        IS("s LIKE pattern ESCAPE bang", F),
        {"s LIKE @p", T, "@p=s:%c"},
        IS("s LIKE 'abc!' ESCAPE '!'", T),
        IS("s LIKE '!abc' ESCAPE '!a'", T),
        IS("s LIKE 'a_c' ESCAPE ''", T),
        IS("'!' LIKE '!!' ESCAPE '!'", T),
        IS("'_' LIKE '€_' ESCAPE '€'", T),
        IS("n LIKE '5' AND d LIKE '1.5' AND f LIKE '0.1' AND 100.0 LIKE '100' AND -0.001 LIKE '-0.001'", T),
        IS("1e15 LIKE '1E+15' AND 1.5e-7 LIKE '1.5E-07' AND 0.1+0.2 LIKE '0.30000000000000004' AND 0.0 LIKE '0'", T),
        IS("yes LIKE 'True' AND FALSE LIKE 'False' AND ch LIKE 'a' AND uri LIKE 'a:b' AND dec LIKE '12.50'", T),
        IS("id LIKE '00112233-4455-6677-8899-aabbccddeeff'", T),
        IS("s LIKE n", MISMATCH("LIKE", "string", "int")),
    };
    CHECK_ALL(MESSAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RULE_TEST(grammar_and_names),
        RULE_TEST(system_properties),
        RULE_TEST(system_properties_of_a_bare_message),
        RULE_TEST(unknown_and_null),
        RULE_TEST(numbers),
        RULE_TEST(other_types),
        RULE_TEST(like),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
