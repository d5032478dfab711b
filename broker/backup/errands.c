#include "broker/backup/errands.h"

#include "broker/catalog/catalog.h"

enum { BATCH_BYTES_FULL = 1024 * 1024, PAUSE_MS_FIRST = 25, PAUSE_MS_MAX = 3200 };

struct errand *errands_add(struct errands *errands, enum errand_kind kind, uint32_t group)
{
    if (errands->list == NULL)
        errands->list = memory_zeroed(ERRANDS_MAX, sizeof *errands->list);
    CHECK(errands->count < ERRANDS_MAX);
    struct errand *errand = &errands->list[errands->count++];
    *errand = (struct errand){.kind = kind, .group = group, .status = RB_BUSY};
    return errand;
}

struct errand *errands_ask(struct errands *errands, uint32_t group, uint8_t operation)
{
    struct errand *errand = errands_add(errands, ERRAND_ASK, group);
    buffer_put_u8(&errand->content, operation);
    return errand;
}

bool errands_are_full(const struct errands *errands)
{
    size_t bytes = 0;
    for (size_t i = 0; i < errands->count; i++)
        bytes += errands->list[i].content.size;
    return errands->count == ERRANDS_MAX || bytes >= BATCH_BYTES_FULL;
}

void errands_clear(struct errands *errands)
{
    for (size_t i = 0; i < errands->count; i++) {
        buffer_free(&errands->list[i].content);
        buffer_free(&errands->list[i].result);
    }
    free(errands->list);
    errands->list = NULL;
    errands->count = 0;
}

static bool is_worth_another_try(enum status status)
{
    return status == RB_BUSY || status == RB_TIMEOUT;
}

static void write_request(const struct errands *errands, struct buffer *request)
{
    buffer_put_u8(request, BACKUP_PROTOCOL_VERSION);
    buffer_put_u64(request, errands->backup);
    for (const struct errand *errand = errands->list; errand < errands->list + errands->count; errand++) {
        if (!is_worth_another_try(errand->status))
            continue;
        buffer_put_u8(request, (uint8_t)errand->kind);
        buffer_put_varint(request, errand->group);
        buffer_put_varint(request, errand->node);
        buffer_put_sized(request, buffer_bytes(&errand->content));
    }
}

/* A definite failure goes before one that is worth another try. */
static enum status read_reply(struct errands *errands, struct bytes reply, struct error *error)
{
    struct reader reader = reader_of(reply);
    error->code = RB_OK;
    for (struct errand *errand = errands->list; errand < errands->list + errands->count; errand++) {
        if (!is_worth_another_try(errand->status))
            continue;
        errand->status = reader_u8(&reader);
        errand->node = reader_varint32(&reader);
        errand->result.size = 0;
        buffer_put(&errand->result, reader_sized(&reader));
        bool failed = errand->status != RB_OK && errand->status != errand->tolerated;
        if (failed && (error->code == RB_OK || is_worth_another_try(error->code)))
            error_set(error, errand->status, "%.*s", BYTES_FORMAT(buffer_bytes(&errand->result)));
    }
    return reader_finished(&reader) ? error->code : error_set(error, RB_PROTOCOL, "a node's reply is malformed");
}

static enum status try_once(struct errands *errands, struct error *error)
{
    struct buffer request = {0}, reply = {0};
    write_request(errands, &request);
    enum status status = errands->link->exchange(errands->link, buffer_bytes(&request), &reply, error);
    if (status == RB_OK)
        status = read_reply(errands, buffer_bytes(&reply), error);
    buffer_free(&request);
    buffer_free(&reply);
    return status;
}

enum status errands_run(struct errands *errands, unsigned tries, struct error *error)
{
    enum status status = errands->count > 0 ? try_once(errands, error) : RB_OK;
    for (unsigned tried = 1; is_worth_another_try(status) && tried < tries; tried++) {
        uint64_t pause_ms = MIN((uint64_t)PAUSE_MS_FIRST << tried, (uint64_t)PAUSE_MS_MAX);
        if (errands->link->pause(errands->link, pause_ms, error) != RB_OK)
            return error->code;
        status = try_once(errands, error);
    }
    return status;
}

void errands_drop_views(struct errands *errands)
{
    struct error ignored;
    errands_clear(errands);
    errands_add(errands, ERRAND_DROP, CATALOG_GROUP);
    errands_run(errands, 1, &ignored);
    errands_clear(errands);
}
