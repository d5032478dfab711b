/* A node's cache of packs. A pack is a committed log entry, under its index; a chunk of bodies from a snapshot; or
 * bodies that were moved out of packs that held little else. */
#pragma once

#include "storage/storage.h"

#define FIRST_SNAPSHOT_PACK (UINT64_C(1) << 63)
#define FIRST_REPACK (UINT64_C(3) << 62)

struct packs {
    struct storage *storage;
    struct cached_pack *by_id; /* oldest first, which is the order in which queues are done with them */
    size_t bytes, bytes_max;
};

/* One read at a time, embedded in whoever waits for it. */
struct pack_request {
    /* The blob is borrowed. It is NULL if the pack was deleted meanwhile: look again whether it is still needed. */
    void (*loaded)(struct pack_request *request, uint64_t pack, struct blob *blob);
    /* In place of `loaded`: the pack cannot be read, or is not there when it is asked for a second time. */
    void (*damaged)(struct pack_request *request, uint64_t pack, const struct error *cause);
    struct pack_load *load; /* NULL when idle */
    uint64_t missing;       /* the pack that the last read did not find */
};

void packs_init(struct packs *packs, struct storage *storage, size_t bytes_max);
void packs_free(struct packs *packs);

/* Borrowed until the next insert; NULL if it is not cached. */
struct blob *packs_find(struct packs *packs, uint64_t store, uint64_t pack);
void packs_insert(struct packs *packs, uint64_t store, uint64_t pack, struct blob *blob);
void packs_forget(struct packs *packs, uint64_t store, uint64_t pack);

/* Reads `pack`, and reads ahead into the cache up to `last`. A disk that fails stops the process. */
void packs_load(struct packs *packs, struct pack_request *request, uint64_t store, uint64_t pack, uint64_t last);
void packs_cancel(struct pack_request *request);
