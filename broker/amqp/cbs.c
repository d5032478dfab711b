#include "broker/amqp/cbs.h"

/* `type` and `expiration` are ignored: the Python SDK calls a SAS token "jwt", and only the token's expiry is signed.
 */
static enum status put_token(struct request *request, struct error *error)
{
    if (!bytes_equal_text(amqp_text(request_property(request, "operation")), "put-token"))
        return error_set(error, RB_UNSUPPORTED, "the only operation of $cbs is put-token");
    return credentials_put_token(request->link->client, amqp_text(amqp_body_value(&request->message)),
                                 amqp_text(request_property(request, "name")), error);
}

static void answer(struct request *request, const struct error *failure)
{
    if (failure != NULL && failure->code == RB_UNAUTHORIZED)
        audit_count_bad_credential(request_gateway(request));
    if (failure != NULL)
        request_fail(request, failure);
    else
        request_succeed(request, 202);
}

static void catalog_arrived(struct call *call, const struct error *failure)
{
    struct error error;
    if (failure == NULL && put_token(request_of(call), &error) != RB_OK)
        failure = &error;
    answer(request_of(call), failure);
}

void cbs_serve(struct request *request)
{
    struct client *client = request->link->client;
    if (!client->wire.trusted && ++client->credentials.untrusted_requests > CBS_UNTRUSTED_REQUESTS_MAX) {
        /* The request is freed with its link. */
        amqp_connection_close(&client->wire, AMQP_UNAUTHORIZED_ACCESS, "none of %d tokens was valid",
                              CBS_UNTRUSTED_REQUESTS_MAX);
        return;
    }
    struct error error;
    enum status status = put_token(request, &error);
    if (status == RB_UNAUTHORIZED && !gateway_catalog_is_current(client->gateway)) {
        request->call.done = catalog_arrived;
        gateway_await_catalog(client->gateway, &request->call);
    } else {
        answer(request, status != RB_OK ? &error : NULL);
    }
}
