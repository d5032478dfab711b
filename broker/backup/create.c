#include "broker/backup/create.h"

#include "broker/catalog/pairing.h"
#include "broker/model/operations.h"

enum {
    ATTEMPTS_MAX = 4,
    READING_BYTES = 4 * 1024 * 1024, /* of all the partitions that are read at once */
    /* How long forwarding stands still if this program dies during the cut. */
    LEASE_MS = 20000,
    LEASE_MS_PER_PARTITION = 10,
};

struct source {
    struct cursor cursor;
    uint64_t entity;
    bool is_left_out;
};

struct attempt {
    struct backup_link *link;
    struct archive *archive;
    struct errands errands;
    struct topology topology;
    struct source *sources; /* the partitions of an entity lie side by side */
    size_t source_count;
    uint64_t cut_ms;
};

/* One errand for every partition. */
struct cut_step {
    const char *name;
    uint8_t operation; /* 0 to open a view */
    unsigned tries;
};

/* Nothing is closed until every partition has shown that it answers. */
static const struct cut_step REACHING = {"Reaching the partitions", OPERATION_INSPECT, TRIES_PATIENT};
static const struct cut_step CUTTING[] = {
    {"Holding forwarded messages", OPERATION_CLOSE_INBOX, TRIES_BRIEF},
    {"Marking the cut", OPERATION_CUT, TRIES_BRIEF},
    {"Opening views", 0, TRIES_BRIEF},
};
static const struct cut_step RELEASING = {"Releasing forwarded messages", OPERATION_OPEN_INBOX, TRIES_BRIEF};

static void list_sources(struct attempt *attempt)
{
    for (const struct entity *entity = attempt->topology.catalog.entities; entity != NULL; entity = entity->by_id.next)
        attempt->source_count += entity->partition_count;
    struct source *source = attempt->sources = memory_zeroed(attempt->source_count, sizeof *source);
    for (const struct entity *entity = attempt->topology.catalog.entities; entity != NULL; entity = entity->by_id.next)
        for (size_t i = 0; i < entity->partition_count; i++)
            *source++ = (struct source){
                {.group = entity->partitions[i].group}, entity->id, entity->restore != 0 || entity_is_copy(entity)};
}

static void leave_out(struct attempt *attempt, const struct source *deleted)
{
    struct source *first = attempt->sources + (deleted - attempt->sources) - (deleted->cursor.group - deleted->entity);
    for (struct source *each = first; each < attempt->sources + attempt->source_count && each->entity == first->entity;
         each++)
        each->is_left_out = true;
}

static void add_errand(struct attempt *attempt, const struct cut_step *stage, struct source *source)
{
    struct errands *errands = &attempt->errands;
    struct errand *errand = stage->operation != 0 ? errands_ask(errands, source->cursor.group, stage->operation)
                                                  : errands_add(errands, ERRAND_OPEN, source->cursor.group);
    errand->node = source->cursor.node;
    errand->subject = source;
    errand->tolerated = RB_NOT_FOUND;
    if (stage->operation == OPERATION_INSPECT)
        buffer_put_varint(&errand->content, 0);
    else if (stage->operation != 0)
        buffer_put_u64(&errand->content, errands->backup);
    if (stage->operation == OPERATION_CLOSE_INBOX || stage->operation == OPERATION_CUT)
        buffer_put_varint(&errand->content, LEASE_MS + LEASE_MS_PER_PARTITION * attempt->source_count);
}

static void name_failure(const struct attempt *attempt, const struct source *source, struct error *error)
{
    const struct catalog *catalog = &attempt->topology.catalog;
    const struct entity *entity = catalog_entity(catalog, source->entity);
    if (entity->space->pairing != NULL)
        error_wrap(error, "if its secondary is away, run `raftbus geo suspend`");
    error_wrap(error, "'%s' of the namespace '%s'", entity->name,
               catalog_namespace(catalog, entity->namespace_id)->name);
}

/* Returns where the next batch starts. */
static size_t run_batch(struct attempt *attempt, const struct cut_step *stage, size_t next, struct error *error)
{
    struct errands *errands = &attempt->errands;
    for (; next < attempt->source_count && !errands_are_full(errands); next++)
        if (!attempt->sources[next].is_left_out)
            add_errand(attempt, stage, &attempt->sources[next]);
    error->code = errands_run(errands, stage->tries, error);
    const struct source *culprit = NULL;
    for (const struct errand *errand = errands->list; errand < errands->list + errands->count; errand++) {
        struct source *source = errand->subject;
        if (errand->status == RB_NOT_FOUND)
            leave_out(attempt, source);
        else if (errand->status != RB_OK && errand->result.size > 0)
            culprit = source;
        else if (stage->operation == OPERATION_CUT)
            source->cursor.node = errand->node;
    }
    if (culprit != NULL)
        name_failure(attempt, culprit, error);
    errands_clear(errands);
    return next;
}

static enum status run_stage(struct attempt *attempt, const struct cut_step *stage, struct error *error)
{
    for (size_t next = 0; next < attempt->source_count;) {
        if (attempt->link->progress(attempt->link, stage->name, next, attempt->source_count, error) != RB_OK)
            return error->code;
        next = run_batch(attempt, stage, next, error);
        if (error->code != RB_OK)
            return error->code;
    }
    return RB_OK;
}

static enum status cut(struct attempt *attempt, struct error *error)
{
    enum status status = RB_OK;
    attempt->cut_ms = attempt->link->platform->wall_ms(attempt->link->platform);
    for (size_t i = 0; i < ARRAY_LENGTH(CUTTING) && status == RB_OK; i++)
        status = run_stage(attempt, &CUTTING[i], error);
    struct error left_to_the_lease;
    for (size_t next = 0; next < attempt->source_count;)
        next = run_batch(attempt, &RELEASING, next, &left_to_the_lease);
    return status;
}

static enum status write_topology(struct attempt *attempt, struct error *error)
{
    enum status status = archive_start_writing(attempt->archive, attempt->topology.catalog.cluster_version, error);
    struct reader chunks = reader_of(buffer_bytes(&attempt->topology.chunks));
    while (status == RB_OK && reader_has_more(&chunks)) {
        struct frame frame = {FRAME_CATALOG, CATALOG_GROUP, .content = reader_sized(&chunks)};
        frame.is_last = !reader_has_more(&chunks);
        status = archive_write(attempt->archive, &frame, error);
    }
    struct buffer contents = {0};
    buffer_put_varint(&contents, attempt->cut_ms);
    for (const struct source *source = attempt->sources; source < attempt->sources + attempt->source_count; source++)
        if (source->is_left_out && source->cursor.group == source->entity)
            buffer_put_varint(&contents, source->entity);
    if (status == RB_OK)
        status =
            archive_write(attempt->archive, &(struct frame){FRAME_CONTENTS, .content = buffer_bytes(&contents)}, error);
    buffer_free(&contents);
    return status;
}

/* Reads a chunk of each, and keeps those in `reading` that have more. */
static enum status copy_chunks(struct attempt *attempt, struct cursor **reading, size_t *count, struct error *error)
{
    struct errands *errands = &attempt->errands;
    for (size_t i = 0; i < *count; i++)
        cursor_ask(reading[i], errands, MIN(READING_BYTES / *count, (size_t)READ_BYTES_MAX));
    enum status status = errands_run(errands, TRIES_PATIENT, error);
    *count = 0;
    for (size_t i = 0; i < errands->count && status == RB_OK; i++) {
        struct cursor *cursor = errands->list[i].subject;
        struct bytes chunk = cursor_take(&errands->list[i]);
        status = archive_write(attempt->archive,
                               &(struct frame){FRAME_PARTITION, cursor->group, cursor->finished, chunk}, error);
        if (!cursor->finished)
            reading[(*count)++] = cursor;
    }
    errands_clear(errands);
    return status;
}

static enum status write_partitions(struct attempt *attempt, struct error *error)
{
    struct cursor *reading[READS_MAX];
    size_t count = 0, next = 0;
    while (next < attempt->source_count || count > 0) {
        for (; next < attempt->source_count && count < READS_MAX; next++)
            if (!attempt->sources[next].is_left_out)
                reading[count++] = &attempt->sources[next].cursor;
        if (attempt->link->progress(attempt->link, "Copying", attempt->archive->position, 0, error) != RB_OK ||
            copy_chunks(attempt, reading, &count, error) != RB_OK)
            return error->code;
    }
    return archive_write(attempt->archive, &(struct frame){.kind = FRAME_END}, error);
}

/* RB_CONFLICT if it is worth starting again. */
static enum status make_attempt(struct attempt *attempt, struct error *error)
{
    if (topology_fetch(&attempt->topology, attempt->link, error) != RB_OK)
        return error->code;
    list_sources(attempt);
    if (run_stage(attempt, &REACHING, error) != RB_OK)
        return error->code;
    enum status status = cut(attempt, error);
    if (status == RB_OK)
        status = write_topology(attempt, error);
    if (status == RB_OK)
        status = write_partitions(attempt, error);
    errands_drop_views(&attempt->errands);
    if (status == RB_BUSY || status == RB_TIMEOUT)
        status = error->code = RB_CONFLICT;
    return status;
}

enum status backup_create(struct backup_link *link, struct archive *archive, struct inventory *inventory,
                          struct error *error)
{
    for (unsigned number = 1;; number++) {
        struct attempt attempt = {
            .link = link, .archive = archive, .errands = {.link = link, .backup = platform_random_u64(link->platform)}};
        enum status status = make_attempt(&attempt, error);
        topology_free(&attempt.topology);
        free(attempt.sources);
        if (status == RB_OK)
            status = inventory_take(inventory, archive, link, error);
        if (status != RB_CONFLICT || number == ATTEMPTS_MAX)
            return status;
        log_write(link->platform, LOG_WARNING, "the backup starts again: %s", error->text);
        inventory_free(inventory);
    }
}
