"""The command line's contract."""

import http.server
import json
import os
import pty
import re
import ssl
import subprocess
import threading
import uuid
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage

from cluster import PATIENCE_S, binary, wait_until


def raftbus(*arguments, stdin=subprocess.DEVNULL, **environment):
    """Runs without a context, unless one is given."""
    inherited = {name: value for name, value in os.environ.items() if name != "RAFTBUS_CONTEXT"}
    return subprocess.run(
        [binary(), *map(str, arguments)],
        env=inherited | environment,
        stdin=stdin,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def test_every_command_has_help():
    overview = raftbus("--help")
    assert overview.returncode == 0
    assert overview.stdout.count("\n") < 40
    commands = []
    for noun, rest in re.findall(r"^  ([a-z-]+) (.*)", overview.stdout, re.MULTILINE):
        verbs = rest.removeprefix("...").split(",") if rest.startswith("...") else [""]
        commands += [f"{noun} {verb.strip()}".strip() for verb in verbs]
    assert sorted(commands) == sorted(" ".join(name.split()[:2]) for name in man_page())
    for command in commands:
        result = raftbus(*command.split(), "--help")
        assert (result.returncode, result.stderr) == (0, "")
        assert f"Usage: raftbus {command}" in result.stdout
    assert "queue delete" in raftbus("queue", "-h").stdout
    assert re.fullmatch(r"raftbus \d+\.\d+\.\d+\n", raftbus("--version").stdout)


def man_page():
    """Each command's words, with the help of each of its options."""
    page = raftbus("manual").stdout.replace("\\&", "").replace("\\-", "-")
    sections = re.findall(r"^\.SS raftbus ([a-z-]+(?: [a-z][a-z-]*)*)(.*?)(?=^\.S)", page, re.MULTILINE | re.DOTALL)
    return {command: dict(re.findall(r"^\.B (--[a-z-]+).*\n(.*)", text, re.MULTILINE)) for command, text in sections}


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[3] / "docs" / "cli.md").read_text()
    commands = man_page()
    assert {"init", "message edit", "event-subscription create", "fault expire-locks"} <= set(commands)
    names = set(commands).union(*commands.values())
    assert [name for name in names if not re.search(f"`{name}[` ]", manual)] == []


def test_an_option_is_explained_for_the_command_at_hand():
    commands = man_page()
    assert "(default .dev)" in commands["dev"]["--dir"]
    assert "(default raftbus-cluster)" in commands["ca add"]["--dir"]
    assert "(default 1s)" in commands["geo drill"]["--duration"]
    assert "(default: all;" in commands["backup restore"]["--namespace"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Usage:"),
        ("queue", "queue create NAME"),
        ("queue explode", "unknown command 'queue explode'"),
        ("queue create", "the name is missing"),
        ("queue create a b", "unexpected argument 'b'"),
        ("queue list --colour", "unknown option '--colour'"),
        ("queue list --context", "--context needs a value"),
        ("queue list --lock-duration 5s", "does not take --lock-duration"),
        ("queue create a --lock-duration 30", "'30' is not a duration"),
        ("queue create a --max-size-mb 1,000", "'1,000' is not a whole number"),
        ("queue create a --requires-session=maybe", "neither true nor false"),
        ("queue create a --status off", "a status is active, "),
        ("queue create a --partitioned --partitions 4", "either --partitioned or --partitions"),
        ("topic create a --lock-duration 5s", "does not take --lock-duration"),
        ("queue create a --max-entities 5", "does not take --max-entities"),
        ("key create k", "needs --rights"),
        ("serve", "needs --config"),
    ],
)
def test_a_mistake_in_the_command_line_exits_with_2(line, cause):
    result = raftbus(*line.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_queues_life(cluster, connect):
    name = f"team/{uuid.uuid4().hex}"
    flags = ["--lock-duration", "1m30s", "--max-delivery-count=3", "--max-size-mb", 5, "--max-message-size-kb", 64]
    assert cluster.run("queue", "create", name, *flags).stdout == f"Created the queue {name}.\n"
    with connect(cluster).get_queue_sender(name) as sender:
        sender.send_messages([ServiceBusMessage("one"), ServiceBusMessage("two")])

    shown = cluster.cli("queue", "show", name)
    expected = {"lock_duration_ms": 90000, "max_delivery_count": 3, "max_size_mb": 5, "max_message_size_kb": 64}
    assert expected.items() <= shown["settings"].items()
    assert (shown["counts"]["active"], shown["counts"]["dead_lettered"]) == (2, 0)
    [partition] = shown["partitions"]
    assert partition["replicas"] == [1, 2, 3]
    assert partition["leader"] in partition["replicas"]
    assert re.search(r"^active +2$", cluster.run("queue", "show", name).stdout, re.MULTILINE)
    assert re.search(
        rf"^{name} +--lock-duration=90s --max-delivery-count=3 ", cluster.run("queue", "list").stdout, re.MULTILINE
    )

    assert cluster.run("queue", "create", name).returncode == 1
    assert cluster.run("queue", "delete", name, "--yes").returncode == 0
    gone = cluster.run("queue", "show", name, "--json")
    assert (gone.returncode, gone.stdout) == (1, "")
    assert f"there is no queue '{name}'" in gone.stderr


def test_deleting_asks_first(cluster, queue):
    unasked = cluster.run("queue", "delete", queue)
    assert unasked.returncode == 1
    assert "pass --yes" in unasked.stderr
    for answer, status in [(b"\n", 1), (b"no\n", 1), (b"y\n", 0)]:
        assert cluster.run("queue", "show", queue).returncode == 0
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        result = raftbus("queue", "delete", queue, stdin=terminal, RAFTBUS_CONTEXT=cluster.context)
        os.close(keyboard)
        os.close(terminal)
        assert (result.returncode, "[y/N]" in result.stderr) == (status, True)
    assert cluster.run("queue", "show", queue).returncode == 1


def test_a_new_namespace_has_queues_and_a_key_of_its_own(cluster, connect, queue):
    space = f"n{uuid.uuid4().hex}"
    connection_string = cluster.cli("namespace", "create", space)["connection_string"]
    assert cluster.key not in connection_string
    assert f" {connection_string}\n" in cluster.run("namespace", "show", space).stdout
    assert {space, "default"} <= set(cluster.run("namespace", "list").stdout.split())
    assert cluster.cli("queue", "list", "--namespace", space) == {"queues": []}

    cluster.cli("--namespace", space, "queue", "create", queue)
    with connect(connection_string).get_queue_sender(queue) as sender:
        sender.send_messages(ServiceBusMessage("mine"))
    assert cluster.cli("queue", "show", queue, "--namespace", space)["counts"]["active"] == 1
    assert cluster.counts(queue)["active"] == 0


def test_the_flag_names_a_context_ahead_of_the_variable_and_no_proxy_is_used(cluster):
    assert "RAFTBUS_CONTEXT" in raftbus("queue", "list").stderr
    unusable = {"RAFTBUS_CONTEXT": "/missing", "https_proxy": "unusable://", "no_proxy": "", "NO_PROXY": ""}
    assert raftbus("--context", cluster.context, "queue", "list", **unusable).returncode == 0


def test_a_context_reads_the_same_as_windows_saves_it(cluster, edit_context):
    path = edit_context(ca_file="beside.pem")
    path.with_name("beside.pem").write_bytes(Path(cluster.ca_file).read_bytes())
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    result = raftbus("namespace", "show", "default", "--json", "--context", path)
    assert (json.loads(result.stdout)["connection_string"], result.stderr) == (cluster.connection_string, "")
    path.chmod(0o644)
    assert "open to every user" in raftbus("queue", "list", "--context", path).stderr


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"token": "wrong"}, "no operator has this token"),
        ({"token": "a\r\nX: injected"}, "'token' holds a space"),
        ({"endpoints": ["http://127.0.0.1:1"]}, "endpoint 1 is not https://"),
        ({"endpoints": "https://127.0.0.1:1"}, "'endpoints' must be a JSON array"),
        ({"name_space": "x"}, "unknown key 'name_space'"),
        ({"namespace": ""}, "'namespace': a namespace's name has 1 to"),
        ({"ca_file": ""}, "certificate"),
    ],
)
def test_a_bad_context_names_its_fault(edit_context, changes, cause):
    result = raftbus("queue", "list", "--context", edit_context(**changes))
    assert result.returncode == 1
    assert cause in result.stderr


def test_a_servers_text_cannot_drive_the_terminal(cluster, edit_context):
    hostile = "\x1b]0;title\x07\x9b2J\x7f\nforged"

    class Impostor(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(400 if self.path.endswith("/cluster") else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"message": hostile, "queues": [{"name": hostile}]}).encode())

    identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_cert_chain(cluster.directory / "node-1/certificate.pem", cluster.directory / "node-1/key.pem")
    with http.server.HTTPServer(("127.0.0.1", 0), Impostor) as server:
        server.socket = identity.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        context = edit_context(endpoints=[f"https://127.0.0.1:{server.server_port}"])
        error, table, as_json = (
            raftbus(*line.split(), "--context", context)
            for line in ["cluster status", "queue list", "queue list --json"]
        )
        server.shutdown()
    for text in [error.stderr, table.stdout, as_json.stdout]:
        assert "forged" in text
        assert all(line.isprintable() and not line.startswith("forged") for line in text.split("\n"))
    assert json.loads(as_json.stdout)["queues"] == [{"name": hostile}]


def test_commands_pass_over_paused_and_dead_nodes(fresh_cluster):
    cluster = fresh_cluster
    cluster.wait_healthy()
    assert cluster.run("cluster", "status").stdout.startswith("Healthy")
    first = cluster.nodes[0]
    first.pause()
    queue = cluster.create_queue()
    first.kill()
    assert [entry["name"] for entry in cluster.cli("queue", "list")["queues"]] == [queue]
    status = cluster.cli("cluster", "status")
    assert not status["healthy"]
    assert [(node["id"], node["reachable"]) for node in status["nodes"]] == [(1, False), (2, True), (3, True)]

    cluster.nodes[1].kill()
    wait_until("the last node to be alone", lambda: cluster.run("cluster", "status").stdout.count("unreachable") == 2)
    cluster.nodes[2].kill()
    nobody = cluster.run("cluster", "status")
    assert nobody.returncode == 1
    assert all(f"127.0.0.1:{node.port}" in nobody.stderr for node in cluster.nodes)
