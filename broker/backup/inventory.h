/* Reads a whole backup, checks it, and notes what it holds. Its memory grows with the topology, and as
 * vetting.h says. */
#pragma once

#include "broker/backup/archive.h"
#include "broker/backup/topology.h"

struct holdings {
    uint64_t active; /* locked ones included */
    uint64_t deferred, scheduled, dead_lettered, transferring;
    uint64_t sessions, remembered_ids;
    uint64_t body_bytes;
};

void holdings_add(struct holdings *sum, const struct holdings *part);

struct stocked_partition {
    uint32_t group;
    struct holdings holdings;
    uint64_t skipped_to;     /* its outbox numbers, at its last recovery or forced promotion; 0 if it has had none */
    struct vetting *vetting; /* from its first chunk to its last */
    bool is_complete;
    UT_hash_handle hh;
};

/* What both ends of an outbox stream knew of it at their cuts. */
struct stocked_stream {
    struct {
        uint32_t source, target;
    } ends;
    uint64_t issued, waiting; /* at the source: the last number, and how many items it still holds */
    uint64_t taken;           /* at the target: the last number */
    UT_hash_handle hh;
};

/* All zeros is empty. */
struct inventory {
    uint64_t created_ms;
    struct topology topology; /* without what the backup leaves out */
    struct stocked_partition *partitions;
    struct stocked_stream *streams;
};

void inventory_free(struct inventory *inventory);
/* Fails as archive.h does, or with RB_CONFLICT if a message has crossed the cut. Only the link's `progress` is used. */
enum status inventory_take(struct inventory *inventory, struct archive *archive, struct backup_link *link,
                           struct error *error);

/* Of an entity in the inventory's catalog. */
struct holdings inventory_holdings(const struct inventory *inventory, const struct entity *entity);
/* Of a namespace in that catalog: the cluster was its secondary. */
bool inventory_lacks_entities(const struct name_space *space);
