/* One replica's Raft, and the only code that calls libraft. No I/O and no clock: the owner sets `now_ms`, passes an
 * event in, and then looks at what changed.
 *
 * Driven naively, libraft 0.22.1 can lose a committed entry, corrupt its log or stay leaderless, and Debian builds it
 * without assertions. Twelve rules prevent that. Each is marked where it is enforced, listed in docs/architecture.md,
 * and has a test in tests/unit/consensus_test.c.
 *
 * libraft elects, checks what followers may append, and counts what is committed. What a leader sends is left to
 * feed.c, since libraft's window counts entries, not bytes, and stalls for a heartbeat after a lost reply. */
#pragma once

#include <raft.h>

#include "replication/members.h"
#include "replication/raft_note.h"

enum { HEARTBEAT_MS = 100, ELECTION_MS = 1000 };

/* A committed entry, with the members as they stood there. Index 0 is a replica that has yet to receive anything. */
struct position {
    uint64_t index, term;
    struct members members;
    uint64_t members_index;
};

void position_copy(struct position *to, const struct position *from);
void position_write(struct buffer *buffer, const struct position *position);
void position_read(struct reader *reader, struct position *position);

/* Called from inside the calls below, so they must not call back in. */
struct consensus_handler {
    /* Must not leave the node before `term` and `vote` are on disk. */
    void (*send)(struct consensus_handler *handler, const struct raft_note *note);
    /* A follower of this leader has taken entries, or has refused some. */
    void (*answered)(struct consensus_handler *handler, const struct raft_note *result);
};

struct consensus {
    struct consensus_handler *handler;
    uint64_t replica;
    uint64_t now_ms; /* the group's clock, which never goes back */

    uint64_t term, vote;
    struct log log;
    uint64_t commit;
    uint64_t written;   /* the entries up to here have been handed to the disk */
    uint64_t persisted; /* and up to here they are synced */
    struct position applied;
    struct members members; /* the latest in the log, which count whether committed or not */
    uint64_t members_index;
    bool installing;

    struct raft raft;
    bool overruling; /* libraft's answer to a request for a vote */
    uint64_t compacted;
    uint64_t last_timeout_ms;
    uint64_t transferee, transfer_deadline_ms;
};

/* Starts from what the owner has put into a zeroed struct: handler, replica, now_ms, term, vote, log and applied. */
void consensus_start(struct consensus *consensus, unsigned seed);
void consensus_free(struct consensus *consensus);

bool consensus_is_leader(const struct consensus *consensus);
/* 0 if none is known. */
uint64_t consensus_leader(struct consensus *consensus);
/* On the leader: how far a member's log is known to be on its disk. */
uint64_t consensus_match(const struct consensus *consensus, uint64_t replica);

void consensus_receive(struct consensus *consensus, const struct raft_note *note);
uint64_t consensus_deadline_ms(const struct consensus *consensus);
void consensus_timeout(struct consensus *consensus);

bool consensus_can_submit(const struct consensus *consensus);
void consensus_submit(struct consensus *consensus, enum entry_type type, struct blob *payload);

/* The entries after `written` go to the disk now. One write at a time. */
void consensus_write_started(struct consensus *consensus);
void consensus_write_synced(struct consensus *consensus);

/* The next entry has been applied. A change of members needs its payload. */
void consensus_applied(struct consensus *consensus);
/* The state as of `applied` is being saved, so libraft can forget the entries before it. */
void consensus_compact(struct consensus *consensus);

/* Gives back memory that the next event will allocate again. */
void consensus_rest(struct consensus *consensus);

/* Offers a snapshot that is staged already. If it is taken, the log is gone and `applied` has moved: swap the staged
 * state in, sync, and call `consensus_installed`. */
bool consensus_install(struct consensus *consensus, uint64_t leader, uint64_t term, const struct position *position);
void consensus_installed(struct consensus *consensus);

/* Hands leadership to a voter as soon as it has every entry. Nothing can be submitted meanwhile. */
void consensus_transfer(struct consensus *consensus, uint64_t replica);
/* On the leader: takes the next step towards these members, if one is safe now. True once they are reached. */
bool consensus_converge(struct consensus *consensus, const struct members *target);
/* These are its members, and that has committed. */
bool consensus_has_settled(const struct consensus *consensus, const struct members *target);
