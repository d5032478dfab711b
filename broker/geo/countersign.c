#include "broker/geo/countersign.h"

#include "broker/geo/envoy.h"

enum { LOOK_MS = 5, URGE_MS = 100, ABSENCE_MS_MAX = 1000 };

struct countersign {
    struct job job;
    struct border *border;
    uint64_t namespace_id, version;
    uint64_t urge_ms, deadline_ms;
    struct timer look;
};

static void release(struct job *job)
{
    struct countersign *countersign = CONTAINER_OF(job, struct countersign, job);
    timer_stop(&countersign->look);
    free(countersign);
}

/* A suspension ends the wait, as it does for messages. Being deposed does not: the change is then lost. */
static bool is_owed(const struct countersign *countersign, const struct pairing *pairing)
{
    if (pairing == NULL || (pairing_is_primary(pairing) && accord_lag_cap_ms(&pairing->accord) != 0))
        return false;
    const struct tidings *tidings = border_tidings(countersign->border, pairing);
    return tidings == NULL || tidings->theirs.accord.era != pairing->accord.era ||
           tidings->theirs.followed < countersign->version;
}

/* A change that leaves the namespace as it was causes no dossier by itself. */
static void urge(struct peers *peers, const struct pairing *pairing, uint64_t version)
{
    for (uint32_t node = 0; (node = peers_next_alive(peers, 0, node)) != 0;) {
        buffer_put_varint(envoy_parcel_begin(peers, node, pairing, ENVOY_URGE), version);
        parcel_end(peers, node);
    }
}

static void look(struct timer *timer)
{
    struct countersign *countersign = CONTAINER_OF(timer, struct countersign, look);
    struct peers *peers = &countersign->border->host->peers;
    const struct pairing *pairing = catalog_pairing(countersign->border->catalog, countersign->namespace_id);
    uint64_t now_ms = scheduler_now_ms(timer->scheduler);
    if (!is_owed(countersign, pairing)) {
        job_finish(&countersign->job, NULL);
        return;
    }
    if (now_ms >= countersign->deadline_ms || peers_absent_ms(peers, pairing->partner) > ABSENCE_MS_MAX) {
        job_finish(&countersign->job,
                   &(struct error){RB_TIMEOUT, "The change is committed in this region, but the mode is sync and the "
                                               "other has not confirmed it. A forced promotion may undo it."});
        return;
    }
    if (now_ms >= countersign->urge_ms) {
        urge(peers, pairing, countersign->version);
        countersign->urge_ms = now_ms + URGE_MS;
    }
    timer_start(timer, LOOK_MS);
}

void countersign_await(struct change_detour *detour, uint64_t namespace_id, uint64_t version, struct call *call)
{
    struct border *border = CONTAINER_OF(detour, struct border, detour);
    uint64_t now_ms = scheduler_now_ms(border->host->scheduler);
    struct countersign *countersign = NEW(struct countersign);
    *countersign = (struct countersign){.border = border,
                                        .namespace_id = namespace_id,
                                        .version = version,
                                        .deadline_ms = now_ms + border->gateway->request_timeout_ms};
    job_start(&countersign->job, border->gateway, call, release);
    timer_init(&countersign->look, border->host->scheduler, look);
    timer_start(&countersign->look, 0);
}
