/* The product's storage: one RocksDB, with a column family for each space. */
#pragma once

#include "base/loop.h"
#include "storage/storage.h"

/* Makes the directory if it is missing. RB_BUSY if another process has it open. RB_CORRUPT if a write that was synced
 * may be damaged: it is never dropped in silence. */
enum status rocks_open(struct loop *loop, const char *directory, struct storage **storage, struct error *error);

/* The same data, for another loop, with a write of its own in flight. RocksDB syncs for several together. */
struct storage *rocks_share(struct storage *storage, struct loop *loop);

/* The database closes with the last of those that share it. Turns the loop until the write and the jobs in flight have
 * called back, so it is not for use inside a callback. By then every view must be closed. */
void rocks_close(struct storage *storage);
