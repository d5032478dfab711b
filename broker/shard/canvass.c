#include "broker/shard/canvass.h"

#include "broker/gateway/admission.h"
#include "broker/shard/parts.h"

enum {
    GROUPS_PER_TURN = 64, /* and so the most reads from the disk that a canvass has under way */
    LANES_PER_TURN = 256,
    DISK_POLL_MS = 1,
};

static bool is_on_route(const struct canvass *canvass, const struct group *group)
{
    if (canvass->namespace_id == 0)
        return true;
    const struct entity *entity = catalog_group_entity(gateway_catalog(&canvass->shard->gateway), group_id(group));
    return entity != NULL && entity->namespace_id == canvass->namespace_id &&
           (canvass->entity_id == 0 || canvass->entity_id == entity->id);
}

/* False if it must be looked at again. */
static bool look_at(struct canvass *canvass, struct group *group, size_t *lanes)
{
    struct census *census =
        group_id(group) != CATALOG_GROUP && service_of(group)->open ? placement_census(group) : NULL;
    if (census != NULL && !census_take(census, group)) {
        if (scheduler_now_ms(canvass->shard->host.scheduler) < canvass->deadline_ms) {
            *lanes += LANES_PER_TURN / GROUPS_PER_TURN;
            return false;
        }
        canvass->skipped++;
        census = NULL;
    }
    *lanes += census != NULL ? census->count : 0;
    canvass->visit(canvass, group, census);
    return true;
}

static void end(struct canvass *canvass, bool finished)
{
    LIST_REMOVE(canvass, link);
    timer_stop(&canvass->turn);
    free(canvass->groups);
    canvass->end(canvass, finished);
}

static void take_turn(struct timer *timer)
{
    struct canvass *canvass = CONTAINER_OF(timer, struct canvass, turn);
    struct meter *meter = gateway_meter(&canvass->shard->gateway, canvass->namespace_id);
    uint64_t began_ns = meter_begin_timing(meter);
    size_t before = canvass->group_count, lanes = 0;
    for (size_t i = before; i-- > before - MIN(before, GROUPS_PER_TURN) && lanes < LANES_PER_TURN;) {
        struct group *group = host_find_group(&canvass->shard->host, canvass->groups[i]);
        if (group == NULL || !is_on_route(canvass, group) || look_at(canvass, group, &lanes))
            canvass->groups[i] = canvass->groups[--canvass->group_count];
    }
    meter_end_timing(meter, began_ns);
    if (canvass->group_count > 0)
        timer_start(timer, canvass->group_count < before ? 0 : DISK_POLL_MS);
    else
        end(canvass, true);
}

void canvass_start(struct canvass *canvass, struct shard *shard)
{
    canvass->shard = shard;
    canvass->skipped = canvass->group_count = 0;
    canvass->groups = memory_resize(NULL, host_group_count(&shard->host), sizeof *canvass->groups);
    for (struct group *group = NULL; (group = host_next_group(&shard->host, group)) != NULL;)
        canvass->groups[canvass->group_count++] = group_id(group);
    LIST_INSERT_HEAD(&shard->canvasses, canvass, link);
    timer_init(&canvass->turn, shard->host.scheduler, take_turn);
    timer_start(&canvass->turn, 0);
}

void canvasses_end(struct canvasses *canvasses)
{
    struct canvass *canvass, *following;
    LIST_FOREACH_SAFE (canvass, canvasses, link, following)
        end(canvass, false);
}
