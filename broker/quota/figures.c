#include "broker/quota/meters.h"

#define GAUGE(name, help) {"raftbus_namespace_" name, METRIC_GAUGE, help}
#define COUNTER(name, help) {"raftbus_namespace_" name "_total", METRIC_COUNTER, help}

/* The same on every shard. */
static void add_limits(struct samples *samples, const struct meter *meter, const struct name_space *space)
{
    static const struct metric units = GAUGE("messaging_units", "Reserved for it."),
                               ceiling = GAUGE("cpu_limit_cores", "Its ceiling in the cluster; 0 without one."),
                               storage = GAUGE("storage_limit_bytes", "0 without one."),
                               connections = GAUGE("connections_limit", "0 without one."),
                               buffered = GAUGE("buffered_limit_bytes", "0 without one."),
                               entities = GAUGE("entities", "Its queues, topics and relays.");
    const char *const *labels = LABELS("bus", space->name);
    samples_add(samples, &units, labels, (double)meter->units);
    samples_add(samples, &ceiling, labels, meter->ceiling_ns_per_s / 1e9);
    samples_add(samples, &storage, labels, (double)meter->storage_bytes_max);
    samples_add(samples, &connections, labels, (double)meter->connections_max);
    samples_add(samples, &buffered, labels, (double)meter->buffered_bytes_max);
    samples_add(samples, &entities, labels, (double)catalog_entity_count(space));
}

static void add_use(struct samples *samples, const struct meter *meter, const char *name)
{
    static const struct metric work = COUNTER("cpu_seconds", "What its work on this node was charged."),
                               written = COUNTER("written_bytes", "Its log entries on this node."),
                               credits = COUNTER("credits", "Of the Standard tier, spent through this node."),
                               waits = COUNTER("throttled", "Requests that had to wait for its share."),
                               waited = COUNTER("throttled_seconds", "How long they waited in all."),
                               refusals = COUNTER("refusals", "For one of its limits."),
                               connections = GAUGE("connections", "Its connections to this node."),
                               buffered = GAUGE("buffered_bytes", "Its messages in transit on this node.");
    static const char *const causes[REFUSAL_COUNT] = {"busy", "credits", "storage", "connections"};
    const char *const *labels = LABELS("bus", name);
    const struct meter_counts *counts = &meter->counts;
    samples_add(samples, &work, labels, (double)counts->work_ns / 1e9);
    samples_add(samples, &written, labels, (double)counts->written_bytes);
    samples_add(samples, &credits, labels, (double)counts->credits);
    samples_add(samples, &waits, labels, (double)counts->waits);
    samples_add(samples, &waited, labels, (double)counts->wait_ms / 1e3);
    samples_add(samples, &connections, labels, (double)meter->own.of[USAGE_CONNECTIONS]);
    samples_add(samples, &buffered, labels, (double)meter_buffered_bytes(meter));
    for (size_t cause = 0; cause < REFUSAL_COUNT; cause++)
        samples_add(samples, &refusals, LABELS("bus", name, "cause", causes[cause]), (double)counts->refusals[cause]);
}

static void add_steps(struct samples *samples, const struct meter_counts *counts, const char *name)
{
    static const struct metric steps = COUNTER("autoscale_steps", "That this node took, or was refused.");
    samples_add(samples, &steps, LABELS("bus", name, "step", "up"), (double)counts->steps_up);
    samples_add(samples, &steps, LABELS("bus", name, "step", "down"), (double)counts->steps_down);
    samples_add(samples, &steps, LABELS("bus", name, "step", "refused"), (double)counts->steps_refused);
}

void meters_add_figures(struct meters *meters, struct samples *samples)
{
    static const struct metric capacity = {"raftbus_messaging_units", METRIC_GAUGE, "That the cluster has."},
                               reserved = {"raftbus_messaging_units_reserved", METRIC_GAUGE, "That namespaces hold."};
    bool is_first = meters->peers->shard == 0;
    if (is_first) {
        samples_add(samples, &capacity, NULL, (double)meters_capacity(meters));
        samples_add(samples, &reserved, NULL, (double)catalog_reserved_units(meters->catalog));
    }
    for (const struct name_space *space = NULL; (space = catalog_next_namespace(meters->catalog, space)) != NULL;) {
        struct meter *meter = meters_find(meters, space->id);
        meter_tally(meter);
        add_use(samples, meter, space->name);
        if (is_first) {
            add_limits(samples, meter, space);
            add_steps(samples, &meter->counts, space->name);
        }
    }
}
