#include "storage/state/export.h"

#include <xxhash.h>

#include "storage/keys.h"
#include "storage/state/bodies.h"

enum { EXPORT_VERSION = 1, ITEM_RECORD = 1, ITEM_BODY = 2 };

struct chunk_builder {
    struct exporter *exporter;
    struct buffer *chunk;
    size_t size_max;
    struct error error;
};

void exporter_init(struct exporter *exporter, struct storage *storage, struct storage_view *view, uint64_t store)
{
    *exporter = (struct exporter){.storage = storage, .view = view, .store = store};
}

void exporter_free(struct exporter *exporter)
{
    buffer_free(&exporter->pack_bytes);
}

static enum status put_body(struct exporter *exporter, const struct key *key, struct bytes value, struct buffer *chunk,
                            struct error *error)
{
    struct body_place place = body_place_read(value);
    if (place.pack != exporter->pack) {
        struct storage_key stored = pack_key(exporter->store, place.pack);
        exporter->pack = place.pack;
        exporter->pack_bytes.size = 0;
        if (exporter->storage->get(exporter->storage, exporter->view, STORAGE_PACKS, storage_key_bytes(&stored),
                                   &exporter->pack_bytes, error) != RB_OK)
            return error_set(error, RB_CORRUPT, "pack %" PRIu64 " cannot be read", place.pack);
    }
    struct bytes body;
    if (body_place_extract(&place, buffer_bytes(&exporter->pack_bytes), &body, error) != RB_OK)
        return error->code;
    struct reader fields = key_fields(key, key_of(KIND_BODY));
    buffer_put_u8(chunk, ITEM_BODY);
    buffer_put_varint(chunk, reader_u64(&fields));
    buffer_put_varint(chunk, key->bytes[0] == KIND_TAIL ? reader_u32(&fields) : 0);
    buffer_put_varint(chunk, place.holders);
    body_tail_write(chunk, place.tail);
    buffer_put_sized(chunk, body);
    return RB_OK;
}

static bool put_item(void *context, const struct key *key, struct bytes value)
{
    struct chunk_builder *builder = context;
    if (builder->chunk->size >= builder->size_max) {
        builder->exporter->next = *key;
        builder->exporter->finished = false;
        return false;
    }
    if (key->bytes[0] >= KIND_BODY)
        return put_body(builder->exporter, key, value, builder->chunk, &builder->error) == RB_OK;
    buffer_put_u8(builder->chunk, ITEM_RECORD);
    buffer_put_sized(builder->chunk, key_bytes(key));
    buffer_put_sized(builder->chunk, value);
    return true;
}

enum status exporter_next(struct exporter *exporter, size_t bytes, struct buffer *chunk, struct error *error)
{
    buffer_put_u8(chunk, EXPORT_VERSION);
    struct chunk_builder builder = {.exporter = exporter, .chunk = chunk, .size_max = chunk->size + MAX(bytes, 1)};
    exporter->finished = true;
    if (rows_scan(exporter->storage, exporter->view, exporter->store, exporter->next, KIND_TAIL + 1, put_item, &builder,
                  error) != RB_OK)
        return error->code;
    *error = builder.error;
    return error->code;
}

enum status export_hash(struct storage *storage, struct storage_view *view, uint64_t store, uint64_t *hash,
                        struct error *error)
{
    struct exporter exporter;
    struct buffer chunk = {0};
    enum status status = RB_OK;
    exporter_init(&exporter, storage, view, store);
    for (*hash = 0; status == RB_OK && !exporter.finished; chunk.size = 0) {
        status = exporter_next(&exporter, MIB, &chunk, error);
        *hash = XXH3_64bits_withSeed(chunk.data, chunk.size, *hash);
    }
    buffer_free(&chunk);
    exporter_free(&exporter);
    return status;
}

void importer_init(struct importer *importer, uint64_t store)
{
    *importer = (struct importer){.records.store = store, .packs.store = store};
}

void importer_free(struct importer *importer)
{
    row_writer_free(&importer->records);
    row_writer_free(&importer->packs);
}

/* One chunk, which becomes the pack in which its bodies lie. */
struct import {
    struct importer *importer;
    struct storage_batch *batch;
    struct bytes chunk;
    struct reader reader;
    uint64_t pack;
    struct pack_use use;
    struct buffer value;
};

static void add_record(struct import *import, struct key key, struct bytes value)
{
    if (key_compare(&key, &import->importer->last) <= 0) {
        reader_fail(&import->reader);
        return;
    }
    import->importer->last = key;
    row_writer_add(&import->importer->records, import->batch, &key, value);
}

static void import_body(struct import *import)
{
    struct reader *reader = &import->reader;
    uint64_t id = reader_varint(reader);
    uint32_t piece = reader_varint32(reader);
    uint64_t holders = reader_varint(reader);
    struct body_tail tail = body_tail_read(reader);
    struct body_place place = body_place_in(import->pack, import->chunk, reader_sized(reader), holders);
    place.tail = tail;
    import->value.size = 0;
    body_place_write(&import->value, &place);
    add_record(import, body_key(id, piece), buffer_bytes(&import->value));
    pack_use_add(&import->use, id, &place);
}

static void import_item(struct import *import)
{
    uint8_t item = reader_u8(&import->reader);
    if (item == ITEM_BODY) {
        import_body(import);
        return;
    }
    struct bytes key = reader_sized(&import->reader);
    if (item != ITEM_RECORD || key.size == 0 || key.size > KEY_BYTES_MAX || key.data[0] >= KIND_LOCAL)
        reader_fail(&import->reader);
    else
        add_record(import, key_from_bytes(key), reader_sized(&import->reader));
}

static void keep_as_pack(struct import *import)
{
    struct row_writer *packs = &import->importer->packs;
    struct storage_key stored = pack_key(packs->store, import->pack);
    struct key key = pack_use_key(import->pack);
    batch_put(import->batch, STORAGE_PACKS, storage_key_bytes(&stored), import->chunk);
    import->value.size = 0;
    pack_use_write(&import->value, &import->use);
    row_writer_add(packs, import->batch, &key, buffer_bytes(&import->value));
    row_writer_flush(packs, import->batch);
}

enum status importer_add(struct importer *importer, struct storage_batch *batch, struct bytes chunk,
                         struct error *error)
{
    uint64_t number = importer->chunk_count++;
    struct import import = {
        importer, batch, chunk, reader_of(chunk), FIRST_SNAPSHOT_PACK + number, .use.size = chunk.size};
    if (reader_u8(&import.reader) != EXPORT_VERSION)
        return error_set(error, RB_CORRUPT, "the export has a format that this release does not know");
    while (reader_has_more(&import.reader))
        import_item(&import);
    row_writer_flush(&importer->records, batch);
    if (import.use.pieces > 0)
        keep_as_pack(&import);
    buffer_free(&import.value);
    return import.reader.failed ? error_set(error, RB_CORRUPT, "chunk %" PRIu64 " of the export is malformed", number)
                                : RB_OK;
}
