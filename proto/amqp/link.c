#include "proto/amqp/session.h"

struct amqp_link *link_create(struct amqp_session *session, struct bytes attach_body)
{
    struct amqp_link *link = memory_zeroed(1, sizeof *link + attach_body.size);
    bytes_copy(link->attach_frame, attach_body);
    struct amqp_performative copy;
    struct error error;
    CHECK(amqp_performative_read(bytes_of(link->attach_frame, attach_body.size), &copy, &error) == RB_OK);
    link->attach = copy.attach;
    link->session = session;
    link->delivery_count = link->attach.client_receives ? 0 : link->attach.initial_delivery_count;

    session->handles = slots_reach(session->handles, &session->handle_slots, link->attach.handle);
    session->handles[link->attach.handle] = link;
    LIST_INSERT_HEAD(&session->links, link, in_session);
    session->connection->link_count++;
    return link;
}

static void count_partial(struct amqp_connection *connection, size_t added, size_t removed)
{
    connection->partial_bytes += added - removed;
    if (connection->shared_partial_bytes != NULL)
        *connection->shared_partial_bytes += added - removed;
}

void amqp_connection_share_partial(struct amqp_connection *connection, size_t *bytes, const size_t *bytes_max)
{
    size_t own_bytes = connection->partial_bytes;
    count_partial(connection, 0, own_bytes);
    connection->shared_partial_bytes = bytes;
    connection->shared_partial_bytes_max = bytes_max;
    count_partial(connection, own_bytes, 0);
}

static void set_gathering(struct amqp_link *link, bool gathering)
{
    if (gathering && !link->is_gathering)
        LIST_INSERT_HEAD(&link->session->connection->gathering, link, in_gathering);
    else if (!gathering && link->is_gathering)
        LIST_REMOVE(link, in_gathering);
    link->is_gathering = gathering;
    link->stalled_ms = 0;
}

static void drop_partial(struct amqp_link *link)
{
    count_partial(link->session->connection, 0, link->partial.size);
    buffer_free(&link->partial);
    link->arrival.payload = (struct bytes){0};
}

/* Returns the handler, which is not to be called again but for `detached`. */
static const struct amqp_link_handler *retire(struct amqp_link *link)
{
    struct amqp_session *session = link->session;
    const struct amqp_link_handler *handler = link->handler;
    link->handler = NULL;
    link->phase = AMQP_LINK_CLOSED;
    drop_partial(link);
    set_gathering(link, false);
    settlement_forget_link(link);
    if (session->backlog_link == link) {
        session_drop_backlog(session);
        session->connection->handler->unblocked(session->connection);
    }
    return handler;
}

void link_destroy(struct amqp_link *link)
{
    const struct amqp_link_handler *handler = retire(link);
    if (handler != NULL)
        handler->detached(link);
    link->session->handles[link->attach.handle] = NULL;
    link->session->connection->link_count--;
    LIST_REMOVE(link, in_session);
    free(link);
}

struct amqp_link *amqp_link_next_sibling(const struct amqp_link *link, const struct amqp_link *previous)
{
    return previous == NULL ? LIST_FIRST(&link->session->links) : LIST_NEXT(previous, in_session);
}

static void send_attach(struct amqp_link *link, struct bytes source, struct bytes target, struct bytes properties)
{
    struct amqp_connection *connection = link->session->connection;
    const struct amqp_attach *attach = &link->attach;
    struct frame frame = frame_begin(connection->out, link->session->channel, AMQP_ATTACH);
    amqp_put_string(frame.out, attach->name);
    amqp_put_uint(frame.out, attach->handle);
    amqp_put_boolean(frame.out, !attach->client_receives);
    amqp_put_ubyte(frame.out, attach->send_mode);
    amqp_put_ubyte(frame.out, attach->receive_mode);
    amqp_put_value(frame.out, amqp_decode(source));
    amqp_put_value(frame.out, amqp_decode(target));
    amqp_put_nulls(frame.out, 2); /* unsettled, incomplete-unsettled */
    if (attach->client_receives)
        amqp_put_uint(frame.out, 0); /* initial-delivery-count */
    else
        amqp_put_null(frame.out);
    /* The Go SDK holds what it receives to this size too, and a message grows on its way through the broker. */
    amqp_put_ulong(frame.out, link->message_bytes_max > 0 ? link->message_bytes_max : INT32_MAX);
    amqp_put_nulls(frame.out, 2); /* capabilities */
    amqp_put_value(frame.out, amqp_decode(properties));

    if (frame.out->size - frame.start <= connection->out_frame_bytes_max) {
        frame_send(connection, frame);
        return;
    }
    frame.out->size = frame.start;
    amqp_connection_close(connection, "amqp:frame-size-too-small",
                          "the answer to an attach does not fit the client's max-frame-size");
}

static void send_detach(struct amqp_link *link, bool closed, const struct amqp_fault *fault)
{
    struct amqp_session *session = link->session;
    if (link->phase == AMQP_LINK_UNANSWERED)
        send_attach(link, (struct bytes){0}, (struct bytes){0}, (struct bytes){0});
    settlement_flush(session);
    struct frame frame = frame_begin(session->connection->out, session->channel, AMQP_DETACH);
    amqp_put_uint(frame.out, link->attach.handle);
    amqp_put_boolean(frame.out, closed);
    frame_put_fault(session->connection, frame, fault);
    frame_send(session->connection, frame);
}

void amqp_link_accept(struct amqp_link *link, struct bytes properties)
{
    amqp_link_accept_at(link, (link->attach.client_receives ? link->attach.source : link->attach.target).encoded,
                        properties);
}

void amqp_link_accept_at(struct amqp_link *link, struct bytes terminus, struct bytes properties)
{
    CHECK(link->phase == AMQP_LINK_UNANSWERED && link->handler != NULL);
    if (link->attach.client_receives)
        send_attach(link, terminus, link->attach.target.encoded, properties);
    else
        send_attach(link, link->attach.source.encoded, terminus, properties);
    link->phase = AMQP_LINK_ATTACHED;
}

void amqp_link_close(struct amqp_link *link, const struct amqp_fault *fault)
{
    CHECK(link->phase != AMQP_LINK_CLOSED);
    bool client_has_detached = link->phase == AMQP_LINK_PARTING;
    send_detach(link, true, fault); /* Always closed: the Go SDK knows no other kind. */
    retire(link);
    if (client_has_detached)
        link_destroy(link);
}

void link_receive_detach(struct amqp_link *link, bool closed)
{
    if (closed && link->phase == AMQP_LINK_ATTACHED && link->handler->closing != NULL && link->handler->closing(link)) {
        link->phase = AMQP_LINK_PARTING;
        set_gathering(link, false);
        settlement_forget_link(link);
        return;
    }
    if (link->phase != AMQP_LINK_CLOSED)
        send_detach(link, closed, NULL);
    link_destroy(link);
}

void amqp_link_grant(struct amqp_link *link, uint32_t credit)
{
    link->credit = credit;
    session_send_flow(link->session, link, false);
}

void link_receive_flow(struct amqp_link *link, const struct amqp_flow *flow)
{
    bool sets_credit = link->attach.client_receives && flow->link_credit.present;
    if (sets_credit) {
        /* What is still on its way to the client counts against the credit (section 2.6.7). */
        int32_t unseen = MAX((int32_t)(link->delivery_count - flow->delivery_count.value), 0);
        link->credit = flow->link_credit.value - MIN(flow->link_credit.value, (uint32_t)unseen);
        link->drain = flow->drain;
        /* A drain's answer that still waits would report the new credit as given up. */
        if (link->session->backlog_link == link)
            link->session->backlog_holds_drain = false;
        link->holds_drain = false;
        link->credit_given_up = 0;
    }
    if (link->phase != AMQP_LINK_ATTACHED)
        return;
    if (flow->echo)
        session_send_flow(link->session, link, false);
    if (sets_credit)
        link->handler->flowed(link);
}

void link_answer_drain(struct amqp_link *link)
{
    link->delivery_count += link->credit_given_up;
    link->credit_given_up = 0;
    link->holds_drain = false;
    session_send_flow(link->session, link, true);
}

void amqp_link_finish_drain(struct amqp_link *link)
{
    link->credit_given_up += link->credit;
    link->credit = 0;
    link->drain = false;
    if (link->departing)
        link->holds_drain = true;
    else if (link->session->backlog_link == link)
        link->session->backlog_holds_drain = true;
    else
        link_answer_drain(link);
}

static bool start_or_continue_arrival(struct amqp_link *link, const struct amqp_transfer *transfer)
{
    if (link->arriving)
        return !transfer->delivery_id.present || transfer->delivery_id.value == link->arrival.id;
    link->arrival = (struct amqp_arrival){.id = transfer->delivery_id.value, .format = transfer->format};
    link->arrived_bytes = 0;
    link->delivery_count++;
    link->credit -= link->credit > 0;
    return transfer->delivery_id.present;
}

static bool is_wanted(const struct amqp_arrival *arrival)
{
    return arrival->kind == AMQP_ARRIVED_WHOLE || arrival->kind == AMQP_ARRIVED_IN_PARTS;
}

static void drop_arrival(struct amqp_link *link, enum amqp_arrival_kind why)
{
    bool had_parts = link->arrival.kind == AMQP_ARRIVED_IN_PARTS;
    link->arrival.kind = why;
    drop_partial(link);
    set_gathering(link, false);
    if (had_parts)
        link->handler->part(link, &link->arrival);
}

void links_drop_stalled(struct amqp_connection *connection)
{
    struct amqp_link *link, *next;
    LIST_FOREACH_SAFE (link, &connection->gathering, in_gathering, next) {
        if (link->stalled_ms >= AMQP_ARRIVAL_STALL_MS)
            drop_arrival(link, AMQP_ARRIVED_STALLED);
        else
            link->stalled_ms += connection->tick_ms;
    }
}

static bool has_room(const struct amqp_connection *connection, size_t bytes)
{
    const size_t *own_max = connection->shared_partial_bytes_max;
    size_t shared_max = own_max != NULL && *own_max > 0 ? *own_max : AMQP_SHARED_PARTIAL_BYTES_MAX;
    return connection->partial_bytes + bytes <= AMQP_PARTIAL_BYTES_MAX &&
           (connection->shared_partial_bytes == NULL || *connection->shared_partial_bytes + bytes <= shared_max);
}

static void gather(struct amqp_link *link, const struct amqp_transfer *transfer)
{
    struct amqp_connection *connection = link->session->connection;
    struct amqp_arrival *arrival = &link->arrival;
    link->arrived_bytes += transfer->payload.size;
    size_t whole_bytes_max = link->splits_early && arrival->format == 0 ? AMQP_PART_BYTES : link->whole_bytes_max;
    bool in_parts = whole_bytes_max > 0 && link->arrived_bytes > whole_bytes_max;
    if (link->arrived_bytes > link->message_bytes_max || (in_parts && arrival->format != 0)) {
        drop_arrival(link, AMQP_ARRIVED_TOO_LARGE);
        return;
    }
    if (!transfer->more && link->partial.size == 0) {
        arrival->payload = transfer->payload;
    } else if (has_room(connection, transfer->payload.size)) {
        buffer_put(&link->partial, transfer->payload);
        count_partial(connection, transfer->payload.size, 0);
        arrival->payload = buffer_bytes(&link->partial);
    } else {
        drop_arrival(link, AMQP_ARRIVED_NO_ROOM);
        return;
    }
    set_gathering(link, transfer->more);
    if (in_parts && (arrival->kind == AMQP_ARRIVED_WHOLE || !transfer->more || link->partial.size >= AMQP_PART_BYTES)) {
        arrival->kind = AMQP_ARRIVED_IN_PARTS;
        link->handler->part(link, arrival);
        drop_partial(link);
    }
}

void link_receive_transfer(struct amqp_link *link, const struct amqp_transfer *transfer)
{
    struct amqp_connection *connection = link->session->connection;
    if (link->phase >= AMQP_LINK_PARTING) { /* It crossed our detach. Only its first frame need have the state. */
        struct amqp_transaction_id transaction = amqp_state_transaction(transfer->state);
        if (!transaction.present && link->arriving)
            transaction = link->arrival.transaction;
        if (transaction.present)
            connection->handler->step_dropped(connection, &transaction);
        return;
    }
    if (link->phase == AMQP_LINK_UNANSWERED) {
        amqp_connection_close(connection, AMQP_TRANSFER_LIMIT_EXCEEDED,
                              "a transfer came before its link's attach was answered");
        return;
    }
    if (!start_or_continue_arrival(link, transfer)) {
        amqp_connection_close(connection, AMQP_INVALID_FIELD,
                              "a delivery's first transfer needs a delivery-id, and its others the same or none");
        return;
    }

    struct amqp_arrival *arrival = &link->arrival;
    arrival->settled |= transfer->settled;
    if (amqp_code_of(transfer->state) == AMQP_TRANSACTIONAL_STATE)
        arrival->transaction = amqp_state_transaction(transfer->state);
    if (transfer->aborted)
        drop_arrival(link, AMQP_ARRIVED_ABORTED);
    else if (is_wanted(arrival))
        gather(link, transfer);
    link->arriving = transfer->more && !transfer->aborted;
    if (link->arriving)
        return;

    /* The payload must outlive a handler that closes the link. */
    struct buffer whole = link->partial;
    count_partial(connection, 0, whole.size);
    link->partial = (struct buffer){0};
    struct amqp_arrival whole_arrival = *arrival;
    link->handler->arrived(link, &whole_arrival);
    buffer_free(&whole);
}

bool amqp_link_can_send(const struct amqp_link *link)
{
    const struct amqp_session *session = link->session;
    return link->phase == AMQP_LINK_ATTACHED && link->credit > 0 && !link->departing && session->outgoing_window > 0 &&
           session->connection->phase == AMQP_OPENED && session->connection->backlog_bytes < AMQP_BACKLOG_BYTES_MAX;
}

/* Its size does not depend on `more`. */
static void put_transfer(struct buffer *out, const struct amqp_link *link, const struct amqp_departure *departure,
                         bool more)
{
    struct frame frame = frame_begin(out, link->session->channel, AMQP_TRANSFER);
    amqp_put_uint(out, link->attach.handle);
    amqp_put_uint(out, departure->id);
    amqp_put_binary(out, bytes_of(departure->tag, sizeof departure->tag));
    amqp_put_uint(out, 0); /* message-format */
    amqp_put_boolean(out, departure->settled);
    amqp_put_boolean(out, more);
    amqp_put_nulls(out, 5); /* rcv-settle-mode, state, resume, aborted, batchable */
    frame_end_fields(frame);
}

struct amqp_departure amqp_link_begin_send(struct amqp_link *link, const uint8_t tag[AMQP_TAG_BYTES],
                                           enum amqp_tracking tracking)
{
    CHECK(amqp_link_can_send(link));
    struct buffer *out = link->session->connection->out;
    struct amqp_departure departure = {
        .out = out,
        .frame_start = out->size,
        .id = link->session->next_delivery_id++,
        .settled = tracking == AMQP_PRESETTLED,
    };
    memcpy(departure.tag, tag, sizeof departure.tag);
    if (tracking == AMQP_TRACKED)
        settlement_track(link, departure.id, tag);
    link->credit--;
    link->delivery_count++;
    put_transfer(out, link, &departure, false);
    departure.payload_start = out->size;
    return departure;
}

/* Takes a message that proved too large for one frame out of the output, and into the backlog in pieces. */
static void split_into_backlog(struct amqp_link *link, const struct amqp_departure *departure)
{
    struct amqp_session *session = link->session;
    struct buffer *backlog = &session->backlog;
    CHECK(session->backlog_link == NULL); /* There is one only while the window is shut. */
    size_t room = session->connection->out_frame_bytes_max - (departure->payload_start - departure->frame_start);
    struct reader payload = reader_of(bytes_after(buffer_bytes(departure->out), departure->payload_start));
    while (reader_has_more(&payload)) {
        size_t start = backlog->size;
        put_transfer(backlog, link, departure, payload.rest.size > room);
        buffer_put(backlog, reader_take(&payload, MIN(payload.rest.size, room)));
        frame_seal(backlog, start);
    }
    departure->out->size = departure->frame_start;
    session->backlog_link = link;
    session->connection->backlog_bytes += backlog->size;
}

void amqp_link_end_send(struct amqp_link *link, const struct amqp_departure *departure)
{
    struct amqp_session *session = link->session;
    if (departure->out->size - departure->frame_start > session->connection->out_frame_bytes_max) {
        split_into_backlog(link, departure);
        session_send_backlog(session);
        return;
    }
    frame_seal(departure->out, departure->frame_start);
    frame_request_flush(session->connection);
    session->next_outgoing_id++;
    session->outgoing_window--;
}

void amqp_link_begin_parts(struct amqp_link *link, const uint8_t tag[AMQP_TAG_BYTES], enum amqp_tracking tracking)
{
    link->departure = amqp_link_begin_send(link, tag, tracking);
    link->departure.out->size = link->departure.frame_start; /* It has only measured a frame's overhead. */
    link->departing = true;
}

size_t amqp_link_send_part(struct amqp_link *link, struct bytes part, bool is_last)
{
    struct amqp_session *session = link->session;
    struct amqp_connection *connection = session->connection;
    const struct amqp_departure *departure = &link->departure;
    CHECK(link->departing);
    size_t room = connection->out_frame_bytes_max - (departure->payload_start - departure->frame_start);
    struct reader rest = reader_of(part);
    while (reader_has_more(&rest) && session->outgoing_window > 0 && connection->phase == AMQP_OPENED) {
        size_t start = connection->out->size;
        link->departing = !is_last || rest.rest.size > room;
        put_transfer(connection->out, link, departure, link->departing);
        buffer_put(connection->out, reader_take(&rest, MIN(rest.rest.size, room)));
        frame_seal(connection->out, start);
        frame_request_flush(connection);
        session->next_outgoing_id++;
        session->outgoing_window--;
    }
    if (!link->departing && link->holds_drain)
        link_answer_drain(link);
    return part.size - rest.rest.size;
}

bool amqp_link_has_unsettled(const struct amqp_link *link)
{
    return !LIST_EMPTY(&link->unsettled);
}

bool amqp_link_is_arriving(const struct amqp_link *link)
{
    return link->arriving;
}

bool amqp_link_is_departing(const struct amqp_link *link)
{
    return link->departing || link->session->backlog_link == link;
}
