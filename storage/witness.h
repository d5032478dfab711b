/* RocksDB takes a log or manifest that was cut short for one that a crash interrupted, and opens without a word. So a
 * small file beside them says how far each is known to have been synced. It is written after each sync: it may lag, but
 * it never claims too much. A power cut can tear it, so once a second it is copied to WITNESS-1 or WITNESS-2 in turn,
 * and that is synced. One that is damaged or gone claims nothing.
 *
 *     WITNESS   version: 8 | last sequence number: 8 | manifest's number: 8 | its size: 8 | its hash: 8 | checksum: 8
 */
#pragma once

#include <uv.h>
#include <xxhash.h>

#include "base/error.h"

enum { WITNESS_COPIES = 2 };

struct testimony {
    bool given;
    uint64_t sequence;
    uint64_t manifest, manifest_bytes, manifest_hash;
};

struct witness {
    char *directory;
    int descriptor, copies[WITNESS_COPIES];
    uv_mutex_t mutex; /* guards the testimony and the file */
    struct testimony testimony;
    struct testimony saved; /* for `witness_save`, like `next_copy` */
    size_t next_copy;
    XXH3_state_t *hasher; /* has read the manifest as far as the testimony says */
};

/* Before RocksDB opens. RB_CORRUPT if the manifest is not what it was. Needs `witness_close` after a failure too. */
enum status witness_open(struct witness *witness, const char *directory, struct error *error);
void witness_close(struct witness *witness);

/* From any thread: all writes up to this sequence number are on disk. */
void witness_note_synced(struct witness *witness, uint64_t sequence);
/* From one thread at a time. These block. */
void witness_follow_manifest(struct witness *witness);
void witness_save(struct witness *witness);
