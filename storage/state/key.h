/* The key of a state machine's record: a kind, then big-endian fields. Small enough to pass by value; a name that a
 * client chooses goes in as a digest. Keys that share all but their last byte lie side by side (see rows.h), so no
 * longer key may start with those bytes; and a key should end in whatever counts up. */
#pragma once

#include "base/bytes.h"

enum { KEY_BYTES_MAX = 31 };

/* Kinds from here up say where this replica keeps things. They are no part of the logical state. */
enum { KIND_LOCAL = 0x80, KIND_BODY = KIND_LOCAL, KIND_TAIL, KIND_PACK, KIND_LAST_REPACK, KIND_END = 0xff };

enum { KEY_WORDS = 4 };

/* Zeros follow the key's bytes, so whole words compare in the order of memcmp. The hot paths also write whole words:
 * reading one that was just written in parts stalls the processor for longer than a lookup takes. */
struct key {
    union {
        struct {
            uint8_t bytes[KEY_BYTES_MAX];
            uint8_t size;
        };
        uint64_t words[KEY_WORDS];
    };
};

#define KEY_INLINE static inline __attribute__((always_inline))

/* A word as a number whose lowest byte comes first. */
KEY_INLINE uint64_t key_word(const struct key *key, size_t index)
{
    return le64toh(key->words[index]);
}

KEY_INLINE struct key key_of(uint8_t kind)
{
    return (struct key){.words = {htole64(kind), 0, 0, htole64(UINT64_C(1) << 56)}};
}

/* Adds the `count` highest bytes of `field`, whose others are zero. */
KEY_INLINE struct key key_add_number(struct key key, uint64_t field, unsigned count)
{
    unsigned size = (unsigned)(key_word(&key, 3) >> 56), index = size / 8, shift = size % 8 * 8;
    CHECK(size + count <= KEY_BYTES_MAX);
    uint64_t bytes = __builtin_bswap64(field), low = bytes << shift, high = bytes >> 1 >> (63 - shift);
    return (struct key){.words = {htole64(key_word(&key, 0) | (index == 0 ? low : 0)),
                                  htole64(key_word(&key, 1) | (index == 1   ? low
                                                               : index == 0 ? high
                                                                            : 0)),
                                  htole64(key_word(&key, 2) | (index == 2   ? low
                                                               : index == 1 ? high
                                                                            : 0)),
                                  htole64((key_word(&key, 3) | (index == 3   ? low
                                                                : index == 2 ? high
                                                                             : 0)) +
                                          ((uint64_t)count << 56))}};
}

KEY_INLINE struct key key_add_u8(struct key key, uint8_t field)
{
    return key_add_number(key, (uint64_t)field << 56, sizeof field);
}

KEY_INLINE struct key key_add_u32(struct key key, uint32_t field)
{
    return key_add_number(key, (uint64_t)field << 32, sizeof field);
}

KEY_INLINE struct key key_add_u64(struct key key, uint64_t field)
{
    return key_add_number(key, field, sizeof field);
}

static inline struct key key_add(struct key key, struct bytes field)
{
    CHECK(field.size <= (size_t)KEY_BYTES_MAX - key.size);
    bytes_copy(key.bytes + key.size, field);
    key.size = (uint8_t)(key.size + field.size);
    return key;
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

KEY_INLINE int key_compare(const struct key *a, const struct key *b)
{
    for (size_t i = 0; i < KEY_WORDS; i++)
        if (a->words[i] != b->words[i])
            return be64toh(a->words[i]) < be64toh(b->words[i]) ? -1 : 1;
    return 0;
}
