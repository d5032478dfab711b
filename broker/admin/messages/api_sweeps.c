/* Purging, redriving and moving, and following their progress. */
#include <stdio.h>

#include "broker/admin/messages/tool.h"

enum {
    WAIT_STANDARD_MS = 1000,
    MOVE_WAIT_MS = 10 * 1000,
    WAIT_MAX_MS = 60 * 1000,
    POLL_MS_MAX = 250,
    RATE_MAX = 1000000
};

/* A sweep, as far as the partitions have told of it. */
struct summed {
    uint64_t id;
    json_object *order;
    struct sweep_progress progress;
    size_t partitions;
};

struct watch {
    struct tool tool;
    uint64_t id; /* 0 for all */
    uint64_t began_ms, wait_ms;
    size_t partition_count;
    bool starts, cancels, has_begun, moves_one;
    struct summed sums[2 * SWEEPS_KEPT]; /* Partitions need not keep the same. */
    size_t count;
};

static json_object *order_to_json(const struct sweep_order *order)
{
    json_object *described = json_object_new_object();
    char id[17];
    snprintf(id, sizeof id, "%016" PRIx64, order->id);
    json_set_text(described, "id", id);
    json_set_text(described, "action", order->action == SWEEP_PURGE ? "purge" : "redrive");
    json_set(described, "selection", selection_to_json(&order->selection));
    if (order->target_name.size > 0)
        json_set(described, "to", json_of_bytes(order->target_name));
    if (order->rate > 0)
        json_set_number(described, "rate", order->rate);
    return described;
}

static void add_part(struct sweeps_call *call, const struct sweep *sweep)
{
    struct watch *watch = (struct watch *)TOOL_OF(call);
    struct summed *sum = watch->sums;
    while (sum < watch->sums + watch->count && sum->id != sweep->order.id)
        sum++;
    if (sum < watch->sums + watch->count) {
        sweep_progress_add(&sum->progress, &sweep->progress);
        sum->partitions++;
    } else if (watch->count < ARRAY_LENGTH(watch->sums) && (watch->id == 0 || watch->id == sweep->order.id)) {
        watch->sums[watch->count++] =
            (struct summed){sweep->order.id, order_to_json(&sweep->order), sweep->progress, 1};
    }
}

static void forget_sums(struct tool *tool)
{
    for (struct watch *watch = (struct watch *)tool; watch->count > 0;)
        json_object_put(watch->sums[--watch->count].order);
}

static const char *explain(enum status refusal)
{
    switch (refusal) {
    case RB_NOT_FOUND:
        return "the target was deleted";
    case RB_DISABLED:
        return "the target is disabled for sending";
    case RB_QUOTA:
        return "the target is full";
    case RB_TOO_LARGE:
        return "the target does not take so large a message";
    case RB_NOT_ALLOWED:
        return "the target does not take a message without a session id";
    default:
        return "the target refused a message";
    }
}

/* Borrowed from the sum. */
static json_object *describe(const struct watch *watch, const struct summed *sum)
{
    static const char *const stages[] = {
        [SWEEP_DONE] = "done", [SWEEP_CANCELLED] = "cancelled", [SWEEP_FAILED] = "failed", [SWEEP_RUNNING] = "running"};
    const struct sweep_progress *progress = &sum->progress;
    json_object *described = sum->order;
    bool is_partial = progress->stage == SWEEP_DONE && sum->partitions < watch->partition_count;
    json_set_text(described, "status", is_partial ? "partial" : stages[progress->stage]);
    json_set_number(described, "started_ms", progress->started_ms);
    if (progress->stage != SWEEP_RUNNING)
        json_set_number(described, "ended_ms", progress->ended_ms);
    json_set_number(described, "total",
                    progress->stage == SWEEP_DONE ? progress->examined : MAX(progress->total, progress->examined));
    json_set_number(described, "examined", progress->examined);
    json_set_number(described, "count", progress->count);
    json_set_number(described, "in_flight", progress->in_flight);
    json_set_number(described, "skipped", progress->skipped);
    json_set_number(described, "refused", progress->refused);
    if (progress->refusal != RB_OK)
        json_set_text(described, "refusal", explain(progress->refusal));
    return described;
}

static enum status check_move(const struct watch *watch, struct error *error)
{
    const struct sweep_progress *progress = &watch->sums[0].progress;
    if (progress->refused > 0)
        return error_set(error, RB_NOT_ALLOWED, "%s, so the message stays", explain(progress->refusal));
    if (progress->skipped > 0)
        return error_set(error, RB_NOT_ALLOWED,
                         "the message is locked, lacks the session id that its queue needs, or is a transfer dead "
                         "letter, for which a target must be named");
    if (progress->count == 0 && progress->stage == SWEEP_DONE)
        return error_set(error, RB_MESSAGE_NOT_FOUND, "no message has the sequence number %.*s",
                         BYTES_FORMAT(tool_item(&watch->tool)));
    return RB_OK;
}

static void reply_or_wait(struct tool *tool);

/* Once it has begun anywhere, a failure must not read as if nothing had happened. */
static void on_told(struct call *call, const struct error *failure)
{
    struct watch *watch = (struct watch *)TOOL_OF(call);
    struct error error;
    watch->has_begun |= (watch->starts || watch->cancels) && watch->count > 0;
    if (failure == NULL)
        reply_or_wait(&watch->tool);
    else if (!watch->has_begun)
        exchange_fail(watch->tool.exchange, failure);
    else
        tool_fails(&watch->tool,
                   error_set(&error, RB_TIMEOUT, "the sweep %016" PRIx64 " %s, perhaps not in every partition: %s",
                             watch->id, watch->cancels ? "is cancelled" : "has begun", failure->text),
                   &error);
}

static void look_again(struct tool *tool)
{
    forget_sums(tool);
    tools_review_sweeps(tool->exchange->gateway, tool->address, 0, &tool->sweeps);
}

static void reply_or_wait(struct tool *tool)
{
    struct watch *watch = (struct watch *)tool;
    const struct sweep_progress *progress = &watch->sums[0].progress;
    uint64_t waited_ms = scheduler_now_ms(gateway_scheduler(tool->exchange->gateway)) - watch->began_ms;
    bool goes_on = progress->stage == SWEEP_RUNNING || progress->in_flight > 0;
    struct error error;
    if (watch->count == 0) {
        exchange_fail(tool->exchange, &(struct error){RB_NOT_FOUND, "there is no sweep with that id, or no longer"});
    } else if (goes_on && waited_ms < watch->wait_ms) {
        tool->then = look_again;
        timer_start(&tool->timer, MIN(waited_ms / 2 + 1, (uint64_t)POLL_MS_MAX));
    } else if (!watch->moves_one || !tool_fails(tool, check_move(watch, &error), &error)) {
        tool_reply_with(tool, goes_on ? 202 : 200, describe(watch, &watch->sums[0]));
    }
}

static struct watch *begin_watch(struct exchange *exchange, const char *const *known, uint64_t wait_ms)
{
    struct watch *watch = tool_begin(exchange, sizeof *watch, known);
    struct error error;
    if (watch == NULL ||
        tool_fails(&watch->tool, tool_read_number(&watch->tool, "wait_ms", 0, WAIT_MAX_MS, &wait_ms, &error), &error))
        return NULL;
    watch->tool.free = forget_sums;
    watch->tool.sweeps.found = add_part;
    watch->began_ms = scheduler_now_ms(gateway_scheduler(exchange->gateway));
    watch->wait_ms = wait_ms;
    watch->partition_count = tool_entity(&watch->tool)->partition_count;
    watch->tool.call.done = on_told;
    return watch;
}

static enum status parse_id(struct bytes text, uint64_t *id, struct error *error)
{
    char *digits = bytes_to_text(text);
    *id = text.size <= 16 && strspn(digits, "0123456789abcdef") == text.size ? strtoull(digits, NULL, 16) : 0;
    free(digits);
    return *id != 0 ? RB_OK : error_set(error, RB_INVALID, "a sweep's id is up to 16 hexadecimal digits, and not 0");
}

static enum status read_target(struct watch *watch, struct sweep_order *order, struct error *error)
{
    struct exchange *exchange = watch->tool.exchange;
    json_object *name;
    struct target target;
    enum status status = json_optional(watch->tool.arguments, "to", json_type_string, &name, error);
    if (name == NULL)
        return status;
    const struct bytes names[LEVEL_COUNT] = {buffer_bytes(&exchange->parameters[LEVEL_NAMESPACE]), json_bytes(name)};
    if (target_find(gateway_catalog(exchange->gateway), TARGET_ENTITY, names, &target, error) != RB_OK)
        return target_suggest(gateway_catalog(exchange->gateway), TARGET_ENTITY, names, error);
    if (target.kind == TARGET_RELAY)
        return error_set(error, RB_INVALID, "'%s' is a relay, which holds no messages", target.entity->name);
    if (target.entity->id == watch->tool.address.entity && watch->tool.address.subscription == 0)
        return RB_OK;
    tools_aim(order, target.entity);
    return gateway_check_use(exchange->gateway, target_address(&target), USE_SEND, error);
}

static enum status read_order(struct watch *watch, struct sweep_order *order, struct error *error)
{
    struct tool *tool = &watch->tool;
    json_object *id;
    unsigned states = order->action == SWEEP_PURGE || watch->moves_one ? EVERY_STATE : 1U << BROWSE_DEAD_LETTERED;
    if (tool_read_selection(tool, states, &order->selection, error) != RB_OK ||
        (watch->moves_one && tool_read_sequence(tool, &order->selection.first, error) != RB_OK) ||
        tool_read_number(tool, "rate", 1, RATE_MAX, &order->rate, error) != RB_OK ||
        json_optional(tool->arguments, "id", json_type_string, &id, error) != RB_OK ||
        read_target(watch, order, error) != RB_OK)
        return error->code;
    if (watch->moves_one)
        order->selection.last = order->selection.first;
    order->id = platform_random_u64(gateway_scheduler(tool->exchange->gateway)->platform) | 1;
    return id != NULL ? parse_id(json_bytes(id), &order->id, error) : RB_OK;
}

static void start(struct watch *watch, enum sweep_action action)
{
    struct sweep_order order = {.action = action};
    struct error error;
    if (watch == NULL || tool_fails(&watch->tool, read_order(watch, &order, &error), &error))
        return;
    watch->id = order.id;
    watch->starts = true;
    struct exchange *exchange = watch->tool.exchange;
    audit_detail(&exchange->audit, "arguments", bytes_of_text(json_line(watch->tool.arguments)));
    tools_start_sweep(exchange->gateway, watch->tool.address, &order, &watch->tool.sweeps);
}

void api_purge(struct exchange *exchange)
{
    start(begin_watch(exchange, (const char *[]){SELECTION_KEYS, "rate", "id", "wait_ms", NULL}, WAIT_STANDARD_MS),
          SWEEP_PURGE);
}

void api_redrive(struct exchange *exchange)
{
    start(
        begin_watch(exchange, (const char *[]){SELECTION_KEYS, "to", "rate", "id", "wait_ms", NULL}, WAIT_STANDARD_MS),
        SWEEP_MOVE);
}

void api_move_message(struct exchange *exchange)
{
    struct watch *watch = begin_watch(exchange, (const char *[]){"to", "id", "wait_ms", NULL}, MOVE_WAIT_MS);
    if (watch != NULL)
        watch->moves_one = true;
    start(watch, SWEEP_MOVE);
}

static void review(struct exchange *exchange, bool cancels)
{
    struct watch *watch = begin_watch(exchange, (const char *[]){"wait_ms", NULL}, cancels ? WAIT_STANDARD_MS : 0);
    struct error error;
    if (watch == NULL || tool_fails(&watch->tool, parse_id(tool_item(&watch->tool), &watch->id, &error), &error))
        return;
    watch->cancels = cancels;
    tools_review_sweeps(exchange->gateway, watch->tool.address, cancels ? watch->id : 0, &watch->tool.sweeps);
}

void api_show_sweep(struct exchange *exchange)
{
    review(exchange, false);
}

void api_cancel_sweep(struct exchange *exchange)
{
    review(exchange, true);
}

static int compare_starts(const void *left, const void *right)
{
    uint64_t a = ((const struct summed *)left)->progress.started_ms;
    uint64_t b = ((const struct summed *)right)->progress.started_ms;
    return (a < b) - (a > b);
}

static void reply_list(struct tool *tool)
{
    struct watch *watch = (struct watch *)tool;
    json_object *list = json_set_array(tool->reply, "sweeps");
    qsort(watch->sums, watch->count, sizeof *watch->sums, compare_starts);
    for (size_t i = 0; i < watch->count; i++)
        json_object_array_add(list, json_object_get(describe(watch, &watch->sums[i])));
    tool_reply(tool);
}

void api_list_sweeps(struct exchange *exchange)
{
    struct watch *watch = begin_watch(exchange, (const char *[]){NULL}, 0);
    if (watch == NULL)
        return;
    tool_then(&watch->tool, reply_list);
    tools_review_sweeps(exchange->gateway, watch->tool.address, 0, &watch->tool.sweeps);
}
