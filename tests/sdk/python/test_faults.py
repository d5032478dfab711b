"""`raftbus fault`: limits, the API, faults on nodes, and `fault run`. injection.test.js has those on entities."""

import http.client
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.exceptions import ServiceBusServerBusyError

from cluster import PATIENCE_S, SANITIZER_REPORT, binary, wait_until
from installation import Installation
from messaging import peek_all, send, texts
from rest import Rest

EXAMPLE = Path(__file__).parents[3] / "examples" / "python" / "idempotent_consumer.py"


def description(cluster):
    return json.loads((cluster.directory / "dev.json").read_text())["regions"][0]


def ask(cluster, method, path="", body=None, token=None, port=None, root=None):
    url = urlsplit(description(cluster)["faults_url"])
    headers = {"Authorization": f"Bearer {token or json.loads(Path(cluster.context).read_text())['token']}"}
    connection = http.client.HTTPConnection(url.hostname, port or url.port, timeout=PATIENCE_S)
    try:
        connection.request(method, (root or url.path) + path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def inject(cluster, **fault):
    status, answer = ask(cluster, "POST", body=fault)
    assert status == 201, answer
    return answer


def is_busy(sender, text):
    try:
        sender.send_messages(ServiceBusMessage(text))
    except ServiceBusServerBusyError:
        return True
    return False


@pytest.mark.threads
def test_a_rate_spaces_its_strikes_until_it_is_cleared(cluster, connect, queue):
    fault = cluster.cli("fault", "busy", queue, "--on", "send", "--rate", "25%", "--after", "1")
    client = connect(cluster)
    with client.get_queue_sender(queue) as sender:
        assert [number for number in range(7) if is_busy(sender, str(number))] == [1, 5]
        assert f"active  2     busy {queue} --on send --after 1 --rate 25%\n" in cluster.run("fault", "list").stdout
        assert ask(cluster, "DELETE", f"/{fault['id']}") == (200, fault | {"hits": 2})
        assert not any(is_busy(sender, str(number)) for number in range(7, 10))
    assert texts(peek_all(client, queue)) == list("02346789")
    assert ask(cluster, "GET", f"/{fault['id']}")[0] == 404


def test_a_fault_ends_when_its_time_is_up(cluster, connect, queue):
    fault = inject(cluster, kind="busy", entity=queue.upper(), duration_ms=200)
    assert (fault["entity"], fault["active"]) == (queue, True)
    wait_until("the fault to end", lambda: not ask(cluster, "GET", f"/{fault['id']}")[1]["active"])
    send(connect(cluster), queue, "through")


def test_rest_meets_faults_too(cluster, queue):
    rest = Rest(cluster)
    inject(cluster, kind="busy", entity=queue, count=1)
    rest.ask("POST", f"{queue}/messages").assert_refused(503, "injected fault")

    connection, stream = rest.begin_poll("POST", queue)
    with connection, stream:
        inject(cluster, kind="drop", entity=queue, count=1)
        assert stream.read() == b""

    inject(cluster, kind="cut", entity=queue, count=1)
    connection, stream = rest.dial()
    with connection, stream:
        connection.sendall(rest.request("POST", f"{queue}/messages"))
        assert stream.read() == b""
    assert cluster.counts(queue)["active"] == 1


def test_bad_orders_name_their_cause(cluster, queue):
    topic = cluster.create_topic()
    for status, cause, body in [
        (400, "'kind' must be", {"kind": "melt"}),
        (400, "needs 'entity'", {"kind": "busy"}),
        (404, "no queue, topic or subscription 'nowhere'", {"kind": "busy", "entity": "nowhere"}),
        (404, "elsewhere", {"kind": "busy", "entity": queue, "namespace": "elsewhere"}),
        (400, "'count'", {"kind": "busy", "entity": queue, "count": -1}),
        (400, "'rate'", {"kind": "busy", "entity": queue, "rate": 2}),
        (400, "delay_ms", {"kind": "busy", "entity": queue, "delay_ms": 5}),
        (400, "settle and renew", {"kind": "expire-locks", "entity": queue, "on": ["send"]}),
        (400, "name a subscription", {"kind": "expire-locks", "entity": topic}),
        (400, "no faults of its own", {"kind": "busy", "entity": f"{queue}/$DeadLetterQueue"}),
        (400, "'node'", {"kind": "kill", "node": 4}),
        (400, "count", {"kind": "kill", "node": 1, "count": 1}),
    ]:
        answer = ask(cluster, "POST", body=body)
        assert answer[0] == status, body
        assert cause in answer[1]["message"]
    assert ask(cluster, "POST", body={"kind": "kill", "node": 1}, token="wrong")[0] == 401
    assert description(cluster)["faults_url"] in ask(cluster, "GET", port=cluster.port)[1]["message"]
    assert "--rate: '5' is not a share" in cluster.run("fault", "busy", queue, "--rate", "5").stderr
    assert "--by: '2d' is not from 1ms to 1d" in cluster.run("fault", "delay", queue, "--by", "2d").stderr
    assert "raftbus fault run [OPTIONS] -- COMMAND" in cluster.run("fault", "run", "--help").stdout


def test_drills_are_reached_as_faults_are(cluster):
    assert ask(cluster, "GET", root="/%24api/drills") == (200, {"drills": []})
    assert ask(cluster, "DELETE", root="/$api/drills")[0] == 405
    assert ask(cluster, "GET", root="/%")[0] == 400


def test_a_production_node_refuses_faults(tmp_path):
    with Installation(tmp_path, 1) as site:
        site.set_up()
        for words in (["kill", "1"], ["busy", "orders"], ["list"], ["clear"]):
            assert "this is a production node" in site.refusal("fault", *words)


@pytest.mark.threads
def test_nodes_are_struck_and_brought_back(fresh_cluster, connect):
    cluster = fresh_cluster
    queue = cluster.create_queue()
    for node in cluster.nodes:
        node.lend_to_dev()

    def reachable():
        return [node["id"] for node in cluster.cli("cluster", "status")["nodes"] if node["reachable"]]

    for kind, remedy in [("isolate", "resume"), ("pause", "resume"), ("kill", "restart")]:
        cluster.cli("fault", kind, 3)
        wait_until(f"{kind} to bite", lambda: reachable() == [1, 2])
        send(connect(cluster), queue, f"under {kind}")
        cluster.cli("fault", remedy, 3)
        send(connect(cluster.nodes[2]), queue, f"after {remedy}")
    assert [fault["active"] for fault in cluster.cli("fault", "list")["faults"]] == [False] * 6
    assert description(cluster)["nodes"][2]["pid"] not in (0, cluster.nodes[2].pid)

    # One that was restarted by hand is found too, and `dev` answers while no node does.
    first = cluster.nodes[0]
    first.kill()
    first.restart()
    cluster.wait_healthy()
    first.killed = True
    for node in cluster.nodes:
        inject(cluster, kind="kill", node=node.id)
    assert first.has_exited()
    assert "node 1 is dead" in cluster.run("fault", "pause", 1).stderr
    assert ask(cluster, "DELETE")[0] == 200
    assert cluster.cli("fault", "list") == {"faults": []}
    assert len(peek_all(connect(cluster.nodes[1]), queue)) == 6


@pytest.fixture
def run(tmp_path):
    """Starts `fault run`, which must have left no file and no process by the end of the test."""
    started = []

    def start(*arguments, **options):
        command = [binary(), "fault", "run", *map(str, arguments)]
        environment = {**os.environ, "TMPDIR": str(tmp_path)}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        started.append(subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait(PATIENCE_S)
    assert list(tmp_path.iterdir()) == []


def finish(process):
    """The pipes end only once every process that inherited them has."""
    output, errors = process.communicate(timeout=2 * PATIENCE_S)
    assert not SANITIZER_REPORT.search(errors), errors
    return output, errors


def test_the_example_catches_the_consumer_that_is_not_idempotent(run):
    options = ["--seed", 1, "--queue", "payments", "--lock-duration", "5s", "--json", "--", sys.executable, EXAMPLE]
    naive, idempotent = run(*options, "naive"), run(*options, "idempotent")
    reports = []
    for process, status, verdict in [(naive, 1, "WRONG: the balance is"), (idempotent, 0, "The balance is 400")]:
        output, errors = finish(process)
        assert verdict in errors, errors
        reports.append(report := json.loads(output))
        assert process.returncode == report["exit_status"] == status
        assert (report["left_behind"], report["dead_lettered"]) == (0, 0)
        (payments,) = report["entities"]
        assert payments["redelivered"]["messages"][0]["deliveries"] >= 2
        assert payments["duplicated"]["messages"][0]["message_id"].startswith("payment-")
    assert reports[0]["schedule"] == reports[1]["schedule"]
    assert len({fault["kind"] for fault in reports[0]["schedule"]}) == 10


LEAVE_REMAINS = """
import os, resource, signal, subprocess, sys, time
from azure.servicebus import ServiceBusClient, ServiceBusMessage
for verb in ("create", "delete", "create"):
    subprocess.run([sys.argv[1], "queue", verb, "q", "--yes"], stdout=subprocess.DEVNULL, check=True)
    if verb == "create":
        client = ServiceBusClient.from_connection_string(os.environ["SERVICEBUS_CONNECTION_STRING"])
        with client.get_queue_sender("q") as sender, client.get_queue_receiver("q") as receiver:
            sender.send_messages([ServiceBusMessage("", message_id=name) for name in ("dead", "left")])
            receiver.dead_letter_message(next(receiver))
subprocess.Popen(["sleep", "600"], start_new_session=True)
signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own way out can take longer than the second of grace.
print("ready with", resource.getrlimit(resource.RLIMIT_NOFILE)[0], flush=True)
time.sleep(600)
"""


def limit_open_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))


def test_ctrl_c_reports_the_remains_and_ends_every_process(run):
    command = [sys.executable, "-c", LEAVE_REMAINS, binary()]
    process = run("--nodes", 1, "--faults", "none", "--", *command, preexec_fn=limit_open_files)
    assert process.stdout.readline() == "ready with 500\n"
    os.killpg(process.pid, signal.SIGINT)
    _, errors = finish(process)
    assert process.returncode == 128 + signal.SIGINT
    assert "Dead-lettered in q:\n  id 'dead', sequence 1\n" in errors
    assert "Left behind in q:\n  id 'left', sequence 2\n" in errors
    assert "Redelivered" not in errors, "a queue that is made again starts its numbers again"


def test_a_setting_for_no_queue_is_refused(run):
    process = run("--lock-duration", "5s", "--", "true")
    assert "give --queue NAME too" in finish(process)[1]
    assert process.returncode == 125


def test_a_command_that_cannot_run_has_a_shells_status(run):
    missing, misspelt = run("--nodes", 1, "--", "/no/such/program"), run("--faults", "busy,melt", "--", "true")
    assert "cannot run /no/such/program" in finish(missing)[1]
    assert "not 'melt'" in finish(misspelt)[1]
    assert "not 'sever'" in finish(run("--faults", "sever", "--", "true"))[1], "it needs two regions"
    assert (missing.returncode, misspelt.returncode) == (127, 125)
