#include "broker/cli/drill/script.h"

enum { PATIENCE_MS = 60000 };

const char *const SCENARIO_NAMES[SCENARIO_COUNT] = {"planned", "region-loss", "cut-link"};

struct play {
    const struct venue *venue;
    enum scenario scenario;
    uint64_t phase_ms;
    struct canary *canary;
    const struct venue_side *primary;
    json_object *steps, *lags, *status, *faults;
    uint64_t max_lag_ms;
    size_t sent_before;
    struct error *error;
};

static void announce(struct play *play, const char *text)
{
    json_object *step = json_append_object(play->steps);
    json_set_number(step, "at_ms", canary_now_ms(play->canary));
    json_set_text(step, "text", text);
    terminal_line(stderr, "%6.1f s  %s", (double)canary_now_ms(play->canary) / 1e3, text);
}

static bool run(struct play *play, const struct venue_side *side, remote_action *command, enum option_id flag)
{
    return venue_run(play->venue, side, command, flag, &play->status, play->error) == RB_OK;
}

static bool keep_up_traffic(struct play *play)
{
    for (uint64_t until_ms = canary_now_ms(play->canary) + play->phase_ms; canary_now_ms(play->canary) < until_ms;) {
        if (geo_pause(play->error) != RB_OK || !run(play, play->primary, geo_status, OPTION_YES))
            return false;
        if (json_member(play->status, "lag_ms", json_type_int) == NULL)
            continue;
        uint64_t lag_ms = json_member_number(play->status, "lag_ms");
        json_object *sample = json_append_object(play->lags);
        json_set_number(sample, "at_ms", canary_now_ms(play->canary));
        json_set_number(sample, "value", lag_ms);
        play->max_lag_ms = MAX(play->max_lag_ms, lag_ms);
    }
    return true;
}

static bool await(struct play *play, bool (*holds)(struct play *play), const char *what)
{
    for (uint64_t until_ms = canary_now_ms(play->canary) + PATIENCE_MS; !holds(play);) {
        if (canary_now_ms(play->canary) >= until_ms) {
            struct error last = canary_state(play->canary).last_failure;
            error_set(play->error, RB_TIMEOUT, "%s within a minute%s%s", what, last.code != RB_OK ? ": " : "",
                      last.text);
            return false;
        }
        if (geo_pause(play->error) != RB_OK)
            return false;
    }
    return true;
}

static bool is_served(struct play *play)
{
    struct canary_state state = canary_state(play->canary);
    return state.echoed > play->sent_before && state.has_backlog;
}

/* Until a message that is sent from now on has come back. Without this, the end of the drill would cut an outage short.
 */
static bool await_service(struct play *play)
{
    play->sent_before = canary_state(play->canary).sent;
    return await(play, is_served, "the canary could not send and receive");
}

static bool is_empty(struct play *play, enum canary_queue queue)
{
    uint64_t count;
    return venue_count(play->venue, play->primary, queue, &count, play->error) == RB_OK && count == 0;
}

static bool has_no_backlog(struct play *play)
{
    return canary_state(play->canary).held_unanswered == 0 && is_empty(play, CANARY_HELD);
}

static bool has_nothing_left(struct play *play)
{
    return canary_state(play->canary).unanswered == 0 && has_no_backlog(play) && is_empty(play, CANARY_FLOWING);
}

static bool has_stopped_collecting(struct play *play)
{
    return !canary_state(play->canary).is_collecting;
}

static bool inflict(struct play *play, const char *kind, uint64_t node)
{
    json_object *order = json_object_new_object(), *fault = NULL;
    json_set_text(order, "kind", kind);
    if (node != 0)
        json_set_number(order, "node", node);
    enum status status = api_client_call_faults(play->venue->home->api,
                                                &(struct api_request){"POST", {"faults"}, order}, &fault, play->error);
    if (status == RB_OK)
        json_object_array_add(play->faults, fault);
    json_object_put(order);
    return status == RB_OK;
}

static bool heal(struct play *play, struct error *error)
{
    enum status status = RB_OK;
    while (status == RB_OK && json_object_array_length(play->faults) > 0) {
        char *id = text_format("%" PRIu64, json_member_number(json_object_array_get_idx(play->faults, 0), "id"));
        json_object *cleared = NULL;
        status = api_client_call_faults(play->venue->home->api, &(struct api_request){"DELETE", .path = {"faults", id}},
                                        &cleared, error);
        json_object_array_del_idx(play->faults, 0, 1);
        json_object_put(cleared);
        free(id);
    }
    return status == RB_OK;
}

static bool strike(struct play *play)
{
    if (play->scenario == SCENARIO_CUT_LINK) {
        announce(play, "The link between the regions is cut");
        return inflict(play, "sever", 0) && keep_up_traffic(play);
    }
    announce(play, "Every node of the primary is killed");
    for (size_t node = 1; node <= play->venue->home->context.endpoint_count; node++)
        if (!inflict(play, "kill", node))
            return false;
    return true;
}

static bool fail_over(struct play *play)
{
    bool forces = play->scenario != SCENARIO_PLANNED;
    if (forces && !strike(play))
        return false;
    announce(play, forces ? "The secondary is promoted by force" : "The secondary is promoted");
    if (!run(play, play->venue->away, geo_promote, forces ? OPTION_FORCE : OPTION_YES))
        return false;
    play->primary = play->venue->away;
    if (forces)
        canary_redirect(play->canary, &play->primary->destination);
    return true;
}

/* Before the old primary is back, so that the syphon does not hide what the new one lacked. */
static bool take_stock(struct play *play)
{
    announce(play, "It is the primary; its backlog is received");
    canary_set_work(play->canary, CANARY_FLOWS | CANARY_COLLECTS);
    if (!await(play, has_no_backlog, "the new primary did not deliver its backlog"))
        return false;
    canary_note_behind(play->canary);
    canary_set_work(play->canary, CANARY_FLOWS);
    if (!await(play, has_stopped_collecting, "a receiver could not be closed"))
        return false;
    canary_set_work(play->canary, CANARY_FLOWS | CANARY_HOLDS);
    return true;
}

static bool is_in_sync(struct play *play)
{
    return run(play, play->primary, geo_status, OPTION_YES) && json_member_flag(play->status, "in_sync");
}

static bool has_become_secondary(struct play *play)
{
    return run(play, play->venue->home, geo_status, OPTION_YES) && geo_says(play->status, "role", "secondary") &&
           geo_says(play->status, "state", "steady") && json_member_flag(geo_other_side(play->status), "reachable");
}

static bool fail_back(struct play *play)
{
    if (play->scenario != SCENARIO_PLANNED) {
        announce(play, "The old primary returns, hands in its tail, and gets a fresh copy");
        if (!heal(play, play->error) || !await(play, is_in_sync, "the pairing was not in sync again") ||
            !await(play, has_become_secondary, "the old primary did not become the secondary"))
            return false;
    }
    announce(play, "The first side is promoted again");
    if (!run(play, play->venue->home, geo_promote, OPTION_YES))
        return false;
    play->primary = play->venue->home;
    announce(play, "It is the primary");
    return true;
}

static bool perform(struct play *play)
{
    announce(play, "The canary starts");
    canary_set_work(play->canary, CANARY_FLOWS | CANARY_HOLDS);
    if (!await_service(play) || !keep_up_traffic(play) || !fail_over(play) || !take_stock(play) ||
        !keep_up_traffic(play) || !fail_back(play) || !keep_up_traffic(play) || !await_service(play))
        return false;
    announce(play, "The canary stops sending, and receives what is left");
    canary_set_work(play->canary, CANARY_COLLECTS);
    return await(play, has_nothing_left, "the queues did not become empty");
}

enum status script_play(const struct venue *venue, enum scenario scenario, uint64_t phase_ms, json_object *result,
                        struct error *error)
{
    struct play play = {venue,
                        scenario,
                        phase_ms,
                        canary_start(&venue->home->destination),
                        venue->home,
                        json_object_new_array(),
                        json_object_new_array(),
                        .faults = json_object_new_array(),
                        .error = error};
    bool is_complete = perform(&play);
    struct error unhealed;
    if (!heal(&play, &unhealed))
        terminal_line(stderr, "raftbus: warning: run `raftbus fault clear`: %s", unhealed.text);
    if (!is_complete && venue->is_live)
        terminal_line(stderr, "raftbus: warning: the roles may be swapped: see `raftbus geo status`");
    json_set_number(result, "duration_ms", canary_now_ms(play.canary));
    struct ledger ledger = canary_stop(play.canary);
    ledger_describe(&ledger, result);
    if (!is_complete)
        json_object_object_del(result, "lost"); /* They may only have been waiting in their queues. */
    if (json_object_array_length(play.lags) > 0)
        json_set_number(result, "max_lag_ms", play.max_lag_ms);
    json_set(result, "steps", play.steps);
    json_set(result, "lags", play.lags);
    json_object_put(play.status);
    json_object_put(play.faults);
    free(ledger.marks);
    return is_complete ? RB_OK : error->code;
}
