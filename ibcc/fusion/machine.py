"""Letting a machine classifier's scores join the crowd as one more worker."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ibcc.data.ids import encode, match
from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.data.problem import Problem, as_labels
from ibcc.errors import InputError, collect_notices, notify
from ibcc.fusion.outside import OutsideScores, outside_scores, positive_code
from ibcc.models.base import Aggregator, best_class

Model = TypeVar("Model", bound=Aggregator)


def fit_with_scores(
    model: Model, labels: Any, scores: Any, gold: Any = None, *, positive: Any = None, grades: int = 1
) -> Model:
    """Fit `model` as `model.fit(labels, gold)` would, with each system in `scores` as one more worker.

    `scores` is a series, frame or file by item, or a dict of them by name (see `outside_scores`); a lone
    score is for the class `positive`. On each labelled item that it scored, a system answers its top
    class. With more `grades` it also says how sure it is, in that many steps of equal frequency, and the
    model learns what each step is worth.
    """
    with collect_notices() as notices:
        labels = as_labels(labels)
        problem = model._pose(labels, labels.gold if gold is None else gold)
        code = positive_code(problem.classes, problem.agreement @ np.bincount(labels.answer), positive)
        for name, system in outside_scores(scores, labels.items, problem.classes, code).items():
            problem = join_scores(problem, name, system, grades)
            about = (
                ""
                if code is None or positive is not None
                else f" Its positive class is {problem.classes[code]}."
            )
            scored = np.count_nonzero(~np.isnan(system.scores[:, 0]))
            notify(f"{name!r} joins the crowd on {scored:,} of {len(labels.items):,} items.{about}")
    model.fit_problem(problem)
    model.notices_ = (*notices, *model.notices_)
    return model


def join_scores(problem: Problem, name: str, system: OutsideScores, grades: int = 1) -> Problem:
    """The problem with one more worker, whose answers come from these scores."""
    labels, n_classes = problem.labels, len(problem.classes)
    if not 1 <= grades <= MAX_ANSWERS // n_classes:
        raise InputError(
            f"grades is {grades}. With {n_classes} classes, give 1 to {MAX_ANSWERS // n_classes}."
        )
    if match([name], labels.workers)[0] >= 0:
        raise InputError(f"A worker is already called {name!r}. Give the outside scores another name.")
    item = np.flatnonzero(~np.isnan(system.scores[:, 0])).astype(np.int32)
    if not len(item):
        raise InputError(f"{name!r} has no score for any labelled item.")
    scores, usage = system.scores[item], problem.agreement * np.bincount(labels.answer)
    if not system.has_cut:
        # Nothing says where a bare score changes class, so it names each class as often as the crowd does.
        cut = np.quantile(scores[:, 1], usage[0].sum() / usage.sum())
        scores = scores + np.array([cut, -cut])
    said = best_class(scores)
    kinds, kind = np.unique(said * grades + _grade(scores, said, grades), return_inverse=True)
    meaning = kinds // grades
    spelt = [
        labels.answers[usage[code].argmax()]
        if grades == 1 and usage[code].any()
        else f"{problem.classes[code]} ({grade + 1} of {grades})"
        for code, grade in zip(meaning, kinds % grades, strict=True)
    ]
    answer_code, answers = _extended(labels.answers, spelt)
    answer_class = np.empty(len(answers), np.int32)
    answer_class[answer_code] = np.r_[problem.answer_class, meaning]
    answer = answer_code[np.r_[labels.answer, len(labels.answers) + kind]]
    joined = replace(_with_worker(labels, name, item), answer=answer, answers=answers)
    return replace(problem, labels=joined, answer_class=answer_class)


def _grade(scores: np.ndarray, said: np.ndarray, grades: int) -> np.ndarray:
    """From 0 for the lowest top scores of each class to grades - 1 for the highest."""
    top = pd.Series(scores.max(axis=1)).groupby(said)
    return ((top.rank() - 0.5) / top.transform("size") * grades).to_numpy().astype(np.int32)


def _extended(values: pd.Index, more: list[Any]) -> tuple[np.ndarray, pd.Index]:
    """The codes of `values` and then `more` in their sorted union. Every value keeps its type."""
    if (found := values.get_indexer(more)).min() >= 0:
        return np.r_[: len(values), found].astype(np.int32), values
    return encode(values.append(pd.Index(more)))


def _with_worker(labels: Labels, name: str, item: np.ndarray) -> Labels:
    """The labels with a row by a new worker on each of these items. Their answers are left to the caller."""
    worker_code, workers = _extended(labels.workers, [name])
    time, row_key = labels.time, labels.row_key
    if time is not None:
        time = np.r_[time, np.full(len(item), np.fmin.reduce(time))]
    if row_key is not None:
        row_key = np.r_[row_key, pd.util.hash_array((name + labels.items[item].astype(str)).to_numpy(object))]
    worker = worker_code[np.r_[labels.worker, np.full(len(item), -1)]]
    return replace(
        labels, item=np.r_[labels.item, item], worker=worker, workers=workers, time=time, row_key=row_key
    )
