/* The logical export: all of a replica's records and bodies, in an order and form that depend on nothing local. Equal
 * states give equal items, wherever the chunks are cut.
 *
 *     chunk    version: 1 | item...
 *     item     1 | sized key | sized value               a record
 *              2 | id | piece | holders | tail | sized bytes     a piece of a body */
#pragma once

#include "storage/state/key.h"
#include "storage/storage.h"

/* Reads what the last checkpoint in the view wrote. Its calls block. */
struct exporter {
    struct storage *storage;
    struct storage_view *view;
    uint64_t store;
    bool finished;

    struct key next;
    uint64_t pack; /* the one last read, as neighbours share it */
    struct buffer pack_bytes;
};

void exporter_init(struct exporter *exporter, struct storage *storage, struct storage_view *view, uint64_t store);
void exporter_free(struct exporter *exporter);
/* Appends the next chunk, which passes `bytes` by at most one item. */
enum status exporter_next(struct exporter *exporter, size_t bytes, struct buffer *chunk, struct error *error);

/* A hash of the whole logical state. Blocks. */
enum status export_hash(struct storage *storage, struct storage_view *view, uint64_t store, uint64_t *hash,
                        struct error *error);

/* Adds the writes that put chunk `number` into an empty store. RB_CORRUPT may leave a part of them there. */
enum status import_chunk(struct storage_batch *batch, uint64_t store, uint64_t number, struct bytes chunk,
                         struct error *error);
