/* Raft's messages as they pass between replicas. They are called notes, as a message here is a client's. */
#pragma once

#include "replication/log.h"

/* The numbers are on the wire. */
enum raft_kind { APPEND = 1, APPEND_RESULT = 2, VOTE = 3, VOTE_RESULT = 4, TIMEOUT_NOW = 5 };

enum { APPEND_ENTRIES_MAX = 256 };

struct wire_entry {
    uint64_t term;
    enum entry_type type;
    struct bytes payload;
};

struct raft_note {
    enum raft_kind kind;
    uint32_t group;
    uint64_t from, to; /* replicas */
    uint64_t term;
    /* APPEND: of the entry before these. APPEND_RESULT: the last that matches, or a hint where to look for it.
     * Otherwise: of the sender's last entry. */
    uint64_t index, index_term;

    uint64_t commit;       /* APPEND */
    uint64_t everyone_has; /* APPEND: no replica needs the entries up to here */
    bool sleep;            /* APPEND: no heartbeat follows until there is work */
    const struct wire_entry *entries;
    size_t entry_count;

    uint64_t rejected; /* APPEND_RESULT: the `index` of the APPEND that did not fit, or 0 */
    bool granted, pre_vote, disrupt_leader;
};

void raft_note_write(struct buffer *buffer, const struct raft_note *note);
/* False if it is malformed. The note borrows from `bytes` and from `entries`. */
bool raft_note_read(struct bytes bytes, struct raft_note *note, struct wire_entry entries[APPEND_ENTRIES_MAX]);
