/* Replicas whose `struct consensus` a test drives by hand, playing the disk, the clock and the other replicas.
 *
 * Members are written "1 2 (3) 4@3": voters, a standby in brackets, and a replica whose node is not its own number.
 * Entries are written "2; 2; 3: 1 2 (3)": each is a term, and a change has its members after a colon. */
#pragma once

#include "replication/consensus.h"
#include "tests/support/test.h"

enum { REPLICAS_MAX = 5, NOTES_MAX = 64 };

struct replica {
    struct consensus consensus;
    struct consensus_handler handler;
    struct raft_note sent[NOTES_MAX];
    size_t sent_count;
    struct raft_note answer; /* the last that was passed on to the feed */
    size_t answer_count;
};

/* cmocka's `*state`. It counts libraft's allocations, and fails a test that does not give each back exactly once. */
struct replicas {
    struct replica by_id[REPLICAS_MAX + 1];
    struct raft_heap heap;
    long allocations;
};

int replicas_set_up(void **state);
int replicas_tear_down(void **state);
#define replica_test(test) cmocka_unit_test_setup_teardown(test, replicas_set_up, replicas_tear_down)

/* A founder, at entry 1 of term 1; or, without members, a replica that joins. */
struct replica *replica_start(void **state, uint64_t id, const char *members);
/* A founder that has won term 2, and whose first entry, number 2, is applied and on every member's disk. */
struct replica *replica_start_leading(void **state, uint64_t id, const char *members);
/* Keeps the term, the vote, the log and what was applied. */
void replica_restart(struct replica *replica);
void replica_stop(struct replica *replica);

void replica_hear(struct replica *replica, struct raft_note note);
void replica_hear_append(struct replica *replica, struct raft_note note, const char *entries);
void replica_hear_ack(struct replica *leader, uint64_t from, uint64_t index);
bool replica_offer_snapshot(struct replica *replica, struct raft_note note, const char *members);
/* Hands over what `from` has sent to `to`, and drops the rest. */
void replica_deliver(struct replica *from, struct replica *to);
/* Fails the test if nothing was sent. */
struct raft_note replica_last_sent(const struct replica *replica);

/* Moves the clock to the next deadline. */
void replica_time_out(struct replica *replica);
/* Wins the next term with every other member's vote. */
void replica_elect(struct replica *replica);
/* Adds commands, and syncs. */
void replica_submit(struct replica *leader, unsigned count);
void replica_sync(struct replica *replica);
void replica_apply(struct replica *replica);
/* Syncs, hears from these followers ("23") that they have everything, and applies. */
void replica_commit(struct replica *leader, const char *followers);
bool replica_converge(struct replica *leader, const char *target);

/* Both ours and libraft's. Nodes are not compared. */
void assert_members(const struct replica *replica, const char *expected);
