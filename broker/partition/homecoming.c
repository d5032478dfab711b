/*     KIND_SYPHONED | source group   ->   era | the last key that was taken */
#include "broker/partition/homecoming.h"

#include "broker/model/envelope.h"
#include "broker/partition/fates.h"
#include "broker/partition/holds.h"
#include "broker/partition/intake.h"
#include "broker/partition/messages.h"
#include "broker/partition/trail.h"

struct recovered {
    struct bytes key;
    struct message message;
    struct carried_message carried;
};

void recovered_message_write(struct buffer *operation, struct key key, const struct message *message,
                             const struct carried_message *carried)
{
    buffer_put_sized(operation, key_bytes(&key));
    buffer_put_varint(operation, message->queue);
    buffer_put_varint(operation, message->enqueued_ms);
    buffer_put_varint(operation, message->time_to_live_ms + 1);
    buffer_put_varint(operation, message->due_ms);
    buffer_put_varint(operation, message->failed_deliveries);
    buffer_put_varint(operation, message->hops);
    buffer_put_sized(operation, message->amendments);
    carried_message_write(operation, carried);
}

static struct recovered recovered_read(struct reader *reader)
{
    struct recovered recovered = {.key = reader_sized(reader), .message.state = MESSAGE_NOWHERE};
    struct message *message = &recovered.message;
    message->queue = reader_varint32(reader);
    message->enqueued_ms = reader_varint(reader);
    message->time_to_live_ms = reader_varint(reader) - 1;
    message->due_ms = reader_varint(reader);
    message->failed_deliveries = reader_varint32(reader);
    message->hops = reader_varint32(reader);
    message->amendments = reader_sized(reader);
    recovered.carried = carried_message_read(reader);
    return recovered;
}

static void finish_transfer(struct partition *partition, struct message *message, const struct envelope *envelope)
{
    message->enqueued_ms = partition_now_ms(partition);
    message->time_to_live_ms =
        MIN(envelope->time_to_live_ms, lane_setting(queue_lane(partition, message->queue), SETTING_TIME_TO_LIVE));
    bool is_scheduled = message->queue == queue_of(0, SUBQUEUE_MAIN) && envelope->scheduled_ms > message->enqueued_ms;
    message->due_ms = is_scheduled ? envelope->scheduled_ms : 0;
}

/* A sender that was never answered has sent its message again, which duplicate detection notices. One that had arrived
 * has passed it before, so it is no duplicate of the others that the syphon brings. */
static bool is_duplicate(struct partition *partition, const struct message *message, const struct envelope *envelope)
{
    if (queue_subqueue(message->queue) != SUBQUEUE_MAIN || fate_is_redriven(message->amendments))
        return false;
    return message->enqueued_ms == 0 ? intake_is_duplicate(partition, envelope, message->sequence)
                                     : intake_was_sent_again(partition, envelope, message);
}

static void take(struct partition *partition, struct recovered *recovered)
{
    struct message *message = &recovered->message;
    struct lane *lane = queue_lane(partition, message->queue);
    struct envelope envelope = envelope_of(recovered->carried.encoded, message->amendments);
    message->enqueued_sequence = message->sequence = lane_next_sequence(partition, lane);
    /* A topic has detected duplicates by what was sent, and not by what a rule has made of it. */
    struct envelope sent = lane->number != 0 ? envelope_of(recovered->carried.encoded, (struct bytes){0}) : envelope;
    if (is_duplicate(partition, message, &sent))
        return;
    if (message->enqueued_ms == 0)
        finish_transfer(partition, message, &envelope);
    message->body = holds_keep_body(partition, &recovered->carried);
    message->body_size = recovered->carried.encoded.size + recovered->carried.bulk_bytes;
    message->large = recovered->carried.bulk_bytes > 0;
    message->session = envelope.session;
    message->trail = trail_begin(partition);
    message_adopt(partition, message);
    if (queue_has_sessions(partition, message->queue) && message->session.size == 0)
        fate_dead_letter_sessionless(partition, message);
    else
        message_enter(partition, message, message->queue, message->due_ms != 0 ? MESSAGE_SCHEDULED : MESSAGE_AVAILABLE);
}

static enum status check(struct partition *partition, struct reader messages, struct error *error)
{
    while (reader_has_more(&messages)) {
        struct recovered recovered = recovered_read(&messages);
        struct lane *lane;
        if (messages.failed || (recovered.message.due_ms != 0 && recovered.message.queue != queue_of(0, SUBQUEUE_MAIN)))
            return malformed(error);
        if (lane_use(partition, queue_subscription(recovered.message.queue), &lane, error) != RB_OK ||
            holds_check(partition, &recovered.carried, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}

enum status homecoming_take(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t era = reader_varint(reader);
    struct key key = key_under(KIND_SYPHONED, reader_varint32(reader));
    if (check(partition, *reader, error) != RB_OK)
        return error->code;
    struct reader progress = {0};
    state_get(partition->state, key, &progress.rest);
    struct bytes last = reader_varint(&progress) == era ? progress.rest : (struct bytes){0};
    while (reader_has_more(reader)) {
        struct recovered recovered = recovered_read(reader);
        if (bytes_compare(recovered.key, last) <= 0)
            continue;
        take(partition, &recovered);
        last = recovered.key;
    }
    struct buffer *value = state_scratch(partition->state);
    buffer_put_varint(value, era);
    buffer_put(value, last);
    state_put(partition->state, key, buffer_bytes(value));
    return RB_OK;
}
