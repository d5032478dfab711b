"""A cluster set up as `raftbus init` says to, with addresses on loopback for hosts and directories for their /etc."""

import contextlib
import http.client
import json
import os
import random
import re
import signal
import socket
import ssl
import subprocess

from cluster import DIE_WITH_PARENT, PATIENCE_S, SANITIZER_REPORT, binary, wait_until

# Below the ephemeral range. Each installation has addresses of its own, so the ports never collide.
PORT, PEER_PORT = 15671, 17671

# Stands in for `ssh HOST COMMAND`, and for what that command needs root for.
SSH = """
ssh() (mkdir -p "hosts/$1" && eval "${2//\\/etc\\/raftbus/hosts/$1}")
sudo() { eval "$3"; }
chown() { :; }
systemctl() { :; }
"""


def run(directory, *arguments, context="raftbus-cluster/context.json"):
    return subprocess.run(
        [binary(), *map(str, arguments)],
        cwd=directory,
        env={**os.environ, "RAFTBUS_CONTEXT": context},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def openssl_certificate(directory, name, *extensions, signer=None, key="ec -pkeyopt ec_paramgen_curve:P-256", days=90):
    """Writes NAME.pem and NAME.key as an operator's own tools would, and returns their paths."""
    command = ["openssl", "req", "-x509", "-config", os.devnull, "-newkey", *key.split(), "-noenc", "-days", str(days)]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"] if signer else []
    for extension in extensions:
        command += ["-addext", extension]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.pem", directory / f"{name}.key"


IS_CA = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign")


class Installation(contextlib.ExitStack):
    def __init__(self, directory, count=3):
        super().__init__()
        self.directory = directory
        self.kit = directory / "raftbus-cluster"
        network = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        self.hosts = [f"{network}.{number}" for number in range(1, count + 1)]
        self.processes = {}

    def run(self, *arguments, **options):
        return run(self.directory, *arguments, **options)

    def do(self, *arguments, **options):
        """Runs a command that must succeed, and returns what it printed."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 1, result.stdout + result.stderr
        return result.stderr

    def ask(self, *arguments, **options):
        return json.loads(self.do(*arguments, "--json", **options))

    def copy(self, instructions, hosts=None):
        """Carries out the lines with which a command says to copy the nodes' files."""
        for host in hosts or self.hosts:
            [line] = (line for line in instructions.splitlines() if f"| ssh {host} " in line)
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", SSH + line], cwd=self.directory, check=True)

    def set_up(self, *options):
        local = ["--ports", PORT, "--peer-port", PEER_PORT, "--data-dir", "data", "--set", "shards=2"]
        self.copy(self.do("init", *self.hosts, *local, *options))
        for host in self.hosts:
            self.start(host)
            self.callback(self.stop, host)
        wait_until("the founding", lambda: self.run("cluster", "found").returncode == 0)
        self.do("namespace", "create", "default")
        return self

    def etc(self, host):
        return self.directory / "hosts" / host

    def log(self, host):
        return (self.directory / f"{host}.log").read_text()

    def start(self, host):
        with (self.directory / f"{host}.log").open("a") as log:
            command = [*DIE_WITH_PARENT, binary(), "serve", "--config", self.etc(host) / "raftbus.conf"]
            self.processes[host] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def stop(self, host):
        self.processes[host].terminate()
        assert self.processes[host].wait(PATIENCE_S) == 0, self.log(host)
        assert not SANITIZER_REPORT.search(self.log(host)), self.log(host)

    def token(self):
        return json.loads((self.kit / "context.json").read_text())["token"]

    def strict_client(self, ca_file=None):
        context = ssl.create_default_context(cafile=ca_file or self.kit / "ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def presented(self, host, name=None, ca_file=None):
        """The certificate that a strict client gets, as PEM. It must be the same on both shards."""
        found = set()
        for _ in range(2):
            with (
                socket.create_connection((host, PORT), PATIENCE_S) as plain,
                self.strict_client(ca_file).wrap_socket(plain, server_hostname=name or host) as secure,
            ):
                found.add(ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True)))
        return found.pop() if len(found) == 1 else None

    def request(self, host, method, path, token):
        """The status and the body; 0 and nothing if the node does not listen."""
        connection = http.client.HTTPSConnection(host, PORT, timeout=PATIENCE_S, context=self.strict_client())
        with contextlib.closing(connection), contextlib.suppress(ConnectionRefusedError):
            connection.request(method, path, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            return response.status, response.read().decode()
        return 0, ""

    def get(self, path):
        """For polling, which is cheaper than a command."""
        status, body = self.request(self.hosts[0], "GET", f"/$api/{path}", self.token())
        assert status == 200, body
        return json.loads(body)

    def in_use(self, use):
        """The fingerprints of each node's certificates in that use."""
        found = {}
        for certificate in self.get("cluster/certificates")["certificates"]:
            if certificate["use"] == use:
                found.setdefault(certificate["node"], []).append(certificate["sha256"])
        return found

    def findings(self):
        return {(found["code"], found.get("node")): found for found in self.get("cluster")["findings"]}

    @contextlib.contextmanager
    def load(self):
        """Messages flow over TLS meanwhile. `bench` fails if its connection ends, or one is lost or repeated."""
        self.do("queue", "create", "load")
        command = [*DIE_WITH_PARENT, binary(), "bench", "--queue=load", "--rate=50", "--duration=10m", "--json"]
        with subprocess.Popen([*command, "--context", self.kit / "context.json"], stdout=subprocess.PIPE) as bench:
            try:
                self.await_traffic()
                yield
                self.await_traffic()
                assert bench.poll() is None
            finally:
                bench.send_signal(signal.SIGINT)
            report = json.loads(bench.communicate(timeout=PATIENCE_S)[0])
        assert bench.returncode == 0
        assert report["sent"] == report["received"] > 0

    def await_traffic(self):
        def completed():
            text = "".join(self.request(host, "GET", "/$metrics", self.token())[1] for host in self.hosts)
            return sum(map(float, re.findall(r"^raftbus_messages_completed_total\S* (\S+)", text, re.MULTILINE)))

        before = completed()
        wait_until("messages to flow", lambda: completed() > before)
