"""What a messaging unit gives, and how little a namespace notices of a neighbour's flood."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from brokers import NODES, ROOMY
from figures import Figure, Target, at_least, at_most
from generator import Endpoint, Load, LoadError, Report
from harness import Bench, median
from machine import MB, cpu_s, memory_mb

QUIET_RATE = 200
HEAD_START_S = 1.5  # of a flood, which uses up what it has saved
LOWEST_PRIORITY = 19
P99_FLOOR_MS = 15
FILTERS = 2000
UNIT_CORES = 1 / 8
UNIT_MEMORY_MB = 32 * 2**20 / MB

# Starts a flood that lasts so many seconds. What it returns waits for the end, and says how much the flood got done.
Flood = Callable[[float], Callable[[], float]]


class Tenant:
    """A namespace with a queue `q`. All its clients come through the first node."""

    def __init__(self, bench: Bench, name: str) -> None:
        self._bench, self.name = bench, name
        self.path = f"/$api/namespaces/{name}"
        [key] = bench.raftbus.call("PUT", self.path)["keys"]
        self.endpoint = Endpoint(bench.raftbus.endpoint(0).port, key["name"], key["primary_key"])
        bench.raftbus.call("PUT", f"{self.path}/queues/q", {"settings": ROOMY})
        bench.raftbus.cluster.wait_healthy()

    def set_units(self, units: int) -> None:
        self._bench.raftbus.call("PATCH", self.path, {"quotas": {"messaging_units": units}})

    def start(self, address: str = "q", **options: object) -> Load:
        return self._bench.start_load_at(self.endpoint, [address], timeout=30, **options)

    def load(self, **options: object) -> Report:
        return self._bench.finish(self.start("q", **options))

    def flood(self, address: str, **options: object) -> Flood:
        def begin(seconds: float) -> Callable[[], float]:
            load = self.start(address, duration=seconds, **options)
            os.setpriority(os.PRIO_PROCESS, load.pid, LOWEST_PRIORITY)
            return lambda: float(self._bench.finish(load)["msgs_per_s"])

        return begin

    def nuisance(self, kind: str, per_second: bool = True) -> Flood:
        def begin(seconds: float) -> Callable[[], float]:
            where = [str(self.endpoint.port), self.endpoint.user, self.endpoint.password, "q"]
            command = [sys.executable, str(Path(__file__).with_name("nuisance.py")), kind, str(seconds), *where]
            process = self._bench.start_process(["nice", f"-{LOWEST_PRIORITY}", *command])
            began = time.monotonic()

            def finish() -> float:
                output, _ = process.communicate()
                if process.returncode != 0:
                    raise LoadError(str(subprocess.CalledProcessError(process.returncode, kind)))
                return int(output) / (time.monotonic() - began if per_second else 1)

            return finish

        return begin

    def buffered_mb(self) -> float:
        return self._bench.raftbus.metric(f'raftbus_namespace_buffered_bytes{{bus="{self.name}"}}') / MB


def p99_target(alone_ms: float) -> Target:
    return at_most(3, of_ratio=True) if 3 * alone_ms > P99_FLOOR_MS else at_most(P99_FLOOR_MS)


def beside(bench: Bench, title: str, deeds: str, prepare: Callable[[Tenant], Flood]) -> Iterator[Figure]:
    """The quiet namespace runs alone before and after, and its figures alone are the mean of the two."""
    quiet, noisy, seconds = Tenant(bench, "quiet"), Tenant(bench, "noisy"), bench.effort.seconds
    flood = prepare(noisy)
    quiet.set_units(1)
    noisy.set_units(1)
    quiet.load(rate=QUIET_RATE, duration=1)
    before = quiet.load(rate=QUIET_RATE, duration=seconds / 2)

    resident_mb = memory_mb(bench.raftbus.pids()[0], "RssAnon")
    finish_flood = flood(HEAD_START_S + seconds + 0.5)
    time.sleep(HEAD_START_S)
    load, buffered_mb = quiet.start(rate=QUIET_RATE, duration=seconds), 0.0
    while load.is_running():
        buffered_mb = max(buffered_mb, noisy.buffered_mb())
        time.sleep(0.5)
    grown_mb = memory_mb(bench.raftbus.pids()[0], "RssAnon") - resident_mb
    during = bench.finish(load)
    done = finish_flood()
    after = quiet.load(rate=QUIET_RATE, duration=seconds / 2)

    p50, p99 = ((before[field] + after[field]) / 2000 for field in ("receive_p50_us", "receive_p99_us"))
    yield Figure(f"p50 alone → beside {title}, ms", during["receive_p50_us"] / 1000, at_most(1.5, of_ratio=True), p50)
    yield Figure("The same, p99, ms", during["receive_p99_us"] / 1000, p99_target(p99), p99)
    yield Figure("The same, refusals", during["refused"], at_most(0))
    yield Figure(f"The flood's {deeds}", done)
    yield Figure("The flood's buffered memory, MB", buffered_mb, at_most(round(UNIT_MEMORY_MB, 1)))
    yield Figure("Growth of its gateway's node, with caches, MB", grown_mb)


def flood_small(bench: Bench) -> Iterator[Figure]:
    return beside(bench, "64 B messages", "msg/s", lambda noisy: noisy.flood("q", size=64, in_flight=10_000))


def flood_large(bench: Bench) -> Iterator[Figure]:
    return beside(bench, "1 MB messages", "msg/s", lambda noisy: noisy.flood("q", size=1_000_000, in_flight=32))


def flood_filters(bench: Bench) -> Iterator[Figure]:
    count = bench.scaled(FILTERS)

    def prepare(noisy: Tenant) -> Flood:
        rules = {
            n: {"filter": {"type": "sql", "expression": f"sys.Label LIKE '%-{n}' OR n > {n}"}} for n in range(count)
        }
        bench.raftbus.create([("topics/t", {"settings": ROOMY})], noisy.path)
        bench.raftbus.create([(f"topics/t/subscriptions/s{n}", {"rule": rules[n]}) for n in rules], noisy.path)
        return noisy.flood("t", subject="kind-0", size=64, send_only=True, in_flight=500)

    return beside(bench, f"{count:,} SQL filters", "msg/s", prepare)


def flood_connections(bench: Bench) -> Iterator[Figure]:
    return beside(bench, "a storm of connections", "connections/s", lambda noisy: noisy.nuisance("storm"))


def flood_deaf(bench: Bench) -> Iterator[Figure]:
    def prepare(noisy: Tenant) -> Flood:
        noisy.load(count=bench.scaled(8000), size=64 * 1024, in_flight=100, send_only=True)
        return noisy.nuisance("deaf", per_second=False)

    return beside(bench, "receivers that never read", "receivers", prepare)


def flood_admin(bench: Bench) -> Iterator[Figure]:
    return beside(bench, "an admin loop", "calls/s", lambda noisy: noisy.nuisance("admin"))


def units(bench: Bench) -> Iterator[Figure]:
    tenant, rates = Tenant(bench, "premium"), {}
    for count in 1, 2, 4, 8:
        tenant.set_units(count)
        tenant.load(duration=1)
        began, began_cpu_s = time.monotonic(), sum(map(cpu_s, bench.raftbus.pids()))
        rates[count] = tenant.load(duration=bench.effort.seconds)["msgs_per_s"]
        cores = (sum(map(cpu_s, bench.raftbus.pids())) - began_cpu_s) / (time.monotonic() - began)
        yield Figure(f"msg/s with {count} of the machine's units", rates[count])
        yield Figure(f"Cores that {count} stand for → that the nodes used", cores, base=count * UNIT_CORES)
    for_each = [rate / count / rates[1] for count, rate in rates.items()]
    yield Figure("The least msg/s for each unit, as a share of one unit's", min(for_each), at_least(0.75))
    yield Figure("The most", max(for_each), at_most(1.25))


def metering(bench: Bench) -> Iterator[Figure]:
    """A lone namespace without limits has no rounds, clocks or lines. Beside a Premium one it has them all, and here
    the cluster claims so many units that it is never slowed. Short runs take turns, as the machine's speed drifts."""
    with bench.start_raftbus(NODES, messaging_units=1000) as raftbus:
        [queue] = raftbus.create_queues(1)
        endpoint, pids = raftbus.endpoint(raftbus.leader(queue)), ",".join(map(str, raftbus.pids()))

        def run() -> Report:
            return bench.finish(bench.start_load_at(endpoint, [queue], duration=bench.effort.seconds / 4, pids=pids))

        run()
        alone, metered = [], []
        for _ in range(4 * bench.effort.runs):
            alone.append(run())
            raftbus.call("PUT", "/$api/namespaces/premium", {"quotas": {"messaging_units": 1}})
            metered.append(run())
            raftbus.call("DELETE", "/$api/namespaces/premium")
    rate, cpu = "msgs_per_s", "broker_cpu_us_per_msg"
    yield Figure("msg/s alone → with every meter running", median(metered, rate), base=median(alone, rate))
    yield Figure("The same, broker CPU per message, µs", median(metered, cpu), base=median(alone, cpu))
    ratios = [after[cpu] / before[cpu] for before, after in zip(alone, metered, strict=True)]
    yield Figure("The median ratio of that CPU time in neighbouring runs", statistics.median(ratios), at_most(1.05))


SCENARIOS = (flood_small, flood_large, flood_filters, flood_connections, flood_deaf, flood_admin, units, metering)
