/* Something to fuzz. libfuzzer.c and replay.c drive the same targets; docs/fuzzing.md says what each checks. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* All zeros is empty. */
struct seeds {
    struct buffer next; /* the one being written */
    struct buffer all;  /* (sized seed)... */
};

struct fuzz_target {
    const char *name;
    /* Stops the process if a property fails. The same input always does the same. */
    void (*run)(struct bytes input);
    void (*sow)(struct seeds *seeds);
    unsigned mutants; /* how many `make test` tries */
};

extern const struct fuzz_target FUZZ_FRAMES, FUZZ_MESSAGES, FUZZ_FILTERS, FUZZ_SELECTORS, FUZZ_ATOM, FUZZ_TOKENS,
    FUZZ_JWT, FUZZ_HTTP, FUZZ_REST, FUZZ_WEBSOCKET, FUZZ_FRAGMENTS, FUZZ_EMULATOR, FUZZ_CLIENTS, FUZZ_PEERS,
    FUZZ_BACKUPS;

/* Ends the process if there is none of that name. */
const struct fuzz_target *fuzz_target_named(const char *name);
/* Returns (sized seed)..., for the caller to free. */
struct buffer fuzz_target_seeds(const struct fuzz_target *target);

void seeds_end_one(struct seeds *seeds);
void seeds_add_text(struct seeds *seeds, const char *text);

/* An input's parts have a divider between them. Unlike lengths, it stays right when a part grows or shrinks. */
#define DIVIDER "\n--\n"
void part_end(struct buffer *input);
/* Takes the next part off the front. Empty at the end. */
struct bytes part_take(struct bytes *input);

/* Allocated at its exact size, so that a sanitizer sees any read beyond it. */
struct bytes exact_copy(struct bytes bytes);
void exact_free(struct bytes copy);
