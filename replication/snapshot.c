/* A snapshot is the logical export of the leader's last checkpoint, read from a view of the storage and sent a chunk
 * at a time while the group goes on. The follower stages it in a new store, and tells Raft only when it is whole.
 *
 *     chunk    group | from | to | term | transfer: 8 | number | last: 1 | position | export chunk
 *     answer   group | from | transfer: 8 | number | accepted: 1 */
#include "replication/replica.h"
#include "storage/keys.h"
#include "storage/state/export.h"

enum { SNAPSHOTS_AT_ONCE = 4, RESEND_MS = 1000, ABANDON_MS = 15000 };
/* A group that has had a command this lately goes before the idle ones, and does not wait for theirs to end. */
enum { BUSY_MS = 2000, MORE_FOR_BUSY_GROUPS = 2 };
/* So many chunks are staged however full the disk is: such a snapshot may be what lets a replica drop its backlog. */
enum { CHUNKS_THAT_ALWAYS_FIT = 16 };

struct outgoing_snapshot {
    struct feed *feed; /* NULL once stopped while a chunk is being read */
    struct position position;
    uint64_t transfer, number;
    struct timer resend;

    /* The job's, while `reading`. */
    struct storage_job job;
    bool reading;
    struct exporter exporter;
    size_t chunk_bytes;
    struct buffer chunk;
    struct error error;
};

struct incoming_snapshot {
    struct group *group;
    struct member leader;
    uint64_t transfer, store;
    struct importer importer;
    struct write_request write;
    struct timer abandon;
};

static void send_chunk(struct outgoing_snapshot *snapshot)
{
    struct feed *feed = snapshot->feed;
    struct group *group = feed->group;
    struct peers *peers = &group->host->peers;
    timer_start(&snapshot->resend, RESEND_MS);
    struct buffer *parcel = group_parcel_begin(group, feed->member.node, PARCEL_SNAPSHOT_CHUNK);
    buffer_put_varint(parcel, group->id);
    buffer_put_varint(parcel, group->consensus.replica);
    buffer_put_varint(parcel, feed->member.replica);
    buffer_put_varint(parcel, group->consensus.term);
    buffer_put_u64(parcel, snapshot->transfer);
    buffer_put_varint(parcel, snapshot->number);
    buffer_put_u8(parcel, snapshot->exporter.finished);
    position_write(parcel, &snapshot->position);
    buffer_put(parcel, buffer_bytes(&snapshot->chunk));
    parcel_end(peers, feed->member.node);
}

static void on_resend(struct timer *timer)
{
    struct outgoing_snapshot *snapshot = CONTAINER_OF(timer, struct outgoing_snapshot, resend);
    if (peers_is_congested(&snapshot->feed->group->host->peers, snapshot->feed->member.node))
        timer_start(timer, RESEND_MS);
    else
        send_chunk(snapshot);
}

static void outgoing_free(struct outgoing_snapshot *snapshot)
{
    snapshot->exporter.storage->close_view(snapshot->exporter.storage, snapshot->exporter.view);
    exporter_free(&snapshot->exporter);
    members_free(&snapshot->position.members);
    buffer_free(&snapshot->chunk);
    free(snapshot);
}

static void read_chunk(struct storage_job *job)
{
    struct outgoing_snapshot *snapshot = CONTAINER_OF(job, struct outgoing_snapshot, job);
    snapshot->chunk.size = 0;
    exporter_next(&snapshot->exporter, snapshot->chunk_bytes, &snapshot->chunk, &snapshot->error);
}

/* It starts over once the pack is mended, since its view has only the damaged one. */
static void give_up_on_damage(struct outgoing_snapshot *snapshot)
{
    struct group *group = snapshot->feed->group;
    struct error cause = snapshot->error;
    uint64_t pack = snapshot->exporter.pack_is_damaged ? snapshot->exporter.pack : 0;
    snapshot_stop_sending(snapshot->feed);
    if (pack != 0)
        state_note_damage(&group->state, pack, &cause);
    else
        succession_condemn(group, &cause);
}

static void on_chunk_read(struct storage_job *job)
{
    struct outgoing_snapshot *snapshot = CONTAINER_OF(job, struct outgoing_snapshot, job);
    snapshot->reading = false;
    if (snapshot->feed == NULL)
        outgoing_free(snapshot);
    else if (snapshot->error.code == RB_CORRUPT)
        give_up_on_damage(snapshot);
    else if (snapshot->error.code != RB_OK)
        fatal("cannot read from the data directory: %s", snapshot->error.text);
    else
        send_chunk(snapshot);
}

static void read_next_chunk(struct outgoing_snapshot *snapshot)
{
    timer_stop(&snapshot->resend);
    snapshot->reading = true;
    snapshot->job = (struct storage_job){.work = read_chunk, .done = on_chunk_read};
    snapshot->exporter.storage->run(snapshot->exporter.storage, &snapshot->job);
}

static bool has_turn(struct group *group)
{
    struct host *host = group->host;
    uint64_t now_ms = scheduler_now_ms(host->scheduler);
    if (!group->resident && (group->proposed_ms == 0 || now_ms - group->proposed_ms > BUSY_MS))
        return host->snapshots_being_sent < SNAPSHOTS_AT_ONCE && now_ms >= host->idle_snapshots_after_ms;
    if (host->snapshots_being_sent < SNAPSHOTS_AT_ONCE + MORE_FOR_BUSY_GROUPS)
        return true;
    host->idle_snapshots_after_ms = now_ms + 2 * HEARTBEAT_MS;
    return false;
}

/* If it cannot start now, the refusal of the next heartbeat asks again. */
void snapshot_start_sending(struct feed *feed)
{
    struct group *group = feed->group;
    struct host *host = group->host;
    if (!group_is_sound(group) || state_next_damage(&group->state) != 0 || apply_is_saving(group) || !has_turn(group))
        return;
    host->snapshots_being_sent++;
    struct outgoing_snapshot *snapshot = feed->snapshot = NEW(struct outgoing_snapshot);
    snapshot->feed = feed;
    snapshot->transfer = platform_random_u64(host->platform);
    snapshot->chunk_bytes = host->snapshot_chunk_bytes;
    position_copy(&snapshot->position, &group->checkpoint);
    timer_init(&snapshot->resend, host->scheduler, on_resend);
    exporter_init(&snapshot->exporter, host->storage, host->storage->open_view(host->storage), group->store);
    read_next_chunk(snapshot);
}

void snapshot_stop_sending(struct feed *feed)
{
    struct outgoing_snapshot *snapshot = feed->snapshot;
    if (snapshot == NULL)
        return;
    feed->group->host->snapshots_being_sent--;
    feed->snapshot = NULL;
    snapshot->feed = NULL;
    timer_stop(&snapshot->resend);
    if (!snapshot->reading)
        outgoing_free(snapshot);
}

uint64_t snapshot_index(const struct outgoing_snapshot *snapshot)
{
    return snapshot->position.index;
}

/* The last chunk is answered by Raft, which acknowledges the snapshot's index. */
void snapshot_receive_answer(struct group *group, struct reader reader)
{
    struct feed *feed = feed_find(group, reader_varint(&reader));
    uint64_t transfer = reader_u64(&reader), number = reader_varint(&reader);
    bool accepted = reader_u8(&reader) != 0;
    struct outgoing_snapshot *snapshot = feed != NULL ? feed->snapshot : NULL;
    if (!reader_finished(&reader) || snapshot == NULL || snapshot->reading || transfer != snapshot->transfer ||
        number != snapshot->number)
        return;
    if (accepted && !snapshot->exporter.finished) {
        snapshot->number++;
        feed->snapshot_bytes = MAX(feed->snapshot_bytes, snapshot->number * snapshot->chunk_bytes);
        read_next_chunk(snapshot);
        return;
    }
    uint64_t index = snapshot->position.index;
    snapshot_stop_sending(feed);
    group_enter(group);
    feed_probe(feed, index);
}

static void answer(struct group *group, uint32_t node, uint64_t transfer, uint64_t number, bool accepted)
{
    struct buffer *parcel = group_parcel_begin(group, node, PARCEL_SNAPSHOT_ANSWER);
    buffer_put_varint(parcel, group->id);
    buffer_put_varint(parcel, group->consensus.replica);
    buffer_put_u64(parcel, transfer);
    buffer_put_varint(parcel, number);
    buffer_put_u8(parcel, accepted);
    parcel_end(&group->host->peers, node);
}

/* Answering only now keeps the leader from sending faster than this disk writes. */
static void on_chunk_written(struct write_request *request)
{
    struct incoming_snapshot *snapshot = CONTAINER_OF(request, struct incoming_snapshot, write);
    answer(snapshot->group, snapshot->leader.node, snapshot->transfer, snapshot->importer.chunk_count - 1, true);
}

/* Drops `unused_store`, which is the staged one or the one that it has replaced. */
static void end_staging(struct group *group, uint64_t unused_store)
{
    struct incoming_snapshot *snapshot = group->incoming;
    struct storage_batch *batch = writer_batch(&group->host->writer);
    struct storage_key key = staging_key(snapshot->store);
    batch_delete(batch, STORAGE_STATE, storage_key_bytes(&key));
    batch_delete_store(batch, unused_store);
    writer_cancel(&group->host->writer, &snapshot->write);
    timer_stop(&snapshot->abandon);
    importer_free(&snapshot->importer);
    free(snapshot);
    group->incoming = NULL;
}

void snapshot_stop_receiving(struct group *group)
{
    if (group->incoming != NULL)
        end_staging(group, group->incoming->store);
}

static void on_abandon(struct timer *timer)
{
    snapshot_stop_receiving(CONTAINER_OF(timer, struct incoming_snapshot, abandon)->group);
}

static void start_staging(struct group *group, struct member leader, uint64_t transfer)
{
    snapshot_stop_receiving(group);
    struct incoming_snapshot *snapshot = group->incoming = NEW(struct incoming_snapshot);
    *snapshot = (struct incoming_snapshot){.group = group,
                                           .leader = leader,
                                           .transfer = transfer,
                                           .store = host_new_store(group->host, group->id),
                                           .write.done = on_chunk_written};
    importer_init(&snapshot->importer, snapshot->store);
    timer_init(&snapshot->abandon, group->host->scheduler, on_abandon);
    struct storage_key key = staging_key(snapshot->store);
    batch_put(writer_batch(&group->host->writer), STORAGE_STATE, storage_key_bytes(&key), (struct bytes){0});
}

/* The swap goes out in one synced batch with the replica's record. */
static void install(struct group *group, uint64_t term, const struct position *position)
{
    group_wake(group);
    group->sender = group->leader = group->incoming->leader;
    if (consensus_install(group_enter(group), group->leader.replica, term, position)) {
        uint64_t old_store = group->store;
        group->store = group->incoming->store;
        group->stored_last = position->index;
        group->record_dirty = true;
        packs_cancel(&group->pack_request);
        persist_checkpoint(group, writer_batch(&group->host->writer));
        end_staging(group, old_store);
    }
    snapshot_stop_receiving(group);
    group_leave(group);
}

static void stage_chunk(struct group *group, struct bytes chunk)
{
    struct incoming_snapshot *snapshot = group->incoming;
    struct error error;
    timer_start(&snapshot->abandon, ABANDON_MS);
    if (importer_add(&snapshot->importer, writer_batch(&group->host->writer), chunk, &error) == RB_OK) {
        writer_request(&group->host->writer, &snapshot->write);
        return;
    }
    log_write(group->host->platform, LOG_ERROR, "group %" PRIu32 " refused a snapshot: %s", group->id, error.text);
    snapshot_stop_receiving(group);
}

static bool is_out_of_room(const struct group *group)
{
    struct storage_room room = group->host->storage->room(group->host->storage);
    return !group->resident && group->incoming->importer.chunk_count >= CHUNKS_THAT_ALWAYS_FIT &&
           room.free_bytes < room.reserve_bytes / 2;
}

/* The next attempt would not fit either. A successor is filled only after this copy has gone, but takes two others. */
static void give_up_for_room(struct group *group, const struct members *members)
{
    static const struct error cause = {RB_QUOTA, "it needs a snapshot, and the disk has no room for a second copy"};
    size_t others = 0;
    for (const struct member *each = members->list; each < members->list + members->count; each++)
        others +=
            each->voter && each->replica != group->consensus.replica && peers_is_alive(&group->host->peers, each->node);
    snapshot_stop_receiving(group);
    if (others >= 2 && group->consensus.members.count > 1 && group_is_sound(group))
        succession_condemn(group, &cause);
    else
        log_write(group->host->platform, LOG_ERROR, "group %" PRIu32 " stays behind: %s", group->id, cause.text);
}

void snapshot_receive_chunk(struct group *group, uint32_t node, struct reader reader)
{
    const struct consensus *consensus = &group->consensus;
    struct member leader = {.replica = reader_varint(&reader), .node = node};
    uint64_t to = reader_varint(&reader), term = reader_varint(&reader);
    uint64_t transfer = reader_u64(&reader), number = reader_varint(&reader);
    bool last = reader_u8(&reader) != 0;
    struct position position = {0};
    position_read(&reader, &position);
    if (reader.failed || to != consensus->replica || consensus->installing || position.members.count == 0 ||
        group->repair.soundness == REPLICA_FORGETFUL)
        goto done;

    bool known = group->incoming != NULL && group->incoming->transfer == transfer;
    if (term < consensus->term || position.index <= consensus->commit || (!known && number > 0)) {
        answer(group, node, transfer, number, false);
        goto done;
    }
    if (!known)
        start_staging(group, leader, transfer);
    if (is_out_of_room(group)) {
        give_up_for_room(group, &position.members);
    } else if (number == group->incoming->importer.chunk_count) {
        stage_chunk(group, reader.rest);
        if (last && group->incoming != NULL)
            install(group, term, &position);
    } else {
        writer_request(&group->host->writer, &group->incoming->write); /* The answer was lost. */
    }
done:
    members_free(&position.members);
}
