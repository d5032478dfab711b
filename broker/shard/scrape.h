/* Gathers a node's metrics. A scrape goes from shard to shard in a memo, so each is read by its own thread, and looks
 * at a few groups in each turn of the loop. */
#pragma once

#include "broker/shard/shard.h"

struct scraper {
    SLIST_HEAD(, metric_source) sources;
    LIST_HEAD(, scrape) visiting;
};

void scraper_free(struct scraper *scraper);
