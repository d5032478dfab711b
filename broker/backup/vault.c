#include "broker/backup/vault.h"

#include "base/containers.h"
#include "replication/group.h"
#include "storage/state/export.h"

/* How long a checkpoint gets before a view is tried. */
enum { CHECKPOINT_WAIT_MS = 10 };

struct asker {
    uint32_t node;
    uint8_t shard;
    uint64_t ticket;
};

/* The views of one backup. */
struct shelf {
    struct vault *vault;
    uint64_t backup;
    struct exhibit *exhibits;
    struct timer lease;
    LIST_ENTRY(shelf) link;
};

/* A view of one replica. */
struct exhibit {
    uint32_t group;
    UT_hash_handle hh;
    struct vault *vault; /* NULL once it is dropped, while it is still being read */
    struct storage *storage;
    struct storage_view *view;
    uint64_t store;
    size_t readings;

    bool is_ready;
    /* Until then */
    struct asker opener;
    struct key mark_key;
    uint64_t mark;
    struct timer attempt;
};

/* A look for the mark, or a chunk. All but `exhibit` is the job's while it runs. */
struct reading {
    struct storage_job job;
    struct exhibit *exhibit;
    struct asker asker;
    struct exporter exporter;
    size_t bytes;
    uint64_t mark;
    struct buffer chunk;
    struct error error;
};

static struct buffer *answer_begin(struct vault *vault, struct asker to, enum status status)
{
    struct buffer *parcel = parcel_begin(&vault->host->peers, to.node, to.shard, PARCEL_VAULT_ANSWER);
    buffer_put_u64(parcel, to.ticket);
    buffer_put_u8(parcel, (uint8_t)status);
    return parcel;
}

static void answer(struct vault *vault, struct asker to, enum status status, const char *text)
{
    buffer_put(answer_begin(vault, to, status), bytes_of_text(text));
    parcel_end(&vault->host->peers, to.node);
}

static void close_view(struct exhibit *exhibit)
{
    if (exhibit->view != NULL)
        exhibit->storage->close_view(exhibit->storage, exhibit->view);
    exhibit->view = NULL;
}

static void free_if_unused(struct exhibit *exhibit)
{
    if (exhibit->vault != NULL || exhibit->readings > 0)
        return;
    close_view(exhibit);
    free(exhibit);
}

static void drop_shelf(struct shelf *shelf)
{
    while (shelf->exhibits != NULL) {
        struct exhibit *exhibit = shelf->exhibits;
        HASH_DEL(shelf->exhibits, exhibit);
        timer_stop(&exhibit->attempt);
        exhibit->vault = NULL;
        free_if_unused(exhibit);
    }
    timer_stop(&shelf->lease);
    LIST_REMOVE(shelf, link);
    free(shelf);
}

static void on_lease_over(struct timer *timer)
{
    struct shelf *shelf = CONTAINER_OF(timer, struct shelf, lease);
    log_write(shelf->vault->host->platform, LOG_WARNING, "a backup was abandoned, and its views are closed");
    drop_shelf(shelf);
}

static void start_reading(struct exhibit *exhibit, struct reading form, struct key from)
{
    struct reading *reading = NEW(struct reading);
    *reading = form;
    reading->exhibit = exhibit;
    exporter_init(&reading->exporter, exhibit->storage, exhibit->view, exhibit->store);
    reading->exporter.next = from;
    exhibit->readings++;
    exhibit->storage->run(exhibit->storage, &reading->job);
}

static void end_reading(struct reading *reading)
{
    reading->exhibit->readings--;
    free_if_unused(reading->exhibit);
    exporter_free(&reading->exporter);
    buffer_free(&reading->chunk);
    free(reading);
}

static bool take_mark(void *context, const struct key *key, struct bytes value)
{
    struct reading *reading = context;
    struct reader reader = reader_of(value);
    if (key_compare(key, &reading->exporter.next) == 0)
        reading->mark = reader_varint(&reader);
    return false;
}

static void look_for_mark(struct storage_job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    const struct exporter *at = &reading->exporter;
    rows_scan(at->storage, at->view, at->store, at->next, KIND_LOCAL, take_mark, reading, &reading->error);
}

static void try_soon(struct exhibit *exhibit)
{
    struct group *group = host_find_group(exhibit->vault->host, exhibit->group);
    if (group == NULL) {
        answer(exhibit->vault, exhibit->opener, RB_CONFLICT, "the replica that was to be read has moved");
        return;
    }
    group_save_soon(group);
    timer_start(&exhibit->attempt, CHECKPOINT_WAIT_MS);
}

static void on_looked(struct storage_job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    struct exhibit *exhibit = reading->exhibit;
    exhibit->is_ready = reading->error.code == RB_OK && reading->mark >= exhibit->mark;
    if (!exhibit->is_ready)
        close_view(exhibit);
    if (exhibit->vault != NULL && (exhibit->is_ready || reading->error.code != RB_OK))
        answer(exhibit->vault, exhibit->opener, reading->error.code, reading->error.text);
    else if (exhibit->vault != NULL)
        try_soon(exhibit);
    end_reading(reading);
}

/* What the view itself holds decides, so it does not matter what has happened to the replica meanwhile. */
static void try_view(struct timer *timer)
{
    struct exhibit *exhibit = CONTAINER_OF(timer, struct exhibit, attempt);
    const struct group *group = host_find_group(exhibit->vault->host, exhibit->group);
    exhibit->store = group != NULL ? group_saved_store(group) : 0;
    if (exhibit->store == 0) {
        try_soon(exhibit);
        return;
    }
    exhibit->view = exhibit->storage->open_view(exhibit->storage);
    start_reading(exhibit, (struct reading){.job = {.work = look_for_mark, .done = on_looked}}, exhibit->mark_key);
}

static struct shelf *find_shelf(struct vault *vault, uint64_t backup)
{
    struct shelf *shelf;
    LIST_FOREACH (shelf, &vault->shelves, link)
        if (shelf->backup == backup)
            break;
    return shelf;
}

static struct exhibit *find_exhibit(const struct shelf *shelf, uint32_t group)
{
    struct exhibit *exhibit = NULL;
    if (shelf != NULL)
        HASH_FIND(hh, shelf->exhibits, &group, sizeof group, exhibit);
    return exhibit;
}

static struct exhibit *add_exhibit(struct vault *vault, uint64_t backup, uint32_t group)
{
    struct shelf *shelf = find_shelf(vault, backup);
    if (shelf == NULL) {
        shelf = NEW(struct shelf);
        *shelf = (struct shelf){.vault = vault, .backup = backup};
        timer_init(&shelf->lease, vault->host->scheduler, on_lease_over);
        timer_start(&shelf->lease, VIEW_LEASE_MS);
        LIST_INSERT_HEAD(&vault->shelves, shelf, link);
    }
    struct exhibit *exhibit = NEW(struct exhibit);
    *exhibit = (struct exhibit){.group = group, .vault = vault, .storage = vault->host->storage};
    timer_init(&exhibit->attempt, vault->host->scheduler, try_view);
    HASH_ADD(hh, shelf->exhibits, group, sizeof exhibit->group, exhibit);
    return exhibit;
}

static struct key read_key(struct reader *reader, struct bytes key)
{
    if (key.size <= KEY_BYTES_MAX)
        return key_from_bytes(key);
    reader_fail(reader);
    return (struct key){0};
}

static void open_exhibit(struct exhibit *exhibit, struct asker asker, struct reader *reader)
{
    exhibit->opener = asker;
    exhibit->mark_key = read_key(reader, reader_sized(reader));
    exhibit->mark = reader_varint(reader);
    if (exhibit->is_ready)
        answer(exhibit->vault, asker, RB_OK, "");
    else if (exhibit->readings == 0)
        try_soon(exhibit);
}

static void read_chunk(struct storage_job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    exporter_next(&reading->exporter, reading->bytes, &reading->chunk, &reading->error);
}

static void on_chunk_read(struct storage_job *job)
{
    struct reading *reading = CONTAINER_OF(job, struct reading, job);
    struct vault *vault = reading->exhibit->vault;
    if (vault != NULL && reading->error.code != RB_OK) {
        answer(vault, reading->asker, reading->error.code, reading->error.text);
        if (reading->error.code == RB_CORRUPT)
            host_verify(vault->host); /* so that the next backup finds it mended */
    } else if (vault != NULL) {
        struct buffer *parcel = answer_begin(vault, reading->asker, RB_OK);
        buffer_put_u8(parcel, reading->exporter.finished);
        buffer_put_sized(parcel, key_bytes(&reading->exporter.next));
        buffer_put(parcel, buffer_bytes(&reading->chunk));
        parcel_end(&vault->host->peers, reading->asker.node);
    }
    end_reading(reading);
}

static void read_exhibit(struct vault *vault, struct exhibit *exhibit, struct asker asker, struct reader *reader)
{
    uint64_t bytes = reader_varint(reader);
    struct key from = read_key(reader, reader_take_rest(reader));
    if (reader->failed)
        answer(vault, asker, RB_PROTOCOL, "the errand is malformed");
    else if (exhibit == NULL || !exhibit->is_ready)
        answer(vault, asker, RB_CONFLICT, "a node has restarted or its lease has run out, and has lost its view");
    else
        start_reading(exhibit,
                      (struct reading){.job = {.work = read_chunk, .done = on_chunk_read},
                                       .asker = asker,
                                       .bytes = MIN(bytes, (uint64_t)READ_BYTES_MAX)},
                      from);
}

static void on_parcel(struct peer_listener *listener, uint32_t node, enum parcel_type type, struct bytes content)
{
    (void)type;
    struct vault *vault = CONTAINER_OF(listener, struct vault, listener);
    struct reader reader = reader_of(content);
    uint8_t order = reader_u8(&reader);
    uint64_t backup = reader_u64(&reader);
    struct asker asker = {.node = node, .shard = reader_u8(&reader)};
    asker.ticket = reader_u64(&reader);
    uint32_t group = reader_varint32(&reader);
    struct shelf *shelf = find_shelf(vault, backup);
    struct exhibit *exhibit = find_exhibit(shelf, group);
    if (order == VAULT_OPEN)
        open_exhibit(exhibit != NULL ? exhibit : add_exhibit(vault, backup, group), asker, &reader);
    else if (order == VAULT_READ)
        read_exhibit(vault, exhibit, asker, &reader);
    else if (order == VAULT_KEEP && shelf != NULL)
        timer_start(&shelf->lease, VIEW_LEASE_MS);
    else if (order == VAULT_DROP && shelf != NULL)
        drop_shelf(shelf);
}

void vault_init(struct vault *vault, struct host *host)
{
    *vault = (struct vault){.host = host, .listener.parcel = on_parcel};
    peers_route(&host->peers, PARCEL_VAULT, &vault->listener);
}

void vault_free(struct vault *vault)
{
    struct shelf *shelf, *following;
    LIST_FOREACH_SAFE (shelf, &vault->shelves, link, following)
        drop_shelf(shelf);
}
