"""Scores from outside the crowd, such as a machine classifier's: lining them up, and letting them join it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ibcc.data.columns import candidates
from ibcc.data.ids import as_series, encode, match
from ibcc.data.labels import MAX_ANSWERS, Labels
from ibcc.data.positive import positive_code
from ibcc.data.problem import Problem
from ibcc.errors import InputError, collect_notices, listing, notify
from ibcc.fusion.profiles import as_profiles
from ibcc.fusion.reading import read_scores
from ibcc.models.base import Aggregator, best_class
from ibcc.readers.frames import as_labels

# Probabilities saved to two or three decimals miss a total of 1 by about this much.
_ROUNDING = 0.02
Model = TypeVar("Model", bound=Aggregator)


@dataclass(frozen=True, eq=False)
class OutsideScores:
    """One system's scores, (items, classes), with a row of NaN for each item that it did not score.

    `has_cut` is false for a lone score that is no probability: it orders items but names no class.
    """

    scores: np.ndarray
    are_probabilities: bool
    has_cut: bool = True


def outside_scores(
    scores: Any, items: pd.Index, classes: pd.Index, positive: int | None
) -> dict[str, OutsideScores]:
    """Read each system in `scores`, by name. `scores` is one of these, or a dict of them by name:

    - a frame or file with a column for each class, called `<class>` or `p_<class>`;
    - for two classes, a series of scores for the positive one, or a frame or file with a column per system.

    Items are the frame's `item` column, or else its index.
    """
    return _lined_up(_sources(scores, classes), items, classes, positive)


class _Given(NamedTuple):
    """A table of scores by item, the `name` that the user gave it, and that of a system which fills it whole."""

    frame: pd.DataFrame
    name: str | None
    whole_name: str


def _sources(scores: Any, classes: pd.Index) -> list[_Given]:
    if isinstance(scores, Mapping) and not all(np.isreal(value) is True for value in scores.values()):
        return [_Given(_as_frame(part, classes), str(key), str(key)) for key, part in scores.items()]
    stem = Path(scores).stem if isinstance(scores, str | os.PathLike) else "machine"
    return [_Given(_as_frame(scores, classes), None, stem)]


def _lined_up(
    sources: Sequence[_Given], items: pd.Index, classes: pd.Index, positive: int | None
) -> dict[str, OutsideScores]:
    return {
        name: one for source in sources for name, one in _systems(source, items, classes, positive).items()
    }


def _systems(
    source: _Given, items: pd.Index, classes: pd.Index, positive: int | None
) -> dict[str, OutsideScores]:
    frame, name, whole_name = source
    if by_class := _class_columns(list(frame.columns), classes):
        values = _by_item(frame[by_class], items)
        totals = values.sum(axis=1, keepdims=True)
        values[np.isnan(totals[:, 0])] = np.nan
        is_proba = not ((values < 0).any() or (np.abs(totals - 1) > _ROUNDING).any())
        return {whole_name: OutsideScores(values / totals if is_proba else values, is_proba)}
    if len(classes) != 2 or positive is None:
        raise InputError(
            f"The outside scores have the columns {listing(frame.columns)}. "
            f"Give one for each class ({listing(classes)}), called <class> or p_<class>."
        )
    systems, column_class = {}, _classes_named(list(frame.columns), classes)
    for header, code, column in zip(frame.columns, column_class, _by_item(frame, items).T, strict=True):
        is_proba = not ((column < 0) | (column > 1)).any()
        both = np.column_stack([1 - column if is_proba else -column, column])
        alone = frame.shape[1] == 1 and (name is not None or code >= 0)
        title = str(header) if name is None else f"{name} {header}"
        scored_class = code if code >= 0 else positive
        both = both if scored_class else both[:, ::-1]
        systems[whole_name if alone else title] = OutsideScores(both, is_proba, is_proba)
    return systems


def _classes_named(headers: list[Any], classes: pd.Index) -> np.ndarray:
    """The class that each header names, or -1."""
    names = [str(header) for header in headers]
    whole = match(names, classes, ignore_case=True)
    after_prefix = match([name.removeprefix("p_") for name in names], classes, ignore_case=True)
    return np.where(whole < 0, after_prefix, whole)


def _class_columns(headers: list[Any], classes: pd.Index) -> list[Any]:
    """The header of each class in turn, or none unless every class has one."""
    codes = _classes_named(headers, classes).tolist()
    found = dict(zip(codes, headers, strict=True))
    return [found[code] for code in range(len(classes))] if len(found.keys() - {-1}) == len(classes) else []


def _as_frame(source: Any, classes: pd.Index) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return read_scores(source, lambda headers: _class_columns(headers, classes) or headers)
    if isinstance(source, pd.Series | Mapping):
        series = pd.Series(source)
        return series.to_frame("machine" if series.name is None else series.name)
    if not hasattr(source, "columns"):
        raise InputError(
            f"Outside scores must say which item has which score, and a {type(source).__name__} does not. "
            "Give a Series or frame indexed by item, or a file."
        )
    frame = source if isinstance(source, pd.DataFrame) else source.to_pandas()
    item = candidates(frame.columns, "item")
    is_indexed = candidates([frame.index.name], "item")
    return frame.set_index(item[0]) if len(item) == 1 and not is_indexed else frame


def _by_item(frame: pd.DataFrame, items: pd.Index) -> np.ndarray:
    values, rows = as_profiles(frame).table, match(as_series(frame.index), items)
    if rows.max() < 0:
        raise InputError(
            f"The outside scores match no labelled item. Their items are {listing(frame.index, 4)}, "
            f"and the labels' are {listing(items, 4)}."
        )
    placed = np.full((len(items), frame.shape[1]), np.nan)
    placed[rows[rows >= 0]] = values[rows >= 0]
    return placed


def fit_with_scores(
    model: Model, labels: Any, scores: Any, gold: Any = None, *, positive: Any = None, grades: int = 1
) -> Model:
    """Fit `model` as `model.fit(labels, gold)` would, with each system in `scores` as one more worker.

    `scores` is a series, frame or file by item, or a dict of them by name (see `outside_scores`); a lone
    score is for the class `positive`. On each item that it scored, a system answers its top class. With
    more `grades` it also says how sure it is, in that many steps of equal frequency, and the model learns
    what each step is worth. Items that only a system scored are kept, and judged by its record on the others.
    """
    with collect_notices() as notices:
        labels = as_labels(labels)
        gold = labels.gold if gold is None else gold
        # The classes say which scores are whole, and so which items join. Only then can the gold be placed.
        with collect_notices(quiet=True):
            classes = model.pose(labels, gold).classes
        sources = _sources(scores, classes)
        problem = model.pose(_with_scored_items(labels, sources, classes), gold)
        uses = problem.agreement @ np.bincount(problem.labels.answer)
        code = positive_code(problem.classes, uses, positive)
        is_labelled = np.bincount(problem.labels.item, minlength=len(problem.gold)) > 0
        is_guessed = code is not None and positive is None
        guess = f" Its positive class is {problem.classes[code]}." if is_guessed else ""
        for name, system in _lined_up(sources, problem.labels.items, problem.classes, code).items():
            problem = join_scores(problem, name, system, grades)
            scored = ~np.isnan(system.scores[:, 0])
            n_shared, n_alone = (
                np.count_nonzero(scored & is_labelled),
                np.count_nonzero(scored & ~is_labelled),
            )
            more = f", and scores {n_alone:,} more that no one labelled" if n_alone else ""
            notify(f"{name!r} joins the crowd on {n_shared:,} of {len(labels.items):,} items{more}.{guess}")
    model.fit_problem(problem)
    model.notices_ = (*notices, *model.notices_)
    return model


def _with_scored_items(labels: Labels, sources: Sequence[_Given], classes: pd.Index) -> Labels:
    """The labels with the items that have only scores, which have no rows yet."""
    extra = []
    for frame, *_ in sources:
        by_class = _class_columns(list(frame.columns), classes)
        scored = frame.index[frame[by_class].notna().all(axis=1) if by_class else frame.notna().any(axis=1)]
        is_new = match(scored, labels.items) < 0
        # Scores of other items altogether are refused later on.
        if not is_new.all():
            extra += scored[is_new].tolist()
    if not extra:
        return labels
    if labels.items.inferred_type == "string":
        extra = list(map(str, extra))
    codes, items = _extended(labels.items, extra)
    fields = None if labels.item_fields is None else labels.item_fields.reindex(items.rename("item"))
    return replace(labels, item=codes[labels.item], items=items, item_fields=fields)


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
    if not np.isin(item, labels.item).any():
        raise InputError(f"{name!r} has no score for any labelled item.")
    scores, usage = system.scores[item], problem.agreement * np.bincount(labels.answer)
    if not system.has_cut:
        # Nothing says where a bare score changes class, so it names each class as often as the crowd does.
        cut = np.quantile(scores[np.isin(item, labels.item), 1], usage[0].sum() / usage.sum())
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
