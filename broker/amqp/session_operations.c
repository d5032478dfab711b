/* The management operations on message sessions. */
#include "broker/amqp/operation.h"
#include "broker/amqp/vocabulary.h"
#include "broker/model/envelope.h"
#include "proto/amqp/writer.h"

enum { SESSIONS_PER_PAGE_MAX = 1000 };

static void renewed(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    struct reply reply = request_begin_reply(request);
    amqp_put_string(reply.out, bytes_of_text("expiration"));
    amqp_put_timestamp(reply.out, (int64_t)request->renew.locked_until_ms);
    request_end_reply(request, reply);
}

enum status renew_session_lock(struct request *request, struct error *error)
{
    struct receiver *receiver;
    if (operation_need_session(request, &receiver, error) != RB_OK)
        return error->code;
    request->call.done = renewed;
    session_renew(receiver, &request->renew);
    return RB_OK;
}

static void found_state(struct state_call *call, struct bytes state)
{
    amqp_put_binary(&request_of(&call->call)->results, state);
}

static void got_state(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    struct reply reply = request_begin_reply(request);
    amqp_put_string(reply.out, bytes_of_text("session-state"));
    amqp_put_value(reply.out, amqp_decode(buffer_bytes(&request->results)));
    request_end_reply(request, reply);
}

enum status get_session_state(struct request *request, struct error *error)
{
    struct receiver *receiver;
    if (operation_need_session(request, &receiver, error) != RB_OK)
        return error->code;
    request_reserve(request, BATCH_BYTES_MAX);
    request->state.found = found_state;
    request->call.done = got_state;
    session_get_state(receiver, &request->state);
    return RB_OK;
}

enum status set_session_state(struct request *request, struct error *error)
{
    struct amqp_value value = request_argument(request, "session-state");
    if (value.type != AMQP_BINARY && value.type != AMQP_NULL)
        return error_set(error, RB_INVALID, "'session-state' must be of type binary, not %s",
                         amqp_type_name(value.type));
    struct receiver *receiver;
    if (operation_need_session(request, &receiver, error) != RB_OK)
        return error->code;
    /* An empty state clears it too, as in Azure: the Go SDK sends its nil so. */
    const struct bytes *state = value.type == AMQP_BINARY && value.bytes.size > 0 ? &value.bytes : NULL;
    if (request->transaction != NULL)
        return operation_finish_step(request,
                                     transaction_set_session_state(request->transaction, receiver, state, error));
    request->call.done = operation_done;
    session_set_state(receiver, state, &request->call);
    return RB_OK;
}

static void found_session(struct sessions_call *call, struct bytes session)
{
    struct request *request = request_of(&call->call);
    amqp_put_array_text(&request->results, session_id_of(session));
    request->result_count++;
}

static void listed(struct call *call, const struct error *failure)
{
    struct request *request = request_of(call);
    if (operation_failed(call, failure))
        return;
    if (request->result_count == 0) {
        request_succeed(request, 204);
        return;
    }
    int64_t skip = 0;
    amqp_to_integer(request_argument(request, "skip"), &skip);
    struct reply reply = request_begin_reply(request);
    amqp_put_string(reply.out, bytes_of_text("skip"));
    amqp_put_int(reply.out, (int32_t)MIN((uint64_t)skip + request->result_count, INT32_MAX));
    operation_put_array(reply, "sessions-ids", AMQP_STRING, request); /* The protocol's own spelling. */
    request_end_reply(request, reply);
}

enum status get_message_sessions(struct request *request, struct error *error)
{
    int64_t since_ms, skip, top;
    if (operation_read_integer(request, "last-updated-time", INT64_MIN, &since_ms, error) != RB_OK ||
        operation_read_integer(request, "skip", 0, &skip, error) != RB_OK ||
        operation_read_integer(request, "top", 1, &top, error) != RB_OK)
        return error->code;
    request_reserve(request, (size_t)MIN(top, SESSIONS_PER_PAGE_MAX) * SESSION_ID_BYTES_MAX);
    request->sessions.found = found_session;
    request->call.done = listed;
    /* The end of time, which each SDK rounds in its own way, asks for the sessions that have messages. */
    gateway_list_sessions(request_gateway(request), request->link->address,
                          since_ms >= LATEST_TIME_MS ? NEVER : (uint64_t)MAX(since_ms, 0), (uint64_t)skip,
                          (uint32_t)MIN(top, SESSIONS_PER_PAGE_MAX), &request->sessions);
    return RB_OK;
}
