#include "broker/amqp/outcome.h"

#include "broker/amqp/faults.h"
#include "broker/amqp/transactions.h"

struct outcome {
    struct call call;
    struct link *link;
    struct delivery delivery;
    enum amqp_code on_success;
    size_t bytes;
    LIST_ENTRY(outcome) in_link;
};

static void outcome_free(struct outcome *outcome)
{
    call_cancel(&outcome->call);
    client_remove_work(outcome->link->client, outcome->bytes);
    LIST_REMOVE(outcome, in_link);
    free(outcome);
}

static void finished(struct call *call, const struct error *failure)
{
    struct outcome *running = CONTAINER_OF(call, struct outcome, call);
    struct outcome outcome = *running;
    outcome_free(running);
    if (failure == NULL)
        outcome_answer(outcome.link, outcome.delivery, outcome.on_success);
    else if (status_ends_link(failure->code))
        link_fail(outcome.link, failure);
    else
        outcome_refuse(outcome.link, outcome.delivery, failure);
}

struct call *outcome_await(struct link *link, struct delivery delivery, enum amqp_code on_success, size_t bytes)
{
    struct outcome *outcome = memory_allocate(sizeof *outcome);
    *outcome = (struct outcome){
        .call = {.done = finished, .unhurried = delivery.settled && link->wire->attach.client_receives},
        .link = link,
        .delivery = delivery,
        .on_success = on_success,
        .bytes = bytes,
    };
    LIST_INSERT_HEAD(&link->outcomes, outcome, in_link);
    client_add_work(link->client, bytes);
    return &outcome->call;
}

void outcomes_abandon(struct link *link)
{
    struct outcome *outcome, *next;
    LIST_FOREACH_SAFE (outcome, &link->outcomes, in_link, next)
        outcome_free(outcome);
}

void outcome_answer(struct link *link, struct delivery delivery, enum amqp_code outcome)
{
    if (delivery.settled)
        return;
    if (delivery.transaction != NULL)
        amqp_link_settle_within(link->wire, delivery.id, delivery.transaction, outcome);
    else
        amqp_link_settle(link->wire, delivery.id, outcome, NULL);
}

/* A settlement that fails in one of these ways shows as a redelivery, which every receiver must expect. */
static bool is_ordinary_for_a_receiver(enum status code)
{
    return code == RB_LOCK_LOST || code == RB_SESSION_LOCK_LOST || code == RB_TIMEOUT || code == RB_BUSY;
}

void outcome_refuse(struct link *link, struct delivery delivery, const struct error *error)
{
    if (delivery.transaction != NULL)
        transactions_doom(link->client, delivery.transaction, error);
    if (!delivery.settled) {
        /* Never inside a transactional state, into which the Java SDK does not look. */
        struct amqp_fault fault = fault_of(error);
        amqp_link_settle(link->wire, delivery.id, AMQP_REJECTED, &fault);
    } else if (!link->wire->attach.client_receives || !is_ordinary_for_a_receiver(error->code)) {
        link_fail(link, error);
    }
}

bool outcome_screen(struct link *link, const struct amqp_arrival *arrival)
{
    struct error error;
    if (!farewell_admits(link, arrival)) {
        /* A client may send its discharge without waiting for the answer. */
        transactions_doom(link->client, &arrival->transaction,
                          &(struct error){RB_BUSY, "this node is draining, and has not taken all its messages"});
        return false;
    }
    if (arrival->kind == AMQP_ARRIVED_ABORTED)
        return false;
    if (arrival->kind == AMQP_ARRIVED_TOO_LARGE && arrival->format != 0 && link->wire->whole_bytes_max > 0 &&
        link->wire->whole_bytes_max < link->wire->message_bytes_max)
        error_set(&error, RB_TOO_LARGE, "a batch has at most %zu bytes: send a larger message by itself",
                  link->wire->whole_bytes_max);
    else if (arrival->kind == AMQP_ARRIVED_TOO_LARGE)
        error_set(&error, RB_TOO_LARGE, "the message or batch exceeds the %zu bytes that '%s' takes",
                  link->wire->message_bytes_max, link->path);
    else if (arrival->kind == AMQP_ARRIVED_NO_ROOM)
        error_set(&error, RB_BUSY,
                  "of messages that have arrived in part, a connection holds at most %d bytes, and a namespace "
                  "half of its memory",
                  AMQP_PARTIAL_BYTES_MAX);
    else if (arrival->kind == AMQP_ARRIVED_STALLED)
        error_set(&error, RB_BUSY, "the message was dropped, since nothing more of it came for %d s",
                  AMQP_ARRIVAL_STALL_MS / 1000);
    else
        return true;
    outcome_refuse(link, delivery_of(arrival), &error);
    return false;
}
