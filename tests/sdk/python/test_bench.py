"""`raftbus bench`"""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import uuid

import pytest
from azure.servicebus import ServiceBusReceiveMode

from cluster import PATIENCE_S, binary, wait_until
from messaging import peek_all, send, take, texts


@pytest.fixture
def namespace(cluster):
    """A new one, in which the command's queues stand out."""
    name = f"bench-{uuid.uuid4().hex[:12]}"
    cluster.cli("namespace", "create", name)
    return f"--namespace={name}"


@contextlib.contextmanager
def running_on_a_terminal(cluster, *arguments):
    """A slow run without end. Once messages flow, yields its process and a function that gives what it has shown."""
    command = [binary(), "bench", f"--context={cluster.context}", "--rate=100", "--duration=1h", *arguments]
    screen, terminal = pty.openpty()
    shown = bytearray()

    def read():
        with contextlib.suppress(OSError):  # The process has ended.
            shown.extend(os.read(screen, 65536))
        return shown.decode()

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, text=True) as process:
        os.close(terminal)
        try:
            wait_until("progress", lambda: re.search(r" [1-9]\d* received", read()))
            yield process, read
        finally:
            process.kill()
            os.close(screen)


@pytest.mark.parametrize(("size", "plain_text"), [(16, True), (200_000, False)])
def test_it_measures_on_temporary_queues(cluster, namespace, edit_context, size, plain_text):
    options = [f"--size={size}", "--queues=3", "--in-flight=20", "--duration=1s"]
    report = cluster.cli("bench", namespace, "--context", edit_context(plain_text=plain_text), *options)
    assert report["sent"] == report["acknowledged"] == report["received"] > 0
    assert (report["missing"], report["duplicated"], report["queues"], report["tls"]) == (0, 0, 3, not plain_text)
    waits = [report["received_us"][name] for name in ("p50", "p90", "p99", "p999", "max")]
    assert waits == sorted(waits)
    assert waits[0] > 0
    assert cluster.cli("queue", "list", namespace)["queues"] == []


def test_an_interrupt_ends_it_in_order(cluster, namespace):
    with running_on_a_terminal(cluster, namespace) as (process, _):
        assert len(cluster.cli("queue", "list", namespace)["queues"]) == 1
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0
    assert "0 missing, 0 duplicated" in output
    assert cluster.cli("queue", "list", namespace)["queues"] == []


def test_it_leaves_a_named_queue_empty_and_takes_nobody_elses_messages(cluster, connect, queue):
    assert 0 < cluster.cli("bench", "--queue", queue, "--rate=10", "--duration=1s")["received"] <= 10
    assert cluster.counts(queue)["active"] == 0

    with running_on_a_terminal(cluster, "--queue", queue) as (process, read):
        send(connect(cluster), queue, "precious")
        wait_until("the complaint", lambda: "somebody else's message" in read())
        assert process.wait(PATIENCE_S) == 1
    refused = cluster.run("bench", "--queue", queue)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "holds messages" in refused.stderr
    assert texts(peek_all(connect(cluster), queue)) == ["precious"]
    assert take(connect(cluster), queue, 1)[0].delivery_count == 0


def test_a_missing_message_fails_it(cluster, connect, queue):
    with running_on_a_terminal(cluster, "--queue", queue, "--timeout=5s", "--json") as (process, _):
        mode = ServiceBusReceiveMode.RECEIVE_AND_DELETE
        with connect(cluster).get_queue_receiver(queue, receive_mode=mode) as rival:
            assert rival.receive_messages(max_wait_time=PATIENCE_S)
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=PATIENCE_S)
    report = json.loads(output)
    assert process.returncode == 1
    assert report["missing"] == report["acknowledged"] - report["received"] > 0


@pytest.mark.parametrize(
    ("settings", "option", "cause"),
    [
        ({"requires_session": True}, "--rate=1", "requires sessions"),
        ({"status": "send-disabled"}, "--rate=1", "the broker closed a link: "),
        ({"max_message_size_kb": 1}, "--size=5000", "a send was refused: "),
        ({}, "--size=15", "--size: "),
        ({}, "--duration=10", "--duration: '10' is not a duration"),
        ({}, "--queues=2", "either --queue or --queues"),
    ],
)
def test_a_failure_names_its_cause(cluster, settings, option, cause):
    result = cluster.run("bench", "--queue", cluster.create_queue(**settings), option)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def test_a_certificate_for_another_host_is_refused(cluster, namespace, edit_context):
    # Another spelling of 127.0.0.1, which the certificate does not have.
    context = edit_context(plain_text=False, client_endpoint=f"sb://127.1:{cluster.port}")
    result = cluster.run("bench", namespace, "--context", context)
    assert result.returncode == 1
    assert "mismatch" in result.stderr
    assert cluster.cli("queue", "list", namespace)["queues"] == []
