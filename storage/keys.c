#include "storage/keys.h"

enum { AREA_FACT, AREA_REPLICA, AREA_STAGING, AREA_STORE };
enum { PART_CHECKPOINT, PART_ENTRY, PART_RECORD };
enum { STORE_PREFIX_BYTES = 1 + 8 + 1 };

static struct storage_key with_number(struct storage_key key, uint64_t number)
{
    store_u64(key.data + key.size, number);
    key.size += 8;
    return key;
}

static struct storage_key store_key(uint64_t store, uint8_t part)
{
    struct storage_key key = with_number((struct storage_key){{AREA_STORE}, 1}, store);
    key.data[key.size++] = part;
    return key;
}

struct storage_key fact_key(enum node_fact fact)
{
    return (struct storage_key){{AREA_FACT, (uint8_t)fact}, 2};
}

struct storage_key counters_key(uint8_t slot)
{
    struct storage_key key = fact_key(FACT_COUNTERS);
    key.data[key.size++] = slot;
    return key;
}

struct storage_key replica_key(uint32_t group)
{
    struct storage_key key = {{AREA_REPLICA}, 5};
    store_u32(key.data + 1, group);
    return key;
}

struct storage_key staging_key(uint64_t store)
{
    return with_number((struct storage_key){{AREA_STAGING}, 1}, store);
}

struct storage_key checkpoint_key(uint64_t store)
{
    return store_key(store, PART_CHECKPOINT);
}

struct storage_key entry_key(uint64_t store, uint64_t index)
{
    return with_number(store_key(store, PART_ENTRY), index);
}

struct storage_key record_key(uint64_t store, struct bytes key)
{
    struct storage_key stored = store_key(store, PART_RECORD);
    CHECK(key.size <= sizeof stored.data - stored.size);
    bytes_copy(stored.data + stored.size, key);
    stored.size += key.size;
    return stored;
}

struct storage_key pack_key(uint64_t store, uint64_t pack)
{
    return with_number(with_number((struct storage_key){0}, store), pack);
}

struct bytes record_key_inner(struct bytes stored)
{
    return bytes_after(stored, STORE_PREFIX_BYTES);
}

uint64_t storage_key_number(struct bytes stored)
{
    CHECK(stored.size >= 8);
    return load_u64(stored.data + stored.size - 8);
}

void batch_delete_store(struct storage_batch *batch, uint64_t store)
{
    struct storage_key from = checkpoint_key(store), to = checkpoint_key(store + 1);
    batch_delete_range(batch, STORAGE_STATE, storage_key_bytes(&from), storage_key_bytes(&to));
    from = pack_key(store, 0);
    to = pack_key(store + 1, 0);
    batch_delete_range(batch, STORAGE_PACKS, storage_key_bytes(&from), storage_key_bytes(&to));
}
