"""Qpid Proton, an independent AMQP 1.0 implementation, with SASL PLAIN. It is the client of the load generator."""

import pytest

from cluster import PATIENCE_S, wait_until
from generator import Endpoint, Load, LoadError, run_load
from messaging import await_counts, send


def endpoint(cluster, node):
    return Endpoint(node.port, cluster.key_name, cluster.key)


def assert_flawless(report):
    flaws = ["refused", "unanswered", "lost", "duplicates", "reordered", "corrupt", "foreign"]
    assert {name: report[name] for name in flaws} == dict.fromkeys(flaws, 0)
    assert report["received"] == report["acked"] == report["sent"]


@pytest.mark.parametrize("role", ["leader", "follower"])
@pytest.mark.parametrize(("size", "count"), [(1024, 5000), (500_000, 20)])
def test_proton_sends_and_receives(cluster, queue, role, size, count):
    node = getattr(cluster, role)(queue)
    report = run_load(endpoint(cluster, node), [queue], size=size, count=count, timeout=PATIENCE_S)
    assert_flawless(report)
    assert report["received"] == count
    await_counts(cluster, queue, active=0)


def test_proton_uses_sessions_and_transactions_over_tls(cluster):
    queue = cluster.create_queue(requires_session=True)
    options = {"sessions": 3, "transaction": 7, "ca_file": cluster.ca_file, "idle_connections": 2}
    report = run_load(endpoint(cluster, cluster.nodes[0]), [queue], count=100, timeout=PATIENCE_S, **options)
    assert_flawless(report)
    assert report["received"] == 100


def test_the_generator_wants_a_copy_from_every_subscription(cluster):
    topic, target = cluster.create_topic(), endpoint(cluster, cluster.nodes[0])
    for name in "ab":
        cluster.create_subscription(topic, name)
    sources = [f"{topic}/Subscriptions/{name}" for name in "ab"]
    assert run_load(target, [topic], source=sources, count=10, timeout=PATIENCE_S)["received"] == 20
    with pytest.raises(LoadError, match='"received":10,"lost":10,'):
        run_load(target, [topic], source=[sources[0], f"{sources[1]}/$DeadLetterQueue"], count=10, timeout=5)


def test_a_wrong_password_is_refused(cluster, queue):
    with pytest.raises(LoadError, match="amqp:unauthorized-access"):
        run_load(Endpoint(cluster.port, cluster.key_name, "wrong"), [queue], count=1)


def test_the_generator_notices_a_lost_message(cluster, connect, queue, tmp_path):
    target, ledger = endpoint(cluster, cluster.nodes[0]), tmp_path / "ledger"
    run_load(target, [queue], send_only=True, count=10, ledger=ledger, timeout=PATIENCE_S)
    run_load(target, [queue], receive_only=True, count=1, timeout=PATIENCE_S)
    send(connect(cluster), queue, "not one of its own")
    with pytest.raises(LoadError, match=r'"received":9,"lost":1,.*"foreign":1'):
        run_load(target, [queue], receive_only=True, ledger=ledger, timeout=5)


@pytest.mark.parametrize("fault", ["kill", "pause"])
def test_a_pipeline_of_sends_outlives_the_leader(fresh_cluster, connect, fault):
    cluster = fresh_cluster
    queue = cluster.create_queue()
    leader, follower = cluster.leader(queue), cluster.follower(queue)
    [before] = cluster.cli("queue", "show", queue)["partitions"]
    with Load(endpoint(cluster, follower), [queue], rate=1000, duration=6, timeout=PATIENCE_S) as load:
        with connect(follower).get_queue_receiver(queue) as watcher:
            wait_until("traffic", lambda: watcher.peek_messages(sequence_number=200))
        getattr(leader, fault)()
        assert load.is_running()
        assert_flawless(load.report())
    [after] = cluster.cli("queue", "show", queue)["partitions"]
    assert after["term"] > before["term"] > 0


def test_a_pipeline_cut_off_by_killing_every_node_loses_nothing_acknowledged(fresh_cluster, tmp_path):
    cluster = fresh_cluster
    queue = cluster.create_queue()
    target, ledger = endpoint(cluster, cluster.leader(queue)), tmp_path / "ledger"
    with Load(target, [queue], send_only=True, rate=3000, duration=PATIENCE_S, ledger=ledger) as load:
        wait_until("a backlog", lambda: cluster.counts(queue)["active"] > 3000)
        cluster.kill_all()
        with pytest.raises(LoadError, match="connection lost"):
            load.report()
    cluster.restart_killed()

    report = run_load(target, [queue], receive_only=True, ledger=ledger, timeout=PATIENCE_S)
    assert (report["lost"], report["duplicates"], report["reordered"]) == (0, 0, 0)
    assert report["received"] >= 2000, "at most 1,000 sends are in flight"
