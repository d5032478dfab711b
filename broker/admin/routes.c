#include "broker/admin/routes.h"

#include "broker/admin/api.h"
#include "broker/admin/atom/service.h"
#include "broker/admin/messages/adoption.h"
#include "broker/admin/origin.h"
#include "broker/admin/tenants.h"
#include "broker/gateway/guests.h"

/* Everything below this needs an operator's token unless tenants.c lists its handler, so none is left open by mistake.
 */
#define API "/$api/"
#define SPACE API "namespaces/*"
#define METRICS "/$metrics"

enum method { GET, PUT, PATCH, POST, DELETE, METHOD_COUNT };

static const char *const METHOD_NAMES[METHOD_COUNT] = {"GET", "PUT", "PATCH", "POST", "DELETE"};

struct route {
    /* '*' stands for one segment, and a final '#' for all the rest, since an entity's name may hold slashes. */
    const char *pattern;
    enum target_kind kind;
    exchange_step *handlers[METHOD_COUNT];
};

#define ONE_TARGET {api_show, api_create, api_update, [DELETE] = api_delete}
#define ONE_KEY {api_show_key, api_create_key, [DELETE] = api_delete_key}
/* clang-format off */
#define MESSAGE_ROUTES(owner, kind) \
    {owner "/messages", kind, {api_browse, [POST] = api_send}}, \
    {owner "/messages/upload", kind, {[POST] = api_upload}}, \
    {owner "/messages/tally", kind, {api_tally}}, \
    {owner "/messages/tail", kind, {api_tail}}, \
    {owner "/messages/receive", kind, {[POST] = api_receive}}, \
    {owner "/messages/settle", kind, {[POST] = api_settle}}, \
    {owner "/messages/adopt", kind, {[POST] = api_adopt}}, \
    {owner "/messages/purge", kind, {[POST] = api_purge}}, \
    {owner "/messages/redrive", kind, {[POST] = api_redrive}}, \
    {owner "/messages/sweeps", kind, {api_list_sweeps}}, \
    {owner "/messages/sweeps/*", kind, {api_show_sweep, [DELETE] = api_cancel_sweep}}, \
    {owner "/messages/sessions", kind, {api_list_sessions}}, \
    {owner "/messages/sessions/*/release", kind, {[POST] = api_release_session}}, \
    {owner "/messages/*", kind, {api_show_message, api_edit_message, [DELETE] = api_delete_message}}, \
    {owner "/messages/*/body", kind, {api_show_body}}, \
    {owner "/messages/*/release", kind, {[POST] = api_release_message}}, \
    {owner "/messages/*/activate", kind, {[POST] = api_activate_message}}, \
    {owner "/messages/*/move", kind, {[POST] = api_move_message}}
/* clang-format on */

/* JSON may take six bytes for one of a message's. */
enum { MESSAGES_REQUEST_BYTES_MAX = 7 * BATCH_BYTES_MAX };

/* The first pattern that matches decides. */
static const struct route ROUTES[] = {
    {"/$health", .handlers = {api_health}},
    {"/$health/live", .handlers = {api_live}},
    {"/$health/primary/*", .handlers = {api_probe_primary}},
    {METRICS, .handlers = {api_metrics}},
    {API "me", .handlers = {api_show_me}},
    {API "settings", .handlers = {api_list_settings}},
    {API "activity", .handlers = {api_show_activity}},
    {API "clients", .handlers = {api_list_clients}},
    {API "cluster", .handlers = {api_show_cluster}},
    {API "cluster/verify", .handlers = {api_show_verification, [POST] = api_verify}},
    {API "cluster/recover", .handlers = {api_show_recovery, [POST] = api_recover}},
    {API "cluster/found", .handlers = {[POST] = api_found_cluster}},
    {API "cluster/introduction", .handlers = {api_introduce_cluster}},
    {API "nodes", .handlers = {api_list_nodes}},
    {API "nodes/*", .handlers = {api_show_node, api_add_node, api_update_node, [DELETE] = api_remove_node}},
    {API "cluster/certificates", .handlers = {api_list_certificates}},
    {API "operators", .handlers = {api_list_operators}},
    {API "operators/*", .handlers = {[PUT] = api_create_operator, [DELETE] = api_revoke_operator}},
    {API "issuers", .handlers = {api_list_issuers}},
    {API "issuers/*", .handlers = {api_show_issuer, api_add_issuer, api_update_issuer, [DELETE] = api_remove_issuer}},
    {API "backup", .handlers = {[POST] = api_run_backup_errands}},
    {API "cluster/upgrade/finalize", .handlers = {[POST] = api_finalize_upgrade}},
    {API "nodes/*/drain", .handlers = {api_show_drain, api_begin_drain, [DELETE] = api_undo_drain}},
    {API "faults/entities/*/*", .handlers = {api_find_victim}},
    {API "faults/entities/*/*/expire", .handlers = {[POST] = api_expire_locks}},
    {API "faults/entities/*/*/messages", .handlers = {api_sample_messages}},
    {API "faults#", .handlers = {api_refuse_faults, [POST] = api_refuse_faults, [DELETE] = api_refuse_faults}},
    {API "rules/try", .handlers = {[POST] = api_try_rule}},
    {API "namespaces", .handlers = {api_list_namespaces}},
    {SPACE, TARGET_NAMESPACE, {api_show_namespace, api_create_namespace, api_update_namespace, [DELETE] = api_delete}},
    {SPACE "/access", TARGET_NAMESPACE, {api_show_perimeter, [PATCH] = api_update_perimeter}},
    {SPACE "/roles", TARGET_NAMESPACE, {api_list_roles}},
    {SPACE "/roles/assign", TARGET_NAMESPACE, {[POST] = api_assign_role}},
    {SPACE "/roles/remove", TARGET_NAMESPACE, {[POST] = api_remove_role}},
    {SPACE "/geo", TARGET_NAMESPACE, {api_show_pairing, api_pair, [DELETE] = api_unpair}},
    {SPACE "/geo/promote", TARGET_NAMESPACE, {[POST] = api_promote}},
    {SPACE "/geo/suspend", TARGET_NAMESPACE, {[POST] = api_suspend_pairing}},
    {SPACE "/geo/resume", TARGET_NAMESPACE, {[POST] = api_resume_pairing}},
    {SPACE "/event-subscriptions", TARGET_NAMESPACE, {api_list_webhooks}},
    {SPACE "/event-subscriptions/*", TARGET_NAMESPACE, {[PUT] = api_create_webhook, [DELETE] = api_delete_webhook}},
    {SPACE "/activity", TARGET_NAMESPACE, {api_show_activity}},
    {SPACE "/clients", TARGET_NAMESPACE, {api_list_clients}},
    {SPACE "/flows", TARGET_NAMESPACE, {api_list_flows}},
    {SPACE "/keys", TARGET_NAMESPACE, {api_list_keys}},
    {SPACE "/keys/*", TARGET_NAMESPACE, ONE_KEY},
    {SPACE "/keys/*/rotate", TARGET_NAMESPACE, {[POST] = api_rotate_key}},
    {SPACE "/entities/*/keys", TARGET_ENTITY, {api_list_keys}},
    {SPACE "/entities/*/keys/*", TARGET_ENTITY, ONE_KEY},
    {SPACE "/entities/*/keys/*/rotate", TARGET_ENTITY, {[POST] = api_rotate_key}},
    MESSAGE_ROUTES(SPACE "/queues/*", TARGET_QUEUE),
    MESSAGE_ROUTES(SPACE "/topics/*", TARGET_TOPIC),
    MESSAGE_ROUTES(SPACE "/topics/*/subscriptions/*", TARGET_SUBSCRIPTION),
    {SPACE "/queues", TARGET_QUEUE, {api_list}},
    {SPACE "/queues/#", TARGET_QUEUE, ONE_TARGET},
    {SPACE "/topics/*/subscriptions", TARGET_SUBSCRIPTION, {api_list}},
    {SPACE "/topics/*/subscriptions/*", TARGET_SUBSCRIPTION, ONE_TARGET},
    {SPACE "/topics/*/subscriptions/*/rules", TARGET_RULE, {api_list, api_replace_rules}},
    {SPACE "/topics/*/subscriptions/*/rules/*", TARGET_RULE, ONE_TARGET},
    {SPACE "/topics", TARGET_TOPIC, {api_list}},
    {SPACE "/topics/#", TARGET_TOPIC, ONE_TARGET},
    {SPACE "/relays", TARGET_RELAY, {api_list_relays}},
    {SPACE "/relays/#", TARGET_RELAY, {api_show_relay, api_create, api_update, [DELETE] = api_delete}},
};

struct wildcards {
    struct bytes texts[LEVEL_COUNT];
    size_t count;
};

static bool match(const char *pattern, struct bytes path, struct wildcards *wildcards)
{
    struct reader reader = reader_of(path);
    for (; *pattern != '\0'; pattern++) {
        if (*pattern == '*' || *pattern == '#') {
            size_t size = 0;
            while (size < reader.rest.size && (*pattern == '#' || reader.rest.data[size] != '/'))
                size++;
            CHECK(wildcards->count < ARRAY_LENGTH(wildcards->texts));
            wildcards->texts[wildcards->count++] = reader_take(&reader, size);
        } else if (*pattern == '$' && bytes_start_with(reader.rest, bytes_of_text("%24"))) {
            reader_take(&reader, 3); /* as many URL libraries write it */
        } else if (reader_u8(&reader) != (uint8_t)*pattern) {
            return false;
        }
    }
    return reader_finished(&reader);
}

static const struct route *find_route(struct bytes path, struct wildcards *wildcards)
{
    for (const struct route *route = ROUTES; route < ROUTES + ARRAY_LENGTH(ROUTES); route++) {
        *wildcards = (struct wildcards){0};
        if (match(route->pattern, path, wildcards))
            return route;
    }
    return NULL;
}

static bool has_path(struct bytes path, const char *pattern)
{
    return match(pattern, path, &(struct wildcards){0});
}

static bool is_for_operators(struct bytes path)
{
    return has_path(path, API "#") || has_path(path, METRICS);
}

enum dialect routes_dialect(const struct http_request *request)
{
    struct bytes path = request->path;
    return path.size == 0 || is_for_operators(path) || find_route(path, &(struct wildcards){0}) != NULL ? DIALECT_JSON
                                                                                                        : DIALECT_ATOM;
}

static void refuse_method(struct exchange *exchange, const struct route *route)
{
    struct buffer allowed = {0};
    for (enum method method = 0; method < METHOD_COUNT; method++)
        if (route->handlers[method] != NULL)
            buffer_put_format(&allowed, "%s%s", allowed.size > 0 ? ", " : "Allow: ", METHOD_NAMES[method]);
    buffer_put_format(&allowed, "\r\n");
    exchange_refuse(exchange, 405, (const char *)allowed.data,
                    &(struct error){RB_NOT_ALLOWED, "this path does not take this method"});
    buffer_free(&allowed);
}

static bool names_namespace(const struct route *route)
{
    return bytes_start_with(bytes_of_text(route->pattern), bytes_of_text(SPACE));
}

static exchange_step *find_handler(const struct route *route, const struct http_request *request)
{
    const char *name = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    for (enum method method = 0; method < METHOD_COUNT; method++)
        if (strcmp(METHOD_NAMES[method], name) == 0)
            return route->handlers[method];
    return NULL;
}

/* After false the exchange has been dealt with. */
static bool read_path(struct exchange *exchange, const struct route *route, const struct wildcards *wildcards)
{
    for (size_t i = 0; i < wildcards->count; i++) {
        exchange->parameters[i].size = 0;
        if (!http_percent_decode(wildcards->texts[i], &exchange->parameters[i])) {
            exchange_fail(exchange, &(struct error){RB_INVALID, "the path has a '%' without two hexadecimal digits"});
            return false;
        }
    }
    exchange->kind = route->kind;
    exchange->names_namespace = names_namespace(route);
    return true;
}

static void follow(struct exchange *exchange, const struct route *route, const struct wildcards *wildcards)
{
    exchange_step *handler = find_handler(route, exchange->request);
    if (handler == NULL)
        refuse_method(exchange, route);
    else if (read_path(exchange, route, wildcards))
        exchange_start(exchange, handler);
}

static bool is_for_monitoring(struct bytes path)
{
    return has_path(path, "/$health#") || has_path(path, METRICS);
}

/* Whatever is not a read may change something, so a new route is audited without a word of its own. */
static void begin_audit(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    if (http_request_is_read(request))
        return;
    struct buffer path = {0};
    bool decoded = http_percent_decode(request->path, &path);
    audit_begin(&exchange->audit, exchange->gateway, exchange->client,
                exchange->dialect == DIALECT_ATOM ? "atom" : "json", request->method,
                decoded ? buffer_bytes(&path) : request->path);
    buffer_free(&path);
}

static const struct operator_credential *authenticate(const struct exchange *exchange)
{
    return operators_authenticate(&gateway_catalog(exchange->gateway)->operators, exchange->service->operators,
                                  http_request_header(exchange->request, "Authorization"));
}

static bool admit_operator(struct exchange *exchange)
{
    const struct operator_credential *credential = authenticate(exchange);
    if (credential == NULL)
        return false;
    memcpy(exchange->operator_name, credential->name, sizeof exchange->operator_name);
    audit_name_operator(&exchange->audit, credential->name);
    return true;
}

/* A node that is behind may not have heard that a token was revoked. So a change, or any request of a tenant's, waits
 * until it has caught up, and so does any other request to one without a catalog, except those that show or found a
 * cluster. A recovery cannot wait, and checks for itself that this node's catalog is the best there is. */
static bool needs_current_catalog(const struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    if (has_path(request->path, API "cluster/recover"))
        return false;
    if (exchange->operator_name[0] == '\0')
        return true;
    if (!http_request_is_read(request))
        return !has_path(request->path, API "cluster/found");
    return gateway_catalog(exchange->gateway)->version == 0 && !has_path(request->path, METRICS) &&
           !has_path(request->path, API "cluster") && !has_path(request->path, API "cluster/certificates");
}

/* On the listener that is set aside for it, and needs no credential. */
static void serve_monitoring(struct exchange *exchange)
{
    struct wildcards wildcards;
    const struct route *route = find_route(exchange->request->path, &wildcards);
    exchange->dialect = DIALECT_JSON;
    if (route != NULL && is_for_monitoring(exchange->request->path))
        follow(exchange, route, &wildcards);
    else
        exchange_fail(exchange, &(struct error){RB_NOT_FOUND, "this port serves only /$metrics and /$health"});
}

/* Our own paths are never a door's, whatever an entity in them is named. */
static const struct http_door *find_door(const struct exchange *exchange)
{
    if (exchange->service->monitoring || routes_dialect(exchange->request) == DIALECT_JSON)
        return NULL;
    const struct http_door *const *door = exchange->service->doors;
    while (*door != NULL && !(*door)->claims(exchange))
        door++;
    return *door;
}

/* 0 where the usual limit holds. */
static size_t operators_body_bytes_max(struct bytes path)
{
    const struct route *route = find_route(path, &(struct wildcards){0});
    if (route == NULL)
        return 0;
    if (route->handlers[POST] == api_run_backup_errands)
        return BACKUP_REQUEST_BYTES_MAX;
    if (route->handlers[POST] == api_adopt)
        return ADOPTION_BYTES_MAX;
    if (route->handlers[POST] == api_upload)
        return SETTINGS[SETTING_MAX_MESSAGE_SIZE_KB].maximum * KIB;
    bool takes_json = route->handlers[POST] == api_send || route->handlers[POST] == api_try_rule ||
                      route->handlers[PUT] == api_edit_message || route->handlers[PUT] == api_replace_rules;
    return takes_json ? MESSAGES_REQUEST_BYTES_MAX : 0;
}

bool routes_stream_body(const struct exchange *exchange)
{
    const struct http_door *door = find_door(exchange);
    return door != NULL && door->streams;
}

enum status routes_allow_body(struct exchange *exchange, size_t *bytes_max, struct error *error)
{
    const struct http_door *door = find_door(exchange);
    if (door != NULL && door->streams)
        *bytes_max = SIZE_MAX;
    if (door != NULL && door->allow_body != NULL)
        return door->allow_body(exchange, bytes_max, error);
    if (authenticate(exchange) != NULL)
        *bytes_max = MAX(*bytes_max, operators_body_bytes_max(exchange->request->path));
    return RB_OK;
}

uint64_t routes_find_payer(struct exchange *exchange)
{
    const struct http_door *door = find_door(exchange);
    return door != NULL && door->find_payer != NULL ? door->find_payer(exchange) : 0;
}

/* After false the exchange has been dealt with. `route` may be NULL. */
static bool admit(struct exchange *exchange, const struct route *route, const struct wildcards *wildcards)
{
    if (admit_operator(exchange))
        return true;
    const struct http_request *request = exchange->request;
    unsigned rights = route != NULL && tenant_is_asking(exchange)
                          ? tenant_rights_needed(find_handler(route, request), route->kind, names_namespace(route))
                          : 0;
    if (rights != 0)
        return read_path(exchange, route, wildcards) && tenant_admit(exchange, rights, find_handler(route, request));
    struct error error;
    bool has_token = http_request_header(request, "Authorization").size > 0 && !tenant_is_asking(exchange);
    error_set(&error, RB_UNAUTHORIZED, "%s",
              has_token ? "no operator has this token: it is wrong, or was revoked"
                        : "the request lacks the bearer token of an operator");
    exchange_refuse(exchange, 401, "WWW-Authenticate: Bearer\r\n", &error);
    return false;
}

/* Runs again after a wait for the catalog. */
static void serve_api(struct exchange *exchange)
{
    struct wildcards wildcards;
    const struct route *route = find_route(exchange->request->path, &wildcards);
    bool for_operators = is_for_operators(exchange->request->path);
    if (for_operators && !admit(exchange, route, &wildcards))
        return;
    if (route == NULL)
        exchange_fail(exchange, &(struct error){RB_NOT_FOUND, "nothing is served at this path"});
    else if (!for_operators || !needs_current_catalog(exchange) || !exchange_awaits_catalog(exchange))
        follow(exchange, route, &wildcards);
}

void routes_dispatch(struct exchange *exchange)
{
    if (exchange->service->monitoring) {
        serve_monitoring(exchange);
        return;
    }
    exchange->dialect = routes_dialect(exchange->request);
    const struct http_door *door = find_door(exchange);
    if (door != NULL) {
        exchange_start(exchange, door->serve);
        return;
    }
    begin_audit(exchange);
    struct error error;
    if (origin_check_page(exchange, &error) != RB_OK)
        exchange_fail(exchange, &error);
    else if (exchange->dialect == DIALECT_ATOM && gateway_is_draining(exchange->gateway))
        exchange_fail(exchange, &(struct error){RB_BUSY, "this node is draining: try again"});
    else
        exchange_start(exchange, exchange->dialect == DIALECT_ATOM ? atom_serve : serve_api);
}
