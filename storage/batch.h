/* Changes to be written together, in order. */
#pragma once

#include "base/blob.h"

enum storage_space {
    STORAGE_STATE, /* small records, scanned and overwritten */
    STORAGE_PACKS, /* log entries and other packs of bodies: large, written once, seldom read, deleted in order */
    STORAGE_SPACE_COUNT,
};

enum change_kind { CHANGE_PUT, CHANGE_DELETE, CHANGE_DELETE_RANGE };

struct change {
    enum change_kind kind;
    enum storage_space space;
    struct bytes key;
    struct bytes value; /* of a range: the key before which it ends */
};

/* All zeros is an empty batch. */
struct storage_batch {
    struct buffer changes;
    struct buffer blobs; /* an array of the references that it holds */
    bool sync;
};

/* Keys and values are copied; a blob is shared. */
void batch_put(struct storage_batch *batch, enum storage_space space, struct bytes key, struct bytes value);
void batch_put_blob(struct storage_batch *batch, enum storage_space space, struct bytes key, struct blob *value);
void batch_delete(struct storage_batch *batch, enum storage_space space, struct bytes key);
/* Each range slows later reads, so keep this for dropping a whole replica. */
void batch_delete_range(struct storage_batch *batch, enum storage_space space, struct bytes from, struct bytes to);

static inline bool batch_is_empty(const struct storage_batch *batch)
{
    return batch->changes.size == 0;
}

/* Leaves the batch empty and usable. */
void batch_free(struct storage_batch *batch);

/*     struct change change;
 *     for (size_t position = 0; batch_next(batch, &position, &change);) ... */
bool batch_next(const struct storage_batch *batch, size_t *position, struct change *change);
