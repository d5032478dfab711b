/* The simulator replays, and notices faults that are planted around an unchanged broker. */
#include "broker/machine/protocol.h"
#include "replication/replica.h"
#include "storage/keys.h"
#include "tests/simulator/simulation.h"
#include "tests/support/test.h"

enum { SEEDS_MAX = 200 };

static void a_seed_replays_exactly(void **state)
{
    (void)state;
    uint64_t previous_trace = 0;
    for (uint64_t seed = 6; seed <= 9; seed++) {
        struct simulation_options options = {.seed = seed};
        struct verdict first = simulation_run(&options), second = simulation_run(&options);
        assert_string_equal(first.violation, "");
        assert_int_equal(first.trace, second.trace);
        assert_memory_equal(&first.coverage, &second.coverage, sizeof first.coverage);
        assert_int_not_equal(first.trace, previous_trace);
        previous_trace = first.trace;
    }
}

static void assert_caught(uint32_t node_count, void (*sabotage)(struct world *world), const char *words)
{
    for (uint64_t seed = 1; seed <= SEEDS_MAX; seed++) {
        struct simulation_options options = {.seed = seed, .node_count = node_count, .sabotage = sabotage};
        struct verdict verdict = simulation_run(&options);
        if (strstr(verdict.violation, words) != NULL)
            return;
    }
    fail_msg("no seed reported \"%s\"", words);
}

/* The cluster is there for good before the disk starts to lie. Its terms are lost with its entries, which the monitor
 * may notice first. */
static void skip_syncs(struct world *world)
{
    world_crash(world, 1, CRASH_KILL);
    world_start(world, 1);
    world->nodes[1].disk.ignores_sync = true;
    world_run_for(world, SECOND_MS);
    world_crash(world, 1, CRASH_POWER_CUT);
    world_start(world, 1);
}

static void a_disk_that_lies_about_syncs_is_caught(void **state)
{
    (void)state;
    assert_caught(1, skip_syncs, "shares its sequence number");
}

/* Changes the last byte of the bodies that go to gateways. */
static bool tamper(void *context, uint32_t from, uint32_t to, struct bytes packet)
{
    (void)context, (void)from, (void)to;
    for (struct reader parcels = reader_of(bytes_after(packet, PACKET_HEADER_BYTES)); reader_has_more(&parcels);) {
        uint8_t type = reader_u8(&parcels);
        reader_u8(&parcels); /* the slot */
        struct reader parcel = reader_of(reader_take(&parcels, reader_u32(&parcels)));
        reader_varint(&parcel);
        if (type != PARCEL_TO_GATEWAY || reader_u8(&parcel) != TELL_OUTPUT)
            continue;
        for (int field = 0; field < 4; field++)
            reader_varint(&parcel);
        reader_sized(&parcel);
        if (parcel.rest.size > 16)
            ((uint8_t *)parcel.rest.data)[parcel.rest.size - 1] ^= 1;
    }
    return false;
}

static void tamper_with_deliveries(struct world *world)
{
    world->wire.intercept = tamper;
}

static void a_tampered_delivery_is_caught(void **state)
{
    (void)state;
    assert_caught(3, tamper_with_deliveries, "has a changed body");
}

static void plant(struct world *world, enum storage_space space, struct storage_key key)
{
    struct storage_batch batch = {.sync = true};
    batch_put(&batch, space, storage_key_bytes(&key), bytes_of("\0\5stray", 7));
    disk_apply(&world->nodes[2].disk, &batch);
    batch_free(&batch);
}

static void plant_record(struct world *world)
{
    plant(world, STORAGE_STATE, record_key(world_group(world, 2, CATALOG_GROUP + 1)->store, bytes_of_text("~")));
}

static void a_replica_that_differs_is_caught(void **state)
{
    (void)state;
    assert_caught(3, plant_record, "differ");
}

static void plant_pack(struct world *world)
{
    plant(world, STORAGE_PACKS, pack_key(UINT32_MAX, 1));
}

static void plant_store(struct world *world)
{
    plant(world, STORAGE_STATE, checkpoint_key(UINT32_MAX));
}

static void garbage_is_caught(void **state)
{
    (void)state;
    assert_caught(3, plant_pack, "a pack is left");
    assert_caught(3, plant_store, "belong to no replica");
}

static void set_most_clocks_ahead(struct world *world)
{
    world_set_clock_error(world, 1, (int64_t)YEAR_MS);
    world_set_clock_error(world, 2, (int64_t)YEAR_MS);
}

static void wrong_log_time_is_caught(void **state)
{
    (void)state;
    assert_caught(3, set_most_clocks_ahead, "ms ahead");
}

static bool lose_all(void *context, uint32_t from, uint32_t to, struct bytes packet)
{
    (void)context, (void)from, (void)packet;
    return to == 2;
}

static void deafen_one_for_good(struct world *world)
{
    world->wire.intercept = lose_all;
}

static void a_cluster_that_stays_broken_is_caught(void **state)
{
    (void)state;
    assert_caught(3, deafen_one_for_good, "does not become whole");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_seed_replays_exactly),
        cmocka_unit_test(a_disk_that_lies_about_syncs_is_caught),
        cmocka_unit_test(a_tampered_delivery_is_caught),
        cmocka_unit_test(a_replica_that_differs_is_caught),
        cmocka_unit_test(garbage_is_caught),
        cmocka_unit_test(wrong_log_time_is_caught),
        cmocka_unit_test(a_cluster_that_stays_broken_is_caught),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
