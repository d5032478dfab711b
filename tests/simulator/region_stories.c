#include "tests/simulator/region_stories.h"

#include "tests/simulator/audit.h"

/* The second cluster has used some ids, so that no entity has the same one in both. */
struct regions regions_begin(uint32_t secondary_nodes)
{
    struct world *a = scenario_begin((struct world_options){.limits.cache_bytes = 256 * KIB});
    struct world *b =
        world_new((struct world_options){.seed = 2, .node_count = secondary_nodes, .verbose = a->timeline.verbose});
    regions_join(a, b, DISTANCE_MS);
    assert_true(client_open_cluster(b));
    struct operation operation = {0};
    start_delete(b, 1, scenario_queue(b, "earlier"), &operation);
    assert_int_equal(operation_await(b, &operation), RB_OK);
    return (struct regions){a, b};
}

void regions_sync(struct regions regions, enum geo_mode mode)
{
    assert_int_equal(regions_pair(regions.a, regions.b, mode, LAG_CAP_MS), RB_OK);
    assert_true(region_await_in_sync(regions.a));
}

void regions_end(struct regions regions)
{
    assert_string_equal(regions.a->timeline.violation, "");
    regions_free(regions.a, regions.b);
}

void regions_end_equal(struct regions regions)
{
    assert_true(region_await_in_sync(regions.a));
    audit_rest(regions.a);
    audit_rest(regions.b);
    regions_compare(regions.a, regions.b);
    regions_end(regions);
}

struct address address_of(struct world *world, const char *path)
{
    struct address address;
    struct error error;
    assert_int_equal(
        gateway_resolve(world_gateway(world, 1), world->namespace_id, bytes_of_text(path), &address, &error), RB_OK);
    return address;
}

enum status send_to(struct world *world, const char *name, uint64_t serial)
{
    return send_letter(world, 1, address_of(world, name), (struct letter_form){.serial = serial});
}

void assert_holds(struct world *world, const char *path, const char *serials)
{
    assert_letters(world, 1, address_of(world, path), serials);
}

bool region_is_secondary(void *world)
{
    return !pairing_is_primary(region_pairing(world));
}

bool region_is_primary(void *world)
{
    return !region_is_secondary(world);
}

bool region_is_fenced(void *world)
{
    return region_pairing(world) != NULL && region_pairing(world)->tail != TAIL_NONE;
}

void crash_all(struct world *world)
{
    for (uint32_t node = 1; node <= world->node_count; node++)
        world_crash(world, node, CRASH_POWER_CUT);
}
