/* Immutable bytes with a reference count. Any thread may read them; only the owning loop counts. */
#pragma once

#include "base/bytes.h"

struct blob {
    size_t references;
    struct bytes bytes;
};

/* Both return one reference. `blob_adopt` takes the buffer's memory and leaves it empty. */
struct blob *blob_copy(struct bytes bytes);
struct blob *blob_adopt(struct buffer *buffer);

struct blob *blob_retain(struct blob *blob);
/* Takes NULL. */
void blob_release(struct blob *blob);
