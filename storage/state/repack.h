/* One old body must not keep a whole pack on the disk. A round goes through the packs, and moves the bodies of those
 * that are mostly dead into a new one. It changes only where this replica keeps things, so replicas do it as they
 * please. */
#pragma once

#include "storage/state/bodies.h"

/* All zeros is the start of a round. */
struct repacker {
    uint64_t next_pack;
    struct piece_id next; /* within that pack */
};

enum repack_outcome {
    REPACK_GOES_ON,
    REPACK_WAITING, /* for the disk, until the state has resumed */
    REPACK_FULL,    /* flush the state before the next step */
    REPACK_FINISHED,
};

/* Does a bounded part of the round, outside any run. Entries after `log_base` must stay anyway, and are passed over. */
enum repack_outcome repack_step(struct state *state, struct repacker *repacker, uint64_t log_base);
