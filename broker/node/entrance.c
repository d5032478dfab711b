#include "broker/node/entrance.h"

#include <sys/resource.h>

#include "broker/admin/http_server.h"
#include "broker/amqp/client.h"

enum {
    TLS_HANDSHAKE_BYTE = 0x16,
    REFUSAL_LOG_PERIOD_MS = 10000,
    DESCRIPTORS_RESERVED = 1536, /* for RocksDB and the peers */
};

/* A connection whose protocol is not known yet. */
struct arrival {
    struct transport_handler handler;
    struct entrance *entrance;
    struct transport *transport;
    struct timer deadline;
};

static void log_refusal(struct entrance *entrance, const struct transport *transport, const char *why)
{
    struct loop *loop = entrance->streams.loop;
    uint64_t now_ms = scheduler_now_ms(&loop->scheduler);
    if (now_ms < entrance->quiet_until_ms)
        return;
    entrance->quiet_until_ms = now_ms + REFUSAL_LOG_PERIOD_MS;
    log_write(&loop->platform, LOG_WARNING, "refused the client %s: %s", transport->peer_address, why);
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
    log_refusal(arrival->entrance, transport, cause.text);
    if (!amqp) {
        http_server_turn_away(transport, &cause);
        return;
    }
    /* AMQP 1.0, 2.2 and 5.2: a server answers with the header of the layer that it requires. */
    buffer_put(&transport->output, bytes_of("AMQP\x02\x01\x00\x00", 8));
    transport->close(transport);
}

static size_t sniff(struct transport_handler *handler, struct bytes input)
{
    struct arrival *arrival = CONTAINER_OF(handler, struct arrival, handler);
    struct entrance *entrance = arrival->entrance;
    struct transport *transport = arrival->transport;
    if (input.data[0] == TLS_HANDSHAKE_BYTE && !transport->encrypted) {
        stream_start_tls(transport, entrance->tls);
        return 0;
    }
    struct bytes mark = bytes_of_text("AMQP");
    bool amqp = bytes_start_with(input, mark);
    if (!amqp && bytes_start_with(mark, input))
        return 0;
    if (!transport->encrypted && !stream_is_loopback(transport) && !entrance->config->allow_plain_text) {
        refuse_plain_text(arrival, amqp);
        return input.size;
    }

    arrival_free(arrival);
    if (amqp)
        amqp_client_serve(shard_gateway(entrance->http.shard), transport);
    else
        http_server_serve(&entrance->http, transport);
    return transport->handler->received(transport->handler, input);
}

static void ignore_writable(struct transport_handler *handler)
{
    (void)handler;
}

static void left(struct transport_handler *handler)
{
    struct arrival *arrival = CONTAINER_OF(handler, struct arrival, handler);
    const char *failure = stream_failure(arrival->transport);
    if (failure != NULL && arrival->transport->encrypted)
        log_refusal(arrival->entrance, arrival->transport, failure);
    arrival_free(arrival);
}

static void give_up(struct timer *timer)
{
    stream_abort(CONTAINER_OF(timer, struct arrival, deadline)->transport, "its handshake stalled");
}

static void accepted(struct listener *listener, struct transport *transport)
{
    struct entrance *entrance = CONTAINER_OF(listener, struct entrance, listener);
    if (entrance->streams.count > entrance->connections_max) {
        log_refusal(entrance, transport, "this node has as many connections as max_connections allows");
        stream_abort(transport, NULL);
        return;
    }
    struct arrival *arrival = NEW(struct arrival);
    *arrival =
        (struct arrival){.handler = {sniff, ignore_writable, left}, .entrance = entrance, .transport = transport};
    timer_init(&arrival->deadline, &entrance->streams.loop->scheduler, give_up);
    timer_start(&arrival->deadline, entrance->config->handshake_timeout_ms);
    transport->handler = &arrival->handler;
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

enum status entrance_open(struct entrance *entrance, struct loop *loop, const struct config *config,
                          struct shard *shard, struct error *error)
{
    *entrance = (struct entrance){
        .config = config,
        .http = {.shard = shard, .operators = &config->operators, .request_arrival_ms = config->handshake_timeout_ms},
        .listener = {.streams = &entrance->streams, .accepted = accepted},
        .connections_max = affordable_connections(loop, config->max_connections),
    };
    stream_set_init(&entrance->streams, loop);
    struct tls_files files = {.certificate = config->certificate_file, .key = config->key_file};
    enum status status = tls_server_context(&files, &entrance->tls, error);
    for (size_t i = 0; i < config->listen.count && status == RB_OK; i++)
        status = listener_add(&entrance->listener, &config->listen.list[i], error);
    if (status != RB_OK)
        entrance_close(entrance);
    return status;
}

void entrance_close(struct entrance *entrance)
{
    listener_close(&entrance->listener);
    stream_set_close(&entrance->streams);
    SSL_CTX_free(entrance->tls);
}
