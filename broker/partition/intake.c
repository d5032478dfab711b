#include "broker/partition/intake.h"

#include "broker/machine/standing.h"
#include "broker/partition/cut.h"
#include "broker/partition/fates.h"
#include "broker/partition/holds.h"
#include "broker/partition/messages.h"
#include "broker/partition/trail.h"
#include "storage/state/bodies.h"

/* Each will be copied for every subscription, so a topic's size means little while many wait. */
enum { UNROUTED_MESSAGES_MAX = 2 * BATCH_MESSAGES_MAX };

static uint64_t size_of(const struct arrival *arrival)
{
    return arrival->carried.encoded.size + arrival->carried.bulk_bytes;
}

/* `spare_bytes` of what the partition holds do not count. */
static enum status check_room_sparing(struct partition *partition, uint64_t bytes, uint64_t spare_bytes, bool accepted,
                                      struct error *error)
{
    struct lane *lane;
    if (lane_use(partition, 0, &lane, error) != RB_OK ||
        (!accepted && lane_check_use(partition, lane, SUBQUEUE_MAIN, USE_SEND, error) != RB_OK))
        return error->code;
    if (bytes > lane_setting(lane, SETTING_MAX_MESSAGE_SIZE_KB) * KIB)
        return error_set(error, RB_TOO_LARGE,
                         "%" PRIu64 " bytes were sent, and the entity takes at most %" PRIu64 " KB", bytes,
                         lane_setting(lane, SETTING_MAX_MESSAGE_SIZE_KB));
    if (partition->counters.size_bytes + bytes > lane_setting(lane, SETTING_MAX_SIZE_MB) * MIB + spare_bytes)
        return error_set(error, RB_QUOTA,
                         "the entity is full: it holds %" PRIu64 " bytes, and its limit is %" PRIu64 " MB",
                         partition->counters.size_bytes, lane_setting(lane, SETTING_MAX_SIZE_MB));
    if (partition->configuration.kind == ENTITY_TOPIC && lane->counts[SUBQUEUE_MAIN] >= UNROUTED_MESSAGES_MAX)
        return error_set(error, RB_BUSY, "the topic has yet to copy %" PRIu64 " messages to its subscriptions",
                         lane->counts[SUBQUEUE_MAIN]);
    return RB_OK;
}

static enum status check_room(struct partition *partition, uint64_t bytes, struct error *error)
{
    return check_room_sparing(partition, bytes, 0, false, error);
}

/* Refusing a part of a batch would tear it, and making it wait could leave two partitions waiting for each other. So
 * it goes in beyond the size limit, which the batch has met in its first partition. */
static enum status check_room_for(struct partition *partition, const struct arrival *arrival, struct error *error)
{
    bool is_part = arrival->accepted && !arrival->moved;
    return check_room_sparing(partition, size_of(arrival),
                              is_part ? partition->counters.size_bytes + size_of(arrival) : 0, arrival->accepted,
                              error);
}

static struct digest id_digest(struct partition *partition, const struct lane *lane, const struct envelope *envelope)
{
    struct buffer *identity = state_scratch(partition->state);
    buffer_put_sized(identity, envelope->message_id);
    if (lane_setting(lane, SETTING_PARTITIONS) > 1)
        buffer_put(identity, envelope_key(envelope, false));
    return partition_digest(partition, buffer_bytes(identity));
}

/* An id's record:   until | the first message's sequence | 1 if the syphon brought that, or nothing */
struct seen_id {
    struct digest digest;
    uint64_t until_ms, sequence; /* 0 if there is none */
    bool was_recovered;
};

static struct seen_id load_id(struct partition *partition, const struct lane *lane, const struct envelope *envelope)
{
    struct seen_id seen = {.digest = id_digest(partition, lane, envelope)};
    struct reader value = {0};
    if (state_get_alone(partition->state, key_with_digest(key_of(KIND_SEEN), &seen.digest), &value.rest)) {
        seen.until_ms = reader_varint(&value);
        seen.sequence = reader_varint(&value);
        seen.was_recovered = reader_has_more(&value);
    }
    return seen;
}

static void replace_id(struct partition *partition, const struct seen_id *old, uint64_t until_ms, uint64_t sequence,
                       bool was_recovered)
{
    struct key subject = key_with_digest(key_of(ALARM_SEEN), &old->digest);
    if (old->until_ms != 0)
        alarm_clear(partition->step, old->until_ms, subject);
    alarm_set(partition->step, until_ms, subject);
    struct buffer *value = state_scratch(partition->state);
    buffer_put_varint(value, until_ms);
    buffer_put_varint(value, sequence);
    if (was_recovered)
        buffer_put_u8(value, 1);
    state_put(partition->state, key_with_digest(key_of(KIND_SEEN), &old->digest), buffer_bytes(value));
}

/* Returns the sequence number of the message that came first with this id, which is `sequence` unless this is a
 * duplicate. A duplicate does not extend the window. */
static uint64_t remember_id(struct partition *partition, const struct lane *lane, const struct envelope *envelope,
                            uint64_t sequence)
{
    struct seen_id seen = load_id(partition, lane, envelope);
    if (seen.until_ms > partition_now_ms(partition))
        return seen.sequence;
    replace_id(partition, &seen, partition_now_ms(partition) + lane_setting(lane, SETTING_DUPLICATE_WINDOW), sequence,
               false);
    return sequence;
}

static bool detects_duplicates(const struct lane *lane, const struct envelope *envelope)
{
    return lane_setting(lane, SETTING_DUPLICATE_DETECTION) && envelope->message_id.size > 0;
}

bool intake_is_duplicate(struct partition *partition, const struct envelope *envelope, uint64_t sequence)
{
    const struct lane *lane = partition_lane(partition, 0);
    return detects_duplicates(lane, envelope) && remember_id(partition, lane, envelope, sequence) != sequence;
}

bool intake_was_sent_again(struct partition *partition, const struct envelope *envelope, const struct message *message)
{
    const struct lane *lane = partition_lane(partition, 0);
    if (!detects_duplicates(lane, envelope))
        return false;
    uint64_t window_ms = lane_setting(lane, SETTING_DUPLICATE_WINDOW), until_ms = message->enqueued_ms + window_ms;
    struct seen_id seen = load_id(partition, lane, envelope);
    /* One that was scheduled has been enqueued anew, perhaps after its repeat came. */
    bool came_later = seen.until_ms > until_ms || envelope->scheduled_ms != 0;
    if (seen.until_ms > partition_now_ms(partition))
        return !seen.was_recovered && came_later && seen.until_ms < until_ms + window_ms;
    if (until_ms > partition_now_ms(partition))
        replace_id(partition, &seen, until_ms, message->sequence, true);
    return false;
}

void intake_forget_id(struct partition *partition, struct bytes digest)
{
    state_delete_unread(partition->state, key_add(key_of(KIND_SEEN), digest));
}

/* A reservation comes back through another partition's outbox, which may have been restored from anything. */
static bool is_reserved(struct partition *partition, const struct lane *lane, uint64_t sequence)
{
    uint64_t first = (uint64_t)partition->configuration.index << SEQUENCE_PARTITION_SHIFT;
    struct message holder;
    return sequence > first && sequence - first <= lane->last_sequence &&
           !message_find(partition, queue_of(0, SUBQUEUE_MAIN), sequence, &holder);
}

/* Returns its sequence number, or the surviving message's. */
static uint64_t admit(struct partition *partition, const struct arrival *arrival, const struct envelope *envelope)
{
    struct lane *lane = partition_lane(partition, 0);
    bool reserved = is_reserved(partition, lane, arrival->reserved_sequence);
    uint64_t sequence = reserved ? arrival->reserved_sequence : lane_next_sequence(partition, lane);
    if (envelope->is_ping) {
        if (arrival->body != 0)
            body_release(partition->state, arrival->body);
        return sequence;
    }
    if (detects_duplicates(lane, envelope) && !fate_is_redriven(arrival->amendments)) {
        uint64_t first = remember_id(partition, lane, envelope, sequence);
        if (first != sequence) {
            lane->last_sequence -= !reserved;
            if (arrival->body != 0)
                body_release(partition->state, arrival->body);
            return first;
        }
    }
    /* A reserved number is out of order by now, so even a message that is due gets its place from the schedule. */
    bool scheduled = envelope->scheduled_ms > partition_now_ms(partition) || reserved;
    struct message message = {
        .sequence = sequence,
        .state = MESSAGE_NOWHERE,
        .body = arrival->body != 0 ? arrival->body : holds_keep_body(partition, &arrival->carried),
        .body_size = size_of(arrival),
        .large = arrival->carried.bulk_bytes > 0,
        .enqueued_sequence = arrival->enqueued_sequence != 0 ? arrival->enqueued_sequence : sequence,
        .enqueued_ms = partition_now_ms(partition),
        .time_to_live_ms = MIN(envelope->time_to_live_ms, lane_setting(lane, SETTING_TIME_TO_LIVE)),
        .due_ms = scheduled ? envelope->scheduled_ms : 0,
        .hops = arrival->hops,
        .session = envelope->session,
        .amendments = arrival->amendments,
        .trail = arrival->source != 0 ? trail_continue(partition, arrival->source, arrival->lineage)
                                      : trail_begin(partition),
    };
    message_adopt(partition, &message);
    if (arrival->moved)
        fate_forget_cause(partition, &message);
    message_enter(partition, &message, queue_of(0, SUBQUEUE_MAIN), scheduled ? MESSAGE_SCHEDULED : MESSAGE_AVAILABLE);
    return sequence;
}

enum status intake_one(struct partition *partition, const struct arrival *arrival, struct error *error)
{
    struct envelope envelope = envelope_of(arrival->carried.encoded, arrival->amendments);
    if (arrival->reserved_sequence != 0 && is_purged(partition, queue_of(0, SUBQUEUE_MAIN), arrival->reserved_sequence))
        return error_set(error, RB_BUSY, "the entity was purged after the message was given its number");
    if (check_room_for(partition, arrival, error) != RB_OK ||
        envelope_check(&envelope, &partition_lane(partition, 0)->policy.settings, error) != RB_OK ||
        holds_check(partition, &arrival->carried, error) != RB_OK)
        return error->code;
    admit(partition, arrival, &envelope);
    return RB_OK;
}

static void foresee_message(struct partition *partition, const struct lane *lane, struct bytes encoded,
                            struct bytes amendments)
{
    struct envelope envelope = envelope_of(encoded, amendments);
    if (lane_setting(lane, SETTING_DUPLICATE_DETECTION)) {
        struct digest digest = id_digest(partition, lane, &envelope);
        state_foresee(partition->state, key_with_digest(key_of(KIND_SEEN), &digest));
    }
    if (lane_setting(lane, SETTING_REQUIRES_SESSION)) {
        struct digest digest = partition_digest(partition, envelope.session);
        state_foresee(partition->state, session_key(0, &digest));
    }
}

struct transfer {
    uint64_t number, done_through;
    struct arrival arrival;
};

static struct transfer read_transfer(struct reader *reader)
{
    struct transfer transfer = {.arrival.source = reader_varint32(reader)};
    transfer.number = reader_varint(reader);
    transfer.done_through = reader_varint(reader);
    transfer.arrival.moved = reader_u8(reader) != 0;
    transfer.arrival.hops = reader_varint32(reader);
    transfer.arrival.enqueued_sequence = reader_varint(reader);
    transfer.arrival.reserved_sequence = reader_varint(reader);
    transfer.arrival.amendments = reader_sized(reader);
    transfer.arrival.lineage = reader_sized(reader);
    transfer.arrival.carried = carried_message_read(reader);
    return transfer;
}

bool intake_foresee(struct partition *partition, uint8_t operation, struct reader *reader)
{
    const struct lane *lane = partition_lane(partition, 0);
    if (!lane_setting(lane, SETTING_DUPLICATE_DETECTION) && !lane_setting(lane, SETTING_REQUIRES_SESSION))
        return false;
    if (operation == OPERATION_TRANSFER) {
        struct arrival arrival = read_transfer(reader).arrival;
        foresee_message(partition, lane, arrival.carried.encoded, arrival.amendments);
    } else if (operation == OPERATION_SEND) {
        reader_u8(reader);
        for (uint64_t count = reader_varint(reader); count > 0 && reader_has_more(reader); count--)
            foresee_message(partition, lane, carried_message_read(reader).encoded, (struct bytes){0});
    }
    return true;
}

enum status intake_send(struct partition *partition, struct reader *reader, struct error *error)
{
    bool tells_numbers = reader_u8(reader) != 0;
    uint64_t count = reader_varint(reader), bytes = 0;
    if (count > BATCH_MESSAGES_MAX)
        return malformed(error);
    struct sent {
        struct arrival arrival;
        struct envelope envelope;
        uint64_t sequence;
    } single, *batch = count > 1 ? state_allocate(partition->state, count * sizeof *batch) : &single;
    for (size_t i = 0; i < count; i++) {
        batch[i].arrival = (struct arrival){.carried = carried_message_read(reader)};
        batch[i].envelope = envelope_of(batch[i].arrival.carried.encoded, (struct bytes){0});
        bytes += size_of(&batch[i].arrival);
        if (envelope_check(&batch[i].envelope, &partition_lane(partition, 0)->policy.settings, error) != RB_OK ||
            holds_check(partition, &batch[i].arrival.carried, error) != RB_OK)
            return error->code;
    }
    if (!reader_finished(reader))
        return malformed(error);
    if (check_room(partition, bytes, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < count; i++)
        batch[i].sequence = admit(partition, &batch[i].arrival, &batch[i].envelope);
    if (tells_numbers) {
        struct buffer *result = state_scratch(partition->state);
        for (size_t i = 0; i < count; i++)
            buffer_put_varint(result, batch[i].sequence);
        step_answer(partition->step, buffer_bytes(result));
    }
    return RB_OK;
}

static void insert(struct partition *partition, struct lane *lane, struct bytes encoded)
{
    struct envelope envelope = envelope_of(encoded, (struct bytes){0});
    uint64_t topic_ms = lane_setting(partition_lane(partition, 0), SETTING_TIME_TO_LIVE);
    struct message message = {
        .sequence = lane_next_sequence(partition, lane),
        .state = MESSAGE_NOWHERE,
        .body = step_keep_body(partition->step, encoded),
        .body_size = encoded.size,
        .enqueued_ms = partition_now_ms(partition),
        .time_to_live_ms = MIN(MIN(envelope.time_to_live_ms, topic_ms), lane_setting(lane, SETTING_TIME_TO_LIVE)),
        .session = envelope.session,
        .trail = trail_begin(partition),
    };
    message.enqueued_sequence = message.sequence;
    message_adopt(partition, &message);
    message_enter(partition, &message, queue_of(lane->number, SUBQUEUE_MAIN), MESSAGE_AVAILABLE);
}

enum status intake_insert(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t number = reader_varint32(reader);
    struct lane *lane;
    uint64_t bytes = 0;
    if (number == 0)
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    for (struct reader messages = *reader; reader_has_more(&messages);) {
        struct bytes encoded = reader_sized(&messages);
        struct envelope envelope = envelope_of(encoded, (struct bytes){0});
        bytes += encoded.size;
        if (encoded.size == 0)
            return malformed(error);
        if (envelope_check(&envelope, &lane->policy.settings, error) != RB_OK)
            return error->code;
        if (envelope.scheduled_ms > partition_now_ms(partition))
            return error_set(error, RB_NOT_ALLOWED, "a subscription holds no scheduled messages: send it to the topic");
    }
    if (check_room(partition, bytes, error) != RB_OK)
        return error->code;
    while (reader_has_more(reader))
        insert(partition, lane, reader_sized(reader));
    return RB_OK;
}

enum status intake_replace(struct partition *partition, struct message *message, struct bytes encoded,
                           struct error *error)
{
    if (message->large)
        return error_set(error, RB_NOT_ALLOWED, "a large message, whose body is stored in pieces, cannot be changed");
    if (encoded.size > message->body_size &&
        check_room_sparing(partition, encoded.size, message->body_size, true, error) != RB_OK)
        return error->code;
    uint64_t body = step_keep_body(partition->step, encoded); /* first, as both may lie in this entry */
    body_release(partition->state, message->body);
    partition->counters.size_bytes += encoded.size - message->body_size;
    message->body = body;
    message->body_size = encoded.size;
    return RB_OK;
}

static void forget_refusals(struct partition *partition, uint32_t source, uint64_t through)
{
    for (struct key key;
         first_under(partition, key_under(KIND_INBOX_REFUSAL, source), &key, NULL) && key_number(&key) <= through;)
        state_delete(partition->state, key);
}

/* A repeat gets the first answer again, so that a message is never both delivered and dead-lettered. */
enum status intake_transfer(struct partition *partition, struct reader *reader, struct error *error)
{
    struct transfer transfer = read_transfer(reader);
    struct arrival arrival = transfer.arrival;
    uint32_t source = arrival.source;
    uint64_t number = transfer.number;
    if (reader->failed)
        return malformed(error);
    if (cut_has_closed_inbox(partition))
        return error_set(error, RB_BUSY, "a backup is making its cut");

    uint32_t entity = partition->configuration.group - partition->configuration.index;
    arrival.accepted =
        arrival.hops == 0 && source - entity < lane_setting(partition_lane(partition, 0), SETTING_PARTITIONS);
    forget_refusals(partition, source, transfer.done_through);
    struct key stream = key_under(KIND_INBOX_STREAM, source),
               refusal = key_numbered(KIND_INBOX_REFUSAL, source, number);
    uint64_t last = number_load(partition->state, stream);
    last = MAX(last, transfer.done_through); /* The source is ahead only after a recovery, of either side. */
    if (number <= last)
        return error_set(error, (enum status)number_load(partition->state, refusal), "it was refused before");
    if (number > last + 1)
        return error_set(error, RB_BUSY, "an earlier transfer has not arrived");
    enum status status = intake_one(partition, &arrival, error);
    step_add_cause(partition->step, (struct cause){source, KIND_OUTBOX_STREAM, number});
    if (status != RB_BUSY)
        number_save(partition->state, stream, number);
    if (status != RB_BUSY && status != RB_OK)
        number_save(partition->state, refusal, status);
    return status;
}

enum status intake_reserve(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t count = reader_varint(reader);
    if (count == 0 || count > BATCH_MESSAGES_MAX)
        return malformed(error);
    if (check_room(partition, 0, error) != RB_OK)
        return error->code;
    struct lane *lane = partition_lane(partition, 0);
    uint64_t first = lane_next_sequence(partition, lane);
    lane->last_sequence += count - 1;
    step_answer_number(partition->step, first);
    return RB_OK;
}

static bool find_scheduled(struct partition *partition, uint64_t sequence, struct message *message)
{
    return message_find(partition, queue_of(0, SUBQUEUE_MAIN), sequence, message) &&
           message->state == MESSAGE_SCHEDULED;
}

enum status intake_cancel(struct partition *partition, struct reader *reader, struct error *error)
{
    struct lane *lane;
    struct message message;
    if (lane_use(partition, 0, &lane, error) != RB_OK)
        return error->code;
    for (struct reader sequences = *reader; reader_has_more(&sequences);) {
        uint64_t sequence = reader_varint(&sequences);
        if (!find_scheduled(partition, sequence, &message))
            return error_set(error, RB_MESSAGE_NOT_FOUND, "no scheduled message has the sequence number %" PRIu64,
                             sequence);
    }
    while (reader_has_more(reader))
        if (find_scheduled(partition, reader_varint(reader), &message)) /* One may be listed twice. */
            message_discard(partition, &message);
    return RB_OK;
}

void intake_activate(struct partition *partition, struct message *message)
{
    CHECK(message->state == MESSAGE_SCHEDULED);
    if (is_purged(partition, message->queue, message->sequence)) {
        message_discard(partition, message);
        return;
    }
    message_leave(partition, message);
    message->sequence = lane_next_sequence(partition, partition_lane(partition, 0));
    message->enqueued_sequence = message->hops > 0 ? message->enqueued_sequence : message->sequence;
    message->enqueued_ms = partition_lane(partition, 0)->accessed_ms = partition_now_ms(partition);
    message->due_ms = 0;
    message_enter(partition, message, message->queue, MESSAGE_AVAILABLE);
}
