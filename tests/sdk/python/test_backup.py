"""The runbook's procedures for backups, with real processes, files and an SDK."""

import os
import random
import secrets
import stat
import subprocess

import pytest
from azure.servicebus import ServiceBusMessage, ServiceBusSubQueue

from cluster import PATIENCE_S, SHARDED, Cluster, binary
from messaging import Producer, await_counts, from_now, numbered, peek_all, receive, send, take, texts

LARGE_BODY = random.Random(1).randbytes(2_500_000)
WHOLE_BODY = random.Random(2).randbytes(1_000_000)


def verify(*arguments):
    """With no context at all."""
    line = [binary(), "backup", "verify", *map(str, arguments)]
    return subprocess.run(line, env={}, capture_output=True, text=True, timeout=PATIENCE_S)


def write_key(path):
    path.touch(0o600)
    path.write_text(secrets.token_urlsafe(32) + "\n")
    return path


def fill_with_every_state(cluster, client):
    cluster.create_queue("states", lock_duration="5m", duplicate_detection=True, max_message_size_kb=4096)
    send(client, "states", *(ServiceBusMessage(name, message_id=name) for name in ["dead", "deferred", "locked"]))
    send(client, "states", ServiceBusMessage(LARGE_BODY), ServiceBusMessage(WHOLE_BODY))
    send(client, "states", ServiceBusMessage("scheduled", scheduled_enqueue_time_utc=from_now(hours=1)))

    cluster.create_queue("sessions", requires_session=True)
    send(client, "sessions", *(ServiceBusMessage(text, session_id="cart") for text in numbered(2)))

    cluster.create_topic("events")
    cluster.create_queue("parts", partitions=3)
    cluster.create_subscription("events", "gone")
    cluster.create_subscription("events", "red", sql="colour = 'red'", action="SET seen = 1")
    cluster.create_subscription("events", "onward", forward_to="parts")
    cluster.cli("subscription", "delete", "events/gone", "--yes")
    send(client, "events", *(ServiceBusMessage(c, application_properties={"colour": c}) for c in ["red", "blue"]))
    await_counts(cluster, "parts", active=2)


def test_one_node_grows_into_three_with_every_kind_of_state(start_cluster, connect, tmp_path):
    old, new = start_cluster(nodes=1), start_cluster(nodes=3)
    path, key = tmp_path / "backup", write_key(tmp_path / "key")
    client = connect(old)
    fill_with_every_state(old, client)
    old.create_queue("traffic")
    with (
        client.get_queue_receiver("states") as receiver,
        client.get_queue_receiver("sessions", session_id="cart") as session,
        Producer(connect(old), "traffic") as producer,
    ):
        dead, deferred, _ = receive(receiver, 3)
        receiver.dead_letter_message(dead, reason="spoilt")
        receiver.defer_message(deferred)
        session.session.set_state(b"two items")
        receive(session, 1)
        await_counts(old, "states", active=4, dead_lettered=1)
        producer.advance(5)
        acknowledged = len(producer.done)
        made = old.cli("backup", "create", path, "--key-file", key)
        producer.advance(5)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert old.key.encode() not in path.read_bytes()
    counts = {entity["name"]: entity["counts"] for entity in made["namespaces"][0]["entities"]}
    assert [counts["states"][name] for name in ["active", "deferred", "scheduled", "dead_lettered"]] == [3, 1, 1, 1]
    assert "default" in verify(path, "--key-file", key).stdout

    assert new.cli("backup", "restore", path, "--key-file", key)["namespaces"][0]["keys"] == "restored"
    assert len(new.cli("queue", "show", "parts")["partitions"][2]["replicas"]) == 3
    assert sorted(texts(peek_all(connect(new), "parts"))) == ["blue", "red"]
    client = connect(old.connection_string.replace(f":{old.port}", f":{new.port}"))

    send(client, "states", ServiceBusMessage("a duplicate", message_id="dead"), "new")
    with client.get_queue_receiver("states") as receiver:
        locked, large, whole, latest = receive(receiver, 4)
        assert (str(locked), locked.delivery_count, str(latest)) == ("locked", 0, "new")
        assert [hash(b"".join(message.body)) for message in (large, whole)] == [hash(LARGE_BODY), hash(WHOLE_BODY)]
        assert latest.sequence_number > 2**36
        assert texts(receiver.receive_deferred_messages(deferred.sequence_number)) == ["deferred"]
    assert new.counts("states")["scheduled"] == 1
    assert take(client, "states", 1, sub_queue=ServiceBusSubQueue.DEAD_LETTER)[0].dead_letter_reason == "spoilt"

    with client.get_queue_receiver("sessions", session_id="cart") as session:
        assert session.session.get_state() == b"two items"
        assert texts(receive(session, 2)) == numbered(2)

    send(client, "events", *(ServiceBusMessage(c, application_properties={"colour": c}) for c in ["green", "red"]))
    assert [message.application_properties[b"seen"] for message in take(client, ("events", "red"), 2)] == [1, 1]
    assert sorted(texts(take(client, "parts", 4))) == ["blue", "green", "red", "red"]

    traffic = texts(peek_all(client, "traffic"))
    assert len(traffic) >= acknowledged
    assert traffic == producer.done[: len(traffic)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("backup") / "cluster", 1, SHARDED) as cluster:
        yield cluster


@pytest.fixture
def orders(source, connect):
    name = source.create_queue()
    send(connect(source), name, *numbered(2))
    return name


@pytest.fixture
def backup(source, orders, tmp_path):
    source.cli("backup", "create", tmp_path / "backup")
    return tmp_path / "backup"


def test_an_entity_or_a_namespace_comes_back_under_a_new_name(source, orders, backup, connect):
    take(connect(source), orders, 2)
    refused = source.run("backup", "restore", backup, "--entity", orders)
    assert refused.returncode == 1
    assert f"'{orders}' exists in the namespace 'default'" in refused.stderr

    source.cli("backup", "restore", backup, "--entity", orders, "--as", "yesterday")
    assert texts(peek_all(connect(source), "yesterday")) == numbered(2)

    assert (
        "there are new ones"
        in source.run("backup", "restore", backup, "--namespace", "default", "--as", "drill").stdout
    )
    copy = connect(source.cli("namespace", "show", "drill")["connection_string"])
    assert texts(peek_all(copy, orders)) == numbered(2)
    assert source.counts(orders)["active"] == 0


def test_a_bad_file_or_key_is_refused_with_its_cause_and_nothing_is_written(source, backup, tmp_path):
    whole, key, sealed = backup.read_bytes(), write_key(tmp_path / "key"), tmp_path / "sealed"
    source.cli("backup", "create", sealed, "--key-file", key)
    (tmp_path / "short").write_text("password")
    cases = [
        (whole[:-1], [], "cut short"),
        (whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:], [], "damaged"),
        (b"something else entirely", [], "not a raftbus backup"),
        (whole, ["--key-file", key], "not encrypted"),
        (sealed.read_bytes(), [], "pass its key with --key-file"),
        (sealed.read_bytes(), ["--key-file", write_key(tmp_path / "other")], "the key is wrong"),
        (sealed.read_bytes(), ["--key-file", tmp_path / "short"], "32 to 4096 random bytes"),
    ]
    for contents, flags, cause in cases:
        backup.write_bytes(contents)
        restored = source.run("backup", "restore", backup, "--namespace", "default", "--as", "never", *flags)
        for result in verify(backup, *flags), restored:
            assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert "never" not in [space["name"] for space in source.cli("namespace", "list")["namespaces"]]


def test_a_copy_of_an_entity_does_not_answer_to_its_keys(source, orders, tmp_path):
    def keys(entity):
        return source.cli("key", "show", "reader", "--entity", entity)["primary_key"]

    source.cli("key", "create", "reader", "--entity", orders, "--rights", "listen")
    source.cli("backup", "create", tmp_path / "backup")
    before = keys(orders)
    source.cli("backup", "restore", tmp_path / "backup", "--entity", orders, "--as", "copy")
    assert keys("copy") != before
    source.cli("queue", "delete", orders, "--yes")
    source.cli("backup", "restore", tmp_path / "backup", "--entity", orders)
    assert keys(orders) == before


def test_a_pipe_or_a_directory_is_never_replaced(source, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in [tmp_path / "pipe", tmp_path]:
        assert "not a regular file" in source.run("backup", "create", path, "--yes").stderr
    assert (tmp_path / "pipe").is_fifo()


def test_a_file_is_replaced_only_with_consent_and_only_by_a_whole_backup(source, backup):
    backup.write_text("precious")
    assert "pass --yes" in source.run("backup", "create", backup).stderr
    source.nodes[0].kill()
    assert "no backup was made" in source.run("backup", "create", backup, "--yes").stderr
    assert [(path.name, path.read_text()) for path in backup.parent.iterdir()] == [("backup", "precious")]
    source.restart_killed()
    source.cli("backup", "create", backup, "--yes")
    assert verify(backup).returncode == 0
