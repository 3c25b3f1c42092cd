"""`ibcc predict`."""

from pathlib import Path

from ibcc.cli import fitting
from ibcc.cli.options import OutputOptions
from ibcc.cli.reading import LabelFiles, ReaderOptions
from ibcc.errors import InputError, collect_notices, listing, notify


def predict(
    model: Path, labels: LabelFiles, /, *, output: OutputOptions, reader: ReaderOptions | None = None
) -> None:
    """Classify new items with a saved model, which stays as it is.

    Parameters
    ----------
    model
        A model.ibcc or, for a task with options, the folder that `ibcc fit` wrote.
    labels
        The labels of the new items. Read them with the same options as in the fit.
    """
    from ibcc.data.ids import match
    from ibcc.models.base import best_labels
    from ibcc.project.anonymise import redact
    from ibcc.project.folder import results_folder, written_by
    from ibcc.project.questions import questions_for
    from ibcc.project.results import write_predictions
    from ibcc.report.findings import prediction_findings

    reader = reader or ReaderOptions()
    inputs = fitting.protect([*labels, reader.workflows], output, ["items"])
    if any(path.parent == output.out and path.stem == "items" for path in written_by(output.out, "fit")):
        raise InputError(
            f"{output.out} holds a fit, whose table of items would be lost. Choose another --out."
        )
    files, tasks = fitting.load_tasks(model)
    if len(tasks) > 1:
        raise InputError(f"{model} holds the tasks {listing(tasks)}. Give the subfolder of one.")
    (models,) = tasks.values()
    questions = questions_for(
        models, fitting.read_for(models, labels, reader, output.anonymise, required=False)
    )
    answers = []
    with collect_notices(quiet=True) as notices:
        for fitted, question in zip(models, questions, strict=False):
            proba = fitted.predict_proba(question)
            answers.append((question, best_labels(proba), proba))
    for message in notices:
        notify(redact(message, questions) if output.anonymise else message)
    with results_folder(output.out, "predict", [*inputs, *files]) as folder:
        write_predictions(answers, folder, fitting.settings_for(output))
    n_new = int((match(questions[0].workers, models[0].problem_.labels.workers) < 0).sum())
    fitting.tell(prediction_findings(answers, n_new, [each.option for each in questions[len(models) :]]))
    fitting.list_files(output.out, "predict")
