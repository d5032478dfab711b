"""What the benchmark asks of a broker, and how raftbus does it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from cluster import Cluster
from generator import Endpoint

NODES = 3


class Broker(Protocol):
    """A running cluster of three nodes, numbered from 0."""

    def create_queues(self, count: int) -> list[str]:
        """Returns the AMQP addresses of that many new queues, each with a replica on every node."""

    def leader(self, address: str) -> int: ...

    def endpoint(self, node: int) -> Endpoint: ...

    def pids(self) -> list[int]: ...

    def kill(self, node: int) -> None: ...

    def pause(self, node: int) -> None: ...


class Raftbus:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def create_queues(self, count: int) -> list[str]:
        # The largest quota, so that a backlog slows the run and does not end it.
        queues = [self._cluster.create_queue(max_size_mb=81920) for _ in range(count)]
        self._cluster.wait_healthy()
        return queues

    def leader(self, address: str) -> int:
        return self._cluster.nodes.index(self._cluster.leader(address))

    def endpoint(self, node: int) -> Endpoint:
        return Endpoint(self._cluster.nodes[node].port, self._cluster.key_name, self._cluster.key)

    def pids(self) -> list[int]:
        return [node.pid for node in self._cluster.nodes]

    def kill(self, node: int) -> None:
        self._cluster.nodes[node].kill()

    def pause(self, node: int) -> None:
        self._cluster.nodes[node].pause()


@contextlib.contextmanager
def start_raftbus(directory: Path) -> Iterator[Broker]:
    with Cluster(directory / "cluster", NODES) as cluster:
        yield Raftbus(cluster)
