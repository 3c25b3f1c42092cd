"""The findings with which the page opens, whether the fit converged, and the record of how it was made."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from ibcc import __version__
from ibcc.data.labels import Labels
from ibcc.project.fitted import Fitted
from ibcc.project.questions import SETTLED
from ibcc.report.blocks import (
    Column,
    Columns,
    Facts,
    Findings,
    Heading,
    Note,
    Picture,
    Section,
    Table,
    Tiles,
    Warnings,
)
from ibcc.report.findings import MODELS, choices, top_probability
from ibcc.report.plots.model import plot_bound, plot_traces
from ibcc.text import count, percent, shorten

_MOST_NOTICES = 20
_SAMPLER_SETTINGS = ("draws", "chains", "warmup", "draw_memory")
_LIBRARIES = ("numpy", "numba", "pandas", "polars", "scipy", "matplotlib")
_MOST_PARAMETERS = 8


def findings_section(sentences: Sequence[str], notices: Sequence[str], *details: Any) -> Section:
    return Section("findings", "Findings", [Findings(sentences), warnings(notices), *details])


def warnings(notices: Sequence[str]) -> Warnings:
    distinct = list(dict.fromkeys(notices))
    more = [f"And {len(distinct) - _MOST_NOTICES:,} more."] if len(distinct) > _MOST_NOTICES else []
    return Warnings(distinct[:_MOST_NOTICES] + more)


def size_tiles(labels: Labels) -> dict[str, str]:
    sizes = {"labels used": len(labels), "items": len(labels.items), "workers": len(labels.workers)}
    return {caption: f"{size:,}" for caption, size in sizes.items()}


def question_overview(fitted: Fitted) -> list[Any]:
    """Headline figures, the classes, and how sure the model is."""
    from ibcc.report.plots.model import plot_certainty

    figures = size_tiles(fitted.labels)
    is_open = fitted.model.problem_.gold < 0
    certainty = []
    if fitted.method in MODELS and is_open.any() and len(fitted.model.classes_) > 1:
        figures["settled"] = percent(float(np.mean(top_probability(fitted)[is_open] >= SETTLED)))
        caption = f"Items without gold. Those at {SETTLED:.0%} or more, in blue, count as settled."
        certainty = [Picture.of(caption, plot_certainty, fitted.model)]
    if fitted.comparison is not None and fitted.held_out_row and fitted.cut is None:
        figures["right on held-out gold"] = percent(
            fitted.comparison.metrics.loc[fitted.held_out_row, "accuracy"]
        )
    return [Tiles(figures), Columns([[class_table(fitted)], certainty])]


def class_table(fitted: Fitted) -> Table:
    """How many items each class got, and how many of those are gold, or still unsettled."""
    problem = fitted.model.problem_
    decided, n_classes = problem.classes.get_indexer(fitted.decisions), len(problem.classes)
    frame = pd.DataFrame({"class": problem.classes, "n_items": np.bincount(decided, minlength=n_classes)})
    frame["share"] = frame["n_items"] / len(decided)
    if problem.has_gold:
        frame["gold"] = np.bincount(problem.gold[problem.gold >= 0], minlength=n_classes)
    if fitted.method in MODELS:
        frame["unsettled"] = np.bincount(decided[top_probability(fitted) < SETTLED], minlength=n_classes)
    columns = {
        "class": Column("Class"),
        "n_items": Column("Items", "count"),
        "share": Column("Share", "share"),
        "gold": Column("Gold", "count"),
        "unsettled": Column("Unsettled", "count"),
    }
    return Table.of("Classes", frame, columns)


def record_section(labels: Labels, model: Any, command: str | None) -> Section:
    """The command, settings and versions."""
    settings = {} if model is None else model.get_params()
    if settings.get("method") != "gibbs":
        settings = {name: value for name, value in settings.items() if name not in _SAMPLER_SETTINGS}
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    facts = {
        "Command": command,
        "Labels": ", ".join(source.name for source in labels.sources),
        "Model": None if model is None else type(model).__name__,
        "Settings": ", ".join(
            f"{name}={_setting(value)}" for name, value in settings.items() if value is not None
        ),
        "Versions": f"ibcc {__version__}, Python {platform.python_version()}, {libraries}",
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    }
    return Section("record", "Settings", [Facts({name: text for name, text in facts.items() if text})])


def _setting(value: Any) -> str:
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    return shorten(repr(value.tolist() if isinstance(value, np.ndarray) else value), 200)


def convergence_section(fitted: Fitted) -> Section | None:
    model: Any = fitted.model
    if not hasattr(model, "converged_"):
        return None
    if fitted.method == "gibbs":
        return Section("convergence", "Convergence", _mixing(model))
    state = "converged after" if model.converged_ else "had not converged when it stopped after"
    pictures, chosen = [], choices(fitted)
    if len(getattr(model, "bound_history_", ())) > 1:
        part = "" if len(model.bound_history_) == model.n_iter_ else " It shows one of the fit's stages."
        pictures = [Picture.of(f"The curve levels off as the fit converges.{part}", plot_bound, model)]
    explained = [Heading(f"What {fitted.method} chose, and why"), Findings(chosen)] if chosen else []
    note = Note(f"The fit {state} {count(model.n_iter_, 'iteration')}.")
    return Section("convergence", "Convergence", [note, Columns([pictures, explained])])


def _mixing(model: Any) -> list[Any]:
    figures, quality = model.diagnostics_, "well" if model.converged_ else "poorly"
    note = Note(
        f"The {count(model.chains, 'chain')} of {model.draws:,} draws mixed {quality}: "
        f"the worst R-hat is {figures['r_hat'].max():.3f}, where 1 is ideal, and the least effective sample "
        f"size (ESS) is {figures['ess'].min():,.0f}."
    )
    columns = {
        "parameter": Column("Parameter"),
        "r_hat": Column("R-hat", "number"),
        "ess": Column("ESS", "count"),
    }
    worst = Table.of(
        "Parameters that mixed worst", figures.nlargest(_MOST_PARAMETERS, "r_hat").reset_index(), columns
    )
    traces = Picture.of("Chains that have mixed overlap in one level band.", plot_traces, model)
    return [note, Columns([[traces], [worst]])]
