import json
import subprocess
import urllib.request
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.management import ServiceBusAdministrationClient

from cluster import PATIENCE_S, Cluster, ClusterError, binary, wait_until
from messaging import peek_all, send, take, texts
from raw_amqp import sas_token
from raw_websocket import RawWebSocket
from rest import Rest

SAMPLE = Path(__file__).parents[3] / "deploy/emulator/Config.json"
KEY = "SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true;"


@pytest.fixture
def run(tmp_path):
    """Each is a run of one node in the same directory."""
    return lambda *options: Cluster(tmp_path / "dev", 1, options=[str(option) for option in options])


@pytest.fixture
def edited(tmp_path):
    def write(changes):
        text = SAMPLE.read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "Config.json").write_text(text)
        return tmp_path / "Config.json"

    return write


def settings(cluster, kind, name):
    return cluster.cli(kind, "show", name)["settings"]


def rules(cluster, subscription):
    return {rule["name"]: rule["filter"] for rule in cluster.cli("rule", "list", subscription)["rules"]}


def test_an_application_of_the_emulator_runs_unchanged(run, connect, monkeypatch):
    with run("--emulator", SAMPLE) as cluster:
        http_port = cluster.port + 99
        assert cluster.connection_string == f"Endpoint=sb://localhost:{cluster.port};{KEY}"
        assert json.loads((cluster.directory / "dev.json").read_text())["http_port"] == http_port
        with urllib.request.urlopen(f"http://127.0.0.1:{http_port}/health") as health:
            assert json.load(health) == {"status": "healthy", "message": "Service is healthy."}

        client = connect(cluster)
        alarm = ServiceBusMessage("alarm", subject="alarm", application_properties={"city": "Zürich"})
        send(client, "intake", "calm", alarm, ServiceBusMessage("high", application_properties={"level": 4}))
        assert texts(take(client, ("events", "all"), 3)) == ["calm", "alarm", "high"]
        assert [(str(each), each.to) for each in take(client, ("events", "urgent"), 2)] == [
            ("alarm", None),
            ("high", "pager"),
        ]

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", cluster.ca_file)
        text = f"Endpoint=sb://localhost:{http_port};{KEY}"
        with ServiceBusAdministrationClient.from_connection_string(text) as admin:
            queue = admin.get_queue("intake")
            assert (queue.max_delivery_count, queue.default_message_time_to_live.total_seconds()) == (3, 3600)
            admin.create_queue("health")
            assert admin.get_queue("health").name == "health"

        for origin, status in [("http://localhost:3000", 101), ("https://pages.example", 403)]:
            with RawWebSocket(cluster.port, Origin=origin) as page:
                assert page.reply.status == status
        cluster.cli("namespace", "create", "other")
        assert Rest(cluster).ask("GET", "$namespaceinfo", "Host: other.localhost").status == 401


def test_the_public_key_reads_nothing_under_a_name_that_a_site_can_have(run):
    with run("--emulator") as cluster:
        own = cluster.cli("key", "show", "RootManageSharedAccessKey")
        public, secret = Rest(cluster), Rest(cluster, token=sas_token(own["name"], own["primary_key"]))
        cluster.cli("relay", "create", "printer")
        for path, status in [("queue.1", 200), ("$api/namespaces/default/queues", 200), ("printer", 502)]:
            refusal = public.ask("GET", path, "Host: rebound.example")
            assert (refusal.status, b"knows the emulator" in refusal.body) == (401, True)
            assert public.ask("GET", path, "Host: sb-emulator:5300").status == status
            assert public.ask("GET", path, "Host: rebound.example", scheme="https").status == status
            assert secret.ask("GET", path, "Host: rebound.example").status == status
        for origin, status in [("http://localhost:3000", 502), ("https://pages.example", 401)]:
            assert public.ask("GET", "printer", f"Origin: {origin}").status == status
        for host, status in [("host.docker.internal:5300", 101), ("rebound.example:5300", 403)]:
            with RawWebSocket(cluster.port, Host=host, Origin=f"http://{host}") as program:
                assert program.reply.status == status


def test_runs_keep_their_data_follow_the_file_and_keep_the_key_to_themselves(run, edited, connect):
    with run("--emulator", SAMPLE) as cluster:
        send(connect(cluster), "orders", "kept")
        well_known = Rest(cluster).token

    with run("--emulator", "--ephemeral") as cluster:
        assert [queue["name"] for queue in cluster.cli("queue", "list")["queues"]] == ["queue.1"]
        assert list(rules(cluster, "topic.1/subscription.4")) == ["sql-filter-1"]
    assert not (cluster.directory / "ephemeral").exists()

    changes = {"PT30S": "PT40S", '"intake"': '"added"', "level > 3": "level > 4", "by-label": "renamed"}
    with pytest.raises(ClusterError) as refusal:
        run(
            "--emulator", edited(changes | {'"DefaultMessageTimeToLive": "P14D"': '"RequiresSession": true'})
        ).__enter__()
    assert "Subscriptions[0].Properties.RequiresSession: 'all' exists" in refusal.value.__notes__[0]

    with run() as cluster:
        assert [queue["name"] for queue in cluster.cli("queue", "list")["queues"]] == ["intake", "orders"]
        assert settings(cluster, "queue", "orders")["lock_duration_ms"] == 30_000
        rest = Rest(cluster, token=well_known)
        assert rest.lock("orders").status == Rest(cluster, token="").ask("GET", "health").status == 401

    with run("--emulator", edited(changes | {"MaxDeliveryCount": "MaxDeliveries"})) as cluster:
        assert "Queues[1].Properties.MaxDeliveries: the emulator has no such key" in cluster.logs()
        assert texts(peek_all(connect(cluster), "orders")) == ["kept"]
        assert settings(cluster, "queue", "orders")["lock_duration_ms"] == 40_000
        assert settings(cluster, "queue", "added")["forward_to"] == "events"
        found = rules(cluster, "events/urgent")
        assert (sorted(found), found["by-level"]["expression"]) == (["by-level", "renamed"], "level > 4")


def test_kept_messages_are_forwarded_only_once_the_files_subscriptions_and_rules_stand(run, connect):
    with run("--queue", "intake") as cluster:
        send(connect(cluster), "intake", "calm", ServiceBusMessage("high", application_properties={"level": 4}))
    with run("--emulator", SAMPLE) as cluster:
        wait_until("the forwarding", lambda: cluster.counts("events/all", "subscription")["active"] == 2)
        found = [texts(peek_all(connect(cluster), ("events", name))) for name in ["all", "urgent"]]
        assert found == [["calm", "high"], ["high"]]


def test_a_mistake_starts_nothing(tmp_path, edited):
    path = edited({"PT30S": "30 seconds"})
    for options, cause in [
        (["--emulator", path], f"{path}: UserConfig.Namespaces[0].Queues[1].Properties.LockDuration: it must be a dur"),
        (["--emulator", tmp_path / "absent.json"], "absent.json: No such file"),
        (["--listen", "127.0.0.1"], "only with --emulator"),
    ]:
        command = [binary(), "dev", "--port=0", "--dir", tmp_path / "dev", *options]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert (result.returncode, (tmp_path / "dev").exists()) == (1, False)
        assert cause in result.stderr


def test_ephemeral_removes_only_its_own_folder(run, tmp_path):
    mine = tmp_path / "dev/ephemeral/notes.txt"
    mine.parent.mkdir(parents=True)
    mine.touch()
    with pytest.raises(ClusterError) as refusal:
        run("--ephemeral").__enter__()
    assert ("did not make" in refusal.value.__notes__[0], mine.exists()) == (True, True)
