#include "broker/partition/receivers.h"

#include "broker/partition/locks.h"
#include "broker/partition/messages.h"

enum { RECEIVERS_MAX = 5000, RECEIVERS_PER_SWEEP = 256 };

static bool has_credit(const struct receiver_record *receiver)
{
    return receiver->granted < receiver->limit && receiver->granted_bytes < receiver->limit_bytes;
}

static struct key waiting_key(const struct receiver_record *receiver)
{
    return key_add_u64(queue_key(KIND_WAITING, receiver->queue), receiver->ticket);
}

static void leave_line(struct partition *partition, struct receiver_record *receiver)
{
    if (receiver->ticket != 0)
        state_delete(partition->state, waiting_key(receiver));
    receiver->ticket = 0;
}

/* Saves it, in line if it has credit. One that is in line already keeps its place. */
static void save_in_line(struct partition *partition, struct receiver_record *receiver)
{
    if (!has_credit(receiver)) {
        leave_line(partition, receiver);
    } else if (receiver->ticket == 0) {
        receiver->ticket = ++partition->counters.last_ticket;
        struct buffer *value = state_scratch(partition->state);
        buffer_put_varint(value, receiver->registration);
        buffer_put_varint(value, receiver->id);
        state_put(partition->state, waiting_key(receiver), buffer_bytes(value));
        partition_queue(partition, receiver->queue)->stirred = true;
    }
    receiver_save(partition, receiver);
}

static bool first_in_line(struct partition *partition, uint32_t queue, struct receiver_record *receiver)
{
    struct key key = queue_key(KIND_WAITING, queue);
    struct reader reader = {0};
    if (!state_seek(partition->state, &key, key, &reader.rest))
        return false;
    uint32_t registration = reader_varint32(&reader);
    CHECK(receiver_find(partition, registration, reader_varint(&reader), receiver));
    return true;
}

/* Does not save the receiver. */
static void grant(struct partition *partition, struct receiver_record *receiver, struct registration *gateway,
                  size_t count)
{
    struct message message;
    for (; count > 0 && partition->grants_left > 0 && has_credit(receiver) &&
           message_take_next(partition, receiver->queue, &message);
         count--) {
        struct outgoing_message facts = lock_grant(partition, &message, receiver->deletes ? gateway->id : 0);
        struct buffer *content = state_scratch(partition->state);
        buffer_put_varint(content, receiver->id);
        buffer_put_u8(content, NOTICE_DELIVERY);
        buffer_put_varint(content, receiver->queue);
        message_facts_write(content, &facts);
        step_output(partition->step, gateway, OUTPUT_NOTICE, buffer_bytes(content), message.body);
        receiver->granted++;
        receiver->granted_bytes += message.body_size + message.amendments.size;
        partition->grants_left--;
    }
}

static void dispatch_queue(struct partition *partition, uint32_t queue)
{
    struct receiver_record receiver, other;
    while (message_is_waiting(partition, queue) && first_in_line(partition, queue, &receiver)) {
        if (partition->grants_left == 0) {
            alarm_set(partition->step, 0, key_add_u32(key_of(ALARM_DISPATCH), queue));
            return;
        }
        leave_line(partition, &receiver);
        struct registration *gateway = step_registration(partition->step, receiver.registration);
        if (gateway == NULL || gateway->away) {
            receiver_save(partition, &receiver);
            continue;
        }
        grant(partition, &receiver, gateway, first_in_line(partition, queue, &other) ? 1 : SIZE_MAX);
        save_in_line(partition, &receiver);
    }
}

void receivers_dispatch(struct partition *partition)
{
    for (struct queue *queue = partition->queues; queue != NULL; queue = queue->next)
        if (queue->stirred)
            dispatch_queue(partition, queue->number);
}

enum status receivers_open(struct partition *partition, struct reader *reader, struct error *error)
{
    struct receiver_record receiver = {.registration = partition->step->origin->id, .id = reader_varint(reader)}, known;
    receiver.queue = reader_varint32(reader);
    receiver.deletes = reader_u8(reader) != 0;
    if (!reader_finished(reader) || receiver.queue > SUBQUEUE_DEAD_LETTER ||
        receiver_find(partition, receiver.registration, receiver.id, &known))
        return error_set(error, RB_PROTOCOL, "the receiver is malformed");
    if (partition->counters.receivers >= RECEIVERS_MAX)
        return error_set(error, RB_BUSY, "the entity has %d receivers, and takes no more", RECEIVERS_MAX);
    partition->counters.receivers++;
    receiver_save(partition, &receiver);
    return RB_OK;
}

static enum status find_own(struct partition *partition, struct reader *reader, struct receiver_record *receiver,
                            struct error *error)
{
    if (!receiver_find(partition, partition->step->origin->id, reader_varint(reader), receiver))
        return error_set(error, RB_NOT_ALLOWED, "the receiver is not open");
    return RB_OK;
}

static void read_limits(struct reader *reader, struct receiver_record *receiver)
{
    receiver->limit = reader_varint(reader);
    receiver->limit_bytes = reader_varint(reader);
}

enum status receivers_credit(struct partition *partition, struct reader *reader, struct error *error)
{
    struct receiver_record receiver;
    if (find_own(partition, reader, &receiver, error) != RB_OK)
        return error->code;
    read_limits(reader, &receiver);
    save_in_line(partition, &receiver);
    return RB_OK;
}

enum status receivers_drain(struct partition *partition, struct reader *reader, struct error *error)
{
    struct receiver_record receiver;
    if (find_own(partition, reader, &receiver, error) != RB_OK)
        return error->code;
    read_limits(reader, &receiver);
    grant(partition, &receiver, partition->step->origin, SIZE_MAX);
    receiver.limit = receiver.granted;
    save_in_line(partition, &receiver);
    uint8_t more = message_is_waiting(partition, receiver.queue);
    step_answer(partition->step, bytes_of(&more, sizeof more));
    return RB_OK;
}

static void close_receiver(struct partition *partition, struct receiver_record *receiver)
{
    leave_line(partition, receiver);
    receiver_erase(partition, receiver);
    partition->counters.receivers--;
}

enum status receivers_close(struct partition *partition, struct reader *reader, struct error *error)
{
    struct receiver_record receiver;
    if (find_own(partition, reader, &receiver, error) != RB_OK)
        return error->code;
    close_receiver(partition, &receiver);
    return RB_OK;
}

void receivers_resume(struct partition *partition, uint32_t registration)
{
    for (struct receiver_record receiver = {0}; receiver_seek(partition, registration, receiver.id + 1, &receiver);)
        save_in_line(partition, &receiver);
}

bool receivers_forget(struct partition *partition, uint32_t registration)
{
    struct receiver_record receiver;
    for (size_t count = 0; count < RECEIVERS_PER_SWEEP; count++) {
        if (!receiver_seek(partition, registration, 0, &receiver))
            return true;
        close_receiver(partition, &receiver);
    }
    return false;
}
