"""`ibcc fit`."""

from pathlib import Path

from ibcc.cli import fitting
from ibcc.cli.fitting import CutOptions
from ibcc.cli.options import ModelOptions, ReportOptions
from ibcc.cli.reading import LabelFiles, ReaderOptions
from ibcc.errors import InputError


def fit(
    labels: LabelFiles,
    /,
    *,
    output: ReportOptions,
    gold: Path | None = None,
    scores: Path | None = None,
    scheduler: str | None = None,
    model: ModelOptions | None = None,
    cut: CutOptions | None = None,
    reader: ReaderOptions | None = None,
) -> None:
    """Find each item's class and each worker's confusion matrix.

    Parameters
    ----------
    labels
        Tables or exports of labels, or - for standard input.
    gold
        A table of items whose class is known.
    scores
        A table of outside scores by item, such as a machine classifier's, to count as one more worker.
    scheduler
        Fit Parquet files on a Dask cluster: its scheduler's address, or `local` to start one here.
    """
    from ibcc.models.methods import find_method
    from ibcc.project.folder import results_folder
    from ibcc.project.questions import by_task, fit_questions
    from ibcc.project.results import write_tasks

    model, reader = model or ModelOptions(), reader or ReaderOptions()
    find_method(model.method)
    if scheduler is not None:
        if scores or (cut and cut.cut) or output.anonymise:
            raise InputError("--scores, --cut and --anonymise run on one machine. Leave out --scheduler.")
        from ibcc.cli.cluster import fit_on_cluster

        return fit_on_cluster(labels, scheduler, output, gold, model, reader)
    assessment = (cut or CutOptions()).keywords() | {"check": not output.no_report, "seed": model.seed or 0}
    inputs = fitting.protect(
        [*labels, gold, scores, reader.workflows], output, ["items", "workers", "confusion"]
    )
    questions = fitting.add_gold(fitting.read(labels, reader, output.anonymise), gold, reader)
    if scores is not None and len(questions) > 1:
        raise InputError("--scores is for one question. Choose it with --task and --option.")
    tasks = [
        fit_questions(task, model.build(task[0]), scores=scores, **assessment)
        for task in by_task(questions).values()
    ]
    with results_folder(output.out, "fit", inputs) as folder:
        write_tasks(tasks, folder, fitting.settings_for(output))
    fitting.summarise(tasks)
    fitting.list_files(output.out, "fit")
