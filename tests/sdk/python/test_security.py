"""Keys, tokens and TLS, as the SDK meets them."""

import pytest
from azure.servicebus import TransportType
from azure.servicebus.exceptions import ServiceBusAuthenticationError, ServiceBusAuthorizationError, ServiceBusError

from messaging import send, take, texts
from raw_amqp import sas_token

UNAUTHORIZED = (ServiceBusAuthenticationError, ServiceBusAuthorizationError)


def with_token(cluster, path, lifetime_s=3600):
    """A connection string that holds a token, and no key."""
    token = sas_token(cluster.key_name, cluster.key, path, lifetime_s)
    return f"Endpoint=sb://localhost:{cluster.port};SharedAccessSignature={token};UseDevelopmentEmulator=true"


def over_tls(cluster, connect, port, **options):
    """With TLS this SDK dials 5671 whatever the connection string says, unless it is given a custom endpoint."""
    return connect(
        cluster.connection_string.replace(";UseDevelopmentEmulator=true", ""),
        custom_endpoint_address=f"sb://localhost:{port}",
        transport_type=TransportType.Amqp,
        **options,
    )


@pytest.mark.parametrize("field", ["key", "key_name"])
def test_a_wrong_key_neither_sends_nor_receives(cluster, connect, queue, field):
    send(connect(cluster), queue, "private")
    stranger = connect(cluster.connection_string.replace(f"={getattr(cluster, field)};", "=wrong;"))
    with pytest.raises(UNAUTHORIZED):
        send(stranger, queue, "unwanted")
    with pytest.raises(UNAUTHORIZED):
        take(stranger, queue, 1)
    assert cluster.counts(queue)["active"] == 1


def test_a_token_opens_only_the_queue_that_it_names(cluster, connect, queue):
    neighbour = cluster.create_queue(f"{queue}-next")
    client = connect(with_token(cluster, queue))
    send(client, queue, "allowed")
    assert texts(take(client, queue, 1)) == ["allowed"]
    with pytest.raises(UNAUTHORIZED):
        send(client, neighbour, "unwanted")
    assert cluster.counts(neighbour)["active"] == 0


def test_keys_stay_out_of_the_nodes_logs(cluster, connect, queue):
    send(connect(cluster), queue, "hello")
    for node in cluster.nodes:
        assert cluster.key not in node.log()


def test_every_port_speaks_tls(cluster, connect, queue):
    for port in [cluster.port, *(node.port for node in cluster.nodes)]:
        client = over_tls(cluster, connect, port, connection_verify=cluster.ca_file)
        body = f"{port} " * 50_000
        send(client, queue, body)
        assert texts(take(client, queue, 1)) == [body]


def test_the_certificate_is_trusted_only_with_the_clusters_ca(cluster, connect, queue):
    with pytest.raises(ServiceBusError, match="CERTIFICATE_VERIFY_FAILED"):
        send(over_tls(cluster, connect, cluster.port), queue, "unsent")
