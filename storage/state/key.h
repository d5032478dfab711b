/* The key of a state machine's record: a kind, then big-endian fields. Small enough to pass by value; a name that a
 * client chooses goes in as a digest. Keys that share all but their last byte lie side by side (see rows.h), so no
 * longer key may start with those bytes; and a key should end in whatever counts up. */
#pragma once

#include "base/bytes.h"

enum { KEY_BYTES_MAX = 31 };

/* Kinds from here up say where this replica keeps things. They are no part of the logical state. */
enum { KIND_LOCAL = 0x80, KIND_BODY = KIND_LOCAL, KIND_TAIL, KIND_PACK, KIND_LAST_REPACK, KIND_END = 0xff };

/* Zeros follow the key's bytes, so whole words compare in the order of memcmp. */
struct key {
    uint8_t bytes[KEY_BYTES_MAX];
    uint8_t size;
};

static inline struct key key_of(uint8_t kind)
{
    return (struct key){{kind}, 1};
}

static inline struct key key_add(struct key key, struct bytes field)
{
    CHECK(field.size <= (size_t)KEY_BYTES_MAX - key.size);
    bytes_copy(key.bytes + key.size, field);
    key.size = (uint8_t)(key.size + field.size);
    return key;
}

static inline struct key key_add_u8(struct key key, uint8_t field)
{
    return key_add(key, bytes_of(&field, sizeof field));
}

static inline struct key key_add_u32(struct key key, uint32_t field)
{
    field = htobe32(field);
    return key_add(key, bytes_of(&field, sizeof field));
}

static inline struct key key_add_u64(struct key key, uint64_t field)
{
    field = htobe64(field);
    return key_add(key, bytes_of(&field, sizeof field));
}

static inline struct key key_from_bytes(struct bytes bytes)
{
    return key_add((struct key){0}, bytes);
}

static inline struct bytes key_bytes(const struct key *key)
{
    return bytes_of(key->bytes, key->size);
}

/* The next key of this length. */
static inline struct key key_successor(struct key key)
{
    for (size_t at = key.size; at > 0 && ++key.bytes[at - 1] == 0;)
        at--;
    return key;
}

/* Reads the fields that follow `prefix`. */
static inline struct reader key_fields(const struct key *key, struct key prefix)
{
    return reader_of(bytes_after(key_bytes(key), prefix.size));
}

static inline int key_compare(const struct key *a, const struct key *b)
{
    for (size_t at = 0; at < sizeof *a; at += 8) {
        uint64_t left = load_u64((const uint8_t *)a + at), right = load_u64((const uint8_t *)b + at);
        if (left != right)
            return left < right ? -1 : 1;
    }
    return 0;
}
