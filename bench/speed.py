"""The scenarios that treat every broker alike."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence

from brokers import NODES
from figures import Figure, Target, at_least, at_most
from generator import Report
from harness import FAULT_AFTER_S, Bench, median
from machine import Usage, watch_usage

# Of the machine's cores and of the disk's time, in percent.
FULL = 90
PACED_RATES = (500, 1000, 2000, 4000, 6000, 8000, 12_000, 16_000, 24_000, 32_000, 48_000, 64_000, 96_000, 128_000)
PROMPT_P99_MS = 50


def rate_and_cpu(what: str, reports: Sequence[Report]) -> Iterator[Figure]:
    yield Figure(f"{what}, msg/s", median(reports, "msgs_per_s"))
    yield Figure(f"{what}: broker CPU per message, us", median(reports, "broker_cpu_us_per_msg"))


def limits(what: str, report: Report, usage: Usage) -> Iterator[Figure]:
    full = ["CPU"] if 100 - usage.idle - usage.waiting >= FULL else []
    yield Figure(f"{what}: cores idle, %", usage.idle)
    yield Figure(f"{what}: cores waiting for the disk, %", usage.waiting)
    yield Figure(f"{what}: the generator, % of a core", report["own_cpu_us_per_msg"] * report["msgs_per_s"] / 1e4)
    if usage.disk_busy is not None and usage.disk_mb_per_s is not None:
        yield Figure(f"{what}: written to the disk, MB/s", usage.disk_mb_per_s)
        yield Figure(f"{what}: disk busy, %", usage.disk_busy)
        full += ["disk"] if usage.disk_busy >= FULL else []
    yield Figure(f"{what}: what is full", " and ".join(full) or "neither")


def flat_out(bench: Bench, what: str, queue_count: int, cpu_target: Target | None) -> Iterator[Figure]:
    addresses = bench.broker.create_queues(queue_count)
    node, seconds = bench.broker.leader(addresses[0]), bench.effort.seconds
    pids = ",".join(map(str, bench.broker.pids()))
    bench.warm_up(node, addresses)

    def run() -> tuple[Report, Usage]:
        load = bench.start_load(node, addresses, duration=seconds, pids=pids)
        time.sleep(seconds / 10)
        usage = watch_usage(bench.folder, seconds * 0.8)
        return bench.finish(load), usage

    runs = sorted((run() for _ in range(bench.effort.runs)), key=lambda run: run[0]["msgs_per_s"])
    reports = [report for report, _ in runs]
    yield Figure(f"{what}, msg/s", median(reports, "msgs_per_s"), at_least(5, of_ratio=True))
    yield Figure(f"{what}: broker CPU per message, us", median(reports, "broker_cpu_us_per_msg"), cpu_target)
    yield from limits(what, *runs[len(runs) // 2])


def leader(bench: Bench) -> Iterator[Figure]:
    return flat_out(bench, "One queue", 1, at_most(1 / 6, of_ratio=True))


def queues(bench: Bench) -> Iterator[Figure]:
    return flat_out(bench, "16 queues", 16, None)


def follower(bench: Bench) -> Iterator[Figure]:
    """The two take turns, so that a drift in the machine's speed hits both."""
    addresses = bench.broker.create_queues(1)
    first = bench.broker.leader(addresses[0])
    nodes = [first, (first + 1) % NODES]
    bench.warm_up(nodes[1], addresses)
    rounds = [
        [bench.load(node, addresses, duration=bench.effort.seconds / 2)["msgs_per_s"] for node in nodes]
        for _ in range(bench.effort.runs)
    ]
    direct, indirect = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("Through the leader → through a follower, msg/s", indirect, at_least(0.7, of_ratio=True), direct)


def on_one_queue(bench: Bench, **options: object) -> list[Report]:
    addresses = bench.broker.create_queues(1)
    return bench.steady(bench.broker.leader(addresses[0]), addresses, **options)


def latency(bench: Bench) -> Iterator[Figure]:
    reports = on_one_queue(bench, in_flight=1)
    for rank in ("p50", "p99"):
        value = median(reports, f"receive_{rank}_us") / 1000
        yield Figure(f"One in flight, send to receive, {rank}, ms", value, at_most(0.6, of_ratio=True))


def curve(bench: Bench) -> Iterator[Figure]:
    """Its paced reports are what plots.py draws. It ends at the first rate that the broker cannot keep."""
    addresses = bench.broker.create_queues(1)
    node = bench.broker.leader(addresses[0])
    bench.warm_up(node, addresses)
    prompt = 0
    for rate in PACED_RATES:
        report = bench.load(node, addresses, rate=rate, duration=bench.effort.seconds / 2)
        if report["msgs_per_s"] < 0.9 * rate:
            break
        if report["receive_p99_us"] <= PROMPT_P99_MS * 1000:
            prompt = rate
    yield Figure(f"Highest paced rate with a p99 under {PROMPT_P99_MS} ms, msg/s", prompt)


def bodies(bench: Bench) -> Iterator[Figure]:
    yield from rate_and_cpu("64 B bodies", on_one_queue(bench, size=64))
    yield from rate_and_cpu("64 KiB bodies", on_one_queue(bench, size=64 * 1024, in_flight=100, credit=100))


def longest_wait_ms(bench: Bench, address: str, leader: int, fault: Callable[[int], None]) -> float:
    """Sends are paced, and never wait for an earlier one's answer."""
    duration = FAULT_AFTER_S + bench.effort.seconds / 2
    load = bench.start_load((leader + 1) % NODES, [address], rate=200, in_flight=100_000, timeout=85, duration=duration)
    time.sleep(FAULT_AFTER_S)
    fault(leader)
    return float(bench.finish(load)["max_ack_gap_ms"])


def stop(bench: Bench) -> Iterator[Figure]:
    [address] = bench.broker.create_queues(1)
    node = bench.broker.leader(address)
    try:
        wait_ms = longest_wait_ms(bench, address, node, bench.broker.pause)
    finally:
        bench.broker.resume(node)
    yield Figure("Longest wait after `kill -STOP` of the leader, ms", wait_ms, at_most(2000))


def kill(bench: Bench) -> Iterator[Figure]:
    [address] = bench.broker.create_queues(1)
    wait_ms = longest_wait_ms(bench, address, bench.broker.leader(address), bench.broker.kill)
    yield Figure("Longest wait after `kill -9` of the leader, ms", wait_ms, at_most(250))


# The peer is slow to start, so one cluster of it serves them all. `kill` costs it a node, and must be the last.
SCENARIOS = (leader, queues, follower, latency, curve, bodies, stop, kill)
