#include "broker/partition/messages.h"

#include <stdio.h>

#include "proto/amqp/writer.h"
#include "storage/state/bodies.h"

enum { PEEK_BYTES_FULL = 1024 * 1024 };

static struct key available_key(uint32_t queue, uint64_t sequence)
{
    return key_add_u64(queue_key(KIND_AVAILABLE, queue), sequence);
}

static uint64_t stored_bytes(const struct message *message)
{
    return message->body_size + message->amendments.size;
}

void message_set_state(struct partition *partition, struct message *message, enum message_state state)
{
    struct queue *queue = partition_queue(partition, message->queue);
    queue->count = queue->count + (message->state == MESSAGE_TAKEN) - (state == MESSAGE_TAKEN);
    message->state = state;
    message_save(partition, message);
    if (state == MESSAGE_AVAILABLE) {
        state_put(partition->state, available_key(message->queue, message->sequence), (struct bytes){0});
        queue->stirred = true;
    }
}

static void enter_queue(struct partition *partition, struct message *message, uint32_t queue)
{
    message->queue = queue;
    message->state = MESSAGE_AVAILABLE;
    partition_queue(partition, queue)->count++;
    message_set_state(partition, message, MESSAGE_AVAILABLE);
}

static void leave_queue(struct partition *partition, const struct message *message)
{
    partition_queue(partition, message->queue)->count -= message->state != MESSAGE_TAKEN;
    message_erase(partition, message);
}

static enum status check_batch(struct partition *partition, struct reader reader, uint64_t count, struct error *error)
{
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < count && !reader.failed; i++)
        bytes += reader_sized(&reader).size;
    if (!reader_finished(&reader) || count > BATCH_MESSAGES_MAX)
        return error_set(error, RB_PROTOCOL, "the send is malformed");
    if (bytes > setting(partition, SETTING_MAX_MESSAGE_SIZE_KB) * KIB)
        return error_set(error, RB_TOO_LARGE,
                         "%" PRIu64 " bytes were sent, and the entity takes at most %" PRIu64 " KB", bytes,
                         setting(partition, SETTING_MAX_MESSAGE_SIZE_KB));
    if (partition->counters.size_bytes + bytes > setting(partition, SETTING_MAX_SIZE_MB) * MIB)
        return error_set(error, RB_QUOTA,
                         "the entity is full: it holds %" PRIu64 " bytes, and its limit is %" PRIu64 " MB",
                         partition->counters.size_bytes, setting(partition, SETTING_MAX_SIZE_MB));
    return RB_OK;
}

enum status messages_send(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t count = reader_varint(reader);
    if (check_batch(partition, *reader, count, error) != RB_OK)
        return error->code;
    for (; count > 0; count--) {
        struct bytes encoded = reader_sized(reader);
        struct message message = {.sequence = ++partition->counters.last_sequence,
                                  .body = step_keep_body(partition->step, encoded),
                                  .body_size = encoded.size,
                                  .enqueued_ms = partition_now_ms(partition)};
        partition->counters.size_bytes += stored_bytes(&message);
        enter_queue(partition, &message, SUBQUEUE_MAIN);
    }
    return RB_OK;
}

struct outgoing_message message_facts(const struct message *message)
{
    return (struct outgoing_message){.amendments = message->amendments,
                                     .sequence = message->sequence,
                                     .enqueued_ms = message->enqueued_ms,
                                     .failed_deliveries = message->failed_deliveries};
}

enum status messages_peek(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader);
    uint64_t sequence = reader_varint(reader), count = reader_varint(reader), bytes = 0;
    if (!reader_finished(reader) || count > PEEK_MESSAGES_MAX)
        return error_set(error, RB_PROTOCOL, "the peek is malformed");
    for (struct message message;
         count > 0 && bytes < PEEK_BYTES_FULL && message_seek(partition, queue, sequence, &message);
         sequence = message.sequence + 1) {
        if (message.state == MESSAGE_TAKEN)
            continue;
        struct outgoing_message facts = message_facts(&message);
        struct buffer *content = state_scratch(partition->state);
        message_facts_write(content, &facts);
        step_output(partition->step, partition->step->origin, OUTPUT_ITEM, buffer_bytes(content), message.body);
        bytes += stored_bytes(&message);
        count--;
    }
    return RB_OK;
}

static bool find_available(struct partition *partition, uint32_t queue, struct key *key)
{
    struct bytes value;
    *key = queue_key(KIND_AVAILABLE, queue);
    return state_seek(partition->state, key, *key, &value);
}

bool message_is_waiting(struct partition *partition, uint32_t queue)
{
    struct key key;
    return find_available(partition, queue, &key);
}

bool message_take_next(struct partition *partition, uint32_t queue, struct message *message)
{
    struct key key;
    if (!find_available(partition, queue, &key))
        return false;
    state_delete(partition->state, key);
    *message = message_load(partition, queue, key_number(&key));
    return true;
}

void message_remove(struct partition *partition, struct message *message)
{
    leave_queue(partition, message);
    partition->counters.size_bytes -= stored_bytes(message);
    body_release(partition->state, message->body);
}

static bool has_amendment(struct bytes amendments, struct bytes wanted)
{
    struct reader reader = reader_of(amendments);
    for (struct bytes name, value; amendment_next(&reader, &name, &value);)
        if (bytes_equal(name, wanted))
            return true;
    return false;
}

struct bytes message_merged_amendments(struct partition *partition, const struct message *message, struct bytes added)
{
    if (added.size == 0)
        return message->amendments;
    struct buffer *merged = state_scratch(partition->state);
    struct reader reader = reader_of(message->amendments);
    for (struct bytes name, value; amendment_next(&reader, &name, &value);)
        if (!has_amendment(added, name))
            amendment_put(merged, name, value);
    buffer_put(merged, added);
    return state_copy(partition->state, buffer_bytes(merged));
}

void message_amend(struct partition *partition, struct message *message, struct bytes added)
{
    partition->counters.size_bytes -= stored_bytes(message);
    message->amendments = message_merged_amendments(partition, message, added);
    partition->counters.size_bytes += stored_bytes(message);
}

static void amend_text(struct partition *partition, struct message *message, const char *name, const char *text)
{
    struct buffer *buffer = state_scratch(partition->state);
    amqp_put_string(buffer, bytes_of_text(text));
    struct bytes value = state_copy(partition->state, buffer_bytes(buffer));
    buffer = state_scratch(partition->state);
    amendment_put(buffer, bytes_of_text(name), value);
    message_amend(partition, message, state_copy(partition->state, buffer_bytes(buffer)));
}

void message_dead_letter(struct partition *partition, struct message *message)
{
    leave_queue(partition, message);
    enter_queue(partition, message, SUBQUEUE_DEAD_LETTER);
}

void message_fail(struct partition *partition, struct message *message)
{
    bool is_dead = message->queue == SUBQUEUE_DEAD_LETTER;
    message->failed_deliveries += !is_dead;
    if (is_dead || message->failed_deliveries < setting(partition, SETTING_MAX_DELIVERY_COUNT)) {
        message_set_state(partition, message, MESSAGE_AVAILABLE);
        return;
    }
    char description[96];
    snprintf(description, sizeof description, "Message could not be consumed after %" PRIu32 " delivery attempts.",
             message->failed_deliveries);
    amend_text(partition, message, "DeadLetterReason", "MaxDeliveryCountExceeded");
    amend_text(partition, message, "DeadLetterErrorDescription", description);
    message_dead_letter(partition, message);
}
