"""What a draining node waits for, frame by frame, and `node drain`."""

import contextlib
import http.client
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from azure.servicebus import TransportType

from cluster import PATIENCE_S, wait_until
from messaging import await_counts, numbered, send
from raw_amqp import ACCEPTED, CLOSE, FLOW, TRANSFER, RefusedError, data_message
from raw_dotnet import COMPLETE, Client, Coordinator, bodies, message

LINK_CREDIT = 6


def status_of(node, path="/$health"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", node.port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def begin_stopping(node):
    node.signal(signal.SIGTERM)
    wait_until("the node to turn unready", lambda: status_of(node) == 503)


def leaders_on(cluster, node):
    return cluster.cli("cluster", "status")["nodes"][node.id - 1]["leaders"]


def await_no_credit(connection):
    while connection.expect(FLOW).fields[LINK_CREDIT] != 0:
        pass


@pytest.mark.threads
def test_a_stopping_node_finishes_what_is_in_flight(start_cluster, log_in):
    cluster = start_cluster(drain_timeout="10m", handshake_timeout="1m")
    node = cluster.nodes[0]
    inputs, outputs = cluster.create_queue(), cluster.create_queue(max_message_size_kb=4096)
    sessions = cluster.create_queue(requires_session=True)
    with (
        contextlib.closing(Client(node.port, cluster.key_name, cluster.key)) as client,
        socket.create_connection(("127.0.0.1", node.port), PATIENCE_S) as web,
    ):
        client.send_link(inputs).send(message("held"), message("left"))
        client.send_link(sessions).send(message("in a session", "s"))
        receiver, session = client.receive_link(inputs), client.receive_link(sessions, "s")
        held, held_in_session = receiver.receive(), session.receive()
        coordinator = Coordinator(client.begin())
        web.sendall(b"GET /$health/live HTTP/1.1\r\n")

        uploader, large = log_in(cluster, node), data_message(bytes(2_000_000))
        parts = [large[start : start + 50_000] for start in range(0, len(large), 50_000)]
        upload = uploader.sender(outputs)
        for part in parts[:-1]:
            uploader.write(TRANSFER, [upload, 0, b"tag", 0, False, True], part)

        begin_stopping(node)
        assert status_of(node, "/$health/live") == 200
        with pytest.raises(RefusedError, match="amqp:connection:forced"):
            log_in(cluster, node)
        wait_until("the leaders to move", lambda: leaders_on(cluster, node) == 0)

        await_no_credit(uploader)
        uploader.write(TRANSFER, [upload, 0, b"tag", 0, False, False], parts[-1])
        assert uploader.await_outcomes() == ACCEPTED
        assert uploader.expect(CLOSE).fields[0].value[0] == "amqp:connection:forced"

        with coordinator.scope() as transaction:
            assert receiver.settle(held, transaction=transaction)[0]
            client.send_link(outputs).send(message("made"), transaction=transaction)
        client.management(sessions).set_state(session, b"state")
        assert session.settle(held_in_session) == (True, COMPLETE)
        with pytest.raises(RefusedError, match="amqp:connection:forced"):
            receiver.receive()

        assert not node.has_exited()
        web.sendall(b"\r\n")
        assert web.makefile("rb").read().startswith(b"HTTP/1.1 200")
    node.await_stop()
    await_counts(cluster, outputs, active=2)
    await_counts(cluster, sessions, active=0)
    with contextlib.closing(Client(cluster.port, cluster.key_name, cluster.key)) as client:
        assert bodies(client.receive_link(inputs).take()) == ["left"]


def test_the_wait_ends_with_the_timeout_or_a_second_signal(start_cluster, log_in):
    cluster = start_cluster(drain_timeout="10m")
    queue = cluster.create_queue()

    def hold_a_message(node):
        connection = log_in(cluster, node)
        connection.send(connection.sender(queue), data_message(b"never settled"))
        connection.receiver(queue, credit=1)
        connection.receive()
        return connection

    node = cluster.nodes[0]
    hold_a_message(node)
    begin_stopping(node)
    assert "is stopping" in cluster.run("node", "undrain", node.id).stderr
    node.stop()

    config = cluster.directory / "node-1" / "raftbus.conf"
    config.write_text(config.read_text().replace("10m", "1s"))
    cluster.restart_killed()
    wait_until("the node to be ready", lambda: status_of(node) == 200)
    connection = hold_a_message(node)
    node.stop()
    assert connection.expect(CLOSE)

    # With no node left to go to, nobody waits for ten minutes.
    for other in cluster.others():
        hold_a_message(other)
    for other in cluster.others():
        other.signal(signal.SIGTERM)
    for other in cluster.others():
        other.await_stop()


@pytest.mark.threads
def test_node_drain_reports_refuses_and_is_undone(fresh_cluster, log_in):
    cluster = fresh_cluster
    queue = cluster.create_queue(partitions=8)
    first, second, _ = cluster.nodes
    idle = log_in(cluster, first)
    assert cluster.run("node", "drain", 1).stdout.startswith("Node 1 is drained")
    assert idle.expect(CLOSE)
    assert (status_of(first), status_of(first, "/queue"), leaders_on(cluster, first)) == (503, 503, 0)
    assert "raftbus node undrain 1" in cluster.run("cluster", "status").stdout
    for _ in cluster.nodes:
        connection = log_in(cluster)
        connection.send(connection.sender(queue), data_message(b"through the shared port"))

    assert "would have no quorum" in cluster.run("node", "drain", 2).stderr
    assert status_of(second) == 200
    assert cluster.cli("node", "drain", 2, "--force")["leaders"] == 0
    assert "has no node 9" in cluster.run("node", "drain", 9).stderr
    assert "the node's id" in cluster.run("node", "drain", "one").stderr

    for node in first, second:
        assert not cluster.cli("node", "undrain", node.id)["draining"]
        assert status_of(node) == 200
        connection = log_in(cluster, node)
        connection.send(connection.sender(queue), data_message(b"back"))


@pytest.mark.parametrize("transport", list(TransportType))
def test_python_receivers_go_on_whichever_of_their_threads_sees_the_connection_end(fresh_cluster, connect, transport):
    cluster, count = fresh_cluster, 24
    node, queue = cluster.nodes[0], cluster.create_queue()
    way = {"transport_type": transport, "custom_endpoint_address": f"sb://localhost:{node.port}"}

    def receive(number):
        # By default the keep-alive thread reads for 0.2 s in 5. Here it does so for a third of the time, and in each
        # receiver at other moments.
        client = connect(node, retry_total=100, retry_mode="fixed", retry_backoff_factor=0.1, **way)
        with client.get_queue_receiver(queue, prefetch_count=1, keep_alive=1, socket_timeout=0.3 + number / 20) as link:
            attached.release()
            return len(link.receive_messages(1, max_wait_time=2 * PATIENCE_S))

    attached = threading.Semaphore(0)
    with ThreadPoolExecutor(count) as pool:
        received = pool.map(receive, range(count))
        assert all(attached.acquire(timeout=PATIENCE_S) for _ in range(count))
        time.sleep(2)  # The keep-alive threads begin.
        cluster.cli("node", "drain", node.id)
        cluster.cli("node", "undrain", node.id)
        send(connect(cluster), queue, *numbered(4 * count))
        assert list(received) == [1] * count
