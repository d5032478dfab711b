"""The Hybrid Connections protocol by hand, and the commands that speak it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from urllib.parse import quote_plus, urlsplit

from cluster import DIE_WITH_PARENT, PATIENCE_S, binary
from raw_websocket import LAST, TEXT, RawWebSocket


def upgrade(node, path, action, token, **options):
    query = f"sb-hc-action={action}&sb-hc-token={quote_plus(token)}"
    return RawWebSocket(node.port, path=f"/$hc/{path}?{query}", **options)


def next_notice(listener):
    """What is inside its `accept` or `request`."""
    first_byte, text = listener.read()
    assert first_byte == LAST | TEXT
    [details] = json.loads(text).values()
    return details


def claim(node, address, more=""):
    parts = urlsplit(address)
    return RawWebSocket(node.port, path=f"{parts.path}?{parts.query}{more}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def running(*arguments, **environment):
    """`raftbus relay ...`, once it has said that it is ready. Unless it was killed, it must stop in good order."""
    command = [*DIE_WITH_PARENT, binary(), "relay", *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.greeting = process.stdout.readline()
            assert process.greeting
            yield process
        finally:
            process.terminate()
        assert process.wait(PATIENCE_S) in (0, -signal.SIGKILL)
