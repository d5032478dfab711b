"""What is measured. Each scenario gets a fresh cluster, and treats every broker alike."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from brokers import NODES, Broker
from generator import Load, Report, run_load

WARM_UP_S = 2
FAULT_AFTER_S = 2


@dataclass(frozen=True)
class Effort:
    seconds: float
    runs: int


@dataclass(frozen=True)
class Row:
    """A line of the table: the median of one field of the generator's reports."""

    title: str
    field: str
    scale: float = 1
    higher_is_better: bool = False


@dataclass(frozen=True)
class Scenario:
    measure: Callable[[Broker, Effort], list[Report]]
    rows: Sequence[Row]


def steady(broker: Broker, effort: Effort, queues: int = 1, past_leader: int = 0, **options: int) -> list[Report]:
    addresses = broker.create_queues(queues)
    endpoint = broker.endpoint((broker.leader(addresses[0]) + past_leader) % NODES)
    pids = ",".join(map(str, broker.pids()))
    run_load(endpoint, addresses, duration=WARM_UP_S, **options)
    return [run_load(endpoint, addresses, duration=effort.seconds, pids=pids, **options) for _ in range(effort.runs)]


def failover(broker: Broker, effort: Effort, fault: Callable[[int], None]) -> list[Report]:
    """One run, since it costs the cluster a node. Sends are paced, and never wait for an earlier one's answer."""
    addresses = broker.create_queues(1)
    leader = broker.leader(addresses[0])
    endpoint = broker.endpoint((leader + 1) % NODES)
    duration = FAULT_AFTER_S + effort.seconds
    with Load(endpoint, addresses, rate=200, in_flight=100_000, timeout=85, duration=duration) as load:
        time.sleep(FAULT_AFTER_S)
        fault(leader)
        return [load.report()]


def throughput(title: str) -> Row:
    return Row(f"{title}, msg/s", "msgs_per_s", higher_is_better=True)


def longest_wait(signal: str) -> Row:
    return Row(f"Longest wait after `kill {signal}` of the leader, ms", "max_ack_gap_ms")


SCENARIOS = {
    "leader": Scenario(
        steady,
        [throughput("One queue, at its leader"), Row("Broker CPU per message, all nodes, us", "broker_cpu_us_per_msg")],
    ),
    "follower": Scenario(
        lambda broker, effort: steady(broker, effort, past_leader=1), [throughput("One queue, through a follower")]
    ),
    "queues": Scenario(lambda broker, effort: steady(broker, effort, queues=16), [throughput("16 queues")]),
    "latency": Scenario(
        lambda broker, effort: steady(broker, effort, in_flight=1),
        [Row(f"One in flight, send to receive, {p}, ms", f"receive_{p}_us", scale=1e-3) for p in ("p50", "p99")],
    ),
    "kill": Scenario(lambda broker, effort: failover(broker, effort, broker.kill), [longest_wait("-9")]),
    "stop": Scenario(lambda broker, effort: failover(broker, effort, broker.pause), [longest_wait("-STOP")]),
}
