"""Messages above 1 MB, which travel in pieces."""

import random

import pytest
from azure.servicebus import ServiceBusMessage, ServiceBusSubQueue
from azure.servicebus.amqp import AmqpAnnotatedMessage
from azure.servicebus.exceptions import MessageSizeExceededError

from cluster import wait_until
from messaging import await_counts, from_now, peek_all, receive, receive_one, send, take
from raw_amqp import (
    DATA,
    FLOW,
    PROPERTIES,
    TRANSFER,
    VALUE,
    Described,
    RefusedError,
    data_message,
    encode,
    sections,
)

BODY = random.Random(1).randbytes(2_500_000)
LARGE = {"max_message_size_kb": 4096}
BATCH_FORMAT = 0x80013700


def body_of(message):
    return b"".join(message.body)


def assert_bodies(messages, *bodies):
    """Keeps megabytes out of a failure's report."""
    assert [(len(body), hash(body)) for body in map(body_of, messages)] == [(len(body), hash(body)) for body in bodies]


@pytest.fixture
def queue(cluster):
    return cluster.create_queue(**LARGE)


def test_it_is_peeked_abandoned_deferred_and_dead_lettered(cluster, client, queue):
    send(client, queue, "before", ServiceBusMessage(BODY, subject="large", application_properties={"n": 1}), "after")
    assert cluster.counts(queue)["size_bytes"] > len(BODY)
    assert_bodies(peek_all(client, queue), b"before", BODY, b"after")
    with client.get_queue_receiver(queue) as receiver:
        before, large, after = receive(receiver, 3)
        assert_bodies([before, large, after], b"before", BODY, b"after")
        assert (large.subject, large.application_properties) == ("large", {b"n": 1})
        receiver.complete_message(before)
        receiver.abandon_message(large)
        for message in (receive_one(receiver), after):
            receiver.defer_message(message)
        large, after = receiver.receive_deferred_messages([2, 3])
        assert_bodies([large, after], BODY, b"after")
        receiver.dead_letter_message(large, reason="too heavy")
        receiver.complete_message(after)
    dead = take(client, queue, 1, sub_queue=ServiceBusSubQueue.DEAD_LETTER)
    assert_bodies(dead, BODY)
    assert dead[0].dead_letter_reason == "too heavy"
    wait_until("an empty queue", lambda: cluster.counts(queue)["size_bytes"] == 0)


def test_it_is_scheduled(cluster, connect, queue):
    client = connect(cluster)
    with client.get_queue_sender(queue) as sender:
        sender.cancel_scheduled_messages(sender.schedule_messages(ServiceBusMessage(BODY), from_now(hours=1)))
        sender.schedule_messages(ServiceBusMessage(BODY[1:], message_id="soon"), from_now(seconds=1))
        with pytest.raises(MessageSizeExceededError, match="unless it schedules a single message"):
            sender.schedule_messages([ServiceBusMessage(BODY[:700_000]) for _ in range(2)], from_now(hours=1))
    assert_bodies(take(client, queue, 1), BODY[1:])


def test_a_topic_copies_it_and_forwards_it_to_a_session_unless_the_target_is_too_narrow(cluster, connect):
    sessions = cluster.create_queue(requires_session=True, partitions=4, **LARGE)
    topic = cluster.create_topic(duplicate_detection=True, **LARGE)
    cluster.create_subscription(topic, "plain")
    cluster.create_subscription(topic, "onward", forward_to=sessions)
    cluster.create_subscription(topic, "refused", forward_to=cluster.create_queue())
    client = connect(cluster)
    send(client, topic, *[ServiceBusMessage(BODY, message_id="once", session_id="s") for _ in range(2)])
    assert_bodies(peek_all(client, (topic, "plain")), BODY)
    assert_bodies(take(client, sessions, 1, session_id="s"), BODY)
    dead = take(client, (topic, "refused"), 1, sub_queue=ServiceBusSubQueue.DEAD_LETTER)
    assert_bodies(dead, BODY)
    assert dead[0].dead_letter_reason == "MessageSizeExceeded"


def test_other_bodies_and_a_footer(cluster, connect, queue):
    client, rows = connect(cluster), [BODY[start : start + 1000] for start in range(0, 1_500_000, 1000)]
    send(
        client,
        queue,
        AmqpAnnotatedMessage(data_body=rows, footer={"sum": 1}),
        AmqpAnnotatedMessage(value_body={"rows": rows}),
    )
    data, value = (message.raw_amqp_message for message in take(client, queue, 2))
    assert (list(data.body), data.footer) == (rows, {b"sum": 1})
    assert value.body == {b"rows": rows}


def test_its_key_may_follow_its_body(cluster, connect, log_in):
    queue = cluster.create_queue(requires_session=True, partitions=4, **LARGE)
    connection = log_in(cluster)
    sender = connection.sender(queue)
    for session in "ab":
        connection.send(sender, data_message(BODY) + encode(Described(PROPERTIES, [*[None] * 10, session])))
        assert_bodies(take(connect(cluster), queue, 1, session_id=session), BODY)


@pytest.mark.parametrize(
    ("message", "message_format", "refusal"),
    [
        (data_message(BODY * 2), 0, "message-size-exceeded: .* exceeds the 4194304 bytes"),
        (data_message(data_message(BODY)), BATCH_FORMAT, "message-size-exceeded: a batch has at most 1048576 bytes"),
        (
            data_message(BODY) + encode(Described(PROPERTIES, [BODY[:70_000]])),
            0,
            "message-size-exceeded: .* properties",
        ),
        (data_message(BODY)[:-1], 0, "decode-error: .* cut short"),
        (data_message(BODY) + encode(Described(VALUE, 1)), 0, "decode-error: .* one amqp-value"),
        (data_message(BODY) + encode(Described(DATA, "text")), 0, "decode-error: .* format code"),
        (data_message(BODY) + encode("text"), 0, "decode-error: .* not an AMQP message section"),
    ],
    ids=["too large", "batch", "properties", "cut short", "mixed body", "wrong type", "no section"],
)
def test_a_bad_one_is_refused_and_the_link_goes_on(cluster, log_in, queue, message, message_format, refusal):
    connection = log_in(cluster)
    sender = connection.sender(queue)
    with pytest.raises(RefusedError, match=refusal):
        connection.send(sender, message, message_format)
    connection.send(sender, data_message(b"next"))
    await_counts(cluster, queue, active=1)


def test_it_obeys_the_window_and_comes_before_the_answer_to_a_drain(cluster, log_in, queue):
    connection = log_in(cluster)
    connection.send(connection.sender(queue), data_message(BODY))
    connection = log_in(cluster)
    receiver = connection.receiver(queue)
    connection.flow(receiver, 5, window=1)
    frames = [connection.expect(TRANSFER)]
    while frames[-1].fields[5]:
        connection.flow(receiver, 4, seen=1, drain=True, window=1)
        frames.append(connection.read())
        assert frames[-1].code == TRANSFER
    assert hash(sections(b"".join(frame.payload for frame in frames))[DATA]) == hash(BODY)
    assert connection.expect(FLOW).fields[5:7] == [5, 0]


def test_one_that_was_cut_short_is_not_deleted(cluster, connect, log_in, queue):
    client, connection = connect(cluster), log_in(cluster)
    send(client, queue, ServiceBusMessage(BODY))
    connection.flow(connection.receiver(queue, settled=True), 1, window=2)
    connection.expect(TRANSFER)
    connection.close()
    assert_bodies(take(client, queue, 1), BODY)


def test_the_leader_dies_midway_in_and_midway_out(fresh_cluster, log_in):
    cluster, message = fresh_cluster, data_message(BODY)
    queue = cluster.create_queue(**LARGE)
    leader = cluster.leader(queue)
    connection = log_in(cluster, cluster.follower(queue))
    sender = connection.sender(queue)
    for start in range(0, len(message), 50_000):
        if start == 2_000_000:
            leader.kill()
        fields = [sender, 0, b"tag", 0, False, start + 50_000 < len(message)]
        connection.write(TRANSFER, fields, message[start : start + 50_000])
    connection.await_outcomes()
    cluster.restart_killed()

    leader = cluster.leader(queue)
    connection = log_in(cluster, cluster.follower(queue))
    receiver = connection.receiver(queue, settled=True)
    connection.flow(receiver, 1, window=1)
    frames = [connection.expect(TRANSFER)]
    leader.kill()
    connection.flow(receiver, 0, seen=1)
    while frames[-1].fields[5]:
        frames.append(connection.expect(TRANSFER))
    assert hash(sections(b"".join(frame.payload for frame in frames))[DATA]) == hash(BODY)
