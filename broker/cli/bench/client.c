#include "broker/cli/bench/client.h"

#include "proto/amqp/frame.h"
#include "proto/amqp/message.h"

enum {
    PROTOCOL_HEADER_BYTES = 8,
    FRAME_BYTES_MAX = 64 * 1024,
    TRANSFER_FIELDS_BYTES_MAX = 64,
    /* Credit holds both sides back long before a session's window could, so windows are only kept wide. */
    WINDOW_FRAMES = INT32_MAX,
    SETTLE_SECOND = 1, /* the broker confirms each settlement */
};

enum phase { PHASE_LOGGING_IN, PHASE_OPEN, PHASE_DRAINING, PHASE_RELEASING, PHASE_CLOSING, PHASE_ENDED };

/* A queue's sender has the handle 2n, and its receiver 2n + 1. The broker answers with the same handles. */
struct link {
    uint32_t delivery_count, credit;
    uint32_t arriving_id;
    struct buffer arriving; /* a message whose last frame is still to come */
};

struct bench_client {
    struct transport_handler on_transport;
    struct bench_handler *handler;
    const struct bench_destination *destination;
    struct stream_set streams;
    struct transport *transport; /* NULL once it has closed */
    struct addrinfo *addresses, *untried;
    enum phase phase;
    bool was_answered, expects_header;

    uint32_t credit, frame_bytes_max, frames_in, frames_out, next_send;
    size_t link_count, attached, next_queue, unconfirmed;
    uint32_t first_to_complete, count_to_complete; /* consecutive ids share a frame */
    struct buffer kept;                            /* delivery ids */
    struct buffer message;
    struct link links[];
};

static void end(struct bench_client *client, const struct error *failure)
{
    if (client->phase == PHASE_ENDED)
        return;
    client->phase = PHASE_ENDED;
    client->handler->ended(client->handler, failure);
}

/* Writing */

static struct frame begin_frame(struct bench_client *client, enum amqp_code code)
{
    client->transport->flush(client->transport);
    return frame_begin(&client->transport->output, 0, code);
}

static void end_frame(struct frame frame, struct bytes payload)
{
    frame_end_fields(frame);
    buffer_put(frame.out, payload);
    frame_seal(frame.out, frame.start);
}

static void put_protocol_header(struct bench_client *client, uint8_t protocol)
{
    buffer_put(&client->transport->output, bytes_of((uint8_t[]){'A', 'M', 'Q', 'P', protocol, 1, 0, 0}, 8));
    client->expects_header = true;
}

/* It names no host, so that the key alone chooses the namespace. */
static void log_in(struct bench_client *client)
{
    put_protocol_header(client, 3);
    struct frame frame = begin_frame(client, AMQP_SASL_INIT);
    amqp_put_symbol(frame.out, bytes_of_text("PLAIN"));
    size_t response = amqp_begin_binary(frame.out);
    buffer_put_format(frame.out, "%c%s%c%s", 0, client->destination->key_name, 0, client->destination->key);
    amqp_end(frame.out, response);
    end_frame(frame, (struct bytes){0});
}

static void put_terminus(struct buffer *out, enum amqp_code code, const char *address)
{
    size_t list = amqp_begin_described_list(out, code);
    amqp_put_string(out, bytes_of_text(address));
    amqp_end(out, list);
}

static void attach(struct bench_client *client, uint32_t handle)
{
    bool receives = handle % 2 == 1;
    const char *queue = client->destination->queues[handle / 2];
    char name[32];
    snprintf(name, sizeof name, "bench-%" PRIu32, handle);
    struct frame frame = begin_frame(client, AMQP_ATTACH);
    amqp_put_string(frame.out, bytes_of_text(name));
    amqp_put_uint(frame.out, handle);
    amqp_put_boolean(frame.out, receives);
    amqp_put_ubyte(frame.out, AMQP_SEND_UNSETTLED);
    amqp_put_ubyte(frame.out, receives ? SETTLE_SECOND : 0);
    put_terminus(frame.out, AMQP_SOURCE, receives ? queue : name);
    put_terminus(frame.out, AMQP_TARGET, receives ? name : queue);
    amqp_put_nulls(frame.out, 2); /* unsettled, incomplete-unsettled */
    amqp_put_uint(frame.out, 0);  /* initial-delivery-count */
    end_frame(frame, (struct bytes){0});
}

static void open_links(struct bench_client *client)
{
    put_protocol_header(client, 0);
    struct frame frame = begin_frame(client, AMQP_OPEN);
    amqp_put_string(frame.out, bytes_of_text("raftbus-bench"));
    amqp_put_null(frame.out); /* hostname */
    amqp_put_uint(frame.out, FRAME_BYTES_MAX);
    end_frame(frame, (struct bytes){0});

    frame = begin_frame(client, AMQP_BEGIN);
    amqp_put_null(frame.out); /* remote-channel */
    amqp_put_uint(frame.out, client->frames_out);
    amqp_put_uint(frame.out, WINDOW_FRAMES);
    amqp_put_uint(frame.out, WINDOW_FRAMES);
    end_frame(frame, (struct bytes){0});
    for (uint32_t handle = 0; handle < client->link_count; handle++)
        attach(client, handle);
}

static void send_flow(struct bench_client *client, uint32_t handle, bool drain)
{
    const struct link *link = &client->links[handle];
    const uint32_t fields[] = {client->frames_in,    WINDOW_FRAMES, client->frames_out, WINDOW_FRAMES, handle,
                               link->delivery_count, link->credit};
    struct frame frame = begin_frame(client, AMQP_FLOW);
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        amqp_put_uint(frame.out, fields[i]);
    amqp_put_null(frame.out); /* available */
    amqp_put_boolean(frame.out, drain);
    end_frame(frame, (struct bytes){0});
}

static void top_up(struct bench_client *client, uint32_t handle)
{
    if (client->phase != PHASE_OPEN || client->links[handle].credit > client->credit / 2)
        return;
    client->links[handle].credit = client->credit;
    send_flow(client, handle, false);
}

static void settle(struct bench_client *client, uint32_t first, uint32_t count, enum amqp_code outcome)
{
    struct frame frame = begin_frame(client, AMQP_DISPOSITION);
    amqp_put_boolean(frame.out, true); /* as the receiver */
    amqp_put_uint(frame.out, first);
    amqp_put_uint(frame.out, first + count - 1);
    amqp_put_boolean(frame.out, false); /* not settled, so that it is answered */
    amqp_end(frame.out, amqp_begin_described_list(frame.out, outcome));
    end_frame(frame, (struct bytes){0});
    client->unconfirmed += count;
}

static void send_completions(struct bench_client *client)
{
    if (client->count_to_complete > 0)
        settle(client, client->first_to_complete, client->count_to_complete, AMQP_ACCEPTED);
    client->count_to_complete = 0;
}

static void transfer(struct bench_client *client, uint32_t handle, struct bytes body)
{
    client->message.size = 0;
    amqp_put_descriptor(&client->message, AMQP_BODY_DATA);
    amqp_put_binary(&client->message, body);
    uint32_t id = client->next_send++;
    for (struct bytes rest = buffer_bytes(&client->message); rest.size > 0; client->frames_out++) {
        size_t size = MIN(rest.size, client->frame_bytes_max - TRANSFER_FIELDS_BYTES_MAX);
        struct frame frame = begin_frame(client, AMQP_TRANSFER);
        amqp_put_uint(frame.out, handle);
        amqp_put_uint(frame.out, id);
        amqp_put_binary(frame.out, bytes_of(&id, sizeof id));
        amqp_put_uint(frame.out, 0);                   /* message-format */
        amqp_put_boolean(frame.out, false);            /* settled */
        amqp_put_boolean(frame.out, size < rest.size); /* more */
        end_frame(frame, bytes_of(rest.data, size));
        rest = bytes_after(rest, size);
    }
    client->links[handle].delivery_count++;
    client->links[handle].credit--;
}

bool bench_client_send(struct bench_client *client, struct bytes body)
{
    if (client->phase != PHASE_OPEN || transport_is_congested(client->transport))
        return false;
    for (size_t tried = 0; tried < client->destination->queue_count; tried++) {
        uint32_t handle = (uint32_t)(client->next_queue++ * 2 % client->link_count);
        if (client->links[handle].credit > 0) {
            transfer(client, handle, body);
            return true;
        }
    }
    return false;
}

size_t bench_client_unconfirmed(const struct bench_client *client)
{
    return client->unconfirmed + client->count_to_complete;
}

/* Finishing. A message that is given back while a receiver has credit would come again. */

void bench_client_finish(struct bench_client *client)
{
    if (client->phase != PHASE_OPEN)
        return;
    client->phase = PHASE_DRAINING;
    for (uint32_t handle = 1; handle < client->link_count; handle += 2)
        send_flow(client, handle, true);
}

static void go_on_finishing(struct bench_client *client)
{
    if (client->phase == PHASE_DRAINING) {
        for (uint32_t handle = 1; handle < client->link_count; handle += 2)
            if (client->links[handle].credit > 0)
                return;
        for (struct reader ids = reader_of(buffer_bytes(&client->kept)); reader_has_more(&ids);)
            settle(client, reader_u32(&ids), 1, AMQP_RELEASED);
        client->phase = PHASE_RELEASING;
    }
    if (client->phase == PHASE_RELEASING && client->unconfirmed == 0) {
        end_frame(begin_frame(client, AMQP_CLOSE), (struct bytes){0});
        client->phase = PHASE_CLOSING;
    }
}

/* Reading */

static enum status explain(struct error *error, const char *what, struct amqp_value fault)
{
    struct bytes description = amqp_text(amqp_list_get(amqp_undescribed(fault), 1));
    if (description.size == 0)
        return error_set(error, RB_NOT_ALLOWED, "%s", what);
    return error_set(error, RB_NOT_ALLOWED, "%s: %.*s", what, BYTES_FORMAT(description));
}

static void take_flow(struct link *link, const struct amqp_flow *flow)
{
    if (flow->handle.value % 2 == 0) {
        int32_t credit = (int32_t)(flow->delivery_count.value + flow->link_credit.value - link->delivery_count);
        link->credit = (uint32_t)MAX(credit, 0);
    } else if (flow->drain) {
        link->credit = flow->link_credit.value;
    }
}

static struct bytes body_of(struct bytes encoded)
{
    struct amqp_message message;
    struct error error;
    if (amqp_message_parse(encoded, &message, &error) != RB_OK || message.body_kind != AMQP_BODY_DATA)
        return (struct bytes){0};
    struct reader sections = reader_of(message.body);
    struct amqp_value content;
    return amqp_body_next(&sections, &content) && reader_finished(&sections) ? content.bytes : (struct bytes){0};
}

static void take_transfer(struct bench_client *client, const struct amqp_transfer *transfer)
{
    struct link *link = &client->links[transfer->handle];
    client->frames_in++;
    if (transfer->delivery_id.present)
        link->arriving_id = transfer->delivery_id.value;
    struct bytes message = transfer->payload;
    if (transfer->more || link->arriving.size > 0) {
        buffer_put(&link->arriving, message);
        message = buffer_bytes(&link->arriving);
    }
    if (transfer->more)
        return;

    if (client->handler->arrived(client->handler, body_of(message))) {
        if (link->arriving_id != client->first_to_complete + client->count_to_complete) {
            send_completions(client);
            client->first_to_complete = link->arriving_id;
        }
        client->count_to_complete++;
    } else {
        buffer_put_u32(&client->kept, link->arriving_id);
    }
    link->arriving.size = 0;
    link->delivery_count++;
    link->credit -= link->credit > 0;
    top_up(client, transfer->handle);
}

static enum status take_disposition(struct bench_client *client, const struct amqp_disposition *disposition,
                                    struct error *error)
{
    bool rejected = amqp_code_of(disposition->state) == AMQP_REJECTED;
    bool answers_sends = disposition->client_receives; /* The field is named for frames that a client sends. */
    if (rejected)
        explain(error, answers_sends ? "a send was refused" : "a settlement was refused",
                amqp_list_get(amqp_undescribed(disposition->state), 0));
    uint32_t count = disposition->last - disposition->first + 1;
    if (!answers_sends) {
        client->unconfirmed -= MIN(count, client->unconfirmed);
        return rejected ? error->code : RB_OK;
    }
    for (uint32_t i = 0; i < count; i++)
        client->handler->answered(client->handler, disposition->first + i, rejected ? error->text : NULL);
    return RB_OK;
}

/* The frames that read the same in both directions. */
static enum status take_performative(struct bench_client *client, struct bytes body, struct error *error)
{
    struct amqp_performative frame;
    if (amqp_performative_read(body, &frame, error) != RB_OK)
        return error->code;
    if (frame.code == AMQP_OPEN) {
        client->frame_bytes_max = MAX(frame.open.frame_bytes_max, FRAME_BYTES_MIN);
    } else if (frame.code == AMQP_ATTACH && ++client->attached == client->link_count) {
        client->phase = PHASE_OPEN;
        for (uint32_t handle = 1; handle < client->link_count; handle += 2)
            top_up(client, handle);
        client->handler->opened(client->handler);
    } else if (frame.code == AMQP_FLOW && frame.flow.handle.present && frame.flow.handle.value < client->link_count) {
        take_flow(&client->links[frame.flow.handle.value], &frame.flow);
    } else if (frame.code == AMQP_TRANSFER && frame.transfer.handle < client->link_count) {
        take_transfer(client, &frame.transfer);
    } else if (frame.code == AMQP_DISPOSITION) {
        return take_disposition(client, &frame.disposition, error);
    }
    return RB_OK;
}

static enum status take_frame(struct bench_client *client, struct bytes body, struct error *error)
{
    struct amqp_value described = amqp_decode(body), fields = amqp_undescribed(described);
    switch (amqp_code_of(described)) {
    case AMQP_SASL_MECHANISMS:
    case AMQP_BEGIN:
        return RB_OK;
    case AMQP_SASL_OUTCOME:
        if (amqp_list_get(fields, 0).natural != 0)
            return error_set(error, RB_UNAUTHORIZED, "the key '%s' was refused", client->destination->key_name);
        open_links(client);
        return RB_OK;
    case AMQP_DETACH:
        return explain(error, "the broker closed a link", amqp_list_get(fields, 2));
    case AMQP_END:
    case AMQP_CLOSE:
        if (client->phase == PHASE_CLOSING) {
            end(client, NULL);
            return RB_OK;
        }
        return explain(error, "the broker closed the connection", amqp_list_get(fields, 0));
    default:
        return body.size == 0 ? RB_OK : take_performative(client, body, error);
    }
}

/* Leaves what has not arrived whole. */
static enum status take_frames(struct bench_client *client, struct bytes *input, struct error *error)
{
    while (input->size >= FRAME_HEADER_BYTES) {
        if (client->expects_header) {
            if (!bytes_start_with(*input, bytes_of_text("AMQP")))
                return error_set(error, RB_PROTOCOL, "the answer is not AMQP");
            if (input->data[4] == 2)
                return error_set(error, RB_NOT_ALLOWED, "the broker wants TLS, but the context says 'plain_text'");
            client->expects_header = false;
            *input = bytes_after(*input, PROTOCOL_HEADER_BYTES);
            continue;
        }
        size_t size = load_u32(input->data), offset = (size_t)input->data[4] * 4;
        if (size > FRAME_BYTES_MAX || offset < FRAME_HEADER_BYTES || offset > size)
            return error_set(error, RB_PROTOCOL, "the broker sent a broken frame");
        if (size > input->size)
            break;
        if (take_frame(client, bytes_of(input->data + offset, size - offset), error) != RB_OK)
            return error->code;
        *input = bytes_after(*input, size);
    }
    return RB_OK;
}

/* The transport */

static void fail(struct bench_client *client, struct error *error)
{
    error_wrap(error, "%s", endpoint_format(&client->destination->endpoint).text);
    end(client, error);
}

static void on_writable(struct transport_handler *handler)
{
    struct bench_client *client = CONTAINER_OF(handler, struct bench_client, on_transport);
    if (client->phase != PHASE_ENDED)
        client->handler->progressed(client->handler);
}

static size_t on_received(struct transport_handler *handler, struct bytes input)
{
    struct bench_client *client = CONTAINER_OF(handler, struct bench_client, on_transport);
    if (client->phase == PHASE_ENDED)
        return input.size;
    client->was_answered = true;
    struct bytes rest = input;
    struct error error;
    if (take_frames(client, &rest, &error) != RB_OK)
        fail(client, &error);
    send_completions(client);
    go_on_finishing(client);
    on_writable(handler);
    return input.size - rest.size;
}

static void dial(struct bench_client *client)
{
    const struct bench_destination *destination = client->destination;
    struct sockaddr_storage address;
    endpoint_adopt_address(&destination->endpoint, client->untried, &address);
    client->untried = client->untried->ai_next;
    client->transport = stream_connect(&client->streams, &address);
    client->transport->handler = &client->on_transport;
    if (destination->tls != NULL)
        stream_start_tls_to(client->transport, destination->tls, destination->endpoint.host);
    log_in(client);
}

static void on_closed(struct transport_handler *handler)
{
    struct bench_client *client = CONTAINER_OF(handler, struct bench_client, on_transport);
    const char *failure = stream_failure(client->transport);
    client->transport = NULL;
    if (client->phase != PHASE_ENDED && !client->was_answered && client->untried != NULL) {
        dial(client);
        return;
    }
    struct error error;
    error_set(&error, RB_IO, "%s", failure != NULL ? failure : "the connection was closed");
    fail(client, &error);
}

enum status bench_client_open(struct loop *loop, const struct bench_destination *destination, uint32_t credit,
                              struct bench_handler *handler, struct bench_client **client, struct error *error)
{
    struct addrinfo *addresses;
    const char *host = destination->endpoint.host;
    int result = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (result != 0)
        return error_set(error, RB_IO, "cannot look up %s: %s", host, gai_strerror(result));

    size_t link_count = 2 * destination->queue_count;
    struct bench_client *made = *client = memory_zeroed(1, sizeof *made + link_count * sizeof(struct link));
    made->on_transport = (struct transport_handler){on_received, on_writable, on_closed};
    made->handler = handler;
    made->destination = destination;
    made->addresses = made->untried = addresses;
    made->credit = credit;
    made->frame_bytes_max = FRAME_BYTES_MIN;
    made->link_count = link_count;
    stream_set_init(&made->streams, loop);
    dial(made);
    return RB_OK;
}

void bench_client_free(struct bench_client *client)
{
    client->phase = PHASE_ENDED;
    stream_set_close(&client->streams);
    freeaddrinfo(client->addresses);
    for (size_t handle = 0; handle < client->link_count; handle++)
        buffer_free(&client->links[handle].arriving);
    buffer_free(&client->kept);
    buffer_free(&client->message);
    free(client);
}
