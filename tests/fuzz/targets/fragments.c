/* A client's frames, to the reader with which a relay passes them on. */
#include "proto/utf8.h"
#include "proto/websocket/frames.h"
#include "proto/websocket/websocket.h"
#include "tests/fuzz/target.h"
#include "tests/fuzz/websocket_frames.h"
#include "tests/support/amqp.h"

enum { LEFT_BYTES_MAX = 139 };

static const uint8_t MASK[4] = {0x10, 0x21, 0x42, 0x84};

/* What frames say, however they are cut into fragments. */
struct transcript {
    struct buffer messages, controls; /* (opcode: 1 | sized content)... */
    struct buffer unfinished;
    bool is_malformed;
};

static void note(struct buffer *notes, uint8_t opcode, struct bytes content)
{
    buffer_put_u8(notes, opcode);
    buffer_put_sized(notes, content);
}

static void note_part(struct transcript *transcript, const struct websocket_part *part)
{
    buffer_put(&transcript->unfinished, part->bytes);
    if (!part->is_last)
        return;
    note(&transcript->messages, part->is_text ? OPCODE_TEXT : OPCODE_BINARY, buffer_bytes(&transcript->unfinished));
    transcript->unfinished.size = 0;
}

static void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->messages);
    buffer_free(&transcript->controls);
    buffer_free(&transcript->unfinished);
}

/* Appends what it reads, under the mask. False if it stopped at a frame that is not valid. */
static bool pass_on(struct bytes input, bool is_masked, size_t step, const uint8_t *mask, struct buffer *output)
{
    struct frame_reader reader = {.expects_masks = is_masked};
    enum frame_progress progress = FRAME_NEEDS_MORE;
    for (size_t used = 0, arrived = 0; arrived < input.size && progress != FRAME_MALFORMED;) {
        arrived += MIN(step, input.size - arrived);
        struct bytes offered = exact_copy(bytes_of(input.data + used, arrived - used)), rest = offered;
        for (struct fragment fragment; (progress = frame_read(&reader, &rest, &fragment)) == FRAME_READ;)
            frame_write(output, &fragment, mask);
        CHECK(progress == FRAME_MALFORMED || rest.size <= LEFT_BYTES_MAX);
        used = arrived - rest.size;
        exact_free(offered);
    }
    return progress != FRAME_MALFORMED;
}

static struct transcript relay(struct bytes input, size_t step)
{
    struct buffer output = {0};
    struct transcript transcript = {.is_malformed = !pass_on(input, true, step, NULL, &output)};
    uint8_t message_opcode = 0;
    for (struct reader frames = reader_of(buffer_bytes(&output)); reader_has_more(&frames);) {
        struct server_frame frame = server_frame_read(&frames);
        if (frame.opcode >= OPCODE_CLOSE) {
            CHECK(frame.opcode <= OPCODE_PONG);
            note(&transcript.controls, frame.opcode, frame.payload);
            continue;
        }
        CHECK(frame.opcode <= OPCODE_BINARY && (frame.opcode == OPCODE_CONTINUATION) == (message_opcode != 0));
        message_opcode |= frame.opcode;
        note_part(&transcript, &(struct websocket_part){frame.payload, message_opcode == OPCODE_TEXT, frame.is_last});
        message_opcode = frame.is_last ? 0 : message_opcode;
    }
    buffer_free(&output);
    return transcript;
}

struct witness {
    struct websocket websocket;
    struct transcript transcript;
};

static void on_part(struct websocket *websocket, const struct websocket_part *part)
{
    note_part(&CONTAINER_OF(websocket, struct witness, websocket)->transcript, part);
}

/* wslay may stop sooner, since it also judges texts, lengths and closing frames. */
static void check_against_wslay(struct bytes input, const struct transcript *ours)
{
    struct witness witness = {0};
    struct buffer answers = {0};
    websocket_init(&witness.websocket, &answers, on_part);
    websocket_receive(&witness.websocket, input);
    struct bytes messages = buffer_bytes(&witness.transcript.messages);
    CHECK(witness.websocket.closed ? bytes_start_with(buffer_bytes(&ours->messages), messages)
                                   : bytes_equal(buffer_bytes(&ours->messages), messages));
    websocket_free(&witness.websocket);
    transcript_free(&witness.transcript);
    buffer_free(&answers);
}

/* As `relay expose` and `relay forward` do, which read a server's frames and write a client's. */
static void check_other_direction(struct bytes input)
{
    struct buffer plain = {0}, masked = {0}, again = {0};
    pass_on(input, true, SIZE_MAX, NULL, &plain);
    CHECK(pass_on(buffer_bytes(&plain), false, SIZE_MAX, MASK, &masked));
    CHECK(pass_on(buffer_bytes(&masked), true, SIZE_MAX, NULL, &again));
    CHECK(bytes_equal(buffer_bytes(&plain), buffer_bytes(&again)));
    buffer_free(&plain);
    buffer_free(&masked);
    buffer_free(&again);
}

static void check_closing_reason(struct bytes input)
{
    char *reason = bytes_to_text(input);
    struct buffer output = {0};
    frame_write_close(&output, CLOSE_NORMAL, reason, NULL);
    struct bytes kept = bytes_after(server_frame_read(&(struct reader){.rest = buffer_bytes(&output)}).payload, 2);
    CHECK(bytes_start_with(input, kept) && (utf8_is_valid(kept) || !utf8_is_valid(bytes_of_text(reason))));
    buffer_free(&output);
    free(reason);
}

static void run(struct bytes input)
{
    struct transcript at_once = relay(input, SIZE_MAX), in_drops = relay(input, 1 + input.size % 37);
    CHECK(at_once.is_malformed == in_drops.is_malformed &&
          bytes_equal(buffer_bytes(&at_once.messages), buffer_bytes(&in_drops.messages)) &&
          bytes_equal(buffer_bytes(&at_once.controls), buffer_bytes(&in_drops.controls)) &&
          bytes_equal(buffer_bytes(&at_once.unfinished), buffer_bytes(&in_drops.unfinished)));
    check_against_wslay(input, &at_once);
    check_other_direction(input);
    check_closing_reason(input);
    transcript_free(&at_once);
    transcript_free(&in_drops);
}

static void sow(struct seeds *seeds)
{
    struct buffer *out = &seeds->next;
    client_frame_write(out, OPCODE_TEXT, false, LITERAL("longer than the block that is unmasked at once"));
    client_frame_write(out, OPCODE_PING, true, bytes_of((uint8_t[125]){1}, 125));
    client_frame_write(out, OPCODE_CONTINUATION, true, (struct bytes){0});
    client_frame_write(out, OPCODE_BINARY, true, bytes_of((uint8_t[300]){2}, 300));
    client_frame_write(out, OPCODE_CLOSE, true, LITERAL("\x03\xe8"));
    seeds_end_one(seeds);
    client_frame_write(out, OPCODE_PONG, true, (struct bytes){0});
    buffer_put(out, LITERAL("\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xffmaskthe start of the longest frame"));
    seeds_end_one(seeds);
    for (int i = 0; i < 40; i++)
        buffer_put(out, LITERAL("\xf0\x9f\x9a\xaa"));
    seeds_end_one(seeds);
}

const struct fuzz_target FUZZ_FRAGMENTS = {"fragments", run, sow, 2000};
