"""The results as Markdown that reads well in a terminal and can be pasted into the docs."""

from collections.abc import Iterator, Sequence

import rabbitmq
from figures import Figure
from results import OURS, PEER, Outcome, Results

TITLES = {OURS: "raftbus", PEER: f"RabbitMQ {rabbitmq.VERSION}"}


def format_value(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_cell(figure: Figure | None, outcome: Outcome | None) -> str:
    if figure is None:
        return outcome.absence if outcome else ""
    return " → ".join(format_value(value) for value in (figure.base, figure.value) if value is not None)


def judge(ours: Figure, theirs: Figure | None, is_full_size: bool) -> list[str]:
    """The cells for the ratio, the target and the verdict."""
    value, target = ours.value, ours.target
    base = theirs.value if ours.base is None and theirs else ours.base
    ratio = f"{value / base:.2f}x" if base and not isinstance(value, str) and not isinstance(base, str) else ""
    if target is None:
        return [ratio, "", ""]
    wanted = f"{'≥' if target.at_least else '≤'} {format_value(target.bound)}{'x' if target.of_ratio else ''}"
    unit = base if target.of_ratio else 1
    if unit is None or isinstance(unit, str):
        return [ratio, wanted, "no peer"]
    met = not isinstance(value, str) and (
        value >= target.bound * unit if target.at_least else value <= target.bound * unit
    )
    verdict = "met" if met else "**missed**"
    return [ratio, wanted, verdict if is_full_size else f"({verdict})"]


def rows_of(scenario: str, outcomes: dict[str, Outcome]) -> Iterator[list[str]]:
    figures = {broker: {each.title: each for each in outcome.figures} for broker, outcome in outcomes.items()}
    titles = dict.fromkeys(title for broker in TITLES for title in figures.get(broker, {}))
    for title in titles or [""]:
        pair = {broker: figures.get(broker, {}).get(title) for broker in TITLES}
        cells = [format_cell(figure, outcomes.get(broker)) for broker, figure in pair.items()]
        ours = pair[OURS]
        yield [scenario, title, *cells, *(judge(ours, pair[PEER], outcomes[OURS].is_full_size) if ours else [""] * 3)]


def align(lines: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first line is the head, and the first two columns are text."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        padded = [*map(str.ljust, cells[:2], widths), *map(str.rjust, cells[2:], widths[2:])]
        yield f"| {' | '.join(padded)} |"


def notes(results: Results) -> Iterator[str]:
    scenarios_under: dict[str, list[str]] = {}
    for broker, title in TITLES.items():
        outcomes = {scenario: each[broker] for scenario, each in results.items() if broker in each}
        if acknowledged := sum(outcome.total("acked") for outcome in outcomes.values()):
            lost = sum(outcome.total("lost") for outcome in outcomes.values())
            yield f"{title}: {acknowledged:,} messages acknowledged in the runs that finished, {lost} of them lost."
        for scenario, outcome in outcomes.items():
            scenarios_under.setdefault(f"{title}; {outcome.conditions}", []).append(scenario)
            if outcome.absence in ("failed", "cut off"):
                yield f"{title}, {scenario}: **{outcome.absence}**. {outcome.failure}".rstrip()
            if outcome.blemishes():
                yield f"{title}, {scenario}: {outcome.blemishes()}."
    for conditions, scenarios in scenarios_under.items():
        yield f"{conditions}: {', '.join(scenarios)}."
    if not all(outcome.is_full_size for outcomes in results.values() for outcome in outcomes.values()):
        yield "A verdict in parentheses is from a run that was scaled down."


def format_results(results: Results) -> str:
    lines = [["Scenario", "Measure", *TITLES.values(), "Ratio", "Target", "Verdict"]]
    for scenario, outcomes in results.items():
        lines += rows_of(scenario, outcomes)
    return "\n".join([*align(lines), "", *(f"- {note}" for note in notes(results))]) + "\n"
