#include "storage/state/patch.h"

#include <xxhash.h>

#include "storage/keys.h"

enum { RECORDS_PER_STEP = 1024 };

struct patch_piece {
    struct piece_id id;
    struct body_place place;
    bool found;
};

/* Its results count only if the query gets through. */
struct listing {
    struct patch *patch;
    struct piece_id next;
    bool finished;
};

static struct patch_piece *pieces_of(const struct patch *patch, size_t *count)
{
    *count = patch->pieces.size / sizeof(struct patch_piece);
    return (struct patch_piece *)patch->pieces.data;
}

static void list_some(struct state *state, void *context)
{
    struct listing *listing = context;
    struct pack_use use = pack_use_load(state, listing->patch->pack);
    if (listing->next.body < use.first_body)
        listing->next = (struct piece_id){use.first_body, 0};
    struct body_place place;
    for (size_t seen = 0; body_seek_piece(state, &listing->next, &place) && listing->next.body <= use.last_body;
         seen++, body_pass_piece(&listing->next, &place)) {
        if (seen == RECORDS_PER_STEP)
            return;
        if (place.pack == listing->patch->pack)
            buffer_put(&listing->patch->pieces,
                       bytes_of(&(struct patch_piece){listing->next, place, false}, sizeof(struct patch_piece)));
    }
    listing->finished = true;
}

enum patch_listing patch_list(struct patch *patch, struct state *state)
{
    struct listing listing = {patch, patch->next, false};
    size_t size = patch->pieces.size;
    if (!state_query(state, list_some, &listing)) {
        patch->pieces.size = size;
        return PATCH_WAITING;
    }
    patch->next = listing.next;
    pieces_of(patch, &patch->missing);
    return listing.finished ? PATCH_LISTED : PATCH_LISTING;
}

void patch_free(struct patch *patch)
{
    buffer_free(&patch->pieces);
    buffer_free(&patch->bytes);
}

void patch_write_wanted(const struct patch *patch, struct buffer *wanted)
{
    size_t count;
    const struct patch_piece *pieces = pieces_of(patch, &count);
    for (size_t i = 0; i < count; i++) {
        buffer_put_varint(wanted, pieces[i].id.body);
        buffer_put_varint(wanted, pieces[i].id.piece);
        buffer_put_u64(wanted, pieces[i].place.checksum);
    }
}

static void place_piece(struct patch *patch, struct patch_piece *piece, struct bytes bytes)
{
    size_t end = MAX(piece->place.offset + bytes.size, 1);
    if (end > patch->bytes.size) {
        size_t gap = end - patch->bytes.size;
        memset(buffer_extend(&patch->bytes, gap), 0, gap);
    }
    bytes_copy(patch->bytes.data + piece->place.offset, bytes);
    piece->found = true;
    patch->missing--;
}

void patch_take_found(struct patch *patch, struct reader found)
{
    size_t count;
    struct patch_piece *pieces = pieces_of(patch, &count);
    while (reader_has_more(&found)) {
        uint64_t at = reader_varint(&found);
        struct bytes bytes = reader_sized(&found);
        if (!found.failed && at < count && !pieces[at].found && bytes.size == pieces[at].place.size &&
            XXH3_64bits(bytes.data, bytes.size) == pieces[at].place.checksum)
            place_piece(patch, &pieces[at], bytes);
    }
}

struct use_check {
    uint64_t pack;
    bool used;
};

static void check_use(struct state *state, void *context)
{
    struct use_check *check = context;
    check->used = pack_holds_bodies(state, check->pack);
}

/* A pack that has lost its last body meanwhile may be deleted already, and must not come back. */
bool patch_write(struct patch *patch, struct state *state, struct storage_batch *batch)
{
    struct use_check check = {.pack = patch->pack};
    if (!state_query(state, check_use, &check))
        return false;
    struct storage_key key = pack_key(state->store, patch->pack);
    if (check.used)
        batch_put(batch, STORAGE_PACKS, storage_key_bytes(&key), buffer_bytes(&patch->bytes));
    return true;
}

struct lookup_of_piece {
    struct key key;
    struct body_place place;
    bool found;
};

static bool take_first(void *context, const struct key *key, struct bytes value)
{
    struct lookup_of_piece *lookup = context;
    lookup->found = key_compare(key, &lookup->key) == 0;
    if (lookup->found)
        lookup->place = body_place_read(value);
    return false;
}

bool patch_find(struct exporter *source, struct reader wanted, struct buffer *found)
{
    bool lacks_one = false;
    for (uint64_t at = 0; reader_has_more(&wanted); at++) {
        uint64_t body = reader_varint(&wanted);
        struct lookup_of_piece lookup = {.key = body_key(body, reader_varint32(&wanted))};
        uint64_t checksum = reader_u64(&wanted);
        struct error error; /* The asker goes on to the next replica. */
        struct bytes bytes;
        if (rows_scan(source->storage, source->view, source->store, lookup.key, KIND_TAIL + 1, take_first, &lookup,
                      &error) != RB_OK)
            continue;
        if (!lookup.found || lookup.place.checksum != checksum) {
            lacks_one = true;
        } else if (exporter_read_body(source, &lookup.place, &bytes, &error) == RB_OK) {
            buffer_put_varint(found, at);
            buffer_put_sized(found, bytes);
        }
    }
    return lacks_one;
}
