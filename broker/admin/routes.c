#include "broker/admin/routes.h"

#include "broker/admin/api.h"

/* Everything below this needs an operator's token, so no route can be left open by mistake. */
#define API "/$api/"

struct route {
    const char *method;
    /* '*' stands for one segment, and a final '#' for all the rest, since an entity's name may hold slashes. */
    const char *pattern;
    exchange_step *handle;
};

static const struct route ROUTES[] = {
    {"GET", "/$health", api_health},
    {"GET", API "cluster", api_show_cluster},
    {"POST", API "cluster/found", api_found_cluster},
    {"GET", API "namespaces", api_list_namespaces},
    {"GET", API "namespaces/*", api_show_namespace},
    {"PUT", API "namespaces/*", api_create_namespace},
    {"GET", API "namespaces/*/queues", api_list_queues},
    {"GET", API "namespaces/*/queues/#", api_show_queue},
    {"PUT", API "namespaces/*/queues/#", api_create_queue},
    {"DELETE", API "namespaces/*/queues/#", api_delete_queue},
};

struct wildcards {
    struct bytes texts[EXCHANGE_PARAMETERS_MAX];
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

static void follow(struct exchange *exchange, const struct route *route, const struct wildcards *wildcards)
{
    for (size_t i = 0; i < wildcards->count; i++) {
        if (!http_percent_decode(wildcards->texts[i], &exchange->parameters[i])) {
            exchange_fail(exchange, &(struct error){RB_INVALID, "the path has a '%' without two hexadecimal digits"});
            return;
        }
    }
    exchange->step = route->handle;
    route->handle(exchange);
}

void routes_dispatch(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    if (match(API "#", request->path, &(struct wildcards){0}) &&
        operators_authenticate(exchange->service->operators, http_request_header(request, "Authorization")) == NULL) {
        exchange_refuse(exchange, 401, "WWW-Authenticate: Bearer\r\n",
                        &(struct error){RB_UNAUTHORIZED, "the request lacks the bearer token of an operator"});
        return;
    }

    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    struct buffer allowed = {0};
    for (const struct route *route = ROUTES; route < ROUTES + ARRAY_LENGTH(ROUTES); route++) {
        struct wildcards wildcards = {0};
        if (!match(route->pattern, request->path, &wildcards))
            continue;
        if (strcmp(route->method, method) == 0) {
            buffer_free(&allowed);
            follow(exchange, route, &wildcards);
            return;
        }
        buffer_put_format(&allowed, "%s%s", allowed.size > 0 ? ", " : "Allow: ", route->method);
    }
    if (allowed.size == 0) {
        exchange_fail(exchange, &(struct error){RB_NOT_FOUND, "nothing is served at this path"});
        return;
    }
    buffer_put_format(&allowed, "\r\n");
    exchange_refuse(exchange, 405, (const char *)allowed.data,
                    &(struct error){RB_NOT_ALLOWED, "this path does not take this method"});
    buffer_free(&allowed);
}
