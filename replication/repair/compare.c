/* Each shard goes round the groups that it leads, and has those that are due scrubbed, one at a time. It compares the
 * replicas' digests, and tells one that differs from a majority of the voters that it is condemned.
 *
 *     wish      nothing: from a replica that wants a scrub
 *     verdict   replica | index */
#include "replication/replica.h"

enum { LOOK_MS = 1000, GROUPS_PER_LOOK = 256, REPEAT_MS = 1000, SILENT_REPEATS_MAX = 5 };

struct candidate {
    struct member member;
    enum digest_outcome outcome;
    unsigned silent_repeats;
    uint64_t hash;
};

struct comparison {
    struct group *group;
    uint64_t ticket, index;
    struct timer repeat;
    size_t count;
    struct candidate candidates[];
};

void scrubber_want(struct group *group, bool wanted)
{
    struct scrubber *scrubber = &group->host->scrubber;
    scrubber->wanted_count = scrubber->wanted_count - group->repair.scrub_wanted + wanted;
    group->repair.scrub_wanted = wanted;
}

void host_verify(struct host *host)
{
    for (struct group *group = NULL; (group = host_next_group(host, group)) != NULL;)
        scrubber_want(group, group_is_sound(group));
    timer_start(&host->scrubber.look, 0);
}

static void end_comparison(struct scrubber *scrubber)
{
    timer_stop(&scrubber->comparison->repeat);
    free(scrubber->comparison);
    scrubber->comparison = NULL;
    if (scrubber->wanted_count > 0)
        timer_start(&scrubber->look, 0);
}

void scrubber_forget(struct group *group)
{
    struct scrubber *scrubber = &group->host->scrubber;
    scrubber_want(group, false);
    if (scrubber->comparison != NULL && scrubber->comparison->group == group)
        end_comparison(scrubber);
    if (scrubber->next == group)
        scrubber->next = NULL;
}

/* NULL if there is none. */
static const struct candidate *find_majority(const struct comparison *comparison)
{
    const struct candidate *end = comparison->candidates + comparison->count;
    for (const struct candidate *one = comparison->candidates; one < end; one++) {
        size_t agreeing = 0;
        for (const struct candidate *other = comparison->candidates; other < end; other++)
            agreeing += other->outcome == DIGEST_MADE && other->member.voter && other->hash == one->hash;
        if (2 * agreeing > members_voter_count(&comparison->group->consensus.members))
            return one;
    }
    return NULL;
}

static void send_verdict(const struct comparison *comparison, const struct member *member)
{
    struct host *host = comparison->group->host;
    struct buffer *parcel = repair_note_begin(host, comparison->group->id, member->node, REPAIR_DIFFERS);
    buffer_put_varint(parcel, member->replica);
    buffer_put_varint(parcel, comparison->index);
    parcel_end(&host->peers, member->node);
}

void compare_receive_verdict(struct group *group, struct reader reader)
{
    uint64_t replica = reader_varint(&reader), index = reader_varint(&reader);
    struct error cause;
    error_set(&cause, RB_CORRUPT, "its state at entry %" PRIu64 " differs from the majority's", index);
    if (reader_finished(&reader) && replica == group->consensus.replica)
        succession_condemn(group, &cause);
}

static void conclude(struct comparison *comparison)
{
    struct group *group = comparison->group;
    struct host *host = group->host;
    const struct candidate *majority = find_majority(comparison), *reference = majority;
    bool differ = false;
    for (const struct candidate *one = comparison->candidates; one < comparison->candidates + comparison->count;
         one++) {
        if (one->outcome != DIGEST_MADE)
            continue;
        reference = reference != NULL ? reference : one;
        differ |= one->hash != reference->hash;
        if (majority != NULL && one->hash != majority->hash)
            send_verdict(comparison, &one->member);
    }
    host->repairs.mismatches += differ;
    group->repair.disputed = majority == NULL && (differ || group->repair.disputed);
    if (differ && majority == NULL)
        log_write(host->platform, LOG_ERROR, "the replicas of group %" PRIu32 " differ, and no majority agrees",
                  group->id);
    /* A verdict may be lost, and a replica that would settle a dispute may come back. */
    bool soon = differ || group->repair.disputed;
    group->repair.scrub_due_ms = scheduler_now_ms(host->scheduler) + host->scrubber.interval_ms / (soon ? 256 : 1);
    scrubber_want(group, false);
    end_comparison(&host->scrubber);
}

static void conclude_if_complete(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->count; i++)
        if (comparison->candidates[i].outcome == DIGEST_UNDER_WAY)
            return;
    conclude(comparison);
}

void compare_receive_digest(struct group *group, struct reader reader)
{
    struct comparison *comparison = group->host->scrubber.comparison;
    uint64_t replica = reader_varint(&reader), ticket = reader_u64(&reader);
    uint8_t outcome = reader_u8(&reader);
    uint64_t hash = reader_u64(&reader);
    if (!reader_finished(&reader) || outcome > DIGEST_MADE || comparison == NULL || comparison->ticket != ticket)
        return;
    for (struct candidate *one = comparison->candidates; one < comparison->candidates + comparison->count; one++)
        if (one->member.replica == replica && one->outcome == DIGEST_UNDER_WAY)
            *one = (struct candidate){.member = one->member, .outcome = outcome, .hash = hash};
    conclude_if_complete(comparison);
}

static void send_orders(struct timer *timer)
{
    struct comparison *comparison = CONTAINER_OF(timer, struct comparison, repeat);
    struct group *group = comparison->group;
    struct host *host = group->host;
    timer_start(timer, REPEAT_MS);
    for (struct candidate *one = comparison->candidates; one < comparison->candidates + comparison->count; one++) {
        if (one->outcome == DIGEST_UNDER_WAY && one->silent_repeats++ == SILENT_REPEATS_MAX)
            one->outcome = DIGEST_MISSED;
        if (one->outcome != DIGEST_UNDER_WAY)
            continue;
        struct buffer *parcel = repair_note_begin(host, group->id, one->member.node, REPAIR_SCRUB);
        buffer_put_varint(parcel, one->member.replica);
        buffer_put_u64(parcel, comparison->ticket);
        buffer_put_varint(parcel, comparison->index);
        buffer_put_u8(parcel, group->repair.scrub_wanted);
        parcel_end(&host->peers, one->member.node);
    }
    conclude_if_complete(comparison);
}

/* No follower can have applied more than the leader's last entry by the time the order reaches it. */
static void start_comparison(struct group *group)
{
    struct host *host = group->host;
    const struct members *members = &group->consensus.members;
    struct comparison *comparison = memory_zeroed(1, sizeof *comparison + members->count * sizeof(struct candidate));
    host->scrubber.comparison = comparison;
    comparison->group = group;
    comparison->ticket = platform_random_u64(host->platform) | 1;
    comparison->index = group->consensus.log.last;
    for (const struct member *member = members->list; member < members->list + members->count; member++)
        if (member->replica == group->consensus.replica || group_member_is_current(group, member))
            comparison->candidates[comparison->count++].member = *member;
    timer_init(&comparison->repeat, host->scheduler, send_orders);
    send_orders(&comparison->repeat);
}

void compare_receive_wish(struct group *group, uint32_t node)
{
    const struct member *member = members_on_node(&group->consensus.members, node);
    if (group->leading && member != NULL && group_member_is_current(group, member))
        scrubber_want(group, true);
}

/* Each group's first turn is drawn, so that the work is spread and frequent restarts starve none. */
static bool is_due(struct group *group, uint64_t now_ms)
{
    struct host *host = group->host;
    if (group->repair.scrub_due_ms == 0)
        group->repair.scrub_due_ms = now_ms + 1 + platform_random_u64(host->platform) % host->scrubber.interval_ms;
    return now_ms >= group->repair.scrub_due_ms;
}

static void wish_for_scrub(struct group *group)
{
    uint32_t leader = group_leader_node(group);
    if (leader == 0 || group->repair.scrub != NULL)
        return;
    repair_note_begin(group->host, group->id, leader, REPAIR_SCRUB_WANTED);
    parcel_end(&group->host->peers, leader);
}

static void look_for_work(struct timer *timer)
{
    struct host *host = CONTAINER_OF(timer, struct host, scrubber.look);
    struct scrubber *scrubber = &host->scrubber;
    uint64_t now_ms = scheduler_now_ms(host->scheduler);
    size_t count = HASH_COUNT(host->groups);
    timer_start(timer, LOOK_MS);
    for (count = scrubber->wanted_count > 0 ? count : MIN(count, (size_t)GROUPS_PER_LOOK);
         count > 0 && scrubber->comparison == NULL; count--) {
        struct group *group = scrubber->next != NULL ? scrubber->next : host->groups;
        scrubber->next = host_next_group(host, group);
        if (group->leading && (group->repair.scrub_wanted || is_due(group, now_ms)))
            start_comparison(group);
        else if (group->repair.scrub_wanted)
            wish_for_scrub(group);
    }
}

void scrubber_init(struct host *host, uint64_t interval_ms)
{
    host->scrubber.interval_ms = interval_ms;
    timer_init(&host->scrubber.look, host->scheduler, look_for_work);
    if (interval_ms != 0)
        timer_start(&host->scrubber.look, LOOK_MS);
}

void scrubber_stop(struct host *host)
{
    timer_stop(&host->scrubber.look);
}
