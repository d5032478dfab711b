#include "replication/salvage.h"

#include "replication/replica.h"
#include "storage/keys.h"
#include "storage/state/rows.h"

enum { BATCH_BYTES = 4 * 1024 * 1024 };

struct salvager {
    struct storage *from, *to;
    struct loop *loop;
    struct salvage_report *report;
    uint64_t store;
    struct storage_batch batch;
    bool writing;
    struct error failure; /* that ends it all */
};

static void on_written(void *context, const struct error *failure)
{
    struct salvager *salvager = context;
    salvager->writing = false;
    if (failure != NULL)
        salvager->failure = *failure;
}

static void write_batch(struct salvager *salvager)
{
    salvager->writing = true;
    salvager->to->write(salvager->to, &salvager->batch, on_written, salvager);
    while (salvager->writing)
        loop_turn(salvager->loop);
    batch_free(&salvager->batch);
}

/* These return whether to go on. */
static bool put(struct salvager *salvager, enum storage_space space, struct bytes key, struct bytes value)
{
    batch_put(&salvager->batch, space, key, value);
    if (salvager->batch.changes.size >= BATCH_BYTES)
        write_batch(salvager);
    return salvager->failure.code == RB_OK;
}

static bool copy_record(void *salvager, struct bytes key, struct bytes value)
{
    return put(salvager, STORAGE_STATE, key, value);
}

static bool copy_pack(struct salvager *salvager, uint64_t pack)
{
    struct storage_key key = pack_key(salvager->store, pack);
    struct buffer value = {0};
    struct error error;
    enum status status =
        salvager->from->get(salvager->from, NULL, STORAGE_PACKS, storage_key_bytes(&key), &value, &error);
    if (status == RB_OK)
        put(salvager, STORAGE_PACKS, storage_key_bytes(&key), buffer_bytes(&value));
    else if (status == RB_IO)
        salvager->failure = error;
    salvager->report->lost_packs += status == RB_CORRUPT;
    buffer_free(&value);
    return salvager->failure.code == RB_OK;
}

static bool copy_entry(void *salvager, struct bytes key, struct bytes value)
{
    return copy_record(salvager, key, value) && copy_pack(salvager, storage_key_number(key));
}

static bool copy_used_pack(void *salvager, const struct key *key, struct bytes value)
{
    (void)value;
    return copy_pack(salvager, load_u64(key->bytes + 1));
}

/* False if it is damaged. */
static bool was_sound(struct salvager *salvager, enum status status, const struct error *error)
{
    if (status == RB_IO)
        salvager->failure = *error;
    return status == RB_OK;
}

static bool copy_range(struct salvager *salvager, struct storage_key from, struct storage_key to, storage_visitor *copy)
{
    struct error error;
    return was_sound(salvager,
                     salvager->from->scan(salvager->from, NULL, STORAGE_STATE, storage_key_bytes(&from),
                                          storage_key_bytes(&to), copy, salvager, &error),
                     &error);
}

/* Packs are asked for by name, since a scan cannot get past a damaged one. The checkpoint goes last, and only with a
 * whole log: without one, the replica will know that it has forgotten. */
static bool copy_store(struct salvager *salvager, uint64_t store)
{
    struct storage_key records = record_key(store, (struct bytes){0});
    struct error error;
    salvager->store = store;
    bool has_records = copy_range(salvager, records, checkpoint_key(store + 1), copy_record);
    has_records &= was_sound(
        salvager,
        rows_scan(salvager->from, NULL, store, key_of(KIND_PACK), KIND_PACK + 1, copy_used_pack, salvager, &error),
        &error);
    return copy_range(salvager, entry_key(store, 0), records, copy_entry) &&
           copy_range(salvager, checkpoint_key(store), entry_key(store, 0), copy_record) && has_records;
}

static bool copy_replica(void *context, struct bytes key, struct bytes value)
{
    struct salvager *salvager = context;
    struct replica_record record;
    if (replica_record_read(value, &record, &salvager->failure) != RB_OK)
        return false;
    record.condemned |= !copy_store(salvager, record.store);
    salvager->report->replicas++;
    salvager->report->condemned_replicas += record.condemned;
    struct buffer written = {0};
    replica_record_write(&written, &record);
    bool goes_on = copy_record(salvager, key, buffer_bytes(&written));
    buffer_free(&written);
    return goes_on;
}

enum status salvage(struct storage *from, struct storage *to, struct loop *loop, struct salvage_report *report,
                    struct error *error)
{
    struct salvager salvager = {.from = from, .to = to, .loop = loop, .report = report};
    *report = (struct salvage_report){0};
    bool sound = copy_range(&salvager, (struct storage_key){0}, replica_key(0), copy_record) &&
                 copy_range(&salvager, replica_key(0), staging_key(0), copy_replica);
    if (!sound && salvager.failure.code == RB_OK)
        error_set(&salvager.failure, RB_CORRUPT, "the node's own records cannot be read");
    salvager.batch.sync = true;
    if (salvager.failure.code == RB_OK)
        write_batch(&salvager);
    batch_free(&salvager.batch);
    *error = salvager.failure;
    return error->code;
}
