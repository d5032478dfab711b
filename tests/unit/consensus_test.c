/* The rules of replication/consensus.h. Each test fails if the rule that it names is taken out. */
#include "tests/support/replica.h"

/* From `leader` in `leader_term`, about the entry at `at`, of `at_term`. */
#define NOTE(leader, leader_term, at, at_term, committed)                                                              \
    ((struct raft_note){                                                                                               \
        .from = (leader), .term = (leader_term), .index = (at), .index_term = (at_term), .commit = (committed)})

static void assert_acknowledged(const struct replica *follower, uint64_t term, uint64_t index)
{
    struct raft_note result = replica_last_sent(follower);
    assert_int_equal(result.kind, APPEND_RESULT);
    assert_int_equal(result.term, term);
    assert_int_equal(result.rejected, 0);
    assert_int_equal(result.index, index);
}

/* Replica 1 of three, to which replica 2 has sent these entries in term 2. */
static struct replica *start_following(void **state, uint64_t commit, const char *entries)
{
    struct replica *follower = replica_start(state, 1, "1 2 3");
    replica_hear_append(follower, NOTE(2, 2, 1, 1, commit), entries);
    return follower;
}

/* So that a variable which libraft leaves uninitialised is not zero by luck. */
__attribute__((noinline, no_sanitize_address)) static void soil_stack(void)
{
    volatile uint8_t stack[32 * 1024];
    for (size_t i = 0; i < sizeof stack; i++)
        stack[i] = 0x5a;
}

static void rule_1_a_stale_append_is_not_acknowledged(void **state)
{
    struct replica *follower = start_following(state, 1, "");
    soil_stack();
    replica_hear_append(follower, NOTE(3, 1, 1, 1, 1), "1");
    assert_acknowledged(follower, 2, 0);
}

static void rule_1_a_stale_snapshot_is_not_acknowledged(void **state)
{
    struct replica *follower = start_following(state, 1, "");
    soil_stack();
    assert_false(replica_offer_snapshot(follower, NOTE(3, 1, 9, 1, 0), "1 2 3"));
    assert_acknowledged(follower, 2, 0);
}

static void rule_2_an_old_append_does_not_take_the_commit_back(void **state)
{
    struct replica *follower = start_following(state, 4, "2; 2; 2; 2");
    replica_hear_append(follower, NOTE(2, 2, 1, 1, 5), "2");
    assert_int_equal(follower->consensus.commit, 4);
}

static void rule_2_compacted_entries_are_not_appended_again(void **state)
{
    struct replica *follower = start_following(state, 4, "2; 2; 2");
    replica_sync(follower);
    replica_apply(follower);
    consensus_compact(&follower->consensus);
    replica_hear_append(follower, NOTE(2, 2, 1, 1, 4), "2; 2; 2; 2");
    replica_sync(follower);
    assert_int_equal(follower->consensus.log.last, 5);
    assert_acknowledged(follower, 2, 5);
}

static void rule_3_a_change_behind_other_entries_does_not_block_the_next(void **state)
{
    struct replica *replica = start_following(state, 3, "2; 2: 1 2 3 (4)");
    replica_sync(replica);
    replica_apply(replica);
    replica_elect(replica);
    replica_submit(replica, 1);
    replica_commit(replica, "234");
    replica_converge(replica, "1 2 3 4");
    assert_members(replica, "1 2 3 4");
}

static void rule_3_losing_a_second_change_goes_back_to_the_first(void **state)
{
    struct replica *follower = start_following(state, 1, "2: 1 2 3 (4); 2: 1 2 3 4");
    replica_hear_append(follower, NOTE(3, 3, 2, 2, 1), "3");
    assert_members(follower, "1 2 3 (4)");
}

static void rule_3_a_change_that_does_not_fit_confirms_nothing(void **state)
{
    struct replica *follower = start_following(state, 1, "2: 1 2 3 (4)");
    replica_hear_append(follower, NOTE(3, 3, 2, 3, 1), "3: 1 2 3 (5)");
    replica_hear_append(follower, NOTE(3, 3, 1, 1, 1), "3");
    assert_members(follower, "1 2 3");
}

static void rule_3_a_repeated_change_does_not_confirm_itself(void **state)
{
    struct replica *follower = start_following(state, 1, "2: 1 2 3 (4)");
    replica_hear_append(follower, NOTE(2, 2, 1, 1, 1), "2: 1 2 3 (4)");
    replica_hear_append(follower, NOTE(3, 3, 1, 1, 1), "3");
    assert_members(follower, "1 2 3");
}

/* The leader has entries up to 6, and replica 2 has acknowledged 4. */
static struct replica *hear_refusal(void **state, uint64_t rejected, uint64_t hint)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_submit(leader, 4);
    replica_hear_ack(leader, 2, 4);
    leader->answer_count = 0;
    replica_hear(leader,
                 (struct raft_note){.kind = APPEND_RESULT, .from = 2, .term = 2, .rejected = rejected, .index = hint});
    return leader;
}

static void rule_4_a_refusal_of_what_was_acknowledged_is_dropped(void **state)
{
    assert_int_equal(hear_refusal(state, 4, 2)->answer_count, 0);
}

static void rule_4_a_hint_is_raised_to_what_was_acknowledged(void **state)
{
    struct replica *leader = hear_refusal(state, 6, 2);
    assert_int_equal(leader->answer.rejected, 6);
    assert_int_equal(leader->answer.index, 4);
}

static void rule_5_a_write_does_not_vouch_for_the_entries_that_replace_it(void **state)
{
    struct replica *follower = start_following(state, 1, "2; 2; 2");
    consensus_write_started(&follower->consensus);
    replica_hear_append(follower, NOTE(3, 3, 2, 2, 1), "3; 3");
    consensus_write_synced(&follower->consensus);
    assert_acknowledged(follower, 3, 2);
}

static void rule_5_entries_that_replace_synced_ones_need_their_own_sync(void **state)
{
    struct replica *follower = start_following(state, 1, "2; 2; 2");
    replica_sync(follower);
    replica_hear_append(follower, NOTE(3, 3, 2, 2, 4), "3; 3");
    replica_apply(follower);
    assert_int_equal(follower->consensus.applied.index, 2);
    replica_sync(follower);
    assert_acknowledged(follower, 3, 4);
}

static void rule_5_a_snapshot_voids_the_write_in_flight(void **state)
{
    struct replica *follower = start_following(state, 1, "2; 2; 2; 2; 2");
    consensus_write_started(&follower->consensus);
    assert_true(replica_offer_snapshot(follower, NOTE(3, 3, 4, 3, 0), "1 2 3"));
    consensus_installed(&follower->consensus);
    replica_hear_append(follower, NOTE(3, 3, 4, 3, 4), "3; 3");
    consensus_write_synced(&follower->consensus);
    assert_acknowledged(follower, 3, 4);
}

static void rule_5_a_sync_of_nothing_new_is_not_reported(void **state)
{
    struct replica *follower = start_following(state, 1, "2");
    replica_sync(follower);
    replica_sync(follower);
    assert_int_equal(follower->sent_count, 1);
}

static void rule_6_only_a_candidate_hears_votes(void **state)
{
    struct replica *follower = replica_start(state, 1, "1 2 3");
    replica_hear(follower,
                 (struct raft_note){.kind = VOTE_RESULT, .from = 2, .term = 2, .granted = true, .pre_vote = true});
    assert_int_equal(follower->consensus.term, 1);
}

static void rule_7_a_longer_log_in_an_older_term_gets_elected(void **state)
{
    struct replica *longer = start_following(state, 1, "2"), *newer = replica_start(state, 3, "1 2 3");
    replica_sync(longer);
    replica_hear(newer, (struct raft_note){.kind = VOTE, .from = 2, .term = 4, .index = 2, .index_term = 2});
    for (int round = 0; round < 10 && !consensus_is_leader(&longer->consensus); round++) {
        replica_time_out(longer);
        replica_time_out(newer);
        while (longer->sent_count + newer->sent_count > 0) {
            replica_deliver(longer, newer);
            replica_deliver(newer, longer);
        }
    }
    assert_true(consensus_is_leader(&longer->consensus));
}

static void rule_8_a_sole_voter_leads_a_new_term_after_each_start(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 (2)");
    uint64_t term = leader->consensus.term;
    replica_restart(leader);
    assert_true(consensus_is_leader(&leader->consensus));
    assert_int_equal(leader->consensus.term, term + 1);
}

static void rule_8_its_standby_keeps_its_term(void **state)
{
    assert_int_equal(replica_start(state, 2, "1 (2)")->consensus.term, 1);
}

static void rule_8_a_group_does_not_shrink_to_one_voter(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2");
    assert_false(replica_converge(leader, "1"));
    assert_members(leader, "1 2");
}

static void rule_8_a_group_does_not_grow_from_one_voter(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 (2)");
    assert_false(replica_converge(leader, "1 2"));
    assert_members(leader, "1 (2)");
}

static void rule_9_a_leader_hands_over_instead_of_removing_itself(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3 4");
    replica_converge(leader, "2 3 4");
    assert_members(leader, "1 2 3 4");
    assert_int_equal(replica_last_sent(leader).kind, TIMEOUT_NOW);
}

static void rule_9_a_change_waits_until_every_voter_knows_of_the_last(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3 (4)");
    replica_converge(leader, "1 2 4");
    replica_commit(leader, "23");
    assert_int_equal(leader->consensus.applied.members_index, 3);
    replica_converge(leader, "1 2 4");
    assert_members(leader, "1 2 3 4");
    replica_commit(leader, "4");
    replica_converge(leader, "1 2 4");
    assert_members(leader, "1 2 4");
}

static void rule_9_a_change_waits_for_a_commit_in_the_leaders_term(void **state)
{
    struct replica *leader = replica_start(state, 1, "1 2 3");
    replica_elect(leader);
    replica_commit(leader, "23");
    replica_converge(leader, "1 2 3 4");
    assert_members(leader, "1 2 3");
    replica_submit(leader, 1);
    replica_commit(leader, "2");
    replica_converge(leader, "1 2 3 4");
    assert_members(leader, "1 2 3 (4)");
}

static void rule_9_a_change_waits_until_the_last_is_applied(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_converge(leader, "1 2 3 4");
    replica_sync(leader);
    for (uint64_t follower = 2; follower <= 4; follower++)
        replica_hear_ack(leader, follower, 3);
    replica_converge(leader, "1 2 3 4");
    assert_members(leader, "1 2 3 (4)");
}

static void rule_9_a_standby_is_promoted_only_when_it_has_caught_up(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_converge(leader, "1 2 3 4");
    replica_commit(leader, "23");
    replica_converge(leader, "1 2 3 4");
    assert_members(leader, "1 2 3 (4)");
}

static void rule_9_a_dead_voter_goes_first_and_is_not_waited_for(void **state)
{
    struct replica *leader = replica_start(state, 1, "1 2 3");
    replica_elect(leader);
    replica_submit(leader, 1);
    replica_commit(leader, "2");
    replica_converge(leader, "1 2 4@3");
    assert_members(leader, "1 2");
}

static void rule_10_a_transfer_waits_until_the_voter_has_every_entry(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_submit(leader, 2);
    consensus_transfer(&leader->consensus, 2);
    replica_hear_ack(leader, 2, 3);
    assert_int_equal(leader->sent_count, 0);
    assert_false(consensus_can_submit(&leader->consensus));
    replica_hear_ack(leader, 2, 4);
    assert_int_equal(replica_last_sent(leader).kind, TIMEOUT_NOW);
    assert_int_equal(replica_last_sent(leader).to, 2);
}

static void rule_10_a_voter_that_stays_behind_does_not_stop_the_group(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_submit(leader, 1);
    consensus_transfer(&leader->consensus, 2);
    for (int beat = 0; beat < ELECTION_MS / HEARTBEAT_MS; beat++) {
        replica_commit(leader, "3");
        replica_time_out(leader);
    }
    assert_true(consensus_can_submit(&leader->consensus));
}

static void rule_11_a_leaders_deadline_is_one_heartbeat_after_the_last(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_time_out(leader);
    uint64_t beat_ms = leader->consensus.now_ms;
    leader->consensus.now_ms += HEARTBEAT_MS / 2;
    replica_submit(leader, 1);
    assert_int_equal(consensus_deadline_ms(&leader->consensus), beat_ms + HEARTBEAT_MS);
}

static void rule_11_early_time_outs_do_not_depose_a_leader_sooner(void **state)
{
    struct consensus *leader = &replica_start_leading(state, 1, "1 2 3")->consensus;
    uint64_t heard_ms = leader->now_ms;
    while (consensus_is_leader(leader) && leader->now_ms++ < heard_ms + 2 * ELECTION_MS)
        consensus_timeout(leader);
    assert_int_equal(leader->now_ms - heard_ms, HEARTBEAT_MS + ELECTION_MS);
}

/* The leak shows when the test is torn down. */
static void rule_12_a_snapshot_is_dropped_during_an_install(void **state)
{
    struct replica *joiner = replica_start(state, 4, NULL);
    assert_true(replica_offer_snapshot(joiner, NOTE(1, 2, 5, 2, 0), "1 2 3 (4)"));
    assert_false(replica_offer_snapshot(joiner, NOTE(1, 2, 9, 2, 0), "1 2 3 (4)"));
    consensus_installed(&joiner->consensus);
    assert_acknowledged(joiner, 2, 5);
}

static void rule_12_notes_are_dropped_during_an_install(void **state)
{
    struct replica *follower = start_following(state, 1, "");
    assert_true(replica_offer_snapshot(follower, NOTE(2, 2, 5, 2, 0), "1 2 3"));
    follower->sent_count = 0;
    replica_hear_append(follower, NOTE(2, 2, 5, 2, 5), "");
    assert_int_equal(follower->sent_count, 0);
    assert_int_equal(follower->consensus.commit, 1);
}

static void assert_untouched(const struct replica *founder)
{
    assert_int_equal(founder->sent_count, 0);
    assert_int_equal(founder->consensus.term, 1);
    assert_int_equal(founder->consensus.log.last, 1);
}

static void rule_12_impossible_notes_are_dropped(void **state)
{
    const struct {
        struct raft_note note;
        const char *entries;
    } cases[] = {
        {NOTE(0, 2, 1, 1, 1), "2"},          {NOTE(1, 2, 1, 1, 1), "2"},         /* from nobody, from itself */
        {NOTE(2, UINT64_MAX, 1, 1, 1), ""},  {NOTE(2, 2, UINT64_MAX, 1, 1), ""}, /* numbers that would wrap */
        {NOTE(2, 2, 0, 1, 1), "2"},          {NOTE(2, 2, 5, 0, 1), "2"},         /* after no entry */
        {NOTE(2, 2, 1, 3, 1), ""},           {NOTE(2, 2, 1, 1, 1), "3"},         /* entries from the future */
        {NOTE(2, 3, 1, 1, 1), "3; 2"},       {NOTE(2, 2, 1, 1, 1), "0"},         /* terms that go back */
        {NOTE(2, 2, 1, 1, 1), "2: (1) (2)"}, {NOTE(2, 2, 1, 1, 1), "2: 1 1"},    /* no voter, a replica twice */
    };
    struct replica *follower = replica_start(state, 1, "1 2 3");
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        replica_hear_append(follower, cases[i].note, cases[i].entries);
        assert_untouched(follower);
    }
    replica_hear(follower, (struct raft_note){.kind = VOTE, .from = 2, .term = 0});
    assert_false(replica_offer_snapshot(follower, NOTE(2, 2, 5, 3, 0), "1 2 3"));
    assert_untouched(follower);
}

static void rule_12_entries_from_a_second_leader_of_the_term_are_dropped(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    uint64_t last = leader->consensus.log.last;
    replica_hear_append(leader, NOTE(2, leader->consensus.term, 1, 1, 1), "2; 2; 2");
    assert_true(consensus_is_leader(&leader->consensus));
    assert_int_equal(leader->consensus.log.last, last);
}

static void rule_12_a_note_for_an_earlier_replica_on_this_node_is_dropped(void **state)
{
    struct replica *follower = replica_start(state, 4, "1 2 4@3");
    consensus_receive(&follower->consensus,
                      &(struct raft_note){.kind = VOTE, .from = 1, .to = 3, .term = 2, .index = 1, .index_term = 1});
    assert_untouched(follower);
}

static void rule_12_an_acknowledgement_beyond_the_log_commits_nothing(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 2 3");
    replica_submit(leader, 1);
    replica_hear_ack(leader, 2, 4);
    assert_int_equal(leader->consensus.commit, 2);
}

/* Unless their number changes, libraft leaves each server's progress at its place in the list. */
static void rule_12_a_change_keeps_the_order_of_the_servers(void **state)
{
    struct replica *leader = replica_start_leading(state, 1, "1 (4) 2 3");
    replica_submit(leader, 1);
    replica_commit(leader, "34");
    replica_converge(leader, "4 3 2 1");
    assert_int_equal(consensus_match(&leader->consensus, 2), 2);
    assert_int_equal(consensus_match(&leader->consensus, 4), 3);
    assert_members(leader, "1 4 2 3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        replica_test(rule_1_a_stale_append_is_not_acknowledged),
        replica_test(rule_1_a_stale_snapshot_is_not_acknowledged),
        replica_test(rule_2_an_old_append_does_not_take_the_commit_back),
        replica_test(rule_2_compacted_entries_are_not_appended_again),
        replica_test(rule_3_a_change_behind_other_entries_does_not_block_the_next),
        replica_test(rule_3_losing_a_second_change_goes_back_to_the_first),
        replica_test(rule_3_a_change_that_does_not_fit_confirms_nothing),
        replica_test(rule_3_a_repeated_change_does_not_confirm_itself),
        replica_test(rule_4_a_refusal_of_what_was_acknowledged_is_dropped),
        replica_test(rule_4_a_hint_is_raised_to_what_was_acknowledged),
        replica_test(rule_5_a_write_does_not_vouch_for_the_entries_that_replace_it),
        replica_test(rule_5_entries_that_replace_synced_ones_need_their_own_sync),
        replica_test(rule_5_a_snapshot_voids_the_write_in_flight),
        replica_test(rule_5_a_sync_of_nothing_new_is_not_reported),
        replica_test(rule_6_only_a_candidate_hears_votes),
        replica_test(rule_7_a_longer_log_in_an_older_term_gets_elected),
        replica_test(rule_8_a_sole_voter_leads_a_new_term_after_each_start),
        replica_test(rule_8_its_standby_keeps_its_term),
        replica_test(rule_8_a_group_does_not_shrink_to_one_voter),
        replica_test(rule_8_a_group_does_not_grow_from_one_voter),
        replica_test(rule_9_a_leader_hands_over_instead_of_removing_itself),
        replica_test(rule_9_a_change_waits_until_every_voter_knows_of_the_last),
        replica_test(rule_9_a_change_waits_for_a_commit_in_the_leaders_term),
        replica_test(rule_9_a_change_waits_until_the_last_is_applied),
        replica_test(rule_9_a_standby_is_promoted_only_when_it_has_caught_up),
        replica_test(rule_9_a_dead_voter_goes_first_and_is_not_waited_for),
        replica_test(rule_10_a_transfer_waits_until_the_voter_has_every_entry),
        replica_test(rule_10_a_voter_that_stays_behind_does_not_stop_the_group),
        replica_test(rule_11_a_leaders_deadline_is_one_heartbeat_after_the_last),
        replica_test(rule_11_early_time_outs_do_not_depose_a_leader_sooner),
        replica_test(rule_12_a_snapshot_is_dropped_during_an_install),
        replica_test(rule_12_notes_are_dropped_during_an_install),
        replica_test(rule_12_impossible_notes_are_dropped),
        replica_test(rule_12_entries_from_a_second_leader_of_the_term_are_dropped),
        replica_test(rule_12_a_note_for_an_earlier_replica_on_this_node_is_dropped),
        replica_test(rule_12_an_acknowledgement_beyond_the_log_commits_nothing),
        replica_test(rule_12_a_change_keeps_the_order_of_the_servers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
