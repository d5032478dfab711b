#include "bench/load/outgoing.h"

#include <endian.h>
#include <proton/message.h>
#include <string.h>

static const char BLANK_ID[] = "id------------------------------";
static const char BLANK_SESSION[] = "session-------------------------";
static const char SCHEDULED_TIME[] = "x-opt-scheduled-enqueue-time";

enum { SECTIONS_BYTES_MAX = 1024 };

#define DAY_MS UINT64_C(86400000)

static void add_scheduled_time(pn_message_t *message)
{
    pn_data_t *annotations = pn_message_annotations(message);
    pn_data_put_map(annotations);
    pn_data_enter(annotations);
    pn_data_put_symbol(annotations, pn_bytes(strlen(SCHEDULED_TIME), SCHEDULED_TIME));
    pn_data_put_timestamp(annotations, 1);
    pn_data_exit(annotations);
}

static char *find(struct outgoing *outgoing, const char *text)
{
    return memmem(outgoing->bytes, smaller(outgoing->size, SECTIONS_BYTES_MAX), text, strlen(text));
}

struct outgoing *outgoing_new(const struct options *options, const char *body)
{
    size_t room = options->body_bytes + SECTIONS_BYTES_MAX;
    struct outgoing *outgoing = allocate_zeroed(sizeof *outgoing + room);
    pn_message_t *message = pn_message();
    pn_message_set_durable(message, true);
    pn_message_set_inferred(message, true);
    pn_message_set_subject(message, options->subject);
    if (options->ids)
        pn_message_set_id(message, (pn_msgid_t){.type = PN_STRING, .u.as_bytes = pn_bytes(strlen(BLANK_ID), BLANK_ID)});
    if (options->sessions != 0)
        pn_message_set_group_id(message, BLANK_SESSION);
    if (options->schedule)
        add_scheduled_time(message);
    pn_data_put_binary(pn_message_body(message), pn_bytes(options->body_bytes, body));
    outgoing->size = room;
    if (pn_message_encode(message, outgoing->bytes, &outgoing->size) != 0)
        errx(EXIT_CANNOT_START, "cannot encode the message");
    pn_message_free(message);

    outgoing->id = find(outgoing, BLANK_ID);
    outgoing->session = find(outgoing, BLANK_SESSION);
    char *key = find(outgoing, SCHEDULED_TIME);
    outgoing->scheduled_time = key != NULL ? key + strlen(SCHEDULED_TIME) + 1 : NULL; /* past the format code */
    return outgoing;
}

static void write_hex(char *at, uint64_t high, uint64_t low)
{
    for (int digit = 0; digit < OUTGOING_ID_BYTES; digit++)
        at[digit] = "0123456789abcdef"[(digit < 16 ? high : low) >> 4 * (15 - digit % 16) & 15];
}

void outgoing_session_id(char id[OUTGOING_ID_BYTES], uint64_t session)
{
    write_hex(id, 0, session);
}

/* Neighbouring numbers land far apart. With `count` numbers, each of `count` places is hit once. */
static uint64_t scatter(int64_t number, uint64_t count)
{
    const uint64_t large_prime = 2654435761;
    return (uint64_t)number * large_prime % count;
}

void outgoing_stamp(struct outgoing *outgoing, const struct options *options, const struct stamp *stamp)
{
    memcpy(outgoing->bytes + outgoing->size - options->body_bytes, stamp, sizeof *stamp);
    if (outgoing->id != NULL)
        write_hex(outgoing->id, (uint64_t)stamp->run, (uint64_t)stamp->number);
    if (outgoing->session != NULL && options->sessions < 0)
        write_hex(outgoing->session, (uint64_t)stamp->run, (uint64_t)stamp->number);
    else if (outgoing->session != NULL)
        outgoing_session_id(outgoing->session, scatter(stamp->number, (uint64_t)options->sessions));
    if (outgoing->scheduled_time != NULL) {
        uint64_t due_ms = htobe64((uint64_t)time(NULL) * 1000 + DAY_MS + scatter(stamp->number, 365 * DAY_MS));
        memcpy(outgoing->scheduled_time, &due_ms, sizeof due_ms);
    }
}
