/* An AMQP 1.0 load generator on Qpid Proton: one thread, a connection to send and one to receive. It neither
 * reconnects nor resends, so whatever a broker gets wrong shows in the report. */
#include "bench/load/transactions.h"
#include "bench/load/wire.h"

#include <poll.h>
#include <proton/connection_driver.h>
#include <proton/engine.h>
#include <proton/sasl.h>
#include <proton/ssl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    ENVELOPE_BYTES_MAX = 64 << 10, /* what a broker may put around a body */
    /* Proton copies a message four times on its way out. A few at a time, they stay in the processor's cache. */
    FRAMING_BYTES = 12 << 10,
};

struct client {
    const struct options *options;
    struct run *run;
    size_t connection_count, links_opening, connections_closed;
    struct wire wires[WIRES_MAX];
    pn_connection_driver_t drivers[WIRES_MAX];
    pn_link_t *senders[LINKS_MAX], *receivers[LINKS_MAX]; /* a link's context is its place here */
    size_t next_sender, arrivals;
    pn_ssl_domain_t *tls;
    struct outgoing *outgoing;
    struct transactions *transactions;
    struct pollfd *idle_sockets;
    char incoming[];
};

static void ask_for_session(pn_link_t *link, size_t session)
{
    static const char FILTER[] = "com.microsoft:session-filter";
    char id[OUTGOING_ID_BYTES];
    outgoing_session_id(id, session);
    pn_data_t *filters = pn_terminus_filter(pn_link_source(link));
    pn_data_put_map(filters);
    pn_data_enter(filters);
    pn_data_put_symbol(filters, pn_bytes(strlen(FILTER), FILTER));
    pn_data_put_string(filters, pn_bytes(sizeof id, id));
    pn_data_exit(filters);
}

static void open_link(struct client *client, pn_session_t *session, bool sends, size_t index)
{
    const struct options *options = client->options;
    char name[64];
    snprintf(name, sizeof name, "%s-%d-%zu", sends ? "send" : "receive", getpid(), index);
    pn_link_t **place = sends ? &client->senders[index] : &client->receivers[index];
    pn_link_t *link = *place = sends ? pn_sender(session, name) : pn_receiver(session, name);
    pn_link_set_context(link, place);
    const char *address = options->addresses[index % options->address_count];
    if (sends)
        pn_terminus_set_address(pn_link_target(link), address);
    else
        pn_terminus_set_address(pn_link_source(link), options->source_count > 0 ? options->sources[index] : address);
    if (!sends && options->sessions > 0)
        ask_for_session(link, index);
    pn_link_set_snd_settle_mode(link, PN_SND_UNSETTLED);
    pn_link_set_rcv_settle_mode(link, PN_RCV_FIRST);
    pn_link_open(link);
    client->links_opening++;
}

static pn_ssl_domain_t *trust(const char *ca_file)
{
    pn_ssl_domain_t *tls = pn_ssl_domain(PN_SSL_MODE_CLIENT);
    if (tls == NULL || pn_ssl_domain_set_trusted_ca_db(tls, ca_file) != 0 ||
        pn_ssl_domain_set_peer_authentication(tls, PN_SSL_VERIFY_PEER_NAME, NULL) != 0)
        errx(EXIT_CANNOT_START, "cannot use the CA %s", ca_file);
    return tls;
}

static void open_connection(struct client *client, bool sends)
{
    const struct options *options = client->options;
    size_t index = client->connection_count++;
    wire_connect(&client->wires[index], options->host, options->port);
    pn_connection_driver_t *driver = &client->drivers[index];
    if (pn_connection_driver_init(driver, NULL, NULL) != 0)
        errx(EXIT_CANNOT_START, "out of memory");

    char container[64];
    snprintf(container, sizeof container, "amqp-load-%d-%zu", getpid(), index);
    pn_connection_set_container(driver->connection, container);
    pn_connection_set_hostname(driver->connection, options->host);
    if (options->user != NULL) {
        pn_connection_set_user(driver->connection, options->user);
        pn_connection_set_password(driver->connection, options->password);
    }
    if (client->tls != NULL && (pn_ssl_init(pn_ssl(driver->transport), client->tls, NULL) != 0 ||
                                pn_ssl_set_peer_hostname(pn_ssl(driver->transport), options->host) != 0))
        errx(EXIT_CANNOT_START, "cannot start TLS");
    pn_sasl_set_allow_insecure_mechs(pn_sasl(driver->transport), true);
    pn_sasl_allowed_mechs(pn_sasl(driver->transport), options->user != NULL ? "PLAIN" : "ANONYMOUS");
    pn_connection_open(driver->connection);

    pn_session_t *session = pn_session(driver->connection);
    pn_session_open(session);
    for (size_t link = 0; link < (sends ? options->address_count : options_receiver_count(options)); link++)
        open_link(client, session, sends, link);
}

static void grant_credit(struct client *client, pn_link_t *link)
{
    int64_t wanted = client->options->credit, held = pn_link_credit(link);
    int64_t still_to_receive = client->options->count - client->run->received;
    if (!client->options->send && still_to_receive < wanted)
        wanted = still_to_receive;
    if (held <= wanted / 2 && held < wanted)
        pn_link_flow(link, (int)(wanted - held));
}

static void on_outcome(struct client *client, pn_delivery_t *delivery)
{
    uint64_t state = pn_delivery_remote_state(delivery);
    if (!pn_delivery_settled(delivery) && (state == 0 || state == PN_RECEIVED))
        return;
    if (client->transactions != NULL) {
        transactions_on_outcome(client->transactions, delivery);
    } else {
        struct stamp stamp;
        memcpy(&stamp, pn_delivery_tag(delivery).start, sizeof stamp);
        run_on_outcome(client->run, &stamp, state == PN_ACCEPTED);
    }
    pn_delivery_settle(delivery);
}

static void on_transfer(struct client *client, pn_delivery_t *delivery)
{
    pn_link_t *link = pn_delivery_link(delivery);
    if (!pn_delivery_aborted(delivery)) {
        if (!pn_delivery_readable(delivery) || pn_delivery_partial(delivery))
            return;
        ssize_t size = pn_link_recv(link, client->incoming, client->options->body_bytes + ENVELOPE_BYTES_MAX);
        size_t receiver = (size_t)((pn_link_t **)pn_link_get_context(link) - client->receivers);
        run_on_arrival(client->run, receiver, client->incoming, size > 0 ? (size_t)size : 0);
        pn_link_advance(link);
        size_t defer_every = client->options->defer_every;
        bool defers = defer_every > 0 && ++client->arrivals % defer_every == 0;
        pn_disposition_set_undeliverable(pn_delivery_local(delivery), defers);
        pn_delivery_update(delivery, defers ? PN_MODIFIED : PN_ACCEPTED);
    }
    pn_delivery_settle(delivery);
    grant_credit(client, link);
}

static void on_failure(struct client *client, const char *what, pn_condition_t *condition)
{
    if (pn_condition_is_set(condition))
        warnx("%s: %s", pn_condition_get_name(condition), pn_condition_get_description(condition));
    run_fail(client->run, what);
}

static void on_event(struct client *client, pn_event_t *event)
{
    switch (pn_event_type(event)) {
    case PN_DELIVERY:
        if (pn_link_is_sender(pn_event_link(event)))
            on_outcome(client, pn_event_delivery(event));
        else
            on_transfer(client, pn_event_delivery(event));
        break;
    case PN_LINK_REMOTE_OPEN:
        client->links_opening--;
        break;
    case PN_LINK_REMOTE_DETACH:
    case PN_LINK_REMOTE_CLOSE:
        on_failure(client, "link closed", pn_link_remote_condition(pn_event_link(event)));
        break;
    case PN_SESSION_REMOTE_CLOSE:
        on_failure(client, "session ended", pn_session_remote_condition(pn_event_session(event)));
        break;
    case PN_CONNECTION_REMOTE_CLOSE:
        client->connections_closed++;
        on_failure(client, "connection closed", pn_connection_remote_condition(pn_event_connection(event)));
        break;
    case PN_TRANSPORT_ERROR:
        on_failure(client, "transport error", pn_transport_condition(pn_event_transport(event)));
        break;
    default:
        break;
    }
}

static void dispatch(struct client *client, pn_connection_driver_t *driver)
{
    for (pn_event_t *event; (event = pn_connection_driver_next_event(driver)) != NULL;)
        on_event(client, event);
}

static void feed_input(struct client *client, pn_connection_driver_t *driver, struct wire_buffer *input)
{
    size_t fed = 0;
    while (fed < input->size) {
        pn_rwbytes_t room = pn_connection_driver_read_buffer(driver);
        if (room.size == 0)
            break;
        size_t size = smaller(room.size, input->size - fed);
        memcpy(room.start, input->data + fed, size);
        pn_connection_driver_read_done(driver, size);
        fed += size;
        dispatch(client, driver);
    }
    wire_consume(input, fed);
}

static void take_output(struct client *client, pn_connection_driver_t *driver, struct wire_buffer *output)
{
    pn_transport_tick(driver->transport, client->run->now_ns / 1000000);
    while (output->size < WIRE_BYTES) {
        dispatch(client, driver);
        pn_bytes_t pending = pn_connection_driver_write_buffer(driver);
        if (pending.size == 0)
            break;
        size_t size = smaller(pending.size, WIRE_BYTES - output->size);
        memcpy(output->data + output->size, pending.start, size);
        pn_connection_driver_write_done(driver, size);
        output->size += size;
    }
}

/* Goes round the links that have credit. A message's stamp is also its delivery tag. */
static void send_messages(struct client *client)
{
    size_t count = client->options->address_count, unframed = 0;
    for (size_t without_credit = 0; without_credit < count; client->next_sender = (client->next_sender + 1) % count) {
        pn_link_t *link = client->senders[client->next_sender];
        if (pn_link_credit(link) <= 0) {
            without_credit++;
            continue;
        }
        struct stamp stamp;
        if (!run_next_send(client->run, &stamp))
            return;
        outgoing_stamp(client->outgoing, client->options, &stamp);
        pn_delivery(link, pn_dtag((const char *)&stamp, sizeof stamp));
        pn_link_send(link, client->outgoing->bytes, client->outgoing->size);
        pn_link_advance(link);
        without_credit = 0;
        unframed += client->outgoing->size;
        if (unframed >= FRAMING_BYTES) {
            take_output(client, &client->drivers[0], &client->wires[0].output);
            unframed = 0;
        }
    }
}

static void exchange(struct client *client)
{
    for (size_t i = 0; i < client->connection_count; i++)
        take_output(client, &client->drivers[i], &client->wires[i].output);
    bool connected = wires_exchange(client->wires, client->connection_count, run_idle_ns(client->run));
    run_tick(client->run);
    for (size_t i = 0; i < client->connection_count; i++)
        feed_input(client, &client->drivers[i], &client->wires[i].input);
    if (!connected)
        run_fail(client->run, "connection lost");
}

/* Sends the last settlements, and gives the broker a moment to apply them before the connections close. */
static void close_connections(struct client *client)
{
    exchange(client);
    usleep(100 * 1000);
    for (size_t i = 0; i < client->connection_count; i++)
        pn_connection_close(client->drivers[i].connection);
    int64_t deadline = now_ns() + SECOND_NS;
    while (client->connections_closed < client->connection_count && now_ns() < deadline)
        exchange(client);
    for (size_t i = 0; i < client->connection_count; i++)
        pn_connection_driver_destroy(&client->drivers[i]);
}

static void await_links(struct client *client)
{
    while (client->links_opening > 0 && !run_is_over(client->run))
        exchange(client);
}

/* Only the socket of each is kept. It will say nothing more, so a run must be shorter than the broker's idle time-out.
 */
static void open_idle_connections(struct client *client)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    client->idle_sockets = allocate_zeroed((client->options->idle_connections + 1) * sizeof(struct pollfd));
    for (size_t i = 0; i < client->options->idle_connections; i++) {
        open_connection(client, true);
        await_links(client);
        if (client->run->error != NULL)
            errx(EXIT_CANNOT_START, "idle connection %zu: %s", i + 1, client->run->error);
        client->idle_sockets[i] = (struct pollfd){.fd = client->wires[0].socket, .events = POLLRDHUP};
        client->run->progress_ns = client->run->now_ns;
        pn_connection_driver_destroy(&client->drivers[0]);
        client->connection_count = 0;
    }
}

static void drive(struct client *client)
{
    const struct options *options = client->options;
    run_begin(client->run);
    for (size_t i = 0; i < options_receiver_count(options); i++)
        grant_credit(client, client->receivers[i]);
    for (; !run_is_over(client->run); run_tick(client->run)) {
        if (client->transactions != NULL)
            transactions_begin(client->transactions);
        else if (options->send)
            send_messages(client);
        exchange(client);
    }
    if (poll(client->idle_sockets, options->idle_connections, 0) != 0)
        run_fail(client->run, "an idle connection was closed");
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    struct client *client = allocate_zeroed(sizeof *client + options.body_bytes + ENVELOPE_BYTES_MAX);
    client->options = &options;
    client->run = run_new(&options);
    client->outgoing = outgoing_new(&options, client->run->body);
    client->tls = options.ca_file != NULL ? trust(options.ca_file) : NULL;
    prctl(PR_SET_TIMERSLACK, 1); /* or paced sends leave up to 50 us late */

    open_idle_connections(client);
    if (options.send)
        open_connection(client, true);
    if (options.send && options.transaction > 0) {
        client->transactions = transactions_new(client->run, client->outgoing, client->senders[0]);
        client->links_opening++;
    }
    if (options.receive)
        open_connection(client, false);
    await_links(client);
    if (client->run->error == NULL)
        drive(client);
    int status = run_report(client->run);

    close_connections(client);
    if (client->tls != NULL)
        pn_ssl_domain_free(client->tls);
    free(client->idle_sockets);
    free(client->transactions);
    free(client->outgoing);
    free(client->run);
    free(client);
    return status;
}
