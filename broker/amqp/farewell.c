#include "broker/amqp/farewell.h"

#include "broker/amqp/receive_link.h"

enum {
    LOOK_MS = 25,
    /* Of the time allowed, a quarter and at least this much is kept for the stages after the first. */
    LAST_STAGES_MS = 1000,
    /* After its last message, a session's holder may yet store the session's state. */
    SESSION_REST_MS = 2000,
    PAUSE_MS_MAX = 250,
    CROSSING_MS = 200,
    /* Given an answer and a close together, the Go SDK may report the close. The Python SDK drops the messages that a
     * receive has gathered if its connection closes within 0.4 s of the last. */
    QUIET_MS = 500,
};

static void close_connection(struct client *client)
{
    /* The one condition on which every SDK connects again by itself. */
    amqp_connection_close(&client->wire, "amqp:connection:forced", "this node is draining: connect again");
}

static bool any_link(const struct client *client, bool (*test)(struct link *link))
{
    struct link *link;
    LIST_FOREACH (link, &client->links, in_client)
        if (test(link))
            return true;
    return false;
}

static bool holds_message(struct link *link)
{
    return amqp_link_has_unsettled(link->wire) || amqp_link_is_departing(link->wire);
}

static bool is_finishing_arrival(struct link *link)
{
    return link->may_finish_arrival;
}

static bool is_owed_anything(const struct client *client)
{
    return client->work_bytes > 0 || client->unsent_reply_bytes > 0 || any_link(client, is_finishing_arrival) ||
           client->transport->queued_bytes(client->transport) > 0;
}

static bool takes_credit(const struct link *link)
{
    return !link->wire->attach.client_receives && link->wire->phase == AMQP_LINK_ATTACHED;
}

/* A flow counts the message that is arriving, which lets its sender finish it. */
static void withdraw_credit(struct client *client)
{
    struct link *link;
    LIST_FOREACH (link, &client->links, in_client)
        if (takes_credit(link) && (link->wire->credit > 0 || amqp_link_is_arriving(link->wire)))
            amqp_link_grant(link->wire, 0);
}

static void enter(struct client *client, enum farewell_stage stage, uint64_t now_ms)
{
    client->farewell.stage = stage;
    client->farewell.stage_ms = now_ms;
    task_queue(&client->turn);
}

static void await_settlements(struct client *client, uint64_t now_ms)
{
    struct farewell *farewell = &client->farewell;
    bool holds = client->transactions != NULL || any_link(client, holds_message);
    if (holds)
        farewell->stage_ms = now_ms;
    bool rested = !any_link(client, receive_link_holds_session) || now_ms - farewell->stage_ms >= SESSION_REST_MS;
    if ((holds || !rested) && now_ms < farewell->let_go_ms)
        return;
    enter(client, now_ms + LAST_STAGES_MS / 2 < farewell->deadline_ms ? FAREWELL_PAUSING : FAREWELL_WITHDRAWING,
          now_ms);
}

static void await_crossing(struct client *client, uint64_t now_ms)
{
    struct farewell *farewell = &client->farewell;
    withdraw_credit(client);
    if (client->paused)
        farewell->stage_ms = now_ms;
    if (now_ms - farewell->stage_ms < MIN((uint64_t)CROSSING_MS, (farewell->deadline_ms - now_ms) / 2))
        return;
    struct link *link;
    LIST_FOREACH (link, &client->links, in_client)
        link->may_finish_arrival = amqp_link_is_arriving(link->wire);
    enter(client, FAREWELL_CLOSING, now_ms);
}

static void look(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, farewell.look);
    struct farewell *farewell = &client->farewell;
    uint64_t now_ms = scheduler_now_ms(timer->scheduler);
    bool busy = farewell->stirred || is_owed_anything(client);
    farewell->stirred = false;
    if (busy)
        farewell->busy_ms = now_ms;
    if (now_ms >= farewell->deadline_ms ||
        (farewell->stage == FAREWELL_CLOSING && now_ms - farewell->busy_ms >= QUIET_MS)) {
        close_connection(client);
        return;
    }
    timer_start(timer, LOOK_MS);
    if (farewell->stage == FAREWELL_SETTLING)
        await_settlements(client, now_ms);
    else if (farewell->stage == FAREWELL_PAUSING && (!busy || now_ms - farewell->stage_ms >= PAUSE_MS_MAX))
        enter(client, FAREWELL_WITHDRAWING, now_ms);
    else if (farewell->stage == FAREWELL_WITHDRAWING)
        await_crossing(client, now_ms);
}

static void ask_to_leave(struct guest *guest, uint64_t within_ms)
{
    struct client *client = CONTAINER_OF(guest, struct client, farewell.guest);
    struct farewell *farewell = &client->farewell;
    uint64_t now_ms = scheduler_now_ms(farewell->look.scheduler);
    uint64_t last_stages_ms = MAX(within_ms / 4, (uint64_t)LAST_STAGES_MS);
    farewell->deadline_ms = MIN(farewell->deadline_ms, now_ms + within_ms);
    farewell->let_go_ms = MIN(farewell->let_go_ms, now_ms + within_ms - MIN(within_ms, last_stages_ms));
    if (farewell->stage != FAREWELL_NONE)
        return;
    farewell->busy_ms = now_ms;
    enter(client, FAREWELL_SETTLING, now_ms);
    timer_start(&farewell->look, LOOK_MS);
    struct link *link;
    LIST_FOREACH (link, &client->links, in_client)
        receive_link_stop_delivering(link);
}

void farewell_init(struct client *client)
{
    struct farewell *farewell = &client->farewell;
    *farewell = (struct farewell){.guest.ask_to_leave = ask_to_leave, .deadline_ms = NEVER, .let_go_ms = NEVER};
    timer_init(&farewell->look, gateway_scheduler(client->gateway), look);
    if (!gateway_add_guest(client->gateway, &farewell->guest))
        farewell->stage = FAREWELL_CLOSING;
}

void farewell_free(struct client *client)
{
    timer_stop(&client->farewell.look);
    gateway_remove_guest(client->gateway, &client->farewell.guest);
}

void farewell_note_open(struct client *client)
{
    if (client->farewell.stage != FAREWELL_NONE)
        close_connection(client);
}

void farewell_grant(struct link *link, uint32_t credit)
{
    if (link->client->farewell.stage < FAREWELL_WITHDRAWING)
        amqp_link_grant(link->wire, credit);
}

bool farewell_admits(struct link *link, const struct amqp_arrival *arrival)
{
    enum farewell_stage stage = link->client->farewell.stage;
    if (stage < FAREWELL_WITHDRAWING)
        return true;
    /* Before the answer, so that the sender's count of its credit is 0 again when it goes on. */
    amqp_link_grant(link->wire, 0);
    /* One that expects no answer would not be sent again. */
    bool admitted = stage == FAREWELL_WITHDRAWING || link->may_finish_arrival || arrival->settled;
    link->may_finish_arrival = false;
    link->client->farewell.stirred |= admitted;
    return admitted;
}

enum status farewell_check_declare(const struct client *client, struct error *error)
{
    if (client->farewell.stage == FAREWELL_NONE ||
        (client->farewell.stage == FAREWELL_SETTLING && any_link(client, holds_message)))
        return RB_OK;
    return error_set(error, RB_BUSY, "this node is draining, and begins no more transactions");
}
