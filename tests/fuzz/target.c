#include "tests/fuzz/target.h"

#include <stdio.h>

static const struct fuzz_target *const TARGETS[] = {&FUZZ_FRAMES,  &FUZZ_MESSAGES,  &FUZZ_FILTERS,   &FUZZ_SELECTORS,
                                                    &FUZZ_ATOM,    &FUZZ_TOKENS,    &FUZZ_JWT,       &FUZZ_HTTP,
                                                    &FUZZ_REST,    &FUZZ_WEBSOCKET, &FUZZ_FRAGMENTS, &FUZZ_EMULATOR,
                                                    &FUZZ_CLIENTS, &FUZZ_PEERS,     &FUZZ_BACKUPS};

const struct fuzz_target *fuzz_target_named(const char *name)
{
    setenv("CMOCKA_TEST_ABORT", "1", true); /* The fixtures' assertions would otherwise exit without a word. */
    for (size_t i = 0; i < ARRAY_LENGTH(TARGETS); i++)
        if (strcmp(TARGETS[i]->name, name) == 0)
            return TARGETS[i];
    fprintf(stderr, "there is no fuzz target '%s'\n", name);
    exit(2);
}

struct buffer fuzz_target_seeds(const struct fuzz_target *target)
{
    struct seeds seeds = {0};
    target->sow(&seeds);
    buffer_free(&seeds.next);
    return seeds.all;
}

void seeds_end_one(struct seeds *seeds)
{
    buffer_put_sized(&seeds->all, buffer_bytes(&seeds->next));
    seeds->next.size = 0;
}

void seeds_add_text(struct seeds *seeds, const char *text)
{
    buffer_put(&seeds->next, bytes_of_text(text));
    seeds_end_one(seeds);
}

void part_end(struct buffer *input)
{
    buffer_put(input, bytes_of_text(DIVIDER));
}

struct bytes part_take(struct bytes *input)
{
    const uint8_t *divider = input->size > 0 ? memmem(input->data, input->size, DIVIDER, strlen(DIVIDER)) : NULL;
    struct bytes part = bytes_of(input->data, divider != NULL ? (size_t)(divider - input->data) : input->size);
    *input = bytes_after(*input, part.size + strlen(DIVIDER));
    return part;
}

struct bytes exact_copy(struct bytes bytes)
{
    if (bytes.size == 0)
        return (struct bytes){0};
    return bytes_of(memcpy(memory_allocate(bytes.size), bytes.data, bytes.size), bytes.size);
}

void exact_free(struct bytes copy)
{
    free((void *)copy.data);
}
