#include "base/blob.h"

struct blob *blob_copy(struct bytes bytes)
{
    struct buffer copy = {0};
    buffer_put(&copy, bytes);
    return blob_adopt(&copy);
}

struct blob *blob_adopt(struct buffer *buffer)
{
    /* Budgets count a blob's size, so it must not hold more. */
    uint8_t *data = memory_resize(buffer->data, buffer->size, 1);
    struct blob *blob = NEW(struct blob);
    *blob = (struct blob){.references = 1, .bytes = bytes_of(data, buffer->size)};
    *buffer = (struct buffer){0};
    return blob;
}

struct blob *blob_retain(struct blob *blob)
{
    blob->references++;
    return blob;
}

void blob_release(struct blob *blob)
{
    if (blob == NULL || --blob->references > 0)
        return;
    free((void *)blob->bytes.data);
    free(blob);
}
