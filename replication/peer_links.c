/* Of two nodes, the one with the lower id dials. While their link is down the other dials too, but sends nothing: it
 * only wants to see the connection refused, which tells it at once that the process is gone.
 *
 * Inside TLS, each side sends:   GREETING | size: 4 | packet | size: 4 | packet ... */
#include "replication/peer_links.h"

#include <stdio.h>

#include "base/listener.h"

enum {
    /* A dying process may close its links just before its listener, so the first attempts follow each other fast. */
    REDIAL_MS_MAX = 100,
    /* Silence is counted in sweeps, so that a stall of this node's own is not held against its peers. */
    SWEEP_MS = 250,
    STRANGERS_MAX = 2 * NODES_MAX, /* accepted and not yet proven; the oldest makes way */
    COMPLAINT_BYTES_MAX = 200,
};

static const char GREETING[] = "raftbus peer 1\n";

struct connection {
    struct transport_handler handler;
    struct peer_links *links;
    struct transport *transport;
    struct peer *peer; /* NULL while it is a stranger, and once it is disowned */
    bool stranger;
    unsigned silent_sweeps;
    TAILQ_ENTRY(connection) link;
};

struct peer {
    struct peer_links *links;
    uint32_t node;
    struct endpoint endpoint;
    char *identity;
    struct connection *current; /* proven and greeted: the link is up */
    struct connection *attempt; /* our own, not greeted yet */
    bool refusal_reported;
    struct timer redial;
    uint64_t redial_ms;
    uv_getaddrinfo_t look_up;
    bool looking_up;
    size_t failed_attempts; /* chooses among a name's addresses */
    char complaint[COMPLAINT_BYTES_MAX];
};

struct peer_links {
    struct network network;
    struct loop *loop;
    uint32_t node;
    SSL_CTX *tls;
    struct stream_set streams;
    struct listener listener;
    struct peer *peers[NODES_MAX + 1];
    TAILQ_HEAD(, connection) connections; /* oldest first */
    size_t stranger_count;
    struct timer sweep;
    bool stopped;
};

char *peer_identity(const char *cluster, uint32_t node)
{
    return text_format("raftbus://%s/node/%" PRIu32, cluster, node);
}

static struct peer_links *links_of(struct network *network)
{
    return CONTAINER_OF(network, struct peer_links, network);
}

static void report(struct peer *peer, enum link_event event)
{
    struct network_handler *handler = peer->links->network.handler;
    if (!peer->links->stopped)
        handler->link_changed(handler, peer->node, event);
}

/* Attempts fail ten times a second, so only a new reason is logged. */
static void complain(struct peer *peer, const char *reason)
{
    if (strncmp(peer->complaint, reason, sizeof peer->complaint - 1) == 0)
        return;
    snprintf(peer->complaint, sizeof peer->complaint, "%s", reason);
    log_write(&peer->links->loop->platform, LOG_WARNING, "no link to node %" PRIu32 " at %s: %s", peer->node,
              endpoint_format(&peer->endpoint).text, reason);
}

static void redial_later(struct peer *peer)
{
    timer_start(&peer->redial, peer->redial_ms);
    peer->redial_ms = MIN(2 * peer->redial_ms + 1, REDIAL_MS_MAX);
}

static void set_stranger(struct connection *connection, bool stranger)
{
    connection->links->stranger_count += (size_t)stranger - (size_t)connection->stranger;
    connection->stranger = stranger;
}

static void disown(struct connection **slot)
{
    if (*slot == NULL)
        return;
    (*slot)->peer = NULL;
    stream_abort((*slot)->transport, NULL);
    *slot = NULL;
}

static void bring_up(struct peer *peer, struct connection *connection)
{
    /* A peer dials only when it has no link, so the one that we hold is half open. */
    if (peer->current != NULL) {
        disown(&peer->current);
        report(peer, LINK_DOWN);
    }
    if (peer->attempt == connection)
        peer->attempt = NULL;
    disown(&peer->attempt);
    timer_stop(&peer->redial);
    set_stranger(connection, false);
    connection->peer = peer;
    peer->current = connection;
    peer->redial_ms = 0;
    peer->refusal_reported = false;
    peer->complaint[0] = '\0';
    log_write(&peer->links->loop->platform, LOG_INFO, "linked to node %" PRIu32, peer->node);
    report(peer, LINK_UP);
}

/* The peer that this connection may be, if its certificate says that it is. */
static struct peer *identify(const struct connection *connection)
{
    const X509 *certificate = stream_certificate(connection->transport);
    if (connection->peer != NULL)
        return tls_certificate_names(certificate, connection->peer->identity) ? connection->peer : NULL;
    for (uint32_t node = 1; node < connection->links->node; node++) {
        struct peer *peer = connection->links->peers[node];
        if (peer != NULL && tls_certificate_names(certificate, peer->identity))
            return peer;
    }
    return NULL;
}

static void greet(struct transport *transport)
{
    buffer_put(&transport->output, bytes_of_text(GREETING));
    transport->flush(transport);
}

static bool take_greeting(struct connection *connection, struct reader *input)
{
    struct bytes greeting = reader_take(input, strlen(GREETING));
    if (input->failed)
        return false;
    struct peer *peer = identify(connection);
    if (peer == NULL || !bytes_equal_text(greeting, GREETING)) {
        stream_abort(connection->transport, peer == NULL ? "its certificate names another node or cluster"
                                                         : "it speaks another version of the peer protocol");
        return false;
    }
    /* The side that accepts greets second, so a link comes up nowhere unless both sides are satisfied. */
    if (connection->stranger)
        greet(connection->transport);
    bring_up(peer, connection);
    return true;
}

static size_t received(struct transport_handler *handler, struct bytes input)
{
    struct connection *connection = CONTAINER_OF(handler, struct connection, handler);
    struct reader reader = reader_of(input);
    bool greeted = connection->peer != NULL && connection->peer->current == connection;
    if (!greeted && !take_greeting(connection, &reader))
        return 0;
    connection->silent_sweeps = 0;

    struct network_handler *host = connection->links->network.handler;
    for (;;) {
        size_t used = input.size - reader.rest.size;
        uint32_t size = reader_u32(&reader);
        if (size > PACKET_BYTES_MAX) {
            stream_abort(connection->transport, "it sent a packet that is too large");
            return used;
        }
        struct bytes packet = reader_take(&reader, size);
        if (reader.failed)
            return used;
        host->received(host, connection->peer->node, packet);
    }
}

static void writable(struct transport_handler *handler)
{
    struct connection *connection = CONTAINER_OF(handler, struct connection, handler);
    struct network_handler *host = connection->links->network.handler;
    if (connection->peer != NULL && connection->peer->current == connection)
        host->writable(host, connection->peer->node);
}

static void lose(struct peer *peer, const struct connection *connection)
{
    const char *failure = stream_failure(connection->transport);
    bool was_up = peer->current == connection;
    if (was_up || connection->transport->encrypted || stream_was_refused(connection->transport))
        complain(peer, failure != NULL ? failure : "it closed the connection");
    redial_later(peer);
    if (was_up) {
        peer->current = NULL;
        report(peer, LINK_DOWN);
        return;
    }
    peer->attempt = NULL;
    peer->failed_attempts++;
    if (stream_was_refused(connection->transport) && !peer->refusal_reported) {
        peer->refusal_reported = true;
        report(peer, LINK_REFUSED);
    }
}

static void closed(struct transport_handler *handler)
{
    struct connection *connection = CONTAINER_OF(handler, struct connection, handler);
    if (connection->peer != NULL)
        lose(connection->peer, connection);
    set_stranger(connection, false);
    TAILQ_REMOVE(&connection->links->connections, connection, link);
    free(connection);
}

static struct connection *connection_new(struct peer_links *links, struct transport *transport)
{
    struct connection *connection = NEW(struct connection);
    connection->handler = (struct transport_handler){received, writable, closed};
    connection->links = links;
    connection->transport = transport;
    transport->handler = &connection->handler;
    TAILQ_INSERT_TAIL(&links->connections, connection, link);
    return connection;
}

static void accepted(struct listener *listener, struct transport *transport)
{
    struct peer_links *links = CONTAINER_OF(listener, struct peer_links, listener);
    struct connection *oldest;
    TAILQ_FOREACH (oldest, &links->connections, link) {
        if (links->stranger_count < STRANGERS_MAX)
            break;
        if (oldest->stranger)
            stream_abort(oldest->transport, NULL);
        set_stranger(oldest, false);
    }
    set_stranger(connection_new(links, transport), true);
    stream_start_tls(transport, links->tls);
}

static void dial_address(struct peer *peer, const struct sockaddr_storage *address)
{
    struct peer_links *links = peer->links;
    struct transport *transport = stream_connect(&links->streams, address);
    peer->attempt = connection_new(links, transport);
    peer->attempt->peer = peer;
    if (links->node < peer->node) {
        stream_start_tls(transport, links->tls);
        greet(transport);
    }
}

static void dial_one_of(struct peer *peer, const struct addrinfo *found)
{
    size_t count = 1;
    for (const struct addrinfo *one = found->ai_next; one != NULL; one = one->ai_next)
        count++;
    for (size_t skipped = 0; skipped < peer->failed_attempts % count && found->ai_next != NULL; skipped++)
        found = found->ai_next;
    struct sockaddr_storage address = {0};
    endpoint_adopt_address(&peer->endpoint, found, &address);
    dial_address(peer, &address);
}

static void looked_up(uv_getaddrinfo_t *request, int result, struct addrinfo *found)
{
    struct peer *peer = CONTAINER_OF(request, struct peer, look_up);
    peer->looking_up = false;
    if (!peer->links->stopped && peer->current == NULL) {
        if (result == 0) {
            dial_one_of(peer, found);
        } else {
            complain(peer, uv_strerror(result));
            redial_later(peer);
        }
    }
    uv_freeaddrinfo(found);
}

static void dial(struct timer *timer)
{
    struct peer *peer = CONTAINER_OF(timer, struct peer, redial);
    if (peer->attempt != NULL || peer->looking_up)
        return;
    struct sockaddr_storage address;
    if (endpoint_to_address(&peer->endpoint, &address)) {
        dial_address(peer, &address);
        return;
    }
    /* A name is looked up each time, since a peer may come back at another address. */
    int result = uv_getaddrinfo(&peer->links->loop->uv, &peer->look_up, looked_up, peer->endpoint.host, NULL,
                                &(struct addrinfo){.ai_socktype = SOCK_STREAM});
    peer->looking_up = true;
    if (result != 0)
        looked_up(&peer->look_up, result, NULL);
}

static void sweep(struct timer *timer)
{
    struct peer_links *links = CONTAINER_OF(timer, struct peer_links, sweep);
    struct connection *connection;
    TAILQ_FOREACH (connection, &links->connections, link)
        if (++connection->silent_sweeps > PEER_SILENCE_MS_MAX / SWEEP_MS)
            stream_abort(connection->transport, "it does not answer");
    timer_start(timer, SWEEP_MS);
}

/* NULL while the link is down. */
static struct transport *transport_to(struct network *network, uint32_t node)
{
    const struct peer *peer = node <= NODES_MAX ? links_of(network)->peers[node] : NULL;
    return peer != NULL && peer->current != NULL ? peer->current->transport : NULL;
}

static size_t queued_bytes(struct network *network, uint32_t node)
{
    const struct transport *transport = transport_to(network, node);
    return transport != NULL ? transport->queued_bytes(transport) : 0;
}

static void send_packet(struct network *network, uint32_t node, struct bytes packet)
{
    CHECK(packet.size <= PACKET_BYTES_MAX);
    struct transport *transport = transport_to(network, node);
    if (transport == NULL)
        return;
    if (transport->queued_bytes(transport) + packet.size > PEER_QUEUED_BYTES_MAX) {
        stream_abort(transport, "it reads too slowly");
        return;
    }
    buffer_put_u32(&transport->output, (uint32_t)packet.size);
    buffer_put(&transport->output, packet);
    transport->flush(transport);
}

static void add_peer(struct peer_links *links, const char *cluster, const struct peer_address *address)
{
    CHECK(address->node <= NODES_MAX && links->peers[address->node] == NULL);
    struct peer *peer = links->peers[address->node] = NEW(struct peer);
    peer->links = links;
    peer->node = address->node;
    peer->endpoint = address->endpoint;
    peer->identity = peer_identity(cluster, address->node);
    timer_init(&peer->redial, &links->loop->scheduler, dial);
    redial_later(peer);
}

static enum status check_own_identity(SSL_CTX *tls, const struct peer_links_options *options, struct error *error)
{
    char *identity = peer_identity(options->cluster, options->node);
    enum status status = RB_OK;
    if (!tls_certificate_names(SSL_CTX_get0_certificate(tls), identity))
        status = error_set(error, RB_INVALID, "the certificate %s is not this node's: it lacks the URI name %s",
                           options->tls.certificate, identity);
    free(identity);
    return status;
}

enum status peer_links_open(struct loop *loop, const struct peer_links_options *options, struct network **network,
                            struct error *error)
{
    struct peer_links *links = NEW(struct peer_links);
    links->network = (struct network){.send = send_packet, .queued_bytes = queued_bytes};
    links->loop = loop;
    links->node = options->node;
    TAILQ_INIT(&links->connections);
    stream_set_init(&links->streams, loop);
    links->listener = (struct listener){.streams = &links->streams, .accepted = accepted};
    timer_init(&links->sweep, &loop->scheduler, sweep);
    if (tls_mutual_context(&options->tls, &links->tls, error) != RB_OK ||
        check_own_identity(links->tls, options, error) != RB_OK ||
        listener_add(&links->listener, &options->listen, error) != RB_OK) {
        peer_links_stop(&links->network);
        peer_links_free(&links->network);
        return error->code;
    }
    for (size_t i = 0; i < options->peer_count; i++)
        if (options->peers[i].node != options->node)
            add_peer(links, options->cluster, &options->peers[i]);
    timer_start(&links->sweep, SWEEP_MS);
    *network = &links->network;
    return RB_OK;
}

void peer_links_stop(struct network *network)
{
    struct peer_links *links = links_of(network);
    links->stopped = true;
    /* First, so that the peers' attempts are refused as soon as they see their links end. */
    listener_close(&links->listener);
    timer_stop(&links->sweep);
    for (uint32_t node = 1; node <= NODES_MAX; node++) {
        struct peer *peer = links->peers[node];
        if (peer == NULL)
            continue;
        disown(&peer->current);
        disown(&peer->attempt);
        timer_stop(&peer->redial);
    }
    stream_set_close(&links->streams);
    for (uint32_t node = 1; node <= NODES_MAX; node++)
        while (links->peers[node] != NULL && links->peers[node]->looking_up)
            loop_turn(links->loop);
}

void peer_links_free(struct network *network)
{
    struct peer_links *links = links_of(network);
    CHECK(links->stopped);
    for (uint32_t node = 1; node <= NODES_MAX; node++) {
        if (links->peers[node] != NULL)
            free(links->peers[node]->identity);
        free(links->peers[node]);
    }
    SSL_CTX_free(links->tls);
    free(links);
}
