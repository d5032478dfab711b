/* Between AMQP's terms and the broker's: messages coming in and going out, and a receiver's verdicts. */
#include "broker/amqp/faults.h"
#include "broker/amqp/intake.h"
#include "broker/amqp/render.h"
#include "broker/amqp/rule_format.h"
#include "broker/amqp/source.h"
#include "broker/amqp/verdict.h"
#include "broker/model/amendments.h"
#include "proto/amqp/writer.h"
#include "tests/support/amqp.h"
#include "tests/support/seeded.h"
#include "tests/support/test.h"

#define NO_HEADER "@0x70 [null null 100u null 0u] "
#define TIMES "1000t 900t null null null]"
#define ONLY_ID "@0x73 [1ul null null null null null null null " TIMES
#define STAMPS ":x-opt-sequence-number 7l :x-opt-enqueued-time 900t"

static enum status take_in(const char *text, struct error *error)
{
    struct buffer encoded = {0};
    amqp_spell(&encoded, text);
    enum status status = intake_message(buffer_bytes(&encoded), error);
    buffer_free(&encoded);
    return status;
}

/* The caller frees the result. */
static struct buffer render(const char *sent, struct outgoing_message message, enum render_extent extent)
{
    struct buffer encoded = {0}, out = {0};
    struct error error;
    assert_int_equal(take_in(sent, &error), RB_OK);
    amqp_spell(&encoded, sent);
    message.encoded = buffer_bytes(&encoded);
    message.sequence += 7;
    message.enqueued_ms = 900;
    if (message.time_to_live_ms == 0)
        message.time_to_live_ms = 100;
    render_message(&out, (struct address){.entity = 1}, &message, extent);
    buffer_free(&encoded);
    return out;
}

static void assert_delivered(const char *sent, struct outgoing_message message, const char *expected)
{
    struct buffer out = render(sent, message, RENDER_WHOLE);
    assert_amqp_equal(buffer_bytes(&out), expected);
    buffer_free(&out);
}

static void a_delivery_keeps_the_senders_values_in_the_standard_order(void **state)
{
    (void)state;
    assert_delivered(
        "@0x70 [true 9ub 60000u true 5u] @0x72 {:mine 1 5ul 2} @:amqp:properties:list [\"id\" null \"to\"] "
        "@0x74 {\"k\" @:com.microsoft:uri \"u\"} @0x76 [1] @0x76 [2] @0x78 {:f 1} @0x71 {:hop 1}",
        (struct outgoing_message){.failed_deliveries = 2, .locked_until_ms = 5000},
        "@0x70 [true 9ub 100u true 2u] @0x71 {:hop 1} "
        "@0x72 {:mine 1 5ul 2 " STAMPS
        " :x-opt-locked-until 5000t} @0x73 [\"id\" null \"to\" null null null null null " TIMES " "
        "@0x74 {\"k\" @:com.microsoft:uri \"u\"} @0x76 [1] @0x76 [2] @0x78 {:f 1}");
}

static void a_resent_message_loses_its_stale_and_null_names(void **state)
{
    (void)state;
    assert_delivered("@0x71 {:x-opt-lock-token 1} @0x72 {:x-opt-enqueued-time 1l \"x-opt-locked-until\" 2l "
                     ":x-opt-sequence-number 3l :x-opt-message-state 2 :x-opt-partition-key null "
                     ":x-opt-via-partition-key <v> :x-opt-scheduled-enqueue-time 1000l} @0x73 [1ul] "
                     "@0x74 {\"DeadLetterReason\" null \"other\" null}",
                     (struct outgoing_message){0},
                     NO_HEADER
                     "@0x71 {} @0x72 {:x-opt-via-partition-key \"v\" :x-opt-scheduled-enqueue-time 1000t " STAMPS
                     "} " ONLY_ID " @0x74 {\"other\" null}");
}

static void a_message_without_an_id_gets_a_steady_one_of_its_own(void **state)
{
    (void)state;
    const struct outgoing_message deliveries[] = {{.sequence = 0}, {.failed_deliveries = 1}, {.sequence = 1}};
    struct buffer out[3];
    struct bytes ids[3];
    for (size_t i = 0; i < 3; i++) {
        out[i] = render(i == 0 ? "@0x77 1" : "@0x73 [null null null \"subject\"] @0x77 1", deliveries[i],
                        RENDER_WITHOUT_BODY);
        struct amqp_message message;
        struct error error;
        assert_int_equal(amqp_message_validate(buffer_bytes(&out[i]), &message, &error), RB_OK);
        assert_amqp_equal(amqp_list_get(message.properties, PROPERTY_SUBJECT).encoded, i == 0 ? "null" : "\"subject\"");
        assert_int_equal(message.body.size, 0);
        ids[i] = amqp_text(amqp_list_get(message.properties, PROPERTY_MESSAGE_ID));
        assert_int_equal(ids[i].size, 32);
    }
    assert_bytes_equal(ids[0], ids[1]);
    assert_false(bytes_equal(ids[0], ids[2]));
    for (size_t i = 0; i < 3; i++)
        buffer_free(&out[i]);
}

static void the_time_to_live_shows_in_the_header_and_the_times(void **state)
{
    (void)state;
    static const struct {
        uint64_t time_to_live_ms;
        const char *ttl, *times;
    } cases[] = {
        {60000, "60000u", "60900t 900t"},
        {UINT64_C(5000000000), "4294967295u", "5000000900t 900t"},
        {FOREVER - 1, "4294967295u", "253402243199000t 900t"},
        {FOREVER, "4294967295u", "253402243199000t 5t"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char *expected = text_format("@0x70 [null null %s null 0u] @0x72 {" STAMPS "} "
                                     "@0x73 [1ul null null null null null null null %s null null null]",
                                     cases[i].ttl, cases[i].times);
        assert_delivered("@0x70 [null null 1u] @0x73 [1ul null null null null null null null 6t 5t]",
                         (struct outgoing_message){.time_to_live_ms = cases[i].time_to_live_ms}, expected);
        free(expected);
    }
}

static void amended_fields_take_the_place_of_the_senders(void **state)
{
    (void)state;
    static const char *const values[AMENDED_FIELD_END] = {
        [AMENDED_MESSAGE_ID] = "\"id\"",
        [AMENDED_CORRELATION_ID] = "\"co\"",
        [AMENDED_TO] = "\"to\"",
        [AMENDED_REPLY_TO] = "\"re\"",
        [AMENDED_SUBJECT] = "\"su\"",
        [AMENDED_SESSION_ID] = "\"se\"",
        [AMENDED_REPLY_TO_SESSION_ID] = "\"rs\"",
        [AMENDED_CONTENT_TYPE] = ":ct",
        [AMENDED_PARTITION_KEY] = "\"pk\"",
        [AMENDED_VIA_PARTITION_KEY] = "\"vk\"",
        [AMENDED_TIME_TO_LIVE] = "100ul",
        [AMENDED_SCHEDULED_TIME] = "5t",
        [AMENDED_DEAD_LETTER_SOURCE] = "\"q\"",
        [AMENDED_REDRIVEN] = "<sweep>",
    };
    struct buffer amendments = {0}, value = {0};
    for (int field = AMENDED_NO_FIELD + 1; field < AMENDED_FIELD_END; field++) {
        value.size = 0;
        amqp_spell(&value, values[field]);
        amendment_put_field(&amendments, (enum amended_field)field, buffer_bytes(&value));
    }
    amendment_put(&amendments, LITERAL("gone"), (struct bytes){0});
    assert_delivered("@0x72 {:x-opt-partition-key \"old\" :mine 1} @0x73 [null <u> null \"old\"] "
                     "@0x74 {\"gone\" 1 \"kept\" 2}",
                     (struct outgoing_message){.amendments = buffer_bytes(&amendments)},
                     NO_HEADER "@0x72 {:mine 1 :x-opt-partition-key \"pk\" :x-opt-via-partition-key \"vk\" "
                               ":x-opt-scheduled-enqueue-time 5t :x-opt-deadletter-source \"q\" " STAMPS "} "
                               "@0x73 [\"id\" <u> \"to\" \"su\" \"re\" \"co\" :ct null 1000t 900t \"se\" null \"rs\"] "
                               "@0x74 {\"kept\" 2}");
    buffer_free(&amendments);
    buffer_free(&value);
}

static void a_deferred_message_carries_its_state_and_token(void **state)
{
    (void)state;
    struct outgoing_message deferred = {.state = VISIBLE_DEFERRED, .enqueued_sequence = 3, .token = {{1, 2, 3}}};
    struct buffer out = render("@0x71 {:x-opt-lock-token 1} @0x77 1", deferred, RENDER_WITH_TOKEN);
    struct amqp_message message;
    struct error error;
    assert_int_equal(amqp_message_validate(buffer_bytes(&out), &message, &error), RB_OK);
    assert_amqp_equal(message.annotations.encoded,
                      "{" STAMPS " :x-opt-enqueue-sequence-number 3l :x-opt-message-state 1}");
    assert_bytes_equal(amqp_map_get(message.delivery_annotations, "x-opt-lock-token").bytes,
                       bytes_of(deferred.token.bytes, sizeof deferred.token.bytes));
    assert_amqp_equal(message.body, "@0x77 1");
    buffer_free(&out);
}

#define SOURCE(filter) "@0x28 [\"q\" null null null null null null {:com.microsoft:session-filter " filter "} null]"

static void a_session_is_granted_in_the_form_it_was_asked_for(void **state)
{
    (void)state;
    static const struct {
        const char *asked, *granted;
        bool names_session;
    } cases[] = {
        {SOURCE("null"), SOURCE("\"s\""), false},
        {SOURCE("\"s\""), SOURCE("\"s\""), true},
        {SOURCE("@0x137000000c null"), SOURCE("@0x137000000c \"s\""), false},
        {SOURCE("@0x137000000c \"s\""), SOURCE("@0x137000000c \"s\""), true},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct buffer asked = {0}, granted = {0};
        amqp_spell(&asked, cases[i].asked);
        struct source_wish wish;
        struct error error;
        struct amqp_attach attach = {.client_receives = true, .source = amqp_decode(buffer_bytes(&asked))};
        assert_int_equal(source_read(&attach, &wish, &error), RB_OK);
        assert_true(wish.wants_session);
        assert_int_equal(wish.names_session, cases[i].names_session);
        source_put_granted(&granted, amqp_decode(buffer_bytes(&asked)), LITERAL("s"));
        assert_amqp_equal(buffer_bytes(&granted), cases[i].granted);
        buffer_free(&asked);
        buffer_free(&granted);
    }
}

static void a_rule_reads_back_as_the_sdks_expect_or_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{\"sql-filter\" {\"expression\" \"1=1\"} \"sql-rule-action\" null}", "@0x1370000007 [] @0x13700000005 []"},
        {"{\"sql-filter\" {\"expression\" \"1=0\"} \"sql-rule-action\" {}}", "@0x1370000008 [] @0x13700000005 []"},
        {"{\"sql-filter\" {\"expression\" \"a>1\"} \"sql-rule-action\" {\"expression\" \"REMOVE a\"}}",
         "@0x1370000006 [\"a>1\" 20] @0x13700000006 [\"REMOVE a\" 20]"},
        {"{\"correlation-filter\" {\"label\" \"l\" \"to\" null \"properties\" null}}",
         "@0x1370000009 [null null null null \"l\" null null null {}]"},
        {"{\"correlation-filter\" {\"properties\" {\"n\" 1l}}}", "null {\"n\" 1l}]"},
        {"{}", "needs either"},
        {"{\"sql-filter\" {} \"correlation-filter\" {}}", "needs either"},
        {"{\"correlation-filter\" {\"to\" 1}}", "'to' must be of type string, not int"},
        {"{\"sql-filter\" \"a>1\"}", "'sql-filter' must be of type map, not string"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct buffer sent = {0}, listed = {0}, text = {0};
        amqp_spell(&sent, cases[i][0]);
        struct rule rule;
        struct error error;
        if (rule_from_amqp(amqp_decode(buffer_bytes(&sent)), &rule, &error) == RB_OK) {
            rule_to_amqp(&listed, &rule, 5);
            amqp_print(&text, buffer_bytes(&listed));
        }
        assert_contains(text.size > 0 ? (const char *)text.data : error.text, cases[i][1]);
        buffer_free(&sent);
        buffer_free(&listed);
        buffer_free(&text);
    }
}

static enum status read_verdict(const char *text, struct verdict *verdict, struct error *error)
{
    struct buffer encoded = {0};
    amqp_spell(&encoded, text);
    enum status status = verdict_read(amqp_decode(buffer_bytes(&encoded)), verdict, error);
    buffer_free(&encoded);
    return status;
}

static void verdicts_settle_and_amend(void **state)
{
    (void)state;
    static const struct {
        const char *state;
        enum settlement settlement;
        const char *properties;
    } cases[] = {
        {"@0x24 []", SETTLE_COMPLETE, "\"z\" 1 \"a\" 2"},
        {"@0x26 []", SETTLE_RELEASE, "\"z\" 1 \"a\" 2"},
        {"null", SETTLE_ABANDON, "\"z\" 1 \"a\" 2"},
        {"@0x27 [false false {:n 1 \"a\" 3 :n 4}]", SETTLE_ABANDON, "\"z\" 1 \"a\" 3 \"n\" 4"},
        {"@0x27 [true true {:n 1}]", SETTLE_DEFER, "\"z\" 1 \"a\" 2 \"n\" 1"},
        {"@0x34 [<txn> @0x27 [null true]]", SETTLE_DEFER, "\"z\" 1 \"a\" 2"},
        {"@0x25 []", SETTLE_DEAD_LETTER, "\"z\" 1 \"a\" 2"},
        {"@0x25 [@0x1d [:com.microsoft:dead-letter \"x\" {:DeadLetterReason \"why\" :DeadLetterErrorDescription "
         "null}]]",
         SETTLE_DEAD_LETTER, "\"z\" 1 \"a\" 2 \"DeadLetterReason\" \"why\""},
        {"@0x25 [@0x1d [:app:bad \"how\"]]", SETTLE_DEAD_LETTER,
         "\"z\" 1 \"a\" 2 \"DeadLetterErrorDescription\" \"how\" \"DeadLetterReason\" \"app:bad\""},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct verdict verdict;
        struct error error;
        assert_int_equal(read_verdict(cases[i].state, &verdict, &error), RB_OK);
        assert_int_equal(verdict.settlement, cases[i].settlement);
        char *expected = text_format(NO_HEADER "@0x72 {" STAMPS "} " ONLY_ID " @0x74 {%s}", cases[i].properties);
        assert_delivered("@0x73 [1ul] @0x74 {\"z\" 1 \"a\" 2}",
                         (struct outgoing_message){.amendments = buffer_bytes(&verdict.amendments)}, expected);
        free(expected);
        buffer_free(&verdict.amendments);
    }
}

static void a_verdict_that_cannot_be_obeyed_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"@0x34 [<txn>]", "must be accepted, released"},
        {"@0x99 []", "must be accepted, released"},
        {"@0x27 [true false {:ok 1 :DeadLetterReason 5}]", "'DeadLetterReason' must be of type string, not int"},
        {"@0x27 [true false {\"\xff\x01\" 1}]", "must be UTF-8"},
        {"@0x27 [true false [1]]", "must be of type map"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct verdict verdict;
        struct error error;
        assert_int_not_equal(read_verdict(cases[i][0], &verdict, &error), RB_OK);
        assert_contains(error.text, cases[i][1]);
        buffer_free(&verdict.amendments);
    }
}

static void a_message_that_would_break_a_receiver_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"@0x72 {:x-opt-scheduled-enqueue-time \"soon\"}", "must be of type timestamp, not string"},
        {"@0x72 {:x-opt-partition-key 5}", "must be of type string, not int"},
        {"@0x72 {:x-opt-partition-key <\xff>}", "must be of type string, not binary"},
        {"@0x71 {[] 5}", "key must be of type symbol or ulong"},
        {"@0x74 {5 5}", "name must be of type string"},
        {"@0x74 {\"DeadLetterErrorDescription\" true}", "must be of type string, not boolean"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_int_not_equal(take_in(cases[i][0], &error), RB_OK);
        assert_contains(error.text, cases[i][1]);
    }
}

static void ids_and_properties_have_azures_limits(void **state)
{
    (void)state;
    const struct {
        char *message;
        enum status status;
    } cases[] = {
        {text_format("@0x73 [\"%127s\xc3\xa9\"]", ""), RB_OK},
        {text_format("@0x73 [\"%129s\"]", ""), RB_INVALID},
        {text_format("@0x73 [1ul null null null null null null null null null \"%129s\"]", ""), RB_INVALID},
        {text_format("@0x74 {\"a\" \"%32768s\"} @0x77 \"%99999s\"", "", ""), RB_OK},
        {text_format("@0x74 {\"a\" \"%32769s\"}", ""), RB_TOO_LARGE},
        {text_format("@0x74 {\"a\" \"%32768s\" \"b\" \"%32768s\"}", "", ""), RB_TOO_LARGE},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct error error;
        assert_int_equal(take_in(cases[i].message, &error), cases[i].status);
        free(cases[i].message);
    }
}

static void put_batched(struct buffer *envelope, const char *message)
{
    amqp_put_descriptor(envelope, AMQP_BODY_DATA);
    size_t binary = amqp_begin_binary(envelope);
    amqp_spell(envelope, message);
    amqp_end(envelope, binary);
}

static void a_batch_is_split_or_refused_whole(void **state)
{
    (void)state;
    struct buffer envelope = {0};
    amqp_spell(&envelope, "@0x73 [\"first\"]");
    put_batched(&envelope, "@0x73 [\"first\"] @0x77 1");
    put_batched(&envelope, "@0x77 2");
    struct incoming_message *messages;
    size_t count;
    struct error error;
    assert_int_equal(intake_batch(buffer_bytes(&envelope), &messages, &count, &error), RB_OK);
    assert_int_equal(count, 2);
    assert_amqp_equal(messages[1].encoded, "@0x77 2");
    free(messages);

    put_batched(&envelope, "3");
    assert_int_equal(intake_batch(buffer_bytes(&envelope), &messages, &count, &error), RB_PROTOCOL);
    assert_contains(error.text, "message 3 of the batch");

    envelope.size = 0;
    for (int i = 0; i <= BATCH_MESSAGES_MAX; i++)
        put_batched(&envelope, "@0x77 1");
    assert_int_equal(intake_batch(buffer_bytes(&envelope), &messages, &count, &error), RB_TOO_LARGE);
    buffer_free(&envelope);
}

static void whatever_is_taken_in_can_be_delivered(void **state)
{
    (void)state;
    struct buffer original = {0}, amendments = {0}, out = {0};
    amqp_spell(&original, "@0x70 [true 1ub] @0x71 {:a 1ub} @0x72 {:x-opt-partition-key :k} @0x73 [null <u>] "
                          "@0x74 {\"DeadLetterReason\" \"r\" \"n\" [1u]} @0x75 <a> @0x75 <b> @0x78 {}");
    amendment_put(&amendments, LITERAL("n"), LITERAL("\x41"));
    uint64_t seed = 4;
    size_t delivered = 0;
    for (int round = 0; round < 10000; round++) {
        struct outgoing_message message = {.encoded = seeded_mutant(&seed, buffer_bytes(&original)),
                                           .amendments = bytes_of(amendments.data, round % 2 ? amendments.size : 0)};
        struct error error;
        if (intake_message(message.encoded, &error) == RB_OK) {
            out.size = 0;
            render_message(&out, (struct address){.entity = 1}, &message, RENDER_WHOLE);
            assert_int_equal(intake_message(buffer_bytes(&out), &error), RB_OK);
            delivered++;
        }
        free((void *)message.encoded.data);
    }
    assert_true(delivered > 500);
    buffer_free(&original);
    buffer_free(&amendments);
    buffer_free(&out);
}

static void an_unknown_outcome_is_never_called_busy(void **state)
{
    (void)state;
    assert_string_equal(fault_of(&(struct error){.code = RB_TIMEOUT}).condition, "com.microsoft:timeout");
    assert_int_equal(fault_status_code(RB_TIMEOUT), 408);
    assert_string_equal(fault_of(&(struct error){.code = RB_BUSY}).condition, "com.microsoft:server-busy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delivery_keeps_the_senders_values_in_the_standard_order),
        cmocka_unit_test(a_resent_message_loses_its_stale_and_null_names),
        cmocka_unit_test(a_message_without_an_id_gets_a_steady_one_of_its_own),
        cmocka_unit_test(the_time_to_live_shows_in_the_header_and_the_times),
        cmocka_unit_test(amended_fields_take_the_place_of_the_senders),
        cmocka_unit_test(a_deferred_message_carries_its_state_and_token),
        cmocka_unit_test(a_session_is_granted_in_the_form_it_was_asked_for),
        cmocka_unit_test(a_rule_reads_back_as_the_sdks_expect_or_is_refused),
        cmocka_unit_test(verdicts_settle_and_amend),
        cmocka_unit_test(a_verdict_that_cannot_be_obeyed_is_refused),
        cmocka_unit_test(a_message_that_would_break_a_receiver_is_refused),
        cmocka_unit_test(ids_and_properties_have_azures_limits),
        cmocka_unit_test(a_batch_is_split_or_refused_whole),
        cmocka_unit_test(whatever_is_taken_in_can_be_delivered),
        cmocka_unit_test(an_unknown_outcome_is_never_called_busy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
