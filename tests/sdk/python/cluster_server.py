"""Lends a `Cluster` to the tests of another language, so that starting, breaking and checking one is written once.

    cluster_server.py [KEY=VALUE...]

Prints a line of JSON that describes the cluster, then answers each line of standard input with one:

    {"method": "create_queue", "options": {"lock_duration": "5s"}}   ->   {"result": "queue-1f3a"}
    {"method": "kill", "node": 2}                                    ->   {"result": null}
    {"method": "leader", "arguments": ["queue-1f3a"]}                ->   {"result": 3}, or {"error": "..."}

The cluster stops when the input ends. The exit status is 1 if a node crashed or a sanitizer reported.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from cluster import SHARDED, Cluster, ClusterError


def answer(cluster: Cluster, request: dict[str, Any]) -> dict[str, object]:
    target = next(node for node in cluster.nodes if node.id == request["node"]) if "node" in request else cluster
    try:
        return {
            "result": getattr(target, request["method"])(*request.get("arguments", []), **request.get("options", {}))
        }
    except (ClusterError, TimeoutError) as error:
        return {"error": str(error)}


def reply(value: object) -> None:
    print(json.dumps(value, default=lambda node: node.id), flush=True)


def main() -> None:
    settings = SHARDED | dict(argument.split("=", 1) for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as directory, Cluster(Path(directory) / "cluster", settings=settings) as cluster:
        nodes = [{"id": node.id, "connection_string": node.connection_string} for node in cluster.nodes]
        reply({"connection_string": cluster.connection_string, "ca_file": cluster.ca_file, "nodes": nodes})
        for line in sys.stdin:
            reply(answer(cluster, json.loads(line)))


if __name__ == "__main__":
    main()
