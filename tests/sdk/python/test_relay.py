"""Relays: their commands, and what Microsoft's Node packages cannot show of the protocol."""

import contextlib
import json
import random
import re
import signal
import socket
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus

import pytest

from administration import Space
from cluster import PATIENCE_S, wait_until
from provider import Provider
from raw_amqp import RefusedError, sas_token
from raw_websocket import BINARY, CLOSE, LAST, TEXT, RawWebSocket, frame
from relaying import claim, free_port, next_notice, running, upgrade
from rest import Rest, read_reply


@pytest.fixture
def relay(cluster):
    name = f"relay-{uuid.uuid4().hex[:12]}"
    cluster.cli("relay", "create", name)
    return name


@pytest.fixture
def root(cluster):
    return sas_token(cluster.key_name, cluster.key)


@pytest.fixture
def keep():
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def later():
    """Runs what blocks until the test has done its part."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def listener(cluster, relay, root, keep):
    return keep(upgrade(cluster.nodes[0], relay, "listen", root))


@pytest.fixture
def join(cluster, relay, root, listener, keep, later):
    """Makes a sender and the listener's socket for it, each on a node of its own."""

    def make(token=root):
        sender = later(upgrade, cluster.nodes[1], relay, "connect", token)
        accepted = keep(claim(cluster.nodes[2], next_notice(listener)["address"]))
        return keep(sender.result()), accepted

    return make


def status_of(websocket):
    with websocket:
        return websocket.reply.status


def close_code(websocket):
    first_byte, payload = websocket.read()
    assert first_byte == LAST | CLOSE
    return int.from_bytes(payload[:2])


def token_of(key, path=""):
    return sas_token(key["name"], key["primary_key"], path)


def test_relays_are_created_shown_and_deleted(cluster, space, keep):
    space.cli("relay", "create", "office/printer", "--user-metadata=second floor")
    keep(upgrade(cluster.nodes[1], "Office/Printer", "listen", token_of(space.root)))
    wait_until("the listener", lambda: space.cli("relay", "show", "office/printer")["listeners"] == 1)
    assert space.cli("relay", "show", "office/printer")["settings"] == {
        "status": "active",
        "user_metadata": "second floor",
        "requires_client_authorization": True,
    }
    assert re.search(r"office/printer +1 +--user-metadata=second floor", space.run("relay", "list").stdout)
    assert re.search(r"listeners +1\n", space.run("relay", "show", "office/printer").stdout)
    assert space.cli("queue", "list")["queues"] == []
    space.cli("relay", "delete", "office/printer", "--yes")
    assert "there is no relay 'office/printer'" in space.refusal("relay", "show", "office/printer")


def test_a_relay_is_no_place_for_messages(cluster, relay, root, log_in):
    assert "already exists" in cluster.run("queue", "create", relay).stderr
    assert "no such queue or topic" in cluster.run("queue", "create", "q", f"--forward-to={relay}").stderr
    with pytest.raises(RefusedError, match="amqp:not-found"):
        log_in(cluster).sender(relay)
    for method in ("GET", "DELETE"):
        Rest(cluster).ask(method, f"{relay}?api-version=2021-05").assert_refused(400, "this is a relay")
    inner = cluster.create_queue(f"{relay}/inner")
    Rest(cluster).send(inner, b"for the queue")
    assert "is a relay" in cluster.run("queue", "redrive", inner, f"--to={relay}", "--yes").stderr
    assert status_of(upgrade(cluster, inner, "listen", root)) == 404


def test_a_dynamic_relay_lasts_while_a_manager_listens(cluster, space):
    one, two, _ = cluster.nodes
    lesser = token_of(space.cli("key", "create", "lesser", "--rights=listen,send"))
    assert status_of(upgrade(one, "pop-up", "listen", lesser)) == 404
    with upgrade(one, "pop-up", "listen", token_of(space.root)) as listener:
        expected = [{"name": "pop-up", "dynamic": True, "listeners": 1}]
        wait_until("the relay", lambda: space.cli("relay", "list")["relays"] == expected)
        connection, stream = Rest(cluster, two).dial()
        with connection, stream:
            connection.sendall(Rest(cluster, token=lesser).request("GET", "pop-up/page"))
            assert next_notice(listener)["requestTarget"] == "/pop-up/page"
    wait_until("its end", lambda: space.cli("relay", "list")["relays"] == [])
    assert status_of(upgrade(two, "pop-up", "connect", lesser)) == 404
    reply = Rest(cluster, one, token="").ask("GET", "pop-up/page", f"ServiceBusAuthorization: {lesser}")
    reply.assert_refused(404, "there is no relay")


def test_a_namespace_cannot_draw_anothers_requests_to_its_relay(cluster, space, keep, later):
    victim = Space(cluster)
    victim.cli("queue", "create", "orders")
    space.cli("relay", "create", "orders", "--requires-client-authorization=false")
    listener = keep(upgrade(cluster, "orders", "listen", token_of(space.root)))
    Rest(cluster, token=token_of(victim.root)).send("orders", b"private")
    assert Rest(cluster, token="").ask("GET", "orders").status == 401
    assert status_of(upgrade(cluster, "orders", "connect", token_of(victim.root))) == 404

    asked = later(Rest(cluster, token="").ask, "GET", "orders/public", f"Host: {space.name}.bus.test")
    assert next_notice(listener)["requestTarget"] == "/orders/public"
    listener.__exit__()
    asked.result().assert_refused(502, "went away")
    victim.clear()


def test_a_handshake_fails_with_the_protocols_status(cluster, relay, root):
    own = token_of(cluster.cli("key", "create", "own", "--rights=send", f"--entity={relay}"))
    cases = [
        (relay, "listen", "", 401),
        (relay, "listen", sas_token(cluster.key_name, "wrong"), 401),
        (relay, "listen", sas_token(cluster.key_name, cluster.key, lifetime_s=-5), 401),
        (relay, "listen", own, 403),
        (relay, "connect", sas_token(cluster.key_name, cluster.key, "elsewhere"), 403),
        (f"{relay}/a/../b", "connect", sas_token(cluster.key_name, cluster.key, f"{relay}/a"), 403),
        ("no%20such", "listen", root, 404),
        (relay, "dance", root, 400),
        (relay, "accept", root, 403),
    ]
    assert [(*case[:3], status_of(upgrade(cluster, *case[:3]))) for case in cases] == cases


@pytest.mark.parametrize("start", ["http://localhost", "*@other://localhost"])
def test_a_target_must_be_a_path(cluster, relay, root, start):
    target = f"{start}/$hc/{relay}?sb-hc-action=connect"
    with RawWebSocket(cluster.port, path=target, ServiceBusAuthorization=root) as sender:
        sender.reply.assert_refused(400, "must start with")


def test_a_listener_sees_no_token_of_the_clusters_issuers(cluster, relay, root, listener):
    def as_heard(authorization):
        rest = Rest(cluster, token=authorization)
        connection, stream = rest.dial()
        with connection, stream:
            connection.sendall(rest.request("GET", relay, f"ServiceBusAuthorization: {root}"))
            return next_notice(listener)["requestHeaders"].get("Authorization")

    with Provider() as provider:
        without_role = f"Bearer {provider.access_token('stranger')}"
        assert as_heard(without_role) == without_role
        cluster.cli("issuer", "add", relay, "--url", provider.url)
        try:
            wait_until("the issuer", lambda: as_heard(without_role) is None)
        finally:
            cluster.cli("issuer", "remove", relay, "--yes")
    assert as_heard(sas_token("unknown", "key")) is None


def test_a_listener_sees_no_token_in_a_proxys_copy_of_the_url(cluster, relay, root, listener, keep):
    target, rest = f"{relay}?sb-hc-token={quote_plus(root)}", Rest(cluster, token="")
    connection, _ = map(keep, rest.dial())
    connection.sendall(rest.request("GET", target, f"X-Original-URL: /{target}", "X-Other: kept"))
    notice = next_notice(listener)
    assert (notice["requestHeaders"]["X-Other"], "SharedAccessSignature" in json.dumps(notice)) == ("kept", False)


def test_a_relay_takes_25_listeners(cluster, relay, root, keep):
    for number in range(25):
        assert keep(upgrade(cluster.nodes[number % 3], relay, "listen", root)).reply.status == 101
    wait_until("the news", lambda: cluster.cli("relay", "show", relay)["listeners"] == 25)
    keep(upgrade(cluster.nodes[0], relay, "listen", root)).reply.assert_refused(403, "25 listeners")


def test_an_address_works_once_at_any_node_and_for_its_own_purpose(cluster, relay, root, listener, keep, later):
    own = token_of(cluster.cli("key", "create", "own", "--rights=send", f"--entity={relay}"))
    sender = later(upgrade, cluster.nodes[1], f"{relay}/suffix", "connect", own, early=frame(LAST | TEXT, b"early"))
    address = next_notice(listener)["address"]
    assert status_of(claim(cluster, address[:-1] + ("0" if address[-1] != "0" else "1"))) == 403
    assert status_of(claim(cluster, address.replace("action=accept", "action=request"))) == 403
    accepted = keep(claim(cluster.nodes[2], address))
    assert keep(sender.result()).reply.status == 101
    assert accepted.read() == (LAST | TEXT, b"early")
    assert status_of(claim(cluster.nodes[2], address)) == 403


def test_a_listener_refuses_with_a_status_of_its_choice(cluster, relay, root, listener, later):
    sender = later(upgrade, cluster.nodes[1], relay, "connect", root)
    address = next_notice(listener)["address"]
    assert status_of(claim(cluster, address, "&sb-hc-statusCode=101")) == 400
    assert status_of(claim(cluster, address, "&sb-hc-statusCode=429&sb-hc-statusDescription=No%0D%0AX-Bad:+1")) == 410
    with sender.result() as refused:
        assert (refused.reply.status, refused.reply.headers["X-Bad"]) == (429, None)


def test_one_direction_outlasts_the_other(join):
    sender, accepted = join()
    sender.socket.sendall(frame(LAST | CLOSE, struct.pack(">H", 1000)))
    assert close_code(accepted) == 1000
    accepted.socket.sendall(frame(LAST | BINARY, b"last words") + frame(LAST | CLOSE, struct.pack(">H", 1000)))
    assert sender.read() == (LAST | BINARY, b"last words")
    assert sender.await_close() == 1000
    assert accepted.stream.read() == b""


def test_a_bad_frame_closes_both_sockets(join):
    sender, accepted = join()
    sender.socket.sendall(frame(LAST | 0x40 | TEXT, b"compressed"))
    assert (sender.await_close(), close_code(accepted)) == (1002, 1001)


@pytest.mark.parametrize("change", [("delete", "--yes"), ("update", "--status=disabled")])
def test_deleting_or_disabling_a_relay_closes_its_sockets(cluster, relay, listener, join, change):
    sockets = [listener, *join()]
    cluster.cli("relay", change[0], relay, change[1])
    assert [close_code(each) for each in sockets] == [1001] * 3


def test_revoking_a_key_closes_the_sockets_that_rest_on_it(cluster, relay, listener, join):
    sender, accepted = join(token_of(cluster.cli("key", "create", "own", "--rights=send", f"--entity={relay}")))
    cluster.cli("key", "delete", "own", f"--entity={relay}", "--yes")
    assert (close_code(sender), close_code(accepted)) == (1008, 1008)
    listener.socket.sendall(frame(LAST | TEXT, b'{"renewToken": {"token": "stale"}}'))
    assert close_code(listener) == 1008


def test_a_renewal_without_the_right_spares_the_joined_sockets(cluster, relay, listener, join):
    sender, accepted = join()
    token = sas_token(cluster.key_name, cluster.key, "elsewhere")
    listener.socket.sendall(frame(LAST | TEXT, json.dumps({"renewToken": {"token": token}}).encode()))
    assert close_code(listener) == 1008
    wait_until("the news", lambda: cluster.cli("relay", "show", relay)["listeners"] == 0)
    sender.socket.sendall(frame(LAST | TEXT, b"still there"))
    assert accepted.read() == (LAST | TEXT, b"still there")


def test_revoking_a_listeners_key_dismisses_its_senders(cluster, relay, root, keep, later):
    own = token_of(cluster.cli("key", "create", "own", "--rights=listen", f"--entity={relay}"))
    listener = keep(upgrade(cluster.nodes[0], relay, "listen", own))
    joined = later(upgrade, cluster.nodes[1], relay, "connect", root)
    sockets = [listener, keep(claim(cluster.nodes[2], next_notice(listener)["address"])), keep(joined.result())]
    waiting = later(upgrade, cluster.nodes[1], relay, "connect", root)
    address = next_notice(listener)["address"]
    cluster.cli("key", "delete", "own", f"--entity={relay}", "--yes")
    assert [close_code(each) for each in sockets] == [1008] * 3
    keep(waiting.result()).reply.assert_refused(404, "taken away")
    assert status_of(claim(cluster, address)) == 403


def test_a_sender_is_held_back_while_the_listener_does_not_read(join):
    sender, accepted = join()
    block = frame(LAST | BINARY, bytes(60_000))
    sender.socket.settimeout(1)
    sent = 0
    with contextlib.suppress(TimeoutError):
        while sent < 100e6:
            sent += sender.socket.send(block[sent % len(block) :])
    assert sent < 100e6
    sender.__exit__()
    received = 0
    while (found := accepted.read())[0] != LAST | CLOSE:
        received += len(found[1])
    assert received == sent // len(block) * 60_000 + max(0, sent % len(block) - 8)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        ({"statusCode": "201", "responseHeaders": {"Content-Length": "9"}}, 201),
        ({"statusCode": 504}, 500),
        ({"statusCode": 101}, 502),
        ({"statusCode": 200, "responseHeaders": {"X-Good": "1\r\nX-Bad: 1"}}, 502),
        ({"statusCode": 200, "responseHeaders": {"X-Bad: 1\r\nX-Good": "1"}}, 502),
    ],
)
def test_a_listeners_response_is_checked(cluster, relay, listener, later, response, status):
    asked = later(Rest(cluster).ask, "GET", relay)
    answer = {"response": {"requestId": next_notice(listener)["id"]} | response}
    listener.socket.sendall(frame(LAST | TEXT, json.dumps(answer).encode()))
    reply = asked.result()
    assert (reply.status, reply.headers["X-Bad"], "Via" in reply.headers) == (status, None, status != 502)


def test_a_large_request_can_be_refused_on_the_control_channel(cluster, relay, listener, keep):
    connection, stream = map(keep, Rest(cluster).dial())
    connection.sendall(Rest(cluster).request("POST", relay, "Content-Length: 9999999") + bytes(70_000))
    answer = {"response": {"requestId": next_notice(listener)["id"], "statusCode": 413}}
    listener.socket.sendall(frame(LAST | TEXT, json.dumps(answer).encode()))
    reply = read_reply(stream)
    assert (reply.status, reply.headers["Connection"]) == (413, "close")


def test_a_response_that_breaks_off_has_no_last_chunk(cluster, relay, listener, keep):
    connection, stream = map(keep, Rest(cluster).dial())
    connection.sendall(Rest(cluster).request("POST", relay, "Content-Length: 9999999") + bytes(70_000))
    with claim(cluster, next_notice(listener)["address"]) as accepted:
        answer = {"response": {"requestId": next_notice(accepted)["id"], "statusCode": 200, "body": True}}
        accepted.socket.sendall(frame(LAST | TEXT, json.dumps(answer).encode()) + frame(BINARY, b"part"))
        assert read_reply(stream).headers["Connection"] == "close"
    assert stream.read() == b"4\r\npart\r\n"


def test_a_body_is_not_awaited_from_a_sender_without_a_token(cluster, relay, keep):
    rest = Rest(cluster, token="")
    connection, stream = map(keep, rest.dial())
    connection.sendall(
        rest.request("POST", relay, "Host: default.bus.test", "Content-Length: 9999999").replace(
            b"Host: localhost\r\n", b""
        )
    )
    read_reply(stream).assert_refused(401, "MissingToken")
    assert stream.read() == b""


def test_expose_and_forward_carry_a_tcp_service(cluster, relay, keep, later):
    service, port = keep(socket.create_server(("127.0.0.1", 0))), free_port()
    service.settimeout(PATIENCE_S)
    key = cluster.cli("key", "create", "own", "--rights=send", f"--entity={relay}")
    keep(running("expose", relay, f"localhost:{service.getsockname()[1]}", RAFTBUS_CONTEXT=cluster.context))
    keep(running("forward", relay, port, RAFTBUS_CONNECTION_STRING=key["connection_string"]))
    data = random.Random(1).randbytes(5_000_000)

    def greet_and_reverse():
        with service.accept()[0] as connection, connection.makefile("rb") as stream:
            connection.sendall(b"ready\n")
            connection.sendall(stream.read()[::-1])

    served = later(greet_and_reverse)
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as client, client.makefile("rb") as stream:
        assert stream.readline() == b"ready\n"
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert stream.read() == data[::-1]
    served.result()

    assert Rest(cluster).ask("GET", relay).status == 501
    service.close()
    assert status_of(upgrade(cluster, relay, "connect", token_of(key))) == 503
    with pytest.raises(ConnectionResetError), socket.create_connection(("127.0.0.1", port), PATIENCE_S) as client:
        client.recv(1)


@pytest.mark.parametrize(("command", "ending"), [("expose", signal.SIGTERM), ("forward", signal.SIGKILL)])
def test_a_stream_is_reset_at_both_ends_when_a_command_ends(cluster, relay, keep, command, ending):
    service, port = keep(socket.create_server(("127.0.0.1", 0))), free_port()
    service.settimeout(PATIENCE_S)
    processes = {
        name: keep(running(name, relay, place, RAFTBUS_CONTEXT=cluster.context))
        for name, place in (("expose", f"127.0.0.1:{service.getsockname()[1]}"), ("forward", port))
    }
    client = keep(socket.create_connection(("127.0.0.1", port), PATIENCE_S))
    served = keep(service.accept()[0])
    served.settimeout(PATIENCE_S)
    client.sendall(b"a")
    assert served.recv(1) == b"a"
    processes[command].send_signal(ending)
    processes[command].wait(PATIENCE_S)
    for end in client, served:
        with pytest.raises(ConnectionResetError):
            end.recv(1)


def test_forward_resets_a_stream_that_breaks_off(cluster, relay, listener, keep):
    port = free_port()
    keep(running("forward", relay, port, RAFTBUS_CONTEXT=cluster.context))
    client = keep(socket.create_connection(("127.0.0.1", port), PATIENCE_S))
    with claim(cluster, next_notice(listener)["address"]) as accepted:
        accepted.socket.sendall(frame(LAST | BINARY, b"a"))
        assert client.recv(1) == b"a"
    with pytest.raises(ConnectionResetError):
        client.recv(1)


def test_expose_says_why_it_cannot_start(cluster, relay, monkeypatch):
    assert "an argument is missing" in cluster.run("relay", "expose", relay).stderr
    assert "the local port" in cluster.run("relay", "forward", relay, "http").stderr
    monkeypatch.setenv("RAFTBUS_CONNECTION_STRING", cluster.connection_string.replace(cluster.key, "wrong"))
    result = cluster.run("relay", "expose", relay, "127.0.0.1:1")
    assert (result.returncode, "401 Unauthorized" in result.stderr, "InvalidSignature" in result.stderr) == (
        1,
        True,
        True,
    )


def test_expose_moves_on_from_a_node_that_stops_and_a_backup_keeps_the_relay(fresh_cluster, keep, tmp_path):
    cluster = fresh_cluster
    cluster.cli("relay", "create", "door", "--user-metadata=kept")
    cluster.create_queue("after")
    key = cluster.cli("key", "create", "own", "--rights=listen", "--entity=door")
    cluster.cli("backup", "create", tmp_path / "backup")
    cluster.cli("relay", "delete", "door", "--yes")
    cluster.cli("backup", "restore", tmp_path / "backup", "--namespace=default", "--entity=door", "--yes")
    assert cluster.cli("relay", "show", "door")["settings"]["user_metadata"] == "kept"
    assert status_of(upgrade(cluster, "door", "listen", token_of(key))) == 101

    with running("expose", "door", "127.0.0.1:1", RAFTBUS_CONTEXT=cluster.context) as expose:
        [node] = [node for node in cluster.nodes if f":{node.port}." in expose.greeting]
        node.stop()
        assert expose.stdout.readline() not in ("", expose.greeting)
