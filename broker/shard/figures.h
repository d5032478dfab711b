/* The metrics that a shard adds to a scrape, each on the shard's own thread. */
#pragma once

#include "broker/partition/census.h"
#include "broker/shard/shard.h"

void figures_add_shard(struct samples *samples, struct shard *shard);
/* Once for each replica. */
void figures_add_group(struct samples *samples, struct group *group);
/* Once for each partition that it leads. */
void figures_add_lanes(struct samples *samples, struct shard *shard, struct group *group, const struct census *census);
