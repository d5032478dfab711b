/* Gathers a node's metrics. A scrape goes from shard to shard in a memo, so each is read by its own thread. */
#include "broker/shard/figures.h"
#include "broker/shard/parts.h"

/* Prometheus gives up after 10 s. What has been read by now is kept, so the next scrape gets further. */
enum { PATIENCE_MS = 5000 };

struct scrape {
    struct memo memo;
    struct shard *origin;
    struct call *call; /* only the origin touches it */
    struct samples samples;
    struct shard *shard;
    struct canvass canvass;
};

static void scrape_free(struct scrape *scrape)
{
    if (scrape->call != NULL)
        call_cancel(scrape->call);
    samples_free(&scrape->samples);
    free(scrape);
}

static void come_home(struct memo *memo, bool alive)
{
    struct scrape *scrape = CONTAINER_OF(memo, struct scrape, memo);
    if (alive && scrape->call != NULL) {
        CONTAINER_OF(scrape->call, struct scrape_call, call)->samples = &scrape->samples;
        call_finish(&scrape->call, NULL);
    }
    scrape_free(scrape);
}

static void arrive(struct memo *memo, bool alive)
{
    struct scrape *scrape = CONTAINER_OF(memo, struct scrape, memo);
    if (!alive) {
        scrape_free(scrape);
        return;
    }
    struct metric_source *source;
    SLIST_FOREACH (source, &scrape->shard->metric_sources, link)
        source->collect(source, &scrape->samples);
    figures_add_shard(&scrape->samples, scrape->shard);
    canvass_start(&scrape->canvass, scrape->shard);
}

static void send_to(struct scrape *scrape, size_t number)
{
    const struct peers *home = &scrape->origin->host.peers;
    struct crew *crew = home->switchboard->crew;
    if (number == crew->count) {
        scrape->memo.arrive = come_home;
        crew->post(crew, home->shard, &scrape->memo);
        return;
    }
    scrape->shard = CONTAINER_OF(home->switchboard->shards[number], struct shard, host.peers);
    scrape->memo.arrive = arrive;
    crew->post(crew, number, &scrape->memo);
}

static void add_replica(struct canvass *canvass, struct group *group, const struct census *census)
{
    struct scrape *scrape = CONTAINER_OF(canvass, struct scrape, canvass);
    if (census != NULL)
        figures_add_lanes(&scrape->samples, scrape->shard, group, census);
    figures_add_group(&scrape->samples, group);
}

static void move_on(struct canvass *canvass, bool finished)
{
    static const struct metric skipped = {"raftbus_scrape_partitions_skipped", METRIC_GAUGE,
                                          "Partitions whose figures are missing, since the disk was too slow."};
    struct scrape *scrape = CONTAINER_OF(canvass, struct scrape, canvass);
    if (!finished) {
        scrape_free(scrape);
        return;
    }
    samples_add(&scrape->samples, &skipped, NULL, (double)canvass->skipped);
    send_to(scrape, scrape->shard->host.peers.shard + 1U);
}

void shard_scrape(struct shard *shard, struct scrape_call *call)
{
    struct scrape *scrape = NEW(struct scrape);
    scrape->origin = shard;
    scrape->canvass = (struct canvass){
        .deadline_ms = scheduler_now_ms(shard->host.scheduler) + PATIENCE_MS, .visit = add_replica, .end = move_on};
    call_start(&scrape->call, &call->call);
    send_to(scrape, 0);
}

void shard_add_metrics(struct shard *shard, struct metric_source *source)
{
    SLIST_INSERT_HEAD(&shard->metric_sources, source, link);
}
