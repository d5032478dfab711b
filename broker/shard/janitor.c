#include "broker/shard/janitor.h"

#include "broker/catalog/edit.h"
#include "broker/catalog/pairing.h"
#include "broker/gateway/manage.h"
#include "broker/gateway/sealing.h"

enum { ROUND_MS = 5000, VISITS_MAX = 256, BUSY_AGAIN_MS = 60000 };
/* The whole cluster may have been down until this node reached a majority, and its clients get so long to come back. */
enum { GRACE_MS = 5 * 60 * 1000 };

struct visit {
    struct job job;
    struct janitor *janitor;
    struct address address;
    uint64_t version, limit_ms, idle_since_ms;
    struct inspect_call step;
    LIST_ENTRY(visit) link;
};

/* What entities and subscriptions have alike. */
struct subject {
    const struct settings *settings;
    uint64_t version;
    enum seal sealed;
    uint64_t *check_ms;
};

static bool find_subject(struct gateway *gateway, struct address address, struct subject *subject)
{
    struct entity *entity = catalog_edit_entity(gateway_catalog(gateway), address.entity);
    struct subscription *own = entity != NULL ? catalog_edit_subscription(entity, address.subscription) : NULL;
    if (own != NULL)
        *subject = (struct subject){&own->settings, own->version, own->sealed, &own->idle_check_ms};
    else if (entity != NULL && address.subscription == 0)
        *subject = (struct subject){&entity->settings, entity->version, entity->sealed, &entity->idle_check_ms};
    else
        return false;
    return true;
}

static struct visit *visit_of(struct call *step)
{
    return CONTAINER_OF(step, struct visit, step.call);
}

static void release(struct job *job)
{
    struct visit *visit = CONTAINER_OF(job, struct visit, job);
    LIST_REMOVE(visit, link);
    visit->janitor->visit_count--;
    call_cancel(&visit->step.call);
    free(visit);
}

static void leave(struct call *step, const struct error *failure)
{
    (void)failure;
    job_finish(&visit_of(step)->job, NULL);
}

static void on_deleted(struct call *step, const struct error *failure)
{
    struct visit *visit = visit_of(step);
    if (failure == NULL)
        log_write(visit->job.gateway->scheduler->platform, LOG_INFO, "deleted idle %s %" PRIu64,
                  visit->address.subscription != 0 ? "subscription of entity" : "entity", visit->address.entity);
    leave(step, failure);
}

static void on_inspected(struct call *step, const struct error *failure)
{
    struct visit *visit = visit_of(step);
    const struct entity_counts *counts = &visit->step.counts;
    struct subject subject;
    if (failure != NULL || counts->scheduled > 0 || counts->transferring > 0 ||
        !find_subject(visit->job.gateway, visit->address, &subject)) {
        leave(step, failure);
    } else if (counts->accessed_ms > visit->idle_since_ms) {
        if (subject.version == visit->version)
            *subject.check_ms = saturating_add(counts->accessed_ms, visit->limit_ms);
        leave(step, failure);
    } else {
        step->done = on_deleted;
        sealing_delete_unused(visit->job.gateway, visit->address, visit->version, SEAL_IF_IDLE, step);
    }
}

static bool is_being_visited(const struct janitor *janitor, struct address address)
{
    const struct visit *visit;
    LIST_FOREACH (visit, &janitor->visits, link)
        if (visit->address.entity == address.entity && visit->address.subscription == address.subscription)
            return true;
    return false;
}

/* One that forwards is never idle. A seal was left by a deletion that failed, unless a client set it in this round. */
static void consider(struct janitor *janitor, struct address address, uint64_t updated_ms)
{
    struct subject subject;
    CHECK(find_subject(janitor->gateway, address, &subject));
    uint64_t limit_ms = subject.settings->values[SETTING_AUTO_DELETE_ON_IDLE];
    bool is_stuck = subject.sealed == SEAL_IF_IDLE ||
                    (subject.sealed == SEAL_IF_UNATTENDED && subject.version <= janitor->version_last_round);
    if (!is_stuck && (limit_ms == FOREVER || subject.sealed != SEAL_NONE ||
                      settings_text(subject.settings, SETTING_FORWARD_TO).size > 0))
        return;
    uint64_t now_ms = gateway_time_ms(janitor->gateway);
    bool is_due = now_ms >= MAX(*subject.check_ms, saturating_add(updated_ms, limit_ms)) &&
                  scheduler_now_ms(janitor->round.scheduler) - janitor->usable_since_ms >= GRACE_MS;
    if ((!is_due && !is_stuck) || janitor->visit_count == VISITS_MAX || is_being_visited(janitor, address))
        return;
    *subject.check_ms = now_ms + BUSY_AGAIN_MS;
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){.janitor = janitor,
                            .address = address,
                            .version = subject.version,
                            .limit_ms = limit_ms,
                            .idle_since_ms = now_ms - limit_ms,
                            .step.call.done = is_stuck ? leave : on_inspected};
    LIST_INSERT_HEAD(&janitor->visits, visit, link);
    janitor->visit_count++;
    job_start(&visit->job, janitor->gateway, NULL, release);
    if (is_stuck)
        manage_seal_if(janitor->gateway, address, subject.version, SEAL_NONE, &visit->step.call);
    else
        manage_inspect(janitor->gateway, address.entity, address.subscription, &visit->step);
}

/* A change to a subscription is a use of its topic. */
static void consider_entity(struct janitor *janitor, struct entity *entity)
{
    uint64_t updated_ms = entity->updated_ms;
    for (struct subscription *each = entity->subscriptions; each != NULL; each = each->by_number.next) {
        consider(janitor, (struct address){.entity = entity->id, .subscription = each->number}, each->updated_ms);
        updated_ms = MAX(updated_ms, each->updated_ms);
    }
    consider(janitor, (struct address){.entity = entity->id}, updated_ms);
}

static void make_round(struct timer *timer)
{
    struct janitor *janitor = CONTAINER_OF(timer, struct janitor, round);
    struct keeper *keeper = janitor->gateway->keeper;
    timer_start(timer, ROUND_MS);
    if (!peers_have_majority(janitor->gateway->peers))
        janitor->usable_since_ms = scheduler_now_ms(timer->scheduler);
    if (!keeper->started || !keeper->service.open)
        return;
    struct entity *entity = catalog_edit_entity(&keeper->catalog, janitor->next_entity);
    for (entity = entity != NULL ? entity : keeper->catalog.entities; entity != NULL; entity = entity->by_id.next) {
        if (entity->restore == 0 && !entity_is_copy(entity))
            consider_entity(janitor, entity);
        if (janitor->visit_count == VISITS_MAX)
            break;
    }
    const struct entity *next = entity != NULL ? entity->by_id.next : NULL;
    janitor->next_entity = next != NULL ? next->id : 0; /* or the first would take every round's visits */
    janitor->version_last_round = keeper->catalog.version;
}

void janitor_init(struct janitor *janitor, struct gateway *gateway)
{
    *janitor = (struct janitor){.gateway = gateway, .usable_since_ms = scheduler_now_ms(gateway->scheduler)};
    timer_init(&janitor->round, gateway->scheduler, make_round);
    timer_start(&janitor->round, ROUND_MS);
}

void janitor_free(struct janitor *janitor)
{
    timer_stop(&janitor->round);
}
