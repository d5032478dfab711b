"""Every operation, with every kind of credential. A new operation is one more row of OPERATIONS."""

import http.client
import itertools
import json
import re
import socket
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

from administration import entry
from cluster import PATIENCE_S, SHARDED, Cluster
from credentials import altered, outlive
from provider import Provider
from raw_amqp import SOURCE, TARGET, Connection, Described, RefusedError, Symbol, data_message, sas_token, timestamp
from raw_dotnet import END_OF_TIME_MS, integer, long, longs, message, tokens
from raw_websocket import Tunnel
from relaying import upgrade
from route_table import SOURCES, route_patterns

# Who may do an operation: the rights of keys, and roles.
OWNERS = {"manage", "owner"}
SENDERS = OWNERS | {"send", "sender"}
RECEIVERS = OWNERS | {"listen", "receiver"}
READERS = OWNERS | {"sender", "receiver"}
OPERATORS = {"operator"}
KEYS, ROLES = ["send", "listen", "manage"], ["sender", "receiver", "owner"]

# The scopes of credentials in the namespace `ours`, which has these entities. "" is the namespace itself.
QUEUE, SESSIONS, TOPIC, SUBSCRIPTION = "ours-queue", "ours-sessions", "ours-topic", "ours-topic/Subscriptions/s"
ELSEWHERE, SIBLING = "ours-queue-2", "ours-topic/Subscriptions/s2"
RELAY = "ours-relay"
DENIED = 401


class Operation(NamedTuple):
    name: str
    allowed: set[str]
    scope: str  # the narrowest that covers it
    attempt: Callable  # of a world, a token and a host; returns a status as in HTTP, and the answer's text
    outcome: int  # for those who are allowed. Where it is a failure, it comes after the check of rights
    prepare: Callable | None = None  # of a world, before each attempt that is allowed


def by_cbs(connection, token, host):
    assert connection.log_in("ANONYMOUS") == 0
    return connection.open(hostname=host).put_token(token.text, token.audience)


def by_password(connection, token, host):
    """As Microsoft's JMS library does. Returns None if the login fails."""
    if connection.log_in("PLAIN", f"\0$jwt\0{token.text}".encode(), host) != 0:
        return None
    connection.open(hostname=host)
    return "logged in"


WAYS = {
    "amqp": (socket.create_connection, by_cbs),
    "websocket": (Tunnel, by_cbs),
    "sasl": (socket.create_connection, by_password),
}


def over_amqp(use, way):
    dial, present = WAYS[way]

    def attempt(world, token, host):
        with closing(Connection(world.port, dial)) as connection:
            if (answer := present(connection, token, host)) is None:
                return DENIED, ""
            try:  # whatever became of the token
                return use(connection) or (200, "")
            except RefusedError as refusal:
                statuses = {"amqp:unauthorized-access": DENIED, "amqp:not-found": 404}
                return statuses[str(refusal).partition(": ")[0]], f"{answer} {refusal}"

    return attempt


def sending(connection, address):
    connection.send(connection.sender(address), data_message(b"hello"))


def sending_via(connection, via, destination):
    properties = {Symbol("com.microsoft:transfer-destination-address"): destination}
    connection.attach(False, Described(SOURCE, []), Described(TARGET, [via]), properties=properties)


def receiving(connection, address, session=None):
    wish = {Symbol("com.microsoft:session-filter"): session} if session else {}
    connection.attach(True, Described(SOURCE, [address, *[None] * 6, wish]), Described(TARGET, []))


def as_jms(connection, address, durable=None, dynamic=None, mode=None, kind="queue", name=None):
    fields = [address, durable, None, None, dynamic, None, mode and Symbol(mode), None, None, None, Symbol(kind)]
    connection.attach(True, Described(SOURCE, fields), Described(TARGET, []), name=name or uuid.uuid4().hex)


def subscribing_durably(connection, name=None):
    as_jms(connection, TOPIC, durable=1, kind="topic", name=name)


def finding_to_unsubscribe(connection):
    """The link names no topic, so whoever may not manage that is told that there is no such subscription."""
    try:
        connection.attach(True, None, Described(TARGET, []), name="kept")
    except RefusedError as refusal:
        return DENIED, str(refusal)
    return 200, ""


def link(name, allowed, scope, use, *arguments, way="amqp"):
    attempt = over_amqp(lambda connection: use(connection, *arguments), way)
    return Operation(f"{way} {name}", allowed, scope, attempt, 200)


def management(name, allowed, scope, outcome, prepare=None, way="amqp", **body):
    def use(connection):
        arguments = {key.replace("_", "-"): value for key, value in body.items()}
        reply, _ = connection.request(f"{scope}/$management", {"operation": f"com.microsoft:{name}"}, arguments)
        return reply["statusCode"], reply["statusDescription"]

    return Operation(f"{way} com.microsoft:{name}", allowed, scope, over_amqp(use, way), outcome, prepare)


def over_http(line, allowed, scope, outcome=200, body=None, prepare=None, **headers):
    """The line is "METHOD PATH"."""

    def attempt(world, token, host):
        return world.ask(line, body, {"Authorization": token.text, "Host": host} | headers)[:2]

    return Operation(" ".join([line, *headers]), allowed, scope, attempt, outcome, prepare)


def rest(line, *details, **options):
    return over_http(line, *details, **options)._replace(name=f"rest {line}")


def relayed(line, allowed, **headers):
    """The relay is disabled, which is found after the check of rights. Its protocol has 403 for a lack of those too."""

    def attempt(world, token, host):
        status, text, _ = world.ask(line, None, {"ServiceBusAuthorization": token.text, "Host": host} | headers)
        return DENIED if status == 403 and "is disabled" not in text else status, text

    return Operation(f"relay {line}", allowed, RELAY, attempt, 403)


def listening_dynamically(world, token, host):
    with upgrade(world, "dynamic", "listen", token.text, Host=host) as listener:
        return DENIED if listener.reply.status in (403, 404) else listener.reply.status, ""


def api(line, outcome=200, body=None, prepare=None, also=frozenset()):
    """The line's path is below /$api/. Beside operators, those in `also` may ask."""
    return over_http(line.replace(" ", " /$api/"), OPERATORS | also, "", outcome, body and json.dumps(body), prepare)


def tenants_for(method, owner, below):
    """Who may use that of an entity's message tools."""
    if below in ("/adopt", "/upload"):
        return set()
    if (method, below) == ("POST", "") and "subscriptions" not in owner:
        return SENDERS
    return RECEIVERS if method == "GET" or below in ("/receive", "/settle") else OWNERS


def operator_does(line, body=None):
    return lambda world: world.operate(line, body)


def with_a_message_in(entity):
    return lambda world: world.send(entity)


OURS = "namespaces/ours"
UPDATE = {"If-Match": "*"}
NO_LOCK = tokens(uuid.UUID(int=0))
UNUSED, ONE, EPOCH = longs([9999]), integer(1), timestamp(0)
SCHEDULED = message("", scheduled_ms=END_OF_TIME_MS)
LOCKED = f"/{QUEUE}/messages/1/{uuid.UUID(int=0)}"
TRUE_FILTER = {"sql-filter": {"expression": "1=1"}}
MAKE_QUEUE, DROP_QUEUE = (operator_does(f"{method} {OURS}/queues/new") for method in ("PUT", "DELETE"))
MAKE_TOPIC, DROP_TOPIC = (operator_does(f"{method} {OURS}/topics/new-topic") for method in ("PUT", "DELETE"))
SUBSCRIPTIONS = f"{OURS}/topics/{TOPIC}/subscriptions"
MAKE_SUBSCRIPTION, DROP_SUBSCRIPTION = (operator_does(f"{method} {SUBSCRIPTIONS}/new") for method in ("PUT", "DELETE"))
MAKE_RULE, DROP_RULE = (operator_does(f"{method} {SUBSCRIPTIONS}/s/rules/new") for method in ("PUT", "DELETE"))
A_ROLE = {"role": "sender", "subject": "new"}
UPGRADE = {"Upgrade": "websocket", "Connection": "Upgrade"}
UPGRADE |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="}
NO_SUCH_MEMBER = {"no such member": 0}

OPERATIONS = [
    link("send to a queue", SENDERS, QUEUE, sending, QUEUE),
    link("send to a topic", SENDERS, TOPIC, sending, TOPIC),
    link("send via another entity", SENDERS, "", sending_via, QUEUE, TOPIC),
    link("receive from a queue", RECEIVERS, QUEUE, receiving, QUEUE),
    link("receive dead letters", RECEIVERS, QUEUE, receiving, f"{QUEUE}/$DeadLetterQueue"),
    link("receive transfer dead letters", RECEIVERS, QUEUE, receiving, f"{QUEUE}/$Transfer/$DeadLetterQueue"),
    link("receive from a subscription", RECEIVERS, SUBSCRIPTION, receiving, SUBSCRIPTION),
    link("accept a session", RECEIVERS, SESSIONS, lambda connection: receiving(connection, SESSIONS, uuid.uuid4().hex)),
    link("browse a queue", RECEIVERS, QUEUE, lambda connection: as_jms(connection, QUEUE, mode="copy")),
    link("make a temporary queue", RECEIVERS, "", lambda connection: as_jms(connection, None, dynamic=True)),
    link("subscribe", RECEIVERS, TOPIC, lambda connection: as_jms(connection, TOPIC, kind="topic")),
    link("subscribe durably", OWNERS, TOPIC, subscribing_durably),
    link("unsubscribe", OWNERS, TOPIC, finding_to_unsubscribe),
    management("renew-lock", RECEIVERS, QUEUE, 410, lock_tokens=NO_LOCK),
    management("update-disposition", RECEIVERS, QUEUE, 410, lock_tokens=NO_LOCK, disposition_status="completed"),
    management("peek-message", RECEIVERS, SESSIONS, 204, from_sequence_number=long(1), message_count=ONE),
    management("receive-by-sequence-number", RECEIVERS, QUEUE, 404, sequence_numbers=UNUSED, receiver_settle_mode=1),
    management("schedule-message", SENDERS | RECEIVERS, QUEUE, 200, messages=[{"message": SCHEDULED}]),
    management("cancel-scheduled-message", SENDERS | RECEIVERS, QUEUE, 404, sequence_numbers=UNUSED),
    management("batch-delete-messages", RECEIVERS, QUEUE, 204, message_count=ONE, enqueued_time_utc=EPOCH),
    management("renew-session-lock", RECEIVERS, SESSIONS, 410, session_id="s"),
    management("get-session-state", RECEIVERS, SESSIONS, 410, session_id="s"),
    management("set-session-state", RECEIVERS, SESSIONS, 410, session_id="s", session_state=b""),
    management("get-message-sessions", RECEIVERS, SESSIONS, 204, last_updated_time=EPOCH, skip=integer(0), top=ONE),
    management("add-rule", RECEIVERS, SUBSCRIPTION, 200, DROP_RULE, rule_name="new", rule_description=TRUE_FILTER),
    management("remove-rule", RECEIVERS, SUBSCRIPTION, 200, MAKE_RULE, rule_name="new"),
    management("enumerate-rules", RECEIVERS, SUBSCRIPTION, 200, skip=integer(0), top=ONE),
    *[
        operation
        for way in ("websocket", "sasl")
        for operation in (
            link("send to a queue", SENDERS, QUEUE, sending, QUEUE, way=way),
            link("receive from a subscription", RECEIVERS, SUBSCRIPTION, receiving, SUBSCRIPTION, way=way),
            management("renew-lock", RECEIVERS, QUEUE, 410, way=way, lock_tokens=NO_LOCK),
        )
    ],

    rest(f"POST /{QUEUE}/messages", SENDERS, QUEUE, 201, "hello"),
    rest(f"POST /{TOPIC}/messages", SENDERS, TOPIC, 201, "hello"),
    rest(f"POST /{QUEUE}/messages/head", RECEIVERS, QUEUE, 201, prepare=with_a_message_in(QUEUE)),
    rest(f"DELETE /{SUBSCRIPTION}/messages/head", RECEIVERS, SUBSCRIPTION, 200, prepare=with_a_message_in(TOPIC)),
    *[rest(f"{method} {LOCKED}", RECEIVERS, QUEUE, 404) for method in ("DELETE", "PUT", "POST", "PATCH")],

    relayed(f"GET /$hc/{RELAY}?sb-hc-action=listen", RECEIVERS, **UPGRADE),
    relayed(f"GET /$hc/{RELAY}/suffix?sb-hc-action=connect", SENDERS, **UPGRADE),
    relayed(f"POST /{RELAY}/suffix", SENDERS),
    Operation("relay listen dynamically", OWNERS, "", listening_dynamically, 101),

    over_http("GET /$namespaceinfo", READERS, ""),
    over_http("GET /$Resources/Queues", READERS, ""),
    over_http("GET /$Resources/Topics", READERS, ""),
    over_http(f"GET /{QUEUE}", READERS, QUEUE),
    over_http(f"GET /{TOPIC}", READERS, TOPIC),
    over_http(f"GET /{TOPIC}/Subscriptions", READERS, TOPIC),
    over_http(f"GET /{SUBSCRIPTION}", READERS, SUBSCRIPTION),
    over_http(f"GET /{SUBSCRIPTION}/Rules", RECEIVERS, SUBSCRIPTION),
    over_http(f"GET /{SUBSCRIPTION}/Rules/$Default", RECEIVERS, SUBSCRIPTION),
    over_http("PUT /new", OWNERS, "", 201, entry("Queue", f"<ForwardTo>{QUEUE}</ForwardTo>"), DROP_QUEUE),
    over_http("PUT /new-topic", OWNERS, "", 201, entry("Topic"), DROP_TOPIC),
    over_http(f"PUT /{TOPIC}/Subscriptions/new", OWNERS, TOPIC, 201, entry("Subscription"), DROP_SUBSCRIPTION),
    over_http(f"PUT /{SUBSCRIPTION}/Rules/new", RECEIVERS, SUBSCRIPTION, 201, entry("Rule"), DROP_RULE),
    over_http(f"PUT /{QUEUE}", OWNERS, QUEUE, 200, entry("Queue"), **UPDATE),
    over_http(f"PUT /{TOPIC}", OWNERS, TOPIC, 200, entry("Topic"), **UPDATE),
    over_http(f"PUT /{SUBSCRIPTION}", OWNERS, SUBSCRIPTION, 200, entry("Subscription"), **UPDATE),
    over_http(f"PUT /{SUBSCRIPTION}/Rules/new", RECEIVERS, SUBSCRIPTION, 200, entry("Rule"), MAKE_RULE, **UPDATE),
    over_http("DELETE /new", OWNERS, "", prepare=MAKE_QUEUE),
    over_http("DELETE /new-topic", OWNERS, "", prepare=MAKE_TOPIC),
    over_http(f"DELETE /{TOPIC}/Subscriptions/new", OWNERS, TOPIC, prepare=MAKE_SUBSCRIPTION),
    over_http(f"DELETE /{SUBSCRIPTION}/Rules/new", RECEIVERS, SUBSCRIPTION, prepare=MAKE_RULE),

    over_http("GET /$metrics", OPERATORS, ""),
    *[api(f"GET {what}", also=SENDERS | RECEIVERS) for what in ("me", "settings")],
    *[api(f"GET {what}") for what in ("activity", "clients")],
    *[api(f"GET {OURS}/{what}", also=OWNERS) for what in ("activity", "clients")],
    api(f"GET {OURS}/flows", also=RECEIVERS),
    api("GET cluster"),
    api("GET cluster/certificates"),
    api("GET cluster/introduction"),
    api("GET cluster/verify"),
    api("POST cluster/verify"),
    api("GET cluster/recover"),
    api("POST cluster/recover"),
    api("POST cluster/found", 409),
    api("POST cluster/upgrade/finalize"),
    api("POST backup", 501),
    api("GET nodes"),
    api("GET nodes/1"),
    api("PUT nodes/2", 400, NO_SUCH_MEMBER),
    api("PATCH nodes/1", 400, NO_SUCH_MEMBER),
    api("DELETE nodes/2", 404),
    api("GET nodes/1/drain"),
    api("PUT nodes/1/drain", 400, NO_SUCH_MEMBER),
    api("DELETE nodes/1/drain"),
    *[api(f"{method} faults", 404) for method in ("GET", "POST", "DELETE")],
    api(f"GET faults/entities/ours/{QUEUE}"),
    api(f"GET faults/entities/ours/{QUEUE}/messages"),
    api(f"POST faults/entities/ours/{QUEUE}/expire"),
    api("GET operators"),
    api("PUT operators/new", 201),
    api("DELETE operators/missing", 404),
    api("GET issuers"),
    api("GET issuers/provider"),
    api("PUT issuers/new", 400),
    api("PATCH issuers/missing", 404),
    api("DELETE issuers/missing", 404),
    api("GET namespaces"),
    api("PUT namespaces/new", 201, prepare=operator_does("DELETE namespaces/new")),
    api("DELETE namespaces/new", prepare=operator_does("PUT namespaces/new")),
    api(f"GET {OURS}"),
    api(f"PATCH {OURS}"),
    api(f"GET {OURS}/geo"),
    api(f"PUT {OURS}/geo", 400),
    api(f"DELETE {OURS}/geo", 404),
    api(f"POST {OURS}/geo/promote", 400, {"set_aside": True}),
    *[api(f"POST {OURS}/geo/{step}", 404) for step in ("promote", "suspend", "resume")],
    api(f"GET {OURS}/access"),
    api(f"PATCH {OURS}/access"),
    api(f"GET {OURS}/event-subscriptions"),
    api(f"PUT {OURS}/event-subscriptions/new", 400),
    api(f"DELETE {OURS}/event-subscriptions/missing", 404),
    api(f"GET {OURS}/roles"),
    api(f"POST {OURS}/roles/assign", 200, A_ROLE),
    api(f"POST {OURS}/roles/remove", 200, A_ROLE, operator_does(f"POST {OURS}/roles/assign", A_ROLE)),
    *[
        operation
        for keys, also in ((f"{OURS}/keys", set()), (f"{OURS}/entities/{ELSEWHERE}/keys", OWNERS))
        for operation in (
            api(f"GET {keys}", also=also),
            api(f"GET {keys}/manage", also=also),
            api(f"PUT {keys}/new", 201, {"rights": ["send"]}, operator_does(f"DELETE {keys}/new"), also),
            api(f"POST {keys}/manage/rotate", 200, {"key": "secondary"}, also=also),
            api(f"DELETE {keys}/missing", 404, also=also),
        )
    ],
    *[
        operation
        for things, name in ((f"{OURS}/queues", QUEUE), (f"{OURS}/topics", TOPIC), (SUBSCRIPTIONS, "s"),
                             (f"{OURS}/relays", RELAY))
        for operation in (
            api(f"GET {things}", also=RECEIVERS),
            api(f"GET {things}/{name}", also=RECEIVERS),
            api(f"PUT {things}/{name}", 409, also=OWNERS),
            api(f"PATCH {things}/{name}", also=OWNERS),
            api(f"DELETE {things}/missing", 404, also=OWNERS),
        )
    ],
    api(f"GET {SUBSCRIPTIONS}/s/rules", also=RECEIVERS),
    api(f"GET {SUBSCRIPTIONS}/s/rules/$Default", also=RECEIVERS),
    api(f"PUT {SUBSCRIPTIONS}/s/rules/new", 201, prepare=DROP_RULE, also=OWNERS),
    api(f"PATCH {SUBSCRIPTIONS}/s/rules/new", prepare=MAKE_RULE, also=OWNERS),
    api(f"DELETE {SUBSCRIPTIONS}/s/rules/new", prepare=MAKE_RULE, also=OWNERS),
    api(f"PUT {SUBSCRIPTIONS}/s2/rules", 200, {"rules": []}, also=OWNERS),
    api("POST rules/try", 200, {"message": {}}, also=RECEIVERS),
    *[
        api(f"{method} {owner}/messages{below}", *details, also=tenants_for(method, owner, below))
        for owner in (f"{OURS}/queues/{ELSEWHERE}", f"{OURS}/topics/{TOPIC}", f"{SUBSCRIPTIONS}/s2")
        for method, below, *details in (
            *[("GET", below) for below in ("", "/tally", "/tail", "/sweeps", "/sessions")],
            ("POST", "", 201, {"messages": [{}]}),
            *[("POST", below) for below in ("/purge", "/redrive")],
            *[("POST", below, 400, NO_SUCH_MEMBER) for below in ("/receive", "/settle", "/adopt")],
            *[(method, below, 404) for method in ("GET", "DELETE") for below in ("/9999", "/sweeps/1")],
            ("GET", "/9999/body", 404),
            ("POST", "/upload", 403 if owner.endswith("/s2") else 400),
            ("PUT", "/9999", 404, {"message": {}}),
            *[("POST", f"/9999/{verb}", 404) for verb in ("release", "activate", "move")],
            ("POST", "/sessions/s/release", 404),
        )
    ],
]  # fmt: skip


class Token(NamedTuple):
    text: str
    audience: str = ""


def signed(key, scope="", **options):
    return Token(sas_token(key["name"], key["primary_key"], scope, **options), scope)


def scope_members(scope):
    entity, _, subscription = scope.partition("/Subscriptions/")
    return {name: text for name, text in {"entity": entity, "subscription": subscription}.items() if text}


class World:
    """The namespaces `ours` and `theirs`, and all sorts of credentials for them."""

    def __init__(self, cluster, provider):
        self.port, self._provider = cluster.nodes[0].port, provider
        self._operator = json.loads(Path(cluster.context).read_text())["token"]
        brief = provider.access_token("brief", lifetime=1)
        self.operate("PUT issuers/provider", {"url": provider.url})
        theirs = [self.operate(f"PUT namespaces/{name}")["keys"][0] for name in ("ours", "theirs")][1]
        for queue in (QUEUE, SESSIONS, ELSEWHERE):
            self.operate(f"PUT {OURS}/queues/{queue}", {"settings": {"requires_session": queue == SESSIONS}})
        for path in (f"{OURS}/topics/{TOPIC}", f"{SUBSCRIPTIONS}/s", f"{SUBSCRIPTIONS}/s2"):
            self.operate(f"PUT {path}")
        self.operate(f"PUT {OURS}/relays/{RELAY}", {"settings": {"status": "disabled"}})

        keys = {right: self._key(f"{OURS}/keys/{right}", right) for right in KEYS}
        self._scoped = {
            scope: {right: signed(keys[right], scope) for right in KEYS}
            | {role: self._holder(f"{role} of /{scope}", role, scope) for role in ROLES}
            for scope in ("", QUEUE, SESSIONS, TOPIC, SUBSCRIPTION, ELSEWHERE, SIBLING, RELAY)
        }
        keeping = link("", OWNERS, TOPIC, subscribing_durably, "kept")
        assert keeping.attempt(self, signed(keys["manage"]), "localhost")[0] == 200
        self.neighbours = {"key": signed(theirs), "role": self._holder("neighbour", "owner", "", "namespaces/theirs")}
        self._holder("brief", "owner", "")
        self._worthless = {
            "none": Token(""),
            "another entity's key": signed(self._key(f"{OURS}/entities/{ELSEWHERE}/keys/manage", "manage")),
            "another namespace's key": self.neighbours["key"],
            "another namespace's role": self.neighbours["role"],
            "no role": Token(f"Bearer {provider.access_token('stranger')}"),
            "another audience": Token(f"Bearer {provider.access_token('owner of /', 'https://vault.test')}"),
            "expired key": signed(keys["manage"], lifetime_s=-1),
            "expired role": Token(f"Bearer {outlive(brief)}"),
            "revoked key": signed(self._key(f"{OURS}/keys/revoked", "manage")),
            "revoked role": self._holder("revoked", "owner", ""),
            "revoked operator": Token("Bearer " + self.operate("PUT operators/revoked")["token"]),
            "forged key": signed(keys["manage"] | {"primary_key": theirs["primary_key"]}),
            "forged role": Token(f"Bearer {altered(provider.access_token('stranger'), 1, sub='owner of /')}"),
            "forged operator": Token(f"Bearer {self._operator[::-1]}"),
        }
        self.operate(f"DELETE {OURS}/keys/revoked")
        self.operate(f"POST {OURS}/roles/remove", {"role": "owner", "subject": "revoked"})
        self.operate("DELETE operators/revoked")

    def ask(self, line, body, headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)) as connection:
            connection.request(*line.split(), body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace"), response.headers

    def ask_as_operator(self, line, body=None):
        return self.ask(line, body and json.dumps(body), {"Authorization": f"Bearer {self._operator}"})

    def operate(self, line, body=None):
        """What is to be made may exist, and what is to be deleted may be gone."""
        status, text, _ = self.ask_as_operator(line.replace(" ", " /$api/"), body)
        assert status in (200, 201, {"PUT": 409, "DELETE": 404}.get(line.split()[0])), text
        return json.loads(text)

    def send(self, entity):
        assert self.ask(f"POST /{entity}/messages", "hello", {"Authorization": self._scoped[""]["send"].text})[0] == 201

    def _key(self, path, right):
        return self.operate(f"PUT {path}", {"rights": [right]})

    def _holder(self, subject, role, scope, space=OURS):
        self.operate(f"POST {space}/roles/assign", {"role": role, "subject": subject} | scope_members(scope))
        return Token(f"Bearer {self._provider.access_token(subject)}", scope)

    def credentials(self, operation):
        """Yields a name, a token, and whether it must be let through."""
        yield "operator", Token(f"Bearer {self._operator}"), "operator" in operation.allowed
        for name, token in self._worthless.items():
            yield name, token, False
        for scope, tokens_by_level in self._scoped.items():
            covers = scope in ("", operation.scope) or (scope, operation.scope) == (TOPIC, SUBSCRIPTION)
            for level, token in tokens_by_level.items():
                if scope == operation.scope or level in OWNERS:
                    yield f"{level} of /{scope}", token, covers and level in operation.allowed


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    with Provider() as provider, Cluster(tmp_path_factory.mktemp("credentials") / "cluster", 1, SHARDED) as cluster:
        yield World(cluster, provider)


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.name)
def test_only_the_right_credential_is_let_through(world, operation):
    expected, found = {}, {}
    for name, token, is_allowed in world.credentials(operation):
        if is_allowed and operation.prepare:
            operation.prepare(world)
        expected[name] = operation.outcome if is_allowed else DENIED
        found[name], _ = operation.attempt(world, token, "ours.bus.test")
    assert found == expected
    assert set(expected.values()) == {operation.outcome, DENIED}


def test_a_neighbour_cannot_tell_whether_an_entity_exists(world):
    """Neither at our host name, where it is refused, nor at the cluster's, where it is in its own namespace."""
    theirs, forward = "namespaces/theirs", "ForwardDeadLetteredMessagesTo"
    probes = [
        operation.attempt
        for name in ("probed", "probed/Subscriptions/s", "probed/$DeadLetterQueue", "ours/probed", "../ours/probed")
        for operation in (
            link("", SENDERS, "", sending, name),
            link("", SENDERS, "", sending, f"sb://ours.bus.test/{name}"),
            link("", SENDERS, "", sending_via, "own", name),
            link("", RECEIVERS, "", receiving, name),
            link("", RECEIVERS, "", receiving, name, way="websocket"),
            management("peek-message", RECEIVERS, name, 0),
            rest(f"POST /{name}/messages", SENDERS, ""),
            rest(f"DELETE /{name}/messages/head?timeout=0", RECEIVERS, ""),
            over_http(f"GET /{name}", READERS, ""),
            over_http(f"DELETE /{name}", OWNERS, ""),
            over_http("PUT /f", OWNERS, "", 0, entry("Queue", f"<ForwardTo>sb://ours.bus.test/{name}</ForwardTo>")),
            over_http("PUT /f", OWNERS, "", 0, entry("Queue", f"<{forward}>{name}</{forward}>")),
            over_http(f"GET /$api/{OURS}/topics/{name}", OPERATORS, ""),
        )
    ]  # fmt: skip

    def answers():
        cases = itertools.product(probes, world.neighbours.values(), ("ours.bus.test", "localhost"))
        return [re.sub("<updated>.*?</updated>", "", str(probe(world, token, host))) for probe, token, host in cases]

    world.operate(f"PUT {theirs}/queues/own")
    before = answers()
    world.operate(f"PUT {OURS}/topics/probed")
    world.operate(f"PUT {OURS}/topics/probed/subscriptions/s")
    assert answers() == before
    assert world.operate(f"GET {OURS}/topics/probed/subscriptions/s")["counts"]["active"] == 0
    for token in world.neighbours.values():
        _, listed, _ = world.ask("GET /$Resources/Queues", None, {"Authorization": token.text})
        assert re.findall('<title type="text">(.*?)</title>', listed) == ["Queues", "own"]


def test_a_lock_token_is_worth_nothing_in_another_namespace(world):
    for space in (OURS, "namespaces/theirs"):
        world.operate(f"PUT {space}/queues/twin")
    with closing(Connection(world.port)) as ours:
        assert ours.log_in("ANONYMOUS") == 0
        assert ours.open().put_token(signed(world.operate(f"GET {OURS}/keys/manage")).text)[0] == 202
        sending(ours, "twin")
        ours.receiver("twin", 1)
        lock = tokens(uuid.UUID(bytes_le=ours.receive().tag))
        theft = management("update-disposition", RECEIVERS, "twin", 0, lock_tokens=lock, disposition_status="completed")
        assert theft.attempt(world, world.neighbours["key"], "localhost")[0] == 410
    assert world.operate(f"GET {OURS}/queues/twin")["counts"]["active"] == 1
    world.operate("DELETE namespaces/theirs/queues/twin")


def test_no_route_or_operation_is_missing_from_the_table(world):
    open_to_all = [re.escape(path) for path in ("/$health", "/$health/live")] + [r"/\$health/primary/[^/]*"]
    patterns = route_patterns()
    rows = {pattern: {} for pattern in patterns if pattern not in open_to_all}
    assert len(rows) > 25
    for method, path, *_ in (operation.name.split() for operation in OPERATIONS):
        if pattern := next((pattern for pattern in patterns if re.fullmatch(pattern, path)), None):
            rows[pattern][method] = path
    for pattern, paths in rows.items():
        assert paths, f"OPERATIONS has no row for {pattern}"
        _, _, headers = world.ask_as_operator(f"OPTIONS {next(iter(paths.values()))}")
        assert set(paths) == set(headers["Allow"].split(", ")), f"OPERATIONS lacks a method of {pattern}"

    served = re.findall(
        r'^    \{"(com\.microsoft:[^"]+)"', (SOURCES / "amqp" / "management.c").read_text(), re.MULTILINE
    )
    assert len(served) > 10
    assert {f"amqp {name}" for name in served} <= {operation.name for operation in OPERATIONS}

    of_rest = re.search(r"enum rest_operation \{(.*?)\}", (SOURCES / "rest" / "route.h").read_text(), re.DOTALL)[1]
    tried = {
        re.sub("/.*/messages", "", operation.name) for operation in OPERATIONS if operation.name.startswith("rest ")
    }
    assert len(tried) == len(of_rest.split(","))
