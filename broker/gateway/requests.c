/* Turns the operations of gateway.h into requests to partitions. */
#include "broker/gateway/core.h"
#include "broker/model/operations.h"

static bool strip_suffix(struct bytes *path, const char *text)
{
    struct bytes suffix = bytes_of_text(text);
    if (path->size < suffix.size || !bytes_equal_ignoring_case(bytes_after(*path, path->size - suffix.size), suffix))
        return false;
    path->size -= suffix.size;
    return true;
}

enum status gateway_resolve(struct gateway *gateway, uint64_t namespace_id, struct bytes path, struct address *address,
                            struct error *error)
{
    struct bytes name = path;
    bool dead_letters = strip_suffix(&name, "/$DeadLetterQueue");
    const struct name_space *space = catalog_namespace(gateway_catalog(gateway), namespace_id);
    const struct entity *entity = space != NULL ? catalog_find_entity(space, name) : NULL;
    if (entity == NULL) {
        path.size = MIN(path.size, ERROR_TEXT_BYTES_MAX - 100); /* The SDKs look for the end of the sentence. */
        return error_set(error, RB_NOT_FOUND, "The messaging entity '%.*s' could not be found.", BYTES_FORMAT(path));
    }
    *address = (struct address){entity->id, dead_letters ? SUBQUEUE_DEAD_LETTER : SUBQUEUE_MAIN};
    return RB_OK;
}

static void submit(struct gateway *gateway, struct address address, struct request *request, struct call *call)
{
    struct error error;
    struct channel *channel = gateway_channel(gateway, address.entity, &error);
    if (channel != NULL) {
        channel_submit(channel, request, call);
        return;
    }
    buffer_free(&request->operation);
    free(request);
    gateway_refuse(gateway, call, &error);
}

static enum status check_send(struct address address, size_t count, size_t bytes, struct error *error)
{
    if (address.subqueue != SUBQUEUE_MAIN)
        return error_set(error, RB_NOT_ALLOWED, "messages cannot be sent to a dead-letter queue");
    if (count > BATCH_MESSAGES_MAX)
        return error_set(error, RB_TOO_LARGE, "a batch holds at most %d messages, not %zu", BATCH_MESSAGES_MAX, count);
    if (bytes > BATCH_BYTES_MAX)
        return error_set(error, RB_TOO_LARGE, "a send holds at most %d bytes, not %zu", BATCH_BYTES_MAX, bytes);
    return RB_OK;
}

void gateway_send(struct gateway *gateway, struct address address, const struct incoming_message *messages,
                  size_t count, struct call *call)
{
    struct error error;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += messages[i].encoded.size;
    if (check_send(address, count, bytes, &error) != RB_OK) {
        gateway_refuse(gateway, call, &error);
        return;
    }
    struct request *request = request_new(OPERATION_SEND);
    buffer_reserve(&request->operation, bytes + 3 * count + 20);
    buffer_put_varint(&request->operation, count);
    for (size_t i = 0; i < count; i++)
        buffer_put_sized(&request->operation, messages[i].encoded);
    submit(gateway, address, request, call);
}

static bool refuse_token_count(struct gateway *gateway, size_t count, struct call *call)
{
    if (count >= 1 && count <= TOKENS_PER_REQUEST_MAX)
        return false;
    struct error error;
    error_set(&error, RB_INVALID, "a request takes 1 to %d lock tokens, not %zu", TOKENS_PER_REQUEST_MAX, count);
    gateway_refuse(gateway, call, &error);
    return true;
}

static struct request *settlement_request(uint32_t queue, enum settlement settlement, const struct lock_token *tokens,
                                          size_t count, struct bytes amendments)
{
    struct request *request = request_new(OPERATION_SETTLE);
    buffer_put_varint(&request->operation, queue);
    buffer_put_u8(&request->operation, (uint8_t)settlement);
    buffer_put_sized(&request->operation, amendments);
    buffer_put(&request->operation, bytes_of(tokens, count * sizeof *tokens));
    return request;
}

void gateway_settle(struct gateway *gateway, struct address address, enum settlement settlement,
                    const struct lock_token *tokens, size_t count, struct bytes amendments, struct call *call)
{
    if (refuse_token_count(gateway, count, call))
        return;
    if (amendments.size > PROPERTIES_BYTES_MAX) {
        struct error error;
        error_set(&error, RB_TOO_LARGE, "the modified properties exceed %d bytes", PROPERTIES_BYTES_MAX);
        gateway_refuse(gateway, call, &error);
        return;
    }
    submit(gateway, address, settlement_request(queue_number(address), settlement, tokens, count, amendments), call);
}

void gateway_dispose(struct channel *channel, uint32_t queue, enum settlement settlement, struct lock_token token)
{
    struct request *request = settlement_request(queue, settlement, &token, 1, (struct bytes){0});
    request->essential = true;
    channel_submit(channel, request, NULL);
}

static void on_renewed(struct call *call, struct reader *result)
{
    CONTAINER_OF(call, struct renew_call, call)->locked_until_ms = reader_varint(result);
}

void gateway_renew(struct gateway *gateway, struct address address, const struct lock_token *tokens, size_t count,
                   struct renew_call *call)
{
    if (refuse_token_count(gateway, count, &call->call))
        return;
    struct request *request = request_new(OPERATION_RENEW);
    request->answered = on_renewed;
    buffer_put_varint(&request->operation, queue_number(address));
    buffer_put(&request->operation, bytes_of(tokens, count * sizeof *tokens));
    submit(gateway, address, request, &call->call);
}

static void on_peeked(struct call *call, struct reader *content, struct bytes body)
{
    struct peek_call *peek = CONTAINER_OF(call, struct peek_call, call);
    struct outgoing_message message = message_facts_read(content, body);
    peek->found(peek, &message);
}

void gateway_peek(struct gateway *gateway, struct address address, uint64_t sequence, uint32_t count,
                  struct peek_call *call)
{
    struct request *request = request_new(OPERATION_PEEK);
    request->item = on_peeked;
    buffer_put_varint(&request->operation, queue_number(address));
    buffer_put_varint(&request->operation, sequence);
    buffer_put_varint(&request->operation, MIN(count, (uint32_t)PEEK_MESSAGES_MAX));
    submit(gateway, address, request, &call->call);
}
