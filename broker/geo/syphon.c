#include "broker/geo/syphon.h"

#include "broker/gateway/bulk.h"
#include "broker/geo/envoy.h"
#include "broker/geo/facts.h"
#include "broker/model/amendments.h"
#include "broker/partition/fates.h"
#include "broker/partition/homecoming.h"
#include "broker/partition/outbox.h"
#include "broker/partition/purge.h"
#include "broker/partition/trail.h"
#include "proto/amqp/writer.h"
#include "storage/state/bodies.h"

enum { RECORDS_PER_TURN = 1024, BATCH_BYTES_FULL = 256 * 1024, BATCH_COUNT_FULL = 256, RETRY_MS = 100 };

/* Those of one of the new primary's partitions. */
struct forks {
    uint32_t alias;
    struct buffer list;
    UT_hash_handle hh;
};

struct progress {
    struct key next;
    struct syphon_counts counts;
};

struct syphon {
    struct twin *twin;
    struct task work;
    struct timer later;
    bool is_resting, finished;
    struct progress settled, reached; /* without the batch, and with it */
    struct forks *forks;
    struct call call; /* for forks, a batch, or a bulk's turn */
    uint32_t asked_alias;

    uint32_t target;
    struct buffer batch;
    size_t batch_count;
    struct bulk *bulk; /* of the next message, which is a batch by itself */
    uint32_t pieces_sent;
    struct buffer marks, amendments;
};

enum verdict { VERDICT_WAIT, VERDICT_LEAVE, VERDICT_MOVE };

/* A message on its way out. */
struct leftover {
    struct key key;
    struct message message;
    struct outbox_item item; /* its target is 0 unless it lies in the outbox */
    uint32_t alias;          /* of the partition where it belongs */
    uint32_t target;
    const char *reason; /* for which it is set aside, or NULL */
};

static const struct name_space *own_space(const struct syphon *syphon)
{
    return catalog_namespace(syphon->twin->border->catalog, syphon->twin->namespace_id);
}

/* The new primary's entity with that partition, or NULL. */
static const struct entity *their_entity(const struct syphon *syphon, uint32_t alias)
{
    const struct entity *entity = catalog_alias_entity(own_space(syphon)->staging, alias);
    return entity != NULL && entity->restore == 0 ? entity : NULL;
}

static void submit(struct syphon *syphon, uint32_t group, struct request *request,
                   void (*done)(struct call *call, const struct error *failure))
{
    syphon->call.done = done;
    channel_submit(channel_to(syphon->twin->border->gateway, group), request, &syphon->call);
}

static void rest(struct syphon *syphon)
{
    syphon->is_resting = true;
    timer_start(&syphon->later, RETRY_MS);
}

static void on_called_back(struct call *call, const struct error *failure)
{
    struct syphon *syphon = CONTAINER_OF(call, struct syphon, call);
    if (failure != NULL)
        rest(syphon);
    task_queue(&syphon->work);
}

static void on_forks_told(struct call *call, struct reader *result)
{
    struct syphon *syphon = CONTAINER_OF(call, struct syphon, call);
    struct forks *forks = NEW(struct forks);
    forks->alias = syphon->asked_alias;
    buffer_put(&forks->list, result->rest);
    HASH_ADD(hh, syphon->forks, alias, sizeof forks->alias, forks);
}

/* False if it must be asked first. */
static bool find_whether_applied(struct syphon *syphon, struct mark mark, bool *applied)
{
    struct forks *forks;
    HASH_FIND(hh, syphon->forks, &mark.group, sizeof mark.group, forks);
    *applied = forks != NULL && forks_include(buffer_bytes(&forks->list), mark);
    if (forks != NULL || their_entity(syphon, mark.group) == NULL)
        return true;
    struct request *request = request_new(OPERATION_FORKS);
    request->answered = on_forks_told;
    syphon->asked_alias = mark.group;
    submit(syphon, catalog_alias_group(own_space(syphon)->staging, mark.group), request, on_called_back);
    return false;
}

static bool find_fact(struct syphon *syphon, uint32_t group, struct key key, uint64_t *number)
{
    if (facts_find(syphon->twin, group, key, number))
        return true;
    facts_ask(syphon->twin, group, key);
    timer_start(&syphon->later, RETRY_MS);
    return false;
}

/* Its target here may have taken it, and then speaks for it. */
static enum verdict judge_outbox_item(struct syphon *syphon, const struct outbox_item *item)
{
    uint32_t source = syphon->twin->service->passport.alias;
    uint32_t target = catalog_alias_group(own_space(syphon), item->target);
    uint64_t taken = 0, refusal;
    if (target != 0 && !find_fact(syphon, target, key_under(KIND_INBOX_STREAM, source), &taken))
        return VERDICT_WAIT;
    if (item->number > taken)
        return VERDICT_MOVE;
    if (!find_fact(syphon, target, key_numbered(KIND_INBOX_REFUSAL, source, item->number), &refusal))
        return VERDICT_WAIT;
    return refusal != RB_OK ? VERDICT_MOVE : VERDICT_LEAVE;
}

static enum verdict judge_trail(struct syphon *syphon, struct leftover *leftover)
{
    struct trail trail = trail_read(leftover->message.trail, syphon->twin->service->passport.alias);
    const struct mark *known_if_applied[] = {&trail.arrived, &trail.sent};
    bool applied;
    for (size_t i = 0; i < ARRAY_LENGTH(known_if_applied); i++) {
        if (!find_whether_applied(syphon, *known_if_applied[i], &applied))
            return VERDICT_WAIT;
        if (applied)
            return VERDICT_LEAVE;
    }
    if (trail.input.group != 0 && !find_whether_applied(syphon, trail.input, &applied))
        return VERDICT_WAIT;
    leftover->reason = applied ? "InputRedelivered" : NULL;
    return VERDICT_MOVE;
}

/* Both sides may have given a subscription's number out since. */
static bool has_its_place(const struct syphon *syphon, const struct leftover *leftover)
{
    const struct entity *theirs = their_entity(syphon, leftover->alias);
    const struct entity *ours = catalog_alias_entity(own_space(syphon), leftover->alias);
    uint32_t lane = queue_subscription(leftover->message.queue);
    if (theirs == NULL || (ours != NULL && strcmp(ours->folded_name, theirs->folded_name) != 0))
        return false;
    const struct subscription *subscription = catalog_subscription(theirs, lane);
    return lane == 0 ||
           (subscription != NULL && subscription->created_ms == catalog_subscription(ours, lane)->created_ms);
}

static enum verdict judge(struct syphon *syphon, struct leftover *leftover)
{
    struct twin *twin = syphon->twin;
    if (catalog_settings(twin_entity(twin), queue_subscription(leftover->message.queue)) == NULL)
        return VERDICT_LEAVE; /* Its subscription was deleted here. */
    enum verdict verdict = judge_trail(syphon, leftover);
    if (verdict == VERDICT_MOVE && leftover->item.target != 0)
        verdict = judge_outbox_item(syphon, &leftover->item);
    if (verdict != VERDICT_MOVE)
        return verdict;
    if (!has_its_place(syphon, leftover))
        leftover->reason = "EntityNotFound";
    else if (leftover->reason == NULL && twin_pairing(twin)->accord.sets_aside)
        leftover->reason = "SetAsideByOperator";
    const struct name_space *staging = own_space(syphon)->staging;
    const struct entity *refuge = staging != NULL ? catalog_find_entity(staging, bytes_of_text(REFUGE_QUEUE)) : NULL;
    if (leftover->reason != NULL && refuge == NULL) {
        envoy_ask_for_refuge(twin_peers(twin), twin_pairing(twin));
        rest(syphon);
        return VERDICT_WAIT;
    }
    leftover->target = leftover->reason != NULL ? (uint32_t)refuge->id : catalog_alias_group(staging, leftover->alias);
    return VERDICT_MOVE;
}

static bool seek_leftover(const struct syphon *syphon, struct state *state, struct leftover *leftover)
{
    struct key key = syphon->reached.next;
    struct reader value = {0};
    *leftover = (struct leftover){.alias = syphon->twin->service->passport.alias};
    if (key.bytes[0] == KIND_MESSAGE && purge_seek_survivor(state, &key, &value.rest)) {
        leftover->key = key;
        leftover->message.queue = key_owner(&key);
        message_read(&value, &leftover->message);
        return true;
    }
    key = key.bytes[0] == KIND_OUTBOX ? key : key_numbered(KIND_OUTBOX, 0, 0);
    if (!outbox_seek(state, key_owner(&key), key_number(&key), &leftover->item))
        return false;
    leftover->key = key_numbered(KIND_OUTBOX, leftover->item.target, leftover->item.number);
    leftover->alias = leftover->item.target;
    leftover->message = leftover->item.message;
    leftover->message.queue = queue_of(0, SUBQUEUE_MAIN);
    leftover->message.failed_deliveries = 0;
    leftover->message.hops = outbox_item_hops(&leftover->item);
    return true;
}

static void add_mark(struct syphon *syphon, const char *name, const char *text)
{
    struct buffer value = {0};
    amqp_put_string(&value, bytes_of_text(text));
    amendment_put(&syphon->marks, bytes_of_text(name), buffer_bytes(&value));
    buffer_free(&value);
}

/* What an earlier syphon set aside keeps the path and the reason that it was given then. */
static struct bytes marked_amendments(struct syphon *syphon, const struct leftover *leftover)
{
    static const char *const suffixes[] = {"", "/$DeadLetterQueue", "/$Transfer/$DeadLetterQueue"};
    if (strcmp(twin_entity(syphon->twin)->name, REFUGE_QUEUE) == 0 && leftover->message.amendments.size > 0)
        return leftover->message.amendments;
    const struct entity *entity = catalog_alias_entity(own_space(syphon), leftover->alias);
    entity = entity != NULL ? entity : twin_entity(syphon->twin);
    const struct subscription *subscription = catalog_subscription(entity, queue_subscription(leftover->message.queue));
    char *path =
        text_format("%s%s%s%s", entity->name, subscription != NULL ? "/Subscriptions/" : "",
                    subscription != NULL ? subscription->name : "", suffixes[queue_subqueue(leftover->message.queue)]);
    syphon->marks.size = syphon->amendments.size = 0;
    add_mark(syphon, RECOVERED_FROM, path);
    if (leftover->reason != NULL)
        add_mark(syphon, RECOVERY_REASON, leftover->reason);
    else if (leftover->item.kind == TRANSFER_MOVE)
        fate_write_cause_removal(&syphon->marks);
    free(path);
    amendments_merge(&syphon->amendments, leftover->message.amendments, buffer_bytes(&syphon->marks));
    return buffer_bytes(&syphon->amendments);
}

static void drop_bulk(struct syphon *syphon)
{
    bulk_release(syphon->bulk);
    syphon->bulk = NULL;
    syphon->pieces_sent = 0;
}

/* An unknown outcome is as good as a refusal, since the target takes nothing twice. */
static void on_batch_answered(struct call *call, const struct error *failure)
{
    struct syphon *syphon = CONTAINER_OF(call, struct syphon, call);
    if (failure == NULL)
        syphon->settled = syphon->reached;
    syphon->reached = syphon->settled;
    on_called_back(call, failure);
}

static void send_batch(struct syphon *syphon)
{
    struct request *request = request_new(OPERATION_RECOVER);
    buffer_put_varint(&request->operation, syphon->twin->service->passport.era);
    buffer_put_varint(&request->operation, syphon->twin->service->passport.alias);
    buffer_put(&request->operation, buffer_bytes(&syphon->batch));
    syphon->batch.size = syphon->batch_count = 0;
    submit(syphon, syphon->target, request, on_batch_answered);
    drop_bulk(syphon);
}

/* True when the message may follow. It does after a failure too, and is then refused. */
static bool send_bulk(struct syphon *syphon, struct state *state, const struct leftover *leftover)
{
    struct body_tail tail = body_tail(state, leftover->message.body);
    if (syphon->bulk != NULL && bulk_group(syphon->bulk) != leftover->target)
        drop_bulk(syphon);
    if (syphon->bulk == NULL)
        syphon->bulk = bulk_start_in(syphon->twin->border->gateway, leftover->target);
    while (bulk_failure(syphon->bulk) == NULL) {
        if (bulk_is_backed_up(syphon->bulk)) {
            syphon->call.done = on_called_back;
            bulk_await(syphon->bulk, &syphon->call);
            return false;
        }
        if (syphon->pieces_sent == tail.pieces)
            break;
        bulk_append(syphon->bulk, body_read_piece(state, leftover->message.body, syphon->pieces_sent + 1));
        syphon->pieces_sent++;
    }
    return true;
}

/* What is set aside stays until someone looks at it. */
static void add_to_batch(struct syphon *syphon, struct state *state, const struct leftover *leftover)
{
    struct message message = leftover->message;
    struct bytes encoded = body_read(state, message.body);
    struct carried_message carried = bulk_carry(message.large ? syphon->bulk : NULL, encoded);
    carried.bulk_bytes = message.body_size - encoded.size;
    message.amendments = marked_amendments(syphon, leftover);
    message.due_ms = message.state == MESSAGE_SCHEDULED ? message.due_ms : 0;
    if (leftover->reason != NULL)
        message = (struct message){
            .enqueued_ms = message.enqueued_ms, .time_to_live_ms = FOREVER, .amendments = message.amendments};
    else if (leftover->item.target != 0)
        message.enqueued_ms = 0;
    recovered_message_write(&syphon->batch, leftover->key, &message, &carried);
    syphon->target = leftover->target;
    syphon->batch_count++;
    ++*(leftover->reason != NULL ? &syphon->reached.counts.set_aside : &syphon->reached.counts.recovered);
}

/* May be cut short at any read, and then goes on where it was. */
static void gather(struct state *state, void *context)
{
    struct syphon *syphon = context;
    for (size_t seen = 0; seen < RECORDS_PER_TURN; seen++) {
        struct leftover leftover;
        if (!seek_leftover(syphon, state, &leftover)) {
            syphon->finished = syphon->batch_count == 0;
            if (!syphon->finished)
                send_batch(syphon);
            return;
        }
        enum verdict verdict = judge(syphon, &leftover);
        if (verdict == VERDICT_WAIT)
            return;
        if (verdict == VERDICT_MOVE) {
            if (syphon->batch_count > 0 && (leftover.target != syphon->target || leftover.message.large)) {
                send_batch(syphon);
                return;
            }
            if (leftover.message.large && !send_bulk(syphon, state, &leftover))
                return;
            add_to_batch(syphon, state, &leftover);
        }
        syphon->reached.next = key_successor(leftover.key);
        if (syphon->batch_count == 0) {
            syphon->settled = syphon->reached;
        } else if (syphon->bulk != NULL || syphon->batch.size >= BATCH_BYTES_FULL ||
                   syphon->batch_count == BATCH_COUNT_FULL) {
            send_batch(syphon);
            return;
        }
    }
    timer_start(&syphon->later, 0);
}

static void work(struct task *task)
{
    struct syphon *syphon = CONTAINER_OF(task, struct syphon, work);
    const struct pairing *pairing = twin_pairing(syphon->twin);
    const struct entity *entity = twin_entity(syphon->twin);
    if (syphon->finished || syphon->is_resting || call_is_running(&syphon->call) || pairing == NULL || entity == NULL ||
        !pairing_is_staging(pairing))
        return;
    syphon->finished = entity->restore != 0;
    /* Forgetting leads to a review, and so back here within the same turn. Without progress that would never end. */
    struct key from = syphon->reached.next;
    if (!syphon->finished && state_query(group_state(syphon->twin->service->group), gather, syphon) &&
        (syphon->finished || key_compare(&from, &syphon->reached.next) != 0))
        group_forget_if_asleep(syphon->twin->service->group);
}

static void on_later(struct timer *timer)
{
    struct syphon *syphon = CONTAINER_OF(timer, struct syphon, later);
    syphon->is_resting = false;
    task_queue(&syphon->work);
}

void syphon_review(struct twin *twin)
{
    if (twin->syphon == NULL) {
        struct syphon *syphon = twin->syphon = NEW(struct syphon);
        syphon->twin = twin;
        facts_forget(twin); /* What it learnt as a mirror was only a lower bound. */
        syphon->settled.next = syphon->reached.next = key_numbered(KIND_MESSAGE, 0, 0);
        task_init(&syphon->work, twin->border->host->scheduler, STAGE_WORK, work);
        timer_init(&syphon->later, twin->border->host->scheduler, on_later);
    }
    task_queue(&twin->syphon->work);
}

void syphon_stop(struct twin *twin)
{
    struct syphon *syphon = twin->syphon;
    if (syphon == NULL)
        return;
    call_cancel(&syphon->call);
    drop_bulk(syphon);
    task_cancel(&syphon->work);
    timer_stop(&syphon->later);
    struct forks *forks = syphon->forks;
    HASH_CLEAR(hh, syphon->forks);
    while (forks != NULL) {
        struct forks *following = forks->hh.next;
        buffer_free(&forks->list);
        free(forks);
        forks = following;
    }
    buffer_free(&syphon->batch);
    buffer_free(&syphon->marks);
    buffer_free(&syphon->amendments);
    free(syphon);
    twin->syphon = NULL;
}

bool syphon_result(const struct twin *twin, struct syphon_counts *counts)
{
    if (twin->syphon == NULL || !twin->syphon->finished)
        return false;
    *counts = twin->syphon->settled.counts;
    return true;
}
