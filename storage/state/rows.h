/* Records are stored, cached and looked up in rows: the 64 whose keys differ only in the last six bits. Most keys end
 * in a number that counts up, so a backlog costs the storage a small fraction of a write for each message.
 *
 *     the key with those bits cleared   ->   (slot: 1 | sized value)...   in order, and at least one
 *
 * A key that is a bare kind has a row to itself. */
#pragma once

#include "storage/state/key.h"
#include "storage/storage.h"

enum { ROW_SLOTS = 64 };

static inline unsigned row_slot(const struct key *key)
{
    return key->size > 1 ? key->bytes[key->size - 1] % ROW_SLOTS : 0;
}

static inline struct key row_key(const struct key *key)
{
    struct key row = *key;
    if (key->size > 1)
        row.bytes[key->size - 1] -= (uint8_t)row_slot(key);
    return row;
}

static inline struct key row_member(const struct key *row, unsigned slot)
{
    struct key key = *row;
    key.bytes[key.size - 1] += (uint8_t)slot;
    return key;
}

static inline void row_put(struct buffer *row, unsigned slot, struct bytes value)
{
    buffer_put_u8(row, (uint8_t)slot);
    buffer_put_sized(row, value);
}

static inline bool row_next(struct reader *row, unsigned *slot, struct bytes *value)
{
    if (!reader_has_more(row))
        return false;
    *slot = reader_u8(row);
    *value = reader_sized(row);
    CHECK(!row->failed && *slot < ROW_SLOTS);
    return true;
}

/* Return false to stop. */
typedef bool record_visitor(void *context, const struct key *key, struct bytes value);

/* Visits a store's written records from `from`, which is a whole key or a kind, to before the kind `end`. Blocks. */
enum status rows_scan(struct storage *storage, struct storage_view *view, uint64_t store, struct key from, uint8_t end,
                      record_visitor *visit, void *context, struct error *error);

/* Writes records, which come in order, into a store that has none of their rows. Zeros, with `store` set. */
struct row_writer {
    uint64_t store;
    struct key key;
    struct buffer row;
};

void row_writer_add(struct row_writer *writer, struct storage_batch *batch, const struct key *key, struct bytes value);
/* Adds the last row as it stands. More records may follow. */
void row_writer_flush(const struct row_writer *writer, struct storage_batch *batch);
void row_writer_free(struct row_writer *writer);
