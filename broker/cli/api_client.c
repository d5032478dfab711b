#include "broker/cli/api_client.h"

#include <curl/curl.h>
#include <uv.h>

enum {
    /* A paused node accepts connections and says nothing. So each gets a short look first, and a long one only if
     * no member has answered. One that has lost its majority needs the long one. */
    GLANCE_MS = 700,
    LOOK_MS = 5000,
    ANSWER_TIMEOUT_MS = 120000,
    ERRANDS_TIMEOUT_MS = 45000, /* within the lease on a backup's views */
    PATIENCE_MS = 60000,
    RETRY_MS = 200,
    REPLY_BYTES_MAX = 256 * 1024 * 1024,
};

struct api_client {
    const struct context *context;
    CURL *curl;
    struct curl_slist *headers;
    struct buffer reply;
    bool has_desk; /* a node that ran the last errands of a backup */
    size_t desk;
    bool is_change, was_sent; /* of the request at hand */
    char complaint[CURL_ERROR_SIZE];
};

static size_t collect(char *data, size_t one, size_t size, void *argument)
{
    struct buffer *reply = argument;
    if (one != 1 || size > REPLY_BYTES_MAX - reply->size)
        return 0;
    buffer_put(reply, bytes_of(data, size));
    return size;
}

/* libcurl sends a request again if a connection that it has used before ends without an answer, although the node may
 * have carried it out. */
static int forbid_repeat(void *argument, char *address, char *own_address, int port, int own_port)
{
    (void)address, (void)own_address, (void)port, (void)own_port;
    struct api_client *client = argument;
    bool repeats = client->is_change && client->was_sent;
    client->was_sent = true;
    return repeats ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

struct api_client *api_client_new(const struct context *context)
{
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    struct api_client *client = NEW(struct api_client);
    client->context = context;
    CURL *curl = client->curl = curl_easy_init();
    CHECK(curl != NULL);
    char *authorization = text_format("Authorization: Bearer %s", context->token);
    client->headers = curl_slist_append(curl_slist_append(NULL, authorization), "Content-Type: application/json");
    free(authorization);

    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, client->complaint);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &client->reply);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, forbid_repeat);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, client);
    if (context->ca_file != NULL) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, context->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    return client;
}

void api_client_free(struct api_client *client)
{
    curl_easy_cleanup(client->curl);
    curl_slist_free_all(client->headers);
    buffer_free(&client->reply);
    free(client);
    curl_global_cleanup();
}

const struct context *api_client_context(const struct api_client *client)
{
    return client->context;
}

/* Returns the HTTP status, or 0 with the reason in `complaint`. */
static long transfer(struct api_client *client, const char *base, const char *method, const char *path,
                     struct bytes body, long timeout_ms)
{
    CURL *curl = client->curl;
    char *url = text_format("%s%s", base, base[strlen(base) - 1] == '/' ? path + 1 : path);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    free(url);
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    if (body.size > 0) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);

    client->reply.size = 0;
    client->is_change = strcmp(method, "GET") != 0;
    client->was_sent = false;
    long status = 0;
    CURLcode result = curl_easy_perform(curl);
    if (result == CURLE_OK)
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    else if (result == CURLE_ABORTED_BY_CALLBACK)
        snprintf(client->complaint, sizeof client->complaint, "the connection was lost");
    else if (client->complaint[0] == '\0')
        snprintf(client->complaint, sizeof client->complaint, "%s", curl_easy_strerror(result));
    return status;
}

static long ask_health(struct api_client *client, size_t endpoint, long timeout_ms)
{
    return transfer(client, context_endpoint(client->context, endpoint), "GET", "/$health", (struct bytes){0},
                    timeout_ms);
}

bool api_client_node_is_ready(struct api_client *client, size_t endpoint)
{
    return ask_health(client, endpoint, GLANCE_MS) == 200;
}

/* A node that has not joined has no catalog: it knows neither the cluster's state nor most operators. */
enum fitness { SILENT, NOT_JOINED, NOT_READY, READY };

static enum fitness ask_fitness(struct api_client *client, size_t endpoint, long timeout_ms)
{
    long status = ask_health(client, endpoint, timeout_ms);
    if (status == 0 || status == 200)
        return status == 0 ? SILENT : READY;
    json_object *body = NULL;
    bool joined = json_parse_object(buffer_bytes(&client->reply), &body, &(struct error){0}) == RB_OK &&
                  json_member_flag(body, "joined");
    json_object_put(body);
    return joined ? NOT_READY : NOT_JOINED;
}

/* The first of the fittest. The error is for when all are silent. */
static enum fitness choose_endpoint(struct api_client *client, long timeout_ms, size_t *chosen, struct error *error)
{
    enum fitness best = SILENT;
    struct buffer reasons = {0};
    for (size_t i = 0; i < client->context->endpoint_count && best != READY; i++) {
        enum fitness fitness = ask_fitness(client, i, timeout_ms);
        if (fitness == SILENT) {
            buffer_put_format(&reasons, "; %s: %s", context_endpoint(client->context, i), client->complaint);
        } else if (fitness > best) {
            best = fitness;
            *chosen = i;
        }
    }
    if (best == SILENT)
        error_set(error, RB_IO, "no node of the cluster answers%.*s", BYTES_FORMAT(buffer_bytes(&reasons)));
    buffer_free(&reasons);
    return best;
}

static enum status find_endpoint(struct api_client *client, size_t *chosen, struct error *error)
{
    if (choose_endpoint(client, GLANCE_MS, chosen, error) >= NOT_READY)
        return RB_OK;
    return choose_endpoint(client, LOOK_MS, chosen, error) != SILENT ? RB_OK : RB_IO;
}

static void put_query(CURL *curl, json_object *arguments, struct buffer *path)
{
    char separator = '?';
    json_object_object_foreach (arguments, name, value) {
        char *text = curl_easy_escape(curl, json_object_get_string(value), 0);
        CHECK(text != NULL);
        buffer_put_format(path, "%c%s=%s", separator, name, text);
        curl_free(text);
        separator = '&';
    }
}

static char *encode_path(CURL *curl, const struct api_request *request)
{
    struct buffer path = {0};
    buffer_put_format(&path, "/$api");
    for (size_t i = 0; i < ARRAY_LENGTH(request->path) && request->path[i] != NULL; i++) {
        char *segment = curl_easy_escape(curl, request->path[i], 0);
        CHECK(segment != NULL);
        buffer_put_format(&path, "/%s", segment);
        curl_free(segment);
    }
    if (request->body != NULL && strcmp(request->method, "GET") == 0)
        put_query(curl, request->body, &path);
    return (char *)path.data;
}

static enum status read_body(struct api_client *client, long status, json_object **body, struct error *error)
{
    if (json_parse_object(buffer_bytes(&client->reply), body, error) != RB_OK)
        return error_set(error, RB_PROTOCOL, "the answer, with HTTP status %ld, is not from raftbus's API", status);
    return RB_OK;
}

static enum status read_refusal(struct api_client *client, long status, struct error *error)
{
    json_object *body = NULL;
    if (read_body(client, status, &body, error) != RB_OK)
        return error->code;
    enum status code = RB_CONFLICT;
    while (code != RB_OK && strcmp(status_name(code), json_member_text(body, "error")) != 0)
        code--;
    const char *message = json_member_text(body, "message");
    if (message[0] != '\0')
        error_set(error, code != RB_OK ? code : RB_PROTOCOL, "%s", message);
    else
        error_set(error, RB_PROTOCOL, "the request failed with HTTP status %ld", status);
    json_object_put(body);
    return error->code;
}

static enum status read_reply(struct api_client *client, long status, json_object **reply, struct error *error)
{
    return status / 100 == 2 ? read_body(client, status, reply, error) : read_refusal(client, status, error);
}

static long send_request(struct api_client *client, const char *base, const struct api_request *request)
{
    char *path = encode_path(client->curl, request);
    struct bytes body =
        bytes_of_text(request->body != NULL && strcmp(request->method, "GET") != 0 ? json_line(request->body) : "");
    long status = transfer(client, base, request->method, path, body, ANSWER_TIMEOUT_MS);
    free(path);
    return status;
}

enum status api_client_call_node(struct api_client *client, size_t endpoint, const struct api_request *request,
                                 json_object **reply, struct error *error)
{
    long status = send_request(client, context_endpoint(client->context, endpoint), request);
    if (status == 0)
        return error_set(error, RB_IO, "%s did not answer: %s", context_endpoint(client->context, endpoint),
                         client->complaint);
    return read_reply(client, status, reply, error);
}

enum status api_client_download(struct api_client *client, const struct api_request *request, struct bytes *reply,
                                struct error *error)
{
    bool changes = strcmp(request->method, "GET") != 0;
    for (size_t attempt = 1;; attempt++) {
        size_t endpoint = 0;
        if (find_endpoint(client, &endpoint, error) != RB_OK)
            return error->code;
        long status = send_request(client, context_endpoint(client->context, endpoint), request);
        *reply = buffer_bytes(&client->reply);
        if (status != 0)
            return status / 100 == 2 ? RB_OK : read_refusal(client, status, error);
        if (changes || attempt == client->context->endpoint_count)
            return error_set(error, changes ? RB_TIMEOUT : RB_IO, "%s did not answer%s: %s",
                             context_endpoint(client->context, endpoint),
                             changes ? ", so the change may or may not have been made" : "", client->complaint);
    }
}

enum status api_client_call(struct api_client *client, const struct api_request *request, json_object **reply,
                            struct error *error)
{
    struct bytes text;
    return api_client_download(client, request, &text, error) == RB_OK ? read_body(client, 200, reply, error)
                                                                       : error->code;
}

enum status api_client_upload(struct api_client *client, const struct api_request *request, struct bytes body,
                              json_object **reply, struct error *error)
{
    size_t endpoint = 0;
    if (find_endpoint(client, &endpoint, error) != RB_OK)
        return error->code;
    const char *base = context_endpoint(client->context, endpoint);
    char *path = encode_path(client->curl, request);
    long status = transfer(client, base, request->method, path, body, ANSWER_TIMEOUT_MS);
    free(path);
    if (status == 0)
        return error_set(error, RB_TIMEOUT, "%s did not answer, so it may or may not have arrived: %s", base,
                         client->complaint);
    return read_reply(client, status, reply, error);
}

static enum status insist(struct api_client *client, const struct api_request *request, struct bytes body,
                          json_object **reply, struct error *error)
{
    for (uint64_t start_ns = uv_hrtime();; uv_sleep(RETRY_MS)) {
        enum status status = body.size > 0 ? api_client_upload(client, request, body, reply, error)
                                           : api_client_call(client, request, reply, error);
        if ((status != RB_BUSY && status != RB_TIMEOUT) || (uv_hrtime() - start_ns) / 1000000 >= PATIENCE_MS)
            return status;
    }
}

enum status api_client_insist(struct api_client *client, const struct api_request *request, json_object **reply,
                              struct error *error)
{
    return insist(client, request, (struct bytes){0}, reply, error);
}

enum status api_client_deliver(struct api_client *client, const struct api_request *request, struct bytes body,
                               json_object **reply, struct error *error)
{
    return insist(client, request, body, reply, error);
}

enum status api_client_call_faults(struct api_client *client, const struct api_request *request, json_object **reply,
                                   struct error *error)
{
    if (client->context->fault_port == 0)
        return api_client_call(client, request, reply, error);
    char base[32];
    snprintf(base, sizeof base, "http://127.0.0.1:%u", client->context->fault_port);
    long status = send_request(client, base, request);
    if (status == 0)
        return error_set(error, RB_IO, "`raftbus dev` does not answer at %s: %s", base, client->complaint);
    return read_reply(client, status, reply, error);
}

enum status api_client_run_errands(struct api_client *client, struct bytes request, struct buffer *reply,
                                   struct error *error)
{
    if (!client->has_desk && find_endpoint(client, &client->desk, error) != RB_OK)
        return error->code;
    long status = transfer(client, context_endpoint(client->context, client->desk), "POST", "/$api/backup", request,
                           ERRANDS_TIMEOUT_MS);
    client->has_desk = status == 200;
    if (status == 0)
        return error_set(error, RB_TIMEOUT, "%s did not answer: %s", context_endpoint(client->context, client->desk),
                         client->complaint);
    if (status != 200)
        return read_refusal(client, status, error);
    reply->size = 0;
    buffer_put(reply, buffer_bytes(&client->reply));
    return RB_OK;
}

static CURLcode shake_hands(const char *endpoint, const char *host, const char *ca_file, char *complaint)
{
    const char *authority = endpoint + strlen("https://");
    char *route = text_format("::%.*s", (int)strcspn(authority, "/"), authority);
    char *url = text_format(strchr(host, ':') != NULL ? "https://[%s]/" : "https://%s/", host);
    struct curl_slist *routes = curl_slist_append(NULL, route);
    CURL *curl = curl_easy_init();
    CHECK(curl != NULL);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, routes);
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)LOOK_MS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, complaint);
    if (ca_file != NULL) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    CURLcode result = curl_easy_perform(curl);
    curl_easy_cleanup(curl);
    curl_slist_free_all(routes);
    free(url);
    free(route);
    return result;
}

enum status api_client_check_name(struct api_client *client, const char *host, const char *ca_file, struct error *error)
{
    for (size_t i = 0; i < client->context->endpoint_count; i++) {
        const char *endpoint = context_endpoint(client->context, i);
        CURLcode result = shake_hands(endpoint, host, ca_file, client->complaint);
        if (result != CURLE_OK && result != CURLE_COULDNT_CONNECT && result != CURLE_OPERATION_TIMEDOUT)
            return error_set(error, RB_INVALID, "%s: %s", endpoint, client->complaint);
    }
    return RB_OK;
}
