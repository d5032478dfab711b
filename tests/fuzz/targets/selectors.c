/* A JMS message selector, then a message for it. */
#include "broker/amqp/intake.h"
#include "broker/filter/selector.h"
#include "tests/fuzz/target.h"
#include "tests/support/rule_fixture.h"

/* A queue's consumer and a subscription select the same messages. */
static void check_matching(struct selector *selector, const struct rule *rule, struct rule_fixture *fixture)
{
    uint64_t work_units = 0, again_units = 0;
    bool matches = selector_matches(selector, &fixture->facts, &work_units);
    CHECK(selector_matches(selector, &fixture->facts, &again_units) == matches && again_units == work_units);
    const struct route_copy *copy = rule_fixture_try(fixture, *rule);
    CHECK((copy != NULL && copy->failure == ROUTE_FAILURE_NONE) == matches);
}

static void run(struct bytes input)
{
    struct bytes text = exact_copy(part_take(&input));
    struct rule rule = selector_rule(text);
    struct error error;
    struct selector *selector = selector_new(text, SELECTOR_JMS, &error);
    CHECK((selector != NULL) == (rule_check(&rule, &error) == RB_OK));
    if (selector != NULL) {
        void *state;
        rule_fixture_open(&state);
        struct rule_fixture *fixture = state;
        if (intake_message(input, &error) == RB_OK)
            fixture->facts.encoded = input;
        check_matching(selector, &rule, fixture);
        rule_fixture_close(&state);
    }
    selector_free(selector);
    exact_free(text);
}

static void sow(struct seeds *seeds)
{
    static const char *const selectors[] = {
        "-i * 2 + 0x1F / 010 <> l - 5L OR d >= 1.5e-1f AND NOT (b OR missing)",
        "i + 1 BETWEEN d AND 9223372036854775807 OR l NOT BETWEEN -9223372036854775808 AND .5D",
        "s NOT IN ('it''s', 'é') AND s LIKE 'a_c%!%' ESCAPE '!' OR $a_é IS NOT NULL OR b = TRUE",
        "JMSMessageID = 'ID:id' AND JMSCorrelationID <> JMSType OR JMSDeliveryMode = 'PERSISTENT'",
        "JMSPriority > 3 AND JMSTimestamp > 0 AND JMSXDeliveryCount = 1 AND JMSXGroupID IS NULL",
    };
    void *state;
    rule_fixture_open(&state);
    rule_fixture_message(state, "#0=s:id|#3=s:l|#5=u:7|#9=t:5|#10=s:g|s=s:abc|b=b:1|i=i:2147483647|l=l:-5|u=u:9|"
                                "d=d:0.5|f=x:723f800000|c=x:7300000041");
    for (size_t i = 0; i < ARRAY_LENGTH(selectors); i++) {
        struct rule rule = selector_rule(bytes_of_text(selectors[i]));
        CHECK(rule_check(&rule, &(struct error){0}) == RB_OK);
        buffer_put_format(&seeds->next, "%s" DIVIDER, selectors[i]);
        buffer_put(&seeds->next, ((struct rule_fixture *)state)->facts.encoded);
        seeds_end_one(seeds);
    }
    rule_fixture_close(&state);
}

const struct fuzz_target FUZZ_SELECTORS = {"selectors", run, sow, 2000};
