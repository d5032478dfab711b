/* An ordered key-value store with atomic batches: RocksDB in the product, memory in the simulator. */
#pragma once

#include "base/error.h"
#include "storage/batch.h"

/* The contents at one moment. NULL, where a view is asked for, means the contents now. */
struct storage_view;

/* Key and value are borrowed for the call. Return false to stop. */
typedef bool storage_visitor(void *context, struct bytes key, struct bytes value);

/* Reading that must not hold up the loop. The job belongs to the storage from `run` until `done`. */
struct storage_job {
    void (*work)(struct storage_job *job); /* on another thread: may call `get` and `scan`, and touch only the job */
    void (*done)(struct storage_job *job); /* on the loop */
    void *backend;
};

struct storage_room {
    uint64_t total_bytes, free_bytes;
    uint64_t reserve_bytes; /* that the storage needs in order to give space back */
    bool is_short;          /* nothing should be added that can be refused */
};

struct storage {
    /* These two block, so once a node serves they belong in a job. A failure is RB_IO or RB_CORRUPT, and never
     * looks like an absent key. `get` appends to `value`, or returns RB_NOT_FOUND. `scan` visits [from, to). */
    enum status (*get)(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes key,
                       struct buffer *value, struct error *error);
    enum status (*scan)(struct storage *storage, struct storage_view *view, enum storage_space space, struct bytes from,
                        struct bytes to, storage_visitor *visit, void *context, struct error *error);

    /* The rest is for the loop's thread, and calls back there, always in a later turn. */
    /* A `get` of the present contents that returns RB_BUSY instead of waiting for the disk. */
    enum status (*get_cached)(struct storage *storage, enum storage_space space, struct bytes key, struct buffer *value,
                              struct error *error);
    struct storage_view *(*open_view)(struct storage *storage);
    void (*close_view)(struct storage *storage, struct storage_view *view);
    void (*run)(struct storage *storage, struct storage_job *job);

    /* One write at a time. The batch is borrowed until `done`, whose `failure` is NULL on success. With
     * `batch->sync`, it and all earlier batches are on disk by then. A crash loses only whole batches, newest first. */
    void (*write)(struct storage *storage, const struct storage_batch *batch,
                  void (*done)(void *context, const struct error *failure), void *context);

    /* As last measured; it does not block. */
    struct storage_room (*room)(struct storage *storage);
};
