#include "broker/shard/readiness.h"

#include "broker/shard/parts.h"

enum { PROOF_LIFE_MS = 1000, PATIENCE_MS = 2000 };

static void answer_all(struct readiness *readiness, bool committed)
{
    bool ready = committed && shard_can_serve(CONTAINER_OF(readiness, struct shard, readiness));
    struct waiters waiters = TAILQ_HEAD_INITIALIZER(waiters);
    TAILQ_CONCAT(&waiters, &readiness->waiters, link);
    timer_stop(&readiness->patience);
    struct waiter *waiter, *following;
    TAILQ_FOREACH_SAFE (waiter, &waiters, link, following) {
        if (waiter->call != NULL)
            CONTAINER_OF(waiter->call, struct readiness_call, call)->ready = ready;
        call_finish(&waiter->call, NULL);
        free(waiter);
    }
}

static void on_probed(struct call *probe, const struct error *failure)
{
    struct readiness *readiness = CONTAINER_OF(probe, struct readiness, probe);
    if (failure == NULL)
        *readiness->proven_until_ms = scheduler_now_ms(readiness->gateway->scheduler) + PROOF_LIFE_MS;
    answer_all(readiness, failure == NULL);
}

static void on_impatience(struct timer *timer)
{
    answer_all(CONTAINER_OF(timer, struct readiness, patience), false);
}

void shard_check_readiness(struct shard *shard, struct readiness_call *call)
{
    struct readiness *readiness = &shard->readiness;
    call->ready = shard_can_serve(shard);
    if (!call->ready || scheduler_now_ms(shard->host.scheduler) < *readiness->proven_until_ms) {
        gateway_refuse(readiness->gateway, &call->call, NULL);
        return;
    }
    struct waiter *waiter = NEW(struct waiter);
    call_start(&waiter->call, &call->call);
    TAILQ_INSERT_TAIL(&readiness->waiters, waiter, link);
    if (!timer_is_running(&readiness->patience))
        timer_start(&readiness->patience, PATIENCE_MS);
    if (!call_is_running(&readiness->probe))
        channel_submit(channel_to(readiness->gateway, CATALOG_GROUP), request_new(OPERATION_NOTHING),
                       &readiness->probe);
}

void readiness_init(struct readiness *readiness, struct gateway *gateway, atomic_uint_fast64_t *proven_until_ms)
{
    *readiness = (struct readiness){.gateway = gateway, .proven_until_ms = proven_until_ms, .probe.done = on_probed};
    TAILQ_INIT(&readiness->waiters);
    timer_init(&readiness->patience, gateway->scheduler, on_impatience);
}

void readiness_free(struct readiness *readiness)
{
    call_cancel(&readiness->probe);
    struct waiter *waiter;
    TAILQ_FOREACH (waiter, &readiness->waiters, link)
        if (waiter->call != NULL)
            call_cancel(waiter->call);
    answer_all(readiness, false);
}
