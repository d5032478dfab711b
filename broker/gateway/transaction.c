#include "broker/gateway/transaction.h"

#include "broker/gateway/taps.h"

enum {
    STAGE_BYTES_FULL = 256 * 1024,
    POLL_MS_MAX = 200,
    STEPS_BYTES_MAX = 2 * 1024 * 1024,
    /* Of a namespace's open transactions. It is a budget of its own, since they can end only by more requests. */
    GATHERED_BYTES_MAX = 256 * 1024 * 1024,
};

struct outgoing {
    size_t offset, size; /* in the transaction's bodies */
    uint32_t group;
    uint32_t alias; /* of the group, which the catalog may have forgotten by the commit */
    uint64_t reserved_sequence;
    struct bulk *bulk;
};

/* Asks the partitions for the numbers of one call's scheduled messages, a run of neighbours at a time. */
struct reservation {
    struct transaction *transaction;
    struct call step;
    struct call *caller;
    size_t first, next, run, end; /* indexes of messages */
    LIST_ENTRY(reservation) link;
};

struct transaction {
    struct job job; /* its caller is whoever commits */
    struct timer timeout, poll;
    uint64_t committed_ms;
    bool expired, ended, committing;
    struct error failure;

    uint32_t home; /* a group, once a step or the commit has fixed it */
    uint32_t via_subscription;
    uint64_t via_entity;
    struct buffer bodies, outgoing, steps;
    struct meter *meter; /* from its first step */
    size_t counted_bytes;
    LIST_HEAD(, reservation) reservations;

    bool is_batch;
    struct schedule_call *batch; /* the caller, if this is a batch that tells its numbers */
    struct buffer undelivered;   /* of a batch that has committed, as its home last said */
    struct call commit;

    struct bulk *copy; /* in the home, of a bulk that lies elsewhere */
    struct call copying;
};

static struct outgoing *outgoing_of(const struct transaction *transaction, size_t *count)
{
    *count = transaction->outgoing.size / sizeof(struct outgoing);
    return (struct outgoing *)transaction->outgoing.data;
}

static void drop_content(struct transaction *transaction)
{
    if (transaction->meter != NULL)
        transaction->meter->gathered_bytes -= transaction->counted_bytes;
    transaction->counted_bytes = 0;
    buffer_free(&transaction->bodies);
    buffer_free(&transaction->steps);
    call_cancel(&transaction->copying);
    bulk_release(transaction->copy);
    transaction->copy = NULL;
    size_t count;
    struct outgoing *outgoing = outgoing_of(transaction, &count);
    for (size_t i = 0; i < count; i++) {
        bulk_release(outgoing[i].bulk);
        outgoing[i].bulk = NULL;
    }
}

static void release(struct job *job)
{
    struct transaction *transaction = CONTAINER_OF(job, struct transaction, job);
    struct reservation *reservation, *following;
    LIST_FOREACH_SAFE (reservation, &transaction->reservations, link, following) {
        call_cancel(&reservation->step);
        if (reservation->caller != NULL)
            call_cancel(reservation->caller);
        free(reservation);
    }
    call_cancel(&transaction->commit);
    timer_stop(&transaction->poll);
    timer_stop(&transaction->timeout);
    drop_content(transaction);
    buffer_free(&transaction->outgoing);
    buffer_free(&transaction->undelivered);
    meter_release(transaction->meter);
    free(transaction);
}

void transaction_fail(struct transaction *transaction, const struct error *failure)
{
    if (transaction->failure.code != RB_OK)
        return;
    transaction->failure = *failure;
    if (failure->code == RB_TIMEOUT)
        transaction->failure.code = RB_BUSY; /* The step's outcome is unknown, but the transaction's is not. */
    drop_content(transaction);
}

static void on_timeout(struct timer *timer)
{
    struct transaction *transaction = CONTAINER_OF(timer, struct transaction, timeout);
    struct error error;
    error_set(&error, RB_NOT_ALLOWED, "the transaction has timed out: it may last %d seconds", TRANSACTION_MS / 1000);
    transaction->expired = true;
    transaction_fail(transaction, &error);
}

bool transaction_has_expired(const struct transaction *transaction)
{
    return transaction->expired;
}

static void ask_after_batch(struct timer *timer);

struct transaction *transaction_begin(struct gateway *gateway)
{
    struct transaction *transaction = NEW(struct transaction);
    job_start(&transaction->job, gateway, NULL, release);
    timer_init(&transaction->timeout, gateway->scheduler, on_timeout);
    timer_init(&transaction->poll, gateway->scheduler, ask_after_batch);
    return transaction;
}

static enum status begin_step(struct transaction *transaction, uint32_t group, size_t bytes, struct error *error)
{
    struct gateway *gateway = transaction->job.gateway;
    if (transaction->failure.code != RB_OK) {
        *error = transaction->failure;
        return error->code;
    }
    if (transaction->meter == NULL)
        transaction->meter = meter_retain(channel_to(gateway, group)->meter);
    struct meter *meter = transaction->meter;
    if (meter->gathered_bytes + bytes >
        (meter->unfinished_bytes_max > 0 ? meter->unfinished_bytes_max : GATHERED_BYTES_MAX))
        return error_set(error, RB_BUSY, "the namespace has too much in open transactions on this node");
    meter->gathered_bytes += bytes;
    transaction->counted_bytes += bytes;
    if (!timer_is_running(&transaction->timeout))
        timer_start(&transaction->timeout, TRANSACTION_MS);
    return RB_OK;
}

static enum status end_step(struct transaction *transaction, enum status status, const struct error *error)
{
    if (status != RB_OK)
        transaction_fail(transaction, error);
    return status;
}

static enum status add_messages(struct transaction *transaction, struct address address, const struct address *via,
                                const struct incoming_message *messages, size_t count, struct error *error)
{
    struct gateway *gateway = transaction->job.gateway;
    uint8_t partitions[BATCH_MESSAGES_MAX];
    bool mixed;
    if (gateway_check_send(gateway, address, via, error) != RB_OK ||
        route_messages(gateway, address, messages, count, partitions, &mixed, error) != RB_OK)
        return error->code;
    const struct catalog *catalog = gateway_catalog(gateway);
    const struct name_space *space = catalog_namespace(catalog, catalog_entity(catalog, address.entity)->namespace_id);
    size_t earlier, bytes = 0;
    outgoing_of(transaction, &earlier);
    if (!transaction->is_batch && earlier + count > space->quotas.values[QUOTA_TRANSACTION_MESSAGES])
        return error_set(error, RB_QUOTA, "Cannot send more than %" PRIu64 " messages in a single transaction.",
                         space->quotas.values[QUOTA_TRANSACTION_MESSAGES]);
    for (size_t i = 0; i < count; i++)
        bytes += messages[i].encoded.size;
    if (begin_step(transaction, (uint32_t)address.entity, bytes, error) != RB_OK ||
        meter_check_storage(transaction->meter, error) != RB_OK ||
        meter_check_credits(transaction->meter, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < count; i++) {
        uint32_t group = (uint32_t)address.entity + partitions[i];
        struct outgoing outgoing = {
            transaction->bodies.size,     messages[i].encoded.size, group, catalog_group_alias(catalog, group), 0,
            bulk_retain(messages[i].bulk)};
        buffer_put(&transaction->bodies, messages[i].encoded);
        buffer_put(&transaction->outgoing, bytes_of(&outgoing, sizeof outgoing));
    }
    return RB_OK;
}

enum status transaction_send(struct transaction *transaction, struct address address, const struct address *via,
                             const struct incoming_message *messages, size_t count, struct error *error)
{
    if (via != NULL && transaction->via_entity == 0 && transaction->home == 0) {
        transaction->via_entity = via->entity;
        transaction->via_subscription = via->subscription;
    }
    return end_step(transaction, add_messages(transaction, address, via, messages, count, error), error);
}

/* Takes over `operation`, which holds the step with its number. */
static enum status add_step(struct transaction *transaction, uint32_t group, uint32_t subscription,
                            struct buffer *operation, struct error *error)
{
    enum status status = begin_step(transaction, group, operation->size, error);
    if (status == RB_OK && transaction->home != 0 && transaction->home != group)
        status = error_set(
            error, RB_NOT_ALLOWED,
            "Local transactions cannot span multiple top-level entities such as queue or topic, nor partitions.");
    if (status == RB_OK && transaction->steps.size + operation->size > STEPS_BYTES_MAX)
        status = error_set(error, RB_TOO_LARGE, "a transaction's settlements and session states have at most %d bytes",
                           STEPS_BYTES_MAX);
    if (status == RB_OK && transaction->home == 0) {
        transaction->home = group;
        transaction->via_subscription = subscription;
    }
    if (status == RB_OK)
        buffer_put_sized(&transaction->steps, buffer_bytes(operation));
    buffer_free(operation);
    return end_step(transaction, status, error);
}

/* A step for each partition that the items name, so that more than one fails the transaction. */
static enum status add_named(struct transaction *transaction, struct address address, enum settlement settlement,
                             const struct lock_token *tokens, const uint64_t *sequences, size_t count,
                             struct bytes amendments, struct error *error)
{
    const struct entity *entity = route_entity(transaction->job.gateway, address, error);
    if (entity == NULL ||
        check_item_count(count, tokens != NULL ? "lock tokens" : "sequence numbers", error) != RB_OK ||
        check_amendments(amendments, error) != RB_OK)
        return end_step(transaction, error->code, error);
    for (uint32_t partition = 0; partition < entity->partition_count; partition++) {
        struct buffer operation = {0};
        buffer_put_u8(&operation, tokens != NULL ? OPERATION_SETTLE : OPERATION_CANCEL);
        size_t written = tokens != NULL ? write_settlement(&operation, entity, partition, address, settlement, tokens,
                                                           count, amendments)
                                        : write_sequences(&operation, entity, partition, sequences, count);
        if (written == 0)
            buffer_free(&operation);
        else if (add_step(transaction, entity->partitions[partition].group, address.subscription, &operation, error) !=
                 RB_OK)
            return error->code;
    }
    return RB_OK;
}

enum status transaction_settle(struct transaction *transaction, struct address address, enum settlement settlement,
                               const struct lock_token *tokens, size_t count, struct bytes amendments,
                               struct error *error)
{
    struct gateway *gateway = transaction->job.gateway;
    if (injection_is_armed(&gateway->injection) &&
        injection_draw(gateway, address, ON_SETTLE, FAULT_BIT(FAULT_EXPIRE_LOCKS)).kind != FAULT_NONE)
        injection_expire(gateway, address, tokens, count);
    return add_named(transaction, address, settlement, tokens, NULL, count, amendments, error);
}

enum status transaction_cancel_scheduled(struct transaction *transaction, struct address address,
                                         const uint64_t *sequences, size_t count, struct error *error)
{
    if (check_schedulable(address, error) != RB_OK)
        return end_step(transaction, error->code, error);
    return add_named(transaction, address, SETTLE_COMPLETE, NULL, sequences, count, (struct bytes){0}, error);
}

enum status transaction_set_session_state(struct transaction *transaction, struct receiver *receiver,
                                          const struct bytes *state, struct error *error)
{
    const struct tap *tap = session_tap(receiver, error);
    if (tap == NULL)
        return end_step(transaction, error->code, error);
    struct buffer operation = {0};
    buffer_put_u8(&operation, OPERATION_SET_STATE);
    buffer_put_varint(&operation, tap->listener.id);
    if (session_write_state(&operation, state, error) == RB_OK)
        return add_step(transaction, tap->channel->group, receiver->address.subscription, &operation, error);
    buffer_free(&operation);
    return end_step(transaction, error->code, error);
}

/* The same target is always reached through the same partition, which keeps its messages in order. */
static uint32_t way_to(struct gateway *gateway, uint32_t target, uint64_t via_entity)
{
    const struct entity *via = catalog_entity(gateway_catalog(gateway), via_entity);
    if (via == NULL || target - via->id < via->partition_count)
        return target;
    return via->partitions[target % via->partition_count].group;
}

static uint32_t choose_home(const struct transaction *transaction)
{
    size_t count;
    const struct outgoing *outgoing = outgoing_of(transaction, &count);
    if (transaction->home != 0 || count == 0)
        return transaction->home;
    return way_to(transaction->job.gateway, outgoing[0].group, transaction->via_entity);
}

/* What is wrong with the message is reported when it is sent. */
struct bulk *bulk_start(struct gateway *gateway, struct address address, const struct address *via,
                        const struct transaction *transaction, struct bytes head)
{
    uint32_t home = transaction != NULL ? choose_home(transaction) : 0;
    if (home != 0)
        return bulk_start_in(gateway, home);
    uint8_t partition = 0;
    bool mixed;
    struct error error;
    if (route_messages(gateway, address, &(struct incoming_message){.encoded = head}, 1, &partition, &mixed, &error) !=
        RB_OK)
        partition = 0;
    return bulk_start_in(gateway, way_to(gateway, (uint32_t)address.entity + partition, via != NULL ? via->entity : 0));
}

static void conclude(struct transaction *transaction);

static void on_copying(struct call *call, const struct error *failure)
{
    (void)failure;
    conclude(CONTAINER_OF(call, struct transaction, copying));
}

/* A settlement may have fixed the home after a bulk was sent off. False while one is being copied there. */
static bool bring_bulks_home(struct transaction *transaction, uint32_t home)
{
    size_t count;
    struct outgoing *outgoing = outgoing_of(transaction, &count);
    transaction->copying.done = on_copying;
    for (size_t i = 0; i < count; i++) {
        struct bulk *bulk = outgoing[i].bulk;
        if (bulk != NULL && bulk_group(bulk) != home) {
            if (transaction->copy == NULL)
                transaction->copy = bulk_start_in(transaction->job.gateway, home);
            if (!bulk_copy(bulk, transaction->copy, &transaction->copying))
                return false;
            if (bulk_failure(bulk) == NULL) {
                bulk_release(bulk);
                bulk = outgoing[i].bulk = transaction->copy;
                transaction->copy = NULL;
            }
        }
        if (bulk_failure(bulk) != NULL)
            transaction_fail(transaction, bulk_failure(bulk));
    }
    return true;
}

static void stage_messages(struct transaction *transaction, struct channel *home, uint64_t number)
{
    size_t count;
    const struct outgoing *outgoing = outgoing_of(transaction, &count);
    for (size_t i = 0; i < count;) {
        struct request *request = request_new(OPERATION_STAGE);
        buffer_put_varint(&request->operation, number);
        buffer_put_varint(&request->operation, i);
        for (; i < count && request->operation.size < STAGE_BYTES_FULL; i++) {
            struct carried_message carried =
                bulk_carry(outgoing[i].bulk, bytes_of(transaction->bodies.data + outgoing[i].offset, outgoing[i].size));
            carried_message_write(&request->operation, &carried);
            request->messages++;
        }
        channel_submit(home, request, NULL);
    }
}

/* The other steps come first, so that what they free is there for the sends. */
static struct request *commit_request(const struct transaction *transaction, uint64_t number)
{
    size_t count;
    const struct outgoing *outgoing = outgoing_of(transaction, &count);
    struct request *request = request_new(OPERATION_COMMIT);
    struct buffer step = {0};
    bool via_is_home =
        transaction->home != 0 || catalog_entity(gateway_catalog(transaction->job.gateway), transaction->via_entity);
    buffer_put_varint(&request->operation, number);
    buffer_put(&request->operation, buffer_bytes(&transaction->steps));
    for (size_t i = 0; i < count; i++, step.size = 0) {
        buffer_put_u8(&step, OPERATION_SEND_STAGED);
        buffer_put_varint(&step, i);
        buffer_put_varint(&step, outgoing[i].reserved_sequence);
        buffer_put_varint(&step, outgoing[i].alias);
        buffer_put_varint(&step, via_is_home ? transaction->via_subscription : 0);
        buffer_put_sized(&request->operation, buffer_bytes(&step));
    }
    buffer_free(&step);
    return request;
}

static void tell_numbers(const struct transaction *transaction, struct schedule_call *call, size_t first, size_t end)
{
    size_t count;
    const struct outgoing *outgoing = outgoing_of(transaction, &count);
    for (size_t i = first; i < end; i++)
        call->numbered(call, outgoing[i].reserved_sequence);
}

static bool home_exists(const struct transaction *transaction)
{
    return catalog_group_entity(gateway_catalog(transaction->job.gateway), transaction->home) != NULL;
}

static void on_batch_answered(struct call *call, struct reader *result)
{
    struct buffer *undelivered = &CONTAINER_OF(call, struct transaction, commit)->undelivered;
    undelivered->size = 0;
    buffer_put(undelivered, result->rest);
}

/* A batch is acknowledged once all its parts have arrived, or the sender's next message could overtake one. */
static void on_batch_reported(struct call *call, const struct error *failure)
{
    struct transaction *transaction = CONTAINER_OF(call, struct transaction, commit);
    struct gateway *gateway = transaction->job.gateway;
    uint64_t waited_ms = scheduler_now_ms(gateway->scheduler) - transaction->committed_ms;
    if (failure == NULL && transaction->undelivered.size == 0) {
        if (transaction->batch != NULL && transaction->job.caller != NULL)
            tell_numbers(transaction, transaction->batch, 0, transaction->outgoing.size / sizeof(struct outgoing));
        job_finish(&transaction->job, NULL);
    } else if (failure == NULL && waited_ms < gateway->request_timeout_ms) {
        timer_start(&transaction->poll, MIN(1 + waited_ms / 4, (uint64_t)POLL_MS_MAX));
    } else {
        struct error late;
        error_set(&late, RB_TIMEOUT, "The batch is stored, but has not reached all its partitions yet.");
        job_finish(&transaction->job, &late);
    }
}

static void ask_after_batch(struct timer *timer)
{
    struct transaction *transaction = CONTAINER_OF(timer, struct transaction, poll);
    transaction->commit.done = on_batch_reported;
    if (!home_exists(transaction)) {
        struct error gone;
        gateway_entity_gone(&gone);
        gateway_refuse(transaction->job.gateway, &transaction->commit, &gone);
        return;
    }
    struct request *request = request_new(OPERATION_UNDELIVERED);
    buffer_put(&request->operation, buffer_bytes(&transaction->undelivered));
    request->answered = on_batch_answered;
    channel_submit(channel_to(transaction->job.gateway, transaction->home), request, &transaction->commit);
}

/* A commit that timed out or was turned away may never be applied, and what was staged for it would then stay. */
static void unstage(struct transaction *transaction)
{
    struct request *request = request_new(OPERATION_STAGE);
    buffer_put_varint(&request->operation, 0);
    buffer_put_varint(&request->operation, 0);
    request->essential = true;
    channel_submit(channel_to(transaction->job.gateway, transaction->home), request, NULL);
}

static void on_committed(struct call *call, const struct error *failure)
{
    struct transaction *transaction = CONTAINER_OF(call, struct transaction, commit);
    if (failure != NULL && (failure->code == RB_TIMEOUT || failure->code == RB_BUSY) && home_exists(transaction))
        unstage(transaction);
    transaction->committed_ms = scheduler_now_ms(transaction->job.gateway->scheduler);
    if (failure == NULL && transaction->is_batch)
        ask_after_batch(&transaction->poll);
    else
        job_finish(&transaction->job, failure);
}

/* Once the client has decided, and the last reservation is in. */
static void conclude(struct transaction *transaction)
{
    struct gateway *gateway = transaction->job.gateway;
    if (!transaction->ended || !LIST_EMPTY(&transaction->reservations))
        return;
    if (!transaction->committing) {
        job_finish(&transaction->job, NULL);
        return;
    }
    timer_stop(&transaction->timeout);
    transaction->commit.done = on_committed;
    uint32_t home = transaction->copy != NULL ? bulk_group(transaction->copy) : choose_home(transaction);
    struct error gone;
    gateway_entity_gone(&gone);
    if (home != 0 && catalog_group_entity(gateway_catalog(gateway), home) == NULL)
        transaction_fail(transaction, &gone);
    if (!bring_bulks_home(transaction, home))
        return;
    if (transaction->failure.code != RB_OK || home == 0) {
        gateway_refuse(gateway, &transaction->commit,
                       transaction->failure.code != RB_OK ? &transaction->failure : NULL);
        return;
    }
    uint64_t number = ++gateway->last_transaction;
    stage_messages(transaction, channel_to(gateway, home), number);
    channel_submit(channel_to(gateway, home), commit_request(transaction, number), &transaction->commit);
    transaction->home = home;
    drop_content(transaction);
}

static struct strike draw_in_group(struct gateway *gateway, uint32_t group, uint32_t subscription,
                                   enum fault_moment moment)
{
    const struct entity *entity = catalog_group_entity(gateway_catalog(gateway), group);
    if (entity == NULL)
        return (struct strike){0};
    return injection_draw(gateway, (struct address){.entity = entity->id, .subscription = subscription}, moment,
                          ANY_FAULT & ~FAULT_BIT(FAULT_EXPIRE_LOCKS));
}

/* The commit stands for its settlements and its sends. A batch has met the faults as a send already. */
static bool faults_admit(struct transaction *transaction, struct call **call)
{
    struct gateway *gateway = transaction->job.gateway;
    if (transaction->is_batch || transaction->failure.code != RB_OK)
        return true;
    struct strike strike = draw_in_group(gateway, transaction->home, transaction->via_subscription, ON_SETTLE);
    size_t count;
    const struct outgoing *outgoing = outgoing_of(transaction, &count);
    for (size_t i = 0; i < count && strike.kind == FAULT_NONE; i++)
        if (i == 0 || outgoing[i].group != outgoing[i - 1].group)
            strike = draw_in_group(gateway, outgoing[i].group, 0, ON_SEND);
    return strike_admits(gateway, strike, PLAIN_CALL, call);
}

void transaction_commit(struct transaction *transaction, struct call *call)
{
    if (injection_is_armed(&transaction->job.gateway->injection) && !faults_admit(transaction, &call)) {
        transaction_rollback(transaction);
        return;
    }
    call_start(&transaction->job.caller, call);
    transaction->ended = transaction->committing = true;
    conclude(transaction);
}

void transaction_rollback(struct transaction *transaction)
{
    transaction->ended = true;
    conclude(transaction);
}

static void on_reserved(struct call *step, struct reader *result)
{
    struct reservation *reservation = CONTAINER_OF(step, struct reservation, step);
    size_t count;
    struct outgoing *outgoing = outgoing_of(reservation->transaction, &count);
    for (uint64_t sequence = reader_varint(result); reservation->run > 0; reservation->run--)
        outgoing[reservation->next++].reserved_sequence = sequence++;
}

static void reserve_next_run(struct reservation *reservation)
{
    struct gateway *gateway = reservation->transaction->job.gateway;
    size_t count;
    const struct outgoing *run = outgoing_of(reservation->transaction, &count) + reservation->next;
    struct error gone;
    gateway_entity_gone(&gone);
    if (reservation->next == reservation->end || catalog_group_entity(gateway_catalog(gateway), run->group) == NULL) {
        gateway_refuse(gateway, &reservation->step, reservation->next == reservation->end ? NULL : &gone);
        return;
    }
    while (reservation->next + reservation->run < reservation->end && run[reservation->run].group == run->group)
        reservation->run++;
    struct request *request = request_new(OPERATION_RESERVE);
    buffer_put_varint(&request->operation, reservation->run);
    request->answered = on_reserved;
    channel_submit(channel_to(gateway, run->group), request, &reservation->step);
}

static void on_run_reserved(struct call *step, const struct error *failure)
{
    struct reservation *reservation = CONTAINER_OF(step, struct reservation, step);
    struct transaction *transaction = reservation->transaction;
    if (failure == NULL && reservation->next < reservation->end) {
        reserve_next_run(reservation);
        return;
    }
    if (failure != NULL)
        transaction_fail(transaction, failure);
    else if (reservation->caller != NULL)
        tell_numbers(transaction, CONTAINER_OF(reservation->caller, struct schedule_call, call), reservation->first,
                     reservation->end);
    call_finish(&reservation->caller, failure); /* It may end the transaction, which then waits for us. */
    LIST_REMOVE(reservation, link);
    free(reservation);
    conclude(transaction);
}

/* For the last `count` messages. */
static void reserve(struct transaction *transaction, size_t count, struct call *caller)
{
    struct reservation *reservation = NEW(struct reservation);
    reservation->transaction = transaction;
    reservation->step.done = on_run_reserved;
    outgoing_of(transaction, &reservation->end);
    reservation->first = reservation->next = reservation->end - count;
    call_start(&reservation->caller, caller);
    LIST_INSERT_HEAD(&transaction->reservations, reservation, link);
    reserve_next_run(reservation);
}

void transaction_schedule(struct transaction *transaction, struct address address,
                          const struct incoming_message *messages, size_t count, struct schedule_call *call)
{
    struct error error;
    if (transaction_send(transaction, address, NULL, messages, count, &error) == RB_OK)
        reserve(transaction, count, &call->call);
    else
        gateway_refuse(transaction->job.gateway, &call->call, &error);
}

void transaction_send_batch(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                            size_t count, struct schedule_call *schedule, struct call *call)
{
    struct transaction *transaction = transaction_begin(gateway);
    struct error error;
    transaction->is_batch = true;
    transaction->batch = schedule;
    if (end_step(transaction, add_messages(transaction, address, NULL, messages, count, &error), &error) == RB_OK &&
        schedule != NULL)
        reserve(transaction, count, NULL);
    transaction_commit(transaction, call);
}
