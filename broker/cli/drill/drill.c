/* `raftbus geo drill`: says what it will do, does it, judges it, and keeps the result. */
#include "base/file.h"
#include "base/quantity.h"
#include "base/release.h"
#include "broker/cli/drill/history.h"
#include "broker/cli/drill/report.h"
#include "broker/cli/drill/script.h"

enum { PHASE_MS_STANDARD = 1000, PHASE_MS_MAX = 60000 };

struct terms {
    enum scenario scenario;
    uint64_t phase_ms, rpo_ms, rto_ms; /* an objective that is not stated is FOREVER */
};

static enum status read_terms(const struct invocation *invocation, struct terms *terms, struct error *error)
{
    const char *name = invocation_value(invocation, OPTION_SCENARIO, SCENARIO_NAMES[SCENARIO_PLANNED]);
    *terms = (struct terms){.phase_ms = PHASE_MS_STANDARD, .rpo_ms = FOREVER, .rto_ms = FOREVER};
    while (terms->scenario < SCENARIO_COUNT && strcmp(SCENARIO_NAMES[terms->scenario], name) != 0)
        terms->scenario++;
    if (terms->scenario == SCENARIO_COUNT)
        return error_set(error, RB_INVALID, "--scenario takes planned, region-loss or cut-link, not '%s'", name);
    if (invocation_read_duration(invocation, OPTION_DURATION, &terms->phase_ms, error) != RB_OK ||
        invocation_read_duration(invocation, OPTION_RPO, &terms->rpo_ms, error) != RB_OK ||
        invocation_read_duration(invocation, OPTION_RTO, &terms->rto_ms, error) != RB_OK)
        return error->code;
    if (terms->phase_ms == 0 || terms->phase_ms > PHASE_MS_MAX)
        return error_set(error, RB_INVALID, "--duration, of each phase of a drill, is above 0 and at most 1m");
    return RB_OK;
}

static enum status agree(const struct venue *venue, enum scenario scenario, struct error *error)
{
    static const char *const deeds[SCENARIO_COUNT] = {
        "promote the secondary", "kill every node of the primary, promote the secondary by force, restart the nodes,",
        "cut the link between the regions, promote the secondary by force, mend the link,"};
    CHECK(scenario < SCENARIO_COUNT);
    if (scenario != SCENARIO_PLANNED && venue->home->context.fault_port == 0)
        return error_set(error, RB_NOT_ALLOWED, "only `raftbus dev --regions 2` can rehearse %s",
                         SCENARIO_NAMES[scenario]);
    terminal_line(stderr,
                  venue->is_live ? "This drill uses the REAL namespace %s, in %s mode, with two temporary queues."
                                 : "This drill makes the temporary namespace %s, and pairs it in %s mode.",
                  venue->namespace_name, venue->mode);
    terminal_line(stderr, "While a canary sends and receives, it will %s and fail back.", deeds[scenario]);
    if (venue->is_live)
        terminal_line(stderr, "Each promotion runs the promotion hook, and raises its event.");
    if (strcmp(venue->mode, "metadata") == 0)
        terminal_line(stderr, "In this mode the messages follow by the syphon, without their locks.");
    bool touches_others = venue->is_live || scenario != SCENARIO_PLANNED;
    return touches_others ? command_confirm(venue->invocation, error, "Go on?") : RB_OK;
}

static json_object *describe_setting(const struct venue *venue, const struct terms *terms)
{
    json_object *result = json_object_new_object();
    uv_timeval64_t now;
    uv_gettimeofday(&now);
    json_set_number(result, "format", 1);
    json_set_number(result, "started_ms", (uint64_t)(now.tv_sec * 1000 + now.tv_usec / 1000));
    json_set_text(result, "scenario", SCENARIO_NAMES[terms->scenario]);
    json_set_text(result, "mode", venue->mode);
    json_set_flag(result, "live", venue->is_live);
    json_set_text(result, "namespace", venue->namespace_name);
    json_set_text(result, "primary", endpoint_format(&venue->home->destination.endpoint).text);
    json_set_text(result, "secondary", endpoint_format(&venue->away->destination.endpoint).text);
    json_set_text(result, "release", release_format(&RELEASE).text);
    if (terms->rpo_ms != FOREVER)
        json_set_number(result, "rpo_ms", terms->rpo_ms);
    if (terms->rto_ms != FOREVER)
        json_set_number(result, "rto_ms", terms->rto_ms);
    return result;
}

/* A planned promotion promises that nothing repeats, except in metadata mode, where locks do not follow. */
static enum status judge(const json_object *result, const struct terms *terms, struct error *error)
{
    uint64_t lost = json_member_number(result, "lost"), duplicated = json_member_number(result, "duplicated");
    uint64_t point_ms = json_member_number(result, "recovery_point_ms"),
             time_ms = json_member_number(result, "unavailable_ms");
    if (lost > 0)
        return error_set(error, RB_CORRUPT, "%" PRIu64 " acknowledged messages were lost", lost);
    if (duplicated > 0 && terms->scenario == SCENARIO_PLANNED && !geo_says(result, "mode", "metadata"))
        return error_set(error, RB_CORRUPT, "%" PRIu64 " messages were received more than once", duplicated);
    if (point_ms > terms->rpo_ms)
        return error_set(error, RB_CONFLICT, "the RPO was missed: the new primary lacked %" PRIu64 " ms of sends",
                         point_ms);
    if (time_ms > terms->rto_ms)
        return error_set(error, RB_CONFLICT, "the RTO was missed: clients waited for %" PRIu64 " ms", time_ms);
    return RB_OK;
}

static enum status hold(const struct venue *venue, const struct terms *terms, const char *directory,
                        json_object **result, struct error *error)
{
    *result = describe_setting(venue, terms);
    enum status status = script_play(venue, terms->scenario, terms->phase_ms, *result, error);
    status = status == RB_OK ? judge(*result, terms, error) : error_wrap(error, "the drill was not completed");
    json_set_flag(*result, "passed", status == RB_OK);
    if (status != RB_OK)
        json_set(*result, "failure", json_of_bytes(bytes_of_text(error->text)));
    return drill_history_keep(directory, *result, error) == RB_OK ? status : error->code;
}

enum status geo_drill(const struct invocation *invocation, struct api_client *client, json_object **result,
                      struct error *error)
{
    (void)client; /* The venue has one for each side. */
    struct venue venue = {0};
    struct terms terms;
    char *directory = drill_history_directory(invocation);
    bool is_agreed = read_terms(invocation, &terms, error) == RB_OK && venue_open(&venue, invocation, error) == RB_OK &&
                     agree(&venue, terms.scenario, error) == RB_OK && directory_make(directory, error) == RB_OK;
    loop_hold_stop_signals(); /* so that the venue is taken down */
    enum status status = is_agreed && venue_furnish(&venue, error) == RB_OK
                             ? hold(&venue, &terms, directory, result, error)
                             : error->code;
    venue_close(&venue);
    free(directory);
    return status;
}

void geo_print_drill(const struct invocation *invocation, json_object *result)
{
    (void)invocation;
    drill_report_print(result);
}
