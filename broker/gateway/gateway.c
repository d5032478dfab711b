/* The gateway itself: its channels, and the calls that wait for the catalog. */
#include "broker/gateway/core.h"

enum { POLL_MS = 20 };

struct scheduler *gateway_scheduler(struct gateway *gateway)
{
    return gateway->scheduler;
}

struct catalog *gateway_catalog(struct gateway *gateway)
{
    return &gateway->keeper->catalog;
}

void gateway_watch_catalog(struct gateway *gateway, struct catalog_watcher *watcher)
{
    catalog_watch(&gateway->watchers, watcher);
}

uint64_t gateway_time_ms(struct gateway *gateway)
{
    return peers_time_ms(gateway->peers);
}

bool gateway_catalog_is_current(struct gateway *gateway)
{
    return keeper_is_current(gateway->keeper, gateway->peers);
}

size_t *gateway_partial_bytes(struct gateway *gateway)
{
    return &gateway->partial_bytes;
}

static struct waiter *add_waiter(struct gateway *gateway, struct waiters *waiters, struct call *call)
{
    struct waiter *waiter = NEW(struct waiter);
    call_start(&waiter->call, call);
    waiter->deadline_ms = scheduler_now_ms(gateway->scheduler) + gateway->request_timeout_ms;
    TAILQ_INSERT_TAIL(waiters, waiter, link);
    task_queue(&gateway->wake);
    return waiter;
}

static void finish_waiter(struct waiters *waiters, struct waiter *waiter, const struct error *failure)
{
    TAILQ_REMOVE(waiters, waiter, link);
    CHECK(TAILQ_FIRST(waiters) != waiter); /* for the analyzer, which cannot follow the list's links */
    call_finish(&waiter->call, failure);
    free(waiter->refusal);
    free(waiter);
}

void gateway_refuse(struct gateway *gateway, struct call *call, const struct error *refusal)
{
    if (call == NULL)
        return;
    struct waiter *waiter = add_waiter(gateway, &gateway->refused, call);
    if (refusal == NULL)
        return;
    waiter->refusal = NEW(struct error);
    *waiter->refusal = *refusal;
}

void gateway_await_catalog(struct gateway *gateway, struct call *call)
{
    add_waiter(gateway, &gateway->for_catalog, call);
}

void gateway_await_version(struct gateway *gateway, uint64_t version, struct call *call)
{
    add_waiter(gateway, &gateway->for_catalog, call)->version = version;
}

/* A node that is not a member yet has no catalog to wait for, and knows that it has none. */
static bool all_have_version(const struct peers *peers, uint64_t version)
{
    for (uint32_t node = 1; node <= peers->highest; node++) {
        const struct peer *peer = &peers->nodes[node];
        if (peer->alive && !peer->joining && peer->catalog_version < version &&
            (peer->catalog_version > 0 || node == peers->self))
            return false;
    }
    return true;
}

static void wake_for_catalog(struct gateway *gateway)
{
    struct error timeout;
    error_set(&timeout, RB_TIMEOUT, "The operation did not complete: this node %s.",
              gateway_catalog(gateway)->version > 0 ? "is not in touch with its cluster"
                                                    : "has not joined a cluster. See `raftbus cluster status`");
    uint64_t now_ms = scheduler_now_ms(gateway->scheduler);
    struct waiters waiting = TAILQ_HEAD_INITIALIZER(waiting);
    TAILQ_CONCAT(&waiting, &gateway->for_catalog, link);
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&waiting)) != NULL;) {
        bool ready = waiter->version > 0 ? all_have_version(gateway->peers, waiter->version)
                                         : gateway_catalog_is_current(gateway);
        if (ready || waiter->call == NULL || waiter->deadline_ms <= now_ms) {
            finish_waiter(&waiting, waiter, ready ? NULL : &timeout);
        } else {
            TAILQ_REMOVE(&waiting, waiter, link);
            TAILQ_INSERT_TAIL(&gateway->for_catalog, waiter, link);
            timer_start(&gateway->poll, POLL_MS);
        }
    }
}

static void wake(struct task *task)
{
    struct gateway *gateway = CONTAINER_OF(task, struct gateway, wake);
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(&gateway->refused)) != NULL;)
        finish_waiter(&gateway->refused, waiter, waiter->refusal);
    if (!TAILQ_EMPTY(&gateway->for_catalog))
        wake_for_catalog(gateway);
}

static void on_poll(struct timer *timer)
{
    task_queue(&CONTAINER_OF(timer, struct gateway, poll)->wake);
}

void gateway_entity_gone(struct error *error)
{
    error_set(error, RB_NOT_FOUND, "The messaging entity was deleted, and could not be found.");
}

void job_start(struct job *job, struct gateway *gateway, struct call *caller, void (*release)(struct job *job))
{
    *job = (struct job){.gateway = gateway, .release = release};
    call_start(&job->caller, caller);
    LIST_INSERT_HEAD(&gateway->jobs, job, link);
}

void job_finish(struct job *job, const struct error *failure)
{
    LIST_REMOVE(job, link);
    call_finish(&job->caller, failure);
    job->release(job);
}

/* A secondary's partition gives way to a fresh copy, which has the same alias. */
static void close_if_deleted(struct gateway *gateway, uint32_t group)
{
    const struct catalog *catalog = gateway_catalog(gateway);
    struct channel *channel = channel_find(gateway, group);
    if (channel == NULL || !catalog_group_is_deleted(catalog, group))
        return;
    struct error failure;
    if (catalog_alias_group(catalog_namespace(catalog, channel->meter->namespace_id), channel->alias) != 0)
        error_set(&failure, RB_BUSY, "This region has a fresh copy of the entity: try again.");
    else
        gateway_entity_gone(&failure);
    channel_free(channel, &failure);
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    struct gateway *gateway = CONTAINER_OF(watcher, struct gateway, watcher);
    if (entity == 0)
        meters_follow_catalog(&gateway->meters);
    catalog_notify(&gateway->watchers, entity);
    task_queue(&gateway->wake);
    if (entity != 0) {
        for (uint32_t index = 0; index < PARTITIONS_MAX; index++)
            close_if_deleted(gateway, (uint32_t)entity + index);
        return;
    }
    struct channel *channel, *following;
    HASH_ITER (hh, gateway->channels, channel, following)
        close_if_deleted(gateway, channel->group);
    for (channel = gateway->channels; channel != NULL; channel = channel->hh.next)
        channel_review_pairing(channel);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    (void)type;
    struct reader reader = reader_of(content);
    struct channel *channel = channel_find(CONTAINER_OF(listener, struct gateway, listener), reader_varint32(&reader));
    if (channel != NULL)
        channel_receive(channel, node, &reader);
}

static void on_peer_event(struct peer_listener *listener, uint32_t node, enum peer_event event)
{
    struct gateway *gateway = CONTAINER_OF(listener, struct gateway, listener);
    task_queue(&gateway->wake);
    if (event == PEER_NEWS)
        return;
    for (struct channel *channel = gateway->channels; channel != NULL; channel = channel->hh.next)
        channel_peer_changed(channel, node, event);
}

void gateway_init(struct gateway *gateway, struct peers *peers, struct keeper *keeper, uint64_t request_timeout_ms,
                  size_t held_bytes_max, uint64_t messaging_units)
{
    *gateway = (struct gateway){.scheduler = peers->scheduler,
                                .peers = peers,
                                .keeper = keeper,
                                .request_timeout_ms = request_timeout_ms,
                                .listener = {.parcel = on_parcel, .event = on_peer_event, .looks_abroad = true},
                                .watcher.changed = on_catalog_changed};
    TAILQ_INIT(&gateway->refused);
    TAILQ_INIT(&gateway->pieces.waiting);
    TAILQ_INIT(&gateway->for_catalog);
    TAILQ_INIT(&gateway->key_waits.list);
    meters_init(&gateway->meters, peers, &keeper->catalog,
                &(struct meters_options){messaging_units, held_bytes_max, request_timeout_ms});
    task_init(&gateway->wake, gateway->scheduler, STAGE_WORK, wake);
    timer_init(&gateway->poll, gateway->scheduler, on_poll);
    injection_init(&gateway->injection, gateway->scheduler);
    peers_listen(peers, &gateway->listener);
    peers_route(peers, PARCEL_TO_GATEWAY, &gateway->listener);
    catalog_watch(&keeper->catalog.watchers, &gateway->watcher);
}

static void forget_waiters(struct waiters *waiters)
{
    for (struct waiter *waiter; (waiter = TAILQ_FIRST(waiters)) != NULL;) {
        if (waiter->call != NULL)
            call_cancel(waiter->call);
        finish_waiter(waiters, waiter, NULL);
    }
}

void gateway_free(struct gateway *gateway)
{
    for (struct job *job; (job = LIST_FIRST(&gateway->jobs)) != NULL;) {
        if (job->caller != NULL)
            call_cancel(job->caller);
        job_finish(job, NULL);
    }
    while (gateway->channels != NULL)
        channel_free(gateway->channels, NULL);
    meters_free(&gateway->meters);
    forget_waiters(&gateway->refused);
    forget_waiters(&gateway->for_catalog);
    catalog_unwatch(&gateway->watcher);
    task_cancel(&gateway->wake);
    timer_stop(&gateway->poll);
    injection_free(&gateway->injection);
}
