#include "broker/admin/atom/path.h"
#include "broker/admin/atom/read.h"
#include "broker/admin/rule_value.h"
#include "proto/atom/envelope.h"
#include "proto/atom/schema.h"
#include "proto/utf8.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

#define SECOND (1000 * TICKS_PER_MS)
#define DAY (86400 * SECOND)

static struct xml_element *parse(struct bytes document)
{
    struct xml_element *root = NULL;
    struct error error;
    if (xml_parse(document, &root, &error) != RB_OK)
        fail_msg("%s", error.text);
    return root;
}

static void assert_refused(struct bytes document, const char *cause)
{
    struct xml_element *root;
    struct error error;
    assert_int_equal(xml_parse(document, &root, &error), RB_INVALID);
    assert_contains(error.text, cause);
}

static void prefixes_comments_and_cdata_make_no_difference(void **state)
{
    (void)state;
    static const char *const documents[] = {
        "<a><b type='T'> x&lt;y </b><c/><b>2</b></a>",
        "\xef\xbb\xbf<?xml version='1.0'?>\r\n<p:a xmlns:p='u'>\r\n<q:b xmlns:type='u' i:type='d:T'> x<!-- -->"
        "<![CDATA[<]]>y </q:b>\r\n<b>&#50;</b></p:a>\r\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(documents); i++) {
        struct xml_element *root = parse(bytes_of_text(documents[i]));
        const struct xml_element *first = xml_child(root, "b");
        assert_string_equal(first->type, "T");
        assert_bytes_equal(xml_text(first), bytes_of_text(" x<y "));
        assert_bytes_equal(xml_token(first), bytes_of_text("x<y"));
        assert_bytes_equal(xml_text(xml_next(first)), bytes_of_text("2"));
        assert_null(xml_next(xml_next(first)));
        assert_null(xml_child(xml_child(root, "absent"), "b"));
        xml_free(root);
    }
}

static void broken_documents_and_doctypes_are_refused(void **state)
{
    (void)state;
    assert_refused((struct bytes){0}, "no element found");
    assert_refused(bytes_of_text("<a>\n<b></a>"), "line 2, column 6: mismatched tag");
    assert_refused(bytes_of_text("<a>\xff</a>"), "invalid token");
    assert_refused(bytes_of_text("<a>&e;</a>"), "undefined entity");
    assert_refused(bytes_of_text("<!DOCTYPE a><a/>"), "DOCTYPE");
    assert_refused(bytes_of_text("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>"), "DOCTYPE");
}

static struct buffer nested(size_t depth, size_t leaves)
{
    struct buffer document = {0};
    for (size_t i = 0; i < 2 * depth + leaves; i++)
        buffer_put_format(&document, "%s", i < depth ? "<a>" : i < depth + leaves ? "<b/>" : "</a>");
    return document;
}

static void a_document_may_reach_its_limits_but_not_pass_them(void **state)
{
    (void)state;
    struct buffer documents[] = {nested(XML_DEPTH_MAX - 1, 1), nested(1, XML_ELEMENTS_MAX - 1),
                                 nested(XML_DEPTH_MAX, 1), nested(1, XML_ELEMENTS_MAX), nested(1, XML_BYTES_MAX / 4)};
    xml_free(parse(buffer_bytes(&documents[0])));
    xml_free(parse(buffer_bytes(&documents[1])));
    assert_refused(buffer_bytes(&documents[2]), "more than 16 levels");
    assert_refused(buffer_bytes(&documents[3]), "more than 16384 elements");
    assert_refused(buffer_bytes(&documents[4]), "larger than");
    for (size_t i = 0; i < ARRAY_LENGTH(documents); i++)
        buffer_free(&documents[i]);
}

static struct xml_element *write_and_read(struct bytes text)
{
    struct buffer document = {0};
    xml_put_bytes(&document, "a", text);
    struct xml_element *root = parse(buffer_bytes(&document));
    assert_null(root->first_child);
    buffer_free(&document);
    return root;
}

static void any_bytes_stay_text(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"</a><b>&amp;]]>\"'\r\n\t\xc3\xa9\xf0\x9f\x9a\x8c", "</a><b>&amp;]]>\"'\r\n\t\xc3\xa9\xf0\x9f\x9a\x8c"},
        {"\x1b|\xef\xbf\xbf|\xff|", UTF8_REPLACEMENT "|" UTF8_REPLACEMENT "|" UTF8_REPLACEMENT "|"},
        {"\xed\xa0\x80", UTF8_REPLACEMENT UTF8_REPLACEMENT UTF8_REPLACEMENT},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct xml_element *root = write_and_read(bytes_of_text(cases[i][0]));
        assert_bytes_equal(xml_text(root), bytes_of_text(cases[i][1]));
        xml_free(root);
    }
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        struct bytes mutant = seeded_mutant(&seed, bytes_of_text(cases[0][0]));
        xml_free(write_and_read(mutant));
        free((void *)mutant.data);
    }
}

static void durations_read_as_each_sdk_writes_them(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ticks;
        const char *written;
    } cases[] = {
        {"PT1M", 60 * SECOND, "PT1M"},
        {"PT336H", 14 * DAY, "P14D"},
        {"PT0M30S", 30 * SECOND, "PT30S"},
        {"P0D", 0, "PT0S"},
        {"PT0.5S", SECOND / 2, "PT0.5S"},
        {"PT10.123456789S", 101234567, "PT10.1234567S"},
        {"-P1DT1S", -DAY - SECOND, "-P1DT1S"},
        {"P1Y1M1W1D", 403 * DAY, "P403D"},
        {"P10675198D", 10675198 * DAY, "P10675198D"},
        {"P10675199DT2H48M5.477539S", TICKS_INFINITE, "P10675199DT2H48M5.4775807S"},
        {"PT256204778H48M5.4775807S", TICKS_INFINITE, "P10675199DT2H48M5.4775807S"},
        {"P99999999999999999999999999DT99999999999999999999S", TICKS_INFINITE, "P10675199DT2H48M5.4775807S"},
    };
    int64_t ticks;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_true(schema_parse_duration(bytes_of_text(cases[i].text), &ticks));
        assert_int_equal(ticks, cases[i].ticks);
        assert_string_equal(schema_format_duration(ticks).text, cases[i].written);
    }
    static const char *const bad[] = {"",     "P",      "PT",    "P1DT",   "60",     "00:01:00", "PT5",  "P1S",
                                      "PT1D", "PT1S1M", "PT1.S", "PT1.5M", "PT1M1M", "PT-1S",    "PT1Sx"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        if (schema_parse_duration(bytes_of_text(bad[i]), &ticks))
            fail_msg("'%s' was taken", bad[i]);
}

static void times_are_written_in_utc(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"2020-02-29T23:59:59.1239999Z", "2020-02-29T23:59:59.123Z"},
        {"2020-07-05T11:12:13", "2020-07-05T11:12:13Z"},
        {"2020-01-01T01:00:00+05:30", "2019-12-31T19:30:00Z"},
        {"1969-12-31T22:59:59.5-01:00", "1969-12-31T23:59:59.500Z"},
        {"0001-01-01T00:00:00Z", "0001-01-01T00:00:00Z"},
    };
    int64_t unix_ms;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        assert_true(schema_parse_time(bytes_of_text(cases[i][0]), &unix_ms));
        assert_string_equal(schema_format_time(unix_ms).text, cases[i][1]);
    }
    assert_string_equal(schema_format_time(1000000000000).text, "2001-09-09T01:46:40Z");
    assert_string_equal(schema_format_time(INT64_MAX).text, "9999-12-31T23:59:59.999Z");
    assert_string_equal(schema_format_time(INT64_MIN).text, "0001-01-01T00:00:00Z");
    static const char *const bad[] = {"2021-02-29T00:00:00Z", "2021-00-10T00:00:00Z", "2021-01-00T00:00:00Z",
                                      "2021-01-01",           "01/02/2021 00:00:00",  "2021-01-01T00:00:00+1"};
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        if (schema_parse_time(bytes_of_text(bad[i]), &unix_ms))
            fail_msg("'%s' was taken", bad[i]);
}

static void durations_and_times_survive_writing_and_mutation(void **state)
{
    (void)state;
    for (uint64_t seed = 2, round = 0; round < 5000; round++) {
        int64_t ticks = (int64_t)(seeded_next(&seed) >> (2 + seeded_below(&seed, 60))), read, again;
        int64_t unix_ms = ticks % 250000000000000;
        struct schema_text duration = schema_format_duration(ticks), time = schema_format_time(unix_ms);
        assert_true(schema_parse_duration(bytes_of_text(duration.text), &read) && read == ticks);
        assert_true(schema_parse_time(bytes_of_text(time.text), &read) && read == unix_ms);

        struct bytes mutant = seeded_mutant(&seed, bytes_of_text(round % 2 == 0 ? duration.text : time.text));
        if (schema_parse_duration(mutant, &read)) {
            duration = schema_format_duration(read);
            assert_true(schema_parse_duration(bytes_of_text(duration.text), &again) && again == read);
        }
        if (schema_parse_time(mutant, &read)) {
            time = schema_format_time(read);
            assert_true(schema_parse_time(bytes_of_text(time.text), &again) && again == read);
        }
        free((void *)mutant.data);
    }
}

static void a_rules_values_keep_their_types(void **state)
{
    (void)state;
    static const char *const cases[][4] = {
        {"string", " 5 ", "string", " 5 "},
        {"int", "-2147483648", "int", "-2147483648"},
        {"int", "-2147483649", "long", "-2147483649"},
        {"long", "+7", "long", "7"},
        {"long", "-9223372036854775808", "long", "-9223372036854775808"},
        {"double", "0.1", "double", "0.1"},
        {"double", "0.30000000000000004", "double", "0.30000000000000004"},
        {"double", "-Infinity", "double", "-INF"},
        {"boolean", "1", "boolean", "true"},
        {"dateTime", "2020-07-05T11:12:13", "dateTime", "2020-07-05T11:12:13Z"},
        {"duration", "PT36H", "duration", "P1DT12H"},
        {"long", "9223372036854775808"},
        {"int", "1,000"},
        {"double", "1,5"},
        {"double", "0x10"},
        {"boolean", "yes"},
        {"decimal", "1"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct buffer encoded = {0}, text = {0};
        enum status status = rule_value_parse(cases[i][0], bytes_of_text(cases[i][1]), &encoded, &(struct error){0});
        assert_int_equal(status, cases[i][2] != NULL ? RB_OK : RB_INVALID);
        if (cases[i][2] != NULL) {
            assert_string_equal(rule_value_format(amqp_decode(buffer_bytes(&encoded)), &text), cases[i][2]);
            assert_bytes_equal(buffer_bytes(&text), bytes_of_text(cases[i][3]));
        }
        buffer_free(&encoded);
        buffer_free(&text);
    }
}

static void a_path_is_read_from_its_end(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        enum target_kind kind;
        bool is_list;
        const char *names[3];
    } cases[] = {
        {"/%24NamespaceInfo", TARGET_NAMESPACE, false, {"", "", ""}},
        {"/$Resources/topics/", TARGET_TOPIC, true, {"", "", ""}},
        {"/a%2Fb/Rules/c", TARGET_ENTITY, false, {"a/b/Rules/c", "", ""}},
        {"/Subscriptions/a", TARGET_ENTITY, false, {"Subscriptions/a", "", ""}},
        {"/a/b/subscriptions/", TARGET_SUBSCRIPTION, true, {"a/b", "", ""}},
        {"/a/Subscriptions/Rules", TARGET_SUBSCRIPTION, false, {"a", "Rules", ""}},
        {"/a/Subscriptions/Subscriptions", TARGET_SUBSCRIPTION, false, {"a", "Subscriptions", ""}},
        {"/a/Subscriptions/Subscriptions/rules/", TARGET_RULE, true, {"a", "Subscriptions", ""}},
        {"/a/b/Subscriptions/s/Rules/%24Default", TARGET_RULE, false, {"a/b", "s", "$Default"}},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct atom_path path;
        assert_int_equal(atom_path_parse(bytes_of_text(cases[i].path), &path, &(struct error){0}), RB_OK);
        assert_int_equal(path.kind, cases[i].kind);
        assert_int_equal(path.is_list, cases[i].is_list);
        for (size_t level = LEVEL_ENTITY; level < LEVEL_COUNT; level++)
            assert_bytes_equal(path.names[level], bytes_of_text(cases[i].names[level - LEVEL_ENTITY]));
    }
}

static enum status read_request(struct bytes document, enum target_kind kind)
{
    struct xml_element *root = NULL;
    const struct xml_element *description;
    struct draft draft;
    draft_init(&draft, NULL);
    struct error error = {0};
    enum status status = xml_parse(document, &root, &error);
    if (status == RB_OK)
        status = atom_find_description(root, &description, &error);
    if (status == RB_OK)
        status = atom_read_description(description, kind, NULL, &draft, &error);
    if (status == RB_OK && draft.rule.properties.size > 0)
        assert_int_equal(amqp_validate(amqp_decode(draft.rule.properties), &error), RB_OK);
    assert_true(status == RB_OK || (status == RB_INVALID && error.text[0] != '\0'));
    draft_free(&draft);
    xml_free(root);
    return status;
}

static void a_mutated_request_is_read_or_refused(void **state)
{
    (void)state;
    struct bytes original = bytes_of_text(
        "<entry><content><D><LockDuration>PT30.5S</LockDuration><Status>Disabled</Status><ForwardTo>sb://h/a%2Fb"
        "</ForwardTo><AuthorizationRules><AuthorizationRule><KeyName>k</KeyName><Rights><AccessRights>Send"
        "</AccessRights></Rights><PrimaryKey>0123456789012345678901234567890123456789012=</PrimaryKey>"
        "</AuthorizationRule></AuthorizationRules><DefaultRuleDescription><Filter i:type='CorrelationFilter'>"
        "<Properties><P><Key>k</Key><Value i:type='x:dateTime'>2020-01-01T00:00:00Z</Value></P></Properties></Filter>"
        "<Action i:type='SqlRuleAction'><SqlExpression>SET a = 1</SqlExpression></Action></DefaultRuleDescription>"
        "</D></content></entry>");
    assert_int_equal(read_request(original, TARGET_QUEUE), RB_OK);
    assert_int_equal(read_request(original, TARGET_SUBSCRIPTION), RB_OK);
    size_t read = 0, rounds = 6000;
    for (uint64_t seed = 3, round = 0; round < rounds; round++) {
        struct bytes mutant = seeded_mutant(&seed, original);
        read += read_request(mutant, round % 2 == 0 ? TARGET_QUEUE : TARGET_SUBSCRIPTION) == RB_OK;
        free((void *)mutant.data);
    }
    assert_in_range(read, 100, rounds - 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefixes_comments_and_cdata_make_no_difference),
        cmocka_unit_test(broken_documents_and_doctypes_are_refused),
        cmocka_unit_test(a_document_may_reach_its_limits_but_not_pass_them),
        cmocka_unit_test(any_bytes_stay_text),
        cmocka_unit_test(durations_read_as_each_sdk_writes_them),
        cmocka_unit_test(times_are_written_in_utc),
        cmocka_unit_test(durations_and_times_survive_writing_and_mutation),
        cmocka_unit_test(a_rules_values_keep_their_types),
        cmocka_unit_test(a_path_is_read_from_its_end),
        cmocka_unit_test(a_mutated_request_is_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
