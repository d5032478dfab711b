/* What the `geo` commands share. */
#pragma once

#include "broker/cli/commands.h"

/* Asks at the invocation's namespace's "geo", and below it at `step` unless that is NULL. Releases the body, and what
 * `*result` held. */
enum status geo_ask(const struct invocation *invocation, struct api_client *client, const char *method,
                    const char *step, json_object *body, json_object **result, struct error *error);
/* Goes on from the status in `*result` until the pairing is in sync or, in async mode, steady, and shows the progress.
 * With --no-wait it does nothing. */
enum status geo_await_settled(const struct invocation *invocation, struct api_client *client, json_object **result,
                              struct error *error);
/* Sleeps between two looks. Fails if a signal that is being held asks to stop. */
enum status geo_pause(struct error *error);

/* What keeps it from being in sync, and will not pass by itself; NULL if there is nothing. */
const char *geo_obstacle(const json_object *status);
/* How far it is from being in sync, for the caller to free. */
char *geo_describe_progress(const json_object *status);

static inline bool geo_says(const json_object *status, const char *key, const char *text)
{
    return strcmp(json_member_text(status, key), text) == 0;
}

static inline bool geo_needs_resuming(const json_object *status)
{
    return geo_says(status, "state", "suspended") && !json_member_flag(status, "resumes_by_itself");
}

static inline json_object *geo_other_side(const json_object *status)
{
    return json_member(status, "other_side", json_type_object);
}
