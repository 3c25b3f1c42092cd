"""`ibcc compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, validators

from ibcc.cli import console, fitting
from ibcc.cli.options import ClassOptions, Positive, ReportOptions, Seed, Several, split_list
from ibcc.cli.reading import LabelFiles, ReaderOptions
from ibcc.errors import collect_notices

if TYPE_CHECKING:
    from ibcc.evaluation.comparison import Comparison


def compare(
    labels: LabelFiles,
    /,
    *,
    output: ReportOptions,
    gold: Path | None = None,
    methods: Several = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    scores: Path | None = None,
    join: bool = False,
    fuse: bool = False,
    folds: Annotated[int | None, Parameter(validator=validators.Number(gte=2))] = None,
    seed: Seed = 0,
    jobs: Positive = None,
    meaning: ClassOptions | None = None,
    reader: ReaderOptions | None = None,
) -> None:
    """Score IBCC, voting, CFA and other methods on gold that they did not see.

    Parameters
    ----------
    labels
        Tables or exports of labels, or - for standard input.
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
    """
    from ibcc.evaluation.compare import compare as compare_methods
    from ibcc.models.methods import METHODS, make_method
    from ibcc.project.fitted import Fitted
    from ibcc.project.folder import results_folder
    from ibcc.project.results import PAGE, write_comparison
    from ibcc.report.findings import rows_sentence

    reader = reader or ReaderOptions()
    inputs = fitting.protect([*labels, gold, scores, reader.workflows], output, ["metrics"])
    question = fitting.one_question(labels, gold, reader, output.anonymise)
    settings: dict[str, Any] = (meaning or ClassOptions()).keywords(question) | {"seed": seed, "n_jobs": jobs}
    comparison = compare_methods(
        question,
        None,
        split_list(methods),
        positive=positive,
        scores=scores,
        join=join,
        fuse=fuse,
        folds=folds,
        **settings,
    )
    written = fitting.settings_for(output)
    with results_folder(output.out, "compare", inputs) as folder:
        write_comparison(comparison, folder, written)
        if written.report:
            from ibcc.report.page import question_page

            first = next(name for row in comparison.scores if (name := row.removesuffix("+gold")) in METHODS)
            with collect_notices(quiet=True):
                model = make_method(first, **settings).fit(question)
            fitted = Fitted(model, comparison=comparison)
            question_page(fitted, written.command, compared=True).write(folder / PAGE)
    fitting.tell([rows_sentence(question)])
    show_comparison(comparison)
    fitting.list_files(output.out, "compare")


def show_comparison(comparison: "Comparison") -> None:
    """Print the main metrics and the verdict."""
    console.say()
    shown = ["auc", "auc_low", "auc_high", "auc_vs_vote", "accuracy", "log_loss", "seconds"]
    console.show_table(comparison.metrics[shown])
    console.say()
    if comparison.metrics["cross_validated"].any():
        fitting.tell(["A plain name saw no gold, and a name with +gold is cross-validated."])
    fitting.tell([comparison.verdict])
    console.say()
