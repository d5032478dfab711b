/* A storage in memory. A read or write takes effect at one random moment and is reported at a later one, and a power
 * cut takes back some of the batches since the last sync, newest first. */
#pragma once

#include "storage/storage.h"
#include "tests/simulator/process.h"

/* Sorted by key. */
struct storage_view {
    struct disk_item **items;
    size_t count, capacity;
};

struct disk {
    struct storage storage;
    struct process *process;
    uint64_t delay_ms_max; /* of each half of a read or write */
    uint64_t extra_read_ms;
    bool ignores_sync; /* a planted fault */
    bool fails_reads;  /* with RB_IO */
    bool is_short;     /* of room */
    bool is_exhausted; /* most of the reserve is gone too */
    bool was_damaged;
    uint64_t writes, jobs;

    struct storage_view contents;
    struct buffer undo; /* an array of the changes since the last sync */
    size_t unsynced_batches, views_open, writes_in_flight;
};

void disk_init(struct disk *disk, struct process *process);
/* Leaves the disk empty and usable. */
void disk_erase(struct disk *disk);
/* Exchanges what they hold, while neither is in use. */
void disk_swap(struct disk *a, struct disk *b);
/* After its process has ended. Returns how many batches were lost; what is left is safe from then on. */
size_t disk_settle(struct disk *disk, bool power_cut);
/* Writes at once, behind the node's back. */
void disk_apply(struct disk *disk, const struct storage_batch *batch);
/* The key at that place in the range, counted round, reads as RB_CORRUPT until it is written again. False if the range
 * is empty. */
bool disk_damage(struct disk *disk, enum storage_space space, struct bytes from, struct bytes to, size_t place);
bool disk_is_damaged(const struct disk *disk);
/* Under writes that are not synced yet, so that a power cut would bring it back. */
bool disk_hides_damage(const struct disk *disk);
