/* A long text as a line of buffers, so that it can be put together and passed on without a copy. All zeros is empty. */
#pragma once

#include "base/bytes.h"

struct rope {
    struct buffer *parts; /* none is empty */
    size_t count;
    size_t size;
};

/* Takes over what the buffer holds, and leaves it empty. */
void rope_append(struct rope *rope, struct buffer *part);
/* Appends the first part to `out`, and drops it. The rope must not be empty. */
void rope_move_first(struct rope *rope, struct buffer *out);
void rope_free(struct rope *rope);
