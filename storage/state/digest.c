#include "storage/state/digest.h"

#include <xxhash.h>

#include "storage/keys.h"

struct digest_step {
    struct digester *digester;
    size_t bytes_max;
    uint64_t last_damaged;
    struct error error;
};

void digester_init(struct digester *digester, struct storage *storage, struct storage_view *view, uint64_t store)
{
    *digester = (struct digester){0};
    exporter_init(&digester->source, storage, view, store);
}

void digester_free(struct digester *digester)
{
    exporter_free(&digester->source);
    buffer_free(&digester->damaged_packs);
}

static void mix(struct digester *digester, struct bytes bytes)
{
    digester->hash = XXH3_64bits_withSeed(bytes.data, bytes.size, digester->hash);
    digester->bytes += bytes.size;
}

static bool take_body(struct digest_step *step, struct bytes value)
{
    struct digester *digester = step->digester;
    struct body_place place = body_place_read(value);
    const uint64_t facts[] = {htobe64(place.holders), htobe64(place.tail.pieces), htobe64(place.size),
                              htobe64(place.checksum)};
    mix(digester, bytes_of(facts, sizeof facts));

    bool is_new_pack = place.pack != digester->source.pack;
    struct bytes body;
    enum status status = exporter_read_body(&digester->source, &place, &body, &step->error);
    digester->bytes += is_new_pack ? digester->source.pack_bytes.size : 0;
    if (status == RB_CORRUPT) {
        if (place.pack != step->last_damaged)
            buffer_put_u64(&digester->damaged_packs, place.pack);
        step->last_damaged = place.pack;
        step->error.code = RB_OK;
    }
    return step->error.code == RB_OK;
}

static bool take_record(void *context, const struct key *key, struct bytes value)
{
    struct digest_step *step = context;
    struct digester *digester = step->digester;
    if (digester->bytes >= step->bytes_max) {
        digester->source.next = *key;
        digester->source.finished = false;
        return false;
    }
    mix(digester, key_bytes(key));
    if (key->bytes[0] >= KIND_BODY)
        return take_body(step, value);
    mix(digester, value);
    return true;
}

static bool pass_over(void *context, struct bytes key, struct bytes value)
{
    (void)context, (void)key, (void)value;
    return true;
}

static enum status read_through(const struct exporter *source, struct storage_key from, struct storage_key to,
                                struct error *error)
{
    return source->storage->scan(source->storage, source->view, STORAGE_STATE, storage_key_bytes(&from),
                                 storage_key_bytes(&to), pass_over, NULL, error);
}

/* What is the replica's own cannot be compared, but reading it has the storage check it. */
static enum status read_local_records(const struct exporter *source, struct error *error)
{
    uint64_t store = source->store;
    if (read_through(source, checkpoint_key(store), record_key(store, (struct bytes){0}), error) != RB_OK)
        return error->code;
    return read_through(source, record_key(store, bytes_of(&(uint8_t){KIND_PACK}, 1)), checkpoint_key(store + 1),
                        error);
}

enum status digester_step(struct digester *digester, size_t bytes, struct error *error)
{
    struct exporter *source = &digester->source;
    struct digest_step step = {.digester = digester, .bytes_max = bytes};
    digester->bytes = digester->damaged_packs.size = 0;
    source->finished = true;
    if (rows_scan(source->storage, source->view, source->store, source->next, KIND_TAIL + 1, take_record, &step,
                  error) != RB_OK)
        return error->code;
    *error = step.error;
    return error->code == RB_OK && source->finished ? read_local_records(source, error) : error->code;
}
