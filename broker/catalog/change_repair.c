/* Successors for replicas that are damaged, and the catalog's own members after a recovery. */
#include "broker/catalog/change.h"
#include "broker/catalog/pairing.h"
#include "broker/catalog/spread.h"

/* Returns the nodes that get a successor. */
static uint64_t renew(struct change_context *change, struct members *members)
{
    struct catalog *catalog = change->catalog;
    uint64_t nodes = 0;
    while (reader_has_more(change->reader)) {
        const struct member *old = members_find(members, reader_varint(change->reader));
        const struct member *owner = old != NULL ? members_on_node(&catalog->members, old->node) : NULL;
        if (owner == NULL)
            continue;
        nodes |= node_bit(old->node);
        members->list[old - members->list] =
            (struct member){++catalog->last_replica, owner->incarnation, old->node, old->voter};
    }
    members->revision++;
    return nodes;
}

/* A damaged replica pleads until it has its turn. The limit is for each node, so that one which cannot be filled holds
 * up no other. A lost replica is named only by a recovery, whose groups are out of service until they are renewed. */
static bool must_wait(const struct catalog *catalog, const struct partition_placement *partition, struct reader named)
{
    const struct member *first = members_find(&partition->members, reader_varint(&named));
    if (first == NULL || partition->moving || spread_is_lost(catalog, first))
        return false;
    size_t filling = 0;
    for (size_t i = 0; i < catalog->moving_count; i++)
        filling += (catalog_partition(catalog, catalog->moving[i])->filling & node_bit(first->node)) != 0;
    return filling >= NEEDED_MOVES_MAX;
}

/* The revision makes sure that the asker knew all there is: a group that loses two replicas at once may lose all. */
bool change_renew(struct change_context *change)
{
    struct catalog *catalog = change->catalog;
    uint32_t group = reader_varint32(change->reader);
    struct partition_placement *partition = catalog_edit_partition(catalog, group);
    struct members *members = partition != NULL ? &partition->members : &catalog->members;
    if ((partition == NULL && group != CATALOG_GROUP) || reader_varint(change->reader) != members->revision)
        return false;
    if (partition == NULL) {
        renew(change, members);
        change_notify(change, CATALOG_GROUP);
        return true;
    }
    if (must_wait(catalog, partition, *change->reader))
        return false;
    spread_uncount(catalog, partition);
    uint64_t holders = spread_holders(catalog, members);
    uint64_t renewed = renew(change, members);
    partition->filling |= renewed;
    partition->refilling |= renewed & ~holders;
    partition->moving = true;
    change_save_partition(change, partition);
    return true;
}

/* The recovered members were drawn up before the log's tail was applied. So they do not say who is a member, but only
 * which replica and data directory a member has now. */
static void adopt_recovered(struct change_context *change, struct member *member, const struct member *recovered)
{
    struct catalog *catalog = change->catalog;
    if (recovered == NULL || incarnations_include(&catalog->retired, recovered->incarnation))
        return;
    if (member->incarnation != recovered->incarnation) {
        incarnation_retire(change->state, catalog, member->incarnation);
        catalog->tally.lost[member->node] = catalog->tally.replicas[member->node];
    }
    member->replica = recovered->replica;
    member->incarnation = recovered->incarnation;
}

/* Its partitions may have heard of changes that are now lost, so they are described afresh. */
static void redescribe(struct change_context *change, struct entity *entity)
{
    enum { SUBSCRIPTIONS_SKIPPED = 4096 };
    if (entity->kind == ENTITY_TOPIC)
        entity->last_subscription =
            MIN(entity->last_subscription + SUBSCRIPTIONS_SKIPPED, (uint32_t)SUBSCRIPTION_NUMBER_MAX);
    entity->subscription_removed_version = change->version;
    for (struct subscription *each = entity->subscriptions; each != NULL; each = each->by_number.next) {
        each->rule_removed_version = change->version;
        change_touch_subscription(change, entity, each);
    }
    change_touch_entity(change, entity);
}

/* Partitions may know of versions and groups that only the lost replicas had. */
void change_recover(struct change_context *change)
{
    struct catalog *catalog = change->catalog;
    struct members recovered = {0}, *members = &catalog->members;
    members_read(change->reader, &recovered);
    for (size_t i = 0; i < recovered.count; i++)
        catalog->last_replica = MAX(catalog->last_replica, recovered.list[i].replica);
    for (struct member *member = members->list; member < members->list + members->count; member++)
        adopt_recovered(change, member, members_on_node(&recovered, member->node));
    members->revision = MAX(members->revision, recovered.revision);
    members_free(&recovered);
    catalog->version += RECOVERY_JUMP;
    catalog->last_group += RECOVERY_JUMP;
    change->version = catalog->version + 1;
    for (struct entity *entity = catalog->entities; entity != NULL; entity = entity->by_id.next)
        if (entity->restore == 0 && !entity_is_copy(entity))
            redescribe(change, entity);
    change_notify(change, 0);
}
