/* Copies what is sound in a damaged storage into an empty one, while the node does not run. Packs that cannot be read
 * are left out, to be mended later. A replica whose records or log cannot be read is copied as condemned. */
#pragma once

#include "base/loop.h"
#include "storage/storage.h"

struct salvage_report {
    uint64_t replicas, condemned_replicas, lost_packs;
};

/* Turns the loop, which is `to`'s. RB_CORRUPT if the node's own records, with the terms and votes, cannot be read. */
enum status salvage(struct storage *from, struct storage *to, struct loop *loop, struct salvage_report *report,
                    struct error *error);
