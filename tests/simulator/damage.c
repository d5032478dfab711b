#include "tests/simulator/damage.h"

#include "broker/shard/recovery.h"
#include "replication/replica.h"
#include "storage/keys.h"

enum { POLL_MS = 250, POLLS_MAX = 480 };

bool damage_replica(struct world *world, uint32_t node, uint64_t group, enum damage damage, size_t place)
{
    uint64_t store = world_group(world, node, group)->store;
    struct storage_key records = record_key(store, (struct bytes){0});
    const struct storage_key ranges[][2] = {[DAMAGE_PACK] = {pack_key(store, 0), pack_key(store + 1, 0)},
                                            [DAMAGE_RECORDS] = {records, checkpoint_key(store + 1)},
                                            [DAMAGE_LOG] = {checkpoint_key(store), records}};
    timeline_note(&world->timeline, "node %" PRIu32 " gets damage of kind %d in group %" PRIu64, node, damage, group);
    return disk_damage(&world->nodes[node].disk, damage == DAMAGE_PACK ? STORAGE_PACKS : STORAGE_STATE,
                       storage_key_bytes(&ranges[damage][0]), storage_key_bytes(&ranges[damage][1]), place);
}

bool damage_is_confined_to(struct world *world, uint32_t node)
{
    for (uint32_t other = 1; other <= world->node_count; other++) {
        if (other == node || world->nodes[other].shard == NULL)
            continue;
        if (disk_is_damaged(&world->nodes[other].disk) || (node != 0 && disk_hides_damage(&world->nodes[other].disk)))
            return false;
        for (struct group *group = NULL; (group = world_next_group(world, other, group)) != NULL;)
            if (!group_is_sound(group))
                return false;
    }
    return true;
}

struct inquiry {
    struct inquest_call call;
    struct shard *shard;
    struct repair_progress progress;
    struct error outcome;
    size_t stranded;
};

static bool is_answered(void *inquiry)
{
    return !call_is_running(&((struct inquiry *)inquiry)->call.call);
}

static struct inquiry inquire(struct world *world, uint32_t node, enum question question,
                              void (*done)(struct call *call, const struct error *failure))
{
    struct inquiry inquiry = {.call.call.done = done, .shard = world->nodes[node].shard};
    shard_inquire(inquiry.shard, question, (struct bytes){0}, &inquiry.call);
    process_wake(&world->nodes[node].process);
    world_run_until(world, 10 * SECOND_MS, is_answered, &inquiry);
    call_cancel(&inquiry.call.call);
    return inquiry;
}

static void on_progress(struct call *call, const struct error *failure)
{
    (void)failure;
    struct inquiry *inquiry = CONTAINER_OF(call, struct inquiry, call.call);
    inquiry->progress = inquest_progress(&inquiry->call);
}

struct repair_progress damage_verify(struct world *world)
{
    uint32_t node = 1;
    while (!world_is_running(world, node))
        node++;
    struct repair_progress progress = inquire(world, node, QUESTION_VERIFY, on_progress).progress;
    const struct repair_status *status = &progress.status;
    for (unsigned polls = 0; status->unverified + status->condemned + status->mending > status->stuck; polls++) {
        if (polls == POLLS_MAX) {
            timeline_fail(&world->timeline,
                          "%" PRIu64 " replicas stay unverified, %" PRIu64 " condemned and %" PRIu64 " mending",
                          status->unverified, status->condemned, status->mending);
            break;
        }
        world_run_for(world, POLL_MS);
        progress = inquire(world, node, QUESTION_PROGRESS, on_progress).progress;
    }
    return progress;
}

static void on_replicas(struct call *call, const struct error *failure)
{
    (void)failure;
    struct inquiry *inquiry = CONTAINER_OF(call, struct inquiry, call.call);
    struct recovery recovery;
    if (recovery_plan(&recovery, &shard_host(inquiry->shard)->peers, gateway_catalog(shard_gateway(inquiry->shard)),
                      &inquiry->call, &inquiry->outcome) == RB_OK)
        recovery_step(&recovery);
    inquiry->stranded = recovery.stranded_count;
    recovery_free(&recovery);
}

enum status damage_recover(struct world *world, size_t *stranded, struct error *error)
{
    *stranded = 0;
    for (uint32_t polls = 0, node = 1; polls < POLLS_MAX; polls++) {
        struct inquiry inquiry = {.outcome.code = RB_CONFLICT};
        if (world_is_running(world, node))
            inquiry = inquire(world, node, QUESTION_REPLICAS, on_replicas);
        *error = inquiry.outcome;
        if (error->code == RB_CONFLICT) {
            node = node % world->node_count + 1;
            continue;
        }
        if (error->code != RB_OK || inquiry.stranded == 0)
            return error->code;
        *stranded = *stranded != 0 ? *stranded : inquiry.stranded;
        world_run_for(world, POLL_MS);
    }
    return error_set(error, RB_TIMEOUT, "the recovery does not end");
}
