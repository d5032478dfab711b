/* A condemned replica applies nothing and serves nobody. It keeps its data, and pleads with the other nodes until it
 * has been replaced. The group's leader asks the catalog for a successor when it can do without it, one at a time. The
 * node then drops a partition's replica because its catalog says so. The catalog's own replica can no longer read that,
 * so it is told, and begins anew under the successor's id.
 *
 *     plea        replica
 *     successor   replica | its successor
 *     renewal     group | revision of its members | replica...: a PARCEL_RENEWAL, for the catalog's leader */
#include "replication/replica.h"

enum { PLEA_MS = 500 };

static void plead(struct timer *timer)
{
    struct group *group = CONTAINER_OF(timer, struct group, repair.plea);
    struct peers *peers = &group->host->peers;
    timer_start(timer, PLEA_MS);
    /* After a restart it must still know that it is condemned, or nobody would make its successor. */
    if (!persist_is_settled(group))
        return;
    for (uint32_t node = 1; node <= peers->highest; node++) {
        if (node == peers->self || !peers_is_alive(peers, node))
            continue;
        buffer_put_varint(repair_note_begin(group->host, group->id, node, REPAIR_PLEA), group->consensus.replica);
        parcel_end(peers, node);
    }
}

void succession_init(struct group *group)
{
    timer_init(&group->repair.plea, group->host->scheduler, plead);
}

static void condemn(struct group *group, enum soundness soundness, const struct error *cause)
{
    log_write(group->host->platform, LOG_ERROR, "the replica of group %" PRIu32 " is damaged, and will be replaced: %s",
              group->id, cause->text);
    group->host->repairs.condemned_replicas++;
    group->repair.soundness = soundness;
    group->record_dirty = true;
    timer_start(&group->repair.plea, HEARTBEAT_MS);
}

static bool is_alone(const struct peers *peers)
{
    for (uint32_t node = 1; node <= peers->highest; node++)
        if (node != peers->self && peers->nodes[node].configured)
            return false;
    return true;
}

enum status succession_condemn_stored(struct group *group, enum soundness soundness, struct error *cause)
{
    if (is_alone(&group->host->peers))
        return cause->code;
    condemn(group, soundness, cause);
    cause->code = RB_OK;
    return RB_OK;
}

void succession_condemn(struct group *group, const struct error *cause)
{
    if (!group_is_sound(group))
        return;
    if (group->consensus.members.count == 1)
        fatal("the data directory is damaged, and has the only copy of group %" PRIu32 "; restore a backup: %s",
              group->id, cause->text);
    condemn(group, REPLICA_CONDEMNED, cause);
    mend_stop(group);
    scrub_stop(group);
    scrubber_forget(group);
    group_resign(group);
    group_wake(group);
    group_enter(group);
    succession_hand_over(group);
    group_leave(group);
}

/* At random, since the one that it picks may be condemned too. */
void succession_hand_over(struct group *group)
{
    struct consensus *consensus = &group->consensus;
    if (!consensus_is_leader(consensus))
        return;
    uint64_t first = platform_random_u64(group->host->platform) % consensus->members.count;
    for (size_t i = 0; i < consensus->members.count; i++) {
        const struct member *member = &consensus->members.list[(first + i) % consensus->members.count];
        if (peers_is_alive(&group->host->peers, member->node))
            consensus_transfer(consensus, member->replica);
    }
}

/* The other voters must be able to commit its removal, and rule 8 wants two of them. One whose node has a successor
 * already is on its way out, and must be gone before the next follows. */
static bool can_do_without(struct group *group, uint64_t replica)
{
    const struct members *members = &group->consensus.members;
    size_t others = 0, current = 0;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        const struct member *wanted = members_on_node(&group->target, member->node);
        if (wanted != NULL && wanted->replica != member->replica)
            return false;
        others += member->voter && member->replica != replica;
        current += member->voter && member->replica != replica && group_member_is_current(group, member);
    }
    return current >= 2 && 2 * current > others;
}

void repair_ask_for_renewal(struct peers *peers, uint32_t group, uint64_t revision, struct bytes replicas)
{
    for (uint32_t node = 1; node <= peers->highest; node++) {
        if (!peers_is_alive(peers, node))
            continue;
        struct buffer *parcel = parcel_begin(peers, node, FIRST_SLOT, PARCEL_RENEWAL);
        buffer_put_varint(parcel, group);
        buffer_put_varint(parcel, revision);
        buffer_put(parcel, replicas);
        parcel_end(peers, node);
    }
}

static void note_pleader(struct members *pleaders, uint32_t node, uint64_t replica)
{
    const struct member *known = members_on_node(pleaders, node);
    if (known == NULL)
        members_add(pleaders, (struct member){.replica = replica, .node = node});
    else if (known->replica < replica)
        pleaders->list[known - pleaders->list].replica = replica;
}

void succession_receive_plea(struct group *group, uint32_t node, struct reader reader)
{
    struct peers *peers = &group->host->peers;
    struct bytes named = reader.rest;
    uint64_t replica = reader_varint(&reader);
    const struct member *successor = members_on_node(&group->consensus.applied.members, node);
    note_pleader(&group->repair.pleaders, node, replica);
    if (members_find(&group->target, replica) != NULL) {
        if (group->leading && can_do_without(group, replica))
            repair_ask_for_renewal(peers, group->id, group->target.revision, named);
    } else if (group->resident && successor != NULL && successor->replica > replica &&
               successor->incarnation == peers->nodes[node].incarnation) {
        struct buffer *parcel = repair_note_begin(group->host, group->id, node, REPAIR_SUCCESSOR);
        buffer_put_varint(parcel, replica);
        buffer_put_varint(parcel, successor->replica);
        parcel_end(peers, node);
    }
}

void succession_receive_successor(struct group *group, struct reader reader)
{
    uint64_t replica = reader_varint(&reader), successor = reader_varint(&reader);
    if (!reader_finished(&reader) || group_is_sound(group) || replica != group->consensus.replica ||
        successor <= replica)
        return;
    log_write(group->host->platform, LOG_INFO, "the damaged replica of group %" PRIu32 " makes way for a new one",
              group->id);
    group_begin_anew(group, successor, NULL);
}
