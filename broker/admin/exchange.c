#include "broker/admin/exchange.h"

#include "broker/admin/origin.h"

enum {
    RACES_LOST_MAX = 32,
    /* While a page is being inspected, changes may move others onto it. */
    INSPECTION_ROUNDS_MAX = 8,
};

void exchange_start(struct exchange *exchange, exchange_step *handler)
{
    exchange->handler = exchange->step = handler;
    handler(exchange);
}

void exchange_free(struct exchange *exchange)
{
    call_cancel(&exchange->waiting.call);
    if (exchange->work != NULL)
        exchange->work->free(exchange->work);
    audit_end(&exchange->audit, 0);
    grant_free(&exchange->grant);
    for (size_t i = 0; i < ARRAY_LENGTH(exchange->parameters); i++)
        buffer_free(&exchange->parameters[i]);
    for (struct inspection *inspection = exchange->inspections, *next; inspection != NULL; inspection = next) {
        next = inspection->next;
        call_cancel(&inspection->result.call);
        free(inspection);
    }
    *exchange = (struct exchange){.service = exchange->service,
                                  .gateway = exchange->gateway,
                                  .client = exchange->client,
                                  .transport = exchange->transport,
                                  .tenant = exchange->tenant,
                                  .latecomer = exchange->latecomer,
                                  .request = exchange->request,
                                  .respond = exchange->respond,
                                  .let_go = exchange->let_go,
                                  .watch_client = exchange->watch_client};
}

static void take_step(struct exchange *exchange)
{
    struct meter *meter = gateway_meter(exchange->gateway, exchange->namespace_id);
    uint64_t began_ns = meter_begin_timing(meter);
    exchange->step(exchange);
    meter_end_timing(meter, began_ns);
}

static void carry_on(struct call *call, const struct error *failure)
{
    struct exchange *exchange = CONTAINER_OF(call, struct exchange, waiting.call);
    exchange->changes = exchange->changes && failure == NULL;
    if (failure == NULL)
        take_step(exchange);
    else if (failure->code == RB_CONFLICT && exchange->races_lost++ < RACES_LOST_MAX)
        gateway_await_catalog(exchange->gateway, exchange_then(exchange, exchange->handler));
    else
        exchange_fail(exchange, failure);
}

struct call *exchange_then(struct exchange *exchange, exchange_step *next)
{
    memset(&exchange->waiting, 0, sizeof exchange->waiting);
    exchange->step = next;
    exchange->waiting.call.done = carry_on;
    return &exchange->waiting.call;
}

struct call *exchange_then_describe(struct exchange *exchange, exchange_step *reply)
{
    exchange->changes = true;
    return exchange_then(exchange, reply);
}

bool exchange_awaits_catalog(struct exchange *exchange)
{
    if (exchange->awaited.of_catalog || gateway_catalog_is_current(exchange->gateway))
        return false;
    exchange->awaited.of_catalog = true;
    gateway_await_catalog(exchange->gateway, exchange_then(exchange, exchange->step));
    return true;
}

bool exchange_awaits_news(struct exchange *exchange)
{
    return gateway_awaits_news(exchange->gateway, http_request_header(exchange->request, "Authorization"),
                               &exchange->awaited, exchange_then(exchange, exchange->step));
}

const char *exchange_challenge(const struct exchange *exchange)
{
    return jwt_is_likely(http_request_header(exchange->request, "Authorization"))
               ? "WWW-Authenticate: Bearer\r\n"
               : "WWW-Authenticate: SharedAccessSignature\r\n";
}

/* A browser names no origin when a page reads from its own site, so only the host tells of one that has been rebound.
 */
enum status exchange_verify_token(const struct exchange *exchange, uint64_t namespace_id, const char *path,
                                  struct bytes token, struct grant *grant, struct error *error)
{
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    struct realm realm = {namespace_id, http_request_header(exchange->request, "Host"), path, exchange->client};
    if (access_verify_token(catalog, realm, token, gateway_time_ms(exchange->gateway), grant, error) != RB_OK)
        return error->code;
    if (catalog->emulated_namespace == NULL || !grant_is_public(grant))
        return RB_OK;
    if (origin_check_remote_page(exchange, error) == RB_OK && origin_check_host(exchange, error) == RB_OK)
        return RB_OK;
    grant_free(grant);
    error->code = RB_UNAUTHORIZED;
    return error_wrap(error, "any web page knows the emulator's key");
}

enum status exchange_verify(const struct exchange *exchange, const char *header, const char *path, struct grant *grant,
                            struct error *error)
{
    struct bytes token = http_request_header(exchange->request, header);
    if (token.size == 0)
        return error_set(error, RB_UNAUTHORIZED, "MissingToken: the request has no %s header", header);
    return exchange_verify_token(exchange, exchange->grant.namespace_id, path, token, grant, error);
}

enum status exchange_demand(const struct exchange *exchange, const struct grant *grant, const char *path,
                            unsigned rights, struct error *error)
{
    if (access_allows(gateway_catalog(exchange->gateway), grant, path, rights, gateway_time_ms(exchange->gateway)))
        return RB_OK;
    return access_refuse(path, rights, error);
}

enum status exchange_recheck(struct exchange *exchange, unsigned rights, struct error *error)
{
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    if (exchange->operator_name[0] == '\0')
        return access_recheck(catalog, exchange->client, &exchange->grant, error) == RB_OK
                   ? exchange_demand(exchange, &exchange->grant, "", rights, error)
                   : error->code;
    struct bytes token = http_request_header(exchange->request, "Authorization");
    return operators_authenticate(&catalog->operators, exchange->service->operators, token) != NULL
               ? RB_OK
               : error_set(error, RB_UNAUTHORIZED, "the operator's token has been revoked");
}

bool exchange_authorize(struct exchange *exchange, const char *path, unsigned rights)
{
    struct error error;
    grant_free(&exchange->grant);
    if (exchange_verify(exchange, "Authorization", path, &exchange->grant, &error) == RB_OK) {
        audit_name_key(&exchange->audit, &exchange->grant);
        if (exchange_demand(exchange, &exchange->grant, path, rights, &error) == RB_OK)
            return true;
    }
    if (!exchange_awaits_news(exchange))
        exchange_refuse(exchange, 401, exchange_challenge(exchange), &error);
    return false;
}

enum chore exchange_admin_chore(const struct exchange *exchange, bool is_of_entity)
{
    return http_request_is_read(exchange->request) ? CHORE_ADMIN_READ
           : is_of_entity                          ? CHORE_ADMIN_ENTITY
                                                   : CHORE_ADMIN_CHANGE;
}

bool exchange_awaits_admission(struct exchange *exchange, uint64_t namespace_id, enum chore chore)
{
    if (exchange->namespace_id != 0)
        return false;
    exchange->namespace_id = namespace_id;
    http_tenant_enter(exchange->tenant, namespace_id);
    return !gateway_admit(exchange->gateway, namespace_id, chore, exchange_then(exchange, exchange->step));
}

enum status exchange_look(struct exchange *exchange, enum target_kind kind, struct target *target, struct error *error)
{
    const struct catalog *catalog = gateway_catalog(exchange->gateway);
    struct bytes names[LEVEL_COUNT];
    for (size_t level = 0; level < LEVEL_COUNT; level++)
        names[level] = buffer_bytes(&exchange->parameters[level]);
    /* Its name may belong to another by now. */
    if (exchange->grant.namespace_id != 0 && catalog_namespace(catalog, exchange->grant.namespace_id) == NULL)
        return error_set(error, RB_NOT_FOUND, "the namespace has been deleted");
    if (target_find(catalog, kind, names, target, error) == RB_OK)
        return RB_OK;
    return exchange->operator_name[0] != '\0' ? target_suggest(catalog, kind, names, error) : error->code;
}

bool exchange_find(struct exchange *exchange, enum target_kind kind, struct target *target)
{
    struct error error;
    if (exchange_look(exchange, kind, target, &error) == RB_OK)
        return true;
    if (!exchange_awaits_catalog(exchange))
        exchange_fail(exchange, &error);
    return false;
}

static const struct inspection NOT_INSPECTED = {.failure = {RB_BUSY, "it keeps changing while it is being counted"}};

const struct inspection *exchange_inspection(const struct exchange *exchange, const struct target *target)
{
    struct address address = target_address(target);
    for (const struct inspection *inspection = exchange->inspections; inspection != NULL; inspection = inspection->next)
        if (inspection->address.entity == address.entity && inspection->address.subscription == address.subscription)
            return inspection;
    return &NOT_INSPECTED;
}

static void inspected(struct call *call, const struct error *failure)
{
    struct inspection *inspection = CONTAINER_OF(call, struct inspection, result.call);
    struct exchange *exchange = inspection->exchange;
    if (failure != NULL)
        inspection->failure = *failure;
    if (--exchange->inspections_running == 0)
        take_step(exchange);
}

bool exchange_awaits_inspections(struct exchange *exchange, const struct target *targets, size_t count)
{
    if (exchange->inspection_rounds++ >= INSPECTION_ROUNDS_MAX)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (exchange_inspection(exchange, &targets[i]) != &NOT_INSPECTED)
            continue;
        struct address address = target_address(&targets[i]);
        struct inspection *inspection = NEW(struct inspection);
        *inspection = (struct inspection){
            .result.call.done = inspected, .address = address, .exchange = exchange, .next = exchange->inspections};
        exchange->inspections = inspection;
        exchange->inspections_running++;
        manage_inspect(exchange->gateway, address.entity, address.subscription, &inspection->result);
    }
    return exchange->inspections_running > 0;
}

void exchange_reply(struct exchange *exchange, unsigned status, json_object *body)
{
    exchange->respond(exchange, &(struct http_response){.status = status,
                                                        .content_type = JSON_CONTENT_TYPE,
                                                        .body = bytes_of_text(json_text(body))});
    json_object_put(body);
}

void exchange_refuse(struct exchange *exchange, unsigned status, const char *headers, const struct error *failure)
{
    if (status_ends_link(failure->code)) {
        exchange->respond(exchange, NULL);
        return;
    }
    struct buffer body = {0};
    struct http_response response = failure_response(exchange->dialect, status, failure, &body);
    response.headers = headers;
    exchange->respond(exchange, &response);
    buffer_free(&body);
}

void exchange_fail(struct exchange *exchange, const struct error *failure)
{
    struct error overtaken;
    if (exchange->changes) {
        error_set(&overtaken, RB_TIMEOUT, "the change was made, but another has overtaken it: %s", failure->text);
        failure = &overtaken;
    }
    exchange_refuse(exchange, failure_http_status(failure->code), NULL, failure);
}
