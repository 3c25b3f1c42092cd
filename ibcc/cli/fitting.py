"""`ibcc fit`, `update`, `predict`, `compare` and `communities`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

import ibcc
from ibcc.cli import console
from ibcc.cli.console import list_files, say, show_table, tell
from ibcc.cli.options import (
    OUTPUT,
    ClassFlags,
    FitFlags,
    LabelFiles,
    ModelFlags,
    Out,
    OutputFlags,
    Positive,
    ReaderFlags,
    Seed,
    Several,
    Text,
    given,
    split_list,
)
from ibcc.project.folder import Folder
from ibcc.text import count

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison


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


def compare(
    labels: LabelFiles,
    /,
    *,
    out: Out,
    gold: Path | None = None,
    methods: Several = None,
    positive: Text = None,
    scores: Path | None = None,
    join: bool = False,
    fuse: bool = False,
    folds: Annotated[int | None, Parameter(validator=validators.Number(gte=2))] = None,
    seed: Seed = 0,
    jobs: Positive = None,
    no_report: Annotated[bool, Parameter(group=OUTPUT)] = False,
    settings: ClassFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Score IBCC, voting, CFA and other methods on gold that they did not see.

    Parameters
    ----------
    labels
        Tables or exports of labels, - for standard input, or a folder that `ibcc fit` wrote.
    gold
        A table of items whose class is known. Not needed if the labels come with gold.
    methods
        The methods to run, as `auto,vote`. By default all but dynamic, dempster-shafer and cosine.
    positive
        The class that AUC and the curves are for. With more than two, by default the mean over all.
    scores
        A table of outside scores by item, such as a machine classifier's, to judge beside the methods.
    join
        Also fit the first method with the outside scores as one more worker.
    fuse
        Add rows that combine the methods by score and by rank.
    folds
        The number of folds for the cross-validated rows: by default 5, and fewer on large data.
    seed
        Seed of the folds and the methods.
    jobs
        Threads to use. By default, all cores.
    no_report
        Skip report.html.
    """
    from ibcc.kinds.base import rows_sentence

    running = {"report": not no_report, "seed": seed, "n_jobs": jobs}
    project = ibcc.Project.open(labels, gold, **given(settings, reader), **running)
    project.check_folder(out, [*labels, gold, scores], ["metrics"])
    options = {"positive": positive, "scores": scores, "join": join, "fuse": fuse, "folds": folds}
    comparison = project.compare(split_list(methods), **options)
    if not isinstance(comparison, ibcc.Comparison):
        written = project.write(out, "compare", comparison.files())
        show_table(comparison.metrics.filter(regex="(?<!_low)(?<!_high)$"))
        tell(comparison.verdict)
        return list_files(out, written)
    written = project.save_comparison(comparison, out, console.arguments())
    tell(rows_sentence(comparison.problem.labels))
    show_comparison(comparison)
    list_files(out, written)


def show_comparison(comparison: "Comparison") -> None:
    """Print the main metrics and the verdict."""
    say()
    show_table(
        comparison.metrics[["auc", "auc_low", "auc_high", "auc_vs_vote", "accuracy", "log_loss", "seconds"]]
    )
    say()
    if comparison.metrics["cross_validated"].any():
        tell("A plain name saw no gold, and a name with +gold is cross-validated.")
    tell(comparison.verdict)


def communities(
    labels: LabelFiles,
    /,
    *,
    out: Out,
    gold: Path | None = None,
    by: Literal["skill", "items"] = "skill",
    min_labels: Positive = None,
    periods: Positive = None,
    settings: ModelFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Find the kinds of worker, and how they change. With --method dynamic, also each one's trajectory.

    Parameters
    ----------
    labels
        Tables or exports of labels, a saved model.ibcc, or a folder that `ibcc fit` wrote.
    gold
        A table of items whose class is known.
    by
        Group workers who answer alike (skill), or who answered the same items.
    min_labels
        Workers with fewer labels are marked, not grouped. By default 20, or 3 for each class; 11 by items.
    periods
        Also follow the communities through this many periods.
    """
    project = ibcc.Project.open(labels, gold, **given(settings, reader))
    files = project.communities(by=by, min_labels=min_labels, periods=periods)
    written = project.write(out, "communities", files)
    for row in files["descriptions"].itertuples():
        tell(f"Community {row.Index}, {count(row.workers, 'worker')}: {row.description}.")
    for status, n_workers in files["communities"]["status"].value_counts().drop("grouped").items():
        if n_workers:
            say(f"Not grouped ({status}): {count(n_workers, 'worker')}.")
    if periods is not None:
        say(
            f"\nWorkers changed community {count(len(files['moves']), 'time')}. Members at the end of each period:"
        )
        sizes = files["periods"].pivot(index="period", columns="community", values="workers")
        show_table(sizes.fillna(0).astype(int).add_prefix("community "))
    list_files(out, written)
