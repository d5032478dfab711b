"""`raftbus geo drill`, on two real clusters."""

import json
import signal
import subprocess
from pathlib import Path

from cluster import PATIENCE_S, binary
from test_geo import two_regions

BRIEF = ["--duration", "300ms", "--yes"]


def namespaces(region):
    return [space["name"] for space in region.cli("namespace", "list")["namespaces"]]


def test_drills_measure_judge_and_leave_nothing_behind(tmp_path):
    with two_regions(tmp_path, 1) as a:
        b = a.regions[1]
        assert "needs a pairing" in a.run("geo", "drill", "--live", *BRIEF).stderr
        a.cli("geo", "pair")
        planned = b.cli("geo", "drill", "--rpo", "0", *BRIEF)
        assert planned["acknowledged"] == planned["sent"] > 0
        assert (planned["lost"], planned["duplicated"], planned["passed"]) == (0, 0, True)
        assert planned["primary"] == f"localhost:{a.port}"
        assert not (tmp_path / "promotions").exists()

        missed = a.run("geo", "drill", "--scenario", "cut-link", "--mode", "async", "--rpo", "0", "--json", *BRIEF)
        cut = json.loads(missed.stdout)
        assert (missed.returncode, cut["lost"], cut["passed"]) == (1, 0, False)
        assert "the RPO was missed" in missed.stderr
        assert cut["recovered"] > 0
        assert cut["failure"] in Path(cut["report"]).read_text()

        a.nodes[0].lend_to_dev()
        lost = a.cli("geo", "drill", "--scenario", "region-loss", "--live", "--rpo", "0", *BRIEF)
        assert (lost["namespace"], lost["lost"], lost["recovered"]) == ("default", 0, 0)
        assert (tmp_path / "promotions").read_text().startswith("default forced\n")
        assert a.cli("geo", "status")["role"] == "primary"
        assert a.cli("queue", "list")["queues"] == []

        command = [binary(), "geo", "drill", "--context", a.context, "--duration", "1m"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as interrupted:
            next(line for line in interrupted.stderr if "The canary starts" in line)
            interrupted.send_signal(signal.SIGINT)
            assert "interrupted" in interrupted.communicate(timeout=PATIENCE_S)[1]
        history = [(past["passed"], past.get("lost")) for past in a.cli("geo", "drills")["drills"]]
        assert history == [(False, None), (True, 0), (False, 0)]
        assert namespaces(a) == namespaces(b) == ["default"]
