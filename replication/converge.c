/* Changes of membership, one server at a time. This is the part of consensus.h that needs no call to libraft. */
#include "replication/consensus.h"

static bool is_current(const struct consensus *consensus, uint64_t replica)
{
    return consensus_match(consensus, replica) >= consensus->applied.index;
}

/* Rule 9: libraft checks none of this. A server that has not heard of its promotion refuses to vote, so a second change
 * on top of that can leave no majority willing to; and a change before the term's first commit can split one. */
static bool may_change(const struct consensus *consensus, const struct members *target)
{
    if (!consensus_can_submit(consensus) || log_term(&consensus->log, consensus->commit) != consensus->term ||
        consensus->applied.members_index != consensus->members_index)
        return false;
    for (size_t i = 0; i < consensus->members.count; i++) {
        const struct member *member = &consensus->members.list[i];
        const struct member *wanted = members_on_node(target, member->node);
        /* Ids only rise, so this target comes from a catalog that is behind, and would bring a dead replica back. */
        if (wanted != NULL && wanted->replica < member->replica)
            return false;
        if (member->voter && members_find(target, member->replica) != NULL &&
            consensus_match(consensus, member->replica) < consensus->members_index)
            return false;
    }
    return true;
}

/* A member that the target does not have. A dead one, whose node has a new replica, will never catch up. */
static const struct member *find_surplus(const struct members *members, const struct members *target, bool dead)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct member *member = &members->list[i];
        if (members_find(target, member->replica) == NULL && (!dead || members_on_node(target, member->node) != NULL))
            return member;
    }
    return NULL;
}

static void hand_over(struct consensus *consensus, const struct members *target)
{
    for (size_t i = 0; i < target->count; i++)
        if (target->list[i].voter && is_current(consensus, target->list[i].replica))
            consensus_transfer(consensus, target->list[i].replica);
}

/* Edits `next`, and returns whether it did. The dead go first; the living, only when their successors vote. */
static bool plan_change(struct consensus *consensus, const struct members *target, struct members *next)
{
    const struct member *surplus = find_surplus(next, target, true);
    if (surplus != NULL && surplus->voter && members_voter_count(next) <= 2)
        surplus = NULL;
    for (size_t i = 0; surplus == NULL && i < target->count; i++) {
        struct member wanted = target->list[i];
        const struct member *member = members_find(next, wanted.replica);
        if (member == NULL) {
            wanted.voter = false;
            members_add(next, wanted);
            return true;
        }
        if (wanted.voter && !member->voter) {
            next->list[member - next->list].voter = true;
            return is_current(consensus, wanted.replica);
        }
    }
    if (surplus == NULL)
        surplus = find_surplus(next, target, false);
    if (surplus == NULL)
        return false;
    /* Rule 9: a leader never removes itself. */
    if (surplus->replica == consensus->replica) {
        hand_over(consensus, target);
        return false;
    }
    members_remove(next, surplus->replica);
    return true;
}

static bool has_reached(const struct members *members, const struct members *target)
{
    for (size_t i = 0; i < target->count; i++) {
        const struct member *member = members_find(members, target->list[i].replica);
        if (member == NULL || (target->list[i].voter && !member->voter))
            return false;
    }
    return members->count == target->count;
}

bool consensus_converge(struct consensus *consensus, const struct members *target)
{
    if (has_reached(&consensus->members, target))
        return true;
    if (!may_change(consensus, target))
        return false;
    struct members next = {0};
    members_copy(&next, &consensus->members);
    /* Rule 8: to or from a single voter, libraft can elect two leaders in one term, or none. */
    if (plan_change(consensus, target, &next) &&
        (members_voter_count(&next) == 1) == (members_voter_count(&consensus->members) == 1)) {
        struct buffer encoded = {0};
        members_write(&encoded, &next);
        struct blob *payload = blob_adopt(&encoded);
        consensus_submit(consensus, ENTRY_MEMBERS, payload);
        blob_release(payload);
    }
    members_free(&next);
    return false;
}
