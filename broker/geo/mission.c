#include "broker/geo/mission.h"

#include "broker/catalog/change_pairing.h"
#include "broker/catalog/dossier.h"
#include "broker/catalog/machine.h"
#include "broker/gateway/manage.h"
#include "broker/gateway/routes.h"
#include "broker/geo/inquiry.h"
#include "broker/geo/syphon.h"

enum {
    PART_BYTES = 512 * 1024,
    DOSSIER_RESEND_MS = 500, /* for each of its parts */
    PROPOSE_AGAIN_MS = 200,
    ANNOUNCE_AGAIN_MS = 10000,
    ASKERS_MAX = 1024,
    /* Until a copy is complete nothing caps the journals, so they are dropped when the secondary is away this long. */
    GIVE_UP_MS = 60 * 60 * 1000,
};

struct asker {
    uint32_t node;
    uint8_t shard;
    uint64_t ticket, succeeded_epoch;
};

static struct service *catalog_service(const struct mission *mission)
{
    return &mission->border->gateway->keeper->service;
}

static struct peers *peers_of(const struct mission *mission)
{
    return &mission->border->host->peers;
}

static uint64_t now_ms(const struct mission *mission)
{
    return scheduler_now_ms(mission->border->host->scheduler);
}

static void write_event(struct mission *mission, const struct pairing *pairing, enum geo_event event, uint64_t first,
                        uint64_t second)
{
    struct buffer *command = service_command_begin(catalog_service(mission), COMMAND_CONFIGURE);
    buffer_put_u8(command, MEMBERSHIP_PAIRING);
    buffer_put_varint(command, pairing->namespace_id);
    buffer_put_varint(command, pairing->version);
    buffer_put_u8(command, (uint8_t)event);
    buffer_put_varint(command, first);
    buffer_put_varint(command, second);
    group_command_end(catalog_service(mission)->group);
}

static void propose(struct mission *mission, const struct pairing *pairing, enum geo_event event, uint64_t first,
                    uint64_t second)
{
    if (mission->proposed_version == pairing->version && now_ms(mission) - mission->proposed_ms < PROPOSE_AGAIN_MS)
        return;
    mission->proposed_version = pairing->version;
    mission->proposed_ms = now_ms(mission);
    write_event(mission, pairing, event, first, second);
}

static void on_announced(struct call *call, const struct error *failure)
{
    struct mission *mission = CONTAINER_OF(call, struct mission, announcement);
    if (failure == NULL) {
        mission->announced = mission->announcing;
        return;
    }
    mission->announce_after_ms = now_ms(mission) + ANNOUNCE_AGAIN_MS;
    log_write(mission->border->host->platform, LOG_ERROR, "the promotion hook has failed, and will run again: %s",
              failure->text);
}

/* Until it has succeeded and the catalog knows, so a new leader may run it once more. */
static void announce(struct mission *mission, const struct pairing *pairing)
{
    struct herald *herald = mission->border->herald;
    uint64_t epoch = pairing->accord.epoch;
    if (!border_is_primary(mission->border, pairing) || pairing->announced == epoch ||
        call_is_running(&mission->announcement) || now_ms(mission) < mission->announce_after_ms)
        return;
    const char *name = catalog_namespace(mission->border->catalog, pairing->namespace_id)->name;
    if (herald == NULL || mission->announced == epoch ||
        bytes_start_with(bytes_of_text(name), bytes_of_text(DRILL_PREFIX))) {
        write_event(mission, pairing, EVENT_ANNOUNCED, epoch, 0);
        mission->announce_after_ms = now_ms(mission) + PROPOSE_AGAIN_MS;
        return;
    }
    mission->announcing = epoch;
    mission->announcement.done = on_announced;
    herald->announce(herald, name, accord_was_forced(&pairing->accord), &mission->announcement);
}

/* A copy would fill the secondary's disk to the brim, or wait there while the journals fill ours. */
static bool refuses_copy(const struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    return (tidings != NULL && tidings->forgotten) ||
           (pairing->accord.mode != GEO_METADATA && partner_full_node(mission->border->gateway, pairing->partner) != 0);
}

/* The steps that rest on the tidings alone. */
static void heed(struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    const struct pairing *theirs = &tidings->theirs;
    const struct accord *accord = &pairing->accord;
    bool is_primary = pairing_is_primary(pairing), agrees = theirs->accord.epoch == accord->epoch;
    bool is_ready =
        !refuses_copy(mission, pairing, tidings) && peers_absent_ms(peers_of(mission), pairing->partner) == 0;
    if (tidings_depose(tidings, pairing))
        propose(mission, pairing, EVENT_DEPOSE, theirs->accord.epoch, theirs->accord.era);
    else if (is_primary ? accord->phase == PHASE_ENDING && tidings->forgotten
                        : theirs->accord.phase == PHASE_ENDING && theirs->accord.epoch >= accord->epoch)
        propose(mission, pairing, EVENT_END, 0, 0);
    else if (is_primary && agrees && theirs->leaving && accord->phase < PHASE_TAKING_OVER)
        propose(mission, pairing, EVENT_LET_GO, 0, 0);
    else if (is_primary && agrees && is_ready && accord->phase == PHASE_WAITING && theirs->tail != TAIL_HELD)
        propose(mission, pairing, EVENT_ADVANCE, 0, 0);
}

struct drafting {
    struct mission *mission;
    const struct pairing *pairing;
    uint64_t base;
};

static void take_hash(struct state *state, void *context)
{
    const struct drafting *drafting = context;
    struct mission *mission = drafting->mission;
    mission->hash = dossier_hash(mission->border->catalog, state, drafting->pairing);
    mission->hashed_version = mission->border->catalog->version;
}

static void draft(struct state *state, void *context)
{
    const struct drafting *drafting = context;
    dossier_write(&drafting->mission->dossier.bytes, drafting->mission->border->catalog, state, drafting->pairing,
                  drafting->base);
}

/* They have the namespace as it was at that version of the catalog, or later. */
static bool has_followed(struct mission *mission, const struct pairing *pairing, const struct pairing *theirs,
                         uint64_t version)
{
    if (theirs->accord.stream != pairing->accord.stream || theirs->accord.epoch != pairing->accord.epoch)
        return false;
    if (theirs->followed >= version)
        return true;
    if (mission->hashed_version != mission->border->catalog->version)
        CHECK(state_query(group_state(catalog_service(mission)->group), take_hash,
                          &(struct drafting){mission, pairing, 0}));
    return theirs->followed_hash == mission->hash;
}

/* A side that has yielded still owes the dossier that says so. */
static bool owes_dossiers(const struct pairing *pairing, const struct pairing *theirs)
{
    if (theirs->accord.epoch != 0 && theirs->accord.era != pairing->accord.era)
        return false;
    return pairing_is_primary(pairing) ? pairing->accord.phase != PHASE_ENDING
                                       : pairing->tail == TAIL_NONE && theirs->accord.epoch < pairing->accord.epoch;
}

static void send_parts(struct mission *mission, const struct pairing *pairing, uint32_t node)
{
    struct outgoing_dossier *dossier = &mission->dossier;
    while (dossier->sent < dossier->bytes.size && !peers_is_congested(peers_of(mission), node)) {
        struct bytes part = bytes_after(buffer_bytes(&dossier->bytes), dossier->sent);
        struct buffer *parcel = envoy_parcel_begin(peers_of(mission), node, pairing, ENVOY_DOSSIER);
        buffer_put_u64(parcel, dossier->serial);
        buffer_put_varint(parcel, dossier->sent / PART_BYTES);
        buffer_put_u8(parcel, part.size <= PART_BYTES);
        buffer_put(parcel, bytes_of(part.data, MIN(part.size, (size_t)PART_BYTES)));
        parcel_end(peers_of(mission), node);
        dossier->sent += PART_BYTES;
        dossier->due_ms = now_ms(mission) + dossier->sent / PART_BYTES * DOSSIER_RESEND_MS;
    }
    if (dossier->sent >= dossier->bytes.size)
        buffer_free(&dossier->bytes);
}

/* One is on its way at a time, so changes that come thick and fast share the next. Returns whether one is. */
static bool send_dossier(struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    const struct pairing *theirs = &tidings->theirs;
    struct outgoing_dossier *dossier = &mission->dossier;
    uint64_t version = mission->border->catalog->version;
    if (!owes_dossiers(pairing, theirs) || tidings->forgotten || !peers_is_alive(peers_of(mission), tidings->leader)) {
        buffer_free(&dossier->bytes);
        return false;
    }
    if (dossier->bytes.size == 0) {
        if (theirs->followed < dossier->version && now_ms(mission) < dossier->due_ms)
            return true;
        if (theirs->followed >= mission->urged_version && has_followed(mission, pairing, theirs, version))
            return false;
        *dossier = (struct outgoing_dossier){.version = version,
                                             .serial = platform_random_u64(mission->border->host->platform)};
        uint64_t base = theirs->accord.stream == pairing->accord.stream ? theirs->followed : 0;
        CHECK(state_query(group_state(catalog_service(mission)->group), draft,
                          &(struct drafting){mission, pairing, base}));
    }
    send_parts(mission, pairing, tidings->leader);
    return true;
}

/* A cluster of a newer version may have records that this one's nodes cannot read. */
static void propose_part(struct mission *mission, const struct pairing *pairing, uint32_t node, struct bytes part)
{
    struct peers *peers = peers_of(mission);
    if (part.size > 2 * PART_BYTES || pairing_is_primary(pairing) ||
        peers->nodes[node].version > peers_self(peers)->version)
        return;
    struct buffer *command = service_command_begin(catalog_service(mission), COMMAND_CONFIGURE);
    buffer_put_u8(command, MEMBERSHIP_DOSSIER);
    buffer_put_varint(command, pairing->namespace_id);
    manage_put_node_states(mission->border->gateway, command);
    buffer_put(command, part);
    group_command_end(catalog_service(mission)->group);
}

static struct asker *askers_of(const struct mission *mission, size_t *count)
{
    *count = mission->askers.size / sizeof(struct asker);
    return (struct asker *)mission->askers.data;
}

static bool is_takeover_wished(const struct mission *mission, const struct pairing *pairing)
{
    size_t count;
    const struct asker *askers = askers_of(mission, &count);
    for (size_t i = 0; i < mission->called_count; i++)
        if (askers[i].succeeded_epoch == pairing->accord.epoch)
            return true;
    return false;
}

static void answer_askers(struct mission *mission, const struct pairing *pairing, const struct geo_report *report)
{
    struct passport passport = pairing_passport(pairing, 0);
    size_t count;
    const struct asker *askers = askers_of(mission, &count);
    for (size_t i = 0; i < mission->called_count; i++) {
        struct buffer *parcel = passport_parcel_begin(peers_of(mission), askers[i].node, askers[i].shard, PARCEL_REPORT,
                                                      pairing->namespace_id, &passport);
        buffer_put_u64(parcel, askers[i].ticket);
        geo_report_write(parcel, report);
        parcel_end(peers_of(mission), askers[i].node);
    }
    if (mission->called_count > 0)
        buffer_drop_front(&mission->askers, mission->called_count * sizeof *askers);
    mission->called_count = 0;
}

static bool is_on_its_way(const struct accord *accord)
{
    return accord_ships(accord) && accord->phase != PHASE_STEADY;
}

static void conclude(struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    const struct roll_call *roll = &mission->roll;
    const struct accord *accord = &pairing->accord;
    bool all_done = roll->figures.done == roll->figures.partitions && roll->version == pairing->version;
    if (!pairing_is_primary(pairing)) {
        if (all_done && pairing->tail == TAIL_HELD)
            propose(mission, pairing, EVENT_SYPHONED, roll->syphoned.recovered, roll->syphoned.set_aside);
        return;
    }
    bool is_current = all_done && tidings != NULL && !tidings->forgotten &&
                      peers_absent_ms(peers_of(mission), pairing->partner) == 0 &&
                      has_followed(mission, pairing, &tidings->theirs, roll->catalog_version);
    struct geo_report report = {is_current && accord->phase == PHASE_STEADY, roll->figures};
    bool is_wished = is_takeover_wished(mission, pairing);
    answer_askers(mission, pairing, &report);
    if (is_current && is_on_its_way(accord))
        propose(mission, pairing, EVENT_ADVANCE, 0, 0);
    else if (report.in_sync && is_wished && accord_ships(accord))
        propose(mission, pairing, EVENT_YIELD, roll->last_group, 0);
}

/* The secondary's catalog has as long as the partitions have. */
static bool awaits_dossier(struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    return pairing_is_primary(pairing) && tidings != NULL &&
           now_ms(mission) - mission->roll.started_ms < ROLL_CALL_MS &&
           !has_followed(mission, pairing, &tidings->theirs, mission->roll.catalog_version);
}

/* Each of these steps waits for the lag to go, which it never would with senders that outrun the secondary. A copy is
 * not hurried while it still grows. */
static bool needs_draining(const struct mission *mission, const struct pairing *pairing)
{
    if (pairing->accord.phase == PHASE_COPYING)
        return mission->roll.figures.copied_bytes == mission->copied_bytes;
    return pairing->accord.phase == PHASE_CATCHING_UP || is_takeover_wished(mission, pairing);
}

/* Returns whether one is running or due. */
static bool call_the_roll(struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    struct roll_call *roll = &mission->roll;
    bool is_primary = pairing_is_primary(pairing);
    if (!is_primary)
        mission->askers.size = mission->called_count = 0;
    if (roll->number != 0 && roll->version != pairing->version)
        roll_call_end(roll);
    if (roll->number == 0) {
        bool is_due =
            is_primary ? is_on_its_way(&pairing->accord) : pairing->tail == TAIL_HELD && pairing_is_staging(pairing);
        if (!is_due && mission->askers.size == 0)
            return false;
        askers_of(mission, &mission->called_count);
        bool drains = needs_draining(mission, pairing);
        mission->copied_bytes = roll->figures.copied_bytes;
        roll_call_start(roll, mission->border, pairing, drains);
    }
    if (roll_call_review(roll, mission->border, pairing) && !awaits_dossier(mission, pairing, tidings)) {
        conclude(mission, pairing, tidings);
        roll_call_end(roll);
    }
    return true;
}

/* One that did not fit is not begun again by itself, since it would fill that disk over and over. */
static void review_copy(struct mission *mission, const struct pairing *pairing, const struct tidings *tidings)
{
    uint32_t full_node = partner_full_node(mission->border->gateway, pairing->partner);
    if (full_node != 0 && mission->proposed_version != pairing->version)
        log_write(mission->border->host->platform, LOG_ERROR,
                  "a copy is given up, since the disk of the paired cluster's node %" PRIu32
                  " is nearly full: make room there, and run `raftbus geo resume`",
                  full_node);
    if (refuses_copy(mission, pairing, tidings) || peers_absent_ms(peers_of(mission), pairing->partner) >= GIVE_UP_MS)
        propose(mission, pairing, EVENT_GIVE_UP, full_node != 0, 0);
}

static void stand_down(struct mission *mission)
{
    roll_call_end(&mission->roll);
    buffer_free(&mission->dossier.bytes);
    buffer_free(&mission->askers);
    mission->called_count = 0;
}

bool mission_review(struct mission *mission, const struct pairing *pairing)
{
    if (!catalog_service(mission)->open) {
        stand_down(mission);
        return false;
    }
    const struct tidings *tidings = border_tidings(mission->border, pairing);
    if (tidings != NULL)
        heed(mission, pairing, tidings);
    if (pairing_is_primary(pairing) && pairing->accord.phase == PHASE_COPYING)
        review_copy(mission, pairing, tidings);
    announce(mission, pairing);
    bool is_sending = tidings != NULL && send_dossier(mission, pairing, tidings);
    return call_the_roll(mission, pairing, tidings) || is_sending;
}

static void add_asker(struct mission *mission, uint32_t node, struct reader *reader)
{
    struct asker asker = {.node = node, .shard = reader_u8(reader)};
    asker.ticket = reader_u64(reader);
    asker.succeeded_epoch = reader_varint(reader);
    size_t count;
    const struct asker *askers = askers_of(mission, &count);
    for (size_t i = 0; i < count; i++)
        if (askers[i].ticket == asker.ticket)
            return;
    if (reader_finished(reader) && asker.shard < CREW_MAX && count < ASKERS_MAX)
        buffer_put(&mission->askers, bytes_of(&asker, sizeof asker));
}

static void on_refuge_made(struct call *call, const struct error *failure)
{
    struct mission *mission = CONTAINER_OF(call, struct mission, refuge);
    if (failure != NULL && failure->code != RB_EXISTS)
        log_write(mission->border->host->platform, LOG_ERROR, "the syphon waits for the queue " REFUGE_QUEUE ": %s",
                  failure->text);
}

static void make_refuge(struct mission *mission, const struct pairing *pairing)
{
    const struct name_space *space = catalog_namespace(mission->border->catalog, pairing->namespace_id);
    if (call_is_running(&mission->refuge) || catalog_find_entity(space, bytes_of_text(REFUGE_QUEUE)) != NULL)
        return;
    struct settings settings;
    settings_init(&settings);
    mission->refuge.done = on_refuge_made;
    manage_create_entity(mission->border->gateway, space->id, ENTITY_QUEUE, bytes_of_text(REFUGE_QUEUE), &settings,
                         NULL, &mission->refuge);
}

static void take_urge(struct mission *mission, uint64_t version)
{
    if (version <= mission->border->catalog->version)
        mission->urged_version = MAX(mission->urged_version, version);
}

void mission_receive(struct mission *mission, const struct pairing *pairing, uint32_t node, uint8_t kind,
                     struct reader *reader)
{
    if (kind == ENVOY_DOSSIER)
        propose_part(mission, pairing, node, reader->rest);
    else if (kind == ENVOY_INQUIRY)
        add_asker(mission, node, reader);
    else if (kind == ENVOY_PRESENT && mission->roll.number != 0)
        roll_call_take_answer(&mission->roll, reader);
    else if (kind == ENVOY_REFUGE)
        make_refuge(mission, pairing);
    else if (kind == ENVOY_URGE && !node_is_foreign(node))
        take_urge(mission, reader_varint(reader));
}

struct mission *mission_new(struct border *border, const struct pairing *pairing)
{
    struct mission *mission = NEW(struct mission);
    mission->id = pairing->id;
    mission->border = border;
    return mission;
}

void mission_free(struct mission *mission)
{
    stand_down(mission);
    call_cancel(&mission->refuge);
    call_cancel(&mission->announcement);
    free(mission);
}
