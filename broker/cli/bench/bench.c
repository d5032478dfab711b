/* `raftbus bench`: measures a cluster the way an application meets it. */
#include "base/quantity.h"
#include "broker/cli/bench/destination.h"
#include "broker/cli/bench/load.h"
#include "broker/cli/bench/queues.h"
#include "broker/cli/terminal.h"

enum { QUEUES_MAX = 256, IN_FLIGHT_MAX = 50000, RATE_MAX = 10000000, BODY_BYTES_MAX = 100000000 };

static const struct {
    const char *name, *title;
    double share;
} QUANTILES[] = {
    {"p50", "p50", 0.5}, {"p90", "p90", 0.9}, {"p99", "p99", 0.99}, {"p999", "p99.9", 0.999}, {"max", "max", 1}};

/* These two leave the value as it is if the option is absent. */

static enum status read_number(const struct invocation *invocation, enum option_id id, uint64_t minimum,
                               uint64_t maximum, uint64_t *value, struct error *error)
{
    const char *text = invocation_value(invocation, id, NULL);
    if (text != NULL && number_parse(text, minimum, maximum, value, error) != RB_OK)
        return error_wrap(error, "--%s", OPTIONS[id].flag);
    return RB_OK;
}

static enum status read_duration(const struct invocation *invocation, enum option_id id, uint64_t *duration_ms,
                                 struct error *error)
{
    if (invocation_read_duration(invocation, id, duration_ms, error) != RB_OK)
        return error->code;
    return *duration_ms > 0 ? RB_OK : error_set(error, RB_INVALID, "--%s must be above 0", OPTIONS[id].flag);
}

static enum status read_plan(const struct invocation *invocation, struct load_plan *plan, uint64_t *queue_count,
                             struct error *error)
{
    *plan = (struct load_plan){.body_bytes = KIB, .in_flight = 1000, .duration_ms = 10000, .timeout_ms = 30000};
    *queue_count = 1;
    if (invocation_has(invocation, OPTION_QUEUE) && invocation_has(invocation, OPTION_QUEUES))
        return error_set(error, RB_INVALID, "give either --queue or --queues");
    if (invocation->options[OPTION_QUEUE].count > QUEUES_MAX)
        return error_set(error, RB_INVALID, "a run takes at most %d queues", QUEUES_MAX);
    if (read_number(invocation, OPTION_QUEUES, 1, QUEUES_MAX, queue_count, error) != RB_OK ||
        read_number(invocation, OPTION_SIZE, LOAD_BODY_BYTES_MIN, BODY_BYTES_MAX, &plan->body_bytes, error) != RB_OK ||
        read_number(invocation, OPTION_IN_FLIGHT, 1, IN_FLIGHT_MAX, &plan->in_flight, error) != RB_OK ||
        read_number(invocation, OPTION_RATE, 1, RATE_MAX, &plan->rate, error) != RB_OK ||
        read_duration(invocation, OPTION_DURATION, &plan->duration_ms, error) != RB_OK)
        return error->code;
    return read_duration(invocation, OPTION_TIMEOUT, &plan->timeout_ms, error);
}

static void describe_latencies(json_object *described, const struct latencies *latencies)
{
    for (size_t i = 0; i < ARRAY_LENGTH(QUANTILES); i++)
        json_set_number(described, QUANTILES[i].name, latencies_quantile_us(latencies, QUANTILES[i].share));
}

static json_object *describe(const struct load_plan *plan, const struct bench_destination *destination,
                             const struct load_tally *tally)
{
    json_object *result = json_object_new_object();
    json_set_text(result, "endpoint", endpoint_format(&destination->endpoint).text);
    json_set_flag(result, "tls", destination->tls != NULL);
    json_set_number(result, "queues", destination->queue_count);
    json_set_number(result, "size_bytes", plan->body_bytes);
    json_set_number(result, "in_flight", plan->in_flight);
    json_set_number(result, "elapsed_ms", tally->elapsed_ns / 1000000);
    double rate = (double)tally->received * 1e9 / (double)MAX(tally->elapsed_ns, 1);
    json_set(result, "messages_per_second", json_object_new_double(rate));
    json_set_number(result, "sent", tally->sent);
    json_set_number(result, "acknowledged", tally->acknowledged);
    json_set_number(result, "received", tally->received);
    json_set_number(result, "missing", tally->missing);
    json_set_number(result, "duplicated", tally->duplicated);
    describe_latencies(json_set_object(result, "acknowledged_us"), &tally->to_acknowledge);
    describe_latencies(json_set_object(result, "received_us"), &tally->to_receive);
    return result;
}

static enum status measure(const struct load_plan *plan, const struct bench_destination *destination,
                           json_object **result, struct error *error)
{
    struct load_tally *tally = NEW(struct load_tally);
    enum status status = load_run(plan, destination, tally, error);
    if (status == RB_OK || tally->acknowledged > 0)
        *result = describe(plan, destination, tally);
    free(tally);
    return status;
}

enum status bench_run(const struct invocation *invocation, struct api_client *client, json_object **result,
                      struct error *error)
{
    struct load_plan plan;
    uint64_t queue_count;
    if (read_plan(invocation, &plan, &queue_count, error) != RB_OK)
        return error->code;

    json_object *keys = NULL;
    struct bench_destination destination = {0};
    struct bench_queues queues = {.invocation = invocation, .api = client};
    loop_hold_stop_signals(); /* so that the queues are removed */
    struct api_request request = command_request("GET", invocation, client);
    request.path[2] = "keys";
    enum status status = api_client_call(client, &request, &keys, error);
    if (status == RB_OK)
        status = bench_destination_find(&destination, api_client_context(client), keys, error);
    if (status == RB_OK)
        status = invocation_has(invocation, OPTION_QUEUE)
                     ? bench_queues_adopt(&queues, &invocation->options[OPTION_QUEUE], error)
                     : bench_queues_create(&queues, queue_count, plan.body_bytes, error);
    if (status == RB_OK) {
        destination.queues = queues.names;
        destination.queue_count = queues.count;
        status = measure(&plan, &destination, result, error);
    }
    bench_queues_release(&queues);
    SSL_CTX_free(destination.tls);
    json_object_put(keys);
    return status;
}

static void add_latencies(struct table *table, const char *title, const json_object *latencies)
{
    table_add(table, "%s", title);
    for (size_t i = 0; i < ARRAY_LENGTH(QUANTILES); i++)
        table_add(table, "%.2f", (double)json_member_number(latencies, QUANTILES[i].name) / 1e3);
}

void bench_print(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    double rate = json_object_get_double(json_member(result, "messages_per_second", json_type_double));
    uint64_t size = json_member_number(result, "size_bytes");
    terminal_line(stdout, "%.1f msg/s (%.1f MB/s) of %" PRIu64 " bytes through %s, %s TLS", rate,
                  rate * (double)size / 1e6, size, json_member_text(result, "endpoint"),
                  json_member_flag(result, "tls") ? "with" : "without");
    terminal_line(stdout,
                  "%" PRIu64 " sent, %" PRIu64 " received, %" PRIu64 " missing, %" PRIu64 " duplicated in %.1f s",
                  json_member_number(result, "sent"), json_member_number(result, "received"),
                  json_member_number(result, "missing"), json_member_number(result, "duplicated"),
                  (double)json_member_number(result, "elapsed_ms") / 1e3);
    putchar('\n');
    struct table table = {.columns = 1 + ARRAY_LENGTH(QUANTILES)};
    table_add(&table, "ms until");
    for (size_t i = 0; i < ARRAY_LENGTH(QUANTILES); i++)
        table_add(&table, "%s", QUANTILES[i].title);
    add_latencies(&table, "acknowledged", json_member(result, "acknowledged_us", json_type_object));
    add_latencies(&table, "received", json_member(result, "received_us", json_type_object));
    table_print(&table, stdout);
}
