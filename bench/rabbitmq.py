"""The peer: three RabbitMQ nodes on loopback, with quorum queues and default settings."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from brokers import NODES, Broker
from cluster import wait_until
from generator import Endpoint

VERSION = "4.2.5"
ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / "build" / f"rabbitmq-{VERSION}"
PROGRAMS = PREFIX / "lib" / "rabbitmq" / "sbin"


def install_rabbitmq() -> bool:
    """Debian's RabbitMQ is too old: AMQP 1.0 became a native protocol, and a fast one, in 4.0."""
    if (PROGRAMS / "rabbitmq-server").exists():
        return True
    return subprocess.call([ROOT / "tools" / "install-conda", PREFIX, f"rabbitmq-server={VERSION}"]) == 0


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def node_name(node: int) -> str:
    return f"n{node}@localhost"


class RabbitMQ:
    def __init__(self, directory: Path, cleanup: contextlib.ExitStack) -> None:
        self._directory = directory
        self._cleanup = cleanup
        epmd_port, *ports = free_ports(1 + 2 * NODES)
        self._amqp_ports, self._peer_ports = ports[:NODES], ports[NODES:]
        self._environment = {
            "HOME": str(directory),
            "PATH": f"{PREFIX / 'bin'}:{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        }
        cookie = directory / ".erlang.cookie"
        cookie.touch(mode=0o600)
        cookie.write_text(secrets.token_hex(16))

        self._launch("epmd", [str(PREFIX / "bin" / "epmd")], {})
        self._nodes = [self._start_node(node) for node in range(NODES)]
        wait_until("RabbitMQ to start", lambda: all(map(self._has_started, range(NODES))), patience_s=180)

    def _launch(self, name: str, command: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        with (self._directory / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                command,
                cwd=self._directory,
                env={**self._environment, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return process

    def _start_node(self, node: int) -> subprocess.Popen[bytes]:
        home = self._directory / f"n{node}"
        home.mkdir()
        settings = {
            "listeners.tcp.1": f"127.0.0.1:{self._amqp_ports[node]}",
            "distribution.listener.interface": "127.0.0.1",
            "cluster_formation.peer_discovery_backend": "classic_config",
            **{f"cluster_formation.classic_config.nodes.{peer + 1}": node_name(peer) for peer in range(NODES)},
            "log.console": "true",
            "log.file": "false",
        }
        (home / "rabbitmq.conf").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        environment = {
            "RABBITMQ_ALLOW_INPUT": "1",  # makes the script exec the VM, so that the pid is the broker's own
            "RABBITMQ_NODENAME": node_name(node),
            "RABBITMQ_DIST_PORT": str(self._peer_ports[node]),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_LOG_BASE": str(home),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        }
        return self._launch(f"n{node}", [str(PROGRAMS / "rabbitmq-server"), "-noinput"], environment)

    def _has_started(self, node: int) -> bool:
        log = (self._directory / f"n{node}.log").read_text(errors="replace")
        if self._nodes[node].poll() is not None:
            raise RuntimeError(f"RabbitMQ's node {node} did not start:\n{log}")
        return "Server startup complete" in log

    def _evaluate(self, erlang: str) -> str:
        command = [str(PROGRAMS / "rabbitmqctl"), "-n", node_name(0), "eval", erlang]
        return subprocess.check_output(command, env=self._environment, stdin=subprocess.DEVNULL, text=True, timeout=180)

    def create_queues(self, count: int) -> list[str]:
        names = [f"q{secrets.token_hex(6)}" for _ in range(count)]
        binaries = ", ".join(f'<<"{name}">>' for name in names)
        self._evaluate(f"""
            {NODES} = length(rabbit_nodes:list_running()),
            Quorum = [{{<<"x-queue-type">>, longstr, <<"quorum">>}}],
            [{{new, _}} = rabbit_amqqueue:declare(rabbit_misc:r(<<"/">>, queue, Name), true, false, Quorum, none, <<>>)
             || Name <- [{binaries}]],
            ok.""")
        return [f"/queues/{name}" for name in names]

    def leader(self, address: str) -> int:
        name = address.removeprefix("/queues/")
        leader = self._evaluate(f"{{ok, [_, _, _], {{_, Node}}}} = ra:members({{'%2F_{name}', node()}}), Node.")
        return [node_name(node) for node in range(NODES)].index(leader.strip())

    def endpoint(self, node: int) -> Endpoint:
        return Endpoint(self._amqp_ports[node], "guest", "guest")

    def pids(self) -> list[int]:
        return [process.pid for process in self._nodes]

    def kill(self, node: int) -> None:
        self._nodes[node].kill()

    def pause(self, node: int) -> None:
        self._nodes[node].send_signal(signal.SIGSTOP)

    def resume(self, node: int) -> None:
        self._nodes[node].send_signal(signal.SIGCONT)


@contextlib.contextmanager
def start_rabbitmq(directory: Path) -> Iterator[Broker]:
    with contextlib.ExitStack() as cleanup:
        yield RabbitMQ(directory, cleanup)
