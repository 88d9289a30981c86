"""The figures of the papers' experiments, in docs/figures."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from benchmarks.convergence import FLOOR, Panels

FOLDER = Path(__file__).parents[1] / "docs" / "figures"
COLOURS = ("#0072b2", "#e69f00", "#999999")


def save(figure: Figure, name: str, title: str) -> None:
    figure.suptitle(title)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e8e8e8")
        axes.set_axisbelow(True)
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / f"{name}.png", dpi=90)


def box_plots(results: pd.DataFrame, by: str, name: str, title: str) -> None:
    """A panel for each measure, a group for each value of `by`, and a box for each model."""
    figure = Figure((10, 3.6), layout="constrained")
    groups, colours = results[by].unique(), dict(zip(results.model.unique(), COLOURS, strict=True))
    for axes, (measure, rows) in zip(figure.subplots(1, 3), results.groupby("measure", sort=False), strict=True):
        for shift, (model, colour) in enumerate(colours.items(), -1):
            axes.boxplot(
                [rows.value[(rows.model == model) & (rows[by] == group)] for group in groups],
                positions=np.arange(len(groups)) + 0.26 * shift,
                widths=0.21,
                patch_artist=True,
                boxprops={"facecolor": colour},
                medianprops={"color": "black"},
                flierprops={"markersize": 4, "markerfacecolor": colour, "markeredgewidth": 0},
            )
        axes.set(title=measure.upper(), xticks=range(len(groups)), xticklabels=groups)
    keys = [Patch(color=colour, label=model) for model, colour in colours.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    save(figure, name, title)


def gap_plots(panels: Panels, name: str, title: str) -> None:
    figure = Figure((10, 3.6), layout="constrained")
    for axes, (heading, curves) in zip(figure.subplots(1, 3, sharex=True, sharey=True), panels.items(), strict=True):
        for (solver, curve), colour in zip(curves.items(), COLOURS, strict=False):
            seconds, gaps = np.transpose(curve)
            axes.plot(seconds, np.minimum.accumulate(gaps).clip(min=FLOOR / 10), color=colour, label=solver)
        axes.axhline(1e-3, color="black", linestyle=":", linewidth=1, label="default tolerance")
        axes.set(title=heading, xscale="log", yscale="log", xlabel="seconds", ylim=(FLOOR, 1))
    figure.axes[0].set_ylabel("relative gap")
    figure.legend(handles=figure.axes[0].lines, loc="outside lower center", ncols=4, frameon=False)
    save(figure, name, title)
