/* The product's storage: one RocksDB, with a column family for each space. */
#pragma once

#include "base/loop.h"
#include "storage/storage.h"

/* Makes the directory if it is missing. RB_BUSY if another process has it open. RB_CORRUPT if a write that was synced
 * is damaged or gone, and then no file has been changed. */
enum status rocks_open(struct loop *loop, const char *directory, struct storage **storage, struct error *error);

/* Free space that the storage keeps for itself. 0 stands for the standard amount, with which it opens. */
void rocks_set_reserve(struct storage *storage, uint64_t bytes);

/* RocksDB cannot drop a damaged table, and refuses all writes once a compaction has met any damage. Only a copy of
 * what is sound ends that. `on_damage` is told on whichever thread finds out, and must not return. Set it before the
 * storage is used. */
void rocks_watch_damage(struct storage *storage, void (*on_damage)(void *context, const struct error *cause),
                        void *context);

/* The same data, for another loop, with a write of its own in flight. RocksDB syncs for several together. */
struct storage *rocks_share(struct storage *storage, struct loop *loop);

/* The database closes with the last of those that share it. Turns the loop until the write and the jobs in flight have
 * called back, so it is not for use inside a callback. By then every view must be closed. */
void rocks_close(struct storage *storage);
