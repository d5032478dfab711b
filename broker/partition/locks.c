#include "broker/partition/locks.h"

#include "broker/partition/fates.h"
#include "broker/partition/intake.h"
#include "broker/partition/messages.h"
#include "broker/partition/trail.h"

static struct lock_token token_of(const struct partition *partition, const struct lock *lock)
{
    struct lock_token token;
    store_u32(token.bytes, partition->configuration.group);
    store_u32(token.bytes + 4, lock->number);
    store_u64(token.bytes + 8, lock->secret);
    return token;
}

static struct key alarm_subject(const struct lock *lock)
{
    return key_add_u32(key_of(ALARM_LOCK), lock->number);
}

/* A lock without a deadline is listed under what ends it instead. */
static struct key listing_key(const struct lock *lock, const struct session *session)
{
    return key_add_u32(lock->taker != 0 ? key_under(KIND_TAKEN, lock->taker)
                                        : session_index(KIND_SESSION_LOCK, session),
                       lock->number);
}

static uint32_t listed_lock(const struct key *key)
{
    return load_u32(key->bytes + key->size - 4);
}

uint64_t lock_duration_ms(struct partition *partition, uint32_t queue, uint64_t asked_ms)
{
    const struct lane *lane = queue_lane(partition, queue);
    return asked_ms == 0 ? lane_setting(lane, SETTING_LOCK_DURATION)
                         : MIN(asked_ms, lane_setting(lane, SETTING_MAX_LOCK_DURATION));
}

static void extend(struct partition *partition, struct lock *lock, uint64_t asked_ms)
{
    lock->until_ms = partition_now_ms(partition) + lock_duration_ms(partition, lock->queue, asked_ms);
    alarm_set(partition->step, lock->until_ms, alarm_subject(lock));
    lock_save(partition, lock);
}

struct outgoing_message lock_grant(struct partition *partition, struct message *message,
                                   const struct receiver_record *receiver)
{
    uint32_t taker = receiver->deletes ? receiver->registration : 0;
    /* Numbers wrap, and a lock can be renewed for ever. */
    struct lock lock;
    while (lock_find(partition, ++partition->counters.last_lock, &lock))
        continue;
    lock = (struct lock){.number = partition->counters.last_lock,
                         .secret = step_random(partition->step),
                         .queue = message->queue,
                         .sequence = message->sequence,
                         .taker = taker,
                         .holder = receiver->holder};
    struct session *session = message_session(partition, message);
    if (taker == 0 && session == NULL) {
        extend(partition, &lock, receiver->lock_ms);
    } else {
        state_put(partition->state, listing_key(&lock, session), (struct bytes){0});
        lock_save(partition, &lock);
    }
    if (session != NULL)
        ++*(taker != 0 ? &session->taken : &session->locks);
    message->lock = lock.number;
    message_set_state(partition, message,
                      taker != 0                           ? MESSAGE_TAKEN
                      : message->state == MESSAGE_DEFERRED ? MESSAGE_FETCHED
                                                           : MESSAGE_LOCKED);
    struct outgoing_message facts = message_facts(message);
    facts.locked_until_ms = session != NULL && taker == 0 ? session->locked_until_ms : lock.until_ms;
    facts.token = token_of(partition, &lock);
    return facts;
}

static struct message unlock(struct partition *partition, const struct lock *lock)
{
    struct message message = message_load(partition, lock->queue, lock->sequence);
    struct session *session = message_session(partition, &message);
    if (lock->until_ms != 0)
        alarm_clear(partition->step, lock->until_ms, alarm_subject(lock));
    else
        state_delete(partition->state, listing_key(lock, session));
    if (session != NULL) {
        --*(lock->taker != 0 ? &session->taken : &session->locks);
        session->taken_earlier = MIN(session->taken_earlier, session->taken);
        session_review(partition, session);
    }
    lock_erase(partition, lock);
    message.lock = 0;
    return message;
}

struct message lock_remove(struct partition *partition, uint32_t number)
{
    struct lock lock;
    CHECK(lock_find(partition, number, &lock));
    return unlock(partition, &lock);
}

void locks_return_session(struct partition *partition, struct session *session, bool failed)
{
    for (struct key key; session->locks > 0;) {
        CHECK(first_under(partition, session_index(KIND_SESSION_LOCK, session), &key, NULL));
        struct message message = lock_remove(partition, listed_lock(&key));
        fate_return(partition, &message, failed);
    }
}

uint64_t lock_deadline_ms(struct partition *partition, const struct lock *lock)
{
    if (lock->until_ms != 0 || lock->taker != 0)
        return lock->taker != 0 ? NEVER : lock->until_ms;
    struct message message = message_load(partition, lock->queue, lock->sequence);
    return message_session(partition, &message)->locked_until_ms;
}

bool next_live_lock(struct partition *partition, uint32_t queue, struct reader *tokens, struct lock *lock)
{
    struct bytes token = reader_take(tokens, sizeof(struct lock_token));
    return !tokens->failed && lock_find(partition, load_u32(token.data + 4), lock) &&
           load_u32(token.data) == partition->configuration.group && load_u64(token.data + 8) == lock->secret &&
           lock->queue == queue && lock_deadline_ms(partition, lock) > partition_now_ms(partition) &&
           !is_purged(partition, queue, lock->sequence);
}

enum status session_lock_lost(struct error *error)
{
    return error_set(error, RB_SESSION_LOCK_LOST, "The session lock was lost. Accept the session again.");
}

static enum status lock_lost(struct partition *partition, uint32_t queue, struct error *error)
{
    if (queue_has_sessions(partition, queue))
        return session_lock_lost(error);
    return error_set(error, RB_LOCK_LOST, "The lock is not valid: it has expired, or the message was settled already.");
}

static enum status check_settlement(struct partition *partition, uint32_t queue, struct reader tokens,
                                    struct bytes amendments, struct error *error)
{
    for (struct lock lock; reader_has_more(&tokens);) {
        if (!next_live_lock(partition, queue, &tokens, &lock))
            return lock_lost(partition, queue, error);
        if (amendments.size == 0)
            continue;
        struct message message = message_load(partition, queue, lock.sequence);
        if (message_merged_amendments(partition, &message, amendments).size > PROPERTIES_BYTES_MAX)
            return error_set(error, RB_TOO_LARGE, "the modified properties would exceed %d bytes",
                             PROPERTIES_BYTES_MAX);
    }
    return RB_OK;
}

static void settle(struct partition *partition, const struct lock *lock, enum settlement settlement,
                   struct bytes amendments)
{
    struct message message = unlock(partition, lock);
    trail_note_input(partition, &message);
    message_amend(partition, &message, amendments);
    switch (settlement) {
    case SETTLE_COMPLETE:
        queue_lane(partition, lock->queue)->totals.completed += queue_subqueue(lock->queue) == SUBQUEUE_MAIN;
        message_discard(partition, &message);
        break;
    case SETTLE_ABANDON:
    case SETTLE_RELEASE:
        fate_return(partition, &message, settlement == SETTLE_ABANDON);
        break;
    case SETTLE_DEAD_LETTER:
        fate_dead_letter(partition, &message, NULL, (struct bytes){0});
        break;
    case SETTLE_DEFER:
        message_set_state(partition, &message, MESSAGE_DEFERRED);
        break;
    }
}

/* Settling is no use of the entity that its status could forbid: what was handed out can be finished. */
enum status locks_settle(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    uint8_t settlement = reader_u8(reader);
    struct bytes amendments = reader_sized(reader);
    struct lane *lane;
    if (reader->failed || settlement < SETTLE_COMPLETE || settlement > SETTLE_DEFER)
        return malformed(error);
    if (settlement == SETTLE_DEAD_LETTER && queue_subqueue(queue) != SUBQUEUE_MAIN)
        return error_set(error, RB_NOT_ALLOWED, "a message in a dead-letter queue cannot be dead-lettered again");
    if (lane_use(partition, queue_subscription(queue), &lane, error) != RB_OK ||
        check_settlement(partition, queue, *reader, amendments, error) != RB_OK)
        return error->code;
    for (struct lock lock; reader_has_more(reader);)
        if (next_live_lock(partition, queue, reader, &lock)) /* A token may be listed twice. */
            settle(partition, &lock, settlement, amendments);
    return RB_OK;
}

static enum status check_renewal(struct partition *partition, uint32_t queue, struct reader tokens, struct error *error)
{
    struct lane *lane;
    if (lane_use(partition, queue_subscription(queue), &lane, error) != RB_OK)
        return error->code;
    if (queue_has_sessions(partition, queue))
        return error_set(error, RB_NOT_ALLOWED, "a message in a session has no lock of its own: renew the session's");
    for (struct lock lock; reader_has_more(&tokens);)
        if (!next_live_lock(partition, queue, &tokens, &lock) || lock.taker != 0)
            return lock_lost(partition, queue, error);
    return RB_OK;
}

enum status locks_renew(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    struct lock lock = {0};
    if (check_renewal(partition, queue, *reader, error) != RB_OK)
        return error->code;
    while (next_live_lock(partition, queue, reader, &lock)) {
        alarm_clear(partition->step, lock.until_ms, alarm_subject(&lock));
        extend(partition, &lock, 0);
    }
    step_answer_number(partition->step, lock.until_ms);
    return RB_OK;
}

enum status locks_update(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    struct reader token = reader_of(reader_take(reader, sizeof(struct lock_token)));
    uint64_t asked_ms = reader_varint(reader);
    bool reads = reader_u8(reader) != 0;
    struct bytes encoded = reader_take_rest(reader);
    struct lock lock;
    if (reader->failed)
        return malformed(error);
    if (check_renewal(partition, queue, token, error) != RB_OK)
        return error->code;
    CHECK(next_live_lock(partition, queue, &token, &lock));
    struct message message = message_load(partition, queue, lock.sequence);
    if (encoded.size > 0 && intake_replace(partition, &message, encoded, error) != RB_OK)
        return error->code;
    message_save(partition, &message);
    struct outgoing_message facts = message_facts(&message);
    if (reads) {
        message_answer(partition, &message, &facts);
    } else {
        alarm_clear(partition->step, lock.until_ms, alarm_subject(&lock));
        extend(partition, &lock, asked_ms);
    }
    step_answer_number(partition->step, lock.until_ms);
    return RB_OK;
}

bool locks_forget_taker(struct partition *partition, uint32_t registration)
{
    for (struct key key; first_under(partition, key_under(KIND_TAKEN, registration), &key, NULL);) {
        if (step_is_tired(partition->step))
            return false;
        struct message message = lock_remove(partition, listed_lock(&key));
        message_discard(partition, &message);
    }
    return true;
}
