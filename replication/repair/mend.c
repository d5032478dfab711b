/* One pack at a time: list its pieces, ask each member in turn for those that are missing, and write the patch. This
 * replica is asked too, since a pack can be sound in part.
 *
 *     wanted   ticket: 8 | what `patch_write_wanted` wrote
 *     bodies   ticket: 8 | moved on to | what `patch_find` found
 *
 * "Moved on to" is the answering replica's checkpoint if that has no record of a piece, and otherwise 0. */
#include "replication/replica.h"
#include "storage/state/patch.h"

enum { ANSWER_MS = 2000, AGAIN_MS = 1000, ROUNDS_BEFORE_STUCK = 3 };

enum mending_phase { MENDING_LISTS, MENDING_ASKS, MENDING_PATCHES, MENDING_WRITES, MENDING_RESTS };

struct mending {
    struct group *group;
    enum mending_phase phase;
    struct patch patch;
    uint64_t ticket;
    size_t asked; /* members */
    struct timer timer;
    struct write_request write;

    unsigned vain_rounds; /* since the last success */
    uint64_t others_moved_on_to;
    uint64_t outrun_at; /* where applying stood when the last round found that the others were past it */
};

struct search {
    struct storage_job job;
    struct host *host;
    uint32_t group, asker;
    uint64_t ticket, checkpoint;
    struct exporter source;
    struct buffer wanted, found;
    bool lacks_one;
};

void mend_note_damage(struct group *group, uint64_t pack, const struct error *cause)
{
    if (pack == 0 || group->consensus.members.count == 1) {
        succession_condemn(group, cause);
        return;
    }
    group->host->repairs.damaged_packs++;
    if (group->state.damaged_packs.size == sizeof pack)
        log_write(group->host->platform, LOG_WARNING, "group %" PRIu32 " fetches damaged bodies from its peers: %s",
                  group->id, cause->text);
    if (group->repair.scrub == NULL)
        scrubber_want(group, true); /* Damage seldom comes alone. */
    task_queue(&group->apply);
}

void mend_give_up_entry(struct group *group, uint64_t index)
{
    if (index <= MAX(group->consensus.log.base, group->repair.trim_through) || index > group->consensus.log.last)
        return;
    group->repair.trim_through = index;
    group->checkpoint_wanted = true;
    task_queue(&group->apply);
}

bool mend_is_stuck(const struct group *group)
{
    return group->repair.mending != NULL && group->repair.mending->vain_rounds >= ROUNDS_BEFORE_STUCK;
}

void mend_stop(struct group *group)
{
    struct mending *mending = group->repair.mending;
    if (mending == NULL)
        return;
    timer_stop(&mending->timer);
    writer_cancel(&group->host->writer, &mending->write);
    patch_free(&mending->patch);
    free(mending);
    group->repair.mending = NULL;
}

static void start_round(struct mending *mending)
{
    patch_free(&mending->patch);
    mending->patch = (struct patch){0};
    mending->phase = MENDING_LISTS;
    mending->asked = mending->others_moved_on_to = 0;
    task_queue(&mending->group->apply);
}

/* A command may need a body that the others, having applied it, have deleted. Only a snapshot gets past that. */
static bool is_outrun(struct mending *mending)
{
    const struct group *group = mending->group;
    uint64_t applied = group->consensus.applied.index, before = mending->outrun_at;
    mending->outrun_at = group->state.change_pending && mending->others_moved_on_to > applied ? applied : 0;
    return mending->outrun_at != 0 && mending->outrun_at == before;
}

static void end_vain_round(struct mending *mending)
{
    struct group *group = mending->group;
    if (is_outrun(mending)) {
        struct error cause;
        error_set(&cause, RB_CORRUPT, "it needs a damaged body that the other replicas are done with");
        succession_condemn(group, &cause);
        return;
    }
    if (++mending->vain_rounds == ROUNDS_BEFORE_STUCK)
        log_write(group->host->platform, LOG_ERROR,
                  "group %" PRIu32 " waits for %zu damaged bodies, of which no replica in reach has a sound copy",
                  group->id, mending->patch.missing);
    state_put_off_damage(&group->state, mending->patch.pack);
    mending->phase = MENDING_RESTS;
    timer_start(&mending->timer, AGAIN_MS);
}

static void ask_next(struct mending *mending)
{
    struct group *group = mending->group;
    struct host *host = group->host;
    const struct members *members = &group->consensus.members;
    timer_stop(&mending->timer);
    if (mending->patch.missing == 0) {
        mending->phase = MENDING_PATCHES;
        task_queue(&group->apply);
        return;
    }
    while (mending->asked < members->count && !peers_is_alive(&host->peers, members->list[mending->asked].node))
        mending->asked++;
    if (mending->asked >= members->count) {
        end_vain_round(mending);
        return;
    }
    uint32_t node = members->list[mending->asked++].node;
    mending->phase = MENDING_ASKS;
    mending->ticket = platform_random_u64(host->platform);
    struct buffer *parcel = repair_note_begin(host, group->id, node, REPAIR_BODIES_WANTED);
    buffer_put_u64(parcel, mending->ticket);
    patch_write_wanted(&mending->patch, parcel);
    parcel_end(&host->peers, node);
    timer_start(&mending->timer, (uint64_t)ANSWER_MS << MIN(mending->vain_rounds, 4U));
}

void mend_receive_bodies(struct group *group, struct reader reader)
{
    struct mending *mending = group->repair.mending;
    if (mending == NULL || mending->phase != MENDING_ASKS || reader_u64(&reader) != mending->ticket)
        return;
    uint64_t moved_on_to = reader_varint(&reader);
    mending->others_moved_on_to = MAX(mending->others_moved_on_to, moved_on_to);
    patch_take_found(&mending->patch, reader);
    ask_next(mending);
}

static void on_timer(struct timer *timer)
{
    struct mending *mending = CONTAINER_OF(timer, struct mending, timer);
    if (mending->phase == MENDING_ASKS)
        ask_next(mending);
    else if (mending->phase == MENDING_RESTS)
        start_round(mending);
    else
        task_queue(&mending->group->apply);
}

static void on_patch_written(struct write_request *request)
{
    struct mending *mending = CONTAINER_OF(request, struct mending, write);
    struct group *group = mending->group;
    uint64_t pack = mending->patch.pack;
    mend_stop(group);
    group->host->repairs.mended_packs++;
    state_mended(&group->state, pack);
    if (state_next_damage(&group->state) == 0)
        log_write(group->host->platform, LOG_INFO, "group %" PRIu32 " has mended its damaged bodies", group->id);
}

static void list_pieces(struct mending *mending)
{
    enum patch_listing listing = patch_list(&mending->patch, &mending->group->state);
    if (listing == PATCH_LISTED)
        ask_next(mending);
    else if (listing == PATCH_LISTING)
        timer_start(&mending->timer, 0);
}

void mend_review(struct group *group)
{
    struct mending *mending = group->repair.mending;
    struct writer *writer = &group->host->writer;
    if (state_next_damage(&group->state) == 0)
        return;
    if (mending == NULL) {
        mending = group->repair.mending = NEW(struct mending);
        *mending = (struct mending){.group = group, .write.done = on_patch_written};
        timer_init(&mending->timer, group->host->scheduler, on_timer);
    }
    if (mending->phase == MENDING_LISTS) {
        if (mending->patch.pack == 0)
            mending->patch.pack = state_next_damage(&group->state);
        list_pieces(mending);
    } else if (mending->phase == MENDING_PATCHES && patch_write(&mending->patch, &group->state, writer_batch(writer))) {
        mending->phase = MENDING_WRITES;
        writer_batch(writer)->sync = true; /* or a crash would bring back damage that nobody knows of */
        mend_give_up_entry(group, mending->patch.pack);
        writer_request(writer, &mending->write);
    }
}

static void search_storage(struct storage_job *job)
{
    struct search *search = CONTAINER_OF(job, struct search, job);
    search->lacks_one = patch_find(&search->source, reader_of(buffer_bytes(&search->wanted)), &search->found);
}

static void on_searched(struct storage_job *job)
{
    struct search *search = CONTAINER_OF(job, struct search, job);
    struct host *host = search->host;
    if (!host->writer.stopped) {
        struct buffer *parcel = repair_note_begin(host, search->group, search->asker, REPAIR_BODIES);
        buffer_put_u64(parcel, search->ticket);
        buffer_put_varint(parcel, search->lacks_one ? search->checkpoint : 0);
        buffer_put(parcel, buffer_bytes(&search->found));
        parcel_end(&host->peers, search->asker);
    }
    host->storage->close_view(host->storage, search->source.view);
    exporter_free(&search->source);
    buffer_free(&search->wanted);
    buffer_free(&search->found);
    free(search);
}

/* It reads the storage and not the state, so a replica that is itself waiting for a body, or condemned, still helps. */
void mend_receive_wanted(struct group *group, uint32_t node, struct reader reader)
{
    struct storage *storage = group->host->storage;
    struct search *search = NEW(struct search);
    *search = (struct search){.job = {.work = search_storage, .done = on_searched},
                              .host = group->host,
                              .group = group->id,
                              .asker = node,
                              .ticket = reader_u64(&reader),
                              .checkpoint = group_is_sound(group) ? group->checkpoint.index : 0};
    buffer_put(&search->wanted, reader.rest);
    exporter_init(&search->source, storage, storage->open_view(storage), group->store);
    storage->run(storage, &search->job);
}
