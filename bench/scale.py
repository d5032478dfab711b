"""Many queues, messages, connections and nodes; long runs and large messages."""

import contextlib
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

from brokers import NAMESPACE, NODES, Raftbus
from cluster import ClusterError, wait_until
from figures import Figure, at_least, at_most
from generator import Load
from harness import WARM_UP_S, Bench
from machine import MB, cpu_s, folder_mb, memory_mb
from speed import longest_wait_ms

TIMEOUT_S = 60


def peak_memory_mb(raftbus: Raftbus) -> float:
    return max(memory_mb(pid, "VmHWM") for pid in raftbus.pids())


def start(bench: Bench) -> Iterator[Figure]:
    def run() -> float:
        started = time.time()
        with bench.start_raftbus(NODES) as raftbus:
            return (raftbus.cluster.directory / "dev.json").stat().st_mtime - started

    seconds = statistics.median(run() for _ in range(bench.effort.runs))
    yield Figure("`raftbus dev` from start to ready, s", seconds, at_most(1))


def connections(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(5000)
    [queue] = bench.raftbus.create_queues(1)

    def each_kb(node: int, **options: object) -> float:
        # The run is only there to let the buffers of the handshakes be given back.
        without, holding = (
            bench.load(node, [queue], idle_connections=held, rate=10, duration=seconds, **options)["broker_memory_kb"]
            for held, seconds in ((0, 0.5), (count, 3))
        )
        return float(holding - without) * 1.024 / count

    yield Figure(f"{count:,} idle connections, KB each", each_kb(0), at_most(40))
    # Another node, which has no freed memory to use again.
    yield Figure(f"{count:,} idle connections with TLS, KB each", each_kb(1, ca_file=bench.raftbus.cluster.ca_file))


def large(bench: Bench) -> Iterator[Figure]:
    raftbus, size, seconds = bench.raftbus, bench.scaled(100_000_000, least=1024), bench.effort.seconds
    [small] = raftbus.create_queues(1)
    [big] = raftbus.create_queues(1, max_message_size_kb=size // 1024 + 2)
    node, terms = raftbus.leader(small), raftbus.terms([small, big])
    duration = seconds * bench.effort.runs
    load = bench.start_load(node, [big], size=size, in_flight=1, backlog=1, duration=duration, timeout=TIMEOUT_S)
    beside = bench.load(node, [small], rate=500, duration=duration, timeout=TIMEOUT_S)
    what = f"Messages of {size / MB:g} MB"
    yield Figure(f"{what}, MB/s", bench.finish(load)["msgs_per_s"] * size / MB)
    yield Figure(f"{what}: p99 of another queue, ms", beside["receive_p99_us"] / 1000, at_most(50))
    yield Figure(f"{what}: elections", raftbus.terms([small, big]) - terms, at_most(0))
    yield Figure(f"{what}: peak memory of a node, MB", peak_memory_mb(raftbus))


def work_per_node(bench: Bench, raftbus: Raftbus) -> Iterator[Figure]:
    """Every node has clients, whose queues are chosen without regard to where they lie."""
    queues, count = raftbus.create_queues(3 * 5 * 7), len(raftbus.pids())
    share = len(queues) // count

    def run(seconds: float) -> tuple[float, float]:
        before = [cpu_s(pid) for pid in raftbus.pids()]
        with contextlib.ExitStack() as running:
            loads = [
                running.enter_context(
                    Load(raftbus.endpoint(node), queues[node * share :][:share], in_flight=20 * share, duration=seconds)
                )
                for node in range(count)
            ]
            messages = sum(bench.finish(load)["received"] for load in loads)
        used = [(cpu_s(pid) - was) * 1e6 / messages for pid, was in zip(raftbus.pids(), before, strict=True)]
        return max(used), sum(used)

    run(min(WARM_UP_S, bench.effort.seconds))
    runs = [run(bench.effort.seconds) for _ in range(bench.effort.runs)]
    busiest, total = map(statistics.median, zip(*runs, strict=True))
    what = f"{count} nodes, {len(queues)} queues"
    yield Figure(f"{what}: CPU per message on the busiest node, us", busiest)
    yield Figure(f"{what}: CPU per message on all nodes, us", total)
    described = raftbus.call("GET", "/$api/cluster")["nodes"]
    for field in ("replicas", "leaders"):
        held = sorted(node[field] for node in described)
        yield Figure(f"{what}: {field} per node", held[0] if held[0] == held[-1] else f"{held[0]} to {held[-1]}")


def nodes(bench: Bench) -> Iterator[Figure]:
    for count in (3, 5, 7):
        with bench.start_raftbus(count) as raftbus:
            yield from work_per_node(bench, raftbus)


@dataclass(frozen=True)
class Idleness:
    """Of the node that pays most."""

    memory_mb: float
    core_percent: float


class IdleQueues:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._empty_mb = [memory_mb(pid) for pid in bench.raftbus.pids()]
        self._creating_s = 0.0
        self._names: list[str] = []

    def grow_to(self, count: int) -> Idleness:
        bench, raftbus = self._bench, self._bench.raftbus
        started = time.monotonic()
        self._names += raftbus.add_queues(count - len(self._names))
        self._creating_s += time.monotonic() - started
        raftbus.cluster.wait_healthy()
        time.sleep(bench.scaled(12, least=2))
        before = [cpu_s(pid) for pid in raftbus.pids()]
        time.sleep(bench.effort.seconds)
        return Idleness(
            max(memory_mb(pid) - was for pid, was in zip(raftbus.pids(), self._empty_mb, strict=True)),
            max(cpu_s(pid) - was for pid, was in zip(raftbus.pids(), before, strict=True)) * 100 / bench.effort.seconds,
        )

    def created_per_s(self) -> float:
        return len(self._names) / self._creating_s

    def failover_ms(self) -> float:
        raftbus, busy = self._bench.raftbus, self._names[len(self._names) // 2]
        return longest_wait_ms(self._bench, busy, raftbus.leader(busy), raftbus.kill)


def idle(bench: Bench) -> Iterator[Figure]:
    count, queues = bench.scaled(10_000), IdleQueues(bench)
    cost, what = queues.grow_to(count), f"{count:,} idle queues"
    yield Figure(f"{what}: created per second", queues.created_per_s(), at_least(200))
    yield Figure(f"{what}: more memory per node, MB", cost.memory_mb, at_most(100))
    yield Figure(f"{what}: CPU per node, % of a core", cost.core_percent, at_most(2))
    yield Figure(f"{what}: longest wait of a busy one after `kill -9`, ms", queues.failover_ms(), at_most(1000))


def crowd(bench: Bench) -> Iterator[Figure]:
    few = bench.scaled(10_000)
    many = 10 * few
    bench.raftbus.call("PATCH", NAMESPACE, {"quotas": {"max_entities": many}})
    queues = IdleQueues(bench)
    little, much = queues.grow_to(few), queues.grow_to(many)
    both, no_higher = f"{few:,} → {many:,} idle queues", at_most(1, of_ratio=True)
    title = f"{both}: memory per queue and node, KB"
    yield Figure(title, much.memory_mb * 1000 / many, no_higher, little.memory_mb * 1000 / few)
    title = f"{both}: CPU per node and 10,000 queues, % of a core"
    yield Figure(title, much.core_percent * 10_000 / many, no_higher, little.core_percent * 10_000 / few)
    yield Figure(f"{many:,} idle queues: created per second", queues.created_per_s())
    yield Figure(f"{many:,} idle queues: longest wait of a busy one after `kill -9`, ms", queues.failover_ms())


class Backlog:
    """A queue that has been filled."""

    def __init__(self, bench: Bench, count: int = 5_000_000) -> None:
        self._bench, self._raftbus = bench, bench.raftbus
        self.count = bench.scaled(count)
        [self.queue] = self._raftbus.create_queues(1)
        self._options = {"ledger": bench.folder / "ledger", "timeout": TIMEOUT_S}
        self._load(send_only=True, count=self.count, **self._options)
        self._full_mb = self._disk_mb()

    def _load(self, **options: object) -> float:
        return float(self._bench.load(self._raftbus.leader(self.queue), [self.queue], **options)["msgs_per_s"])

    def _disk_mb(self) -> float:
        return max(folder_mb(node.data_dir) for node in self._raftbus.cluster.nodes)

    def restart_s(self) -> float:
        def answers(node: int) -> bool:
            try:
                self._raftbus.call("GET", "/$health", node=node)
                return bool(self._raftbus.show(self.queue)["counts"]["active"] == self.count)
            except (ConnectionError, ClusterError):
                return False

        self._raftbus.cluster.kill_all()
        started = time.monotonic()
        for node in self._raftbus.cluster.nodes:
            node.restart()
        wait_until("every node to serve", lambda: all(map(answers, range(NODES))))
        return time.monotonic() - started

    def drain(self, **options: object) -> float:
        return self._load(receive_only=True, **self._options, **options)

    def given_back(self, what: str) -> Iterator[Figure]:
        started, patience_s = time.monotonic(), self._bench.scaled(150, least=5)
        waited: float | str
        try:
            wait_until("the disk", lambda: self._disk_mb() <= self._full_mb / 10, patience_s)
            waited = time.monotonic() - started
        except TimeoutError:
            waited = f"over {patience_s}"
        yield Figure(f"{what}: until 90% of the disk is given back, s", waited, at_most(120))
        yield Figure(f"{what}: disk per node when full → by then, MB", self._disk_mb(), base=self._full_mb)


def backlog(bench: Bench) -> Iterator[Figure]:
    raftbus = bench.raftbus
    [other] = raftbus.create_queues(1)
    normal = bench.load(raftbus.leader(other), [other], duration=bench.effort.seconds)["msgs_per_s"]
    filled = Backlog(bench)
    what, filling_mb = f"A backlog of {filled.count:,}", peak_memory_mb(raftbus)
    yield Figure(f"{what}: ready after `kill -9` of all nodes, s", filled.restart_s(), at_most(3))
    yield Figure(f"{what}: normal rate → draining, msg/s", filled.drain(), at_least(0.5, of_ratio=True), normal)
    yield from filled.given_back(what)
    yield Figure(f"{what}: peak memory of a node, MB", max(filling_mb, peak_memory_mb(raftbus)), at_most(512))


def stragglers(bench: Bench) -> Iterator[Figure]:
    filled = Backlog(bench)
    filled.drain(defer_every=1000)
    what = f"A backlog of {filled.count:,}, with 1 in 1,000 deferred"
    yield from filled.given_back(what)
    yield Figure(f"{what}: peak memory of a node, MB", peak_memory_mb(bench.raftbus), at_most(512))
    left = filled.count // 1000
    bench.raftbus.check_counts(f"queues/{filled.queue}", active=left, deferred=left)


def purge(bench: Bench) -> Iterator[Figure]:
    raftbus, filled = bench.raftbus, Backlog(bench, 1_000_000)
    path, what = f"queues/{filled.queue}", f"A purge of {filled.count:,}"
    raftbus.check_counts(path, active=filled.count)
    started = time.monotonic()
    raftbus.call("POST", f"{NAMESPACE}/{path}/messages/purge", {})
    raftbus.check_counts(path, active=0)
    yield Figure(f"{what}: until the queue is empty, ms", (time.monotonic() - started) * 1000, at_most(1000))
    yield from filled.given_back(what)


def soak(bench: Bench) -> Iterator[Figure]:
    raftbus, seconds = bench.raftbus, bench.scaled(600, least=2)
    queues = raftbus.create_queues(16)
    terms = raftbus.terms(queues)
    # The bound on the backlog only keeps the disk from filling.
    report = bench.load(0, queues, duration=seconds, backlog=100_000, timeout=TIMEOUT_S)
    what = f"{seconds} s of full load on 16 queues"
    yield Figure(f"{what}: elections", raftbus.terms(queues) - terms, at_most(0))
    yield Figure(f"{what}, msg/s", report["msgs_per_s"])
    yield Figure(f"{what}: longest wait, ms", report["max_ack_gap_ms"])
    yield Figure(f"{what}: peak memory of a node, MB", peak_memory_mb(raftbus))


SCENARIOS = (start, connections, large, nodes, idle, crowd, backlog, stragglers, purge, soak)
