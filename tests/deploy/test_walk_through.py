"""`raftbus init` on three machines, behind HAProxy and watched by Prometheus, with deploy/'s own files."""

import json
import re
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from cluster import PATIENCE_S, SANITIZER_REPORT, binary, wait_until
from machines import DEPLOY, ROOT, Network, run
from observing import events

HERE = Path(__file__).parent
HOSTS = ["bus1", "bus2", "bus3"]
FRONT = "bus.example.com"


def raftbus(site, *arguments):
    return json.loads(site.office.run(binary(), *arguments, "--json"))


def ask_prometheus(site, path, **parameters):
    url = f"http://127.0.0.1:9090/api/v1/{path}?{urlencode(parameters)}"
    answer = site.office.attempt("curl", "--silent", "--fail", url)
    return answer and json.loads(answer)["data"]


def start_node(site, machine):
    site.processes[machine.name] = machine.start(
        "raftbus", binary(), "serve", "--config", f"{machine.name}/raftbus.conf"
    )


def stop_node(site, machine):
    site.processes[machine.name].terminate()
    assert site.processes[machine.name].wait(PATIENCE_S) == 0, machine.log("raftbus")


def await_health(site):
    wait_until("a healthy cluster", lambda: raftbus(site, "cluster", "status")["healthy"])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The operator, the applications and Prometheus are in the office."""
    directory = tmp_path_factory.mktemp("site")
    with Network(directory, "office", FRONT, *HOSTS) as network:
        office, proxy, *nodes = map(network.add, network.addresses)
        site = SimpleNamespace(office=office, proxy=proxy, nodes=nodes, processes={}, directory=directory)
        site.ca_file = str(directory / "raftbus-cluster/ca.pem")

        settings = [f"--set=trusted_proxies={proxy.address}", "--set=metrics_listen=0.0.0.0:9671"]
        office.run(binary(), "init", *HOSTS, "--public-name", FRONT, "--data-dir", "data", *settings)
        for number, node in enumerate(nodes, 1):
            shutil.copytree(directory / f"raftbus-cluster/node-{number}", directory / node.name)
            start_node(site, node)
        network.variables["RAFTBUS_CONTEXT"] = "raftbus-cluster/context.json"
        wait_until("the founding", lambda: office.attempt(binary(), "cluster", "found"))
        connection_string = raftbus(site, "namespace", "create", "default")["connection_string"]
        assert re.fullmatch(
            rf"Endpoint=sb://{FRONT}/?;SharedAccessKeyName=\w+;SharedAccessKey=[^;]+", connection_string
        )
        network.variables["SERVICEBUS_CONNECTION_STRING"] = connection_string
        raftbus(site, "queue", "create", "orders")
        await_health(site)

        # Root is the only user in these namespaces.
        proxy.start("haproxy", "haproxy", "-f", DEPLOY / "haproxy/haproxy.cfg", HAPROXY_USER="root")
        office.start(
            "prometheus",
            "prometheus",
            f"--config.file={DEPLOY}/prometheus/prometheus.yml",
            "--storage.tsdb.path=prometheus",
            "--web.listen-address=127.0.0.1:9090",
        )
        health = ["curl", "--silent", "--fail", "--cacert", site.ca_file, f"https://{FRONT}/$health"]
        wait_until("HAProxy", lambda: office.attempt(*health))
        yield site

        for node in nodes:
            site.processes[node.name].terminate()
        for node in nodes:
            assert site.processes[node.name].wait(PATIENCE_S) == 0, node.log("raftbus")
            assert not SANITIZER_REPORT.search(node.log("raftbus"))


# Each trusts the CA as docs/deployment.md says.


def python_client(site, queue):
    return site.office.run(sys.executable, HERE / "client.py", queue, site.ca_file, REQUESTS_CA_BUNDLE=site.ca_file)


def javascript_client(site, queue):
    return site.office.run("node", HERE / "client.js", queue, NODE_EXTRA_CA_CERTS=site.ca_file)


def go_client(site, queue):
    run("go", "build", "-C", ROOT / "tests/sdk/go", "-o", site.directory / "client", "./production")
    return site.office.run("./client", queue, SSL_CERT_FILE=site.ca_file)


def java_client(site, queue):
    store = ["-keystore", "trust.p12", "-storepass", "changeit"]
    site.office.run("keytool", "-importcert", "-noprompt", "-alias", "raftbus", "-file", site.ca_file, *store)
    trust = ["-Djavax.net.ssl.trustStore=trust.p12", "-Djavax.net.ssl.trustStorePassword=changeit"]
    classes = f"{ROOT}/build/java/classes:{ROOT}/build/java/lib/*:{ROOT}/tests/sdk/java"
    return site.office.run("java", "-XX:TieredStopAtLevel=1", *trust, "-cp", classes, "Production", queue)


@pytest.mark.parametrize("client", [python_client, javascript_client, go_client, java_client])
def test_an_sdk_administers_sends_and_receives(site, client):
    queue = client.__name__
    assert client(site, queue).splitlines() == ["1", "hello"]
    assert raftbus(site, "queue", "show", queue)["counts"]["active"] == 0
    [line] = [line for node in site.nodes for line in events(node.log("raftbus"), msg="audit", target=f"/{queue}")]
    assert (line["key"], line["outcome"]) == ("RootManageSharedAccessKey", "done")
    assert line["client"].startswith(f"{site.office.address}:")


def test_plain_text_through_the_proxy_is_refused(site):
    assert "plain text is taken only from loopback" in site.office.run("curl", "--silent", f"http://{FRONT}:443/")


def test_prometheus_has_all_that_the_rules_and_the_dashboard_name(site):
    def query(expression):
        answer = ask_prometheus(site, "query", query=expression)
        return answer and [series["value"][1] for series in answer["result"]]

    wait_until("a scrape of each node", lambda: query("raftbus_ready") == ["1"] * 3)
    wait_until("the recording rules", lambda: query('partition:raftbus_messages_enqueued:total{entity="orders"}'))
    dashboard = (DEPLOY / "grafana/raftbus.json").read_text()
    rules = (DEPLOY / "prometheus/raftbus-rules.yml").read_text()
    named = set(re.findall(r"\b(?:partition:)?(?:raftbus|process)_[\w:]+", dashboard + rules))
    manual = (ROOT / "docs/monitoring.md").read_text()
    absent = {name for name in named if re.search("_(geo|issuer|event)_", name)}  # no pairing, issuer or webhook here
    assert [name for name in absent if f"`{name}`" not in manual] == []
    named -= absent
    assert len(named) > 30
    wait_until("every metric", lambda: named <= set(ask_prometheus(site, "label/__name__/values")))

    variables = {"$job": "raftbus", "$bus": ".*", "$entity": ".*", "$__rate_interval": "1m"}
    for panel in json.loads(dashboard)["panels"]:
        for target in panel.get("targets", []):
            values = query(re.sub(r"\$\w+", lambda found: variables[found[0]], target["expr"]))
            assert isinstance(values, list), target
            assert values or panel["type"] != "stat", target
    loaded = [rule for group in ask_prometheus(site, "rules")["groups"] for rule in group["rules"]]
    assert [rule["name"] for rule in loaded if rule["health"] == "err" or rule.get("state") == "firing"] == []


def test_every_metric_is_well_formed_and_documented(site):
    manual = (ROOT / "docs/monitoring.md").read_text()
    for node in site.nodes:
        text = site.office.run("curl", "--silent", f"http://{node.name}:9671/$metrics")
        run("promtool", "check", "metrics", input=text, stdin=None)
        assert [name for name in re.findall(r"^# TYPE (\w+)", text, re.MULTILINE) if f"`{name}`" not in manual] == []


def test_the_proxy_leads_around_a_node_that_has_stopped(site):
    stop_node(site, site.nodes[0])
    assert python_client(site, "meanwhile").splitlines() == ["1", "hello"]
    wait_until("HAProxy to notice", lambda: "nodes/bus1 is DOWN" in site.proxy.log("haproxy"))
    start_node(site, site.nodes[0])
    wait_until("its return", lambda: "nodes/bus1 is UP" in site.proxy.log("haproxy"))
    await_health(site)
