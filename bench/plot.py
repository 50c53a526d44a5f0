"""Draws score against time, a panel for each table."""
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

import matplotlib
from matplotlib.figure import Figure

from measure import Timing


@dataclass
class Panel:
    title: str
    ours: list[Timing]
    peers: dict[str, Timing]
    truth: Optional[float]


def write_plot(path: Path, panels: list[Panel]) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(11, 5), layout="constrained")
    for place, panel in enumerate(panels):
        axes = figure.add_subplot(2, 4, place + 1, title=panel.title, xscale="log")
        best = max(run.result for run in [*panel.ours, *panel.peers.values()])
        axes.plot([run.seconds for run in panel.ours], [best - run.result for run in panel.ours],
                  "o-", label="fpgaml")
        for name, run in sorted(panel.peers.items()):
            axes.plot(run.seconds, best - run.result, "s" if name == "hc" else "x",
                      color="C1" if name == "hc" else "C3", label=f"bnlearn {name}")
        if panel.truth:
            axes.axhline(best - panel.truth, color="gray", linestyle=":", label="true network")
        axes.set_yscale("symlog", linthresh=100)
        axes.invert_yaxis()
        axes.xaxis.set_minor_formatter("")
    figure.legend(*axes.get_legend_handles_labels(), loc="center", bbox_to_anchor=(0.88, 0.28))
    figure.supxlabel("Seconds")
    figure.supylabel("BIC below the best found")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
