#include "tests/simulator/disasters.h"

#include "tests/simulator/audit.h"
#include "tests/simulator/monitor.h"
#include "tests/simulator/nemesis.h"
#include "tests/simulator/pipeline.h"
#include "tests/simulator/regions.h"

enum { SETTLING_ROUNDS_MAX = 200 };

struct script {
    struct simulation *regions;
    struct timeline *timeline;
    uint64_t lag_cap_ms;
    /* The mode stays sync, nothing is suspended, and a side is forced only once it has been seen in sync. */
    bool is_strict;
    unsigned forced, forced_since_in_sync;
    bool was_in_sync, has_forced_again;
};

typedef void move(struct script *script);

static uint64_t between(struct script *script, uint64_t low, uint64_t high)
{
    return timeline_between(script->timeline, low, high);
}

static bool says_it_is_primary(struct world *world)
{
    const struct pairing *pairing = region_pairing(world);
    return pairing != NULL && pairing_is_primary(pairing);
}

/* By its own account. If both or neither are, either. */
static struct world *side(struct script *script, bool primary)
{
    size_t first = between(script, 0, 1);
    return script->regions[says_it_is_primary(script->regions[first].world) == primary ? first : 1 - first].world;
}

static struct world *other_than(const struct script *script, const struct world *world)
{
    return script->regions[world == script->regions[0].world].world;
}

static void pause_for(struct script *script, uint64_t longest_ms)
{
    world_run_for(script->regions[0].world, between(script, 0, longest_ms));
}

/* An idle primary that has yet to hear of its successor says so too, since that lacks nothing. */
static bool look(struct script *script)
{
    struct world *primary = side(script, true), *other = other_than(script, primary);
    if (!region_inquire(primary, false).in_sync || (says_it_is_primary(other) && !region_inquire(other, false).in_sync))
        return false;
    script->forced_since_in_sync = 0;
    script->was_in_sync = true;
    return true;
}

static void mend(struct script *script)
{
    regions_cut(script->regions[0].world, false);
    for (size_t i = 0; i < 2; i++)
        world_heal(script->regions[i].world);
}

static void recuperate(struct script *script)
{
    mend(script);
    for (uint64_t looks = between(script, 1, 10); looks > 0 && !look(script); looks--)
        pause_for(script, 500);
}

static void cut(struct script *script)
{
    simulation_count(script->regions, COVERED_LINKS_CUT);
    regions_cut(script->regions[0].world, true);
}

static void change_distance(struct script *script)
{
    uint64_t distance_ms = between(script, 0, timeline_chance(script->timeline, 80) ? 40 : 300);
    timeline_note(script->timeline, "the regions are %" PRIu64 " ms apart", distance_ms);
    for (size_t i = 0; i < 2; i++)
        script->regions[i].world->wire.distance_ms = distance_ms;
}

static void lose(struct script *script, struct world *world)
{
    simulation_count(script->regions, COVERED_REGIONS_LOST);
    for (uint32_t node = 1; node <= world->node_count; node++)
        world_crash(world, node, (enum crash)between(script, CRASH_KILL, CRASH_REBOOT));
}

static void lose_either(struct script *script)
{
    lose(script, script->regions[between(script, 0, 1)].world);
}

static void force(struct script *script, struct world *world)
{
    if (script->is_strict && (!script->was_in_sync || script->forced_since_in_sync > 0))
        return;
    enum status status = region_steer(world, ORDER_PROMOTE_BY_FORCE);
    if (status != RB_OK && status != RB_TIMEOUT)
        return;
    simulation_count(script->regions, COVERED_FORCED_PROMOTIONS);
    script->forced++;
    script->has_forced_again |= script->forced_since_in_sync++ > 0;
}

static void promote_as_planned(struct script *script)
{
    struct world *secondary = side(script, false);
    if (!region_inquire(secondary, true).in_sync)
        return;
    script->was_in_sync = true;
    simulation_count(script->regions, COVERED_PLANNED_PROMOTIONS);
    if (timeline_chance(script->timeline, 70))
        return;
    pause_for(script, 100);
    if (timeline_chance(script->timeline, 50))
        cut(script);
    simulation_count(script->regions, COVERED_PROMOTIONS_OVERTAKEN);
    force(script, timeline_chance(script->timeline, 70) ? secondary : other_than(script, secondary));
}

/* The primary is cut off, lost, or quite well. */
static void promote_by_force(struct script *script)
{
    struct world *secondary = side(script, false);
    if (timeline_chance(script->timeline, 70)) {
        cut(script);
        pause_for(script, 2 * SECOND_MS);
    }
    if (timeline_chance(script->timeline, 40))
        lose(script, other_than(script, secondary));
    force(script, secondary);
}

static void suspend_or_resume(struct script *script)
{
    struct world *primary = side(script, true);
    const struct pairing *pairing = region_pairing(primary);
    bool resumes = pairing != NULL && pairing->accord.phase == PHASE_SUSPENDED;
    if (!script->is_strict && region_steer(primary, resumes ? ORDER_RESUME : ORDER_SUSPEND) == RB_OK)
        simulation_count(script->regions, COVERED_SUSPENSIONS);
}

static enum geo_mode draw_mode(struct script *script)
{
    static const enum geo_mode modes[] = {GEO_SYNC, GEO_ASYNC, GEO_ASYNC, GEO_ASYNC, GEO_METADATA};
    return script->is_strict ? GEO_SYNC : modes[between(script, 0, ARRAY_LENGTH(modes) - 1)];
}

static void change_mode(struct script *script)
{
    struct world *primary = side(script, true);
    if (says_it_is_primary(primary) &&
        regions_pair(primary, other_than(script, primary), draw_mode(script), script->lag_cap_ms) == RB_OK)
        simulation_count(script->regions, COVERED_MODE_CHANGES);
}

static move *const MOVES[] = {recuperate,       recuperate,         recuperate,         recuperate,
                              change_distance,  promote_as_planned, promote_as_planned, promote_by_force,
                              promote_by_force, suspend_or_resume,  change_mode,        cut,
                              lose_either};

static void weather_the_storm(struct script *script)
{
    struct nemesis *nemeses[2];
    for (size_t i = 0; i < 2; i++)
        nemeses[i] = timeline_chance(script->timeline, 60) ? nemesis_start(&script->regions[i]) : NULL;
    if (timeline_chance(script->timeline, 80))
        recuperate(script);
    for (uint64_t moves = between(script, 3, 12); moves > 0; moves--) {
        MOVES[between(script, 0, ARRAY_LENGTH(MOVES) - 1)](script);
        pause_for(script, 2 * SECOND_MS);
    }
    for (size_t i = 0; i < 2; i++)
        if (nemeses[i] != NULL)
            nemesis_stop(nemeses[i]);
    mend(script);
    for (size_t i = 0; i < 2; i++) {
        script->regions[i].world->wire.distance_ms = MIN(script->regions[i].world->wire.distance_ms, 50);
        simulation_await_whole(&script->regions[i]);
    }
}

/* The operator does no more than resume it. Returns the one primary. */
static struct world *settle(struct script *script)
{
    for (unsigned rounds = 0; !timeline_has_failed(script->timeline) && !look(script); rounds++) {
        struct world *primary = side(script, true);
        const struct pairing *pairing = region_pairing(primary);
        if (pairing != NULL && pairing->accord.phase == PHASE_SUSPENDED)
            region_steer(primary, ORDER_RESUME);
        if (rounds == SETTLING_ROUNDS_MAX)
            timeline_fail(script->timeline, "the pairing does not come to be in sync");
        world_run_for(primary, SECOND_MS / 4);
    }
    if (says_it_is_primary(script->regions[0].world) == says_it_is_primary(script->regions[1].world))
        timeline_fail(script->timeline, "the pairing is in sync, and has two primaries or none");
    return side(script, true);
}

static void run_script(struct simulation regions[2])
{
    struct script script = {.regions = regions, .timeline = regions[0].timeline};
    script.is_strict = timeline_chance(script.timeline, 30);
    script.lag_cap_ms = SECOND_MS << between(&script, 0, 6);
    change_distance(&script);
    struct pipeline *pipeline = pipeline_start(regions);
    pause_for(&script, 3 * SECOND_MS);
    if (regions_pair(regions[0].world, regions[1].world, draw_mode(&script), script.lag_cap_ms) != RB_OK)
        timeline_fail(script.timeline, "two whole clusters cannot be paired");
    weather_the_storm(&script);
    settle(&script);
    pipeline_stop(pipeline);
    struct world *primary = settle(&script), *secondary = other_than(&script, primary);
    pipeline_check(pipeline, primary,
                   (struct pipeline_promises){script.forced == 0, script.is_strict, !script.has_forced_again});
    audit_rest(primary);
    audit_rest(secondary);
    if (!timeline_has_failed(script.timeline) && region_pairing(primary)->accord.mode != GEO_METADATA)
        regions_compare(primary, secondary);
    for (size_t i = 0; i < 2; i++)
        for (uint32_t node = 1; node <= regions[i].world->node_count; node++)
            world_crash(regions[i].world, node, CRASH_KILL);
    pipeline_free(pipeline);
}

void disasters_simulate(struct world *first, struct world *second, struct verdict *verdict)
{
    struct simulation regions[] = {{first, &first->timeline, .coverage = &verdict->coverage},
                                   {second, &second->timeline, .coverage = &verdict->coverage}};
    struct monitor *monitors[] = {monitor_start(&regions[0]), monitor_start(&regions[1])};
    regions_join(first, second, 0);
    if (client_open_cluster(first) && client_open_cluster(second))
        run_script(regions);
    else
        timeline_fail(&first->timeline, "the clusters cannot be founded");
    for (size_t i = 0; i < ARRAY_LENGTH(monitors); i++)
        monitor_stop(monitors[i]);
    memcpy(verdict->violation, first->timeline.violation, sizeof verdict->violation);
    verdict->trace = first->timeline.trace ^ second->timeline.trace;
    regions_free(first, second);
}
