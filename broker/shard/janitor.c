#include "broker/shard/janitor.h"

#include "broker/catalog/edit.h"
#include "broker/gateway/manage.h"
#include "broker/gateway/routes.h"

enum {
    ROUND_MS = 5000,
    VISITS_MAX = 256,
    BUSY_AGAIN_MS = 60000,
    /* Groups agree on the time only roughly. */
    CLOCK_MARGIN_MS = 3000,
};

struct visit {
    struct job job;
    struct janitor *janitor;
    struct address address;
    uint64_t version, limit_ms, idle_since_ms, frozen_until_ms;
    size_t frozen;
    struct inspect_call step;
};

static struct visit *visit_of(struct call *step)
{
    return CONTAINER_OF(step, struct visit, step.call);
}

static void release(struct job *job)
{
    struct visit *visit = CONTAINER_OF(job, struct visit, job);
    visit->janitor->visits--;
    call_cancel(&visit->step.call);
    free(visit);
}

static void come_again(struct visit *visit, uint64_t at_ms)
{
    struct entity *entity = catalog_edit_entity(gateway_catalog(visit->job.gateway), visit->address.entity);
    struct subscription *subscription =
        entity != NULL ? catalog_edit_subscription(entity, visit->address.subscription) : NULL;
    if (subscription != NULL)
        subscription->idle_check_ms = at_ms;
    else if (entity != NULL && visit->address.subscription == 0)
        entity->idle_check_ms = at_ms;
    job_finish(&visit->job, NULL);
}

static void on_deleted(struct call *step, const struct error *failure)
{
    struct visit *visit = visit_of(step);
    if (failure == NULL)
        log_write(visit->job.gateway->scheduler->platform, LOG_INFO, "deleted idle %s %" PRIu64,
                  visit->address.subscription != 0 ? "subscription of entity" : "entity", visit->address.entity);
    job_finish(&visit->job, NULL);
}

static void on_freeze_answered(struct call *step, struct reader *result)
{
    struct visit *visit = visit_of(step);
    uint64_t until_ms = reader_varint(result);
    visit->frozen_until_ms = MIN(visit->frozen_until_ms, until_ms);
    visit->frozen++;
}

static void freeze_next(struct call *step, const struct error *failure)
{
    struct visit *visit = visit_of(step);
    struct gateway *gateway = visit->job.gateway;
    const struct entity *entity = catalog_entity(gateway_catalog(gateway), visit->address.entity);
    if (failure != NULL || entity == NULL) {
        job_finish(&visit->job, NULL);
    } else if (visit->frozen == entity->partition_count) {
        step->done = on_deleted;
        manage_delete_if(gateway, entity->id, visit->address.subscription, visit->version,
                         visit->frozen_until_ms - CLOCK_MARGIN_MS, step);
    } else {
        struct request *request = request_new(OPERATION_FREEZE);
        buffer_put_varint(&request->operation, visit->address.subscription);
        buffer_put_varint(&request->operation, visit->idle_since_ms);
        request->answered = on_freeze_answered;
        step->done = freeze_next;
        channel_submit(channel_to(gateway, entity->partitions[visit->frozen].group), request, step);
    }
}

static void on_inspected(struct call *step, const struct error *failure)
{
    struct visit *visit = visit_of(step);
    const struct entity_counts *counts = &visit->step.counts;
    if (failure != NULL || counts->scheduled > 0 || counts->transferring > 0)
        job_finish(&visit->job, NULL);
    else if (counts->accessed_ms > visit->idle_since_ms)
        come_again(visit, saturating_add(counts->accessed_ms, visit->limit_ms));
    else
        freeze_next(step, NULL);
}

/* One that forwards is never idle. */
static void consider(struct janitor *janitor, struct address address, const struct settings *settings, uint64_t version,
                     uint64_t updated_ms, uint64_t *check_ms)
{
    uint64_t limit_ms = settings->values[SETTING_AUTO_DELETE_ON_IDLE];
    if (limit_ms == FOREVER || settings_text(settings, SETTING_FORWARD_TO).size > 0 || janitor->visits == VISITS_MAX)
        return;
    uint64_t now_ms = gateway_time_ms(janitor->gateway);
    if (now_ms < MAX(*check_ms, saturating_add(updated_ms, limit_ms)))
        return;
    *check_ms = now_ms + BUSY_AGAIN_MS;
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){.janitor = janitor,
                            .address = address,
                            .version = version,
                            .limit_ms = limit_ms,
                            .idle_since_ms = now_ms - limit_ms,
                            .frozen_until_ms = NEVER,
                            .step.call.done = on_inspected};
    janitor->visits++;
    job_start(&visit->job, janitor->gateway, NULL, release);
    manage_inspect(janitor->gateway, address.entity, address.subscription, &visit->step);
}

/* A change to a subscription is a use of its topic. */
static void consider_entity(struct janitor *janitor, struct entity *entity)
{
    uint64_t updated_ms = entity->updated_ms;
    for (struct subscription *each = entity->subscriptions; each != NULL; each = each->by_number.next) {
        consider(janitor, (struct address){.entity = entity->id, .subscription = each->number}, &each->settings,
                 each->version, each->updated_ms, &each->idle_check_ms);
        updated_ms = MAX(updated_ms, each->updated_ms);
    }
    consider(janitor, (struct address){.entity = entity->id}, &entity->settings, entity->version, updated_ms,
             &entity->idle_check_ms);
}

static void make_round(struct timer *timer)
{
    struct janitor *janitor = CONTAINER_OF(timer, struct janitor, round);
    struct keeper *keeper = janitor->gateway->keeper;
    timer_start(timer, ROUND_MS);
    if (!keeper->started || !keeper->service.open)
        return;
    for (struct entity *entity = keeper->catalog.entities; entity != NULL; entity = entity->by_id.next)
        consider_entity(janitor, entity);
}

void janitor_init(struct janitor *janitor, struct gateway *gateway)
{
    *janitor = (struct janitor){.gateway = gateway};
    timer_init(&janitor->round, gateway->scheduler, make_round);
    timer_start(&janitor->round, ROUND_MS);
}

void janitor_free(struct janitor *janitor)
{
    timer_stop(&janitor->round);
}
