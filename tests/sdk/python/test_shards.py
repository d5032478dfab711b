"""A node's threads. `make test-threads` runs the tests marked `threads` again, under ThreadSanitizer."""

import re
from pathlib import Path

import pytest

from cluster import PATIENCE_S
from generator import Load, run_load
from test_proton import assert_flawless, endpoint

pytestmark = pytest.mark.threads


def restart_with(cluster, node, shards):
    node.kill()
    config = Path(node.command[-1])
    config.write_text(re.sub(r"shards = .*", f"shards = {shards}", config.read_text()))
    cluster.restart_killed()


def test_the_catalog_changes_and_a_node_restarts_while_every_shard_is_busy(start_cluster):
    cluster = start_cluster(shards=3)
    steady, *_, restarted = cluster.nodes
    queues = [cluster.create_queue() for _ in range(3)]
    with Load(endpoint(cluster, steady), queues, rate=300, duration=6, timeout=PATIENCE_S) as load:
        restart_with(cluster, restarted, 2)
        while load.is_running():
            passing = cluster.create_queue(partitions=4, forward_to=queues[0])
            cluster.update("queue", queues[1], max_delivery_count=7)
            assert cluster.cli("cluster", "status")["groups"] == 1 + 3 + 4
            cluster.cli("queue", "delete", passing, "--yes")
        assert_flawless(load.report())


def test_nodes_may_differ_in_their_shards_and_change_them_at_a_restart(start_cluster, tmp_path):
    cluster = start_cluster(shards=2)
    queues, ledger = [cluster.create_queue() for _ in range(4)], tmp_path / "ledger"
    run_load(endpoint(cluster, cluster.nodes[0]), queues, send_only=True, count=400, ledger=ledger, timeout=PATIENCE_S)
    for node, shards in zip(cluster.nodes, (4, 1, 3), strict=True):
        restart_with(cluster, node, shards)

    assert [node["shards"] for node in cluster.cli("cluster", "status")["nodes"]] == [4, 1, 3]
    report = run_load(endpoint(cluster, cluster.nodes[0]), queues, receive_only=True, ledger=ledger, timeout=PATIENCE_S)
    assert (report["received"], report["lost"], report["duplicates"]) == (400, 0, 0)
