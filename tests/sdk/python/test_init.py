"""`raftbus init` and `raftbus node issue`, and what a node makes of the files that it is given."""

import json
import shutil
import subprocess

import pytest

from installation import IS_CA, Installation, openssl_certificate

HOSTS = ["bus1.example.com", "bus2.example.com", "2001:db8::3"]


@pytest.fixture
def site(tmp_path):
    """Nothing runs in it, unless the test sets it up."""
    with Installation(tmp_path, 1) as installation:
        yield installation


def files_of(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def describe(certificate):
    return subprocess.check_output(["openssl", "x509", "-noout", "-text", "-in", certificate], text=True)


def test_each_folder_is_complete_and_holds_no_secret_but_its_own(site):
    site.do("init", *HOSTS, "--cluster", "prod", "--public-name", "*.bus.example.com,bus.example.com")
    context = json.loads((site.kit / "context.json").read_text())
    assert context["client_endpoint"] == "sb://bus.example.com"
    assert context["endpoints"][::2] == ["https://bus1.example.com:443", "https://[2001:db8::3]:443"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [site.kit, *site.kit.rglob("*")])

    etc = shutil.copytree(site.kit / "node-2", site.directory / "etc")
    assert "node 2 of the cluster prod" in site.do("config", "check", "--config", etc / "raftbus.conf")
    config = (etc / "raftbus.conf").read_text()
    assert "listen = {'0.0.0.0:5671', '0.0.0.0:443'}" in config
    assert "data_dir = '/var/lib/raftbus'" in config
    assert "DNS:bus2.example.com, DNS:*.bus.example.com, DNS:bus.example.com" in describe(etc / "server.pem")
    ca_key = (site.kit / "private/ca.pem").read_bytes().splitlines()[2]
    assert not any(ca_key in text or context["token"].encode() in text for text in files_of(etc).values())


def test_init_overwrites_nothing(site):
    site.do("init", *HOSTS)
    before = files_of(site.kit)
    assert "is not empty" in site.refusal("init", "other.example.com")
    assert files_of(site.kit) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a:5671"], "without a scheme, port or brackets"),
        (["a,DNS:b"], "is not a host name"),
        (["10.0.0.256"], "is not a host name"),
        (["a", "A"], "named twice"),
        (["a", "b", "--zone", "x"], "names 1 for 2 hosts"),
        (["a", "--ports", "443,7671"], "7671 is used twice"),
        (["a", "--valid-for", "365"], "is not a duration"),
        (["a", "--cluster", "Prod"], "lower-case"),
        (["a", "--set", "cache_mb=lots"], "'lots' is not a whole number"),
        (["a", "--ca", "ca.pem"], "give both --ca and --ca-key"),
    ],
)
def test_bad_options_leave_nothing_behind(site, arguments, cause):
    assert cause in site.refusal("init", *arguments)
    assert not site.kit.exists()


def test_a_further_node_gets_an_id_that_none_has_had(site):
    site.do("init", *HOSTS)
    assert "is node 1" in site.refusal("node", "issue", HOSTS[0])
    shutil.rmtree(site.kit / "node-3")
    before = files_of(site.kit / "node-1")
    assert "raftbus node add 4" in site.do("node", "issue", "bus4.example.com")
    assert files_of(site.kit / "node-1") == before
    config = site.kit / "node-4/raftbus.conf"
    site.do("config", "check", "--config", config)
    assert [line.split()[1] for line in config.read_text().splitlines() if line.startswith("peer ")] == ["1", "2", "4"]
    assert "https://bus4.example.com:443" in json.loads((site.kit / "context.json").read_text())["endpoints"]


def test_an_intermediate_ca_of_the_operator_signs_for_strict_clients(site):
    root, _ = openssl_certificate(site.directory, "root", *IS_CA)
    ca, key = openssl_certificate(site.directory, "team", *IS_CA, signer="root", key="rsa:2048")
    assert "its issuers must follow it" in site.refusal("init", "a", "--ca", ca, "--ca-key", key)
    alone = ca.read_text()
    ca.write_text(alone + root.read_text())
    [host] = site.set_up("--ca", ca, "--ca-key", key).hosts
    assert site.presented(host, ca_file=root)
    assert (site.etc(host) / "peer-ca.pem").read_text() == alone


@pytest.mark.parametrize(
    ("extensions", "cause"),
    [
        (["basicConstraints=critical,CA:FALSE"], "lacks basicConstraints CA:TRUE"),
        ([IS_CA[0]], "does not include key usage"),
        ([*IS_CA, "extendedKeyUsage=serverAuth"], "does not allow clientAuth"),
        ([*IS_CA, "nameConstraints=permitted;DNS:example.org"], "permitted subtree violation"),
    ],
)
def test_a_ca_that_cannot_serve_is_refused(site, extensions, cause):
    ca, key = openssl_certificate(site.directory, "ca", *extensions, "subjectKeyIdentifier=hash")
    assert cause in site.refusal("init", *HOSTS, "--ca", ca, "--ca-key", key)
    assert not site.kit.exists()


def test_the_operators_certificate_for_clients_is_checked_and_served(site):
    [host] = site.hosts
    root, other_key = openssl_certificate(site.directory, "root", *IS_CA)
    names = f"subjectAltName=DNS:bus.example.com,IP:{host}"
    certificate, key = openssl_certificate(site.directory, "public", names, signer="root")
    own = ["--certificate", certificate, "--certificate-key", key, "--certificate-ca", root]
    assert "does not belong to" in site.refusal("init", host, *own, "--certificate-key", other_key)
    assert "b.example.com is not among" in site.refusal("init", host, *own, "--public-name", "b.example.com")
    assert "--certificate-ca" in site.refusal("init", host, *own[:4])

    site.set_up(*own, "--public-name", "bus.example.com")
    assert site.presented(host, "bus.example.com") == certificate.read_text()
    site.do("ca", "add")
    assert root.read_text() in (site.kit / "ca.pem").read_text()


def test_a_node_refuses_bad_files_with_the_cause(site):
    site.do("init", *HOSTS, "--cluster", "prod")
    site.do("init", *HOSTS, "--cluster", "prod", "--dir", "foreign")
    own, second, foreign = files_of(site.kit / "node-1"), files_of(site.kit / "node-2"), site.directory / "foreign"
    end_now = ["openssl", "x509", "-in", "server.pem", "-signkey", "server.key", "-days", "0"]
    expired = subprocess.check_output(end_now, cwd=site.kit / "node-1")
    cases = {
        "does not belong to": {"peer.key": second["peer.key"]},
        "lacks the URI name raftbus://prod/node/1": {name: second[name] for name in ["peer.pem", "peer.key"]},
        "lacks the name bus1.example.com": {name: second[name] for name in ["server.pem", "server.key"]},
        "expired on": {"server.pem": expired},
        "would refuse": {"peer-ca.pem": (foreign / "ca.pem").read_bytes()},
        "is cut short": {"peer-ca.pem": own["peer-ca.pem"] + own["peer-ca.pem"][:8]},
        "is damaged": {"peer-ca.pem": own["peer-ca.pem"] + own["peer-ca.pem"].replace(b"MII", b"")},
        "holds no PEM certificate": {"server.pem": b""},
        "holds no PEM key": {"server.key": own["server.pem"]},
    }
    for cause, changes in cases.items():
        for name, content in (own | changes).items():
            (site.kit / "node-1" / name).write_bytes(content)
        assert cause in site.refusal("config", "check", "--config", site.kit / "node-1/raftbus.conf")
