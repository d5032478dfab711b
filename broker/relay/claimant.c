#include "broker/relay/claimant.h"

#include "base/quantity.h"
#include "broker/relay/joint.h"
#include "broker/relay/messages.h"

static const struct error VOID_ADDRESS = {RB_NOT_ALLOWED,
                                          "the rendezvous address is not valid, has been used, or has expired"};

struct claimant {
    struct joint joint;
    struct pipe_handler handler; /* until the sender consents */
    bool refuses;
    char *subprotocol;
};

static struct claimant *claimant_of(struct party *party)
{
    return CONTAINER_OF(party, struct claimant, joint.party);
}

static void on_consent(struct pipe_handler *handler, uint8_t kind, struct bytes message)
{
    struct claimant *claimant = CONTAINER_OF(handler, struct claimant, handler);
    struct party *party = &claimant->joint.party;
    if (kind != MESSAGE_CONSENT)
        return;
    if (claimant->refuses) {
        party_refuse(party, 410, &(struct error){RB_NOT_FOUND, "the sender has been refused"});
        return;
    }
    party_charge_to(party, reader_varint(&(struct reader){.rest = message}));
    pipe_adopt(party->pipe, &claimant->joint.handler);
    joint_open(&claimant->joint, bytes_of_text(claimant->subprotocol));
}

static void on_ended(struct pipe_handler *handler, enum pipe_ending ending)
{
    (void)ending;
    struct party *party = &CONTAINER_OF(handler, struct claimant, handler)->joint.party;
    party->pipe = NULL;
    party_refuse(party, 403, &VOID_ADDRESS);
}

static void claimant_free(struct party *party)
{
    struct claimant *claimant = claimant_of(party);
    joint_free(&claimant->joint);
    free(claimant->subprotocol);
    free(claimant);
}

static const struct party_class CLAIMANT = {.received = joint_received,
                                            .wrote = joint_wrote,
                                            .dismiss = joint_dismiss,
                                            .time_out = party_close,
                                            .free = claimant_free};

/* 0 if it accepts. */
static enum status read_refusal(const struct http_request *request, uint64_t *status, struct error *error)
{
    char *code = bytes_to_text(http_request_parameter(request, "sb-hc-statusCode"));
    *status = 0;
    enum status result = code[0] != '\0' ? number_parse(code, 400, 599, status, error) : RB_OK;
    free(code);
    return result == RB_OK ? RB_OK : error_wrap(error, "sb-hc-statusCode");
}

void claimant_serve(struct exchange *exchange, enum action action)
{
    const struct http_request *request = exchange->request;
    struct port_address port;
    struct error error = VOID_ADDRESS;
    uint64_t refusal = 0;
    if (!address_read_rendezvous(request, &port) ||
        (action == ACTION_ACCEPT && read_refusal(request, &refusal, &error) != RB_OK)) {
        exchange_fail(exchange, &error);
        return;
    }
    struct bytes subprotocols = http_request_header(request, "Sec-WebSocket-Protocol");
    struct claimant *claimant = NEW(struct claimant);
    *claimant = (struct claimant){.handler = {on_consent, NULL, on_ended},
                                  .refuses = refusal != 0,
                                  .subprotocol = bytes_to_text(http_take_element(&subprotocols, ','))};
    struct buffer claim = {0}, description = address_parameter(request, "sb-hc-statusDescription");
    buffer_put_u8(&claim, (uint8_t)action);
    buffer_put_varint(&claim, refusal);
    buffer_put(&claim, claimant->refuses ? buffer_bytes(&description) : bytes_of_text(claimant->subprotocol));
    buffer_free(&description);

    struct party *party = &claimant->joint.party;
    joint_take(&claimant->joint, &CLAIMANT, exchange);
    party->pipe = pipe_open(shard_pipes(party->shard), &port, &claimant->handler);
    pipe_send(party->pipe, MESSAGE_CLAIM, &claim);
}
