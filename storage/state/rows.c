#include "storage/state/rows.h"

#include "storage/keys.h"

struct row_scan {
    struct key from;
    record_visitor *visit;
    void *context;
};

static bool visit_row(void *context, struct bytes stored_key, struct bytes bytes)
{
    const struct row_scan *scan = context;
    struct key row = key_from_bytes(record_key_inner(stored_key));
    struct reader reader = reader_of(bytes);
    struct bytes value;
    for (unsigned slot; row_next(&reader, &slot, &value);) {
        struct key key = row_member(&row, slot);
        if (key_compare(&key, &scan->from) >= 0 && !scan->visit(scan->context, &key, value))
            return false;
    }
    return true;
}

enum status rows_scan(struct storage *storage, struct storage_view *view, uint64_t store, struct key from, uint8_t end,
                      record_visitor *visit, void *context, struct error *error)
{
    struct key row = row_key(&from);
    struct storage_key first = record_key(store, key_bytes(&row)), beyond = record_key(store, bytes_of(&end, 1));
    return storage->scan(storage, view, STORAGE_STATE, storage_key_bytes(&first), storage_key_bytes(&beyond), visit_row,
                         &(struct row_scan){from, visit, context}, error);
}

void row_writer_flush(const struct row_writer *writer, struct storage_batch *batch)
{
    struct storage_key stored = record_key(writer->store, key_bytes(&writer->key));
    if (writer->row.size > 0)
        batch_put(batch, STORAGE_STATE, storage_key_bytes(&stored), buffer_bytes(&writer->row));
}

void row_writer_add(struct row_writer *writer, struct storage_batch *batch, const struct key *key, struct bytes value)
{
    struct key row = row_key(key);
    if (key_compare(&row, &writer->key) != 0) {
        row_writer_flush(writer, batch);
        writer->key = row;
        writer->row.size = 0;
    }
    row_put(&writer->row, row_slot(key), value);
}

void row_writer_free(struct row_writer *writer)
{
    buffer_free(&writer->row);
}
