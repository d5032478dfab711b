#include "broker/partition/locks.h"

#include "broker/partition/messages.h"

enum { TAKEN_PER_SWEEP = 1024 };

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

static struct key taken_key(const struct lock *lock)
{
    return key_add_u32(registration_records(KIND_TAKEN, lock->taker), lock->number);
}

static void extend(struct partition *partition, struct lock *lock)
{
    lock->until_ms = partition_now_ms(partition) + setting(partition, SETTING_LOCK_DURATION);
    alarm_set(partition->step, lock->until_ms, alarm_subject(lock));
    lock_save(partition, lock);
}

struct outgoing_message lock_grant(struct partition *partition, struct message *message, uint32_t taker)
{
    /* Numbers wrap, and a lock can be renewed for ever. */
    struct lock lock;
    while (lock_find(partition, ++partition->counters.last_lock, &lock))
        continue;
    lock = (struct lock){.number = partition->counters.last_lock,
                         .secret = step_random(partition->step),
                         .queue = message->queue,
                         .sequence = message->sequence,
                         .taker = taker};
    if (taker != 0) {
        state_put(partition->state, taken_key(&lock), (struct bytes){0});
        lock_save(partition, &lock);
    } else {
        extend(partition, &lock);
    }
    message_set_state(partition, message, taker != 0 ? MESSAGE_TAKEN : MESSAGE_LOCKED);
    struct outgoing_message facts = message_facts(message);
    facts.locked_until_ms = lock.until_ms;
    facts.token = token_of(partition, &lock);
    return facts;
}

/* Returns the message, for the caller to decide its fate. */
static struct message unlock(struct partition *partition, const struct lock *lock)
{
    if (lock->taker != 0)
        state_delete(partition->state, taken_key(lock));
    else
        alarm_clear(partition->step, lock->until_ms, alarm_subject(lock));
    lock_erase(partition, lock);
    return message_load(partition, lock->queue, lock->sequence);
}

void lock_expire(struct partition *partition, uint32_t number)
{
    struct lock lock;
    CHECK(lock_find(partition, number, &lock));
    struct message message = unlock(partition, &lock);
    message_fail(partition, &message);
}

/* A lock ends at its deadline, whether or not the tick has come. */
static bool find_live_lock(struct partition *partition, uint32_t queue, struct bytes token, struct lock *lock)
{
    return token.size == sizeof(struct lock_token) && lock_find(partition, load_u32(token.data + 4), lock) &&
           load_u32(token.data) == partition->configuration.group && load_u64(token.data + 8) == lock->secret &&
           lock->queue == queue && (lock->taker != 0 || lock->until_ms > partition_now_ms(partition));
}

static bool next_lock(struct partition *partition, uint32_t queue, struct reader *tokens, struct lock *lock)
{
    return find_live_lock(partition, queue, reader_take(tokens, sizeof(struct lock_token)), lock);
}

static enum status lock_lost(struct error *error)
{
    return error_set(error, RB_LOCK_LOST, "The lock is not valid: it has expired, or the message was settled already.");
}

static enum status check_settlement(struct partition *partition, uint32_t queue, struct reader tokens,
                                    struct bytes amendments, struct error *error)
{
    for (struct lock lock; reader_has_more(&tokens);) {
        if (!next_lock(partition, queue, &tokens, &lock))
            return lock_lost(error);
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
    message_amend(partition, &message, amendments);
    switch (settlement) {
    case SETTLE_COMPLETE:
        message_remove(partition, &message);
        break;
    case SETTLE_ABANDON:
        message_fail(partition, &message);
        break;
    case SETTLE_RELEASE:
        message_set_state(partition, &message, MESSAGE_AVAILABLE);
        break;
    case SETTLE_DEAD_LETTER:
        message_dead_letter(partition, &message);
        break;
    }
}

enum status locks_settle(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    uint8_t settlement = reader_u8(reader);
    struct bytes amendments = reader_sized(reader);
    if (reader->failed || settlement < SETTLE_COMPLETE || settlement > SETTLE_DEAD_LETTER)
        return error_set(error, RB_PROTOCOL, "the settlement is malformed");
    if (settlement == SETTLE_DEAD_LETTER && queue == SUBQUEUE_DEAD_LETTER)
        return error_set(error, RB_NOT_ALLOWED, "a message in a dead-letter queue cannot be dead-lettered again");
    if (check_settlement(partition, queue, *reader, amendments, error) != RB_OK)
        return error->code;
    for (struct lock lock; reader_has_more(reader);)
        if (next_lock(partition, queue, reader, &lock)) /* A token may be listed twice. */
            settle(partition, &lock, settlement, amendments);
    return RB_OK;
}

enum status locks_renew(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    struct lock lock = {0};
    for (struct reader tokens = *reader; reader_has_more(&tokens);)
        if (!next_lock(partition, queue, &tokens, &lock) || lock.taker != 0)
            return lock_lost(error);
    while (next_lock(partition, queue, reader, &lock)) {
        alarm_clear(partition->step, lock.until_ms, alarm_subject(&lock));
        extend(partition, &lock);
    }
    struct buffer *result = state_scratch(partition->state);
    buffer_put_varint(result, lock.until_ms);
    step_answer(partition->step, buffer_bytes(result));
    return RB_OK;
}

bool locks_forget_taker(struct partition *partition, uint32_t registration)
{
    for (size_t count = 0; count < TAKEN_PER_SWEEP; count++) {
        struct key key = registration_records(KIND_TAKEN, registration);
        struct bytes value;
        struct lock lock;
        if (!state_seek(partition->state, &key, key, &value))
            return true;
        CHECK(lock_find(partition, load_u32(key.bytes + 5), &lock));
        settle(partition, &lock, SETTLE_COMPLETE, (struct bytes){0});
    }
    return false;
}
