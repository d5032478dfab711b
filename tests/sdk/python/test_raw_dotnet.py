"""Messaging in the frames of the .NET SDK."""

import itertools
import uuid

import pytest

from raw_amqp import (
    ANNOTATIONS,
    APPLICATION_PROPERTIES,
    HEADER,
    MODIFIED,
    PROPERTIES,
    REJECTED,
    Described,
    RefusedError,
    sections,
    timestamp,
)
from raw_dotnet import (
    END_OF_TIME_MS,
    NEXT_SESSION,
    ManagementError,
    bodies,
    integer,
    long,
    longs,
    message,
    now_ms,
    token_of,
    tokens,
)

DEFER = Described(MODIFIED, [None, True])
DELIVERY_ANNOTATIONS = 0x71
HOUR_MS = 3_600_000


@pytest.fixture
def client(dotnet):
    return dotnet()


@pytest.fixture
def sessions(cluster):
    return cluster.create_queue(requires_session="true")


@pytest.fixture
def topic(cluster):
    name = f"topic-{uuid.uuid4().hex[:12]}"
    cluster.cli("topic", "create", name)
    cluster.cli("subscription", "create", f"{name}/all")
    return name


def test_a_rejection_without_an_error_dead_letters(client, queue):
    client.send_link(queue).send(message("poison"))
    receiver = client.receive_link(queue)
    assert receiver.answer[3:5] == [2, 1], "the mixed mode is echoed"
    assert receiver.settle(receiver.receive(), Described(REJECTED, [])) == (True, Described(REJECTED, [None]))
    (dead,) = client.receive_link(f"{queue}/$DeadLetterQueue").take()
    assert (bodies([dead]), dead[APPLICATION_PROPERTIES]) == (["poison"], {})


def test_the_two_times_tell_a_time_to_live_that_the_header_cannot(cluster, client):
    queue = cluster.create_queue(time_to_live="2400h")
    client.send_link(queue).send(message("lasting"))
    (parts,) = client.receive_link(queue).take()
    expiry, creation = parts[PROPERTIES][8:10]
    assert (creation, expiry - creation) == (parts[ANNOTATIONS]["x-opt-enqueued-time"], 2400 * HOUR_MS)
    assert parts[HEADER][2] == 2**32 - 1


def test_scheduling_by_a_send_and_by_a_request(client, queue):
    node, sender = client.management(queue), client.send_link(queue)
    (number,) = node.schedule(message("cancelled", scheduled_ms=now_ms() + HOUR_MS))
    assert [parts[ANNOTATIONS]["x-opt-message-state"] for parts in node.peek()] == [2]
    node.cancel(number)
    with pytest.raises(ManagementError, match=r"404 com\.microsoft:message-not-found"):
        node.cancel(number)
    with pytest.raises(ManagementError, match=r"400 amqp:decode-error: message 2 to schedule"):
        node.schedule(message("refused with the next"), b"nonsense")

    due_ms = now_ms() + 1000
    sender.send(message("delayed", scheduled_ms=due_ms))
    (parts,) = client.receive_link(queue).take()
    assert bodies([parts]) == ["delayed"]
    assert parts[ANNOTATIONS]["x-opt-enqueued-time"] >= due_ms
    assert node.peek() == []


def test_a_deferred_message_is_fetched_by_its_number(client, queue):
    client.send_link(queue).send(message("later"))
    receiver, node = client.receive_link(queue), client.management(queue)
    assert receiver.settle(receiver.receive(), DEFER)[1].code == MODIFIED

    entry = node.fetch(1)
    parts = sections(entry["message"])
    assert parts[DELIVERY_ANNOTATIONS] == {"x-opt-lock-token": entry["lock-token"]}
    assert parts[ANNOTATIONS]["x-opt-message-state"] == 1
    node.settle(uuid.UUID(int=entry["lock-token"]), "defered")
    assert node.fetch(1, mode=0).keys() == {"message"}
    with pytest.raises(ManagementError, match=r"404 com\.microsoft:message-not-found"):
        node.fetch(1)


def test_batch_delete_takes_only_unlocked_messages_from_before_its_time(client, queue):
    client.send_link(queue).send(*map(message, "abcde"))
    client.receive_link(queue).receive()
    node = client.management(queue)

    def delete(count, before_ms):
        body = {"message-count": integer(count), "enqueued-time-utc": timestamp(before_ms)}
        return node.call("batch-delete-messages", body)

    assert delete(500, now_ms() - HOUR_MS) == 204
    assert [delete(3, END_OF_TIME_MS) for _ in range(3)] == [{"message-count": 3}, {"message-count": 1}, 204]
    assert bodies(node.peek()) == ["a"]


def test_the_next_session_is_granted_when_there_is_one(client, sessions):
    with pytest.raises(RefusedError, match=r"com\.microsoft:timeout"):
        client.receive_link(sessions, NEXT_SESSION, timeout_ms=200)
    client.ask_for_receive_link(sessions, NEXT_SESSION).session.end()

    waiting = client.ask_for_receive_link(sessions, NEXT_SESSION)
    before_ms = now_ms()
    client.send_link(sessions).send(message("first", "s"), message("second", "s"))
    assert waiting.attached().session_id == "s"
    locked_until_ms = (waiting.answer[13]["com.microsoft:locked-until-utc"] - 621355968000000000) // 10_000
    assert before_ms + 59_000 < locked_until_ms < now_ms() + 61_000
    assert bodies(waiting.take(2)) == ["first", "second"]


def test_a_receiver_of_the_wrong_kind_or_of_a_held_session_is_refused(client, queue, sessions):
    client.receive_link(sessions, "held")
    for path, session, cause in [
        (sessions, "held", "session-cannot-be-locked"),
        (sessions, None, "amqp:not-allowed"),
        (queue, "any", "amqp:not-allowed"),
        (sessions, "x" * 600, "argument-error"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            client.receive_link(path, session)


def test_only_the_link_that_holds_a_session_has_its_state(dotnet, client, sessions):
    earlier, node = client.receive_link(sessions, "s"), client.management(sessions)
    for state in (b"", None, b"state"):
        node.set_state(earlier, state)
        assert node.get_state(earlier) == (state or None)
    assert node.call("renew-session-lock", {"session-id": "s"})["expiration"] > now_ms()
    with pytest.raises(ManagementError, match=r"410 com\.microsoft:session-lock-lost"):
        dotnet().management(sessions).get_state(earlier)

    earlier.close()
    holder = client.receive_link(sessions, "s")
    with pytest.raises(ManagementError, match=r"410 com\.microsoft:session-lock-lost"):
        node.set_state(earlier, b"stale")
    assert node.get_state(holder) == b"state"


def test_a_request_may_name_its_session_by_the_link_alone(client, sessions):
    sender, node = client.send_link(sessions), client.management(sessions)
    for session in "ab":
        sender.send(message(f"in {session}", session))
    receiver = client.receive_link(sessions, "b")
    receiver.settle(receiver.receive(), DEFER)
    assert bodies(node.peek(link=receiver)) == bodies(node.peek("b")) == ["in b"]
    with pytest.raises(ManagementError, match="session-lock-lost"):
        node.fetch(2)
    assert bodies([sections(node.fetch(2, link=receiver)["message"])]) == ["in b"]


def test_a_lapsed_session_lock_detaches(cluster, client):
    queue = cluster.create_queue(requires_session="true", lock_duration="5s")
    client.send_link(queue).send(message("unsettled", "s"))
    receiver = client.receive_link(queue, "s")
    delivery = receiver.receive()
    assert receiver.await_detach().value[0] == "com.microsoft:session-lock-lost"
    with pytest.raises(ManagementError, match=r"410 com\.microsoft:session-lock-lost"):
        client.management(queue).settle(token_of(delivery))
    assert client.receive_link(queue, "s").receive().sections[HEADER][4] == 1


def test_sessions_are_listed_in_pages(client, sessions):
    sender, node = client.send_link(sessions), client.management(sessions)
    for session in "abc":
        sender.send(message("body", session))
    node.set_state(client.receive_link(sessions, "stateful"), b"state")

    def page(since_ms, skip):
        body = {"last-updated-time": timestamp(since_ms), "skip": integer(skip), "top": integer(2)}
        return node.call("get-message-sessions", body)

    first, second = page(END_OF_TIME_MS, 0), page(END_OF_TIME_MS, 2)
    assert (first["skip"], second["skip"], page(END_OF_TIME_MS, 3)) == (2, 3, 204)
    assert sorted(first["sessions-ids"] + second["sessions-ids"]) == ["a", "b", "c"]
    assert page(now_ms() - HOUR_MS, 0)["sessions-ids"] == ["stateful"]
    assert page(now_ms() + HOUR_MS, 0) == 204


def add_rule(node, name, action=None, **description):
    description = {f"{kind}-filter": value for kind, value in description.items()}
    description |= {"rule-name": name, "sql-rule-action": action and {"expression": action}}
    node.call("add-rule", {"rule-name": name, "rule-description": description})


def list_rules(node, skip=0, top=2**31 - 1):
    reply = node.call("enumerate-rules", {"skip": integer(skip), "top": integer(top)})
    return [entry["rule-description"].value[:3] for entry in reply["rules"]]


def test_rules_are_managed_on_the_subscriptions_node(client, topic):
    path = f"{topic}/Subscriptions/all"
    node = client.management(path)
    no_action = Described(0x13700000005, [])
    assert list_rules(node) == [[Described(0x1370000007, []), no_action, "$Default"]]
    node.call("remove-rule", {"rule-name": "$default"})
    assert list_rules(node) == []

    action = "SET sys.Label = 'big'; REMOVE size"
    add_rule(node, "big", action, sql={"expression": "size > 5"})
    add_rule(node, "event", correlation={"label": None, "properties": {"Event": True}})
    assert list_rules(node, top=1) + list_rules(node, skip=1) == [
        [Described(0x1370000006, ["size > 5", 20]), Described(0x13700000006, [action, 20]), "big"],
        [Described(0x1370000009, [*[None] * 8, {"Event": True}]), no_action, "event"],
    ]

    client.send_link(topic).send(message("small", size=1), message("big", size=9), message("event", Event=True))
    big, event = client.receive_link(path).take(2)
    assert bodies([big, event]) == ["big", "event"]
    assert (big[PROPERTIES][3], big[APPLICATION_PROPERTIES]) == ("big", {"RuleName": "big"})
    assert event[ANNOTATIONS]["x-opt-enqueue-sequence-number"] == 3


def test_a_refused_rule_changes_nothing(client, topic):
    node, everything = client.management(f"{topic}/Subscriptions/all"), {"expression": "1=1"}
    for change, cause in [
        (lambda: add_rule(node, "$DEFAULT", sql=everything), "409 com.microsoft:entity-already-exists"),
        (lambda: add_rule(node, "bad", sql={"expression": "a =="}), "400 com.microsoft:argument-error: .*parsing"),
        (lambda: add_rule(node, "", sql=everything), "400 com.microsoft:argument-error"),
        (lambda: add_rule(node, "none"), "400 com.microsoft:argument-error"),
        (lambda: add_rule(client.management(topic), "new", sql=everything), "400 amqp:not-allowed"),
        (lambda: node.call("remove-rule", {"rule-name": "x"}), "404 .* messaging entity .* could not be found"),
    ]:
        with pytest.raises(ManagementError, match=cause):
            change()
    assert [name for _, _, name in list_rules(node)] == ["$Default"]


def test_a_change_ends_only_the_links_that_it_concerns(cluster, client, topic):
    cluster.cli("subscription", "create", f"{topic}/other")
    sender, kept = client.send_link(topic), client.receive_link(f"{topic}/Subscriptions/all")
    lost = [
        client.receive_link(f"{topic}/Subscriptions/other"),
        client.management(f"{topic}/Subscriptions/other").replies,
    ]
    sender.send(message("held"))
    held = kept.receive()

    cluster.cli("subscription", "update", f"{topic}/all", "--max-delivery-count", 3)
    cluster.cli("subscription", "delete", f"{topic}/other", "--yes")
    assert [link.await_detach().value[0] for link in lost] == ["amqp:not-found"] * 2
    sender.send(message("after"))

    cluster.cli("topic", "update", topic, "--status", "send-disabled")
    assert sender.await_detach().value[0] == "com.microsoft:entity-disabled"
    kept.settle(held)
    assert bodies(kept.take()) == ["after"]
    for attach, path, cause in [
        (client.send_link, topic, "entity-disabled"),
        (client.receive_link, topic, "not-allowed"),
        (client.send_link, f"{topic}/Subscriptions/all", "not-allowed"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            attach(path)


@pytest.mark.parametrize("names_entity", [True, False], ids=["with EntityPath", "without"])
def test_an_entitys_key_opens_that_entity_alone(cluster, dotnet, topic, queue, names_entity):
    neighbour = cluster.create_queue(f"{topic}/neighbour")
    key = cluster.cli("key", "create", "own", "--rights", "send,listen", "--entity", topic)["primary_key"]
    client = dotnet(key_name="own", key=key, entity_path=topic if names_entity else "")
    client.send_link(topic).send(message("mine"))
    assert bodies(client.receive_link(f"{topic}/Subscriptions/all").take()) == ["mine"]
    assert len(list_rules(client.management(f"{topic}/Subscriptions/all"))) == 1
    for other in (queue, neighbour):
        with pytest.raises(ManagementError, match="401"):
            client.authorize(other)
        with pytest.raises(RefusedError, match="unauthorized-access"):
            client.send_link(topic, **{"transfer-destination-address": other})


def test_an_entitys_key_logs_in_until_it_is_rotated(cluster, dial, queue):
    keys = cluster.cli("key", "create", "own", "--rights", "send", "--entity", queue)
    neighbour = cluster.create_queue(f"{queue}/neighbour")
    connections = {name: dial(cluster) for name in ("primary_key", "secondary_key")}
    for name, connection in connections.items():
        assert connection.log_in("PLAIN", f"\0own\0{keys[name]}".encode()) == 0
        assert connection.open().sender(queue) == 0
        with pytest.raises(RefusedError, match="unauthorized-access"):
            connection.sender(neighbour)

    cluster.cli("key", "rotate", "own", "--entity", queue)
    connections["secondary_key"].send(0, message("still valid"))
    with pytest.raises(RefusedError, match="unauthorized-access: the key was replaced"):
        connections["primary_key"].receive()


def test_a_key_that_may_only_send_can_schedule_and_no_more(cluster, dotnet, queue):
    key = cluster.cli("key", "create", "sender", "--rights", "send", "--entity", queue)["primary_key"]
    node = dotnet(key_name="sender", key=key).management(queue)
    node.cancel(*node.schedule(message("later", scheduled_ms=now_ms() + HOUR_MS)))
    for operation in [
        *["peek-message", "receive-by-sequence-number", "renew-lock", "update-disposition", "batch-delete-messages"],
        *["renew-session-lock", "get-session-state", "set-session-state", "get-message-sessions"],
        *["add-rule", "remove-rule", "enumerate-rules"],
    ]:
        with pytest.raises(ManagementError, match=r"401 amqp:unauthorized-access: .*'Listen'"):
            node.call(operation, {})


def test_any_value_in_any_argument_gets_an_answer(cluster, client, topic):
    cluster.cli("subscription", "create", f"{topic}/sessions", "--requires-session")
    path = f"{topic}/Subscriptions/sessions"
    client.receive_link(path, "s")
    numbers, locks, session = (
        {"sequence-numbers": longs([1])},
        {"lock-tokens": tokens(uuid.uuid4())},
        {"session-id": "s"},
    )
    requests = {
        "renew-lock": locks,
        "update-disposition": locks | {"disposition-status": "suspended", "properties-to-modify": {}},
        "peek-message": session | {"from-sequence-number": 1, "message-count": 1},
        "receive-by-sequence-number": session | numbers | {"receiver-settle-mode": 1},
        "schedule-message": {"messages": [{"message": message("body", "s")}]},
        "cancel-scheduled-message": numbers,
        "batch-delete-messages": session | {"message-count": 1, "enqueued-time-utc": 1},
        "renew-session-lock": session,
        "set-session-state": session | {"session-state": b""},
        "get-message-sessions": {"last-updated-time": 1, "skip": 0, "top": 1},
        "add-rule": {"rule-name": "r", "rule-description": {"correlation-filter": {"to": "t"}}},
        "remove-rule": {"rule-name": "r"},
        "enumerate-rules": {"skip": 0, "top": 1},
    }
    odd = [None, long(-1), long(2**63 - 1), "", "x" * 5000, b"\xff", [], [None], longs([-1, -1]), {None: None}]
    for node, (operation, body) in itertools.product(map(client.management, (topic, path)), requests.items()):
        for key, value in itertools.product(body, odd):
            status, _ = node.request({"operation": f"com.microsoft:{operation}"}, body | {key: value})
            assert status["statusCode"] < 500, (operation, key, value, status)
