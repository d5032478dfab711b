#include "proto/amqp/session.h"

/* Link credit and the socket hold a sender back, so the window is only kept wide. It is not enforced either: the Python
 * SDK counts messages against it where it should count frames. */
enum { WINDOW_FRAMES = 1 << 24 };

void *slots_reach(void *slots, size_t *count, size_t index)
{
    if (index < *count)
        return slots;
    void **grown = memory_resize(slots, index + 1, sizeof *grown);
    while (*count <= index)
        grown[(*count)++] = NULL;
    return grown;
}

struct amqp_session *session_begin(struct amqp_connection *connection, uint16_t channel, const struct amqp_begin *begin)
{
    struct amqp_session *session = NEW(struct amqp_session);
    session->connection = connection;
    session->channel = channel;
    session->next_incoming_id = session->announced_incoming_id = begin->next_outgoing_id;
    session->outgoing_window = begin->incoming_window;

    struct frame frame = frame_begin(connection->out, channel, AMQP_BEGIN);
    amqp_put_ushort(frame.out, channel);
    amqp_put_uint(frame.out, session->next_outgoing_id);
    amqp_put_uint(frame.out, WINDOW_FRAMES);
    amqp_put_uint(frame.out, WINDOW_FRAMES);
    amqp_put_uint(frame.out, AMQP_HANDLE_MAX);
    amqp_put_nulls(frame.out, 3); /* capabilities, properties */
    frame_send(connection, frame);
    return session;
}

void session_free(struct amqp_session *session)
{
    for (size_t handle = 0; handle < session->handle_slots; handle++)
        if (session->handles[handle] != NULL)
            link_destroy(session->handles[handle]);
    settlement_flush(session);
    free(session->handles);
    free(session);
}

void session_send_flow(struct amqp_session *session, const struct amqp_link *link, bool drained)
{
    session->announced_incoming_id = session->next_incoming_id;
    struct frame frame = frame_begin(session->connection->out, session->channel, AMQP_FLOW);
    amqp_put_uint(frame.out, session->next_incoming_id);
    amqp_put_uint(frame.out, WINDOW_FRAMES);
    amqp_put_uint(frame.out, session->next_outgoing_id);
    amqp_put_uint(frame.out, WINDOW_FRAMES);
    if (link != NULL) {
        amqp_put_uint(frame.out, link->attach.handle);
        amqp_put_uint(frame.out, link->delivery_count);
        amqp_put_uint(frame.out, link->credit);
    } else {
        amqp_put_nulls(frame.out, 3);
    }
    amqp_put_null(frame.out); /* available */
    amqp_put_boolean(frame.out, drained);
    amqp_put_boolean(frame.out, false); /* echo */
    amqp_put_null(frame.out);           /* properties */
    frame_send(session->connection, frame);
}

void session_drop_backlog(struct amqp_session *session)
{
    struct amqp_connection *connection = session->connection;
    connection->backlog_bytes -= session->backlog.size;
    buffer_free(&session->backlog);
    session->backlog_sent = 0;
    session->backlog_link = NULL;
    session->backlog_holds_drain = false;
}

void session_send_backlog(struct amqp_session *session)
{
    while (session->backlog_sent < session->backlog.size && session->outgoing_window > 0) {
        const uint8_t *next = session->backlog.data + session->backlog_sent;
        buffer_put(session->connection->out, bytes_of(next, load_u32(next)));
        frame_request_flush(session->connection);
        session->backlog_sent += load_u32(next);
        session->next_outgoing_id++;
        session->outgoing_window--;
    }
    if (session->backlog_sent < session->backlog.size)
        return;
    if (session->backlog_holds_drain)
        link_answer_drain(session->backlog_link);
    session_drop_backlog(session);
}

static struct amqp_link *find_link(const struct amqp_session *session, uint32_t handle)
{
    return handle < session->handle_slots ? session->handles[handle] : NULL;
}

static void receive_attach(struct amqp_session *session, uint32_t handle, struct bytes body)
{
    struct amqp_connection *connection = session->connection;
    struct amqp_link *earlier = find_link(session, handle);
    if (earlier != NULL && earlier->phase == AMQP_LINK_PARTING) { /* The client is free to use its handle again. */
        link_receive_detach(earlier, true);
        earlier = NULL;
    }
    if (earlier != NULL && earlier->phase != AMQP_LINK_CLOSED) {
        amqp_connection_close(connection, AMQP_HANDLE_IN_USE, "handle %" PRIu32 " is in use", handle);
    } else if (handle > AMQP_HANDLE_MAX) {
        amqp_connection_close(connection, AMQP_FRAMING_ERROR, "handle %" PRIu32 " exceeds the handle-max of %d", handle,
                              AMQP_HANDLE_MAX);
    } else if (body.size > AMQP_ATTACH_BYTES_MAX) {
        amqp_connection_close(connection, AMQP_RESOURCE_LIMIT_EXCEEDED, "an attach has at most %d bytes, not %zu",
                              AMQP_ATTACH_BYTES_MAX, body.size);
    } else if (connection->link_count >= AMQP_LINKS_MAX) {
        amqp_connection_close(connection, AMQP_RESOURCE_LIMIT_EXCEEDED, "a connection has at most %d links",
                              AMQP_LINKS_MAX);
    } else {
        if (earlier != NULL) /* The client never answered our detach. */
            link_destroy(earlier);
        connection->handler->attached(connection, link_create(session, body));
    }
}

static void receive_flow(struct amqp_session *session, const struct amqp_flow *flow)
{
    bool was_shut = session->outgoing_window == 0;
    int32_t unseen = MAX((int32_t)(session->next_outgoing_id - flow->next_incoming_id), 0);
    session->outgoing_window = flow->incoming_window - MIN(flow->incoming_window, (uint32_t)unseen);
    if (session->backlog_link != NULL)
        session_send_backlog(session);

    struct amqp_link *link = flow->handle.present ? find_link(session, flow->handle.value) : NULL;
    if (link != NULL)
        link_receive_flow(link, flow);
    else if (flow->echo)
        session_send_flow(session, NULL, false);
    if (was_shut)
        session->connection->handler->unblocked(session->connection);
}

static void receive_transfer(struct amqp_session *session, const struct amqp_transfer *transfer)
{
    struct amqp_link *link = find_link(session, transfer->handle);
    if (link == NULL || link->attach.client_receives) {
        amqp_connection_close(session->connection, AMQP_UNATTACHED_HANDLE,
                              "a transfer names handle %" PRIu32 ", which is not a sending link", transfer->handle);
        return;
    }
    if (++session->next_incoming_id - session->announced_incoming_id > WINDOW_FRAMES / 2)
        session_send_flow(session, NULL, false);
    link_receive_transfer(link, transfer);
}

void session_receive(struct amqp_session *session, const struct amqp_performative *performative, struct bytes body)
{
    switch (performative->code) {
    case AMQP_ATTACH:
        receive_attach(session, performative->attach.handle, body);
        break;
    case AMQP_FLOW:
        receive_flow(session, &performative->flow);
        break;
    case AMQP_TRANSFER:
        receive_transfer(session, &performative->transfer);
        break;
    case AMQP_DISPOSITION:
        settlement_receive(session, &performative->disposition);
        break;
    default: {
        CHECK(performative->code == AMQP_DETACH);
        struct amqp_link *link = find_link(session, performative->detach.handle);
        if (link != NULL) /* A repeated detach does no harm. */
            link_receive_detach(link, performative->detach.closed);
    }
    }
}
