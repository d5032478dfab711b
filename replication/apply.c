/* The log is what makes a command durable. The state is saved only now and then, as a checkpoint, and after a crash
 * the entries since are applied again. */
#include "replication/replica.h"
#include "storage/state/bodies.h"

enum {
    /* About a hundred messages. Then their results leave, and other groups and the sockets get a turn. */
    SLICE_CHANGES = 2048,
    COMMAND_CHANGES = 8, /* what a command costs beside its changes */
    CHECKPOINT_MS = 1000,
    CHECKPOINT_LOG_BYTES = 16 * 1024 * 1024,
    /* Long enough for a receiver that keeps up to have emptied the packs by itself. */
    REPACK_MS = 20000,
    TRIM_ENTRIES_MAX = 16384,
    UNAPPLIED_BYTES_MAX = 16 * 1024 * 1024,
};

static uint64_t applicable(const struct consensus *consensus)
{
    return MIN(consensus->commit, consensus->persisted);
}

/* A leader's clients are waiting. A follower first writes and acknowledges what has come. */
static void queue_apply(struct group *group)
{
    bool is_awaited = group->resident || consensus_is_leader(&group->consensus);
    task_queue_at(&group->apply, is_awaited ? STAGE_WORK : STAGE_SPARE);
}

bool apply_is_saving(const struct group *group)
{
    return group->checkpoint_write.waiting || group->checkpoint_write.writing;
}

static uint64_t trim_target(struct group *group)
{
    const struct peers *peers = &group->host->peers;
    const struct log *log = &group->consensus.log;
    uint64_t limit = MIN(group->consensus.applied.index, log->base + TRIM_ENTRIES_MAX);
    uint64_t retained_bytes = peers_is_full(peers, peers->self) ? 0 : group->host->log_retained_bytes;
    uint64_t needed_after = feeds_need_after(group);
    /* What is written during a snapshot must still be there after it, or the follower would need the next at once. */
    uint64_t snapshot_bytes = peers_is_full(peers, peers->self) ? 0 : feeds_snapshot_bytes(group);
    uint64_t catch_up_bytes = group->host->catch_up_log_bytes + snapshot_bytes;
    uint64_t base = MAX(log->base, MIN(MAX(group->everyone_has, group->repair.trim_through), limit));
    while (base < limit &&
           log_weight(log, base, log->last) > retained_bytes + (base < needed_after ? 0 : catch_up_bytes))
        base++;
    return base;
}

struct trim {
    uint64_t after, through;
    struct buffer unused_packs;
};

static void find_unused_packs(struct state *state, void *context)
{
    struct trim *trim = context;
    for (; trim->after < trim->through; trim->after++)
        if (!pack_holds_bodies(state, trim->after + 1))
            buffer_put_u64(&trim->unused_packs, trim->after + 1);
}

/* The records, how far they have been applied, and the deletes that this allows are one atomic write. It needs no
 * sync: a crash only goes back to the checkpoint before. */
static void take_checkpoint(struct group *group)
{
    struct log *log = &group->consensus.log;
    struct trim trim = {.after = log->base, .through = trim_target(group)};
    group->checkpoint_wanted = !state_query(&group->state, find_unused_packs, &trim);
    if (group->checkpoint_wanted) {
        buffer_free(&trim.unused_packs);
        return; /* Memory shrinks only after a checkpoint, so the next attempt gets further. */
    }

    struct storage_batch *batch = writer_batch(&group->host->writer);
    state_flush(&group->state, log->base, batch);
    for (struct reader reader = reader_of(buffer_bytes(&trim.unused_packs)); reader_has_more(&reader);)
        state_delete_pack(&group->state, reader_u64(&reader), batch);
    buffer_free(&trim.unused_packs);
    for (uint64_t index = log->base + 1; index <= trim.after; index++)
        persist_delete_entry(group, index, batch);
    group->checkpoint_wanted = trim.after - log->base == TRIM_ENTRIES_MAX; /* There may be more. */
    log_drop_through(log, trim.after);
    persist_checkpoint(group, batch);
    consensus_compact(group_enter(group));

    timer_stop(&group->checkpoint_timer);
    writer_request(&group->host->writer, &group->checkpoint_write);
}

static void checkpoint_if_due(struct group *group)
{
    const struct consensus *consensus = &group->consensus;
    if (group->apply_offset != 0 || apply_is_saving(group) || state_is_loading(&group->state))
        return;
    if (group->shrink_wanted)
        state_shrink(&group->state, group->asleep);
    group->shrink_wanted = false;
    uint64_t unsaved_bytes = log_weight(&consensus->log, group->checkpoint.index, consensus->applied.index);
    bool due = group->checkpoint_wanted || unsaved_bytes >= (group->resident ? 1 : CHECKPOINT_LOG_BYTES) ||
               (unsaved_bytes > 0 && state_wants_flush(&group->state));
    if (due)
        take_checkpoint(group);
}

static void on_checkpoint_written(struct write_request *request)
{
    struct group *group = CONTAINER_OF(request, struct group, checkpoint_write);
    state_flushed(&group->state);
    group->shrink_wanted = true;
    queue_apply(group);
}

static void on_checkpoint_timer(struct timer *timer)
{
    struct group *group = CONTAINER_OF(timer, struct group, checkpoint_timer);
    const struct consensus *consensus = &group->consensus;
    if (consensus->applied.index > group->checkpoint.index || trim_target(group) > consensus->log.base) {
        group->checkpoint_wanted = true;
        queue_apply(group);
    }
}

void group_save_soon(struct group *group)
{
    on_checkpoint_timer(&group->checkpoint_timer);
}

uint64_t group_saved_store(const struct group *group)
{
    return group->consensus.installing ? 0 : group->store;
}

static void on_repack_timer(struct timer *timer)
{
    struct group *group = CONTAINER_OF(timer, struct group, repack_timer);
    group->repacker = (struct repacker){0};
    group->repacking = true;
    group->state.released_bytes = 0;
    queue_apply(group);
}

/* A step for each turn, between entries. What it has moved becomes durable with the next checkpoint. */
static void repack(struct group *group)
{
    if (!group->repacking) {
        if (group->state.released_bytes > 0 && !timer_is_running(&group->repack_timer))
            timer_start(&group->repack_timer, REPACK_MS);
        return;
    }
    if (group->apply_offset != 0 || group->checkpoint_wanted)
        return;
    enum repack_outcome outcome = repack_step(&group->state, &group->repacker, group->consensus.log.base);
    group->repacking = outcome != REPACK_FINISHED;
    group->checkpoint_wanted =
        outcome == REPACK_FULL || (outcome == REPACK_FINISHED && group->state.repack_number != 0);
    if (outcome != REPACK_WAITING)
        timer_start(&group->apply_later, 0);
}

static void on_payload_loaded(struct pack_request *request, uint64_t index, struct blob *payload)
{
    struct group *group = CONTAINER_OF(request, struct group, pack_request);
    if (payload != NULL && index == group->consensus.applied.index + 1) {
        struct log_entry *entry = log_entry(&group->consensus.log, index);
        if (entry->payload == NULL)
            entry->payload = blob_retain(payload);
    }
    queue_apply(group);
}

static void on_payload_damaged(struct pack_request *request, uint64_t index, const struct error *cause)
{
    (void)index;
    succession_condemn(CONTAINER_OF(request, struct group, pack_request), cause);
}

static bool fetch_payload(struct group *group, uint64_t index, struct log_entry *entry)
{
    struct packs *packs = &group->host->states.packs;
    if (entry->payload != NULL || entry->size == 0)
        return true;
    struct blob *cached = packs_find(packs, group->store, index);
    if (cached != NULL)
        entry->payload = blob_retain(cached);
    else if (group->pack_request.load == NULL)
        packs_load(packs, &group->pack_request, group->store, index, applicable(&group->consensus));
    return cached != NULL;
}

struct command {
    struct group_handler *handler;
    struct entry_stamp stamp;
    struct bytes bytes;
};

static void run_command(struct state *state, void *context)
{
    struct command *command = context;
    command->handler->apply(command->handler, state, &command->stamp, command->bytes);
}

/* False if it stopped short, for the disk or because the slice is used up. */
static bool apply_commands(struct group *group, struct bytes payload, size_t *slice)
{
    struct reader reader = reader_of(payload);
    if (reader_u8(&reader) != ENTRY_VERSION)
        fatal("group %" PRIu32 " has an entry from a newer release", group->id);
    struct command command = {.handler = group->handler, .stamp.time_ms = reader_u64(&reader)};
    bytes_copy(command.stamp.seed, reader_take(&reader, sizeof command.stamp.seed));
    group_pass_time(group, command.stamp.time_ms);
    group->state.entry = payload;
    group->apply_offset = MAX(group->apply_offset, (size_t)ENTRY_HEADER_BYTES);
    while (group->apply_offset < payload.size) {
        reader = reader_of(bytes_after(payload, group->apply_offset));
        command.bytes = reader_take(&reader, reader_u32(&reader));
        CHECK(!reader.failed);
        if (*slice == 0 || !state_run(&group->state, run_command, &command))
            return false;
        group->apply_offset = payload.size - reader.rest.size;
        *slice -= MIN(*slice, group->state.changes + COMMAND_CHANGES);
        share_note_changes(group, group->state.changes + COMMAND_CHANGES);
    }
    group->apply_offset = 0;
    group->state.entry = (struct bytes){0};
    return true;
}

static bool apply_next_entry(struct group *group, size_t *slice)
{
    struct consensus *consensus = &group->consensus;
    uint64_t index = consensus->applied.index + 1;
    struct log_entry *entry = log_entry(&consensus->log, index);
    if (!fetch_payload(group, index, entry))
        return false;
    group->state.entry_index = index;
    if (entry->type == ENTRY_COMMANDS && !apply_commands(group, log_entry_payload(entry), slice))
        return false;
    consensus_applied(group_enter(group));
    group->host->counts.entries_applied++;
    entry = log_entry(&consensus->log, index);
    if (entry->payload != NULL)
        packs_insert(&group->host->states.packs, group->store, index, entry->payload);
    blob_release(entry->payload);
    entry->payload = NULL;
    return true;
}

/* A replica that takes entries faster than it applies them reads them back when their turn comes. */
static void shed_payloads(struct group *group)
{
    struct consensus *consensus = &group->consensus;
    uint64_t noted = MAX(group->known_commit, consensus->applied.index);
    if (noted < applicable(consensus) &&
        log_weight(&consensus->log, noted, applicable(consensus)) > UNAPPLIED_BYTES_MAX) {
        group->known_commit = applicable(consensus);
        group->record_dirty = true;
        persist_changes(group);
    }
    for (uint64_t index = applicable(consensus);
         log_weight(&consensus->log, consensus->applied.index + 1, index) > UNAPPLIED_BYTES_MAX; index--) {
        struct log_entry *entry = log_entry(&consensus->log, index);
        if (entry->type != ENTRY_COMMANDS)
            continue;
        if (entry->payload == NULL)
            return;
        blob_release(entry->payload);
        entry->payload = NULL;
    }
}

static void apply_entries(struct task *task)
{
    struct group *group = CONTAINER_OF(task, struct group, apply);
    struct consensus *consensus = &group->consensus;
    if (consensus->installing || group->slice_is_spent)
        return;
    if (!group_is_sound(group)) {
        shed_payloads(group);
        return;
    }
    uint64_t began_ns = 0;
    if (!share_begin_applying(group, &began_ns))
        return;
    size_t slice = SLICE_CHANGES;
    while (!scrub_holds_applying(group) && consensus->applied.index < applicable(consensus) &&
           apply_next_entry(group, &slice))
        if (!group->resident)
            checkpoint_if_due(group);
    checkpoint_if_due(group);
    repack(group);
    mend_review(group);
    group->slice_is_spent = slice == 0;
    if (group->slice_is_spent)
        timer_start(&group->apply_later, 0);
    shed_payloads(group);
    if (consensus->applied.index > consensus->log.base && !timer_is_running(&group->checkpoint_timer))
        timer_start(&group->checkpoint_timer, CHECKPOINT_MS);

    if (!group->leading && consensus_is_leader(consensus) && consensus->applied.term == consensus->term) {
        group->leading = true;
        group->handler->leading_changed(group->handler, true);
    }
    group->handler->progressed(group->handler);
    share_end_applying(group, began_ns);
}

static void on_apply_later(struct timer *timer)
{
    struct group *group = CONTAINER_OF(timer, struct group, apply_later);
    group->slice_is_spent = false;
    queue_apply(group);
}

static void on_state_resumed(struct state *state)
{
    queue_apply(CONTAINER_OF(state, struct group, state));
}

static void on_state_damaged(struct state *state, uint64_t pack, const struct error *cause)
{
    mend_note_damage(CONTAINER_OF(state, struct group, state), pack, cause);
}

void apply_review(struct group *group)
{
    const struct consensus *consensus = &group->consensus;
    if (consensus->applied.index < applicable(consensus) || group->checkpoint_wanted)
        queue_apply(group);
    if (MIN(group->everyone_has, consensus->applied.index) > consensus->log.base &&
        !timer_is_running(&group->checkpoint_timer))
        timer_start(&group->checkpoint_timer, CHECKPOINT_MS);
}

void apply_init(struct group *group)
{
    struct scheduler *scheduler = group->host->scheduler;
    task_init(&group->apply, scheduler, STAGE_WORK, apply_entries);
    timer_init(&group->apply_later, scheduler, on_apply_later);
    timer_init(&group->repack_timer, scheduler, on_repack_timer);
    timer_init(&group->checkpoint_timer, scheduler, on_checkpoint_timer);
    group->checkpoint_write = (struct write_request){.done = on_checkpoint_written};
    group->pack_request = (struct pack_request){.loaded = on_payload_loaded, .damaged = on_payload_damaged};
    state_init(&group->state, &group->host->states, 0, true, on_state_resumed);
}

void apply_free(struct group *group)
{
    mend_stop(group);
    scrub_stop(group);
    task_cancel(&group->apply);
    share_forget(group);
    timer_stop(&group->apply_later);
    timer_stop(&group->repack_timer);
    group->slice_is_spent = group->repacking = false;
    timer_stop(&group->checkpoint_timer);
    writer_cancel(&group->host->writer, &group->checkpoint_write);
    packs_cancel(&group->pack_request);
    state_free(&group->state);
}

enum status apply_open_state(struct group *group, bool empty, struct error *error)
{
    apply_free(group);
    state_init(&group->state, &group->host->states, group->store, empty, on_state_resumed);
    group->state.damaged = on_state_damaged;
    group->state.entry_index = group->consensus.applied.index;
    group->apply_offset = 0;
    if (!empty && !group->resident)
        timer_start(&group->repack_timer, REPACK_MS); /* A restart may have cut a round short. */
    group->state.resident = group->resident;
    return group->resident && !empty ? state_make_resident(&group->state, error) : RB_OK;
}
