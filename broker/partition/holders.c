#include "broker/partition/holders.h"

#include "broker/partition/locks.h"
#include "broker/partition/messages.h"
#include "broker/partition/receivers.h"
#include "broker/partition/sessions.h"

/* Names go together, so that a receiver for each message does not cost a tick for each. */
enum { RETIREMENT_STEP_MS = 60 * 1000 };

static struct key holder_key(uint64_t holder)
{
    return key_add_u64(key_of(KIND_HOLDER), holder);
}

uint64_t holder_add(struct partition *partition, struct bytes name)
{
    if (name.size == 0)
        return 0;
    state_put(partition->state, holder_key(++partition->counters.last_ticket), name);
    return partition->counters.last_ticket;
}

void holder_forget(struct partition *partition, uint64_t holder)
{
    state_delete(partition->state, holder_key(holder));
}

void holder_retire(struct partition *partition, const struct receiver_record *receiver)
{
    if (receiver->holder == 0)
        return;
    if (receiver->granted == 0 || receiver->deletes || receiver->choice != SESSION_NONE) {
        holder_forget(partition, receiver->holder);
        return;
    }
    uint64_t until_ms = partition_now_ms(partition) + lock_duration_ms(partition, receiver->queue, receiver->lock_ms);
    alarm_set(partition->step, (until_ms / RETIREMENT_STEP_MS + 1) * RETIREMENT_STEP_MS,
              key_add_u64(key_of(ALARM_HOLDER), receiver->holder));
}

struct bytes holder_name(struct partition *partition, uint64_t holder)
{
    struct bytes name = {0};
    state_get(partition->state, holder_key(holder), &name);
    return name;
}

/* The quota of receivers bounds this. */
enum status holders_list_sessions(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t number = reader_varint32(reader);
    struct lane *lane;
    if (!reader_finished(reader))
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    for (struct receiver_record receiver = {0};
         receiver_seek(partition, receiver.registration, receiver.id + 1, &receiver);) {
        if (receiver.queue != queue_of(number, SUBQUEUE_MAIN) || receiver.choice != SESSION_NAMED)
            continue;
        const struct session *session = receiver_session(partition, &receiver);
        struct bytes holder = holder_name(partition, receiver.holder);
        struct buffer *content = state_scratch(partition->state);
        buffer_put_sized(content, session->name);
        buffer_put_sized(content, holder);
        buffer_put_varint(content, session->locked_until_ms);
        buffer_put_varint(content, session->messages);
        step_output(partition->step, partition->step->origin, OUTPUT_ITEM, buffer_bytes(content), 0);
    }
    return RB_OK;
}

/* NULL unless the settlement's first token is that of a live lock in a session. */
static struct session *session_settled_in(struct partition *partition, struct reader settlement)
{
    uint32_t queue = reader_varint32(&settlement);
    reader_u8(&settlement);
    reader_sized(&settlement);
    struct lane *lane;
    struct lock lock;
    if (lane_use(partition, queue_subscription(queue), &lane, &(struct error){0}) != RB_OK ||
        !next_live_lock(partition, queue, &settlement, &lock) || lock.taker != 0)
        return NULL;
    struct message message = message_load(partition, queue, lock.sequence);
    return message_session(partition, &message);
}

/* A token shows that its sender holds the session, so this needs no right to break another's. */
enum status holders_settle_last(struct partition *partition, struct reader *reader, struct error *error)
{
    struct session *session = session_settled_in(partition, *reader);
    if (locks_settle(partition, reader, error) != RB_OK)
        return error->code;
    if (session != NULL && session->registration != 0)
        receivers_end_session(partition, session, false);
    return RB_OK;
}

enum status holders_break_session(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t number = reader_varint32(reader);
    struct bytes name = reader_sized(reader);
    struct lane *lane;
    if (!reader_finished(reader))
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    struct session *session = partition_find_session(partition, number, partition_digest(partition, name));
    if (session == NULL || session->registration == 0)
        return error_set(error, RB_NOT_FOUND, "no receiver holds that session");
    receivers_end_session(partition, session, false);
    return RB_OK;
}
