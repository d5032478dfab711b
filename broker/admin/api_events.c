/* Event subscriptions. */
#include <sodium.h>

#include "broker/admin/api.h"
#include "broker/catalog/texts.h"
#include "broker/events/ledgers.h"
#include "broker/events/posts.h"
#include "broker/model/names.h"

#define SECRET_PREFIX "whsec_"

static const char *const SCHEMA_NAMES[SCHEMA_COUNT] = {"eventgrid", "cloudevents"};

static json_object *describe(const struct webhook *webhook)
{
    json_object *described = json_object_new_object();
    json_set_text(described, "name", webhook->name);
    json_set(described, "url", json_of_bytes(webhook_public_url(webhook)));
    json_set_text(described, "schema", SCHEMA_NAMES[webhook->schema]);
    json_object *types = json_set_array(described, "types"), *entities = json_set_array(described, "entities");
    for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++)
        if (webhook->types >> type & 1)
            json_object_array_add(types, json_object_new_string(EVENT_TYPE_NAMES[type]));
    struct bytes scope;
    for (const char *rest = webhook->scopes; text_next_line(&rest, &scope);)
        json_object_array_add(entities, json_of_bytes(scope));
    return described;
}

static void describe_ledger(json_object *described, const struct ledger_of_events *ledger)
{
    json_set_flag(described, "failing", ledger->attempts > 0);
    json_set_number(described, "waiting", ledger->waiting);
    json_set_number(described, "delivered", ledger->delivered);
    json_set_number(described, "dropped", ledger->dropped);
    json_set_number(described, "failures", ledger->failures);
    json_set_number(described, "last_delivery_ms", ledger->delivered_ms);
    json_set_number(described, "last_failure_ms", ledger->failed_ms);
    json_set(described, "last_failure", json_of_bytes(bytes_of_text(ledger->failure)));
}

struct listing {
    struct exchange_work work;
    struct exchange *exchange;
    struct ledgers_call read;
};

static void free_listing(struct exchange_work *work)
{
    struct listing *listing = CONTAINER_OF(work, struct listing, work);
    call_cancel(&listing->read.call);
    free(listing);
}

static void on_ledgers(struct call *call, const struct error *failure)
{
    const struct listing *listing = CONTAINER_OF(call, struct listing, read.call);
    struct exchange *exchange = listing->exchange;
    struct target target;
    struct error error;
    if (failure != NULL || exchange_look(exchange, TARGET_NAMESPACE, &target, &error) != RB_OK) {
        exchange_fail(exchange, failure != NULL ? failure : &error);
        return;
    }
    json_object *body = json_object_new_object(), *list = json_set_array(body, "event_subscriptions");
    for (size_t i = 0; i < listing->read.count; i++) {
        const struct stored_webhook *stored = webhooks_find_id(&target.space->webhooks, listing->read.ids[i]);
        if (stored == NULL)
            continue;
        json_object *described = describe(&stored->webhook);
        describe_ledger(described, &listing->read.ledgers[i]);
        json_object_array_add(list, described);
    }
    exchange_reply(exchange, 200, body);
}

void api_list_webhooks(struct exchange *exchange)
{
    struct target target;
    if (exchange_awaits_catalog(exchange) || !api_find(exchange, TARGET_NAMESPACE, &target))
        return;
    struct listing *listing = NEW(struct listing);
    *listing = (struct listing){.work.free = free_listing, .exchange = exchange, .read.call.done = on_ledgers};
    exchange->work = &listing->work;
    ledgers_read(exchange->gateway, target.space->id, &listing->read);
}

/* A webhook that has yet to pass its handshake. It borrows from the other members. */
struct candidate {
    struct exchange_work work;
    struct exchange *exchange;
    struct webhook webhook;
    json_object *body;
    char *name, *endpoint;
    struct buffer scopes;
    uint8_t secret[WEBHOOK_SECRET_BYTES_MAX];
    struct uuid_text code;
    struct web_call handshake;
};

static void free_candidate(struct exchange_work *work)
{
    struct candidate *candidate = CONTAINER_OF(work, struct candidate, work);
    call_cancel(&candidate->handshake.call);
    json_object_put(candidate->body);
    free(candidate->name);
    free(candidate->endpoint);
    buffer_free(&candidate->scopes);
    free(candidate);
}

/* The part after the last dot will do. */
static enum status add_type(struct candidate *candidate, struct bytes name, struct error *error)
{
    for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
        if (bytes_equal_ignoring_case(name, bytes_of_text(EVENT_TYPE_NAMES[type])) ||
            bytes_equal_ignoring_case(name, bytes_of_text(strrchr(EVENT_TYPE_NAMES[type], '.') + 1))) {
            candidate->webhook.types |= 1U << type;
            return RB_OK;
        }
    }
    return error_set(error, RB_INVALID, "'%.*s' is not a type of event, such as %s", BYTES_FORMAT(name),
                     EVENT_TYPE_NAMES[0]);
}

static enum status add_scope(struct candidate *candidate, struct bytes scope, struct error *error)
{
    const char *middle = "/Subscriptions/", *text = scope.size > 0 ? (const char *)scope.data : "";
    const char *found = strcasestr(text, middle);
    size_t size = found != NULL ? (size_t)(found - text) : scope.size;
    if (entity_name_check(bytes_of(text, size), error) != RB_OK ||
        (found != NULL && subscription_name_check(bytes_after(scope, size + strlen(middle)), error) != RB_OK))
        return error->code;
    buffer_put_format(&candidate->scopes, "%s\n", text);
    candidate->webhook.scopes = (const char *)candidate->scopes.data;
    return RB_OK;
}

static enum status read_list(struct candidate *candidate, const char *key,
                             enum status (*add)(struct candidate *, struct bytes, struct error *), struct error *error)
{
    json_object *list;
    enum status status = json_optional(candidate->body, key, json_type_array, &list, error);
    for (size_t i = 0; status == RB_OK && i < json_member_length(candidate->body, key); i++)
        status = add(candidate, json_bytes(json_object_array_get_idx(list, i)), error);
    return status;
}

static enum status read_schema(struct candidate *candidate, struct error *error)
{
    const char *name = SCHEMA_NAMES[SCHEMA_EVENT_GRID];
    if (api_read_text(candidate->body, "schema", &name, error) != RB_OK)
        return error->code;
    for (enum event_schema schema = 0; schema < SCHEMA_COUNT; schema++) {
        candidate->webhook.schema = schema;
        if (strcasecmp(name, SCHEMA_NAMES[schema]) == 0)
            return RB_OK;
    }
    return error_set(error, RB_INVALID, "the schema is eventgrid or cloudevents, not '%s'", name);
}

static enum status read_secret(struct candidate *candidate, struct platform *platform, struct error *error)
{
    const char *text = NULL;
    size_t size = 32, prefix = strlen(SECRET_PREFIX);
    if (api_read_text(candidate->body, "secret", &text, error) != RB_OK)
        return error->code;
    if (text == NULL)
        platform->random(platform, candidate->secret, size);
    else if (strncmp(text, SECRET_PREFIX, prefix) != 0 ||
             sodium_base642bin(candidate->secret, sizeof candidate->secret, text + prefix, strlen(text + prefix),
                               " \r\n", &size, NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return error_set(error, RB_INVALID, "a secret is " SECRET_PREFIX " and then %d to %d bytes in base64",
                         WEBHOOK_SECRET_BYTES_MIN, WEBHOOK_SECRET_BYTES_MAX);
    candidate->webhook.secret = bytes_of(candidate->secret, size);
    return RB_OK;
}

static enum status read_candidate(struct candidate *candidate, struct platform *platform, struct error *error)
{
    struct webhook *webhook = &candidate->webhook;
    *webhook = (struct webhook){candidate->name, "", "", candidate->endpoint, .scopes = ""};
    if (api_read_text(candidate->body, "url", &webhook->url, error) != RB_OK ||
        api_read_text(candidate->body, "endpoint", &webhook->endpoint, error) != RB_OK ||
        api_read_authorities(candidate->body, &webhook->authorities, error) != RB_OK ||
        read_list(candidate, "types", add_type, error) != RB_OK ||
        read_list(candidate, "entities", add_scope, error) != RB_OK || read_schema(candidate, error) != RB_OK ||
        read_secret(candidate, platform, error) != RB_OK)
        return error->code;
    if (json_member(candidate->body, "types", json_type_array) == NULL)
        webhook->types = (1U << EVENT_TYPE_COUNT) - 1;
    return webhook_check(webhook, error);
}

static struct post_office office_of(const struct candidate *candidate, const struct name_space *space)
{
    struct exchange *exchange = candidate->exchange;
    struct shard *shard = exchange->service->shard;
    return (struct post_office){shard_web(shard), shard_number(shard), &candidate->webhook, space,
                                gateway_time_ms(exchange->gateway)};
}

/* A secret that was made here is shown this once. */
static void reply_created(struct exchange *exchange)
{
    const struct candidate *candidate = CONTAINER_OF(exchange->work, struct candidate, work);
    const struct webhook *webhook = &candidate->webhook;
    char secret[sizeof SECRET_PREFIX + sodium_base64_ENCODED_LEN(WEBHOOK_SECRET_BYTES_MAX, 1)] = SECRET_PREFIX;
    sodium_bin2base64(secret + strlen(SECRET_PREFIX), sizeof secret - strlen(SECRET_PREFIX), webhook->secret.data,
                      webhook->secret.size, sodium_base64_VARIANT_ORIGINAL);
    json_object *body = describe(webhook);
    if (json_member(candidate->body, "secret", json_type_string) == NULL)
        json_set_text(body, "secret", secret);
    exchange_reply(exchange, 201, body);
}

static void on_handshake(struct call *call, const struct error *failure)
{
    struct candidate *candidate = CONTAINER_OF(call, struct candidate, handshake.call);
    struct exchange *exchange = candidate->exchange;
    struct target target;
    struct error error;
    if (exchange_look(exchange, TARGET_NAMESPACE, &target, &error) != RB_OK) {
        exchange_fail(exchange, &error);
        return;
    }
    struct post_office office = office_of(candidate, target.space);
    if (post_check_handshake(&office, &candidate->code, &candidate->handshake, failure, &error) == RB_OK) {
        manage_create_webhook(exchange->gateway, target.space->id, &candidate->webhook,
                              exchange_then(exchange, reply_created));
        return;
    }
    if (error.code == RB_IO) {
        error.code = RB_INVALID;
        error_wrap(&error, "the webhook failed its validation");
    }
    exchange_fail(exchange, &error);
}

void api_create_webhook(struct exchange *exchange)
{
    static const char *const members[] = {"url", "schema", "types", "entities", "secret", "ca", "endpoint", NULL};
    struct target target;
    json_object *body = api_find(exchange, TARGET_NAMESPACE, &target) ? api_read_body(exchange, members) : NULL;
    if (body == NULL)
        return;
    struct bytes name = buffer_bytes(&exchange->parameters[1]), host = http_request_header(exchange->request, "Host");
    struct candidate *candidate = NEW(struct candidate);
    *candidate = (struct candidate){
        .work.free = free_candidate,
        .exchange = exchange,
        .body = body,
        .name = bytes_to_text(name),
        .endpoint = text_format("%s://%.*s", exchange->transport->encrypted ? "https" : "http", BYTES_FORMAT(host)),
        .handshake.call.done = on_handshake};
    exchange->work = &candidate->work;
    struct platform *platform = gateway_scheduler(exchange->gateway)->platform;
    struct error error;
    if (webhook_name_check(name, &error) != RB_OK || read_candidate(candidate, platform, &error) != RB_OK) {
        exchange_fail(exchange, &error);
        return;
    }
    audit_detail(&exchange->audit, "url", webhook_public_url(&candidate->webhook));
    uint8_t code[16];
    platform->random(platform, code, sizeof code);
    candidate->code = uuid_to_text(code);
    struct post_office office = office_of(candidate, target.space);
    post_handshake(&office, &candidate->code, &candidate->handshake);
}

void api_delete_webhook(struct exchange *exchange)
{
    struct target target;
    if (api_find(exchange, TARGET_NAMESPACE, &target))
        manage_delete_webhook(exchange->gateway, target.space->id, buffer_bytes(&exchange->parameters[1]),
                              exchange_then(exchange, api_reply_deleted));
}
