#include "tests/simulator/audit.h"

#include "broker/catalog/spread.h"
#include "broker/machine/registry.h"
#include "broker/partition/records.h"
#include "replication/replica.h"
#include "storage/keys.h"
#include "storage/state/export.h"
#include "tests/simulator/damage.h"

enum { LOOK_EVERY_MS = 500, PATIENCE_MS = 120000 };

/* Each check says what is wrong so far. */
typedef enum status node_check(struct world *world, uint32_t node, struct error *error);

static uint64_t hash_of(const struct group *group)
{
    uint64_t hash;
    struct error error;
    return export_hash(group->host->storage, NULL, group->store, &hash, &error) == RB_OK ? hash : 0;
}

struct roll_call {
    const struct peers *peers;
    bool all_present;
};

static bool call_gateway(void *context, const struct key *key, struct bytes registration)
{
    (void)key;
    struct roll_call *call = context;
    call->all_present = peers_find_boot(call->peers, load_u64(registration.data)) != 0;
    return call->all_present;
}

static void visit_records(const struct group *group, uint8_t first_kind, uint8_t end_kind, record_visitor *visit,
                          void *context)
{
    struct error error;
    CHECK(rows_scan(group->host->storage, NULL, group->store, key_of(first_kind), end_kind, visit, context, &error) ==
          RB_OK);
}

static enum status check_replica(struct world *world, struct group *group, struct error *error)
{
    const struct group *leader = world_group(world, world_leader(world, group->id), group->id);
    if (leader == NULL)
        return error_set(error, RB_BUSY, "has no leader");
    if (members_find(&leader->consensus.members, group_replica(group)) == NULL)
        return error_set(error, RB_BUSY, "is no member, and stays");
    if (!group->asleep)
        return error_set(error, RB_BUSY, "does not fall asleep");
    if (group->checkpoint.index != leader->consensus.log.last || apply_is_saving(group))
        return error_set(error, RB_BUSY, "has saved entry %" PRIu64 " of %" PRIu64, group->checkpoint.index,
                         leader->consensus.log.last);
    struct roll_call call = {&group->host->peers, true};
    visit_records(group, KIND_REGISTRATION, KIND_REGISTRATION + 1, call_gateway, &call);
    if (!call.all_present)
        return error_set(error, RB_BUSY, "keeps the registration of a gateway that is gone");
    if (hash_of(group) != hash_of(leader))
        return error_set(error, RB_BUSY, "differs from its leader");
    return RB_OK;
}

static enum status check_rest(struct world *world, uint32_t node, struct error *error)
{
    if (!world_is_whole(world))
        return error_set(error, RB_BUSY, "the cluster is not whole");
    if (!damage_is_confined_to(world, 0))
        return error_set(error, RB_BUSY, "damage is left");
    if (!spread_is_settled(gateway_catalog(shard_gateway(world->nodes[node].shard))))
        return error_set(error, RB_BUSY, "the balancer does not come to an end");
    for (struct group *group = NULL; (group = world_next_group(world, node, group)) != NULL;)
        if (check_replica(world, group, error) != RB_OK)
            return error_wrap(error, "group %" PRIu32, group->id);
    return RB_OK;
}

static bool count_one(void *count, struct bytes key, struct bytes value)
{
    (void)key, (void)value;
    ++*(size_t *)count;
    return true;
}

static bool count_record(void *count, const struct key *key, struct bytes value)
{
    return count_one(count, key_bytes(key), value);
}

static size_t count_keys(struct storage *storage, enum storage_space space, struct storage_key from,
                         struct storage_key to)
{
    size_t count = 0;
    struct error error;
    CHECK(storage->scan(storage, NULL, space, storage_key_bytes(&from), storage_key_bytes(&to), count_one, &count,
                        &error) == RB_OK);
    return count;
}

/* Settings, counters and the numbers of outboxes outlast the messages. */
static enum status check_empty_partition(const struct group *group, struct error *error)
{
    static const uint8_t passing[] = {KIND_AVAILABLE,
                                      KIND_SESSION_AVAILABLE,
                                      KIND_SEEN,
                                      KIND_SESSION,
                                      KIND_STAGED,
                                      KIND_SESSION_LOCK,
                                      KIND_SESSION_MESSAGE,
                                      KIND_LOCK,
                                      KIND_MESSAGE,
                                      KIND_SESSION_READY,
                                      KIND_OUTBOX,
                                      KIND_RECEIVER,
                                      KIND_TAKEN,
                                      KIND_WATCHING,
                                      KIND_SELECTING,
                                      KIND_WAITING,
                                      KIND_HOLD};
    for (size_t i = 0, count = 0; i < ARRAY_LENGTH(passing); i++) {
        visit_records(group, passing[i], passing[i] + 1, count_record, &count);
        if (count > 0)
            return error_set(error, RB_BUSY, "keeps a record of the kind '%c'", passing[i]);
    }
    return RB_OK;
}

static enum status check_empty_replica(const struct group *group, struct error *error)
{
    if (group->id != CATALOG_GROUP && check_empty_partition(group, error) != RB_OK)
        return error->code;
    size_t bodies = 0, outputs = 0;
    visit_records(group, KIND_BODY, KIND_PACK + 1, count_record, &bodies);
    visit_records(group, KIND_OUTPUT, KIND_OUTPUT + 1, count_record, &outputs);
    if (bodies > 0 || outputs > 0)
        return error_set(error, RB_BUSY, "keeps %s", bodies > 0 ? "a body" : "an output");
    if (count_keys(group->host->storage, STORAGE_STATE, entry_key(group->store, 0),
                   entry_key(group->store, UINT64_MAX)) > 0)
        return error_set(error, RB_BUSY, "keeps entries that every replica has");
    return RB_OK;
}

static enum status check_emptiness(struct world *world, uint32_t node, struct error *error)
{
    if (check_rest(world, node, error) != RB_OK)
        return error->code;
    struct storage *storage = &world->nodes[node].disk.storage;
    size_t unowned = count_keys(storage, STORAGE_STATE, staging_key(0), checkpoint_key(UINT64_MAX));
    for (struct group *group = NULL; (group = world_next_group(world, node, group)) != NULL;) {
        if (check_empty_replica(group, error) != RB_OK)
            return error_wrap(error, "group %" PRIu32, group->id);
        unowned -= count_keys(storage, STORAGE_STATE, checkpoint_key(group->store), checkpoint_key(group->store + 1));
    }
    if (unowned > 0)
        return error_set(error, RB_BUSY, "%zu records belong to no replica", unowned);
    if (count_keys(storage, STORAGE_PACKS, pack_key(0, 0), pack_key(UINT64_MAX, 0)) > 0)
        return error_set(error, RB_BUSY, "a pack is left");
    if (world->nodes[node].disk.views_open > 0)
        return error_set(error, RB_BUSY, "a snapshot is still being sent");
    return RB_OK;
}

static enum status check_transfers(struct world *world, uint32_t node, struct error *error)
{
    if (check_rest(world, node, error) != RB_OK)
        return error->code;
    size_t count = 0;
    for (struct group *group = NULL; (group = world_next_group(world, node, group)) != NULL;)
        if (group->id != CATALOG_GROUP)
            visit_records(group, KIND_OUTBOX, KIND_OUTBOX + 1, count_record, &count);
    return count == 0 ? RB_OK : error_set(error, RB_BUSY, "%zu messages are still in outboxes", count);
}

static enum status check_nodes(struct world *world, node_check *check, struct error *error)
{
    for (uint32_t node = 1; node <= world->node_count; node++)
        if (!world->nodes[node].outside && check(world, node, error) != RB_OK)
            return error_wrap(error, "node %" PRIu32, node);
    return RB_OK;
}

static void await_on_every_node(struct world *world, node_check *check)
{
    struct error error;
    for (uint64_t waited_ms = 0; !timeline_has_failed(&world->timeline); waited_ms += LOOK_EVERY_MS) {
        world_run_for(world, LOOK_EVERY_MS);
        if (check_nodes(world, check, &error) == RB_OK)
            return;
        if (waited_ms >= PATIENCE_MS)
            timeline_fail(&world->timeline, "at rest, %s", error.text);
    }
}

void audit_rest(struct world *world)
{
    await_on_every_node(world, check_rest);
}

void audit_transfers(struct world *world)
{
    await_on_every_node(world, check_transfers);
}

void audit_emptiness(struct world *world)
{
    await_on_every_node(world, check_emptiness);
}
