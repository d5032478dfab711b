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

/* Flips bits of the key's last byte. */
KEY_INLINE struct key key_flip_last(const struct key *key, unsigned bits)
{
    unsigned at = key->size - 1U, index = at / 8;
    uint64_t mask = htole64((uint64_t)bits << at % 8 * 8);
    return (struct key){.words = {key->words[0] ^ (index == 0 ? mask : 0), key->words[1] ^ (index == 1 ? mask : 0),
                                  key->words[2] ^ (index == 2 ? mask : 0), key->words[3] ^ (index == 3 ? mask : 0)}};
}

KEY_INLINE struct key row_key(const struct key *key)
{
    return key_flip_last(key, row_slot(key));
}

KEY_INLINE struct key row_member(const struct key *row, unsigned slot)
{
    return key_flip_last(row, slot);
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
