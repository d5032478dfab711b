"""The contract of `raftbus dev`."""

import http.client
import json
import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage

from cluster import PATIENCE_S, Cluster, binary, wait_until

END_OF_WELCOME = "Ctrl-C stops the cluster.\n"


def dev_line(directory, *flags):
    return [binary(), "dev", "--dir", str(directory), "--port", "0", *map(str, flags)]


def refusal(directory, *flags):
    result = subprocess.run(dev_line(directory, *flags), capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == 1
    return result.stderr


def health(port, host="127.0.0.1"):
    connection = http.client.HTTPConnection(host, port, timeout=PATIENCE_S)
    try:
        connection.request("GET", "/$health")
        return connection.getresponse().status
    except ConnectionError:
        return None
    finally:
        connection.close()


@pytest.fixture
def start_dev(tmp_path):
    """Starts `dev` in `tmp_path`, with flags of the test's choice. Returns the process and its dev.json."""
    processes = []

    def start(*flags):
        process = subprocess.Popen(dev_line(tmp_path, *flags), stdout=subprocess.PIPE, text=True)
        processes.append(process)
        process.welcome = "".join(iter(lambda: process.stdout.readline() or END_OF_WELCOME, END_OF_WELCOME))
        return process, json.loads((tmp_path / "dev.json").read_text())

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("count", [1, 3, 5])
def test_it_starts_with_one_namespace_and_no_entities(start_cluster, count):
    cluster = start_cluster(nodes=count)
    assert [node.id for node in cluster.nodes] == list(range(1, count + 1))
    assert cluster.connection_string == (
        f"Endpoint=sb://localhost:{cluster.port};SharedAccessKeyName=RootManageSharedAccessKey;"
        f"SharedAccessKey={cluster.key};UseDevelopmentEmulator=true"
    )
    for node in cluster.nodes:
        assert cluster.port < node.port < cluster.port + 100
        assert Path(f"/proc/{node.pid}/cmdline").read_text().split("\0")[:-1] == node.command
        assert node.command[:2] == [binary(), "serve"]
        assert node.data_dir.is_dir()
        assert health(node.port) == 200
    assert [space["name"] for space in cluster.cli("namespace", "list")["namespaces"]] == ["default"]
    assert cluster.cli("queue", "list") == {"queues": []}


def test_every_address_of_localhost_is_served(cluster):
    for *_, address in socket.getaddrinfo("localhost", None, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG):
        assert health(cluster.port, address[0]) == health(cluster.nodes[0].port, address[0]) == 200


def test_every_file_is_for_its_owner_alone(cluster):
    paths = [cluster.directory, *cluster.directory.rglob("*")]
    assert {"dev.json", "context.json", "key.pem", "CURRENT"} <= {path.name for path in paths}
    assert [path for path in paths if path.exists() and stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_the_clusters_port_reaches_only_a_node_that_can_serve(fresh_cluster):
    cluster = fresh_cluster
    first, second, third = cluster.nodes

    def assert_served():
        assert [health(cluster.port) for _ in range(4)] == [200] * 4

    first.pause()
    wait_until("the others to serve", lambda: health(second.port) == health(third.port) == 200)
    assert_served()
    first.kill()
    assert_served()
    wait_until("dev to reap the node", lambda: not Path(f"/proc/{first.pid}").exists())

    second.kill()
    third.kill()
    first.restart()
    wait_until("a node that runs but cannot serve", lambda: health(first.port) == 503)
    with socket.create_connection(("127.0.0.1", cluster.port), PATIENCE_S) as waiting:
        waiting.sendall(b"GET /$health HTTP/1.1\r\n\r\n")
        second.restart()
        assert waiting.makefile("rb").readline() == b"HTTP/1.1 200 OK\r\n"


def test_data_keys_and_ports_are_kept_from_run_to_run(start_dev, connect, keep_ports, tmp_path):
    process, first = start_dev("--queue", "demo", "--queue", "other")
    keep_ports(first["regions"][0]["nodes"][0]["port"] - 1)
    assert first["connection_string"] in process.welcome
    assert "queue show other" in process.welcome
    authority = Path(first["ca_file"]).read_text()
    with connect(first["connection_string"]).get_queue_sender("demo") as sender:
        sender.send_messages(ServiceBusMessage("kept"))
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 0
    assert not (tmp_path / "dev.json").exists()
    assert not any(Path(f"/proc/{node['pid']}").exists() for node in first["regions"][0]["nodes"])
    assert "holds a cluster of 3 nodes, not 5" in refusal(tmp_path, "--nodes", 5)

    _, second = start_dev("--queue", "demo")
    assert second["connection_string"] == first["connection_string"]
    assert Path(second["ca_file"]).read_text() == authority
    with connect(second["connection_string"]).get_queue_receiver("demo") as receiver:
        assert [str(message) for message in receiver.peek_messages(10)] == ["kept"]


def test_the_nodes_die_with_a_dev_that_is_killed(start_dev, keep_ports):
    process, description = start_dev()
    nodes = description["regions"][0]["nodes"]
    keep_ports(nodes[0]["port"] - 1)
    os.kill(nodes[0]["pid"], signal.SIGSTOP)
    process.kill()
    process.wait()
    wait_until("the nodes to die", lambda: all(health(node["port"]) is None for node in nodes))
    assert start_dev()[1]["connection_string"] == description["connection_string"]


def test_a_directory_or_port_in_use_is_refused(cluster, tmp_path):
    assert "is in use by another process" in refusal(cluster.directory)
    assert f"127.0.0.1:{cluster.port}: the port is in use" in refusal(tmp_path, "--port", cluster.port)
    assert (cluster.directory / "dev.json").exists()
    assert health(cluster.port) == 200


def test_a_node_that_cannot_start_is_explained(tmp_path):
    with Cluster(tmp_path / "cluster", 1) as cluster:
        pass
    (cluster.nodes[0].data_dir / "store" / "CURRENT").write_text("damaged")
    assert "cannot open the data in" in refusal(cluster.directory)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--nodes", 2], "--nodes takes 1, 3, 5 or 7"),
        (["--port", 65500], "--port: '65500' is not a whole number from 0 to 65436"),
        (["--queue", "a b"], "--queue: an entity's name"),
        (["--set", "cache_mb"], "--set takes KEY=VALUE"),
        (["--set", "colour=red"], "no such option 'colour'"),
        (["--set", "cache_mb=1' allow_plain_text = 'true"], "is not a whole number"),
    ],
)
def test_a_bad_flag_names_its_fault(tmp_path, flags, cause):
    assert cause in refusal(tmp_path, *flags)


def test_files_that_are_not_its_own_are_left_alone(tmp_path):
    (tmp_path / "ca.pem").write_text("mine")
    assert "did not make" in refusal(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
