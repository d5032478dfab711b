#include "broker/cli/drill/venue.h"

#include <sodium.h>

#include "base/quantity.h"
#include "broker/cli/bench/destination.h"
#include "broker/model/geo.h"

/* So that a message whose receiver was cut off is soon delivered again, and never dead-lettered. */
enum { LOCK_MS = 5000, DELIVERIES_MAX = 1000 };

static enum status open_side(struct venue_side *side, const char *path, struct error *error)
{
    side->context_path = path;
    if (context_load(path, &side->context, error) != RB_OK)
        return error->code;
    side->api = api_client_new(&side->context);
    return RB_OK;
}

static enum status open_sides(struct venue *venue, struct error *error)
{
    if (open_side(&venue->sides[0], command_context_path(venue->invocation), error) != RB_OK)
        return error->code;
    const char *path = invocation_value(venue->invocation, OPTION_SECONDARY_CONTEXT, venue->sides[0].context.partner);
    if (path == NULL)
        return error_set(error, RB_INVALID,
                         "a drill needs the other cluster's context file: pass --secondary FILE, or name it as "
                         "'partner' in this one");
    return open_side(&venue->sides[1], path, error);
}

static enum status check_other_side(const struct venue *venue, struct error *error)
{
    json_object *other = NULL;
    enum status status = api_client_call(
        venue->sides[1].api, &(struct api_request){"GET", .path = {"cluster", "introduction"}}, &other, error);
    const char *expected = json_member_text(geo_other_side(venue->pairing), "cluster");
    if (status == RB_OK && expected[0] != '\0' && !geo_says(other, "cluster", expected))
        status = error_set(error, RB_INVALID, "the namespace is paired with the cluster %s, but %s is for %s", expected,
                           venue->sides[1].context_path, json_member_text(other, "cluster"));
    json_object_put(other);
    return status;
}

enum status venue_open(struct venue *venue, const struct invocation *invocation, struct error *error)
{
    *venue = (struct venue){.invocation = invocation, .is_live = invocation_has(invocation, OPTION_LIVE)};
    if (open_sides(venue, error) != RB_OK ||
        geo_status(invocation, venue->sides[0].api, &venue->pairing, error) != RB_OK ||
        check_other_side(venue, error) != RB_OK)
        return error->code;
    bool is_paired = !geo_says(venue->pairing, "role", "unpaired"),
         is_secondary = geo_says(venue->pairing, "role", "secondary");
    venue->home = &venue->sides[is_secondary];
    venue->away = &venue->sides[!is_secondary];
    venue->mode =
        invocation_value(invocation, OPTION_MODE, is_paired ? json_member_text(venue->pairing, "mode") : "sync");
    if (venue->is_live && invocation_has(invocation, OPTION_MODE))
        return error_set(error, RB_INVALID, "a live drill keeps the pairing's mode: leave out --mode");
    if (venue->is_live && !geo_says(venue->pairing, "state", "steady"))
        return error_set(error, RB_NOT_ALLOWED,
                         "a live drill needs a pairing that is steady: see `raftbus geo status`");
    if (geo_mode_named(venue->mode) == 0)
        return error_set(error, RB_INVALID, "--mode takes sync, async or metadata, not '%s'", venue->mode);
    uint32_t id = randombytes_random();
    venue->namespace_name = venue->is_live ? text_copy(json_member_text(venue->pairing, "namespace"))
                                           : text_format(DRILL_PREFIX "%08" PRIx32, id);
    venue->queues[CANARY_FLOWING] = text_format(DRILL_PREFIX "%08" PRIx32 "-flowing", id);
    venue->queues[CANARY_HELD] = text_format(DRILL_PREFIX "%08" PRIx32 "-held", id);
    return RB_OK;
}

static enum status ask(const struct venue *venue, const struct venue_side *side, const char *method, const char *queue,
                       json_object *body, json_object **reply, struct error *error)
{
    json_object *ignored = NULL;
    struct api_request request = {
        method, {"namespaces", venue->namespace_name, queue != NULL ? "queues" : NULL, queue}, body};
    enum status status = api_client_call(side->api, &request, reply != NULL ? reply : &ignored, error);
    json_object_put(ignored);
    json_object_put(body);
    return status;
}

enum status venue_run(const struct venue *venue, const struct venue_side *side, remote_action *command,
                      enum option_id flag, json_object **result, struct error *error)
{
    const char *name = venue->namespace_name, *mode = venue->mode, *secondary = venue->away->context_path,
               *nothing = "";
    struct invocation inner = {.command = venue->invocation->command};
    inner.options[OPTION_NAMESPACE] = (struct texts){&name, 1};
    inner.options[OPTION_MODE] = (struct texts){&mode, 1};
    inner.options[OPTION_SECONDARY_CONTEXT] = (struct texts){&secondary, 1};
    inner.options[OPTION_YES] = inner.options[flag] = (struct texts){&nothing, 1};
    return command(&inner, side->api, result, error);
}

static enum status make_queue(const struct venue *venue, const char *name, struct error *error)
{
    json_object *body = json_object_new_object(), *settings = json_set_object(body, "settings");
    json_set_number(settings, SETTINGS[SETTING_LOCK_DURATION].name, LOCK_MS);
    json_set_number(settings, SETTINGS[SETTING_MAX_DELIVERY_COUNT].name, DELIVERIES_MAX);
    return ask(venue, venue->home, "PUT", name, body, NULL, error);
}

/* The certificates are not checked, since the canary's own connections show whether they will do. */
enum status venue_furnish(struct venue *venue, struct error *error)
{
    json_object *status = NULL;
    venue->is_furnished = true;
    bool is_ready = (venue->is_live || ask(venue, venue->home, "PUT", NULL, NULL, NULL, error) == RB_OK) &&
                    make_queue(venue, venue->queues[CANARY_FLOWING], error) == RB_OK &&
                    make_queue(venue, venue->queues[CANARY_HELD], error) == RB_OK &&
                    venue_run(venue, venue->home, venue->is_live ? geo_await_settled : geo_pair, OPTION_UNCHECKED,
                              &status, error) == RB_OK &&
                    api_client_call(venue->home->api,
                                    &(struct api_request){"GET", .path = {"namespaces", venue->namespace_name, "keys"}},
                                    &venue->keys, error) == RB_OK;
    json_object_put(status);
    for (struct venue_side *side = venue->sides; is_ready && side < venue->sides + ARRAY_LENGTH(venue->sides); side++) {
        side->destination = (struct bench_destination){.queues = venue->queues, .queue_count = CANARY_QUEUE_COUNT};
        is_ready = bench_destination_find(&side->destination, &side->context, venue->keys, error) == RB_OK;
    }
    return is_ready ? RB_OK : error->code;
}

enum status venue_count(const struct venue *venue, const struct venue_side *side, enum canary_queue queue,
                        uint64_t *count, struct error *error)
{
    json_object *shown = NULL;
    enum status status = ask(venue, side, "GET", venue->queues[queue], NULL, &shown, error);
    if (status == RB_OK && json_member_number(json_member_element(shown, "partitions", 0), "leader") == 0)
        status = error_set(error, RB_BUSY, "the queue '%s' has no leader", venue->queues[queue]);
    *count = json_member_number(json_member(shown, "counts", json_type_object), "active");
    json_object_put(shown);
    return status;
}

static void remove_or_warn(const struct venue *venue, const struct venue_side *side, const char *queue)
{
    struct error error;
    enum status status = ask(venue, side, "DELETE", queue, NULL, NULL, &error);
    if (status != RB_OK && status != RB_NOT_FOUND)
        terminal_line(stderr, "raftbus: warning: delete %s yourself, with the context %s: %s",
                      queue != NULL ? queue : venue->namespace_name, side->context_path, error.text);
}

static void take_down(const struct venue *venue)
{
    for (size_t i = 0; i < CANARY_QUEUE_COUNT && venue->is_live; i++)
        remove_or_warn(venue, venue->home, venue->queues[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(venue->sides) && !venue->is_live; i++) {
        json_object *status = NULL;
        venue_run(venue, &venue->sides[i], geo_unpair, OPTION_FORCE, &status, &(struct error){0});
        json_object_put(status);
        remove_or_warn(venue, &venue->sides[i], NULL);
    }
}

void venue_close(struct venue *venue)
{
    if (venue->is_furnished)
        take_down(venue);
    for (struct venue_side *side = venue->sides; side < venue->sides + ARRAY_LENGTH(venue->sides); side++) {
        SSL_CTX_free(side->destination.tls);
        if (side->api != NULL)
            api_client_free(side->api);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(venue->sides); i++)
        if (venue->sides[i].api != NULL)
            context_free(&venue->sides[i].context);
    for (size_t i = 0; i < CANARY_QUEUE_COUNT; i++)
        free(venue->queues[i]);
    free(venue->namespace_name);
    json_object_put(venue->pairing);
    json_object_put(venue->keys);
}
