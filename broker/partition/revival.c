/*     KIND_LOADING   ->   loads | the log time of the export | jumped: 1 */
#include "broker/partition/revival.h"

#include "broker/machine/standing.h"
#include "broker/partition/fates.h"
#include "broker/partition/holds.h"
#include "broker/partition/locks.h"
#include "broker/partition/outbox.h"
#include "broker/partition/receivers.h"
#include "broker/partition/staging.h"
#include "storage/state/export.h"

/* The old partition is taken to have issued a million numbers a second since the export, and 2^36 more. */
#define JUMP_AT_LEAST (UINT64_C(1) << 36)
enum { JUMP_PER_MS = 1024 };

struct loading {
    uint64_t loads, exported_ms;
    bool jumped;
};

static struct loading load_progress(struct partition *partition)
{
    struct reader reader = {0};
    state_get(partition->state, key_of(KIND_LOADING), &reader.rest);
    struct loading loading = {.loads = reader_varint(&reader)};
    loading.exported_ms = reader_varint(&reader);
    loading.jumped = reader_u8(&reader) != 0;
    return loading;
}

static void save_progress(struct partition *partition, const struct loading *loading)
{
    struct buffer *value = state_scratch(partition->state);
    buffer_put_varint(value, loading->loads);
    buffer_put_varint(value, loading->exported_ms);
    buffer_put_u8(value, loading->jumped);
    state_put(partition->state, key_of(KIND_LOADING), buffer_bytes(value));
}

static enum status check_items(const struct partition *partition, struct reader items, struct error *error)
{
    const struct standing *standing = partition->step->standing; /* Its journal would take the ids of the bodies. */
    for (struct export_item item; export_item_read(&items, &item);) {
        uint8_t kind = item.key.bytes[0];
        if (kind == KIND_REGISTRATION || kind == KIND_OUTPUT) /* The gateways that are registered here must stay so. */
            return malformed(error);
        if (kind == KIND_ROOT && standing != NULL && (standing->role != TWIN_ALONE || standing->kept > 0))
            return error_set(error, RB_NOT_ALLOWED, "the namespace is being shipped to another region");
        if (kind == KIND_ROOT && machine_root_read(item.value).version > partition->step->root.version)
            return error_set(error, RB_UNSUPPORTED, "the backup is of a newer release than the cluster runs");
    }
    return items.failed ? malformed(error) : RB_OK;
}

static enum status check_turn(const struct partition *partition, const struct loading *loading, uint64_t loads_before,
                              struct error *error)
{
    if (!partition_is_dormant(partition))
        return error_set(error, RB_NOT_ALLOWED, "the entity is in use, and nothing is restored over it");
    if (loads_before > loading->loads)
        return error_set(error, RB_BUSY, "an earlier part of the backup has not arrived");
    return RB_OK;
}

enum status revival_load(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t number = reader_varint(reader);
    struct loading loading = load_progress(partition);
    if (number == 0)
        return malformed(error);
    if (check_items(partition, *reader, error) != RB_OK || check_turn(partition, &loading, number - 1, error) != RB_OK)
        return error->code;
    if (number <= loading.loads)
        return RB_OK;
    partition_save(partition); /* The working copies are read again below, since their records may be among these. */
    for (struct export_item item; export_item_read(reader, &item);) {
        if (item.key.bytes[0] != KIND_ROOT) {
            export_item_apply(partition->state, &item);
            continue;
        }
        struct machine_root root = machine_root_read(item.value);
        partition->step->root.last_body = root.last_body;
        loading.exported_ms = root.time_ms;
    }
    loading.loads = number;
    save_progress(partition, &loading);
    partition_load(partition, partition->step);
    return RB_OK;
}

/* Nobody has used the partition here, so all that a client could own in it is the old cluster's. Locks go first, as a
 * session's receiver would return its own all at once. False if there is nothing left. */
static bool end_something(struct partition *partition)
{
    struct key key;
    struct outbox_item orphan;
    if (first_under(partition, key_of(KIND_LOCK), &key, NULL)) {
        struct message message = lock_remove(partition, key_owner(&key));
        fate_return(partition, &message, false);
    } else if (first_under(partition, key_of(KIND_RECEIVER), &key, NULL)) {
        receivers_forget(partition, key_owner(&key));
    } else if (first_under(partition, key_of(KIND_STAGED), &key, NULL)) {
        staging_clear(partition, key_owner(&key));
    } else if (first_under(partition, key_of(KIND_HOLD), &key, NULL)) {
        holds_forget(partition, key_owner(&key));
    } else if (outbox_seek(partition->state, ORPHANS_TARGET, 0, &orphan) && orphan.target == ORPHANS_TARGET) {
        outbox_remove(partition, &orphan);
        fate_refused(partition, &orphan, RB_NOT_FOUND);
    } else {
        return false;
    }
    return true;
}

/* Half of the numbers that are left always stay. */
void revival_jump_sequences(struct partition *partition, uint64_t exported_ms)
{
    const uint64_t end = UINT64_C(1) << SEQUENCE_PARTITION_SHIFT, now_ms = partition_now_ms(partition);
    uint64_t jump = JUMP_AT_LEAST + (now_ms - MIN(now_ms, exported_ms)) * JUMP_PER_MS;
    struct bytes policy;
    for (struct key key = key_of(KIND_POLICY); state_seek(partition->state, &key, key_of(KIND_POLICY), &policy);
         key = key_successor(key)) {
        struct lane *lane = partition_lane(partition, key_owner(&key));
        lane->last_sequence += MIN(jump, (end - lane->last_sequence) / 2);
    }
}

void revival_start_sequences_late(struct partition *partition)
{
    enum { NUMBERS_PER_MS = 32 }; /* which leaves half of them until the year 2109 */
    uint64_t last = partition_now_ms(partition) * NUMBERS_PER_MS % (UINT64_C(1) << (SEQUENCE_PARTITION_SHIFT - 1));
    struct bytes policy;
    for (struct key key = key_of(KIND_POLICY); state_seek(partition->state, &key, key_of(KIND_POLICY), &policy);
         key = key_successor(key)) {
        struct lane *lane = partition_lane(partition, key_owner(&key));
        lane->last_sequence = MAX(lane->last_sequence, last);
    }
}

enum status revival_revive(struct partition *partition, struct reader *reader, struct error *error)
{
    uint64_t loads = reader_varint(reader);
    struct loading loading = load_progress(partition);
    if (!reader_finished(reader))
        return malformed(error);
    if (check_turn(partition, &loading, loads, error) != RB_OK)
        return error->code;
    if (!loading.jumped)
        revival_jump_sequences(partition, loading.exported_ms);
    loading.jumped = true;
    save_progress(partition, &loading);
    bool more = true;
    while (more && !step_is_tired(partition->step))
        more = end_something(partition);
    step_answer_number(partition->step, !more);
    return RB_OK;
}
