/* A replica that is told to scrub stops applying at the entry named, until it has a checkpoint and a view of just that
 * entry. It then reads the view beside its work. Nothing goes into the log, so a group that sleeps is not woken.
 *
 *     order    replica | ticket: 8 | index | urgent: 1          repeated until the digest has come
 *     digest   replica | ticket: 8 | outcome: 1 | hash: 8 */
#include "replication/replica.h"
#include "storage/state/digest.h"

enum {
    BACKGROUND_BYTES_PER_MS = 8 * 1024,
    /* Of the order, after which a replica that has not reached the entry gives up. */
    REPEATS_MAX = 30,
};

struct scrub {
    struct group *group; /* NULL once stopped while a step is being read */
    uint32_t leader;
    uint64_t ticket, index;
    bool urgent, started;
    unsigned repeats;
    struct timer pause;

    /* The job's, while `reading`. */
    struct storage_job job;
    bool reading;
    size_t step_bytes;
    struct digester digester;
    struct error error;
};

static void answer(struct group *group, uint32_t node, uint64_t ticket, enum digest_outcome outcome)
{
    struct buffer *parcel = repair_note_begin(group->host, group->id, node, REPAIR_DIGEST);
    buffer_put_varint(parcel, group->consensus.replica);
    buffer_put_u64(parcel, ticket);
    buffer_put_u8(parcel, (uint8_t)outcome);
    buffer_put_u64(parcel, group->repair.digest);
    parcel_end(&group->host->peers, node);
}

static void scrub_free(struct scrub *scrub)
{
    const struct exporter *source = &scrub->digester.source;
    if (scrub->started)
        source->storage->close_view(source->storage, source->view);
    digester_free(&scrub->digester);
    free(scrub);
}

void scrub_stop(struct group *group)
{
    struct scrub *scrub = group->repair.scrub;
    if (scrub == NULL)
        return;
    group->repair.scrub = NULL;
    scrub->group = NULL;
    timer_stop(&scrub->pause);
    if (!scrub->started)
        task_queue(&group->apply);
    if (!scrub->reading)
        scrub_free(scrub);
}

static void finish(struct scrub *scrub)
{
    struct group *group = scrub->group;
    group->host->repairs.scrubbed_replicas++;
    group->repair.digest_ticket = scrub->ticket;
    group->repair.digest = scrub->digester.hash;
    if (!group->leading)
        scrubber_want(group, false);
    answer(group, scrub->leader, scrub->ticket, DIGEST_MADE);
    scrub_stop(group);
}

static void report_damaged_packs(struct scrub *scrub)
{
    for (struct reader reader = reader_of(buffer_bytes(&scrub->digester.damaged_packs)); reader_has_more(&reader);) {
        uint64_t pack = reader_u64(&reader);
        struct error cause;
        error_set(&cause, RB_CORRUPT, "the scrub found pack %" PRIu64 " damaged", pack);
        state_note_damage(&scrub->group->state, pack, &cause);
    }
}

/* Its view keeps all that the node deletes meanwhile on the disk, and in the background it may last hours. */
static bool must_make_way(const struct scrub *scrub)
{
    const struct peers *peers = &scrub->group->host->peers;
    return !scrub->urgent && peers_is_full(peers, peers->self);
}

static void on_step_read(struct storage_job *job)
{
    struct scrub *scrub = CONTAINER_OF(job, struct scrub, job);
    scrub->reading = false;
    if (scrub->group == NULL) {
        scrub_free(scrub);
        return;
    }
    if (scrub->error.code == RB_IO)
        fatal("cannot read from the data directory: %s", scrub->error.text);
    if (scrub->error.code != RB_OK) {
        struct error cause = scrub->error;
        succession_condemn(scrub->group, &cause);
        return;
    }
    scrub->group->host->repairs.scrubbed_bytes += scrub->digester.bytes;
    report_damaged_packs(scrub);
    if (scrub->digester.source.finished)
        finish(scrub);
    else if (must_make_way(scrub))
        scrub_stop(scrub->group);
    else
        timer_start(&scrub->pause, scrub->urgent ? 0 : scrub->digester.bytes / BACKGROUND_BYTES_PER_MS);
}

static void read_step(struct storage_job *job)
{
    struct scrub *scrub = CONTAINER_OF(job, struct scrub, job);
    digester_step(&scrub->digester, scrub->step_bytes, &scrub->error);
}

static void start_step(struct timer *timer)
{
    struct scrub *scrub = CONTAINER_OF(timer, struct scrub, pause);
    struct storage *storage = scrub->group->host->storage;
    scrub->reading = true;
    scrub->job = (struct storage_job){.work = read_step, .done = on_step_read};
    storage->run(storage, &scrub->job);
}

bool scrub_holds_applying(struct group *group)
{
    struct scrub *scrub = group->repair.scrub;
    if (scrub == NULL || scrub->started || group->consensus.applied.index != scrub->index)
        return false;
    if (group->checkpoint.index != scrub->index || apply_is_saving(group)) {
        group->checkpoint_wanted |= group->checkpoint.index != scrub->index;
        return true;
    }
    struct storage *storage = group->host->storage;
    digester_init(&scrub->digester, storage, storage->open_view(storage), group->store);
    scrub->started = true;
    start_step(&scrub->pause);
    return false;
}

static bool can_stop_at(const struct group *group, uint64_t index)
{
    uint64_t applied = group->consensus.applied.index;
    return group_is_sound(group) && !group->consensus.installing && applied > 0 &&
           index >= applied + (group->apply_offset != 0);
}

static enum digest_outcome take_order(struct group *group, const struct scrub *order)
{
    struct scrub *scrub = group->repair.scrub;
    if (order->ticket == group->repair.digest_ticket)
        return DIGEST_MADE;
    if (scrub != NULL && scrub->ticket == order->ticket) {
        scrub->urgent = order->urgent;
        if (scrub->started || ++scrub->repeats < REPEATS_MAX)
            return DIGEST_UNDER_WAY;
        scrub_stop(group);
        return DIGEST_MISSED;
    }
    if (!can_stop_at(group, order->index) || must_make_way(order))
        return DIGEST_MISSED;
    scrub_stop(group);
    scrub = group->repair.scrub = NEW(struct scrub);
    *scrub = *order;
    timer_init(&scrub->pause, group->host->scheduler, start_step);
    task_queue(&group->apply);
    return DIGEST_UNDER_WAY;
}

void scrub_receive_order(struct group *group, uint32_t node, struct reader reader)
{
    struct scrub order = {.group = group, .leader = node, .step_bytes = group->host->snapshot_chunk_bytes};
    uint64_t replica = reader_varint(&reader);
    order.ticket = reader_u64(&reader);
    order.index = reader_varint(&reader);
    order.urgent = reader_u8(&reader) != 0;
    if (reader_finished(&reader) && replica == group->consensus.replica)
        answer(group, node, order.ticket, take_order(group, &order));
}
