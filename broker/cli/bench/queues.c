#include "broker/cli/bench/queues.h"

#include "base/loop.h"
#include "broker/cli/terminal.h"

/* So that a temporary queue goes even if this process is killed. */
enum { AUTO_DELETE_MS = 5 * 60 * 1000 };

static enum status ask(const struct bench_queues *queues, const char *method, const char *name, json_object *body,
                       json_object **reply, struct error *error)
{
    struct api_request request = command_request(method, queues->invocation, queues->api);
    request.path[2] = "queues";
    request.path[3] = name;
    request.body = body;
    *reply = NULL;
    return api_client_call(queues->api, &request, reply, error);
}

static void add(struct bench_queues *queues, char *name)
{
    queues->names = memory_resize(queues->names, queues->count + 1, sizeof *queues->names);
    queues->names[queues->count++] = name;
}

/* NULL if it can be used. */
static const char *find_obstacle(const json_object *queue)
{
    const json_object *counts = json_member(queue, "counts", json_type_object);
    const json_object *settings = json_member(queue, "settings", json_type_object);
    if (json_member_number(counts, "active") > 0 || json_member_number(counts, "scheduled") > 0)
        return "holds messages, which a run would take";
    if (json_member_text(settings, SETTINGS[SETTING_FORWARD_TO].name)[0] != '\0')
        return "forwards its messages";
    if (json_member_flag(settings, SETTINGS[SETTING_REQUIRES_SESSION].name))
        return "requires sessions";
    for (size_t i = 0; i < json_member_length(queue, "partitions"); i++)
        if (json_member_number(json_member_element(queue, "partitions", i), "leader") == 0)
            return "has a partition that is down";
    return NULL;
}

enum status bench_queues_adopt(struct bench_queues *queues, const struct texts *names, struct error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        json_object *queue;
        if (ask(queues, "GET", names->list[i], NULL, &queue, error) != RB_OK)
            return error->code;
        const char *obstacle = find_obstacle(queue);
        json_object_put(queue);
        if (obstacle != NULL)
            return error_set(error, RB_NOT_ALLOWED, "the queue '%s' %s; leave --queue out for a temporary one",
                             names->list[i], obstacle);
        add(queues, text_copy(names->list[i]));
    }
    return RB_OK;
}

enum status bench_queues_create(struct bench_queues *queues, size_t count, size_t body_bytes, struct error *error)
{
    json_object *body = json_object_new_object(), *settings = json_set_object(body, "settings");
    json_set_number(settings, SETTINGS[SETTING_AUTO_DELETE_ON_IDLE].name, AUTO_DELETE_MS);
    json_set_number(settings, SETTINGS[SETTING_MAX_MESSAGE_SIZE_KB].name, body_bytes / KIB + 2);
    struct platform system;
    platform_init_system(&system);
    uint64_t run = platform_random_u64(&system);
    queues->are_temporary = true;
    enum status status = RB_OK;
    while (status == RB_OK && queues->count < count) {
        /* Listed first, since a request whose answer is lost may have made it. */
        add(queues, text_format("bench-%016" PRIx64 "-%zu", run, queues->count + 1));
        json_object *reply;
        status = ask(queues, "PUT", queues->names[queues->count - 1], body, &reply, error);
        json_object_put(reply);
        if (status == RB_OK && loop_stop_is_pending())
            status = error_set(error, RB_TIMEOUT, "interrupted before the run began");
    }
    json_object_put(body);
    return status;
}

void bench_queues_release(struct bench_queues *queues)
{
    bool deletes = queues->are_temporary;
    for (size_t i = 0; i < queues->count; i++) {
        json_object *reply = NULL;
        struct error error;
        if (deletes && ask(queues, "DELETE", queues->names[i], NULL, &reply, &error) != RB_OK &&
            error.code != RB_NOT_FOUND) {
            terminal_line(stderr, "raftbus: warning: '%s'%s will be deleted after 5 idle minutes, not now: %s",
                          queues->names[i], i + 1 < queues->count ? " and the queues after it" : "", error.text);
            deletes = false; /* Each attempt could take as long again. */
        }
        json_object_put(reply);
        free(queues->names[i]);
    }
    free(queues->names);
}
