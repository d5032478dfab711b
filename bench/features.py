"""Throughput with Service Bus's features, and with one of its SDKs."""

import os
from collections.abc import Iterator

from figures import Figure
from generator import Load, Report
from harness import Bench
from machine import cpu_s
from speed import on_one_queue, rate_and_cpu

# Where receiving is more work than sending, the senders would otherwise run ever further ahead.
BACKLOG = 10_000


def topic(bench: Bench) -> Iterator[Figure]:
    sources = bench.raftbus.create_topic("events", 10)
    reports = bench.steady(bench.raftbus.leader("events", "topics"), ["events"], source=sources, backlog=BACKLOG)
    return rate_and_cpu("Published to 10 subscriptions, and received from each", reports)


def sessions(bench: Bench) -> Iterator[Figure]:
    [queue] = bench.raftbus.create_queues(1, requires_session=True, lock_duration_ms=300_000)
    reports = bench.steady(bench.raftbus.leader(queue), [queue], sessions=16, backlog=BACKLOG)
    return rate_and_cpu("16 sessions", reports)


def transactions(bench: Bench) -> Iterator[Figure]:
    return rate_and_cpu("Sent in transactions of 10", on_one_queue(bench, transaction=10))


def tls(bench: Bench) -> Iterator[Figure]:
    return rate_and_cpu("TLS", on_one_queue(bench, ca_file=bench.raftbus.cluster.ca_file))


def go(bench: Bench) -> Iterator[Figure]:
    raftbus = bench.raftbus
    [queue] = raftbus.create_queues(1)

    def run(batch: int) -> Report:
        before = sum(map(cpu_s, raftbus.pids()))
        options = {"batch": batch, "senders": max(10, 200 // batch), "duration": f"{bench.effort.seconds}s"}
        program = os.environ["RAFTBUS_SDK_LOAD"]
        with Load(raftbus.endpoint(raftbus.leader(queue)), [queue], program=program, **options) as load:
            report = bench.finish(load)
        report["broker_cpu_us_per_msg"] = (sum(map(cpu_s, raftbus.pids())) - before) * 1e6 / report["received"]
        return report

    for what, batch in (("Go SDK", 1), ("Go SDK, batches of 100", 100)):
        yield from rate_and_cpu(what, [run(batch) for _ in range(bench.effort.runs)])


SCENARIOS = (topic, sessions, transactions, tls, go)
