#include "broker/cli/relay/bridge.h"

#include "broker/cli/relay/uplink.h"

struct bridge {
    struct agent *agent;
    struct uplink uplink;
    struct transport *local; /* NULL while there is none */
    struct transport_handler handler;
    size_t attempts_left; /* with other nodes */
    bool is_far_done;     /* nothing more comes from the relay */
    bool is_broken;       /* and nothing more can go there */
    bool is_whole;        /* what came from there ended in good order */

    /* Of an exposed service */
    struct dial dial;
    const struct endpoint *node;
    char *address;
};

static bool is_drained(const struct transport *transport)
{
    return transport != NULL && transport->queued_bytes(transport) == 0;
}

static void end_local_output(struct bridge *bridge)
{
    struct transport *local = bridge->local;
    stream_reset_on_close(local, !bridge->is_whole);
    if (!bridge->is_whole)
        stream_abort(local, NULL);
    else if (bridge->is_broken || bridge->uplink.has_sent_close)
        local->close(local);
    else
        stream_end_output(local);
}

/* Each side is read while the other keeps up, and is closed only when all that came for it has been written. */
static void review(struct bridge *bridge)
{
    struct transport *local = bridge->local, *far = bridge->uplink.transport;
    if (local != NULL)
        local->pause(local, !bridge->uplink.is_open || transport_is_congested(far));
    if (far != NULL)
        far->pause(far, local != NULL && transport_is_congested(local));
    if (bridge->is_far_done && is_drained(local))
        end_local_output(bridge);
    if (local == NULL && bridge->uplink.is_open) {
        uplink_send_close(&bridge->uplink, CLOSE_GOING_AWAY);
        if (is_drained(far))
            far->close(far);
    }
    if (local == NULL && !uplink_is_in_use(&bridge->uplink)) {
        free(bridge->address);
        free(bridge);
    }
}

static struct bridge *bridge_of_local(struct transport_handler *handler)
{
    return CONTAINER_OF(handler, struct bridge, handler);
}

static size_t local_received(struct transport_handler *handler, struct bytes input)
{
    uplink_send(&bridge_of_local(handler)->uplink, OPCODE_BINARY, input);
    review(bridge_of_local(handler));
    return input.size;
}

static void local_ended(struct transport_handler *handler)
{
    uplink_send_close(&bridge_of_local(handler)->uplink, CLOSE_NORMAL);
    review(bridge_of_local(handler));
}

static void local_wrote(struct transport_handler *handler)
{
    review(bridge_of_local(handler));
}

static void local_closed(struct transport_handler *handler)
{
    bridge_of_local(handler)->local = NULL;
    review(bridge_of_local(handler));
}

static struct bridge *bridge_of_far(struct uplink *uplink)
{
    return CONTAINER_OF(uplink, struct bridge, uplink);
}

static void far_changed(struct uplink *uplink)
{
    if (uplink->is_open)
        bridge_of_far(uplink)->attempts_left = 0;
    review(bridge_of_far(uplink));
}

static void far_received(struct uplink *uplink, const struct fragment *fragment)
{
    struct bridge *bridge = bridge_of_far(uplink);
    if (fragment->opcode == OPCODE_CLOSE) {
        bridge->is_far_done = true;
        bridge->is_broken = fragment->payload.size >= 2 && load_u16(fragment->payload.data) != CLOSE_NORMAL;
        bridge->is_whole = !bridge->is_broken;
    } else if (bridge->local != NULL) {
        buffer_put(&bridge->local->output, fragment->payload);
        bridge->local->flush(bridge->local);
    }
    review(bridge);
}

static void far_closed(struct uplink *uplink, unsigned refusal, const char *reason)
{
    struct bridge *bridge = bridge_of_far(uplink);
    struct agent *agent = bridge->agent;
    if (bridge->attempts_left > 0 && bridge->local != NULL && !agent->is_stopping) {
        if ((refusal == 0 || refusal == 503) && --bridge->attempts_left > 0) {
            agent_shun_node(agent, uplink->node);
            uplink_open(uplink, agent, "connect");
            return;
        }
        terminal_line(stderr, "raftbus: cannot connect to the relay %s: %s", agent->destination.relay, reason);
    }
    bridge->is_far_done = bridge->is_broken = true;
    review(bridge);
}

static struct bridge *bridge_new(struct agent *agent)
{
    struct bridge *bridge = NEW(struct bridge);
    *bridge = (struct bridge){
        .agent = agent,
        .uplink = {.opened = far_changed, .received = far_received, .wrote = far_changed, .closed = far_closed},
        .handler = {local_received, local_wrote, local_closed}};
    return bridge;
}

static void take_local(struct bridge *bridge, struct transport *local)
{
    bridge->local = local;
    local->handler = &bridge->handler;
    local->pause(local, true);
    stream_when_input_ends(local, local_ended);
    stream_reset_on_close(local, true); /* A stream that is cut must not look whole. */
}

void bridge_forward(struct agent *agent, struct transport *client)
{
    struct bridge *bridge = bridge_new(agent);
    bridge->attempts_left = agent->destination.endpoint_count;
    take_local(bridge, client);
    uplink_open(&bridge->uplink, agent, "connect");
}

static void on_service_dialled(struct dial *dial, struct transport *transport, const char *failure)
{
    struct bridge *bridge = CONTAINER_OF(dial, struct bridge, dial);
    if (transport != NULL)
        take_local(bridge, transport);
    else if (!bridge->agent->is_stopping)
        terminal_line(stderr, "raftbus: cannot connect to %s: %s", endpoint_format(&dial->endpoint).text, failure);
    char *address = text_format(
        "%s%s", bridge->address,
        transport != NULL ? "" : "&sb-hc-statusCode=503&sb-hc-statusDescription=The+exposed+service+is+out+of+reach");
    uplink_open_address(&bridge->uplink, bridge->agent, bridge->node, address);
    free(address);
}

void bridge_expose(struct agent *agent, const struct endpoint *node, const char *address,
                   const struct endpoint *service)
{
    struct bridge *bridge = bridge_new(agent);
    bridge->node = node;
    bridge->address = text_copy(address);
    bridge->dial.done = on_service_dialled;
    agent_dial(agent, service, &bridge->dial);
}
