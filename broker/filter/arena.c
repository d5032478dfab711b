#include "broker/filter/arena.h"

enum { BLOCK_BYTES_MIN = 256, BLOCK_BYTES_USUAL_MAX = 16 * 1024 };

struct arena_block {
    struct arena_block *older;
    size_t size;
    _Alignas(max_align_t) uint8_t bytes[];
};

void *arena_allocate(struct arena *arena, size_t size)
{
    size = roundup(size, _Alignof(max_align_t));
    struct arena_block *older = arena->newest;
    if (older == NULL || older->size - arena->used < size) {
        size_t usual = older == NULL ? BLOCK_BYTES_MIN : MIN(2 * older->size, BLOCK_BYTES_USUAL_MAX);
        size_t block_size = MAX(size, usual);
        *arena = (struct arena){.newest = memory_allocate(sizeof *older + block_size)};
        arena->newest->older = older;
        arena->newest->size = block_size;
    }
    arena->used += size;
    return arena->newest->bytes + arena->used - size;
}

struct bytes arena_copy(struct arena *arena, struct bytes bytes)
{
    void *copy = arena_allocate(arena, bytes.size);
    bytes_copy(copy, bytes);
    return bytes_of(copy, bytes.size);
}

static void free_blocks(struct arena_block *block)
{
    for (struct arena_block *older; block != NULL; block = older) {
        older = block->older;
        free(block);
    }
}

void arena_reset(struct arena *arena)
{
    if (arena->newest == NULL || arena->newest->size > BLOCK_BYTES_USUAL_MAX) {
        arena_free(arena);
        return;
    }
    free_blocks(arena->newest->older);
    arena->newest->older = NULL;
    arena->used = 0;
}

void arena_free(struct arena *arena)
{
    free_blocks(arena->newest);
    *arena = (struct arena){0};
}
