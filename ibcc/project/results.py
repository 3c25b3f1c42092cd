"""The files that `fit`, `compare` and `predict` write. Each function fills a folder that exists."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import polars as pl

from ibcc.crowd.skills import worker_table
from ibcc.crowd.view import CrowdView
from ibcc.data.labels import Labels
from ibcc.data.tables import to_polars, write_table
from ibcc.errors import InputError, notify
from ibcc.progress import track
from ibcc.project.fitted import Fitted
from ibcc.project.folder import record_files, safe_names
from ibcc.project.questions import consensus
from ibcc.report.review import items_to_review
from ibcc.report.tables import (
    confusion_table,
    fitted_items,
    item_table,
    stack_options,
    with_fields,
    worker_rows,
)

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison
    from ibcc.models.estimator import IBCC

PAGE = "report.html"
MODEL = "model.ibcc"


@dataclass(frozen=True)
class Output:
    """How to write results: the tables' format, whether to draw, and the command for the page to show."""

    format: str = "csv"
    report: bool = True
    command: str | None = None

    def write(self, table: Any, folder: Path, name: str) -> None:
        write_table(table, folder / f"{name}.{self.format}")


def write_tasks(tasks: Sequence[Sequence[Fitted]], folder: Path, output: Output) -> None:
    """One task's results, or a subfolder for each of several and a page that leads to them."""
    if len(tasks) == 1:
        write_task(tasks[0], folder, output)
        return
    by_folder = dict(zip(safe_names(task[0].labels.task for task in tasks), tasks, strict=True))
    for name, task in by_folder.items():
        (folder / name).mkdir()
        write_task(task, folder / name, output)
        record_files(folder / name, "fit")
    if output.report:
        from ibcc.report.page import tasks_page

        tasks_page(by_folder, output.command).write(folder / PAGE)


def write_task(task: Sequence[Fitted], folder: Path, output: Output) -> None:
    """The results of one question, or of all options of a survey or multiple-answer task."""
    if len(task) == 1:
        write_fit(task[0], folder, output)
    else:
        write_options(task, folder, output)


def write_fit(fitted: Fitted, folder: Path, output: Output, compared: bool = False) -> None:
    """items, workers, confusion and the model; with a report, also the page, review and figures.

    `compared` says that the comparison is a full one, which `write_comparison` writes.
    """
    workers = worker_table(fitted.model)
    output.write(fitted_items(fitted), folder, "items")
    output.write(worker_rows(workers), folder, "workers")
    output.write(confusion_table(CrowdView(fitted.model)), folder, "confusion")
    _save(fitted, folder / MODEL)
    if output.report:
        from ibcc.report.page import question_page
        from ibcc.report.plots.curves import save_roc
        from ibcc.report.plots.model import save_confusion

        output.write(items_to_review(fitted), folder, "review")
        save_confusion(fitted.model, folder / "confusion.png")
        if fitted.comparison is not None and not compared:
            save_roc(fitted.comparison, folder / "roc.png")
        question_page(fitted, output.command, workers, output.format, compared).write(folder / PAGE)


def write_cluster_fit(model: "IBCC", folder: Path, output: Output) -> None:
    """The same for a fit on a Dask frame, without a page. The cluster itself writes the folder items.parquet."""
    items = (folder / "items.parquet").absolute()
    items.mkdir()
    with track("Writing items"):
        model.items_.to_parquet(items, write_index=False)
    if len(list(items.iterdir())) != model.items_.npartitions:
        raise InputError(
            "The cluster's workers wrote to disks of their own. Give --out a folder that all share."
        )
    output.write(worker_table(model), folder, "workers")
    output.write(confusion_table(CrowdView(model, matrices_suffice=True)), folder, "confusion")
    model.save(folder / MODEL)


def write_options(options: Sequence[Fitted], folder: Path, output: Output) -> None:
    """The same tables with a row for each option, the consensus lists, and a model for each option."""
    by_option = {str(fitted.labels.option): fitted for fitted in options}
    for name, table_of in (
        ("items", fitted_items),
        ("workers", lambda fitted: worker_rows(worker_table(fitted.model))),
        ("confusion", lambda fitted: confusion_table(CrowdView(fitted.model))),
    ):
        output.write(
            stack_options({option: table_of(each) for option, each in by_option.items()}), folder, name
        )
    answers = [(each.labels, each.decisions, each.model.proba_) for each in options]
    output.write(_consensus_table(answers), folder, "consensus")
    for name, fitted in zip(safe_names(by_option), options, strict=True):
        _save(fitted, folder / "models" / f"{name}.ibcc")
    if output.report:
        from ibcc.report.page import options_page
        from ibcc.report.plots.model import save_option_confusion

        doubts = {option: to_polars(items_to_review(each)) for option, each in by_option.items()}
        output.write(stack_options(doubts), folder, "review")
        save_option_confusion(options, folder / "confusion.png")
        options_page(options, output.command, output.format).write(folder / PAGE)


def write_comparison(comparison: "Comparison", folder: Path, output: Output) -> None:
    """metrics and roc.png, and for more than two classes the metrics of each."""
    from ibcc.report.plots.curves import save_roc

    output.write(comparison.metrics, folder, "metrics")
    if len(comparison.classes) > 2:
        output.write(comparison.by_class, folder, "metrics_by_class")
    save_roc(comparison, folder / "roc.png")


Answers = tuple[Labels, pd.Series, pd.DataFrame]


def write_predictions(answers: Sequence[Answers], folder: Path, output: Output) -> None:
    """items, from each question's labels, classes and probabilities; for options also the consensus."""
    tables = {str(each[0].option): item_table(*each) for each in answers}
    output.write(stack_options(tables) if len(tables) > 1 else tables.popitem()[1], folder, "items")
    if len(answers) > 1:
        output.write(_consensus_table(answers), folder, "consensus")


def _consensus_table(answers: Sequence[Answers]) -> pl.DataFrame:
    lists = consensus(
        {str(labels.option): decisions for labels, decisions, _ in answers},
        {str(labels.option): proba for labels, _, proba in answers},
    )
    return with_fields(to_polars(lists), answers[0][0], lists.index)


def _save(fitted: Fitted, path: Path) -> None:
    if hasattr(fitted.model, "save"):
        path.parent.mkdir(exist_ok=True)
        fitted.model.save(path)
    else:
        notify(
            f"{fitted.method} has no model to save. To predict or update, fit with auto, vb, gibbs or dynamic."
        )
