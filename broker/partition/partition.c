/* Which part of the machine each request and alarm goes to, and what happens when a command ends. */
#include "broker/partition/partition.h"

#include "broker/partition/adoption.h"
#include "broker/partition/browse.h"
#include "broker/partition/cut.h"
#include "broker/partition/description.h"
#include "broker/partition/fates.h"
#include "broker/partition/forfeit.h"
#include "broker/partition/holders.h"
#include "broker/partition/holds.h"
#include "broker/partition/homecoming.h"
#include "broker/partition/intake.h"
#include "broker/partition/locks.h"
#include "broker/partition/mending.h"
#include "broker/partition/messages.h"
#include "broker/partition/outbox.h"
#include "broker/partition/purge.h"
#include "broker/partition/receivers.h"
#include "broker/partition/revival.h"
#include "broker/partition/routing.h"
#include "broker/partition/search.h"
#include "broker/partition/sessions.h"
#include "broker/partition/staging.h"
#include "broker/partition/sweeps.h"
#include "broker/partition/tail.h"
#include "broker/partition/trail.h"

/* A topic's messages, and those of a queue that forwards, need no receiver to move on. */
static bool dispatch_queue(struct partition *partition, struct lane *lane, enum subqueue subqueue)
{
    if (partition_is_dormant(partition))
        return false;
    uint32_t queue = queue_of(lane->number, subqueue);
    bool routes = partition->configuration.kind == ENTITY_TOPIC && queue == queue_of(0, SUBQUEUE_MAIN);
    bool forwards = subqueue == SUBQUEUE_MAIN && settings_text(&lane->policy.settings, SETTING_FORWARD_TO).size > 0;
    if (!routes && !forwards)
        return receivers_serve_queue(partition, queue);
    if (forwards && (lane->policy.deleted || lane_setting(lane, SETTING_STATUS) & STATUS_RECEIVE_DISABLED))
        return true;
    for (struct message message; message_next_available(partition, queue, NULL, 0, &message);) {
        if (step_is_tired(partition->step))
            return false;
        if (routes)
            routing_route(partition, &message);
        else if (message_has_expired(partition, &message))
            fate_expire(partition, &message);
        else
            fate_forward(partition, &message);
    }
    return true;
}

/* A lane or session stays marked while it is served, so that what it does to itself does not bring it round again. */
static void dispatch_lane(struct partition *partition, struct lane *lane)
{
    for (enum subqueue subqueue = SUBQUEUE_MAIN; subqueue <= SUBQUEUE_TRANSFER_DEAD_LETTER; subqueue++)
        if ((lane->stirred & 1U << subqueue) && !dispatch_queue(partition, lane, subqueue))
            alarm_set(partition->step, 0, key_add_u32(key_of(ALARM_DISPATCH), queue_of(lane->number, subqueue)));
    lane->stirred = 0;
}

/* Comes at the end of a command, so that a grant rides in the same entry as the send that made it possible. */
static void dispatch(struct partition *partition)
{
    for (;;) {
        struct lane *lane = STAILQ_FIRST(&partition->stirred_lanes);
        struct session *session = STAILQ_FIRST(&partition->stirred_sessions);
        if (lane != NULL) {
            STAILQ_REMOVE_HEAD(&partition->stirred_lanes, stirred_link);
            dispatch_lane(partition, lane);
        } else if (session != NULL) {
            STAILQ_REMOVE_HEAD(&partition->stirred_sessions, stirred_link);
            if (partition_is_dormant(partition) || !receivers_serve_session(partition, session))
                alarm_set(partition->step, 0, session_alarm(ALARM_SESSION_DISPATCH, session));
            session->stirred = false;
        } else {
            return;
        }
    }
}

static void begin(struct step *step)
{
    step->scratch = state_allocate(step->state, sizeof(struct partition));
    partition_load(step->scratch, step);
}

static void end(struct step *step)
{
    dispatch(step->scratch);
    partition_save(step->scratch);
}

static enum status inspect(struct partition *partition, struct reader *reader, struct error *error)
{
    uint32_t number = reader_varint32(reader);
    if (!reader_finished(reader))
        return malformed(error);
    dispatch(partition);
    struct entity_counts counts = lane_counts(partition, partition_lane(partition, number));
    struct buffer *result = state_scratch(partition->state);
    buffer_put_varint(result, partition->configuration.version);
    entity_counts_write(result, &counts);
    step_answer(partition->step, buffer_bytes(result));
    return RB_OK;
}

static enum status check_seal(struct partition *partition, struct reader *reader, struct error *error)
{
    const struct lane *lane = partition_lane(partition, reader_varint32(reader));
    if (partition->configuration.version < reader_varint(reader) || !lane->policy.sealed)
        return error_set(error, RB_CONFLICT, "the entity or subscription is in use");
    return RB_OK;
}

static enum status commit(struct partition *partition, struct reader *reader, struct error *error);

static enum status run_operation(struct partition *partition, uint8_t number, struct reader *reader,
                                 struct error *error)
{
    static const struct {
        enum status (*run)(struct partition *partition, struct reader *reader, struct error *error);
        bool transactional; /* It makes no output, which could not be undone. */
    } operations[OPERATION_END] = {
        [OPERATION_SEND] = {intake_send, false},
        [OPERATION_TRANSFER] = {intake_transfer, false},
        [OPERATION_RESERVE] = {intake_reserve, false},
        [OPERATION_CANCEL] = {intake_cancel, true},
        [OPERATION_SETTLE] = {locks_settle, true},
        [OPERATION_RENEW] = {locks_renew, false},
        [OPERATION_EXPIRE] = {forfeit_locks, false},
        [OPERATION_PEEK] = {browse_peek, false},
        [OPERATION_FETCH] = {browse_fetch_deferred, false},
        [OPERATION_DELETE] = {browse_delete, false},
        [OPERATION_OPEN] = {receivers_open, false},
        [OPERATION_CREDIT] = {receivers_credit, false},
        [OPERATION_DRAIN] = {receivers_drain, false},
        [OPERATION_CLOSE] = {receivers_close, false},
        [OPERATION_RENEW_SESSION] = {sessions_renew, false},
        [OPERATION_GET_STATE] = {sessions_get_state, false},
        [OPERATION_SET_STATE] = {sessions_set_state, true},
        [OPERATION_LIST_SESSIONS] = {sessions_list, false},
        [OPERATION_STAGE] = {staging_stage, false},
        [OPERATION_SEND_STAGED] = {staging_send, true},
        [OPERATION_COMMIT] = {commit, false},
        [OPERATION_UNDELIVERED] = {outbox_tell_undelivered, false},
        [OPERATION_APPEND] = {holds_append, false},
        [OPERATION_READ] = {holds_read, false},
        [OPERATION_LET_GO] = {holds_let_go, false},
        [OPERATION_CLOSE_INBOX] = {cut_close_inbox, false},
        [OPERATION_CUT] = {cut_mark, false},
        [OPERATION_OPEN_INBOX] = {cut_open_inbox, false},
        [OPERATION_LOAD] = {revival_load, false},
        [OPERATION_REVIVE] = {revival_revive, false},
        [OPERATION_FORKS] = {trail_tell_forks, false},
        [OPERATION_RECOVER] = {homecoming_take, false},
        [OPERATION_UPDATE] = {locks_update, false},
        [OPERATION_SETTLE_LAST] = {holders_settle_last, false},
        [OPERATION_BROWSE] = {search_browse, false},
        [OPERATION_TALLY] = {search_tally, false},
        [OPERATION_TAIL] = {tail_read, false},
        [OPERATION_MEND] = {mending_mend, false},
        [OPERATION_INSERT] = {intake_insert, false},
        [OPERATION_START_SWEEP] = {sweeps_start, false},
        [OPERATION_REVIEW_SWEEPS] = {sweeps_review, false},
        [OPERATION_HELD_SESSIONS] = {holders_list_sessions, false},
        [OPERATION_BREAK_SESSION] = {holders_break_session, false},
        [OPERATION_ADOPT] = {adoption_take_messages, false},
        [OPERATION_ADOPT_STATE] = {adoption_take_state, false},
        [OPERATION_CONCLUDE] = {adoption_conclude, false},
        [OPERATION_INSPECT] = {inspect, false},
        [OPERATION_CHECK_SEAL] = {check_seal, false},
    };
    if (number >= OPERATION_END || operations[number].run == NULL ||
        (partition->transaction != 0 && !operations[number].transactional))
        return error_set(error, RB_UNSUPPORTED, "operation %d is not known", number);
    return operations[number].run(partition, reader, error);
}

/* Runs the steps like any others, and takes them all back if one fails. */
static enum status commit(struct partition *partition, struct reader *reader, struct error *error)
{
    struct step *step = partition->step;
    end(step);
    struct state_mark mark = state_mark(step->state);
    enum status status = (partition->transaction = reader_varint(reader)) != 0 ? RB_OK : malformed(error);
    while (status == RB_OK && reader_has_more(reader)) {
        struct reader operation = reader_of(reader_sized(reader));
        status = run_operation(partition, reader_u8(&operation), &operation, error);
    }
    partition->transaction = 0;
    partition->input = (struct bytes){0};
    if (status != RB_OK) {
        state_undo(step->state, mark);
        partition_load(partition, step);
    }
    staging_clear(partition, step->origin->id);
    return status;
}

static enum status request(struct step *step, uint8_t operation, struct reader *reader, struct error *error)
{
    struct partition *partition = step->scratch;
    if (partition_is_dormant(partition) && operation != OPERATION_LOAD && operation != OPERATION_REVIVE &&
        operation != OPERATION_INSPECT)
        return error_set(error, RB_BUSY, "the entity is still being created or restored");
    /* What a gateway sent to a topic must be in the subscriptions when it looks there next. */
    if (partition->configuration.kind == ENTITY_TOPIC && operation != OPERATION_SEND &&
        operation != OPERATION_TRANSFER && partition_lane(partition, 0)->stirred != 0)
        dispatch(partition);
    return run_operation(partition, operation, reader, error);
}

static bool foresee(struct step *step, uint8_t operation, struct reader *reader)
{
    return intake_foresee(step->scratch, operation, reader);
}

static void configure(struct step *step, struct reader *reader)
{
    struct partition *partition = step->scratch;
    if (reader_u8(reader) == OWN_DESCRIPTION) {
        description_apply(partition, reader);
        return;
    }
    struct outbox_item item;
    for (enum status refusal; outbox_take_done(partition, *reader, &item, &refusal);) {
        if (item.kind == TRANSFER_MOVE)
            sweeps_note_transfer(partition, &item, refusal);
        if (refusal == RB_OK)
            message_discard(partition, &item.message);
        else
            fate_refused(partition, &item, refusal);
    }
}

static struct message message_of_alarm(struct partition *partition, struct reader *subject)
{
    uint32_t queue = reader_u32(subject);
    return message_load(partition, queue, reader_u64(subject));
}

/* A message that is locked or deferred is looked at when that ends. Such a one may be without its alarm, so these are
 * the alarms that a backup's vetting cannot match with their messages. */
static void ring_expiry(struct partition *partition, struct reader *subject)
{
    uint32_t queue = reader_u32(subject);
    struct message message;
    if (message_find(partition, queue, reader_u64(subject), &message) &&
        (message.state == MESSAGE_AVAILABLE || message.state == MESSAGE_WAITING) &&
        message_has_expired(partition, &message))
        fate_expire(partition, &message);
}

static void ring_dead_letters(struct partition *partition, struct reader *subject)
{
    uint32_t lane = reader_u32(subject);
    fate_sweep_dead_letters(partition, lane, reader_u64(subject));
}

static void ring(struct step *step, uint8_t kind, struct reader *subject)
{
    struct partition *partition = step->scratch;
    struct message message;
    struct session *session;
    switch ((enum alarm_kind)kind) {
    case ALARM_LOCK:
        message = lock_remove(partition, reader_u32(subject));
        fate_return(partition, &message, true);
        break;
    case ALARM_DISPATCH:
        stir_queue(partition, reader_u32(subject));
        break;
    case ALARM_EXPIRY:
        ring_expiry(partition, subject);
        break;
    case ALARM_SCHEDULE:
        message = message_load(partition, queue_of(0, SUBQUEUE_MAIN), reader_u64(subject));
        intake_activate(partition, &message);
        break;
    case ALARM_SEEN:
        intake_forget_id(partition, subject->rest);
        break;
    case ALARM_SESSION_LOCK:
        session = session_of_alarm(partition, subject);
        CHECK(session != NULL);
        receivers_end_session(partition, session, true);
        break;
    case ALARM_SESSION_DISPATCH:
        session = session_of_alarm(partition, subject);
        if (session != NULL)
            stir_session(partition, session);
        break;
    case ALARM_PURGE:
        description_purge_lane(partition, reader_u32(subject));
        break;
    case ALARM_DEAD_LETTERS:
        ring_dead_letters(partition, subject);
        break;
    case ALARM_CUT:
        cut_lapse(partition, reader_u64(subject));
        break;
    case ALARM_RETRY:
        message = message_of_alarm(partition, subject);
        message_set_state(partition, &message, MESSAGE_AVAILABLE);
        break;
    case ALARM_REAP:
        purge_reap(partition, partition_lane(partition, reader_u32(subject)));
        break;
    case ALARM_SWEEPING:
        sweeps_ring(partition, subject);
        break;
    case ALARM_HOLDER:
        holder_forget(partition, reader_u64(subject));
        break;
    case ALARM_TAIL:
        tail_lapse(partition, reader_u32(subject));
        break;
    }
}

/* What a dormant partition holds under a registration's number is another cluster's, for its revival to end. */
static void gateway_returned(struct step *step, uint32_t registration)
{
    if (!partition_is_dormant(step->scratch))
        receivers_resume(step->scratch, registration);
}

/* Its peek-locks stay, except in sessions: their holders can settle them through another node. */
static bool gateway_ended(struct step *step, uint32_t registration)
{
    if (partition_is_dormant(step->scratch))
        return true;
    staging_clear(step->scratch, registration);
    return receivers_forget(step->scratch, registration) && locks_forget_taker(step->scratch, registration) &&
           holds_forget(step->scratch, registration);
}

static bool is_dormant(struct state *state)
{
    return configuration_load(state).version == 0;
}

static void recovered(struct step *step, struct reader *members)
{
    (void)members;
    revival_jump_sequences(step->scratch, step_now_ms(step));
    outbox_skip_numbers(step->scratch);
}

const struct machine_class PARTITION_MACHINE = {begin,         foresee, request,    configure, ring, gateway_returned,
                                                gateway_ended, end,     is_dormant, recovered};
