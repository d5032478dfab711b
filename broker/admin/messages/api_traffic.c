/* Sending, receiving and settling, as any client does. */
#include "broker/admin/messages/json_message.h"
#include "broker/admin/messages/tool.h"
#include "broker/amqp/vocabulary.h"
#include "broker/gateway/guests.h"
#include "broker/gateway/session_keeper.h"
#include "broker/model/envelope.h"
#include "proto/amqp/writer.h"
#include "proto/uuid.h"

enum { WAIT_STANDARD_MS = 1000, WAIT_MAX_MS = 60 * 1000 };

static enum status read_list(const struct tool *tool, const char *key, size_t count_max, size_t *count,
                             struct error *error)
{
    *count = json_member_length(tool->arguments, key);
    if (*count == 0 || *count > count_max)
        return error_set(error, RB_INVALID, "'%s' must be a list of 1 to %zu", key, count_max);
    return RB_OK;
}

static enum status compose(const struct tool *tool, struct incoming_message *messages, size_t count,
                           struct buffer *encoded, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        size_t start = encoded->size;
        if (message_from_json(json_member_element(tool->arguments, "messages", i), encoded, error) != RB_OK)
            return count > 1 ? error_wrap(error, "message %zu", i + 1) : error->code;
        messages[i].encoded.size = encoded->size - start;
    }
    if (encoded->size > BATCH_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "the messages of one request have at most %d bytes, not %zu",
                         BATCH_BYTES_MAX, encoded->size);
    struct reader all = reader_of(buffer_bytes(encoded));
    for (size_t i = 0; i < count; i++)
        messages[i].encoded = reader_take(&all, messages[i].encoded.size);
    return RB_OK;
}

static void reply_sent(struct tool *tool)
{
    tool_reply_with(tool, 201, tool->reply);
}

void api_send(struct exchange *exchange)
{
    struct tool *tool = tool_begin(exchange, sizeof *tool, (const char *[]){"messages", NULL});
    struct error error;
    size_t count;
    if (tool == NULL || tool_fails(tool, read_list(tool, "messages", BATCH_MESSAGES_MAX, &count, &error), &error))
        return;
    struct incoming_message *messages = memory_zeroed(count, sizeof *messages);
    struct buffer encoded = {0};
    json_set_number(tool->reply, "count", count);
    if (!tool_fails(tool, compose(tool, messages, count, &encoded, &error), &error))
        (tool->address.subscription != 0 ? tools_insert : gateway_send)(exchange->gateway, tool->address, messages,
                                                                        count, tool_then(tool, reply_sent));
    buffer_free(&encoded);
    free(messages);
}

/* Gives the tool's address its subqueue. */
static enum status read_source(struct tool *tool, struct error *error)
{
    json_object *state;
    if (json_optional(tool->arguments, "state", json_type_string, &state, error) != RB_OK)
        return error->code;
    if (bytes_equal_text(json_bytes(state), BROWSE_STATE_NAMES[BROWSE_DEAD_LETTERED]))
        tool->address.subqueue = SUBQUEUE_DEAD_LETTER;
    else if (bytes_equal_text(json_bytes(state), BROWSE_STATE_NAMES[BROWSE_TRANSFER_DEAD_LETTERED]))
        tool->address.subqueue = SUBQUEUE_TRANSFER_DEAD_LETTER;
    else if (state != NULL && !bytes_equal_text(json_bytes(state), BROWSE_STATE_NAMES[BROWSE_ACTIVE]))
        return error_set(error, RB_INVALID, "what is received is active, dead-lettered or transfer-dead-lettered");
    return RB_OK;
}

struct reception {
    struct tool tool;
    struct receiver_handler handler;
    struct receiver *receiver;
    struct guest guest;
    uint64_t leave_within_ms;
    char *name;
    bool deletes, in_session, draining, met_large;
    size_t bytes;
};

static struct reception *reception_of(struct receiver_handler *handler)
{
    return CONTAINER_OF(handler, struct reception, handler);
}

/* What it has taken must be told, whatever has happened since. */
static void failed(struct receiver_handler *handler, const struct error *failure)
{
    struct tool *tool = &reception_of(handler)->tool;
    if (json_member_length(tool->reply, "messages") > 0)
        tool_reply(tool);
    else
        exchange_fail(tool->exchange, failure);
}

static bool deliver(struct receiver_handler *handler, const struct outgoing_message *message)
{
    struct reception *self = reception_of(handler);
    if (!self->draining)
        timer_start(&self->tool.timer, 0);
    struct error error;
    if (exchange_recheck(self->tool.exchange, RIGHT_LISTEN, &error) != RB_OK) {
        failed(handler, &error);
        return false;
    }
    self->met_large |= self->deletes && message->bulk != NULL;
    if (self->met_large || self->bytes >= PEEK_BYTES_FULL || tool_page_is_full(&self->tool) ||
        transport_is_congested(self->tool.exchange->transport))
        return false;
    self->bytes += message->encoded.size;
    tool_list_message(&self->tool, message_to_json(self->tool.address, message));
    return true;
}

static void drained(struct receiver_handler *handler)
{
    struct reception *self = reception_of(handler);
    if (self->in_session && !self->deletes && json_member_length(self->tool.reply, "messages") > 0) {
        session_keep(self->receiver, self->leave_within_ms); /* The messages' locks last as long as it is held. */
        self->receiver = NULL;
    }
    if (self->met_large)
        failed(handler,
               &(struct error){RB_TOO_LARGE, "the next message is above 1 MB, and would be deleted without its "
                                             "body being read: show it, then delete it"});
    else
        tool_reply(&self->tool);
}

static void accepted(struct receiver_handler *handler, struct bytes session, uint64_t locked_until_ms)
{
    (void)locked_until_ms;
    json_set(reception_of(handler)->tool.reply, "session_id", json_of_bytes(session_id_of(session)));
}

static void drain(struct tool *tool)
{
    struct reception *self = (struct reception *)tool;
    self->draining = true;
    receiver_drain(self->receiver);
}

static void ask_to_leave(struct guest *guest, uint64_t within_ms)
{
    struct reception *self = CONTAINER_OF(guest, struct reception, guest);
    self->leave_within_ms = within_ms;
    if (!self->draining)
        timer_start(&self->tool.timer, 0);
}

static void free_reception(struct tool *tool)
{
    struct reception *self = (struct reception *)tool;
    gateway_remove_guest(tool->exchange->gateway, &self->guest);
    if (self->receiver != NULL)
        receiver_close(self->receiver);
    free(self->name);
}

static enum status open_receiver(struct reception *self, struct error *error)
{
    struct tool *tool = &self->tool;
    struct gateway *gateway = tool->exchange->gateway;
    json_object *deletes, *session;
    if (read_source(tool, error) != RB_OK ||
        json_optional(tool->arguments, "delete", json_type_boolean, &deletes, error) != RB_OK ||
        json_optional(tool->arguments, "session_id", json_type_string, &session, error) != RB_OK)
        return error->code;
    self->deletes = json_object_get_boolean(deletes);
    bool in_session = session != NULL || gateway_check_use(gateway, tool->address, USE_RECEIVE_SESSION, error) == RB_OK;
    if (gateway_check_use(gateway, tool->address, in_session ? USE_RECEIVE_SESSION : USE_RECEIVE, error) != RB_OK)
        return error->code;
    self->in_session = in_session;

    self->name = text_format("%s, %s%s", tool->exchange->client,
                             tool->exchange->operator_name[0] != '\0' ? "the operator " : "the JSON API",
                             tool->exchange->operator_name);
    self->handler = (struct receiver_handler){deliver, drained, failed, accepted, .name = self->name};
    enum receive_mode mode = self->deletes ? RECEIVE_AND_DELETE : RECEIVE_PEEK_LOCK;
    struct bytes id = json_bytes(session);
    self->receiver =
        in_session ? receiver_open_session(gateway, tool->address, mode, session != NULL ? &id : NULL, &self->handler)
                   : receiver_open(gateway, tool->address, mode, &self->handler);
    tool->free = free_reception;
    return RB_OK;
}

void api_receive(struct exchange *exchange)
{
    struct reception *self =
        tool_begin(exchange, sizeof *self, (const char *[]){"count", "wait_ms", "state", "delete", "session_id", NULL});
    if (self == NULL)
        return;
    struct tool *tool = &self->tool;
    uint64_t count = 1, wait_ms = WAIT_STANDARD_MS;
    struct error error;
    if (tool_fails(tool, tool_read_number(tool, "count", 1, PEEK_MESSAGES_MAX, &count, &error), &error) ||
        tool_fails(tool, tool_read_number(tool, "wait_ms", 0, WAIT_MAX_MS, &wait_ms, &error), &error) ||
        tool_fails(tool, open_receiver(self, &error), &error))
        return;
    json_set_array(tool->reply, "messages");
    self->guest.ask_to_leave = ask_to_leave;
    self->leave_within_ms = NEVER;
    exchange->watch_client(exchange);
    if (!gateway_add_guest(exchange->gateway, &self->guest)) {
        exchange_fail(exchange, &(struct error){RB_BUSY, "this node is draining: try another"});
        return;
    }
    receiver_set_credit(self->receiver, (uint32_t)count);
    tool->then = drain;
    timer_start(&tool->timer, wait_ms);
}

static enum status read_settlement(const struct tool *tool, enum settlement *settlement, struct error *error)
{
    static const char *const names[] = {[SETTLE_COMPLETE] = "complete",
                                        [SETTLE_ABANDON] = "abandon",
                                        [SETTLE_RELEASE] = "release",
                                        [SETTLE_DEAD_LETTER] = "dead-letter",
                                        [SETTLE_DEFER] = "defer"};
    for (*settlement = SETTLE_COMPLETE; *settlement <= SETTLE_DEFER; ++*settlement)
        if (strcmp(names[*settlement], json_member_text(tool->arguments, "outcome")) == 0)
            return RB_OK;
    return error_set(error, RB_INVALID, "'outcome' is complete, abandon, release, dead-letter or defer");
}

static enum status read_tokens(const struct tool *tool, struct lock_token *tokens, size_t *count, struct error *error)
{
    if (read_list(tool, "lock_tokens", PEEK_MESSAGES_MAX, count, error) != RB_OK)
        return error->code;
    for (size_t i = 0; i < *count; i++)
        if (!uuid_of_text(json_bytes(json_member_element(tool->arguments, "lock_tokens", i)), tokens[i].bytes))
            return error_set(error, RB_INVALID, "lock token %zu is no UUID", i + 1);
    return RB_OK;
}

void api_settle(struct exchange *exchange)
{
    struct tool *tool = tool_begin(exchange, sizeof *tool,
                                   (const char *[]){"lock_tokens", "outcome", "state", "reason", "end_session", NULL});
    struct lock_token tokens[PEEK_MESSAGES_MAX];
    enum settlement settlement;
    json_object *reason, *ends_session;
    struct error error;
    size_t count;
    if (tool == NULL || tool_fails(tool, read_source(tool, &error), &error) ||
        tool_fails(tool, read_settlement(tool, &settlement, &error), &error) ||
        tool_fails(tool, read_tokens(tool, tokens, &count, &error), &error) ||
        tool_fails(tool, json_optional(tool->arguments, "reason", json_type_string, &reason, &error), &error) ||
        tool_fails(tool, json_optional(tool->arguments, "end_session", json_type_boolean, &ends_session, &error),
                   &error))
        return;
    struct buffer value = {0}, amendments = {0};
    amqp_put_string(&value, json_bytes(reason));
    if (reason != NULL && settlement == SETTLE_DEAD_LETTER)
        amendment_put(&amendments, bytes_of_text(DEAD_LETTER_REASON), buffer_bytes(&value));
    json_set_number(tool->reply, "count", count);
    (json_object_get_boolean(ends_session) ? gateway_settle_and_end_session : gateway_settle)(
        exchange->gateway, tool->address, settlement, tokens, count, buffer_bytes(&amendments),
        tool_then(tool, tool_reply));
    buffer_free(&value);
    buffer_free(&amendments);
}
