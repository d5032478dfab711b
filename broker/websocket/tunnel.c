#include "broker/websocket/tunnel.h"

#include "proto/websocket/websocket.h"

enum { TRIM_PERIOD_MS = 1000 };

struct tunnel {
    struct transport transport;
    struct transport_handler wire_handler;
    struct transport *wire;
    struct websocket websocket;
    struct buffer input; /* unmasked, and not used yet */
    struct task resume;
    struct timer trim;
    bool paused;
    bool owes_replies; /* the other side pings, and does not read */
};

static struct tunnel *tunnel_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct tunnel, transport);
}

/* A busy tunnel keeps its buffers from turn to turn, and an idle one holds none. */
static void trim_later(struct tunnel *tunnel)
{
    if (!timer_is_running(&tunnel->trim))
        timer_start(&tunnel->trim, TRIM_PERIOD_MS);
}

static void trim(struct timer *timer)
{
    struct tunnel *tunnel = CONTAINER_OF(timer, struct tunnel, trim);
    if (tunnel->input.size == 0)
        buffer_free(&tunnel->input);
    if (tunnel->transport.output.size == 0)
        buffer_free(&tunnel->transport.output);
}

static void update_pause(struct tunnel *tunnel)
{
    tunnel->wire->pause(tunnel->wire, tunnel->paused || tunnel->owes_replies);
}

static void flush(struct transport *transport)
{
    struct tunnel *tunnel = tunnel_of(transport);
    if (transport->output.size == 0)
        return;
    websocket_send(&tunnel->websocket, &(struct websocket_part){buffer_bytes(&transport->output), .is_last = true});
    transport->output.size = 0;
    tunnel->wire->flush(tunnel->wire);
    trim_later(tunnel);
}

static size_t queued_bytes(const struct transport *transport)
{
    const struct transport *wire = tunnel_of(transport)->wire;
    return transport->output.size + wire->queued_bytes(wire);
}

static void set_paused(struct transport *transport, bool paused)
{
    struct tunnel *tunnel = tunnel_of(transport);
    if (tunnel->paused && !paused)
        task_queue(&tunnel->resume);
    tunnel->paused = paused;
    update_pause(tunnel);
}

static void close_gently(struct transport *transport)
{
    struct tunnel *tunnel = tunnel_of(transport);
    flush(transport);
    websocket_close(&tunnel->websocket, WSLAY_CODE_NORMAL_CLOSURE, "");
    tunnel->input.size = 0;
    tunnel->wire->close(tunnel->wire);
}

static void offer(struct tunnel *tunnel)
{
    struct transport_handler *handler = tunnel->transport.handler;
    if (tunnel->paused || tunnel->input.size == 0)
        return;
    size_t used = handler->received(handler, buffer_bytes(&tunnel->input));
    buffer_drop_front(&tunnel->input, MIN(used, tunnel->input.size)); /* The handler may have closed it. */
    trim_later(tunnel);
}

static void resume(struct task *task)
{
    offer(CONTAINER_OF(task, struct tunnel, resume));
}

static void take_part(struct websocket *websocket, const struct websocket_part *part)
{
    if (part->is_text)
        websocket_close(websocket, WSLAY_CODE_UNSUPPORTED_DATA, "only binary messages are taken here");
    else
        buffer_put(&CONTAINER_OF(websocket, struct tunnel, websocket)->input, part->bytes);
}

static size_t wire_received(struct transport_handler *handler, struct bytes input)
{
    struct tunnel *tunnel = CONTAINER_OF(handler, struct tunnel, wire_handler);
    struct transport *wire = tunnel->wire;
    size_t output_before = wire->output.size;
    websocket_receive(&tunnel->websocket, input);
    if (wire->output.size > output_before) {
        wire->flush(wire);
        tunnel->owes_replies = transport_is_congested(wire);
        update_pause(tunnel);
    }
    offer(tunnel); /* What came before a closing frame counts: it may hold settlements. */
    if (tunnel->websocket.closed)
        close_gently(&tunnel->transport);
    return input.size;
}

static void wire_writable(struct transport_handler *handler)
{
    struct tunnel *tunnel = CONTAINER_OF(handler, struct tunnel, wire_handler);
    tunnel->owes_replies = false;
    update_pause(tunnel);
    if (tunnel->transport.handler->writable != NULL)
        tunnel->transport.handler->writable(tunnel->transport.handler);
}

static void wire_closed(struct transport_handler *handler)
{
    struct tunnel *tunnel = CONTAINER_OF(handler, struct tunnel, wire_handler);
    tunnel->transport.handler->closed(tunnel->transport.handler);
    task_cancel(&tunnel->resume);
    timer_stop(&tunnel->trim);
    websocket_free(&tunnel->websocket);
    buffer_free(&tunnel->input);
    buffer_free(&tunnel->transport.output);
    free(tunnel);
}

struct transport *tunnel_open(struct scheduler *scheduler, struct transport *wire)
{
    struct tunnel *tunnel = NEW(struct tunnel);
    tunnel->transport = *wire; /* for all that it says of the other side */
    tunnel->transport.output = (struct buffer){0};
    tunnel->transport.carrier = wire;
    tunnel->transport.flush = flush;
    tunnel->transport.queued_bytes = queued_bytes;
    tunnel->transport.pause = set_paused;
    tunnel->transport.close = close_gently;
    tunnel->wire_handler = (struct transport_handler){wire_received, wire_writable, wire_closed};
    tunnel->wire = wire;
    websocket_init(&tunnel->websocket, &wire->output, take_part);
    task_init(&tunnel->resume, scheduler, STAGE_WORK, resume);
    timer_init(&tunnel->trim, scheduler, trim);
    wire->handler = &tunnel->wire_handler;
    return &tunnel->transport;
}
