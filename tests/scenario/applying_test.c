/* Applying can wait for the disk, and no result depends on what is cached. */
#include "broker/machine/service.h"
#include "replication/replica.h"
#include "storage/keys.h"
#include "tests/simulator/audit.h"
#include "tests/simulator/scenario.h"

enum { COUNT = 100, SIZE = 100 };

static void restart(struct world *world, uint32_t node)
{
    world_crash(world, node, CRASH_KILL);
    world_start(world, node);
    assert_true(world_await_whole(world));
}

/* One node, whose messages are on its disk and not in its memory. */
static struct world *begin_cold(uint64_t *queue)
{
    struct world *world = scenario_begin((struct world_options){.node_count = 1});
    *queue = scenario_queue(world, "orders");
    scenario_fill(world, 1, *queue, 0, COUNT, SIZE);
    audit_rest(world);
    restart(world, 1);
    audit_rest(world);
    return world;
}

static void replicas_with_and_without_a_cache_agree(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    world->nodes[2].options.cache_bytes = KIB;
    restart(world, 2);
    assert_true(world_move_leader(world, queue, 2));
    scenario_fill(world, 1, queue, 0, COUNT, SIZE);
    audit_rest(world);

    struct inbox inbox;
    uint64_t warm_reads = world->nodes[1].disk.jobs, cold_reads = world->nodes[2].disk.jobs;
    inbox_open(&inbox, world, 3, main_queue(queue), RECEIVE_AND_DELETE, COUNT);
    assert_true(inbox_await(&inbox, COUNT, 10 * SECOND_MS));
    assert_filled(&inbox.taken, COUNT, SIZE);
    assert_true(world->nodes[2].disk.jobs - cold_reads > world->nodes[1].disk.jobs - warm_reads);
    inbox_close(&inbox);
    audit_emptiness(world);
    scenario_end(world);
}

static bool is_waiting_for_disk(void *group)
{
    return group_state(group)->change_pending;
}

static void a_group_that_waits_for_a_read_delays_no_other(void **state)
{
    (void)state;
    uint64_t cold;
    struct world *world = begin_cold(&cold);
    uint64_t warm = scenario_queue(world, "warm");
    struct operation peek = {0};
    start_peek(world, 1, main_queue(cold), 0, COUNT, &peek);
    assert_true(world_run_until(world, SECOND_MS, is_waiting_for_disk, world_group(world, 1, cold)));

    world->nodes[1].disk.extra_read_ms = SECOND_MS;
    assert_int_equal(client_send(world, 1, warm, "a"), RB_OK);
    assert_true(call_is_running(&peek.call));
    world->nodes[1].disk.extra_read_ms = 0;
    assert_int_equal(operation_await(world, &peek), RB_OK);
    assert_filled(&peek.peeked, COUNT, SIZE);
    messages_free(&peek.peeked);
    scenario_end(world);
}

static void the_log_is_trimmed_when_that_needs_the_disk(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){.limits.cache_bytes = 4 * KIB});
    uint64_t queue = scenario_queue(world, "orders");
    world_crash(world, 3, CRASH_KILL);
    scenario_fill(world, 1, queue, 0, COUNT, SIZE);
    world_run_for(world, 3 * SECOND_MS);
    world_start(world, 3);
    audit_rest(world);
    world_run_for(world, 3 * SECOND_MS);
    for (uint32_t node = 1; node <= 3; node++) {
        const struct log *log = &world_group(world, node, queue)->consensus.log;
        assert_int_equal(log->base, log->last);
    }
    scenario_end(world);
}

static void an_alarm_wakes_a_sleeping_group(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    uint64_t queue = scenario_queue(world, "orders");
    struct inbox inbox;
    assert_int_equal(client_send(world, 1, queue, "a"), RB_OK);
    inbox_open(&inbox, world, 1, main_queue(queue), RECEIVE_PEEK_LOCK, 2);
    world_run_for(world, 4 * SECOND_MS);
    for (uint32_t node = 1; node <= 3; node++)
        assert_true(world_group(world, node, queue)->asleep);
    assert_bodies(&inbox.taken, "a");

    assert_true(inbox_await(&inbox, 2, SECOND_MS + 100));
    assert_int_equal(inbox.taken.list[1].failed_deliveries, 1);
    inbox_close(&inbox);
    scenario_end(world);
}

static void browse(struct world *world, uint64_t queue)
{
    struct messages messages = client_browse(world, 1, main_queue(queue));
    messages_free(&messages);
}

static void a_read_error_stops_the_node(void **state)
{
    (void)state;
    uint64_t queue;
    struct world *world = begin_cold(&queue);
    world->nodes[1].disk.fails_reads = true;
    assert_stops(world, browse, queue, "cannot read from the data directory: Input/output error");
    scenario_end(world);
}

static void a_lost_or_damaged_body_stops_a_single_node(void **state)
{
    (void)state;
    for (int lost = 0; lost <= 1; lost++) {
        uint64_t queue;
        struct world *world = begin_cold(&queue);
        struct storage_key key = pack_key(world_group(world, 1, queue)->store, COUNT / 2);
        struct storage_batch batch = {0};
        if (lost)
            batch_delete(&batch, STORAGE_PACKS, storage_key_bytes(&key));
        else
            batch_put(&batch, STORAGE_PACKS, storage_key_bytes(&key), bytes_of((uint8_t[2 *SIZE]){0}, 2 * SIZE));
        disk_apply(&world->nodes[1].disk, &batch);
        batch_free(&batch);
        assert_stops(world, browse, queue, lost ? "is gone" : "fails its checksum");
        scenario_end(world);
    }
}

static void upgrade(struct world *world, uint64_t queue)
{
    struct group *group = world_group(world, world_await_leader(world, queue), queue);
    buffer_put_varint(service_command_begin(service_of(group), COMMAND_UPGRADE), RELEASE.newest + 1U);
    group_command_end(group);
    world_run_for(world, SECOND_MS);
}

static void a_replica_does_not_apply_past_an_upgrade_that_it_does_not_know(void **state)
{
    (void)state;
    struct world *world = scenario_begin((struct world_options){0});
    assert_stops(world, upgrade, scenario_queue(world, "orders"), "needs a newer release");
    scenario_end(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replicas_with_and_without_a_cache_agree),
        cmocka_unit_test(a_group_that_waits_for_a_read_delays_no_other),
        cmocka_unit_test(the_log_is_trimmed_when_that_needs_the_disk),
        cmocka_unit_test(an_alarm_wakes_a_sleeping_group),
        cmocka_unit_test(a_read_error_stops_the_node),
        cmocka_unit_test(a_lost_or_damaged_body_stops_a_single_node),
        cmocka_unit_test(a_replica_does_not_apply_past_an_upgrade_that_it_does_not_know),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
