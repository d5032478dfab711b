/* Successors for replicas that are damaged, and the catalog's own members after a recovery. */
#include "broker/catalog/change.h"
#include "broker/catalog/spread.h"

static void renew(struct change_context *change, struct members *members)
{
    struct catalog *catalog = change->catalog;
    while (reader_has_more(change->reader)) {
        const struct member *old = members_find(members, reader_varint(change->reader));
        const struct member *owner = old != NULL ? members_on_node(&catalog->members, old->node) : NULL;
        if (owner != NULL)
            members->list[old - members->list] =
                (struct member){++catalog->last_replica, owner->incarnation, old->node, old->voter};
    }
    members->revision++;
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
    spread_uncount(catalog, partition);
    renew(change, members);
    partition->moving = true;
    change_save_partition(change, partition);
    return true;
}

/* Partitions may know of versions and groups that only the lost replicas had. */
void change_recover(struct change_context *change)
{
    struct catalog *catalog = change->catalog;
    struct members members = {0};
    members_read(change->reader, &members);
    for (const struct member *member = members.list; member < members.list + members.count; member++) {
        const struct member *old = members_on_node(&catalog->members, member->node);
        catalog->last_replica = MAX(catalog->last_replica, member->replica);
        if (old != NULL && old->incarnation != member->incarnation) {
            incarnation_retire(change->state, catalog, old->incarnation);
            catalog->tally.lost[member->node] = catalog->tally.replicas[member->node];
        }
    }
    members_free(&catalog->members);
    catalog->members = members;
    catalog->version += RECOVERY_JUMP;
    catalog->last_group += RECOVERY_JUMP;
    change_notify(change, 0);
}
