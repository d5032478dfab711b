"""Machines that are network namespaces, on a network of their own with no way out.

No namespace has a name or a mount outside: each lasts as long as its processes, and those die with the test.
"""

import contextlib
import os
import subprocess
from pathlib import Path

from cluster import DIE_WITH_PARENT, PATIENCE_S

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
# Says that it is in its namespace, and holds that open.
HOLD = [*DIE_WITH_PARENT, "sh", "-c", "echo && exec sleep infinity"]


def run(*command, **options):
    """The output of a command that must succeed."""
    options = {"stdin": subprocess.DEVNULL, "timeout": 2 * PATIENCE_S} | options
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout}{result.stderr}"
    return result.stdout


class Machine:
    def __init__(self, network, name, holder):
        self.name = name
        self.address = network.addresses[name]
        self.pid = holder.pid
        self._network = network
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--net", "--preserve-credentials"]
        self.enter += ["env", f"--chdir={network.directory}"]

    def run(self, *command, **variables):
        return run(*self.enter, *DIE_WITH_PARENT, *command, env=self._environment(variables))

    def attempt(self, *command):
        """Its output, or nothing if it fails."""
        with contextlib.suppress(AssertionError):
            return self.run(*command)
        return ""

    def start(self, label, *command, **variables):
        """Its output goes to `log(label)`."""
        with self._log_file(label).open("ab") as log:
            command = [*self.enter, *DIE_WITH_PARENT, *command]
            return self._network.spawn(command, stdout=log, stderr=log, env=self._environment(variables))

    def log(self, label):
        return self._log_file(label).read_text()

    def _log_file(self, label):
        return self._network.directory / f"{self.name}-{label}.log"

    def _environment(self, variables):
        """Of its own, so that no proxy or CA of this machine's has a say."""
        inherited = {name: os.environ[name] for name in ["HOME", "UBSAN_OPTIONS"] if name in os.environ}
        return inherited | {"PATH": f"{os.environ['PATH']}:/usr/sbin"} | self._network.variables | variables


class Network(contextlib.ExitStack):
    """The first name is the machine with the switch. Every machine resolves all the names, and no others."""

    def __init__(self, directory, *names):
        super().__init__()
        self.directory = directory
        self.addresses = {name: f"192.0.2.{number}" for number, name in enumerate(names, 1)}
        self.variables = {}
        self._switch = None

    def spawn(self, command, **options):
        process = self.enter_context(subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options))
        self.callback(process.kill)
        return process

    def add(self, name):
        switch = self._switch
        unshare = [*switch.enter, "unshare", "--net"] if switch else ["unshare", "--map-root-user", "--net", "--mount"]
        holder = self.spawn([*unshare, *HOLD], stdout=subprocess.PIPE)
        assert holder.stdout.readline(), "this machine does not let its users make a network namespace"
        machine = Machine(self, name, holder)
        if switch:
            port = f"port{machine.address.rpartition('.')[2]}"
            switch.run("ip", "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", machine.pid)
            switch.run("ip", "link", "set", port, "master", "eth0", "up")
        else:
            self._switch = machine
            hosts = {"localhost": "127.0.0.1"} | self.addresses
            (self.directory / "hosts").write_text("".join(f"{address} {host}\n" for host, address in hosts.items()))
            machine.run("mount", "--bind", self.directory / "hosts", "/etc/hosts")
            machine.run("ip", "link", "add", "eth0", "type", "bridge")
        machine.run("ip", "address", "add", f"{machine.address}/24", "dev", "eth0")
        machine.run("sh", "-c", "ip link set lo up && ip link set eth0 up")
        return machine
