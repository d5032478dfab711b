"""The latest outcome of each scenario on each broker. It lives in a JSON file, to which every run adds."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from figures import Figure, Target
from generator import Report

OURS, PEER = "raftbus", "rabbitmq"

# The generator itself fails a run that loses or corrupts a message. These it only counts.
BLEMISHES = ("refused", "duplicates", "reordered")


@dataclass
class Outcome:
    conditions: str  # the commit, the machine and the effort
    started: str
    load_average: float
    is_full_size: bool
    absence: str = ""  # why figures are lacking
    failure: str = ""
    figures: list[Figure] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)

    def total(self, name: str) -> int:
        return sum(report.get(name, 0) for report in self.reports)

    def blemishes(self) -> str:
        return ", ".join(f"{self.total(name):,} {name}" for name in BLEMISHES if self.total(name))


# By scenario, then by broker.
Results = dict[str, dict[str, Outcome]]


def load_results(path: Path) -> Results:
    results: Results = {}
    for scenario, brokers in json.loads(path.read_text() if path.exists() else "{}").items():
        for broker, outcome in brokers.items():
            figures = [Figure(**f | {"target": f["target"] and Target(**f["target"])}) for f in outcome["figures"]]
            results.setdefault(scenario, {})[broker] = Outcome(**outcome | {"figures": figures})
    return results


def save_results(results: Results, path: Path) -> None:
    plain = {name: {broker: asdict(each) for broker, each in outcomes.items()} for name, outcomes in results.items()}
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(plain, default=str, indent=1) + "\n")
    draft.replace(path)
