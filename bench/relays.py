"""One stream through a relay: how it compares with as many HAProxy processes, and what a queue notices of it."""

import contextlib
import os
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from brokers import NODES
from cluster import PATIENCE_S, Cluster, wait_until
from figures import Figure, at_least
from generator import Report
from harness import Bench, median
from raw_amqp import sas_token
from relaying import claim, free_port, next_notice, upgrade
from tiers import QUIET_RATE, p99_target

MESSAGE_BYTES = 64 * 1024

# Gives the socket to write to, and the one to read from.
Route = Callable[[contextlib.ExitStack], tuple[socket.socket, socket.socket]]


def measure(route: Route, seconds: float) -> float:
    """In MB/s. Neither end looks at the bytes, so that most of the CPU goes to what lies between them."""
    frames = (struct.pack(">BBQ", 0x82, 0xFF, MESSAGE_BYTES) + os.urandom(4 + MESSAGE_BYTES)) * 16

    def write(source: socket.socket) -> None:
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            while True:
                source.sendall(frames)

    with contextlib.ExitStack() as sockets, ThreadPoolExecutor(1) as pool:
        source, sink = route(sockets)
        pool.submit(write, source)
        room, total, began = bytearray(len(frames)), 0, time.monotonic()
        try:
            while (elapsed := time.monotonic() - began) < seconds:
                if (count := sink.recv_into(room)) == 0:
                    raise ConnectionError("the stream was cut")
                total += count
        finally:
            source.shutdown(socket.SHUT_RDWR)
    return total / elapsed / 1e6


def through_relay(cluster: Cluster, first: int, second: int) -> Route:
    token = sas_token(cluster.key_name, cluster.key)

    def route(sockets: contextlib.ExitStack) -> tuple[socket.socket, socket.socket]:
        with upgrade(cluster.nodes[second], "stream", "listen", token) as listener, ThreadPoolExecutor(1) as pool:
            sender = pool.submit(upgrade, cluster.nodes[first], "stream", "connect", token)
            accepted = sockets.enter_context(claim(cluster.nodes[second], next_notice(listener)["address"]))
            return sockets.enter_context(sender.result()).socket, accepted.socket

    return route


def start_haproxy(bench: Bench, config: Path, bind: str, server: str) -> int:
    port: int = free_port()
    config.write_text(
        f"listen hop\n mode tcp\n timeout connect 5s\n timeout client 1m\n timeout server 1m\n"
        f" bind 127.0.0.1:{port} {bind}\n server next {server}\n"
    )
    bench.start_process(["haproxy", "-db", "-q", "-f", str(config)])
    wait_until("HAProxy", lambda: f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
    return port


def through_haproxy(bench: Bench, folder: Path, sink: socket.socket, with_tls: bool) -> Route:
    identity = folder / "hop.pem"
    if with_tls:
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hop -keyout -"
        identity.write_bytes(subprocess.run(make.split(), capture_output=True, check=True).stdout)
    bind, dial = (f"ssl crt {identity}", f"ssl ca-file {identity}") if with_tls else ("", "")
    second = start_haproxy(bench, folder / f"second-{with_tls}.cfg", bind, f"127.0.0.1:{sink.getsockname()[1]}")
    first = start_haproxy(bench, folder / f"first-{with_tls}.cfg", "", f"127.0.0.1:{second} {dial}")

    def route(sockets: contextlib.ExitStack) -> tuple[socket.socket, socket.socket]:
        source = sockets.enter_context(socket.create_connection(("127.0.0.1", first), PATIENCE_S))
        accepted = sockets.enter_context(sink.accept()[0])
        accepted.settimeout(PATIENCE_S)
        return source, accepted

    return route


def relay(bench: Bench) -> Iterator[Figure]:
    """The nodes' link has TLS, so HAProxy is measured with and without it between its two processes."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder, socket.create_server(("127.0.0.1", 0)) as sink:
        sink.settimeout(PATIENCE_S)
        routes = [through_haproxy(bench, Path(folder), sink, with_tls) for with_tls in (True, False)]
        routes.append(through_relay(bench.raftbus.cluster, 0, 1))
        runs = [[measure(route, bench.effort.seconds) for route in routes] for _ in range(bench.effort.runs)]
    with_tls, plain, ours = (statistics.median(rates) for rates in zip(*runs, strict=True))
    yield Figure("Two HAProxy processes, TLS between them, MB/s", with_tls)
    yield Figure("Two HAProxy processes, no TLS, MB/s", plain)
    yield Figure("A relay through two nodes, against HAProxy with TLS, MB/s", ours, at_least(1 / 3, True), with_tls)
    yield Figure("The same, against HAProxy without TLS, MB/s", ours, at_least(1 / 3, True), plain)


def beside_relay(bench: Bench) -> Iterator[Figure]:
    """Each node has one shard, and the third is dead, so every commit crosses the very link that the stream fills.
    The same stream through HAProxy shows how much of the delay comes from sharing the machine."""
    with (
        tempfile.TemporaryDirectory(dir=bench.folder) as folder,
        socket.create_server(("127.0.0.1", 0)) as sink,
        bench.start_raftbus(NODES, shards=1) as raftbus,
    ):
        sink.settimeout(PATIENCE_S)
        [queue] = raftbus.create_queues(1)
        leader = raftbus.leader(queue)
        follower, third = (node for node in range(NODES) if node != leader)
        raftbus.kill(third)

        def run(route: Route | None) -> Report:
            load = bench.start_load_at(
                raftbus.endpoint(leader), [queue], rate=QUIET_RATE, duration=bench.effort.seconds
            )
            stream = measure(route, bench.effort.seconds) if route else 0
            return bench.finish(load) | {"stream": stream}

        routes = [
            None,
            through_relay(raftbus.cluster, leader, follower),
            through_haproxy(bench, Path(folder), sink, True),
        ]
        run(None)
        runs = [[run(route) for route in routes] for _ in range(bench.effort.runs)]
    alone, relayed, proxied = zip(*runs, strict=True)
    p50, p50_relayed = (median(reports, "receive_p50_us") / 1000 for reports in (alone, relayed))
    p99, p99_relayed, p99_proxied = (median(reports, "receive_p99_us") / 1000 for reports in (alone, relayed, proxied))
    yield Figure("A queue's p99 alone → beside a relayed stream on its link, ms", p99_relayed, p99_target(p99), p99)
    yield Figure("The same, p50, ms", p50_relayed, base=p50)
    yield Figure("Its p99 alone → beside that stream through HAProxy, ms", p99_proxied, base=p99)
    yield Figure("The relayed stream meanwhile, MB/s", median(relayed, "stream"))


SCENARIOS = (relay, beside_relay)
