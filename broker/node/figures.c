#include "broker/node/figures.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void add_process(struct samples *samples, const struct node_figures *figures)
{
    static const struct metric info = {"raftbus_node_info", METRIC_GAUGE,
                                       "Always 1; the labels say which node this is."},
                               started = {"process_start_time_seconds", METRIC_GAUGE,
                                          "When the process started, in Unix time."},
                               cpu = {"process_cpu_seconds_total", METRIC_COUNTER, "User and system time."},
                               memory = {"process_resident_memory_bytes", METRIC_GAUGE, "Resident memory."};
    char node[24];
    snprintf(node, sizeof node, "%" PRIu64, figures->config->node);
    samples_add(
        samples, &info,
        LABELS("cluster_id", figures->config->cluster, "node_id", node, "version", release_format(&RELEASE).text), 1);
    samples_add(samples, &started, NULL, (double)figures->started_ms / 1e3);
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        samples_add(samples, &cpu, NULL, seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    size_t resident_bytes;
    if (uv_resident_set_memory(&resident_bytes) == 0)
        samples_add(samples, &memory, NULL, (double)resident_bytes);
}

static void add_disk(struct samples *samples, const char *directory)
{
    static const struct metric size = {"raftbus_disk_size_bytes", METRIC_GAUGE,
                                       "Of the file system that holds the data directory."},
                               available = {"raftbus_disk_available_bytes", METRIC_GAUGE, "What is free there."};
    struct statvfs disk;
    if (statvfs(directory, &disk) != 0)
        return;
    samples_add(samples, &size, NULL, (double)(disk.f_blocks * disk.f_frsize));
    samples_add(samples, &available, NULL, (double)(disk.f_bavail * disk.f_frsize));
}

static void collect(struct metric_source *source, struct samples *samples)
{
    const struct node_figures *figures = CONTAINER_OF(source, struct node_figures, source);
    add_process(samples, figures);
    add_disk(samples, figures->config->data_dir);
}

void node_figures_init(struct node_figures *figures, const struct config *config, struct broker *broker)
{
    struct shard *first = broker_shard(broker, 0);
    struct platform *platform = gateway_scheduler(shard_gateway(first))->platform;
    *figures = (struct node_figures){{.collect = collect}, config, platform->wall_ms(platform)};
    shard_add_metrics(first, &figures->source);
}
