/* The part of one replica's records that is in memory: a write-back cache that also knows which gaps between its rows
 * are empty, so that most lookups of absent keys and most seeks need no disk. It does no I/O itself.
 *
 * A record that is made and deleted between two flushes never reaches the storage, which is the life of a message
 * whose receiver keeps up. */
#pragma once

#include "base/containers.h"
#include "storage/state/cells.h"

enum lookup { LOOKUP_FOUND, LOOKUP_ABSENT, LOOKUP_MISS };

enum { TABLE_FINGERS = 64 };

struct table {
    RB_HEAD(row_tree, row) rows;
    struct row *fingers[TABLE_FINGERS]; /* for each kind, where it was last used */
    TAILQ_HEAD(, row) dirty;
    struct buffer deleted; /* an array of the keys of rows that the next flush deletes */
    struct buffer undo;
    uint32_t generation;         /* of the next flush */
    uint32_t written_generation; /* the storage has everything up to this one */
    size_t bytes;
    struct key missed; /* the row, or the prefix, at which the last miss was */
};

/* `empty` says that the storage holds no record. */
void table_init(struct table *table, bool empty);
void table_free(struct table *table);

/* Values stay valid until the next commit or rollback, even if their record changes. A miss changes nothing. */
enum lookup table_get(struct table *table, const struct key *key, struct bytes *value);
/* See `state_seek`. */
enum lookup table_seek(struct table *table, struct key *key, const struct key *prefix, struct bytes *value);
/* Copies the value, or deletes the record if it is NULL. Returns what there was. */
enum lookup table_set(struct table *table, const struct key *key, const struct bytes *value);
/* Makes the next `table_set` of this key, which must follow at once, go through as if it were alone in its row. */
void table_assume(struct table *table, const struct key *key);

/* Undoes the changes made since `table_mark` returned this. */
size_t table_mark(const struct table *table);
void table_undo(struct table *table, size_t mark);
/* Of the changes since the last of these two. */
void table_commit(struct table *table);
void table_rollback(struct table *table);

/* Where the unknown stretch that holds the last miss ends, at the latest with the missed key's kind. It may have
 * islands in it: rows that were read or written alone. */
struct key table_miss_end(struct table *table);
/* Takes what the storage holds from `from` on, as a run of (sized key, sized row): everything up to and including
 * `*end`, or, if that is NULL, the last of them. The stretch must have been unknown since before the storage was read.
 */
void table_fill(struct table *table, const struct key *from, const struct key *end, struct bytes rows);

/* Adds all changes to the batch. Call `table_flushed` when it is written, before the next flush. */
void table_flush(struct table *table, uint64_t store, struct storage_batch *batch);
void table_flushed(struct table *table);
/* Forgets written rows, those not used lately first, until it is down to `bytes` or none is left. */
void table_shrink(struct table *table, size_t bytes);
