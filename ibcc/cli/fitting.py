"""The steps that the commands share: reading labels and models, and telling the results."""

import shlex
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from ibcc.cli import console
from ibcc.cli.options import OutputOptions
from ibcc.cli.reading import ReaderOptions
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.files import refuse_inputs

if TYPE_CHECKING:
    from ibcc.data.labels import Labels
    from ibcc.models.estimator import IBCC
    from ibcc.project.fitted import Fitted
    from ibcc.project.results import Output

_WIDTH = 100
_MOST_FILES = 12


@Parameter(name="*", group=Group("Labelling", sort_key=3))
@dataclass(kw_only=True)
class CutOptions:
    """How probabilities become labels."""

    cut: str | None = None
    "Set `label` by a cut: a probability, or with gold youden, costs=1:10, sensitivity=0.95 or precision=0.9."
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    "The class that cuts, ROC curves and lone outside scores are for."

    def keywords(self) -> dict[str, Any]:
        """As `assess` takes them. A misspelt rule is refused here, before the fit."""
        if self.cut is None:
            return {"positive": self.positive}
        from ibcc.evaluation.cut import parse_cut

        return {"cut": parse_cut(self.cut), "positive": self.positive}


def read(files: Sequence[Path], reader: ReaderOptions, anonymise: bool) -> list["Labels"]:
    """Each question's labels, under pseudonyms if asked."""
    from ibcc.project.anonymise import anonymise_questions

    questions = _read_named(files, reader.keywords(), discreet=anonymise)
    return anonymise_questions(questions) if anonymise else questions


def one_question(
    files: Sequence[Path], gold: Path | None, reader: ReaderOptions, anonymise: bool
) -> "Labels":
    """The labels of a single question, holding any gold."""
    questions = read(files, reader, anonymise)
    if len(tasks := dict.fromkeys(labels.task for labels in questions)) > 1:
        raise InputError(f"This command takes one question. Choose one of {listing(tasks)} with --task.")
    if len(questions) > 1:
        raise InputError(
            f"This command takes one question, and the task is a yes/no question for each of "
            f"{listing([labels.option for labels in questions])}. Choose one with --option, or pass "
            "--one-choice to read one choice for each item."
        )
    return add_gold(questions, gold, reader)[0]


def load_tasks(source: Path) -> tuple[list[Path], dict[str | None, list["IBCC"]]]:
    """The files of the models in a file or folder, and the models by task."""
    from ibcc.models.estimator import load
    from ibcc.project.questions import models_by_task
    from ibcc.project.saved import model_files

    files = model_files(source)
    # As in reading, an option that every version offered comes first and stands for its task.
    tasks = models_by_task([load(path) for path in files])
    for models in tasks.values():
        models.sort(key=lambda model: len(model.problem_.labels), reverse=True)
    return files, tasks


def read_for(
    models: Sequence["IBCC"], files: Sequence[Path], reader: ReaderOptions, anonymise: bool, required: bool
) -> list["Labels"]:
    """New labels, read so that they can meet these models. `required` is as for `as_known_to`."""
    from ibcc.project.anonymise import is_anonymous
    from ibcc.project.saved import as_known_to

    fitted = [model.problem_.labels for model in models]
    defaults = {"repeats": fitted[0].repeats} | ({"task": "all"} if fitted[0].task else {})
    questions = _read_named(files, defaults | reader.keywords(), anonymise or is_anonymous(fitted[0]))
    return as_known_to(fitted, questions, required)


def _read_named(files: Sequence[Path], options: dict[str, Any], discreet: bool) -> list["Labels"]:
    """With `discreet`, no notice on the reading names a worker."""
    from ibcc.project.anonymise import redact
    from ibcc.readers.reading import read_questions

    if models := [path for path in files if path.suffix == ".ibcc"]:
        raise InputError(
            f"{models[0]} is a saved model, where labels were expected. See --help for the order."
        )
    if not discreet:
        return read_questions(list(files), **options)
    with collect_notices(quiet=True) as notices:
        questions = read_questions(list(files), **options)
    redacted = {message: redact(message, questions, options.get("experts", ())) for message in notices}
    for message in redacted.values():
        notify(message)
    return [replace(labels, notices=tuple(redacted[each] for each in labels.notices)) for labels in questions]


def add_gold(questions: list["Labels"], gold: Path | None, reader: ReaderOptions) -> list["Labels"]:
    """The questions, holding the gold of this file and the notices on it."""
    from ibcc.project.questions import with_gold
    from ibcc.readers.reading import read_gold

    if gold is None:
        return questions
    with collect_notices() as notices:
        known = read_gold(gold, **reader.gold_keywords())
        questions = with_gold(questions, known, all_options=not reader.option and len(questions) > 1)
    return [replace(labels, notices=(*labels.notices, *notices)) for labels in questions]


def protect(inputs: Iterable[Path | None], output: OutputOptions, tables: Iterable[str]) -> list[Path]:
    """The inputs that were given. The plain mistakes in --out are refused now, and not after a long fit."""
    given = [path.expanduser() for path in inputs if path is not None]
    if output.out.exists() and not output.out.is_dir():
        raise InputError(f"{output.out} is a file. Give --out a folder for the results.")
    refuse_inputs([output.out / output.table(name) for name in tables], given)
    return given


def settings_for(output: OutputOptions) -> "Output":
    """The library's settings for writing results."""
    from ibcc.project.results import Output

    words = console.arguments()
    if output.anonymise:
        words = [_without_names(word, before) for before, word in zip(["", *words], words, strict=False)]
    return Output(output.format, not getattr(output, "no_report", True), shlex.join(["ibcc", *words]))


def _without_names(word: str, before: str) -> str:
    """A word of the command without experts' accounts, or the folders of a path, which may name people."""
    option, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
    if (option or before) in ("--experts", "--expert") and value:
        value = "NAMES"
    return option + equals + (Path(value).name if Path(value).parent.is_dir() else value)


def tell(sentences: Iterable[str]) -> None:
    """Print each sentence as a short paragraph."""
    for sentence in sentences:
        console.say(textwrap.fill(sentence, _WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def summarise(tasks: Sequence[Sequence["Fitted"]], explain: bool = True) -> None:
    """Print each task's findings and, with `explain`, what the method chose by itself."""
    from ibcc.report.findings import choices, task_findings

    for task in tasks:
        if len(tasks) > 1:
            console.say(f"Task {task[0].labels.task}")
        tell(task_findings(task))
        if explain and len(task) == 1 and (chosen := choices(task[0])):
            console.say(f"\nWhat {task[0].method} chose:")
            tell(f"- {sentence}" for sentence in chosen)
        console.say()


def list_files(folder: Path, command: str) -> None:
    """Print what was written, and which file to open."""
    from ibcc.project.folder import written_by

    parts = [path.relative_to(folder).parts for path in written_by(folder, command)]
    names = list(dict.fromkeys(first + "/" * bool(rest) for first, *rest in parts))
    more = f" and {len(names) - _MOST_FILES} more" if len(names) > _MOST_FILES else ""
    tell([f"Wrote to {folder}: {', '.join(names[:_MOST_FILES])}{more}"])
    if "report.html" in names:
        console.say(f"Open {folder / 'report.html'} in a browser.")
