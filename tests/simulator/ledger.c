/*     body   entity: 8 | number: 8 | filling */
#include "tests/simulator/ledger.h"

#include <xxhash.h>

enum {
    BODY_HEAD_BYTES = 16,
    /* A delayed packet makes its sender's clock look slow, and log time stands still while nobody knows better. */
    LOG_TIME_LAG_MS_MAX = 60000,
};

struct ledger *ledger_new(struct timeline *timeline, struct coverage *coverage, uint64_t entity,
                          const struct settings *settings)
{
    struct ledger *ledger = NEW(struct ledger);
    *ledger = (struct ledger){.timeline = timeline,
                              .coverage = coverage,
                              .entity = entity,
                              .lock_duration_ms = settings->values[SETTING_LOCK_DURATION],
                              .max_delivery_count = settings->values[SETTING_MAX_DELIVERY_COUNT]};
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->count; i++) {
        struct grant *grant, *following;
        LIST_FOREACH_SAFE (grant, &ledger->messages[i]->grants, link, following)
            free(grant);
        free(ledger->messages[i]);
    }
    free(ledger->messages);
    free(ledger);
}

uint64_t ledger_moment(struct ledger *ledger)
{
    return ++ledger->moment;
}

void ledger_fail(struct ledger *ledger, size_t message, const char *what)
{
    timeline_fail(ledger->timeline, "queue %" PRIu64 " message %zu %s", ledger->entity, message, what);
}

static void note(struct ledger *ledger, size_t message, const char *what, const char *detail)
{
    timeline_note(ledger->timeline, "queue %" PRIu64 " message %zu %s: %s", ledger->entity, message, what, detail);
}

void ledger_send_began(struct ledger *ledger, uint64_t sender, size_t batch, size_t size, struct buffer *body)
{
    size = MAX(size, (size_t)BODY_HEAD_BYTES);
    uint8_t *bytes = buffer_extend(body, size);
    memset(bytes, (int)(ledger->count % 251), size);
    store_u64(bytes, ledger->entity);
    store_u64(bytes + 8, ledger->count);
    struct sent_message *sent = NEW(struct sent_message);
    *sent = (struct sent_message){.checksum = XXH3_64bits(bytes, size),
                                  .size = size,
                                  .batch = batch,
                                  .sender = sender,
                                  .began = ledger_moment(ledger),
                                  .began_ms = timeline_unix_ms(ledger->timeline),
                                  .status = RB_TIMEOUT};
    note(ledger, ledger->count, "send", "begun");
    ledger->messages = memory_resize(ledger->messages, ledger->count + 1, sizeof(struct sent_message *));
    ledger->messages[ledger->count++] = sent;
}

void ledger_send_ended(struct ledger *ledger, size_t batch, enum status status)
{
    for (size_t i = batch; i < ledger->count && ledger->messages[i]->batch == batch; i++) {
        ledger->messages[i]->status = status;
        ledger->messages[i]->ended = ledger_moment(ledger);
        ledger->coverage->counts[status == RB_OK       ? COVERED_SENT
                                 : was_refused(status) ? COVERED_REFUSED
                                                       : COVERED_UNKNOWN]++;
        note(ledger, i, "send", status_name(status));
    }
}

/* Finds which message this is, and checks what never changes about it. */
static bool recognise(struct ledger *ledger, const struct outgoing_message *message, size_t *number)
{
    struct reader reader = reader_of(message->encoded);
    uint64_t entity = reader_u64(&reader);
    *number = reader_u64(&reader);
    if (reader.failed || entity != ledger->entity || *number >= ledger->count) {
        ledger_fail(ledger, *number, "was never sent to it");
        return false;
    }
    struct sent_message *sent = ledger->messages[*number];
    if (XXH3_64bits(message->encoded.data, message->encoded.size) != sent->checksum)
        ledger_fail(ledger, *number, "has a changed body");
    if (sent->sequence != 0 && (sent->sequence != message->sequence || sent->enqueued_ms != message->enqueued_ms))
        ledger_fail(ledger, *number, "was stored twice");
    if (message->enqueued_ms + LOG_TIME_LAG_MS_MAX < sent->began_ms)
        ledger_fail(ledger, *number, "was enqueued long before it was sent");
    sent->sequence = message->sequence;
    sent->enqueued_ms = message->enqueued_ms;
    return true;
}

static uint32_t lock_number(const struct grant *grant)
{
    return load_u32(grant->token.bytes + 4);
}

/* A gateway may be slow to pass a delivery on, so they are not seen in the order in which they were granted. */
static void file_grant(struct sent_message *sent, struct grant *grant)
{
    struct grant *previous = NULL, *other;
    LIST_FOREACH (other, &sent->grants, link)
        if (lock_number(other) <= lock_number(grant))
            previous = other;
    if (previous != NULL)
        LIST_INSERT_AFTER(previous, grant, link);
    else
        LIST_INSERT_HEAD(&sent->grants, grant, link);
}

struct grant *ledger_delivered(struct ledger *ledger, enum subqueue subqueue, enum receive_mode mode,
                               const struct outgoing_message *message)
{
    size_t number;
    if (!recognise(ledger, message, &number))
        return NULL;
    struct sent_message *sent = ledger->messages[number];
    bool deletes = mode == RECEIVE_AND_DELETE;
    struct grant *grant = NEW(struct grant);
    *grant = (struct grant){.message = number,
                            .subqueue = subqueue,
                            .deletes = deletes,
                            .token = message->token,
                            .failed_deliveries = message->failed_deliveries,
                            .seen = ledger_moment(ledger),
                            .granted_ms = deletes ? timeline_unix_ms(ledger->timeline)
                                                  : message->locked_until_ms - ledger->lock_duration_ms,
                            .until_ms = message->locked_until_ms};
    file_grant(sent, grant);
    if (deletes)
        sent->removed = grant->seen;
    ledger->coverage->counts[COVERED_DELIVERIES]++;
    timeline_note(ledger->timeline,
                  "queue %" PRIu64 " message %zu delivered: sequence %" PRIu64 ", subqueue %d, lock %" PRIu32
                  ", %" PRIu32 " failed%s",
                  ledger->entity, number, message->sequence, subqueue, lock_number(grant), message->failed_deliveries,
                  deletes ? ", deleted" : "");
    return grant;
}

static bool may_be_settled(const struct grant *grant)
{
    for (size_t i = 0; i < ARRAY_LENGTH(grant->attempts); i++)
        if (grant->attempts[i] > 0)
            return true;
    return false;
}

/* Log time is never ahead of the true time, so before its deadline only a settlement can have ended a lock. */
static void judge_token(struct ledger *ledger, const struct grant *grant, uint64_t began, enum status status)
{
    bool stale = grant->confirmed != 0 && grant->confirmed_at < began;
    for (const struct grant *later = grant; (later = LIST_NEXT(later, link)) != NULL;)
        stale |= later->seen < began;
    if (status == RB_OK && stale)
        ledger_fail(ledger, grant->message, "obeyed a stale token");
    if (status == RB_LOCK_LOST && !may_be_settled(grant) && timeline_unix_ms(ledger->timeline) < grant->until_ms)
        ledger_fail(ledger, grant->message, "lost a lock that had not expired");
    ledger->coverage->counts[COVERED_STALE_TOKENS] += status == RB_LOCK_LOST && stale;
}

void ledger_settle_began(struct ledger *ledger, struct grant *grant, enum settlement settlement)
{
    grant->attempts[settlement]++;
    ledger->messages[grant->message]->may_be_removed |= settlement == SETTLE_COMPLETE;
}

void ledger_settle_ended(struct ledger *ledger, struct grant *grant, enum settlement settlement, uint64_t began,
                         enum status status)
{
    static const char *const names[] = {"", "complete", "abandon", "release", "dead-letter"};
    note(ledger, grant->message, names[settlement], status_name(status));
    grant->attempts[settlement] -= was_refused(status);
    judge_token(ledger, grant, began, status);
    if (status != RB_OK)
        return;
    if (grant->confirmed != 0)
        ledger_fail(ledger, grant->message, "was settled twice under one lock");
    grant->confirmed = settlement;
    grant->confirmed_at = ledger_moment(ledger);
    if (settlement == SETTLE_COMPLETE)
        ledger->messages[grant->message]->removed = grant->confirmed_at;
    ledger->coverage->counts[COVERED_SETTLED]++;
}

void ledger_renew_ended(struct ledger *ledger, struct grant *grant, uint64_t began, enum status status,
                        uint64_t until_ms)
{
    note(ledger, grant->message, "renew", status_name(status));
    judge_token(ledger, grant, began, status);
    if (status != RB_OK)
        return;
    grant->until_ms = MAX(grant->until_ms, until_ms);
    ledger->coverage->counts[COVERED_RENEWED]++;
}

static bool was_gone_by(const struct sent_message *sent, uint64_t moment)
{
    return sent->removed != 0 && sent->removed < moment;
}

void ledger_peeked(struct ledger *ledger, uint64_t began, const struct outgoing_message *messages, size_t count)
{
    size_t number;
    for (size_t i = 0; i < count && recognise(ledger, &messages[i], &number); i++) {
        if (was_gone_by(ledger->messages[number], began))
            ledger_fail(ledger, number, "can be peeked at after it was removed");
        if (i > 0 && messages[i].sequence <= messages[i - 1].sequence)
            ledger_fail(ledger, number, "was peeked out of order");
        ledger->coverage->counts[COVERED_PEEKED]++;
    }
}

void ledger_inspected(struct ledger *ledger, uint64_t began, const struct entity_counts *counts)
{
    uint64_t least = 0, most = 0, total = counts->active + counts->dead_lettered;
    for (size_t i = 0; i < ledger->count; i++) {
        const struct sent_message *sent = ledger->messages[i];
        least += sent->status == RB_OK && sent->ended < began && !sent->may_be_removed;
        most += !was_refused(sent->status) && !was_gone_by(sent, began);
    }
    if (total > most || (total < least && !ledger->has_deleting_receivers))
        timeline_fail(ledger->timeline,
                      "queue %" PRIu64 " counts %" PRIu64 " messages, but holds from %" PRIu64 " to %" PRIu64,
                      ledger->entity, total, least, most);
    ledger->coverage->counts[COVERED_INSPECTIONS]++;
}
