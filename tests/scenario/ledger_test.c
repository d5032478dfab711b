/* The simulator's ledger is told histories that a faulty broker would make, and must name what is wrong. */
#include "tests/simulator/ledger.h"
#include "tests/support/test.h"

enum { LOCK_MS = 5000, MESSAGES_MAX = 4 };

struct history {
    struct timeline timeline;
    struct coverage coverage;
    struct ledger *ledger;
    struct buffer bodies[MESSAGES_MAX];
    uint64_t sequences[MESSAGES_MAX], enqueued_ms;
    uint32_t last_lock;
};

static int begin(void **state)
{
    struct history *history = *state = NEW(struct history);
    struct settings settings;
    settings_init(&settings);
    settings.values[SETTING_LOCK_DURATION] = LOCK_MS;
    settings.values[SETTING_MAX_DELIVERY_COUNT] = 3;
    timeline_init(&history->timeline, 0, false);
    history->ledger = ledger_new(&history->timeline, &history->coverage, 2, &settings);
    history->enqueued_ms = timeline_unix_ms(&history->timeline);
    return 0;
}

static int end(void **state)
{
    struct history *history = *state;
    for (size_t i = 0; i < MESSAGES_MAX; i++)
        buffer_free(&history->bodies[i]);
    ledger_free(history->ledger);
    timeline_free(&history->timeline);
    free(history);
    return 0;
}

static void send_batch(struct history *history, size_t count, enum status status)
{
    size_t batch = history->ledger->count;
    for (size_t i = batch; i < batch + count; i++) {
        history->sequences[i] = i + 1;
        ledger_send_began(history->ledger, 1, batch, 20, &history->bodies[i]);
    }
    ledger_send_ended(history->ledger, batch, status);
}

static struct grant *deliver(struct history *history, size_t message, enum subqueue subqueue, uint32_t failed)
{
    struct outgoing_message delivery = {.encoded = buffer_bytes(&history->bodies[message]),
                                        .sequence = history->sequences[message],
                                        .enqueued_ms = history->enqueued_ms,
                                        .failed_deliveries = failed,
                                        .locked_until_ms = timeline_unix_ms(&history->timeline) + LOCK_MS};
    store_u32(delivery.token.bytes + 4, ++history->last_lock);
    return ledger_delivered(history->ledger, subqueue, RECEIVE_PEEK_LOCK, &delivery);
}

static void settle(struct history *history, struct grant *grant, enum settlement settlement, enum status status)
{
    uint64_t began = ledger_moment(history->ledger);
    ledger_settle_began(history->ledger, grant, settlement);
    ledger_settle_ended(history->ledger, grant, settlement, began, status);
}

static void consume(struct history *history, size_t message, uint32_t failed)
{
    settle(history, deliver(history, message, SUBQUEUE_MAIN, failed), SETTLE_COMPLETE, RB_OK);
}

/* Sends a message and delivers it. */
static struct grant *first_lock(struct history *history)
{
    send_batch(history, 1, RB_OK);
    return deliver(history, 0, SUBQUEUE_MAIN, 0);
}

static void assert_verdict(struct history *history, const char *words)
{
    ledger_review(history->ledger);
    assert_contains(history->timeline.violation, words);
}

static void a_sound_history_passes(void **state)
{
    struct history *history = *state;
    settle(history, first_lock(history), SETTLE_RELEASE, RB_OK);
    settle(history, deliver(history, 0, SUBQUEUE_MAIN, 0), SETTLE_ABANDON, RB_TIMEOUT);
    struct grant *expiring = deliver(history, 0, SUBQUEUE_MAIN, 1);
    history->timeline.now_ms += LOCK_MS;
    settle(history, deliver(history, 0, SUBQUEUE_MAIN, 2), SETTLE_ABANDON, RB_OK);
    settle(history, expiring, SETTLE_COMPLETE, RB_LOCK_LOST);
    settle(history, deliver(history, 0, SUBQUEUE_DEAD_LETTER, 3), SETTLE_COMPLETE, RB_OK);
    send_batch(history, 1, RB_TIMEOUT);
    send_batch(history, 1, RB_QUOTA);
    ledger_review(history->ledger);
    assert_string_equal(history->timeline.violation, "");
}

static void an_early_acknowledgement(void **state)
{
    send_batch(*state, 1, RB_OK);
    assert_verdict(*state, "message 0 was lost");
}

static void half_a_batch(void **state)
{
    send_batch(*state, 2, RB_TIMEOUT);
    consume(*state, 0, 0);
    assert_verdict(*state, "message 1 was lost");
}

static void a_refused_send_that_appears(void **state)
{
    send_batch(*state, 1, RB_BUSY);
    consume(*state, 0, 0);
    assert_verdict(*state, "was refused, and stored");
}

static void a_resend_that_is_stored_again(void **state)
{
    struct history *history = *state;
    first_lock(history);
    history->sequences[0] = 2;
    consume(history, 0, 0);
    assert_verdict(history, "was stored twice");
}

static void sends_that_change_places(void **state)
{
    struct history *history = *state;
    send_batch(history, 1, RB_TIMEOUT);
    send_batch(history, 1, RB_OK);
    history->sequences[0] = 3;
    consume(history, 1, 0);
    consume(history, 0, 0);
    assert_verdict(history, "overtook");
}

static void a_double_grant(void **state)
{
    first_lock(*state);
    consume(*state, 0, 1);
    assert_verdict(*state, "while it was locked");
}

static void a_completed_message_that_returns(void **state)
{
    settle(*state, first_lock(*state), SETTLE_COMPLETE, RB_OK);
    consume(*state, 0, 0);
    assert_verdict(*state, "came back");
}

static void a_release_that_counts(void **state)
{
    settle(*state, first_lock(*state), SETTLE_RELEASE, RB_OK);
    consume(*state, 0, 1);
    assert_verdict(*state, "wrong delivery count");
}

static void an_abandon_that_does_not_count(void **state)
{
    settle(*state, first_lock(*state), SETTLE_ABANDON, RB_OK);
    consume(*state, 0, 0);
    assert_verdict(*state, "wrong delivery count");
}

static void a_dead_letter_without_cause(void **state)
{
    settle(*state, first_lock(*state), SETTLE_ABANDON, RB_OK);
    deliver(*state, 0, SUBQUEUE_DEAD_LETTER, 1);
    assert_verdict(*state, "without cause");
}

static void a_stale_token_that_works(void **state)
{
    struct history *history = *state;
    struct grant *stale = first_lock(history);
    history->timeline.now_ms += LOCK_MS;
    deliver(history, 0, SUBQUEUE_MAIN, 1);
    settle(history, stale, SETTLE_COMPLETE, RB_OK);
    assert_verdict(history, "stale token");
}

static void a_lock_that_is_forgotten(void **state)
{
    settle(*state, first_lock(*state), SETTLE_COMPLETE, RB_LOCK_LOST);
    assert_verdict(*state, "lost a lock");
}

static void a_count_that_is_off(void **state)
{
    struct history *history = *state;
    send_batch(history, 2, RB_OK);
    ledger_inspected(history->ledger, ledger_moment(history->ledger), &(struct entity_counts){.active = 1});
    assert_verdict(history, "counts 1 messages");
}

#define HISTORY(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        HISTORY(a_sound_history_passes),
        HISTORY(an_early_acknowledgement),
        HISTORY(half_a_batch),
        HISTORY(a_refused_send_that_appears),
        HISTORY(a_resend_that_is_stored_again),
        HISTORY(sends_that_change_places),
        HISTORY(a_double_grant),
        HISTORY(a_completed_message_that_returns),
        HISTORY(a_release_that_counts),
        HISTORY(an_abandon_that_does_not_count),
        HISTORY(a_dead_letter_without_cause),
        HISTORY(a_stale_token_that_works),
        HISTORY(a_lock_that_is_forgotten),
        HISTORY(a_count_that_is_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
