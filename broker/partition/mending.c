#include "broker/partition/mending.h"

#include "broker/model/envelope.h"
#include "broker/model/selection.h"
#include "broker/partition/fates.h"
#include "broker/partition/intake.h"
#include "broker/partition/locks.h"
#include "broker/partition/messages.h"
#include "broker/partition/purge.h"

static bool find(struct partition *partition, const struct lane *lane, uint64_t sequence, struct message *message)
{
    for (enum subqueue subqueue = SUBQUEUE_MAIN; subqueue <= SUBQUEUE_TRANSFER_DEAD_LETTER; subqueue++)
        if (message_find(partition, queue_of(lane->number, subqueue), sequence, message))
            return message->state != MESSAGE_TAKEN;
    return false;
}

static enum status release(struct partition *partition, struct message *message, struct error *error)
{
    if (!message_is_locked(message))
        return error_set(error, RB_NOT_ALLOWED, "it is not locked");
    *message = lock_remove(partition, message->lock);
    fate_return(partition, message, false);
    return RB_OK;
}

static enum status activate(struct partition *partition, struct message *message, struct error *error)
{
    if (message->state == MESSAGE_SCHEDULED) {
        fate_unschedule(partition, message);
        intake_activate(partition, message);
        return RB_OK;
    }
    if (message->state != MESSAGE_DEFERRED && message->state != MESSAGE_WAITING)
        return error_set(error, RB_NOT_ALLOWED, "%s",
                         queue_subqueue(message->queue) == SUBQUEUE_MAIN ? "it is active already"
                                                                         : "it is a dead letter: move it instead");
    if (message_has_expired(partition, message))
        return error_set(error, RB_NOT_ALLOWED, "its time to live is over: move it, which gives it a new one");
    message_set_state(partition, message, MESSAGE_AVAILABLE);
    return RB_OK;
}

/* A session's messages are indexed under it, and all lie in one partition. */
static enum status check_session(struct partition *partition, const struct message *message, struct bytes session,
                                 struct error *error)
{
    uint64_t partitions = lane_setting(partition_lane(partition, 0), SETTING_PARTITIONS);
    /* A transfer dead letter only ever leaves for another entity, where its session decides the partition anew. */
    if (bytes_equal(session, message->session) || queue_subqueue(message->queue) == SUBQUEUE_TRANSFER_DEAD_LETTER)
        return RB_OK;
    if (queue_has_sessions(partition, message->queue))
        return error_set(error, RB_NOT_ALLOWED, "its session can be changed only while it is a dead letter");
    if (session.size > 0 && key_partition(session, partitions) != partition->configuration.index)
        return error_set(error, RB_NOT_ALLOWED, "that session lies in another partition: send a copy instead");
    return RB_OK;
}

/* The new content includes what was amended. Only the cause of a dead letter stays apart, for a redrive to drop. */
static enum status edit(struct partition *partition, struct message *message, struct bytes encoded, struct error *error)
{
    struct bytes session = envelope_of(encoded, (struct bytes){0}).session;
    if (check_session(partition, message, session, error) != RB_OK ||
        intake_replace(partition, message, encoded, error) != RB_OK)
        return error->code;
    fate_keep_cause_alone(partition, message);
    message->session = session;
    message_save(partition, message);
    if (message->state == MESSAGE_AVAILABLE)
        message_announce(partition, message); /* A selector may want it now. */
    return RB_OK;
}

static enum status mend(struct partition *partition, struct message *message, uint8_t mending, struct bytes encoded,
                        struct error *error)
{
    if (mending == MEND_DELETE) {
        purge_message(partition, message);
        return RB_OK;
    }
    if (mending == MEND_RELEASE)
        return release(partition, message, error);
    if (message_is_locked(message))
        return error_set(error, RB_NOT_ALLOWED, "a receiver has locked it: release it first");
    return mending == MEND_ACTIVATE ? activate(partition, message, error) : edit(partition, message, encoded, error);
}

enum status mending_mend(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t number = reader_varint32(reader);
    uint64_t sequence = reader_varint(reader);
    uint8_t mending = reader_u8(reader);
    struct bytes encoded = reader_take_rest(reader);
    struct lane *lane;
    struct message message;
    if (mending < MEND_DELETE || mending > MEND_EDIT || (mending == MEND_EDIT) != (encoded.size > 0))
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    if (!find(partition, lane, sequence, &message))
        return error_set(error, RB_MESSAGE_NOT_FOUND, "no message has the sequence number %" PRIu64, sequence);
    if (mend(partition, &message, mending, encoded, error) != RB_OK)
        return error_wrap(error, "message %" PRIu64, sequence);
    step_answer_number(partition->step, message.sequence);
    return RB_OK;
}
