#include "broker/events/posts.h"

#include <ctype.h>

#include <sodium.h>

#include "proto/atom/schema.h"
#include "proto/json.h"

enum { HANDSHAKE_TIMEOUT_MS = 15 * 1000, POST_TIMEOUT_MS = 30 * 1000 };

const char *const EVENT_TYPE_NAMES[EVENT_TYPE_COUNT] = {
    [EVENT_ACTIVE_UNHEARD] = "Microsoft.ServiceBus.ActiveMessagesAvailableWithNoListeners",
    [EVENT_DEAD_LETTERS_UNHEARD] = "Microsoft.ServiceBus.DeadletterMessagesAvailableWithNoListeners",
    [EVENT_ACTIVE_PERIODIC] = "Microsoft.ServiceBus.ActiveMessagesAvailablePeriodicNotifications",
    [EVENT_DEAD_LETTERS_PERIODIC] = "Microsoft.ServiceBus.DeadletterMessagesAvailablePeriodicNotifications",
    [EVENT_LISTENER_CAME] = "Raftbus.RelayListenerConnected",
    [EVENT_LISTENER_WENT] = "Raftbus.RelayListenerDisconnected",
    [EVENT_PROMOTED] = "Raftbus.NamespacePromoted",
};

/* The namespace's own host name takes the place of the endpoint's. `*rest` is the port, or nothing. */
static struct bytes host_of(const struct post_office *office, struct bytes *rest)
{
    const char *authority = strchr(office->webhook->endpoint, '/') + 2, *own = office->space->perimeter.host_name;
    size_t size = authority[0] == '[' ? MIN(strcspn(authority, "]") + 1, strlen(authority)) : strcspn(authority, ":/");
    *rest = bytes_of(authority + size, strcspn(authority + size, "/"));
    return own != NULL ? bytes_of_text(own) : bytes_of(authority, size);
}

static void put_escaped(struct buffer *url, const char *name)
{
    for (const uint8_t *each = (const uint8_t *)name; *each != '\0'; each++)
        buffer_put_format(url, isalnum(*each) || strchr("-._~/", *each) != NULL ? "%c" : "%%%02X", *each);
}

static void set_request_uri(json_object *data, const struct post_office *office, const struct bus_event *event)
{
    const char *endpoint = office->webhook->endpoint;
    struct bytes port, host = host_of(office, &port);
    struct buffer url = {0};
    buffer_put_format(&url, "%.*s://%.*s%.*s/", (int)strcspn(endpoint, ":"), endpoint, BYTES_FORMAT(host),
                      BYTES_FORMAT(port));
    put_escaped(&url, event->entity);
    put_escaped(&url, event->subscription[0] != '\0' ? "/subscriptions/" : "");
    put_escaped(&url, event->subscription);
    buffer_put_format(&url, "%s/messages/head", event_is_of_dead_letters(event->type) ? "/$DeadLetterQueue" : "");
    json_set_text(data, "requestUri", (const char *)url.data);
    buffer_free(&url);
}

/* Fills in the data, and returns the subject for the caller to free. */
static char *describe(const struct post_office *office, const struct bus_event *event, json_object *data)
{
    json_set_text(data, "namespaceName", office->space->name);
    if (event->type == EVENT_PROMOTED) {
        json_set_flag(data, "forced", event->figure != 0);
        return text_copy("geo");
    }
    if (event->type >= MESSAGE_EVENT_COUNT) {
        json_set_text(data, "relayName", event->entity);
        json_set_number(data, "listenerCount", event->figure);
        return text_format("relays/%s", event->entity);
    }
    bool is_queue = event->subscription[0] == '\0';
    set_request_uri(data, office, event);
    json_set_text(data, "entityType", is_queue ? "queue" : "subscriber");
    json_set(data, "queueName", is_queue ? json_object_new_string(event->entity) : NULL);
    json_set(data, "topicName", is_queue ? NULL : json_object_new_string(event->entity));
    json_set(data, "subscriptionName", is_queue ? NULL : json_object_new_string(event->subscription));
    return is_queue ? text_format("queues/%s", event->entity)
                    : text_format("topics/%s/subscriptions/%s", event->entity, event->subscription);
}

struct notice {
    const char *id, *type, *subject;
    uint64_t time_ms;
    json_object *data; /* which the body takes over */
};

static json_object *make_body(const struct post_office *office, const struct notice *notice)
{
    bool is_grid = office->webhook->schema == SCHEMA_EVENT_GRID;
    json_object *body = is_grid ? json_object_new_array() : json_object_new_object();
    json_object *event = is_grid ? json_append_object(body) : body;
    char *source = text_format("/namespaces/%s", office->space->name);
    json_set_text(event, "id", notice->id);
    json_set_text(event, is_grid ? "topic" : "source", source);
    json_set_text(event, "subject", notice->subject);
    json_set_text(event, is_grid ? "eventType" : "type", notice->type);
    json_set_text(event, is_grid ? "eventTime" : "time", schema_format_time((int64_t)notice->time_ms).text);
    json_set(event, "data", notice->data);
    json_set_text(event, is_grid ? "dataVersion" : "datacontenttype", is_grid ? "1" : JSON_CONTENT_TYPE);
    json_set_text(event, is_grid ? "metadataVersion" : "specversion", is_grid ? "1" : "1.0");
    free(source);
    return body;
}

static void put_signature(struct buffer *headers, const struct post_office *office, const char *id, const char *body)
{
    struct bytes secret = office->webhook->secret;
    char *content = text_format("%s.%" PRIu64 ".%s", id, office->now_ms / 1000, body);
    uint8_t digest[crypto_auth_hmacsha256_BYTES];
    char signature[sodium_base64_ENCODED_LEN(sizeof digest, sodium_base64_VARIANT_ORIGINAL)];
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, secret.data, secret.size);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)content, strlen(content));
    crypto_auth_hmacsha256_final(&state, digest);
    sodium_bin2base64(signature, sizeof signature, digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL);
    buffer_put_format(headers, "webhook-id: %s\nwebhook-timestamp: %" PRIu64 "\nwebhook-signature: v1,%s\n", id,
                      office->now_ms / 1000, signature);
    free(content);
}

/* Takes over the headers. Without a notice it is an OPTIONS request. */
static void dispatch(const struct post_office *office, const struct notice *notice, struct buffer *headers,
                     uint64_t timeout_ms, struct web_call *call)
{
    const struct webhook *webhook = office->webhook;
    json_object *body = notice != NULL ? make_body(office, notice) : NULL;
    const char *text = body != NULL ? json_object_to_json_string_ext(body, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (notice != NULL) {
        buffer_put_format(headers, "Content-Type: %s; charset=utf-8\n",
                          webhook->schema == SCHEMA_EVENT_GRID ? JSON_CONTENT_TYPE : "application/cloudevents+json");
        put_signature(headers, office, notice->id, text);
    }
    struct bytes origin = host_of(office, &(struct bytes){0});
    if (webhook->schema == SCHEMA_CLOUD_EVENTS)
        buffer_put_format(headers, "WebHook-Request-Origin: %.*s\n", BYTES_FORMAT(origin));
    buffer_put_format(headers, "aeg-subscription-name: %s\n", webhook->name);
    struct web_post post = {webhook->url, webhook->authorities, (const char *)headers->data, text, timeout_ms};
    office->web->post(office->web, office->shard, &post, call);
    json_object_put(body);
    buffer_free(headers);
}

void post_event(const struct post_office *office, const struct waiting_event *waiting, uint64_t earlier_attempts,
                struct web_call *call)
{
    struct uuid_text id = uuid_to_text(waiting->id);
    json_object *data = json_object_new_object();
    char *subject = describe(office, &waiting->event, data);
    struct buffer headers = {0};
    buffer_put_format(&headers, "aeg-event-type: Notification\naeg-delivery-count: %" PRIu64 "\n", earlier_attempts);
    dispatch(office, &(struct notice){id.text, EVENT_TYPE_NAMES[waiting->event.type], subject, waiting->time_ms, data},
             &headers, POST_TIMEOUT_MS, call);
    free(subject);
}

enum status post_check_answer(const struct web_call *call, const struct error *failure, struct error *error)
{
    if (failure != NULL)
        return error_set(error, failure->code, "%s", failure->text);
    if (call->status / 100 == 2)
        return RB_OK;
    return error_set(error, RB_IO, "it answered with the HTTP status %u%s", call->status,
                     call->status / 100 == 3 ? ", and redirects are not followed" : "");
}

void post_handshake(const struct post_office *office, const struct uuid_text *code, struct web_call *call)
{
    struct buffer headers = {0};
    if (office->webhook->schema == SCHEMA_CLOUD_EVENTS) {
        dispatch(office, NULL, &headers, HANDSHAKE_TIMEOUT_MS, call);
        return;
    }
    json_object *data = json_object_new_object();
    json_set_text(data, "validationCode", code->text);
    buffer_put_format(&headers, "aeg-event-type: SubscriptionValidation\n");
    dispatch(office,
             &(struct notice){code->text, "Microsoft.EventGrid.SubscriptionValidationEvent", "", office->now_ms, data},
             &headers, HANDSHAKE_TIMEOUT_MS, call);
}

/* .NET writes the member with a capital. */
static bool echoes(struct bytes body, const struct uuid_text *code)
{
    json_object *answer;
    if (json_parse_object(body, &answer, &(struct error){0}) != RB_OK)
        return false;
    bool is_echo = bytes_equal_ignoring_case(json_bytes(json_member_in_any_case(answer, "validationResponse")),
                                             bytes_of_text(code->text));
    json_object_put(answer);
    return is_echo;
}

/* Nothing of the answer is quoted, so that the handshake cannot be used to read from a server. */
enum status post_check_handshake(const struct post_office *office, const struct uuid_text *code,
                                 const struct web_call *call, const struct error *failure, struct error *error)
{
    struct bytes origin = host_of(office, &(struct bytes){0});
    if (post_check_answer(call, failure, error) != RB_OK)
        return error->code;
    if (office->webhook->schema == SCHEMA_EVENT_GRID)
        return echoes(call->body, code)
                   ? RB_OK
                   : error_set(error, RB_IO, "its answer lacks the validationCode, as \"validationResponse\"");
    if (bytes_equal_text(call->allowed_origin, "*") || bytes_equal_ignoring_case(call->allowed_origin, origin))
        return RB_OK;
    return error_set(error, RB_IO, "its answer to OPTIONS lacks \"WebHook-Allowed-Origin: %.*s\"",
                     BYTES_FORMAT(origin));
}
