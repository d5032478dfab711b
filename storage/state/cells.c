#include "storage/state/cells.h"

enum {
    BY_SLOT_BYTES = ROW_SLOTS * sizeof(struct cell *),
    GROWTH_BYTES_MAX = 2048,
    WASTE_BYTES_TOLERATED = 128,
};

struct cell_block {
    struct cell_block *older;
    uint32_t used, capacity;
    uint8_t bytes[];
};

/* Shared by all the records of an index. */
static const struct cell EMPTY_CELL;

static size_t room_for(size_t value_size)
{
    return value_size > 0 ? roundup(sizeof(struct cell) + value_size, sizeof(struct cell)) : 0;
}

static void add_block(struct cells *cells, size_t capacity)
{
    struct cell_block *block = memory_allocate(sizeof *block + capacity);
    *block = (struct cell_block){.older = cells->blocks, .capacity = (uint32_t)capacity};
    cells->blocks = block;
    cells->held_bytes += (uint32_t)(sizeof *block + capacity);
}

static void free_blocks(struct cell_block *block)
{
    for (struct cell_block *older; block != NULL; block = older) {
        older = block->older;
        free(block);
    }
}

const struct cell *cells_add(struct cells *cells, struct bytes value)
{
    size_t room = room_for(value.size);
    if (room == 0)
        return &EMPTY_CELL;
    if (cells->blocks == NULL || cells->blocks->capacity - cells->blocks->used < room) {
        /* Many rows never have a second value, so the first block fits exactly. */
        size_t usual = MIN((size_t)2 * cells->held_bytes, GROWTH_BYTES_MAX - sizeof(struct cell_block));
        cells->has_grown = cells->blocks != NULL;
        add_block(cells, MAX(room, usual));
    }
    struct cell *cell = (struct cell *)(cells->blocks->bytes + cells->blocks->used);
    cells->blocks->used += (uint32_t)room;
    cell->size = (uint32_t)value.size;
    memcpy(cell->bytes, value.data, value.size);
    return cell;
}

const struct cell *cells_swap(struct cells *cells, unsigned slot, const struct cell *cell)
{
    uint64_t bit = UINT64_C(1) << slot, others = cells->present & ~bit;
    const struct cell *old = cells_have(cells, slot) ? cells_at(cells, slot) : NULL;
    cells->present = cell != NULL ? others | bit : others;
    if (cell == NULL)
        return old;
    if (cells->by_slot == NULL && others != 0 && (cell != &EMPTY_CELL || cells->only != &EMPTY_CELL)) {
        cells->by_slot = memory_allocate(BY_SLOT_BYTES);
        cells->held_bytes += BY_SLOT_BYTES;
        for (; others != 0; others &= others - 1)
            cells->by_slot[first_slot(others)] = cells->only;
    }
    *(cells->by_slot != NULL ? &cells->by_slot[slot] : &cells->only) = cell;
    return old;
}

void cells_tidy(struct cells *cells)
{
    if (!cells->has_grown)
        return;
    cells->has_grown = false;
    size_t live_bytes = 0, fixed_bytes = cells->by_slot != NULL ? BY_SLOT_BYTES : 0;
    for (uint64_t slots = cells->present; slots != 0; slots &= slots - 1)
        live_bytes += room_for(cells_at(cells, first_slot(slots))->size);
    if (cells->held_bytes <= 4 * (live_bytes + fixed_bytes) + WASTE_BYTES_TOLERATED)
        return;
    struct cell_block *old_blocks = cells->blocks;
    cells->blocks = NULL;
    cells->held_bytes = (uint32_t)fixed_bytes;
    add_block(cells, live_bytes);
    for (uint64_t slots = cells->present; slots != 0; slots &= slots - 1)
        cells_swap(cells, first_slot(slots), cells_add(cells, cell_bytes(cells_at(cells, first_slot(slots)))));
    free_blocks(old_blocks);
}

void cells_free(struct cells *cells)
{
    free_blocks(cells->blocks);
    free((void *)cells->by_slot);
}

void cells_write(const struct cells *cells, struct buffer *row)
{
    for (uint64_t slots = cells->present; slots != 0; slots &= slots - 1)
        row_put(row, first_slot(slots), cell_bytes(cells_at(cells, first_slot(slots))));
}

void cells_read(struct cells *cells, struct bytes row)
{
    unsigned slot;
    struct bytes value;
    size_t room = 0;
    for (struct reader reader = reader_of(row); row_next(&reader, &slot, &value);)
        room += room_for(value.size);
    if (room > 0)
        add_block(cells, room);
    for (struct reader reader = reader_of(row); row_next(&reader, &slot, &value);)
        cells_swap(cells, slot, cells_add(cells, value));
}
