"""Access tokens from a real OpenID Connect provider, roles, and how a namespace may be reached."""

import json
import socket
import ssl
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from azure.core.exceptions import ClientAuthenticationError
from azure.servicebus import ServiceBusClient, TransportType
from azure.servicebus.exceptions import ServiceBusAuthenticationError, ServiceBusAuthorizationError
from azure.servicebus.management import ServiceBusAdministrationClient

from administration import Space
from cluster import wait_until
from credentials import Credential, altered, outlive, self_signed
from messaging import send, take, texts
from observing import events, samples
from provider import Provider
from raw_amqp import DETACH, RefusedError, data_message

UNAUTHORIZED = (ServiceBusAuthenticationError, ServiceBusAuthorizationError)


@pytest.fixture(scope="session")
def provider(shared_cluster):
    """The shared cluster's only issuer."""
    with Provider() as running:
        assert shared_cluster.cli("issuer", "add", "shared", "--url", running.url)["signing_keys"] == 1
        yield running
        shared_cluster.cli("issuer", "remove", "shared", "--yes")


@pytest.fixture
def subject():
    """One that has no role in any namespace."""
    return f"system:serviceaccount:shop:{uuid.uuid4()}"


@pytest.fixture
def enter(dial):
    """Makes a raw connection that has put the token."""

    def open_connection(target, token, **options):
        connection = dial(target)
        assert connection.log_in("ANONYMOUS") == 0
        assert connection.open(**options).put_token(token) == (202, "OK")
        return connection

    return open_connection


def assign(space, role, subject, *scope):
    space.cli("role", "assign", role, "--subject", subject, *scope)


def cause(space, token, **options):
    """Why the token is refused over HTTP, or None."""
    answer = space.ask("GET", "/$namespaceinfo", token=token, **options)
    return None if answer.status == 200 else f"{answer.status} {answer.text('Detail').partition('. ')[2]}"


def refusal_of(space, token, **options):
    return cause(space, token, **options).partition(":")[0]


def detached(connection):
    handle, _, error = connection.expect(DETACH).fields
    assert error.value[0] == "amqp:unauthorized-access"
    return handle, error.value[1]


def test_the_sdk_works_with_a_token_credential(cluster, space, provider, subject, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", cluster.ca_file)
    space.cli("namespace", "update", space.name, "--sas", "off")
    assign(space, "Azure Service Bus Data Owner", subject)
    with ServiceBusAdministrationClient(f"localhost:{cluster.port}", Credential(provider, subject)) as admin:
        admin.create_queue("orders")
        admin.create_queue("inbox", forward_to="orders")
    stranger = ServiceBusAdministrationClient(f"localhost:{cluster.port}", Credential(provider, "nobody"))
    with stranger, pytest.raises(ClientAuthenticationError):
        stranger.get_queue("orders")

    def bus(credential):
        way = {"custom_endpoint_address": f"sb://localhost:{cluster.port}", "connection_verify": cluster.ca_file}
        return ServiceBusClient(
            f"{space.name}.bus.test", credential, retry_total=0, transport_type=TransportType.Amqp, **way
        )

    space.cli("role", "assign", "sender", "--group", "shops", "--entity", "inbox")
    with bus(Credential(provider, "shop", groups="others,shops")) as shop, bus(Credential(provider, subject)) as owner:
        send(shop, "inbox", "hello")
        with pytest.raises(UNAUTHORIZED):
            send(shop, "orders", "unwanted")
        with pytest.raises(UNAUTHORIZED):
            take(shop, "orders", 1)
        assert texts(take(owner, "orders", 1)) == ["hello"]


def test_a_refused_token_is_told_why(space, provider, subject):
    assign(space, "owner", subject)
    token = provider.access_token(subject)
    assert cause(space, f"Bearer {token}") is None
    for bad, expected in [
        (provider.access_token(subject, "https://vault.test/.default"), "InvalidAudience"),
        (provider.access_token("nobody"), "NoRole"),
        (altered(provider.access_token("nobody"), 1, sub=subject), "InvalidSignature"),
        (altered(token, 1, iss="https://other.invalid"), "InvalidSignature"),
        (altered(token, 0, alg="none").rpartition(".")[0] + ".", "MalformedToken"),
        (altered(token, 0, alg="HS256"), "MalformedToken"),
    ]:
        assert refusal_of(space, f"Bearer {bad}") == f"401 {expected}"


def test_only_an_owner_is_shown_an_entitys_keys(space, provider, subject):
    space.cli("queue", "create", "orders")
    key = space.cli("key", "create", "own", "--entity", "orders", "--rights", "manage")["primary_key"].encode()
    token = provider.access_token(subject)
    for role, is_shown in [("sender", False), ("receiver", False), ("owner", True)]:
        assign(space, role, subject)
        for path in ("/orders", "/$Resources/Queues"):
            answer = space.ask("GET", path, token=f"Bearer {token}")
            assert (answer.status, key in answer.body) == (200, is_shown)


@pytest.mark.threads
def test_removing_a_role_ends_the_links_that_rest_on_it_alone(cluster, space, provider, subject, enter):
    for name in ("lost", "kept"):
        space.cli("queue", "create", name)
    assign(space, "sender", subject)
    space.cli("role", "assign", "sender", "--group", subject, "--entity", "kept")
    connections = [enter(node, provider.access_token(subject, groups=subject)) for node in cluster.nodes]
    [(lost, kept)] = {(connection.sender("lost"), connection.sender("kept")) for connection in connections}

    assert "--yes" in space.refusal("role", "remove", "sender", "--subject", subject)
    space.cli("role", "remove", "sender", "--subject", subject, "--yes")
    for connection in connections:
        handle, description = detached(connection)
        assert (handle, description.partition(":")[0]) == (lost, "the role was removed")
        connection.send(kept, data_message(b"still allowed"))
    assign(space, "receiver", subject, "--entity", "kept")
    connections[0].receiver("kept", 1)
    connections[0].receive()


def test_a_link_lasts_as_long_as_its_token_is_renewed(cluster, space, provider, subject, enter):
    space.cli("queue", "create", "orders")
    assign(space, "sender", subject)
    renewal, token = provider.access_token(subject), provider.access_token(subject, lifetime=7)
    renewing, idle = enter(cluster, token), enter(cluster, token)
    senders = [connection.sender("orders") for connection in (renewing, idle)]
    assert renewing.put_token(renewal)[0] == 202
    assert "expired" in detached(idle)[1]
    assert refusal_of(space, outlive(token)) == "401 ExpiredToken"
    renewing.send(senders[0], data_message(b"still allowed"))


def test_roles_in_two_namespaces_need_a_host_name(cluster, space, provider, subject):
    other = Space(cluster)
    token = provider.access_token(subject)
    assign(space, "owner", subject)
    assert cause(space, token, Host=f"{other.name}.test") == cause(space, provider.access_token("x")).replace(
        "'x'", f"'{subject}'"
    )
    assign(other, "owner", subject)
    assert refusal_of(space, token) == "401 AmbiguousNamespace"
    for each in (space, other):
        assert each.ask("GET", "/$namespaceinfo", token=token, Host=f"{each.name}.test").text("Name") == each.name


def test_roles_are_listed_checked_and_audited(cluster, space, provider):
    space.cli("topic", "create", "a/b")
    space.cli("subscription", "create", "a/b/s")
    holder = 'Zoë "x" \x1b[2J'
    for _ in range(2):
        assign(space, "Receiver", holder, "--subscription", "a/b/s")
    role = {"role": "receiver", "issuer": "shared", "subject": holder, "entity": "a/b", "subscription": "s"}
    assert space.cli("role", "list") == {"roles": [role]}
    assert "\x1b" not in space.run("role", "list").stdout
    for line, expected in [
        ("assign admin --subject a", "'admin' is not a role"),
        ("assign owner", "one --subject or one --group"),
        ("assign owner --subject a --group b", "one --subject or one --group"),
        ("assign owner --subject a --entity=", "the entity is empty"),
        ("assign owner --subject a --entity missing", "missing"),
        ("assign owner --subject a --subscription a/b/missing", "missing"),
        ("assign owner --subject a --issuer other", "no issuer 'other'"),
        ("remove owner --subject a --yes", "does not hold this role"),
    ]:
        assert expected in space.refusal("role", *line.split())
    space.cli("namespace", "update", space.name, "--sas", "off")
    assign(space, "owner", "auditee")
    assert space.ask("DELETE", "/a/b", token=provider.access_token("auditee")).status == 200

    log = "".join(node.log() for node in cluster.nodes)
    path = f"/$api/namespaces/{space.name}"
    assert events(log, target=f"{path}/roles/assign", operator="dev", subject=holder, subscription="s", outcome="done")
    assert events(log, target=f"{path}/access", sas="false", outcome="done")
    assert events(log, target="/$api/issuers/shared", url=provider.url, outcome="done")
    assert events(log, namespace=space.name, issuer=provider.url, subject="auditee", action="DELETE")
    assert "eyJ" not in log


def test_turning_sas_off_ends_its_links(cluster, space, enter, dial):
    space.cli("queue", "create", "orders")
    connection = enter(cluster, space.token())
    connection.sender("orders")
    assert space.cli("namespace", "update", space.name, "--sas", "off")["access"]["sas"] is False
    assert detached(connection)[1].startswith("LocalAuthDisabled")
    assert refusal_of(space, space.token()) == "401 LocalAuthDisabled"
    assert dial(cluster).log_in("PLAIN", f"\0{space.root['name']}\0{space.root['primary_key']}".encode()) == 1
    space.cli("namespace", "update", space.name, "--sas", "on")
    assert cause(space, space.token()) is None


def test_a_namespace_takes_clients_only_from_its_ranges(cluster, space, provider, subject, enter):
    node = cluster.nodes[0]
    space.cli("queue", "create", "orders")
    assign(space, "owner", subject)
    access = space.cli("namespace", "update", space.name, "--allow-from", "127.0.0.0/30,fd00::/8")["access"]
    assert access["addresses"] == ["127.0.0.0/30", "fd00::/8"]
    tokens = [space.token(), provider.access_token(subject)]
    connections = [enter(node, token) for token in tokens]
    for connection in connections:
        connection.sender("orders")

    space.cli("namespace", "update", space.name, "--allow-from", "127.0.0.2")
    for connection, token in zip(connections, tokens, strict=True):
        assert detached(connection)[1].startswith("AddressNotAllowed")
        with pytest.raises(RefusedError):
            connection.sender("orders")
        assert refusal_of(space, token, node=node, X_Forwarded_For="127.0.0.2") == "401 AddressNotAllowed"
    with socket.create_connection(("127.0.0.1", node.port), source_address=("127.0.0.2", 0)) as allowed:
        allowed.sendall(f"GET /orders HTTP/1.1\r\nHost: localhost\r\nAuthorization: {tokens[0]}\r\n\r\n".encode())
        assert allowed.recv(12) == b"HTTP/1.1 200"
    for ranges, expected in [("10.0.0.1/8", "not the start of its range"), ("", "or `any`"), ("any,::1", "'any'")]:
        assert expected in space.refusal("namespace", "update", space.name, "--allow-from", ranges)
    space.cli("namespace", "update", space.name, "--allow-from", "any")
    assert cause(space, tokens[0]) is None


def test_a_node_that_was_cut_off_does_nothing_for_a_key_that_was_revoked_meanwhile(start_cluster):
    cluster = start_cluster()
    space, node = Space(cluster), cluster.nodes[2]
    space.cli("queue", "create", "orders")
    token = space.token(key=space.cli("key", "create", "leaked", "--rights", "manage"))
    cluster.cli("fault", "isolate", node.id)
    wait_until("the node to notice", lambda: space.ask("GET", "/$health", node=node).status != 200)
    space.cli("key", "delete", "leaked", "--yes")
    address, lines = (
        ("127.0.0.1", node.port),
        ("DELETE /orders", f"GET /$api/namespaces/{space.name}/entities/orders/keys"),
    )
    with socket.create_connection(address) as deleting, socket.create_connection(address) as reading:
        for held, line in zip((deleting, reading), lines, strict=True):
            held.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {token}\r\n\r\n".encode())
        cluster.cli("fault", "resume", node.id)
        assert deleting.recv(12) == reading.recv(12) == b"HTTP/1.1 401"
    assert space.cli("queue", "show", "orders")["name"] == "orders"


def scrape(space):
    operator = json.loads(Path(space.cluster.context).read_text())["token"]
    return space.ask("GET", "/$metrics", token=f"Bearer {operator}").body.decode()


def handshake(node, name, authority):
    context = ssl.create_default_context(cafile=authority)
    with socket.create_connection(("127.0.0.1", node.port)) as plain, context.wrap_socket(plain, server_hostname=name):
        pass


@pytest.mark.threads
def test_a_namespace_has_its_own_host_name_and_certificate(cluster, space, tmp_path):
    name, other = f"bus.{space.name}.test", Space(cluster)
    for days in (30, 60):
        certificate, key = self_signed(tmp_path, f"DNS:{name}", days)
        files = ["--certificate", certificate, "--certificate-key", key]
        shown = space.cli("namespace", "update", space.name, "--host-name", name, *files)
        for node in cluster.nodes:
            handshake(node, name.upper(), certificate)
            handshake(node, "localhost", cluster.ca_file)
    assert shown["connection_string"].startswith(f"Endpoint=sb://{name}:{cluster.port};")
    assert samples(scrape(space), "raftbus_certificate_expiry_timestamp_seconds", use="namespace", bus=space.name)
    assert "PRIVATE" not in json.dumps(shown) + "".join(node.log() for node in cluster.nodes)
    assert cause(space, space.token(), Host=f"{name}:443") is None
    assert refusal_of(other, other.token(), Host=name) == "401 InvalidSignature"

    assert "has this host name already" in other.refusal("namespace", "update", other.name, "--host-name", name)
    assert "needs a host name" in other.refusal("namespace", "update", other.name, *files)
    assert "lacks the name b.test" in space.refusal("namespace", "update", space.name, "--host-name", "b.test")
    assert space.cli("namespace", "update", space.name, "--host-name=")["access"]["certificate"] is None
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(cluster.nodes[0], name, certificate)


@pytest.mark.threads
def test_keys_survive_rotation_an_issuer_that_is_down_and_a_restart(start_cluster, tmp_path):
    cluster = start_cluster(nodes=1)
    space, [node] = Space(cluster), cluster.nodes
    certificate, key = self_signed(tmp_path, "IP:127.0.0.1")
    with Provider(certificate, key) as provider:
        distrusted = cluster.run("issuer", "add", "own", "--url", provider.url)
        assert (distrusted.returncode, "certificate" in distrusted.stderr) == (0, True)
        assert cluster.cli("issuer", "update", "own", "--issuer-ca", certificate)["signing_keys"] == 1
        assign(space, "owner", "app")
        old = provider.access_token("app")
        assert cause(space, old) is None

        fetches = provider.order("rotate")
        new = provider.access_token("app")
        with ThreadPoolExecutor(8) as clients:
            assert set(clients.map(lambda _: cause(space, new), range(8))) == {None}
        assert provider.order("down") == fetches + 1

        node.stop()
        node.restart()
        wait_until("a finding", lambda: "issuer-unreachable" in cluster.run("cluster", "status", "--json").stdout)
        cluster.wait_healthy()
        assert cause(space, new) is None
        assert cause(space, old) == "503 the signing keys of the token's issuer cannot be fetched"
        assert samples(scrape(space), "raftbus_issuer_fetches_total", issuer="own", outcome="failed") >= [1]

        keys = tmp_path / "keys.json"
        provider.order("up")
        keys.write_text(json.dumps(provider.ask("/jwks")))
        assert cluster.cli("issuer", "update", "own", "--keys-file", keys)["keys_from"] == "operator"
        assert (cause(space, new), refusal_of(space, old)) == (None, "401 InvalidSignature")
        cluster.cli("issuer", "remove", "own", "--yes")
        assert (refusal_of(space, new), space.cli("role", "list")) == ("401 InvalidSignature", {"roles": []})
