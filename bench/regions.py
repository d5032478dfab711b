"""What a pairing costs, and how long a promotion takes. Both regions have three nodes, and share this machine."""

import contextlib
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from brokers import NODES, Raftbus
from cluster import Cluster
from distance import apart, taking_detours
from figures import Figure, at_least, at_most
from generator import Report
from harness import Bench, median

ROUND_TRIP_MS = 50


@contextlib.contextmanager
def two_regions(bench: Bench, round_trip_ms: float = 0) -> Iterator[Raftbus]:
    """Yields the first. They are not paired yet."""
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.folder)))
        with taking_detours(home):
            cluster = stack.enter_context(Cluster(home / "regions", NODES, bench.effort.settings, ["--regions", "2"]))
        if round_trip_ms:
            stack.enter_context(apart(cluster.regions, round_trip_ms, home))
        yield Raftbus(cluster)


def runs(bench: Bench, raftbus: Raftbus, queue: str, **options: object) -> list[Report]:
    """The first warms up, and is left out."""
    reports = []
    for seconds in [1] + [bench.effort.seconds] * bench.effort.runs:
        load = bench.start_load_at(raftbus.endpoint(raftbus.leader(queue)), [queue], duration=seconds, **options)
        reports.append(bench.finish(load))
    return reports[1:]


def lagging(bench: Bench) -> Iterator[Figure]:
    with two_regions(bench) as raftbus:
        [queue] = raftbus.create_queues(1)
        alone = median(runs(bench, raftbus, queue), "msgs_per_s")
        raftbus.cluster.cli("geo", "pair", "--mode", "async")
        paired = median(runs(bench, raftbus, queue), "msgs_per_s")
        yield Figure("Paired in async mode, beside unpaired: msg/s", paired, at_least(0.4, of_ratio=True), alone)
        yield Figure("The lag at the end: ms", raftbus.cluster.cli("geo", "status")["lag_ms"])


def distant(bench: Bench) -> Iterator[Figure]:
    with two_regions(bench, ROUND_TRIP_MS) as raftbus:
        [queue] = raftbus.create_queues(1)
        alone_ms = median(runs(bench, raftbus, queue, rate=10), "receive_p50_us") / 1000
        raftbus.cluster.cli("geo", "pair", "--mode", "sync")
        added_ms = median(runs(bench, raftbus, queue, rate=10), "receive_p50_us") / 1000 - alone_ms
        title = f"Sync mode over a round trip of {ROUND_TRIP_MS} ms"
        yield Figure(f"{title}, added to p50: ms", added_ms, at_most(1.2, of_ratio=True), ROUND_TRIP_MS)
        yield Figure(f"{title}: msg/s", median(runs(bench, raftbus, queue), "msgs_per_s"), at_least(5000))


def promotions(bench: Bench) -> Iterator[Figure]:
    with two_regions(bench) as raftbus:
        for node in raftbus.cluster.nodes:
            node.lend_to_dev()
        for scenario, bound_ms in (("planned", 2000), ("region-loss", 5000)):
            drills = [
                raftbus.cluster.cli("geo", "drill", "--yes", "--scenario", scenario) for _ in range(bench.effort.runs)
            ]
            waited_ms = statistics.median(drill["unavailable_ms"] for drill in drills)
            yield Figure(f"Longest wait in a drill, {scenario}: ms", waited_ms, at_most(bound_ms))


SCENARIOS = (lagging, distant, promotions)
