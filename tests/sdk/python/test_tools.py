"""The message tools, in the JSON API and on the command line, beside an SDK that uses the same entities."""

import json
import os
import pty
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.amqp import AmqpAnnotatedMessage
from azure.servicebus.exceptions import MessageLockLostError, SessionLockLostError

from cluster import PATIENCE_S, binary, wait_until
from messaging import from_now, peek_all, receive_one, send, take
from rest import Rest
from test_api import ask, converse, token_of
from test_content import BODIES, PROPERTIES

SPACE = "/$api/namespaces/default"


class Messages:
    """The API for one queue or subscription, which it creates."""

    def __init__(self, cluster, kind="queues", name=None, **settings):
        self.cluster, self.name = cluster, name or uuid.uuid4().hex[:12]
        self.path = f"{SPACE}/{kind}/{self.name}"
        assert ask(cluster, "PUT", self.path, {"settings": settings})[0] == 201

    def subscribe(self, name, **settings):
        return Messages(self.cluster, f"topics/{self.name}/subscriptions", name, **settings)

    def ask(self, method, below="", **arguments):
        path = f"{self.path}/messages{below}"
        if method == "GET":
            return ask(self.cluster, method, f"{path}?{urlencode(arguments)}")
        return ask(self.cluster, method, path, arguments)

    def do(self, method, below="", **arguments):
        status, answer = self.ask(method, below, **arguments)
        assert status < 300, answer
        return answer

    def refuses(self, status, cause, method, below="", **arguments):
        refusal = self.ask(method, below, **arguments)
        assert (refusal[0], cause in refusal[1].get("message", "")) == (status, True), refusal

    def send(self, *messages):
        self.do("POST", messages=[{"body": each} if isinstance(each, str) else each for each in messages])

    def settle_next(self, outcome, count=1, **arguments):
        messages = []
        while len(messages) < count:
            messages += self.do("POST", "/receive", count=count - len(messages), wait_ms=10_000)["messages"]
        if outcome:
            self.do("POST", "/settle", outcome=outcome, lock_tokens=[m["lock_token"] for m in messages], **arguments)

    def list(self, *keys, **selection):
        messages = self.do("GET", count=250, **selection)["messages"]
        return [tuple(m.get(key) for key in keys) if keys else m["body"] for m in messages]

    def sweep(self, action, **order):
        return self.do("POST", f"/{action}", wait_ms=60_000, **order)


@pytest.fixture
def mixed(cluster):
    """A message in every state, each named after it."""
    queue = Messages(cluster, retry_delay_ms=3_600_000, lock_duration_ms=300_000)
    states = ["dead-lettered", "deferred", "waiting", "locked", "active"]
    queue.send(*({"body": state, "properties": {"n": n}} for n, state in enumerate(states)))
    queue.send({"body": "scheduled", "scheduled_ms": 4_000_000_000_000})
    for outcome in ["dead-letter", "defer", "abandon", None]:
        queue.settle_next(outcome, reason="Broken")
    return queue


def start(cluster, *arguments, **options):
    environment = {**os.environ, "RAFTBUS_CONTEXT": cluster.context}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([binary(), *map(str, arguments)], env=environment, **pipes | options)


def test_browsing_finds_by_state_and_filter_and_touches_nothing(mixed):
    before = mixed.do("GET")
    assert [m["state"] for m in before["messages"]] == mixed.list()
    assert len(before["messages"]) == 6
    assert "the operator" in before["messages"][3]["locked_by"]
    assert mixed.list(state="deferred,scheduled") == ["deferred", "scheduled"]
    assert mixed.list(filter="n + 1 > 3 OR sys.DeliveryCount = 2") == ["waiting", "locked", "active"]
    assert mixed.list(contains="ait") == ["waiting"]
    assert mixed.list(reason="Broken") == ["dead-lettered"]
    assert mixed.list(older_than_ms=3_600_000) == []
    assert mixed.list(**{"from": mixed.do("GET", count=4)["next"]}) == ["active", "scheduled"]
    tally = mixed.do("GET", "/tally")
    assert (tally["count"], tally["states"]["waiting"], tally["reasons"]) == (6, 1, [{"reason": "Broken", "count": 1}])
    assert mixed.do("GET") == before


def test_mistakes_are_named_and_delete_nothing(cluster, mixed):
    mixed.refuses(400, "did you mean 'deferred'?", "POST", "/purge", state="defered")
    mixed.refuses(400, "did you mean 'filter'?", "POST", "/purge", filtre="n = 1")
    mixed.refuses(400, "'filter' is empty", "POST", "/purge", filter="")
    mixed.refuses(400, "the filter: ", "POST", "/purge", filter="n = ")
    mixed.refuses(400, "in its body", "POST", "/purge?state=deferred")
    mixed.refuses(404, f"did you mean '{mixed.name}'?", "POST", "/redrive", to=mixed.name[1:])
    mixed.refuses(404, "no message has", "DELETE", "/99")
    assert ask(cluster, "POST", f"{mixed.path}/messages/purge", authorization="")[0] == 401
    assert "but a queue" in cluster.run("topic", "peek", mixed.name).stderr
    topic = Messages(cluster, "topics")
    assert f"did you mean '{topic.name}'?" in cluster.run("message", "show", topic.name[1:], 1).stderr
    mixed.refuses(400, "such as string", "POST", messages=[{"properties": {"n": {"type": "guid", "value": "1"}}}])
    unasked = cluster.run("queue", "purge", mixed.name)
    assert unasked.returncode == 1
    assert all(text in unasked.stderr for text in ["Purge 6 messages", "waiting", "and 1 more", "pass --yes"])
    assert len(mixed.list()) == 6


def test_purge_by_selection_after_asking_and_then_of_everything(cluster, mixed):
    assert mixed.sweep("purge", filter="n = 3")["count"] == 1
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    output, question = start(cluster, "queue", "purge", mixed.name, "--state", "active", stdin=terminal).communicate()
    os.close(keyboard)
    os.close(terminal)
    assert "Purge 1 message," in question
    assert output == f"Purged 1 message from {mixed.name}.\n"
    assert mixed.list() == ["dead-lettered", "deferred", "waiting", "scheduled"]
    assert cluster.cli("queue", "purge", mixed.name, "--yes")["count"] == 4
    assert set(ask(cluster, "GET", mixed.path)[1]["counts"].values()) == {0}


def test_one_message_is_edited_activated_moved_and_deleted(cluster, mixed):
    other = Messages(cluster)
    mixed.refuses(403, "release it first", "PUT", "/4", message={"body": "x"})
    mixed.refuses(403, "is locked", "POST", "/4/move")
    mixed.refuses(403, "dead letter", "POST", "/1/activate")
    cluster.cli("message", "edit", mixed.name, 1, "--body", "mended", "--property", "n:int=7", "--yes")
    assert mixed.list("body", "properties", reason="Broken") == [
        ("mended", {"n": {"type": "int", "value": "7"}, "DeadLetterReason": "Broken"})
    ]
    cluster.cli("message", "move", mixed.name, 1, "--to", other.name)
    assert other.list("body", "properties") == [("mended", {"n": {"type": "int", "value": "7"}})]
    for sequence in [2, 3]:
        mixed.do("POST", f"/{sequence}/activate")
    assert cluster.cli("message", "activate", mixed.name, 6) == {"sequence_number": "7"}
    mixed.do("POST", "/4/release")
    assert cluster.run("message", "delete", mixed.name, 5).returncode == 1
    mixed.do("DELETE", "/5")
    assert mixed.list("body", "state", "delivery_count") == [
        ("deferred", "active", 0),
        ("waiting", "active", 1),
        ("locked", "active", 0),
        ("scheduled", "active", 0),
    ]


def test_redrive_starts_messages_afresh_and_is_no_duplicate(cluster, connect):
    queue = Messages(cluster, duplicate_detection=True, max_delivery_count=1, partitions=3, time_to_live_ms=600_000)
    other = Messages(cluster, duplicate_detection=True)
    messages = [{"body": str(n), "message_id": str(n)} for n in range(6)]
    queue.send(*messages)
    other.send(*messages)
    queue.settle_next("dead-letter", 2, reason="Mine")
    queue.settle_next("abandon", 4)
    mine, died_ms = queue.list(reason="Mine"), max(queue.list("enqueued_ms"))[0]
    assert cluster.cli("queue", "count", queue.name)["reasons"][0] == {"reason": "MaxDeliveryCountExceeded", "count": 4}

    order = {"id": "abc", "reason": "Mine", "to": other.name}
    assert [queue.sweep("redrive", **order)["count"] for _ in range(2)] == [2, 2]
    assert sorted(other.list()[6:]) == sorted(mine)
    assert cluster.cli("queue", "redrive", queue.name)["count"] == 4
    assert min(queue.list("enqueued_ms"))[0] > died_ms
    for message in take(connect(cluster), queue.name, 4):
        assert (message.delivery_count, message.dead_letter_reason) == (0, None)
        assert message.time_to_live == timedelta(minutes=10)


def test_a_subscription_gets_its_own_dead_letters_and_imports(cluster, tmp_path):
    topic = Messages(cluster, "topics")
    own, sibling = topic.subscribe("own"), topic.subscribe("sibling")
    topic.send("one")
    own.settle_next("dead-letter")
    assert cluster.cli("subscription", "redrive", f"{topic.name}/own")["count"] == 1
    (tmp_path / "more").write_text('{"body": "two"}')
    cluster.cli("subscription", "import", f"{topic.name}/own", tmp_path / "more")
    cluster.cli("message", "edit", f"{topic.name}/own", 2, "--body", "edited", "--yes")
    assert (own.list("body", "state"), sibling.list()) == ([("edited", "active"), ("two", "active")], ["one"])


def test_ctrl_c_cancels_a_redrive(cluster):
    queue = Messages(cluster)
    queue.send(*map(str, range(200)))
    queue.settle_next("dead-letter", 200)
    command = start(cluster, "queue", "redrive", queue.name, "--rate", 1, "--json")
    wait_until("the sweep", lambda: queue.do("GET", "/sweeps")["sweeps"])
    command.send_signal(signal.SIGINT)
    output, complaint = command.communicate(timeout=PATIENCE_S)
    sweep = json.loads(output)
    assert (command.returncode, sweep["status"], "cancelled" in complaint) == (1, "cancelled", True)
    assert queue.do("GET", "/tally")["states"]["dead-lettered"] == 200 - sweep["count"] > 0


def test_holders_are_shown_and_lose_their_locks(cluster, connect):
    client, queue, sessions = connect(cluster), Messages(cluster), Messages(cluster, requires_session=True)
    queue.send("held")
    sessions.send({"body": "held", "session_id": "a/b"})
    with client.get_queue_receiver(queue.name) as receiver:
        message = receive_one(receiver)
        assert ", link " in queue.do("GET", "/1")["locked_by"]
        queue.do("DELETE", "/1")
        with pytest.raises(MessageLockLostError):
            receiver.renew_message_lock(message)
    with client.get_queue_receiver(sessions.name, session_id="a/b") as receiver:
        receive_one(receiver)
        [held] = cluster.cli("session", "list", sessions.name)["sessions"]
        assert (held["session_id"], held["messages"], ", link " in held["locked_by"]) == ("a/b", 1, True)
        cluster.cli("session", "release", sessions.name, "a/b")
        with pytest.raises(SessionLockLostError):
            receiver.session.renew_lock()
    received = json.loads(cluster.run("queue", "receive", sessions.name, "--json", "--wait", "1m").stdout)
    assert (received["body"], received["delivery_count"]) == ("held", 0)


def test_send_tail_and_receive_keep_content_as_text(cluster, tmp_path):
    queue, nasty = Messages(cluster), "\x1b[2J\u009b1m\x07"
    tail = start(cluster, "queue", "tail", queue.name, "--count", 2)
    assert "Watching" in tail.stderr.readline()
    cluster.cli("queue", "send", queue.name, nasty, "--subject", nasty, "--property", f"{nasty}={nasty}")
    start(cluster, "queue", "send", queue.name, stdin=subprocess.PIPE).communicate("piped\n")
    outputs = [cluster.run("queue", "peek", queue.name).stdout]
    with Path("/dev/full").open("w") as full:
        failing = start(cluster, "queue", "receive", queue.name, "--wait", "1m", stdout=full)
    assert "cannot write" in failing.communicate()[1]
    assert queue.list("state", "delivery_count") == [("active", 0)] * 2
    outputs += [cluster.run("queue", "receive", queue.name, "--count", 2, "--wait", "1m").stdout]
    outputs += [tail.communicate(timeout=PATIENCE_S)[0]]
    for output in outputs:
        assert ("\\u001b[2J\\u009b" in output, "piped" in output, set(output) & set("\x1b\x9b\x07")) == (
            True,
            True,
            set(),
        )
    assert queue.list() == []


def test_a_sessions_messages_are_settled_like_any_others(cluster):
    queue = Messages(cluster, requires_session=True)
    queue.send(*({"body": body, "session_id": "s"} for body in "abc"))
    with Path("/dev/full").open("w") as full:
        failing = start(cluster, "queue", "receive", queue.name, "--count", 3, "--wait", "1m", stdout=full)
    assert "cannot write" in failing.communicate()[1]
    assert queue.list("state", "delivery_count") == [("active", 0)] * 3

    def receive(*options):
        output = cluster.run("queue", "receive", queue.name, "--json", "--wait", "1m", *options).stdout
        return [json.loads(line)["body"] for line in output.splitlines()]

    assert receive("--session-id", "s", "--outcome", "dead-letter") == ["a"]
    assert receive("--session-id", "s", "--outcome", "abandon") == ["b"]
    assert receive("--count", 2) == ["b", "c"]
    assert queue.list("body", "state") == [("a", "dead-lettered")]
    assert cluster.cli("session", "list", queue.name)["sessions"] == []
    queue.send({"body": "d", "session_id": "s"})
    unsettled = cluster.run(
        "queue", "receive", queue.name, "--session-id", "s", "--count", 5, "--outcome", "none", "--wait", "1m"
    )
    assert (unsettled.returncode, queue.list("body", "state")[1]) == (0, ("d", "locked"))


def test_a_session_that_was_received_from_is_held_until_its_lock_or_its_node_goes(fresh_cluster):
    cluster = fresh_cluster
    queue = Messages(cluster, requires_session=True, lock_duration_ms=5000)
    queue.send({"body": "kept", "session_id": "s"})

    def receive():
        [message] = queue.do("POST", "/receive", wait_ms=20_000)["messages"]
        return message["body"], message["delivery_count"]

    assert receive() == ("kept", 0)
    assert receive() == ("kept", 1)
    cluster.kill_all()
    cluster.restart_killed()
    assert receive()[0] == "kept"


def test_no_rule_spreads_a_session_over_partitions(cluster):
    topic, action = cluster.create_topic(partitions=4), ["--action", "SET sys.SessionId = customer"]
    queue = cluster.create_queue(partitions=4, requires_session=True)
    cluster.create_subscription(topic, "sessions", requires_session=True)
    for command in [
        ("subscription", "create", f"{topic}/other", "--requires-session"),
        ("rule", "create", f"{topic}/sessions/rule"),
        ("rule", "replace", f"{topic}/sessions", "--yes"),
    ]:
        assert "cannot set sys.SessionId" in cluster.run(*command, *action).stderr, command

    cluster.cli("subscription", "create", f"{topic}/forwarding", "--forward-to", queue, *action)
    for number in range(8):
        cluster.cli("topic", "send", topic, number, "--property", "customer=c")
    output = cluster.run("queue", "receive", queue, "--session-id", "c", "--count", 8, "--wait", "1m", "--json").stdout
    assert sorted(json.loads(line)["body"] for line in output.splitlines()) == list("01234567")


def test_an_edit_shows_its_outcome_before_it_asks(cluster):
    queue = Messages(cluster)
    queue.send("before")
    assert "\nafter\n" in cluster.run("message", "edit", queue.name, 1, "--body", "after").stderr
    assert "no property 'p'" in cluster.run("message", "edit", queue.name, 1, "--remove-property", "p").stderr
    assert "what is to change" in cluster.run("message", "edit", queue.name, 1, "--yes").stderr
    assert queue.list() == ["before"]


def test_an_export_replaces_no_pipe(cluster, queue, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "would be replaced" in cluster.run("queue", "export", queue, tmp_path / "pipe").stderr
    assert (tmp_path / "pipe").is_fifo()


def test_an_import_outlasts_a_busy_cluster_and_warns_of_duplicate_detection(cluster, tmp_path):
    queue, path = Messages(cluster, duplicate_detection=True), tmp_path / "lines"
    path.write_text('{"body": "a"}\n' * 600)
    assert "the file has only 600" in cluster.run("queue", "import", queue.name, path, "--skip", 601).stderr
    cluster.cli("fault", "busy", queue.name, "--on", "send", "--after", 1, "--count", 1)
    result = cluster.run("queue", "import", queue.name, path)
    assert (result.returncode, "duplicate detection drops" in result.stderr) == (0, True)
    assert queue.do("GET", "/tally")["count"] == 600


def test_an_import_that_loses_an_answer_sends_nothing_twice(cluster, queue, tmp_path):
    (tmp_path / "lines").write_text('{"body": "a"}\n' * 600)
    cluster.cli("fault", "cut", queue, "--on", "send", "--after", 1, "--count", 1)
    complaint = cluster.run("queue", "import", queue, tmp_path / "lines").stderr
    assert ("go on with --skip 500" in complaint, "take --skip 600" in complaint) == (True, True), complaint
    assert cluster.cli("queue", "count", queue)["count"] == 600


def test_an_export_imports_with_every_type(cluster, connect, tmp_path):
    client, source, copy, path = connect(cluster), Messages(cluster), Messages(cluster), tmp_path / "messages.jsonl"
    properties = {name: sent for name, (sent, _) in PROPERTIES.items()}
    send(client, source.name, *(AmqpAnnotatedMessage(**body, annotations={"x-own": 1.5}) for body, _ in BODIES))
    send(client, source.name, ServiceBusMessage("late", scheduled_enqueue_time_utc=from_now(days=1)))
    send(client, source.name, ServiceBusMessage("x", application_properties=properties, time_to_live=timedelta(days=9)))
    source.send({"body": "long-lived", "time_to_live_ms": 2**40})
    assert cluster.cli("queue", "export", source.name, path) == {"count": len(BODIES) + 3}
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n  \r\n").rstrip())
    assert cluster.cli("queue", "import", copy.name, path) == {"count": len(BODIES) + 3}

    def content(message):
        raw = message.raw_amqp_message
        body = raw.body if raw.body_type.name == "VALUE" else list(raw.body)
        return (
            raw.body_type,
            body,
            message.application_properties,
            message.message_id,
            message.time_to_live,
            message.state,
        )

    assert [content(m) for m in peek_all(client, copy.name)] == [content(m) for m in peek_all(client, source.name)]
    keys = ["body", "properties", "annotations", "scheduled_ms", "time_to_live_ms"]
    assert copy.list(*keys) == source.list(*keys)
    assert copy.list("time_to_live_ms")[-1] == (2**40,)


def test_a_bad_line_is_named_before_anything_is_sent(cluster):
    queue = Messages(cluster, requires_session=True)
    good = '{"body": "a", "session_id": "s"}\n' * 600
    for bad, cause in [('{"body": "a"', "the text ends too soon"), ('{"body": "a"}', "SessionId")]:
        command = start(cluster, "queue", "import", queue.name, "-", stdin=subprocess.PIPE)
        complaint = command.communicate(f"{good}\n{bad}\n")[1]
        assert (command.returncode, "line 602: " in complaint, cause in complaint) == (1, True, True)
    assert queue.list() == []
    start(cluster, "queue", "import", queue.name, "-", "--skip", 50, stdin=subprocess.PIPE).communicate(good)
    assert queue.do("GET", "/tally")["count"] == 550


def test_a_subscription_refuses_a_scheduled_line_before_anything_is_sent(cluster):
    topic = Messages(cluster, "topics")
    subscription = topic.subscribe("s")
    lines = '{"body": "due", "scheduled_ms": 1}\n' * 600 + '{"body": "later", "scheduled_ms": 4000000000000}'
    command = start(cluster, "subscription", "import", f"{topic.name}/s", "-", stdin=subprocess.PIPE)
    assert "line 601: its scheduled_ms" in command.communicate(lines)[1]
    assert (command.returncode, subscription.list()) == (1, [])


def test_rules_are_tried_and_replaced_in_one_step(cluster, tmp_path):
    topic = Messages(cluster, "topics")
    subscription, path = topic.subscribe("s"), tmp_path / "rules.json"
    rules = [{"name": name, "filter": {"type": "sql", "expression": f"n = {n}"}} for n, name in enumerate("ab")]
    path.write_text(json.dumps({"rules": rules}))
    replaced = cluster.cli("rule", "replace", f"{topic.name}/s", "--file", path, "--yes")
    assert [rule["name"] for rule in replaced["rules"]] == ["a", "b"]
    for bad in [{"name": "A"}, {"name": "c", "filter": {"type": "sql", "expression": "n ="}}]:
        assert ask(cluster, "PUT", f"{subscription.path}/rules", {"rules": [*replaced["rules"], bad]})[0] == 400
    topic.send(*({"body": str(n), "properties": {"n": n}} for n in range(3)))
    assert subscription.list() == ["0", "1"]

    def trial(expression):
        rule = {"filter": {"type": "sql", "expression": expression}, "action": {"expression": "SET m = n + 1"}}
        return ask(cluster, "POST", "/$api/rules/try", rule | {"message": {"properties": {"n": 1}}})[1]

    assert trial("n = 1")["message"]["properties"]["m"] == 2
    assert (trial("n = 2"), "failure" in trial("n / 0 = 1"), trial("n =")["error"]) == (
        {"matches": False},
        True,
        "invalid",
    )


def test_own_settings_survive_an_sdks_update(cluster, administer):
    own = {"lock_duration_ms": 3_600_000, "max_lock_duration_ms": 7_200_000, "retry_delay_ms": 5, "retry_factor": 3}
    queue = Messages(cluster, **own)
    with administer(cluster.connection_string) as admin:
        admin.update_queue(admin.get_queue(queue.name), max_delivery_count=2)
    assert (own | {"max_delivery_count": 2}).items() <= ask(cluster, "GET", queue.path)[1]["settings"].items()
    assert (
        "unless max-lock-duration is raised"
        in cluster.run("queue", "update", queue.name, "--lock-duration", "3h").stderr
    )


def test_rest_chooses_a_locks_length_and_updates_under_it(cluster):
    queue, rest = Messages(cluster, max_lock_duration_ms=7_200_000), Rest(cluster)
    queue.send({"body": "step 1", "subject": "kept"})
    rest.ask("POST", f"{queue.name}/messages/head?lockduration=7201").assert_refused(400, "1 to 7200 seconds")
    lock = rest.ask("POST", f"{queue.name}/messages/head?lockduration=3600").lock_path

    def minutes_locked():
        [(enqueued_ms, until_ms)] = queue.list("enqueued_ms", "locked_until_ms")
        return (until_ms - enqueued_ms) // 600_000 * 10

    cluster.update("queue", queue.name, max_message_size_kb=1)
    assert rest.ask("PATCH", f"{lock}?lockduration=7200", body=bytes(1020)).status >= 400
    assert minutes_locked() == 60
    assert rest.ask("PATCH", f"{lock}?lockduration=7200", body=b"step 2").status == 200
    assert minutes_locked() == 120
    assert rest.ask("PUT", lock).status == 200
    rest.ask("PATCH", lock, body=b"stale").assert_refused(404, "lock")
    taken = rest.take(queue.name)
    assert (taken.body, taken.broker["Label"], taken.broker["DeliveryCount"]) == (b"step 2", "kept", 2)


def test_a_body_of_countless_values_is_shown_and_imported_as_it_is_encoded(cluster, connect):
    client, queue, values = connect(cluster), Messages(cluster), [True] * 200_000
    send(client, queue.name, AmqpAnnotatedMessage(value_body=values))
    [shown] = queue.do("GET")["messages"]
    assert shown["body_type"] == "sections"
    queue.send(shown)
    assert [message.body for message in take(client, queue.name, 2)] == [values] * 2
    queue.refuses(400, "body sections", "POST", messages=[{"body_type": "sections", "body": "AFNzRQ=="}])


def test_a_page_ends_early_if_its_messages_have_very_many_values(cluster):
    queue, count = Messages(cluster), 30
    for _ in range(count):
        queue.send({"body_type": "value", "body": [True] * 9000})
    first = queue.do("GET")
    rest = queue.do("GET", **{"from": first["next"]})
    assert [m["sequence_number"] for m in first["messages"] + rest["messages"]] == [f"{n + 1}" for n in range(count)]


def test_a_receive_that_waits_gets_nothing_once_its_key_is_gone(space):
    node = space.cluster.nodes[0]
    space.cli("queue", "create", "q")
    token = space.token(key=space.cli("key", "create", "listener", "--rights", "listen"))
    path = f"/$api/namespaces/{space.name}/queues/q/messages"
    with ThreadPoolExecutor() as pool:
        assert ask(space.cluster, "POST", f"{path}/receive", {"wait_ms": 1}, token, node.port)[0] == 200
        waiting = pool.submit(
            ask, space.cluster, "POST", f"{path}/receive", {"wait_ms": 20_000, "delete": True}, token, node.port
        )
        time.sleep(0.5)  # If it is not waiting by then, it is refused for the same reason.
        space.cli("key", "delete", "listener", "--yes")
        wait_until("the node to know", lambda: ask(space.cluster, "GET", path, None, token, node.port)[0] == 401)
        space.cli("queue", "send", "q", "secret")
        assert waiting.result()[0] == 401
    assert space.cli("queue", "count", "q")["count"] == 1


def test_a_large_message_stays_whole_through_every_tool(cluster, connect, tmp_path):
    client, queue, body = connect(cluster), Messages(cluster, max_message_size_kb=4096), "0123456789" * 110_000
    (tmp_path / "body").write_text(body)
    cluster.cli("queue", "send", queue.name, "--file", tmp_path / "body", "--subject", "kept")
    head = f"HEAD {queue.path}/messages/1/body HTTP/1.0\r\nAuthorization: Bearer {token_of(cluster)}\r\n\r\n"
    answer = converse(cluster.nodes[0].port, head.encode())
    assert (answer[:12], answer[-4:]) == (b"HTTP/1.1 200", b"\r\n\r\n")
    queue.settle_next("dead-letter")
    assert queue.sweep("redrive")["count"] == 1
    queue.refuses(413, "above 1 MB", "POST", "/receive", delete=True, wait_ms=60_000)
    wait_until("its return", lambda: queue.list("large") == [(True,)])
    (tmp_path / "lines").write_text(
        '{"body": "a"}\n' + cluster.run("queue", "export", queue.name, "-").stdout + '{"body": "z"}'
    )
    assert cluster.cli("queue", "import", queue.name, tmp_path / "lines") == {"count": 3}
    assert json.loads(cluster.run("queue", "receive", queue.name, "--json", "--wait", "1m").stdout)["body"] == body
    assert [(str(m), m.subject) for m in take(client, queue.name, 3)] == [("a", None), (body, "kept"), ("z", None)]
