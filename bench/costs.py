"""What raftbus's own features cost: the same operation with little and with much."""

import statistics
from collections.abc import Iterator

from figures import Figure, at_most
from harness import Bench, median
from machine import memory_mb, process_field

# Small bodies, so that the records and not the bytes are what is measured.
SMALL = 64
MANY = 1_000_000
TIMEOUT_S = 60


def cost(title: str, little: float, much: float) -> Figure:
    return Figure(title, much, at_most(2, of_ratio=True), base=little)


def time_us(bench: Bench, address: str, **options: object) -> float:
    """The time that each message adds to a full pipeline."""
    sample = {"count": bench.scaled(30_000, least=1000), "size": SMALL, "timeout": TIMEOUT_S}
    reports = [bench.load(0, [address], **sample, **options) for _ in range(bench.effort.runs)]
    return 1e6 / median(reports, "msgs_per_s")


def fill(bench: Bench, address: str, **options: object) -> float:
    """Returns the mean memory of the nodes afterwards. If all were held in memory, each fill would add as much."""
    bench.load(0, [address], count=bench.scaled(MANY), size=SMALL, timeout=TIMEOUT_S, **options)
    return statistics.mean(memory_mb(pid, "RssAnon") for pid in bench.raftbus.pids())


def left_behind(bench: Bench) -> int:
    return sum(report["acked"] for report in bench.reports if "send_only" in report["options"])


def doubling(bench: Bench, things: str, once_mb: float, twice_mb: float) -> Figure:
    return Figure(f"Memory per node with {bench.scaled(MANY):,} → twice as many {things}, MB", twice_mb, base=once_mb)


def copies(bench: Bench) -> Iterator[Figure]:
    def written() -> float:
        return statistics.mean(process_field(pid, "io", "write_bytes") for pid in bench.raftbus.pids())

    def written_kib(topic: str, subscriptions: int) -> float:
        bench.raftbus.create_topic(topic, subscriptions)
        before, count = written(), bench.scaled(10_000)
        bench.load(0, [topic], count=count, size=16 * 1024, in_flight=100, send_only=True, timeout=TIMEOUT_S)
        for number in range(subscriptions):
            bench.raftbus.check_counts(f"topics/{topic}/subscriptions/s{number}", active=count)
        return (written() - before) / count / 1024

    title = "Written per node for a 16 KiB message, with 1 → 20 subscriptions, KiB"
    yield cost(title, written_kib("one", 1), written_kib("twenty", 20))


def filters(bench: Bench) -> Iterator[Figure]:
    def publish_with(numbers: range) -> float:
        rules = {number: {"filter": {"type": "correlation", "subject": f"kind-{number}"}} for number in numbers}
        bench.raftbus.create([(f"topics/events/subscriptions/s{n}", {"rule": rule}) for n, rule in rules.items()])
        return time_us(bench, "events", subject="kind-0", source="events/Subscriptions/s0")

    bench.raftbus.create_topic("events", 0)
    count = min(bench.scaled(1000), 2000)
    title = f"Publish and receive among 1 → {count:,} correlation filters, us"
    yield cost(title, publish_with(range(1)), publish_with(range(1, count)))


def scheduled(bench: Bench) -> Iterator[Figure]:
    [queue] = bench.raftbus.create_queues(1)
    schedule = {"schedule": True, "send_only": True}
    passing, scheduling = time_us(bench, queue), time_us(bench, queue, **schedule)
    memory = fill(bench, queue, **schedule)
    among = f"few → {bench.scaled(MANY):,} scheduled messages, us"
    yield cost(f"Send and receive beside {among}", passing, time_us(bench, queue))
    yield cost(f"Schedule among {among}", scheduling, time_us(bench, queue, **schedule))
    yield doubling(bench, "scheduled messages", memory, fill(bench, queue, **schedule))
    bench.raftbus.check_counts(f"queues/{queue}", scheduled=left_behind(bench))


def many_sessions(bench: Bench) -> Iterator[Figure]:
    def send_us(sessions: int | str) -> float:
        return time_us(bench, queue, sessions=sessions, send_only=True)

    [queue], many = bench.raftbus.create_queues(1, requires_session=True), bench.scaled(MANY)
    to_old, to_new = send_us(1000), send_us("new")
    memory = fill(bench, queue, sessions=many, send_only=True)
    among = f"among few → {many:,} sessions, us"
    yield cost(f"Send to a new session {among}", to_new, send_us("new"))
    yield cost(f"Send to any old session {among}", to_old, send_us(many))
    yield doubling(bench, "sessions", memory, fill(bench, queue, sessions="new", send_only=True))
    bench.raftbus.check_counts(f"queues/{queue}", active=left_behind(bench))


def ids(bench: Bench) -> Iterator[Figure]:
    [queue] = bench.raftbus.create_queues(1, duplicate_detection=True, duplicate_window_ms=86_400_000)
    little = time_us(bench, queue, ids=True)
    memory = fill(bench, queue, ids=True)
    title = f"Send and receive with few → {bench.scaled(MANY):,} remembered ids, us"
    yield cost(title, little, time_us(bench, queue, ids=True))
    yield doubling(bench, "remembered ids", memory, fill(bench, queue, ids=True))


SCENARIOS = (copies, filters, scheduled, many_sessions, ids)
