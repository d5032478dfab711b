/* `import`: reads a file of messages twice, to check all and then to send them. */
#include <ctype.h>
#include <errno.h>
#include <time.h>
#include <uv.h>

#include "broker/admin/messages/json_message.h"
#include "broker/cli/messages/place.h"
#include "broker/model/envelope.h"

enum { LINE_BYTES_MAX = 640 * 1024 * 1024, BATCH_MESSAGES = 500, BATCH_BYTES_FULL = 256 * 1024 };
enum { BUSY_ATTEMPTS = 300, RETRY_MS = 200 };

struct import {
    struct place *place;
    struct settings settings;
    uint64_t message_bytes_max, batch_max;
    bool detects_duplicates;

    struct progress progress;
    struct buffer encoded; /* of the last message that was read */
    FILE *copy;            /* of what cannot be read twice */
    uint64_t total;

    const volatile sig_atomic_t *interrupted;
    json_object *batch;
    uint64_t batch_bytes;
    uint64_t skip, skipped, sent;
};

static enum status learn_limits(struct import *import, struct error *error)
{
    json_object *own = NULL, *owner = NULL;
    bool shown = place_show(import->place, false, &own, error) == RB_OK &&
                 place_show(import->place, true, &owner, error) == RB_OK;
    const json_object *settings = json_member(owner, "settings", json_type_object);
    const json_object *own_settings = json_member(own, "settings", json_type_object);
    import->settings.values[SETTING_REQUIRES_SESSION] = json_member_flag(own_settings, "requires_session");
    import->settings.values[SETTING_PARTITIONS] = json_member_number(settings, "partitions");
    import->detects_duplicates = json_member_flag(own_settings, "duplicate_detection");
    import->message_bytes_max = json_member_number(settings, "max_message_size_kb") * KIB;
    if (import->place->kind == TARGET_SUBSCRIPTION)
        import->message_bytes_max = MIN(import->message_bytes_max, (uint64_t)BATCH_BYTES_MAX);
    /* Only a send can spread one batch over several partitions. */
    import->batch_max = import->place->kind == TARGET_SUBSCRIPTION && import->settings.values[SETTING_PARTITIONS] > 1
                            ? 1
                            : BATCH_MESSAGES;
    json_object_put(own);
    json_object_put(owner);
    return shown ? RB_OK : error->code;
}

static bool is_ahead(uint64_t time_ms)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return time_ms > (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static enum status parse_line(struct import *import, struct bytes text, json_object **message, struct error *error)
{
    static const char first_line[] = "line 1: ";
    if (memchr(text.data, 0, text.size) != NULL)
        return error_set(error, RB_INVALID, "it holds a NUL, as UTF-16 does: save the file as UTF-8");
    if (text.size > LINE_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "it is too long for any message");
    if (json_parse_object(text, message, error) != RB_OK) {
        struct error cause = *error;
        return error_set(error, RB_INVALID, "%s; each line must be one whole message, and end with LF or CRLF",
                         cause.text + strlen(first_line));
    }
    import->encoded.size = 0;
    if (message_from_json(*message, &import->encoded, error) != RB_OK)
        return error->code;
    if (import->encoded.size > import->message_bytes_max)
        return error_set(error, RB_TOO_LARGE, "the message has %zu bytes, and at most %" PRIu64 " can be imported here",
                         import->encoded.size, import->message_bytes_max);
    struct envelope envelope = envelope_of(buffer_bytes(&import->encoded), (struct bytes){0});
    if (import->place->kind == TARGET_SUBSCRIPTION && is_ahead(envelope.scheduled_ms))
        return error_set(
            error, RB_NOT_ALLOWED,
            "its scheduled_ms lies ahead, and a subscription holds no scheduled messages: import it into the topic");
    return envelope_check_sent(&envelope, &import->settings, error);
}

/* Files that were joined have a byte order mark anywhere. */
static struct bytes trim(struct bytes line)
{
    if (bytes_start_with(line, bytes_of_text("\xef\xbb\xbf")))
        line = bytes_after(line, 3);
    while (line.size > 0 && isspace(line.data[line.size - 1]))
        line.size--;
    return line;
}

static enum status fail_to(const struct import *import, const char *verb, struct error *error)
{
    return error_set(error, RB_IO, "cannot %s %s: %s", verb, place_item(import->place), strerror(errno));
}

typedef enum status message_visitor(struct import *import, json_object *message, struct error *error);

static enum status read_messages(struct import *import, FILE *file, message_visitor *visit, struct error *error)
{
    char *line = NULL;
    size_t room = 0;
    enum status status = RB_OK;
    for (uint64_t number = 1; status == RB_OK; number++) {
        ssize_t length = getline(&line, &room, file);
        if (length < 0) {
            status = feof(file) ? RB_OK : fail_to(import, "read", error);
            break;
        }
        struct bytes text = trim(bytes_of(line, (size_t)length));
        json_object *message = NULL;
        if (text.size > 0)
            status = parse_line(import, text, &message, error) == RB_OK
                         ? visit(import, message, error)
                         : error_wrap(error, "%s, line %" PRIu64, place_item(import->place), number);
        json_object_put(message);
    }
    free(line);
    progress_end(&import->progress);
    return status;
}

/* Checking */

static enum status count(struct import *import, json_object *message, struct error *error)
{
    progress_show(&import->progress, "Checked %" PRIu64 " so far", ++import->total);
    if (import->copy != NULL && fprintf(import->copy, "%s\n", json_line(message)) < 0)
        return fail_to(import, "keep a copy of", error);
    return RB_OK;
}

static enum status check_all(struct import *import, FILE *file, struct error *error)
{
    if (read_messages(import, file, count, error) != RB_OK)
        return error->code;
    if (import->skip > import->total)
        return error_set(error, RB_INVALID, "--skip is %" PRIu64 ", but the file has only %" PRIu64, import->skip,
                         import->total);
    return RB_OK;
}

/* Sending */

/* `large` is empty, or the one message of the batch as AMQP encodes it. */
static enum status post(struct import *import, struct bytes large, struct error *error)
{
    json_object *reply = NULL;
    enum status status = large.size > 0 ? place_upload(import->place, large, &reply, error)
                                        : place_ask(import->place, "POST", MESSAGES, import->batch, &reply, error);
    json_object_put(reply);
    return status;
}

/* A busy cluster has taken nothing, so that alone can be tried again. */
static enum status send_batch(struct import *import, struct bytes large, struct error *error)
{
    size_t size = json_member_length(import->batch, "messages");
    enum status status = size > 0 ? post(import, large, error) : RB_OK;
    for (int attempt = 1; status == RB_BUSY && attempt < BUSY_ATTEMPTS && !*import->interrupted; attempt++) {
        uv_sleep(RETRY_MS);
        status = post(import, large, error);
    }
    if (status != RB_OK)
        return status;
    json_set_array(import->batch, "messages");
    import->batch_bytes = 0;
    import->sent += size;
    progress_show(&import->progress, "Sent %" PRIu64 " of %" PRIu64, import->skip + import->sent, import->total);
    return RB_OK;
}

static enum status add_to_batch(struct import *import, json_object *message, struct error *error)
{
    struct bytes encoded = buffer_bytes(&import->encoded);
    if (*import->interrupted)
        return error_set(error, RB_NOT_ALLOWED, "the import was cancelled");
    if (import->skipped < import->skip) {
        import->skipped++;
        return RB_OK;
    }
    bool is_full = import->batch_bytes + encoded.size > MIN(import->message_bytes_max, (uint64_t)BATCH_BYTES_FULL) ||
                   json_member_length(import->batch, "messages") == import->batch_max;
    if (is_full && send_batch(import, (struct bytes){0}, error) != RB_OK)
        return error->code;
    json_object_array_add(json_member(import->batch, "messages", json_type_array), json_object_get(message));
    import->batch_bytes += encoded.size;
    return encoded.size > BATCH_BYTES_MAX ? send_batch(import, encoded, error) : RB_OK;
}

static enum status send_all(struct import *import, FILE *file, struct error *error)
{
    if (import->detects_duplicates)
        terminal_line(stderr, "raftbus: warning: duplicate detection drops each message whose id it has seen lately");
    import->interrupted = catch_interruption();
    if (read_messages(import, file, add_to_batch, error) == RB_OK &&
        send_batch(import, (struct bytes){0}, error) == RB_OK)
        return RB_OK;
    uint64_t done = import->skip + import->sent;
    size_t unknown = json_member_length(import->batch, "messages");
    if (error->code == RB_TIMEOUT)
        error_wrap(error,
                   "all or none of the next %zu have arrived too, and if `peek` shows them, take --skip %" PRIu64,
                   unknown, done + unknown);
    if (done > 0)
        error_wrap(error, "%" PRIu64 " of %" PRIu64 " are sent, so go on with --skip %" PRIu64, done, import->total,
                   done);
    return error->code;
}

/* The second reading is of `again`, from `start` on. */
static enum status read_twice(struct import *import, FILE *file, FILE *again, long start, struct error *error)
{
    if (check_all(import, file, error) != RB_OK)
        return error_wrap(error, "nothing was sent");
    return fseek(again, start, SEEK_SET) == 0 ? send_all(import, again, error) : fail_to(import, "go back in", error);
}

static enum status import_stream(struct import *import, FILE *file, struct error *error)
{
    long start = ftell(file);
    if (start >= 0)
        return read_twice(import, file, file, start, error);
    FILE *copy = import->copy = tmpfile();
    if (copy == NULL)
        return fail_to(import, "keep a copy of", error);
    enum status status = read_twice(import, file, copy, 0, error);
    fclose(copy);
    return status;
}

static enum status import_file(struct import *import, const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return import_stream(import, stdin, error);
    FILE *file = fopen(path, "rbe");
    if (file == NULL)
        return fail_to(import, "read", error);
    enum status status = import_stream(import, file, error);
    fclose(file);
    return status;
}

enum status messages_import(struct place *place, json_object **result, struct error *error)
{
    struct import import = {.place = place, .batch = json_object_new_object()};
    json_set_array(import.batch, "messages");
    bool imported = place_read_number(place, OPTION_SKIP, &import.skip, error) == RB_OK &&
                    learn_limits(&import, error) == RB_OK && import_file(&import, place_item(place), error) == RB_OK;
    progress_end(&import.progress);
    json_set_number(*result = json_object_new_object(), "count", import.sent);
    json_object_put(import.batch);
    buffer_free(&import.encoded);
    return imported ? RB_OK : error->code;
}
