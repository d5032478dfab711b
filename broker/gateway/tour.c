#include "broker/gateway/tour.h"

static void release(struct job *job)
{
    struct tour *tour = CONTAINER_OF(job, struct tour, job);
    call_cancel(&tour->step);
    free(tour);
}

static bool go_on(struct tour *tour, struct error *error)
{
    const struct entity *entity = route_entity(tour->job.gateway, tour->address, error);
    struct request *request = entity != NULL ? tour->next(tour, entity) : NULL;
    if (request != NULL)
        channel_submit(channel_to(tour->job.gateway, entity->partitions[tour->partition].group), request, &tour->step);
    return request != NULL;
}

/* A failure that calls for a repeat goes before one that is final. */
static void note_outcome(struct tour *tour, const struct error *failure)
{
    tour->has_succeeded |= failure == NULL;
    if (failure != NULL && (tour->failure.code == RB_OK || failure->code == RB_BUSY || failure->code == RB_TIMEOUT))
        tour->failure = *failure;
}

static void on_step_done(struct call *step, const struct error *failure)
{
    struct tour *tour = tour_of(step);
    struct error error = {0};
    note_outcome(tour, failure);
    bool goes_on = failure == NULL || (tour->persists && failure->code != RB_TIMEOUT);
    if (goes_on && tour->job.caller != NULL && go_on(tour, &error))
        return;
    if (error.code != RB_OK)
        note_outcome(tour, &error);
    if (tour->persists && tour->has_succeeded && tour->failure.code != RB_OK) {
        error_wrap(&tour->failure, "it is done in some of the partitions, but not in all");
        tour->failure.code = tour->failure.code == RB_BUSY ? RB_TIMEOUT : tour->failure.code;
    }
    job_finish(&tour->job, tour->committed || tour->failure.code == RB_OK ? NULL : &tour->failure);
}

void tour_start(struct tour *tour, struct gateway *gateway, struct call *call)
{
    struct error error = {0};
    job_start(&tour->job, gateway, call, release);
    tour->step.done = on_step_done;
    if (go_on(tour, &error))
        return;
    call_cancel(call);
    job_finish(&tour->job, NULL);
    gateway_refuse(gateway, call, error.code != RB_OK ? &error : NULL);
}

bool tour_advance(struct tour *tour, const struct entity *entity)
{
    tour->partition += tour->started;
    tour->started = true;
    return tour->partition < entity->partition_count;
}

void tour_pass_deadline(struct call *step, struct reader *result)
{
    if (tour_of(step)->job.caller != NULL)
        answer_with_deadline(tour_of(step)->job.caller, result);
}
