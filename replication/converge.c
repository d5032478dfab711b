/* Changes of membership, one server at a time. This is the part of consensus.h that needs no call to libraft. */
#include "replication/consensus.h"

static bool is_current(const struct consensus *consensus, uint64_t replica)
{
    return consensus_match(consensus, replica) >= consensus->applied.index;
}

/* It comes from a catalog that is behind, and would bring a deleted replica back. Ids only rise. */
static bool is_outdated(const struct members *members, const struct members *target)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct member *wanted = members_on_node(target, members->list[i].node);
        if (wanted != NULL && wanted->replica < members->list[i].replica)
            return true;
    }
    return target->revision < members->revision;
}

/* Rule 9: libraft checks none of this. A change before the term's first commit can split a majority. */
static bool may_change(const struct consensus *consensus)
{
    return consensus_can_submit(consensus) && log_term(&consensus->log, consensus->commit) == consensus->term &&
           consensus->applied.members_index == consensus->members_index;
}

/* Rule 9: otherwise the next set of voters might have no majority that is up to date. */
static bool staying_voters_have_last_change(const struct consensus *consensus, const struct members *target)
{
    for (size_t i = 0; i < consensus->members.count; i++) {
        const struct member *member = &consensus->members.list[i], *wanted = members_find(target, member->replica);
        if (member->voter && wanted != NULL && wanted->voter &&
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

/* Edits `next`, and returns whether it did. Rule 9: a leader never takes its own vote away, but hands over. */
static bool take_away(struct consensus *consensus, const struct members *target, struct members *next,
                      const struct member *member)
{
    if (member->replica == consensus->replica) {
        for (size_t i = 0; i < target->count; i++)
            if (target->list[i].voter && is_current(consensus, target->list[i].replica))
                consensus_transfer(consensus, target->list[i].replica);
        return false;
    }
    if (members_find(target, member->replica) != NULL)
        next->list[member - next->list].voter = false;
    else
        members_remove(next, member->replica);
    return true;
}

static const struct member *find_missing(const struct members *members, const struct members *target)
{
    for (size_t i = 0; i < target->count; i++)
        if (members_find(members, target->list[i].replica) == NULL)
            return &target->list[i];
    return NULL;
}

/* A member that is to become a voter, or to cease to be one. */
static struct member *find_miscast(const struct members *members, const struct members *target, bool wanted_voter)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct member *wanted = members_find(target, members->list[i].replica);
        if (wanted != NULL && wanted->voter == wanted_voter && members->list[i].voter != wanted_voter)
            return &members->list[i];
    }
    return NULL;
}

/* While a dead voter has to stay, its successor is filled as a standby. */
static bool may_take_dead_away(const struct consensus *consensus, const struct members *target,
                               const struct member *dead)
{
    return !dead->voter ||
           (members_voter_count(&consensus->members) > 2 && staying_voters_have_last_change(consensus, target));
}

/* Edits `next`, and returns whether to submit it. The dead go first; the living, only when their successors vote. */
static bool plan_change(struct consensus *consensus, const struct members *target, struct members *next)
{
    const struct member *dead = find_surplus(next, target, true);
    if (dead != NULL && may_take_dead_away(consensus, target, dead))
        return take_away(consensus, target, next, dead);
    const struct member *missing = find_missing(next, target);
    if (missing != NULL) {
        members_add(next, (struct member){missing->replica, missing->incarnation, missing->node, .voter = false});
        return true;
    }
    struct member *standby = find_miscast(next, target, true);
    if (standby != NULL) {
        standby->voter = true;
        return is_current(consensus, standby->replica);
    }
    const struct member *unwanted = find_surplus(next, target, false);
    if (unwanted == NULL)
        unwanted = find_miscast(next, target, false);
    /* With none, only the revision is new. */
    return unwanted == NULL || take_away(consensus, target, next, unwanted);
}

static bool has_reached(const struct members *members, const struct members *target)
{
    for (size_t i = 0; i < target->count; i++) {
        const struct member *member = members_find(members, target->list[i].replica);
        if (member == NULL || member->voter != target->list[i].voter)
            return false;
    }
    return members->count == target->count && members->revision >= target->revision;
}

static bool is_safe(const struct consensus *consensus, const struct members *target, const struct members *next)
{
    size_t voters = members_voter_count(&consensus->members), next_voters = members_voter_count(next);
    /* Rule 8: to or from a single voter, libraft can elect two leaders in one term, or none. */
    return next_voters == voters ||
           (voters > 1 && next_voters > 1 && staying_voters_have_last_change(consensus, target));
}

bool consensus_has_settled(const struct consensus *consensus, const struct members *target)
{
    return consensus->applied.members_index == consensus->members_index && has_reached(&consensus->members, target);
}

bool consensus_converge(struct consensus *consensus, const struct members *target)
{
    if (has_reached(&consensus->members, target))
        return true;
    if (!may_change(consensus) || is_outdated(&consensus->members, target))
        return false;
    struct members next = {0};
    members_copy(&next, &consensus->members);
    next.revision = target->revision;
    if (plan_change(consensus, target, &next) && is_safe(consensus, target, &next)) {
        struct buffer encoded = {0};
        members_write(&encoded, &next);
        struct blob *payload = blob_adopt(&encoded);
        consensus_submit(consensus, ENTRY_MEMBERS, payload);
        blob_release(payload);
    }
    members_free(&next);
    return false;
}
