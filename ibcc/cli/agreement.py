"""`ibcc agreement`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import ibcc
from ibcc.cli.console import list_files, tell
from ibcc.cli.options import (
    OUTPUT,
    LabelFiles,
    OutputFlags,
    ReaderFlags,
    Seed,
    Several,
    WorkerFlags,
    given,
)
from ibcc.kinds.settings import split_list


def agreement(
    labels: LabelFiles,
    /,
    *,
    out: Annotated[Path | None, Parameter(group=OUTPUT)] = None,
    order: Several = None,
    seed: Seed = 0,
    workers: WorkerFlags | None = None,
    output: OutputFlags | None = None,
    reader: ReaderFlags | None = None,
) -> None:
    """Measure how far workers agree: Krippendorff's alpha, and Fleiss's and Cohen's kappas, with intervals.

    Parameters
    ----------
    labels
        Tables or exports of labels, or a folder of results.
    out
        A folder for the measures and the table of pairs.
    order
        Named grades from the lowest, as `none,mild,severe`, for the ordinal alpha.
    seed
        Seed of the resampling.
    """
    project = ibcc.Project.open(labels, seed=seed, **given(workers, output, reader))
    result = project.agreement(order=split_list(order))
    tell(result.summary)
    if out is not None:
        list_files(
            out, project.write(out, "agreement", {"agreement": result.table, "agreement_pairs": result.pairs})
        )
