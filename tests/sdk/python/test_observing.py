"""Metrics, the log, audit lines and the PROXY protocol, on real nodes."""

import contextlib
import http.client
import random
import socket
import ssl
import struct
from urllib.parse import quote

import pytest
from azure.servicebus import ServiceBusMessage

from administration import entry
from cluster import PATIENCE_S, SHARDED, Cluster, wait_until
from messaging import from_now, receive, send
from observing import events, samples
from raw_dotnet import ManagementError
from test_api import ask, token_of

PROXY = "127.0.0.2"
REQUEST = b"DELETE /$api/nothing HTTP/1.0\r\n\r\n"


def get(host, port, path, **headers):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=PATIENCE_S)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(cluster):
    bearer = f"Bearer {token_of(cluster)}"
    return "".join(get("127.0.0.1", node.port, "/$metrics", Authorization=bearer)[1] for node in cluster.nodes)


def audits(cluster, **wanted):
    lines = [line for node in cluster.nodes for line in events(node.log(), msg="audit", **wanted)]
    return sorted(lines, key=lambda line: line["time"])


def test_a_subscription_has_figures_from_one_leader(cluster, connect):
    topic = cluster.create_topic()
    cluster.create_subscription(topic, "all")
    client = connect(cluster)
    send(client, topic, "a", "b", "c", "d", ServiceBusMessage("later", scheduled_enqueue_time_utc=from_now(hours=1)))
    with client.get_subscription_receiver(topic, "all") as receiver:
        completed, dead, deferred = receive(receiver, 3)
        receiver.complete_message(completed)
        receiver.dead_letter_message(dead)
        receiver.defer_message(deferred)

    expected = {"active": [2], "deferred": [1], "dead": [1], "enqueued_total": [4], "completed_total": [1]}
    lane = {"bus": "default", "entity": topic, "subscription": "all"}

    def settled():  # The SDK does not wait for its settlements.
        text = scrape(cluster)
        figures = {name: samples(text, f"raftbus_messages_{name}", **lane) for name in expected}
        return figures == expected and samples(text, "raftbus_peer_up") == [1] * 6 and text

    text = wait_until(f"the figures {expected}, and six peers", settled)
    assert samples(text, "raftbus_messages_scheduled", entity=topic) == [1, 0]
    assert samples(text, "raftbus_oldest_message_age_seconds", **lane)[0] > 0
    assert sum(samples(text, "raftbus_request_duration_seconds_count", operation="send")) >= 5


@pytest.mark.threads
def test_each_partition_has_its_own_series(cluster, connect):
    queue = cluster.create_queue(partitions=4)
    send(connect(cluster), queue, *"abcdefgh")
    counts = samples(scrape(cluster), "raftbus_messages_active", entity=queue)
    assert (len(counts), sum(counts)) == (4, 8)


def test_changes_by_an_operator_are_audited_and_reads_are_not(cluster, space):
    path = f"/$api/namespaces/{space.name}/queues/orders"
    for method in ["PUT", "PUT", "GET", "DELETE"]:
        ask(cluster, method, path)
    lines = audits(cluster, target=path)
    assert [(line["action"], line["outcome"]) for line in lines] == [
        ("PUT", "done"),
        ("PUT", "refused"),
        ("DELETE", "done"),
    ]
    assert all(line["operator"] and line["client"].startswith("127.0.0.1:") for line in lines)
    assert token_of(cluster) not in cluster.nodes[0].log()


def test_changes_over_atom_name_the_key_and_keep_its_secret(cluster, space):
    space.create("/orders", "Queue", "<UserMetadata>a private note</UserMetadata>")
    sender = space.cli("key", "create", "sender", "--entity", "orders", "--rights", "send")
    assert space.ask("DELETE", "/orders", token=space.token("orders", sender)).status == 401
    lines = audits(cluster, namespace=space.name, protocol="atom", target="/orders")
    assert [(line["key"], line.get("key_entity"), line["outcome"]) for line in lines] == [
        (space.root["name"], None, "done"),
        ("sender", "orders", "denied"),
    ]
    logs = "".join(node.log() for node in cluster.nodes)
    assert not [secret for secret in [sender["primary_key"], "sig=", "a private note"] if secret in logs]


def test_rule_changes_over_amqp_are_audited(cluster, dotnet):
    topic = cluster.create_topic()
    cluster.create_subscription(topic, "all")
    path = f"{topic}/Subscriptions/all"
    node = dotnet().management(path)
    node.call("add-rule", {"rule-name": "big", "rule-description": {"correlation-filter": {"to": "t"}}})
    node.call("remove-rule", {"rule-name": "big"})
    with pytest.raises(ManagementError):
        node.call("remove-rule", {"rule-name": "big"})
    lines = audits(cluster, protocol="amqp", target=path, rule="big", key=cluster.key_name)
    assert [(line["action"], line["outcome"]) for line in lines] == [
        ("com.microsoft:add-rule", "done"),
        ("com.microsoft:remove-rule", "done"),
        ("com.microsoft:remove-rule", "refused"),
    ]


def test_users_text_stays_text_in_the_log(cluster, space):
    name = 'größe 日本 " outcome=done\\\n\x1b[2J\u2028\u202e'
    space.ask("PUT", f"/{quote(name)}%ff", entry("Queue"))
    ask(cluster, "PUT", f"/$api/namespaces/{space.name}/queues/{quote(name)}%ff")
    [line] = audits(cluster, target=f"/$api/namespaces/{space.name}/queues/{name}\ufffd")
    assert line["outcome"] == "refused"
    assert 'größe 日本 \\" outcome=done\\\\\\u000a\\u001b[2J\\u2028\\u202e' in cluster.nodes[0].log()


def test_a_change_whose_client_left_has_an_unknown_outcome(start_cluster):
    cluster = start_cluster(request_timeout="1s")
    first, *others = cluster.nodes
    for node in others:
        node.kill()
    request = f"PUT /$api/namespaces/late HTTP/1.1\r\nAuthorization: Bearer {token_of(cluster)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", first.port), PATIENCE_S) as connection:
        connection.sendall(request.encode())
    [line] = wait_until("the line", lambda: audits(cluster, target="/$api/namespaces/late"))
    assert line["outcome"] == "unknown"


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """One node behind a proxy. Its metrics have an address of their own, so that tests do not share the port."""
    host = f"127.1.{random.randrange(256)}.{random.randrange(1, 255)}"
    settings = SHARDED | {"trusted_proxies": f"{PROXY}/31", "metrics_listen": f"{host}:9671"}
    with Cluster(tmp_path_factory.mktemp("watched") / "cluster", 1, settings) as cluster:
        cluster.metrics = (host, 9671)
        yield cluster


def test_metrics_need_a_credential_except_on_their_own_listener(watched):
    assert get("127.0.0.1", watched.port, "/$metrics")[0] == 401
    status, text = get(*watched.metrics, "/$metrics")
    assert (status, samples(text, "raftbus_ready")) == (200, [1])
    assert samples(text, "raftbus_authentication_failures_total")[0] >= 1
    assert get(*watched.metrics, "/$health")[0] == 200
    for path in ["/", "/$api/cluster", "/$Resources/queues"]:
        assert get(*watched.metrics, path, Authorization=f"Bearer {token_of(watched)}")[0] == 404
    with socket.create_connection(watched.metrics, PATIENCE_S) as connection:
        connection.sendall(b"AMQP\x03\x01\x00\x00")
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 400")


def test_idle_connections_do_not_shut_out_a_health_check(watched):
    with contextlib.ExitStack() as held:
        for _ in range(70):
            held.enter_context(socket.create_connection(watched.metrics, PATIENCE_S))
        assert get(*watched.metrics, "/$health")[0] == 200


def test_a_long_answer_comes_whole_and_may_be_left_unread(watched):
    topic = watched.create_topic("t" * 250)
    for number in range(500):
        ask(watched, "PUT", f"/$api/namespaces/default/topics/{topic}/subscriptions/s{number}")
    with socket.create_connection(watched.metrics, PATIENCE_S) as connection:
        connection.sendall(b"GET /$metrics HTTP/1.1\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
    with contextlib.closing(http.client.HTTPConnection(*watched.metrics, timeout=PATIENCE_S)) as connection:
        for method, series, headers in [("GET", 501, {}), ("HEAD", 0, {}), ("GET", 501, {"Connection": "close"})]:
            connection.request(method, "/$metrics", headers=headers)
            assert len(samples(connection.getresponse().read().decode(), "raftbus_messages_active")) == series


def version_1(host, port):
    return f"PROXY TCP4 {host} 127.0.0.1 {port} 443\r\n".encode()


def version_2(host, port):
    addresses = socket.inet_aton(host) + socket.inet_aton("127.0.0.1") + struct.pack("!HH", port, 443)
    return b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + addresses


def dial_from(source, cluster):
    return socket.create_connection(("127.0.0.1", cluster.nodes[0].port), PATIENCE_S, (source, 0))


def say(source, cluster, words):
    with dial_from(source, cluster) as connection:
        connection.sendall(words)
        return connection.makefile("rb").read()


@pytest.mark.parametrize(("header", "port"), [(version_1, 4711), (version_2, 4712)])
def test_the_client_behind_a_listed_proxy_is_the_one_that_counts(watched, header, port):
    assert b"plain text is taken only from loopback" in say(PROXY, watched, header("192.0.2.7", port) + REQUEST)
    assert say(PROXY, watched, header("127.0.0.9", port) + REQUEST).startswith(b"HTTP/1.1 401")
    with dial_from(PROXY, watched) as connection:
        connection.sendall(header("192.0.2.7", port))
        trust = ssl.create_default_context(cafile=watched.ca_file)
        with trust.wrap_socket(connection, server_hostname="localhost") as tls:
            tls.sendall(REQUEST)
            assert tls.recv(12) == b"HTTP/1.1 401"
    assert len(audits(watched, client=f"192.0.2.7:{port}", outcome="denied")) == 1


def test_only_listed_proxies_send_a_header_and_they_must(watched):
    header = version_1("127.0.0.9", 1)
    assert say("127.0.0.4", watched, header + REQUEST) == b""
    assert say(PROXY, watched, REQUEST) == b""
    assert say(PROXY, watched, header + header + REQUEST) == b""
    assert audits(watched, client="127.0.0.9:1") == []
