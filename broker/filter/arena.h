/* Memory that is handed out piece by piece and released at once. All zeros is an empty arena. */
#pragma once

#include "base/bytes.h"

struct arena {
    struct arena_block *newest;
    size_t used; /* of the newest block */
};

/* Aligned for any type, not zeroed, and never moved. */
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t size);
struct bytes arena_copy(struct arena *arena, struct bytes bytes);
/* Releases every piece, but keeps a small block for the next use. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
