#include "broker/shard/geo_watch.h"

#include <stdio.h>

#include "broker/geo/twin.h"

static const struct metric LAG = {
    "raftbus_geo_lag_seconds", METRIC_GAUGE,
    "The age of the oldest command that the secondary lacks, among those this shard leads."};
static const struct metric LAG_CAP = {"raftbus_geo_lag_cap_seconds", METRIC_GAUGE,
                                      "The lag at which senders are stopped; only while there is one."};
static const struct metric PRIMARY = {"raftbus_geo_primary", METRIC_GAUGE, "1 on the primary's side, 0 on the other."};
static const struct metric STEADY = {"raftbus_geo_steady", METRIC_GAUGE, "1 while the pairing's mode is in force."};
static const struct metric AWAY = {"raftbus_geo_other_side_away_seconds", METRIC_GAUGE,
                                   "For how long this node has reached no majority of the other cluster."};

struct namespace_lag {
    uint64_t namespace_id, lag_ms;
    UT_hash_handle hh;
};

static void add_lags(const struct border *border, struct samples *samples)
{
    struct namespace_lag *lags = NULL, *lag, *following;
    for (const struct twin *twin = border->twins; twin != NULL; twin = twin->hh.next) {
        if (twin->standing.role != TWIN_SOURCE || twin_pairing(twin) == NULL)
            continue;
        HASH_FIND(hh, lags, &twin->namespace_id, sizeof twin->namespace_id, lag);
        if (lag == NULL) {
            lag = NEW(struct namespace_lag);
            lag->namespace_id = twin->namespace_id;
            HASH_ADD(hh, lags, namespace_id, sizeof lag->namespace_id, lag);
        }
        lag->lag_ms = MAX(lag->lag_ms, twin_lag_ms(twin));
    }
    char shard[4];
    snprintf(shard, sizeof shard, "%u", border->host->peers.shard);
    HASH_ITER (hh, lags, lag, following) {
        const char *name = catalog_namespace(border->catalog, lag->namespace_id)->name;
        samples_add(samples, &LAG, LABELS("bus", name, "shard", shard), (double)lag->lag_ms / 1000);
        HASH_DEL(lags, lag);
        free(lag);
    }
}

static void collect(struct metric_source *source, struct samples *samples)
{
    const struct border *border = CONTAINER_OF(source, struct geo_watch, metrics)->border;
    const struct peers *peers = &border->host->peers;
    add_lags(border, samples);
    for (const struct pairing *pairing = peers->shard == 0 ? border->catalog->pairings : NULL; pairing != NULL;
         pairing = pairing->by_id.next) {
        const char *const *labels = LABELS("bus", catalog_namespace(border->catalog, pairing->namespace_id)->name);
        uint64_t cap_ms = accord_lag_cap_ms(&pairing->accord);
        samples_add(samples, &PRIMARY, labels, pairing_is_primary(pairing));
        samples_add(samples, &STEADY, labels, pairing->accord.phase == PHASE_STEADY && pairing->tail == TAIL_NONE);
        samples_add(samples, &AWAY, labels, (double)peers_absent_ms(peers, pairing->partner) / 1000);
        if (cap_ms != NEVER)
            samples_add(samples, &LAG_CAP, labels, (double)cap_ms / 1000);
    }
}

static void examine_pairing(const struct border *border, const struct pairing *pairing, struct findings *findings)
{
    const char *name = catalog_namespace(border->catalog, pairing->namespace_id)->name;
    uint64_t absent_ms = peers_absent_ms(&border->host->peers, pairing->partner);
    if (pairing_is_primary(pairing) && pairing_stops_sends(pairing, absent_ms))
        findings_add(findings, SEVERITY_FAULT, 0, "geo-sends-stopped",
                     text_format("The namespace %s takes no messages, because its secondary is away.", name),
                     text_format("To go on without it, run: raftbus geo suspend --namespace %s", name));
    else if (absent_ms > 0)
        findings_add(findings, SEVERITY_WARNING, 0, "geo-other-side-away",
                     text_format("The cluster %s, with which the namespace %s is paired, cannot be reached.",
                                 border->catalog->partners[pairing->partner].cluster, name),
                     text_format("See: raftbus geo status --namespace %s", name));
    if (pairing->accord.phase == PHASE_SUSPENDED)
        findings_add(findings, SEVERITY_WARNING, 0, "geo-suspended",
                     text_format("The pairing of the namespace %s is suspended.", name),
                     text_format("On the primary, run: raftbus geo resume --namespace %s", name));
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct border *border = CONTAINER_OF(examiner, struct geo_watch, examiner)->border;
    for (const struct pairing *pairing = border->host->peers.shard == 0 ? border->catalog->pairings : NULL;
         pairing != NULL; pairing = pairing->by_id.next)
        examine_pairing(border, pairing, findings);
}

void geo_watch_init(struct geo_watch *watch, const struct border *border)
{
    *watch = (struct geo_watch){.border = border, .metrics.collect = collect, .examiner.examine = examine};
}
