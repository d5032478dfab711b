/* The balancer's steps. It planned them on an earlier catalog, so one that no longer fits is skipped. */
#include "broker/catalog/change.h"
#include "broker/catalog/spread.h"
#include "broker/model/operations.h"

void change_save_partition(struct change_context *change, const struct partition_placement *partition)
{
    const struct entity *entity = catalog_group_entity(change->catalog, partition->group);
    spread_count(change->catalog, partition);
    entity_save(change->state, entity);
    change_notify(change, entity->id);
}

/* A node holds one replica of a group at a time, so one that has not left yet is taken back. */
static struct member replica_for(struct catalog *catalog, struct partition_placement *partition, uint32_t node)
{
    const struct member *found = members_on_node(&partition->leaving, node);
    if (found != NULL) {
        struct member former = *found;
        members_remove(&partition->leaving, former.replica);
        if (!spread_is_lost(catalog, &former))
            return former;
    }
    partition->filling |= node_bit(node);
    return (struct member){++catalog->last_replica, members_on_node(&catalog->members, node)->incarnation, node,
                           .voter = true};
}

static void move(struct change_context *change, struct partition_placement *partition, uint32_t from, uint32_t to)
{
    struct catalog *catalog = change->catalog;
    struct members *members = &partition->members;
    const struct member *old = members_on_node(members, from);
    if (to < 1 || to > NODES_MAX || catalog->roster.nodes[to].state != NODE_MEMBER || (from != 0 && old == NULL) ||
        (to == from ? !spread_is_lost(catalog, old) : members_on_node(members, to) != NULL))
        return;
    spread_uncount(catalog, partition);
    struct member successor = replica_for(catalog, partition, to);
    if (to == from)
        partition->refilling |= node_bit(to);
    else if (old != NULL)
        members_add(&partition->leaving, *old);
    if (old != NULL)
        members->list[old - members->list] = successor;
    else
        members_add(members, successor);
    members->revision++;
    partition->moving = true;
    change_save_partition(change, partition);
}

static void settle(struct change_context *change, struct partition_placement *partition)
{
    spread_uncount(change->catalog, partition);
    partition->moving = false;
    partition->filling = partition->refilling = 0;
    members_free(&partition->leaving);
    change_save_partition(change, partition);
}

static void prefer(struct change_context *change, struct partition_placement *partition, uint32_t node)
{
    struct member *list = partition->members.list, first = list[0];
    const struct member *chosen = members_on_node(&partition->members, node);
    if (chosen == NULL)
        return;
    spread_uncount(change->catalog, partition);
    list[0] = *chosen;
    list[chosen - list] = first;
    change_save_partition(change, partition);
}

static void take_step(struct change_context *change, const struct rebalance_step *step)
{
    struct catalog *catalog = change->catalog;
    struct partition_placement *partition = catalog_edit_partition(catalog, step->group);
    bool fits = partition != NULL && partition->members.revision == step->revision;
    if (step->kind == STEP_MOVE && fits)
        move(change, partition, step->from, step->to);
    else if (step->kind == STEP_SETTLE && fits)
        settle(change, partition);
    else if (step->kind == STEP_PREFER && fits)
        prefer(change, partition, step->to);
    else if (step->kind == STEP_LET_DEPART)
        change_let_depart(change, step->from);
    else if (step->kind == STEP_DISMISS)
        change_dismiss(change, step->from);
    else if (step->kind == STEP_LEVELLED && step->revision == catalog->roster.version)
        catalog->levelling = false;
}

enum status change_rebalance(struct change_context *change)
{
    for (struct rebalance_step step; rebalance_step_read(change->reader, &step);)
        take_step(change, &step);
    return RB_OK;
}
