"""The sections that are particular to a survey or multiple-answer task."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.view import normalised
from ibcc.data.ids import encode
from ibcc.metrics.intervals import wilson
from ibcc.project.fitted import Fitted
from ibcc.project.questions import YES
from ibcc.report.blocks import Column, Columns, Note, Picture, Section, Table, Workers, name_of
from ibcc.report.findings import MODELS, UNJUDGED, outcome
from ibcc.report.plots.model import plot_option_confusion
from ibcc.report.sections.choice import commonest_mistakes
from ibcc.report.sections.workers import MOST_ENTRIES, coverage, entry_rows, most_telling, worker_data
from ibcc.report.surveys import is_checked, is_tick, option_confusion, option_table
from ibcc.report.tables import Entries

_LONE = (
    " Items with one label and no gold are left out of the rates, as that label would only confirm itself."
)
_BY_OPTION = [
    Column("Option"),
    Column("Present", "count"),
    Column("Ticked", "count"),
    Column("Missed", "count"),
    Column("Ticked when absent", "count"),
]


def options_section(options: Sequence[Fitted], suffix: str | None) -> Section:
    """How often each option was found, and how well."""
    table = option_table(options)
    if options[0].method not in MODELS:
        table = table.drop(columns="unsettled")
    for fitted in options:
        if fitted.comparison is not None and (result := outcome(fitted)) != UNJUDGED:
            table.loc[fitted.labels.option, "auc"] = fitted.comparison.metrics.loc[fitted.held_out_row, "auc"]
            table.loc[fitted.labels.option, "outcome"] = result
    columns = {
        "option": Column("Option"),
        "found": Column("Items with it", "count"),
        "unsettled": Column("Unsettled either way", "count"),
        "ticks": Column("Ticks", "count"),
        "sensitivity": Column("Ticked when present", "share"),
        "upheld": Column("Ticks upheld", "share"),
        "auc": Column("AUC on gold", "number"),
        "outcome": Column("The model"),
    }
    note = "An option is present on an item where the consensus has it, and a tick is upheld on such an item."
    files = f" Each item's list is in consensus.{suffix}." if suffix else ""
    return Section(
        "options", "Options", [Note(note + _LONE + files), Table.of("Options", table.reset_index(), columns)]
    )


def confusion_section(options: Sequence[Fitted]) -> Section:
    """Which options are taken for which."""
    rates, ticks = option_confusion(options)
    caption = (
        "Each row is the items that hold one option. It shows how often workers ticked that option, and how often "
        "each option that was absent."
    )
    mistakes = commonest_mistakes(rates, ticks * (1 - np.eye(len(ticks))), "Present", "Ticked, though absent")
    return Section(
        "crowd",
        "The crowd",
        [Columns([[Picture.of(caption + _LONE, plot_option_confusion, options)], mistakes])],
    )


def option_workers_section(options: Sequence[Fitted], suffix: str | None) -> Section:
    """Each worker's ticks against the consensus, over all options and for each."""
    workers = encode(pd.concat([fitted.labels.workers.to_series() for fitted in options]))[1]
    positions = [workers.get_indexer(fitted.labels.workers) for fitted in options]
    totals, n_labels = np.zeros((len(workers), 2, 2), np.int64), np.zeros(len(workers), np.int64)
    for fitted, position in zip(options, positions, strict=True):
        totals[position] += _agreement(fitted)
        n_labels[position] = np.maximum(n_labels[position], np.bincount(fitted.labels.worker))
    priority = most_telling(n_labels, np.zeros(len(workers), np.bool_))
    by_option = np.zeros((len(priority), len(options), 2, 2), np.int32)
    for at, fitted in enumerate(options):
        own = fitted.labels.workers.get_indexer(workers[priority])
        by_option[own >= 0, at] = _agreement(fitted)[own[own >= 0]]
    crowd = normalised(totals.sum(axis=0) + 1e-12)
    n_matrices = int(np.searchsorted(np.cumsum(4 + _is_active(by_option).sum(axis=1)), MOST_ENTRIES))
    details: list[Any] = [_detail(counts, crowd) for counts in by_option[:n_matrices]] + [{}] * (
        len(priority) - n_matrices
    )
    (_, false), (missed, hits) = totals[priority].transpose(1, 2, 0)
    shown = pd.DataFrame(
        {"n_labels": n_labels[priority], "ticks": hits + false, "present": hits + missed}, workers[priority]
    )
    shown = shown.assign(sensitivity=hits / shown["present"], upheld=hits / shown["ticks"])
    columns = {
        "worker": Column("Worker"),
        "n_labels": Column("Labels", "count"),
        "ticks": Column("Ticks checked", "count"),
        "sensitivity": Column("Ticked when present", "share"),
        "upheld": Column("Ticks upheld", "share"),
    }
    data = worker_data(shown, columns, details, suffix) | {
        "communities": [],
        "classes": ["absent", "present"],
        "answers": ["not ticked", "ticked"],
        "asList": False,
        "options": [name_of(fitted.labels.option) for fitted in options],
        "optionColumns": [column._asdict() for column in _BY_OPTION],
    }
    note = "These counts set each worker's ticks against the consensus, to which they contributed, over all options."
    note += f"{_LONE} "
    blocks = [
        Note(note + coverage(len(workers), len(shown), n_matrices, suffix)),
        Workers(list(columns.values()), _BY_OPTION),
    ]
    return Section("workers", "Workers", blocks, {"workers": data})


def _agreement(fitted: Fitted) -> np.ndarray:
    """(workers, 2, 2): each worker's labels, by whether the option is present and whether they ticked it."""
    labels = fitted.labels
    cell = (
        4 * labels.worker.astype(np.int64)
        + 2 * (fitted.decisions == YES).to_numpy()[labels.item]
        + is_tick(labels)
    )
    return np.bincount(cell[is_checked(fitted)], minlength=4 * len(labels.workers)).reshape(-1, 2, 2)


def _is_active(counts: np.ndarray) -> np.ndarray:
    """Whether an option was ever present or ticked."""
    return counts.sum(axis=(-2, -1)) > counts[..., 0, 0]


def _detail(counts: np.ndarray, crowd: np.ndarray) -> dict[str, Any]:
    total = counts.sum(axis=0)
    truth, answer = np.nonzero(total.sum(axis=1, keepdims=True) * np.ones(2))
    own, seen = total[truth, answer], total.sum(axis=1)[truth]
    active = np.flatnonzero(_is_active(counts))
    rows = [
        [option, missed + hits, hits, missed, false]
        for option, ((_, false), (missed, hits)) in zip(active.tolist(), counts[active].tolist(), strict=True)
    ]
    return {
        "entries": entry_rows(Entries(truth, truth, answer, own, own / seen, *wilson(own, seen)), crowd),
        "options": sorted(rows, key=lambda row: -row[1]),
    }
