/* `geo pair`: checks the secondary, introduces the two clusters to each other, and waits for the first copy. Each step
 * may be repeated, so a command that was broken off is simply run again. */
#include <sodium.h>

#include "broker/catalog/catalog.h"
#include "broker/cli/geo.h"
#include "broker/model/geo.h"

struct side {
    struct api_client *client;
    json_object *introduction, *status;
};

struct pairer {
    const struct invocation *invocation;
    const char *name; /* the namespace's, on both sides */
    struct side primary, secondary;
    json_object *space; /* as the primary describes it */
    const char *mode;
    uint64_t lag_cap_ms;
    char id[17];
};

static enum status ask_namespace(const struct pairer *pairer, const struct side *side, const char *method,
                                 const char *part, json_object *body, json_object **reply, struct error *error)
{
    json_object *ignored = NULL;
    enum status status =
        api_client_call(side->client, &(struct api_request){method, {"namespaces", pairer->name, part}, body},
                        reply != NULL ? reply : &ignored, error);
    json_object_put(ignored);
    json_object_put(body);
    return status;
}

static enum status read_side(const struct pairer *pairer, struct side *side, struct error *error)
{
    struct api_request request = {"GET", .path = {"cluster", "introduction"}};
    if (api_client_call(side->client, &request, &side->introduction, error) != RB_OK)
        return error->code;
    enum status status = ask_namespace(pairer, side, "GET", "geo", NULL, &side->status, error);
    return status == RB_NOT_FOUND && side == &pairer->secondary ? RB_OK : status;
}

static bool is_renewal(const struct pairer *pairer)
{
    return !geo_says(pairer->primary.status, "role", "unpaired");
}

/* What is not given stays as it is. */
static enum status choose_terms(struct pairer *pairer, struct error *error)
{
    const json_object *status = pairer->primary.status;
    pairer->mode = invocation_value(pairer->invocation, OPTION_MODE,
                                    is_renewal(pairer) ? json_member_text(status, "mode") : "sync");
    pairer->lag_cap_ms = is_renewal(pairer) ? json_member_number(status, "lag_cap_ms") : LAG_CAP_MS_STANDARD;
    uint8_t mode = geo_mode_named(pairer->mode);
    if (mode == 0)
        return error_set(error, RB_INVALID, "--mode takes sync, async or metadata, not '%s'", pairer->mode);
    if (invocation_has(pairer->invocation, OPTION_LAG_CAP) && mode != GEO_ASYNC)
        return error_set(error, RB_INVALID, "--lag-cap goes with --mode async");
    if (invocation_read_duration(pairer->invocation, OPTION_LAG_CAP, &pairer->lag_cap_ms, error) != RB_OK)
        return error->code;
    if (pairer->lag_cap_ms < LAG_CAP_MS_MIN || pairer->lag_cap_ms > LAG_CAP_MS_MAX)
        return error_set(error, RB_INVALID, "--lag-cap lies between 1s and 1d");
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    snprintf(pairer->id, sizeof pairer->id, "%016" PRIx64, id | 1);
    if (is_renewal(pairer))
        snprintf(pairer->id, sizeof pairer->id, "%s", json_member_text(status, "pairing"));
    return RB_OK;
}

static enum status check_sides(const struct pairer *pairer, struct error *error)
{
    const json_object *own = pairer->primary.status, *theirs = pairer->secondary.status;
    const char *cluster = json_member_text(pairer->secondary.introduction, "cluster");
    if (geo_says(pairer->primary.introduction, "cluster", cluster))
        return error_set(error, RB_INVALID, "both contexts name a cluster with the id %s", cluster);
    if (geo_says(own, "role", "secondary"))
        return error_set(error, RB_NOT_ALLOWED, "this side is the secondary: run it on the primary");
    if (is_renewal(pairer) && !geo_says(theirs, "pairing", pairer->id))
        return error_set(error, RB_EXISTS,
                         "the namespace has a pairing with the cluster %s, which this secondary has no part in: run "
                         "`raftbus geo unpair` first",
                         json_member_text(geo_other_side(own), "cluster"));
    if (json_member_number(pairer->secondary.introduction, "version") <
        json_member_number(pairer->primary.introduction, "version"))
        return error_set(error, RB_UNSUPPORTED, "the secondary is at an older version: upgrade it, and finalize that");
    return RB_OK;
}

static enum status add_sizes(const struct pairer *pairer, const char *kind, uint64_t *bytes, struct error *error)
{
    json_object *list = NULL;
    enum status status = ask_namespace(pairer, &pairer->primary, "GET", kind, NULL, &list, error);
    for (size_t i = 0; status == RB_OK && i < json_member_length(list, kind); i++) {
        const char *name = json_member_text(json_member_element(list, kind, i), "name");
        json_object *entity = NULL;
        status = api_client_call(pairer->primary.client,
                                 &(struct api_request){"GET", .path = {"namespaces", pairer->name, kind, name}},
                                 &entity, error);
        *bytes += json_member_number(json_member(entity, "counts", json_type_object), "size_bytes");
        status = status == RB_NOT_FOUND ? RB_OK : status;
        json_object_put(entity);
    }
    json_object_put(list);
    return status;
}

/* The node that answers stands for all, and gets its share of three replicas. */
static enum status check_room(const struct pairer *pairer, struct error *error)
{
    uint64_t bytes = 0, nodes = MAX(json_member_number(pairer->secondary.introduction, "nodes"), 1);
    uint64_t room = json_member_number(pairer->secondary.introduction, "room_bytes");
    if (strcmp(pairer->mode, "metadata") == 0)
        return RB_OK;
    if (add_sizes(pairer, "queues", &bytes, error) != RB_OK || add_sizes(pairer, "topics", &bytes, error) != RB_OK)
        return error->code;
    uint64_t share = bytes * MIN(nodes, (uint64_t)REPLICAS_PER_PARTITION) / nodes;
    if (share >= room)
        return error_set(error, RB_QUOTA,
                         "the secondary lacks room: each of its nodes needs %" PRIu64 " MiB, and has %" PRIu64
                         " MiB above its reserve",
                         share / MIB + 1, room / MIB);
    return RB_OK;
}

/* A namespace's own certificate follows it. Without one, the secondary's nodes must have its name in theirs. */
static enum status check_certificate(const struct pairer *pairer, struct error *error)
{
    const struct context *own = api_client_context(pairer->primary.client);
    struct endpoint endpoint;
    const json_object *access = json_member(pairer->space, "access", json_type_object);
    if (invocation_has(pairer->invocation, OPTION_UNCHECKED) ||
        json_member(access, "certificate", json_type_object) != NULL)
        return RB_OK;
    if (context_client_endpoint(own, &endpoint, error) != RB_OK)
        return error->code;
    const char *host =
        json_member_text(access, "host_name")[0] != '\0' ? json_member_text(access, "host_name") : endpoint.host;
    if (api_client_check_name(pairer->secondary.client, host, own->ca_file, error) != RB_OK)
        return error_wrap(error, "the primary's clients would not accept the secondary as %s", host);
    return RB_OK;
}

static const char *issuer_url(const json_object *list, const char *name)
{
    for (size_t i = 0; i < json_member_length(list, "issuers"); i++)
        if (geo_says(json_member_element(list, "issuers", i), "name", name))
            return json_member_text(json_member_element(list, "issuers", i), "url");
    return "";
}

/* Roles name their issuer, which belongs to the cluster. Another under that name would get them. */
static enum status check_issuers(const struct pairer *pairer, struct error *error)
{
    struct api_request request = {"GET", .path = {"issuers"}};
    json_object *roles = NULL, *own = NULL, *theirs = NULL;
    bool fit = ask_namespace(pairer, &pairer->primary, "GET", "roles", NULL, &roles, error) == RB_OK &&
               api_client_call(pairer->primary.client, &request, &own, error) == RB_OK &&
               api_client_call(pairer->secondary.client, &request, &theirs, error) == RB_OK;
    for (size_t i = 0; fit && i < json_member_length(roles, "roles"); i++) {
        const char *name = json_member_text(json_member_element(roles, "roles", i), "issuer");
        fit = strcmp(issuer_url(own, name), issuer_url(theirs, name)) == 0;
        if (!fit)
            error_set(error, RB_NOT_FOUND,
                      "the namespace's roles need the issuer '%s', with the URL %s: add it to the secondary", name,
                      issuer_url(own, name));
    }
    json_object_put(roles);
    json_object_put(own);
    json_object_put(theirs);
    return fit ? RB_OK : error->code;
}

/* With the primary's quotas, so that a cluster without enough messaging units refuses. */
static enum status make_namespace(const struct pairer *pairer, struct error *error)
{
    if (pairer->secondary.status != NULL && !geo_says(pairer->secondary.status, "role", "unpaired"))
        return RB_OK;
    json_object *present = NULL;
    ask_namespace(pairer, &pairer->secondary, "GET", NULL, NULL, &present, error);
    uint64_t entities = json_member_number(present, "entities");
    json_object_put(present);
    if (entities > 0)
        return error_set(error, RB_EXISTS, "the secondary's namespace '%s' holds entities of its own", pairer->name);
    json_object *body = json_object_new_object();
    json_set(body, "quotas", json_object_get(json_member(pairer->space, "quotas", json_type_object)));
    if (ask_namespace(pairer, &pairer->secondary, pairer->secondary.status != NULL ? "PATCH" : "PUT", NULL, body, NULL,
                      error) != RB_OK)
        return error_wrap(error, "the secondary");
    return RB_OK;
}

static enum status join(const struct pairer *pairer, const struct side *side, struct error *error)
{
    const struct side *other = side == &pairer->primary ? &pairer->secondary : &pairer->primary;
    json_object *body = json_object_new_object();
    json_set_text(body, "role", side == &pairer->primary ? "primary" : "secondary");
    json_set_text(body, "pairing", pairer->id);
    json_set_text(body, "mode", pairer->mode);
    json_set_number(body, "lag_cap_ms", pairer->lag_cap_ms);
    json_set_text(body, "introduction", json_member_text(other->introduction, "introduction"));
    return ask_namespace(pairer, side, "PUT", "geo", body, NULL, error);
}

static enum status pair(struct pairer *pairer, struct error *error)
{
    if (read_side(pairer, &pairer->primary, error) != RB_OK || choose_terms(pairer, error) != RB_OK ||
        ask_namespace(pairer, &pairer->primary, "GET", NULL, NULL, &pairer->space, error) != RB_OK)
        return error->code;
    if (read_side(pairer, &pairer->secondary, error) != RB_OK)
        return error_wrap(error, "the secondary");
    bool copies = !is_renewal(pairer) || geo_says(pairer->primary.status, "mode", "metadata");
    if (check_sides(pairer, error) != RB_OK || check_certificate(pairer, error) != RB_OK ||
        check_issuers(pairer, error) != RB_OK || (copies && check_room(pairer, error) != RB_OK) ||
        make_namespace(pairer, error) != RB_OK || join(pairer, &pairer->secondary, error) != RB_OK)
        return error->code;
    return join(pairer, &pairer->primary, error);
}

enum status geo_pair(const struct invocation *invocation, struct api_client *client, json_object **result,
                     struct error *error)
{
    struct context context;
    const char *path = invocation_value(invocation, OPTION_SECONDARY_CONTEXT, api_client_context(client)->partner);
    if (path == NULL)
        return error_set(error, RB_INVALID, "--secondary must name the other cluster's context file");
    if (context_load(path, &context, error) != RB_OK)
        return error->code;
    struct pairer pairer = {.invocation = invocation,
                            .name = command_request("GET", invocation, client).path[1],
                            .primary.client = client,
                            .secondary.client = api_client_new(&context)};
    enum status status = pair(&pairer, error);
    bool is_suspended = geo_needs_resuming(pairer.primary.status);
    json_object *held[] = {pairer.space, pairer.primary.introduction, pairer.primary.status,
                           pairer.secondary.introduction, pairer.secondary.status};
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        json_object_put(held[i]);
    api_client_free(pairer.secondary.client);
    context_free(&context);
    if (status != RB_OK || geo_status(invocation, client, result, error) != RB_OK)
        return error->code;
    return is_suspended ? RB_OK : geo_await_settled(invocation, client, result, error);
}
