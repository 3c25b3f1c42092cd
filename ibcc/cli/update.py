"""`ibcc update`."""

from dataclasses import replace
from pathlib import Path

from ibcc.cli import fitting
from ibcc.cli.fitting import CutOptions
from ibcc.cli.options import ReportOptions
from ibcc.cli.reading import LabelFiles, ReaderOptions
from ibcc.errors import InputError


def update(
    model: Path,
    labels: LabelFiles | None = None,
    /,
    *,
    output: ReportOptions,
    gold: Path | None = None,
    cut: CutOptions | None = None,
    reader: ReaderOptions | None = None,
) -> None:
    """Add labels or gold to a saved model, and write all that fit does.

    Parameters
    ----------
    model
        A model.ibcc, or a folder that `ibcc fit` wrote. --out may be its own folder.
    labels
        New labels, or the next full export: nothing counts twice. Use the same reading options as in the fit.
    gold
        A table of items whose class is known. It is added to the model's gold.
    """
    from ibcc.project.anonymise import anonymise_models, is_anonymous
    from ibcc.project.fitted import assess
    from ibcc.project.folder import results_folder, written_by
    from ibcc.project.questions import fitted_by_task, questions_for, update_questions
    from ibcc.project.results import write_tasks
    from ibcc.project.saved import refuse_unrelated

    reader = reader or ReaderOptions()
    if not labels and gold is None:
        raise InputError("There is nothing to add. Give new labels, --gold, or both.")
    assessment = (cut or CutOptions()).keywords() | {"check": not output.no_report}
    inputs = fitting.protect(
        [*(labels or ()), gold, reader.workflows], output, ["items", "workers", "confusion"]
    )
    files, saved = fitting.load_tasks(model)
    models = [each for task in saved.values() for each in task]
    is_named = not is_anonymous(models[0].problem_.labels)
    _refuse_losses(files, written_by(output.out, "fit"), output, is_named)
    if labels:
        new = fitting.read_for(models, labels, reader, output.anonymise, required=True)
        questions = []
        for task in saved.values():
            own = questions_for(task, new)
            refuse_unrelated(task[0].problem_.labels, own[0])
            questions += own
    else:
        questions = [replace(each.problem_.labels, gold=None) for each in models]
    questions = fitting.add_gold(questions, gold, reader)
    updated = update_questions(models, questions, only_gold=not labels)
    if output.anonymise and is_named:
        disguised = anonymise_models([each.model for each in updated])
        updated = [replace(each, model=own) for each, own in zip(updated, disguised, strict=True)]
    tasks = [[assess(each, **assessment) for each in task] for task in fitted_by_task(updated).values()]
    with results_folder(output.out, "fit", inputs) as folder:
        write_tasks(tasks, folder, fitting.settings_for(output))
    fitting.summarise(tasks)
    fitting.list_files(output.out, "fit")


def _refuse_losses(files: list[Path], earlier: list[Path], output: ReportOptions, is_named: bool) -> None:
    """Writing over a model's own folder must lose neither other models nor the workers' names."""
    own = {path.resolve() for path in files}
    there = {
        path.resolve()
        for path in [*earlier, output.out / "model.ibcc"]
        if path.suffix == ".ibcc" and path.exists()
    }
    if own & there and there - own:
        raise InputError(
            f"{output.out} holds other models too, which would be lost. Give that folder as the model."
        )
    if own & there and output.anonymise and is_named:
        raise InputError(
            "With --anonymise, the model that knows the workers' names would be replaced by one that does not. "
            "Choose another --out."
        )
