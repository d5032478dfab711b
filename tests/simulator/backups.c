#include "tests/simulator/backups.h"

#include <sys/mman.h>

#include "tests/simulator/client.h"

enum { ANSWER_MS = 45000 };

struct visit {
    struct desk_call call;
    struct buffer *reply;
    struct error *error;
};

static struct safe *safe_of(struct backup_link *link)
{
    return CONTAINER_OF(link, struct safe, link);
}

static void on_served(struct call *call, const struct error *failure)
{
    struct visit *visit = CONTAINER_OF(call, struct visit, call.call);
    *visit->error = failure != NULL ? *failure : (struct error){0};
    visit->reply->size = 0;
    if (failure == NULL)
        buffer_put(visit->reply, visit->call.reply);
}

static bool is_over(void *call)
{
    return !call_is_running(call);
}

static enum status exchange(struct backup_link *link, struct bytes request, struct buffer *reply, struct error *error)
{
    struct safe *safe = safe_of(link);
    struct world *world = safe->world;
    safe->requests++;
    if (timeline_has_failed(&world->timeline) || (safe->meddle != NULL && !safe->meddle(safe)))
        return error_set(error, RB_IO, "the operator's machine has died");
    error_set(error, RB_TIMEOUT, "no node has answered");
    uint32_t first = (uint32_t)timeline_between(&world->timeline, 1, world->node_count), node = 0;
    for (uint32_t i = 0; i < world->node_count && node == 0; i++) {
        uint32_t candidate = (first + i) % world->node_count + 1;
        node = world_is_running(world, candidate) && shard_can_serve(world->nodes[candidate].shard) ? candidate : 0;
    }
    if (node == 0)
        return error->code;
    struct visit visit = {.call.call.done = on_served, .reply = reply, .error = error};
    process_wake(&world->nodes[node].process);
    desk_serve(shard_desk(world->nodes[node].shard), request, &visit.call);
    world_run_until(world, ANSWER_MS, is_over, &visit.call.call);
    call_cancel(&visit.call.call);
    return error->code;
}

/* Real clusters have so many partitions that their views are opened by many requests, with time between. */
static enum status exchange_spaced(struct backup_link *link, struct bytes request, struct buffer *reply,
                                   struct error *error)
{
    struct safe *safe = safe_of(link);
    if (safe->spacing_ms == 0 || strcmp(safe->stage, "Opening views") != 0)
        return exchange(link, request, reply, error);
    struct reader errands = reader_of(request);
    struct bytes header = reader_take(&errands, 1 + 8);
    struct buffer one = {0}, answer = {0};
    enum status status = RB_OK;
    for (reply->size = 0; status == RB_OK && reader_has_more(&errands); one.size = 0) {
        struct bytes start = errands.rest;
        if (reader_u8(&errands) == ERRAND_OPEN)
            world_run_for(safe->world, safe->spacing_ms);
        reader_varint(&errands);
        reader_varint(&errands);
        reader_sized(&errands);
        buffer_put(&one, header);
        buffer_put(&one, bytes_of(start.data, start.size - errands.rest.size));
        status = exchange(link, buffer_bytes(&one), &answer, error);
        buffer_put(reply, buffer_bytes(&answer));
    }
    buffer_free(&one);
    buffer_free(&answer);
    return status;
}

static enum status pause_for(struct backup_link *link, uint64_t duration_ms, struct error *error)
{
    (void)error;
    world_run_for(safe_of(link)->world, duration_ms);
    return RB_OK;
}

static enum status note_stage(struct backup_link *link, const char *stage, uint64_t done, uint64_t total,
                              struct error *error)
{
    (void)done, (void)total, (void)error;
    safe_of(link)->stage = stage;
    return RB_OK;
}

void safe_init(struct safe *safe)
{
    /* In memory, or the fuzzer spends most of its time waiting for the disk. */
    *safe = (struct safe){.link = {.exchange = exchange_spaced, .pause = pause_for, .progress = note_stage},
                          .archive.file = fdopen(memfd_create("backup", MFD_CLOEXEC), "w+")};
    CHECK(safe->archive.file != NULL);
}

void safe_free(struct safe *safe)
{
    restore_plan_free(&safe->plan);
    inventory_free(&safe->inventory);
    archive_free(&safe->archive);
    fclose(safe->archive.file);
}

static void begin(struct safe *safe, struct world *world)
{
    restore_plan_free(&safe->plan);
    safe->world = world;
    safe->link.platform = &world->nodes[1].process.platform;
    safe->stage = "";
    safe->requests = 0;
}

static enum status end(struct safe *safe, const char *what, enum status status)
{
    timeline_note(&safe->world->timeline, "the %s ends: %s", what, status == RB_OK ? "well" : safe->error.text);
    return status;
}

enum status safe_create(struct safe *safe, struct world *world)
{
    begin(safe, world);
    inventory_free(&safe->inventory);
    return end(safe, "backup", backup_create(&safe->link, &safe->archive, &safe->inventory, &safe->error));
}

enum status safe_restore(struct safe *safe, struct world *world, struct selection selection)
{
    begin(safe, world);
    return end(safe, "restore",
               backup_restore(&safe->link, &safe->archive, &safe->inventory, &selection, &safe->plan, &safe->error));
}

struct world *world_after(const struct world *old, uint32_t node_count)
{
    struct world *world = world_new((struct world_options){.seed = old->timeline.trace,
                                                           .node_count = node_count,
                                                           .verbose = old->timeline.verbose,
                                                           .limits = old->nodes[1].options});
    world->timeline.now_ms = old->timeline.now_ms;
    if (client_open_cluster(world))
        return world;
    world_free(world);
    return NULL;
}
