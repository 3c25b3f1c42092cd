"""The sections of a question on which several options may be ticked."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ibcc.data.ticks import options_in
from ibcc.kinds.base import SETTLED
from ibcc.kinds.choice import MODELS, UNJUDGED, Choice
from ibcc.kinds.survey import Survey
from ibcc.kinds.ticks import YES, Ticks, is_checked, is_tick
from ibcc.report.blocks import Column, Columns, Grid, Note, Picture, Run, Section
from ibcc.report.plots.model import plot_matrix
from ibcc.report.plots.style import set_title
from ibcc.report.sections.choice import commonest_mistakes
from ibcc.report.sections.review import review_section, said_on
from ibcc.report.sections.workers import Breakdown, workers_section

_LONE = (
    " Items with one label and no gold are left out of the rates, as that label would only confirm itself."
)
_RATES = {"sensitivity": Column("Ticked when present", "share"), "upheld": Column("Ticks upheld", "share")}


def sections(result: Ticks, run: Run) -> list[Section | None]:
    def ticked(item: Any) -> dict[Any, str]:
        said = said_on(result.labels, item)
        return {row.worker: ", ".join(options_in(row.label)) or "nothing" for row in said.itertuples()}

    note = "Counts are against the consensus." + _LONE
    return [
        _options_section(result.options, run),
        workers_section(result, _RATES, note, run, _by_option(result.agreement)),
        _confusion_section(result, run),
        review_section(result.options, run, ticked),
    ]


def figures(result: Ticks) -> dict[str, Callable[[], Any]]:
    return {"confusion.png": partial(plot_option_confusion, result)}


def plot_option_confusion(result: Ticks | Survey, ax: Axes | None = None) -> Axes:
    """For the items that hold each option or species, how often workers ticked it, and each absent one."""
    rates = result.named_rates() if isinstance(result, Survey) else option_confusion(result.options)[0]
    return _plot_rates(rates, result.labels.simulated, ax)


def _plot_rates(rates: pd.DataFrame, simulated: bool, ax: Axes | None = None) -> Axes:
    ax = plot_matrix(rates.dropna(how="all") if rates.notna().any(axis=None) else rates, ax)
    ax.set(xlabel="Ticked", ylabel="Present, by the consensus")
    set_title(ax, "What workers ticked", simulated)
    return ax


def _options_section(options: Sequence[Choice], run: Run) -> Section:
    """How often each option was found, and how well."""
    table = option_table(options)
    if options[0].method not in MODELS:
        table = table.drop(columns="unsettled")
    for fitted in options:
        if fitted.comparison is not None and fitted.outcome != UNJUDGED:
            table.loc[fitted.labels.option, "auc"] = fitted.comparison.metrics.loc[fitted.held_out_row, "auc"]
            table.loc[fitted.labels.option, "outcome"] = fitted.outcome
    columns = {
        "option": Column("Option"),
        "found": Column("Items with it", "count"),
        "unsettled": Column("Unsettled either way", "count"),
        "ticks": Column("Ticks", "count"),
        **_RATES,
        "auc": Column("AUC on gold", "number"),
        "outcome": Column("The model"),
    }
    note = "An option is present on an item where the consensus has it, and a tick is upheld on such an item."
    files = f" Each item's list is in {run.file('consensus')}."
    return Section(
        "options",
        "Options",
        [Note(note + _LONE + files), Grid.of("Options", table.reset_index(), columns)],
        files={"options": table},
    )


def _confusion_section(result: Ticks, run: Run) -> Section:
    """Which options are taken for which."""
    rates, ticks = option_confusion(result.options)
    caption = (
        "Each row is the items that hold one option. It shows how often workers ticked that option, and how often "
        "each option that was absent."
    )
    picture = Picture.of(caption + _LONE, _plot_rates, rates, result.labels.simulated)
    note = f"All are in {run.file('confused_options')}."
    wrong = ticks * (1 - np.eye(len(ticks)))
    mistakes = commonest_mistakes(rates, wrong, "Present", "Ticked, though absent", note)
    pairs = pd.concat({"ticks": ticks.stack(), "share": rates.stack()}, axis=1)
    files = {"confused_options": pairs.rename_axis(["option", "ticked"]).query("ticks > 0")}
    return Section("crowd", "The crowd", [Columns([[picture], mistakes])], files=files)


def _by_option(rows: pd.DataFrame) -> Breakdown:
    titles = {"hits": "Ticked when present", "missed": "Missed", "false": "Ticked when absent"}
    columns = {"option": Column("Option")} | {key: Column(title, "count") for key, title in titles.items()}
    return Breakdown("Option by option", lambda workers: rows[rows.index.isin(workers)], columns)


def option_table(options: Sequence[Choice]) -> pd.DataFrame:
    """By option, commonest first: the items `found` and `unsettled`, the `ticks`, and how they agree.

    `sensitivity` is the share of labels that ticked it where the consensus has it, and `upheld` the share
    of its ticks that were on such items. Both count only labels that are `is_checked`.
    """
    rows = {}
    for fitted in options:
        found = (fitted.decisions == YES).to_numpy()
        checked = is_checked(fitted)
        ticks, present = is_tick(fitted.labels) & checked, found[fitted.labels.item] & checked
        hits = np.count_nonzero(ticks & present)
        rows[fitted.labels.option] = {
            "found": int(found.sum()),
            "unsettled": np.count_nonzero(fitted.proba.to_numpy().max(axis=1) < SETTLED),
            "ticks": int(is_tick(fitted.labels).sum()),
            "sensitivity": hits / present.sum() if present.any() else np.nan,
            "upheld": hits / ticks.sum() if ticks.any() else np.nan,
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("option")
    return table.sort_values(["found", "ticks"], ascending=False, kind="stable")


def option_confusion(options: Sequence[Choice]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Options by options: on items that hold the row's, the share and the number of labels that tick the column's.

    Off the diagonal, items that hold both are left out, as ticking either is then no mistake.
    """
    by_option = {fitted.labels.option: fitted for fitted in options}
    names = option_table(options).index

    def by_item(values_of: Callable[[Choice], np.ndarray]) -> np.ndarray:
        columns = {
            name: pd.Series(values_of(by_option[name]), by_option[name].labels.items) for name in names
        }
        return pd.DataFrame(columns).to_numpy(np.float32, na_value=0)

    present = by_item(lambda fitted: (fitted.decisions == YES).to_numpy(np.float32))
    ticks = by_item(
        lambda fitted: np.bincount(fitted.labels.item, is_tick(fitted.labels) & is_checked(fitted))
    )
    seen = by_item(lambda fitted: np.bincount(fitted.labels.item, is_checked(fitted)))

    def total(values: np.ndarray) -> pd.DataFrame:
        sums = present.T @ (values * (1 - present))
        np.fill_diagonal(sums, (present * values).sum(axis=0, dtype=np.float64))
        return pd.DataFrame(sums.round().astype(np.int64), names, names)

    n_ticks = total(ticks)
    return n_ticks / total(seen), n_ticks
