/*     answer   (group | replica | soundness: 1 | term | last term | last index | log base | time | members)...
 *     order    group | replica | the term and last index that it had | new term | members
 *     admission: the fields of MEMBERSHIP_ADMIT, for the catalog's leader */
#include "broker/shard/recovery.h"

#include "broker/catalog/spread.h"
#include "broker/machine/machine.h"

struct sighted_replica {
    uint32_t node;
    struct replica_facts facts; /* owns its members */
};

/* One group's replicas. */
struct sightings {
    const struct sighted_replica *first, *end;
};

void recovery_describe_replicas(struct host *host, struct buffer *answer)
{
    for (struct group *group = NULL; (group = host_next_group(host, group)) != NULL;) {
        struct replica_facts facts = group_facts(group);
        buffer_put_varint(answer, facts.group);
        buffer_put_varint(answer, facts.replica);
        buffer_put_u8(answer, (uint8_t)facts.soundness);
        const uint64_t numbers[] = {facts.term, facts.last_term, facts.last_index, facts.log_base, facts.time_ms};
        for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
            buffer_put_varint(answer, numbers[i]);
        members_write(answer, &facts.members);
    }
}

static struct replica_facts read_facts(struct reader *reader)
{
    struct replica_facts facts = {.group = reader_varint32(reader)};
    facts.replica = reader_varint(reader);
    facts.soundness = reader_u8(reader);
    uint64_t *const numbers[] = {&facts.term, &facts.last_term, &facts.last_index, &facts.log_base, &facts.time_ms};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        *numbers[i] = reader_varint(reader);
    members_read(reader, &facts.members);
    return facts;
}

static int compare_sightings(const void *a, const void *b)
{
    const struct sighted_replica *left = a, *right = b;
    if (left->facts.group != right->facts.group)
        return left->facts.group < right->facts.group ? -1 : 1;
    return (left->node > right->node) - (left->node < right->node);
}

static void read_answers(struct recovery *recovery, struct bytes bytes)
{
    struct buffer list = {0};
    struct reader answers = reader_of(bytes);
    for (uint32_t node; (node = reader_varint32(&answers)) != 0;) {
        for (struct reader answer = reader_of(reader_sized(&answers)); reader_has_more(&answer);) {
            struct sighted_replica replica = {node, read_facts(&answer)};
            buffer_put(&list, bytes_of(&replica, sizeof replica));
        }
    }
    buffer_reserve(&list, 1); /* qsort takes no NULL */
    recovery->replicas = (struct sighted_replica *)list.data;
    recovery->replica_count = list.size / sizeof *recovery->replicas;
    qsort(recovery->replicas, recovery->replica_count, sizeof *recovery->replicas, compare_sightings);
}

static struct sightings sightings_of(const struct recovery *recovery, uint32_t group)
{
    size_t low = 0, high = recovery->replica_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (recovery->replicas[middle].facts.group < group)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < recovery->replica_count && recovery->replicas[high].facts.group == group)
        high++;
    return (struct sightings){recovery->replicas + low, recovery->replicas + high};
}

/* NULL if that node has none. */
static const struct replica_facts *sighted_on(struct sightings sightings, uint32_t node)
{
    for (const struct sighted_replica *one = sightings.first; one < sightings.end; one++)
        if (one->node == node)
            return &one->facts;
    return NULL;
}

/* NULL unless the member's node has just that replica. */
static const struct replica_facts *sighted_as(struct sightings sightings, const struct member *member)
{
    const struct replica_facts *facts = sighted_on(sightings, member->node);
    return facts != NULL && facts->replica == member->replica ? facts : NULL;
}

/* By Raft's own order of logs, so it has all that any of the others knows to be committed. */
static const struct sighted_replica *find_best(struct sightings sightings)
{
    const struct sighted_replica *best = NULL;
    for (const struct sighted_replica *one = sightings.first; one < sightings.end; one++) {
        const struct replica_facts *facts = &one->facts;
        if (facts->soundness == REPLICA_SOUND && facts->last_index > 0 &&
            (best == NULL || facts->last_term > best->facts.last_term ||
             (facts->last_term == best->facts.last_term && facts->last_index > best->facts.last_index)))
            best = one;
    }
    return best;
}

/* How far the log of the furthest sound voter goes, or 0. */
static uint64_t reach_of_sound_voters(struct sightings sightings, const struct members *members)
{
    uint64_t reach = 0;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        const struct replica_facts *facts = sighted_as(sightings, member);
        if (member->voter && facts != NULL && facts->soundness == REPLICA_SOUND)
            reach = MAX(reach, facts->last_index);
    }
    return reach;
}

/* A sound voter must be able to win. A condemned replica votes for it only once it has passed on its own entries, and
 * can send no snapshot. In a cluster of two it can get no successor, since no group changes to a single voter. */
static bool can_heal_itself(const struct recovery *recovery, struct sightings sightings, const struct members *members)
{
    uint64_t reach = reach_of_sound_voters(sightings, members);
    size_t voting = 0;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        const struct replica_facts *facts = sighted_as(sightings, member);
        if (!member->voter || facts == NULL || facts->log_base > reach)
            continue;
        voting += facts->soundness == REPLICA_SOUND ||
                  (facts->soundness == REPLICA_CONDEMNED && recovery->catalog->members.count > 2);
    }
    return reach > 0 && 2 * voting > members_voter_count(members);
}

static void consider(struct recovery *recovery, uint32_t group)
{
    struct sightings sightings = sightings_of(recovery, group);
    const struct sighted_replica *best = find_best(sightings);
    if (best != NULL && can_heal_itself(recovery, sightings, &best->facts.members))
        return;
    recovery->stranded = memory_resize(recovery->stranded, recovery->stranded_count + 1, sizeof *recovery->stranded);
    recovery->stranded[recovery->stranded_count++] =
        (struct stranded_group){group, best != NULL ? best->node : 0, best != NULL ? best->facts.time_ms : 0};
}

enum status recovery_plan(struct recovery *recovery, struct peers *peers, const struct catalog *catalog,
                          const struct inquest_call *call, struct error *error)
{
    *recovery = (struct recovery){.peers = peers, .catalog = catalog};
    if (call->silent_node != 0)
        return error_set(error, RB_BUSY,
                         "recovery needs every node, and node %" PRIu32 " does not answer. Start it: with its data if "
                         "that can be had, and otherwise with an empty data directory",
                         call->silent_node);
    read_answers(recovery, call->answers);
    const struct sighted_replica *best = find_best(sightings_of(recovery, CATALOG_GROUP));
    if (best == NULL)
        return error_set(error, RB_NOT_ALLOWED, "no node has a catalog: found a new cluster, and restore a backup");
    consider(recovery, CATALOG_GROUP);
    if (catalog->version == 0 || (recovery->stranded_count > 0 && best->node != peers->self))
        return error_set(error, RB_CONFLICT, "node %" PRIu32 " has the best catalog, and must be asked", best->node);
    for (const struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next)
        for (size_t i = 0; i < entity->partition_count; i++)
            consider(recovery, entity->partitions[i].group);
    return RB_OK;
}

void recovery_free(struct recovery *recovery)
{
    for (size_t i = 0; i < recovery->replica_count; i++)
        members_free(&recovery->replicas[i].facts.members);
    free(recovery->replicas);
    free(recovery->stranded);
}

static void give_order(struct peers *peers, struct sightings sightings, uint32_t node, const struct members *members)
{
    const struct replica_facts *facts = sighted_on(sightings, node);
    uint64_t term = 0;
    for (const struct sighted_replica *one = sightings.first; one < sightings.end; one++)
        term = MAX(term, one->facts.term);
    const uint64_t numbers[] = {facts->group, facts->replica, facts->term, facts->last_index, term + RECOVERY_JUMP};
    struct buffer *parcel = parcel_begin(peers, node, slot_of_group(facts->group), PARCEL_RECOVERY);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        buffer_put_varint(parcel, numbers[i]);
    members_write(parcel, members);
    parcel_end(peers, node);
}

/* An order that rests on an old sighting is dropped, so the next step gives it again if it is still due. */
void recovery_obey(struct host *host, struct bytes order)
{
    struct reader reader = reader_of(order);
    struct group *group = host_find_group(host, reader_varint32(&reader));
    if (group == NULL)
        return;
    struct replica_facts facts = group_facts(group);
    bool fits = reader_varint(&reader) == facts.replica && reader_varint(&reader) == facts.term &&
                reader_varint(&reader) == facts.last_index && facts.soundness == REPLICA_SOUND;
    uint64_t term = reader_varint(&reader);
    struct members members = {0};
    members_read(&reader, &members);
    if (fits && reader_finished(&reader) && members_find(&members, facts.replica) != NULL) {
        log_write(host->platform, LOG_WARNING, "group %" PRIu32 " is recovered from this node's entry %" PRIu64,
                  facts.group, facts.last_index);
        struct buffer command = {0};
        buffer_put_u8(&command, COMMAND_RECOVER);
        members_write(&command, &members);
        if (facts.last_index == 0)
            group_begin_anew(group, facts.replica, &members);
        group_force(group, &members, term, buffer_bytes(&command));
        buffer_free(&command);
    }
    members_free(&members);
}

/* The catalog cannot give out ids before it has recovered, so these come from beyond any that it might have used. */
static void recover_catalog(const struct recovery *recovery)
{
    const struct peers *peers = recovery->peers;
    struct sightings sightings = sightings_of(recovery, CATALOG_GROUP);
    struct members members = {0};
    members_copy(&members, &recovery->catalog->members);
    members.revision += RECOVERY_JUMP;
    for (struct member *member = members.list; member < members.list + members.count; member++) {
        const struct replica_facts *facts = sighted_on(sightings, member->node);
        uint64_t incarnation = peers->nodes[member->node].incarnation;
        if (facts != NULL && facts->soundness == REPLICA_SOUND)
            member->replica = facts->replica;
        else if (incarnation != member->incarnation || (facts != NULL && facts->replica >= member->replica))
            member->replica = recovery->catalog->last_replica + RECOVERY_JUMP + member->node;
        member->incarnation = incarnation;
        member->voter |= member->node == peers->self;
    }
    give_order(recovery->peers, sightings, peers->self, &members);
    members_free(&members);
}

/* False while one of them has yet to be renewed by the catalog, or to be made by its node. */
static bool renew_members(const struct recovery *recovery, const struct partition_placement *partition)
{
    struct sightings sightings = sightings_of(recovery, partition->group);
    const struct members *members = &partition->members;
    struct buffer renewed = {0};
    bool all_there = true;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        const struct replica_facts *facts = sighted_as(sightings, member);
        all_there &= facts != NULL && facts->soundness == REPLICA_SOUND;
        if (facts != NULL ? facts->soundness != REPLICA_SOUND : spread_is_lost(recovery->catalog, member))
            buffer_put_varint(&renewed, member->replica);
    }
    if (renewed.size > 0)
        repair_ask_for_renewal(recovery->peers, partition->group, members->revision, buffer_bytes(&renewed));
    buffer_free(&renewed);
    return all_there;
}

static void recover_partition(const struct recovery *recovery, const struct stranded_group *stranded)
{
    const struct partition_placement *partition = catalog_partition(recovery->catalog, stranded->group);
    if (!renew_members(recovery, partition))
        return;
    struct sightings sightings = sightings_of(recovery, stranded->group);
    uint32_t node = stranded->survivor != 0 ? stranded->survivor : partition->members.list[0].node;
    struct members members = {0};
    members_copy(&members, &partition->members);
    if (members_on_node(&members, node) == NULL) /* It was being moved away. */
        members_add(&members, (struct member){sighted_on(sightings, node)->replica,
                                              recovery->peers->nodes[node].incarnation, node, .voter = true});
    give_order(recovery->peers, sightings, node, &members);
    members_free(&members);
}

static void ask_for_admission(struct peers *peers, uint32_t emptied)
{
    for (uint32_t node = 1; node <= peers->highest; node++) {
        if (!peers_is_alive(peers, node))
            continue;
        struct buffer *parcel = parcel_begin(peers, node, FIRST_SLOT, PARCEL_ADMISSION);
        buffer_put_varint(parcel, emptied);
        buffer_put_u64(parcel, peers->nodes[emptied].incarnation);
        buffer_put_u8(parcel, true);
        parcel_end(peers, node);
    }
}

/* The catalog holds an emptied node back while groups depend on its old data directory, which is now given up. Returns
 * whether there is such a node. */
static bool admit_emptied_nodes(const struct recovery *recovery)
{
    const struct members *members = &recovery->catalog->members;
    bool found = false;
    for (const struct member *member = members->list; member < members->list + members->count; member++) {
        uint64_t incarnation = recovery->peers->nodes[member->node].incarnation;
        if (incarnation == 0 || incarnation == member->incarnation)
            continue;
        ask_for_admission(recovery->peers, member->node);
        found = true;
    }
    return found;
}

bool recovery_includes_catalog(const struct recovery *recovery)
{
    return recovery->stranded_count > 0 && recovery->stranded[0].group == CATALOG_GROUP;
}

void recovery_step(const struct recovery *recovery)
{
    if (recovery_includes_catalog(recovery)) {
        recover_catalog(recovery);
        return;
    }
    if (recovery->stranded_count == 0 || admit_emptied_nodes(recovery))
        return;
    for (size_t i = 0; i < recovery->stranded_count; i++)
        recover_partition(recovery, &recovery->stranded[i]);
}
