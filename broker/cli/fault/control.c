#include "broker/cli/fault/control.h"

#include <stdio.h>

#include <sodium/utils.h>

#include "base/quantity.h"
#include "broker/admin/failure.h"
#include "broker/cli/fault/errand.h"
#include "proto/http/authority.h"
#include "proto/http/request.h"

#define FAULTS_PATH "/$api/faults"
/* It is served by the nodes, and so from other origins. */
#define FOR_THE_CONSOLE                                                                                                \
    "Access-Control-Allow-Origin: *\r\nAccess-Control-Allow-Headers: Authorization\r\nAccess-Control-Allow-Methods: "  \
    "DELETE\r\nAccess-Control-Max-Age: 600\r\n"
#define DRILLS_PATH "/$api/drills"

enum { BODY_BYTES_MAX = 16 * 1024, ARRIVAL_MS = 10000 };

/* A connection, which carries one request. It lives until it has closed and its errand has returned. */
struct visit {
    struct fault_control *control;
    struct transport_handler handler;
    struct transport *transport; /* NULL once it has closed */
    struct http_parser parser;
    struct timer deadline;
    unsigned status;
    json_object *answer;

    /* While it is away, the rest belongs to the errand's thread. */
    uv_work_t errand;
    bool away;
    void (*returned)(struct visit *visit);
    uint64_t awaited_nodes; /* without any, the errand prepares the order */
    bool is_for_drills;
    json_object *drill; /* the terms of one to hold; NULL to list them */
    struct fault_order order;
    uint32_t hits;
    struct error failure;
};

struct fault_url fault_control_url(const struct site *site)
{
    struct fault_url url;
    snprintf(url.text, sizeof url.text, "http://127.0.0.1:%u" FAULTS_PATH, site_fault_port(site));
    return url;
}

static void free_if_unused(struct visit *visit)
{
    if (visit->transport != NULL || visit->away)
        return;
    http_parser_free(&visit->parser);
    json_object_put(visit->answer);
    json_object_put(visit->drill);
    free(visit);
}

static bool is_from_local_page(const struct visit *visit)
{
    return http_authority_is_local(http_authority_of(http_request_header(&visit->parser.request, "Origin")));
}

static void respond(struct visit *visit, struct http_response response)
{
    if (visit->transport == NULL)
        return;
    char *headers = text_format("%s%s", response.headers != NULL ? response.headers : "",
                                is_from_local_page(visit) ? FOR_THE_CONSOLE : "");
    response.headers = headers;
    response.close = true;
    http_response_write(&visit->transport->output, &response);
    free(headers);
    visit->transport->flush(visit->transport);
    visit->transport->close(visit->transport);
}

static void refuse(struct visit *visit, unsigned status, const char *headers, const struct error *failure)
{
    struct buffer body = {0};
    struct http_response response = failure_response(DIALECT_JSON, status, failure, &body);
    response.headers = headers;
    respond(visit, response);
    buffer_free(&body);
}

static void fail(struct visit *visit, const struct error *failure)
{
    refuse(visit, failure_http_status(failure->code), NULL, failure);
}

static void send_answer(struct visit *visit)
{
    respond(visit, (struct http_response){.status = visit->status,
                                          .content_type = JSON_CONTENT_TYPE,
                                          .body = bytes_of_text(json_text(visit->answer))});
}

static void run_errand(uv_work_t *errand)
{
    struct visit *visit = CONTAINER_OF(errand, struct visit, errand);
    struct api_client *client = api_client_new(&visit->control->context);
    if (visit->is_for_drills)
        visit->failure.code = errand_drill(site_path(visit->control->saboteur.site, 0, "context.json").text,
                                           visit->drill, &visit->answer, &visit->failure);
    else if (visit->awaited_nodes != 0)
        errand_await_nodes(client, visit->awaited_nodes, &visit->control->closing);
    else
        visit->failure.code = errand_prepare_fault(client, &visit->order, &visit->hits, &visit->failure);
    api_client_free(client);
}

static void on_errand_returned(uv_work_t *errand, int result)
{
    (void)result;
    struct visit *visit = CONTAINER_OF(errand, struct visit, errand);
    visit->away = false;
    visit->control->errand_count--;
    if (!visit->control->closing)
        visit->returned(visit);
    free_if_unused(visit);
}

static void start_errand(struct visit *visit, void (*returned)(struct visit *visit))
{
    visit->away = true;
    visit->returned = returned;
    visit->control->errand_count++;
    uv_queue_work(&visit->control->streams.loop->uv, &visit->errand, run_errand, on_errand_returned);
}

/* A test goes on as soon as it has its answer, so a node that has been let back is awaited, unless that is hopeless. */
static void answer(struct visit *visit, unsigned status, json_object *body)
{
    struct saboteur *saboteur = &visit->control->saboteur;
    uint64_t sound = saboteur_sound_nodes(saboteur);
    visit->status = status;
    visit->answer = body;
    visit->awaited_nodes = sound;
    if ((saboteur->recovering & sound) != 0 && 2 * (uint32_t)__builtin_popcountll(sound) > saboteur->site->node_count)
        start_errand(visit, send_answer);
    else
        send_answer(visit);
}

static void inflict(struct visit *visit)
{
    struct saboteur *saboteur = &visit->control->saboteur;
    saboteur->recovering = 0;
    if (visit->failure.code != RB_OK ||
        saboteur_inflict(saboteur, &visit->order, visit->hits, &visit->failure) != RB_OK) {
        fail(visit, &visit->failure);
        return;
    }
    answer(visit, 201, saboteur_describe(saboteur, saboteur->last_id));
}

static void take_order(struct visit *visit)
{
    struct fault_order *order = &visit->order;
    json_object *body = NULL;
    struct error error;
    if (json_parse_object(visit->parser.request.body, &body, &error) != RB_OK ||
        fault_order_read(body, visit->control->saboteur.site->node_count, order, &error) != RB_OK)
        fail(visit, &error);
    else if (fault_is_of_node(order->terms.kind) || strcmp(order->entity, EVERY_ENTITY) == 0)
        inflict(visit);
    else
        start_errand(visit, inflict);
    json_object_put(body);
}

/* One fault, or all for 0. Clearing them answers with them as they were. */
static void serve_faults(struct visit *visit, uint32_t id, bool clear)
{
    struct saboteur *saboteur = &visit->control->saboteur;
    json_object *body = id != 0 ? saboteur_describe(saboteur, id) : json_object_new_object();
    if (body == NULL) {
        error_set(&visit->failure, RB_NOT_FOUND, "there is no fault %" PRIu32, id);
        fail(visit, &visit->failure);
        return;
    }
    if (id == 0)
        json_set(body, "faults", saboteur_list(saboteur));
    saboteur->recovering = 0;
    if (clear)
        saboteur_clear(saboteur, id);
    answer(visit, 200, body);
}

static void answer_for_drills(struct visit *visit)
{
    visit->control->is_drilling &= visit->drill == NULL;
    visit->status = 200;
    if (visit->failure.code != RB_OK)
        fail(visit, &visit->failure);
    else
        send_answer(visit);
}

static void serve_drills(struct visit *visit, bool holds_one)
{
    struct error error = {RB_BUSY, "a drill is under way"};
    visit->is_for_drills = true;
    if (holds_one &&
        (visit->control->is_drilling || json_parse_object(visit->parser.request.body, &visit->drill, &error) != RB_OK ||
         json_check_keys(visit->drill, (const char *[]){"scenario", "namespace", NULL}, &error) != RB_OK)) {
        fail(visit, &error);
        return;
    }
    visit->control->is_drilling |= holds_one;
    start_errand(visit, answer_for_drills);
}

static bool is_authorized(const struct visit *visit)
{
    struct bytes header = http_request_header(&visit->parser.request, "Authorization");
    struct bytes scheme = bytes_of_text("Bearer "), token = bytes_of_text(visit->control->context.token);
    return header.size == scheme.size + token.size &&
           bytes_equal_ignoring_case(bytes_of(header.data, scheme.size), scheme) &&
           sodium_memcmp(header.data + scheme.size, token.data, token.size) == 0;
}

/* 0 stands for all the faults. */
static enum status read_id(struct bytes path, uint64_t *id, struct error *error)
{
    bool is_ours = bytes_start_with(path, bytes_of_text(FAULTS_PATH));
    char *rest = is_ours ? bytes_to_text(bytes_after(path, strlen(FAULTS_PATH))) : NULL;
    enum status status = RB_OK;
    if (rest == NULL || (rest[0] != '\0' && rest[0] != '/'))
        status = error_set(error, RB_NOT_FOUND, "this port serves only " FAULTS_PATH " and " DRILLS_PATH);
    else if (rest[0] == '/' && number_parse(rest + 1, 1, UINT32_MAX, id, error) != RB_OK)
        status = error_wrap(error, "the fault's id");
    free(rest);
    return status;
}

static void refuse_method(struct visit *visit, const char *allowed)
{
    refuse(visit, 405, allowed, &(struct error){RB_NOT_ALLOWED, "this path does not take this method"});
}

static void route(struct visit *visit, const char *method, struct bytes path)
{
    bool gets = strcmp(method, "GET") == 0, posts = strcmp(method, "POST") == 0;
    bool deletes = strcmp(method, "DELETE") == 0, is_for_drills = bytes_equal_text(path, DRILLS_PATH);
    uint64_t id = 0;
    if (is_for_drills && (gets || posts))
        serve_drills(visit, posts);
    else if (is_for_drills)
        refuse_method(visit, "Allow: GET, POST\r\n");
    else if (read_id(path, &id, &visit->failure) != RB_OK)
        fail(visit, &visit->failure);
    else if (gets || deletes)
        serve_faults(visit, (uint32_t)id, deletes);
    else if (posts && id == 0)
        take_order(visit);
    else
        refuse_method(visit, id == 0 ? "Allow: GET, POST, DELETE\r\n" : "Allow: GET, DELETE\r\n");
}

static void serve(struct visit *visit)
{
    const struct http_request *request = &visit->parser.request;
    struct buffer path = {0};
    if (strcmp(request->method, "OPTIONS") == 0 && is_from_local_page(visit))
        respond(visit, (struct http_response){.status = 200});
    else if (!is_authorized(visit))
        refuse(visit, 401, "WWW-Authenticate: Bearer\r\n",
               &(struct error){RB_UNAUTHORIZED, "the request lacks the bearer token in this cluster's context.json"});
    else if (!http_percent_decode(request->path, &path))
        fail(visit, &(struct error){RB_INVALID, "the path is badly escaped"});
    else
        route(visit, request->method, buffer_bytes(&path));
    buffer_free(&path);
}

static size_t received(struct transport_handler *handler, struct bytes input)
{
    struct visit *visit = CONTAINER_OF(handler, struct visit, handler);
    for (struct bytes rest = input; rest.size > 0 && timer_is_running(&visit->deadline);) {
        enum http_progress progress = http_parser_feed(&visit->parser, &rest);
        if (progress == HTTP_EXPECTS_CONTINUE) {
            http_continue_write(&visit->transport->output);
            visit->transport->flush(visit->transport);
        } else if (progress != HTTP_NEEDS_MORE) {
            timer_stop(&visit->deadline);
            if (progress == HTTP_COMPLETE)
                serve(visit);
            else
                refuse(visit, visit->parser.refusal.status, NULL, &visit->parser.refusal.cause);
        }
    }
    return input.size;
}

static void closed(struct transport_handler *handler)
{
    struct visit *visit = CONTAINER_OF(handler, struct visit, handler);
    timer_stop(&visit->deadline);
    visit->transport = NULL;
    free_if_unused(visit);
}

static void time_out(struct timer *timer)
{
    stream_abort(CONTAINER_OF(timer, struct visit, deadline)->transport, NULL);
}

static void accepted(struct listener *listener, struct transport *transport)
{
    struct visit *visit = NEW(struct visit);
    visit->control = CONTAINER_OF(listener, struct fault_control, listener);
    visit->handler = (struct transport_handler){received, NULL, closed};
    visit->transport = transport;
    transport->handler = &visit->handler;
    http_parser_init(&visit->parser, BODY_BYTES_MAX);
    timer_init(&visit->deadline, visit->control->saboteur.scheduler, time_out);
    timer_start(&visit->deadline, ARRIVAL_MS);
}

enum status fault_control_open(struct fault_control *control, struct loop *loop, const struct site *site,
                               struct children *children, struct error *error)
{
    if (context_load(site_path(site, 0, "context.json").text, &control->context, error) != RB_OK)
        return error->code;
    control->listener = (struct listener){.streams = &control->streams, .accepted = accepted};
    stream_set_init(&control->streams, loop);
    if (saboteur_open(&control->saboteur, &loop->scheduler, site, children, error) != RB_OK)
        return error->code;
    return listener_add(&control->listener, &(struct endpoint){"127.0.0.1", site_fault_port(site)}, error);
}

void fault_control_close(struct fault_control *control)
{
    if (control->streams.loop == NULL)
        return;
    control->closing = true;
    saboteur_close(&control->saboteur); /* First, since an errand may be waiting for a paused node. */
    listener_close(&control->listener);
    stream_set_close(&control->streams);
    while (control->errand_count > 0)
        loop_turn(control->streams.loop);
    context_free(&control->context);
}
