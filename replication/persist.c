/*     replica      replica id | store | term | vote | condemned: 1 | known commit, unless 0
 *     checkpoint   position | log base | its term | log time
 *     entry        term | type: 1 | size */
#include "replication/replica.h"
#include "storage/keys.h"
#include "storage/state/patch.h"

void replica_record_write(struct buffer *buffer, const struct replica_record *record)
{
    buffer_put_varint(buffer, record->replica);
    buffer_put_varint(buffer, record->store);
    buffer_put_varint(buffer, record->term);
    buffer_put_varint(buffer, record->vote);
    buffer_put_u8(buffer, record->condemned);
    if (record->known_commit != 0)
        buffer_put_varint(buffer, record->known_commit);
}

enum status replica_record_read(struct bytes value, struct replica_record *record, struct error *error)
{
    struct reader reader = reader_of(value);
    record->replica = reader_varint(&reader);
    record->store = reader_varint(&reader);
    record->term = reader_varint(&reader);
    record->vote = reader_varint(&reader);
    record->condemned = reader_u8(&reader) != 0;
    record->known_commit = reader_has_more(&reader) ? reader_varint(&reader) : 0;
    return reader_finished(&reader) ? RB_OK : error_set(error, RB_CORRUPT, "a term and vote are malformed");
}

static void put_state(struct storage_batch *batch, struct storage_key key, struct buffer *value)
{
    batch_put(batch, STORAGE_STATE, storage_key_bytes(&key), buffer_bytes(value));
    value->size = 0;
}

static bool record_has_changed(const struct group *group)
{
    return group->record_dirty || group->consensus.term != group->saved_term ||
           group->consensus.vote != group->saved_vote;
}

bool persist_is_settled(const struct group *group)
{
    return !record_has_changed(group) && !group->record_writing;
}

void persist_changes(struct group *group)
{
    if (record_has_changed(group) || group->consensus.written < group->consensus.log.last)
        writer_request(&group->host->writer, &group->write);
}

void persist_delete_entry(struct group *group, uint64_t index, struct storage_batch *batch)
{
    struct storage_key key = entry_key(group->store, index);
    batch_delete(batch, STORAGE_STATE, storage_key_bytes(&key));
}

static void write_entries(struct group *group, struct storage_batch *batch, struct buffer *value)
{
    struct consensus *consensus = &group->consensus;
    for (; group->stored_last > consensus->written; group->stored_last--) {
        persist_delete_entry(group, group->stored_last, batch);
        state_delete_pack(&group->state, group->stored_last, batch);
    }
    for (uint64_t index = consensus->written + 1; index <= consensus->log.last; index++) {
        const struct log_entry *entry = log_entry(&consensus->log, index);
        buffer_put_varint(value, entry->term);
        buffer_put_u8(value, (uint8_t)entry->type);
        buffer_put_varint(value, entry->size);
        put_state(batch, entry_key(group->store, index), value);
        share_note_entry(group, entry->size);
        struct storage_key key = pack_key(group->store, index);
        if (entry->size > 0)
            batch_put_blob(batch, STORAGE_PACKS, storage_key_bytes(&key), entry->payload);
    }
    group->stored_last = consensus->log.last;
    consensus_write_started(consensus);
}

static void fill_write(struct write_request *request, struct storage_batch *batch)
{
    struct group *group = CONTAINER_OF(request, struct group, write);
    const struct consensus *consensus = &group->consensus;
    struct buffer *value = state_scratch(&group->state);
    if (record_has_changed(group)) {
        replica_record_write(value,
                             &(struct replica_record){consensus->replica, group->store, consensus->term,
                                                      consensus->vote, !group_is_sound(group), group->known_commit});
        put_state(batch, replica_key(group->id), value);
        group->saved_term = consensus->term;
        group->saved_vote = consensus->vote;
        group->record_dirty = false;
        group->record_writing = true;
    }
    group->install_writing = consensus->installing;
    write_entries(group, batch, value);
    batch->sync = true;
}

/* Only new entries can wait. Anything else belongs with what is in the batch already. */
static bool yields_write(struct write_request *request)
{
    struct group *group = CONTAINER_OF(request, struct group, write);
    return !share_may_write(group) && !record_has_changed(group) && !group->consensus.installing &&
           group->stored_last == group->consensus.written;
}

static void release_held_notes(struct group *group)
{
    for (struct reader reader = reader_of(buffer_bytes(&group->held)); reader_has_more(&reader);) {
        uint32_t node = reader_varint32(&reader);
        buffer_put(group_parcel_begin(group, node, PARCEL_RAFT), reader_sized(&reader));
        parcel_end(&group->host->peers, node);
    }
    buffer_free(&group->held);
}

static void finish_install(struct group *group)
{
    struct error error;
    if (apply_open_state(group, false, &error) != RB_OK)
        fatal("cannot read from the data directory: %s", error.text);
    consensus_installed(&group->consensus);
    group->host->counts.snapshots_installed++;
    log_write(group->host->platform, LOG_INFO, "group %" PRIu32 " installed a snapshot at entry %" PRIu64, group->id,
              group->checkpoint.index);
    group->handler->restored(group->handler);
}

static void on_written(struct write_request *request)
{
    struct group *group = CONTAINER_OF(request, struct group, write);
    group->record_writing = false;
    if (persist_is_settled(group))
        release_held_notes(group);
    consensus_write_synced(group_enter(group));
    if (group->install_writing)
        finish_install(group);
    if (group->repair.forced_term != 0)
        force_commit_when_written(group);
    group_leave(group);
}

void persist_init(struct group *group)
{
    group->write = (struct write_request){.fill = fill_write, .done = on_written, .yields = yields_write};
}

void persist_checkpoint(struct group *group, struct storage_batch *batch)
{
    const struct consensus *consensus = &group->consensus;
    struct buffer value = {0};
    position_copy(&group->checkpoint, &consensus->applied);
    position_write(&value, &group->checkpoint);
    buffer_put_varint(&value, consensus->log.base);
    buffer_put_varint(&value, consensus->log.base_term);
    buffer_put_varint(&value, group->time_ms);
    put_state(batch, checkpoint_key(group->store), &value);
    buffer_free(&value);
}

/* Founders start as if from a snapshot of entry 1, so a replica that joins later always begins with a snapshot. */
void persist_create(struct group *group, uint64_t replica, const struct members *founders)
{
    struct consensus *consensus = &group->consensus;
    consensus->replica = replica;
    if (founders != NULL) {
        consensus->term = 1;
        position_copy(&consensus->applied, &(struct position){1, 1, *founders, 1});
        log_reset(&consensus->log, 1, 1);
    }
    group->store = host_new_store(group->host, group->id);
    group->known_commit = 0;
    group->record_dirty = true;
    persist_checkpoint(group, writer_batch(&group->host->writer));
}

static enum status read_required(struct group *group, enum storage_space space, struct storage_key key,
                                 struct buffer *value, struct error *error)
{
    struct storage *storage = group->host->storage;
    enum status status = storage->get(storage, NULL, space, storage_key_bytes(&key), value, error);
    return status == RB_NOT_FOUND ? error_set(error, RB_CORRUPT, "a part of its log is gone") : status;
}

static enum status load_checkpoint(struct group *group, struct error *error)
{
    struct buffer value = {0};
    enum status status = read_required(group, STORAGE_STATE, checkpoint_key(group->store), &value, error);
    struct reader reader = reader_of(buffer_bytes(&value));
    position_read(&reader, &group->checkpoint);
    position_copy(&group->consensus.applied, &group->checkpoint);
    uint64_t base = reader_varint(&reader);
    log_reset(&group->consensus.log, base, reader_varint(&reader));
    group_pass_time(group, reader_varint(&reader));
    buffer_free(&value);
    if (status == RB_OK && !reader_finished(&reader))
        return error_set(error, RB_CORRUPT, "its checkpoint is malformed");
    return status;
}

struct log_loader {
    struct group *group;
    struct error error;
};

/* Entries that may not be committed can still be replaced, so they cannot wait on the disk or in the cache of packs. */
static bool load_entry(void *context, struct bytes key, struct bytes value)
{
    struct log_loader *loader = context;
    struct consensus *consensus = &loader->group->consensus;
    uint64_t index = storage_key_number(key);
    struct reader reader = reader_of(value);
    struct log_entry entry = {.term = reader_varint(&reader)};
    uint8_t type = reader_u8(&reader);
    entry.size = reader_varint32(&reader);
    if (!reader_finished(&reader) || !is_entry_type(type) || index != consensus->log.last + 1) {
        error_set(&loader->error, RB_CORRUPT, "entry %" PRIu64 " of its log is gone", consensus->log.last + 1);
        return false;
    }
    entry.type = type;
    if (index > consensus->applied.index && entry.size > 0) {
        struct buffer payload = {0};
        read_required(loader->group, STORAGE_PACKS, pack_key(loader->group->store, index), &payload, &loader->error);
        entry.payload = blob_adopt(&payload);
        if (loader->error.code == RB_OK && type == ENTRY_COMMANDS && !pack_is_whole_entry(entry.payload->bytes))
            error_set(&loader->error, RB_CORRUPT, "only the bodies of entry %" PRIu64 " are left", index);
        if (type == ENTRY_COMMANDS && index <= loader->group->known_commit) {
            blob_release(entry.payload);
            entry.payload = NULL;
        }
    }
    log_append(&consensus->log, entry);
    return loader->error.code == RB_OK;
}

static enum status load_log(struct group *group, struct error *error)
{
    struct consensus *consensus = &group->consensus;
    if (load_checkpoint(group, error) != RB_OK)
        return error->code;

    struct storage *storage = group->host->storage;
    struct log_loader loader = {.group = group};
    struct storage_key from = entry_key(group->store, consensus->log.base + 1),
                       to = entry_key(group->store, UINT64_MAX);
    if (storage->scan(storage, NULL, STORAGE_STATE, storage_key_bytes(&from), storage_key_bytes(&to), load_entry,
                      &loader, error) != RB_OK)
        return error->code;
    if (loader.error.code == RB_OK && consensus->log.last < consensus->applied.index)
        error_set(&loader.error, RB_CORRUPT, "its log ends before its checkpoint");
    group->stored_last = consensus->log.last;
    *error = loader.error;
    return error->code;
}

static void forget_log(struct group *group)
{
    log_reset(&group->consensus.log, 0, 0);
    position_copy(&group->checkpoint, &(struct position){0});
    position_copy(&group->consensus.applied, &group->checkpoint);
    group->stored_last = group->known_commit = 0;
}

enum status persist_load(struct group *group, struct bytes value, struct error *error)
{
    struct consensus *consensus = &group->consensus;
    struct replica_record record;
    if (replica_record_read(value, &record, error) != RB_OK)
        return error->code;
    consensus->replica = record.replica;
    group->store = record.store;
    group->known_commit = record.known_commit;
    consensus->term = group->saved_term = record.term;
    consensus->vote = group->saved_vote = record.vote;
    enum status status = load_log(group, error);
    if (status == RB_CORRUPT) {
        forget_log(group);
        return succession_condemn_stored(group, REPLICA_FORGETFUL, error);
    }
    if (status != RB_OK || !record.condemned)
        return status;
    error_set(error, RB_CORRUPT, "that was found before this start");
    return succession_condemn_stored(group, REPLICA_CONDEMNED, error);
}
