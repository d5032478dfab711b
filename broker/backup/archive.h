/* The file that holds a backup, as docs/backup-format.md describes it: a header, then frames, each of which vouches for
 * all that came before it. With a key they are encrypted too. Every call blocks. */
#pragma once

#include <sodium.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/error.h"

enum { ARCHIVE_VERSION = 1 };

/* The numbers are stored. */
enum frame_kind {
    FRAME_CATALOG = 1,   /* a chunk of the catalog's export */
    FRAME_CONTENTS = 2,  /* the time of the cut | the id of each entity that is left out */
    FRAME_PARTITION = 3, /* a chunk of a partition's export */
    FRAME_END = 4,
};

struct frame {
    enum frame_kind kind;
    uint32_t group;
    bool is_last; /* of its group's chunks */
    struct bytes content;
};

struct archive_key {
    uint8_t bytes[crypto_secretstream_xchacha20poly1305_KEYBYTES];
};

/* From a file of at least 32 random bytes. White space at its end does not count. */
enum status archive_key_load(const char *path, struct archive_key *key, struct error *error);

/* Its owner sets the first two fields and zeroes the rest. */
struct archive {
    FILE *file;                    /* borrowed; must allow seeking */
    const struct archive_key *key; /* borrowed; NULL for no encryption */

    uint64_t position, size; /* the second only while reading */
    uint64_t checksum;
    crypto_secretstream_xchacha20poly1305_state stream;
    struct buffer plain, sealed;
};

void archive_free(struct archive *archive);

/* Empties the file, and writes a header. */
enum status archive_start_writing(struct archive *archive, uint8_t cluster_version, struct error *error);
enum status archive_write(struct archive *archive, const struct frame *frame, struct error *error);

/* Reads the header. RB_CORRUPT, RB_UNSUPPORTED for a newer format, or RB_UNAUTHORIZED if the key does not fit. */
enum status archive_start_reading(struct archive *archive, struct error *error);
/* The content lasts until the next read. RB_CORRUPT says where the file is damaged or cut short. */
enum status archive_read(struct archive *archive, struct frame *frame, struct error *error);
