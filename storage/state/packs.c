#include "storage/state/packs.h"

#include "base/containers.h"
#include "storage/keys.h"

enum { READ_AHEAD_PACKS = 128, READ_AHEAD_BYTES = 1024 * 1024, CACHE_OVERHEAD_BYTES = 128 };

struct cached_pack {
    uint64_t id[2]; /* store, pack */
    struct blob *blob;
    UT_hash_handle hh;
};

struct pack_load {
    struct storage_job job;
    struct packs *packs;
    struct pack_request *request; /* NULL once cancelled; the loop's alone */
    uint64_t store, first, last;
    struct {
        uint64_t pack;
        struct blob *blob;
    } found[READ_AHEAD_PACKS];
    size_t count, bytes;
    struct error error;
};

void packs_init(struct packs *packs, struct storage *storage, size_t bytes_max)
{
    *packs = (struct packs){.storage = storage, .bytes_max = bytes_max};
}

static void evict(struct packs *packs, struct cached_pack *cached)
{
    HASH_DEL(packs->by_id, cached);
    packs->bytes -= cached->blob->bytes.size + CACHE_OVERHEAD_BYTES;
    blob_release(cached->blob);
    free(cached);
}

static void shrink(struct packs *packs, size_t bytes)
{
    while (packs->bytes > bytes)
        evict(packs, packs->by_id);
}

void packs_free(struct packs *packs)
{
    shrink(packs, 0);
}

static struct cached_pack *find(struct packs *packs, uint64_t store, uint64_t pack)
{
    const uint64_t id[2] = {store, pack};
    struct cached_pack *cached;
    HASH_FIND(hh, packs->by_id, id, sizeof id, cached);
    return cached;
}

struct blob *packs_find(struct packs *packs, uint64_t store, uint64_t pack)
{
    struct cached_pack *cached = find(packs, store, pack);
    return cached != NULL ? cached->blob : NULL;
}

void packs_forget(struct packs *packs, uint64_t store, uint64_t pack)
{
    struct cached_pack *cached = find(packs, store, pack);
    if (cached != NULL)
        evict(packs, cached);
}

void packs_insert(struct packs *packs, uint64_t store, uint64_t pack, struct blob *blob)
{
    struct cached_pack *cached = NEW(struct cached_pack);
    *cached = (struct cached_pack){.id = {store, pack}, .blob = blob_retain(blob)};
    packs_forget(packs, store, pack);
    HASH_ADD(hh, packs->by_id, id, sizeof cached->id, cached);
    packs->bytes += blob->bytes.size + CACHE_OVERHEAD_BYTES;
    shrink(packs, packs->bytes_max);
}

static bool collect(void *context, struct bytes key, struct bytes value)
{
    struct pack_load *load = context;
    load->found[load->count].pack = storage_key_number(key);
    load->found[load->count++].blob = blob_copy(value);
    load->bytes += value.size;
    return load->count < READ_AHEAD_PACKS && load->bytes < READ_AHEAD_BYTES;
}

static void read_packs(struct storage_job *job)
{
    struct pack_load *load = CONTAINER_OF(job, struct pack_load, job);
    struct storage *storage = load->packs->storage;
    struct storage_key from = pack_key(load->store, load->first), to = pack_key(load->store, load->last + 1);
    storage->scan(storage, NULL, STORAGE_PACKS, storage_key_bytes(&from), storage_key_bytes(&to), collect, load,
                  &load->error);
}

static void deliver(struct pack_load *load, struct pack_request *request)
{
    if (load->error.code == RB_IO)
        fatal("cannot read from the data directory: %s", load->error.text);
    bool found = load->count > 0 && load->found[0].pack == load->first;
    if (!found && request->missing == load->first && load->error.code == RB_OK)
        error_set(&load->error, RB_CORRUPT, "pack %" PRIu64 " of store %" PRIu64 " is gone", load->first, load->store);
    for (size_t i = 0; i < load->count; i++)
        packs_insert(load->packs, load->store, load->found[i].pack, load->found[i].blob);
    request->load = NULL;
    request->missing = found ? 0 : load->first;
    /* Damage that only reading ahead has met is left for whoever needs that pack. */
    if (!found && load->error.code != RB_OK)
        request->damaged(request, load->first, &load->error);
    else
        request->loaded(request, load->first, found ? load->found[0].blob : NULL);
}

static void on_read(struct storage_job *job)
{
    struct pack_load *load = CONTAINER_OF(job, struct pack_load, job);
    if (load->request != NULL)
        deliver(load, load->request);
    for (size_t i = 0; i < load->count; i++)
        blob_release(load->found[i].blob);
    free(load);
}

void packs_load(struct packs *packs, struct pack_request *request, uint64_t store, uint64_t pack, uint64_t last)
{
    CHECK(request->load == NULL && pack <= last);
    struct pack_load *load = NEW(struct pack_load);
    load->job = (struct storage_job){.work = read_packs, .done = on_read};
    load->packs = packs;
    load->request = request;
    load->store = store;
    load->first = pack;
    load->last = MIN(last, pack + READ_AHEAD_PACKS);
    request->load = load;
    packs->storage->run(packs->storage, &load->job);
}

void packs_cancel(struct pack_request *request)
{
    if (request->load != NULL)
        request->load->request = NULL;
    request->load = NULL;
}
