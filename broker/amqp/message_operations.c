/* The management operations on messages. */
#include "broker/amqp/intake.h"
#include "broker/amqp/operation.h"
#include "broker/amqp/render.h"
#include "broker/amqp/vocabulary.h"
#include "broker/model/envelope.h"
#include "proto/amqp/writer.h"

/* A peek's reply takes no further message once it has this many bytes. */
enum { PEEK_REPLY_BYTES = 1024 * 1024 };

struct tokens {
    struct lock_token items[TOKENS_PER_REQUEST_MAX];
    size_t count;
};

static enum status read_tokens(const struct request *request, struct tokens *tokens, struct error *error)
{
    struct amqp_value array;
    tokens->count = 0;
    if (operation_read_array(request, "lock-tokens", TOKENS_PER_REQUEST_MAX, &array, error) != RB_OK)
        return error->code;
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

struct sequences {
    uint64_t items[BATCH_MESSAGES_MAX];
    size_t count;
};

static enum status read_sequences(const struct request *request, uint32_t count_max, struct sequences *sequences,
                                  struct error *error)
{
    struct amqp_value array;
    sequences->count = 0;
    if (operation_read_array(request, "sequence-numbers", count_max, &array, error) != RB_OK)
        return error->code;
    struct amqp_cursor cursor = amqp_elements(array);
    for (int64_t number; sequences->count < array.count; sequences->count++) {
        if (!amqp_to_integer(amqp_next(&cursor), &number))
            return error_set(error, RB_INVALID, "a sequence number must be of type long");
        sequences->items[sequences->count] = (uint64_t)number;
    }
    return RB_OK;
}

/* The Go SDK names a session only by its link. Empty if the request is for none. */
static struct bytes session_of(const struct request *request)
{
    struct amqp_value id = request_argument(request, "session-id");
    return id.type != AMQP_NULL ? session_name_of(id) : operation_find_session(request).id;
}

static void renewed(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    for (size_t i = 0; i < request->result_count; i++)
        buffer_put_u64(&request->results, request->renew.locked_until_ms);
    struct reply reply = request_begin_reply(request);
    operation_put_array(reply, "expirations", AMQP_TIMESTAMP, request);
    request_end_reply(request, reply);
}

enum status renew_lock(struct request *request, struct error *error)
{
    struct tokens tokens;
    if (read_tokens(request, &tokens, error) != RB_OK)
        return error->code;
    request->result_count = tokens.count;
    request->call.done = renewed;
    gateway_renew(request_gateway(request), request->link->address, tokens.items, tokens.count, &request->renew);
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
        *settlement = SETTLE_DEFER;
    else
        return error_set(error, RB_INVALID, "'disposition-status' must be completed, abandoned, defered or suspended");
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

enum status update_disposition(struct request *request, struct error *error)
{
    struct tokens tokens;
    enum settlement settlement = SETTLE_COMPLETE;
    if (read_tokens(request, &tokens, error) != RB_OK || read_settlement(request, &settlement, error) != RB_OK)
        return error->code;
    struct address address = request->link->address;
    struct buffer amendments = {0};
    enum status status = read_amendments(request, settlement, &amendments, error);
    if (status == RB_OK && request->transaction != NULL) {
        status = transaction_settle(request->transaction, address, settlement, tokens.items, tokens.count,
                                    buffer_bytes(&amendments), error);
        operation_finish_step(request, status);
    } else if (status == RB_OK) {
        request->call.done = operation_done;
        gateway_settle(request_gateway(request), address, settlement, tokens.items, tokens.count,
                       buffer_bytes(&amendments), &request->call);
    }
    buffer_free(&amendments);
    return status;
}

static void add_message(struct peek_call *call, const struct outgoing_message *message, enum render_extent extent)
{
    struct request *request = request_of(&call->call);
    struct buffer *out = &request->results;
    size_t map = amqp_begin_map(out);
    amqp_put_string(out, bytes_of_text("message"));
    size_t binary = amqp_begin_binary(out);
    size_t offset = render_message(out, request->link->address, message, extent);
    amqp_end(out, binary);
    if (message->bulk != NULL && extent != RENDER_WITHOUT_BODY)
        request_add_bulk(request, (struct result_bulk){message->bulk, offset, map, binary});
    if (extent == RENDER_WITH_TOKEN) { /* Some SDKs look here, and the others inside the message. */
        amqp_put_string(out, bytes_of_text("lock-token"));
        amqp_put_uuid(out, message->token.bytes);
    }
    amqp_end(out, map);
}

static void found_peeked(struct peek_call *call, const struct outgoing_message *message)
{
    struct request *request = request_of(&call->call);
    bool omit_body = amqp_is_true(request_argument(request, "omit-message-body"));
    if (request->results.size < PEEK_REPLY_BYTES)
        add_message(call, message, omit_body ? RENDER_WITHOUT_BODY : RENDER_WHOLE);
}

static void found_deferred(struct peek_call *call, const struct outgoing_message *message)
{
    add_message(call, message, message->locked_until_ms != 0 ? RENDER_WITH_TOKEN : RENDER_WHOLE);
}

static void found_all(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    if (request->results.size == 0)
        request_succeed(request, 204);
    else
        request_reply_with_messages(request);
}

enum status peek_message(struct request *request, struct error *error)
{
    int64_t sequence, count;
    if (operation_read_integer(request, "from-sequence-number", INT64_MIN, &sequence, error) != RB_OK ||
        operation_read_integer(request, "message-count", 1, &count, error) != RB_OK)
        return error->code;
    request->peek.found = found_peeked;
    request->call.done = found_all;
    request_reserve(request, PEEK_REPLY_BYTES);
    gateway_peek(request_gateway(request), request->link->address, session_of(request), (uint64_t)MAX(sequence, 0),
                 (uint32_t)MIN(count, PEEK_MESSAGES_MAX), &request->peek);
    return RB_OK;
}

enum status receive_by_sequence_number(struct request *request, struct error *error)
{
    struct sequences sequences;
    int64_t locks;
    if (read_sequences(request, TOKENS_PER_REQUEST_MAX, &sequences, error) != RB_OK ||
        operation_read_integer(request, "receiver-settle-mode", 0, &locks, error) != RB_OK)
        return error->code;
    struct gateway *gateway = request_gateway(request);
    struct address address = request->link->address;
    struct receiver *receiver = NULL;
    if (gateway_check_use(gateway, address, USE_RECEIVE_SESSION, error) == RB_OK &&
        operation_need_session(request, &receiver, error) != RB_OK)
        return error->code;

    enum receive_mode mode = locks != 0 ? RECEIVE_PEEK_LOCK : RECEIVE_AND_DELETE;
    request->peek.found = found_deferred;
    request->call.done = found_all;
    request_reserve(request, PEEK_REPLY_BYTES);
    if (receiver != NULL)
        session_receive_deferred(receiver, mode, sequences.items, sequences.count, &request->peek);
    else
        gateway_receive_deferred(gateway, address, mode, sequences.items, sequences.count, &request->peek);
    return RB_OK;
}

/* An entry repeats its message's id, session and keys, which are taken from the message alone. */
static enum status read_scheduled(const struct request *request, struct amqp_value entry,
                                  struct incoming_message *message, struct error *error)
{
    size_t bytes_max = link_message_bytes_max(request->link);
    struct amqp_value encoded = amqp_map_get(entry, "message");
    if (encoded.type != AMQP_BINARY)
        return error_set(error, RB_INVALID, "it needs 'message', a binary");
    if (encoded.bytes.size > bytes_max)
        return error_set(error, RB_TOO_LARGE, "it exceeds the %zu bytes that the entity takes", bytes_max);
    *message = (struct incoming_message){encoded.bytes,
                                         encoded.bytes.data == request->enclosed_head ? request->enclosed_bulk : NULL};
    return intake_message(encoded.bytes, error);
}

static void numbered(struct schedule_call *call, uint64_t sequence)
{
    struct request *request = request_of(&call->call);
    buffer_put_u64(&request->results, sequence);
    request->result_count++;
}

static void scheduled(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    struct reply reply = request_begin_reply(request);
    operation_put_array(reply, "sequence-numbers", AMQP_LONG, request);
    request_end_reply(request, reply);
}

enum status schedule_message(struct request *request, struct error *error)
{
    struct amqp_value entries;
    if (operation_read_array(request, "messages", BATCH_MESSAGES_MAX, &entries, error) != RB_OK)
        return error->code;
    struct link *link = request->link;
    struct incoming_message *messages = memory_resize(NULL, entries.count, sizeof *messages);
    struct amqp_cursor cursor = amqp_elements(entries);
    for (size_t i = 0; i < entries.count; i++) {
        if (read_scheduled(request, amqp_next(&cursor), &messages[i], error) != RB_OK) {
            free(messages);
            return error_wrap(error, "message %zu to schedule", i + 1);
        }
    }
    request->schedule.numbered = numbered;
    request->call.done = scheduled;
    if (request->transaction != NULL) {
        transaction_schedule(request->transaction, link->address, messages, entries.count, &request->schedule);
    } else {
        gateway_schedule(request_gateway(request), link->address, messages, entries.count, &request->schedule);
        client_note_send(link->client);
    }
    free(messages);
    return RB_OK;
}

enum status cancel_scheduled_message(struct request *request, struct error *error)
{
    struct sequences sequences;
    if (read_sequences(request, BATCH_MESSAGES_MAX, &sequences, error) != RB_OK)
        return error->code;
    struct address address = request->link->address;
    if (request->transaction != NULL)
        return operation_finish_step(request, transaction_cancel_scheduled(request->transaction, address,
                                                                           sequences.items, sequences.count, error));
    request->call.done = operation_done;
    gateway_cancel_scheduled(request_gateway(request), address, sequences.items, sequences.count, &request->call);
    return RB_OK;
}

static void deleted(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    if (request->count.count == 0) {
        request_succeed(request, 204);
        return;
    }
    struct reply reply = request_begin_reply(request);
    amqp_put_string(reply.out, bytes_of_text("message-count"));
    amqp_put_int(reply.out, (int32_t)request->count.count);
    request_end_reply(request, reply);
}

enum status batch_delete_messages(struct request *request, struct error *error)
{
    int64_t count, before_ms;
    if (operation_read_integer(request, "message-count", 1, &count, error) != RB_OK ||
        operation_read_integer(request, "enqueued-time-utc", INT64_MIN, &before_ms, error) != RB_OK)
        return error->code;
    request->call.done = deleted;
    gateway_delete_batch(request_gateway(request), request->link->address, session_of(request),
                         (uint32_t)MIN(count, DELETE_BATCH_MAX), (uint64_t)MAX(before_ms, 0), &request->count);
    return RB_OK;
}
