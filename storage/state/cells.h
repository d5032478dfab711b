/* The values of one row in memory. They lie one after another in blocks, so that a queue is read in the order of memory
 * and a change allocates nothing. A value that was replaced stays readable until `cells_tidy`. */
#pragma once

#include "storage/state/rows.h"

struct cell {
    uint32_t size;
    uint8_t bytes[];
};

/* All zeros is an empty row. */
struct cells {
    uint64_t present;            /* a bit for each slot */
    const struct cell **by_slot; /* NULL until it has had two values that are not both empty */
    const struct cell *only;     /* until then */
    struct cell_block *blocks;   /* newest first */
    uint32_t held_bytes;         /* of all that it has allocated */
    bool has_grown;              /* since it was last tidied */
};

/* Of bits that are not all zero. */
static inline unsigned first_slot(uint64_t slots)
{
    return (unsigned)__builtin_ctzll(slots);
}

static inline bool cells_have(const struct cells *cells, unsigned slot)
{
    return (cells->present >> slot & 1) != 0;
}

/* Of a slot that has one. */
static inline const struct cell *cells_at(const struct cells *cells, unsigned slot)
{
    return cells->by_slot != NULL ? cells->by_slot[slot] : cells->only;
}

static inline struct bytes cell_bytes(const struct cell *cell)
{
    return bytes_of(cell->bytes, cell->size);
}

/* Copies a value in, for `cells_swap`. */
const struct cell *cells_add(struct cells *cells, struct bytes value);
/* Returns what the slot had. NULL stands for no value. */
const struct cell *cells_swap(struct cells *cells, unsigned slot, const struct cell *cell);
/* Gives back the room of replaced values, if that is much. */
void cells_tidy(struct cells *cells);
void cells_free(struct cells *cells);

/* As rows are stored. `cells_read` fills an empty one. */
void cells_write(const struct cells *cells, struct buffer *row);
void cells_read(struct cells *cells, struct bytes row);
