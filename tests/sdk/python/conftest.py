import contextlib
import itertools
import json
import socket
from pathlib import Path

import pytest
from azure.servicebus import ServiceBusClient
from azure.servicebus.management import ServiceBusAdministrationClient

from administration import Space
from cluster import SHARDED, Cluster
from raw_amqp import Connection
from raw_dotnet import Client


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("shared") / "cluster", settings=SHARDED) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Three nodes that tests share, each test with queues of its own. Leave the nodes running."""
    yield shared_cluster
    shared_cluster.check()


@pytest.fixture
def start_cluster(tmp_path):
    """Starts a cluster that this test may break: `start_cluster(nodes=5, request_timeout="2s")`."""
    numbers = itertools.count(1)
    with contextlib.ExitStack() as clusters:

        def start(nodes=3, **settings):
            return clusters.enter_context(Cluster(tmp_path / f"cluster-{next(numbers)}", nodes, SHARDED | settings))

        yield start


@pytest.fixture
def fresh_cluster(start_cluster):
    """Three nodes that this test may break."""
    return start_cluster()


@pytest.fixture
def queue(cluster):
    """A new queue with the default settings, on the shared cluster."""
    return cluster.create_queue()


@pytest.fixture
def edit_context(cluster, tmp_path):
    """Writes a copy of the cluster's context, with changes."""

    def write(**changes):
        path = tmp_path / "context.json"
        path.touch(0o600)
        path.write_text(json.dumps(json.loads(Path(cluster.context).read_text()) | changes, indent=1))
        return path

    return write


@pytest.fixture
def space(cluster):
    """A new, empty namespace on the shared cluster."""
    space = Space(cluster)
    yield space
    space.clear()


@pytest.fixture
def administer(cluster, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", cluster.ca_file)
    return ServiceBusAdministrationClient.from_connection_string


@pytest.fixture
def admin(space, administer):
    with administer(space.connection_string) as client:
        yield client


@pytest.fixture
def sdk(space, connect):
    return connect(space.connection_string)


@pytest.fixture
def connect():
    """Makes an SDK client of a node, a cluster or a connection string. Retries are off, so that no error hides."""
    with contextlib.ExitStack() as clients:

        def open_client(target, **options):
            text = target if isinstance(target, str) else target.connection_string
            return clients.enter_context(ServiceBusClient.from_connection_string(text, **{"retry_total": 0, **options}))

        yield open_client


@pytest.fixture(params=["leader", "follower"])
def client_of(request, cluster, connect):
    """Makes a client for a queue. The test runs twice: through the node that leads the queue, and through another."""
    return lambda queue, **options: connect(getattr(cluster, request.param)(queue), **options)


@pytest.fixture
def client(client_of, queue):
    return client_of(queue)


@pytest.fixture
def dial():
    """Makes a raw connection to a node or cluster, on which nothing has been said."""
    with contextlib.ExitStack() as connections:
        yield lambda target: connections.enter_context(contextlib.closing(Connection(target.port)))


@pytest.fixture
def log_in(dial):
    """Makes a raw connection that has logged in with the cluster's key and begun a session."""

    def open_connection(cluster, node=None, **options):
        connection = dial(node or cluster)
        assert connection.log_in("PLAIN", f"\0{cluster.key_name}\0{cluster.key}".encode()) == 0
        return connection.open(**options)

    return open_connection


@pytest.fixture
def keep_ports():
    """Call it with a running cluster's port: no other `dev --port 0` will take its ports while it is stopped."""
    with contextlib.ExitStack() as listeners:
        yield lambda port: listeners.enter_context(socket.create_server(("127.0.0.1", port + 99)))


@pytest.fixture
def dotnet(cluster):
    """Makes a raw client that speaks as the .NET SDK does, by default with the shared cluster's key."""
    with contextlib.ExitStack() as clients:

        def open_client(key_name=cluster.key_name, key=cluster.key, **options):
            return clients.enter_context(contextlib.closing(Client(cluster.port, key_name, key, **options)))

        yield open_client
