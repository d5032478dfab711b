"""The HTTP side of a node, as any HTTP client sees it."""

import http.client
import json
import socket
import ssl
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cluster import PATIENCE_S

QUEUES = "/$api/namespaces/default/queues"


def token_of(cluster):
    return json.loads(Path(cluster.context).read_text())["token"]


def ask(cluster, method, path, body=None, authorization=None, port=None):
    """Returns the status and the parsed answer. The default credential is the operator's."""
    connection = http.client.HTTPConnection("127.0.0.1", port or cluster.nodes[0].port, timeout=PATIENCE_S)
    headers = {"Authorization": f"Bearer {token_of(cluster)}" if authorization is None else authorization}
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
    response = connection.getresponse()
    assert response.headers["Content-Type"] == "application/json"
    answer = json.loads(response.read().decode())
    connection.close()
    return response.status, answer


def converse(port, request):
    """Sends raw bytes, and returns all that comes back until the node closes."""
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as connection:
        connection.sendall(request)
        return connection.makefile("rb").read()


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_one_port_speaks_http_and_amqp_inside_tls(cluster, host, version):
    trust = ssl.create_default_context(cafile=cluster.ca_file)
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    trust.maximum_version = version
    sasl = b"AMQP\x03\x01\x00\x00"
    for request, answer in [(b"GET /$health HTTP/1.1\r\n\r\n", b"HTTP/1.1 200"), (sasl, sasl)]:
        with trust.wrap_socket(socket.create_connection((host, cluster.port), PATIENCE_S), server_hostname=host) as tls:
            for byte in request:
                tls.sendall(bytes([byte]))
            assert tls.makefile("rb").read(len(answer)) == answer


def test_health_needs_no_credential(cluster):
    for node in cluster.nodes:
        assert ask(cluster, "GET", "/$health", authorization="", port=node.port) == (200, {"ready": True})


@pytest.mark.parametrize("prefix", ["/$api", "/%24api"])
def test_the_api_takes_only_an_operators_token(cluster, queue, prefix):
    token = token_of(cluster)
    requests = [
        ("GET", "/cluster"),
        ("POST", "/cluster/found"),
        ("GET", "/namespaces/default"),
        ("PUT", "/namespaces/intruder"),
        ("DELETE", f"/namespaces/default/queues/{queue}"),
        ("GET", "/no-such-path"),
    ]
    for wrong in ["", "Bearer ", token, f"Bearer {token[:-1]}", f"Bearer {token}0", f"Bearer {cluster.key}"]:
        for method, path in requests:
            status, answer = ask(cluster, method, prefix + path, authorization=wrong)
            assert (status, answer["error"]) == (401, "unauthorized")
    assert ask(cluster, "GET", f"{prefix}/namespaces/default/queues/{queue}")[0] == 200
    assert ask(cluster, "GET", f"{prefix}/namespaces/intruder")[0] == 404


def test_secrets_stay_out_of_the_logs(cluster):
    assert ask(cluster, "GET", "/$api/namespaces/default")[1]["keys"][0]["primary_key"] == cluster.key
    for node in cluster.nodes:
        assert token_of(cluster) not in node.log()
        assert cluster.key not in node.log()


def test_a_queue_made_through_one_node_is_there_on_the_others(cluster):
    name = f"shop/orders-{uuid.uuid4().hex}"
    first, second, third = (node.port for node in cluster.nodes)
    status, made = ask(cluster, "PUT", f"{QUEUES}/{name}", {"settings": {"max_delivery_count": 3}}, port=first)
    assert (status, made["name"]) == (201, name)
    assert (made["settings"]["max_delivery_count"], made["settings"]["lock_duration_ms"]) == (3, 60000)

    status, shown = ask(cluster, "GET", f"{QUEUES}/{name.upper().replace('/', '%2F')}", port=second)
    assert (status, shown["settings"]) == (200, made["settings"])
    assert made in ask(cluster, "GET", QUEUES, port=third)[1]["queues"]
    assert ask(cluster, "PUT", f"{QUEUES}/{name}", port=third)[0] == 409

    assert ask(cluster, "DELETE", f"{QUEUES}/{name}", port=second) == (200, {"deleted": True})
    assert ask(cluster, "GET", f"{QUEUES}/{name}", port=third)[0] == 404


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"setings": {}}, "unknown key 'setings'"),
        ({"settings": {"lock_duration": 5000}}, "unknown setting 'lock_duration'"),
        ({"settings": []}, "must be an object"),
        ({"settings": {"max_delivery_count": "3"}}, "whole number"),
        ({"settings": {"max_delivery_count": 1.5}}, "whole number"),
        ({"settings": {"max_delivery_count": -1}}, "not negative"),
        ({"settings": {"max_delivery_count": 2**64 + 3}}, "must be from 1 to"),
        ({"settings": {"lock_duration_ms": 1}}, "must be from 5000 to 300000"),
        ({"settings": {"max_delivery_count": None}}, "whole number"),
        ({"settings": {"lock_duration_ms": None}}, "must be from 5000 to 300000"),
        ({"settings": {"requires_session": 1}}, "true or false"),
        ({"settings": {"status": "on"}}, "a status is active, "),
        ({"settings": {"user_metadata": 5}}, "must be a string"),
        ({"settings": {"dead_letter_filter_errors": True}}, "has no setting"),
        ("[]", "expected a JSON object"),
        ('{"settings": {}', "ends too soon"),
        ("{} {}", "expected a JSON object"),
        ('{"settings":' * 100, "nesting too deep"),
        (b'{"\xff": 1}', "utf-8"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(cluster, body, cause):
    status, answer = ask(cluster, "PUT", f"{QUEUES}/never-made", body)
    assert (status, answer["error"]) == (400, "invalid")
    assert cause in answer["message"]
    assert ask(cluster, "GET", f"{QUEUES}/never-made")[0] == 404


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "/$api/nothing", (404, "not-found")),
        ("PUT", "/$api/namespaces/default/topics/t/subscriptions", (405, "not-allowed")),
        ("GET", "/$api/namespaces/default/keys/%ff", (404, "not-found")),
        ("POST", "/$health", (405, "not-allowed")),
        ("POST", "/$api/cluster/found", (409, "exists")),
        ("GET", "/$api/namespaces/missing/queues", (404, "not-found")),
        ("PUT", "/$api/namespaces/1st", (400, "invalid")),
        ("PUT", f"{QUEUES}/a%00b", (400, "invalid")),
        ("GET", f"{QUEUES}/%ff", (400, "invalid")),
        ("GET", f"{QUEUES}/a%2", (400, "invalid")),
        ("DELETE", f"{QUEUES}/", (400, "invalid")),
    ],
)
def test_a_bad_request_gets_a_json_error(cluster, method, path, expected):
    status, answer = ask(cluster, method, path)
    assert (status, answer["error"]) == expected


def test_a_rules_values_may_be_plain_json(cluster, space):
    space.cli("topic", "create", "t")
    space.cli("subscription", "create", "t/s")
    rule = f"/$api/namespaces/{space.name}/topics/t/subscriptions/s/rules/r"
    for given, cause in [
        ({"type": "regex"}, "a filter's 'type'"),
        ({"type": "true", "expression": "a = 1"}, "unknown key 'expression'"),
        ({"type": "correlation", "label": "x"}, "unknown key 'label'"),
        ({"type": "correlation", "subject": 5}, "'subject' must be a string"),
        ({"type": "correlation", "properties": {"a": [1]}}, "'a': a value is"),
        ({"type": "correlation", "properties": {"a": {"type": "int"}}}, "'a': a value is"),
    ]:
        status, answer = ask(cluster, "PUT", rule, {"filter": given})
        assert (status, cause in answer["message"]) == (400, True), answer
    properties = {"text": "5", "yes": True, "whole": 5, "real": 0.5, "small": {"type": "int", "value": 5}}
    status, made = ask(cluster, "PUT", rule, {"filter": {"type": "correlation", "properties": properties}})
    assert status == 201
    assert made["filter"]["properties"] == properties | {
        "whole": {"type": "long", "value": "5"},
        "real": {"type": "double", "value": "0.5"},
        "small": {"type": "int", "value": "5"},
    }


def test_a_list_is_ranked_by_what_its_members_hold(cluster, space):
    def call(method, path, body=None):
        status, answer = ask(cluster, method, f"/$api/namespaces/{space.name}/{path}", body)
        assert status < 300, answer
        return answer

    def ranked(path, query):
        answer = call("GET", f"{path}?{query}")
        assert not answer["partial"]
        return [(each["name"], each["backlog"]) for each in answer[path.rpartition("/")[2]]]

    def fill(path, count):
        for _ in range(count):
            call("POST", f"{path}/messages", {"messages": [{"body": "x"}]})

    def dead_letter(path, count):
        taken = call("POST", f"{path}/messages/receive", {"count": count, "wait_ms": 60_000})["messages"]
        tokens = [message["lock_token"] for message in taken]
        call("POST", f"{path}/messages/settle", {"lock_tokens": tokens, "outcome": "dead-letter"})

    for name, partitions, count in [("a", 1, 1), ("b", 1, 0), ("c", 4, 5), ("d", 1, 3)]:
        call("PUT", f"queues/{name}", {"settings": {"partitions": partitions}})
        fill(f"queues/{name}", count)
    dead_letter("queues/d", 2)
    assert ranked("queues", "most=active") == [("c", 5), ("a", 1), ("d", 1)]
    assert ranked("queues", "most=active&skip=1&top=1&counts=true") == [("a", 1)]
    assert ranked("queues", "most=dead_lettered") == [("d", 2)]

    for path in ("topics/quiet", "topics/t", "topics/t/subscriptions/r", "topics/t/subscriptions/s"):
        call("PUT", path)
    fill("topics/t", 3)
    dead_letter("topics/t/subscriptions/r", 1)
    assert ranked("topics", "most=active") == [("t", 5)]
    assert ranked("topics/t/subscriptions", "most=active") == [("s", 3), ("r", 2)]
    assert ranked("topics/t/subscriptions", "most=dead_lettered") == [("r", 1)]
    assert ask(cluster, "GET", f"{QUEUES}?most=size")[0] == 400


def test_changes_that_race_through_several_nodes_all_hold(cluster, space):
    def create_key(number):
        path = f"/$api/namespaces/{space.name}/keys/k{number}"
        return ask(cluster, "PUT", path, {"rights": ["send"]}, port=cluster.nodes[number % 3].port)

    with ThreadPoolExecutor(11) as threads:
        answers = list(threads.map(create_key, range(11)))
    assert [status for status, _ in answers] == [201] * 11
    keys = space.cli("key", "list")["keys"]
    assert all(key in keys for key in [space.root, *(made for _, made in answers)])


def test_pipelined_requests_are_answered_in_order(cluster):
    slow = f"GET /$api/cluster HTTP/1.1\r\nAuthorization: Bearer {token_of(cluster)}\r\n\r\n"
    requests = (slow + "HEAD /$health HTTP/1.1\r\n\r\n") * 3 + "GET /queue HTTP/1.1\r\nConnection: close\r\n\r\n"
    answers = converse(cluster.nodes[0].port, requests.encode()).split(b"HTTP/1.1 ")[1:]
    assert [(answer[:3], b"healthy" in answer) for answer in answers] == [
        *[(b"200", True), (b"200", False)] * 3,
        (b"401", False),
    ]
    assert answers[1].endswith(b"\r\n\r\n")


def test_a_client_that_expects_continue_gets_it(cluster):
    head = f"PUT {QUEUES}/continued HTTP/1.1\r\nAuthorization: Bearer {token_of(cluster)}\r\n"
    with socket.create_connection(("127.0.0.1", cluster.port), PATIENCE_S) as connection:
        reader = connection.makefile("rb")
        connection.sendall(f"{head}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
        assert reader.readline() + reader.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(b"{}")
        assert reader.readline() == b"HTTP/1.1 201 Created\r\n"


def test_an_oversized_request_is_answered_although_the_client_still_sends(cluster):
    port = cluster.nodes[0].port
    assert converse(port, b"GET / HTTP/1.1\r\nX: " + b"x" * 2**20).startswith(b"HTTP/1.1 431")
    assert converse(port, b"PUT / HTTP/1.1\r\nContent-Length: 1048576\r\n\r\n" + b"x" * 2**20).startswith(
        b"HTTP/1.1 413"
    )
    assert converse(port, b"\x00\x01 no protocol").startswith(b"HTTP/1.1 400")


def test_a_client_may_leave_before_its_answer(cluster, queue):
    for path in ["/$api/cluster", f"{QUEUES}/{queue}"] * 5:
        with socket.create_connection(("127.0.0.1", cluster.nodes[0].port)) as connection:
            connection.sendall(f"GET {path} HTTP/1.1\r\nAuthorization: Bearer {token_of(cluster)}\r\n\r\n".encode())
    assert ask(cluster, "GET", f"{QUEUES}/{queue}")[0] == 200


def test_stalled_handshakes_are_ended(start_cluster):
    port = start_cluster(nodes=1, handshake_timeout="1s").nodes[0].port
    starts = [b"", b"AM", b"\x16\x03\x01\x02\x00", b"GET / HTTP/1.1\r\nX"]
    connections = [socket.create_connection(("127.0.0.1", port), PATIENCE_S) for _ in starts]
    for connection, start in zip(connections, starts, strict=True):
        connection.sendall(start)
    answers = [connection.makefile("rb").read()[:12] for connection in connections]
    assert answers == [b"", b"", b"", b"HTTP/1.1 408"]
