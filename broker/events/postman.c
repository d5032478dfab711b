#include "broker/events/postman.h"

#include "broker/events/ledgers.h"
#include "broker/events/posts.h"
#include "broker/gateway/admission.h"

/* For one ledger. */
struct postal_round {
    struct postman *postman;
    struct webhook_key key;
    struct ledger_of_events ledger;
    uint64_t number; /* of the event that is being posted */
    struct call turn;
    bool has_turn;
    struct web_call post;
    struct call report;
    struct timer rest;
    bool seen;
    UT_hash_handle hh;
};

static bool is_on_duty(const struct postman *postman)
{
    const struct keeper *keeper = postman->gateway->keeper;
    return keeper->started && keeper->service.open;
}

static const struct webhook *webhook_of(const struct postal_round *round)
{
    return catalog_webhook(gateway_catalog(round->postman->gateway), round->key);
}

/* Only while it has a webhook. */
static const char *namespace_of(const struct postal_round *round)
{
    return catalog_namespace(gateway_catalog(round->postman->gateway), round->key.namespace_id)->name;
}

static void on_rested(struct timer *timer)
{
    task_queue(&CONTAINER_OF(timer, struct postal_round, rest)->postman->work);
}

static void on_reported(struct call *call, const struct error *failure)
{
    struct postal_round *round = CONTAINER_OF(call, struct postal_round, report);
    if (failure != NULL && !timer_is_running(&round->rest))
        timer_start(&round->rest, POST_RETRY_MS_MIN);
    task_queue(&round->postman->work);
}

/* As in Event Grid, two statuses say that this very event will never do. */
static enum post_outcome outcome_of(const struct web_call *post, const struct error *failure, struct error *cause)
{
    if (post_check_answer(post, failure, cause) == RB_OK)
        return POST_DELIVERED;
    return failure == NULL && (post->status == 400 || post->status == 413) ? POST_REJECTED : POST_FAILED;
}

static void on_posted(struct call *call, const struct error *failure)
{
    struct postal_round *round = CONTAINER_OF(call, struct postal_round, post.call);
    struct gateway *gateway = round->postman->gateway;
    const struct webhook *webhook = webhook_of(round);
    struct error cause = {0};
    enum post_outcome outcome = outcome_of(&round->post, failure, &cause);
    if (outcome == POST_FAILED)
        timer_start(&round->rest,
                    MIN((uint64_t)POST_RETRY_MS_MIN << MIN(round->ledger.attempts, 16U), (uint64_t)POST_RETRY_MS_MAX));
    if (webhook != NULL && (outcome == POST_REJECTED || (outcome == POST_FAILED && round->ledger.attempts == 0)))
        log_event(
            gateway->scheduler->platform, LOG_WARNING,
            outcome == POST_REJECTED ? "a webhook rejected an event" : "cannot deliver an event",
            LOG_FIELDS("namespace", namespace_of(round), "event_subscription", webhook->name, "cause", cause.text));
    ledgers_report(gateway, round->key, round->number, outcome, cause.text, &round->report);
}

static void on_turn(struct call *call, const struct error *failure)
{
    struct postal_round *round = CONTAINER_OF(call, struct postal_round, turn);
    round->has_turn = failure == NULL;
    task_queue(&round->postman->work);
}

/* A namespace's clients decide how many events there are, so it pays for each post, as for a connection. */
static bool take_turn(struct postal_round *round)
{
    bool had_turn = round->has_turn;
    round->has_turn = false;
    return had_turn || gateway_admit(round->postman->gateway, round->key.namespace_id, CHORE_CONNECT_TLS, &round->turn);
}

static void go_on(struct postal_round *round, struct state *state)
{
    struct gateway *gateway = round->postman->gateway;
    const struct webhook *webhook = webhook_of(round);
    struct waiting_event first;
    if (call_is_running(&round->turn) || call_is_running(&round->post.call) || call_is_running(&round->report) ||
        timer_is_running(&round->rest))
        return;
    if (webhook == NULL) {
        ledgers_drop(gateway, round->key, &round->report);
    } else if (backlog_first_event(state, round->key, &first) && take_turn(round)) {
        round->number = first.number;
        struct post_office office = {round->postman->web, 0, webhook,
                                     catalog_namespace(gateway_catalog(gateway), round->key.namespace_id),
                                     gateway_time_ms(gateway)};
        post_event(&office, &first, round->ledger.attempts, &round->post);
    }
}

static struct postal_round *find_round(struct postman *postman, struct webhook_key key)
{
    struct postal_round *round;
    HASH_FIND(hh, postman->rounds, &key, sizeof key, round);
    if (round != NULL)
        return round;
    round = NEW(struct postal_round);
    *round = (struct postal_round){
        .postman = postman, .key = key, .turn.done = on_turn, .post.call.done = on_posted, .report.done = on_reported};
    timer_init(&round->rest, postman->gateway->scheduler, on_rested);
    HASH_ADD(hh, postman->rounds, key, sizeof key, round);
    return round;
}

static void make_rounds(struct state *state, void *context)
{
    struct ledger_of_events ledger;
    for (struct webhook_key key = {0}; backlog_next_ledger(state, &key, &ledger);) {
        struct postal_round *round = find_round(context, key);
        round->ledger = ledger;
        round->seen = true;
        go_on(round, state);
    }
}

static void drop_unseen_rounds(struct postman *postman)
{
    struct postal_round *round, *following;
    HASH_ITER (hh, postman->rounds, round, following) {
        if (round->seen) {
            round->seen = false;
            continue;
        }
        call_cancel(&round->turn);
        call_cancel(&round->post.call);
        call_cancel(&round->report);
        timer_stop(&round->rest);
        HASH_DEL(postman->rounds, round);
        free(round);
    }
}

static void work(struct task *task)
{
    struct postman *postman = CONTAINER_OF(task, struct postman, work);
    if (is_on_duty(postman))
        CHECK(state_query(group_state(postman->gateway->keeper->service.group), make_rounds, postman));
    drop_unseen_rounds(postman);
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct postal_round *round = CONTAINER_OF(examiner, struct postman, examiner)->rounds;
    for (; round != NULL; round = round->hh.next)
        if (round->ledger.attempts > 0 && webhook_of(round) != NULL)
            findings_add(findings, SEVERITY_WARNING, 0, "webhook-failing",
                         text_format("Events for %s in the namespace %s cannot be delivered: %s.",
                                     webhook_of(round)->name, namespace_of(round), round->ledger.failure),
                         text_format("See `raftbus event-subscription list --namespace %s`.", namespace_of(round)));
}

static void collect(struct metric_source *source, struct samples *samples)
{
    static const struct metric waiting = {"raftbus_events_waiting", METRIC_GAUGE,
                                          "Events that a webhook has yet to take."},
                               delivered = {"raftbus_events_delivered_total", METRIC_COUNTER,
                                            "Events that it has taken."},
                               dropped = {"raftbus_events_dropped_total", METRIC_COUNTER,
                                          "Those that it rejected, or that found no room."},
                               failures = {"raftbus_event_failures_total", METRIC_COUNTER,
                                           "Posts that it did not answer with success."};
    const struct postal_round *round = CONTAINER_OF(source, struct postman, metrics)->rounds;
    for (; round != NULL; round = round->hh.next) {
        if (webhook_of(round) == NULL)
            continue;
        const char *const *labels = LABELS("bus", namespace_of(round), "event_subscription", webhook_of(round)->name);
        samples_add(samples, &waiting, labels, (double)round->ledger.waiting);
        samples_add(samples, &delivered, labels, (double)round->ledger.delivered);
        samples_add(samples, &dropped, labels, (double)round->ledger.dropped);
        samples_add(samples, &failures, labels, (double)round->ledger.failures);
    }
}

void postman_init(struct postman *postman, struct gateway *gateway, struct web *web)
{
    *postman =
        (struct postman){.gateway = gateway, .web = web, .examiner.examine = examine, .metrics.collect = collect};
    task_init(&postman->work, gateway->scheduler, STAGE_WORK, work);
    gateway->keeper->on_progress = &postman->work;
}

void postman_free(struct postman *postman)
{
    postman->gateway->keeper->on_progress = NULL;
    task_cancel(&postman->work);
    drop_unseen_rounds(postman);
}
