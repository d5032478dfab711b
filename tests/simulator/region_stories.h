/* What the scenarios of paired namespaces share. A failure fails the test. Clients use node 1. */
#pragma once

#include "tests/simulator/regions.h"
#include "tests/simulator/stories.h"

enum { DISTANCE_MS = 25, LAG_CAP_MS = 10000 };

struct regions {
    struct world *a, *b;
};

/* Not paired yet. The first has three nodes. */
struct regions regions_begin(uint32_t secondary_nodes);
/* Pairs the first with the second, or changes the mode, and waits until they are in sync. */
void regions_sync(struct regions regions, enum geo_mode mode);
void regions_end(struct regions regions);
/* Both must come to hold the same first. */
void regions_end_equal(struct regions regions);

struct address address_of(struct world *world, const char *path);
enum status send_to(struct world *world, const char *name, uint64_t serial);
void assert_holds(struct world *world, const char *path, const char *serials);
void crash_all(struct world *world);

/* Conditions for `world_run_until`. */
bool region_is_primary(void *world);
bool region_is_secondary(void *world);
bool region_is_fenced(void *world);
