#include "broker/relay/warrant.h"

#include "broker/relay/address.h"
#include "proto/auth/jwt.h"

#define WEBSOCKET_ROOT "$hc"

/* What follows a relay's name is the listener's business, so as much of the end is left out as cannot be read. */
static struct resource_path read_path(const struct http_request *request)
{
    struct resource_path path;
    struct bytes escaped = request->path;
    while (escaped.size > RESOURCE_PATH_BYTES_MAX || !resource_path_of_address(escaped, &path))
        http_take_last_segment(&escaped);
    return path;
}

bool warrant_is_for_websocket(const struct http_request *request)
{
    return resource_covers(WEBSOCKET_ROOT, read_path(request).text);
}

static struct resource_path read_relay_path(const struct http_request *request)
{
    struct resource_path path = read_path(request);
    if (resource_covers(WEBSOCKET_ROOT, path.text)) {
        const char *rest = path.text + strlen(WEBSOCKET_ROOT);
        memmove(path.text, rest + (rest[0] == '/'), strlen(rest) + (rest[0] != '/'));
    }
    return path;
}

/* The longest name that the path starts with decides. Empty unless that is a relay's. */
static struct resource_path find_relay(const struct exchange *exchange, const struct name_space *space,
                                       struct resource_path path)
{
    const struct presences *presences = shard_presences(exchange->service->shard);
    struct bytes name = bytes_of_text(path.text);
    const struct entity *entity = NULL;
    while (name.size > 0 && (entity = catalog_find_entity(space, name)) == NULL &&
           presence_count(presences, space->id, name) == 0)
        http_take_last_segment(&name);
    path.text[entity == NULL || entity->kind == ENTITY_RELAY ? name.size : 0] = '\0';
    return path;
}

/* The one that a request is for whatever its token says, or NULL. A namespace is never chosen by the names of its
 * relays, or one could draw another's requests to itself, tokens and all. */
static const struct name_space *evident_namespace(const struct exchange *exchange)
{
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    return HASH_CNT(by_id, catalog->namespaces) == 1
               ? catalog->namespaces
               : access_host_namespace(catalog, http_request_header(exchange->request, "Host"));
}

/* Pass NULL for the first. */
static const struct name_space *next_candidate(const struct exchange *exchange, const struct name_space *evident,
                                               const struct name_space *previous)
{
    if (evident != NULL)
        return previous == NULL ? evident : NULL;
    return catalog_next_namespace(gateway_catalog(exchange->gateway), previous);
}

static bool has_relay_token(const struct http_request *request)
{
    return http_request_parameter(request, TOKEN_PARAMETER).size > 0 ||
           http_request_header(request, TOKEN_HEADER).size > 0;
}

/* For the caller to free. */
static struct buffer read_token(const struct http_request *request)
{
    struct buffer token = address_parameter(request, TOKEN_PARAMETER);
    if (token.size == 0)
        buffer_put(&token, http_request_header(request, has_relay_token(request) ? TOKEN_HEADER : "Authorization"));
    return token;
}

/* Returns the request's namespace, or NULL. If the grant is left as zeros, the error says why. */
static const struct name_space *identify(const struct exchange *exchange, struct resource_path path,
                                         struct grant *grant, struct error *error)
{
    const struct name_space *evident = evident_namespace(exchange), *space = NULL;
    struct buffer token = read_token(exchange->request);
    *grant = (struct grant){0};
    if (token.size == 0)
        error_set(error, RB_UNAUTHORIZED, "MissingToken: the request has no " TOKEN_PARAMETER ", and no " TOKEN_HEADER);
    else
        exchange_verify_token(exchange, 0, path.text, buffer_bytes(&token), grant, error);
    /* It may be signed by a rule of the relay's, whose name is only the start of the path. */
    while (token.size > 0 && grant->namespace_id == 0 && (space = next_candidate(exchange, evident, space)) != NULL) {
        struct resource_path relay = find_relay(exchange, space, path);
        struct error cause;
        if (relay.text[0] != '\0' && strcmp(relay.text, path.text) != 0 &&
            exchange_verify_token(exchange, space->id, relay.text, buffer_bytes(&token), grant, &cause) != RB_OK &&
            evident != NULL)
            *error = cause;
    }
    buffer_free(&token);
    return grant->namespace_id != 0 ? catalog_namespace(gateway_catalog(exchange->gateway), grant->namespace_id)
                                    : evident;
}

/* Nothing is verified: a token that fails here may be good in another namespace, or once its key has been fetched. */
bool warrant_is_credential(const struct exchange *exchange, struct bytes token)
{
    struct jwt jwt;
    if (bytes_start_with(token, bytes_of_text(SAS_PREFIX)))
        return true;
    if (!jwt_is_likely(token) || jwt_parse(token, &jwt, &(struct error){0}) != RB_OK)
        return false;
    bool is_ours = issuers_find_url(&gateway_catalog(exchange->gateway)->issuers, jwt.issuer) != NULL;
    jwt_free(&jwt);
    return is_ours;
}

bool warrant_is_for_relay(const struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    struct resource_path path = read_path(request);
    /* No other door could take its token, so it should hear that there is no such relay. */
    if (has_relay_token(request) && path.text[0] != '$' && http_request_header(request, "Authorization").size == 0)
        return true;
    const struct name_space *evident = evident_namespace(exchange), *space = NULL;
    while ((space = next_candidate(exchange, evident, space)) != NULL && find_relay(exchange, space, path).text[0] == 0)
        continue;
    if (space != NULL && evident == NULL) {
        struct grant grant;
        space = identify(exchange, path, &grant, &(struct error){0});
        grant_free(&grant);
    }
    return space != NULL && find_relay(exchange, space, path).text[0] != '\0' &&
           (http_request_parameter(request, "api-version").size == 0 || has_relay_token(request) ||
            !warrant_is_credential(exchange, http_request_header(request, "Authorization")));
}

static enum status demand(struct gateway *gateway, const struct grant *grant, const char *path, unsigned right,
                          uint64_t now_ms, struct error *error)
{
    if (access_allows(gateway_catalog(gateway), grant, path, right, now_ms))
        return RB_OK;
    access_refuse(path, right, error);
    return error->code = RB_NOT_ALLOWED;
}

static enum status refuse_missing(const char *name, struct error *error)
{
    return error_set(error, RB_NOT_FOUND, "there is no relay '%s'", name);
}

/* Microsoft's clients sign the whole address. Such a token is good for what lies below that, unless the listener could
 * take the path to lead out of it again. */
static void widen_to_relay(const struct exchange *exchange, const char *path, struct warrant *warrant)
{
    struct grant *grant = &warrant->grant;
    struct buffer whole = {0};
    if (warrant->relay[0] != '\0' && resource_covers(warrant->relay, grant->scope.text) &&
        resource_covers(grant->scope.text, path) && http_percent_decode(exchange->request->path, &whole) &&
        memmem(whole.data, whole.size, "..", 2) == NULL)
        grant->scope.text[strlen(warrant->relay)] = '\0';
    buffer_free(&whole);
}

static bool admits_anyone(const struct entity *entity)
{
    return entity != NULL && entity->kind == ENTITY_RELAY &&
           !entity->settings.values[SETTING_REQUIRES_CLIENT_AUTHORIZATION];
}

/* Everything but the token's signature and time. A sender to a dynamic relay finds out for itself whether it exists. */
static enum status check(struct gateway *gateway, const char *client, const struct warrant *warrant,
                         struct error *error)
{
    const struct name_space *space = catalog_namespace(gateway_catalog(gateway), warrant->namespace_id);
    const struct entity *entity = space != NULL ? catalog_find_entity(space, bytes_of_text(warrant->relay)) : NULL;
    if (warrant->grant.namespace_id != 0 &&
        demand(gateway, &warrant->grant, warrant->relay, warrant->right, 0, error) != RB_OK)
        return error->code;
    if (space == NULL || (entity != NULL ? entity->kind != ENTITY_RELAY : !warrant->is_dynamic))
        return refuse_missing(warrant->relay, error);
    if (warrant->grant.namespace_id == 0 && !admits_anyone(entity))
        return error_set(error, RB_UNAUTHORIZED, "MissingToken: the relay takes no sender without a token");
    if (warrant->grant.namespace_id == 0 && !perimeter_admits(&space->perimeter, client))
        return error_set(error, RB_UNAUTHORIZED, "AddressNotAllowed: the namespace takes no client from %s", client);
    if (entity == NULL && warrant->right == RIGHT_LISTEN &&
        !access_allows(gateway_catalog(gateway), &warrant->grant, warrant->relay, RIGHT_MANAGE, 0))
        return error_set(error, RB_NOT_FOUND, "there is no relay '%s', and a dynamic one needs the right 'Manage'",
                         warrant->relay);
    uint64_t forbidding = warrant->right == RIGHT_SEND ? STATUS_SEND_DISABLED : STATUS_RECEIVE_DISABLED;
    if (entity != NULL && (entity->settings.values[SETTING_STATUS] & forbidding) != 0)
        return error_set(error, RB_DISABLED, "the relay '%s' is disabled", warrant->relay);
    return RB_OK;
}

enum status warrant_issue(const struct exchange *exchange, enum right right, struct warrant *warrant,
                          struct error *error)
{
    struct resource_path path = read_relay_path(exchange->request);
    *warrant = (struct warrant){.right = right};
    const struct name_space *space = identify(exchange, path, &warrant->grant, error);
    if (space == NULL)
        return error->code;
    struct resource_path found = right == RIGHT_SEND ? find_relay(exchange, space, path) : path;
    struct bytes name = bytes_of_text(found.text[0] != '\0' ? found.text : path.text);
    const struct entity *entity = catalog_find_entity(space, name);
    if (right == RIGHT_SEND && admits_anyone(entity))
        grant_free(&warrant->grant);
    else if (warrant->grant.namespace_id == 0)
        return error->code;
    if (entity_name_check(name, error) != RB_OK)
        return error->code = RB_NOT_FOUND;
    warrant->namespace_id = space->id;
    warrant->is_dynamic = entity == NULL;
    bytes_copy(warrant->relay, name);
    widen_to_relay(exchange, path.text, warrant);
    return check(exchange->gateway, exchange->client, warrant, error);
}

enum status warrant_check_presence(const struct exchange *exchange, const struct warrant *warrant, struct error *error)
{
    const struct presences *presences = shard_presences(exchange->service->shard);
    if (warrant->is_dynamic && presence_count(presences, warrant->namespace_id, bytes_of_text(warrant->relay)) == 0)
        return refuse_missing(warrant->relay, error);
    return RB_OK;
}

bool warrant_awaits_news(struct exchange *exchange)
{
    struct buffer token = read_token(exchange->request);
    bool awaits = gateway_awaits_news(exchange->gateway, buffer_bytes(&token), &exchange->awaited,
                                      exchange_then(exchange, exchange->step));
    buffer_free(&token);
    return awaits;
}

enum status warrant_review(struct gateway *gateway, const char *client, struct warrant *warrant, struct error *error)
{
    const struct catalog *catalog = gateway_catalog(gateway);
    const struct name_space *space = catalog_namespace(catalog, warrant->namespace_id);
    bool is_defined = space != NULL && catalog_find_entity(space, bytes_of_text(warrant->relay)) != NULL;
    warrant->is_dynamic = warrant->is_dynamic && !is_defined;
    if (space == NULL || (!is_defined && !warrant->is_dynamic))
        return error_set(error, RB_NOT_FOUND, "the relay '%s' was deleted", warrant->relay);
    if (warrant->grant.namespace_id != 0 && access_recheck(catalog, client, &warrant->grant, error) != RB_OK)
        return error->code;
    return check(gateway, client, warrant, error);
}

enum status warrant_renew(struct gateway *gateway, const char *client, struct warrant *warrant, struct bytes token,
                          struct error *error)
{
    struct realm realm = {.namespace_id = warrant->namespace_id, .path = warrant->relay, .client = client};
    struct warrant renewed = *warrant;
    if (access_verify_token(gateway_catalog(gateway), realm, token, gateway_time_ms(gateway), &renewed.grant, error) !=
            RB_OK ||
        check(gateway, client, &renewed, error) != RB_OK) {
        warrant_free(&renewed);
        return error->code;
    }
    warrant_free(warrant);
    *warrant = renewed;
    return RB_OK;
}

void warrant_free(struct warrant *warrant)
{
    grant_free(&warrant->grant);
}
