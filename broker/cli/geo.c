/* Promoting, suspending and ending a pairing. geo_pair.c makes one. */
#include "broker/cli/geo.h"

#include <uv.h>

#include "base/loop.h"
#include "base/quantity.h"

enum { POLL_MS = 50, REPORT_MS = 2000, AWAY_MS_MAX = 30000, STANDSTILL_MS_MAX = 60000, LAGGING_MS = 1000 };

static uint64_t now_ms(void)
{
    return uv_hrtime() / 1000000;
}

enum status geo_pause(struct error *error)
{
    uv_sleep(POLL_MS);
    return loop_stop_is_pending() ? error_set(error, RB_NOT_ALLOWED, "it was interrupted") : RB_OK;
}

enum status geo_ask(const struct invocation *invocation, struct api_client *client, const char *method,
                    const char *step, json_object *body, json_object **result, struct error *error)
{
    struct api_request request = command_request(method, invocation, client);
    request.path[2] = "geo";
    request.path[3] = step;
    request.body = body;
    json_object_put(*result);
    *result = NULL;
    enum status status = api_client_call(client, &request, result, error);
    json_object_put(body);
    return status;
}

enum status geo_status(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    return geo_ask(invocation, client, "GET", NULL, NULL, result, error);
}

static enum status read_pairing(const struct invocation *invocation, struct api_client *client, json_object **result,
                                struct error *error)
{
    if (geo_status(invocation, client, result, error) != RB_OK)
        return error->code;
    if (geo_says(*result, "role", "unpaired"))
        return error_set(error, RB_NOT_FOUND, "the namespace '%s' is not paired",
                         json_member_text(*result, "namespace"));
    return RB_OK;
}

static void report_progress(const json_object *status, uint64_t *reported_ms)
{
    if (now_ms() - *reported_ms < REPORT_MS)
        return;
    char *progress = geo_describe_progress(status);
    terminal_line(stderr, "Not yet: %s.", progress);
    free(progress);
    *reported_ms = now_ms();
}

/* In async mode, senders may keep a complete copy from ever being in sync. */
static bool has_settled(const json_object *status)
{
    return json_member_flag(status, "in_sync") ||
           (geo_says(status, "state", "steady") && geo_says(status, "mode", "async") &&
            json_member_flag(geo_other_side(status), "reachable") &&
            json_member_number(status, "lag_ms") >= LAGGING_MS);
}

enum status geo_await_settled(const struct invocation *invocation, struct api_client *client, json_object **result,
                              struct error *error)
{
    uint64_t reported_ms = now_ms(), reached_ms = reported_ms;
    while (!invocation_has(invocation, OPTION_NO_WAIT) && !has_settled(*result)) {
        if (geo_pause(error) != RB_OK || read_pairing(invocation, client, result, error) != RB_OK)
            return error->code;
        if (geo_obstacle(*result) != NULL)
            return error_set(error, RB_CONFLICT, "%s", geo_obstacle(*result));
        reached_ms = json_member_flag(geo_other_side(*result), "reachable") ? now_ms() : reached_ms;
        if (now_ms() - reached_ms >= AWAY_MS_MAX)
            return error_set(error, RB_TIMEOUT,
                             "the clusters do not reach each other at their nodes' peer addresses; the nodes' logs say "
                             "why. The copy goes on by itself once they do");
        report_progress(*result, &reported_ms);
    }
    return RB_OK;
}

static json_object *forcing(bool sets_aside)
{
    json_object *body = json_object_new_object();
    json_set_flag(body, "force", true);
    if (sets_aside)
        json_set_flag(body, "set_aside", true);
    return body;
}

/* For the caller to free. */
static char *describe_possible_lack(const json_object *status)
{
    bool is_current = geo_says(status, "state", "steady") || geo_says(status, "state", "taking-over");
    if (geo_says(status, "mode", "metadata"))
        return text_copy("every message, since the mode is metadata");
    if (!is_current)
        return text_copy("all that has happened since the pairing was last in sync");
    if (geo_says(status, "mode", "sync"))
        return text_copy("nothing that was acknowledged, unless the pairing was suspended on the primary meanwhile");
    return text_format("up to %s of what was acknowledged, unless the pairing was suspended on the primary meanwhile",
                       duration_format(json_member_number(status, "lag_cap_ms")).text);
}

static enum status promote_by_force(const struct invocation *invocation, struct api_client *client,
                                    json_object **result, struct error *error)
{
    if (geo_says(*result, "role", "secondary") && !json_member_flag(*result, "has_copy"))
        return error_set(error, RB_NOT_ALLOWED, "the first copy is not complete, so there is nothing to promote");
    char *lack = describe_possible_lack(*result);
    bool is_needless = json_member_flag(*result, "in_sync");
    enum status status = command_confirm(invocation, error, "This side may lack %s. %sMake it the primary by force?",
                                         lack, is_needless ? "The primary answers, so --force is not needed. " : "");
    if (status == RB_OK)
        status = geo_ask(invocation, client, "POST", "promote", forcing(invocation_has(invocation, OPTION_SET_ASIDE)),
                         result, error);
    if (status == RB_OK)
        json_set_text(*result, "may_lack", lack);
    free(lack);
    return status;
}

static enum status check_plannable(const json_object *status, struct error *error)
{
    if (!json_member_flag(geo_other_side(status), "reachable"))
        return error_set(error, RB_BUSY, "the other side cannot be reached. If it is lost, use --force");
    if (geo_obstacle(status) != NULL)
        return error_set(error, RB_CONFLICT, "%s", geo_obstacle(status));
    return RB_OK;
}

/* The lag can grow while it drains. What shows progress is that the oldest command to be shipped is a later one. */
static bool has_drained_some(const json_object *status, int64_t *oldest_ms)
{
    uint64_t lag_ms = json_member_number(status, "lag_ms");
    int64_t found_ms = (int64_t)(now_ms() - lag_ms);
    if (lag_ms < LAGGING_MS || found_ms < *oldest_ms + LAGGING_MS)
        return false;
    *oldest_ms = found_ms;
    return true;
}

static enum status give_up(const json_object *status, struct error *error)
{
    char *progress = geo_describe_progress(status);
    error_set(error, RB_TIMEOUT, "the promotion has waited for a minute in the state %s: %s",
              json_member_text(status, "state"), progress);
    free(progress);
    return error->code;
}

/* Each request asks the primary anew, and none is remembered, so giving up leaves nothing to undo. */
static enum status take_over(const struct invocation *invocation, struct api_client *client, json_object **result,
                             struct error *error)
{
    uint64_t moved_ms = now_ms(), reported_ms = moved_ms;
    int64_t oldest_ms = INT64_MIN;
    bool is_metadata = geo_says(*result, "mode", "metadata");
    while (!geo_says(*result, "role", "primary") || !(is_metadata || geo_says(*result, "state", "steady"))) {
        moved_ms = has_drained_some(*result, &oldest_ms) ? now_ms() : moved_ms;
        if (now_ms() - moved_ms >= STANDSTILL_MS_MAX)
            return give_up(*result, error);
        report_progress(*result, &reported_ms);
        if (check_plannable(*result, error) != RB_OK || geo_pause(error) != RB_OK ||
            geo_ask(invocation, client, "POST", "promote", NULL, result, error) != RB_OK)
            return error->code;
    }
    return is_metadata ? geo_await_settled(invocation, client, result, error) : RB_OK;
}

enum status geo_promote(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    if (invocation_has(invocation, OPTION_SET_ASIDE) && !invocation_has(invocation, OPTION_FORCE))
        return error_set(error, RB_INVALID, "--set-aside goes with --force");
    if (read_pairing(invocation, client, result, error) != RB_OK)
        return error->code;
    if (geo_says(*result, "role", "primary") && !geo_says(*result, "state", "taking-over"))
        return error_set(error, RB_NOT_ALLOWED, "this side is the primary already: run it on the secondary");
    if (invocation_has(invocation, OPTION_FORCE))
        return promote_by_force(invocation, client, result, error);
    const char *question = geo_says(*result, "mode", "metadata")
                               ? "Make this side the primary? The messages follow by the syphon, without their locks."
                               : "Make this side the primary?";
    if (check_plannable(*result, error) != RB_OK || command_confirm(invocation, error, "%s", question) != RB_OK)
        return error->code;
    return take_over(invocation, client, result, error);
}

enum status geo_suspend(const struct invocation *invocation, struct api_client *client, json_object **result,
                        struct error *error)
{
    if (read_pairing(invocation, client, result, error) != RB_OK)
        return error->code;
    if (geo_says(*result, "role", "secondary"))
        return error_set(error, RB_NOT_ALLOWED, "this side is the secondary: run it on the primary");
    if (command_confirm(invocation, error,
                        "Stop shipping? The secondary gets no messages until `geo resume` has made a fresh copy.") !=
        RB_OK)
        return error->code;
    return geo_ask(invocation, client, "POST", "suspend", NULL, result, error);
}

enum status geo_resume(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    if (geo_ask(invocation, client, "POST", "resume", NULL, result, error) != RB_OK)
        return error->code;
    return geo_await_settled(invocation, client, result, error);
}

enum status geo_unpair(const struct invocation *invocation, struct api_client *client, json_object **result,
                       struct error *error)
{
    bool forces = invocation_has(invocation, OPTION_FORCE);
    if (read_pairing(invocation, client, result, error) != RB_OK)
        return error->code;
    const json_object *other = geo_other_side(*result);
    if (!forces && json_member_number(*result, "epoch") != 0 &&
        (!json_member_flag(other, "reachable") || json_member_flag(other, "unpaired")))
        return error_set(error, RB_BUSY,
                         "the other side cannot be reached, or has unpaired. If it is gone, use --force");
    const char *question = forces
                               ? "End the pairing on this side alone? What this side holds stays, and serves by itself."
                               : "End the pairing, and delete the secondary's copy?";
    if (command_confirm(invocation, error, "%s", question) != RB_OK ||
        geo_ask(invocation, client, "DELETE", NULL, forces ? forcing(false) : NULL, result, error) != RB_OK)
        return error->code;
    for (uint64_t began_ms = now_ms(); !geo_says(*result, "role", "unpaired"); uv_sleep(POLL_MS)) {
        if (now_ms() - began_ms >= AWAY_MS_MAX)
            return error_set(error, RB_TIMEOUT, "the other side has not agreed yet. If it is gone, use --force");
        if (geo_status(invocation, client, result, error) != RB_OK)
            return error->code;
    }
    return RB_OK;
}
