/*     body   run's id: 8 | number: 8 | noise */
#include "broker/cli/bench/load.h"

#include <stdio.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/quantity.h"

#define MS_NS UINT64_C(1000000)
#define ERASE_LINE "\r\033[K"

enum { RUN_ID_BYTES = 8, REVIEW_MS = 500 };

/* A message that has yet to be answered, to arrive, or both. */
struct flight {
    uint32_t send;
    bool acknowledged, arrived;
    uint64_t started_ns;
    UT_hash_handle hh;
};

struct load {
    struct bench_handler handler;
    const struct load_plan *plan;
    struct load_tally *tally;
    struct error *failure; /* the first */
    struct loop loop;
    struct bench_client *client;
    struct buffer body;
    struct flight *flights;

    bool is_sending, is_behind, has_ended, shows_progress;
    uint64_t started_ns; /* 0 until the links are up */
    uint64_t heard_ns, reviewed_ns, reviewed_count;
    struct timer pace, review;
};

static struct load *load_of(struct bench_handler *handler)
{
    return CONTAINER_OF(handler, struct load, handler);
}

/* What is in flight is still received, so that it does not stay in a queue that is not ours. */
static void spoil(struct load *load, enum status code, const char *reason)
{
    if (load->failure->code == RB_OK)
        error_set(load->failure, code, "%s", reason);
    load->is_sending = false;
}

static void on_ended(struct bench_handler *handler, const struct error *failure)
{
    struct load *load = load_of(handler);
    if (failure != NULL)
        spoil(load, failure->code, failure->text);
    load->has_ended = true;
    timer_stop(&load->pace);
    timer_stop(&load->review);
    uv_stop(&load->loop.uv);
}

static size_t in_flight(const struct load *load)
{
    return HASH_COUNT(load->flights) + bench_client_unconfirmed(load->client);
}

static struct flight *find_flight(const struct load *load, uint32_t send)
{
    struct flight *flight;
    HASH_FIND(hh, load->flights, &send, sizeof send, flight);
    return flight;
}

static void land(struct load *load, struct flight *flight)
{
    CHECK(load->flights != NULL);
    HASH_DEL(load->flights, flight);
    free(flight);
}

static bool try_to_send(struct load *load, uint64_t started_ns)
{
    store_u64(load->body.data + RUN_ID_BYTES, load->tally->sent);
    if (in_flight(load) >= load->plan->in_flight || !bench_client_send(load->client, buffer_bytes(&load->body)))
        return false;
    struct flight *flight = NEW(struct flight);
    flight->send = (uint32_t)load->tally->sent++;
    flight->started_ns = started_ns;
    HASH_ADD(hh, load->flights, send, sizeof flight->send, flight);
    return true;
}

/* A paced message that the broker held up counts from when it was due, or a stall would hide in one sample. One that
 * only waited for the timer's next millisecond does not. */
static void send_paced(struct load *load, uint64_t now_ns)
{
    for (;;) {
        uint64_t due_ns = load->started_ns + (uint64_t)((double)load->tally->sent * 1e9 / (double)load->plan->rate);
        if (due_ns > now_ns) {
            load->is_behind = false;
            timer_start(&load->pace, (due_ns - now_ns) / MS_NS + 1);
            return;
        }
        if (!try_to_send(load, load->is_behind ? due_ns : now_ns)) {
            load->is_behind = true;
            return;
        }
    }
}

static void on_progressed(struct bench_handler *handler)
{
    struct load *load = load_of(handler);
    uint64_t now_ns = uv_hrtime();
    load->is_sending &= (now_ns - load->started_ns) / MS_NS < load->plan->duration_ms;
    if (load->is_sending && load->plan->rate > 0)
        send_paced(load, now_ns);
    else if (load->is_sending)
        while (try_to_send(load, now_ns))
            continue;
    else if (load->flights == NULL)
        bench_client_finish(load->client);
}

static void on_pace(struct timer *timer)
{
    on_progressed(&CONTAINER_OF(timer, struct load, pace)->handler);
}

static void on_opened(struct bench_handler *handler)
{
    struct load *load = load_of(handler);
    load->started_ns = load->heard_ns = load->reviewed_ns = uv_hrtime();
    load->is_sending = true;
}

static void on_answered(struct bench_handler *handler, uint32_t send, const char *refusal)
{
    struct load *load = load_of(handler);
    struct flight *flight = find_flight(load, send);
    if (flight == NULL || flight->acknowledged)
        return;
    load->heard_ns = uv_hrtime();
    if (refusal != NULL) {
        spoil(load, RB_NOT_ALLOWED, refusal);
        land(load, flight);
        return;
    }
    load->tally->acknowledged++;
    latencies_add(&load->tally->to_acknowledge, load->heard_ns - flight->started_ns);
    flight->acknowledged = true;
    if (flight->arrived)
        land(load, flight);
}

static bool on_arrived(struct bench_handler *handler, struct bytes body)
{
    struct load *load = load_of(handler);
    struct load_tally *tally = load->tally;
    if (body.size < LOAD_BODY_BYTES_MIN || !bytes_start_with(body, bytes_of(load->body.data, RUN_ID_BYTES))) {
        spoil(load, RB_NOT_ALLOWED, "somebody else's message arrived, so the run was stopped and it was given back");
        return false;
    }
    if (!bytes_equal(bytes_after(body, LOAD_BODY_BYTES_MIN),
                     bytes_after(buffer_bytes(&load->body), LOAD_BODY_BYTES_MIN)))
        spoil(load, RB_CORRUPT, "a message arrived changed");
    struct flight *flight = find_flight(load, (uint32_t)load_u64(body.data + RUN_ID_BYTES));
    if (flight == NULL || flight->arrived) {
        tally->duplicated++;
        return true;
    }
    load->heard_ns = uv_hrtime();
    tally->received++;
    tally->elapsed_ns = load->heard_ns - load->started_ns;
    latencies_add(&tally->to_receive, load->heard_ns - flight->started_ns);
    flight->arrived = true;
    if (flight->acknowledged)
        land(load, flight);
    return true;
}

static void show_progress(struct load *load, uint64_t now_ns)
{
    const struct load_tally *tally = load->tally;
    double rate = (double)(tally->received - load->reviewed_count) * 1e9 / (double)(now_ns - load->reviewed_ns);
    fprintf(stderr, ERASE_LINE "%.0f of %.0f s  %.0f msg/s  p99 %.2f ms  %" PRIu64 " received  %zu in flight",
            (double)(now_ns - load->started_ns) / 1e9, (double)load->plan->duration_ms / 1e3, rate,
            (double)latencies_quantile_us(&tally->to_receive, 0.99) / 1e3, tally->received, in_flight(load));
    load->reviewed_ns = now_ns;
    load->reviewed_count = tally->received;
}

static uint64_t count_missing(const struct load *load)
{
    uint64_t count = 0;
    for (const struct flight *flight = load->flights; flight != NULL; flight = flight->hh.next)
        count += flight->acknowledged;
    return count;
}

static void give_up(struct load *load)
{
    struct error error;
    struct duration_text timeout = duration_format(load->plan->timeout_ms);
    uint64_t missing = count_missing(load);
    if (missing > 0)
        error_set(&error, RB_TIMEOUT,
                  "%" PRIu64
                  " acknowledged messages did not arrive within %s: they are lost, held up, or were taken by "
                  "another receiver",
                  missing, timeout.text);
    else
        error_set(&error, RB_TIMEOUT, "the broker did not answer within %s", timeout.text);
    on_ended(&load->handler, &error);
}

static void on_review(struct timer *timer)
{
    struct load *load = CONTAINER_OF(timer, struct load, review);
    uint64_t now_ns = uv_hrtime();
    timer_start(&load->review, REVIEW_MS);
    if (load->shows_progress && load->started_ns != 0)
        show_progress(load, now_ns);
    if (load->is_sending && in_flight(load) == 0 && timer_is_running(&load->pace))
        load->heard_ns = now_ns; /* Nothing is awaited between two paced sends. */
    if ((now_ns - load->heard_ns) / MS_NS >= load->plan->timeout_ms)
        give_up(load);
    else
        on_progressed(&load->handler);
}

static void run_loop(struct load *load)
{
    load->heard_ns = uv_hrtime();
    timer_start(&load->review, REVIEW_MS);
    loop_run_until_signal(&load->loop);
    if (!load->has_ended && load->started_ns != 0) {
        load->is_sending = false;
        timer_start(&load->pace, 0);
        loop_run_until_signal(&load->loop);
    }
    if (!load->has_ended)
        spoil(load, RB_TIMEOUT, "interrupted before the messages could be checked");
    timer_stop(&load->pace);
    timer_stop(&load->review);
    if (load->shows_progress)
        fputs(ERASE_LINE, stderr);
}

enum status load_run(const struct load_plan *plan, const struct bench_destination *destination,
                     struct load_tally *tally, struct error *error)
{
    struct load load = {.handler = {on_opened, on_progressed, on_answered, on_arrived, on_ended},
                        .plan = plan,
                        .tally = tally,
                        .failure = error,
                        .shows_progress = isatty(STDERR_FILENO)};
    error->code = RB_OK;
    loop_init(&load.loop);
    timer_init(&load.pace, &load.loop.scheduler, on_pace);
    timer_init(&load.review, &load.loop.scheduler, on_review);
    load.loop.platform.random(&load.loop.platform, buffer_extend(&load.body, plan->body_bytes), plan->body_bytes);
    /* Twice what can be in flight, so that a receiver never runs out between two top-ups. */
    uint32_t credit = 2 * (uint32_t)plan->in_flight;
    if (bench_client_open(&load.loop, destination, credit, &load.handler, &load.client, error) == RB_OK) {
        run_loop(&load);
        bench_client_free(load.client);
    }
    if (tally->duplicated > 0)
        spoil(&load, RB_CORRUPT, "messages arrived more than once");
    if (tally->sent == 0)
        spoil(&load, RB_BUSY, "no message could be sent in that time");
    tally->missing = count_missing(&load);
    while (load.flights != NULL)
        land(&load, load.flights);
    buffer_free(&load.body);
    loop_free(&load.loop);
    return error->code;
}
