/* Writes a damaged pack anew, from other replicas' copies of its bodies. Each body goes where it was, so no record
 * changes and a patch can be made in the middle of an entry. What lay between the bodies becomes zeros.
 *
 *     wanted   (id | piece | checksum: 8)...
 *     found    (position among those wanted | sized bytes)... */
#pragma once

#include "storage/state/export.h"

/* Zeros, with `pack` set. */
struct patch {
    uint64_t pack;
    struct piece_id next; /* of the listing */
    struct buffer pieces; /* an array */
    size_t missing;
    struct buffer bytes;
};

enum patch_listing { PATCH_LISTING, PATCH_WAITING /* until the state has resumed */, PATCH_LISTED };

/* Lists some more of the pieces that lie in the pack. */
enum patch_listing patch_list(struct patch *patch, struct state *state);
void patch_free(struct patch *patch);

void patch_write_wanted(const struct patch *patch, struct buffer *wanted);
/* `found` must answer the last `wanted`. Only what matches our own checksums is taken. */
void patch_take_found(struct patch *patch, struct reader found);
/* Once nothing is missing. False if it has to wait until the state has resumed. */
bool patch_write(struct patch *patch, struct state *state, struct storage_batch *batch);

/* On the other replica, from what it has stored. Blocks. Returns whether it has no record of one that is wanted. */
bool patch_find(struct exporter *source, struct reader wanted, struct buffer *found);

/* An entry of commands starts with its version, which is not zero and is no part of a body. */
static inline bool pack_is_whole_entry(struct bytes pack)
{
    return pack.size > 0 && pack.data[0] != 0;
}
