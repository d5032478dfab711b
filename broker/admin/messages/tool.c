#include "broker/admin/messages/tool.h"

#include "base/quantity.h"
#include "base/suggestion.h"
#include "broker/admin/messages/json_message.h"

enum { PAGE_VALUES_FULL = 200 * 1000 };

/* A condition in the wrong place must not be overlooked, as a purge would then take everything. */
static json_object *read_arguments(struct exchange *exchange, const char *const *known)
{
    if (known == NULL)
        return json_object_new_object();
    const struct http_request *request = exchange->request;
    if (strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0)
        return api_read_query(exchange, known);
    if (request->query.size == 0)
        return api_read_body(exchange, known);
    exchange_fail(exchange, &(struct error){RB_INVALID, "the query: this request takes its arguments in its body"});
    return NULL;
}

static void free_tool(struct exchange_work *work)
{
    struct tool *tool = CONTAINER_OF(work, struct tool, work);
    call_cancel(&tool->call);
    timer_stop(&tool->timer);
    if (tool->free != NULL)
        tool->free(tool);
    json_object_put(tool->arguments);
    json_object_put(tool->reply);
    free(tool);
}

static void on_timer(struct timer *timer)
{
    struct tool *tool = CONTAINER_OF(timer, struct tool, timer);
    tool->then(tool);
}

void *tool_begin(struct exchange *exchange, size_t size, const char *const *known)
{
    struct target target;
    json_object *arguments = api_find(exchange, exchange->kind, &target) ? read_arguments(exchange, known) : NULL;
    if (arguments == NULL)
        return NULL;
    struct tool *tool = memory_zeroed(1, size);
    *tool = (struct tool){.work.free = free_tool,
                          .exchange = exchange,
                          .address = target_address(&target),
                          .arguments = arguments,
                          .reply = json_object_new_object()};
    timer_init(&tool->timer, gateway_scheduler(exchange->gateway), on_timer);
    exchange->work = &tool->work;
    return tool;
}

static void on_done(struct call *call, const struct error *failure)
{
    if (failure != NULL)
        exchange_fail(TOOL_OF(call)->exchange, failure);
    else
        TOOL_OF(call)->then(TOOL_OF(call));
}

struct call *tool_then(struct tool *tool, void (*next)(struct tool *tool))
{
    tool->then = next;
    tool->call.done = on_done;
    return &tool->call;
}

static size_t count_values(json_object *value)
{
    size_t count = 1;
    if (json_object_is_type(value, json_type_object)) {
        json_object_object_foreach (value, key, member) {
            (void)key;
            count += count_values(member);
        }
    } else if (json_object_is_type(value, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(value); i++)
            count += count_values(json_object_array_get_idx(value, i));
    }
    return count;
}

void tool_list_message(struct tool *tool, json_object *message)
{
    tool->listed_values += count_values(message);
    json_object_array_add(json_member(tool->reply, "messages", json_type_array), message);
}

bool tool_page_is_full(const struct tool *tool)
{
    return tool->listed_values >= PAGE_VALUES_FULL;
}

void tool_reply_with(struct tool *tool, unsigned status, json_object *body)
{
    exchange_reply(tool->exchange, status, json_object_get(body));
}

void tool_reply(struct tool *tool)
{
    tool_reply_with(tool, 200, tool->reply);
}

bool tool_fails(struct tool *tool, enum status status, const struct error *error)
{
    if (status != RB_OK)
        exchange_fail(tool->exchange, error);
    return status != RB_OK;
}

struct bytes tool_item(const struct tool *tool)
{
    return buffer_bytes(&tool->exchange->parameters[TARGET_KINDS[tool->exchange->kind].level + 1]);
}

const struct entity *tool_entity(const struct tool *tool)
{
    return catalog_entity(gateway_catalog(tool->exchange->gateway), tool->address.entity);
}

enum status tool_read_sequence(const struct tool *tool, uint64_t *sequence, struct error *error)
{
    char *digits = bytes_to_text(tool_item(tool));
    enum status status = number_parse(digits, 1, INT64_MAX, sequence, error);
    free(digits);
    return status == RB_OK ? RB_OK : error_wrap(error, "the sequence number");
}

enum status tool_read_number(const struct tool *tool, const char *key, uint64_t minimum, uint64_t maximum,
                             uint64_t *number, struct error *error)
{
    json_object *given = json_object_object_get(tool->arguments, key);
    if (given != NULL && number_parse(json_object_get_string(given), minimum, maximum, number, error) != RB_OK)
        return error_wrap(error, "'%s'", key);
    return RB_OK;
}

static enum status read_states(struct bytes names, unsigned *states, struct error *error)
{
    for (*states = 0; names.size > 0;) {
        struct suggestion suggestion = {.typed = http_take_element(&names, ',')};
        size_t state = 0;
        while (state < BROWSE_STATE_COUNT && !bytes_equal_text(suggestion.typed, BROWSE_STATE_NAMES[state]))
            suggestion_consider(&suggestion, bytes_of_text(BROWSE_STATE_NAMES[state++]));
        *states |= 1U << state;
        if (state < BROWSE_STATE_COUNT)
            continue;
        error_set(error, RB_INVALID,
                  "a state is active, locked, waiting, deferred, scheduled, dead-lettered or transfer-dead-lettered, "
                  "not '%.*s'",
                  BYTES_FORMAT(suggestion.typed));
        return suggestion_offer(&suggestion, error);
    }
    return RB_OK;
}

/* An empty one, as from a variable that was not set, would be no condition at all. */
static enum status read_condition(const struct tool *tool, const char *key, struct bytes *text, struct error *error)
{
    json_object *given;
    if (json_optional(tool->arguments, key, json_type_string, &given, error) != RB_OK)
        return error->code;
    *text = json_bytes(given);
    if (given != NULL && text->size == 0 && strcmp(key, "reason") != 0)
        return error_set(error, RB_INVALID, "'%s' is empty", key);
    if (text->size > PROPERTY_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "'%s' has more than %d bytes", key, PROPERTY_BYTES_MAX);
    return RB_OK;
}

enum status tool_read_selection(const struct tool *tool, unsigned states, struct message_selection *selection,
                                struct error *error)
{
    struct bytes names = {0};
    uint64_t age_ms = FOREVER, now_ms = gateway_time_ms(tool->exchange->gateway);
    *selection = selection_of(states);
    if (read_condition(tool, "state", &names, error) != RB_OK ||
        read_condition(tool, "filter", &selection->filter, error) != RB_OK ||
        read_condition(tool, "contains", &selection->contains, error) != RB_OK ||
        read_condition(tool, "reason", &selection->reason, error) != RB_OK ||
        tool_read_number(tool, "older_than_ms", 0, INT64_MAX, &age_ms, error) != RB_OK ||
        tool_read_number(tool, "before_ms", 0, INT64_MAX, &selection->before_ms, error) != RB_OK ||
        tool_read_number(tool, "from", 0, INT64_MAX, &selection->first, error) != RB_OK ||
        tool_read_number(tool, "through", 0, INT64_MAX, &selection->last, error) != RB_OK)
        return error->code;
    if (age_ms != FOREVER)
        selection->before_ms = MIN(selection->before_ms, now_ms - MIN(now_ms, age_ms));
    selection->has_reason = json_object_object_get(tool->arguments, "reason") != NULL;
    if (selection->has_reason)
        selection->states &= 1U << BROWSE_DEAD_LETTERED | 1U << BROWSE_TRANSFER_DEAD_LETTERED;
    return names.size > 0 ? read_states(names, &selection->states, error) : RB_OK;
}

json_object *selection_to_json(const struct message_selection *selection)
{
    json_object *described = json_object_new_object();
    struct buffer names = {0};
    for (size_t state = 0; state < BROWSE_STATE_COUNT; state++)
        if (selection->states >> state & 1)
            buffer_put_format(&names, "%s%s", names.size > 0 ? "," : "", BROWSE_STATE_NAMES[state]);
    if (selection->states != EVERY_STATE)
        json_set(described, "state", json_of_bytes(buffer_bytes(&names)));
    buffer_free(&names);
    if (selection->filter.size > 0)
        json_set(described, "filter", json_of_bytes(selection->filter));
    if (selection->contains.size > 0)
        json_set(described, "contains", json_of_bytes(selection->contains));
    if (selection->has_reason)
        json_set(described, "reason", json_of_bytes(selection->reason));
    if (selection->before_ms != UINT64_MAX)
        json_set_number(described, "before_ms", selection->before_ms);
    if (selection->first > 1)
        json_set(described, "from", json_of_sequence(selection->first));
    if (selection->last != UINT64_MAX)
        json_set(described, "through", json_of_sequence(selection->last));
    return described;
}
