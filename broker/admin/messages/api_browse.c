/* The requests that only look at messages. */
#include "base/quantity.h"
#include "broker/admin/bulk_feed.h"
#include "broker/admin/messages/json_message.h"
#include "broker/admin/messages/tool.h"
#include "proto/amqp/message.h"
#include "proto/amqp/unwrapper.h"

enum { PAGE_STANDARD = 50 };

static void list_message(struct browse_call *call, const struct sighting *sighting)
{
    struct tool *tool = TOOL_OF(call);
    if (!tool_page_is_full(tool))
        tool_list_message(tool, sighting_to_json(tool->address, sighting));
    else if (tool->unlisted == 0)
        tool->unlisted = sighting->message.sequence;
}

static void reply_with_cursor(struct tool *tool, uint64_t next)
{
    json_set(tool->reply, "next", next != 0 ? json_of_sequence(next) : NULL);
    tool_reply(tool);
}

static void reply_page(struct tool *tool)
{
    reply_with_cursor(tool, tool->unlisted != 0 ? tool->unlisted : tool->browse.next);
}

static bool prepare_page(struct tool *tool, struct message_selection *selection, uint64_t *count)
{
    struct error error;
    *count = PAGE_STANDARD;
    if (tool == NULL || tool_fails(tool, tool_read_selection(tool, EVERY_STATE, selection, &error), &error) ||
        tool_fails(tool, tool_read_number(tool, "count", 1, PEEK_MESSAGES_MAX, count, &error), &error))
        return false;
    json_set_array(tool->reply, "messages");
    tool->browse.found = list_message;
    return true;
}

void api_browse(struct exchange *exchange)
{
    struct tool *tool = tool_begin(exchange, sizeof *tool, (const char *[]){SELECTION_KEYS, "count", NULL});
    struct message_selection selection;
    uint64_t count;
    if (!prepare_page(tool, &selection, &count))
        return;
    tool_then(tool, reply_page);
    tools_browse(exchange->gateway, tool->address, &selection, (uint32_t)count, &tool->browse);
}

/* Until the reply, "reasons" maps each to its entry. */
static void count_reason(struct tally_call *call, struct bytes reason, uint64_t count)
{
    json_object *reasons = json_member(TOOL_OF(call)->reply, "reasons", json_type_object),
                *text = json_of_bytes(reason);
    json_object *entry = json_object_object_get(reasons, json_object_get_string(text));
    if (entry == NULL && json_object_object_length(reasons) < TALLY_REASONS_MAX) {
        entry = json_set_object(reasons, json_object_get_string(text));
        json_set(entry, "reason", json_object_get(text));
    }
    if (entry != NULL)
        json_set_number(entry, "count", json_member_number(entry, "count") + count);
    json_object_put(text);
}

static int compare_counts(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left, *b = *(json_object *const *)right;
    uint64_t first = json_member_number(a, "count"), second = json_member_number(b, "count");
    return first != second ? (first < second) - (first > second)
                           : strcmp(json_member_text(a, "reason"), json_member_text(b, "reason"));
}

static void reply_tally(struct tool *tool)
{
    json_object *list = json_object_new_array(), *reasons = json_member(tool->reply, "reasons", json_type_object);
    json_object_object_foreach (reasons, reason, entry) {
        (void)reason;
        json_object_array_add(list, json_object_get(entry));
    }
    json_object_array_sort(list, compare_counts);
    json_set(tool->reply, "reasons", list);
    json_object *states = json_set_object(tool->reply, "states");
    uint64_t count = 0;
    for (size_t state = 0; state < BROWSE_STATE_COUNT; state++) {
        json_set_number(states, BROWSE_STATE_NAMES[state], tool->tally.states[state]);
        count += tool->tally.states[state];
    }
    json_set_number(tool->reply, "count", count);
    reply_with_cursor(tool, tool->tally.next);
}

void api_tally(struct exchange *exchange)
{
    struct tool *tool = tool_begin(exchange, sizeof *tool, (const char *[]){SELECTION_KEYS, NULL});
    struct message_selection selection;
    struct error error;
    if (tool == NULL || tool_fails(tool, tool_read_selection(tool, EVERY_STATE, &selection, &error), &error))
        return;
    json_set_object(tool->reply, "reasons");
    tool->tally.found = count_reason;
    tool_then(tool, reply_tally);
    tools_tally(exchange->gateway, tool->address, &selection, &tool->tally);
}

/* A sequence number for each partition, with dots between. */
static enum status read_cursors(struct bytes text, uint64_t cursors[PARTITIONS_MAX], struct error *error)
{
    enum status status = RB_OK;
    for (size_t i = 0; i < PARTITIONS_MAX && text.size > 0 && status == RB_OK; i++) {
        char *digits = bytes_to_text(http_take_element(&text, '.'));
        status = number_parse(digits, 1, INT64_MAX, &cursors[i], error);
        free(digits);
    }
    return status == RB_OK ? RB_OK : error_wrap(error, "'cursor'");
}

static void reply_tail(struct tool *tool)
{
    struct buffer cursor = {0};
    for (size_t i = 0; i < PARTITIONS_MAX && tool->tail.cursors[i] != 0; i++)
        buffer_put_format(&cursor, "%s%" PRIu64, i > 0 ? "." : "", tool->tail.cursors[i]);
    json_set(tool->reply, "cursor", json_of_bytes(buffer_bytes(&cursor)));
    json_set_flag(tool->reply, "missed", tool->tail.missed || tool->unlisted != 0);
    buffer_free(&cursor);
    tool_reply(tool);
}

void api_tail(struct exchange *exchange)
{
    struct tool *tool =
        tool_begin(exchange, sizeof *tool, (const char *[]){"filter", "contains", "count", "cursor", NULL});
    struct message_selection selection;
    struct error error;
    uint64_t count;
    if (!prepare_page(tool, &selection, &count) ||
        tool_fails(
            tool,
            read_cursors(json_bytes(json_object_object_get(tool->arguments, "cursor")), tool->tail.cursors, &error),
            &error))
        return;
    tool_then(tool, reply_tail);
    tools_tail(exchange->gateway, tool->address, &selection, (uint32_t)count, &tool->tail);
}

struct single {
    struct tool tool;
    bool found;
    struct buffer sections; /* of its body */
    struct bulk *bulk;
};

static void keep_message(struct browse_call *call, const struct sighting *sighting)
{
    struct single *single = (struct single *)TOOL_OF(call);
    single->found = true;
    json_object_put(single->tool.reply);
    single->tool.reply = sighting_to_json(single->tool.address, sighting);
}

static void keep_body(struct browse_call *call, const struct sighting *sighting)
{
    struct single *single = (struct single *)TOOL_OF(call);
    struct amqp_message message;
    single->found = amqp_message_parse(sighting->message.encoded, &message, &(struct error){0}) == RB_OK;
    if (single->found)
        amqp_put_body(&single->sections, &message);
    single->bulk = bulk_retain(sighting->message.bulk);
}

static void free_single(struct tool *tool)
{
    buffer_free(&((struct single *)tool)->sections);
    bulk_release(((struct single *)tool)->bulk);
}

static void reply_body(struct single *single)
{
    struct exchange *exchange = single->tool.exchange;
    bool unwraps = json_object_object_get(single->tool.arguments, "sections") == NULL;
    struct buffer body = {0};
    if (unwraps)
        unwrapper_feed(&(struct unwrapper){0}, buffer_bytes(&single->sections), &body);
    else
        buffer_put(&body, buffer_bytes(&single->sections));
    if (single->bulk != NULL)
        exchange->feed = bulk_feed_new(single->bulk, unwraps);
    /* Never its own type, which a browser might run. */
    exchange->respond(exchange, &(struct http_response){.status = 200,
                                                        .content_type = "application/octet-stream",
                                                        .headers = "X-Content-Type-Options: nosniff\r\n",
                                                        .body = buffer_bytes(&body)});
    buffer_free(&body);
}

static void reply_single(struct tool *tool)
{
    struct single *single = (struct single *)tool;
    struct error error;
    if (!single->found)
        tool_fails(tool,
                   error_set(&error, RB_MESSAGE_NOT_FOUND, "no message has the sequence number %.*s",
                             BYTES_FORMAT(tool_item(tool))),
                   &error);
    else if (tool->browse.found == keep_body)
        reply_body(single);
    else
        tool_reply(tool);
}

static void find_single(struct exchange *exchange, const char *const *known,
                        void (*found)(struct browse_call *call, const struct sighting *sighting))
{
    struct tool *tool = tool_begin(exchange, sizeof(struct single), known);
    struct message_selection selection = selection_of(EVERY_STATE);
    struct error error;
    if (tool == NULL || tool_fails(tool, tool_read_sequence(tool, &selection.first, &error), &error))
        return;
    selection.last = selection.first;
    tool->free = free_single;
    tool->browse.found = found;
    tool_then(tool, reply_single);
    tools_browse(exchange->gateway, tool->address, &selection, 1, &tool->browse);
}

void api_show_message(struct exchange *exchange)
{
    find_single(exchange, (const char *[]){NULL}, keep_message);
}

void api_show_body(struct exchange *exchange)
{
    find_single(exchange, (const char *[]){"sections", NULL}, keep_body);
}
