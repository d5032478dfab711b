"""What `cmake --install` lays out, each part in the program that reads it."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cluster import Cluster, binary
from machines import DEPLOY, ROOT, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", Path(binary()).parent, "--prefix", prefix)
    return prefix


def test_the_man_page_has_every_command_and_no_fault(prefix):
    command = ["man", "--warnings", "--local-file", prefix / "share/man/man1/raftbus.1.gz"]
    page = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"MANWIDTH": "200"})
    assert (page.returncode, page.stderr) == (0, "")
    nouns = re.findall(r"^  (\S+) \.\.\.  ", run(prefix / "bin/raftbus", "--help"), re.MULTILINE)
    helps = "".join(run(prefix / "bin/raftbus", noun, "--help") for noun in nouns)
    synopses = re.findall(r"^  (\S.*?)  ", helps, re.MULTILINE)
    assert len(synopses) > 30
    assert [synopsis for synopsis in synopses if f"raftbus {synopsis}\n" not in page.stdout] == []
    assert "--lock-duration DURATION" in page.stdout


def complete_in_bash(prefix, line):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _raftbus; printf "%s\\n" "${COMPREPLY[@]}"'
    return run("bash", "-c", script, prefix / "share/bash-completion/completions/raftbus", *line.split(" ")).split()


def complete_in_fish(prefix, line):
    script = prefix / "share/fish/vendor_completions.d/raftbus.fish"
    offers = run("fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", script, line, cwd=prefix / "lib")
    return [offer.partition("\t")[0] for offer in offers.splitlines()]


def complete_in_zsh(prefix, line):
    """Its completion runs only at a terminal. The shell there lists the offers, and then leaves."""
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; zstyle ':completion:*' verbose no"
        zpty -w shell 'compadd() { local -a found; builtin compadd -O found "$@"; print -l "" "OFF""ER "$^found; }'
        zpty -w shell 'offer() { zle complete-word; exit; }; zle -N offer; bindkey "^I" offer; echo REA""DY'
        zpty -r shell output '*READY*'
        zpty -w -n shell "$2"$'\t'
        zpty -r shell
    """
    output = run("zsh", "-f", "-c", script, "zsh", prefix / "share/zsh/vendor-completions", line, cwd=prefix / "lib")
    return re.findall(r"OFFER (\S+)", output)


@pytest.mark.parametrize("complete", [complete_in_bash, complete_in_fish, complete_in_zsh])
@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("raftbus subs", {"subscription"}),
        ("raftbus rule ", {"create", "list", "show", "delete", "replace", "try"}),
        ("raftbus --context c queue create topic --lock-d", {"--lock-duration"}),
        ("raftbus queue create orders --requires-s", {"--requires-session"}),
        ("raftbus serve --co", {"--config"}),
    ],
)
def test_a_shell_completes_commands_and_options(prefix, complete, line, offers):
    assert set(complete(prefix, line)) == offers


@pytest.mark.parametrize("unit", ["raftbus.service", "raftbus-backup.service"])
def test_a_unit_is_hardened(prefix, unit):
    """On systemd's scale of 100, what remains is mostly the network."""
    assert "OK" in run(
        "systemd-analyze", "security", "--offline=true", "--threshold=20", prefix / "lib/systemd/system" / unit
    )


def test_the_backup_script_keeps_the_newest_and_a_failure_costs_none(prefix, tmp_path):
    backups, key = tmp_path / "the backups", tmp_path / "the key"
    backups.mkdir()
    (backups / "notes").touch()
    key.touch(0o600)
    key.write_text(os.urandom(32).hex())
    command = [prefix / "bin/raftbus-backup", backups]
    environment = os.environ | {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "RAFTBUS_BACKUP_KEEP": "2"}
    with Cluster(tmp_path / "cluster", 1) as cluster:
        environment |= {"RAFTBUS_CONTEXT": cluster.context, "RAFTBUS_BACKUP_KEY_FILE": str(key)}
        made = [Path(re.search("kept as (.*)", run(*command, env=environment))[1]) for _ in range(3)]
        for fault in [{"RAFTBUS_BACKUP_KEEP": "0"}, {"RAFTBUS_CONTEXT": str(tmp_path / "missing")}]:
            assert subprocess.run(command, env=environment | fault).returncode != 0
        assert set(backups.iterdir()) == {backups / "notes", *made[1:]}
        assert cluster.run("backup", "verify", made[-1], "--key-file", key).returncode == 0
        assert cluster.run("backup", "verify", made[-1]).returncode == 1


def test_each_alert_fires_when_it_should():
    run("promtool", "test", "rules", ROOT / "tests/deploy/rules_test.yml")
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/raftbus-rules.yml").read_text())
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', (ROOT / "tests/deploy/rules_test.yml").read_text()))
