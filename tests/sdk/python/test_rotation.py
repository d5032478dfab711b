"""Certificates, the CA and operators change on a running cluster, by the procedures of docs/operations.md."""

import hashlib
import json
import re
import secrets
import shutil
import signal
import ssl

import pytest

from cluster import wait_until
from installation import Installation


@pytest.fixture
def site(tmp_path):
    with Installation(tmp_path) as installation:
        yield installation.set_up()


@pytest.fixture
def single(tmp_path):
    with Installation(tmp_path, 1) as installation:
        yield installation.set_up()


def fingerprints(path):
    blocks = re.findall(r"-----BEGIN CERTIFICATE.*?END CERTIFICATE-----", path.read_text(), re.DOTALL)
    return [hashlib.sha256(ssl.PEM_cert_to_DER_cert(block)).hexdigest() for block in blocks]


def roll_out(site, instructions, hosts=None):
    """Copies the files, and waits until the nodes have taken them up by themselves."""
    site.copy(instructions, hosts)
    for use in ["server", "peer", "peer-ca"]:
        expected = {node: fingerprints(site.etc(host) / f"{use}.pem") for node, host in enumerate(site.hosts, 1)}
        wait_until(f"the nodes to use their {use}.pem", lambda use=use, expected=expected: site.in_use(use) == expected)


def test_certificates_the_ca_and_operators_rotate_under_load(site):
    old_ca = shutil.copy(site.kit / "ca.pem", site.directory)
    with site.load():
        roll_out(site, site.do("certificate", "renew"))
        for host in site.hosts:
            assert site.presented(host) == (site.etc(host) / "server.pem").read_text()

        assert "`raftbus ca add`" in site.refusal("ca", "switch", "--yes")
        both = site.do("ca", "add")
        roll_out(site, both, site.hosts[:2])
        assert "node 3 does not trust the new CA" in site.refusal("ca", "switch", "--yes")
        assert "`raftbus ca switch`" in site.refusal("ca", "drop", "--yes")
        roll_out(site, both)

        assert "--yes" in site.refusal("ca", "switch")
        reissued = site.do("ca", "switch", "--yes")
        roll_out(site, reissued, site.hosts[1:])
        assert "node 1 still has a certificate of the old CA" in site.refusal("ca", "drop", "--yes")
        roll_out(site, reissued)
        assert not any("no longer trusted" in site.log(host) for host in site.hosts)

        roll_out(site, site.do("ca", "drop", "--yes"))
        wait_until("the old links to end", lambda: any("no longer trusted" in site.log(host) for host in site.hosts))
        wait_until("a healthy cluster", lambda: site.get("cluster")["healthy"])
        assert len(fingerprints(site.kit / "ca.pem")) == 1
        with pytest.raises(ssl.SSLCertVerificationError):
            site.presented(site.hosts[0], ca_file=old_ca)

        first = site.token()
        site.do("operator", "create", "ada", "--save", "ada.json")
        site.do("operator", "revoke", "admin", "--yes", context="ada.json")
        (site.directory / "ada.json").replace(site.kit / "context.json")
        for host in site.hosts:
            assert site.request(host, "GET", "/$api/cluster", first)[0] == 401
            assert site.request(host, "GET", "/$api/cluster", site.token())[0] == 200


def test_a_context_that_is_saved_beside_the_ca_can_move_with_it(single):
    """As for the daily backups, whose user cannot read the operator's directory."""
    single.do("operator", "create", "backup", "--save", str(single.kit / "backup.json"))
    moved = single.directory / "moved"
    moved.mkdir()
    for name in ["backup.json", "ca.pem"]:
        (single.kit / name).rename(moved / name)
    assert "backup (you)" in single.do("operator", "list", context="moved/backup.json")


def test_bad_files_leave_the_earlier_in_use_and_are_reported(single):
    [host] = single.hosts
    certificate, before = single.etc(host) / "server.pem", single.presented(host)
    single.do("certificate", "renew")
    renewed = (single.kit / "node-1/server.pem").read_text()
    for text, cause in [(renewed[:300], "is cut short"), (renewed, "does not belong to")]:
        certificate.write_text(text)
        single.processes[host].send_signal(signal.SIGHUP)
        wait_until("the log to say why", lambda cause=cause: cause in single.log(host))
        assert cause in single.findings()["server-files-refused", 1]["cause"]
        assert single.presented(host) == before
    metrics = single.request(host, "GET", "/$metrics", single.token())[1]
    assert 'raftbus_certificate_files_refused{for="clients"} 1\n' in metrics

    shutil.copy(single.kit / "node-1/server.key", single.etc(host))
    wait_until("the new certificate", lambda: single.presented(host) == renewed)
    assert ("server-files-refused", 1) not in single.findings()


@pytest.mark.threads
def test_files_behind_a_symbolic_link_are_followed_and_their_expiry_is_told(single):
    """As Kubernetes updates a mounted secret: the link in the middle is replaced."""
    [host] = single.hosts
    etc = single.etc(host)

    def mount(name, lifetime):
        single.do("certificate", "renew", "--valid-for", lifetime)
        shutil.copytree(single.kit / "node-1", etc / name)
        (etc / "next").symlink_to(name)
        (etc / "next").replace(etc / "..data")

    mount("first", "1h")
    for name in ["server.pem", "server.key", "peer.pem", "peer.key"]:
        (etc / name).unlink()
        (etc / name).symlink_to(f"..data/{name}")
    expiries = {("server-certificate-expiry", 1), ("peer-certificate-expiry", 1)}
    wait_until("the warnings", lambda: expiries <= single.findings().keys())
    assert "raftbus certificate renew" in single.do("cluster", "status")
    ends_ms = single.ask("certificate", "list")["certificates"][0]["expires_ms"]
    metrics = single.request(host, "GET", "/$metrics", single.token())[1]
    assert float(re.search(r'expiry_timestamp_seconds\{use="server"\} (\S+)', metrics)[1]) == ends_ms / 1000

    mount("second", "90d")
    wait_until("the warnings to end", lambda: not expiries & single.findings().keys())
    assert single.presented(host) == (etc / "second/server.pem").read_text()


def test_a_revocation_lasts_and_a_config_lets_one_back_in(site):
    first, (one, two, three) = site.token(), site.hosts
    assert "is the last operator" in site.refusal("operator", "revoke", "admin", "--yes")
    assert "exists already" in site.refusal("operator", "create", "Admin")
    assert "takes only" in site.refusal("operator", "create", "two words")
    assert "no operator 'ada'" in site.refusal("operator", "revoke", "ada", "--yes")
    lost = site.do("operator", "create", "ada").strip()
    listed = site.ask("operator", "list")
    assert [(each["name"], each["source"]) for each in listed["operators"]] == [("ada", "catalog"), ("admin", "config")]
    assert listed["you"] == "admin"

    site.stop(three)
    site.do("operator", "revoke", "admin", "--yes")
    assert "it is wrong, or was revoked" in site.refusal("operator", "list")
    shutil.rmtree(site.etc(three) / "data")
    site.start(three)
    assert wait_until("an answer", lambda: site.request(three, "PUT", "/$api/operators/eve", first)[0]) == 401
    wait_until("a healthy cluster", lambda: json.loads(site.request(one, "GET", "/$api/cluster", lost)[1])["healthy"])

    site.stop(one)
    rescue = secrets.token_hex(32)
    with (site.etc(one) / "raftbus.conf").open("a") as config:
        config.write(f'operator "rescue" {{ token_sha256 = "{hashlib.sha256(rescue.encode()).hexdigest()}" }}\n')
    site.start(one)
    context = site.kit / "context.json"
    context.write_text(context.read_text().replace(first, rescue))
    wait_until("the node", lambda: site.request(one, "GET", "/$health", "")[0] == 200)
    wait_until("a healthy cluster", lambda: site.get("cluster")["healthy"])
    assert site.request(one, "GET", "/$api/operators", first)[0] == 401
    found = site.do("operator", "create", "grace").strip()
    for name in ["ada", "rescue"]:
        assert site.request(two, "DELETE", f"/$api/operators/{name}", found)[0] == 200
    for host in site.hosts:
        statuses = [site.request(host, "GET", "/$api/operators", token)[0] for token in [first, lost, rescue, found]]
        assert statuses == [401, 401, 401, 200]
