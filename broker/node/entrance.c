#include "broker/node/entrance.h"

#include <sys/resource.h>

#include "base/listener.h"
#include "broker/admin/http_server.h"
#include "broker/amqp/client.h"
#include "broker/console/door.h"
#include "broker/node/emulator_door.h"
#include "broker/relay/door.h"
#include "broker/rest/door.h"
#include "broker/websocket/door.h"
#include "proto/proxy.h"

enum {
    TLS_HANDSHAKE_BYTE = 0x16,
    REFUSAL_LOG_PERIOD_MS = 10000,
    DESCRIPTORS_RESERVED = 1536, /* for RocksDB and the peers */
    MONITORING_CONNECTIONS_MAX = 64,
};

static const struct http_door *const HTTP_DOORS[] = {&CONSOLE_DOOR,        &RELAY_DOOR,           &REST_DOOR,
                                                     &AMQP_WEBSOCKET_DOOR, &EMULATOR_HEALTH_DOOR, NULL};

/* One shard's clients. */
struct lobby {
    struct entrance *entrance;
    struct http_service http;
    struct stream_set streams;
    struct listener listener;
    struct metric_source figures;
    uint64_t refusals;
    uint64_t quiet_until_ms; /* refusals are logged sparingly, since anyone can cause them */
};

struct entrance {
    const struct config *config;
    struct crew *crew;
    const struct tls_slot *tls;
    size_t connections_max;
    struct listener door;
    struct stream_set passing;
    size_t dealt_count;
    struct lobby monitoring; /* on the first shard, with sockets of its own, so that a full node can still be watched */
    struct lobby lobbies[];
};

/* A connection whose protocol is not known yet. */
struct arrival {
    struct transport_handler handler;
    struct lobby *lobby;
    struct transport *transport;
    struct timer deadline;
    bool header_due; /* it is a proxy, which has yet to say whom it speaks for */
};

static void log_refusal(struct lobby *lobby, const struct transport *transport, const char *why)
{
    struct loop *loop = lobby->streams.loop;
    uint64_t now_ms = scheduler_now_ms(&loop->scheduler);
    lobby->refusals++;
    if (now_ms < lobby->quiet_until_ms)
        return;
    lobby->quiet_until_ms = now_ms + REFUSAL_LOG_PERIOD_MS;
    log_event(&loop->platform, LOG_WARNING, "refused a connection",
              LOG_FIELDS("client", transport->peer_address, "cause", why));
}

static void arrival_free(struct arrival *arrival)
{
    timer_stop(&arrival->deadline);
    free(arrival);
}

static void refuse_plain_text(struct arrival *arrival, bool amqp)
{
    struct transport *transport = arrival->transport;
    struct error cause = {RB_NOT_ALLOWED, "plain text is taken only from loopback: use TLS, or set allow_plain_text"};
    log_refusal(arrival->lobby, transport, cause.text);
    if (!amqp) {
        http_server_turn_away(transport, &cause);
        return;
    }
    /* AMQP 1.0, 2.2 and 5.2: a server answers with the header of the layer that it requires. */
    buffer_put(&transport->output, bytes_of("AMQP\x02\x01\x00\x00", 8));
    transport->close(transport);
}

static size_t turn_away(struct arrival *arrival, struct bytes input, const char *why)
{
    log_refusal(arrival->lobby, arrival->transport, why);
    arrival->transport->close(arrival->transport);
    return input.size;
}

static size_t sniff(struct transport_handler *handler, struct bytes input)
{
    struct arrival *arrival = CONTAINER_OF(handler, struct arrival, handler);
    struct lobby *lobby = arrival->lobby;
    struct transport *transport = arrival->transport;
    if (input.data[0] == TLS_HANDSHAKE_BYTE && !transport->encrypted) {
        stream_start_tls(transport, lobby->entrance->tls->context);
        return 0;
    }
    if (proxy_header_is_likely(input))
        return turn_away(arrival, input, "it sent a PROXY header, but is not in trusted_proxies, or sent one already");
    struct bytes mark = bytes_of_text("AMQP");
    bool amqp = bytes_start_with(input, mark) && !lobby->http.monitoring;
    if (!amqp && bytes_start_with(mark, input))
        return 0;
    bool plain_text_allowed = lobby->http.monitoring || lobby->entrance->config->allow_plain_text;
    if (!transport->encrypted && !stream_is_loopback(transport) && !plain_text_allowed) {
        refuse_plain_text(arrival, amqp);
        return input.size;
    }

    arrival_free(arrival);
    if (amqp)
        amqp_client_serve(shard_gateway(lobby->http.shard), transport);
    else
        http_server_serve(&lobby->http, transport);
    return transport->handler->received(transport->handler, input);
}

/* The header is not optional: a proxy that sent none would let its clients write their own. */
static size_t receive(struct transport_handler *handler, struct bytes input)
{
    struct arrival *arrival = CONTAINER_OF(handler, struct arrival, handler);
    if (!arrival->header_due)
        return sniff(handler, input);
    struct proxy_header header;
    struct error error;
    if (proxy_header_parse(input, &header, &error) != RB_OK)
        return turn_away(arrival, input, error.text);
    arrival->header_due = header.size == 0;
    if (header.client.ss_family != AF_UNSPEC)
        stream_set_address(arrival->transport, &header.client);
    struct bytes rest = bytes_after(input, header.size);
    return header.size + (header.size > 0 && rest.size > 0 ? sniff(handler, rest) : 0);
}

static void left(struct transport_handler *handler)
{
    struct arrival *arrival = CONTAINER_OF(handler, struct arrival, handler);
    const char *failure = stream_failure(arrival->transport);
    if (failure != NULL && arrival->transport->encrypted)
        log_refusal(arrival->lobby, arrival->transport, failure);
    arrival_free(arrival);
}

static void give_up(struct timer *timer)
{
    stream_abort(CONTAINER_OF(timer, struct arrival, deadline)->transport, "its handshake stalled");
}

static size_t count_connections(struct entrance *entrance)
{
    size_t count = 0;
    for (size_t shard = 0; shard < entrance->crew->count; shard++)
        count += listener_count(&entrance->lobbies[shard].listener);
    return count;
}

static void accepted(struct listener *listener, struct transport *transport)
{
    struct lobby *lobby = CONTAINER_OF(listener, struct lobby, listener);
    bool monitoring = lobby->http.monitoring;
    /* Anyone can hold connections here, and must not thereby fail the health checks. */
    if (monitoring && lobby->streams.count > MONITORING_CONNECTIONS_MAX)
        stream_set_abort_oldest(&lobby->streams);
    struct arrival *arrival = NEW(struct arrival);
    *arrival = (struct arrival){.handler = {receive, NULL, left}, .lobby = lobby, .transport = transport};
    arrival->header_due =
        !monitoring && subnets_contain(&lobby->entrance->config->trusted_proxies, stream_address(transport));
    timer_init(&arrival->deadline, &lobby->streams.loop->scheduler, give_up);
    timer_start(&arrival->deadline, lobby->entrance->config->handshake_timeout_ms);
    transport->handler = &arrival->handler;
}

static void deal_out(struct listener *door, struct transport *transport)
{
    struct entrance *entrance = CONTAINER_OF(door, struct entrance, door);
    size_t shard = entrance->dealt_count++ % entrance->crew->count;
    if (count_connections(entrance) >= entrance->connections_max) {
        log_refusal(entrance->lobbies, transport, "this node has as many connections as max_connections allows");
        stream_abort(transport, NULL);
        return;
    }
    listener_hand_over(&entrance->lobbies[shard].listener, entrance->crew, shard, transport, (struct bytes){0});
}

/* Clients must never take the descriptors that the storage needs. */
static size_t affordable_connections(struct loop *loop, size_t wanted)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    size_t affordable = limit.rlim_cur - MIN(DESCRIPTORS_RESERVED, limit.rlim_cur / 4 * 3);
    if (affordable < wanted)
        log_write(&loop->platform, LOG_WARNING, "the limit on open files allows %zu connections, not max_connections",
                  affordable);
    return MIN(affordable, wanted);
}

static void add_figures(struct metric_source *source, struct samples *samples)
{
    static const struct metric open = {"raftbus_connections", METRIC_GAUGE, "Clients' connections."},
                               limit = {"raftbus_connections_limit", METRIC_GAUGE, "How many this node takes."},
                               refused = {"raftbus_connections_refused_total", METRIC_COUNTER,
                                          "For that limit, TLS, plain text or PROXY."};
    const struct lobby *lobby = CONTAINER_OF(source, struct lobby, figures);
    samples_add(samples, &refused, NULL, (double)lobby->refusals);
    if (lobby->http.monitoring)
        samples_add(samples, &limit, NULL, (double)lobby->entrance->connections_max);
    else
        samples_add(samples, &open, NULL, (double)lobby->streams.count);
}

static void init_lobby(struct lobby *lobby, struct entrance *entrance, struct loop *loop, struct shard *shard)
{
    const struct config *config = entrance->config;
    *lobby = (struct lobby){
        .entrance = entrance,
        .http = {.shard = shard,
                 .doors = HTTP_DOORS,
                 .operators = &config->operators,
                 .request_arrival_ms = config->handshake_timeout_ms},
        .listener = {.streams = &lobby->streams, .accepted = accepted},
        .figures.collect = add_figures,
    };
    shard_add_metrics(shard, &lobby->figures);
    stream_set_init(&lobby->streams, loop);
}

enum status entrance_open(struct threads *threads, const struct config *config, const struct tls_slot *tls,
                          struct broker *broker, struct entrance **entrance, struct error *error)
{
    struct entrance *opened = memory_zeroed(1, sizeof *opened + threads->crew.count * sizeof(struct lobby));
    opened->config = config;
    opened->tls = tls;
    opened->crew = &threads->crew;
    opened->connections_max = affordable_connections(&threads->list[0].loop, config->max_connections);
    opened->door = (struct listener){.streams = &opened->passing, .accepted = deal_out};
    stream_set_init(&opened->passing, &threads->list[0].loop);
    for (size_t shard = 0; shard < threads->crew.count; shard++)
        init_lobby(&opened->lobbies[shard], opened, &threads->list[shard].loop, broker_shard(broker, shard));
    init_lobby(&opened->monitoring, opened, &threads->list[0].loop, broker_shard(broker, 0));
    opened->monitoring.http.monitoring = true;

    enum status status = RB_OK;
    for (size_t i = 0; i < config->listen.count && status == RB_OK; i++)
        status = listener_add(&opened->door, &config->listen.list[i], error);
    for (size_t i = 0; i < config->metrics_listen.count && status == RB_OK; i++)
        status = listener_add(&opened->monitoring.listener, &config->metrics_listen.list[i], error);
    if (status == RB_OK)
        *entrance = opened;
    else
        entrance_close(opened);
    return status;
}

void entrance_close(struct entrance *entrance)
{
    listener_close(&entrance->door);
    listener_close(&entrance->monitoring.listener);
    stream_set_close(&entrance->passing);
    stream_set_close(&entrance->monitoring.streams);
    for (size_t shard = 0; shard < entrance->crew->count; shard++)
        stream_set_close(&entrance->lobbies[shard].streams);
    free(entrance);
}
