"""The runbook's upgrade, rollback and finalizing, with two real builds, under traffic from all four SDKs.

A traffic program takes a connection string and a queue. It sends numbers until its input ends, and then prints
"stopped"; it receives until it is killed. It prints "sent N" and "completed N", and anything else is a failure.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import DIE_WITH_PARENT, PATIENCE_S, binary, wait_until
from messaging import await_counts

SDK = Path(__file__).parents[1]
JAVA = SDK.parents[1] / "build" / "java"
# After a lost connection this SDK waits 30 s, so the restarts do not wait for it.
SLOW = "javascript"


class Traffic:
    def __init__(self, language, command, cluster, directory):
        self.language = language
        self.queue = cluster.create_queue(language)
        self._output, self._log = directory / f"{language}.out", directory / f"{language}.log"
        with self._output.open("w") as output, self._log.open("w") as log:
            arguments = [*DIE_WITH_PARENT, *command, cluster.connection_string, self.queue]
            self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=output, stderr=log)

    def close(self):
        with self.process:
            self.process.kill()

    def said(self, word):
        lines = [line.partition(" ") for line in self._output.read_text().split("\n")[:-1]]
        assert self.process.poll() is None, self._log.read_text() + str(lines[-1:])
        assert [line for line in lines if line[0] not in ("sent", "completed", "stopped")] == []
        return [rest for first, _, rest in lines if first == word]

    def advance(self):
        """Waits until a message that is sent from now on has been completed."""
        earlier = len(self.said("sent")) + 10
        wait_until(f"{self.language} to go on", lambda: len(self.said("completed")) > earlier, 2 * PATIENCE_S)

    def verify(self, cluster):
        wait_until(f"{self.language} to stop sending", lambda: self.said("stopped"), 2 * PATIENCE_S)
        sent = self.said("sent")
        wait_until(f"{self.language} to complete all", lambda: set(self.said("completed")) >= set(sent))
        await_counts(cluster, self.queue, active=0)
        assert sorted(self.said("completed")) == sorted(sent), self.language


@pytest.fixture
def traffic(fresh_cluster, tmp_path):
    subprocess.run(["go", "build", "-C", SDK / "go", "-o", tmp_path / "go-traffic", "./traffic"], check=True)
    classes = f"{JAVA}/classes:{JAVA}/lib/*:{SDK}/java"
    commands = {
        "python": [sys.executable, SDK / "python" / "traffic.py"],
        "javascript": ["node", SDK / "javascript" / "traffic.js"],
        "go": [tmp_path / "go-traffic"],
        "java": ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classes, "Traffic"],
    }
    with contextlib.ExitStack() as programs:
        yield [
            programs.enter_context(contextlib.closing(Traffic(language, command, fresh_cluster, tmp_path)))
            for language, command in commands.items()
        ]


@pytest.mark.parametrize("rolls_back", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_rolling_upgrade_fails_and_repeats_nothing(fresh_cluster, traffic, rolls_back):
    cluster = fresh_cluster
    old, new = binary(), str(Path(binary()).parent / "tests" / "raftbus_next")
    first, second, third = cluster.nodes

    def advance():
        for each in traffic:
            if each.language != SLOW:
                each.advance()

    def restart(node, program):
        node.stop()
        assert "out of time" not in node.log()
        node.command[0] = program
        cluster.restart_killed()
        advance()

    def versions():
        status = cluster.cli("cluster", "status")
        codes = [finding["code"] for finding in status["findings"] if finding["code"].startswith("upgrade")]
        return status["version"], [node["release"] == "99.0.0" for node in status["nodes"]], codes

    for each in traffic:
        each.advance()
    restart(first, new)
    assert versions() == (1, [True, False, False], ["upgrade-incomplete"])
    assert "node 2 still runs raftbus" in cluster.run("cluster", "upgrade", "finalize", "--yes").stderr
    restart(second, new)
    cluster.cli("node", "drain", third.id)
    restart(third, new)
    assert versions() == (1, [True] * 3, ["upgrade-pending"])
    if rolls_back:
        restart(first, old)
        restart(first, new)

    assert cluster.run("cluster", "upgrade", "finalize").returncode == 1
    assert cluster.cli("cluster", "upgrade", "finalize", "--yes") == {"version": 2}
    assert versions() == (2, [True] * 3, [])
    advance()

    for each in traffic:
        each.process.stdin.close()
    for each in traffic:
        each.verify(cluster)

    wait_until("node 1 to record it", lambda: cluster.cli("cluster", "status")["nodes"][0]["version"] == 2)
    first.stop()
    refusal = subprocess.run([old, *first.command[1:]], capture_output=True, text=True, timeout=PATIENCE_S)
    assert refusal.returncode == 1
    assert "the cluster is at version 2" in refusal.stderr
