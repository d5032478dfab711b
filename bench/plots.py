"""Throughput against latency, from the paced runs of the `curve` scenario."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from results import OURS, PEER, Outcome
from tables import TITLES

STYLES = {OURS: {"color": "#0b62a4", "marker": "o"}, PEER: {"color": "#d9730d", "marker": "s"}}


def plot_curves(outcomes: Mapping[str, Outcome], path: Path) -> None:
    curves = {broker: [r for r in each.reports if "rate" in r["options"]] for broker, each in outcomes.items()}
    if not any(curves.values()):
        return
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle("Send to receive at rising rates: three nodes, one queue, 1 KiB, every send synced")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, rank in zip(panels, ("p50", "p99"), strict=True):
        for broker, reports in curves.items():
            if reports:
                rates = [report["msgs_per_s"] for report in reports]
                waits = [report[f"receive_{rank}_us"] / 1000 for report in reports]
                panel.loglog(rates, waits, label=TITLES[broker], markersize=4, **STYLES[broker])
        panel.set(title=rank, xlabel="Messages per second")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter(NullFormatter())
        panel.grid(color="#e4e4e4")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Milliseconds")
    panels[0].legend(frameon=False, loc="upper left")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "raftbus"}):  # small, and the same for the same figures
        figure.savefig(path, metadata={"Date": None})
