/* Joins the engine to the transport, and decides when the socket is read. */
#include "broker/amqp/client.h"

#include "broker/amqp/link.h"
#include "broker/amqp/transactions.h"

static struct client *client_of(struct amqp_connection *wire)
{
    return CONTAINER_OF(wire, struct client, wire);
}

static void retry_links(struct client *client)
{
    client->retry_waiting_links = true;
    task_queue(&client->turn);
}

void client_add_work(struct client *client, size_t bytes)
{
    client->work_bytes += bytes + WORK_OVERHEAD_BYTES;
}

void client_remove_work(struct client *client, size_t bytes)
{
    bool withheld_credit = client->work_bytes >= WORK_BYTES_FOR_CREDIT;
    client->work_bytes -= bytes + WORK_OVERHEAD_BYTES;
    client->farewell.stirred = true;
    if (withheld_credit)
        retry_links(client);
}

static void room_made(struct call *call, const struct error *failure)
{
    (void)failure;
    struct client *client = CONTAINER_OF(call, struct client, room);
    client->overran_room = false;
    retry_links(client);
}

static void await_room(struct client *client)
{
    if (!call_is_running(&client->room))
        gateway_await_room(client->gateway, client->credentials.namespace_id, &client->room);
}

bool client_may_have_credit(struct client *client)
{
    if (client->work_bytes >= WORK_BYTES_FOR_CREDIT)
        return false;
    if (gateway_has_room(client->gateway, client->credentials.namespace_id))
        return true;
    await_room(client);
    return false;
}

void client_note_send(struct client *client)
{
    if (!gateway_is_overrun(client->gateway, client->credentials.namespace_id))
        return;
    client->overran_room = true;
    await_room(client);
}

/* The broker, not the client, is the slow one. Each of these ends by itself. */
static bool is_held_up(const struct client *client)
{
    return client->wire.phase == AMQP_CHECKING_LOGIN || client->work_bytes >= WORK_BYTES_FOR_READING ||
           client->overran_room || client->backed_up_inflows > 0 || client->farewell.stage == FAREWELL_PAUSING ||
           tenant_is_waiting(&client->tenant);
}

static bool should_pause(const struct client *client)
{
    size_t output_bytes_max = client->wire.trusted ? OUTPUT_BYTES_FOR_READING : TRANSPORT_CONGESTED_BYTES;
    return is_held_up(client) || client->transport->queued_bytes(client->transport) >= output_bytes_max;
}

static void set_paused(struct client *client, bool paused)
{
    if (client->paused != paused)
        client->transport->pause(client->transport, paused);
    client->paused = paused;
}

/* Lets go of everything in the broker. What the client had asked for goes on without it. */
static void release(struct client *client)
{
    if (client->released)
        return;
    client->released = true;
    amqp_connection_free(&client->wire);
    credentials_free(client);
    farewell_free(client);
    buffer_free(&client->jms.id);
    tenant_free(client);
    catalog_unwatch(&client->watcher);
    call_cancel(&client->room);
    timer_stop(&client->tick);
    task_cancel(&client->turn);
    task_cancel(&client->severance);
}

static void finish_severance(struct task *task)
{
    release(CONTAINER_OF(task, struct client, severance));
}

static void close_without_goodbye(struct transport *transport)
{
    if (transport->carrier != NULL) /* First, or a WebSocket would send its closing frame. */
        transport->carrier->close(transport->carrier);
    transport->close(transport);
}

void client_sever(struct client *client)
{
    close_without_goodbye(client->transport);
    task_queue(&client->severance);
}

static void meet_faults(struct guest *guest)
{
    links_meet_faults(CONTAINER_OF(guest, struct client, farewell.guest));
}

static void hang_up(struct client *client)
{
    const struct amqp_fault *fault = &client->wire.fault;
    if (fault->condition != NULL && client->farewell.stage == FAREWELL_NONE)
        log_event(gateway_scheduler(client->gateway)->platform, LOG_INFO, "closed an AMQP connection",
                  LOG_FIELDS("client", client->transport->peer_address, "condition", fault->condition, "cause",
                             fault->description));
    release(client);
    if (client->wire.hung_up)
        close_without_goodbye(client->transport);
    else
        client->transport->close(client->transport);
}

static void take_turn(struct task *task)
{
    struct client *client = CONTAINER_OF(task, struct client, turn);
    tenant_review(client);
    if (tenant_is_waiting(&client->tenant) && !client->tenant.welcomed)
        return;
    if (client->retry_waiting_links) {
        client->retry_waiting_links = false;
        links_retry_waiting(client);
    }
    amqp_connection_flush(&client->wire);
    if (client->transport->output.size > 0)
        client->transport->flush(client->transport);
    tenant_count_output(client);
    if (client->wire.phase == AMQP_FINISHED)
        hang_up(client);
    else if (client->paused && !should_pause(client))
        set_paused(client, false);
}

static size_t take_frames(struct client *client, struct bytes input)
{
    size_t used = 0;
    for (tenant_review(client); !should_pause(client); tenant_review(client)) {
        bool was_whole = client->wire.partial_bytes == 0;
        size_t frame_size = amqp_connection_receive(&client->wire, bytes_after(input, used));
        if (frame_size == 0)
            return used;
        used += frame_size;
        if (was_whole && client->wire.partial_bytes > 0)
            client_note_send(client);
    }
    set_paused(client, true);
    return used;
}

static size_t transport_received(struct transport_handler *handler, struct bytes input)
{
    struct client *client = CONTAINER_OF(handler, struct client, handler);
    uint64_t began_ns = tenant_begin_listening(client);
    size_t used = take_frames(client, input);
    tenant_end_listening(client, began_ns);
    return used;
}

static void transport_writable(struct transport_handler *handler)
{
    struct client *client = CONTAINER_OF(handler, struct client, handler);
    tenant_count_output(client);
    if (!client->released && (client->paused || !TAILQ_EMPTY(&client->waiting_links)))
        retry_links(client);
}

static void transport_closed(struct transport_handler *handler)
{
    struct client *client = CONTAINER_OF(handler, struct client, handler);
    release(client);
    free(client);
}

static void tick(struct timer *timer)
{
    struct client *client = CONTAINER_OF(timer, struct client, tick);
    amqp_connection_tick(&client->wire, !is_held_up(client));
    timer_start(timer, amqp_connection_tick_ms(&client->wire));
}

static void catalog_changed(struct catalog_watcher *watcher, uint64_t entity)
{
    struct client *client = CONTAINER_OF(watcher, struct client, watcher);
    links_review(client, entity); /* First, so that a deleted entity is not reported as a lost key. */
    if (entity == 0 || credentials_come_from(client, entity))
        credentials_review(client);
}

static void wire_login(struct amqp_connection *wire, struct bytes hostname, struct bytes user, struct bytes password)
{
    credentials_set_host(client_of(wire), hostname);
    credentials_log_in(client_of(wire), user, password);
}

static void wire_opened(struct amqp_connection *wire, const struct amqp_open *open)
{
    jms_client_read(&client_of(wire)->jms, open);
    introduction_note_open(client_of(wire), open);
    credentials_set_host(client_of(wire), open->hostname);
    credentials_note_open(client_of(wire));
    timer_start(&client_of(wire)->tick, amqp_connection_tick_ms(wire));
    farewell_note_open(client_of(wire));
}

static void wire_attached(struct amqp_connection *wire, struct amqp_link *link)
{
    link_attach(client_of(wire), link);
}

static void wire_unblocked(struct amqp_connection *wire)
{
    retry_links(client_of(wire));
}

static void wire_step_dropped(struct amqp_connection *wire, const struct amqp_transaction_id *transaction)
{
    transactions_doom(client_of(wire), transaction,
                      &(struct error){RB_BUSY, "one of its steps came on a link that had been detached"});
}

static void wire_needs_flush(struct amqp_connection *wire)
{
    task_queue(&client_of(wire)->turn);
}

void amqp_client_serve(struct gateway *gateway, struct transport *transport)
{
    static const struct amqp_connection_handler wire_handler = {
        .login = wire_login,
        .opened = wire_opened,
        .attached = wire_attached,
        .unblocked = wire_unblocked,
        .needs_flush = wire_needs_flush,
        .step_dropped = wire_step_dropped,
    };
    struct client *client = NEW(struct client);
    client->handler = (struct transport_handler){transport_received, transport_writable, transport_closed};
    client->transport = transport;
    client->gateway = gateway;
    client->watcher.changed = catalog_changed;
    client->room.done = room_made;
    TAILQ_INIT(&client->waiting_links);
    amqp_connection_init(&client->wire, &wire_handler, &transport->output);
    client->wire.shared_partial_bytes = gateway_partial_bytes(gateway);
    timer_init(&client->tick, gateway_scheduler(gateway), tick);
    task_init(&client->turn, gateway_scheduler(gateway), STAGE_FLUSH, take_turn);
    task_init(&client->severance, gateway_scheduler(gateway), STAGE_WORK, finish_severance);
    credentials_init(client);
    farewell_init(client);
    client->farewell.guest.meet_faults = meet_faults;
    gateway_watch_catalog(gateway, &client->watcher);
    transport->handler = &client->handler;
}
