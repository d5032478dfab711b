#include "broker/partition/adoption.h"

#include <xxhash.h>

#include "broker/model/derived_id.h"
#include "broker/model/envelope.h"
#include "broker/partition/holds.h"
#include "broker/partition/messages.h"
#include "broker/partition/sessions.h"
#include "broker/partition/trail.h"
#include "proto/amqp/message.h"
#include "storage/state/bodies.h"

#define MEMORY_MS (UINT64_C(30) * 24 * 60 * 60 * 1000)

/* Stubs are counts, which are kept and forgotten as the history of duplicate detection is. */
enum stub { STUB_RECEIPT, STUB_CLAIM, STUB_REDEEMED, STUB_STATE };

/* No message id that is remembered is empty, so the first byte keeps the two apart. */
static struct digest stub_of(struct partition *partition, enum stub stub, uint64_t source, uint32_t lane,
                             struct bytes name, uint64_t first, uint64_t second)
{
    uint64_t migration = stub != STUB_RECEIPT ? number_load(partition->state, key_of(KIND_MIGRATIONS)) : 0;
    const uint64_t numbers[] = {0, stub, source, migration, lane, first, second};
    struct buffer *identity = state_scratch(partition->state);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_put_varint(identity, numbers[i]);
    buffer_put(identity, name);
    return partition_digest(partition, buffer_bytes(identity));
}

/* Like a message id's record, it starts with the time of its alarm. That is 0 if there is none. */
static uint64_t load_count(struct partition *partition, struct digest stub, uint64_t *until_ms)
{
    struct reader value = {0};
    state_get_alone(partition->state, key_with_digest(key_of(KIND_SEEN), &stub), &value.rest);
    *until_ms = reader_varint(&value);
    return reader_varint(&value);
}

static uint64_t count_of(struct partition *partition, struct digest stub)
{
    return load_count(partition, stub, &(uint64_t){0});
}

static void count_up(struct partition *partition, struct digest stub)
{
    uint64_t until_ms, count = load_count(partition, stub, &until_ms);
    if (count == 0) {
        until_ms = partition_now_ms(partition) + MEMORY_MS;
        alarm_set_far(partition->step, until_ms, key_with_digest(key_of(ALARM_SEEN), &stub));
    }
    struct buffer *value = state_scratch(partition->state);
    buffer_put_varint(value, until_ms);
    buffer_put_varint(value, count + 1);
    state_put(partition->state, key_with_digest(key_of(KIND_SEEN), &stub), buffer_bytes(value));
}

struct adoptee {
    uint64_t source;
    struct outgoing_message facts; /* as the other broker gave them */
    struct carried_message carried;
    struct envelope envelope;
};

static struct adoptee read_adoptee(struct reader *reader, uint64_t source)
{
    struct adoptee adoptee = {.source = source, .facts = message_facts_read(reader, (struct bytes){0})};
    adoptee.carried = carried_message_read(reader);
    adoptee.envelope = envelope_of(adoptee.carried.encoded, (struct bytes){0});
    return adoptee;
}

static struct digest receipt_of(struct partition *partition, uint32_t lane, const struct adoptee *adoptee)
{
    return stub_of(partition, STUB_RECEIPT, adoptee->source, lane, adoptee->envelope.message_id,
                   adoptee->facts.sequence, adoptee->facts.enqueued_ms);
}

static uint64_t hash_on(uint64_t hash, struct bytes more)
{
    return XXH3_64bits_withSeed(more.data, more.size, hash);
}

/* Those that the sender set, and activation leaves alone. */
static uint64_t hash_properties(uint64_t hash, const struct amqp_message *message)
{
    for (uint32_t field = PROPERTY_MESSAGE_ID + 1; field < PROPERTY_FIELD_COUNT; field++)
        if (field != PROPERTY_ABSOLUTE_EXPIRY_TIME && field != PROPERTY_CREATION_TIME)
            hash = hash_on(hash, amqp_list_get(message->properties, field).encoded);
    return hash_on(hash, message->application_properties.encoded);
}

static struct digest claim_of(struct partition *partition, enum stub stub, uint32_t lane, const struct adoptee *adoptee)
{
    struct amqp_message message = {0};
    amqp_message_parse(adoptee->carried.encoded, &message, &(struct error){0});
    struct bytes id = adoptee->envelope.message_id;
    uint64_t content = hash_on(0, message.body);
    /* A large message's body is not at hand, so only its id tells it from another. */
    if (is_derived_id(id) && adoptee->carried.bulk_bytes == 0) {
        id = (struct bytes){0};
        content = hash_properties(content, &message);
    }
    return stub_of(partition, stub, adoptee->source, lane, id, adoptee->envelope.scheduled_ms, content);
}

/* Whether it is here already. If not, it will be taken to be from now on. */
static bool is_repeat(struct partition *partition, uint32_t lane, const struct adoptee *adoptee)
{
    struct digest receipt = receipt_of(partition, lane, adoptee);
    if (count_of(partition, receipt) > 0)
        return true;
    count_up(partition, receipt);
    if (adoptee->envelope.scheduled_ms == 0)
        return false;
    struct digest claim = claim_of(partition, STUB_CLAIM, 0, adoptee);
    if (adoptee->facts.state == VISIBLE_SCHEDULED) {
        count_up(partition, claim);
        return false;
    }
    struct digest redeemed = claim_of(partition, STUB_REDEEMED, lane, adoptee);
    if (count_of(partition, redeemed) >= count_of(partition, claim))
        return false;
    count_up(partition, redeemed);
    return true;
}

static void adopt(struct partition *partition, uint32_t queue, const struct adoptee *adoptee)
{
    static const enum message_state states[] = {[VISIBLE_ACTIVE] = MESSAGE_AVAILABLE,
                                                [VISIBLE_DEFERRED] = MESSAGE_DEFERRED,
                                                [VISIBLE_SCHEDULED] = MESSAGE_SCHEDULED};
    const struct outgoing_message *facts = &adoptee->facts;
    struct lane *lane = queue_lane(partition, queue);
    struct message message = {
        .sequence = lane_next_sequence(partition, lane),
        .state = MESSAGE_NOWHERE,
        .body = holds_keep_body(partition, &adoptee->carried),
        .body_size = adoptee->carried.encoded.size + adoptee->carried.bulk_bytes,
        .large = adoptee->carried.bulk_bytes > 0,
        .enqueued_sequence = facts->sequence,
        .enqueued_ms = MIN(facts->enqueued_ms, partition_now_ms(partition)),
        .time_to_live_ms = MIN(facts->time_to_live_ms, lane_setting(lane, SETTING_TIME_TO_LIVE)),
        .due_ms = facts->state == VISIBLE_SCHEDULED ? adoptee->envelope.scheduled_ms : 0,
        .failed_deliveries = facts->failed_deliveries,
        .session = adoptee->envelope.session,
        .amendments = facts->amendments,
        .trail = trail_begin(partition),
    };
    message_adopt(partition, &message);
    message_enter(partition, &message, queue, states[facts->state]);
}

static enum status check_adoptee(struct partition *partition, uint32_t queue, const struct adoptee *adoptee,
                                 struct error *error)
{
    bool is_main = queue_subqueue(queue) == SUBQUEUE_MAIN, is_own = queue == queue_of(0, SUBQUEUE_MAIN);
    bool in_topic = partition->configuration.kind == ENTITY_TOPIC && queue_subscription(queue) == 0;
    if (adoptee->facts.state > VISIBLE_SCHEDULED || adoptee->carried.encoded.size == 0)
        return malformed(error);
    if (adoptee->facts.state == VISIBLE_SCHEDULED ? !is_own : in_topic)
        return error_set(error, RB_NOT_ALLOWED,
                         "only a queue or topic holds scheduled messages, and a topic no others");
    if (is_main && envelope_check(&adoptee->envelope, &queue_lane(partition, queue)->policy.settings, error) != RB_OK)
        return error->code;
    return holds_check(partition, &adoptee->carried, error);
}

static enum status answer_count(struct partition *partition, uint64_t count)
{
    step_answer_number(partition->step, count);
    return RB_OK;
}

enum status adoption_take_messages(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader), number = queue_subscription(queue);
    uint64_t source = reader_varint(reader), bytes = partition->counters.size_bytes, repeats = 0;
    struct lane *lane;
    if (queue_subqueue(queue) > SUBQUEUE_TRANSFER_DEAD_LETTER)
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    for (struct reader all = *reader; reader_has_more(&all);) {
        struct adoptee adoptee = read_adoptee(&all, source);
        if (check_adoptee(partition, queue, &adoptee, error) != RB_OK)
            return error->code;
        struct digest receipt = receipt_of(partition, number, &adoptee);
        state_foresee(partition->state, key_with_digest(key_of(KIND_SEEN), &receipt));
        bytes += adoptee.carried.encoded.size + adoptee.carried.bulk_bytes;
    }
    uint64_t limit_mb = lane_setting(partition_lane(partition, 0), SETTING_MAX_SIZE_MB);
    if (bytes > limit_mb * MIB)
        return error_set(error, RB_QUOTA, "the entity here is full: raise its --max-size-mb above %" PRIu64, limit_mb);
    while (reader_has_more(reader)) {
        struct adoptee adoptee = read_adoptee(reader, source);
        if (is_repeat(partition, number, &adoptee))
            repeats++;
        else
            adopt(partition, queue, &adoptee);
    }
    return answer_count(partition, repeats);
}

enum status adoption_take_state(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t queue = reader_varint32(reader), number = queue_subscription(queue);
    uint64_t source = reader_varint(reader);
    struct bytes name = reader_sized(reader), state = reader_take_rest(reader);
    struct lane *lane;
    if (name.size == 0 || state.size == 0)
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    if (!lane_setting(lane, SETTING_REQUIRES_SESSION))
        return error_set(error, RB_NOT_ALLOWED, "the entity here has no sessions");
    struct digest receipt =
        stub_of(partition, STUB_STATE, source, number, name, state.size, XXH3_64bits(state.data, state.size));
    if (count_of(partition, receipt) > 0)
        return answer_count(partition, 0);
    struct session *session = partition_session(partition, number, name);
    if (session->state_body != 0 && !bytes_equal(body_read(partition->state, session->state_body), state))
        return answer_count(partition, 1);
    if (session_replace_state(partition, session, &state, error) != RB_OK)
        return error->code;
    count_up(partition, receipt);
    return answer_count(partition, 0);
}

enum status adoption_conclude(struct partition *partition, struct reader *reader, struct error *error)
{
    if (!reader_finished(reader))
        return malformed(error);
    number_save(partition->state, key_of(KIND_MIGRATIONS), number_load(partition->state, key_of(KIND_MIGRATIONS)) + 1);
    return RB_OK;
}
