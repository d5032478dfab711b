#include "tests/simulator/errands.h"

enum { FAILOVER_MS_MAX = 4000 };

struct errand {
    struct operation operation;
    struct errands *errands;
    struct ledger *ledger;
    uint32_t node;
    uint64_t began, began_ms;
    void (*report)(struct errand *errand, enum status status);
    enum status expected_refusal; /* besides those that any operation may meet */

    size_t batch;
    struct grant *grant;
    enum settlement settlement;
    LIST_ENTRY(errand) link;
};

/* A node whose catalog is behind knows no such queue; protocols ask it only for those that it has resolved. A
 * leader whose catalog is behind has not told a new queue what it is. */
static bool is_expected(const struct errand *errand, enum status status)
{
    const struct simulation *simulation = errand->errands->simulation;
    return !was_refused(status) || status == errand->expected_refusal || status == RB_NOT_FOUND ||
           (status == RB_BUSY && !simulation->gentle) ||
           (status == RB_QUOTA && simulation->coverage->counts[COVERED_FULL_DISKS] > 0);
}

static void check_service(const struct errand *errand)
{
    struct simulation *simulation = errand->errands->simulation;
    if (!simulation_promises_service(simulation, errand->node, errand->began_ms) || errand->ledger->doomed)
        return;
    uint64_t took_ms = simulation->timeline->now_ms - errand->began_ms;
    if (errand->operation.outcome.code == RB_TIMEOUT || took_ms > FAILOVER_MS_MAX)
        timeline_fail(simulation->timeline,
                      "queue %" PRIu64 " answered node %" PRIu32 " \"%s\" after %" PRIu64
                      " ms, though a majority was with it",
                      errand->ledger->entity, errand->node, status_name(errand->operation.outcome.code), took_ms);
    simulation_count(simulation, COVERED_UNHARMED);
}

static void on_finished(struct operation *operation)
{
    struct errand *errand = CONTAINER_OF(operation, struct errand, operation);
    if (!is_expected(errand, operation->outcome.code))
        timeline_fail(errand->ledger->timeline, "queue %" PRIu64 " refused an operation without cause: %s",
                      errand->ledger->entity, operation->outcome.text);
    check_service(errand);
    errand->report(errand, operation->outcome.code);
    messages_free(&operation->peeked);
    LIST_REMOVE(errand, link);
    free(errand);
}

static struct operation *begin(struct errands *errands, uint32_t node, struct ledger *ledger, struct errand wanted)
{
    struct errand *errand = NEW(struct errand);
    *errand = wanted;
    errand->operation.finished = on_finished;
    errand->errands = errands;
    errand->ledger = ledger;
    errand->node = node;
    errand->began = ledger_moment(ledger);
    errand->began_ms = ledger->timeline->now_ms;
    LIST_INSERT_HEAD(&errands->running, errand, link);
    return &errand->operation;
}

static void on_stopping(struct world_watcher *watcher, uint32_t node)
{
    struct errand *errand, *following;
    LIST_FOREACH_SAFE (errand, &CONTAINER_OF(watcher, struct errands, watcher)->running, link, following) {
        if (errand->node == node) {
            call_cancel(&errand->operation.call);
            on_finished(&errand->operation);
        }
    }
}

void errands_init(struct errands *errands, struct simulation *simulation)
{
    *errands = (struct errands){.simulation = simulation, .watcher.stopping = on_stopping};
    world_watch(simulation->world, &errands->watcher);
}

void errands_free(struct errands *errands)
{
    CHECK(LIST_EMPTY(&errands->running));
    world_unwatch(&errands->watcher);
}

static bool are_done(void *errands)
{
    return LIST_EMPTY(&((struct errands *)errands)->running);
}

void errands_await(struct errands *errands)
{
    if (!world_run_until(errands->simulation->world, 60 * SECOND_MS, are_done, errands))
        timeline_fail(errands->simulation->timeline, "an operation never finished");
}

static struct address address_of(const struct ledger *ledger, enum subqueue subqueue)
{
    return subqueue == SUBQUEUE_MAIN ? main_queue(ledger->entity) : dead_letters(ledger->entity);
}

static void report_send(struct errand *errand, enum status status)
{
    ledger_send_ended(errand->ledger, errand->batch, status);
}

void errand_send(struct errands *errands, uint32_t node, struct ledger *ledger, const size_t *sizes, size_t count)
{
    struct world *world = errands->simulation->world;
    struct buffer *buffers = memory_zeroed(count, sizeof *buffers);
    struct bytes *bodies = memory_zeroed(count, sizeof *bodies);
    struct errand errand = {.report = report_send, .expected_refusal = RB_TOO_LARGE, .batch = ledger->count};
    for (size_t i = 0; i < count; i++) {
        ledger_send_began(ledger, world->nodes[node].process.boots * NODES_MAX + node, errand.batch, sizes[i],
                          &buffers[i]);
        bodies[i] = buffer_bytes(&buffers[i]);
    }
    start_send(world, node, ledger->entity, bodies, count, begin(errands, node, ledger, errand));
    for (size_t i = 0; i < count; i++)
        buffer_free(&buffers[i]);
    free(buffers);
    free(bodies);
}

static void report_settlement(struct errand *errand, enum status status)
{
    ledger_settle_ended(errand->ledger, errand->grant, errand->settlement, errand->began, status);
}

void errand_settle(struct errands *errands, uint32_t node, struct ledger *ledger, struct grant *grant,
                   enum settlement settlement)
{
    bool forbidden = settlement == SETTLE_DEAD_LETTER && grant->subqueue == SUBQUEUE_DEAD_LETTER;
    struct errand errand = {.report = report_settlement,
                            .expected_refusal = forbidden ? RB_NOT_ALLOWED : RB_LOCK_LOST,
                            .grant = grant,
                            .settlement = settlement};
    ledger_settle_began(ledger, grant, settlement);
    start_settle(errands->simulation->world, node, address_of(ledger, grant->subqueue), settlement, grant->token,
                 begin(errands, node, ledger, errand));
}

static void report_renewal(struct errand *errand, enum status status)
{
    ledger_renew_ended(errand->ledger, errand->grant, errand->began, status, errand->operation.renew.locked_until_ms);
}

void errand_renew(struct errands *errands, uint32_t node, struct ledger *ledger, struct grant *grant)
{
    struct errand errand = {.report = report_renewal, .expected_refusal = RB_LOCK_LOST, .grant = grant};
    start_renew(errands->simulation->world, node, address_of(ledger, grant->subqueue), grant->token,
                begin(errands, node, ledger, errand));
}

static void report_forgery(struct errand *errand, enum status status)
{
    if (status == RB_OK)
        timeline_fail(errand->ledger->timeline, "queue %" PRIu64 " obeyed a forged token", errand->ledger->entity);
    if (status == RB_LOCK_LOST)
        simulation_count(errand->errands->simulation, COVERED_FORGED_TOKENS);
}

void errand_forge(struct errands *errands, uint32_t node, struct ledger *ledger, const struct grant *grant)
{
    struct lock_token token = grant->token;
    enum subqueue subqueue = grant->subqueue;
    uint64_t bit = timeline_between(ledger->timeline, 0, 8 * sizeof token - 1);
    if (timeline_chance(ledger->timeline, 20))
        subqueue = subqueue == SUBQUEUE_MAIN ? SUBQUEUE_DEAD_LETTER : SUBQUEUE_MAIN;
    else
        token.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    struct errand errand = {.report = report_forgery, .expected_refusal = RB_LOCK_LOST};
    start_settle(errands->simulation->world, node, address_of(ledger, subqueue), SETTLE_COMPLETE, token,
                 begin(errands, node, ledger, errand));
}

static void report_peek(struct errand *errand, enum status status)
{
    if (status == RB_OK)
        ledger_peeked(errand->ledger, errand->began, errand->operation.peeked.list, errand->operation.peeked.count);
}

void errand_peek(struct errands *errands, uint32_t node, struct ledger *ledger, enum subqueue subqueue,
                 uint64_t sequence, uint32_t count)
{
    start_peek(errands->simulation->world, node, address_of(ledger, subqueue), sequence, count,
               begin(errands, node, ledger, (struct errand){.report = report_peek}));
}

static void report_inspection(struct errand *errand, enum status status)
{
    if (status == RB_OK)
        ledger_inspected(errand->ledger, errand->began, &errand->operation.inspect.counts);
}

void errand_inspect(struct errands *errands, uint32_t node, struct ledger *ledger)
{
    start_inspect(errands->simulation->world, node, ledger->entity,
                  begin(errands, node, ledger, (struct errand){.report = report_inspection}));
}
