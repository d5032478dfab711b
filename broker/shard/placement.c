#include "broker/shard/placement.h"

#include "broker/machine/service.h"
#include "broker/partition/partition.h"

struct partition_service {
    struct service service;
    const struct catalog *catalog;
};

/* A replica that the catalog wants here and that is not here yet. */
struct missing {
    uint64_t replica;
    const struct partition_placement *partition;
};

static void review(struct service *service, struct state *state)
{
    const struct catalog *catalog = CONTAINER_OF(service, struct partition_service, service)->catalog;
    const struct entity *entity = catalog_group_entity(catalog, group_id(service->group));
    if (entity == NULL || entity->version <= partition_configured_version(state))
        return;
    partition_write_configuration(service_command_begin(service, COMMAND_CONFIGURE), entity, group_id(service->group));
    group_command_end(service->group);
}

static void start_partition(struct placement *placement, struct group *group)
{
    struct partition_service *partition = NEW(struct partition_service);
    *partition = (struct partition_service){{.class = &PARTITION_MACHINE, .review = review}, placement->catalog};
    struct error error;
    CHECK(service_start(&partition->service, placement->host, group, false, &error) == RB_OK);
}

static void stop_partition(struct group *group)
{
    struct service *service = service_of(group);
    service_stop(service);
    free(CONTAINER_OF(service, struct partition_service, service));
}

/* Ids only rise, so one that was given out and belongs to no entity has been deleted, by a committed change. */
static void delete_if_gone(struct placement *placement, struct group *group)
{
    uint32_t id = group != NULL ? group_id(group) : CATALOG_GROUP;
    if (id == CATALOG_GROUP || id > placement->catalog->last_group ||
        catalog_group_entity(placement->catalog, id) != NULL)
        return;
    stop_partition(group);
    host_delete_group(placement->host, group);
}

static void follow_entity(struct placement *placement, const struct entity *entity, struct buffer *missing)
{
    struct peers *peers = &placement->host->peers;
    for (size_t i = 0; i < entity->partition_count; i++) {
        const struct partition_placement *partition = &entity->partitions[i];
        const struct member *member = members_on_node(&partition->members, peers->self);
        struct group *group = host_find_group(placement->host, partition->group);
        if (group != NULL) {
            group_set_target(group, &partition->members);
            service_review(service_of(group));
        } else if (member != NULL && member->incarnation == peers_self(peers)->incarnation) {
            buffer_put(missing, bytes_of(&(struct missing){member->replica, partition}, sizeof(struct missing)));
        }
    }
}

static int compare_replicas(const void *a, const void *b)
{
    uint64_t left = ((const struct missing *)a)->replica, right = ((const struct missing *)b)->replica;
    return (left > right) - (left < right);
}

static void create_missing(struct placement *placement, struct missing *missing, size_t count)
{
    qsort(missing, count, sizeof *missing, compare_replicas);
    for (size_t i = 0; i < count; i++) {
        const struct partition_placement *partition = missing[i].partition;
        struct group *group =
            host_create_group(placement->host, partition->group, missing[i].replica, &partition->founders);
        if (group == NULL)
            continue;
        start_partition(placement, group);
        group_set_target(group, &partition->members);
    }
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t changed)
{
    struct placement *placement = CONTAINER_OF(watcher, struct placement, watcher);
    struct host *host = placement->host;
    struct buffer missing = {0};
    const struct entity *entity = catalog_entity(placement->catalog, changed);
    if (entity != NULL) {
        follow_entity(placement, entity, &missing);
    } else if (changed != 0) {
        for (uint32_t index = 0; index < PARTITIONS_MAX; index++)
            delete_if_gone(placement, host_find_group(host, (uint32_t)changed + index));
    } else {
        for (struct group *group = host_next_group(host, NULL), *following; group != NULL; group = following) {
            following = host_next_group(host, group);
            delete_if_gone(placement, group);
        }
        for (entity = placement->catalog->entities; entity != NULL; entity = entity->by_id.next)
            follow_entity(placement, entity, &missing);
    }
    if (missing.size > 0)
        create_missing(placement, (struct missing *)missing.data, missing.size / sizeof(struct missing));
    buffer_free(&missing);
}

void placement_init(struct placement *placement, struct host *host, struct catalog *catalog)
{
    *placement = (struct placement){.host = host, .catalog = catalog, .watcher.changed = on_catalog_changed};
    for (struct group *group = NULL; (group = host_next_group(host, group)) != NULL;)
        if (group_id(group) != CATALOG_GROUP)
            start_partition(placement, group);
    catalog_watch(catalog, &placement->watcher);
}

void placement_free(struct placement *placement)
{
    if (placement->host == NULL)
        return;
    for (struct group *group = NULL; (group = host_next_group(placement->host, group)) != NULL;)
        if (group_id(group) != CATALOG_GROUP)
            stop_partition(group);
    catalog_unwatch(&placement->watcher);
}
