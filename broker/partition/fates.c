#include "broker/partition/fates.h"

#include <stdio.h>

#include "broker/model/amendments.h"
#include "broker/model/envelope.h"
#include "broker/partition/messages.h"
#include "broker/partition/outbox.h"
#include "proto/amqp/writer.h"
#include "storage/state/bodies.h"

static const char SESSIONLESS_REASON[] = "Session id is null.";
static const char SESSIONLESS_DESCRIPTION[] =
    "Session enabled entity doesn't allow a message whose session identifier is null.";

static const char REASON[] = "DeadLetterReason", DESCRIPTION[] = "DeadLetterErrorDescription";

static void give_reason(struct partition *partition, struct message *message, const char *reason,
                        struct bytes description)
{
    message_amend_text(partition, message, bytes_of_text(REASON), bytes_of_text(reason));
    message_amend_text(partition, message, bytes_of_text(DESCRIPTION), description);
}

struct bytes fate_reason(const struct message *message)
{
    struct reader reader = reader_of(message->amendments);
    for (struct bytes name, value; amendment_next(&reader, &name, &value);)
        if (bytes_equal_text(name, REASON))
            return amqp_decode(value).bytes;
    return (struct bytes){0};
}

bool fate_is_redriven(struct bytes amendments)
{
    return amendments_get_field(amendments, AMENDED_REDRIVEN).size > 0;
}

void fate_keep_cause_alone(struct partition *partition, struct message *message)
{
    struct buffer *kept = state_scratch(partition->state);
    struct reader reader = reader_of(message->amendments);
    for (struct bytes name, value; amendment_next(&reader, &name, &value);)
        if (bytes_equal_text(name, REASON) || bytes_equal_text(name, DESCRIPTION) ||
            amendment_field(name) == AMENDED_DEAD_LETTER_SOURCE || amendment_field(name) == AMENDED_REDRIVEN)
            amendment_put(kept, name, value);
    message_set_amendments(partition, message, state_copy(partition->state, buffer_bytes(kept)));
}

void fate_write_cause_removal(struct buffer *amendments)
{
    amendment_put(amendments, bytes_of_text(REASON), (struct bytes){0});
    amendment_put(amendments, bytes_of_text(DESCRIPTION), (struct bytes){0});
    amendment_put_field(amendments, AMENDED_DEAD_LETTER_SOURCE, (struct bytes){0});
}

void fate_forget_cause(struct partition *partition, struct message *message)
{
    struct buffer *removals = state_scratch(partition->state);
    fate_write_cause_removal(removals);
    message_amend(partition, message, state_copy(partition->state, buffer_bytes(removals)));
}

/* A sweep's id is its client's choice, and unique only within its lane. */
static struct bytes redrive_mark(struct partition *partition, const struct message *message, uint64_t sweep)
{
    uint8_t name[16];
    store_u32(name, partition->configuration.group - partition->configuration.index);
    store_u32(name + 4, queue_subscription(message->queue));
    store_u64(name + 8, sweep);
    struct buffer *mark = state_scratch(partition->state);
    amqp_put_binary(mark, bytes_of(name, sizeof name));
    return state_copy(partition->state, buffer_bytes(mark));
}

static void mark_redriven(struct partition *partition, struct message *message, uint64_t sweep)
{
    struct bytes mark = redrive_mark(partition, message, sweep);
    struct buffer *amendment = state_scratch(partition->state);
    amendment_put_field(amendment, AMENDED_REDRIVEN, mark);
    message_amend(partition, message, state_copy(partition->state, buffer_bytes(amendment)));
}

bool fate_was_moved_by(struct partition *partition, const struct message *message, uint64_t sweep)
{
    struct bytes mark = amendments_get_field(message->amendments, AMENDED_REDRIVEN);
    return mark.size > 0 && bytes_equal(mark, redrive_mark(partition, message, sweep));
}

void fate_unschedule(struct partition *partition, struct message *message)
{
    struct buffer *buffer = state_scratch(partition->state);
    amqp_put_timestamp(buffer, (int64_t)partition_now_ms(partition));
    struct bytes now = state_copy(partition->state, buffer_bytes(buffer));
    buffer = state_scratch(partition->state);
    amendment_put_field(buffer, AMENDED_SCHEDULED_TIME, now);
    message_amend(partition, message, state_copy(partition->state, buffer_bytes(buffer)));
}

static void enter_dead_letters(struct partition *partition, struct message *message, enum subqueue subqueue)
{
    message_enter(partition, message, queue_of(queue_subscription(message->queue), subqueue), MESSAGE_AVAILABLE);
}

/* The partition is chosen once, here, so that every attempt goes to the same one. */
static void send_off(struct partition *partition, struct message *message, const struct target *target,
                     struct outbox_item item)
{
    uint32_t index = 0;
    if (target->partitions > 1) {
        struct bytes encoded = body_read(partition->state, message->body);
        step_charge(partition->step, encoded.size / KIB);
        struct envelope envelope = envelope_of(encoded, message->amendments);
        struct bytes key = envelope_key(&envelope, target->duplicate_detection);
        index =
            key.size > 0 ? key_partition(key, target->partitions) : (uint32_t)(message->sequence % target->partitions);
    }
    item.target = target->entity + index;
    item.message = *message;
    outbox_add(partition, &item);
}

void fate_dead_letter(struct partition *partition, struct message *message, const char *reason,
                      struct bytes description)
{
    struct lane *lane = queue_lane(partition, message->queue);
    const struct policy *policy = &lane->policy;
    if (is_purged(partition, message->queue, message->sequence)) {
        message_discard(partition, message);
        return;
    }
    lane->totals.dead_lettered += queue_subqueue(message->queue) == SUBQUEUE_MAIN;
    message_leave(partition, message);
    if (reason != NULL)
        give_reason(partition, message, reason, description);
    if (policy->forward_dead_letters.entity == 0 || message->hops >= FORWARD_HOPS_MAX) {
        enter_dead_letters(partition, message, SUBQUEUE_DEAD_LETTER);
        return;
    }
    const uint8_t source[] = {AMENDMENT_FIELD_MARK, AMENDED_DEAD_LETTER_SOURCE};
    message_amend_text(partition, message, bytes_of(source, sizeof source), policy->path);
    send_off(partition, message, &policy->forward_dead_letters, (struct outbox_item){.kind = TRANSFER_DEAD_LETTER});
}

void fate_plan_dead_letter_sweep(struct partition *partition, uint32_t lane, uint64_t sequence)
{
    alarm_set(partition->step, 0, key_add_u64(key_add_u32(key_of(ALARM_DEAD_LETTERS), lane), sequence));
}

void fate_sweep_dead_letters(struct partition *partition, uint32_t lane, uint64_t sequence)
{
    const struct policy *policy = &partition_lane(partition, lane)->policy;
    if (policy->deleted || policy->forward_dead_letters.entity == 0)
        return;
    for (struct message message;
         message_next_available(partition, queue_of(lane, SUBQUEUE_DEAD_LETTER), NULL, sequence, &message);) {
        if (step_is_tired(partition->step)) {
            fate_plan_dead_letter_sweep(partition, lane, sequence);
            return;
        }
        sequence = message.sequence + 1;
        fate_dead_letter(partition, &message, NULL, (struct bytes){0});
    }
}

void fate_dead_letter_sessionless(struct partition *partition, struct message *message)
{
    fate_dead_letter(partition, message, SESSIONLESS_REASON, bytes_of_text(SESSIONLESS_DESCRIPTION));
}

void fate_expire(struct partition *partition, struct message *message)
{
    if (lane_setting(queue_lane(partition, message->queue), SETTING_DEAD_LETTER_EXPIRED))
        fate_dead_letter(partition, message, "TTLExpiredException",
                         bytes_of_text("The message expired and was dead lettered."));
    else
        message_discard(partition, message);
}

static void await_retry(struct partition *partition, struct message *message)
{
    uint64_t delay_ms =
        settings_retry_delay_ms(&queue_lane(partition, message->queue)->policy.settings, message->failed_deliveries);
    message->due_ms = delay_ms > 0 ? partition_now_ms(partition) + delay_ms : 0;
    message_set_state(partition, message, delay_ms > 0 ? MESSAGE_WAITING : MESSAGE_AVAILABLE);
}

void fate_return(struct partition *partition, struct message *message, bool failed)
{
    bool deferred = message->state == MESSAGE_FETCHED;
    failed &= queue_subqueue(message->queue) == SUBQUEUE_MAIN;
    message->failed_deliveries += failed;
    if (!deferred && message_has_expired(partition, message)) {
        fate_expire(partition, message);
    } else if (failed && message->failed_deliveries >=
                             lane_setting(queue_lane(partition, message->queue), SETTING_MAX_DELIVERY_COUNT)) {
        char description[96];
        snprintf(description, sizeof description, "Message could not be consumed after %" PRIu32 " delivery attempts.",
                 message->failed_deliveries);
        fate_dead_letter(partition, message, "MaxDeliveryCountExceeded", bytes_of_text(description));
    } else if (failed && !deferred) {
        await_retry(partition, message);
    } else {
        message_set_state(partition, message, deferred ? MESSAGE_DEFERRED : MESSAGE_AVAILABLE);
    }
}

void fate_forward(struct partition *partition, struct message *message)
{
    const struct target *target = &queue_lane(partition, message->queue)->policy.forward;
    message_leave(partition, message);
    if (message->hops >= FORWARD_HOPS_MAX)
        fate_dead_letter(partition, message, "MaxTransferHopCountExceeded",
                         bytes_of_text("The message was forwarded more often than the limit of 4 allows."));
    else if (target->entity == 0)
        fate_refused(partition, &(struct outbox_item){.kind = TRANSFER_FORWARD, .message = *message}, RB_NOT_FOUND);
    else
        send_off(partition, message, target, (struct outbox_item){.kind = TRANSFER_FORWARD});
}

void fate_requeue(struct partition *partition, struct message *message)
{
    struct lane *lane = queue_lane(partition, message->queue);
    struct bytes encoded = body_read(partition->state, message->body);
    uint64_t asked_ms = envelope_of(encoded, message->amendments).time_to_live_ms;
    uint64_t entity_ms = lane_setting(partition_lane(partition, 0), SETTING_TIME_TO_LIVE);
    step_charge(partition->step, encoded.size / KIB);
    if (message->state == MESSAGE_SCHEDULED)
        fate_unschedule(partition, message);
    message_leave(partition, message);
    fate_forget_cause(partition, message);
    mark_redriven(partition, message, 0);
    message->sequence = lane_next_sequence(partition, lane);
    message->enqueued_ms = partition_now_ms(partition);
    message->time_to_live_ms = MIN(MIN(asked_ms, entity_ms), lane_setting(lane, SETTING_TIME_TO_LIVE));
    message->due_ms = message->failed_deliveries = message->hops = 0;
    message_enter(partition, message, queue_of(lane->number, SUBQUEUE_MAIN), MESSAGE_AVAILABLE);
}

void fate_move(struct partition *partition, struct message *message, const struct target *target, uint64_t sweep)
{
    struct outbox_item item = {.kind = TRANSFER_MOVE,
                               .sweep = sweep,
                               .state = message->state == MESSAGE_WAITING ? MESSAGE_AVAILABLE : message->state};
    message_leave(partition, message);
    mark_redriven(partition, message, sweep);
    send_off(partition, message, target, item);
}

static void explain_refusal(struct partition *partition, struct message *message, enum status refusal)
{
    static const struct {
        enum status refusal;
        const char *reason, *description;
    } explanations[] = {
        {RB_NOT_FOUND, "MessagingEntityNotFound", "The entity that the message was to go to does not exist."},
        {RB_DISABLED, "MessagingEntityDisabled", "The entity that the message was to go to is disabled."},
        {RB_QUOTA, "MaxEntitySizeExceeded", "The entity that the message was to go to is full."},
        {RB_TOO_LARGE, "MessageSizeExceeded", "The message is too large for the entity that it was to go to."},
        {RB_NOT_ALLOWED, SESSIONLESS_REASON, SESSIONLESS_DESCRIPTION},
        {RB_OK, "TransferFailed", "The entity that the message was to go to refused it."},
    };
    size_t i = 0;
    while (explanations[i].refusal != refusal && explanations[i].refusal != RB_OK)
        i++;
    give_reason(partition, message, explanations[i].reason, bytes_of_text(explanations[i].description));
}

void fate_refused(struct partition *partition, struct outbox_item *item, enum status refusal)
{
    struct message *message = &item->message;
    enum transfer_kind kind = item->kind;
    struct lane *lane = queue_lane(partition, message->queue);
    bool lane_is_gone = !lane->exists || lane->policy.deleted;
    if (is_purged(partition, message->queue, message->sequence)) /* It was away then. */
        message->sequence = lane_next_sequence(partition, lane);
    if (kind == TRANSFER_VIA) {
        /* It was never the subscription's own, so it does not go with it. */
        lane = lane_is_gone ? partition_lane(partition, 0) : lane;
        message->queue = queue_of(lane->number, SUBQUEUE_MAIN);
        message->enqueued_sequence = message->sequence = lane_next_sequence(partition, lane);
        explain_refusal(partition, message, refusal);
        enter_dead_letters(partition, message, SUBQUEUE_TRANSFER_DEAD_LETTER);
    } else if (lane_is_gone) {
        message_discard(partition, message);
    } else if (kind == TRANSFER_MOVE) {
        message_enter(partition, message, message->queue, item->state);
    } else if (kind == TRANSFER_DEAD_LETTER) {
        enter_dead_letters(partition, message, SUBQUEUE_DEAD_LETTER); /* with the reason for which it died */
    } else {
        explain_refusal(partition, message, refusal);
        fate_dead_letter(partition, message, NULL, (struct bytes){0});
    }
}
