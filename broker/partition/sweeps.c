/*     KIND_SWEEP | lane | id: 8   ->   sweep | cursor | the last sequence number to look at | next turn, in
 * microseconds */
#include "broker/partition/sweeps.h"

#include "broker/model/sweep.h"
#include "broker/partition/fates.h"
#include "broker/partition/messages.h"
#include "broker/partition/purge.h"
#include "broker/partition/search.h"

enum {
    /* So little is beyond recall when it is cancelled, or its target is down. */
    IN_FLIGHT_MAX = 1024,
    /* With a rate, it makes up for a late tick, but not for an election. */
    CATCH_UP_US = 100 * 1000,
    TURN_MS_MIN = 20,
};

struct part {
    uint32_t lane;
    struct sweep sweep;
    uint64_t cursor, last;
    uint64_t turn_us;
};

static bool seek_part(struct partition *partition, uint32_t lane, uint64_t id, struct part *part)
{
    struct key key = key_numbered(KIND_SWEEP, lane, id);
    struct reader reader = {0};
    if (!state_seek(partition->state, &key, key_under(KIND_SWEEP, lane), &reader.rest))
        return false;
    *part = (struct part){.lane = lane, .sweep = sweep_read(&reader)};
    part->cursor = reader_varint(&reader);
    part->last = reader_varint(&reader);
    part->turn_us = reader_varint(&reader);
    return true;
}

static bool find_part(struct partition *partition, uint32_t lane, uint64_t id, struct part *part)
{
    return seek_part(partition, lane, id, part) && part->sweep.order.id == id;
}

static void save_part(struct partition *partition, const struct part *part)
{
    struct buffer *value = state_scratch(partition->state);
    sweep_write(value, &part->sweep);
    buffer_put_varint(value, part->cursor);
    buffer_put_varint(value, part->last);
    buffer_put_varint(value, part->turn_us);
    state_put(partition->state, key_numbered(KIND_SWEEP, part->lane, part->sweep.order.id), buffer_bytes(value));
}

/* Returns how many there are. */
static size_t list_parts(struct partition *partition, uint32_t lane, struct part parts[SWEEPS_KEPT])
{
    size_t count = 0;
    for (uint64_t id = 1; id != 0 && count < SWEEPS_KEPT && seek_part(partition, lane, id, &parts[count]);)
        id = parts[count++].sweep.order.id + 1;
    return count;
}

static void end_part(struct partition *partition, struct part *part, enum sweep_stage stage)
{
    if (part->sweep.progress.stage != SWEEP_RUNNING)
        return;
    part->sweep.progress.stage = stage;
    part->sweep.progress.ended_ms = partition_now_ms(partition);
}

static void go_on_at(struct partition *partition, const struct part *part, uint64_t due_ms)
{
    alarm_set(partition->step, due_ms,
              key_add_u64(key_add_u32(key_of(ALARM_SWEEPING), part->lane), part->sweep.order.id));
}

/* A transfer dead letter was meant for another entity than the one that holds it. */
static bool fits_own_queue(struct partition *partition, const struct message *message)
{
    return queue_subqueue(message->queue) != SUBQUEUE_TRANSFER_DEAD_LETTER &&
           (message->session.size > 0 ||
            !lane_setting(queue_lane(partition, message->queue), SETTING_REQUIRES_SESSION));
}

static void treat(struct partition *partition, struct sweep *sweep, struct message *message)
{
    const struct sweep_order *order = &sweep->order;
    if (order->action == SWEEP_PURGE) {
        purge_message(partition, message);
        sweep->progress.count++;
    } else if (message_is_locked(message) || (order->target == 0 && !fits_own_queue(partition, message))) {
        sweep->progress.skipped++;
    } else if (order->target == 0) {
        fate_requeue(partition, message);
        sweep->progress.count++;
    } else {
        fate_move(partition, message,
                  &(struct target){order->target, order->target_partitions, order->target_detects_duplicates},
                  order->id);
        sweep->progress.in_flight++;
    }
}

/* Each partition has an equal share of the rate. */
static uint64_t interval_us(struct partition *partition, const struct sweep_order *order)
{
    uint64_t span_us = 1000 * 1000 * lane_setting(partition_lane(partition, 0), SETTING_PARTITIONS);
    return order->rate == 0 ? 0 : (span_us - 1) / order->rate + 1;
}

static void run(struct partition *partition, struct part *part)
{
    struct sweep_progress *progress = &part->sweep.progress;
    struct search search = {partition_lane(partition, part->lane), part->sweep.order.selection, progress->examined};
    uint64_t now_ms = partition_now_ms(partition), now_us = 1000 * now_ms;
    search.selection.first = part->cursor;
    search.selection.last = part->last;
    part->turn_us = MAX(part->turn_us, now_us - MIN(now_us, (uint64_t)CATCH_UP_US));
    for (struct message message; search_next(partition, &search, &message);) {
        /* A sweep begins on one partition after another, so what it has moved can reach a later one first. */
        if (fate_was_moved_by(partition, &message, part->sweep.order.id))
            continue;
        if (part->turn_us > now_us || progress->in_flight == IN_FLIGHT_MAX) {
            search.selection.first = message.sequence;
            search.examined--;
            break;
        }
        treat(partition, &part->sweep, &message);
        part->turn_us += interval_us(partition, &part->sweep.order);
    }
    part->cursor = search.selection.first;
    progress->examined = search.examined;

    /* On whole turns, so that two reasons to go on make one alarm. Otherwise a transfer's end calls it. */
    uint64_t turn_ms = (part->turn_us / 1000 / TURN_MS_MIN + 1) * TURN_MS_MIN;
    if (part->cursor == 0 && progress->in_flight == 0)
        end_part(partition, part, SWEEP_DONE);
    else if (part->cursor != 0 && progress->in_flight < IN_FLIGHT_MAX)
        go_on_at(partition, part, part->turn_us > now_us ? turn_ms : now_ms);
}

static enum status answer(struct partition *partition, uint32_t lane)
{
    struct part parts[SWEEPS_KEPT];
    size_t count = list_parts(partition, lane, parts);
    struct buffer *result = state_scratch(partition->state);
    for (size_t i = 0; i < count; i++)
        sweep_write(result, &parts[i].sweep);
    step_answer(partition->step, buffer_bytes(result));
    return RB_OK;
}

static enum status make_room(struct partition *partition, uint32_t lane, struct error *error)
{
    struct part parts[SWEEPS_KEPT];
    const struct sweep *oldest = NULL;
    if (list_parts(partition, lane, parts) < SWEEPS_KEPT)
        return RB_OK;
    for (const struct part *part = parts; part < parts + SWEEPS_KEPT; part++)
        if (part->sweep.progress.stage != SWEEP_RUNNING &&
            (oldest == NULL || part->sweep.progress.started_ms < oldest->progress.started_ms))
            oldest = &part->sweep;
    if (oldest == NULL)
        return error_set(error, RB_QUOTA, "%d sweeps are running: wait for one, or cancel it", SWEEPS_KEPT);
    state_delete(partition->state, key_numbered(KIND_SWEEP, lane, oldest->order.id));
    return RB_OK;
}

enum status sweeps_start(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t lane = reader_varint32(reader);
    struct sweep_order order = sweep_order_read(reader);
    struct search search;
    struct part part;
    if (!reader_finished(reader))
        return malformed(error);
    if (search_begin(partition, lane, order.selection, &search, error) != RB_OK)
        return error->code;
    if (find_part(partition, lane, order.id, &part))
        return answer(partition, lane);
    if (make_room(partition, lane, error) != RB_OK)
        return error->code;

    uint64_t now_ms = partition_now_ms(partition);
    order.selection = search.selection;
    part = (struct part){
        .lane = lane,
        .sweep = {order, {.stage = SWEEP_RUNNING, .started_ms = now_ms, .total = search_extent(&search)}},
        .cursor = order.selection.first,
        .last = MIN(order.selection.last, lane_last_sequence(partition, search.lane)),
        .turn_us = 1000 * now_ms + (order.rate > 0 ? 1000 * 1000 * partition->configuration.index / order.rate : 0)};
    if (order.action == SWEEP_PURGE && order.rate == 0 && order.selection.states == EVERY_STATE &&
        selection_is_by_state(&order.selection)) {
        part.sweep.progress.examined = part.sweep.progress.count = purge_lane(partition, search.lane);
        end_part(partition, &part, SWEEP_DONE);
    } else {
        run(partition, &part);
    }
    save_part(partition, &part);
    return answer(partition, lane);
}

enum status sweeps_review(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t number = reader_varint32(reader);
    uint64_t cancelled = reader_u64(reader);
    struct lane *lane;
    struct part part;
    if (!reader_finished(reader))
        return malformed(error);
    if (lane_use(partition, number, &lane, error) != RB_OK)
        return error->code;
    if (find_part(partition, number, cancelled, &part)) {
        end_part(partition, &part, SWEEP_CANCELLED);
        save_part(partition, &part);
    }
    return answer(partition, number);
}

/* An alarm may outlive its sweep. */
void sweeps_ring(struct partition *partition, struct reader *subject)
{
    uint32_t lane = reader_u32(subject);
    struct part part;
    if (!find_part(partition, lane, reader_u64(subject), &part) || part.sweep.progress.stage != SWEEP_RUNNING)
        return;
    run(partition, &part);
    save_part(partition, &part);
}

void sweeps_note_transfer(struct partition *partition, const struct outbox_item *item, enum status refusal)
{
    struct part part;
    struct sweep_progress *progress = &part.sweep.progress;
    if (!find_part(partition, queue_subscription(item->message.queue), item->sweep, &part) || progress->in_flight == 0)
        return;
    progress->in_flight--;
    ++*(refusal == RB_OK ? &progress->count : &progress->refused);
    progress->refusal = refusal != RB_OK ? refusal : progress->refusal;
    /* These two concern the one message. After any other, the rest would be refused too. */
    if (refusal != RB_OK && refusal != RB_TOO_LARGE && refusal != RB_NOT_ALLOWED)
        end_part(partition, &part, SWEEP_FAILED);
    else if (part.cursor == 0 && progress->in_flight == 0)
        end_part(partition, &part, SWEEP_DONE);
    else if (part.cursor != 0 && progress->in_flight == IN_FLIGHT_MAX / 2)
        go_on_at(partition, &part, partition_now_ms(partition));
    save_part(partition, &part);
}

void sweeps_forget(struct partition *partition, uint32_t lane)
{
    for (struct key key; first_under(partition, key_under(KIND_SWEEP, lane), &key, NULL);)
        state_delete(partition->state, key);
}
