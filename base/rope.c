#include "base/rope.h"

void rope_append(struct rope *rope, struct buffer *part)
{
    if (part->size == 0)
        return;
    rope->parts = memory_resize(rope->parts, rope->count + 1, sizeof *part);
    rope->parts[rope->count++] = *part;
    rope->size += part->size;
    *part = (struct buffer){0};
}

void rope_move_first(struct rope *rope, struct buffer *out)
{
    buffer_put(out, buffer_bytes(&rope->parts[0]));
    rope->size -= rope->parts[0].size;
    buffer_free(&rope->parts[0]);
    memmove(rope->parts, rope->parts + 1, --rope->count * sizeof *rope->parts);
}

void rope_free(struct rope *rope)
{
    for (size_t i = 0; i < rope->count; i++)
        buffer_free(&rope->parts[i]);
    free(rope->parts);
    *rope = (struct rope){0};
}
