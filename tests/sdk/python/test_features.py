"""What this SDK puts on the wire for each feature. The JavaScript tests go into the rules of each."""

from datetime import timedelta

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusMessage, ServiceBusMessageState
from azure.servicebus.amqp import AmqpAnnotatedMessage, AmqpMessageProperties
from azure.servicebus.exceptions import (
    MessageNotFoundError,
    MessagingEntityDisabledError,
    ServiceBusQuotaExceededError,
)

from messaging import from_now, numbered, peek_all, receive, receive_one, receiver_of, send, take, texts


@pytest.fixture
def client(cluster, connect):
    return connect(cluster)


def test_messages_are_scheduled_and_cancelled(client, queue):
    later = from_now(hours=1).replace(microsecond=0)
    with client.get_queue_sender(queue) as sender:
        kept, cancelled = sender.schedule_messages([ServiceBusMessage("kept"), ServiceBusMessage("cancelled")], later)
        sender.cancel_scheduled_messages(cancelled)
        with pytest.raises(MessageNotFoundError):
            sender.cancel_scheduled_messages(cancelled)
        due = from_now(seconds=1).replace(microsecond=0)
        sender.send_messages(ServiceBusMessage("soon", scheduled_enqueue_time_utc=due))
    [soon] = take(client, queue, 1)
    assert (str(soon), soon.state) == ("soon", ServiceBusMessageState.ACTIVE)
    assert soon.enqueued_time_utc >= due
    [waiting] = peek_all(client, queue)
    assert (waiting.sequence_number, waiting.scheduled_enqueue_time_utc) == (kept, later)
    assert waiting.state == ServiceBusMessageState.SCHEDULED


def test_deferred_messages_are_fetched_and_settled_in_every_way(client, queue):
    send(client, queue, "completed", "dead", "abandoned", "deferred")
    with receiver_of(client, queue) as receiver:
        messages = receive(receiver, 4)
        numbers = [message.sequence_number for message in messages]
        for message in messages:
            receiver.defer_message(message)
        completed, dead, abandoned, deferred = receiver.receive_deferred_messages(numbers)
        assert completed.state == ServiceBusMessageState.DEFERRED
        receiver.renew_message_lock(completed)
        receiver.complete_message(completed)
        receiver.dead_letter_message(dead, reason="why", error_description="how")
        receiver.abandon_message(abandoned)
        receiver.defer_message(deferred)
        with pytest.raises(MessageNotFoundError):
            receiver.receive_deferred_messages(numbers)
    with receiver_of(client, queue, receive_mode="receiveanddelete") as receiver:
        assert texts(receiver.receive_deferred_messages(numbers[2:])) == ["abandoned", "deferred"]
    assert peek_all(client, queue) == []
    [dead] = take(client, queue, 1, sub_queue="deadletter")
    assert (dead.dead_letter_reason, dead.dead_letter_error_description) == ("why", "how")


def test_a_message_expires_after_its_time_to_live(cluster, client):
    queue = cluster.create_queue(dead_letter_expired=True)
    lives = {"brief": timedelta(seconds=1), "long": timedelta(days=40)}
    send(client, queue, *(ServiceBusMessage(body, time_to_live=life) for body, life in lives.items()))
    [dead] = take(client, queue, 1, sub_queue="deadletter")
    assert (str(dead), dead.dead_letter_reason) == ("brief", "TTLExpiredException")
    [left] = peek_all(client, queue)
    assert left.expires_at_utc == left.enqueued_time_utc + lives["long"]


def test_a_life_beyond_49_days_is_kept(client, queue):
    """This SDK cannot encode such a `time_to_live`, so the two times are set as the .NET SDK sets them."""
    times = AmqpMessageProperties(creation_time=1000, absolute_expiry_time=1000 + 365 * 86_400_000)
    send(client, queue, AmqpAnnotatedMessage(value_body="", properties=times))
    properties = take(client, queue, 1)[0].raw_amqp_message.properties
    assert timedelta(milliseconds=properties.absolute_expiry_time - properties.creation_time) == timedelta(days=365)


def test_a_received_message_that_is_sent_again_is_a_duplicate(cluster, client):
    queue = cluster.create_queue(duplicate_detection=True)
    send(client, queue, ServiceBusMessage("keyless"), ServiceBusMessage("keyed", partition_key="k"))
    send(client, queue, *take(client, queue, 2))
    assert peek_all(client, queue) == []
    with client.get_queue_sender(queue) as sender:
        first, again = (
            sender.schedule_messages(ServiceBusMessage(body, message_id="a"), from_now(hours=1)) for body in "12"
        )
    assert first == again


def test_a_forwarded_dead_letter_names_its_source(cluster, client, queue):
    middle = cluster.create_queue(forward_dead_letters_to=queue)
    send(client, cluster.create_queue(forward_to=middle), "moved")
    with receiver_of(client, middle) as receiver:
        receiver.dead_letter_message(receive_one(receiver), reason="why")
    [message] = take(client, queue, 1)
    assert (str(message), message.dead_letter_reason, message.dead_letter_source) == ("moved", "why", middle)


def test_one_receiver_iterates_over_every_partition(cluster, client):
    queue = cluster.create_queue(partitions=4)
    send(client, queue, *numbered(8))
    assert sorted(message.sequence_number >> 48 for message in peek_all(client, queue)) == [0, 0, 1, 1, 2, 2, 3, 3]
    with receiver_of(client, queue, prefetch_count=3, max_wait_time=60) as receiver:
        messages = [next(receiver) for _ in range(8)]
    assert sorted(texts(messages)) == numbered(8)


def test_a_batch_keeps_its_session_in_a_partitioned_queue(cluster, client):
    queue = cluster.create_queue(partitions=4, requires_session=True)
    with client.get_queue_sender(queue) as sender:
        sender.send_messages([ServiceBusMessage(body, session_id="a") for body in numbered(5)])
    assert texts(take(client, queue, 5, session_id=NEXT_AVAILABLE_SESSION)) == numbered(5)


def test_a_disabled_queue_and_a_full_one_raise_their_own_errors(cluster, client):
    disabled = cluster.create_queue(status="disabled")
    with pytest.raises(MessagingEntityDisabledError):
        send(client, disabled, "refused")
    with pytest.raises(MessagingEntityDisabledError):
        take(client, disabled, 1)
    with pytest.raises(ServiceBusQuotaExceededError):
        send(client, cluster.create_queue(max_size_mb=1), *["x" * 600_000] * 2)
