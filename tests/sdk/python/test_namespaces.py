"""Tiers and limits as clients and operators meet them. How work is shared is in tests/scenario/tiers_test.c."""

import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage, TransportType
from azure.servicebus.exceptions import (
    MessageSizeExceededError,
    ServiceBusQuotaExceededError,
    ServiceBusServerBusyError,
)

from administration import Space
from cluster import wait_until
from messaging import numbered, send, take, texts
from observing import events, samples
from raw_amqp import CLOSE, FLOW, RefusedError, data_message
from rest import Rest, read_reply


@pytest.fixture
def node(start_cluster):
    """A cluster of its own, since reserved units slow every other namespace."""
    return start_cluster(nodes=1, messaging_units=8)


def update(space, *flags):
    return space.cli("namespace", "update", space.name, *flags)["quotas"]


def log_in_to(space, connection):
    assert connection.log_in("PLAIN", f"\0{space.root['name']}\0{space.root['primary_key']}".encode()) == 0
    return connection.open()


def metric(space, name, node=None, **labels):
    token = json.loads(Path(space.cluster.context).read_text())["token"]
    text = space.ask("GET", "/$metrics", token=f"Bearer {token}", node=node).body.decode()
    return sum(samples(text, f"raftbus_namespace_{name}", bus=space.name, **labels))


def test_units_are_checked_reserved_and_given_back(node):
    made = node.cli("namespace", "create", "big", "--messaging-units", 8, "--max-storage-mb", 5, "--max-connections", 7)
    assert (made["tier"], made["quotas"]["max_storage_mb"], made["quotas"]["max_connections"]) == ("premium", 5, 7)
    space = Space(node)
    for flags, cause in [
        (["--messaging-units", 1], "the cluster has 8 messaging units, and other namespaces hold 8"),
        (["--messaging-units", 3], "must be 1, 2, 4, 8 or 16"),
        (["--tier", "standard", "--messaging-units", 1], "only the tier premium"),
        (["--autoscale-min", 4, "--autoscale-max", 2], "autoscale-min must be"),
    ]:
        assert cause in space.refusal("namespace", "update", space.name, *flags)
        assert cause in space.refusal("namespace", "create", "other", *flags)
    node.cli("namespace", "delete", "big", "--yes")
    assert update(space, "--autoscale-min", 2, "--autoscale-max", 4)["messaging_units"] == 2
    assert space.ask("GET", "/$namespaceinfo").text("MessagingUnits") == "2"
    assert update(space, "--tier", "standard").items() >= {"messaging_units": 0, "autoscale_max": 0}.items()
    assert space.ask("GET", "/$namespaceinfo").text("MessagingSKU") == "Standard"


def test_deletion_asks_first_and_ends_its_links(cluster, dial):
    space = Space(cluster)
    space.cli("queue", "create", "q")
    connection = log_in_to(space, dial(cluster))
    connection.send(connection.sender("q"), data_message(b"a"))
    assert "--yes" in space.refusal("namespace", "delete", space.name)
    assert space.cli("queue", "show", "q")["counts"]["active"] == 1

    cluster.cli("namespace", "delete", space.name, "--yes")
    with pytest.raises(RefusedError):
        connection.receive()
    assert space.ask("GET", "/q").status == 401
    cluster.cli("namespace", "create", space.name)
    assert space.cli("queue", "list")["queues"] == []


@pytest.mark.threads
def test_a_flood_is_slowed_by_credit_and_scales_up(node, dial):
    space = Space(node)
    space.cli("queue", "create", "q")
    update(space, "--autoscale-max", 2, "--autoscale-window", "1s", "--autoscale-cool-down", "1s")
    connection = log_in_to(space, dial(node))
    sender = connection.sender("q")
    credit = connection.expect(FLOW).fields[6]

    def flood():
        for _ in range(credit):
            connection.transfer(sender, data_message(bytes(8000)))
        connection.await_outcomes(credit)
        return events(node.nodes[0].log(), msg="autoscaled a namespace", namespace=space.name, to_units="2")

    wait_until("a step up", flood)
    assert metric(space, "autoscale_steps_total", step="up") >= 1
    assert metric(space, "throttled_total") > 0
    assert metric(space, "refusals_total") == 0


def test_one_unit_takes_messages_in_pieces_and_batches_whole(node, connect):
    space, bodies = Space(node), [os.urandom(size) for size in (900_000, 200_000, 200_000)]
    space.cli("queue", "create", "q")
    update(space, "--messaging-units", 1)
    client, (single, *batch) = connect(space.connection_string), map(ServiceBusMessage, bodies)
    send(client, "q", single, batch)
    assert [b"".join(message.body) for message in take(client, "q", 3)] == bodies


def test_a_full_namespace_can_still_be_received_from(space, sdk):
    update(space, "--max-storage-mb", 1)
    space.cli("queue", "create", "q")
    stored = []

    def refusal_of(body):
        try:
            send(sdk, "q", body)
        except ServiceBusQuotaExceededError as refusal:
            return str(refusal)
        stored.append(body)
        return None

    assert (refusal_of("a" * 600_000), refusal_of("b" * 600_000)) == (None, None)
    # The other nodes learn a moment later what is stored, and what is freed.
    assert "max-storage-mb" in wait_until("a refusal", lambda: refusal_of("c"))
    assert texts(take(sdk, "q", len(stored))) == stored
    wait_until("room", lambda: refusal_of("d") is None)
    assert texts(take(sdk, "q", 1)) == ["d"]


@pytest.mark.threads
def test_connections_are_counted_over_all_nodes(space, dial):
    update(space, "--max-connections", 2)
    first, *others = space.cluster.nodes
    held = [log_in_to(space, dial(first)) for _ in range(2)]
    for other in others:
        with pytest.raises(RefusedError, match="max-connections"):
            raise RefusedError(log_in_to(space, dial(other)).expect(CLOSE).fields[0])
    held[0].close()

    def get_in():
        with contextlib.suppress(RefusedError):
            return log_in_to(space, dial(others[0]))

    wait_until("a free seat", get_in)


def test_websockets_and_waiting_rest_receivers_are_connections_too(space, connect):
    update(space, "--max-connections", 1)
    space.cli("queue", "create", "q")
    node = space.cluster.nodes[0]
    rest = Rest(space.cluster, node, space.token())
    endpoint = f"sb://localhost:{node.port}"
    client = connect(
        space.connection_string, transport_type=TransportType.AmqpOverWebsocket, custom_endpoint_address=endpoint
    )
    with client.get_queue_sender("q") as sender:
        sender.send_messages(ServiceBusMessage("a"))
        assert sum(metric(space, "connections", each) for each in space.cluster.nodes) == 1
        wait_until("a refusal", lambda: b"max-connections" in rest.take("q/$DeadLetterQueue", timeout=1).body)
        rest.send("q", b"b")
    wait_until("a free seat", lambda: rest.take("q/$DeadLetterQueue", timeout=1).status == 204)


def test_rest_bodies_wait_for_memory_unread(start_cluster):
    node = start_cluster(nodes=1, shards=1, request_timeout="6s", handshake_timeout="1m")
    space, body = Space(node), bytes(300_000)
    update(space, "--max-buffered-mb", 1)
    space.cli("queue", "create", "q")
    rest = Rest(node, token=space.token())
    head = rest.request("POST", "q/messages", f"Content-Length: {len(body)}")

    slow, slow_stream = rest.dial()
    slow.sendall(head)
    wait_until("its reservation", lambda: metric(space, "buffered_bytes") == len(body))
    late, late_stream = rest.dial()
    late.sendall(head)
    read_reply(late_stream).assert_refused(503, "Nothing has happened")
    slow.sendall(body)
    assert read_reply(slow_stream).status == 201
    for each in slow, slow_stream, late, late_stream:
        each.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: rest.send("q", body), range(4)))
    assert space.cli("queue", "show", "q")["counts"]["active"] == 5
    wait_until("its memory", lambda: metric(space, "buffered_bytes") == 0)


def test_standard_throttles_as_azure_does(space, sdk):
    update(space, "--tier", "standard")
    space.cli("queue", "create", "q")
    with sdk.get_queue_sender("q") as sender:
        with pytest.raises(MessageSizeExceededError):
            sender.send_messages(ServiceBusMessage(bytes(257 * 1024)))
        accepted = []

        def send_until_busy():
            while len(accepted) < 50_000:
                batch = numbered(1000)
                sender.send_messages([ServiceBusMessage(text) for text in batch])
                accepted.extend(batch)

        with pytest.raises(ServiceBusServerBusyError, match="50009"):
            send_until_busy()
    assert space.cli("queue", "show", "q")["counts"]["active"] == len(accepted)


def test_a_backup_brings_the_tier_back(node, tmp_path):
    space = Space(node)
    quotas = update(space, "--messaging-units", 2, "--max-storage-mb", 9)
    node.cli("backup", "create", tmp_path / "backup")
    node.cli("namespace", "delete", space.name, "--yes")
    space.cli("backup", "restore", tmp_path / "backup", "--yes")
    assert node.cli("namespace", "show", space.name)["quotas"] == quotas
