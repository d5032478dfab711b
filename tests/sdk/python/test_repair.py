"""Real damage to real files, a real full disk and a failing sync: what the simulator's disk cannot show."""

import os
import subprocess
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusClient, ServiceBusMessage
from azure.servicebus.exceptions import ServiceBusQuotaExceededError

from cluster import DIE_WITH_PARENT, PATIENCE_S, Cluster, binary, wait_until
from messaging import peek_all, receive, send, texts

BODIES = [f"{number:<1000}" for number in range(600)]


def connect(node):
    return ServiceBusClient.from_connection_string(node.connection_string, retry_total=0)


def fill(cluster, queue, bodies=BODIES):
    with connect(cluster.nodes[0]) as client, client.get_queue_sender(queue) as sender:
        for first in range(0, len(bodies), 100):
            sender.send_messages([ServiceBusMessage(body) for body in bodies[first : first + 100]])


def assert_all_there(cluster, queue):
    with connect(cluster.nodes[0]) as client:
        assert texts(peek_all(client, queue)) == BODIES


def largest(node, pattern):
    return max((node.data_dir / "store").glob(pattern), key=lambda path: path.stat().st_size)


def flip(path, share):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 4
    path.write_bytes(content)


def set_aside(node):
    return list(node.data_dir.glob("damaged-*"))


def codes(cluster):
    return {finding["code"] for finding in cluster.cli("cluster", "status")["findings"]}


def assert_sound(cluster):
    cluster.wait_healthy()
    found = cluster.cli("cluster", "verify")
    assert found["replicas"] > 0
    assert found["damaged_packs"] == found["condemned_replicas"] == found["mismatches"] == 0


def test_different_damage_on_every_node_loses_nothing(fresh_cluster):
    cluster, queue = fresh_cluster, fresh_cluster.create_queue()
    fill(cluster, queue)
    for node, share in zip(cluster.nodes, (0.1, 0.5, 0.9), strict=True):
        node.stop()
        flip(largest(node, "*.blob"), share)
    cluster.restart_killed()

    cluster.cli("cluster", "verify")
    assert_all_there(cluster, queue)
    assert_sound(cluster)
    for node in cluster.nodes:
        assert "has mended its damaged bodies" in node.log()
        assert set_aside(node) == []


def test_a_damaged_table_costs_one_replica_and_a_cut_log_the_store(fresh_cluster):
    cluster, queue = fresh_cluster, fresh_cluster.create_queue()
    first, second, _ = cluster.nodes
    fill(cluster, queue)
    first.stop()
    flip(largest(first, "*.sst"), 0.6)
    cluster.restart_killed()
    cluster.cli("cluster", "verify")
    assert_sound(cluster)
    assert "of which 1 are damaged" in first.log()
    assert "has lost its data" not in cluster.logs()
    assert len(set_aside(first)) == 1
    assert "store-set-aside" in codes(cluster)

    cluster.create_queue()
    second.kill()
    log = largest(second, "*.log")
    os.truncate(log, size := log.stat().st_size // 2)
    cluster.restart_killed()
    assert "the write-ahead log has lost" in second.log()
    assert (set_aside(second)[0] / log.name).stat().st_size == size
    assert_sound(cluster)
    assert_all_there(cluster, queue)


def test_a_salvage_without_room_says_what_to_do(fresh_cluster, tmp_path):
    cluster, queue = fresh_cluster, fresh_cluster.create_queue()
    node, saved = cluster.nodes[2], tmp_path / "saved"
    fill(cluster, queue, [os.urandom(1000).hex() for _ in range(1500)])
    node.stop()
    (node.data_dir / "store" / "DAMAGED").touch()
    node.data_dir.rename(saved)
    node.data_dir.mkdir()
    size = sum(path.stat().st_size for path in saved.rglob("*")) * 5 // 4
    mount = f'mount -t tmpfs -o size={size} none "$0" && cp -r "{saved}/." "$0" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, node.data_dir, *node.command]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode != 0
    assert f"delete {node.data_dir}/store" in result.stderr
    cluster.restart_killed()
    assert_sound(cluster)


def test_a_single_node_keeps_its_damaged_data_and_stops(tmp_path, keep_ports):
    with Cluster(tmp_path / "single", 1) as cluster:
        keep_ports(cluster.port)
    node = cluster.nodes[0]
    manifest = largest(node, "MANIFEST-*")
    os.truncate(manifest, manifest.stat().st_size // 2)
    files = sorted(node.data_dir.rglob("*"))
    result = subprocess.run(node.command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode != 0
    assert "no other node can refill it" in result.stderr
    assert sorted(node.data_dir.rglob("*")) == files


def test_recover_goes_on_from_one_node(fresh_cluster):
    cluster, queue = fresh_cluster, fresh_cluster.create_queue("orders")
    fill(cluster, queue)
    cluster.wait_healthy()
    assert cluster.cli("cluster", "recover") == {"stranded": []}
    lost = cluster.nodes[:2]
    for node in lost:
        node.wipe()
    assert "with an empty data directory" in cluster.run("cluster", "recover", "--yes").stderr

    for node in lost:
        node.restart()
    asked = wait_until("a plan", lambda: "orders" in (said := cluster.run("cluster", "recover")).stderr and said)
    assert asked.returncode != 0
    assert "may be gone" in asked.stderr
    assert cluster.cli("cluster", "status")["founded"]  # as the survivor knows, though the empty nodes answer sooner
    assert [group["survivor"] for group in cluster.cli("cluster", "recover", "--yes")["stranded"]] == [3, 3]
    assert_sound(cluster)
    assert_all_there(cluster, queue)


def test_a_failed_sync_stops_the_node(fresh_cluster, tmp_path):
    cluster, queue = fresh_cluster, fresh_cluster.create_queue()
    node, trigger = cluster.nodes[2], tmp_path / "fail"
    library = Path(binary()).parent / "tests" / "libfailing_sync.so"
    node.kill()
    command = node.command
    preload = [f"LD_PRELOAD={library}", f"FAIL_SYNCS_AFTER={trigger}", "ASAN_OPTIONS=verify_asan_link_order=0"]
    node.command = ["env", *preload, *command]
    cluster.restart_killed()

    trigger.touch()
    fill(cluster, queue)
    assert node.has_exited(PATIENCE_S)
    assert "Input/output error" in node.log()
    node.kill()
    node.command = command
    cluster.restart_killed()
    assert set_aside(node) == []
    assert_all_there(cluster, queue)


def test_a_node_without_any_room_says_so(fresh_cluster):
    node = fresh_cluster.nodes[2]
    node.kill()
    fill_up = 'mount -t tmpfs -o size=4k none "$0" && echo ballast >"$0/ballast" && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", fill_up, node.data_dir, *node.command]
    refusal = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert refusal.returncode == 1
    assert "No space left on the disk" in refusal.stderr


def test_a_full_disk_refuses_sends_and_is_drained(fresh_cluster):
    cluster, queue = fresh_cluster, fresh_cluster.create_queue()
    node = cluster.nodes[2]
    node.wipe()
    node.data_dir.mkdir()
    mount = 'mount -t tmpfs -o size=96m none "$0" && exec "$@"'
    node.command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount,
        node.data_dir,
        *DIE_WITH_PARENT,
        *node.command,
    ]
    cluster.restart_killed()

    def free_mb():
        room = os.statvfs(f"/proc/{node.pid}/root{node.data_dir}")
        return room.f_bavail * room.f_frsize >> 20

    def send_until_refused(sender):
        for _ in range(1000):
            sender.send_messages(ServiceBusMessage(b"x" * 200_000))

    with connect(cluster.nodes[0]) as client:
        with client.get_queue_sender(queue) as sender, pytest.raises(ServiceBusQuotaExceededError, match="node 3"):
            send_until_refused(sender)
        sent = cluster.counts(queue)["active"]
        with client.get_queue_receiver(queue) as receiver:
            for _ in range(sent):
                receiver.complete_message(receive(receiver, 1)[0])
        wait_until("the space to come back", lambda: free_mb() > 64)
        wait_until("sends to be taken", lambda: "disk-full" not in codes(cluster))
        send(client, queue, "again")
    assert sent > 200
    assert_sound(cluster)
