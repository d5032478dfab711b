#include "broker/cli/dev/forwarder.h"

enum {
    HEALTH_TIMEOUT_MS = 300, /* a paused node accepts the connection and says nothing */
    ROUND_PAUSE_MS = 50,
    SEARCH_TIMEOUT_MS = 30000, /* then the client is disconnected */
};

static const char HEALTH_REQUEST[] = "GET /$health HTTP/1.1\r\nHost: localhost\r\n\r\n";
static const char HEALTHY[] = "HTTP/1.1 200";

struct end {
    struct transport_handler handler;
    struct transport *transport; /* NULL while there is none */
    struct passage *passage;
};

/* One client's way to a node. It lives until none of its ends has a transport. */
struct passage {
    struct forwarder *forwarder;
    struct end client, node, probe;
    struct timer timer; /* ends a probe, or the pause before the next */
    size_t candidate, probes;
    uint64_t give_up_ms;
};

static struct end *end_of(struct transport_handler *handler)
{
    return CONTAINER_OF(handler, struct end, handler);
}

static struct transport *opposite(const struct end *end)
{
    const struct passage *passage = end->passage;
    return end == &passage->client ? passage->node.transport : passage->client.transport;
}

static void attach(struct end *end, struct transport *transport)
{
    end->transport = transport;
    transport->handler = &end->handler;
}

static struct transport *dial_candidate(struct passage *passage)
{
    struct forwarder *forwarder = passage->forwarder;
    struct endpoint node = {"127.0.0.1", (uint16_t)(forwarder->first_node_port + passage->candidate)};
    struct sockaddr_storage address;
    CHECK(endpoint_to_address(&node, &address));
    return stream_connect(&forwarder->streams, &address);
}

static void free_if_unused(struct passage *passage)
{
    if (passage->client.transport != NULL || passage->node.transport != NULL || passage->probe.transport != NULL)
        return;
    timer_stop(&passage->timer);
    free(passage);
}

static size_t relay(struct transport_handler *handler, struct bytes input)
{
    struct end *end = end_of(handler);
    struct transport *other = opposite(end);
    if (other != NULL) {
        buffer_put(&other->output, input);
        other->flush(other);
        end->transport->pause(end->transport, transport_is_congested(other));
    }
    return input.size;
}

static void resume_opposite(struct transport_handler *handler)
{
    struct transport *other = opposite(end_of(handler));
    if (other != NULL)
        other->pause(other, false);
}

static void close_opposite(struct transport_handler *handler)
{
    struct end *end = end_of(handler);
    struct transport *other = opposite(end);
    end->transport = NULL;
    if (other != NULL)
        other->close(other);
    free_if_unused(end->passage);
}

static size_t read_health(struct transport_handler *handler, struct bytes input)
{
    struct passage *passage = end_of(handler)->passage;
    if (input.size < strlen(HEALTHY))
        return 0;
    stream_abort(passage->probe.transport, NULL);
    if (bytes_start_with(input, bytes_of_text(HEALTHY)) && passage->client.transport != NULL) {
        attach(&passage->node, dial_candidate(passage));
        passage->client.transport->pause(passage->client.transport, false);
    }
    return input.size;
}

static void probe_closed(struct transport_handler *handler)
{
    struct passage *passage = end_of(handler)->passage;
    passage->probe.transport = NULL;
    timer_stop(&passage->timer);
    if (passage->client.transport != NULL && passage->node.transport == NULL) {
        size_t count = passage->forwarder->node_count;
        passage->candidate = (passage->candidate + 1) % count;
        timer_start(&passage->timer, passage->probes % count == 0 ? ROUND_PAUSE_MS : 0);
    }
    free_if_unused(passage);
}

static void search(struct timer *timer)
{
    struct passage *passage = CONTAINER_OF(timer, struct passage, timer);
    if (passage->probe.transport != NULL) {
        stream_abort(passage->probe.transport, NULL);
    } else if (scheduler_now_ms(timer->scheduler) >= passage->give_up_ms) {
        stream_abort(passage->client.transport, NULL);
    } else {
        struct transport *probe = dial_candidate(passage);
        attach(&passage->probe, probe);
        passage->probes++;
        buffer_put(&probe->output, bytes_of_text(HEALTH_REQUEST));
        probe->flush(probe);
        timer_start(timer, HEALTH_TIMEOUT_MS);
    }
}

static void accepted(struct listener *listener, struct transport *transport)
{
    struct forwarder *forwarder = CONTAINER_OF(listener, struct forwarder, listener);
    struct scheduler *scheduler = &forwarder->streams.loop->scheduler;
    struct passage *passage = NEW(struct passage);
    struct end joined = {.handler = {relay, resume_opposite, close_opposite}, .passage = passage};
    *passage = (struct passage){
        .forwarder = forwarder,
        .client = joined,
        .node = joined,
        .probe = {.handler = {read_health, NULL, probe_closed}, .passage = passage},
        .candidate = forwarder->next_node++ % forwarder->node_count,
        .give_up_ms = scheduler_now_ms(scheduler) + SEARCH_TIMEOUT_MS,
    };
    attach(&passage->client, transport);
    transport->pause(transport, true);
    timer_init(&passage->timer, scheduler, search);
    timer_start(&passage->timer, 0);
}

void forwarder_init(struct forwarder *forwarder, struct loop *loop)
{
    *forwarder = (struct forwarder){.listener = {.streams = &forwarder->streams, .accepted = accepted}};
    stream_set_init(&forwarder->streams, loop);
}

void forwarder_close(struct forwarder *forwarder)
{
    listener_close(&forwarder->listener);
    stream_set_close(&forwarder->streams);
}
