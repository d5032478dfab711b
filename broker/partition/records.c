#include "broker/partition/records.h"

void configuration_write(struct buffer *buffer, const struct configuration *configuration)
{
    buffer_put_varint(buffer, configuration->version);
    buffer_put_varint(buffer, configuration->group);
    settings_write(buffer, &configuration->settings);
}

void configuration_read(struct reader *reader, struct configuration *configuration)
{
    configuration->version = reader_varint(reader);
    configuration->group = reader_varint32(reader);
    settings_read(reader, &configuration->settings);
}

/* Reading a record that is not there gives zeros, which is how each of these starts. */
static struct reader read_record(struct state *state, struct key key)
{
    struct reader reader = {0};
    state_get(state, key, &reader.rest);
    return reader;
}

struct configuration configuration_load(struct state *state)
{
    struct configuration configuration;
    struct reader reader = read_record(state, key_of(KIND_CONFIGURATION));
    configuration_read(&reader, &configuration);
    return configuration;
}

void partition_load(struct partition *partition, struct step *step)
{
    *partition = (struct partition){.step = step, .state = step->state};
    partition->configuration = configuration_load(step->state);
    struct reader reader = read_record(step->state, key_of(KIND_COUNTERS));
    struct counters *counters = &partition->counters;
    counters->last_sequence = reader_varint(&reader);
    counters->last_ticket = reader_varint(&reader);
    counters->last_lock = reader_varint32(&reader);
    counters->size_bytes = reader_varint(&reader);
    counters->receivers = reader_varint(&reader);
}

void partition_save(struct partition *partition)
{
    struct buffer *value = state_scratch(partition->state);
    const struct counters *counters = &partition->counters;
    buffer_put_varint(value, counters->last_sequence);
    buffer_put_varint(value, counters->last_ticket);
    buffer_put_varint(value, counters->last_lock);
    buffer_put_varint(value, counters->size_bytes);
    buffer_put_varint(value, counters->receivers);
    state_put(partition->state, key_of(KIND_COUNTERS), buffer_bytes(value));
    for (const struct queue *queue = partition->queues; queue != NULL; queue = queue->next) {
        value = state_scratch(partition->state);
        buffer_put_varint(value, queue->count);
        state_put(partition->state, queue_key(KIND_QUEUE, queue->number), buffer_bytes(value));
    }
}

struct queue *partition_queue(struct partition *partition, uint32_t number)
{
    struct queue *queue = partition->queues;
    while (queue != NULL && queue->number != number)
        queue = queue->next;
    if (queue != NULL)
        return queue;
    struct reader reader = read_record(partition->state, queue_key(KIND_QUEUE, number));
    queue = state_allocate(partition->state, sizeof *queue);
    *queue = (struct queue){.number = number, .count = reader_varint(&reader), .next = partition->queues};
    partition->queues = queue;
    return queue;
}

static struct key message_key(uint32_t queue, uint64_t sequence)
{
    return key_add_u64(queue_key(KIND_MESSAGE, queue), sequence);
}

bool message_seek(struct partition *partition, uint32_t queue, uint64_t sequence, struct message *message)
{
    struct key key = message_key(queue, sequence);
    struct reader reader = {0};
    if (!state_seek(partition->state, &key, queue_key(KIND_MESSAGE, queue), &reader.rest))
        return false;
    *message = (struct message){.queue = queue, .sequence = key_number(&key), .state = reader_u8(&reader)};
    message->body = reader_varint(&reader);
    message->body_size = reader_varint(&reader);
    message->enqueued_ms = reader_varint(&reader);
    message->failed_deliveries = reader_varint32(&reader);
    message->amendments = reader_sized(&reader);
    return true;
}

struct message message_load(struct partition *partition, uint32_t queue, uint64_t sequence)
{
    struct message message;
    CHECK(message_seek(partition, queue, sequence, &message) && message.sequence == sequence);
    return message;
}

void message_save(struct partition *partition, const struct message *message)
{
    struct buffer *value = state_scratch(partition->state);
    buffer_put_u8(value, (uint8_t)message->state);
    buffer_put_varint(value, message->body);
    buffer_put_varint(value, message->body_size);
    buffer_put_varint(value, message->enqueued_ms);
    buffer_put_varint(value, message->failed_deliveries);
    buffer_put_sized(value, message->amendments);
    state_put(partition->state, message_key(message->queue, message->sequence), buffer_bytes(value));
}

void message_erase(struct partition *partition, const struct message *message)
{
    state_delete(partition->state, message_key(message->queue, message->sequence));
}

static struct key lock_key(uint32_t number)
{
    return key_add_u32(key_of(KIND_LOCK), number);
}

bool lock_find(struct partition *partition, uint32_t number, struct lock *lock)
{
    struct reader reader = {0};
    if (!state_get(partition->state, lock_key(number), &reader.rest))
        return false;
    *lock = (struct lock){.number = number, .secret = reader_u64(&reader)};
    lock->queue = reader_varint32(&reader);
    lock->sequence = reader_varint(&reader);
    lock->until_ms = reader_varint(&reader);
    lock->taker = reader_varint32(&reader);
    return true;
}

void lock_save(struct partition *partition, const struct lock *lock)
{
    struct buffer *value = state_scratch(partition->state);
    buffer_put_u64(value, lock->secret);
    buffer_put_varint(value, lock->queue);
    buffer_put_varint(value, lock->sequence);
    buffer_put_varint(value, lock->until_ms);
    buffer_put_varint(value, lock->taker);
    state_put(partition->state, lock_key(lock->number), buffer_bytes(value));
}

void lock_erase(struct partition *partition, const struct lock *lock)
{
    state_delete(partition->state, lock_key(lock->number));
}

static struct key receiver_key(uint32_t registration, uint64_t id)
{
    return key_add_u64(registration_records(KIND_RECEIVER, registration), id);
}

bool receiver_seek(struct partition *partition, uint32_t registration, uint64_t id, struct receiver_record *receiver)
{
    struct key key = receiver_key(registration, id);
    struct reader reader = {0};
    if (!state_seek(partition->state, &key, registration_records(KIND_RECEIVER, registration), &reader.rest))
        return false;
    *receiver = (struct receiver_record){.registration = registration, .id = key_number(&key)};
    receiver->queue = reader_varint32(&reader);
    receiver->deletes = reader_u8(&reader) != 0;
    receiver->granted = reader_varint(&reader);
    receiver->granted_bytes = reader_varint(&reader);
    receiver->limit = reader_varint(&reader);
    receiver->limit_bytes = reader_varint(&reader);
    receiver->ticket = reader_varint(&reader);
    return true;
}

bool receiver_find(struct partition *partition, uint32_t registration, uint64_t id, struct receiver_record *receiver)
{
    return receiver_seek(partition, registration, id, receiver) && receiver->id == id;
}

void receiver_save(struct partition *partition, const struct receiver_record *receiver)
{
    struct buffer *value = state_scratch(partition->state);
    buffer_put_varint(value, receiver->queue);
    buffer_put_u8(value, receiver->deletes);
    buffer_put_varint(value, receiver->granted);
    buffer_put_varint(value, receiver->granted_bytes);
    buffer_put_varint(value, receiver->limit);
    buffer_put_varint(value, receiver->limit_bytes);
    buffer_put_varint(value, receiver->ticket);
    state_put(partition->state, receiver_key(receiver->registration, receiver->id), buffer_bytes(value));
}

void receiver_erase(struct partition *partition, const struct receiver_record *receiver)
{
    state_delete(partition->state, receiver_key(receiver->registration, receiver->id));
}
