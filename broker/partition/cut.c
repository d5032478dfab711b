/*     KIND_CUT | backup: 8   ->   stage | until */
#include "broker/partition/cut.h"

enum { LEASE_MS_MAX = 15 * 60 * 1000 };

struct cut {
    uint64_t backup;
    uint64_t stage; /* 0 while the inbox is open */
    uint64_t until_ms;
};

static struct key alarm_subject(const struct cut *cut)
{
    return key_add_u64(key_of(ALARM_CUT), cut->backup);
}

static struct cut load(struct partition *partition, uint64_t backup)
{
    struct reader reader = {0};
    state_get(partition->state, cut_key(backup), &reader.rest);
    struct cut cut = {.backup = backup, .stage = reader_varint(&reader)};
    cut.until_ms = reader_varint(&reader);
    return cut;
}

static void save(struct partition *partition, const struct cut *cut, enum cut_stage stage, uint64_t lease_ms)
{
    uint64_t until_ms = partition_now_ms(partition) + MIN(lease_ms, (uint64_t)LEASE_MS_MAX);
    alarm_clear(partition->step, cut->until_ms, alarm_subject(cut));
    alarm_set(partition->step, until_ms, alarm_subject(cut));
    struct buffer *value = state_scratch(partition->state);
    buffer_put_varint(value, stage);
    buffer_put_varint(value, until_ms);
    state_put(partition->state, cut_key(cut->backup), buffer_bytes(value));
}

enum status cut_close_inbox(struct partition *partition, struct reader *reader, struct error *error)
{
    struct cut cut = load(partition, reader_u64(reader));
    uint64_t lease_ms = reader_varint(reader);
    if (!reader_finished(reader))
        return malformed(error);
    if (cut.stage == 0)
        save(partition, &cut, CUT_CLOSED, lease_ms);
    return RB_OK;
}

enum status cut_mark(struct partition *partition, struct reader *reader, struct error *error)
{
    struct cut cut = load(partition, reader_u64(reader));
    uint64_t lease_ms = reader_varint(reader);
    if (!reader_finished(reader))
        return malformed(error);
    if (cut.stage == 0)
        return error_set(error, RB_CONFLICT, "the lease ran out before every partition had made its cut");
    save(partition, &cut, CUT_MARKED, lease_ms);
    step_answer_number(partition->step, 0); /* so that the gateway learns of a node that has applied it */
    return RB_OK;
}

enum status cut_open_inbox(struct partition *partition, struct reader *reader, struct error *error)
{
    struct cut cut = load(partition, reader_u64(reader));
    if (!reader_finished(reader))
        return malformed(error);
    alarm_clear(partition->step, cut.until_ms, alarm_subject(&cut));
    cut_lapse(partition, cut.backup);
    return RB_OK;
}

void cut_lapse(struct partition *partition, uint64_t backup)
{
    state_delete(partition->state, cut_key(backup));
}

bool cut_has_closed_inbox(struct partition *partition)
{
    struct key key;
    return first_under(partition, key_of(KIND_CUT), &key, NULL);
}
