#include "broker/gateway/admission.h"

#include "broker/gateway/core.h"
#include "broker/model/operations.h"

enum { ADMIN_CREDITS = 10 };

struct meter *gateway_meter(struct gateway *gateway, uint64_t namespace_id)
{
    return meters_find(&gateway->meters, namespace_id);
}

struct waiting_call {
    struct ticket ticket;
    struct meter *meter;
    struct call *call;
};

static void finish_call(struct ticket *ticket, const struct error *refusal)
{
    struct waiting_call *waiting = CONTAINER_OF(ticket, struct waiting_call, ticket);
    waiting->meter->chores_ns += refusal == NULL ? ticket->bill.price_ns : 0;
    call_finish(&waiting->call, refusal);
    free(waiting);
}

static struct ticket *ticket_for(struct meter *meter, struct call *call, struct bill bill)
{
    struct waiting_call *waiting = NEW(struct waiting_call);
    waiting->ticket = (struct ticket){.called = finish_call, .bill = bill};
    waiting->meter = meter;
    call_start(&waiting->call, call);
    return &waiting->ticket;
}

bool gateway_has_room(struct gateway *gateway, uint64_t namespace_id)
{
    return line_has_room(gateway_meter(gateway, namespace_id));
}

bool gateway_is_overrun(struct gateway *gateway, uint64_t namespace_id)
{
    return line_is_overrun(gateway_meter(gateway, namespace_id));
}

void gateway_await_room(struct gateway *gateway, uint64_t namespace_id, struct call *call)
{
    struct meter *meter = gateway_meter(gateway, namespace_id);
    line_await_room(meter, ticket_for(meter, call, (struct bill){0}));
}

bool gateway_admit(struct gateway *gateway, uint64_t namespace_id, enum chore chore, struct call *call)
{
    /* For what happens before the namespace is known, or in the catalog on all nodes, where no meter can see it. */
    static const uint64_t prices_us[] = {
        [CHORE_CONNECT] = 400,    [CHORE_CONNECT_TLS] = 1500,  [CHORE_LISTEN] = 50,        [CHORE_HTTP] = 40,
        [CHORE_ADMIN_READ] = 400, [CHORE_ADMIN_CHANGE] = 2000, [CHORE_ADMIN_ENTITY] = 6000};
    struct meter *meter = gateway_meter(gateway, namespace_id);
    bool is_admin = chore >= CHORE_ADMIN_READ;
    struct bill bill = {.line = LINE_CHORES, .price_ns = 1000 * prices_us[chore], .patient = chore < CHORE_HTTP};
    struct error refusal;
    if ((is_admin && meter_check_credits(meter, &refusal) != RB_OK) || line_check(meter, &bill, &refusal) != RB_OK) {
        gateway_refuse(gateway, call, &refusal);
        return false;
    }
    meter_spend_credits(meter, is_admin ? ADMIN_CREDITS : 0);
    if (!meter->paced) {
        meter->chores_ns += bill.price_ns;
        return true;
    }
    line_enter(meter, ticket_for(meter, call, bill));
    return false;
}

struct waiting_request {
    struct ticket ticket;
    struct channel *channel;
    struct request *request;
};

static void pass_request_on(struct ticket *ticket, const struct error *refusal)
{
    struct waiting_request waiting = *CONTAINER_OF(ticket, struct waiting_request, ticket);
    free(CONTAINER_OF(ticket, struct waiting_request, ticket));
    if (refusal != NULL)
        channel_refuse(waiting.channel, waiting.request, refusal);
    else
        channel_enqueue(waiting.channel, waiting.request);
}

/* Each line holds what must stay in order. LINE_COUNT is for what operators and the cluster itself ask. */
static enum line_id line_of(uint8_t operation)
{
    switch (operation) {
    case OPERATION_SEND:
    case OPERATION_CANCEL:
    case OPERATION_RESERVE:
    case OPERATION_STAGE:
    case OPERATION_COMMIT:
    case OPERATION_TRANSFER:
    case OPERATION_RECOVER:
    case OPERATION_APPEND:
    case OPERATION_INSERT:
    case OPERATION_ADOPT:
    case OPERATION_LET_GO:
        return LINE_SENDING;
    case OPERATION_SETTLE:
    case OPERATION_SETTLE_LAST:
    case OPERATION_RENEW:
    case OPERATION_PEEK:
    case OPERATION_FETCH:
    case OPERATION_DELETE:
    case OPERATION_OPEN:
    case OPERATION_CREDIT:
    case OPERATION_DRAIN:
    case OPERATION_CLOSE:
    case OPERATION_RENEW_SESSION:
    case OPERATION_GET_STATE:
    case OPERATION_SET_STATE:
    case OPERATION_LIST_SESSIONS:
    case OPERATION_UPDATE:
    case OPERATION_BROWSE:
    case OPERATION_TALLY:
    case OPERATION_TAIL:
    case OPERATION_MEND:
    case OPERATION_READ:
        return LINE_RECEIVING;
    default:
        return LINE_COUNT;
    }
}

static struct bill bill_of(const struct entity *entity, const struct request *request, uint64_t carried_ns)
{
    uint8_t operation = request->operation.data[0];
    uint64_t replica_ns = PRICE_REQUEST_NS + request->operation.size * PRICE_WRITTEN_BYTE_NS +
                          request->messages * (PRICE_MESSAGE_NS + entity->sql_filter_count * PRICE_FILTER_NS);
    return (struct bill){.line = line_of(operation),
                         .price_ns = carried_ns + replica_ns * entity->partitions[0].members.count,
                         .stored_bytes = request->message_bytes,
                         .patient = request->essential};
}

/* As in Azure, each filter that a message meets costs a credit too. Peeks pay for what they find. */
static uint64_t credits_of(const struct entity *entity, const struct request *request)
{
    return request->messages * (1 + entity->sql_filter_count + entity->correlation_filter_count);
}

void admission_submit(struct channel *channel, struct request *request, uint64_t carried_ns)
{
    struct meter *meter = channel->meter;
    const struct entity *entity = catalog_group_entity(gateway_catalog(channel->gateway), channel->group);
    uint8_t operation = request->operation.data[0];
    if (entity == NULL || line_of(operation) == LINE_COUNT) {
        channel_enqueue(channel, request);
        return;
    }
    struct bill bill = bill_of(entity, request, carried_ns);
    struct error refusal;
    bool needs_credits = operation == OPERATION_SEND || operation == OPERATION_PEEK || operation == OPERATION_FETCH ||
                         operation == OPERATION_INSERT || operation == OPERATION_BROWSE;
    if ((needs_credits && meter_check_credits(meter, &refusal) != RB_OK) ||
        line_check(meter, &bill, &refusal) != RB_OK) {
        struct call *call = request->call;
        if (call != NULL)
            call_cancel(call);
        channel_refuse(channel, request, &refusal);
        gateway_refuse(channel->gateway, call, &refusal);
        return;
    }
    meter_spend_credits(meter, credits_of(entity, request));
    if (line_pass(meter, &bill)) {
        channel_enqueue(channel, request);
        return;
    }
    struct waiting_request *waiting = NEW(struct waiting_request);
    *waiting = (struct waiting_request){{.called = pass_request_on, .owner = channel, .bill = bill}, channel, request};
    line_enter(meter, &waiting->ticket);
}
