/* A namespace's pairing with one in another cluster, as this side's catalog has it. docs/architecture.md,
 * "Geo-recovery", says how the two sides keep in step. */
#pragma once

#include "broker/catalog/catalog.h"
#include "broker/machine/passport.h"
#include "broker/model/geo.h"
#include "storage/state/state.h"

/* The numbers of these enums are stored. */
enum geo_phase {
    PHASE_SUSPENDED = 1,   /* nothing is shipped until an operator resumes it */
    PHASE_WAITING = 2,     /* likewise, until the secondary is there, has room, and has handed in its tail */
    PHASE_COPYING = 3,     /* the partitions are copied one by one, and nothing is promised */
    PHASE_CATCHING_UP = 4, /* the mode holds for new commands, and the earlier ones are still on their way */
    PHASE_STEADY = 5,
    PHASE_TAKING_OVER = 6, /* a planned promotion has yet to reach every partition */
    PHASE_ENDING = 7,
};

/* What a side holds of the time when it was the primary, after the other was promoted by force. */
enum tail { TAIL_NONE = 0, TAIL_HELD = 1, TAIL_SYPHONED = 2 };

/* What the primary decides, and the secondary follows. */
struct accord {
    /* Twice a counter, plus the side that is primary, so two sides never start the same one. 0 on a secondary that has
     * not heard from its primary yet. */
    uint64_t epoch;
    uint64_t era;    /* the first epoch, or that of the last forced promotion */
    uint64_t stream; /* drawn for each fresh copy */
    enum geo_mode mode;
    enum geo_phase phase;
    uint64_t lag_cap_ms;  /* in async mode */
    bool sets_aside;      /* the syphon puts all that it finds into the queue of recovered messages */
    bool era_was_planned; /* it began with ORDER_PROMOTE_METADATA */
};

struct syphon_counts {
    uint64_t recovered, set_aside;
};

struct pairing {
    uint64_t id; /* the same on both sides */
    uint64_t namespace_id;
    uint32_t partner;
    uint8_t side;     /* 0 for the one that was the first primary */
    uint64_t version; /* of this catalog, when the accord or the tail last changed */
    struct accord accord;
    uint64_t announced; /* the last epoch for which the promotion hook has run here, or had no need to */
    /* While it is the secondary */
    uint64_t held_stream; /* of the entities in use; those of a newer one are staged. 0 until a copy is complete */
    uint64_t followed;    /* the primary's catalog: its version, the hash of the namespace, and its last group */
    uint64_t followed_hash;
    uint32_t followed_group;
    enum tail tail;
    struct syphon_counts syphoned; /* by the last syphon that ran here */
    bool leaving;                  /* it asks the primary to end the pairing */
    UT_hash_handle by_id;
};

static inline bool pairing_is_primary(const struct pairing *pairing)
{
    return pairing->accord.epoch != 0 && pairing->accord.epoch % 2 == pairing->side;
}

static inline bool pairing_is_staging(const struct pairing *pairing)
{
    return !pairing_is_primary(pairing) && pairing->held_stream != pairing->accord.stream;
}

static inline bool accord_ships(const struct accord *accord)
{
    return accord->mode != GEO_METADATA && accord->phase >= PHASE_COPYING && accord->phase <= PHASE_TAKING_OVER;
}

/* Of the promotion that began its epoch, as the operator sees it. */
static inline bool accord_was_forced(const struct accord *accord)
{
    return accord->epoch == accord->era && !accord->era_was_planned;
}

/* How far the secondary may be behind what is acknowledged: 0 in sync mode, NEVER while nothing is promised. */
uint64_t accord_lag_cap_ms(const struct accord *accord);
/* Whether this side refuses sends when the other has been out of reach for so long. */
bool pairing_stops_sends(const struct pairing *pairing, uint64_t absent_ms);
/* A partition that is being restored is not whole, and must not be shipped. Takes NULL. RB_NOT_ALLOWED. */
enum status pairing_check_restore(const struct pairing *pairing, struct error *error);
void accord_write(struct buffer *buffer, const struct accord *accord);
struct accord accord_read(struct reader *reader);
/* "steady", "catching-up" and so on. */
const char *geo_phase_name(enum geo_phase phase);

/* These return NULL if there is none. */
const struct pairing *catalog_find_pairing(const struct catalog *catalog, uint64_t id);
const struct pairing *catalog_pairing(const struct catalog *catalog, uint64_t namespace_id);
/* Any one with that partner. */
const struct pairing *catalog_partner_pairing(const struct catalog *catalog, uint32_t partner);

/* Its namespace is a secondary. */
static inline bool entity_is_copy(const struct entity *entity)
{
    return entity->space->pairing != NULL && !pairing_is_primary(entity->space->pairing);
}

struct passport pairing_passport(const struct pairing *pairing, uint32_t alias);
/* With which a gateway may look for the group's leader in the other region too. A fenced copy has none. Its staged
 * successor has one, for the syphon. */
struct passport catalog_gateway_passport(const struct catalog *catalog, uint32_t group);

/* The records:   'G' | namespace: 8   and   'H' | partner: 1. */
enum { KIND_PAIRING = 'G', KIND_PARTNER = 'H' };

void pairing_save(struct state *state, const struct pairing *pairing);
void pairing_read_record(struct catalog *catalog, struct reader *key, struct reader *reader);
/* The catalog takes it over. */
void catalog_add_pairing(struct catalog *catalog, struct pairing *pairing);
void catalog_remove_pairing(struct catalog *catalog, struct pairing *pairing);

/* sized cluster | sized authorities | roster */
void partner_write(struct buffer *buffer, const struct partner *partner);
/* Replaces what it held. The caller frees it, also if the reader has failed. */
void partner_read(struct reader *reader, struct partner *partner);
void partner_free(struct partner *partner);
/* Erases the record of one that is empty. */
void partner_save(struct state *state, const struct catalog *catalog, uint32_t number);
void partner_read_record(struct catalog *catalog, struct reader *key, struct reader *reader);
