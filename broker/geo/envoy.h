/* A node's part in its cluster's pairings. On every node it has the links follow the partners, and sends the tidings.
 * On the catalog's leader it also runs a mission (mission.h) for each pairing. It runs on the first shard. */
#pragma once

#include "broker/geo/border.h"

/* A PARCEL_ENVOY is   namespace | kind: 1,   and goes on as shown. */
enum envoy_parcel {
    ENVOY_IDENTITY = 1, /* sized authorities, from the catalog's leader alone | roster */
    ENVOY_DOSSIER = 2,  /* serial: 8 | number, from 0 | last: 1 | part */
    ENVOY_INQUIRY = 3,  /* see inquiry.h */
    ENVOY_PRESENT = 4,  /* see roll_call.h */
    ENVOY_REFUGE = 5,   /* the syphon needs its queue */
    ENVOY_URGE = 6,     /* a version of this catalog, which someone waits for the secondary to have */
};

struct envoy {
    struct border *border;
    struct keeper *keeper;
    struct peer_listener listener;
    struct catalog_watcher watcher;
    struct task review;
    struct timer later;
    uint64_t reminded_ms; /* when all tidings were last sent, changed or not */
    struct mission *missions;
    struct listed_partner {
        struct partner partner; /* as the links have it */
        uint64_t used_ms;       /* when it last had a pairing */
    } listed[PARTNERS_MAX + 1];
};

/* Once the catalog is loaded. */
void envoy_init(struct envoy *envoy, struct border *border, struct keeper *keeper);
void envoy_free(struct envoy *envoy);

/* On any shard. */
struct buffer *envoy_parcel_begin(struct peers *peers, uint32_t node, const struct pairing *pairing,
                                  enum envoy_parcel kind);
void envoy_ask_for_refuge(struct peers *peers, const struct pairing *pairing);
