"""`raftbus serve`, run by hand on the files that `raftbus dev` left behind."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import PATIENCE_S, Cluster, wait_until


@pytest.fixture
def stopped(tmp_path, keep_ports):
    """A cluster of one node that has run and stopped."""
    with Cluster(tmp_path / "stopped", 1) as cluster:
        keep_ports(cluster.port)
    return cluster


@pytest.fixture
def serve():
    """Starts a command that ends in `raftbus serve`, and waits until it listens. It must stop cleanly."""
    processes = []

    def start(command):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        processes.append(process)
        log = ""
        for line in process.stderr:
            log += line
            if "listens on" in line:
                return process
        pytest.fail(log)

    yield start
    for process in processes:
        process.terminate()
    logs = [process.communicate(timeout=PATIENCE_S)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * len(processes), logs


def refusal(node):
    result = subprocess.run(node.command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 1
    return result.stderr


def configure(node, text):
    """Appends to the node's config, and returns the number of the first new line."""
    path = Path(node.command[-1])
    before = path.read_text()
    path.write_text(f"{before}{text}\n")
    return before.count("\n") + 1


def test_a_bad_config_names_its_file_line_and_cause(stopped):
    [node] = stopped.nodes
    line = configure(node, "cache_mb = lots")
    assert f"{node.command[-1]}:{line}: cache_mb: 'lots' is not a whole number" in refusal(node)


def test_a_data_directory_in_use_is_refused(cluster):
    node = cluster.nodes[0]
    assert f"the directory {node.data_dir} is in use" in refusal(node)


def test_the_data_of_another_cluster_is_refused(stopped, tmp_path):
    with Cluster(tmp_path / "other", 1) as other:
        pass
    [node] = stopped.nodes
    shutil.rmtree(node.data_dir)
    shutil.copytree(other.nodes[0].data_dir, node.data_dir)
    message = refusal(node)
    assert f"cannot use the data in {node.data_dir}" in message
    assert "cluster" in message.removeprefix(f"raftbus: cannot use the data in {node.data_dir}")


def test_empty_nodes_wait_to_be_founded(serve, tmp_path, keep_ports):
    with Cluster(tmp_path / "cluster") as cluster:
        keep_ports(cluster.port)
    for node in cluster.nodes:
        shutil.rmtree(node.data_dir)
    for node in cluster.nodes[:2]:
        serve(node.command)
    assert cluster.run("cluster", "found").returncode == 1
    serve(cluster.nodes[2].command)
    wait_until("all nodes", lambda: all(node["reachable"] for node in cluster.cli("cluster", "status")["nodes"]))
    assert not cluster.cli("cluster", "status")["founded"]

    wait_until("the founding", lambda: cluster.run("cluster", "found").returncode == 0)
    assert "SharedAccessKey=" in cluster.cli("namespace", "create", "shop")["connection_string"]
    assert cluster.run("cluster", "found").returncode == 1


def test_a_node_says_that_it_has_not_joined(stopped, serve):
    [node] = stopped.nodes
    shutil.rmtree(node.data_dir)
    configure(node, "request_timeout = 100ms")
    serve(node.command)
    assert "has not joined a cluster" in stopped.run("namespace", "create", "shop").stderr


def test_connections_past_the_limit_are_turned_away(stopped, serve):
    [node] = stopped.nodes
    configure(node, "max_connections = 3\nhandshake_timeout = 5m")
    serve(node.command)
    *admitted, extra = (socket.create_connection(("127.0.0.1", node.port), PATIENCE_S) for _ in range(4))
    assert extra.recv(1) == b""
    for connection in admitted:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")
        connection.close()
    wait_until("room for another", lambda: stopped.run("cluster", "status").returncode == 0)


# An address that is not loopback, inside a network namespace that has no way out.
OUTSIDE = "192.0.2.1"
ISOLATE = ["unshare", "--map-root-user", "--net"]
CLIENT = f"""
import socket, ssl, sys
http, amqp = b"GET / HTTP/1.0\\r\\n\\r\\n", b"AMQP\\3\\1\\0\\0"
for request, secure in [(http, False), (amqp, False), (http, True)]:
    connection = socket.create_connection(("{OUTSIDE}", 5671))
    if secure:
        connection = ssl.create_default_context(cafile=sys.argv[1]).wrap_socket(connection, server_hostname="localhost")
    connection.sendall(request)
    print(connection.makefile("rb").read(12 if request == http else 5))
"""


@pytest.mark.parametrize(
    ("allowed", "answers"),
    [("false", [b"HTTP/1.1 403", b"AMQP\2", b"HTTP/1.1 200"]), ("true", [b"HTTP/1.1 200", b"AMQP\3", b"HTTP/1.1 200"])],
)
def test_plain_text_from_elsewhere_must_be_allowed(stopped, serve, allowed, answers):
    if subprocess.run([*ISOLATE, "true"]).returncode != 0:
        pytest.skip("this machine does not let its users make a network namespace")
    [node] = stopped.nodes
    configure(node, f'listen += {{"{OUTSIDE}:5671"}}\nallow_plain_text = {allowed}')
    set_up = f'PATH=$PATH:/usr/sbin; ip link set lo up && ip address add {OUTSIDE} dev lo && exec "$@"'
    process = serve([*ISOLATE, "sh", "-c", set_up, "sh", *node.command])
    enter = ["nsenter", f"--target={process.pid}", "--user", "--net", "--preserve-credentials"]
    output = subprocess.check_output([*enter, sys.executable, "-c", CLIENT, stopped.ca_file], timeout=PATIENCE_S)
    assert output.decode().splitlines() == [repr(answer) for answer in answers]
