#include "broker/gateway/session_keeper.h"

#include "broker/gateway/taps.h"

struct session_keeper {
    struct job job;
    struct receiver *receiver;
    struct receiver_handler handler;
    struct guest guest;
    struct timer farewell;
};

static void release(struct job *job)
{
    struct session_keeper *keeper = CONTAINER_OF(job, struct session_keeper, job);
    gateway_remove_guest(job->gateway, &keeper->guest);
    timer_stop(&keeper->farewell);
    receiver_close(keeper->receiver);
    free(keeper);
}

static void on_session_lost(struct receiver_handler *handler, const struct error *failure)
{
    (void)failure;
    job_finish(&CONTAINER_OF(handler, struct session_keeper, handler)->job, NULL);
}

static void let_go(struct timer *timer)
{
    job_finish(&CONTAINER_OF(timer, struct session_keeper, farewell)->job, NULL);
}

/* The other half of the time is for the release to commit. */
static void ask_to_leave(struct guest *guest, uint64_t within_ms)
{
    struct timer *farewell = &CONTAINER_OF(guest, struct session_keeper, guest)->farewell;
    if (!timer_is_running(farewell) || farewell->due_ms > scheduler_now_ms(farewell->scheduler) + within_ms / 2)
        timer_start(farewell, within_ms / 2);
}

void session_keep(struct receiver *receiver, uint64_t leave_within_ms)
{
    CHECK(receiver->session_tap != NULL && receiver->credit == 0 && !receiver->draining);
    struct session_keeper *keeper = NEW(struct session_keeper);
    *keeper = (struct session_keeper){
        .receiver = receiver, .handler.failed = on_session_lost, .guest.ask_to_leave = ask_to_leave};
    receiver->handler = &keeper->handler;
    job_start(&keeper->job, receiver->gateway, NULL, release);
    timer_init(&keeper->farewell, gateway_scheduler(receiver->gateway), let_go);
    gateway_keep_guest(receiver->gateway, &keeper->guest);
    if (leave_within_ms != NEVER)
        ask_to_leave(&keeper->guest, leave_within_ms);
}
