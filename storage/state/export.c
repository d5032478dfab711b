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
    buffer_put_varint(chunk, reader_u32(&fields));
    buffer_put_varint(chunk, place.holders);
    body_tail_write(chunk, place.tail);
    buffer_put_sized(chunk, body);
    return RB_OK;
}

static bool put_item(void *context, struct bytes stored_key, struct bytes value)
{
    struct chunk_builder *builder = context;
    struct key key = key_from_bytes(record_key_inner(stored_key));
    if (builder->chunk->size >= builder->size_max) {
        builder->exporter->next = key;
        builder->exporter->finished = false;
        return false;
    }
    if (key.bytes[0] == KIND_BODY)
        return put_body(builder->exporter, &key, value, builder->chunk, &builder->error) == RB_OK;
    buffer_put_u8(builder->chunk, ITEM_RECORD);
    buffer_put_sized(builder->chunk, key_bytes(&key));
    buffer_put_sized(builder->chunk, value);
    return true;
}

enum status exporter_next(struct exporter *exporter, size_t bytes, struct buffer *chunk, struct error *error)
{
    buffer_put_u8(chunk, EXPORT_VERSION);
    struct chunk_builder builder = {.exporter = exporter, .chunk = chunk, .size_max = chunk->size + MAX(bytes, 1)};
    struct key end = key_of(KIND_BODY + 1);
    struct storage_key from = record_key(exporter->store, key_bytes(&exporter->next));
    struct storage_key to = record_key(exporter->store, key_bytes(&end));
    exporter->finished = true;
    if (exporter->storage->scan(exporter->storage, exporter->view, STORAGE_STATE, storage_key_bytes(&from),
                                storage_key_bytes(&to), put_item, &builder, error) != RB_OK)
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

static void put_record(struct storage_batch *batch, uint64_t store, struct key key, struct bytes value)
{
    struct storage_key stored = record_key(store, key_bytes(&key));
    batch_put(batch, STORAGE_STATE, storage_key_bytes(&stored), value);
}

/* The chunk becomes the pack in which its bodies lie. */
enum status import_chunk(struct storage_batch *batch, uint64_t store, uint64_t number, struct bytes chunk,
                         struct error *error)
{
    struct reader reader = reader_of(chunk);
    if (reader_u8(&reader) != EXPORT_VERSION)
        return error_set(error, RB_CORRUPT, "the export has a format that this release does not know");
    uint64_t pack = FIRST_SNAPSHOT_PACK + number;
    struct pack_use use = {.size = chunk.size};
    struct buffer value = {0};
    while (reader_has_more(&reader)) {
        uint8_t item = reader_u8(&reader);
        if (item == ITEM_BODY) {
            uint64_t id = reader_varint(&reader);
            uint32_t piece = reader_varint32(&reader);
            uint64_t holders = reader_varint(&reader);
            struct body_tail tail = body_tail_read(&reader);
            struct body_place place = body_place_in(pack, chunk, reader_sized(&reader), holders);
            place.tail = tail;
            value.size = 0;
            body_place_write(&value, &place);
            put_record(batch, store, body_key(id, piece), buffer_bytes(&value));
            pack_use_add(&use, id, &place);
            continue;
        }
        struct bytes key = reader_sized(&reader);
        if (item != ITEM_RECORD || key.size == 0 || key.size > KEY_BYTES_MAX || key.data[0] >= KIND_LOCAL)
            reader_fail(&reader);
        else
            put_record(batch, store, key_from_bytes(key), reader_sized(&reader));
    }
    if (use.pieces > 0) {
        struct storage_key stored = pack_key(store, pack);
        batch_put(batch, STORAGE_PACKS, storage_key_bytes(&stored), chunk);
        value.size = 0;
        pack_use_write(&value, &use);
        put_record(batch, store, pack_use_key(pack), buffer_bytes(&value));
    }
    buffer_free(&value);
    return reader.failed ? error_set(error, RB_CORRUPT, "chunk %" PRIu64 " of the export is malformed", number) : RB_OK;
}
