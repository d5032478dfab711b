/* What the leader of a paired partition does about its twin in the other region. It proposes the terms that the catalog
 * asks for, says how far the partition may serve, and runs the parts that its role needs:
 *
 *     shipper.c   sends the journal, and copier.c a first copy
 *     mirror.c    proposes what arrives, once its causes have arrived too
 *     syphon.c    hands in what a fenced partition alone has
 *
 * It keeps nothing that a new leader could not find out again. */
#pragma once

#include "broker/geo/border.h"
#include "broker/machine/standing.h"

struct twin {
    uint32_t group;
    UT_hash_handle hh;
    struct border *border;
    struct service *service;
    uint64_t namespace_id;

    struct standing standing; /* as last applied */
    bool pristine;
    struct terms proposed;
    uint64_t acknowledged; /* the other has applied all up to this position */
    uint64_t oldest_ms;    /* the log time of the command after it; NEVER if there is none */
    uint64_t waiting_since_ms;
    struct timer trim;
    uint64_t roll_call, roll_position; /* the last one that it has heard, and where it stood then */
    struct pace {
        struct timer review; /* runs while the senders are slowed */
        uint64_t until_ms;
        uint64_t position, acknowledged; /* when that began */
    } pace;

    struct fact *facts;
    /* NULL while they are not needed. */
    struct shipper *shipper;
    struct mirror *mirror;
    struct syphon *syphon;
};

/* For a partition's `seek_permit`. The twin is made and dropped as needed. */
struct permit twin_seek_permit(struct border *border, struct service *service, struct state *state);
/* When the partition stops leading. */
void twin_resign(struct border *border, struct service *service);
/* NULL if there is none. */
struct twin *twin_find(const struct border *border, uint32_t group);
/* For how long the oldest command that the other lacks has been applied here. */
uint64_t twin_lag_ms(const struct twin *twin);
/* If it lags, it answers at half the rate at which it ships, so that the lag drains whatever the senders do. That ends
 * with new terms or ten seconds after the last call, and rests while the other is silent. */
void twin_drain(struct twin *twin);

/* For the border */
void twins_reconsider(struct border *border);
void twins_receive(struct border *border, uint32_t node, enum parcel_type type, struct reader *reader);
void twins_peer_changed(struct border *border, uint32_t node, enum peer_event event);

/* For the parts. The first two return NULL once the catalog has none. */
const struct entity *twin_entity(const struct twin *twin);
const struct pairing *twin_pairing(const struct twin *twin);
struct buffer *twin_parcel_begin(struct twin *twin, uint32_t node, enum parcel_type type);
/* Write the rest to the buffer, then call `group_command_end`. */
struct buffer *twin_command_begin(struct twin *twin, uint8_t kind, uint64_t stream);
void twin_acknowledge(struct twin *twin, uint64_t position);

static inline struct peers *twin_peers(const struct twin *twin)
{
    return &twin->border->host->peers;
}
