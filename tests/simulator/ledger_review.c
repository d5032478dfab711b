#include "tests/simulator/ledger.h"

static bool may_have(const struct grant *grant, enum settlement settlement)
{
    return grant->confirmed != 0 ? grant->confirmed == settlement : grant->attempts[settlement] > 0;
}

static bool could_only_expire(const struct grant *grant)
{
    return !may_have(grant, SETTLE_ABANDON) && !may_have(grant, SETTLE_RELEASE) && !may_have(grant, SETTLE_DEAD_LETTER);
}

/* What a message's history allows at its next delivery. */
struct expectation {
    uint64_t free_since_ms; /* at the earliest */
    uint64_t failed_least, failed_most;
    bool is_dead, may_be_dead;
};

static struct expectation expect_after(const struct grant *grant)
{
    bool is_dead = grant->subqueue == SUBQUEUE_DEAD_LETTER;
    bool may_not_count = is_dead || may_have(grant, SETTLE_RELEASE) || may_have(grant, SETTLE_DEAD_LETTER);
    bool may_count = !is_dead && (grant->confirmed == 0 || grant->confirmed == SETTLE_ABANDON);
    return (struct expectation){.free_since_ms = could_only_expire(grant) ? grant->until_ms : grant->granted_ms,
                                .failed_least = grant->failed_deliveries + !may_not_count,
                                .failed_most = grant->failed_deliveries + may_count,
                                .is_dead = is_dead || grant->confirmed == SETTLE_DEAD_LETTER,
                                .may_be_dead = is_dead || may_have(grant, SETTLE_DEAD_LETTER)};
}

/* A lock that no client saw, since its gateway was lost or stalled, counts too; but only after its whole duration. */
static void review_grant(struct ledger *ledger, const struct grant *grant, struct expectation expected)
{
    if (grant->granted_ms < expected.free_since_ms) {
        ledger_fail(ledger, grant->message, "was delivered while it was locked");
        return;
    }
    uint64_t unseen_locks =
        expected.is_dead ? 0 : (grant->granted_ms - expected.free_since_ms) / ledger->lock_duration_ms;
    uint64_t failed = grant->failed_deliveries;
    if (failed < expected.failed_least || failed > expected.failed_most + unseen_locks)
        ledger_fail(ledger, grant->message, "has a wrong delivery count");
    bool exhausted = failed == ledger->max_delivery_count;
    if (grant->subqueue == SUBQUEUE_MAIN && (expected.is_dead || failed >= ledger->max_delivery_count))
        ledger_fail(ledger, grant->message, "should have been dead-lettered");
    if (grant->subqueue == SUBQUEUE_DEAD_LETTER && !expected.may_be_dead && !exhausted)
        ledger_fail(ledger, grant->message, "was dead-lettered without cause");
    ledger->coverage->counts[COVERED_EXHAUSTED] += exhausted && !expected.is_dead;
}

/* Returns whether a client may have removed it. */
static bool review_deliveries(struct ledger *ledger, const struct sent_message *sent)
{
    struct expectation expected = {.free_since_ms = sent->enqueued_ms};
    const struct grant *grant, *last = NULL;
    LIST_FOREACH (grant, &sent->grants, link) {
        if (last != NULL && (last->deletes || last->confirmed == SETTLE_COMPLETE))
            ledger_fail(ledger, grant->message, "came back after it was removed");
        if (last != NULL && memcmp(&last->token, &grant->token, sizeof grant->token) == 0)
            ledger_fail(ledger, grant->message, "was delivered twice under one lock");
        ledger->coverage->counts[COVERED_EXPIRED] += last != NULL && could_only_expire(last);
        review_grant(ledger, grant, expected);
        expected = expect_after(grant);
        last = grant;
    }
    return last != NULL && (last->deletes || may_have(last, SETTLE_COMPLETE));
}

/* One that was seen vouches for its whole batch. */
static bool was_stored(const struct ledger *ledger, const struct sent_message *sent)
{
    bool stored = sent->status == RB_OK;
    for (size_t i = sent->batch; i < ledger->count && ledger->messages[i]->batch == sent->batch; i++)
        stored |= ledger->messages[i]->sequence != 0;
    return stored;
}

static void review_fates(struct ledger *ledger)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < ledger->count; i++) {
        const struct sent_message *sent = ledger->messages[i];
        if (was_refused(sent->status) && sent->sequence != 0)
            ledger_fail(ledger, i, "was refused, and stored all the same");
        ledger->coverage->counts[COVERED_UNKNOWN_STORED] += sent->status == RB_TIMEOUT && sent->sequence != 0;
        bool removed = review_deliveries(ledger, sent);
        if (!removed && !ledger->doomed && was_stored(ledger, sent) && ++lost > ledger->losses_allowed)
            ledger_fail(ledger, i, "was lost");
    }
}

/* `later` was begun after `earlier`. */
static void review_pair(struct ledger *ledger, size_t earlier, size_t later)
{
    const struct sent_message *a = ledger->messages[earlier], *b = ledger->messages[later];
    if (a->sequence == b->sequence)
        ledger_fail(ledger, later, "shares its sequence number");
    else if (a->batch == b->batch && b->sequence - a->sequence != later - earlier)
        ledger_fail(ledger, later, "was parted from its batch");
    else if (a->sequence > b->sequence && (a->sender == b->sender || (a->status == RB_OK && a->ended < b->began)))
        ledger_fail(ledger, later, "overtook an earlier send");
    else if (a->sequence < b->sequence ? a->enqueued_ms > b->enqueued_ms : a->enqueued_ms < b->enqueued_ms)
        ledger_fail(ledger, later, "shows log time running backwards");
}

void ledger_review(struct ledger *ledger)
{
    review_fates(ledger);
    for (size_t later = 0; later < ledger->count; later++)
        for (size_t earlier = 0; earlier < later && ledger->messages[later]->sequence != 0; earlier++)
            if (ledger->messages[earlier]->sequence != 0)
                review_pair(ledger, earlier, later);
}
