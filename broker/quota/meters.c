#include "broker/quota/meters.h"

#include "broker/catalog/pairing.h"

enum { AT_WORK_ROUNDS = 10 };

/* A secondary knows what the namespace holds only while it has one copy, which is kept current. */
static bool knows_what_is_stored(const struct name_space *space)
{
    const struct pairing *pairing = space != NULL ? space->pairing : NULL;
    return pairing == NULL || pairing_is_primary(pairing) ||
           (accord_ships(&pairing->accord) && !pairing_is_staging(pairing));
}

static void follow_namespace(struct meter *meter, bool units_are_reserved)
{
    const struct name_space *space = catalog_namespace(meter->meters->catalog, meter->namespace_id);
    static const uint64_t none[QUOTA_COUNT];
    const uint64_t *quotas = space != NULL ? space->quotas.values : none;
    int64_t held_bytes = (int64_t)meter->held_bytes;
    meter_hold(meter, -held_bytes);
    meter->tier = (enum tier)quotas[QUOTA_TIER];
    meter_hold(meter, held_bytes);
    meter->units = quotas[QUOTA_UNITS];
    meter->storage_bytes_max = knows_what_is_stored(space) ? quotas[QUOTA_STORAGE_MB] * MIB : 0;
    meter->connections_max = quotas[QUOTA_CONNECTIONS];
    meter->buffered_bytes_max =
        quotas[QUOTA_BUFFERED_MB] > 0 ? quotas[QUOTA_BUFFERED_MB] * MIB : meter->units * UNIT_MEMORY_BYTES;
    meter->share.timed = meter->paced = space != NULL && (units_are_reserved || meter->tier == TIER_STANDARD);
    meter->gated = meter->paced || meter->storage_bytes_max > 0;
}

static struct meter *meter_new(struct meters *meters, uint64_t namespace_id)
{
    struct meter *meter = NEW(struct meter);
    *meter = (struct meter){.meters = meters, .namespace_id = namespace_id, .idle_rounds = AT_WORK_ROUNDS};
    TAILQ_INIT(&meter->seats);
    share_init(&meter->share, meters->scheduler);
    lines_init(meter);
    HASH_ADD(hh, meters->by_namespace, namespace_id, sizeof namespace_id, meter);
    return meter;
}

static void meter_free(struct meter *meter)
{
    struct meters *meters = meter->meters;
    lines_free(meter);
    share_free(&meter->share);
    HASH_DEL(meters->by_namespace, meter);
    meters->last_found = NULL;
    free(meter->remotes);
    free(meter);
}

struct meter *meters_find(struct meters *meters, uint64_t namespace_id)
{
    struct meter *meter = meters->last_found;
    if (meter == NULL || meter->namespace_id != namespace_id)
        HASH_FIND(hh, meters->by_namespace, &namespace_id, sizeof namespace_id, meter);
    meters->last_found = meter != NULL ? meter : meter_new(meters, namespace_id);
    return meters->last_found;
}

/* A namespace as one claim on the pool, however many shards it is at work on. */
static struct usage claim_of(const struct meter *meter)
{
    struct usage claim = {0};
    if (meter->tier == TIER_PREMIUM)
        return claim;
    const uint64_t *own = meter->own.of, *others = meter->others.of;
    claim.of[USAGE_HUNGRY] = own[USAGE_HUNGRY] + others[USAGE_HUNGRY] > 0 && meter->tier == TIER_SHARED;
    claim.of[USAGE_ACTIVE] = own[USAGE_ACTIVE] + others[USAGE_ACTIVE] > 0;
    if (!claim.of[USAGE_HUNGRY])
        claim.of[USAGE_DEMAND_NS_PER_S] = own[USAGE_DEMAND_NS_PER_S] + others[USAGE_DEMAND_NS_PER_S];
    return claim;
}

static double ceiling_of(const struct meter *meter, double pool_ns_per_s, struct usage claims)
{
    if (!meter->paced)
        return 0;
    if (meter->tier == TIER_PREMIUM)
        return (double)(meter->units * UNIT_NS_PER_S);
    struct usage own = claim_of(meter);
    for (size_t id = 0; id < USAGE_COUNT; id++)
        claims.of[id] -= own.of[id];
    return fair_part(pool_ns_per_s, &claims);
}

static bool is_at_work(const struct meter *meter)
{
    return meter->idle_rounds < AT_WORK_ROUNDS;
}

static size_t count_shards(const struct peers *peers)
{
    size_t nodes = 1;
    for (uint32_t node = 1; node <= peers->highest; node++)
        nodes += node != peers->self && peers_is_alive(peers, node);
    return nodes * peers->switchboard->crew->count;
}

static void open_round(struct meters *meters, uint64_t elapsed_ms)
{
    meters->shard_count = count_shards(meters->peers);
    struct usage claims = {0};
    size_t at_work = 0;
    for (struct meter *meter = meters->by_namespace; meter != NULL; meter = meter->hh.next) {
        reports_sum(meter);
        struct usage claim = claim_of(meter);
        for (size_t id = 0; id < USAGE_COUNT; id++)
            claims.of[id] += claim.of[id];
        at_work += is_at_work(meter);
    }
    /* The pool has one unit that is not for sale, so that it never stops. */
    uint64_t capacity = meters_capacity(meters), reserved = catalog_reserved_units(meters->catalog);
    double pool_ns_per_s = (double)((capacity - MIN(capacity, reserved) + 1) * UNIT_NS_PER_S);
    for (struct meter *meter = meters->by_namespace; meter != NULL; meter = meter->hh.next) {
        meter_open_round(meter, ceiling_of(meter, pool_ns_per_s, claims), elapsed_ms);
        meter->share.weight = at_work > is_at_work(meter) ? (unsigned)MAX(meter->units, 1) : 0;
    }
}

static bool needs_rounds(const struct meters *meters)
{
    const struct name_space *first = catalog_next_namespace(meters->catalog, NULL);
    if (first != NULL && catalog_next_namespace(meters->catalog, first) != NULL)
        return true;
    for (const struct meter *meter = meters->by_namespace; meter != NULL; meter = meter->hh.next)
        if (meter_has_limits(meter) || meter->share.weight > 0)
            return true;
    return false;
}

static bool is_forgotten(const struct meter *meter)
{
    return meter->references == 0 && meter->lines.count == 0 && TAILQ_EMPTY(&meter->lines.for_room) &&
           catalog_namespace(meter->meters->catalog, meter->namespace_id) == NULL;
}

static void on_round(struct timer *timer)
{
    struct meters *meters = CONTAINER_OF(timer, struct meters, round);
    uint64_t now_ms = scheduler_now_ms(meters->scheduler), elapsed_ms = now_ms - meters->round_began_ms;
    meters->round_began_ms = now_ms;
    struct meter *meter, *following;
    HASH_ITER (hh, meters->by_namespace, meter, following) {
        if (is_forgotten(meter))
            meter_free(meter);
        else
            meter_close_round(meter, elapsed_ms);
    }
    reports_send(meters);
    open_round(meters, elapsed_ms);
    if (needs_rounds(meters))
        timer_start(timer, METER_ROUND_MS);
}

void meters_follow_catalog(struct meters *meters)
{
    for (const struct name_space *space = NULL; (space = catalog_next_namespace(meters->catalog, space)) != NULL;)
        meters_find(meters, space->id);
    bool units_are_reserved = catalog_reserved_units(meters->catalog) > 0;
    for (struct meter *meter = meters->by_namespace; meter != NULL; meter = meter->hh.next) {
        meter_tally(meter);
        follow_namespace(meter, units_are_reserved);
    }
    open_round(meters, 0);
    if (timer_is_running(&meters->round) || !needs_rounds(meters))
        return;
    meters->round_began_ms = scheduler_now_ms(meters->scheduler);
    timer_start(&meters->round, METER_ROUND_MS);
}

static void tell_seats(struct task *task)
{
    struct meters *meters = CONTAINER_OF(task, struct meters, tell_seats);
    for (struct meter *meter = meters->by_namespace; meter != NULL; meter = meter->hh.next)
        meter_review_seats(meter);
    reports_send(meters);
}

void meters_init(struct meters *meters, struct peers *peers, const struct catalog *catalog,
                 const struct meters_options *options)
{
    *meters = (struct meters){.scheduler = peers->scheduler,
                              .peers = peers,
                              .catalog = catalog,
                              .pooled_bytes_max = options->pooled_bytes_max,
                              .patience_ms = options->patience_ms};
    meters->node_units[peers->self] = options->units;
    timer_init(&meters->round, meters->scheduler, on_round);
    task_init(&meters->tell_seats, meters->scheduler, STAGE_REQUEST, tell_seats);
    reports_init(meters);
}

void meters_free(struct meters *meters)
{
    struct meter *meter, *following;
    HASH_ITER (hh, meters->by_namespace, meter, following)
        meter_free(meter);
    timer_stop(&meters->round);
    task_cancel(&meters->tell_seats);
}
