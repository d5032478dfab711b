/* A damaged replica gets back what it needs from its peers, and gives up no more than it must. */
#include "replication/replica.h"
#include "storage/keys.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/damage.h"
#include "tests/simulator/stories.h"

enum { COUNT = 80, SIZE = 100 };

static void restart(struct world *world, uint32_t node)
{
    world_crash(world, node, CRASH_KILL);
    world_start(world, node);
}

/* Every node has the messages on its disk, and none in its memory. Node 1 leads. */
static struct world *begin_cold(struct world_options options, uint64_t *queue)
{
    struct world *world = scenario_begin(options);
    *queue = scenario_queue(world, "orders");
    scenario_fill(world, 1, *queue, 0, COUNT, SIZE);
    audit_rest(world);
    for (uint32_t node = 1; node <= 3; node++)
        restart(world, node);
    assert_true(world_move_leader(world, *queue, 1));
    audit_rest(world);
    return world;
}

static uint64_t replica_on(struct world *world, uint32_t node, uint64_t group)
{
    return group_replica(world_group(world, node, group));
}

static void assert_all_there(struct world *world, uint64_t queue)
{
    struct messages messages = client_browse(world, 1, main_queue(queue));
    assert_filled(&messages, COUNT, SIZE);
    messages_free(&messages);
}

static void end_with_all_there(struct world *world, uint64_t queue)
{
    audit_rest(world);
    assert_true(damage_is_confined_to(world, 0));
    for (uint32_t node = 1; node <= 3; node++) {
        assert_true(world_move_leader(world, queue, node));
        assert_all_there(world, queue);
    }
    scenario_end(world);
}

static void a_receiver_waits_for_a_damaged_body_and_no_replica_is_given_up(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    uint64_t replica = replica_on(world, 1, queue);
    for (size_t place = 10; place < 20; place++)
        assert_true(damage_replica(world, 1, queue, DAMAGE_PACK, place));
    assert_all_there(world, queue);
    assert_int_equal(replica_on(world, 1, queue), replica);
    assert_int_equal(world_leader(world, queue), 1);
    end_with_all_there(world, queue);
}

static void a_body_that_is_gone_or_silently_changed_is_fetched_too(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    uint64_t store = world_group(world, 1, queue)->store;
    struct storage_key gone = pack_key(store, COUNT / 2), changed = pack_key(store, COUNT / 2 + 1);
    struct storage_batch batch = {0};
    batch_delete(&batch, STORAGE_PACKS, storage_key_bytes(&gone));
    batch_put(&batch, STORAGE_PACKS, storage_key_bytes(&changed), bytes_of((uint8_t[2 *SIZE]){1}, 2 * SIZE));
    disk_apply(&world->nodes[1].disk, &batch);
    batch_free(&batch);
    assert_all_there(world, queue);
    end_with_all_there(world, queue);
}

static void one_sound_copy_of_each_body_is_enough(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    for (size_t place = 0; place < COUNT; place++)
        for (uint32_t node = 1; node <= 3; node++)
            if (place % 3 != node - 1)
                damage_replica(world, node, queue, DAMAGE_PACK, place);
    struct repair_progress progress = damage_verify(world);
    assert_int_equal(progress.counts.mended_packs, 2 * COUNT);
    assert_int_equal(progress.counts.condemned_replicas + progress.counts.mismatches, 0);
    end_with_all_there(world, queue);
}

static void a_body_is_awaited_while_its_last_copy_is_away(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    damage_replica(world, 1, queue, DAMAGE_PACK, 5);
    damage_replica(world, 2, queue, DAMAGE_PACK, 5);
    world_crash(world, 3, CRASH_KILL);
    world_run_for(world, SECOND_MS);
    struct repair_progress progress = damage_verify(world);
    assert_int_equal(progress.status.stuck, 2);
    assert_int_equal(progress.counts.condemned_replicas, 0);
    world_start(world, 3);
    end_with_all_there(world, queue);
}

static void a_snapshot_is_never_built_from_bad_bytes(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    damage_replica(world, 1, queue, DAMAGE_PACK, 5);
    damage_replica(world, 2, queue, DAMAGE_PACK, 50);
    world_wipe(world, 3);
    world_start(world, 3);
    assert_true(world_await_whole(world));
    damage_verify(world);
    end_with_all_there(world, queue);
}

static void a_follower_that_needs_a_damaged_entry_gets_a_snapshot(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.limits.cache_bytes = 4 * KIB});
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(world_move_leader(world, queue, 1));
    world_crash(world, 3, CRASH_KILL);
    scenario_fill(world, 1, queue, 0, COUNT, SIZE);
    world_run_for(world, 3 * SECOND_MS);
    damage_replica(world, 1, queue, DAMAGE_PACK, COUNT / 2);
    world_start(world, 3);
    assert_true(world_await_whole(world));
    assert_int_equal(world_group(world, 3, queue)->host->counts.snapshots_installed, 1);
    end_with_all_there(world, queue);
}

static void a_replica_with_damaged_records_or_log_gets_a_successor(void **state)
{
    (void)state;
    for (int round = 0; round < 8; round++) {
        uint64_t queue;
        struct world *world = begin_cold((struct world_options){.seed = (uint64_t)round}, &queue);
        uint64_t group = round & 1 ? CATALOG_GROUP : queue;
        assert_true(world_move_leader(world, group, 1));
        audit_rest(world);
        uint64_t replica = replica_on(world, 1, group),
                 incarnation = world_group(world, 1, group)->host->peers.nodes[1].incarnation;
        assert_true(damage_replica(world, 1, group, round & 2 ? DAMAGE_LOG : DAMAGE_RECORDS, 0));
        if (round & 4)
            restart(world, 1);
        world_run_for(world, SECOND_MS);
        damage_verify(world);
        assert_true(world_await_whole(world));
        assert_true(replica_on(world, 1, group) > replica);
        assert_int_equal(world_group(world, 1, group)->host->peers.nodes[1].incarnation, incarnation);
        end_with_all_there(world, queue);
    }
}

static void two_replicas_with_damaged_records_are_replaced_in_turn(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 4; seed++) {
        uint64_t queue;
        struct world *world = begin_cold((struct world_options){.seed = seed}, &queue);
        for (uint32_t node = 1; node <= 2; node++)
            damage_replica(world, node, seed & 1 ? CATALOG_GROUP : queue, DAMAGE_RECORDS, node);
        assert_int_equal(damage_verify(world).counts.condemned_replicas, 2);
        end_with_all_there(world, queue);
    }
}

static void a_condemned_replica_restarts_without_loading_all_that_it_has_not_applied(void **state)
{
    (void)state;
    enum { MESSAGES = 250, MESSAGE_BYTES = 200 * 1024 };
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    assert_true(world_move_leader(world, queue, 1));
    world_crash(world, 3, CRASH_KILL);
    succession_condemn(world_group(world, 2, queue), &(struct error){RB_CORRUPT, "the test says so"});
    scenario_fill(world, 1, queue, 0, MESSAGES, MESSAGE_BYTES);
    restart(world, 2);
    const struct log *log = &world_group(world, 2, queue)->consensus.log;
    uint64_t loaded_bytes = 0;
    for (uint64_t index = log->base + 1; index <= log->last; index++)
        loaded_bytes += log_entry_payload(log_entry(log, index)).size;
    assert_in_range(loaded_bytes, 0, 17 * MIB);
    assert_true(log_weight(log, log->base, log->last) > (uint64_t)MESSAGES * MESSAGE_BYTES);
    world_start(world, 3);
    audit_rest(world);
    assert_int_equal(client_counts(world, 2, queue).active, MESSAGES);
    scenario_end(world);
}

static void a_replica_that_lost_its_log_does_not_vote_and_keeps_its_data(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    world_crash(world, 3, CRASH_KILL);
    assert_int_equal(client_send(world, 1, queue, "precious"), RB_OK);
    world_run_for(world, 3 * SECOND_MS);
    uint64_t store = world_group(world, 2, queue)->store;
    damage_replica(world, 2, queue, DAMAGE_LOG, 0);
    world_crash(world, 1, CRASH_KILL);
    restart(world, 2);
    world_start(world, 3);
    world_run_for(world, 30 * SECOND_MS);
    assert_int_equal(world_leader(world, queue), 0);
    assert_int_equal(world_group(world, 2, queue)->store, store);

    world_start(world, 1);
    audit_rest(world);
    assert_int_equal(client_counts(world, 2, queue).active, COUNT + 1);
    scenario_end(world);
}

static void add_record(struct world *world, uint32_t node, uint64_t group, uint8_t value)
{
    struct storage_key key = record_key(world_group(world, node, group)->store, bytes_of_text("~"));
    struct storage_batch batch = {.sync = true};
    batch_put(&batch, STORAGE_STATE, storage_key_bytes(&key), bytes_of((uint8_t[]){0, 1, value}, 3));
    disk_apply(&world->nodes[node].disk, &batch);
    batch_free(&batch);
}

static void the_background_scrub_replaces_a_replica_that_differs(void **state)
{
    (void)state;
    for (uint32_t node = 1; node <= 2; node++) {
        uint64_t queue;
        struct world *world = begin_cold((struct world_options){.limits.scrub_interval_ms = 20 * SECOND_MS}, &queue);
        uint64_t replica = replica_on(world, node, queue), other = replica_on(world, 3, queue);
        add_record(world, node, queue, 1);
        world_run_for(world, 30 * SECOND_MS);
        assert_true(replica_on(world, node, queue) > replica);
        assert_int_equal(replica_on(world, 3, queue), other);
        end_with_all_there(world, queue);
    }
}

static void without_a_majority_no_replica_is_replaced(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    add_record(world, 2, queue, 2);
    add_record(world, 3, queue, 3);
    struct repair_progress progress = damage_verify(world);
    assert_int_equal(progress.status.disputed, 1);
    assert_int_equal(progress.counts.condemned_replicas, 0);
    scenario_end(world);
}

static void the_background_scrub_holds_no_view_of_a_full_disk(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){.limits.scrub_interval_ms = 20 * SECOND_MS}, &queue);
    const struct host *host = world_group(world, 2, queue)->host;
    world->nodes[2].disk.is_short = true;
    world_run_for(world, SECOND_MS);
    uint64_t scrubbed = host->repairs.scrubbed_bytes;
    world_run_for(world, 60 * SECOND_MS);
    assert_int_equal(host->repairs.scrubbed_bytes, scrubbed);
    world->nodes[2].disk.is_short = false;
    world_run_for(world, 60 * SECOND_MS);
    assert_true(host->repairs.scrubbed_bytes > scrubbed);
    scenario_end(world);
}

static void a_scrub_wakes_no_group_and_writes_nothing(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    uint64_t writes = world->nodes[2].disk.writes, awake_at = world_group(world, 2, queue)->consensus.now_ms;
    assert_int_equal(damage_verify(world).counts.scrubbed_replicas, 6);
    assert_int_equal(world->nodes[2].disk.writes, writes);
    assert_int_equal(world_group(world, 2, queue)->consensus.now_ms, awake_at);
    scenario_end(world);
}

static void near_a_full_disk_sends_are_refused_and_receiving_goes_on(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold((struct world_options){0}, &queue);
    world->nodes[3].disk.is_short = true;
    world_run_for(world, SECOND_MS);
    for (uint32_t node = 1; node <= 3; node++)
        assert_int_equal(client_send(world, node, queue, "more"), RB_QUOTA);

    scenario_settle(world, 3, queue, COUNT, SETTLE_COMPLETE);
    audit_emptiness(world);

    world->nodes[3].disk.is_short = false;
    world_run_for(world, SECOND_MS);
    assert_int_equal(client_send(world, 1, queue, "more"), RB_OK);
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_receiver_waits_for_a_damaged_body_and_no_replica_is_given_up),
        cmocka_unit_test(a_body_that_is_gone_or_silently_changed_is_fetched_too),
        cmocka_unit_test(one_sound_copy_of_each_body_is_enough),
        cmocka_unit_test(a_body_is_awaited_while_its_last_copy_is_away),
        cmocka_unit_test(a_snapshot_is_never_built_from_bad_bytes),
        cmocka_unit_test(a_follower_that_needs_a_damaged_entry_gets_a_snapshot),
        cmocka_unit_test(a_replica_with_damaged_records_or_log_gets_a_successor),
        cmocka_unit_test(two_replicas_with_damaged_records_are_replaced_in_turn),
        cmocka_unit_test(a_condemned_replica_restarts_without_loading_all_that_it_has_not_applied),
        cmocka_unit_test(a_replica_that_lost_its_log_does_not_vote_and_keeps_its_data),
        cmocka_unit_test(the_background_scrub_replaces_a_replica_that_differs),
        cmocka_unit_test(without_a_majority_no_replica_is_replaced),
        cmocka_unit_test(the_background_scrub_holds_no_view_of_a_full_disk),
        cmocka_unit_test(a_scrub_wakes_no_group_and_writes_nothing),
        cmocka_unit_test(near_a_full_disk_sends_are_refused_and_receiving_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
