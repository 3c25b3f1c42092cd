"""Figures of combinatorial fusion: rank-score functions, diversity, and what it gains."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ibcc.fusion.cfa.diversity import diversity_rank_score, rank_score_function
from ibcc.report.plots.style import BLUE, GREY, INK, VERMILION, axes, line_style, plain, plain_names, thinned

if TYPE_CHECKING:
    from ibcc.fusion.cfa.search import Search

MOST_POINTS = 400
MOST_NAMES = 20


def plot_rank_score(scores: Any, ax: Axes | None = None, normalise: str | None = "min-max") -> Axes:
    """Each system's scores against their rank. The gap between two curves is their cognitive diversity."""
    curves = rank_score_function(scores, normalise)
    shown = curves.iloc[thinned(len(curves), MOST_POINTS)]
    named = curves.shape[1] <= MOST_NAMES
    ax = axes(ax, (5.0, 3.4 + 0.1 * named * curves.shape[1]))
    for position, (name, curve) in enumerate(shown.set_axis(plain_names(shown, 24), axis=1).items()):
        look = line_style(position) if named else {"color": BLUE, "alpha": 0.3}
        ax.plot(curve, label=name, marker="o" if len(curves) <= 30 else "", markersize=3.5, **look)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    scaled = normalise not in (None, "none")
    ax.set(title="Rank-score functions", xlabel="Rank", ylabel="Normalised score" if scaled else "Score")
    if named:
        ax.legend(frameon=False, fontsize=9, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2)
    return ax


def plot_diversity_rank_score(scores: Any = None, ax: Axes | None = None, **options: Any) -> Axes:
    """Pairs of systems from the most diverse to the least.

    Takes what `diversity_rank_score` does, or a series with each pair's diversity.
    """
    if isinstance(scores, pd.Series):
        diversity = scores.sort_values(ascending=False, kind="stable")
    else:
        diversity = diversity_rank_score(scores, **options)["diversity"]
    ax = axes(ax)
    at, named = thinned(len(diversity), MOST_POINTS), len(diversity) <= MOST_NAMES
    ax.plot(
        at + 1,
        diversity.iloc[at],
        color=BLUE,
        marker="o" if len(at) <= 60 else "",
        markersize=4,
        clip_on=False,
    )
    if named:
        parts = [name if isinstance(name, tuple) else (name,) for name in diversity.index]
        names = [" & ".join(plain(one, 14) for one in part) for part in parts]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(at + 1, names, **(slant if sum(map(len, names)) > 48 else {}))
    ax.set(title="Diversity rank-score function", ylabel="Cognitive diversity", ylim=(0, None))
    ax.set_xlabel("Pair, most diverse first" if named else "Rank of the pair")
    return ax


def plot_fusion_gain(search: "Search", ax: Axes | None = None) -> Axes:
    """Each combination's held-out gain over its best member, against its members' diversity."""
    ax, table = axes(ax, (6.6, 4.2)), search.table
    crowded = len(table) > MOST_POINTS
    ax.axhline(0, color=GREY, linewidth=1)
    for method, colour, marker in ("score", BLUE, "o"), ("rank", VERMILION, "^"):
        ax.scatter(
            "diversity",
            "gain",
            data=table[table["method"] == method],
            s=7 if crowded else 22,
            color=colour,
            marker=marker,
            alpha=0.35 if crowded else 0.7,
            linewidths=0,
            rasterized=crowded,
            label=f"{method.capitalize()} combination",
        )
    best = search.best
    reach = [[best["gain"] - best["gain_low"]], [best["gain_high"] - best["gain"]]]
    ax.errorbar(
        best["diversity"], best["gain"], reach, fmt="D", color=INK, capsize=3, label="Chosen, 95% interval"
    )
    ax.set(title="Gain from fusion", xlabel="Mean cognitive diversity of the members")
    ax.set_ylabel(f"Held-out {search.measure} less the best member's")
    ax.legend(frameon=False, fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3)
    return ax
