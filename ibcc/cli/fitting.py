"""`ibcc fit`, `update` and `predict`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import ibcc
from ibcc.cli import console
from ibcc.cli.console import list_files, tell
from ibcc.cli.options import (
    OUTPUT,
    FitFlags,
    LabelFiles,
    Out,
    OutputFlags,
    ReaderFlags,
    Several,
    given,
)
from ibcc.kinds.settings import split_list
from ibcc.project.folder import Folder


def fit(
    labels: LabelFiles,
    /,
    *,
    out: Out,
    gold: Path | None = None,
    scheduler: str | None = None,
    settings: FitFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Fit every task, each by its kind, and write subjects.csv, each task's tables and the report.

    Parameters
    ----------
    labels
        Tables or exports of labels, or - for standard input.
    gold
        A table of items whose class is known.
    scheduler
        Fit Parquet files on a Dask cluster: its scheduler's address, or `local` to start one here.
    """
    project = ibcc.Project(**given(settings, reader))
    project.check_folder(out, [*labels, gold])
    if scheduler is None:
        project.fit(labels, gold).save(out, console.arguments())
        tell(project.summary())
    else:
        tell(project.fit_on_cluster(labels, gold, scheduler=scheduler, out=out))
    list_files(out, Folder(out).written_by("fit"))


def update(
    results: Path,
    labels: LabelFiles | None = None,
    /,
    *,
    out: Annotated[Path | None, Parameter(group=OUTPUT)] = None,
    gold: Path | None = None,
    same_question: bool = False,
    forget: Several = None,
    settings: FitFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Add labels or gold to earlier results, with the settings of their fit. A setting given again replaces the old.

    Parameters
    ----------
    results
        A folder that `ibcc fit` wrote, one task's subfolder, or a model.ibcc.
    labels
        New labels, or the next full export: nothing counts twice.
    out
        The folder for the results. By default, their own.
    gold
        A table of items whose class is known, or a filled audit.csv. It is added to the earlier gold.
    same_question
        Take labels of another workflow or wording as answers to the same question.
    forget
        Settings that go back to their defaults, as `cut since`.
    """
    out = out or Folder.of(results).path
    project, options = ibcc.Project.load(results), given(settings, reader)
    project.update(labels or None, gold, same_question=same_question, forget=split_list(forget), **options)
    written = project.save(out, console.arguments())
    tell(project.summary())
    list_files(out, written)


def predict(
    results: Path,
    labels: LabelFiles,
    /,
    *,
    out: Out,
    same_question: bool = False,
    output: OutputFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Classify new items with saved models, which stay as they are.

    Parameters
    ----------
    results
        A folder that `ibcc fit` wrote, one task's subfolder, or a model.ibcc.
    labels
        The labels of the new items. They are read with the settings of the fit.
    same_question
        Take labels of another workflow or wording as answers to the same question.
    """
    predicted = ibcc.Project.load(results).predict(
        labels, same_question=same_question, **given(output, reader)
    )
    written = predicted.save(out)
    tell(predicted.summary())
    list_files(out, written)
