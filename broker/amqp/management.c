#include "broker/amqp/management.h"

#include "broker/amqp/intake.h"
#include "broker/amqp/render.h"
#include "broker/amqp/vocabulary.h"
#include "proto/amqp/writer.h"

static struct gateway *gateway_of(const struct request *request)
{
    return request->link->client->gateway;
}

static enum status read_integer(const struct request *request, const char *name, int64_t *integer, struct error *error)
{
    if (!amqp_to_integer(request_argument(request, name), integer))
        return error_set(error, RB_INVALID, "the request needs '%s', an integer", name);
    return RB_OK;
}

struct tokens {
    struct lock_token items[TOKENS_PER_REQUEST_MAX];
    size_t count;
};

static enum status read_tokens(const struct request *request, struct tokens *tokens, struct error *error)
{
    struct amqp_value array = request_argument(request, "lock-tokens");
    tokens->count = 0;
    if ((array.type != AMQP_ARRAY && array.type != AMQP_LIST) || array.count == 0 ||
        array.count > TOKENS_PER_REQUEST_MAX)
        return error_set(error, RB_INVALID, "the request needs 'lock-tokens', an array of 1 to %d uuids",
                         TOKENS_PER_REQUEST_MAX);
    struct amqp_cursor cursor = amqp_elements(array);
    for (; tokens->count < array.count; tokens->count++) {
        struct amqp_value token = amqp_next(&cursor);
        if (token.type != AMQP_UUID)
            return error_set(error, RB_INVALID, "a lock token must be of type uuid, not %s",
                             amqp_type_name(token.type));
        bytes_copy(tokens->items[tokens->count].bytes, token.bytes);
    }
    return RB_OK;
}

static void renewed(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (failure != NULL) {
        request_fail(request, failure);
        return;
    }
    struct reply reply = request_begin_reply(request);
    amqp_put_string(reply.out, bytes_of_text("expirations"));
    size_t array = amqp_begin_array(reply.out, AMQP_TIMESTAMP, (uint32_t)request->result_count);
    for (size_t i = 0; i < request->result_count; i++)
        buffer_put_u64(reply.out, request->renew.locked_until_ms);
    amqp_end(reply.out, array);
    request_end_reply(request, reply);
}

static enum status renew_lock(struct request *request, struct error *error)
{
    struct tokens tokens;
    if (read_tokens(request, &tokens, error) != RB_OK)
        return error->code;
    request->result_count = tokens.count;
    request->call.done = renewed;
    gateway_renew(gateway_of(request), request->link->address, tokens.items, tokens.count, &request->renew);
    return RB_OK;
}

static void add_peeked(struct peek_call *call, const struct outgoing_message *message, enum render_extent extent)
{
    struct request *request = request_of(&call->call);
    struct buffer *out = &request->results;
    if (out->size >= PEEK_REPLY_BYTES)
        return;
    size_t map = amqp_begin_map(out);
    amqp_put_string(out, bytes_of_text("message"));
    size_t binary = amqp_begin_binary(out);
    render_message(out, request->link->address.entity, message, extent);
    amqp_end(out, binary);
    amqp_end(out, map);
}

static void found_whole(struct peek_call *call, const struct outgoing_message *message)
{
    add_peeked(call, message, RENDER_WHOLE);
}

static void found_without_body(struct peek_call *call, const struct outgoing_message *message)
{
    add_peeked(call, message, RENDER_WITHOUT_BODY);
}

static void peeked(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (failure != NULL) {
        request_fail(request, failure);
    } else if (request->results.size == 0) {
        request_succeed(request, 204);
    } else {
        struct reply reply = request_begin_reply(request);
        amqp_put_string(reply.out, bytes_of_text("messages"));
        size_t list = amqp_begin_list(reply.out);
        buffer_put(reply.out, buffer_bytes(&request->results));
        amqp_end(reply.out, list);
        request_end_reply(request, reply);
    }
}

static enum status peek_message(struct request *request, struct error *error)
{
    int64_t sequence, count;
    if (read_integer(request, "from-sequence-number", &sequence, error) != RB_OK ||
        read_integer(request, "message-count", &count, error) != RB_OK)
        return error->code;
    if (count < 1)
        return error_set(error, RB_INVALID, "'message-count' must be at least 1, not %" PRId64, count);
    if (request_argument(request, "session-id").type != AMQP_NULL)
        return error_set(error, RB_UNSUPPORTED, "message sessions are not supported");
    struct amqp_value omit_body = request_argument(request, "omit-message-body");
    request->peek.found = omit_body.type == AMQP_BOOLEAN && omit_body.boolean ? found_without_body : found_whole;
    request->call.done = peeked;
    request_reserve(request, PEEK_REPLY_BYTES);
    gateway_peek(gateway_of(request), request->link->address, (struct bytes){0}, (uint64_t)MAX(sequence, 0),
                 (uint32_t)MIN(count, PEEK_MESSAGES_MAX), &request->peek);
    return RB_OK;
}

static enum status read_settlement(const struct request *request, enum settlement *settlement, struct error *error)
{
    struct bytes status = amqp_text(request_argument(request, "disposition-status"));
    if (bytes_equal_text(status, "completed"))
        *settlement = SETTLE_COMPLETE;
    else if (bytes_equal_text(status, "abandoned"))
        *settlement = SETTLE_ABANDON;
    else if (bytes_equal_text(status, "suspended"))
        *settlement = SETTLE_DEAD_LETTER;
    else if (bytes_equal_text(status, "defered")) /* The protocol's own spelling. */
        return error_set(error, RB_UNSUPPORTED, "deferring a message is not supported");
    else
        return error_set(error, RB_INVALID, "'disposition-status' must be completed, abandoned or suspended");
    return RB_OK;
}

static enum status read_amendments(const struct request *request, enum settlement settlement, struct buffer *amendments,
                                   struct error *error)
{
    if (settlement == SETTLE_COMPLETE)
        return RB_OK;
    if (settlement == SETTLE_DEAD_LETTER &&
        (intake_amendment(amendments, bytes_of_text(DEAD_LETTER_REASON), request_argument(request, "deadletter-reason"),
                          error) != RB_OK ||
         intake_amendment(amendments, bytes_of_text(DEAD_LETTER_DESCRIPTION),
                          request_argument(request, "deadletter-description"), error) != RB_OK))
        return error->code;
    return intake_amendments(amendments, request_argument(request, "properties-to-modify"), error);
}

static void settled(struct call *call, const struct error *failure)
{
    if (failure != NULL)
        request_fail(request_of(call), failure);
    else
        request_succeed(request_of(call), 200);
}

static enum status update_disposition(struct request *request, struct error *error)
{
    struct tokens tokens;
    enum settlement settlement = SETTLE_COMPLETE;
    if (read_tokens(request, &tokens, error) != RB_OK || read_settlement(request, &settlement, error) != RB_OK)
        return error->code;
    struct buffer amendments = {0};
    enum status status = read_amendments(request, settlement, &amendments, error);
    if (status == RB_OK) {
        request->call.done = settled;
        gateway_settle(gateway_of(request), request->link->address, settlement, tokens.items, tokens.count,
                       buffer_bytes(&amendments), &request->call);
    }
    buffer_free(&amendments);
    return status;
}

static const struct operation {
    const char *name;
    unsigned rights; /* any one will do */
    /* On success the request is the operation's to answer. */
    enum status (*start)(struct request *request, struct error *error);
} OPERATIONS[] = {
    {"com.microsoft:renew-lock", RIGHT_LISTEN, renew_lock},
    {"com.microsoft:peek-message", RIGHT_LISTEN, peek_message},
    {"com.microsoft:update-disposition", RIGHT_LISTEN, update_disposition},
};

static enum status start(struct request *request, struct error *error)
{
    struct bytes name = amqp_text(request_property(request, "operation"));
    for (const struct operation *operation = OPERATIONS; operation < OPERATIONS + ARRAY_LENGTH(OPERATIONS);
         operation++) {
        if (!bytes_equal_text(name, operation->name))
            continue;
        if (credentials_check(request->link->client, request->link->path, operation->rights, error) != RB_OK)
            return error->code;
        return operation->start(request, error);
    }
    return error_set(error, RB_UNSUPPORTED, "the operation '%.*s' is not supported", BYTES_FORMAT(name));
}

void management_serve(struct request *request)
{
    struct error error;
    if (start(request, &error) != RB_OK)
        request_fail(request, &error);
}
