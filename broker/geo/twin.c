#include "broker/geo/twin.h"

#include "broker/geo/facts.h"
#include "broker/geo/mirror.h"
#include "broker/geo/shipper.h"
#include "broker/geo/syphon.h"
#include "broker/machine/tandem.h"

enum { TRIM_MS = 100, TRIM_HURRIES_AT = 4096, STALLED_MS = 1000 };

/* A secondary that is overloaded passes the wish to take over on only every few seconds. */
enum { PACED_LAG_MS = 500, PACE_REVIEW_MS = 250, PACE_LAPSE_MS = 10000 };

struct twin *twin_find(const struct border *border, uint32_t group)
{
    struct twin *twin;
    HASH_FIND(hh, border->twins, &group, sizeof group, twin);
    return twin;
}

const struct entity *twin_entity(const struct twin *twin)
{
    return catalog_group_entity(twin->border->catalog, twin->group);
}

const struct pairing *twin_pairing(const struct twin *twin)
{
    return catalog_pairing(twin->border->catalog, twin->namespace_id);
}

struct buffer *twin_parcel_begin(struct twin *twin, uint32_t node, enum parcel_type type)
{
    return passport_parcel_begin(twin_peers(twin), node, twin_peers(twin)->shard, type, twin->group,
                                 &twin->service->passport);
}

struct buffer *twin_command_begin(struct twin *twin, uint8_t kind, uint64_t stream)
{
    struct buffer *command = service_command_begin(twin->service, COMMAND_TANDEM);
    buffer_put_u8(command, kind);
    buffer_put_u64(command, stream);
    return command;
}

static uint64_t now_ms(const struct twin *twin)
{
    return scheduler_now_ms(twin->border->host->scheduler);
}

void twin_acknowledge(struct twin *twin, uint64_t position)
{
    position = MIN(position, twin->standing.written);
    if (position <= twin->acknowledged)
        return;
    twin->acknowledged = position;
    twin->waiting_since_ms = now_ms(twin);
    task_queue(&twin->service->serve);
}

uint64_t twin_lag_ms(const struct twin *twin)
{
    uint64_t time_ms = group_time_ms(twin->service->group);
    return time_ms - MIN(time_ms, twin->oldest_ms);
}

static bool is_silent(const struct twin *twin)
{
    return now_ms(twin) - twin->waiting_since_ms >= STALLED_MS;
}

static void begin_pace(struct twin *twin)
{
    twin->pace.position = twin->standing.position;
    twin->pace.acknowledged = twin->acknowledged;
}

void twin_drain(struct twin *twin)
{
    if (twin->standing.role != TWIN_SOURCE || twin->acknowledged == 0 || twin_lag_ms(twin) < PACED_LAG_MS)
        return;
    if (!timer_is_running(&twin->pace.review)) {
        begin_pace(twin);
        timer_start(&twin->pace.review, PACE_REVIEW_MS);
    }
    twin->pace.until_ms = now_ms(twin) + PACE_LAPSE_MS;
}

/* Nothing else would wake a partition whose senders all wait, when the other falls silent or the pace lapses. */
static void review_pace(struct timer *timer)
{
    struct twin *twin = CONTAINER_OF(timer, struct twin, pace.review);
    if (now_ms(twin) < twin->pace.until_ms)
        timer_start(timer, PACE_REVIEW_MS);
    task_queue(&twin->service->serve);
}

static uint64_t paced_position(struct twin *twin)
{
    if (!timer_is_running(&twin->pace.review))
        return twin->standing.position;
    if (is_silent(twin))
        begin_pace(twin);
    uint64_t earned = twin->pace.position + (twin->acknowledged - twin->pace.acknowledged) / 2;
    return MIN(MAX(earned, twin->acknowledged), twin->standing.position);
}

static uint64_t spent_commands(const struct twin *twin)
{
    return twin->standing.kept - (twin->standing.written - twin->acknowledged);
}

static void trim(struct timer *timer)
{
    struct twin *twin = CONTAINER_OF(timer, struct twin, trim);
    if (spent_commands(twin) == 0)
        return;
    buffer_put_varint(twin_command_begin(twin, TANDEM_TRIM, twin->standing.terms.stream), twin->acknowledged);
    group_command_end(twin->service->group);
}

static struct twin *twin_new(struct border *border, struct service *service, const struct entity *entity)
{
    struct twin *twin = NEW(struct twin);
    *twin = (struct twin){
        .group = group_id(service->group), .border = border, .service = service, .namespace_id = entity->namespace_id};
    twin->waiting_since_ms = now_ms(twin);
    timer_init(&twin->trim, border->host->scheduler, trim);
    timer_init(&twin->pace.review, border->host->scheduler, review_pace);
    HASH_ADD(hh, border->twins, group, sizeof twin->group, twin);
    return twin;
}

static void stop_parts(struct twin *twin)
{
    shipper_stop(twin);
    mirror_stop(twin);
    syphon_stop(twin);
    facts_forget(twin);
    timer_stop(&twin->pace.review);
    twin->acknowledged = twin->roll_call = 0;
}

void twin_resign(struct border *border, struct service *service)
{
    struct twin *twin = twin_find(border, group_id(service->group));
    if (twin == NULL)
        return;
    stop_parts(twin);
    timer_stop(&twin->trim);
    HASH_DEL(border->twins, twin);
    free(twin);
}

static void take_standing(struct twin *twin, struct state *state, const struct standing *standing)
{
    twin->pristine = state_is_pristine(state);
    if (twin->standing.terms.stream != standing->terms.stream && twin->standing.terms.stream != 0)
        stop_parts(twin);
    if (standing->role == TWIN_FENCED && twin->standing.role != TWIN_FENCED)
        facts_forget(twin); /* What it learnt as a mirror were only lower bounds. */
    if (standing->terms.version != twin->standing.terms.version)
        timer_stop(&twin->pace.review); /* The step for which it drained is taken. */
    if (twin->acknowledged >= twin->standing.written)
        twin->waiting_since_ms = now_ms(twin);
    twin->standing = *standing;
    twin->acknowledged = MAX(twin->acknowledged, standing->shipped);
    twin->oldest_ms =
        twin->acknowledged < standing->written ? journal_load(state, twin->acknowledged + 1).stamp.time_ms : NEVER;
}

/* False if the catalog asks for nothing. A mirror gets its terms from its source, also those that make it one. The
 * stream lasts as long as the pairing: one that is ending can still be deposed, and the syphon then needs trails. */
static bool find_terms(const struct twin *twin, const struct pairing *pairing, enum twin_role *role,
                       struct terms *terms)
{
    const struct standing *standing = &twin->standing;
    *role = TWIN_ALONE;
    *terms = (struct terms){standing->terms.epoch, twin->border->catalog->version, .lag_cap_ms = NEVER};
    if (pairing == NULL)
        return standing->terms.stream != 0;
    const struct accord *accord = &pairing->accord;
    *terms = (struct terms){accord->epoch, pairing->version, accord->era, accord->stream, accord_lag_cap_ms(accord)};
    if (pairing_is_primary(pairing)) {
        *role = accord_ships(accord) ? TWIN_SOURCE : TWIN_ALONE;
        return *role == TWIN_ALONE || standing->role != TWIN_MIRROR || standing->terms.stream != accord->stream;
    }
    *role = pairing->tail != TAIL_NONE ? TWIN_FENCED : TWIN_MIRROR;
    terms->stream = pairing->held_stream;
    return !twin_entity(twin)->staged &&
           (*role == TWIN_FENCED ? standing->role != TWIN_FENCED || standing->terms.era != accord->era
                                 : standing->role == TWIN_SOURCE);
}

static void propose_terms(struct twin *twin, const struct pairing *pairing)
{
    enum twin_role role;
    struct terms terms;
    if (!find_terms(twin, pairing, &role, &terms) || !terms_are_newer(&terms, &twin->standing.terms) ||
        !terms_are_newer(&terms, &twin->proposed))
        return;
    struct buffer *command = service_command_begin(twin->service, COMMAND_TANDEM);
    buffer_put_u8(command, TANDEM_TERMS);
    buffer_put_u8(command, (uint8_t)role);
    terms_write(command, &terms);
    group_command_end(twin->service->group);
    twin->proposed = terms;
}

/* A catalog that lacks the pairing has seen its end, unless it is older than the terms. */
static bool may_serve(const struct twin *twin, const struct pairing *pairing)
{
    const struct standing *standing = &twin->standing;
    if (pairing == NULL)
        return standing->terms.stream == 0 ||
               (standing->role == TWIN_ALONE && twin->border->catalog->version > standing->terms.version);
    return standing_serves(standing) && border_is_primary(twin->border, pairing) &&
           pairing->accord.epoch >= standing->terms.epoch;
}

/* In async mode answers are held back only at the cap or to drain the lag, which is what slows the senders. */
static uint64_t released_position(struct twin *twin)
{
    const struct standing *standing = &twin->standing;
    uint64_t cap_ms = standing->terms.lag_cap_ms;
    if (standing->role != TWIN_SOURCE)
        return standing->position;
    if (cap_ms == NEVER)
        return paced_position(twin);
    if (standing->broken)
        return 0;
    return twin_lag_ms(twin) < cap_ms ? paced_position(twin) : twin->acknowledged;
}

static void review_parts(struct twin *twin, const struct pairing *pairing)
{
    const struct standing *standing = &twin->standing;
    bool ships = pairing != NULL && pairing->tail == TAIL_NONE && !standing->broken &&
                 (standing->role == TWIN_SOURCE || twin->acknowledged < standing->written);
    if (ships)
        shipper_review(twin);
    else
        shipper_stop(twin);
    if (pairing != NULL && pairing->tail == TAIL_HELD && standing->role == TWIN_FENCED)
        syphon_review(twin);
    else
        syphon_stop(twin);
    mirror_review(twin);
    if (spent_commands(twin) > 0 && !timer_is_running(&twin->trim))
        timer_start(&twin->trim, spent_commands(twin) < TRIM_HURRIES_AT ? TRIM_MS : 1);
}

/* A pristine partition waits for the catalog to know it, since it may be a mirror, which must stay pristine. */
struct permit twin_seek_permit(struct border *border, struct service *service, struct state *state)
{
    struct standing standing;
    bool has_standing = standing_load(state, &standing), pristine = state_is_pristine(state);
    if (!has_standing && !pristine && border->catalog->pairings == NULL && border->twins == NULL)
        return (struct permit){.serves = true};
    const struct entity *entity = catalog_group_entity(border->catalog, group_id(service->group));
    const struct pairing *pairing = entity != NULL ? catalog_pairing(border->catalog, entity->namespace_id) : NULL;
    service->passport = pairing != NULL
                            ? pairing_passport(pairing, entity_group_alias(entity, group_id(service->group)))
                            : (struct passport){0};
    if (entity == NULL || (pairing == NULL && standing.terms.stream == 0 && standing.kept == 0)) {
        twin_resign(border, service);
        return (struct permit){.serves = entity != NULL || (!has_standing && !pristine), .epoch = standing.terms.epoch};
    }
    struct twin *twin = twin_find(border, group_id(service->group));
    if (twin == NULL)
        twin = twin_new(border, service, entity);
    take_standing(twin, state, &standing);
    propose_terms(twin, pairing);
    review_parts(twin, pairing);
    struct permit permit = {may_serve(twin, pairing), false, standing.terms.epoch, standing.position,
                            released_position(twin)};
    permit.is_stalled = permit.released < permit.position && (standing.broken || is_silent(twin));
    return permit;
}

void twins_reconsider(struct border *border)
{
    for (struct twin *twin = border->twins; twin != NULL; twin = twin->hh.next)
        task_queue(&twin->service->serve);
}

void twins_receive(struct border *border, uint32_t node, enum parcel_type type, struct reader *reader)
{
    uint32_t id = reader_varint32(reader);
    struct group *group = host_find_group(border->host, id);
    struct twin *twin = twin_find(border, id);
    if (group != NULL)
        group_rouse(group);
    if (twin == NULL)
        return;
    if (type == PARCEL_SHIPMENT)
        mirror_receive(twin, node, reader);
    else if (type == PARCEL_RECEIPT)
        shipper_receive(twin, node, reader);
    else if (facts_receive(twin, node, reader))
        task_queue(&twin->service->serve);
}

void twins_peer_changed(struct border *border, uint32_t node, enum peer_event event)
{
    for (struct twin *twin = border->twins; twin != NULL; twin = twin->hh.next)
        if (twin->service->passport.partner == node_partner(node))
            shipper_peer_changed(twin, node, event);
}
