"""Locks, delivery counts and the dead-letter queue. This SDK shows the count of earlier, failed deliveries."""

import time
from datetime import UTC, datetime

import pytest
from azure.servicebus import AutoLockRenewer, ServiceBusMessage
from azure.servicebus.exceptions import MessageLockLostError

from messaging import assert_nothing_comes, await_counts, receive, receive_one, send, take, texts


def test_an_abandoned_message_returns_to_the_front_and_is_counted(client, queue):
    send(client, queue, "first", "second")
    with client.get_queue_receiver(queue) as receiver:
        for failures in range(3):
            message = receive_one(receiver)
            assert (str(message), message.sequence_number, message.delivery_count) == ("first", 1, failures)
            receiver.abandon_message(message)


def test_a_locked_message_is_hidden_from_other_receivers(cluster, connect, client, queue):
    send(client, queue, "mine")
    with client.get_queue_receiver(queue) as holder, connect(cluster).get_queue_receiver(queue) as other:
        receive_one(holder)
        assert_nothing_comes(other)


def test_an_expired_lock_is_counted_and_its_token_is_dead(cluster, client_of):
    queue = cluster.create_queue(lock_duration="5s")
    client = client_of(queue)
    send(client, queue, "slow")
    with client.get_queue_receiver(queue) as slow, client.get_queue_receiver(queue) as other:
        first = receive_one(slow)
        second = receive_one(other)
        assert datetime.now(UTC) >= first.locked_until_utc
        assert (second.sequence_number, second.delivery_count) == (1, 1)
        assert second.lock_token != first.lock_token
        with pytest.raises(MessageLockLostError):
            slow.renew_message_lock(first)
        other.complete_message(second)
        await_counts(cluster, queue, active=0)


def test_renewing_moves_the_deadline(client, queue):
    send(client, queue, "kept")
    with client.get_queue_receiver(queue) as receiver:
        message = receive_one(receiver)
        deadline = message.locked_until_utc
        time.sleep(1)
        assert (receiver.renew_message_lock(message) - deadline).total_seconds() >= 0.9


def test_automatic_renewal_holds_a_message_past_its_lock_duration(cluster, connect):
    queue = cluster.create_queue(lock_duration="8s")
    client = connect(cluster.follower(queue))
    send(client, queue, "long job")
    with (
        AutoLockRenewer() as renewer,
        client.get_queue_receiver(queue, auto_lock_renewer=renewer) as receiver,
        client.get_queue_receiver(queue) as other,
    ):
        message = receive_one(receiver)
        assert other.receive_messages(max_wait_time=10) == []
        receiver.complete_message(message)
        await_counts(cluster, queue, active=0)


def test_dead_lettering_moves_a_message_with_its_reason(cluster, client, queue):
    send(client, queue, ServiceBusMessage("bad", application_properties={"kept": 1}), "no reason")
    with client.get_queue_receiver(queue) as receiver:
        explained, unexplained = receive(receiver, 2)
        receiver.dead_letter_message(explained, reason="Invalid", error_description="naïve {order}")
        receiver.dead_letter_message(unexplained)
        await_counts(cluster, queue, dead_lettered=2)
        assert receiver.peek_messages() == []

    with client.get_queue_receiver(queue, sub_queue="deadletter") as receiver:
        assert texts(receiver.peek_messages(5)) == ["bad", "no reason"]
        explained, unexplained = receive(receiver, 2)
        assert explained.sequence_number == 1
        assert explained.application_properties == {
            b"kept": 1,
            b"DeadLetterReason": b"Invalid",
            b"DeadLetterErrorDescription": "naïve {order}".encode(),
        }
        assert (unexplained.dead_letter_reason, unexplained.dead_letter_error_description) == (None, None)
        receiver.renew_message_lock(explained)
        receiver.complete_message(explained)
        receiver.abandon_message(unexplained)
        await_counts(cluster, queue, dead_lettered=1)
    assert texts(take(client, queue, 1, sub_queue="deadletter")) == ["no reason"]


def test_max_delivery_count_dead_letters_after_abandons_and_expiries(cluster, client_of):
    queue = cluster.create_queue(max_delivery_count=3, lock_duration="5s")
    client = client_of(queue)
    send(client, queue, "poison")
    with client.get_queue_receiver(queue) as receiver:
        for failures in range(2):
            message = receive_one(receiver)
            assert message.delivery_count == failures
            receiver.abandon_message(message)
        assert receive_one(receiver).delivery_count == 2

    (message,) = take(client, queue, 1, sub_queue="deadletter")
    assert (str(message), message.delivery_count) == ("poison", 3)
    assert message.dead_letter_reason == "MaxDeliveryCountExceeded"
    assert "3 delivery attempts" in message.dead_letter_error_description
    await_counts(cluster, queue, active=0)


def test_the_dead_letter_queue_has_no_delivery_limit(cluster, connect):
    queue = cluster.create_queue(max_delivery_count=1)
    client = connect(cluster)
    send(client, queue, "poison")
    with client.get_queue_receiver(queue) as receiver:
        receiver.abandon_message(receive_one(receiver))
    with client.get_queue_receiver(queue, sub_queue="deadletter") as receiver:
        for _ in range(3):
            receiver.abandon_message(receive_one(receiver))
    await_counts(cluster, queue, dead_lettered=1)
