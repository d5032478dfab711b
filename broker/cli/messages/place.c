#include "broker/cli/messages/place.h"

#include <stdarg.h>
#include <unistd.h>
#include <uv.h>

#include "base/quantity.h"
#include "broker/admin/messages/json_message.h"

enum { PATIENCE_MS = 60 * 1000, RETRY_MS = 200, PROGRESS_MS = 250, LOGGED_PROGRESS_MS = 2000 };

static uint64_t now_ms(void)
{
    return uv_hrtime() / 1000000;
}

static void aim(struct place *place, enum target_kind kind)
{
    static const char infix[] = "/subscriptions";
    free(place->entity);
    place->kind = kind;
    place->entity = text_copy(place->invocation->name);
    place->subscription = kind == TARGET_SUBSCRIPTION ? strrchr(place->entity, '/') : NULL;
    place->request = command_request("GET", place->invocation, place->client);
    place->request.path[2] = kind == TARGET_QUEUE ? "queues" : "topics";
    place->request.path[3] = place->entity;
    place->depth = 4;
    if (place->subscription == NULL)
        return;
    *place->subscription++ = '\0';
    char *end = place->entity + strlen(place->entity) - MIN(strlen(place->entity), strlen(infix));
    if (strcasecmp(end, infix) == 0)
        *end = '\0';
    place->request.path[place->depth++] = "subscriptions";
    place->request.path[place->depth++] = place->subscription;
}

enum status place_show(struct place *place, bool owner, json_object **reply, struct error *error)
{
    struct api_request request = place->request;
    if (owner)
        request.path[4] = NULL;
    return api_client_call(place->client, &request, reply, error);
}

/* The path of an entity's keys takes either kind, so its refusal suggests the names of both. */
static enum status explain_absence(struct place *place, struct error *error)
{
    struct api_request request = place->request;
    json_object *reply = NULL;
    struct error failure;
    request.path[2] = "entities";
    request.path[4] = "keys";
    if (api_client_call(place->client, &request, &reply, &failure) == RB_NOT_FOUND)
        *error = failure;
    json_object_put(reply);
    return error->code;
}

/* If it is none of them, the likeliest tells why. */
static enum status find_kind(struct place *place, struct error *error)
{
    enum target_kind last = strchr(place->invocation->name, '/') != NULL ? TARGET_SUBSCRIPTION : TARGET_TOPIC;
    for (enum target_kind kind = TARGET_QUEUE; kind <= last; kind++) {
        json_object *reply = NULL;
        aim(place, kind);
        enum status status = place_show(place, false, &reply, error);
        json_object_put(reply);
        if (status != RB_NOT_FOUND && status != RB_INVALID)
            return status;
    }
    return last == TARGET_TOPIC ? explain_absence(place, error) : error->code;
}

enum status place_run(const struct invocation *invocation, struct api_client *client, json_object **result,
                      struct error *error)
{
    const struct command *command = invocation->command;
    struct place place = {.invocation = invocation, .client = client};
    enum status status = RB_OK;
    if (command->kind == TARGET_ENTITY)
        status = find_kind(&place, error);
    else
        aim(&place, command->kind);
    if (status == RB_OK && place.kind == TARGET_SUBSCRIPTION && place.subscription == NULL)
        status = error_set(error, RB_INVALID, "'%s' is not of the form TOPIC/NAME", invocation->name);
    if (status == RB_OK)
        status = command->work(&place, result, error);
    free(place.entity);
    return status;
}

static struct api_request request_for(const struct place *place, const char *method, const char *const *below,
                                      json_object *arguments)
{
    struct api_request request = place->request;
    size_t depth = place->depth;
    request.method = method;
    request.body = arguments;
    request.path[depth++] = "messages";
    while (*below != NULL)
        request.path[depth++] = *below++;
    return request;
}

enum status place_ask(struct place *place, const char *method, const char *const *below, json_object *arguments,
                      json_object **reply, struct error *error)
{
    struct api_request request = request_for(place, method, below, arguments);
    json_object_put(*reply);
    *reply = NULL;
    return api_client_call(place->client, &request, reply, error);
}

enum status place_insist(struct place *place, const char *method, const char *const *below, json_object *arguments,
                         json_object **reply, struct error *error)
{
    for (uint64_t deadline_ms = now_ms() + PATIENCE_MS;; uv_sleep(RETRY_MS)) {
        enum status status = place_ask(place, method, below, arguments, reply, error);
        if ((status != RB_BUSY && status != RB_TIMEOUT) || now_ms() >= deadline_ms)
            return status;
    }
}

enum status place_upload(struct place *place, struct bytes encoded, json_object **reply, struct error *error)
{
    struct api_request request = request_for(place, "POST", BELOW("upload"), NULL);
    return api_client_upload(place->client, &request, encoded, reply, error);
}

enum status place_complete(struct place *place, json_object *message, struct error *error)
{
    if (!json_member_flag(message, "large"))
        return RB_OK;
    json_object *arguments = json_object_new_object();
    json_set_flag(arguments, "sections", true);
    struct api_request request =
        request_for(place, "GET", BELOW(json_member_text(message, "sequence_number"), "body"), arguments);
    struct bytes sections;
    enum status status = api_client_download(place->client, &request, &sections, error);
    json_object_put(arguments);
    if (status != RB_OK)
        return status;
    json_object_object_del(message, "large");
    body_to_json(message, sections);
    return RB_OK;
}

const char *place_item(const struct place *place)
{
    return place->invocation->words.list[3];
}

enum status place_confirm(const struct place *place, const char *verb, const char *what, struct error *error)
{
    if (invocation_has(place->invocation, OPTION_YES))
        return RB_OK;
    char *question = text_format("%s %s the %s '%s' of the namespace '%s'?", verb, what, TARGET_KINDS[place->kind].noun,
                                 place->invocation->name, place->request.path[1]);
    enum status answer = terminal_confirm(question, error);
    free(question);
    return answer;
}

enum status place_read_number(const struct place *place, enum option_id id, uint64_t *number, struct error *error)
{
    const char *text = invocation_value(place->invocation, id, NULL);
    if (text != NULL && number_parse(text, 1, INT64_MAX, number, error) != RB_OK)
        return error_wrap(error, "--%s", OPTIONS[id].flag);
    return RB_OK;
}

enum status place_read_selection(const struct place *place, json_object **selection, struct error *error)
{
    static const enum option_id texts[] = {OPTION_STATE, OPTION_FILTER, OPTION_CONTAINS, OPTION_REASON, OPTION_FROM};
    uint64_t age_ms = FOREVER;
    *selection = json_object_new_object();
    for (const enum option_id *id = texts; id < texts + ARRAY_LENGTH(texts); id++) {
        const struct texts *uses = &place->invocation->options[*id];
        if (uses->count > 1) /* To drop one would select more than was meant. */
            return error_set(error, RB_INVALID, "--%s is given twice", OPTIONS[*id].flag);
        if (uses->count == 1)
            json_set_text(*selection, OPTIONS[*id].flag, uses->list[0]);
    }
    if (invocation_read_duration(place->invocation, OPTION_OLDER_THAN, &age_ms, error) != RB_OK)
        return error->code;
    if (invocation_has(place->invocation, OPTION_OLDER_THAN))
        json_set_number(*selection, "older_than_ms", age_ms);
    return RB_OK;
}

static volatile sig_atomic_t interrupted;

static void note_interruption(int number)
{
    (void)number;
    interrupted = true;
}

const volatile sig_atomic_t *catch_interruption(void)
{
    struct sigaction action = {.sa_handler = note_interruption, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    return &interrupted;
}

void progress_show(struct progress *progress, const char *format, ...)
{
    bool is_terminal = isatty(STDERR_FILENO);
    if (progress->shown_ms == 0)
        progress->shown_ms = now_ms();
    if (now_ms() - progress->shown_ms < (is_terminal ? PROGRESS_MS : LOGGED_PROGRESS_MS))
        return;
    progress->shown_ms = now_ms();
    progress->is_open = is_terminal;
    va_list arguments;
    va_start(arguments, format);
    fputs(is_terminal ? "\r\033[K" : "", stderr);
    vfprintf(stderr, format, arguments);
    fputs(is_terminal ? "" : "\n", stderr);
    va_end(arguments);
}

void progress_end(struct progress *progress)
{
    if (progress->is_open)
        fputs("\r\033[K", stderr);
    progress->is_open = false;
}
