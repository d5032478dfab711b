#include "broker/relay/joint.h"

#include "broker/relay/messages.h"
#include "proto/websocket/handshake.h"

/* Once the other socket has gone, this one's client may pause for so long while it reads the rest. */
enum { LINGER_MS = 60 * 1000 };
/* Its closing frame may lie behind as much as the kernels hold. One that sends more than that is no longer read. */
enum { DROPPED_BYTES_MAX = 16 * 1024 * 1024 };

static struct joint *joint_of(struct party *party)
{
    return CONTAINER_OF(party, struct joint, party);
}

/* A socket that is closed under a slow reader may lose its last bytes. So that waits for the client's closing frame. */
void joint_wrote(struct party *party)
{
    struct joint *joint = joint_of(party);
    if (joint->has_read_close && joint->has_written_close && party_is_drained(party))
        party_close(party);
    else if (joint->is_joined && (party->pipe == NULL || (joint->has_read_close && joint->has_written_close)))
        timer_start(&party->deadline, LINGER_MS);
}

static void write_close(struct joint *joint, enum close_code code, const char *reason)
{
    if (!joint->has_written_close)
        frame_write_close(&joint->party.transport->output, code, reason, NULL);
    joint->has_written_close = true;
}

static void pass_on(struct joint *joint, struct buffer *frames)
{
    if (joint->party.pipe != NULL && frames->size > 0)
        pipe_send(joint->party.pipe, joint->has_read_close ? MESSAGE_LAST_FRAMES : MESSAGE_FRAMES, frames);
    else
        joint->dropped_bytes += frames->size;
    buffer_free(frames);
}

void joint_dismiss(struct party *party, enum close_code code, const struct error *cause)
{
    struct joint *joint = joint_of(party);
    if (!joint->is_joined) {
        party_refuse(party, failure_http_status(cause->code), cause);
        return;
    }
    struct buffer frames = {0};
    if (!joint->has_read_close)
        frame_write_close(&frames, code == CLOSE_PROTOCOL_ERROR ? CLOSE_GOING_AWAY : code, cause->text, NULL);
    joint->has_read_close = true;
    pass_on(joint, &frames);
    write_close(joint, code, cause->text);
    party_close(party);
}

size_t joint_received(struct party *party, struct bytes input)
{
    struct joint *joint = joint_of(party);
    if (!joint->is_joined) {
        party_set_deaf(party, true);
        return 0;
    }
    if (joint->has_read_close)
        return input.size;
    struct bytes rest = input;
    struct buffer frames = {0};
    struct fragment fragment;
    enum frame_progress progress = FRAME_READ;
    while (!joint->has_read_close && (progress = frame_read(&joint->reader, &rest, &fragment)) == FRAME_READ) {
        frame_write(&frames, &fragment, NULL);
        joint->has_read_close = fragment.opcode == OPCODE_CLOSE;
        if (frames.size >= FRAGMENT_BYTES_MAX)
            pass_on(joint, &frames);
    }
    pass_on(joint, &frames);
    if (progress == FRAME_MALFORMED)
        joint_dismiss(party, CLOSE_PROTOCOL_ERROR, &(struct error){RB_PROTOCOL, "a frame was not valid"});
    else if (joint->has_read_close)
        joint_wrote(party);
    else if (joint->dropped_bytes > DROPPED_BYTES_MAX)
        party_set_deaf(party, true);
    return joint->has_read_close ? input.size : input.size - rest.size;
}

static void on_frames(struct pipe_handler *handler, uint8_t kind, struct bytes message)
{
    struct joint *joint = CONTAINER_OF(handler, struct joint, handler);
    if (joint->has_written_close || (kind != MESSAGE_FRAMES && kind != MESSAGE_LAST_FRAMES))
        return;
    buffer_put(&joint->party.transport->output, message);
    joint->has_written_close = kind == MESSAGE_LAST_FRAMES;
    party_flush(&joint->party);
}

static void on_writable(struct pipe_handler *handler)
{
    party_flush(&CONTAINER_OF(handler, struct joint, handler)->party);
}

static void on_ended(struct pipe_handler *handler, enum pipe_ending ending)
{
    struct joint *joint = CONTAINER_OF(handler, struct joint, handler);
    joint->party.pipe = NULL;
    if (ending == PIPE_CLOSED)
        write_close(joint, CLOSE_GOING_AWAY, "the other side has gone");
    else
        write_close(joint, CLOSE_INTERNAL_ERROR, "the other side's node is out of reach");
    party_flush(&joint->party);
    joint_wrote(&joint->party);
}

void joint_take(struct joint *joint, const struct party_class *class, struct exchange *exchange)
{
    joint->handler = (struct pipe_handler){on_frames, on_writable, on_ended};
    joint->reader.expects_masks = true;
    buffer_put(&joint->headers, exchange->request->headers);
    party_take(&joint->party, class, exchange);
}

void joint_open(struct joint *joint, struct bytes subprotocol)
{
    struct party *party = &joint->party;
    const struct http_request request = {.headers = buffer_bytes(&joint->headers)};
    char *wanted = bytes_to_text(subprotocol);
    websocket_accept_write(&party->transport->output, &request,
                           websocket_choose_subprotocol(&request, (const char *[]){wanted, NULL}));
    free(wanted);
    buffer_free(&joint->headers);
    joint->is_joined = true;
    timer_stop(&party->deadline);
    party_set_deaf(party, false);
    party_flush(party);
}

void joint_free(struct joint *joint)
{
    buffer_free(&joint->headers);
}
