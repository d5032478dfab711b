"""Tokens and logins on the wire."""

import contextlib
import time

import pytest

from cluster import wait_until
from raw_amqp import (
    AMQP_HEADER,
    ATTACH,
    BEGIN,
    CLOSE,
    DETACH,
    FLOW,
    OPEN,
    SASL_HEADER,
    SASL_INIT,
    SASL_OUTCOME,
    TARGET,
    Described,
    RefusedError,
    Symbol,
    data_message,
    frame,
    request_message,
    sas_token,
)


@pytest.fixture
def anonymous(cluster, dial):
    def open_connection(**options):
        connection = dial(cluster)
        assert connection.log_in("MSSBCBS") == 0
        return connection.open(**options)

    return open_connection


@pytest.fixture
def token(cluster):
    return lambda path="", **options: sas_token(cluster.key_name, cluster.key, path, **options)


def refusal(attach, address):
    with pytest.raises(RefusedError) as refused:
        attach(address)
    return str(refused.value).replace(address, "ADDRESS")


def test_without_rights_a_queue_looks_the_same_as_none(anonymous, token, queue):
    stranger, neighbour = anonymous(), anonymous()
    assert neighbour.put_token(token("elsewhere"), "elsewhere")[0] == 202
    for attach in (stranger.sender, stranger.receiver, neighbour.sender, neighbour.receiver):
        for suffix in ("", "/$DeadLetterQueue", "/$management"):
            assert refusal(attach, queue + suffix) == refusal(attach, "missing" + suffix)
            assert refusal(attach, queue + suffix).startswith("amqp:unauthorized-access")


def test_a_bad_token_grants_nothing(cluster, anonymous, token, queue):
    connection = anonymous()
    for bad, cause in [
        (sas_token(cluster.key_name, "wrong", queue), "InvalidSignature"),
        (sas_token("wrong", cluster.key, queue), "InvalidSignature"),
        (token("other").replace("other", queue), "InvalidSignature"),
        (token(queue, lifetime_s=-5), "ExpiredToken"),
        (token(queue[:-1]), "InvalidAudience"),
        (cluster.key, "MalformedToken"),
    ]:
        status, description = connection.put_token(bad, queue)
        assert (status, description.partition(":")[0]) == (401, cause)
        assert cluster.key not in description
    assert refusal(connection.sender, queue).startswith("amqp:unauthorized-access")


def test_a_wrong_login_is_refused_and_not_logged(cluster, dial):
    node = cluster.nodes[0]
    for user, password in [(cluster.key_name, "wrong"), (cluster.key_name, ""), (cluster.key, cluster.key_name)]:
        connection = dial(node)
        assert connection.log_in("PLAIN", f"\0{user}\0{password}".encode()) == 1
        assert connection.await_hang_up() == b""
    assert "refused an AMQP login" in node.log()
    assert cluster.key not in node.log()


def test_a_management_token_opens_only_management(anonymous, token, queue):
    connection, node = anonymous(), f"{queue}/$management"
    assert connection.put_token(token(node), node)[0] == 202
    peek = {"from-sequence-number": 1, "message-count": 1}
    reply, _ = connection.request(node, {"operation": "com.microsoft:peek-message"}, peek)
    assert reply["statusCode"] == 204
    assert refusal(connection.receiver, queue).startswith("amqp:unauthorized-access")


def test_expiry_detaches_and_renewal_does_not(cluster, anonymous, token, queue):
    other = cluster.create_queue()
    connection = anonymous()
    senders = {}
    for path in (queue, other):
        assert connection.put_token(token(path, lifetime_s=7), path)[0] == 202
        senders[path] = connection.sender(path)
    assert connection.put_token(token(queue), queue)[0] == 202

    handle, closed, error = connection.expect(DETACH).fields
    assert (handle, closed, error.value[0]) == (senders[other], True, "amqp:unauthorized-access")
    assert "expired" in error.value[1]
    connection.send(senders[queue], data_message(b"still allowed"))
    assert refusal(connection.sender, other).startswith("amqp:unauthorized-access")


def test_the_host_name_or_else_the_key_chooses_the_namespace(cluster, anonymous, token, queue):
    text = cluster.cli("namespace", "create", "raw-tenant")["connection_string"]
    fields = dict(field.split("=", 1) for field in text.split(";"))
    tenants_token = sas_token(fields["SharedAccessKeyName"], fields["SharedAccessKey"])

    by_key = anonymous(hostname="localhost")
    assert by_key.put_token(tenants_token)[0] == 202
    assert refusal(by_key.sender, queue).startswith("amqp:not-found")
    assert by_key.put_token(token())[0] == 401, "a connection stays in its first namespace"

    by_host = anonymous(hostname="RAW-tenant.example.test:5671")
    assert by_host.put_token(token())[0] == 401
    assert by_host.put_token(tenants_token)[0] == 202


def test_a_stranger_cannot_try_tokens_without_end(anonymous):
    connection = anonymous()
    sender = connection.sender("$cbs")
    connection.receiver("$cbs")
    for _ in range(100):
        connection.transfer(sender, request_message({"operation": "put-token"}, "guess"), settled=True)
    assert "none of 64 tokens was valid" in connection.expect(CLOSE).fields[0].value[1]


def test_only_a_connection_that_opened_and_authenticated_lasts(cluster, dial, anonymous, log_in, queue):
    lasting = log_in(cluster)
    started = time.monotonic()
    in_header, in_sasl, before_open, tokenless = dial(cluster), dial(cluster), dial(cluster), anonymous()
    in_header.socket.sendall(SASL_HEADER[:6])
    in_sasl.exchange_headers(SASL_HEADER)
    assert before_open.log_in("PLAIN", f"\0{cluster.key_name}\0{cluster.key}".encode()) == 0

    assert b"has had no valid token" in tokenless.await_hang_up()
    assert time.monotonic() - started > 19, "a slow client gets its 20 s"
    for stalled in (in_header, in_sasl, before_open):
        stalled.await_hang_up()
    lasting.send(lasting.sender(queue), data_message(b"unharmed"))


def test_a_node_that_may_be_behind_waits_before_it_refuses(fresh_cluster, dial):
    cluster = fresh_cluster
    behind = cluster.nodes[0]
    behind.kill()
    queue = cluster.create_queue()
    for other in cluster.others(behind):
        other.pause()
    behind.restart()

    def reach():
        with contextlib.suppress(ConnectionRefusedError):
            return dial(behind)

    # All at once, since the login has to wait too if the node lost the keys' arrival with its last writes.
    connection = wait_until("the node to listen", reach)
    login = frame(SASL_INIT, [Symbol("PLAIN"), f"\0{cluster.key_name}\0{cluster.key}".encode()])
    attach = frame(ATTACH, ["link", 0, False, None, None, None, Described(TARGET, [queue]), None, None, 0])
    opening = frame(OPEN, ["raw"]) + frame(BEGIN, [None, 0, 1, 1])
    connection.socket.sendall(SASL_HEADER + login + AMQP_HEADER + opening + attach)
    time.sleep(1)
    for other in cluster.others(behind):
        other.resume()

    connection.expect_header(SASL_HEADER)
    assert connection.expect(SASL_OUTCOME).fields[0] == 0
    connection.expect_header(AMQP_HEADER)
    connection.expect(FLOW)
    connection.send(0, data_message(b"found after all"))
