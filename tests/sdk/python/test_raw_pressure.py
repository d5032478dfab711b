"""Clients that take or give at the wrong pace meet back-pressure, and a node's memory stays bounded."""

import os
import time
from pathlib import Path

import pytest

from raw_amqp import DATA, FLOW, TRANSFER, VALUE, WIDE, RefusedError, data_message, frame, request_message

MIB = 1024 * 1024
# Each test offers well over this, so a node that buffered what it was offered would fail.
GROWTH_MAX = 100 * MIB
BODY_BYTES = 1_000_000


@pytest.fixture
def start_lean(start_cluster, monkeypatch):
    """AddressSanitizer would keep 256 MB of freed memory, and hide what is being measured."""
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1")
    return lambda nodes: start_cluster(nodes, cache_mb=16, request_timeout="2m")


def resident_bytes(node):
    return int(Path(f"/proc/{node.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def push_until_blocked(connection, push, times):
    """Returns how many pushes went through before the node stopped reading."""
    connection.socket.settimeout(2)
    for pushed in range(times):
        try:
            push()
        except TimeoutError:
            return pushed
    pytest.fail("the node never stopped reading")


def test_a_receiver_that_stops_reading(start_lean, log_in):
    cluster = start_lean(1)
    queue, count = cluster.create_queue(), 200
    filler = log_in(cluster)
    sender = filler.sender(queue)
    for number in range(count):
        filler.send(sender, data_message(bytes([number]) * BODY_BYTES))

    node = cluster.nodes[0]
    before = resident_bytes(node)
    stalled = log_in(cluster, node)
    stalled.receiver(queue, credit=WIDE, settled=True)
    time.sleep(3)
    assert resident_bytes(node) - before < GROWTH_MAX
    assert cluster.counts(queue)["active"] > count - 50
    assert [stalled.receive().sections[DATA][0] for _ in range(count)] == list(range(count))


def test_large_messages_that_stall_on_their_way_in_or_out(start_lean, log_in):
    cluster = start_lean(1)
    queue, node = cluster.create_queue(max_message_size_kb=102400), cluster.nodes[0]
    message = data_message(bytes(20 * BODY_BYTES))
    filler = log_in(cluster)
    sender = filler.sender(queue)
    for _ in range(2):
        filler.send(sender, message)  # The storage's buffers fill.
    before = resident_bytes(node)

    peek = request_message({"operation": "com.microsoft:peek-message"}, {"from-sequence-number": 1, "message-count": 1})
    for _ in range(10):
        reader = log_in(cluster, node)
        reader.receiver(f"{queue}/$management", credit=1)
        reader.transfer(reader.sender(f"{queue}/$management"), peek)
        writer = log_in(cluster, node)
        handle = writer.sender(queue)
        for start in range(0, 3 * BODY_BYTES, 60_000):
            writer.write(TRANSFER, [handle, 0, b"tag", 0, False, True], message[start : start + 60_000])
    filler.send(sender, data_message(bytes(2 * BODY_BYTES)))
    assert resident_bytes(node) - before < GROWTH_MAX
    assert cluster.counts(queue)["active"] == 3


@pytest.mark.parametrize("body_bytes", [1000, BODY_BYTES])
def test_a_sender_that_ignores_credit(start_lean, log_in, body_bytes):
    cluster = start_lean(3)
    queue = cluster.create_queue()
    node = cluster.leader(queue)
    connection = log_in(cluster, node)
    sender, message = connection.sender(queue), data_message(bytes(body_bytes))
    before = resident_bytes(node)

    for other in cluster.others(node):
        other.pause()  # Nothing commits: the slowest of disks.
    sent = push_until_blocked(connection, lambda: connection.transfer(sender, message), 2 * GROWTH_MAX // body_bytes)
    assert resident_bytes(node) - before < GROWTH_MAX

    for other in cluster.others(node):
        other.resume()
    connection.socket.settimeout(60)
    connection.await_outcomes(sent)
    assert cluster.counts(queue)["active"] == sent


def test_a_client_that_never_reads_its_answers(start_lean, log_in):
    cluster = start_lean(1)
    node = cluster.nodes[0]
    connection = log_in(cluster, node)
    before = resident_bytes(node)
    echoes = frame(FLOW, [0, WIDE, *[None] * 7, True]) * 10_000
    push_until_blocked(connection, lambda: connection.socket.sendall(echoes), 2 * GROWTH_MAX // len(echoes))
    assert resident_bytes(node) - before < GROWTH_MAX


def test_replies_without_credit_do_not_pile_up(cluster, log_in, queue):
    connection, node = log_in(cluster), f"{queue}/$management"
    connection.send(connection.sender(queue), data_message(bytes(BODY_BYTES)))
    sender, receiver = connection.sender(node), connection.receiver(node)
    peek = request_message({"operation": "com.microsoft:peek-message"}, {"from-sequence-number": 1, "message-count": 1})
    for _ in range(100):
        connection.transfer(sender, peek)
    with pytest.raises(RefusedError, match=r"server-busy: .* replies are waiting"):
        connection.await_outcomes(100)

    connection.flow(receiver, 1)
    assert len(connection.receive().sections[VALUE]["messages"]) == 1
