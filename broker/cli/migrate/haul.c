#include "broker/cli/migrate/haul.h"

#include <time.h>

#include "broker/admin/messages/adoption.h"
#include "broker/amqp/intake.h"
#include "broker/amqp/vocabulary.h"
#include "broker/cli/migrate/siphon.h"
#include "broker/gateway/adoption.h"
#include "broker/model/envelope.h"
#include "proto/amqp/message.h"

enum {
    BATCH_BYTES_FULL = 512 * 1024,
    /* How many are locked at a time. They must all arrive and commit within the lock duration. */
    ROUND_MESSAGES = 200,
    ROUND_FETCHED = 20,
    ROUND_LARGE = 2,
    SESSIONS_PER_PAGE = 100,
    LULL_MS = 250,
    SILENCE_MS = 5000,
    /* What is forwarded comes again in another entity, where its claim is not. So it must not become active between
     * its copy and its cancellation, and one that is due so soon is awaited instead. */
    FORWARDING_LEAD_MS = 20 * 1000,
};

/* Asks for the sessions that have messages. */
#define YEAR_10000_MS INT64_C(253402300800000)

struct haul {
    struct migration *migration;
    const struct haul_order *order;
    struct siphon *siphon;
    bool in_session;
    struct error leftover;  /* why something stays that holds up nothing else */
    struct buffer withheld; /* the ids of deliveries that stay, and are kept locked so that the next come */
    time_t renewed_s;
    struct buffer batch, deliveries; /* the ids of those in the batch that came through the receiver */
    size_t batch_count;
    bool state_kept; /* by the last commit: the session has another here */
};

/* What a look at all messages has found. */
struct survey {
    struct buffer scheduled, deferred; /* sequence numbers */
    uint64_t active, live;             /* the second among the first: those that a receiver must get */
    uint64_t first_live;
    uint64_t horizon_ms; /* It is fixed, so that of those which are due at one time, all are copied or none. */
};

uint64_t migration_messages_moved(const struct migration *migration)
{
    uint64_t count = 0;
    for (enum cargo cargo = 0; cargo < CARGO_STATES; cargo++)
        count += migration->moved[cargo];
    return count;
}

static uint64_t *tally_of(const struct haul *haul, enum cargo cargo)
{
    return &haul->migration->moved[haul->order->subqueue == SUBQUEUE_MAIN ? cargo : CARGO_DEAD_LETTERED];
}

static struct buffer *argument(struct buffer *request, const char *name)
{
    amqp_put_string(request, bytes_of_text(name));
    return request;
}

/* Comes between any two pieces of work. */
static enum status go_on(struct haul *haul, struct error *error)
{
    struct migration *migration = haul->migration;
    progress_show(&migration->progress, "Moved %" PRIu64 " of %" PRIu64 " messages",
                  migration_messages_moved(migration), migration->expected);
    if (*migration->interrupted)
        return error_set(error, RB_NOT_ALLOWED, "cancelled");
    if (!haul->in_session || time(NULL) == haul->renewed_s)
        return RB_OK;
    haul->renewed_s = time(NULL);
    siphon_begin_request(haul->siphon, "com.microsoft:renew-session-lock");
    return siphon_ask(haul->siphon, &(struct amqp_value){0}, error);
}

static enum status meet_lock(const struct haul *haul, struct error *error)
{
    return haul->order->minds_locks ? error_set(error, RB_SESSION_LOCKED, "something is locked") : RB_OK;
}

/* To the cluster */

static struct buffer *begin_batch(struct haul *haul, enum adoption_kind kind)
{
    buffer_put(&haul->batch, bytes_of((uint8_t[]){ADOPTION_FORMAT, (uint8_t)kind}, 2));
    buffer_put_u64(&haul->batch, haul->order->source);
    return &haul->batch;
}

static void settle_all(struct haul *haul, struct buffer *ids, enum amqp_code outcome)
{
    for (struct reader each = reader_of(buffer_bytes(ids)); reader_has_more(&each);)
        siphon_settle(haul->siphon, reader_u32(&each), outcome);
    ids->size = 0;
}

/* Deliveries are completed if it commits, and otherwise given back. */
static enum status commit(struct haul *haul, struct error *error)
{
    struct bytes batch = buffer_bytes(&haul->batch);
    json_object *reply = NULL;
    enum status status =
        batch.size > 0 ? api_client_deliver(haul->migration->client, &haul->order->adopt, batch, &reply, error) : RB_OK;
    haul->migration->repeats += json_member_number(reply, "repeats");
    haul->state_kept = json_member_flag(reply, "kept");
    json_object_put(reply);
    settle_all(haul, &haul->deliveries, status == RB_OK ? AMQP_ACCEPTED : AMQP_RELEASED);
    haul->batch.size = haul->batch_count = 0;
    return status;
}

static enum status add(struct haul *haul, enum visible_state state, struct bytes encoded, struct error *error)
{
    bool is_full = haul->batch.size + encoded.size > BATCH_BYTES_FULL || haul->batch_count == ADOPTION_MESSAGES_MAX;
    if (is_full && commit(haul, error) != RB_OK)
        return error->code;
    if (haul->batch_count++ == 0)
        buffer_put_u8(begin_batch(haul, ADOPTION_MESSAGES), (uint8_t)haul->order->subqueue);
    buffer_put_u8(&haul->batch, (uint8_t)state);
    buffer_put_sized(&haul->batch, encoded);
    return RB_OK;
}

/* Looking */

struct glimpse {
    uint64_t sequence;
    int64_t state, expires_ms;
};

static struct glimpse glimpse_of(struct bytes encoded)
{
    struct amqp_message message = {0};
    struct glimpse glimpse = {.expires_ms = INT64_MAX};
    int64_t sequence = 0;
    amqp_message_parse(encoded, &message, &(struct error){0});
    amqp_to_integer(amqp_map_get(message.annotations, ANNOTATION_SEQUENCE_NUMBER), &sequence);
    amqp_to_integer(amqp_map_get(message.annotations, ANNOTATION_STATE), &glimpse.state);
    amqp_to_integer(amqp_list_get(message.properties, PROPERTY_ABSOLUTE_EXPIRY_TIME), &glimpse.expires_ms);
    glimpse.sequence = (uint64_t)sequence;
    return glimpse;
}

/* The cluster would refuse a whole batch for the sake of one message. */
static bool can_be_stored(struct haul *haul, struct bytes encoded)
{
    struct error refusal;
    if (intake_message_within(encoded, ADOPTED_PROPERTIES_BYTES_MAX, &refusal) == RB_OK)
        return true;
    error_set(&haul->leftover, RB_NOT_ALLOWED, "message %" PRIu64 " cannot be stored here: %s",
              glimpse_of(encoded).sequence, refusal.text);
    return false;
}

/* A scheduled message cannot be locked, so it is copied as it is seen. One that is due is about to be received. */
static enum status sort(struct haul *haul, bool copies, struct bytes encoded, struct survey *survey,
                        struct error *error)
{
    struct glimpse glimpse = glimpse_of(encoded);
    int64_t now_ms = (int64_t)time(NULL) * 1000;
    bool is_main = haul->order->subqueue == SUBQUEUE_MAIN;
    if (glimpse.state == VISIBLE_DEFERRED) {
        if (can_be_stored(haul, encoded))
            buffer_put_u64(&survey->deferred, glimpse.sequence);
    } else if (glimpse.state == VISIBLE_SCHEDULED && is_main &&
               envelope_of(encoded, (struct bytes){0}).scheduled_ms > survey->horizon_ms) {
        if (!copies || !can_be_stored(haul, encoded))
            return RB_OK;
        buffer_put_u64(&survey->scheduled, glimpse.sequence);
        return add(haul, VISIBLE_SCHEDULED, encoded, error);
    } else if (glimpse.state == VISIBLE_SCHEDULED && is_main && haul->order->forwards) {
        error_set(&haul->leftover, RB_BUSY, "scheduled messages are about to be forwarded");
    } else {
        survey->active++;
        if (glimpse.state == VISIBLE_ACTIVE && (!is_main || glimpse.expires_ms > now_ms) && survey->live++ == 0)
            survey->first_live = glimpse.sequence;
    }
    return RB_OK;
}

static enum status look(struct haul *haul, bool copies_scheduled, struct survey *survey, struct error *error)
{
    for (uint64_t from = 0, next = 1; next > from;) {
        struct amqp_value answer;
        if (go_on(haul, error) != RB_OK)
            return error->code;
        struct buffer *request = siphon_begin_request(haul->siphon, "com.microsoft:peek-message");
        amqp_put_long(argument(request, "from-sequence-number"), (int64_t)(from = next));
        amqp_put_int(argument(request, "message-count"), PEEK_MESSAGES_MAX);
        if (!copies_scheduled)
            amqp_put_boolean(argument(request, "omit-message-body"), true);
        if (siphon_ask(haul->siphon, &answer, error) != RB_OK)
            return error->code;
        for (struct amqp_cursor each = amqp_elements(amqp_map_get(answer, "messages")); each.left > 0;) {
            struct bytes encoded = amqp_map_get(amqp_next(&each), "message").bytes;
            next = MAX(next, glimpse_of(encoded).sequence + 1);
            if (sort(haul, copies_scheduled, encoded, survey, error) != RB_OK)
                return error->code;
        }
    }
    return commit(haul, error);
}

/* Messages that are named by their numbers */

typedef enum status numbered_step(struct haul *haul, struct bytes numbers, struct error *error);

static void put_array(struct buffer *out, enum amqp_type type, size_t width, struct bytes elements)
{
    size_t array = amqp_begin_array(out, type, (uint32_t)(elements.size / width));
    buffer_put(out, elements);
    amqp_end(out, array);
}

static enum status cancel(struct haul *haul, struct bytes numbers, struct error *error)
{
    struct buffer *request = siphon_begin_request(haul->siphon, "com.microsoft:cancel-scheduled-message");
    put_array(argument(request, "sequence-numbers"), AMQP_LONG, sizeof(uint64_t), numbers);
    enum status status = siphon_ask(haul->siphon, &(struct amqp_value){0}, error);
    *tally_of(haul, CARGO_SCHEDULED) += status == RB_OK ? numbers.size / sizeof(uint64_t) : 0;
    /* It has become active, and the cluster will know it when it comes again. */
    return status == RB_MESSAGE_NOT_FOUND && numbers.size == sizeof(uint64_t) ? RB_OK : status;
}

static enum status settle_by_token(struct haul *haul, struct bytes tokens, const char *disposition, struct error *error)
{
    struct buffer *request = siphon_begin_request(haul->siphon, "com.microsoft:update-disposition");
    put_array(argument(request, "lock-tokens"), AMQP_UUID, sizeof(struct lock_token), tokens);
    amqp_put_string(argument(request, "disposition-status"), bytes_of_text(disposition));
    return tokens.size > 0 ? siphon_ask(haul->siphon, &(struct amqp_value){0}, error) : RB_OK;
}

/* If they do not commit they are deferred again, since a lock that runs out counts as a failed delivery. */
static enum status move_deferred(struct haul *haul, struct bytes numbers, struct error *error)
{
    struct buffer *request = siphon_begin_request(haul->siphon, "com.microsoft:receive-by-sequence-number"),
                  tokens = {0};
    struct amqp_value answer = {0};
    put_array(argument(request, "sequence-numbers"), AMQP_LONG, sizeof(uint64_t), numbers);
    amqp_put_uint(argument(request, "receiver-settle-mode"), 1);
    enum status status = siphon_ask(haul->siphon, &answer, error);
    if (status == RB_MESSAGE_NOT_FOUND && numbers.size == sizeof(uint64_t))
        return meet_lock(haul, error);
    for (struct amqp_cursor each = amqp_elements(amqp_map_get(answer, "messages")); each.left > 0;) {
        struct amqp_value entry = amqp_next(&each);
        buffer_put(&tokens, amqp_map_get(entry, "lock-token").bytes);
        status = status == RB_OK ? add(haul, VISIBLE_DEFERRED, amqp_map_get(entry, "message").bytes, error) : status;
    }
    status = status == RB_OK ? commit(haul, error) : status;
    if (status == RB_OK)
        status = settle_by_token(haul, buffer_bytes(&tokens), "completed", error);
    else
        settle_by_token(haul, buffer_bytes(&tokens), "defered", &(struct error){0}); /* The protocol's spelling. */
    *tally_of(haul, CARGO_DEFERRED) += status == RB_OK ? tokens.size / sizeof(struct lock_token) : 0;
    buffer_free(&tokens);
    return status;
}

/* A request stays within one partition. It fails whole if one message is gone, and is then made for each. */
static enum status in_groups(struct haul *haul, struct bytes numbers, size_t count_max, numbered_step *step,
                             struct error *error)
{
    const size_t width = sizeof(uint64_t);
    for (struct bytes group; numbers.size > 0; numbers = bytes_after(numbers, group.size)) {
        group = bytes_of(numbers.data, width);
        while (group.size < MIN(numbers.size, count_max * width) &&
               load_u16(numbers.data + group.size) == load_u16(numbers.data))
            group.size += width;
        enum status status = go_on(haul, error) == RB_OK ? step(haul, group, error) : error->code;
        if (status == RB_MESSAGE_NOT_FOUND && group.size > width)
            status = in_groups(haul, group, 1, step, error);
        if (status != RB_OK)
            return status;
    }
    return RB_OK;
}

/* Messages that a receiver gets */

static enum status take_delivery(struct haul *haul, struct siphon_delivery delivery, struct error *error)
{
    bool moves = can_be_stored(haul, delivery.encoded);
    if (moves && add(haul, VISIBLE_ACTIVE, delivery.encoded, error) != RB_OK)
        return error->code;
    buffer_put_u32(moves ? &haul->deliveries : &haul->withheld, delivery.id);
    return RB_OK;
}

/* After a failure it goes on to the end of the credit, so that every message is given back uncounted. */
static enum status receive_round(struct haul *haul, uint32_t credit, uint64_t first, uint64_t *received,
                                 struct error *error)
{
    enum status status = RB_OK;
    struct error broken;
    bool draining = false;
    for (siphon_grant(haul->siphon, credit); siphon_credit(haul->siphon) > 0;) {
        struct siphon_delivery delivery;
        if (siphon_receive(haul->siphon, haul->batch_count > 0 ? LULL_MS : SILENCE_MS, &delivery, &broken) != RB_OK)
            return error_set(error, broken.code, "%s", broken.text);
        if (delivery.encoded.size > 0) {
            if (status == RB_OK && first != 0 && glimpse_of(delivery.encoded).sequence > first)
                status = meet_lock(haul, error);
            status = status == RB_OK ? take_delivery(haul, delivery, error) : status;
            if (status != RB_OK)
                siphon_settle(haul->siphon, delivery.id, AMQP_RELEASED);
            ++*received;
        } else if (haul->batch_count > 0) {
            status = commit(haul, error);
        } else if (!draining) {
            draining = true;
            siphon_drain(haul->siphon);
        } else if (siphon_credit(haul->siphon) > 0) {
            return error_set(error, RB_TIMEOUT, "the source does not answer");
        }
    }
    status = status == RB_OK ? commit(haul, error) : status;
    enum status confirmed =
        siphon_confirm(haul->siphon, tally_of(haul, CARGO_ACTIVE), status == RB_OK ? error : &broken);
    return status == RB_OK ? confirmed : status;
}

/* The first comes alone, to see whether one before it is locked. */
static enum status move_active(struct haul *haul, const struct survey *survey, struct error *error)
{
    uint64_t received = 0, first = haul->order->is_partitioned || haul->in_session ? 0 : survey->first_live;
    for (uint64_t before = UINT64_MAX; received < survey->active && received != before; first = 0) {
        uint64_t most = first != 0 ? 1 : haul->order->may_be_large ? ROUND_LARGE : ROUND_MESSAGES;
        before = received;
        if (go_on(haul, error) != RB_OK ||
            receive_round(haul, (uint32_t)MIN(most, survey->active - received), first, &received, error) != RB_OK)
            return error->code;
    }
    return received < survey->live ? meet_lock(haul, error) : RB_OK;
}

/* No scheduled message is cancelled before all are copied, so that of several that are alike, each has its claim. */
static enum status move_messages(struct haul *haul, bool scheduled, bool others, struct error *error)
{
    struct survey survey = {.horizon_ms =
                                (uint64_t)time(NULL) * 1000 + (haul->order->forwards ? FORWARDING_LEAD_MS : 0)};
    size_t fetched = haul->order->may_be_large ? ROUND_LARGE : ROUND_FETCHED;
    bool moved = look(haul, scheduled, &survey, error) == RB_OK &&
                 in_groups(haul, buffer_bytes(&survey.scheduled), ROUND_MESSAGES, cancel, error) == RB_OK;
    if (moved && others)
        moved = in_groups(haul, buffer_bytes(&survey.deferred), fetched, move_deferred, error) == RB_OK &&
                (haul->in_session || survey.active == 0 || siphon_attach(haul->siphon, NULL, error) == RB_OK) &&
                move_active(haul, &survey, error) == RB_OK;
    if (haul->withheld.size > 0) {
        settle_all(haul, &haul->withheld, AMQP_RELEASED);
        siphon_confirm(haul->siphon, tally_of(haul, CARGO_ACTIVE), &(struct error){0});
    }
    buffer_free(&survey.scheduled);
    buffer_free(&survey.deferred);
    return moved ? RB_OK : error->code;
}

/* Sessions */

static enum status move_state(struct haul *haul, struct bytes id, struct error *error)
{
    struct amqp_value answer;
    siphon_begin_request(haul->siphon, "com.microsoft:get-session-state");
    if (siphon_ask(haul->siphon, &answer, error) != RB_OK)
        return error->code;
    struct bytes state = amqp_map_get(answer, "session-state").bytes;
    if (state.size == 0)
        return RB_OK;
    buffer_put_sized(begin_batch(haul, ADOPTION_STATE), id);
    buffer_put(&haul->batch, state);
    if (commit(haul, error) != RB_OK)
        return error->code;
    if (haul->state_kept) {
        char *name = text_format("%s/%.*s", haul->order->path, (int)id.size, (const char *)id.data);
        json_set_flag(haul->migration->states_kept, name, true);
        free(name);
        return RB_OK;
    }
    amqp_put_null(argument(siphon_begin_request(haul->siphon, "com.microsoft:set-session-state"), "session-state"));
    enum status status = siphon_ask(haul->siphon, &answer, error);
    haul->migration->moved[CARGO_STATES] += status == RB_OK;
    return status;
}

/* Its state comes first, so that no receiver here gets its messages without. */
static enum status move_session(struct haul *haul, const struct bytes *id, struct error *error)
{
    enum status status = go_on(haul, error) == RB_OK ? siphon_attach(haul->siphon, id, error) : error->code;
    if (status == RB_SESSION_LOCKED) /* No count would show that its state is left. */
        error_set(&haul->leftover, RB_CONFLICT, "a receiver holds one of its sessions");
    if (status != RB_OK)
        return status == RB_SESSION_LOCKED ? meet_lock(haul, error) : status;
    haul->in_session = true;
    haul->renewed_s = time(NULL);
    if (move_state(haul, *id, error) != RB_OK || move_messages(haul, false, true, error) != RB_OK)
        return error->code;
    haul->in_session = false;
    return siphon_detach(haul->siphon, error);
}

/* All are listed first, since those that are moved leave the list. */
static enum status move_sessions(struct haul *haul, int64_t since_ms, struct error *error)
{
    struct buffer ids = {0};
    enum status status = RB_OK;
    for (int64_t skip = -1, next = 0; status == RB_OK && next > skip && next < INT32_MAX;) {
        struct amqp_value answer = {0};
        struct buffer *request = siphon_begin_request(haul->siphon, "com.microsoft:get-message-sessions");
        amqp_put_timestamp(argument(request, "last-updated-time"), since_ms);
        amqp_put_int(argument(request, "skip"), (int32_t)(skip = next));
        amqp_put_int(argument(request, "top"), SESSIONS_PER_PAGE);
        status = siphon_ask(haul->siphon, &answer, error);
        for (struct amqp_cursor each = amqp_elements(amqp_map_get(answer, "sessions-ids")); each.left > 0; next++)
            buffer_put_sized(&ids, amqp_text(amqp_next(&each)));
        if (next > skip)
            amqp_to_integer(amqp_map_get(answer, "skip"), &next);
    }
    for (struct reader each = reader_of(buffer_bytes(&ids)); status == RB_OK && reader_has_more(&each);) {
        struct bytes id = reader_sized(&each);
        status = move_session(haul, &id, error);
    }
    buffer_free(&ids);
    return status;
}

enum status haul(struct migration *migration, const struct haul_order *order, struct error *error)
{
    struct haul haul = {.migration = migration, .order = order};
    bool plain = order->has_others && !order->has_sessions;
    bool moved =
        siphon_open(&migration->origin, order->path, &haul.siphon, error) == RB_OK &&
        (!(order->has_scheduled || plain) || move_messages(&haul, order->has_scheduled, plain, error) == RB_OK) &&
        (!order->has_sessions ||
         (move_sessions(&haul, YEAR_10000_MS, error) == RB_OK && move_sessions(&haul, 0, error) == RB_OK));
    siphon_close(haul.siphon);
    buffer_free(&haul.batch);
    buffer_free(&haul.deliveries);
    buffer_free(&haul.withheld);
    if (moved)
        *error = haul.leftover;
    return error->code;
}
