/* What a shard's metrics and `cluster status` say of the pairings. */
#pragma once

#include "base/metrics.h"
#include "broker/geo/border.h"
#include "broker/model/findings.h"

struct geo_watch {
    const struct border *border;
    struct metric_source metrics;
    struct examiner examiner;
};

void geo_watch_init(struct geo_watch *watch, const struct border *border);
