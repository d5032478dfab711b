#include "storage/batch.h"

/* A change: kind | space | sized key | blob number from 1, or 0 and a sized value. */
static void put_head(struct storage_batch *batch, enum change_kind kind, enum storage_space space, struct bytes key)
{
    buffer_put_u8(&batch->changes, (uint8_t)kind);
    buffer_put_u8(&batch->changes, (uint8_t)space);
    buffer_put_sized(&batch->changes, key);
}

static void put_change(struct storage_batch *batch, enum change_kind kind, enum storage_space space, struct bytes key,
                       struct bytes value)
{
    put_head(batch, kind, space, key);
    buffer_put_varint(&batch->changes, 0);
    buffer_put_sized(&batch->changes, value);
}

static struct blob **blobs(const struct storage_batch *batch)
{
    return (struct blob **)batch->blobs.data;
}

static size_t blob_count(const struct storage_batch *batch)
{
    return batch->blobs.size / sizeof(struct blob *);
}

void batch_put(struct storage_batch *batch, enum storage_space space, struct bytes key, struct bytes value)
{
    put_change(batch, CHANGE_PUT, space, key, value);
}

void batch_put_blob(struct storage_batch *batch, enum storage_space space, struct bytes key, struct blob *value)
{
    blob_retain(value);
    buffer_put(&batch->blobs, bytes_of((void *)&value, sizeof(struct blob *)));
    put_head(batch, CHANGE_PUT, space, key);
    buffer_put_varint(&batch->changes, blob_count(batch));
}

void batch_delete(struct storage_batch *batch, enum storage_space space, struct bytes key)
{
    put_change(batch, CHANGE_DELETE, space, key, (struct bytes){0});
}

void batch_delete_range(struct storage_batch *batch, enum storage_space space, struct bytes from, struct bytes to)
{
    put_change(batch, CHANGE_DELETE_RANGE, space, from, to);
}

void batch_free(struct storage_batch *batch)
{
    for (size_t i = 0; i < blob_count(batch); i++)
        blob_release(blobs(batch)[i]);
    buffer_free(&batch->blobs);
    buffer_free(&batch->changes);
    batch->sync = false;
}

bool batch_next(const struct storage_batch *batch, size_t *position, struct change *change)
{
    struct reader reader = reader_of(bytes_after(buffer_bytes(&batch->changes), *position));
    if (!reader_has_more(&reader))
        return false;
    change->kind = reader_u8(&reader);
    change->space = reader_u8(&reader);
    change->key = reader_sized(&reader);
    uint64_t blob = reader_varint(&reader);
    change->value = blob > 0 ? blobs(batch)[blob - 1]->bytes : reader_sized(&reader);
    *position = batch->changes.size - reader.rest.size;
    return true;
}
