#include "broker/relay/party.h"

#include "broker/admin/http_server.h"

enum {
    SCANT_ROOM_BYTES = 16 * 1024, /* while its namespace is short of memory */
    FAREWELL_FRACTION = 4,        /* of a drain's time; most relayed connections would not end by themselves */
};

static void count_memory(struct party *party, size_t bytes)
{
    if (party->meter != NULL)
        party->meter->outgoing_bytes += bytes - party->counted_bytes;
    party->counted_bytes = party->meter != NULL ? bytes : 0;
}

static void regulate(struct party *party)
{
    if (party->is_closing)
        return;
    struct transport *transport = party->transport;
    struct pipe *pipe = party->pipe;
    size_t unread_bytes = transport->queued_bytes(transport);
    count_memory(party, unread_bytes + (pipe != NULL ? pipe_queued_bytes(pipe) : 0));
    size_t room_bytes = party->meter != NULL && meter_may_deliver(party->meter) ? PIPE_ROOM_BYTES : SCANT_ROOM_BYTES;
    if (pipe != NULL)
        pipe_set_room(pipe, room_bytes - MIN(room_bytes, unread_bytes));
    transport->pause(transport,
                     party->is_deaf || call_is_running(&party->turn) || (pipe != NULL && pipe_is_congested(pipe)));
}

void party_flush(struct party *party)
{
    if (party->transport->output.size > 0)
        party->transport->flush(party->transport);
    regulate(party);
}

void party_set_deaf(struct party *party, bool is_deaf)
{
    party->is_deaf = is_deaf;
    regulate(party);
}

bool party_is_drained(const struct party *party)
{
    return party->transport->queued_bytes(party->transport) == 0;
}

static void on_turn(struct call *call, const struct error *failure)
{
    (void)failure;
    regulate(CONTAINER_OF(call, struct party, turn));
}

/* Bytes are paid for where they come in, for both gateways that they pass. */
static void charge(struct party *party, size_t bytes)
{
    struct meter *meter = party->meter;
    meter_pay(meter, meter_count_item(meter, 2 * bytes));
    if (meter->paced && meter_balance_ns(meter) <= 0 && !call_is_running(&party->turn))
        gateway_admit(party->gateway, meter->namespace_id, CHORE_LISTEN, &party->turn);
}

static size_t received(struct transport_handler *handler, struct bytes input)
{
    struct party *party = CONTAINER_OF(handler, struct party, handler);
    if (party->is_closing)
        return input.size;
    struct meter *meter = party->meter;
    uint64_t began_ns = meter != NULL ? meter_begin_timing(meter) : 0;
    size_t used = party->class->received(party, input);
    if (meter != NULL && !party->is_closing) {
        meter_end_timing(meter, began_ns);
        charge(party, used);
    }
    party_flush(party);
    return used;
}

static void writable(struct transport_handler *handler)
{
    struct party *party = CONTAINER_OF(handler, struct party, handler);
    regulate(party);
    if (!party->is_closing && party->class->wrote != NULL)
        party->class->wrote(party);
}

static void stop(struct party *party)
{
    if (party->is_closing)
        return;
    party->is_closing = true;
    if (party->class->stop != NULL)
        party->class->stop(party);
    pipe_close(party->pipe);
    party->pipe = NULL;
    timer_stop(&party->deadline);
    timer_stop(&party->farewell);
    task_cancel(&party->review);
    call_cancel(&party->turn);
    seat_give_up(&party->seat);
    if (party->warrant.namespace_id != 0)
        catalog_unwatch(&party->watcher);
}

struct transport *party_give_back(struct party *party)
{
    struct transport *transport = party->transport;
    stop(party);
    count_memory(party, 0);
    meter_release(party->meter);
    gateway_remove_guest(party->gateway, &party->guest);
    warrant_free(&party->warrant);
    party->class->free(party);
    return transport;
}

static void closed(struct transport_handler *handler)
{
    party_give_back(CONTAINER_OF(handler, struct party, handler));
}

void party_close(struct party *party)
{
    stop(party);
    party->transport->close(party->transport);
}

void party_refuse(struct party *party, unsigned status, const struct error *cause)
{
    stop(party);
    http_server_refuse(party->transport, DIALECT_ATOM, status, cause);
}

static void time_out(struct timer *timer)
{
    struct party *party = CONTAINER_OF(timer, struct party, deadline);
    party->class->time_out(party);
}

static void see_off(struct timer *timer)
{
    struct party *party = CONTAINER_OF(timer, struct party, farewell);
    party->class->dismiss(party, CLOSE_GOING_AWAY, &(struct error){RB_BUSY, "this node is draining: connect again"});
}

static void review(struct task *task)
{
    struct party *party = CONTAINER_OF(task, struct party, review);
    struct error error;
    if (party->warrant.namespace_id != 0 &&
        warrant_review(party->gateway, party->transport->peer_address, &party->warrant, &error) != RB_OK)
        party->class->dismiss(
            party, error.code == RB_NOT_FOUND || error.code == RB_DISABLED ? CLOSE_GOING_AWAY : CLOSE_POLICY_VIOLATION,
            &error);
    else if (timer_is_running(&party->farewell) && party->class->wind_down != NULL)
        party->class->wind_down(party);
}

/* This and the next are called while the shard is halted, and leave the work to it. */
static void ask_to_leave(struct guest *guest, uint64_t within_ms)
{
    struct party *party = CONTAINER_OF(guest, struct party, guest);
    uint64_t delay_ms = within_ms / FAREWELL_FRACTION;
    if (party->is_closing || (timer_is_running(&party->farewell) &&
                              party->farewell.due_ms <= scheduler_now_ms(party->farewell.scheduler) + delay_ms))
        return;
    timer_start(&party->farewell, delay_ms);
    task_queue(&party->review);
}

static void on_catalog_changed(struct catalog_watcher *watcher, uint64_t id)
{
    struct party *party = CONTAINER_OF(watcher, struct party, watcher);
    const struct entity *entity = catalog_entity(gateway_catalog(party->gateway), id);
    if (entity == NULL || strcasecmp(entity->name, party->warrant.relay) == 0)
        task_queue(&party->review);
}

static void on_evicted(struct seat *seat, const struct error *cause)
{
    struct party *party = CONTAINER_OF(seat, struct party, seat);
    party->class->dismiss(party, CLOSE_POLICY_VIOLATION, cause);
}

void party_take(struct party *party, const struct party_class *class, struct exchange *exchange)
{
    struct scheduler *scheduler = gateway_scheduler(exchange->gateway);
    *party = (struct party){.class = class,
                            .shard = exchange->service->shard,
                            .gateway = exchange->gateway,
                            .transport = exchange->transport,
                            .handler = {received, writable, closed},
                            .seat.evict = on_evicted,
                            .turn.done = on_turn,
                            .watcher.changed = on_catalog_changed,
                            .guest.ask_to_leave = ask_to_leave};
    timer_init(&party->deadline, scheduler, time_out);
    timer_init(&party->farewell, scheduler, see_off);
    task_init(&party->review, scheduler, STAGE_WORK, review);
    gateway_add_guest(party->gateway, &party->guest);
    exchange->let_go(exchange);
    party->transport->handler = &party->handler;
}

void party_charge_to(struct party *party, uint64_t namespace_id)
{
    party->meter = meter_retain(gateway_meter(party->gateway, namespace_id));
}

bool party_admit(struct party *party, struct warrant *warrant)
{
    party->warrant = *warrant;
    *warrant = (struct warrant){0};
    gateway_watch_catalog(party->gateway, &party->watcher);
    party_charge_to(party, party->warrant.namespace_id);
    struct error error;
    if (meter_take_seat(party->meter, &party->seat, &error) != RB_OK)
        party_refuse(party, failure_http_status(error.code), &error);
    return !party->is_closing;
}
