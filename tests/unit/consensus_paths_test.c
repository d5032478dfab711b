/* Whole passages through replication/consensus.h: who frees libraft's buffers, and the replacement of a dead replica.
 * Later versions of libraft own other buffers under the same version number, which the first half would show. */
#include "tests/support/replica.h"

/* A double free shows as a negative count, also without a sanitizer. */
static void stop_and_count(void **state, struct replica *replica)
{
    const struct replicas *replicas = *state;
    assert_true(replicas->allocations > 0);
    replica_stop(replica);
    assert_int_equal(replicas->allocations, 0);
}

static void received_entries_are_freed_once(void **state)
{
    static const struct {
        uint64_t index, index_term;
        const char *entries;
        uint64_t last;
    } cases[] = {
        {3, 2, "", 3},                          /* a heartbeat */
        {3, 2, "3; 3: 1 2 3 4; 3", 6},          /* all new */
        {1, 1, "2; 2: 1 2 3 (4)", 3},           /* all known */
        {2, 2, "2: 1 2 3 (4); 3", 4},           /* some known */
        {7, 3, "3: 1 2 3 (5); 3", 3},           /* refused */
        {1, 1, "3: 1 2 3 (5); 3: 1 2 3; 3", 4}, /* in place of others */
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct replica *follower = replica_start(state, 1, "1 2 3");
        replica_hear_append(follower, (struct raft_note){.from = 2, .term = 2, .index = 1, .index_term = 1},
                            "2; 2: 1 2 3 (4)");
        struct raft_note note = {.from = 3, .term = 3, .index = cases[i].index, .index_term = cases[i].index_term};
        replica_hear_append(follower, note, cases[i].entries);
        assert_int_equal(follower->consensus.log.last, cases[i].last);
        stop_and_count(state, follower);
    }
}

static void a_snapshots_members_are_freed_once(void **state)
{
    static const struct {
        uint64_t term, index;
        bool taken, finished;
    } cases[] = {
        {2, 9, true, true}, {2, 9, true, false}, {2, 3, false, false}, {2, 1, false, false}, {1, 9, false, false}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct replica *follower = replica_start(state, 1, "1 2 3");
        replica_hear_append(follower, (struct raft_note){.from = 2, .term = 2, .index = 1, .index_term = 1}, "1; 1");
        struct raft_note offer = {.from = 2, .term = cases[i].term, .index = cases[i].index, .index_term = 1};
        assert_int_equal(replica_offer_snapshot(follower, offer, "1 2 3"), cases[i].taken);
        if (cases[i].finished)
            consensus_installed(&follower->consensus);
        stop_and_count(state, follower);
    }
}

static void a_start_a_barrier_a_change_and_a_compaction_free_theirs_once(void **state)
{
    struct replica *replica = replica_start(state, 1, "1 2 3");
    replica_hear_append(replica, (struct raft_note){.from = 2, .term = 2, .index = 1, .index_term = 1},
                        "2: 1 2 3 (4); 2; 2: 1 2 3 4");
    replica_restart(replica);
    assert_members(replica, "1 2 3 4");
    replica_elect(replica);
    assert_int_equal(log_entry(&replica->consensus.log, 5)->type, ENTRY_BARRIER);
    replica_commit(replica, "234");
    replica_converge(replica, "1 2 3");
    replica_commit(replica, "23");
    consensus_compact(&replica->consensus);
    replica_restart(replica);
    assert_members(replica, "1 2 3");
    stop_and_count(state, replica);
    stop_and_count(state, replica_start(state, 4, NULL));
}

/* Does the work of the feed and of both disks. A follower that has nothing gets a snapshot. */
static void replicate(struct replica *leader, struct replica *follower)
{
    const struct consensus *from = &leader->consensus;
    struct consensus *to = &follower->consensus;
    replica_sync(leader);
    if (to->log.last == 0 && consensus_install(to, from->replica, from->term, &from->applied))
        consensus_installed(to);
    struct wire_entry entries[APPEND_ENTRIES_MAX];
    struct raft_note note = {.kind = APPEND,
                             .from = from->replica,
                             .term = from->term,
                             .index = to->commit,
                             .index_term = log_term(&from->log, to->commit),
                             .commit = from->commit,
                             .entries = entries};
    for (uint64_t index = note.index + 1; index <= from->log.last; index++) {
        const struct log_entry *entry = log_entry(&from->log, index);
        entries[note.entry_count++] = (struct wire_entry){entry->term, entry->type, log_entry_payload(entry)};
    }
    replica_hear(follower, note);
    replica_sync(follower);
    replica_apply(follower);
    replica_deliver(follower, leader);
    replica_apply(leader);
}

/* The voter has lost its leader too, but its own requests for votes are lost. */
static void elect_with(struct replica *candidate, struct replica *voter)
{
    replica_time_out(voter);
    voter->sent_count = 0;
    replica_time_out(candidate);
    while (candidate->sent_count > 0) {
        replica_deliver(candidate, voter);
        replica_deliver(voter, candidate);
    }
    assert_true(consensus_is_leader(&candidate->consensus));
    replica_submit(candidate, 1);
    replicate(candidate, voter);
}

static void a_dead_replica_is_replaced_by_way_of_two_voters(void **state)
{
    static const char target[] = "1 2 4@3";
    struct replica *one = replica_start(state, 1, "1 2 3"), *two = replica_start(state, 2, "1 2 3");
    struct replica *four = replica_start(state, 4, NULL);
    elect_with(one, two);
    assert_false(replica_converge(one, target));
    assert_members(one, "1 2");

    /* Two voters need each other to commit, and to elect. */
    replica_sync(one);
    assert_int_equal(one->consensus.commit, one->consensus.log.last - 1);
    replicate(one, two);
    assert_int_equal(one->consensus.commit, one->consensus.log.last);
    replica_restart(one);
    replica_time_out(one);
    assert_false(consensus_is_leader(&one->consensus));
    elect_with(two, one);

    assert_false(replica_converge(two, target));
    replicate(two, one);
    replicate(two, four);
    assert_members(four, "1 2 (4)");
    assert_false(replica_converge(two, target));
    replicate(two, one);
    replicate(two, four);
    assert_true(replica_converge(two, target));

    /* The new replica makes a majority with either of the others. */
    uint64_t committed = two->consensus.commit;
    elect_with(four, one);
    assert_members(four, "1 2 4");
    assert_true(four->consensus.applied.index > committed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        replica_test(received_entries_are_freed_once),
        replica_test(a_snapshots_members_are_freed_once),
        replica_test(a_start_a_barrier_a_change_and_a_compaction_free_theirs_once),
        replica_test(a_dead_replica_is_replaced_by_way_of_two_voters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
