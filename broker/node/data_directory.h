/* A node's data directory, and what becomes of a store that is damaged.
 *
 *     store/           RocksDB
 *     store/DAMAGED    says that a table is damaged, so the next start copies what is sound to a new store
 *     salvage/         that copy while it is being made, and `salvaged/` once it is whole
 *     damaged-TIME/    a store that was set aside, which only an operator deletes
 *
 * A store that cannot be trusted at all is set aside, and the node starts empty. A node without peers that could refill
 * it changes nothing, and stops. */
#pragma once

#include "broker/model/findings.h"
#include "broker/node/config.h"
#include "storage/rocks.h"

struct data_directory {
    const char *path;
    struct loop *loop;
    bool has_peers, untrusted;
    int lock;
    struct examiner examiner;
    uint32_t node;
};

/* Borrows the configuration. Close it after a failure too. When the storage meets damage that it cannot live with, the
 * process starts itself again under the same id. */
enum status data_directory_open(struct data_directory *directory, const struct config *config, struct loop *loop,
                                struct storage **storage, struct error *error);
/* The store could not be opened or loaded, for that reason. Returns its code. */
enum status data_directory_refused(struct data_directory *directory, struct error *failure);
/* After the storage; zeros are taken too. If the store was refused as RB_CORRUPT, it is set aside and the process
 * starts itself again. Should that fail, `error` says why. */
void data_directory_close(struct data_directory *directory, struct error *error);
