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
    amqp_connection_close(&client->wire, AMQP_CONNECTION_FORCED, "this node is draining: connect again");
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
    return amqp_link_is_arriving(link->wire) && link->late_sends.fate != LATE_IGNORED;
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

static void withdraw_credit(struct link *link, uint64_t now_ms)
{
    struct late_sends *late = &link->late_sends;
    bool arriving = amqp_link_is_arriving(link->wire);
    /* A flow counts the message that is arriving, which lets its sender finish it. */
    if (link->wire->credit > 0 || arriving)
        amqp_link_grant(link->wire, 0);
    bool crossed = late->first_ms != 0 && now_ms - late->first_ms >= CROSSING_MS && !link->client->paused;
    if (late->fate == LATE_SERVED && (crossed || now_ms + QUIET_MS / 2 >= link->client->farewell.deadline_ms))
        late->fate = arriving ? LATE_FINISHING : LATE_IGNORED;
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
    enter(client, now_ms + LAST_STAGES_MS / 2 < farewell->deadline_ms ? FAREWELL_PAUSING : FAREWELL_CLOSING, now_ms);
}

static void await_quiet(struct client *client, uint64_t now_ms)
{
    struct link *link;
    LIST_FOREACH (link, &client->links, in_client)
        if (takes_credit(link))
            withdraw_credit(link, now_ms);
    if (now_ms - MAX(client->farewell.busy_ms, client->farewell.stage_ms) >= QUIET_MS)
        close_connection(client);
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
    timer_start(timer, LOOK_MS);
    if (now_ms >= farewell->deadline_ms)
        close_connection(client);
    else if (farewell->stage == FAREWELL_SETTLING)
        await_settlements(client, now_ms);
    else if (farewell->stage == FAREWELL_PAUSING && (!busy || now_ms - farewell->stage_ms >= PAUSE_MS_MAX))
        enter(client, FAREWELL_CLOSING, now_ms);
    else if (farewell->stage == FAREWELL_CLOSING)
        await_quiet(client, now_ms);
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
    if (link->client->farewell.stage < FAREWELL_CLOSING)
        amqp_link_grant(link->wire, credit);
}

bool farewell_admits(struct link *link, const struct amqp_arrival *arrival)
{
    struct farewell *farewell = &link->client->farewell;
    struct late_sends *late = &link->late_sends;
    if (farewell->stage < FAREWELL_CLOSING)
        return true;
    /* Before the answer, so that the sender's count of its credit is 0 again when it goes on. */
    amqp_link_grant(link->wire, 0);
    /* One that expects no answer would not be sent again. */
    bool admitted = late->fate != LATE_IGNORED || arrival->settled;
    if (late->fate == LATE_FINISHING)
        late->fate = LATE_IGNORED;
    if (late->first_ms == 0)
        late->first_ms = scheduler_now_ms(farewell->look.scheduler);
    farewell->stirred |= admitted;
    return admitted;
}

enum status farewell_check_declare(const struct client *client, struct error *error)
{
    if (client->farewell.stage == FAREWELL_NONE ||
        (client->farewell.stage == FAREWELL_SETTLING && any_link(client, holds_message)))
        return RB_OK;
    return error_set(error, RB_BUSY, "this node is draining, and begins no more transactions");
}
