#include "broker/catalog/pairing.h"

#include "broker/catalog/edit.h"

enum {
    PARTNER_GRACE_MS = 500,    /* for its links to come up */
    PARTNER_SILENCE_MS = 1100, /* that may have passed before it counts as absent */
};
enum { ACCORD_SETS_ASIDE = 1, ACCORD_ERA_WAS_PLANNED = 2 };

uint64_t accord_lag_cap_ms(const struct accord *accord)
{
    if (!accord_ships(accord) || accord->phase == PHASE_COPYING)
        return NEVER;
    return accord->mode == GEO_SYNC ? 0 : accord->lag_cap_ms;
}

bool pairing_stops_sends(const struct pairing *pairing, uint64_t absent_ms)
{
    uint64_t cap_ms = pairing_is_primary(pairing) ? accord_lag_cap_ms(&pairing->accord) : 0;
    return absent_ms > PARTNER_GRACE_MS && absent_ms + PARTNER_SILENCE_MS > cap_ms;
}

enum status pairing_check_restore(const struct pairing *pairing, struct error *error)
{
    if (pairing == NULL || !pairing_is_primary(pairing) || pairing->accord.mode == GEO_METADATA ||
        pairing->accord.phase == PHASE_SUSPENDED)
        return RB_OK;
    return error_set(error, RB_NOT_ALLOWED,
                     "the namespace is paired: run `raftbus geo suspend`, restore, and then `raftbus geo resume`");
}

void accord_write(struct buffer *buffer, const struct accord *accord)
{
    buffer_put_varint(buffer, accord->epoch);
    buffer_put_varint(buffer, accord->era);
    buffer_put_u64(buffer, accord->stream);
    buffer_put_u8(buffer, (uint8_t)accord->mode);
    buffer_put_u8(buffer, (uint8_t)accord->phase);
    buffer_put_varint(buffer, accord->lag_cap_ms);
    buffer_put_u8(buffer, (accord->sets_aside ? ACCORD_SETS_ASIDE : 0) |
                              (accord->era_was_planned ? ACCORD_ERA_WAS_PLANNED : 0));
}

struct accord accord_read(struct reader *reader)
{
    struct accord accord = {.epoch = reader_varint(reader)};
    accord.era = reader_varint(reader);
    accord.stream = reader_u64(reader);
    uint8_t mode = reader_u8(reader), phase = reader_u8(reader);
    accord.lag_cap_ms = reader_varint(reader);
    uint8_t flags = reader_u8(reader);
    accord.sets_aside = (flags & ACCORD_SETS_ASIDE) != 0;
    accord.era_was_planned = (flags & ACCORD_ERA_WAS_PLANNED) != 0;
    if (mode < GEO_SYNC || mode > GEO_METADATA || phase < PHASE_SUSPENDED || phase > PHASE_ENDING) {
        reader_fail(reader);
        return accord;
    }
    accord.mode = mode;
    accord.phase = phase;
    return accord;
}

const char *geo_phase_name(enum geo_phase phase)
{
    static const char *const names[] = {
        [PHASE_SUSPENDED] = "suspended", "waiting", "copying", "catching-up", "steady", "taking-over", "ending"};
    return names[phase];
}

const struct pairing *catalog_find_pairing(const struct catalog *catalog, uint64_t id)
{
    struct pairing *pairing;
    HASH_FIND(by_id, catalog->pairings, &id, sizeof id, pairing);
    return pairing;
}

const struct pairing *catalog_pairing(const struct catalog *catalog, uint64_t namespace_id)
{
    const struct name_space *space = catalog->pairings != NULL ? catalog_namespace(catalog, namespace_id) : NULL;
    return space != NULL ? space->pairing : NULL;
}

const struct pairing *catalog_partner_pairing(const struct catalog *catalog, uint32_t partner)
{
    const struct pairing *pairing = catalog->pairings;
    while (pairing != NULL && pairing->partner != partner)
        pairing = pairing->by_id.next;
    return pairing;
}

struct passport pairing_passport(const struct pairing *pairing, uint32_t alias)
{
    return (struct passport){pairing->partner, alias, pairing->id, pairing->accord.era};
}

struct passport catalog_gateway_passport(const struct catalog *catalog, uint32_t group)
{
    const struct entity *entity = catalog->pairings != NULL ? catalog_group_entity(catalog, group) : NULL;
    const struct pairing *pairing = entity != NULL ? entity->space->pairing : NULL;
    if (pairing == NULL || entity->staged != (pairing->tail != TAIL_NONE))
        return (struct passport){0};
    return pairing_passport(pairing, entity_group_alias(entity, group));
}

void pairing_save(struct state *state, const struct pairing *pairing)
{
    struct buffer *value = state_scratch(state);
    buffer_put_u64(value, pairing->id);
    buffer_put_varint(value, pairing->partner);
    buffer_put_u8(value, pairing->side);
    buffer_put_varint(value, pairing->version);
    accord_write(value, &pairing->accord);
    buffer_put_varint(value, pairing->announced);
    buffer_put_u64(value, pairing->held_stream);
    buffer_put_varint(value, pairing->followed);
    buffer_put_u64(value, pairing->followed_hash);
    buffer_put_varint(value, pairing->followed_group);
    buffer_put_u8(value, (uint8_t)pairing->tail);
    buffer_put_varint(value, pairing->syphoned.recovered);
    buffer_put_varint(value, pairing->syphoned.set_aside);
    buffer_put_u8(value, pairing->leaving);
    state_put(state, key_add_u64(key_of(KIND_PAIRING), pairing->namespace_id), buffer_bytes(value));
}

void pairing_read_record(struct catalog *catalog, struct reader *key, struct reader *reader)
{
    struct pairing *pairing = NEW(struct pairing);
    pairing->namespace_id = reader_u64(key);
    pairing->id = reader_u64(reader);
    pairing->partner = reader_varint32(reader);
    pairing->side = reader_u8(reader);
    pairing->version = reader_varint(reader);
    pairing->accord = accord_read(reader);
    pairing->announced = reader_varint(reader);
    pairing->held_stream = reader_u64(reader);
    pairing->followed = reader_varint(reader);
    pairing->followed_hash = reader_u64(reader);
    pairing->followed_group = reader_varint32(reader);
    pairing->tail = reader_u8(reader);
    pairing->syphoned.recovered = reader_varint(reader);
    pairing->syphoned.set_aside = reader_varint(reader);
    pairing->leaving = reader_u8(reader) != 0;
    const struct name_space *space = catalog_namespace(catalog, pairing->namespace_id);
    if (space != NULL && space->pairing == NULL && pairing->partner >= 1 && pairing->partner <= PARTNERS_MAX) {
        catalog_add_pairing(catalog, pairing);
    } else {
        reader_fail(reader);
        free(pairing);
    }
}

void catalog_add_pairing(struct catalog *catalog, struct pairing *pairing)
{
    struct name_space *space = catalog_edit_namespace(catalog, pairing->namespace_id);
    CHECK(space != NULL && pairing->partner >= 1 && pairing->partner <= PARTNERS_MAX);
    space->pairing = pairing;
    HASH_ADD(by_id, catalog->pairings, id, sizeof pairing->id, pairing);
}

void catalog_remove_pairing(struct catalog *catalog, struct pairing *pairing)
{
    struct name_space *space = catalog_edit_namespace(catalog, pairing->namespace_id);
    CHECK(space->staging == NULL || space->staging->entities == NULL);
    free(space->staging);
    space->staging = NULL;
    space->pairing = NULL;
    HASH_DELETE(by_id, catalog->pairings, pairing);
    free(pairing);
}

void partner_write(struct buffer *buffer, const struct partner *partner)
{
    buffer_put_sized(buffer, bytes_of_text(partner->cluster));
    buffer_put_sized(buffer, buffer_bytes(&partner->authorities));
    roster_write(buffer, &partner->roster);
}

void partner_read(struct reader *reader, struct partner *partner)
{
    partner_free(partner);
    partner->cluster = bytes_to_text(reader_sized(reader));
    buffer_put(&partner->authorities, reader_sized(reader));
    roster_read(reader, &partner->roster);
}

void partner_free(struct partner *partner)
{
    free(partner->cluster);
    partner->cluster = NULL;
    buffer_free(&partner->authorities);
    roster_free(&partner->roster);
}

void partner_save(struct state *state, const struct catalog *catalog, uint32_t number)
{
    struct key key = key_add_u8(key_of(KIND_PARTNER), (uint8_t)number);
    if (catalog->partners[number].cluster == NULL) {
        state_delete(state, key);
        return;
    }
    struct buffer *value = state_scratch(state);
    partner_write(value, &catalog->partners[number]);
    state_put(state, key, buffer_bytes(value));
}

void partner_read_record(struct catalog *catalog, struct reader *key, struct reader *reader)
{
    uint8_t number = reader_u8(key);
    if (number >= 1 && number <= PARTNERS_MAX)
        partner_read(reader, &catalog->partners[number]);
    else
        reader_fail(reader);
}
