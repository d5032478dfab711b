/* A pass over all that a replica has stored. It checks every body against its checksum, and hashes the logical state.
 * A body goes into the hash by its checksum, so replicas can be compared even while one has a damaged pack. */
#pragma once

#include "storage/state/export.h"

struct digester {
    struct exporter source; /* says when it has finished */
    uint64_t hash;
    uint64_t bytes;              /* that the last step read */
    struct buffer damaged_packs; /* that it found: (pack: 8)... */
};

void digester_init(struct digester *digester, struct storage *storage, struct storage_view *view, uint64_t store);
void digester_free(struct digester *digester);
/* Reads about that many bytes. Blocks. RB_CORRUPT means that the records or the log cannot be read. */
enum status digester_step(struct digester *digester, size_t bytes, struct error *error);
