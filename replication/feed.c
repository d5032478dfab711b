/* A leader sends each follower its entries as they come, within a window of bytes. A heartbeat names the last entry
 * that was sent, so a loss shows as a refusal; the feed then probes back to where the logs agree, or sends a snapshot.
 */
#include "replication/replica.h"
#include "storage/state/patch.h"

enum { WINDOW_BYTES = 8 * 1024 * 1024, NOTE_BYTES_FULL = 512 * 1024 };

static bool is_reachable(const struct feed *feed)
{
    const struct peer *peer = &feed->group->host->peers.nodes[feed->member.node];
    return peer->alive && peer->incarnation == feed->member.incarnation;
}

/* Filling a new replica would use up the disk's reserve, and stop the node. A voter may need a snapshot to get rid of
 * what it holds, and without the catalog a node can do nothing. */
static bool must_wait_for_room(const struct feed *feed)
{
    const struct group *group = feed->group;
    if (group->resident || !peers_is_full(&group->host->peers, feed->member.node))
        return false;
    const struct member *member = members_find(&group->consensus.members, feed->member.replica);
    return member != NULL && !member->voter;
}

static void send_append(struct feed *feed, uint64_t after, const struct wire_entry *entries, size_t count, bool sleep)
{
    struct group *group = feed->group;
    const struct consensus *consensus = &group->consensus;
    group_send(group, feed->member.node,
               &(struct raft_note){.kind = APPEND,
                                   .from = consensus->replica,
                                   .to = feed->member.replica,
                                   .term = consensus->term,
                                   .index = after,
                                   .index_term = log_term(&consensus->log, after),
                                   .commit = consensus->commit,
                                   .everyone_has = group->everyone_has,
                                   .sleep = sleep,
                                   .entries = entries,
                                   .entry_count = count});
    feed->sent_ms = consensus->now_ms;
    feed->sent_commit = consensus->commit;
}

void feed_heartbeat(struct feed *feed, bool sleep)
{
    send_append(feed, MAX(feed->next - 1, feed->group->consensus.log.base), NULL, 0, sleep);
}

static void forget_loaded(struct feed *feed)
{
    blob_release(feed->loaded);
    feed->loaded = NULL;
}

static void on_payload_loaded(struct pack_request *request, uint64_t index, struct blob *payload)
{
    struct feed *feed = CONTAINER_OF(request, struct feed, pack_request);
    forget_loaded(feed);
    feed->loaded = payload != NULL ? blob_retain(payload) : NULL;
    feed->loaded_index = index;
    group_enter(feed->group);
    feed_pump(feed);
}

static void on_payload_damaged(struct pack_request *request, uint64_t index, const struct error *cause)
{
    struct group *group = CONTAINER_OF(request, struct feed, pack_request)->group;
    mend_give_up_entry(group, index);
    if (index <= group->consensus.applied.index && group_is_sound(group))
        state_note_damage(&group->state, index, cause);
}

static const struct blob *find_payload(struct feed *feed, uint64_t index, const struct log_entry *entry)
{
    if (entry->payload != NULL)
        return entry->payload;
    if (feed->loaded != NULL && feed->loaded_index == index)
        return feed->loaded;
    return packs_find(&feed->group->host->states.packs, feed->group->store, index);
}

/* False if the next entry has to come from the disk first. */
static bool send_entries(struct feed *feed)
{
    struct group *group = feed->group;
    const struct consensus *consensus = &group->consensus;
    struct wire_entry entries[APPEND_ENTRIES_MAX];
    size_t count = 0, bytes = 0;
    for (; count < APPEND_ENTRIES_MAX && bytes < NOTE_BYTES_FULL && feed->next + count <= consensus->log.last;
         count++) {
        const struct log_entry *entry = log_entry(&consensus->log, feed->next + count);
        const struct blob *payload = entry->size > 0 ? find_payload(feed, feed->next + count, entry) : NULL;
        if (payload != NULL && entry->type == ENTRY_COMMANDS && !pack_is_whole_entry(payload->bytes)) {
            mend_give_up_entry(group, feed->next + count);
            break;
        }
        if (entry->size > 0 && payload == NULL)
            break;
        entries[count] =
            (struct wire_entry){entry->term, entry->type, payload != NULL ? payload->bytes : (struct bytes){0}};
        bytes += entry->size;
    }
    if (count == 0) {
        if (feed->pack_request.load == NULL && feed->next > group->repair.trim_through)
            packs_load(&group->host->states.packs, &feed->pack_request, group->store, feed->next,
                       MIN(MAX(consensus->commit, group->known_commit), consensus->persisted));
        return false;
    }
    send_append(feed, feed->next - 1, entries, count, false);
    feed->next += count;
    forget_loaded(feed);
    return true;
}

void feed_pump(struct feed *feed)
{
    struct group *group = feed->group;
    const struct consensus *consensus = &group->consensus;
    const struct log *log = &consensus->log;
    if (group->asleep || !persist_is_settled(group))
        return;
    if (!is_reachable(feed) || must_wait_for_room(feed))
        snapshot_stop_sending(feed);
    if (feed->next <= log->base && !feed->probing)
        feed_probe(feed, log->base);
    while (feed->next <= log->last && !feed->probing && is_reachable(feed) &&
           log_weight(log, feed->confirmed, feed->next - 1) < WINDOW_BYTES &&
           !peers_is_congested(&group->host->peers, feed->member.node) && send_entries(feed))
        continue;
    bool owes_commit = group->resident && feed->sent_commit < consensus->commit;
    if (consensus->now_ms - feed->sent_ms >= HEARTBEAT_MS || owes_commit)
        feed_heartbeat(feed, false);
}

void feed_probe(struct feed *feed, uint64_t index)
{
    feed->probing = true;
    feed->next = MAX(index, feed->group->consensus.log.base) + 1;
    feed_heartbeat(feed, false);
}

void feed_answered(struct feed *feed, const struct raft_note *result)
{
    const struct consensus *consensus = &feed->group->consensus;
    uint64_t probed = MAX(feed->next - 1, consensus->log.base);
    if (result->rejected == 0) {
        uint64_t match = consensus_match(consensus, feed->member.replica);
        if (feed->probing && match < probed)
            return;
        snapshot_stop_sending(feed);
        feed->probing = false;
        feed->confirmed = MAX(feed->confirmed, match);
        feed->next = MAX(feed->next, match + 1);
        if (match >= feed->group->checkpoint.index)
            feed->snapshot_bytes = 0;
    } else if (feed->snapshot != NULL || (feed->probing && result->rejected != probed)) {
        return; /* It answers something older than what is under way. */
    } else if (result->rejected > consensus->log.base) {
        feed_probe(feed, MIN(result->index, result->rejected - 1));
        feed->confirmed = feed->next - 1;
    } else {
        feed->probing = true;
        feed->next = consensus->log.base + 1;
        if (!must_wait_for_room(feed))
            snapshot_start_sending(feed);
    }
}

struct feed *feed_find(struct group *group, uint64_t replica)
{
    struct feed *feed;
    LIST_FOREACH (feed, &group->feeds, link)
        if (feed->member.replica == replica)
            break;
    return feed;
}

static void feed_free(struct feed *feed)
{
    LIST_REMOVE(feed, link);
    snapshot_stop_sending(feed);
    packs_cancel(&feed->pack_request);
    forget_loaded(feed);
    free(feed);
}

void feeds_free(struct group *group)
{
    struct feed *feed, *following;
    LIST_FOREACH_SAFE (feed, &group->feeds, link, following)
        feed_free(feed);
}

static void add_feed(struct group *group, const struct member *member)
{
    /* The last entry is the one that made this feed necessary, and most followers have all before it. */
    uint64_t last = group->consensus.log.last;
    struct feed *feed = NEW(struct feed);
    *feed = (struct feed){.group = group,
                          .member = *member,
                          .next = last,
                          .confirmed = last - 1,
                          .sent_ms = group->consensus.now_ms - HEARTBEAT_MS,
                          .pack_request = {.loaded = on_payload_loaded, .damaged = on_payload_damaged}};
    LIST_INSERT_HEAD(&group->feeds, feed, link);
}

void feeds_update(struct group *group)
{
    const struct consensus *consensus = &group->consensus;
    if (!consensus_is_leader(consensus))
        return;
    struct feed *feed, *following;
    LIST_FOREACH_SAFE (feed, &group->feeds, link, following)
        if (members_find(&consensus->members, feed->member.replica) == NULL)
            feed_free(feed);
    uint64_t everyone_has = consensus->commit;
    for (size_t i = 0; i < consensus->members.count; i++) {
        const struct member *member = &consensus->members.list[i];
        everyone_has = MIN(everyone_has, consensus_match(consensus, member->replica));
        if (member->replica != consensus->replica && feed_find(group, member->replica) == NULL)
            add_feed(group, member);
    }
    group->everyone_has = MAX(group->everyone_has, everyone_has);
}

uint64_t feeds_need_after(struct group *group)
{
    uint64_t needed_after = UINT64_MAX;
    struct feed *feed;
    LIST_FOREACH (feed, &group->feeds, link) {
        if (feed->snapshot != NULL)
            needed_after = MIN(needed_after, snapshot_index(feed->snapshot));
        else if (is_reachable(feed))
            needed_after = MIN(needed_after, feed->probing ? feed->next - 1 : feed->confirmed);
    }
    return needed_after;
}

uint64_t feeds_snapshot_bytes(struct group *group)
{
    uint64_t bytes = 0;
    struct feed *feed;
    LIST_FOREACH (feed, &group->feeds, link)
        bytes = MAX(bytes, is_reachable(feed) ? feed->snapshot_bytes : 0);
    return bytes;
}
