"""`raftbus migrate` from one cluster to another. The source is reached only as Azure could be."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from azure.servicebus import ServiceBusMessage

from administration import Space
from cluster import DIE_WITH_PARENT, PATIENCE_S, Cluster, binary, wait_until
from messaging import receive, send
from raw_amqp import Described, Symbol, data_message, encode, timestamp
from rest import Rest
from test_api import ask

SOURCE_ONLY = ("sequence_number", "enqueued_sequence_number", "size_bytes")


@pytest.fixture(scope="module")
def source_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("source") / "cluster", nodes=1) as cluster:
        yield cluster


@pytest.fixture
def source(source_cluster):
    source = Space(source_cluster)
    yield source
    source.clear()


def do(space, method, path, **body):
    status, answer = ask(space.cluster, method, f"/$api/namespaces/{space.name}/{path}", body or None)
    assert status < 300, answer
    return answer


def post(space, path, *messages):
    do(space, "POST", f"{path}/messages", messages=messages)


def settle_next(space, path, outcome, **arguments):
    [message] = do(space, "POST", f"{path}/messages/receive", wait_ms=30_000)["messages"]
    do(space, "POST", f"{path}/messages/settle", outcome=outcome, lock_tokens=[message["lock_token"]], **arguments)


def browse(space, path):
    messages, start = [], "1"
    while start:
        page = do(space, "GET", f"{path}/messages?count=250&from={start}")
        messages, start = messages + page["messages"], page["next"]
    return messages


def holdings(space, path):
    kept = ({key: value for key, value in each.items() if key not in SOURCE_ONLY} for each in browse(space, path))
    return sorted(kept, key=lambda message: message["message_id"])


def in_ms(seconds):
    return int(time.time() + seconds) * 1000


def adopt_with_properties(space, path, sequence, state, size, annotations=None):
    """Only a message that has been migrated before can have properties of this size."""

    def head(padding):
        annotated = {Symbol("x-opt-sequence-number"): sequence} | (annotations or {})
        properties = {f"p{n}": "x" * 30_000 for n in range(size // 30_000)} | {"rest": "x" * padding}
        return encode(Described(0x72, annotated)) + encode(Described(0x74, properties))

    message = head(size - len(head(0))) + data_message(b"stays")
    length = bytes([len(message) & 0x7F | 0x80, len(message) >> 7 & 0x7F | 0x80, len(message) >> 14])
    body = bytes([1, 1, *bytes(8), 0, state]) + length + message
    assert ask(space.cluster, "POST", f"/$api/namespaces/{space.name}/{path}/messages/adopt", body)[0] == 200


def test_everything_moves_as_it_was(source, space, connect, tmp_path):
    rule = {"name": "eu", "filter": {"type": "sql", "expression": "r = 'eu'"}, "action": {"expression": "SET x = 1"}}
    topology = {
        "format": 1,
        "queues": [
            {"name": "a/relay", "settings": {"forward_to": "events"}},
            {"name": "orders", "settings": {"max_message_size_kb": 4096, "duplicate_detection": True}},
            {"name": "sessions", "settings": {"requires_session": True, "partitions": 16, "support_ordering": False}},
        ],
        "topics": [{"name": "events", "subscriptions": [{"name": "eu", "rules": [rule]}, {"name": "no", "rules": []}]}],
    }
    (tmp_path / "topology.json").write_text(json.dumps(topology))
    source.cli("topology", "apply", tmp_path / "topology.json")
    key = source.cli("key", "create", "sender", "--entity", "orders", "--rights", "send")

    typed = {"r": "eu", "n": {"type": "ushort", "value": "7"}}
    orders, eu = "queues/orders", "topics/events/subscriptions/eu"
    post(source, orders, *({"body": name, "properties": typed} for name in ("dead", "deferred", "tried")))
    post(source, orders, {"body": "mortal", "time_to_live_ms": 10**10}, {"body": "later", "scheduled_ms": in_ms(3600)})
    post(source, "topics/events", *({"body": [1, 2], "body_type": "value", "properties": typed} for _ in range(3)))
    post(source, "topics/events", {"body": "later", "scheduled_ms": in_ms(3600)})
    for path in (orders, eu):
        settle_next(source, path, "dead-letter", reason="broken")
        settle_next(source, path, "defer")
        settle_next(source, path, "abandon")
    large = os.urandom(1500 * 1024)
    theirs = connect(source.connection_string)
    send(theirs, "orders", ServiceBusMessage(large))
    post(source, "queues/sessions", *({"body": f"{n}", "session_id": f"s{n % 2}"} for n in range(6)))
    post(source, "queues/sessions", {"body": "later", "session_id": "s0", "scheduled_ms": in_ms(3600)})
    post(source, "queues/sessions", {"body": "aside", "session_id": "deferring"})
    for name in ("s0", "idle", "deferring"):
        with theirs.get_queue_receiver("sessions", session_id=name) as receiver:
            receiver.session.set_state(f"state of {name}")
            for message in receive(receiver, name == "deferring"):
                receiver.defer_message(message)
    wait_until("the deferral", lambda: source.cli("queue", "show", "sessions")["counts"]["deferred"])
    paths = [orders, eu, "topics/events", "queues/sessions"]
    before = [holdings(source, path) for path in paths]
    [old_number] = [each["sequence_number"] for each in browse(source, orders) if each["state"] == "deferred"]

    over_tls = ["migrate", source.connection_string.replace(";UseDevelopmentEmulator=true", "")]
    assert "certificate" in space.refusal(*over_tls, "--yes")
    over_tls += ["--ca", source.cluster.ca_file]
    assert "create rule events/eu/eu" in space.refusal(*over_tls)
    assert len(space.cli(*over_tls, "--dry-run")["left"]) == 4
    assert space.cli("queue", "list")["queues"] == []

    report = space.cli(*over_tls, "--yes")
    assert report["moved"] == {"active": 10, "scheduled": 3, "deferred": 3, "dead_lettered": 2, "session_states": 3}
    assert space.cli("topology", "export") == topology
    assert [holdings(space, path) for path in paths] == before
    assert [browse(source, path) for path in paths] == [[]] * 4
    [deferred] = do(space, "GET", f"{orders}/messages?state=deferred")["messages"]
    assert deferred.get("enqueued_sequence_number", deferred["sequence_number"]) == old_number
    assert do(space, "GET", f"{orders}/messages/tally")["reasons"] == [{"reason": "broken", "count": 1}]

    ours = connect(space.connection_string)
    with ours.get_queue_receiver("orders") as receiver:
        assert [b"".join(each.body) for each in receive(receiver, 3)] == [b"tried", b"mortal", large]
    for name, bodies in [("s0", ["0", "2", "4"]), ("idle", [])]:
        with ours.get_queue_receiver("sessions", session_id=name) as receiver:
            assert receiver.session.get_state() == f"state of {name}".encode()
            assert [str(each) for each in receive(receiver, len(bodies))] == bodies
    send(connect(key["connection_string"].replace(str(source.cluster.port), str(space.cluster.port))), "orders", "new")

    space.cli("queue", "update", "orders", "--max-delivery-count", 3)
    again = space.cli(*over_tls, "--yes")
    assert ([change["action"] for change in again["changes"]], any(again["moved"].values())) == (["keep"], False)


def test_a_run_that_is_killed_goes_on_without_loss_duplicates_or_disorder(source, space):
    """Its settlements never reach the source, as when it dies right after a commit here."""
    source.cli("queue", "create", "q", "--lock-duration", "5s", "--max-delivery-count", 100)
    post(source, "queues/q", *({"body": f"{n}"} for n in range(500)))
    fault = source.cli("fault", "busy", "q", "--on", "settle", "--after", 1)
    command = [*DIE_WITH_PARENT, binary(), "migrate", "--yes", "--namespace", space.name]
    environment = os.environ | {"RAFTBUS_CONTEXT": space.cluster.context, "RAFTBUS_SOURCE": source.connection_string}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as first:
        path = f"/$api/namespaces/{space.name}/queues/q"
        wait_until("a commit", lambda: ask(space.cluster, "GET", path)[1].get("counts", {}).get("active", 0) > 1)
        first.kill()
    source.cli("fault", "clear", fault["id"])
    assert len(browse(source, "queues/q")) + len(browse(space, "queues/q")) > 500

    again = subprocess.run([*command, "--json"], env=environment, capture_output=True, check=True, timeout=PATIENCE_S)
    assert json.loads(again.stdout)["repeats"] > 0
    assert [each["body"] for each in browse(space, "queues/q")] == [f"{n}" for n in range(500)]
    assert browse(source, "queues/q") == []


def test_messages_that_come_back_from_a_third_namespace_are_no_repeats(source, space):
    source.cli("queue", "create", "q", "--max-lock-duration", "2h", "--lock-duration", "1h")
    post(source, "queues/q", {"body": "travelled"})
    third = Space(source.cluster)
    for origin, target in [(source, space), (space, third), (third, space)]:
        report = target.cli("migrate", origin.connection_string, "--yes")
        assert (report["moved"]["active"], report["repeats"]) == (1, 0)
    third.clear()
    assert [each["body"] for each in browse(space, "queues/q")] == ["travelled"]
    settings = space.cli("queue", "show", "q")["settings"]
    assert (settings["lock_duration_ms"], settings["max_lock_duration_ms"]) == (3_600_000, 3_600_000)


def test_a_session_keeps_the_state_that_it_has_here(source, space, connect):
    sides = {"stale": source, "newer": space}
    for state, side in sides.items():
        side.cli("queue", "create", "q", "--requires-session")
        with connect(side.connection_string).get_queue_receiver("q", session_id="s") as receiver:
            receiver.session.set_state(state)
    post(source, "queues/q", {"body": "moves", "session_id": "s"})
    report = space.cli("migrate", source.connection_string, "--yes")
    assert (report["states_kept"], report["moved"]["session_states"], report["moved"]["active"]) == (["q/s"], 0, 1)
    for state, side in sides.items():
        with connect(side.connection_string).get_queue_receiver("q", session_id="s") as receiver:
            assert receiver.session.get_state() == state.encode()


def test_properties_that_have_outgrown_a_send_move_too(source, space):
    source.cli("queue", "create", "q")
    nearly_full = {"a": "x" * 32_700, "b": "x" * 32_700}
    post(source, "queues/q", *({"body": body, "properties": nearly_full} for body in ("dead", "deferred", "active")))
    settle_next(source, "queues/q", "dead-letter", reason="r" * 30_000)
    settle_next(source, "queues/q", "defer")
    before = holdings(source, "queues/q")
    assert space.cli("migrate", source.connection_string, "--yes")["left"] == []
    assert holdings(space, "queues/q") == before


def test_a_message_that_cannot_be_stored_stays_as_it_is_and_holds_up_no_other(source, space):
    source.cli("queue", "create", "q")
    due = {Symbol("x-opt-scheduled-enqueue-time"): timestamp(in_ms(3600))}
    for state, annotations in enumerate([None, None, due]):
        adopt_with_properties(source, "queues/q", 1 + state, state, 256 * 1024, annotations)
    post(source, "queues/q", {"body": "active"}, {"body": "scheduled", "scheduled_ms": in_ms(3600)})

    result = space.run("migrate", source.connection_string, "--yes", "--json")
    [left] = json.loads(result.stdout)["left"]
    assert (result.returncode, "message 1 cannot be stored here" in left["problem"]) == (1, True)
    assert sorted(each["body"] for each in browse(space, "queues/q")) == ["active", "scheduled"]
    stayed = [(each["state"], each["delivery_count"]) for each in browse(source, "queues/q")]
    assert stayed == [("active", 0), ("deferred", 0), ("scheduled", 0)]

    rest = Rest(source.cluster, token=source.token())
    lock = rest.ask("POST", "q/messages/head").lock_path
    assert rest.ask("PATCH", lock, body=b"updated").status == 200


def test_what_cannot_move_stays_and_is_reported(source, space):
    for name in ("aside", "full", "shut", "sound", "unchosen"):
        source.cli("queue", "create", name)
        post(source, f"queues/{name}", {"body": "x" * 700_000})
    source.cli("queue", "update", "shut", "--status", "receive-disabled")
    settle_next(source, "queues/aside", "defer")
    for name in ("aside", "full"):
        space.cli("queue", "create", name, "--max-size-mb", 1)
        post(space, f"queues/{name}", {"body": "x" * 700_000})

    assert "did you mean 'sound'" in space.refusal("migrate", source.connection_string, "--entity", "sond").lower()
    assert "key is one of the namespace" in space.refusal("migrate", space.connection_string)
    wrong = space.refusal("migrate", source.connection_string.replace("Key=", "Key=x"))
    assert ("401" in wrong, source.root["primary_key"] in wrong) == (True, False)

    chosen = [f"--entity={name}" for name in ("aside", "full", "shut", "sound")]
    result = space.run("migrate", source.connection_string, *chosen, "--yes", "--json")
    problems = {entry["name"]: entry["problem"] for entry in json.loads(result.stdout)["left"]}
    assert (result.returncode, list(problems)) == (1, ["aside", "full", "shut"])
    assert "--max-size-mb" in problems["full"]
    assert "disabled" in problems["shut"]
    counts = {name: [m["delivery_count"] for m in browse(source, f"queues/{name}")] for name in (*problems, "unchosen")}
    assert counts == {"aside": [0], "full": [0], "shut": [0], "unchosen": [0]}
    assert browse(source, "queues/aside")[0]["state"] == "deferred"
    assert len(browse(space, "queues/sound")) == 1


@pytest.mark.long
def test_a_scheduled_message_that_is_about_to_be_forwarded_arrives_once(source, space):
    """Its cancellation is slow to come, as behind many others."""
    source.cli("queue", "create", "q")
    source.cli("topic", "create", "t")
    source.cli("subscription", "create", "t/s", "--forward-to", "q")
    post(source, "topics/t", {"body": "soon", "scheduled_ms": in_ms(3)}, {"body": "late", "scheduled_ms": in_ms(3600)})
    source.cli("fault", "delay", "t", "--on", "peek", "--by", "3s", "--after", 1, "--count", 1)
    assert space.cli("migrate", source.connection_string, "--yes")["left"] == []
    assert [[each["body"] for each in browse(space, path)] for path in ("queues/q", "topics/t")] == [["soon"], ["late"]]


@pytest.mark.long
def test_faults_on_both_sides_while_scheduled_messages_become_active(source, fresh_cluster):
    target, queue = Space(fresh_cluster), "queues/q"
    source.cli("queue", "create", "q", "--lock-duration", "5s", "--max-delivery-count", 100)
    target.cli("migrate", source.connection_string, "--no-messages", "--yes")
    plain, scheduled = [f"{n}" for n in range(4000)], [f"s{n}" for n in range(400)]
    for start in range(0, len(plain), 1000):
        post(source, queue, *({"body": body} for body in plain[start : start + 1000]))
    post(source, queue, *({"body": s, "message_id": s, "scheduled_ms": in_ms(3 + int(s[-1]))} for s in scheduled))
    source.cli("fault", "cut", "q", "--on", "settle", "--after", 900, "--count", 1)
    source.cli("fault", "drop", "q", "--on", "send", "--count", 1)

    with ThreadPoolExecutor() as pool:
        migration = pool.submit(target.cli, "migrate", source.connection_string, "--yes")
        wait_until("a commit", lambda: do(target, "GET", queue)["counts"]["active"] > 200)
        fresh_cluster.nodes[0].kill()
        assert migration.result()["left"] == []
    fresh_cluster.restart_killed()
    # One that became active during the browse would be seen under both its numbers.
    wait_until("all to be due", lambda: do(target, "GET", queue)["counts"]["scheduled"] == 0)
    bodies = [each["body"] for each in browse(target, queue)]
    assert [body for body in bodies if body.isdigit()] == plain
    assert sorted(bodies) == sorted(plain + scheduled)
