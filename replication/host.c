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
    if (type == PARCEL_SNAPSHOT_CHUNK)
        snapshot_receive_chunk(group, node, reader);
    else
        snapshot_receive_answer(group, reader);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    struct host *host = CONTAINER_OF(listener, struct host, listener);
    if (event == PEER_NEWS)
        return;
    for (struct group *group = host->groups; group != NULL; group = group->hh.next)
        group_peer_changed(group, node, event);
}

void host_init(struct host *host, const struct host_options *options)
{
    *host = (struct host){.scheduler = options->scheduler,
                          .platform = options->scheduler->platform,
                          .storage = options->storage,
                          .log_retained_bytes = options->log_retained_bytes,
                          .snapshot_chunk_bytes = MIN(MIB, options->cache_bytes / 16),
                          .listener = {.parcel = on_parcel, .event = on_peer_event}};
    peers_init(&host->peers, options->scheduler, options->network, options->node, options->nodes, options->node_count);
    writer_init(&host->writer, options->storage, options->scheduler);
    state_pool_init(&host->states, options->storage, options->cache_bytes);
    peers_listen(&host->peers, &host->listener);
    peers_route(&host->peers, PARCEL_RAFT, &host->listener);
    peers_route(&host->peers, PARCEL_SNAPSHOT_CHUNK, &host->listener);
    peers_route(&host->peers, PARCEL_SNAPSHOT_ANSWER, &host->listener);
}

static void save_counters(struct host *host)
{
    uint8_t value[16];
    store_u64(value, host->last_store);
    store_u64(value + 8, host->last_replica);
    struct storage_key key = fact_key(FACT_COUNTERS);
    batch_put(writer_batch(&host->writer), STORAGE_STATE, storage_key_bytes(&key), bytes_of(value, sizeof value));
}

static enum status load_counters(struct host *host, struct error *error)
{
    struct buffer value = {0};
    struct storage_key key = fact_key(FACT_COUNTERS);
    enum status status = host->storage->get(host->storage, NULL, STORAGE_STATE, storage_key_bytes(&key), &value, error);
    struct reader reader = reader_of(buffer_bytes(&value));
    host->last_store = reader_u64(&reader);
    host->last_replica = reader_u64(&reader);
    buffer_free(&value);
    return status == RB_NOT_FOUND ? RB_OK : status;
}

struct loader {
    struct host *host;
    struct error error;
};

static bool load_replica(void *context, struct bytes key, struct bytes value)
{
    struct loader *loader = context;
    struct group *group = group_new(loader->host, load_u32(key.data + key.size - 4));
    HASH_ADD(hh, loader->host->groups, id, sizeof group->id, group);
    if (persist_load(group, value, &loader->error) != RB_OK)
        error_wrap(&loader->error, "group %" PRIu32, group->id);
    return loader->error.code == RB_OK;
}

static bool drop_staged_store(void *context, struct bytes key, struct bytes value)
{
    (void)value;
    struct storage_batch *batch = writer_batch(&((struct host *)context)->writer);
    batch_delete_store(batch, storage_key_number(key));
    batch_delete(batch, STORAGE_STATE, key);
    return true;
}

enum status host_load(struct host *host, struct error *error)
{
    struct storage *storage = host->storage;
    struct loader loader = {.host = host};
    struct storage_key replicas = replica_key(0), staged = staging_key(0), staged_end = staging_key(UINT64_MAX);
    if (load_counters(host, error) != RB_OK ||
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
    writer_stop(&host->writer);
    peers_stop(&host->peers);
}

void host_free(struct host *host)
{
    state_pool_free(&host->states);
    writer_free(&host->writer);
    peers_free(&host->peers);
}

uint64_t host_new_store(struct host *host)
{
    host->last_store++;
    save_counters(host);
    return host->last_store;
}

struct group *host_create_group(struct host *host, uint32_t id, uint64_t replica, const struct members *founders)
{
    /* Rule 12: a replica that has lost its data would vote again, and never catch up. */
    if (replica <= host->last_replica || host_find_group(host, id) != NULL)
        return NULL;
    host->last_replica = replica;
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
