"""The programs in examples/, run as a user runs them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import PATIENCE_S
from messaging import await_counts, send

EXAMPLES = Path(__file__).parents[3] / "examples"
COMMANDS = {
    "JavaScript": ["node", EXAMPLES / "javascript" / "send-and-receive.js"],
    "Python": [sys.executable, EXAMPLES / "python" / "send_and_receive.py"],
}

each_example = pytest.mark.parametrize("language", COMMANDS)


def start(language, connection_string, *arguments, **variables):
    environment = {**os.environ, "SERVICEBUS_CONNECTION_STRING": connection_string, **variables}
    return subprocess.Popen([*COMMANDS[language], *arguments], env=environment, stdout=subprocess.PIPE, text=True)


def finish(example):
    """The lines that it has yet to print."""
    with example:
        lines = example.stdout.read().splitlines()
    assert example.wait(PATIENCE_S) == 0
    return lines


def transcript(language, count):
    return [f"{verb:8} Hello {n} from {language}" for n in range(1, count + 1) for verb in ("sent", "received")]


def test_the_examples_with_their_defaults_and_over_tls(fresh_cluster):
    cluster = fresh_cluster
    cluster.create_queue("demo")
    for language in COMMANDS:
        assert finish(start(language, cluster.connection_string)) == transcript(language, 5)
        await_counts(cluster, "demo", active=0)

    # Node.js takes a private CA only as it starts, so this is also the JavaScript SDK's test of TLS.
    secure = cluster.connection_string.replace(";UseDevelopmentEmulator=true", "")
    assert finish(start("JavaScript", secure, "2", NODE_EXTRA_CA_CERTS=cluster.ca_file)) == transcript("JavaScript", 2)


@each_example
def test_an_example_goes_on_while_the_leader_is_killed(fresh_cluster, language):
    cluster = fresh_cluster
    cluster.create_queue("demo")
    leader = cluster.leader("demo")
    example = start(language, cluster.follower("demo").connection_string, "100")
    lines = [example.stdout.readline().rstrip() for _ in range(10)]
    leader.kill()
    assert example.poll() is None
    assert lines + finish(example) == transcript(language, 100)
    await_counts(cluster, "demo", active=0)


@each_example
def test_an_example_reconnects_when_its_own_node_is_killed(fresh_cluster, connect, language):
    """It is not told which node the cluster's port leads to, so each is killed in turn. The SDK may resend."""
    cluster = fresh_cluster
    cluster.create_queue("demo", lock_duration="5s")
    example = start(language, cluster.connection_string, "100000")

    def await_echo(marker):
        send(connect(cluster), "demo", marker)
        assert f"received {marker}\n" in example.stdout

    try:
        await_echo("at the start")
        for node in cluster.nodes:
            node.kill()
            cluster.restart_killed()
            await_echo(f"after node {node.id}")
    finally:
        example.kill()
        example.communicate()


@each_example
def test_an_example_explains_itself_without_a_connection_string(language):
    environment = {**os.environ, "SERVICEBUS_CONNECTION_STRING": ""}
    result = subprocess.run(COMMANDS[language], env=environment, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode != 0
    assert result.stderr.startswith("usage: SERVICEBUS_CONNECTION_STRING=")
