#include "broker/catalog/change_pairing.h"

#include "broker/catalog/backlog.h"
#include "broker/catalog/dossier.h"
#include "broker/model/names.h"

/* The catalog's version stays above every epoch's counter, so a later pairing starts above them all. */
static void touch(struct change_context *change, struct pairing *pairing)
{
    struct catalog *catalog = change->catalog;
    catalog->version = MAX(catalog->version, pairing->accord.epoch / 2);
    pairing->version = change->version = catalog->version + 1;
    change->subject = pairing->namespace_id;
    pairing_save(change->state, pairing);
    change_notify(change, 0);
}

/* A forced promotion counts two, so that it overtakes a planned one of which it has not heard. */
static uint64_t next_epoch(uint64_t epoch, uint64_t steps, uint8_t side)
{
    return (epoch / 2 + steps) * 2 + side;
}

static void draw_stream(struct change_context *change, struct accord *accord, enum geo_phase phase)
{
    accord->stream = step_random(change->step) | 1;
    accord->phase = phase;
}

static void begin_copy(struct change_context *change, struct accord *accord)
{
    draw_stream(change, accord, accord->mode == GEO_METADATA ? PHASE_STEADY : PHASE_COPYING);
}

/* A new stream makes the secondary drop the part that it has of a copy, which may be what fills its disk. */
static void stop_shipping(struct change_context *change, struct accord *accord, enum geo_phase phase)
{
    if (accord->phase == PHASE_COPYING)
        draw_stream(change, accord, phase);
    accord->phase = phase;
}

/* Reads the rest of the change, which describes a cluster, and finds the number that it has or will have. */
static enum status choose_partner(struct change_context *change, uint32_t *number)
{
    const struct partner *partners = change->catalog->partners;
    struct partner partner = {0};
    partner_read(change->reader, &partner);
    *number = 0;
    for (uint32_t each = PARTNERS_MAX; each >= 1; each--)
        *number = partners[each].cluster == NULL ? each : *number;
    for (uint32_t each = 1; each <= PARTNERS_MAX; each++)
        if (partners[each].cluster != NULL && strcmp(partners[each].cluster, partner.cluster) == 0)
            *number = each;
    partner_free(&partner);
    if (*number == 0)
        return error_set(change->error, RB_QUOTA, "a cluster's namespaces are paired with at most %d other clusters",
                         PARTNERS_MAX);
    return change_check_read(change);
}

static void trust(struct change_context *change, uint32_t number, struct reader description)
{
    partner_read(&description, &change->catalog->partners[number]);
    partner_save(change->state, change->catalog, number);
    change_notify(change, 0);
}

static void remove_pairing(struct change_context *change, struct name_space *space)
{
    dossier_drop_entities(change, space, true);
    dossier_drop_parts(change->state, space->id);
    state_delete(change->state, key_add_u64(key_of(KIND_PAIRING), space->id));
    catalog_remove_pairing(change->catalog, space->pairing);
    change_notify(change, 0);
}

static enum status paired_already(const struct change_context *change, const struct name_space *space)
{
    return error_set(change->error, RB_EXISTS, "the namespace '%s' has another pairing, with the cluster %s",
                     space->name, change->catalog->partners[space->pairing->partner].cluster);
}

/* The fields that both sides' changes have. */
struct proposal {
    struct name_space *space;
    uint64_t id;
    struct accord accord;
    struct reader description;
    uint32_t partner;
};

static enum status read_proposal(struct change_context *change, struct proposal *proposal)
{
    proposal->space = catalog_edit_namespace(change->catalog, reader_varint(change->reader));
    proposal->id = reader_u64(change->reader);
    uint8_t mode = reader_u8(change->reader);
    proposal->accord = (struct accord){.phase = PHASE_WAITING};
    proposal->accord.lag_cap_ms = reader_varint(change->reader);
    proposal->description = *change->reader;
    if (proposal->space == NULL) {
        error_set(change->error, RB_NOT_FOUND, "the namespace does not exist");
        return RB_NOT_FOUND;
    }
    if (choose_partner(change, &proposal->partner) != RB_OK)
        return change->error->code;
    const struct pairing *namesake = catalog_find_pairing(change->catalog, proposal->id);
    if (proposal->id == 0 || (namesake != NULL && namesake != proposal->space->pairing))
        return error_set(change->error, RB_INVALID, "a namespace cannot be paired with one in its own cluster");
    if (mode < GEO_SYNC || mode > GEO_METADATA)
        return error_set(change->error, RB_INVALID, "the mode is sync, async or metadata");
    proposal->accord.mode = mode;
    if (proposal->accord.lag_cap_ms < LAG_CAP_MS_MIN || proposal->accord.lag_cap_ms > LAG_CAP_MS_MAX)
        return error_set(change->error, RB_INVALID, "the lag cap lies between a second and a day");
    return RB_OK;
}

static bool is_renewal(const struct proposal *proposal)
{
    const struct pairing *pairing = proposal->space->pairing;
    return pairing != NULL && pairing->id == proposal->id && pairing->partner == proposal->partner;
}

static struct pairing *add_pairing(struct change_context *change, const struct proposal *proposal, uint8_t side)
{
    struct pairing *pairing = NEW(struct pairing);
    *pairing = (struct pairing){.id = proposal->id,
                                .namespace_id = proposal->space->id,
                                .partner = proposal->partner,
                                .side = side,
                                .accord = proposal->accord};
    catalog_add_pairing(change->catalog, pairing);
    return pairing;
}

/* One whose primary never answered was broken off, and makes way. */
enum status change_pair_secondary(struct change_context *change)
{
    struct proposal proposal;
    if (read_proposal(change, &proposal) != RB_OK)
        return change->error->code;
    struct name_space *space = proposal.space;
    if (!is_renewal(&proposal)) {
        if (space->pairing != NULL && space->pairing->accord.epoch != 0)
            return paired_already(change, space);
        if (space->entities != NULL)
            return error_set(change->error, RB_EXISTS,
                             "the secondary's namespace '%s' holds entities of its own, such as '%s'", space->name,
                             space->entities->name);
        if (space->pairing != NULL)
            remove_pairing(change, space);
        touch(change, add_pairing(change, &proposal, 1));
    }
    trust(change, proposal.partner, proposal.description);
    return RB_OK;
}

static enum status check_in_charge(const struct change_context *change, const struct pairing *pairing)
{
    if (change_check_primary(change, pairing->namespace_id) != RB_OK)
        return change->error->code;
    if (pairing->accord.phase == PHASE_TAKING_OVER)
        return error_set(change->error, RB_CONFLICT,
                         "a promotion is under way. If the old primary is gone, finish it with `geo promote --force`");
    if (pairing->accord.phase == PHASE_ENDING)
        return error_set(change->error, RB_CONFLICT,
                         "the pairing is ending. If the other side is gone, finish that with `geo unpair --force`");
    return RB_OK;
}

/* The other half of `pairing_check_restore`. */
static enum status check_all_whole(const struct change_context *change, const struct name_space *space)
{
    for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next)
        if (change_check_whole(change, entity) != RB_OK)
            return change->error->code = RB_CONFLICT;
    return RB_OK;
}

static void change_mode(struct accord *accord, const struct accord *wanted)
{
    bool needs_copy = (accord->mode == GEO_METADATA) != (wanted->mode == GEO_METADATA);
    if (needs_copy && accord->phase != PHASE_SUSPENDED)
        accord->phase = PHASE_WAITING;
    else if (accord->phase == PHASE_STEADY && accord_ships(accord))
        accord->phase = PHASE_CATCHING_UP;
    accord->mode = wanted->mode;
    accord->lag_cap_ms = wanted->lag_cap_ms;
}

enum status change_pair_primary(struct change_context *change)
{
    struct proposal proposal;
    if (read_proposal(change, &proposal) != RB_OK)
        return change->error->code;
    struct pairing *pairing = proposal.space->pairing;
    if (pairing != NULL && !is_renewal(&proposal))
        return paired_already(change, proposal.space);
    if ((pairing != NULL && check_in_charge(change, pairing) != RB_OK) ||
        check_all_whole(change, proposal.space) != RB_OK)
        return change->error->code;
    if (pairing == NULL) {
        pairing = add_pairing(change, &proposal, 0);
        pairing->announced = pairing->accord.epoch = pairing->accord.era = next_epoch(0, change->version, 0);
        begin_copy(change, &pairing->accord);
    } else if (pairing->accord.mode != proposal.accord.mode ||
               pairing->accord.lag_cap_ms != proposal.accord.lag_cap_ms) {
        change_mode(&pairing->accord, &proposal.accord);
    }
    trust(change, proposal.partner, proposal.description);
    touch(change, pairing);
    return RB_OK;
}

/* The old primary may have given out aliases that are not known here. The syphon compares names too, so when half the
 * ids are gone the rest are kept for entities. */
static void skip_aliases(struct change_context *change, const struct pairing *pairing)
{
    if (change->catalog->last_group < UINT32_MAX / 2)
        change->catalog->last_group += RECOVERY_JUMP * (1U + pairing->side);
}

static void raise_promotion(struct change_context *change, const struct name_space *space, bool was_forced)
{
    backlog_raise(change->step, space, &(struct bus_event){EVENT_PROMOTED, "", "", was_forced});
}

/* The copy has seen no use since it was last current, if ever, but the namespace may have. */
static void restart_idle_times(struct change_context *change, struct name_space *space)
{
    for (struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next) {
        for (struct subscription *each = entity->subscriptions; each != NULL; each = each->by_number.next) {
            if (each->settings.values[SETTING_AUTO_DELETE_ON_IDLE] != FOREVER) {
                each->updated_ms = step_now_ms(change->step);
                change_touch_subscription(change, entity, each);
            }
        }
        if (entity->settings.values[SETTING_AUTO_DELETE_ON_IDLE] != FOREVER) {
            entity->updated_ms = step_now_ms(change->step);
            change_touch_entity(change, entity);
        }
    }
}

static enum status promote_by_force(struct change_context *change, struct name_space *space, enum geo_order order)
{
    struct pairing *pairing = space->pairing;
    if (pairing_is_primary(pairing) && pairing->accord.phase != PHASE_TAKING_OVER)
        return error_set(change->error, RB_NOT_ALLOWED, "this side is the primary already");
    if (pairing->held_stream == 0)
        return error_set(change->error, RB_NOT_ALLOWED,
                         "the first copy is not complete, so there is nothing to promote");
    if (order == ORDER_PROMOTE_METADATA && pairing->accord.mode != GEO_METADATA)
        return error_set(change->error, RB_CONFLICT, "the mode has changed meanwhile: promote again");
    dossier_drop_entities(change, space, true);
    skip_aliases(change, pairing);
    pairing->accord.epoch = pairing->accord.era = next_epoch(pairing->accord.epoch, 2, pairing->side);
    pairing->accord.sets_aside = order == ORDER_PROMOTE_AND_SET_ASIDE;
    pairing->accord.era_was_planned = order == ORDER_PROMOTE_METADATA;
    pairing->tail = TAIL_NONE;
    pairing->leaving = false;
    draw_stream(change, &pairing->accord, PHASE_WAITING);
    raise_promotion(change, space, accord_was_forced(&pairing->accord));
    touch(change, pairing);
    restart_idle_times(change, space);
    return RB_OK;
}

/* What a secondary holds may be the only copy, so it stays, and comes into use. */
static void unpair_by_force(struct change_context *change, struct name_space *space)
{
    if (!pairing_is_primary(space->pairing) && space->pairing->held_stream != 0) {
        skip_aliases(change, space->pairing);
        touch(change, space->pairing);
        restart_idle_times(change, space);
    }
    remove_pairing(change, space);
}

static enum status obey_on_primary(struct change_context *change, struct pairing *pairing, uint8_t order)
{
    struct accord *accord = &pairing->accord;
    if (check_in_charge(change, pairing) != RB_OK)
        return change->error->code;
    if (order == ORDER_RESUME && accord->phase != PHASE_SUSPENDED && accord->phase != PHASE_WAITING)
        return error_set(change->error, RB_NOT_ALLOWED, "the pairing is not suspended");
    if (order == ORDER_RESUME &&
        check_all_whole(change, catalog_namespace(change->catalog, pairing->namespace_id)) != RB_OK)
        return change->error->code;
    if (order == ORDER_SUSPEND)
        stop_shipping(change, accord, PHASE_SUSPENDED);
    else
        accord->phase = order == ORDER_RESUME ? PHASE_WAITING : PHASE_ENDING;
    touch(change, pairing);
    return RB_OK;
}

enum status change_steer_pairing(struct change_context *change)
{
    struct name_space *space = catalog_edit_namespace(change->catalog, reader_varint(change->reader));
    uint8_t order = reader_u8(change->reader);
    if (change_check_read(change) != RB_OK)
        return change->error->code;
    if (space == NULL || space->pairing == NULL)
        return error_set(change->error, RB_NOT_FOUND, "the namespace is not paired");
    struct pairing *pairing = space->pairing;
    if (order == ORDER_PROMOTE_BY_FORCE || order == ORDER_PROMOTE_AND_SET_ASIDE || order == ORDER_PROMOTE_METADATA)
        return promote_by_force(change, space, order);
    if (order == ORDER_UNPAIR_BY_FORCE || (order == ORDER_UNPAIR && pairing->accord.epoch == 0)) {
        unpair_by_force(change, space);
        return RB_OK;
    }
    if (order == ORDER_UNPAIR && pairing->accord.phase == PHASE_ENDING)
        return RB_OK;
    if (order != ORDER_UNPAIR || pairing_is_primary(pairing))
        return obey_on_primary(change, pairing, order);
    pairing->leaving = true;
    touch(change, pairing);
    return RB_OK;
}

static void advance(struct change_context *change, struct accord *accord)
{
    if (accord->phase == PHASE_WAITING)
        begin_copy(change, accord);
    else
        accord->phase = accord->phase == PHASE_COPYING ? PHASE_CATCHING_UP : PHASE_STEADY;
}

/* A partition that has shipped nothing yet has no twin to hand over to. */
static bool yield(struct change_context *change, struct name_space *space, uint64_t last_group)
{
    struct pairing *pairing = space->pairing;
    for (const struct entity *entity = space->entities; entity != NULL; entity = entity->by_name.next)
        if (entity->alias > last_group)
            return false;
    pairing->accord.epoch = next_epoch(pairing->accord.epoch, 1, !pairing->side);
    pairing->accord.phase = PHASE_TAKING_OVER;
    pairing->held_stream = pairing->accord.stream;
    pairing->followed = MAX(change->catalog->version, pairing->accord.epoch / 2) + 1;
    pairing->followed_hash = 0;
    pairing->followed_group = change->catalog->last_group;
    return true;
}

static void depose(struct change_context *change, struct name_space *space, uint64_t epoch, uint64_t era)
{
    struct pairing *pairing = space->pairing;
    dossier_drop_entities(change, space, true);
    pairing->held_stream = pairing->accord.stream;
    pairing->accord.epoch = epoch;
    pairing->accord.era = era;
    pairing->accord.phase = PHASE_WAITING;
    pairing->followed = pairing->followed_hash = 0;
    pairing->tail = TAIL_HELD;
}

/* A tail that was never handed in is not the primary's to delete. */
static void end(struct change_context *change, struct name_space *space)
{
    if (!pairing_is_primary(space->pairing) && space->pairing->tail != TAIL_HELD)
        dossier_drop_entities(change, space, false);
    remove_pairing(change, space);
}

bool change_move_pairing(struct change_context *change)
{
    struct name_space *space = catalog_edit_namespace(change->catalog, reader_varint(change->reader));
    uint64_t version = reader_varint(change->reader);
    uint8_t event = reader_u8(change->reader);
    uint64_t first = reader_varint(change->reader), second = reader_varint(change->reader);
    struct pairing *pairing = space != NULL ? space->pairing : NULL;
    if (pairing == NULL || (pairing->version != version && event != EVENT_ANNOUNCED))
        return false;
    switch (event) {
    case EVENT_ADVANCE:
        if (pairing->accord.phase == PHASE_TAKING_OVER)
            raise_promotion(change, space, false);
        advance(change, &pairing->accord);
        break;
    case EVENT_GIVE_UP:
        stop_shipping(change, &pairing->accord, first != 0 ? PHASE_SUSPENDED : PHASE_WAITING);
        break;
    case EVENT_YIELD:
        if (!yield(change, space, first))
            return false;
        break;
    case EVENT_DEPOSE:
        depose(change, space, first, second);
        break;
    case EVENT_SYPHONED:
        pairing->tail = TAIL_SYPHONED;
        pairing->syphoned = (struct syphon_counts){first, second};
        break;
    case EVENT_LET_GO:
        pairing->accord.phase = PHASE_ENDING;
        break;
    case EVENT_ANNOUNCED:
        pairing->announced = MAX(pairing->announced, first);
        pairing_save(change->state, pairing);
        change_notify(change, CATALOG_GROUP);
        return true;
    case EVENT_END:
        end(change, space);
        return true;
    default:
        return false;
    }
    touch(change, pairing);
    return true;
}

bool change_update_partner(struct change_context *change)
{
    uint32_t number = reader_u8(change->reader);
    struct partner *partner = &change->catalog->partners[number];
    if (partner->cluster == NULL)
        return false;
    if (reader_has_more(change->reader)) {
        struct reader description = *change->reader;
        if (!bytes_equal_text(reader_sized(change->reader), partner->cluster))
            return false;
        trust(change, number, description);
        return true;
    }
    if (catalog_partner_pairing(change->catalog, number) != NULL)
        return false;
    partner_free(partner);
    partner_save(change->state, change->catalog, number);
    change_notify(change, 0);
    return true;
}
