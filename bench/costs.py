"""What raftbus's own features cost: the same operation with little and with much. See docs/performance.md."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cluster import Cluster
from generator import Endpoint, LoadError, Report, run_load
from tables import format_number, print_markdown

ROOMY = "--max-size-mb=81920"
# Small bodies, so that the records and not the bytes are what is measured.
SMALL = 64
SAMPLE = 30_000
RUNS = 3


@dataclass(frozen=True)
class Cost:
    title: str
    little: float
    much: float


class Bench:
    def __init__(self, cluster: Cluster, many: int) -> None:
        self.cluster = cluster
        self.many = many

    def load(self, address: str, **options: object) -> Report:
        cluster = self.cluster
        endpoint = Endpoint(cluster.nodes[0].port, cluster.key_name, cluster.key)
        pids = ",".join(str(node.pid) for node in cluster.nodes)
        report = run_load(endpoint, [address], pids=pids, timeout=60, **options)
        if report["refused"] or report["duplicates"]:
            raise LoadError(f"messages were refused or repeated: {report}")
        return report

    def time_us(self, address: str, **options: object) -> float:
        """The time that each message adds to a full pipeline."""
        rates = [self.load(address, count=SAMPLE, size=SMALL, **options)["msgs_per_s"] for _ in range(RUNS)]
        return 1e6 / float(statistics.median(rates))

    def fill(self, address: str, **options: object) -> None:
        self.load(address, count=self.many, size=SMALL, send_only=True, **options)

    def proc_field(self, file: str, name: str) -> float:
        """The mean over the nodes."""
        values = []
        for node in self.cluster.nodes:
            lines = Path(f"/proc/{node.pid}/{file}").read_text().splitlines()
            values += [int(line.split()[1]) for line in lines if line.startswith(f"{name}:")]
        return statistics.mean(values)

    def memory(self, things: str, address: str, **options: object) -> Cost:
        """Doubles what the queue holds. If all of it were in memory, that would double too."""
        before = self.proc_field("status", "RssAnon") / 1024
        self.fill(address, **options)
        after = self.proc_field("status", "RssAnon") / 1024
        return Cost(f"Memory per node with {self.many:,} {things}, and with twice as many, MB", before, after)


def copies(bench: Bench) -> Iterator[Cost]:
    def written_kb(topic: str, subscriptions: int, count: int = 10_000) -> float:
        bench.cluster.cli("topic", "create", topic, ROOMY)
        for number in range(subscriptions):
            bench.cluster.cli("subscription", "create", f"{topic}/s{number}")
        before = bench.proc_field("io", "write_bytes")
        bench.load(topic, count=count, size=16 * 1024, in_flight=100, send_only=True)
        return (bench.proc_field("io", "write_bytes") - before) / count / 1024

    title = "Written per node for a 16 KiB message, with 1 and with 20 subscriptions, KiB"
    yield Cost(title, written_kb("one", 1), written_kb("twenty", 20))


def filters(bench: Bench) -> Iterator[Cost]:
    def add(number: int) -> None:
        bench.cluster.cli("subscription", "create", f"events/s{number}")
        bench.cluster.cli("rule", "create", f"events/s{number}/kind", f"--subject=kind-{number}")
        bench.cluster.cli("rule", "delete", f"events/s{number}/$Default", "--yes")

    def publish() -> float:
        return bench.time_us("events", subject="kind-0", source="events/Subscriptions/s0")

    bench.cluster.cli("topic", "create", "events", ROOMY)
    add(0)
    little = publish()
    for number in range(1, 1000):
        add(number)
    yield Cost("Publish and receive among 1 and among 1,000 correlation filters, us", little, publish())


def scheduled(bench: Bench) -> Iterator[Cost]:
    bench.cluster.cli("queue", "create", "q", ROOMY)
    passing, scheduling = bench.time_us("q"), bench.time_us("q", schedule=True, send_only=True)
    bench.fill("q", schedule=True)
    among = f"few and {bench.many:,} scheduled messages, us"
    yield Cost(f"Send and receive beside {among}", passing, bench.time_us("q"))
    yield Cost(f"Schedule among {among}", scheduling, bench.time_us("q", schedule=True, send_only=True))
    yield bench.memory("scheduled messages", "q", schedule=True)


def sessions(bench: Bench) -> Iterator[Cost]:
    bench.cluster.cli("queue", "create", "q", ROOMY, "--requires-session")
    to_old, to_new = (bench.time_us("q", sessions=count, send_only=True) for count in (1000, "new"))
    bench.fill("q", sessions=bench.many)
    among = f"among few and {bench.many:,} sessions, us"
    yield Cost(f"Send to a new session {among}", to_new, bench.time_us("q", sessions="new", send_only=True))
    yield Cost(f"Send to any old session {among}", to_old, bench.time_us("q", sessions=bench.many, send_only=True))
    yield bench.memory("sessions", "q", sessions="new")


def ids(bench: Bench) -> Iterator[Cost]:
    def remember() -> float:
        bench.load("q", count=bench.many, size=SMALL, ids=True)
        return bench.proc_field("status", "RssAnon") / 1024

    bench.cluster.cli("queue", "create", "q", ROOMY, "--duplicate-detection", "--duplicate-window=1d")
    little = bench.time_us("q", ids=True)
    memory = remember()
    title = f"Send and receive with few and {bench.many:,} remembered ids, us"
    yield Cost(title, little, bench.time_us("q", ids=True))
    yield Cost(f"Memory per node with {bench.many:,} remembered ids, and with twice as many, MB", memory, remember())


SCENARIOS: dict[str, Callable[[Bench], Iterator[Cost]]] = {
    scenario.__name__: scenario for scenario in (copies, filters, scheduled, sessions, ids)
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-costs BENCH=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), help="scenarios to run")
    parser.add_argument("--many", type=int, default=1_000_000, help="how much is much (default: a million)")
    parser.add_argument("--dir", type=Path, default=Path("build"), help="a folder on the disk to use (default: build)")
    arguments = parser.parse_args()

    lines = [["Three nodes, per message", "Little", "Much", "Ratio"]]
    for name in arguments.only:
        print(f"{name}: raftbus", file=sys.stderr)
        with (
            tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir.resolve()) as directory,
            Cluster(Path(directory) / "cluster") as cluster,
        ):
            for cost in SCENARIOS[name](Bench(cluster, arguments.many)):
                ratio = f"{cost.much / cost.little:.2f}x"
                lines.append([cost.title, format_number(cost.little), format_number(cost.much), ratio])
    print()
    print_markdown(lines)
    return 0


if __name__ == "__main__":
    sys.exit(main())
