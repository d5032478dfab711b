#include "proto/amqp/client_frames.h"

enum {
    PROTOCOL_AMQP = 0,
    PROTOCOL_TLS = 2,
    PROTOCOL_SASL = 3,
    TRANSFER_FIELDS_BYTES_MAX = 64,
    /* Credit holds both sides back long before a session's window could, so windows are only kept wide. */
    WINDOW_FRAMES = INT32_MAX,
    SETTLE_SECOND = 1,
};

static void end_frame(struct frame frame, struct bytes payload)
{
    frame_end_fields(frame);
    buffer_put(frame.out, payload);
    frame_seal(frame.out, frame.start);
}

static void put_protocol_header(struct buffer *out, struct client_session *session, uint8_t protocol)
{
    buffer_put(out, bytes_of((uint8_t[]){'A', 'M', 'Q', 'P', protocol, 1, 0, 0}, PROTOCOL_HEADER_BYTES));
    session->expects_header = true;
}

void client_put_login(struct buffer *out, struct client_session *session, const char *key_name, const char *key)
{
    *session = (struct client_session){.frame_bytes_max = FRAME_BYTES_MIN};
    put_protocol_header(out, session, PROTOCOL_SASL);
    struct frame frame = frame_begin(out, 0, AMQP_SASL_INIT);
    amqp_put_symbol(out, bytes_of_text("PLAIN"));
    size_t response = amqp_begin_binary(out);
    buffer_put_format(out, "%c%s%c%s", 0, key_name, 0, key);
    amqp_end(out, response);
    end_frame(frame, (struct bytes){0});
}

void client_put_open(struct buffer *out, struct client_session *session, const char *container, const char *host)
{
    put_protocol_header(out, session, PROTOCOL_AMQP);
    struct frame frame = frame_begin(out, 0, AMQP_OPEN);
    amqp_put_string(out, bytes_of_text(container));
    if (host != NULL)
        amqp_put_string(out, bytes_of_text(host));
    else
        amqp_put_null(out);
    amqp_put_uint(out, CLIENT_FRAME_BYTES_MAX);
    end_frame(frame, (struct bytes){0});

    frame = frame_begin(out, 0, AMQP_BEGIN);
    amqp_put_null(out); /* remote-channel */
    amqp_put_uint(out, session->frames_out);
    amqp_put_uint(out, WINDOW_FRAMES);
    amqp_put_uint(out, WINDOW_FRAMES);
    end_frame(frame, (struct bytes){0});
}

static void put_terminus(struct buffer *out, enum amqp_code code, const char *address, struct bytes filters)
{
    size_t list = amqp_begin_described_list(out, code);
    amqp_put_string(out, bytes_of_text(address));
    if (filters.size > 0) {
        amqp_put_nulls(out, TERMINUS_FILTER - 1);
        buffer_put(out, filters);
    }
    amqp_end(out, list);
}

void client_put_attach(struct buffer *out, const struct client_attach *attach)
{
    struct frame frame = frame_begin(out, 0, AMQP_ATTACH);
    amqp_put_string(out, bytes_of_text(attach->name));
    amqp_put_uint(out, attach->handle);
    amqp_put_boolean(out, attach->receives);
    amqp_put_ubyte(out, attach->settled ? AMQP_SEND_SETTLED : AMQP_SEND_UNSETTLED);
    amqp_put_ubyte(out, attach->receives && !attach->settled ? SETTLE_SECOND : 0);
    put_terminus(out, AMQP_SOURCE, attach->receives ? attach->address : attach->name, attach->filters);
    put_terminus(out, AMQP_TARGET, attach->receives ? attach->name : attach->address, (struct bytes){0});
    amqp_put_nulls(out, 2); /* unsettled, incomplete-unsettled */
    amqp_put_uint(out, 0);  /* initial-delivery-count */
    end_frame(frame, (struct bytes){0});
}

void client_put_flow(struct buffer *out, const struct client_session *session, const struct client_link *link,
                     bool drain)
{
    const uint32_t fields[] = {session->frames_in, WINDOW_FRAMES,        session->frames_out, WINDOW_FRAMES,
                               link->handle,       link->delivery_count, link->credit};
    struct frame frame = frame_begin(out, 0, AMQP_FLOW);
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        amqp_put_uint(out, fields[i]);
    amqp_put_null(out); /* available */
    amqp_put_boolean(out, drain);
    end_frame(frame, (struct bytes){0});
}

void client_put_transfer(struct buffer *out, struct client_session *session, struct client_link *link, uint32_t id,
                         bool settled, struct bytes message)
{
    for (struct bytes rest = message; rest.size > 0; session->frames_out++) {
        size_t size = MIN(rest.size, session->frame_bytes_max - TRANSFER_FIELDS_BYTES_MAX);
        struct frame frame = frame_begin(out, 0, AMQP_TRANSFER);
        amqp_put_uint(out, link->handle);
        amqp_put_uint(out, id);
        amqp_put_binary(out, bytes_of(&id, sizeof id));
        amqp_put_uint(out, 0); /* message-format */
        amqp_put_boolean(out, settled);
        amqp_put_boolean(out, size < rest.size); /* more */
        end_frame(frame, bytes_of(rest.data, size));
        rest = bytes_after(rest, size);
    }
    link->delivery_count++;
    link->credit--;
}

void client_put_outcome(struct buffer *out, uint32_t first, uint32_t count, enum amqp_code outcome)
{
    struct frame frame = frame_begin(out, 0, AMQP_DISPOSITION);
    amqp_put_boolean(out, true); /* as the receiver */
    amqp_put_uint(out, first);
    amqp_put_uint(out, first + count - 1);
    amqp_put_boolean(out, false); /* not settled, so that it is answered */
    amqp_end(out, amqp_begin_described_list(out, outcome));
    end_frame(frame, (struct bytes){0});
}

void client_put_detach(struct buffer *out, uint32_t handle)
{
    struct frame frame = frame_begin(out, 0, AMQP_DETACH);
    amqp_put_uint(out, handle);
    amqp_put_boolean(out, true); /* closed */
    end_frame(frame, (struct bytes){0});
}

void client_put_close(struct buffer *out)
{
    end_frame(frame_begin(out, 0, AMQP_CLOSE), (struct bytes){0});
}

enum status client_take_frame(struct client_session *session, struct bytes *input, struct bytes *body,
                              struct error *error)
{
    for (*body = (struct bytes){0}; body->size == 0 && input->size >= FRAME_HEADER_BYTES;) {
        if (session->expects_header) {
            if (!bytes_start_with(*input, bytes_of_text("AMQP")))
                return error_set(error, RB_PROTOCOL, "the answer is not AMQP");
            if (input->data[4] == PROTOCOL_TLS)
                return error_set(error, RB_NOT_ALLOWED, "the broker wants TLS");
            session->expects_header = false;
            *input = bytes_after(*input, PROTOCOL_HEADER_BYTES);
            continue;
        }
        size_t size = load_u32(input->data), offset = (size_t)input->data[4] * 4;
        if (size > CLIENT_FRAME_BYTES_MAX || offset < FRAME_HEADER_BYTES || offset > size)
            return error_set(error, RB_PROTOCOL, "the broker sent a broken frame");
        if (size > input->size)
            break;
        *body = bytes_of(input->data + offset, size - offset);
        *input = bytes_after(*input, size);
    }
    return RB_OK;
}

void client_take_flow(struct client_link *link, bool receives, const struct amqp_flow *flow)
{
    /* Either side's limit is a delivery count, which the sender raises when it drains. */
    uint32_t limit =
        receives ? link->delivery_count + link->credit : flow->delivery_count.value + flow->link_credit.value;
    if (receives && flow->delivery_count.present)
        link->delivery_count = flow->delivery_count.value;
    link->credit = (uint32_t)MAX((int32_t)(limit - link->delivery_count), 0);
}
