"""Several questions at once: the tasks of a project, and the options of a survey or multiple-answer task."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ibcc.data.gold import as_gold
from ibcc.data.ids import encode, match
from ibcc.data.labels import Labels
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.models.base import Aggregator
from ibcc.progress import track
from ibcc.project.fitted import Fitted, Update, assess
from ibcc.readers.frames import load_gold

Model = TypeVar("Model", bound=Aggregator)

YES, NO = "yes", "no"
# An item is settled when its class has at least this probability.
SETTLED = 0.95
_NOTHING = {"none", "nothing", "(nothing)", "empty", "blank"}


def by_task(questions: Sequence[Labels]) -> dict[str | None, list[Labels]]:
    """The questions of each task: one, or one for each option."""
    return _grouped(questions, [labels.task for labels in questions])


def models_by_task(models: Sequence[Model]) -> dict[str | None, list[Model]]:
    """The same for fitted models."""
    return _grouped(models, [model.problem_.labels.task for model in models])


def fitted_by_task(fitted: Sequence[Fitted]) -> dict[str | None, list[Fitted]]:
    """The same for results."""
    return _grouped(fitted, [each.labels.task for each in fitted])


def _grouped(values: Sequence[Any], tasks: Sequence[str | None]) -> dict[str | None, list[Any]]:
    groups: dict[str | None, list[Any]] = {}
    for task, value in zip(tasks, values, strict=True):
        groups.setdefault(task, []).append(value)
    return groups


def with_gold(questions: Sequence[Labels], gold: Any, all_options: bool = True) -> list[Labels]:
    """One task's questions, holding this gold in place of their own.

    For a task with options, the gold names those that apply to an item, a row for each or with `;`
    between them, or says `none`. Unless the questions are `all_options` of the task, other names are
    taken for options that are not fitted.
    """
    if len(tasks := by_task(questions)) > 1:
        raise InputError(
            f"The gold does not say which of the tasks {listing(tasks)} it is for. Fit one at a time with "
            "--task, or take gold from the export with --experts."
        )
    known = as_gold(load_gold(gold))
    if any(labels.gold is not None for labels in questions):
        notify("The gold file is used in place of the gold that came with the labels.")
    answers_itself = len(questions) == 1 and (match(known, questions[0].answers, ignore_case=True) >= 0).all()
    if questions[0].option is None or answers_itself:
        return [replace(labels, gold=known) for labels in questions]
    items, present = _options_present(known, pd.Index([labels.option for labels in questions]), all_options)
    return [
        replace(labels, gold=pd.Series(np.where(column, YES, NO), items, name="truth"))
        for labels, column in zip(questions, present.T, strict=True)
    ]


def _options_present(gold: pd.Series, options: pd.Index, all_options: bool) -> tuple[pd.Index, np.ndarray]:
    """The items whose gold can be read, and bool (items, options)."""
    whole = match(gold, options, ignore_case=True) >= 0
    parts = [
        [text] if is_option else re.split(r"\s*[;|,]\s*", text)
        for text, is_option in zip(gold.astype(str), whole, strict=True)
    ]
    names = pd.Series(parts, gold.index).explode()
    option, (item, items) = match(names, options, ignore_case=True), encode(names.index)
    if (option < 0).all():
        raise InputError(
            f"The gold ({listing(names.unique())}) names none of the options ({listing(options)}). "
            "Give the options that apply to each item, or rename them with --map."
        )
    present = np.zeros((len(items), len(options)), np.bool_)
    present[item[option >= 0], option[option >= 0]] = True
    usable = np.ones(len(items), np.bool_)
    strange = (option < 0) & ~names.str.lower().isin(_NOTHING).to_numpy()
    if all_options and strange.any():
        usable[item[strange]] = False
        notify(
            f"The gold names {listing(names[strange].unique())}, which no one ticked, so that of "
            f"{listing(items[~usable], 4)} is not used. Rename an option with --map, or write `none`."
        )
    return items[usable].rename("item"), present[usable]


def fit_questions(
    questions: Sequence[Labels], model: Aggregator, *, scores: Any = None, **assessment: Any
) -> list[Fitted]:
    """Fit a copy of `model` on each question, with the gold that the question holds.

    `scores` are outside scores that join each crowd (see `fit_with_scores`), and the other settings are
    those of `assess`.
    """
    fitted = []
    with track("Questions fitted", len(questions)) as advance:
        for labels in questions:
            own = copy.deepcopy(model)
            if scores is None:
                own.fit(labels)
            else:
                from ibcc.fusion.outside import fit_with_scores

                fit_with_scores(own, labels, scores, positive=assessment.get("positive"))
            fitted.append(assess(Fitted(own), **assessment))
            advance(1)
    return fitted


def questions_for(models: Sequence[Aggregator], questions: Sequence[Labels]) -> list[Labels]:
    """The question that each of one task's models was fitted on, then any options that are new to them."""
    fitted = [model.problem_.labels for model in models]
    if len(fitted) == len(questions) == 1 and not (fitted[0].option and questions[0].option):
        return list(questions)
    same_task = {labels.option: labels for labels in questions if labels.task in (fitted[0].task, None)}
    if not same_task or (None in same_task) != (fitted[0].option is None):
        found = listing([" ".join(filter(None, (each.task, each.option))) for each in questions])
        raise InputError(
            f"The model is of task {fitted[0].task}, and the labels were read as {found}. "
            "Pass the same reading options as to `ibcc fit`, such as --task and --one-choice."
        )
    sibling = next(iter(same_task.values()))
    known = [
        same_task.pop(each.option) if each.option in same_task else _never_ticked(sibling, each.option)
        for each in fitted
    ]
    new = list(same_task.values()) if len(models) > 1 else []
    return [replace(labels, task=fitted[0].task) for labels in known + new]


def update_questions(
    models: Sequence[Any], questions: Sequence[Labels], only_gold: bool = False
) -> list[Fitted]:
    """Add each question's labels and gold to its model, in place. `questions_for` gives the questions.

    A new option gets a new model, in which the earlier labels count as not ticking it.
    """
    waiting = {(model.problem_.labels.task, model.problem_.labels.option): model for model in models}
    earlier = {task: group[0].problem_.labels for task, group in models_by_task(models).items()}
    updated = []
    with track("Questions updated", len(questions)) as advance:
        for labels in questions:
            model = models[0] if len(questions) == 1 else waiting.get((labels.task, labels.option))
            if model is None:
                model = type(models[0])(**models[0].get_params())
                model.fit(_never_ticked(earlier[labels.task], labels.option))
            before = model.problem_.labels
            after = model.partial_fit(None if only_gold else labels, labels.gold).problem_.labels
            with collect_notices() as notices:
                if len(new := after.answers.difference(before.answers)):
                    notify(f"The answer {listing(new)} is new. If it is an old one reworded, use --map.")
            update = Update(len(after) - len(before), {} if only_gold else after.left_out)
            updated.append(Fitted(model, later_notices=tuple(notices), update=update))
            advance(1)
    return updated


def _never_ticked(sibling: Labels, option: str | None) -> Labels:
    """The labels on an option that no one ticked, from those on another option of the task."""
    return replace(
        sibling, option=option, gold=None, answer=np.zeros_like(sibling.answer), answers=pd.Index([NO, YES])
    )


def consensus(decisions: dict[str, pd.Series], proba: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """By item: the `options` that apply, with `; ` between them, `n_options`, and the `unsettled` options.

    Both arguments are by option, as each option's model gives them.
    """
    applies = pd.DataFrame({option: labels == YES for option, labels in decisions.items()}).eq(True)
    doubtful = pd.DataFrame({option: each.max(axis=1) < SETTLED for option, each in proba.items()}).eq(True)
    columns = {"options": _listed(applies), "n_options": applies.sum(axis=1), "unsettled": _listed(doubtful)}
    return pd.DataFrame(columns).rename_axis("item")


def _listed(marks: pd.DataFrame) -> pd.Series:
    """The names of each row's true columns. Few patterns occur, so each is spelt once."""
    packed = np.ascontiguousarray(np.packbits(marks.to_numpy(), axis=1))
    _, first, pattern = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    spelt = pd.Index(["; ".join(marks.columns[row]) for row in marks.to_numpy()[first]])
    return pd.Series(spelt[pattern], marks.index)
