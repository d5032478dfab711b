"""Paired namespaces, on two real clusters."""

import json
import re
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusMessage, parse_connection_string
from azure.servicebus.exceptions import ServiceBusServerBusyError
from azure.servicebus.management import ServiceBusAdministrationClient

from cluster import SHARDED, Cluster, wait_until
from messaging import Consumer, Producer, numbered, peek_all, receive_one, send, texts
from observing import samples
from provider import Provider
from raw_amqp import RefusedError
from test_observing import get, scrape


class Pair:
    """A namespace of its own, with the queue "orders", in two regions."""

    def __init__(self, regions, name):
        self.a, self.b = regions
        self.name = name
        self._connection_string = self.a.cli("namespace", "create", name)["connection_string"]
        self.cli(self.a, "queue", "create", "orders")

    def cli(self, region, *arguments):
        return region.cli(*arguments, "--namespace", self.name, "--yes")

    def refusal(self, region, *arguments):
        result = region.run(*arguments, "--namespace", self.name, "--yes")
        assert result.returncode == 1, result
        return result.stderr

    def join(self, *options):
        return self.cli(self.a, "geo", "pair", "--secondary", self.b.context, *options)

    def through(self, region):
        return self._connection_string.replace(f":{self.a.port};", f":{region.port};")

    def probes(self):
        return [get("127.0.0.1", region.port, f"/$health/primary/{self.name}")[0] for region in (self.a, self.b)]

    def await_status(self, region, what, holds):
        return wait_until(what, lambda: holds(status := self.cli(region, "geo", "status")) and status)


def two_regions(directory, nodes):
    hook = directory / "hook"
    hook.write_text(f'#!/bin/sh\necho "$@" >>"{directory}/promotions"\n')
    hook.chmod(0o700)
    return Cluster(directory / "cluster", nodes, SHARDED | {"promotion_hook": hook}, ["--regions", "2"])


def await_hook(pair, line):
    promotions = pair.a.directory.parent / "promotions"
    wait_until("the hook", lambda: promotions.exists() and line in promotions.read_text().splitlines())


@pytest.fixture(scope="module")
def regions(tmp_path_factory):
    with two_regions(tmp_path_factory.mktemp("geo"), 1) as cluster:
        yield cluster.regions


@pytest.fixture
def pair(regions, request):
    """Not paired yet. Leave the nodes running."""
    yield Pair(regions, f"pair-{request.node.location[1]}")
    regions[0].check()


def swap_under_load(pair, connect):
    backlog = numbered(20, "backlog")
    send(connect(pair.through(pair.a)), "orders", *backlog)
    with Producer(connect(pair.through(pair.a)), "orders") as producer:
        status = pair.join()
        assert (status["role"], status["mode"], status["in_sync"]) == ("primary", "sync", True)
        assert pair.probes() == [200, 503]
        with connect(pair.through(pair.a)).get_queue_receiver("orders") as holder:
            held = receive_one(holder)
            assert pair.cli(pair.b, "geo", "promote")["role"] == "primary"
            assert pair.probes() == [503, 200]
            holder.renew_message_lock(held)
            holder.complete_message(held)
        with Consumer(connect(pair.through(pair.b)), "orders") as consumer:
            producer.advance(10)
            assert pair.cli(pair.a, "geo", "promote")["role"] == "primary"
            producer.advance(10)
            consumer.reach(len(backlog) + len(producer.done))
    client, completed = connect(pair.through(pair.b)), texts([held, *consumer.done])
    wait_until("each message once", lambda: completed + texts(peek_all(client, "orders")) == backlog + producer.done)
    await_hook(pair, f"{pair.name} planned")


def test_a_busy_namespace_is_paired_and_swaps_roles_unnoticed(pair, connect):
    swap_under_load(pair, connect)


@pytest.mark.long
def test_the_same_with_three_nodes_in_each_region(tmp_path, connect):
    with two_regions(tmp_path, 3) as cluster:
        swap_under_load(Pair(cluster.regions, "shop"), connect)


def test_a_lost_region_is_replaced_and_hands_in_its_tail(pair, connect):
    pair.join("--mode", "async")
    send(connect(pair.through(pair.a)), "orders", "shipped")
    pair.await_status(pair.a, "the shipment", lambda status: status["in_sync"])
    pair.b.kill_all()
    send(connect(pair.through(pair.a)), "orders", "left behind")
    pair.a.kill_all()
    pair.b.restart_killed()
    assert "--force" in pair.refusal(pair.b, "geo", "promote")
    assert "geo promote --force" in pair.b.run("geo", "status", "--namespace", pair.name).stdout
    forced = pair.cli(pair.b, "geo", "promote", "--force")
    assert (forced["state"], forced["resumes_by_itself"]) == ("suspended", True)
    assert "5m" in forced["may_lack"]
    assert "lag_ms" not in pair.cli(pair.b, "geo", "status")
    client = connect(pair.through(pair.b))
    send(client, "orders", "afterwards")
    assert texts(peek_all(client, "orders")) == ["shipped", "afterwards"]
    await_hook(pair, f"{pair.name} forced")

    pair.a.restart_killed()
    status = pair.await_status(pair.a, "the syphon", lambda status: status["role"] == "secondary" and status["in_sync"])
    assert status["syphon"] == {"running": False, "recovered": 1, "set_aside": 0}
    messages = peek_all(connect(pair.through(pair.a)), "orders")
    assert texts(messages) == ["shipped", "afterwards", "left behind"]
    assert messages[2].application_properties[b"RecoveredFrom"] == b"orders"


@pytest.mark.long
def test_sync_mode_stops_without_its_secondary_until_it_is_suspended(pair, connect):
    pair.join()
    rules = (Path(__file__).parents[3] / "deploy/prometheus/raftbus-rules.yml").read_text()
    metrics = scrape(pair.a)
    assert [name for name in re.findall(r"raftbus_geo_\w+", rules) if not samples(metrics, name, bus=pair.name)] == []
    pair.b.cli("fault", "sever")
    wait_until("the finding", lambda: "geo-sends-stopped" in json.dumps(pair.a.cli("cluster", "status")))
    wait_until("some absence", lambda: samples(scrape(pair.a), "raftbus_geo_other_side_away_seconds")[0] > 0.5)
    with pytest.raises(ServiceBusServerBusyError, match="geo suspend"):
        send(connect(pair.through(pair.a)), "orders", "refused")
    pair.cli(pair.a, "geo", "suspend")
    send(connect(pair.through(pair.a)), "orders", "alone")
    pair.b.cli("fault", "clear")
    pair.await_status(pair.b, "the suspension", lambda status: status["state"] == "suspended")
    assert "geo resume" in pair.refusal(pair.b, "geo", "promote")
    with connect(pair.through(pair.b), retry_total=3).get_queue_sender("orders") as sender:
        sender.send_messages(ServiceBusMessage("before the copy"))
        assert pair.cli(pair.a, "geo", "resume")["in_sync"]
        sender.send_messages(ServiceBusMessage("after it"))
    pair.cli(pair.b, "geo", "unpair", "--force")
    assert texts(peek_all(connect(pair.through(pair.b)), "orders")) == ["alone", "before the copy", "after it"]
    pair.await_status(pair.a, "the news", lambda status: status["other_side"]["unpaired"])
    assert pair.cli(pair.a, "geo", "unpair", "--force")["role"] == "unpaired"


def test_a_link_that_a_fresh_copy_ends_is_not_told_busy(pair, dial):
    """The Go SDK would try the closed link for ever."""
    pair.join()
    key = parse_connection_string(pair.through(pair.b))
    connection = dial(pair.b)
    assert connection.log_in("PLAIN", f"\0{key.shared_access_key_name}\0{key.shared_access_key}".encode()) == 0
    connection.open().sender("orders")
    pair.cli(pair.a, "geo", "suspend")
    pair.cli(pair.a, "geo", "resume")
    with pytest.raises(RefusedError, match="amqp:link:detach-forced: This region has a fresh copy"):
        connection.await_outcomes()


@pytest.mark.long
def test_topology_and_keys_follow_in_every_mode(pair, connect, monkeypatch, tmp_path):
    send(connect(pair.through(pair.a)), "orders", "stays")
    pair.join("--mode", "metadata")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", pair.a.ca_file)
    with ServiceBusAdministrationClient.from_connection_string(pair.through(pair.b)) as admin:
        admin.create_topic("events")
        admin.create_subscription("events", "audit", max_delivery_count=7)
    assert pair.cli(pair.a, "subscription", "show", "events/audit")["settings"]["max_delivery_count"] == 7
    key = pair.cli(pair.a, "key", "create", "sender", "--rights", "send")
    assert "on its primary" in pair.refusal(pair.b, "key", "create", "other", "--rights", "send")
    assert pair.cli(pair.b, "geo", "promote")["syphon"]["recovered"] == 1
    await_hook(pair, f"{pair.name} planned")
    assert f"no entities of {pair.name}" in pair.a.run("backup", "create", tmp_path / "backup").stdout
    assert pair.cli(pair.b, "key", "show", "sender")["primary_key"] == key["primary_key"]

    status = pair.cli(pair.b, "geo", "pair", "--secondary", pair.a.context, "--mode", "async", "--lag-cap", "30s")
    assert (status["mode"], status["lag_cap_ms"], status["in_sync"]) == ("async", 30000, True)
    assert pair.cli(pair.a, "geo", "unpair")["role"] == "unpaired"
    assert pair.cli(pair.a, "queue", "list")["queues"] == []
    assert texts(peek_all(connect(pair.through(pair.b)), "orders")) == ["stays"]


def test_a_secondary_that_will_not_do_is_refused(pair, tmp_path):
    def refusal(secondary, *options):
        return pair.refusal(pair.a, "geo", "pair", "--secondary", secondary, *options)

    assert "both contexts" in refusal(pair.a.context)
    assert "sync, async or metadata" in refusal(pair.b.context, "--mode", "quick")
    context = tmp_path / "context.json"
    context.touch(0o600)
    context.write_text(
        json.dumps(json.loads(Path(pair.a.context).read_text()) | {"client_endpoint": "sb://bus.invalid"})
    )
    assert "would not accept the secondary as bus.invalid" in refusal(pair.b.context, "--context", context)
    pair.b.cli("namespace", "create", pair.name)
    assert pair.probes() == [200, 503]
    pair.cli(pair.b, "queue", "create", "own")
    assert "entities of its own" in refusal(pair.b.context)
    assert pair.cli(pair.a, "geo", "status")["role"] == "unpaired"


def test_a_secondary_without_room_is_refused(pair):
    node = pair.b.nodes[0]
    config = Path(node.command[-1])
    usual = config.read_text()

    def restart_with(text):
        node.kill()
        config.write_text(text)
        node.restart()
        wait_until("the node", lambda: pair.b.run("namespace", "list").returncode == 0)

    restart_with(f"{usual}disk_reserve_mb = {2**30}\n")
    assert "the secondary lacks room" in pair.refusal(pair.a, "geo", "pair")
    assert pair.name not in pair.b.run("namespace", "list").stdout
    restart_with(usual)


def test_roles_follow_to_a_secondary_that_has_their_issuer(pair):
    with Provider() as provider:
        pair.a.cli("issuer", "add", "staff", "--url", provider.url)
        pair.cli(pair.a, "role", "assign", "sender", "--subject", "ada")
        assert "need the issuer 'staff'" in pair.refusal(pair.a, "geo", "pair", "--secondary", pair.b.context)
        pair.b.cli("issuer", "add", "staff", "--url", provider.url)
        pair.join()
        pair.cli(pair.a, "role", "remove", "sender", "--subject", "ada")
        pair.cli(pair.a, "role", "assign", "receiver", "--subject", "bob")
        pair.cli(pair.a, "namespace", "update", pair.name, "--max-connections", 77, "--sas", "off")
        pair.await_status(pair.b, "the changes", lambda status: status["in_sync"])
        assert [role["subject"] for role in pair.cli(pair.b, "role", "list")["roles"]] == ["bob"]
        copy = pair.b.cli("namespace", "show", pair.name)
        assert (copy["quotas"]["max_connections"], copy["access"]["sas"]) == (77, False)


def test_the_pings_of_client_side_pairing_are_accepted_and_never_delivered(pair, connect):
    pair.cli(pair.a, "queue", "create", "sessions", "--requires-session")
    client = connect(pair.through(pair.a))
    ping = ServiceBusMessage(b"", content_type="application/vnd.ms-servicebus-ping")
    send(client, "orders", ping, "real")
    send(client, "sessions", ping)
    assert texts(peek_all(client, "orders")) == ["real"]
    assert pair.cli(pair.a, "queue", "show", "sessions")["counts"]["size_bytes"] == 0
