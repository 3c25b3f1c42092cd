"""Saved models, and the new labels that are to meet them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ibcc.data.ids import match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, listing, notify
from ibcc.files import PathLike
from ibcc.project.anonymise import anonymise_questions, is_anonymous, same_pseudonyms
from ibcc.project.folder import written_by

_UNLINKED = (
    "The model was fitted with --anonymise, so its workers can be recognised only in labels that repeat "
    "all the earlier ones, as the next full export does."
)


def model_files(source: PathLike) -> list[Path]:
    """A model's file, or those of all models in a folder of results."""
    if not Path(source).is_dir():
        return [Path(source)]
    files = [path for path in written_by(source, "fit") if path.suffix == ".ibcc"]
    files = files or sorted([*Path(source).glob("*.ibcc"), *Path(source).glob("models/*.ibcc")])
    if not files:
        raise InputError(f"{source} holds no model. Give a model.ibcc, or a folder that `ibcc fit` wrote.")
    return files


def one_model_file(source: PathLike) -> Path:
    """A model's file, or that of the only model in a folder of results."""
    first, *others = model_files(source)
    if others:
        names = listing([path.relative_to(source).as_posix() for path in (first, *others)], 4)
        raise InputError(
            f"{source} holds a model for each task or option: {names}. Give one of them. For one model of a "
            "whole survey, fit it with --one-choice."
        )
    return first


def refuse_unrelated(old: Labels, new: Labels) -> None:
    """Raise if the new labels answer another question, since an update cannot be undone."""
    if len(new.answers) > 1 and (match(new.answers, old.answers, ignore_case=True) < 0).all():
        raise InputError(
            f"The labels' answers ({listing(new.answers)}) have none in common with the model's "
            f"({listing(old.answers)}). Check the file and --task, or rename reworded answers with --map."
        )


def as_known_to(fitted: Sequence[Labels], questions: list[Labels], required: bool) -> list[Labels]:
    """New labels under the names by which the models, fitted on `fitted`, know their workers.

    Where pseudonyms cannot be matched, the workers count as new, or if the match is `required` it is an error.
    """
    old = fitted[0]
    if not is_anonymous(old) or is_anonymous(questions[0]):
        return questions
    disguised = anonymise_questions(questions)
    if all(any(same_pseudonyms(each, new) for new in _alike(each, disguised)) for each in fitted):
        return disguised
    if required:
        raise InputError(f"{_UNLINKED} These do not. Run `ibcc fit` on all the labels.")
    notify(f"{_UNLINKED} These do not, so all their workers count as new.")
    return [replace(labels, workers="new-" + labels.workers) for labels in disguised]


def _alike(old: Labels, questions: Sequence[Labels]) -> list[Labels]:
    return [new for new in questions if new.option == old.option and new.task in (old.task, None)]
