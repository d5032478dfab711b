"""The runbook's procedures for adding, moving, replacing and removing nodes."""

import re
import shutil

import pytest

from cluster import PATIENCE_S, wait_until
from installation import PEER_PORT, Installation


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation.set_up("--zone", "a,b,c", "--set", "handover_delay=500ms")


def nodes_of(site):
    return {node["id"]: node for node in site.ask("node", "list")["nodes"]}


def await_rest(site):
    def rests():
        status = site.ask("cluster", "status")
        return status["healthy"] and status["balanced"] and not status["findings"]

    wait_until("the cluster to come to rest", rests)


def install(site, number, *options):
    """Starts a further host as `node issue` says to, and returns the command with which to add it."""
    host = f"{site.hosts[0].rpartition('.')[0]}.{number}"
    instructions = site.do("node", "issue", host, *options)
    site.copy(instructions, [host])
    site.start(host)
    site.callback(site.stop, host)
    site.hosts.append(host)
    return re.search(r"raftbus (node add .*)", instructions)[1].split()


def assert_stops_as_removed(site, host):
    assert site.processes[host].wait(PATIENCE_S) == 0
    assert "this node was removed from the cluster" in site.log(host)
    (site.directory / f"{host}.log").write_text("")


def test_three_nodes_become_five_and_three_again_under_load(site):
    site.do("queue", "create", "spread", "--partitions", 9)
    with site.load():
        site.do(*install(site, 4, "--zone", "b"))
        site.do(*install(site, 5, "--zone", "c"))
        await_rest(site)
        nodes = nodes_of(site).values()
        assert [(node["zone"], node["replicas"]) for node in nodes] == list(zip("abcbc", [10, 5, 5, 5, 5], strict=True))
        wait_until(
            "spread leaders", lambda: all(1 <= node["leaders"] <= 4 for node in site.ask("cluster", "status")["nodes"])
        )

        assert "--yes" in site.refusal("node", "remove", 2)
        for node in (2, 3):
            removal = site.run("node", "remove", node, "--yes")
            assert f"Removed node {node}" in removal.stdout
            assert f"Node {node} " in removal.stderr
            assert_stops_as_removed(site, site.hosts[node - 1])
        await_rest(site)
    assert {node: found["replicas"] for node, found in nodes_of(site).items()} == {1: 10, 4: 10, 5: 10}
    assert "node replace" in site.refusal("node", "remove", 5, "--yes")


def test_a_dead_node_is_replaced_and_its_certificate_stops_working(site):
    site.do("queue", "create", "orders")
    dead = site.hosts[2]
    site.processes[dead].kill()
    site.processes[dead].wait()
    finding = wait_until("the finding", lambda: site.findings().get(("node-unreachable", 3)))
    assert "raftbus node replace 3" in finding["remedy"]

    _, _, successor, _, address = install(site, 4)
    assert site.ask("node", "replace", 3, "--with", successor, "--address", address, "--yes")["state"] == "removed"
    assert site.ask("queue", "show", "orders")["partitions"][0]["replicas"] == [1, 2, 4]
    assert nodes_of(site)[4]["zone"] == "c"

    site.start(dead)
    assert_stops_as_removed(site, dead)
    shutil.rmtree(site.etc(dead) / "data")
    site.do("node", "add", 3, "--address", f"{dead}:{PEER_PORT}")
    site.start(dead)
    assert_stops_as_removed(site, dead)

    site.copy(site.do("certificate", "renew"), [dead])
    site.start(dead)
    wait_until("its return", lambda: nodes_of(site)[3]["state"] == "member")


def test_a_node_moves_to_another_address_while_the_others_run(site):
    host = site.hosts[2]
    site.stop(host)
    config = site.etc(host) / "raftbus.conf"
    config.write_text(config.read_text().replace(f"{host}:{PEER_PORT}", f"{host}:{PEER_PORT + 1}"))
    site.do("node", "update", 3, "--address", f"{host}:{PEER_PORT + 1}")
    site.start(host)
    await_rest(site)

    site.do("node", "update", 3, "--zone", "b")
    assert {("zone-differs", 3), ("two-zones", None)} <= site.findings().keys()
    assert re.search(rf"3 +{host}:{PEER_PORT + 1} +b +member +voter", site.do("node", "list"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("add 9", "needs --address"),
        ("add 65 --address localhost:1", "from 1 to 64"),
        ("add two --address localhost:1", "the node's id"),
        ("add 2 --address localhost:1", "has a node 2 already"),
        ("add 9 --address localhost", "port"),
        ("add 9 --address localhost:1 --zone a,b", "a zone's name"),
        ("update 9 --zone a", "has no node 9"),
        ("update 1", "needs --address or --zone"),
        ("remove 9 --yes", "has no node 9"),
        ("remove 1 --yes", "fewer than 3 nodes"),
        ("replace 1 --address localhost:1 --yes", "--with"),
        ("replace 8 --with 9 --address localhost:1 --yes", "has no node 8"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(cluster, arguments, cause):
    result = cluster.run("node", *arguments.split())
    assert result.returncode == 1
    assert cause.lower() in result.stderr.lower()
    assert [node["state"] for node in cluster.cli("node", "list")["nodes"]] == ["member"] * 3
