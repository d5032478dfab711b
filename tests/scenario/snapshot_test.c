/* The logical state is the same wherever a replica keeps its bodies. */
#include "replication/replica.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/scenario.h"

enum { COUNT = 60, SIZE = 500, LAGGARD = 3 };

/* The laggard has missed more than the log retains, and is starting. */
static struct world *leave_one_behind(uint64_t *queue)
{
    struct world *world =
        scenario_begin((struct world_options){.limits = {.log_retained_bytes = KIB, .cache_bytes = 16 * KIB}});
    *queue = scenario_queue(world, "orders");
    world_crash(world, LAGGARD, CRASH_KILL);
    scenario_fill(world, 1, *queue, 0, COUNT, SIZE);
    world_run_for(world, 3 * SECOND_MS);
    world_start(world, LAGGARD);
    return world;
}

static bool is_staging(void *group)
{
    return ((struct group *)group)->incoming != NULL;
}

static void consume_through_laggard(struct world *world, uint64_t queue, size_t count)
{
    struct inbox inbox;
    audit_rest(world);
    assert_true(world_move_leader(world, queue, LAGGARD));
    inbox_open(&inbox, world, LAGGARD, main_queue(queue), RECEIVE_AND_DELETE, 1000);
    assert_true(inbox_await(&inbox, count, 10 * SECOND_MS));
    assert_filled(&inbox.taken, count, SIZE);
    inbox_close(&inbox);
    audit_emptiness(world);
}

static void a_snapshot_streams_while_sends_go_on(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = leave_one_behind(&queue);
    struct group *group = world_group(world, LAGGARD, queue);
    uint64_t first_store = group->store;
    assert_true(world_run_until(world, 5 * SECOND_MS, is_staging, group));
    scenario_fill(world, 1, queue, COUNT, 3, SIZE);
    assert_true(is_staging(group));

    consume_through_laggard(world, queue, COUNT + 3);
    assert_int_not_equal(group->store, first_store);
    scenario_end(world);
}

static void a_replica_without_room_for_two_copies_makes_way_for_a_successor(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = leave_one_behind(&queue);
    uint64_t replica = group_replica(world_group(world, LAGGARD, queue));
    assert_true(world_run_until(world, 5 * SECOND_MS, is_staging, world_group(world, LAGGARD, queue)));
    world->nodes[LAGGARD].disk.is_short = world->nodes[LAGGARD].disk.is_exhausted = true;
    world_run_for(world, 10 * SECOND_MS);
    assert_true(group_replica(world_group(world, LAGGARD, queue)) > replica);
    assert_int_equal(group_applied(world_group(world, LAGGARD, queue)), 0);
    world->nodes[LAGGARD].disk.is_short = world->nodes[LAGGARD].disk.is_exhausted = false;
    consume_through_laggard(world, queue, COUNT);
    scenario_end(world);
}

static void one_snapshot_is_enough_if_it_outruns_the_log(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = leave_one_behind(&queue);
    struct group *group = world_group(world, LAGGARD, queue);
    for (uint32_t node = 1; node < LAGGARD; node++)
        world_group(world, node, queue)->host->catch_up_log_bytes = 2 * KIB;
    assert_true(world_run_until(world, 10 * SECOND_MS, is_staging, group));
    uint64_t usual_delay_ms = world->nodes[LAGGARD].disk.delay_ms_max;
    world->nodes[LAGGARD].disk.delay_ms_max = 500;
    uint64_t installed = group->host->counts.snapshots_installed;
    size_t count = COUNT;
    for (; is_staging(group); count++) {
        scenario_fill(world, 1, queue, count, 1, SIZE);
        world_run_for(world, SECOND_MS);
    }
    world->nodes[LAGGARD].disk.delay_ms_max = usual_delay_ms;
    assert_in_range(count - COUNT, 8, COUNT);
    consume_through_laggard(world, queue, count);
    assert_int_equal(group->host->counts.snapshots_installed, installed + 1);
    scenario_end(world);
}

static void a_crash_of_either_end_of_a_snapshot_leaves_nothing_behind(void **state)
{
    (void)state;
    for (int leader_crashes = 0; leader_crashes <= 1; leader_crashes++) {
        uint64_t queue;
        struct world *world = leave_one_behind(&queue);
        assert_true(world_run_until(world, 5 * SECOND_MS, is_staging, world_group(world, LAGGARD, queue)));
        world_run_for(world, 20);
        assert_true(is_staging(world_group(world, LAGGARD, queue)));
        world_crash(world, leader_crashes ? world_leader(world, queue) : LAGGARD, CRASH_KILL);
        world_heal(world);
        consume_through_laggard(world, queue, COUNT);
        scenario_end(world);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_streams_while_sends_go_on),
        cmocka_unit_test(a_replica_without_room_for_two_copies_makes_way_for_a_successor),
        cmocka_unit_test(one_snapshot_is_enough_if_it_outruns_the_log),
        cmocka_unit_test(a_crash_of_either_end_of_a_snapshot_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
