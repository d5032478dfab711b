#include "storage/state/bodies.h"

#include <xxhash.h>

struct key body_key(uint64_t id)
{
    return key_add_u32(key_add_u64(key_of(KIND_BODY), id), 0);
}

struct key pack_use_key(uint64_t pack)
{
    return key_add_u64(key_of(KIND_PACK), pack);
}

struct body_place body_place_in(uint64_t pack, struct bytes pack_bytes, struct bytes body, uint64_t holders)
{
    size_t offset = body.size > 0 ? (uintptr_t)body.data - (uintptr_t)pack_bytes.data : 0;
    CHECK(offset <= pack_bytes.size && body.size <= pack_bytes.size - offset);
    return (struct body_place){holders, pack, offset, body.size, XXH3_64bits(body.data, body.size)};
}

void body_place_write(struct buffer *buffer, const struct body_place *place)
{
    buffer_put_varint(buffer, place->holders);
    buffer_put_varint(buffer, place->pack);
    buffer_put_varint(buffer, place->offset);
    buffer_put_varint(buffer, place->size);
    buffer_put_u64(buffer, place->checksum);
}

struct body_place body_place_read(struct bytes value)
{
    struct reader reader = reader_of(value);
    struct body_place place = {.holders = reader_varint(&reader)};
    place.pack = reader_varint(&reader);
    place.offset = reader_varint(&reader);
    place.size = reader_varint(&reader);
    place.checksum = reader_u64(&reader);
    CHECK(reader_finished(&reader));
    return place;
}

enum status body_place_extract(const struct body_place *place, struct bytes pack_bytes, struct bytes *body,
                               struct error *error)
{
    struct reader reader = reader_of(bytes_after(pack_bytes, place->offset));
    *body = reader_take(&reader, place->size);
    if (reader.failed || XXH3_64bits(body->data, body->size) != place->checksum)
        return error_set(error, RB_CORRUPT, "a body in pack %" PRIu64 " fails its checksum", place->pack);
    return RB_OK;
}

static struct body_place load_place(struct state *state, uint64_t id)
{
    struct bytes value;
    CHECK(state_get(state, body_key(id), &value));
    return body_place_read(value);
}

static void save_place(struct state *state, uint64_t id, const struct body_place *place)
{
    struct buffer *value = state_scratch(state);
    body_place_write(value, place);
    state_put(state, body_key(id), buffer_bytes(value));
}

static uint64_t live_pieces(struct state *state, uint64_t pack)
{
    struct reader reader = {0};
    return state_get(state, pack_use_key(pack), &reader.rest) ? reader_varint(&reader) : 0;
}

static void set_live_pieces(struct state *state, uint64_t pack, uint64_t count)
{
    if (count == 0) {
        state_delete(state, pack_use_key(pack));
        buffer_put_u64(&state->dead_packs, pack);
        return;
    }
    struct buffer *value = state_scratch(state);
    buffer_put_varint(value, count);
    state_put(state, pack_use_key(pack), buffer_bytes(value));
}

void body_keep(struct state *state, uint64_t id, struct bytes body)
{
    struct body_place place = body_place_in(state->entry_index, state->entry, body, 1);
    save_place(state, id, &place);
    set_live_pieces(state, place.pack, live_pieces(state, place.pack) + 1);
}

void body_retain(struct state *state, uint64_t id)
{
    struct body_place place = load_place(state, id);
    place.holders++;
    save_place(state, id, &place);
}

void body_release(struct state *state, uint64_t id)
{
    struct body_place place = load_place(state, id);
    if (--place.holders > 0) {
        save_place(state, id, &place);
        return;
    }
    state_delete(state, body_key(id));
    set_live_pieces(state, place.pack, live_pieces(state, place.pack) - 1);
}

struct bytes body_read(struct state *state, uint64_t id)
{
    struct body_place place = load_place(state, id);
    struct bytes body;
    struct error error;
    if (body_place_extract(&place, state_read_pack(state, place.pack), &body, &error) != RB_OK)
        fatal("the data directory is damaged: %s", error.text);
    return body;
}

bool pack_holds_bodies(struct state *state, uint64_t pack)
{
    return live_pieces(state, pack) > 0;
}
