/* An operator's machine, which makes and restores backups through whichever of a world's nodes are running. Its calls
 * run the world until they are done. */
#pragma once

#include "broker/backup/create.h"
#include "broker/backup/restore.h"
#include "tests/simulator/world.h"

struct safe {
    struct backup_link link;
    struct world *world; /* with which it last worked */
    struct archive archive;
    struct inventory inventory;
    struct restore_plan plan;
    struct error error; /* of the last call */
    /* May be set. Called before each request, and may harm the world. After false the operator's machine is dead, and
     * says nothing more until this is changed. */
    bool (*meddle)(struct safe *safe);
    uint64_t spacing_ms; /* may be set: the time between the openings of two views */
    const char *stage;
    uint64_t requests; /* of the present call */
};

void safe_init(struct safe *safe);
void safe_free(struct safe *safe);
enum status safe_create(struct safe *safe, struct world *world);
enum status safe_restore(struct safe *safe, struct world *world, struct selection selection);

/* An empty cluster with the namespace "default", whose clocks go on from the old one's. NULL if it cannot be founded.
 */
struct world *world_after(const struct world *old, uint32_t node_count);
