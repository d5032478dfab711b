#include "broker/shard/upgrade.h"

#include "broker/gateway/manage.h"
#include "broker/shard/parts.h"
#include "storage/keys.h"

static enum status check_version(const struct release *release, uint64_t version, struct error *error)
{
    if (version > release->newest)
        return error_set(error, RB_UNSUPPORTED,
                         "the cluster is at version %" PRIu64 ", and raftbus %s speaks only up to %d: "
                         "install the release that the other nodes run",
                         version, release_format(release).text, release->newest);
    if (version < release->oldest)
        return error_set(error, RB_UNSUPPORTED,
                         "the cluster is at version %" PRIu64 ", and raftbus %s needs at least %d: "
                         "upgrade to an earlier release first, and run `raftbus cluster upgrade finalize`",
                         version, release_format(release).text, release->oldest);
    return RB_OK;
}

static void record(struct upgrader *upgrader, uint8_t version)
{
    struct storage_key key = fact_key(FACT_VERSION);
    struct storage_batch *batch = writer_batch(&upgrader->host->writer);
    batch_put(batch, STORAGE_STATE, storage_key_bytes(&key), bytes_of(&version, 1));
    batch->sync = true;
    upgrader->recording = version;
    writer_request(&upgrader->host->writer, &upgrader->write);
}

/* A version is announced only after it has committed, so any peer's word will do. */
static void review(struct upgrader *upgrader)
{
    struct peers *peers = &upgrader->host->peers;
    const struct peer *self = peers_self(peers);
    uint8_t version = upgrader->keeper->catalog.cluster_version;
    for (uint32_t node = 1; node <= peers->highest; node++)
        version = MAX(version, peers->nodes[node].version);
    struct error error;
    if (version <= self->version || upgrader->recording != 0)
        return;
    if (check_version(&self->release, version, &error) != RB_OK)
        upgrader->handler->finished(upgrader->handler, &error);
    else if (self->founding != 0)
        record(upgrader, version);
}

static void on_recorded(struct write_request *request)
{
    struct upgrader *upgrader = CONTAINER_OF(request, struct upgrader, write);
    struct peers *peers = &upgrader->host->peers;
    struct crew *crew = peers->switchboard->crew;
    peers_self(peers)->version = upgrader->recording;
    log_write(upgrader->host->platform, LOG_INFO, "the cluster is at version %d", upgrader->recording);
    upgrader->recording = 0;
    crew->halt(crew);
    peers_announce(peers);
    for (size_t shard = 0; shard < crew->count; shard++) {
        struct host *host = CONTAINER_OF(peers->switchboard->shards[shard], struct host, peers);
        for (struct group *group = NULL; (group = host_next_group(host, group)) != NULL;)
            if (group_is_leading(group))
                task_queue(&service_of(group)->serve);
    }
    crew->release(crew);
    review(upgrader);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    (void)node;
    if (event == PEER_NEWS)
        review(CONTAINER_OF(listener, struct upgrader, listener));
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    if (entity == 0)
        review(CONTAINER_OF(watcher, struct upgrader, watcher));
}

/* As the members were last heard. */
static uint8_t newest_version(const struct keeper *keeper, const struct peers *peers)
{
    const struct members *members = keeper_members(keeper);
    uint8_t newest = keeper->catalog.cluster_version;
    for (size_t i = 0; i < members->count; i++)
        newest = MAX(newest, peers->nodes[members->list[i].node].release.newest);
    return newest;
}

static enum status check_members(const struct keeper *keeper, const struct peers *peers, uint8_t version,
                                 struct error *error)
{
    const struct members *members = keeper_members(keeper);
    for (size_t i = 0; i < members->count; i++) {
        uint32_t node = members->list[i].node;
        const struct release *release = &peers->nodes[node].release;
        if (!peers_is_alive(peers, node))
            return error_set(error, RB_NOT_ALLOWED, "node %" PRIu32 " is away, and may come back with any release",
                             node);
        if (release->newest < version)
            return error_set(error, RB_NOT_ALLOWED, "node %" PRIu32 " still runs raftbus %s, which lacks version %d",
                             node, release_format(release).text, version);
    }
    return RB_OK;
}

struct cluster_versions shard_versions(struct shard *shard)
{
    const struct keeper *keeper = shard->gateway.keeper;
    return (struct cluster_versions){keeper->catalog.cluster_version, newest_version(keeper, &shard->host.peers)};
}

void shard_finalize_upgrade(struct shard *shard, struct call *call)
{
    uint8_t version = shard_versions(shard).newest;
    struct error refusal;
    if (check_members(shard->gateway.keeper, &shard->host.peers, version, &refusal) != RB_OK) {
        error_wrap(&refusal, "the upgrade cannot be finalized");
        gateway_refuse(&shard->gateway, call, &refusal);
    } else {
        manage_raise_version(&shard->gateway, version, call);
    }
}

static void examine(struct examiner *examiner, struct findings *findings)
{
    const struct upgrader *upgrader = CONTAINER_OF(examiner, struct upgrader, examiner);
    const struct peers *peers = &upgrader->host->peers;
    uint8_t current = upgrader->keeper->catalog.cluster_version, newest = newest_version(upgrader->keeper, peers);
    struct error obstacle;
    if (current == 0 || newest == current)
        return;
    if (check_members(upgrader->keeper, peers, newest, &obstacle) == RB_OK)
        findings_add(findings, SEVERITY_WARNING, 0, "upgrade-pending",
                     text_format("Every node speaks version %d, and the cluster is still at %d.", newest, current),
                     text_copy("Once you will not roll back, run: raftbus cluster upgrade finalize"));
    else
        findings_add(findings, SEVERITY_WARNING, 0, "upgrade-incomplete",
                     text_format("An upgrade to version %d is under way: %s.", newest, obstacle.text),
                     text_copy("Restart the other nodes with the new release one by one, or roll the upgraded back."));
}

void upgrader_init(struct upgrader *upgrader, struct shard *first, struct keeper *keeper,
                   struct broker_handler *handler)
{
    *upgrader = (struct upgrader){.host = &first->host,
                                  .keeper = keeper,
                                  .handler = handler,
                                  .write.done = on_recorded,
                                  .listener.event = on_peer_event,
                                  .watcher.changed = on_catalog_changed,
                                  .examiner.examine = examine};
    peers_listen(&first->host.peers, &upgrader->listener);
    catalog_watch(&keeper->catalog.watchers, &upgrader->watcher);
    shard_add_examiner(first, &upgrader->examiner);
}

enum status upgrader_load(struct upgrader *upgrader, struct error *error)
{
    struct storage *storage = upgrader->host->storage;
    struct peer *self = peers_self(&upgrader->host->peers);
    struct storage_key key = fact_key(FACT_VERSION);
    struct buffer value = {0};
    enum status status = storage->get(storage, NULL, STORAGE_STATE, storage_key_bytes(&key), &value, error);
    if (status == RB_OK && value.size != 1)
        status = error_set(error, RB_CORRUPT, "its version is malformed");
    if (status == RB_OK) {
        self->version = value.data[0];
        status = check_version(&self->release, self->version, error);
        peers_announce(&upgrader->host->peers);
    }
    buffer_free(&value);
    return status == RB_NOT_FOUND ? RB_OK : status;
}

void upgrader_free(struct upgrader *upgrader)
{
    writer_cancel(&upgrader->host->writer, &upgrader->write);
    catalog_unwatch(&upgrader->watcher);
}
