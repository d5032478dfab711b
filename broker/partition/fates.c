#include "broker/partition/fates.h"

#include <stdio.h>

#include "broker/model/amendments.h"
#include "broker/model/envelope.h"
#include "broker/partition/messages.h"
#include "broker/partition/outbox.h"
#include "storage/state/bodies.h"

static const char SESSIONLESS_REASON[] = "Session id is null.";
static const char SESSIONLESS_DESCRIPTION[] =
    "Session enabled entity doesn't allow a message whose session identifier is null.";

static void give_reason(struct partition *partition, struct message *message, const char *reason,
                        struct bytes description)
{
    message_amend_text(partition, message, bytes_of_text("DeadLetterReason"), bytes_of_text(reason));
    message_amend_text(partition, message, bytes_of_text("DeadLetterErrorDescription"), description);
}

static void enter_dead_letters(struct partition *partition, struct message *message, enum subqueue subqueue)
{
    message_enter(partition, message, queue_of(queue_subscription(message->queue), subqueue), MESSAGE_AVAILABLE);
}

/* The partition is chosen once, here, so that every attempt goes to the same one. */
static void send_off(struct partition *partition, struct message *message, const struct target *target,
                     enum transfer_kind kind)
{
    uint32_t index = 0;
    if (target->partitions > 1) {
        struct envelope envelope = envelope_of(body_read(partition->state, message->body), message->amendments);
        struct bytes key = envelope_key(&envelope, target->duplicate_detection);
        index =
            key.size > 0 ? key_partition(key, target->partitions) : (uint32_t)(message->sequence % target->partitions);
    }
    outbox_add(partition, message, target->entity + index, kind, 0);
}

void fate_dead_letter(struct partition *partition, struct message *message, const char *reason,
                      struct bytes description)
{
    struct lane *lane = queue_lane(partition, message->queue);
    const struct policy *policy = &lane->policy;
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
    send_off(partition, message, &policy->forward_dead_letters, TRANSFER_DEAD_LETTER);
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
        fate_refused(partition, message, TRANSFER_FORWARD, RB_NOT_FOUND);
    else
        send_off(partition, message, target, TRANSFER_FORWARD);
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

void fate_refused(struct partition *partition, struct message *message, enum transfer_kind kind, enum status refusal)
{
    struct lane *lane = queue_lane(partition, message->queue);
    bool lane_is_gone = !lane->exists || lane->policy.deleted;
    if (kind == TRANSFER_VIA) {
        /* It was never the subscription's own, so it does not go with it. */
        lane = lane_is_gone ? partition_lane(partition, 0) : lane;
        message->queue = queue_of(lane->number, SUBQUEUE_MAIN);
        message->enqueued_sequence = message->sequence = lane_next_sequence(partition, lane);
        explain_refusal(partition, message, refusal);
        enter_dead_letters(partition, message, SUBQUEUE_TRANSFER_DEAD_LETTER);
    } else if (lane_is_gone) {
        message_discard(partition, message);
    } else if (kind == TRANSFER_DEAD_LETTER) {
        enter_dead_letters(partition, message, SUBQUEUE_DEAD_LETTER); /* with the reason for which it died */
    } else {
        explain_refusal(partition, message, refusal);
        fate_dead_letter(partition, message, NULL, (struct bytes){0});
    }
}
