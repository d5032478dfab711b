#include "tests/simulator/disk.h"

/* Immutable but for damage, and shared by the contents, the views and the undo list. */
struct disk_item {
    size_t references;
    enum storage_space space;
    struct bytes key, value;
    bool damaged;
    uint8_t bytes[];
};

struct undo {
    struct disk_item *item; /* a reference */
    bool added;             /* or else removed */
    size_t batch;
};

/* A job, or else a write. */
struct access {
    struct event event;
    struct disk *disk;
    bool performed;
    struct storage_job *job;
    const struct storage_batch *batch;
    void (*done)(void *context, const struct error *failure);
    void *context;
};

static struct disk *disk_of(struct storage *storage)
{
    return CONTAINER_OF(storage, struct disk, storage);
}

static struct disk_item *item_new(const struct change *change)
{
    struct disk_item *item = memory_allocate(sizeof *item + change->key.size + change->value.size);
    *item = (struct disk_item){1, change->space, bytes_of(item->bytes, change->key.size),
                               bytes_of(item->bytes + change->key.size, change->value.size), false};
    bytes_copy(item->bytes, change->key);
    bytes_copy(item->bytes + change->key.size, change->value);
    return item;
}

static void item_release(struct disk_item *item)
{
    if (item != NULL && --item->references == 0)
        free(item);
}

static int item_compare(const struct disk_item *item, enum storage_space space, struct bytes key)
{
    return item->space != space ? (int)item->space - (int)space : bytes_compare(item->key, key);
}

/* The position of the first item that is not below the key. */
static size_t seek(const struct storage_view *view, enum storage_space space, struct bytes key)
{
    size_t low = 0, high = view->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (item_compare(view->items[middle], space, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct storage_view *view, size_t at, enum storage_space space, struct bytes key)
{
    return at < view->count && item_compare(view->items[at], space, key) == 0;
}

static void insert_at(struct storage_view *view, size_t at, struct disk_item *item)
{
    if (view->count == view->capacity) {
        view->capacity = 2 * view->capacity + 64;
        view->items = memory_resize(view->items, view->capacity, sizeof(struct disk_item *));
    }
    memmove(view->items + at + 1, view->items + at, (view->count++ - at) * sizeof(struct disk_item *));
    view->items[at] = item;
    item->references++;
}

/* Hands the view's reference to the caller. */
static struct disk_item *remove_at(struct storage_view *view, size_t at)
{
    struct disk_item *item = view->items[at];
    memmove(view->items + at, view->items + at + 1, (--view->count - at) * sizeof(struct disk_item *));
    return item;
}

static void clear(struct storage_view *view)
{
    for (size_t i = 0; i < view->count; i++)
        item_release(view->items[i]);
    free(view->items);
    *view = (struct storage_view){0};
}

static void remember(struct disk *disk, struct disk_item *item, bool added)
{
    buffer_put(&disk->undo, bytes_of(&(struct undo){item, added, disk->unsynced_batches}, sizeof(struct undo)));
}

static void apply_change(struct disk *disk, const struct change *change)
{
    struct storage_view *contents = &disk->contents;
    size_t at = seek(contents, change->space, change->key);
    size_t end = change->kind == CHANGE_DELETE_RANGE ? seek(contents, change->space, change->value)
                                                     : at + is_at(contents, at, change->space, change->key);
    while (end > at)
        remember(disk, remove_at(contents, --end), false);
    if (change->kind == CHANGE_PUT) {
        struct disk_item *item = item_new(change);
        insert_at(contents, at, item);
        remember(disk, item, true);
    }
}

/* Takes back the unsynced batches after the first `kept`, and makes those safe. */
static void sync_through(struct disk *disk, size_t kept)
{
    struct storage_view *contents = &disk->contents;
    const struct undo *list = (const struct undo *)disk->undo.data;
    size_t count = disk->undo.size / sizeof *list;
    for (size_t i = count; i > 0 && list[i - 1].batch > kept; i--) {
        struct undo undo = list[i - 1];
        if (undo.added)
            remove_at(contents, seek(contents, undo.item->space, undo.item->key))->references--;
        else
            insert_at(contents, seek(contents, undo.item->space, undo.item->key), undo.item);
    }
    for (size_t i = 0; i < count; i++)
        item_release(list[i].item);
    disk->undo.size = 0;
    disk->unsynced_batches = 0;
}

static void apply_unsynced(struct disk *disk, const struct storage_batch *batch)
{
    struct change change;
    disk->unsynced_batches++;
    for (size_t position = 0; batch_next(batch, &position, &change);)
        apply_change(disk, &change);
    timeline_trace(disk->process->timeline, buffer_bytes(&batch->changes));
}

void disk_apply(struct disk *disk, const struct storage_batch *batch)
{
    apply_unsynced(disk, batch);
    disk->writes++;
    if (batch->sync && !disk->ignores_sync)
        sync_through(disk, SIZE_MAX);
}

static enum status get(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes key,
                       struct buffer *value, struct error *error)
{
    if (disk_of(storage)->fails_reads)
        return error_set(error, RB_IO, "Input/output error");
    view = view != NULL ? view : &disk_of(storage)->contents;
    size_t at = seek(view, space, key);
    if (!is_at(view, at, space, key))
        return error_set(error, RB_NOT_FOUND, "no such record");
    if (view->items[at]->damaged)
        return error_set(error, RB_CORRUPT, "checksum mismatch");
    buffer_put(value, view->items[at]->value);
    return RB_OK;
}

/* About half of the keys need the disk. */
static enum status get_cached(struct storage *storage, enum storage_space space, struct bytes key, struct buffer *value,
                              struct error *error)
{
    bool cached = !disk_of(storage)->fails_reads && key.data[key.size - 1] % 2 == 0;
    enum status status = cached ? get(storage, NULL, space, key, value, error) : RB_BUSY;
    return status == RB_CORRUPT ? RB_BUSY : status;
}

static enum status scan(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes from,
                        struct bytes to, storage_visitor *visit, void *context, struct error *error)
{
    if (disk_of(storage)->fails_reads)
        return error_set(error, RB_IO, "Input/output error");
    view = view != NULL ? view : &disk_of(storage)->contents;
    for (size_t at = seek(view, space, from), end = seek(view, space, to); at < end; at++) {
        if (view->items[at]->damaged)
            return error_set(error, RB_CORRUPT, "checksum mismatch");
        if (!visit(context, view->items[at]->key, view->items[at]->value))
            break;
    }
    return RB_OK;
}

static struct storage_view *open_view(struct storage *storage)
{
    struct disk *disk = disk_of(storage);
    struct storage_view *view = NEW(struct storage_view);
    for (size_t at = 0; at < disk->contents.count; at++)
        insert_at(view, at, disk->contents.items[at]);
    disk->views_open++;
    return view;
}

static void close_view(struct storage *storage, struct storage_view *view)
{
    disk_of(storage)->views_open--;
    clear(view);
    free(view);
}

static void wait_for_disk(struct access *access)
{
    struct process *process = access->disk->process;
    uint64_t delay_ms = timeline_between(process->timeline, 0, access->disk->delay_ms_max);
    process_post(process, &access->event, delay_ms + (access->job != NULL ? access->disk->extra_read_ms : 0));
}

/* A write that its process did not live to see may have been made, but not synced. */
static void on_access_due(struct event *event, bool alive)
{
    struct access *access = CONTAINER_OF(event, struct access, event);
    if (!access->performed) {
        access->performed = true;
        if (access->job != NULL)
            access->job->work(access->job);
        else if (alive)
            disk_apply(access->disk, access->batch);
        else if (timeline_chance(access->disk->process->timeline, 50))
            apply_unsynced(access->disk, access->batch);
        if (alive) {
            wait_for_disk(access);
            return;
        }
    }
    if (access->job != NULL) {
        access->job->done(access->job);
    } else {
        access->disk->writes_in_flight--;
        access->done(access->context, NULL);
    }
    free(access);
}

static void start_access(struct access wanted)
{
    struct access *access = NEW(struct access);
    *access = wanted;
    access->event.arrive = on_access_due;
    wait_for_disk(access);
}

static void run(struct storage *storage, struct storage_job *job)
{
    disk_of(storage)->jobs++;
    start_access((struct access){.disk = disk_of(storage), .job = job});
}

static void start_write(struct storage *storage, const struct storage_batch *batch,
                        void (*done)(void *context, const struct error *failure), void *context)
{
    struct disk *disk = disk_of(storage);
    CHECK(disk->writes_in_flight < disk->process->crew.count);
    disk->writes_in_flight++;
    start_access((struct access){.disk = disk, .batch = batch, .done = done, .context = context});
}

static struct storage_room room(struct storage *storage)
{
    const struct disk *disk = disk_of(storage);
    return (struct storage_room){.reserve_bytes = disk->is_exhausted ? MIB : 0, .is_short = disk->is_short};
}

bool disk_damage(struct disk *disk, enum storage_space space, struct bytes from, struct bytes to, size_t place)
{
    size_t first = seek(&disk->contents, space, from), count = seek(&disk->contents, space, to) - first;
    if (count > 0)
        disk->was_damaged = disk->contents.items[first + place % count]->damaged = true;
    return count > 0;
}

bool disk_is_damaged(const struct disk *disk)
{
    for (size_t at = 0; disk->was_damaged && at < disk->contents.count; at++)
        if (disk->contents.items[at]->damaged)
            return true;
    return false;
}

bool disk_hides_damage(const struct disk *disk)
{
    const struct undo *undo = (const struct undo *)disk->undo.data;
    for (size_t at = 0; disk->was_damaged && at < disk->undo.size / sizeof *undo; at++)
        if (undo[at].item->damaged)
            return true;
    return false;
}

void disk_init(struct disk *disk, struct process *process)
{
    *disk = (struct disk){.storage = {get, scan, get_cached, open_view, close_view, run, start_write, room},
                          .process = process,
                          .delay_ms_max = 1};
}

void disk_swap(struct disk *a, struct disk *b)
{
    struct storage_view contents = a->contents;
    a->contents = b->contents;
    b->contents = contents;
}

void disk_erase(struct disk *disk)
{
    sync_through(disk, SIZE_MAX);
    buffer_free(&disk->undo);
    clear(&disk->contents);
}

size_t disk_settle(struct disk *disk, bool power_cut)
{
    struct timeline *timeline = disk->process->timeline;
    CHECK(disk->writes_in_flight == 0 && disk->views_open == 0);
    size_t unsynced = disk->unsynced_batches, lost = 0;
    if (power_cut)
        lost = timeline_chance(timeline, 50) ? unsynced : timeline_between(timeline, 0, unsynced);
    sync_through(disk, unsynced - lost);
    return lost;
}
