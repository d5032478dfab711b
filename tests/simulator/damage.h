/* Harm to a node's disk, and the operator's two answers to it. */
#pragma once

#include "broker/shard/inquest.h"
#include "tests/simulator/world.h"

enum damage {
    DAMAGE_PACK,    /* bodies, or an entry of the log */
    DAMAGE_RECORDS, /* of the state machine */
    DAMAGE_LOG,     /* the checkpoint, or the list of entries */
};

/* Makes one of a replica's keys unreadable: the one at that place among those of the kind, counted round. The node must
 * be up. False if there is none. */
bool damage_replica(struct world *world, uint32_t node, uint64_t group, enum damage damage, size_t place);
/* No disk but that node's has any damage, and no replica elsewhere is condemned. Pass 0 to except none. */
bool damage_is_confined_to(struct world *world, uint32_t node);

/* As `cluster verify`: returns once nothing is left that could be verified or repaired. */
struct repair_progress damage_verify(struct world *world);
/* As `cluster recover --yes`. `*stranded` is how many groups the first plan named. */
enum status damage_recover(struct world *world, size_t *stranded, struct error *error);
