"""Bodies and properties come back as they were sent, also through the other SDK. This one reads strings as bytes."""

import json
import random
import subprocess
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.amqp import AmqpAnnotatedMessage, AmqpMessageBodyType, AmqpMessageHeader, AmqpMessageProperties

from cluster import PATIENCE_S
from messaging import receive, receive_one, send, take

RELAY = Path(__file__).parent.parent / "javascript" / "relay.js"
AN_ID = uuid.UUID("00112233-4455-6677-8899-aabbccddeeff")
DATA, VALUE, SEQUENCE = AmqpMessageBodyType.DATA, AmqpMessageBodyType.VALUE, AmqpMessageBodyType.SEQUENCE

# (what to send, the type and body that must arrive)
BODIES = [
    ({"data_body": b""}, (DATA, [b""])),
    ({"data_body": bytes(range(256))}, (DATA, [bytes(range(256))])),
    ({"data_body": [b"one", b"two", b"three"]}, (DATA, [b"one", b"two", b"three"])),
    ({"value_body": "zażółć 🚌"}, (VALUE, "zażółć 🚌".encode())),
    ({"value_body": -(2**31)}, (VALUE, -(2**31))),
    ({"value_body": AN_ID}, (VALUE, AN_ID)),
    ({"value_body": {"a": [1, {"b": None}], "c": 0.5}}, (VALUE, {b"a": [1, {b"b": None}], b"c": 0.5})),
    ({"sequence_body": [1, "two", True]}, (SEQUENCE, [[1, b"two", True]])),
    ({"sequence_body": [[1, 2], [3]]}, (SEQUENCE, [[1, 2], [3]])),
]

# name: (what to send, what must arrive)
PROPERTIES = {
    "text": ("zażółć 🚌", "zażółć 🚌".encode()),
    "empty": ("", b""),
    "long text": ("x" * 20_000, b"x" * 20_000),
    "int": (-(2**31), -(2**31)),
    "zero": (0, 0),
    "double": (0.1, 0.1),
    "true": (True, True),
    "false": (False, False),
    "null": (None, None),
    "uuid": (AN_ID, AN_ID),
    "binary": (bytearray(b"\0\xff"), b"\0\xff"),
    "time": (datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC), 1893553445000),
}

FIELDS = {
    "message_id": "an id",
    "correlation_id": "a correlation",
    "subject": "a subject",
    "content_type": "text/plain; charset=utf-8",
    "to": "there",
    "reply_to": "here",
    "reply_to_session_id": "a reply session",
    "session_id": "a key",
    "partition_key": "a key",
    "time_to_live": timedelta(days=3),
}


def body_of(message):
    return message.body_type, message.body if message.body_type == VALUE else list(message.body)


def full_message():
    properties = {name: sent for name, (sent, _) in PROPERTIES.items()}
    return ServiceBusMessage("full", application_properties=properties, **FIELDS)


def assert_is_full(message, added=()):
    assert str(message) == "full"
    assert {name: getattr(message, name) for name in FIELDS} == FIELDS
    expected = {name.encode(): arrived for name, (_, arrived) in PROPERTIES.items()}
    assert message.application_properties == {**expected, **dict(added)}


@pytest.mark.parametrize("batched", [False, True])
def test_every_kind_of_body(client, queue, batched):
    messages = [AmqpAnnotatedMessage(**sent) for sent, _ in BODIES]
    send(client, queue, *([messages] if batched else messages))

    expected = [arrived for _, arrived in BODIES]
    with client.get_queue_receiver(queue) as receiver:
        assert [body_of(message) for message in receiver.peek_messages(len(BODIES))] == expected
        assert [body_of(message) for message in receive(receiver, len(BODIES))] == expected


def test_every_property_survives_peeking_redelivery_and_dead_lettering(client, queue):
    send(client, queue, full_message())
    with client.get_queue_receiver(queue) as receiver:
        assert_is_full(receiver.peek_messages()[0])
        first = receive_one(receiver)
        assert_is_full(first)
        receiver.abandon_message(first)
        second = receive_one(receiver)
        assert_is_full(second)
        receiver.dead_letter_message(second, reason="r", error_description="d")

    (dead,) = take(client, queue, 1, sub_queue="deadletter")
    assert_is_full(dead, added={b"DeadLetterReason": b"r", b"DeadLetterErrorDescription": b"d"})


def test_the_sections_that_only_amqp_has(client, queue):
    sent = AmqpAnnotatedMessage(
        data_body=b"raw",
        header=AmqpMessageHeader(durable=True, priority=7),
        properties=AmqpMessageProperties(message_id=AN_ID, user_id=b"me", content_encoding="gzip", group_sequence=9),
        annotations={"x-opt-mine": "annotation"},
        footer={"checksum": 42},
    )
    send(client, queue, sent)

    raw = take(client, queue, 1)[0].raw_amqp_message
    assert (raw.header.durable, raw.header.priority) == (True, 7)
    properties = raw.properties
    assert (properties.message_id, properties.user_id) == (AN_ID, b"me")
    assert (properties.content_encoding, properties.group_sequence) == (b"gzip", 9)
    assert raw.annotations[b"x-opt-mine"] == b"annotation"
    assert raw.footer == {b"checksum": 42}


def test_a_received_message_can_be_sent_again_and_is_stamped_anew(client, queue):
    send(client, queue, ServiceBusMessage("again", application_properties={"kept": 1}, **FIELDS))
    with client.get_queue_receiver(queue) as receiver:
        receiver.abandon_message(receive_one(receiver))
        original = receive_one(receiver)
        send(client, queue, original)
        copy = receive_one(receiver)
    assert (str(copy), copy.application_properties) == ("again", {b"kept": 1})
    assert {name: getattr(copy, name) for name in FIELDS} == FIELDS
    assert (copy.sequence_number, copy.delivery_count) == (2, 0)
    assert copy.enqueued_time_utc >= original.enqueued_time_utc
    assert copy.lock_token != original.lock_token


def test_bodies_around_the_frame_size_and_up_to_the_limit(client, queue):
    sizes = [65_400, 65_536, 300_000, 1024 * 1024 - 128]
    bodies = [random.Random(size).randbytes(size) for size in sizes]
    send(client, queue, *map(ServiceBusMessage, bodies))

    with client.get_queue_receiver(queue) as receiver:
        assert b"".join(receiver.peek_messages(sequence_number=4)[0].body) == bodies[3]
        assert [b"".join(message.body) for message in receive(receiver, len(bodies))] == bodies


def test_a_message_crosses_to_the_javascript_sdk_and_back(cluster, connect, queue):
    client, way_back = connect(cluster), cluster.create_queue()
    properties = {"text": "zażółć 🚌", "int": -7, "double": 0.1, "flag": True}
    send(
        client,
        queue,
        ServiceBusMessage(bytes(range(256)), application_properties=properties, **FIELDS),
        AmqpAnnotatedMessage(value_body={"a": [1, None]}),
        AmqpAnnotatedMessage(sequence_body=[1, "two"]),
    )

    command = ["node", RELAY, cluster.connection_string, queue, way_back, "3"]
    data, value, sequence = json.loads(subprocess.check_output(command, timeout=PATIENCE_S))
    assert data["body"] == {"type": "Buffer", "data": list(range(256))}
    assert data["applicationProperties"] == properties
    assert (data["messageId"], data["subject"], data["timeToLive"]) == ("an id", "a subject", 3 * 86_400_000)
    assert (value["body"], sequence["body"]) == ({"a": [1, None]}, [1, "two"])

    data, value, sequence = take(client, way_back, 3)
    assert body_of(data) == (DATA, [bytes(range(256))])
    assert {name: getattr(data, name) for name in FIELDS} == FIELDS
    assert data.application_properties == {b"text": "zażółć 🚌".encode(), b"int": -7, b"double": 0.1, b"flag": True}
    assert body_of(value) == (VALUE, {b"a": [1, None]})
    assert body_of(sequence) == (SEQUENCE, [[1, b"two"]])
