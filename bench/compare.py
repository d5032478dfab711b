"""Puts the same load on raftbus and on RabbitMQ in one sitting, and prints the ratios. See docs/performance.md."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import rabbitmq
from brokers import start_raftbus
from generator import LoadError, Report
from scenarios import SCENARIOS, Effort, Row
from tables import format_number, print_markdown

STARTERS = {"raftbus": start_raftbus, "rabbitmq": rabbitmq.start_rabbitmq}
TITLES = {"raftbus": "raftbus", "rabbitmq": f"RabbitMQ {rabbitmq.VERSION}"}

# The generator itself fails a run that loses or corrupts a message. These it only counts.
BLEMISHES = ("refused", "duplicates", "reordered")


@dataclass
class Outcome:
    """What one scenario gave on one broker: reports, or the reason why there are none."""

    reports: list[Report] = field(default_factory=list)
    absence: str = ""

    def median(self, row: Row) -> float:
        return float(statistics.median(report[row.field] for report in self.reports)) * row.scale

    def total(self, name: str) -> int:
        return sum(report[name] for report in self.reports)

    def blemishes(self) -> str:
        return ", ".join(f"{self.total(name):,} {name}" for name in BLEMISHES if self.total(name))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench-compare BENCH=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), help="scenarios to run")
    parser.add_argument("--brokers", nargs="+", choices=STARTERS, default=list(STARTERS), help="brokers to run")
    parser.add_argument("--seconds", type=float, default=8, help="length of a run (default: 8)")
    parser.add_argument("--runs", type=int, default=3, help="runs of which the median is taken (default: 3)")
    parser.add_argument("--dir", type=Path, default=Path("build"), help="a folder on the disk to use (default: build)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every run's full report here")
    arguments = parser.parse_args()
    if arguments.runs < 1 or arguments.seconds <= 0:
        parser.error("--runs and --seconds must be above 0")
    if not arguments.dir.is_dir():
        parser.error(f"--dir: {arguments.dir} is not a folder")
    return arguments


def measure(broker: str, scenario: str, effort: Effort, disk: Path) -> Outcome:
    print(f"{scenario}: {TITLES[broker]}", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=disk.resolve()) as directory,
        STARTERS[broker](Path(directory)) as cluster,
    ):
        try:
            return Outcome(SCENARIOS[scenario].measure(cluster, effort))
        except LoadError as error:
            print(error, file=sys.stderr)
            return Outcome(absence="failed")


def format_row(row: Row, outcomes: Sequence[Outcome]) -> list[str]:
    cells = [outcome.absence or format_number(outcome.median(row)) for outcome in outcomes]
    ours, theirs = outcomes
    ratio = "" if ours.absence or theirs.absence else f"{ours.median(row) / theirs.median(row):.2f}x"
    return [row.title, *cells, ratio, "higher" if row.higher_is_better else "lower"]


def print_table(results: dict[str, dict[str, Outcome]]) -> None:
    lines = [["Three nodes, 1 KiB, every send synced", *TITLES.values(), "Ratio", "Better is"]]
    for scenario, outcomes in results.items():
        lines += [format_row(row, list(outcomes.values())) for row in SCENARIOS[scenario].rows]
    print_markdown(lines)


def print_verdicts(results: dict[str, dict[str, Outcome]]) -> bool:
    """Returns whether every run finished without loss, and raftbus's without a blemish."""
    sound = True
    for broker, title in TITLES.items():
        outcomes = {scenario: results[scenario][broker] for scenario in results}
        if acknowledged := sum(outcome.total("acked") for outcome in outcomes.values()):
            lost = sum(outcome.total("lost") for outcome in outcomes.values())
            print(f"{title}: {acknowledged:,} messages acknowledged in the runs above, {lost} of them lost.")
        for scenario, outcome in outcomes.items():
            if outcome.absence == "failed":
                print(f"{title}, {scenario}: failed. The generator's report is further up.")
                sound = False
            elif outcome.blemishes():
                print(f"{title}, {scenario}: {outcome.blemishes()}.")
                sound = sound and broker != "raftbus"
    return sound


def main() -> int:
    arguments = parse_arguments()
    absent = {broker: "not run" for broker in STARTERS if broker not in arguments.brokers}
    if "rabbitmq" not in absent and not rabbitmq.install_rabbitmq():
        absent["rabbitmq"] = "missing"
    load_before = os.getloadavg()[0]
    effort = Effort(arguments.seconds, arguments.runs)

    # The brokers take turns, so that a change in the machine's other work hits both.
    results = {
        scenario: {
            broker: Outcome(absence=absent[broker])
            if broker in absent
            else measure(broker, scenario, effort, arguments.dir)
            for broker in STARTERS
        }
        for scenario in arguments.only
    }

    print()
    print_table(results)
    print(f"\n{os.cpu_count()} cores; the load average was {load_before:.2f} before the first run.")
    if arguments.json:
        arguments.json.write_text(json.dumps(results, default=vars, indent=2) + "\n")
    return 0 if print_verdicts(results) else 1


if __name__ == "__main__":
    sys.exit(main())
