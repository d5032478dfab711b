#include "tests/simulator/consumer.h"

static struct consumer *consumer_of(struct inbox *inbox)
{
    return CONTAINER_OF(inbox, struct consumer, inbox);
}

static void take(struct consumer *consumer, const struct outgoing_message *message)
{
    struct grant *grant = ledger_delivered(consumer->ledger, consumer->subqueue, consumer->mode, message);
    if (grant == NULL)
        return;
    if (consumer->credit-- == 0)
        ledger_fail(consumer->ledger, grant->message, "was delivered without credit");
    if (consumer->is_alone && message->sequence <= consumer->last_sequence)
        ledger_fail(consumer->ledger, grant->message, "was delivered out of order");
    consumer->last_sequence = message->sequence;
    if (consumer->mode == RECEIVE_PEEK_LOCK)
        consumer->locked(consumer->owner, consumer->ledger, grant);
}

static bool on_offered(struct inbox *inbox, const struct outgoing_message *message)
{
    struct consumer *consumer = consumer_of(inbox);
    struct timeline *timeline = consumer->simulation->timeline;
    bool takes = timeline->now_ms >= consumer->stalled_until_ms && !timeline_chance(timeline, 3);
    if (takes)
        take(consumer, message);
    else
        simulation_count(consumer->simulation, COVERED_DECLINED);
    if (!consumer->is_alone && timeline_chance(timeline, 1))
        consumer_close(consumer);
    return takes;
}

static void give_credit(struct consumer *consumer)
{
    consumer->credit = (uint32_t)timeline_between(consumer->simulation->timeline, 0, CONSUMER_CREDIT_MAX);
    receiver_set_credit(inbox_receiver(&consumer->inbox), consumer->credit);
}

static void on_drained(struct inbox *inbox)
{
    struct consumer *consumer = consumer_of(inbox);
    if (!consumer->draining)
        timeline_fail(consumer->simulation->timeline, "a drain was answered that nobody asked for");
    simulation_count(consumer->simulation, COVERED_DRAINS);
    consumer->draining = false;
    consumer->credit = 0;
    if (timeline_chance(consumer->simulation->timeline, 50))
        give_credit(consumer);
}

void consumer_open(struct consumer *consumer, uint32_t node, struct ledger *ledger, enum subqueue subqueue,
                   enum receive_mode mode)
{
    struct address address = subqueue == SUBQUEUE_MAIN ? main_queue(ledger->entity) : dead_letters(ledger->entity);
    inbox_open(&consumer->inbox, consumer->simulation->world, node, address, mode, 0);
    consumer->inbox.offered = on_offered;
    consumer->inbox.drained = on_drained;
    consumer->ledger = ledger;
    consumer->subqueue = subqueue;
    consumer->mode = mode;
    consumer->draining = false;
    consumer->stalled_until_ms = consumer->last_sequence = 0;
    ledger->has_deleting_receivers |= mode == RECEIVE_AND_DELETE;
    give_credit(consumer);
}

void consumer_stir(struct consumer *consumer)
{
    struct timeline *timeline = consumer->simulation->timeline;
    if (!consumer_is_open(consumer) || !world_is_running(consumer->simulation->world, consumer->inbox.node))
        return;
    if (timeline->now_ms >= consumer->stalled_until_ms)
        receiver_resume(inbox_receiver(&consumer->inbox));
    uint64_t choice = timeline_between(timeline, 1, 100);
    if (choice <= 70) {
        give_credit(consumer);
    } else if (choice <= 90) {
        consumer->draining = true;
        receiver_drain(inbox_receiver(&consumer->inbox));
    } else if (choice <= 94) {
        consumer->stalled_until_ms = timeline->now_ms + (UINT64_C(30) << timeline_between(timeline, 0, 8));
    } else if (!consumer->is_alone) {
        consumer_close(consumer);
    }
}

void consumer_close(struct consumer *consumer)
{
    inbox_close(&consumer->inbox);
}
