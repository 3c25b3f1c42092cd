"""`ibcc compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

import ibcc
from ibcc.cli import console
from ibcc.cli.console import list_files, say, show_table, tell
from ibcc.cli.options import (
    OUTPUT,
    ClassFlags,
    LabelFiles,
    Out,
    Positive,
    ReaderFlags,
    Seed,
    Several,
    Text,
    given,
)
from ibcc.kinds.settings import split_list

if TYPE_CHECKING:
    from ibcc.project.analysis import AnyComparison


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

    A survey or a tree is scored whole, against voting. Marks are scored against DBSCAN and a majority.

    Parameters
    ----------
    labels
        Tables or exports of labels, - for standard input, or a folder that `ibcc fit` wrote.
    gold
        A table of items whose class is known, or an expert's marks. Not needed if the labels come with gold.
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
    running = {"report": not no_report, "seed": seed, "n_jobs": jobs}
    project = ibcc.Project.open(labels, gold, **given(settings, reader), **running)
    project.check_folder(out, [*labels, gold, scores], ["metrics"])
    options = {"positive": positive, "scores": scores, "join": join, "fuse": fuse, "folds": folds}
    comparison = project.compare(split_list(methods), **options)
    written = project.save_comparison(comparison, out, console.arguments())
    show_comparison(comparison)
    list_files(out, written)


def show_comparison(comparison: "AnyComparison") -> None:
    """Print the main metrics and the verdict."""
    from ibcc.kinds.base import rows_sentence

    metrics = comparison.metrics
    if isinstance(comparison, ibcc.Comparison):
        tell(rows_sentence(comparison.problem.labels))
        say()
        show_table(metrics[["auc", "auc_low", "auc_high", "auc_vs_vote", "accuracy", "log_loss", "seconds"]])
        say()
        if metrics["cross_validated"].any():
            tell("A plain name saw no gold, and a name with +gold is cross-validated.")
    else:
        show_table(metrics[[name for name in metrics if not name.endswith(("_low", "_high"))]])
        say()
    tell(comparison.verdict)
