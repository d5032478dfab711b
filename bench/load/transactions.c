#include "bench/load/transactions.h"

#include <proton/engine.h>
#include <string.h>

enum { DECLARED = 0x33, TRANSACTIONAL_STATE = 0x34, ID_BYTES_MAX = 32 };

struct transaction {
    struct transaction *next_free;
    size_t count, answered, id_size;
    char id[ID_BYTES_MAX];
    struct stamp stamps[TRANSACTION_MESSAGES_MAX];
};

struct transactions {
    struct run *run;
    struct outgoing *outgoing;
    pn_link_t *sender, *coordinator;
    uint64_t last_tag;
    struct transaction *free;
    struct transaction pool[];
};

static void release(struct transactions *transactions, struct transaction *transaction)
{
    transaction->count = transaction->answered = 0;
    transaction->next_free = transactions->free;
    transactions->free = transaction;
}

struct transactions *transactions_new(struct run *run, struct outgoing *outgoing, pn_link_t *sender)
{
    size_t count = ((size_t)run->options->in_flight - 1) / run->options->transaction + 1;
    struct transactions *transactions = allocate_zeroed(sizeof *transactions + count * sizeof(struct transaction));
    transactions->run = run;
    transactions->outgoing = outgoing;
    transactions->sender = sender;
    for (size_t i = 0; i < count; i++)
        release(transactions, &transactions->pool[i]);
    transactions->coordinator = pn_sender(pn_link_session(sender), "coordinator");
    pn_terminus_set_type(pn_link_target(transactions->coordinator), PN_COORDINATOR);
    pn_link_open(transactions->coordinator);
    return transactions;
}

/* Proton holds it until the link has credit. */
static pn_delivery_t *transfer(struct transactions *transactions, struct transaction *transaction, pn_link_t *link,
                               const void *message, size_t size)
{
    transactions->last_tag++;
    pn_delivery_t *delivery = pn_delivery(link, pn_dtag((const char *)&transactions->last_tag, sizeof(uint64_t)));
    pn_delivery_set_context(delivery, transaction);
    pn_link_send(link, message, size);
    pn_link_advance(link);
    return delivery;
}

void transactions_begin(struct transactions *transactions)
{
    static const uint8_t DECLARE[] = {0x00, 0x53, 0x77, 0x00, 0x53, 0x31, 0x45}; /* amqp-value: declare [] */
    for (struct transaction *transaction; (transaction = transactions->free) != NULL;) {
        while (transaction->count < transactions->run->options->transaction &&
               run_next_send(transactions->run, &transaction->stamps[transaction->count]))
            transaction->count++;
        if (transaction->count == 0)
            return;
        transactions->free = transaction->next_free;
        transfer(transactions, transaction, transactions->coordinator, DECLARE, sizeof DECLARE);
    }
}

static void send_messages(struct transactions *transactions, struct transaction *transaction)
{
    struct outgoing *outgoing = transactions->outgoing;
    for (size_t i = 0; i < transaction->count; i++) {
        outgoing_stamp(outgoing, transactions->run->options, &transaction->stamps[i]);
        pn_delivery_t *delivery =
            transfer(transactions, transaction, transactions->sender, outgoing->bytes, outgoing->size);
        pn_data_t *state = pn_disposition_data(pn_delivery_local(delivery));
        pn_data_put_list(state);
        pn_data_enter(state);
        pn_data_put_binary(state, pn_bytes(transaction->id_size, transaction->id));
        pn_data_exit(state);
        pn_delivery_update(delivery, TRANSACTIONAL_STATE);
    }
}

static void commit(struct transactions *transactions, struct transaction *transaction)
{
    uint8_t size = (uint8_t)transaction->id_size;
    /* amqp-value: discharge [txn-id] */
    const uint8_t head[] = {0x00, 0x53, 0x77, 0x00, 0x53, 0x32, 0xc0, (uint8_t)(size + 3), 1, 0xa0, size};
    uint8_t discharge[sizeof head + ID_BYTES_MAX];
    memcpy(discharge, head, sizeof head);
    memcpy(discharge + sizeof head, transaction->id, size);
    transfer(transactions, transaction, transactions->coordinator, discharge, sizeof head + size);
}

static void read_id(struct transaction *transaction, pn_data_t *declared)
{
    pn_data_rewind(declared);
    pn_data_next(declared);
    pn_data_enter(declared);
    pn_data_next(declared);
    pn_bytes_t id = pn_data_get_binary(declared);
    transaction->id_size = smaller(id.size, ID_BYTES_MAX);
    if (id.size > 0)
        memcpy(transaction->id, id.start, transaction->id_size);
}

void transactions_on_outcome(struct transactions *transactions, pn_delivery_t *delivery)
{
    struct transaction *transaction = pn_delivery_get_context(delivery);
    uint64_t state = pn_delivery_remote_state(delivery);
    if (pn_delivery_link(delivery) == transactions->sender) { /* If it was refused, the commit will be too. */
        if (++transaction->answered == transaction->count)
            commit(transactions, transaction);
    } else if (state == DECLARED) {
        read_id(transaction, pn_disposition_data(pn_delivery_remote(delivery)));
        send_messages(transactions, transaction);
    } else {
        for (size_t i = 0; i < transaction->count; i++)
            run_on_outcome(transactions->run, &transaction->stamps[i], state == PN_ACCEPTED);
        release(transactions, transaction);
    }
}
