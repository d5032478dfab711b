#include "replication/host.h"

#include "replication/replica.h"
#include "storage/keys.h"

struct group *host_find_group(struct host *host, uint32_t id)
{
    struct group *group;
    HASH_FIND(hh, host->groups, &id, sizeof id, group);
    return group;
}

struct group *host_next_group(struct host *host, struct group *previous)
{
    return previous != NULL ? previous->hh.next : host->groups;
}

size_t host_group_count(const struct host *host)
{
    return HASH_COUNT(host->groups);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    struct host *host = CONTAINER_OF(listener, struct host, listener);
    if (type == PARCEL_RAFT) {
        struct raft_note note;
        struct wire_entry entries[APPEND_ENTRIES_MAX];
        struct group *group = raft_note_read(content, &note, entries) ? host_find_group(host, note.group) : NULL;
        if (group != NULL)
            group_receive(group, node, &note);
        return;
    }
    struct reader reader = reader_of(content);
    struct group *group = host_find_group(host, reader_varint32(&reader));
    if (group == NULL)
        return;
    if (type == PARCEL_REPAIR)
        repair_receive(group, node, reader);
    else if (type == PARCEL_SNAPSHOT_CHUNK)
        snapshot_receive_chunk(group, node, reader);
    else
        snapshot_receive_answer(group, reader);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    struct host *host = CONTAINER_OF(listener, struct host, listener);
    if (event != PEER_NEWS)
        rouser_peer_changed(host, node, event);
}

void host_init(struct host *host, const struct host_options *options)
{
    *host = (struct host){.scheduler = options->peers.scheduler,
                          .platform = options->peers.scheduler->platform,
                          .storage = options->storage,
                          .log_retained_bytes = options->log_retained_bytes,
                          .catch_up_log_bytes = 1024 * MIB,
                          .snapshot_chunk_bytes = MIN(MIB, options->cache_bytes / 16),
                          .listener = {.parcel = on_parcel, .event = on_peer_event}};
    peers_init(&host->peers, &options->peers);
    writer_init(&host->writer, options->storage, host->scheduler);
    state_pool_init(&host->states, options->storage, options->cache_bytes);
    peers_listen(&host->peers, &host->listener);
    peers_route(&host->peers, PARCEL_RAFT, &host->listener);
    peers_route(&host->peers, PARCEL_SNAPSHOT_CHUNK, &host->listener);
    peers_route(&host->peers, PARCEL_SNAPSHOT_ANSWER, &host->listener);
    peers_route(&host->peers, PARCEL_REPAIR, &host->listener);
    rouser_init(host);
    scrubber_init(host, options->scrub_interval_ms);
}

static void save_counters(struct host *host, uint8_t slot)
{
    uint8_t value[16];
    store_u64(value, host->counters[slot].stores);
    store_u64(value + 8, host->counters[slot].last_replica);
    struct storage_key key = counters_key(slot);
    batch_put(writer_batch(&host->writer), STORAGE_STATE, storage_key_bytes(&key), bytes_of(value, sizeof value));
}

static bool load_counters(void *context, struct bytes key, struct bytes value)
{
    struct slot_counters *counters = &((struct host *)context)->counters[key.data[key.size - 1]];
    struct reader reader = reader_of(value);
    counters->stores = reader_u64(&reader);
    counters->last_replica = reader_u64(&reader);
    return true;
}

struct loader {
    struct host *host;
    struct error error;
};

static bool load_replica(void *context, struct bytes key, struct bytes value)
{
    struct loader *loader = context;
    uint32_t id = load_u32(key.data + key.size - 4);
    if (!peers_has_slot(&loader->host->peers, slot_of_group(id)))
        return true;
    struct group *group = group_new(loader->host, id);
    HASH_ADD(hh, loader->host->groups, id, sizeof group->id, group);
    if (persist_load(group, value, &loader->error) != RB_OK)
        error_wrap(&loader->error, "group %" PRIu32, group->id);
    return loader->error.code == RB_OK;
}

static bool drop_staged_store(void *context, struct bytes key, struct bytes value)
{
    (void)value;
    struct host *host = context;
    if (!peers_has_slot(&host->peers, (uint8_t)(storage_key_number(key) % SLOT_COUNT)))
        return true;
    struct storage_batch *batch = writer_batch(&host->writer);
    batch_delete_store(batch, storage_key_number(key));
    batch_delete(batch, STORAGE_STATE, key);
    return true;
}

enum status host_load(struct host *host, struct error *error)
{
    struct storage *storage = host->storage;
    struct loader loader = {.host = host};
    struct storage_key replicas = replica_key(0), staged = staging_key(0), staged_end = staging_key(UINT64_MAX);
    struct storage_key counters = counters_key(0), counters_end = counters_key(SLOT_COUNT);
    if (storage->scan(storage, NULL, STORAGE_STATE, storage_key_bytes(&counters), storage_key_bytes(&counters_end),
                      load_counters, host, error) != RB_OK ||
        storage->scan(storage, NULL, STORAGE_STATE, storage_key_bytes(&replicas), storage_key_bytes(&staged),
                      load_replica, &loader, error) != RB_OK ||
        storage->scan(storage, NULL, STORAGE_STATE, storage_key_bytes(&staged), storage_key_bytes(&staged_end),
                      drop_staged_store, host, error) != RB_OK)
        return error->code;
    *error = loader.error;
    return error->code;
}

static void forget_group(struct host *host, struct group *group)
{
    HASH_DEL(host->groups, group);
    group_free(group);
}

void host_stop(struct host *host)
{
    while (host->groups != NULL)
        forget_group(host, host->groups);
    timer_stop(&host->rouser.round);
    scrubber_stop(host);
    writer_stop(&host->writer);
    peers_stop(&host->peers);
}

void host_free(struct host *host)
{
    state_pool_free(&host->states);
    writer_free(&host->writer);
    peers_free(&host->peers);
}

uint64_t host_new_store(struct host *host, uint32_t group)
{
    uint8_t slot = slot_of_group(group);
    host->counters[slot].stores++;
    save_counters(host, slot);
    return host->counters[slot].stores * SLOT_COUNT + slot;
}

struct group *host_create_group(struct host *host, uint32_t id, uint64_t replica, const struct members *founders)
{
    /* Rule 12: a replica that has lost its data would vote again, and never catch up. */
    struct slot_counters *counters = &host->counters[slot_of_group(id)];
    if (replica <= counters->last_replica || host_find_group(host, id) != NULL)
        return NULL;
    counters->last_replica = replica;
    struct group *group = group_new(host, id);
    HASH_ADD(hh, host->groups, id, sizeof group->id, group);
    persist_create(group, replica, members_find(founders, replica) != NULL ? founders : NULL);
    return group;
}

void host_delete_group(struct host *host, struct group *group)
{
    struct storage_batch *batch = writer_batch(&host->writer);
    struct storage_key key = replica_key(group->id);
    batch_delete(batch, STORAGE_STATE, storage_key_bytes(&key));
    batch_delete_store(batch, group->store);
    forget_group(host, group);
}
