"""Figures of communities, of one worker through time, and of a replay."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from ibcc.report.plots.model import matrix_panels, plot_matrix
from ibcc.report.plots.style import GREY, INK, axes, line_style, plain, plain_names
from ibcc.text import count, printable

if TYPE_CHECKING:
    from ibcc.crowd.communities import Communities
    from ibcc.crowd.trajectories import Trajectory
    from ibcc.evaluation.replay import Replay


def plot_prototypes(communities: "Communities", axs: Any = None) -> Any:
    """Each community's confusion matrix under its description. Returns an array of axes, one for each."""
    n_panels, classes, answers = len(communities), communities.classes, communities.answers
    if not n_panels:
        ax = axes(None if axs is None else np.ravel(axs)[0], (4, 1), grid=False)
        ax.text(0.5, 0.5, f"No worker gave {communities.min_labels} labels.", ha="center", va="center")
        ax.set_axis_off()
        return np.array([ax])
    axs = matrix_panels(n_panels, classes, answers, headroom=0.4) if axs is None else np.ravel(axs)
    for ax, matrix, row in zip(axs, communities.matrices, communities.summary().itertuples(), strict=False):
        plot_matrix(pd.DataFrame(matrix, classes, answers), ax)
        words = "\n".join(
            plain(line, 44) for line in textwrap.wrap(printable(row.description), 42, max_lines=5)
        )
        ax.set_title(
            f"Community {row.Index}: {count(row.workers, 'worker')}\n{words}", fontsize=9, loc="left"
        )
        ax.set_xlabel("Answer", fontsize=9)
        ax.set_ylabel("True class", fontsize=9)
    return axs


def plot_trajectory(trajectory: "Trajectory", ax: Axes | None = None) -> Axes:
    """A worker's accuracy at each of their labels with its interval, and for a few classes each sensitivity."""
    ax, table = axes(ax, (6.2, 3.8)), trajectory.table
    band = f"{100 * trajectory.level:g}% interval"
    ax.fill_between(
        table.index, table["accuracy_low"], table["accuracy_high"], color=INK, alpha=0.12, lw=0, label=band
    )
    ax.plot(
        table.index,
        table["accuracy"],
        color=INK,
        lw=2,
        label="accuracy",
        marker="o" if len(table) == 1 else "",
    )
    classes = trajectory.classes if len(trajectory.classes) <= 4 else []
    for position, (name, label) in enumerate(zip(classes, plain_names(classes, 30), strict=True)):
        style = line_style(position) | {"linestyle": line_style(1 + position % 3)["linestyle"]}
        ax.plot(table.index, table[f"sensitivity_{name}"], lw=1.2, label=f'on "{label}"', **style)
    ax.set(ylim=(0, 1.02), xlabel="The worker's labels, in order", ylabel="Right answers")
    ax.set_title(plain(trajectory.worker) + (f": {trajectory.trend}" if trajectory.trend else ""), loc="left")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_replay(replay: "Replay", ax: Axes | None = None) -> Axes:
    """Accuracy against labels used: the policy round by round, and the simple rules setting by setting."""
    ax = axes(ax, (6.2, 4.2))
    names = {
        "ibcc": "ibcc, round by round",
        "fixed-count": "fixed count, then vote",
        "vote-margin": "vote margin",
    }
    for position, (policy, name) in enumerate(names.items()):
        points = replay.curve[replay.curve["policy"] == policy]
        if len(points):
            look = line_style(position)
            ax.plot(points["labels_used"], points["accuracy"], marker=".", ms=5, label=name, **look)
    own, vote = replay.metrics.loc["ibcc"], replay.metrics.loc["all-labels-vote"]
    stop = f"ibcc stops, at {own.share_used:.0%} of the labels"
    ax.plot(own.labels_used, own.accuracy, "o", ms=9, mec="white", color=line_style(0)["color"], label=stop)
    ax.axhline(vote.accuracy, color=GREY, lw=1, zorder=1, label="vote on all labels")
    ax.set(xlim=(0, 1.02 * vote.labels_used), ylabel="Accuracy on the gold items")
    ax.set_xlabel("Simulated labels used" if replay.simulated else "Labels used")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
    ax.legend(fontsize=9, edgecolor="none")
    return ax
