#include "broker/partition/browse.h"

#include "broker/partition/fates.h"
#include "broker/partition/locks.h"
#include "broker/partition/messages.h"
#include "broker/partition/sessions.h"

enum { SESSIONS_PER_DELETE = 4096 };

/* NULL for the whole queue. */
static struct session *named_session(struct partition *partition, uint32_t queue, struct bytes name)
{
    return name.size > 0 && queue_has_sessions(partition, queue)
               ? partition_session(partition, queue_subscription(queue), name)
               : NULL;
}

static bool next_message(struct partition *partition, uint32_t queue, const struct session *session, uint64_t sequence,
                         struct message *message)
{
    if (session == NULL)
        return message_seek(partition, queue, sequence, message);
    struct key prefix = session_index(KIND_SESSION_MESSAGE, session);
    struct key key = key_add_u64(prefix, MAX(sequence, queue_lane(partition, queue)->purged_below));
    struct bytes value;
    return session->messages > 0 && state_seek(partition->state, &key, prefix, &value) &&
           message_find(partition, queue, key_number(&key), message);
}

static enum status use_for_reading(struct partition *partition, uint32_t queue, struct error *error)
{
    struct lane *lane;
    if (lane_use(partition, queue_subscription(queue), &lane, error) != RB_OK)
        return error->code;
    if (lane_setting(lane, SETTING_STATUS) & STATUS_RECEIVE_DISABLED)
        return error_set(error, RB_DISABLED, "The messaging entity is disabled for receiving.");
    return RB_OK;
}

enum status browse_peek(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    struct bytes name = reader_sized(reader);
    uint64_t sequence = reader_varint(reader), count = reader_varint(reader), bytes = 0;
    if (!reader_finished(reader) || count > PEEK_MESSAGES_MAX)
        return malformed(error);
    if (use_for_reading(partition, queue, error) != RB_OK)
        return error->code;
    const struct session *session = named_session(partition, queue, name);
    for (struct message message;
         count > 0 && bytes < PEEK_BYTES_FULL && next_message(partition, queue, session, sequence, &message);
         sequence = message.sequence + 1) {
        if (message.state == MESSAGE_TAKEN)
            continue;
        struct outgoing_message facts = message_facts(&message);
        message_answer(partition, &message, &facts);
        bytes += message.body_size + message.amendments.size;
        count--;
    }
    return RB_OK;
}

static bool find_deferred(struct partition *partition, uint32_t queue, const struct session *session, uint64_t sequence,
                          struct message *message)
{
    return message_find(partition, queue, sequence, message) && message->state == MESSAGE_DEFERRED &&
           message_session(partition, message) == session;
}

/* A deferred message does not expire by itself, but when it is asked for. */
static enum status check_deferred(struct partition *partition, uint32_t queue, const struct session *session,
                                  struct reader sequences, struct error *error)
{
    uint64_t bytes = 0, large_bytes = 0, locks = session != NULL ? session->locks : 0;
    while (reader_has_more(&sequences)) {
        struct message message;
        uint64_t sequence = reader_varint(&sequences);
        bool found = find_deferred(partition, queue, session, sequence, &message);
        if (found && message_has_expired(partition, &message)) {
            fate_expire(partition, &message);
            found = false;
        }
        if (!found)
            return error_set(error, RB_MESSAGE_NOT_FOUND,
                             "no unlocked deferred message has the sequence number %" PRIu64, sequence);
        if (message.large)
            large_bytes += message.body_size;
        else
            bytes += message.body_size;
        if (bytes > FETCH_BYTES_MAX || large_bytes > FETCH_LARGE_BYTES_MAX || ++locks > 2 * SESSION_LOCKS_MAX)
            return error_set(error, RB_TOO_LARGE, "too many deferred messages were asked for at once");
    }
    return RB_OK;
}

enum status browse_fetch_deferred(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    uint64_t receiver = reader_varint(reader);
    bool deletes = reader_u8(reader) != 0;
    struct session *session = NULL;
    if (use_for_reading(partition, queue, error) != RB_OK)
        return error->code;
    if (queue_has_sessions(partition, queue) && receiver == 0)
        return error_set(error, RB_NOT_ALLOWED, "the entity requires sessions, so a receiver must accept one");
    if ((receiver != 0 && session_held(partition, receiver, &session, error) != RB_OK) ||
        check_deferred(partition, queue, session, *reader, error) != RB_OK)
        return error->code;
    for (struct message message; reader_has_more(reader);) {
        if (!find_deferred(partition, queue, session, reader_varint(reader), &message))
            continue; /* It was listed twice. */
        struct outgoing_message facts =
            deletes ? message_facts(&message) : lock_grant(partition, &message, &(struct receiver_record){0});
        message_answer(partition, &message, &facts);
        if (!deletes)
            continue;
        struct lane_totals *totals = &queue_lane(partition, queue)->totals;
        totals->delivered += queue_subqueue(queue) == SUBQUEUE_MAIN;
        totals->completed += queue_subqueue(queue) == SUBQUEUE_MAIN;
        message_discard(partition, &message);
    }
    return RB_OK;
}

static uint64_t delete_from(struct partition *partition, uint32_t queue, const struct session *session, uint64_t count,
                            uint64_t before_ms)
{
    /* The order of their numbers is that of their times, but for those that were adopted or recovered: these wait until
     * the younger ones before them are due too. */
    uint64_t deleted = 0;
    for (struct message message; deleted < count && message_next_available(partition, queue, session, 0, &message) &&
                                 message.enqueued_ms < before_ms;
         deleted++) {
        if (message.large && deleted > 0 && step_is_tired(partition->step))
            break;
        message_discard(partition, &message);
    }
    return deleted;
}

static uint64_t delete_from_ready_sessions(struct partition *partition, uint32_t queue, uint64_t count,
                                           uint64_t before_ms)
{
    uint32_t lane = queue_subscription(queue);
    uint64_t deleted = 0;
    struct key prefix = key_under(KIND_SESSION_READY, lane), key = prefix;
    struct reader digest = {0};
    for (size_t seen = 0;
         deleted < count && seen < SESSIONS_PER_DELETE && state_seek(partition->state, &key, prefix, &digest.rest);
         seen++, key = key_successor(key))
        deleted +=
            delete_from(partition, queue, session_of_digest(partition, lane, &digest), count - deleted, before_ms);
    return deleted;
}

enum status browse_delete(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    struct bytes name = reader_sized(reader);
    uint64_t count = reader_varint(reader), before_ms = reader_varint(reader);
    if (!reader_finished(reader) || count > DELETE_BATCH_MAX)
        return malformed(error);
    if (partition->configuration.kind == ENTITY_TOPIC && queue == queue_of(0, SUBQUEUE_MAIN))
        return error_set(error, RB_NOT_ALLOWED, "a topic's messages are deleted from its subscriptions");
    if (use_for_reading(partition, queue, error) != RB_OK)
        return error->code;
    const struct session *session = named_session(partition, queue, name);
    step_answer_number(partition->step, session == NULL && queue_has_sessions(partition, queue)
                                            ? delete_from_ready_sessions(partition, queue, count, before_ms)
                                            : delete_from(partition, queue, session, count, before_ms));
    return RB_OK;
}
