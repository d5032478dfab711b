"""Sending, peeking and receiving."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from azure.servicebus import ServiceBusMessage, ServiceBusMessageState, aio

from messaging import (
    Consumer,
    assert_nothing_comes,
    await_counts,
    numbered,
    receive,
    receive_one,
    send,
    take,
    texts,
)


def test_messages_come_in_order_and_go_when_completed(cluster, client, queue):
    before = datetime.now(UTC) - timedelta(seconds=1)
    send(client, queue, *numbered(5))
    after = datetime.now(UTC) + timedelta(seconds=1)

    with client.get_queue_receiver(queue) as receiver:
        messages = receive(receiver, 5)
        assert texts(messages) == numbered(5)
        assert [message.sequence_number for message in messages] == [1, 2, 3, 4, 5]
        assert len({message.lock_token for message in messages}) == 5
        for message in messages:
            assert message.delivery_count == 0
            assert message.state == ServiceBusMessageState.ACTIVE
            assert before <= message.enqueued_time_utc <= after
            assert message.locked_until_utc >= before + timedelta(minutes=1)
            receiver.complete_message(message)
        await_counts(cluster, queue, active=0)
        assert_nothing_comes(receiver)


def test_a_batch_and_a_list_arrive_as_their_messages(client, queue):
    with client.get_queue_sender(queue) as sender:
        batch = sender.create_message_batch()
        for body in numbered(300, "batch"):
            batch.add_message(ServiceBusMessage(body, message_id=body))
        sender.send_messages(batch)
        sender.send_messages([ServiceBusMessage(body, message_id=body) for body in numbered(3, "list")])

    messages = take(client, queue, 303)
    assert texts(messages) == numbered(300, "batch") + numbered(3, "list")
    assert [message.message_id for message in messages] == texts(messages)
    assert [message.sequence_number for message in messages] == list(range(1, 304))


def test_peeking_pages_through_the_queue_and_takes_nothing(client, queue):
    with client.get_queue_receiver(queue) as receiver:
        assert receiver.peek_messages(5) == []
        send(client, queue, *numbered(5))
        assert texts(receiver.peek_messages(2)) == numbered(5)[:2]
        assert texts(receiver.peek_messages(10)) == numbered(5)[2:]
        assert receiver.peek_messages(10) == []
        assert texts(receiver.peek_messages(1, sequence_number=4)) == ["message 3"]

        first, second = receive(receiver, 2)
        assert (str(first), first.delivery_count) == ("message 0", 0)
        assert texts(receiver.peek_messages(10, sequence_number=1)) == numbered(5), "locked messages show too"
        assert str(second) == "message 1"


@pytest.mark.parametrize("prefetch_count", [0, 7, 500])
@pytest.mark.parametrize("receive_mode", ["peeklock", "receiveanddelete"])
def test_each_mode_and_prefetch_delivers_every_message_once(cluster, client, queue, receive_mode, prefetch_count):
    send(client, queue, [ServiceBusMessage(body) for body in numbered(60)])

    with client.get_queue_receiver(queue, receive_mode=receive_mode, prefetch_count=prefetch_count) as receiver:
        bodies = []
        for message in receiver:
            bodies.append(str(message))
            assert message.delivery_count == 0
            if receive_mode == "peeklock":
                receiver.complete_message(message)
            if len(bodies) == 60:
                break
        assert bodies == numbered(60)
        await_counts(cluster, queue, active=0)
        assert_nothing_comes(receiver)


def test_a_waiting_receiver_gets_what_is_sent_later(cluster, connect, client, queue):
    with client.get_queue_receiver(queue, prefetch_count=1) as receiver:
        assert_nothing_comes(receiver)
        send(connect(cluster), queue, "late")
        assert str(receive_one(receiver)) == "late"


def test_receivers_on_different_nodes_share_the_messages(cluster, connect, queue):
    first, second, third = (connect(node) for node in cluster.nodes)
    with Consumer(first, queue) as one, Consumer(second, queue) as other:
        with third.get_queue_sender(queue) as sender:
            sent = 0
            while sent < 200 or not (one.done and other.done):
                sender.send_messages(ServiceBusMessage(f"message {sent}"))
                sent += 1
                assert sent < 20_000, "one receiver gets everything"
        await_counts(cluster, queue, active=0)
    assert sorted(texts(one.done + other.done)) == sorted(numbered(sent))


def test_a_name_may_have_slashes_and_any_case(cluster, connect, queue):
    name = cluster.create_queue(f"{queue}/Orders.EU_1")
    client = connect(cluster)
    send(client, name.upper(), "nested")
    assert texts(take(client, name.lower(), 1)) == ["nested"]
    assert cluster.counts(queue)["active"] == 0


def test_the_asyncio_client(cluster, queue):
    async def round_trip():
        async with (
            aio.ServiceBusClient.from_connection_string(cluster.connection_string, retry_total=0) as client,
            client.get_queue_sender(queue) as sender,
            client.get_queue_receiver(queue) as receiver,
        ):
            await sender.send_messages(ServiceBusMessage("async"))
            peeked = await receiver.peek_messages()
            (message,) = await receiver.receive_messages(max_wait_time=60)
            await receiver.renew_message_lock(message)
            await receiver.complete_message(message)
            return texts([*peeked, message])

    assert asyncio.run(round_trip()) == ["async", "async"]
    await_counts(cluster, queue, active=0)
