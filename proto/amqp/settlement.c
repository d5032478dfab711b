/* Dispositions in both directions, and the table of deliveries that await the client's. */
#include "base/containers.h"

#include "proto/amqp/session.h"

/* A table and not a ring by id, because one delivery may stay unsettled while millions pass it. */
struct amqp_unsettled {
    uint64_t key;
    struct amqp_link *link;
    uint8_t tag[AMQP_TAG_BYTES];
    LIST_ENTRY(amqp_unsettled) in_link;
    UT_hash_handle hh;
};

static uint64_t key_of(const struct amqp_session *session, uint32_t id)
{
    return (uint64_t)session->channel << 32 | id;
}

static void forget(struct amqp_connection *connection, struct amqp_unsettled *entry)
{
    CHECK(connection->unsettled != NULL);
    LIST_REMOVE(entry, in_link);
    HASH_DEL(connection->unsettled, entry);
    free(entry);
}

void settlement_track(struct amqp_link *link, uint32_t id, const uint8_t tag[AMQP_TAG_BYTES])
{
    struct amqp_connection *connection = link->session->connection;
    struct amqp_unsettled *entry = memory_allocate(sizeof *entry);
    entry->key = key_of(link->session, id);
    entry->link = link;
    memcpy(entry->tag, tag, sizeof entry->tag);
    LIST_INSERT_HEAD(&link->unsettled, entry, in_link);
    HASH_ADD(hh, connection->unsettled, key, sizeof entry->key, entry);
    if (HASH_COUNT(connection->unsettled) > AMQP_UNSETTLED_MAX)
        forget(connection, connection->unsettled);
}

void settlement_forget_link(struct amqp_link *link)
{
    struct amqp_unsettled *entry, *next;
    LIST_FOREACH_SAFE (entry, &link->unsettled, in_link, next)
        forget(link->session->connection, entry);
}

static struct amqp_unsettled *find(const struct amqp_session *session, uint32_t id)
{
    uint64_t key = key_of(session, id);
    struct amqp_unsettled *entry;
    HASH_FIND(hh, session->connection->unsettled, &key, sizeof key, entry);
    return entry;
}

/* False if no such delivery is unsettled. */
static bool decide(struct amqp_session *session, uint32_t id, const struct amqp_disposition *disposition)
{
    struct amqp_unsettled *entry = find(session, id);
    if (entry == NULL)
        return false;
    struct amqp_link *link = entry->link;
    struct amqp_verdict verdict = {.id = id, .settled = disposition->settled, .state = disposition->state};
    memcpy(verdict.tag, entry->tag, sizeof verdict.tag);
    forget(session->connection, entry);
    link->handler->decided(link, &verdict);
    return true;
}

/* For a range that is wider than the table. The ids are gathered first, since a handler may close its link. */
static uint64_t decide_sparse(struct amqp_session *session, const struct amqp_disposition *disposition)
{
    struct amqp_unsettled *table = session->connection->unsettled;
    uint32_t *ids = memory_resize(NULL, HASH_COUNT(table), sizeof *ids);
    size_t count = 0, decided = 0;
    for (const struct amqp_unsettled *entry = table; entry != NULL; entry = entry->hh.next) {
        uint32_t id = (uint32_t)entry->key;
        if (entry->link->session == session && id - disposition->first <= disposition->last - disposition->first)
            ids[count++] = id;
    }
    for (size_t i = 0; i < count; i++)
        decided += decide(session, ids[i], disposition);
    free(ids);
    return decided;
}

static bool awaits_a_detach(const struct amqp_session *session)
{
    const struct amqp_link *link;
    LIST_FOREACH (link, &session->links, in_session)
        if (link->phase == AMQP_LINK_CLOSED && link->attach.client_receives)
            return true;
    return false;
}

void settlement_receive(struct amqp_session *session, const struct amqp_disposition *disposition)
{
    struct amqp_connection *connection = session->connection;
    bool has_outcome = disposition->state.type != AMQP_NULL && amqp_code_of(disposition->state) != AMQP_RECEIVED;
    if (!disposition->client_receives || (!has_outcome && !disposition->settled))
        return;
    uint32_t span = disposition->last - disposition->first, held = HASH_COUNT(connection->unsettled);
    uint64_t decided = span > held ? decide_sparse(session, disposition) : 0;
    for (uint32_t i = 0; span <= held && i <= span; i++)
        decided += decide(session, disposition->first + i, disposition);
    if (decided > span)
        return;

    struct amqp_transaction_id transaction = amqp_state_transaction(disposition->state);
    if (transaction.present && awaits_a_detach(session))
        connection->handler->step_dropped(connection, &transaction);
    /* A few bytes can cost a walk through the whole table, during which the thread serves nobody else. */
    connection->futile_steps += MIN(span, held) - decided;
    if (connection->futile_steps > AMQP_FUTILE_STEPS_MAX)
        amqp_connection_close(connection, AMQP_RESOURCE_LIMIT_EXCEEDED,
                              "too many dispositions have named ranges of deliveries that are not unsettled");
}

/* Writes all that comes before the state. */
static struct frame begin_disposition(struct amqp_session *session, bool client_receives, uint32_t first, uint32_t last,
                                      bool settled)
{
    struct frame frame = frame_begin(session->connection->out, session->channel, AMQP_DISPOSITION);
    amqp_put_boolean(frame.out, !client_receives);
    amqp_put_uint(frame.out, first);
    amqp_put_uint(frame.out, last);
    amqp_put_boolean(frame.out, settled);
    return frame;
}

static void end_disposition(struct amqp_session *session, struct frame frame)
{
    amqp_put_boolean(frame.out, false); /* batchable */
    frame_send(session->connection, frame);
}

static void put_outcome(struct amqp_session *session, struct frame frame, enum amqp_code outcome,
                        const struct amqp_fault *fault)
{
    size_t list = amqp_begin_described_list(frame.out, outcome);
    if (outcome == AMQP_REJECTED)
        frame_put_fault(session->connection, frame, fault);
    else if (outcome == AMQP_MODIFIED)
        amqp_put_nulls(frame.out, 3);
    amqp_end(frame.out, list);
}

static void send_disposition(struct amqp_session *session, bool client_receives, uint32_t first, uint32_t last,
                             enum amqp_code outcome, const struct amqp_fault *fault)
{
    struct frame frame = begin_disposition(session, client_receives, first, last, true);
    put_outcome(session, frame, outcome, fault);
    end_disposition(session, frame);
}

static void send_run(struct amqp_session *session, bool client_receives)
{
    struct accepted_run *run = &session->accepted[client_receives];
    if (run->count > 0)
        send_disposition(session, client_receives, run->first, run->first + run->count - 1, AMQP_ACCEPTED, NULL);
    run->count = 0;
}

void settlement_flush(struct amqp_session *session)
{
    if (!session->awaits_flush)
        return;
    session->awaits_flush = false;
    LIST_REMOVE(session, to_flush);
    send_run(session, false);
    send_run(session, true);
}

void amqp_link_settle(struct amqp_link *link, uint32_t id, enum amqp_code outcome, const struct amqp_fault *fault)
{
    struct amqp_session *session = link->session;
    bool client_receives = link->attach.client_receives;
    struct accepted_run *run = &session->accepted[client_receives];
    /* A run never wraps round to 0, since clients loop from first to last. */
    if (outcome != AMQP_ACCEPTED || id != (uint64_t)run->first + run->count)
        send_run(session, client_receives);
    if (outcome != AMQP_ACCEPTED) {
        send_disposition(session, client_receives, id, id, outcome, fault);
        return;
    }
    if (run->count++ == 0)
        run->first = id;
    if (!session->awaits_flush) {
        session->awaits_flush = true;
        LIST_INSERT_HEAD(&session->connection->sessions_to_flush, session, to_flush);
        frame_request_flush(session->connection);
    }
}

/* A declared state is a txn-id alone; a transactional one has the outcome after it. */
static void send_with_transaction(struct amqp_link *link, uint32_t id, bool settled,
                                  const struct amqp_transaction_id *transaction, enum amqp_code outcome)
{
    struct frame frame = begin_disposition(link->session, link->attach.client_receives, id, id, settled);
    size_t state =
        amqp_begin_described_list(frame.out, outcome == AMQP_DECLARED ? AMQP_DECLARED : AMQP_TRANSACTIONAL_STATE);
    amqp_put_binary(frame.out, bytes_of(transaction->bytes, transaction->size));
    if (outcome != AMQP_DECLARED)
        put_outcome(link->session, frame, outcome, NULL);
    amqp_end(frame.out, state);
    end_disposition(link->session, frame);
}

void amqp_link_settle_declared(struct amqp_link *link, uint32_t id, const struct amqp_transaction_id *transaction)
{
    send_with_transaction(link, id, true, transaction, AMQP_DECLARED);
}

void amqp_link_settle_within(struct amqp_link *link, uint32_t id, const struct amqp_transaction_id *transaction,
                             enum amqp_code outcome)
{
    send_with_transaction(link, id, true, transaction, outcome);
}

void amqp_link_answer_within(struct amqp_link *link, const struct amqp_verdict *verdict,
                             const struct amqp_transaction_id *transaction, enum amqp_code outcome)
{
    settlement_track(link, verdict->id, verdict->tag);
    send_with_transaction(link, verdict->id, false, transaction, outcome);
}

void amqp_link_conclude(struct amqp_link *link, uint32_t id, enum amqp_code outcome)
{
    struct amqp_unsettled *entry = find(link->session, id);
    if (entry == NULL)
        return;
    forget(link->session->connection, entry);
    amqp_link_settle(link, id, outcome, NULL);
}
