/* One replica's state as its state machine sees it: ordered records, and bodies.
 *
 * All access happens inside `state_run`, where no call can fail. When one needs the disk, the run is abandoned on the
 * spot (by longjmp) and its changes are undone; the caller runs it again, from the start, once the data is here. So no
 * result depends on what was cached. In return, code that runs here must hold no resource but `state_allocate`'s, and
 * may change nothing outside the state that it could not harmlessly change twice. */
#pragma once

#include <setjmp.h>

#include "storage/state/packs.h"
#include "storage/state/table.h"

/* What the states of one loop share. */
struct state_pool {
    struct storage *storage;
    struct packs packs;
    size_t record_bytes, record_bytes_max;
    struct buffer scratch;
    struct buffer foreseen;    /* an array of the current run's keys that need the disk */
    struct buffer allocations; /* an array of the current run's pointers */
};

struct state {
    struct state_pool *pool;
    uint64_t store;
    struct table table;
    bool resident; /* wholly in memory, so a run that reads no body is never abandoned */
    /* What a run was waiting for has arrived. */
    void (*resumed)(struct state *state);
    /* It cannot be read: a pack, or with 0 the records. May be called inside a run. While this is NULL, damage stops
     * the process. */
    void (*damaged)(struct state *state, uint64_t pack, const struct error *cause);
    struct buffer damaged_packs; /* an array, with the most urgent last; runs that need one wait until it is mended */

    /* The entry being applied, in which new bodies lie. Earlier packs can be read from the storage. */
    uint64_t entry_index;
    struct bytes entry;
    struct buffer dead_packs; /* an array of those whose last body went since the last flush */
    uint64_t released_bytes;  /* of bodies, roughly; for whoever repacks to reset */

    /* Bodies that were moved: the pack that is being filled, and the one that the last flush is writing. */
    struct buffer repack;
    struct blob *flushed_repack;
    uint64_t repack_number, flushed_repack_number;

    jmp_buf *abandon;
    size_t changes; /* asked for in this run: a measure of its work that is the same on every replica */
    struct record_load *record_load;
    size_t load_bytes; /* of the last load, until a run has got through */
    struct pack_request pack_request;
    struct buffer pinned; /* packs that were read for an abandoned run, kept until it has got through */
    bool change_pending;  /* a run that may change the state was abandoned */
    size_t counted_bytes, settled_bytes;
};

void state_pool_init(struct state_pool *pool, struct storage *storage, size_t cache_bytes);
void state_pool_free(struct state_pool *pool);

/* `empty` says that the store is new. */
void state_init(struct state *state, struct state_pool *pool, uint64_t store, bool empty,
                void (*resumed)(struct state *state));
/* Reads every record now, blocking, and keeps them. */
enum status state_make_resident(struct state *state, struct error *error);
void state_free(struct state *state);

typedef void state_function(struct state *state, void *context);
/* False if the run was abandoned: try again after `resumed`. A query changes nothing. */
bool state_run(struct state *state, state_function *function, void *context);
bool state_query(struct state *state, state_function *function, void *context);

static inline bool state_is_loading(const struct state *state)
{
    return state->record_load != NULL;
}

/* Loads what the table has just missed, and abandons the run. */
_Noreturn void state_miss(struct state *state);

static inline bool state_has_found(struct state *state, enum lookup lookup)
{
    if (lookup == LOOKUP_MISS)
        state_miss(state);
    return lookup == LOOKUP_FOUND;
}

/* Values and allocations last until the run ends, even if their record changes. */
KEY_INLINE bool state_get(struct state *state, struct key key, struct bytes *value)
{
    return state_has_found(state, table_get(&state->table, &key, value));
}

/* The first record at or after `*key` that starts with `prefix`. `*key` is that prefix, which is no record's key, or
 * a whole key. Leaves the record's key in it. */
KEY_INLINE bool state_seek(struct state *state, struct key *key, struct key prefix, struct bytes *value)
{
    return state_has_found(state, table_seek(&state->table, key, &prefix, value));
}

KEY_INLINE void state_put(struct state *state, struct key key, struct bytes value)
{
    state->changes++;
    state_has_found(state, table_set(&state->table, &key, &value));
}

/* Returns whether it was there. */
KEY_INLINE bool state_delete(struct state *state, struct key key)
{
    state->changes++;
    return state_has_found(state, table_set(&state->table, &key, NULL));
}

/* A miss normally reads the records that follow too. These are for keys whose neighbours are of no interest, such as
 * digests: the first reads one row alone. The other two read nothing, so the row must hold no other record. */
bool state_get_alone(struct state *state, struct key key, struct bytes *value);
void state_put_unread(struct state *state, struct key key, struct bytes value);
void state_delete_unread(struct state *state, struct key key);

/* A run starts over at each miss. One that will get many keys alone names them first, and then has all that need the
 * disk read at once. */
void state_foresee(struct state *state, struct key key);
void state_await_foreseen(struct state *state);

/* Takes back a part of the run. Values that were written after the mark are no longer valid. */
struct state_mark {
    size_t table, dead_packs;
};

struct state_mark state_mark(const struct state *state);
void state_undo(struct state *state, struct state_mark mark);

/* Zeroed. */
void *state_allocate(struct state *state, size_t size);
struct bytes state_copy(struct state *state, struct bytes bytes);
/* An empty buffer in which to encode a value. There is only one. */
struct buffer *state_scratch(struct state *state);
struct bytes state_read_pack(struct state *state, uint64_t pack);
/* Abandons the run, since a body in that pack has failed its checksum. */
_Noreturn void state_await_mending(struct state *state, uint64_t pack, const struct error *cause);

/* Outside any run. The first is for damage that was found some other way. The second is followed by `resumed`. */
void state_note_damage(struct state *state, uint64_t pack, const struct error *cause);
void state_mended(struct state *state, uint64_t pack);
/* The damaged pack to mend next, or 0. One that is put off comes after all the others. */
uint64_t state_next_damage(const struct state *state);
void state_put_off_damage(struct state *state, uint64_t pack);

/* Memory has grown by enough since the last flush that another is due. */
bool state_wants_flush(const struct state *state);
/* Adds the changed records to the batch, and deletes the packs that lost their last body, except the log's entries
 * after `log_base`. Call `state_flushed` when the batch is written. */
void state_flush(struct state *state, uint64_t log_base, struct storage_batch *batch);
void state_flushed(struct state *state);
/* Gives back memory, or nearly all of it if `idle`. Not between the runs of one change, which must find what it has
 * read so far, nor while records are loading. */
void state_shrink(struct state *state, bool idle);
void state_delete_pack(struct state *state, uint64_t pack, struct storage_batch *batch);
