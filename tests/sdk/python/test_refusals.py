"""What is refused raises the SDK's own exception for it, and changes nothing."""

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import (
    MessageSizeExceededError,
    MessagingEntityNotFoundError,
    ServiceBusQuotaExceededError,
)

from messaging import receive_one, send, take, texts


@pytest.mark.parametrize("limit_kb", [4, 1024])
def test_a_message_past_the_size_limit(cluster, client_of, limit_kb):
    queue = cluster.create_queue(max_message_size_kb=limit_kb)
    client = client_of(queue)
    with client.get_queue_sender(queue) as sender:
        with pytest.raises(MessageSizeExceededError):
            sender.send_messages(ServiceBusMessage(bytes(limit_kb * 1024 + 1)))
        sender.send_messages(ServiceBusMessage("small"))
    assert [(str(message), message.sequence_number) for message in take(client, queue, 1)] == [("small", 1)]


def test_a_full_queue_takes_more_once_it_has_room(cluster, client_of):
    queue = cluster.create_queue(max_size_mb=1)
    client = client_of(queue)
    part = "x" * 100_000
    send(client, queue, *[part] * 10)
    with pytest.raises(ServiceBusQuotaExceededError):
        send(client, queue, [ServiceBusMessage("would fit"), ServiceBusMessage(part)])
    assert cluster.counts(queue)["active"] == 10

    take(client, queue, 1)
    send(client, queue, part)
    assert [message.sequence_number for message in take(client, queue, 10)] == list(range(2, 12))


def test_a_missing_queue(cluster, connect):
    client = connect(cluster)
    with pytest.raises(MessagingEntityNotFoundError, match="no-such-queue"):
        send(client, "no-such-queue", "lost")
    with pytest.raises(MessagingEntityNotFoundError):
        take(client, "no-such-queue", 1)


def test_a_deleted_queue_ends_its_links_and_a_new_one_starts_empty(cluster, client_of, queue):
    # This SDK drops the error of a detach that it reads during a send, and learns the cause when it attaches again.
    client = client_of(queue, retry_total=1)
    with client.get_queue_sender(queue) as sender, client.get_queue_receiver(queue) as receiver:
        sender.send_messages(ServiceBusMessage("old"))
        receive_one(receiver)
        cluster.cli("queue", "delete", queue, "--yes")
        with pytest.raises(MessagingEntityNotFoundError):
            sender.send_messages(ServiceBusMessage("lost"))
        with pytest.raises(MessagingEntityNotFoundError):
            receive_one(receiver)

    cluster.create_queue(queue)
    send(client, queue, "new")
    messages = take(client, queue, 1)
    assert (texts(messages), messages[0].sequence_number) == (["new"], 1)
