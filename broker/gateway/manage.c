#include "broker/gateway/manage.h"

#include <sodium.h>

#include "broker/catalog/records.h"
#include "broker/gateway/core.h"
#include "broker/model/names.h"
#include "broker/model/operations.h"

enum { RETRY_MS = 20 };

/* A change goes through three steps: the catalog commits it, the nodes learn of it, and each partition of the entity
 * says that it obeys. An inspection is the last step alone. */
struct change_in_progress {
    struct gateway *gateway;
    struct call *caller;
    struct inspect_call *inspection; /* the caller, if that is what it is */
    struct call step;
    struct timer retry;
    bool concerns_partitions;
    uint64_t version, entity;
    size_t partition;
    uint64_t obeyed_version, deadline_ms;
    struct entity_counts counts;
    LIST_ENTRY(change_in_progress) link;
};

static void finish(struct change_in_progress *change, const struct error *failure)
{
    LIST_REMOVE(change, link);
    call_cancel(&change->step);
    timer_stop(&change->retry);
    call_finish(&change->caller, failure);
    free(change);
}

void manage_free(struct gateway *gateway)
{
    struct change_in_progress *change, *following;
    LIST_FOREACH_SAFE (change, &gateway->changes, link, following) {
        if (change->caller != NULL)
            call_cancel(change->caller);
        finish(change, NULL);
    }
}

static void on_inspection_answered(struct call *call, struct reader *result)
{
    struct change_in_progress *change = CONTAINER_OF(call, struct change_in_progress, step);
    change->obeyed_version = reader_varint(result);
    if (change->obeyed_version >= change->version)
        entity_counts_add(result, &change->counts);
}

static void on_partition_asked(struct call *call, const struct error *failure);

static void ask_next_partition(struct change_in_progress *change)
{
    const struct entity *entity = catalog_entity(gateway_catalog(change->gateway), change->entity);
    struct error gone;
    gateway_entity_gone(&gone);
    if (entity == NULL || change->partition == entity->partition_count) {
        if (change->inspection != NULL && change->caller != NULL)
            change->inspection->counts = change->counts;
        finish(change, entity == NULL && change->inspection != NULL ? &gone : NULL);
        return;
    }
    struct request *request = request_new(OPERATION_INSPECT);
    request->answered = on_inspection_answered;
    change->step.done = on_partition_asked;
    channel_submit(channel_to(change->gateway, entity->partitions[change->partition].group), request, &change->step);
}

static void on_retry(struct timer *timer)
{
    ask_next_partition(CONTAINER_OF(timer, struct change_in_progress, retry));
}

static void on_partition_asked(struct call *call, const struct error *failure)
{
    struct change_in_progress *change = CONTAINER_OF(call, struct change_in_progress, step);
    if (failure != NULL && failure->code == RB_TIMEOUT) {
        finish(change, failure);
    } else if (failure == NULL && change->obeyed_version >= change->version) {
        if (change->inspection != NULL && change->caller != NULL)
            change->inspection->leaders[change->partition] =
                channel_to(change->gateway, (uint32_t)(change->entity + change->partition))->leader;
        change->partition++;
        ask_next_partition(change);
    } else if (scheduler_now_ms(change->gateway->scheduler) < change->deadline_ms) {
        timer_start(&change->retry, RETRY_MS); /* The leader's copy of the catalog is behind, or the entity has gone. */
    } else {
        struct error timeout;
        error_set(&timeout, RB_TIMEOUT, "The change is committed, but the entity's leader has not taken it up yet.");
        finish(change, &timeout);
    }
}

static void on_nodes_informed(struct call *call, const struct error *failure)
{
    struct change_in_progress *change = CONTAINER_OF(call, struct change_in_progress, step);
    if (failure != NULL || !change->concerns_partitions)
        finish(change, failure);
    else
        ask_next_partition(change);
}

static void on_change_answered(struct call *call, struct reader *result)
{
    struct change_in_progress *change = CONTAINER_OF(call, struct change_in_progress, step);
    change->version = reader_varint(result);
    change->entity = reader_varint(result);
}

static void on_committed(struct call *call, const struct error *failure)
{
    struct change_in_progress *change = CONTAINER_OF(call, struct change_in_progress, step);
    if (failure != NULL) {
        finish(change, failure);
        return;
    }
    change->step.done = on_nodes_informed;
    gateway_await_version(change->gateway, change->version, &change->step);
}

static struct change_in_progress *start(struct gateway *gateway, struct call *call)
{
    struct change_in_progress *change = NEW(struct change_in_progress);
    change->gateway = gateway;
    change->deadline_ms = scheduler_now_ms(gateway->scheduler) + gateway->request_timeout_ms;
    call_start(&change->caller, call);
    timer_init(&change->retry, gateway->scheduler, on_retry);
    LIST_INSERT_HEAD(&gateway->changes, change, link);
    return change;
}

static void submit(struct gateway *gateway, struct request *request, bool concerns_partitions, struct call *call)
{
    struct change_in_progress *change = start(gateway, call);
    change->concerns_partitions = concerns_partitions;
    change->step.done = on_committed;
    request->answered = on_change_answered;
    channel_submit(channel_to(gateway, CATALOG_GROUP), request, &change->step);
}

static void generate_key(struct platform *platform, char text[KEY_TEXT_LENGTH + 1])
{
    uint8_t key[32];
    platform->random(platform, key, sizeof key);
    sodium_bin2base64(text, KEY_TEXT_LENGTH + 1, key, sizeof key, sodium_base64_VARIANT_ORIGINAL);
}

void manage_create_namespace(struct gateway *gateway, struct bytes name, struct call *call)
{
    struct error error;
    if (namespace_name_check(name, &error) != RB_OK) {
        gateway_refuse(gateway, call, &error);
        return;
    }
    struct access_rule root = {.name = "RootManageSharedAccessKey", .rights = RIGHT_SEND | RIGHT_LISTEN | RIGHT_MANAGE};
    generate_key(gateway->scheduler->platform, root.keys[0]);
    generate_key(gateway->scheduler->platform, root.keys[1]);
    struct request *request = request_new(OPERATION_CREATE_NAMESPACE);
    buffer_put_sized(&request->operation, name);
    access_rules_write(&request->operation, &(struct access_rules){&root, 1});
    submit(gateway, request, false, call);
}

static uint64_t live_nodes(const struct peers *peers)
{
    uint64_t bits = 0;
    for (uint32_t node = 1; node <= peers->highest; node++)
        bits |= (uint64_t)peers_is_alive(peers, node) << (node - 1);
    return bits;
}

void manage_create_entity(struct gateway *gateway, uint64_t namespace_id, enum entity_kind kind, struct bytes name,
                          const struct settings *settings, struct call *call)
{
    struct error error;
    if (entity_name_check(name, &error) != RB_OK) {
        gateway_refuse(gateway, call, &error);
        return;
    }
    struct request *request = request_new(OPERATION_CREATE_ENTITY);
    buffer_put_varint(&request->operation, namespace_id);
    buffer_put_u8(&request->operation, (uint8_t)kind);
    buffer_put_sized(&request->operation, name);
    settings_write(&request->operation, settings);
    buffer_put_u64(&request->operation, live_nodes(gateway->peers));
    submit(gateway, request, true, call);
}

void manage_delete_entity(struct gateway *gateway, uint64_t entity, struct call *call)
{
    struct request *request = request_new(OPERATION_DELETE_ENTITY);
    buffer_put_varint(&request->operation, entity);
    submit(gateway, request, false, call);
}

void manage_inspect_entity(struct gateway *gateway, uint64_t entity, struct inspect_call *call)
{
    struct change_in_progress *change = start(gateway, &call->call);
    change->inspection = call;
    change->entity = entity;
    timer_start(&change->retry, 0);
}
