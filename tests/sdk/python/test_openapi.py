"""docs/openapi.yaml against the server. A new route needs a path there, and a call in the tour below."""

import http.client
import json
import re
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastjsonschema
import pytest
import yaml

from cluster import PATIENCE_S, wait_until
from messaging import receive_one
from raw_amqp import data_message
from route_table import SOURCES, route_patterns
from test_api import token_of

METHODS = ("get", "put", "patch", "post", "delete")
EMPTY_HEADER = b"\x00\x53\x70\x45"


def resolved(node, root):
    """Without references, and with every object closed, so that a member which is not described fails."""
    if isinstance(node, list):
        return [resolved(each, root) for each in node]
    if not isinstance(node, dict):
        return node
    rest = {key: resolved(value, root) for key, value in node.items() if key != "$ref"}
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return resolved(root["components"][section][name], root) | rest
    return rest | {"additionalProperties": False} if node.get("type") == "object" and "properties" in node else rest


@pytest.fixture(scope="module")
def paths():
    description = yaml.safe_load((SOURCES.parent / "docs" / "openapi.yaml").read_text())
    return resolved(description["paths"], description)


def exchange(cluster, method, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", cluster.nodes[0].port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path, body, {"Authorization": f"Bearer {token_of(cluster)}"})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def test_the_routes_and_their_methods_are_those_described(cluster, paths):
    patterns, reached = route_patterns(), []
    for template, item in paths.items():
        path = re.sub(r"{\w+}", "1", template)
        reached.append(next(pattern for pattern in patterns if re.fullmatch(pattern, path)))
        allowed = exchange(cluster, "OPTIONS", path)[1]["Allow"].lower().split(", ")
        assert allowed == [method for method in METHODS if method in item], template
        assert [each["name"] for each in item.get("parameters", [])] == re.findall(r"{(\w+)}", template)
    assert sorted(reached) == sorted(patterns)


class Tour:
    """Makes requests, holds both directions to the description, and notes which operations have succeeded."""

    def __init__(self, paths):
        self.paths, self.validators = paths, {}
        self.unproven = {(method, key) for key, item in paths.items() for method in METHODS if method in item}

    def check(self, content, value):
        key = json.dumps(content["schema"])
        if key not in self.validators:
            self.validators[key] = fastjsonschema.compile(content["schema"])
        self.validators[key](value)

    def __call__(self, cluster, line, body=None, fails=False):
        method, path = line.split()
        fitting = [key for key in self.paths if re.fullmatch(re.sub(r"\\{\w+\\}", "[^/]+", re.escape(key)), path)]
        template = min(fitting, key=lambda key: key.count("{"))
        operation = self.paths[template][method.lower()]
        if isinstance(body, dict):
            self.check(operation["requestBody"]["content"]["application/json"], body)
        status, headers, answer = exchange(cluster, method, path, json.dumps(body) if isinstance(body, dict) else body)
        assert (status >= 400) == fails, (line, answer)
        media_type = headers["Content-Type"].partition(";")[0]
        content = operation["responses"]["default" if fails else str(status)]["content"][media_type]
        if not fails:
            self.unproven.discard((method.lower(), template))
        if media_type == "application/json":
            self.check(content, answer := json.loads(answer))
        return answer


def tour_cluster(ask):
    for path in ("health", "health/live", "metrics"):
        ask(f"GET /${path}")
    for path in ("me", "settings", "activity", "cluster", "cluster/certificates", "nodes", "nodes/1", "nodes/1/drain"):
        ask(f"GET /$api/{path}")
    for line in ("POST cluster/verify", "GET cluster/verify", "POST cluster/recover", "GET cluster/recover"):
        ask(line.replace(" ", " /$api/"))
    ask("POST /$api/cluster/upgrade/finalize")
    ask("PATCH /$api/nodes/1", {"zone": "z"})
    ask("PUT /$api/operators/o")
    ask("GET /$api/operators")
    ask("DELETE /$api/operators/o")
    ask("POST /$api/rules/try", {"filter": {"type": "true"}, "action": {"expression": "SET a = 1"}, "message": {}})


class Outsider(BaseHTTPRequestHandler):
    """A webhook that takes events from anyone, and an issuer that has no keys."""

    def do_OPTIONS(self):
        self.send_response(200)
        self.send_header("WebHook-Allowed-Origin", "*")
        self.end_headers()


def tour_access(ask, space):
    with ThreadingHTTPServer(("127.0.0.1", 0), Outsider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, webhooks = f"http://127.0.0.1:{server.server_port}", f"{space}/event-subscriptions"
        ask("PUT /$api/issuers/i", {"url": url})
        ask("PATCH /$api/issuers/i", {"audiences": ["a"]})
        ask(f"PUT {webhooks}/hook", {"url": url, "schema": "cloudevents", "entities": ["q"]})
        ask(f"GET {webhooks}")
        ask(f"DELETE {webhooks}/hook")
        server.shutdown()
    role = {"role": "sender", "subject": "s", "entity": "q"}
    ask(f"POST {space}/roles/assign", role)
    ask(f"GET {space}/roles")
    ask(f"POST {space}/roles/remove", role)
    for line in ("GET /$api/issuers", "GET /$api/issuers/i", "DELETE /$api/issuers/i", f"GET {space}/access"):
        ask(line)
    ask(f"PATCH {space}/access", {"addresses": ["127.0.0.0/8", "::1/128"]})
    for keys in (f"{space}/keys", f"{space}/entities/q/keys"):
        ask(f"PUT {keys}/k", {"rights": ["send"], "primary_key": "A" * 43 + "="})
        ask(f"POST {keys}/k/rotate", {"key": "secondary"})
        for line in (f"GET {keys}", f"GET {keys}/k", f"DELETE {keys}/k"):
            ask(line)


def tour_messages(ask, owner, waiting):
    """`waiting` leaves a message where it can be activated, and returns its number."""
    messages = f"{owner}/messages"
    one = f"{messages}/{waiting(messages)}"
    for path in (messages, f"{messages}/tally", f"{messages}/tail", f"{messages}/sessions", one, f"{one}/body"):
        ask(f"GET {path}")
    ask(f"PUT {one}", {"message": {"body": "edited"}})
    ask(f"POST {one}/move", {"to": "other"})
    ask(f"DELETE {messages}/{waiting(messages)}")
    ask(f"POST {messages}/{waiting(messages)}/activate")
    ask(f"POST {messages}/adopt", b"\1\3")
    ask(f"POST {messages}/redrive", {"to": "other"})
    sweep = ask(f"POST {messages}/purge", {"filter": "a = 1", "rate": 5, "wait_ms": 0})["id"]
    for line in (f"GET {messages}/sweeps", f"GET {messages}/sweeps/{sweep}", f"DELETE {messages}/sweeps/{sweep}"):
        ask(line)


def tour_entities(ask, space, sdk):
    def scheduled(messages):
        ask(f"POST {messages}", {"messages": [{"body": "x", "scheduled_ms": int(time.time() + 3600) * 1000}]})
        return ask(f"GET {messages}")["messages"][-1]["sequence_number"]

    def received(messages):
        ask(f"POST {messages}", {"messages": [{"body": "x", "properties": {"a": 2}, "time_to_live_ms": 10**9}]})
        return ask(f"POST {messages}/receive", {"wait_ms": 30_000})["messages"][0]

    def deferred(messages):
        message = received(messages)
        ask(f"POST {messages}/settle", {"lock_tokens": [message["lock_token"]], "outcome": "defer"})
        return message["sequence_number"]

    queue, topic, subscription = f"{space}/queues/q", f"{space}/topics/t", f"{space}/topics/t/subscriptions/s"
    entities = [queue, f"{space}/queues/other", topic, subscription, f"{space}/relays/r"]
    for entity in entities:
        ask(f"PUT {entity}", {})
        ask(f"PATCH {entity}", {"settings": {"user_metadata": "note"}})
        ask(f"GET {entity}")
        ask(f"GET {entity.rpartition('/')[0]}")
    for owner, waiting in [(queue, deferred), (subscription, deferred), (topic, scheduled)]:
        tour_messages(ask, owner, waiting)
    for owner in (queue, topic):
        ask(f"PATCH {owner}", {"settings": {"max_message_size_kb": 2048}})
        ask(f"POST {owner}/messages/upload", EMPTY_HEADER + data_message(bytes(1100 * 1024)))
    for owner in (queue, subscription):
        ask(f"POST {owner}/messages/{received(f'{owner}/messages')['sequence_number']}/release")
        ask(f"PUT {owner}2", {"settings": {"requires_session": True}})
        ask(f"POST {owner}2/messages", {"messages": [{"body": "x", "session_id": "a"}]})
        with sdk.get_queue_receiver("q2" if owner == queue else "t/subscriptions/s2", session_id="a") as receiver:
            receive_one(receiver)
            assert ask("GET /$api/clients")["clients"]
            assert ask(f"GET {owner}2/messages/sessions")["sessions"]
            ask(f"POST {owner}2/messages/sessions/a/release")
    for path in ("activity", "clients", "flows"):
        ask(f"GET {space}/{path}")
    rules, rule = f"{subscription}/rules", {"filter": {"type": "sql", "expression": "a = 1"}}
    ask(f"PUT {rules}/r", rule)
    ask(f"PATCH {rules}/r", rule)
    ask(f"GET {rules}/r")
    ask(f"PUT {rules}", ask(f"GET {rules}"))
    ask(f"DELETE {rules}/r")
    for line in ("GET faults/entities/default/q", "GET faults/entities/default/q/messages"):
        ask(line.replace(" ", " /$api/"))
    ask("POST /$api/faults/entities/default/q/expire")
    tour_access(ask, space)
    for entity in reversed(entities):
        ask(f"DELETE {entity}")


def tour_pairing(tour, first, second):
    geo = "/$api/namespaces/n/geo"
    for cluster, other, role in [(second, first, "secondary"), (first, second, "primary")]:
        tour(cluster, "PUT /$api/namespaces/n", {"quotas": {"tier": "standard"}})
        introduction = tour(other, "GET /$api/cluster/introduction")["introduction"]
        tour(cluster, f"PUT {geo}", {"role": role, "mode": "async", "pairing": "1" * 16, "introduction": introduction})
    for step in ("suspend", "resume"):
        tour(first, f"POST {geo}/{step}")
    wait_until("a copy", lambda: all(tour(side, f"GET {geo}")["in_sync"] for side in (first, second)))
    tour(first, "GET /$health/primary/n")
    tour(second, f"POST {geo}/promote", {"force": True})
    tour(second, f"DELETE {geo}", {"force": True})


def test_real_requests_and_answers_fit_their_schemas(paths, start_cluster, connect):
    tour, first, second = (
        Tour(paths),
        start_cluster(nodes=1, webhook_destinations="127.0.0.1/32"),
        start_cluster(nodes=1),
    )

    def ask(*arguments, **options):
        return tour(first, *arguments, **options)

    tour_cluster(ask)
    tour_entities(ask, "/$api/namespaces/default", connect(first))
    for line in ("PUT namespaces/m", "PATCH namespaces/m", "GET namespaces/m", "GET namespaces", "DELETE namespaces/m"):
        ask(line.replace(" ", " /$api/"))
    tour_pairing(tour, first, second)
    ask("PUT /$api/nodes/1/drain", {"force": True})
    ask("DELETE /$api/nodes/1/drain")

    # What is left cannot succeed on a founded cluster of one node, or on that kind of entity, or has no JSON.
    topic = "/$api/namespaces/{namespace}/topics/{topic}/messages"
    assert tour.unproven == {
        ("post", "/$api/namespaces/{namespace}/topics/{topic}/subscriptions/{subscription}/messages/upload"),
        *((method, "/$api/faults") for method in ("get", "post", "delete")),
        *((method, "/$api/nodes/{node}") for method in ("put", "delete")),
        *(("post", f"/$api/{path}") for path in ("backup", "cluster/found")),
        *(
            ("post", f"{topic}/{path}")
            for path in ("receive", "settle", "{sequence}/release", "sessions/{name}/release")
        ),
    }
    for method, template in tour.unproven:
        path = template.format(namespace="default", topic="t", subscription="s2", node=1, sequence=1, name=1)
        ask(f"{method.upper()} {path}", fails=True)
