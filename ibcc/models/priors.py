"""Dirichlet priors, from the forms in which users give them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import match, plain_index
from ibcc.data.problem import Problem
from ibcc.errors import InputError, listing, notify

RIGHT_ANSWER, OTHER_ANSWER = 4.0, 1.0
LEAST, MOST = 1e-12, 1e15


@dataclass(frozen=True, eq=False)
class Prior:
    """Pseudo-counts for the class shares and for each worker's confusion matrix."""

    shares: np.ndarray
    """(classes,)"""
    matrices: np.ndarray
    """(matrices, classes, answers). The first serves workers who have none of their own, new ones included."""
    matrix_of: np.ndarray
    """int32 (workers,): which matrix each worker has."""

    @classmethod
    def shared(cls, shares: np.ndarray, matrix: np.ndarray, n_workers: int) -> "Prior":
        """One matrix for all workers."""
        return cls(shares, matrix[None], np.zeros(n_workers, np.int32))


def make_prior(confusion: Any, shares: Any, problem: Problem) -> Prior:
    """The user's priors, with the defaults for what they leave out."""
    classes, answers, workers = problem.classes, problem.labels.answers, problem.labels.workers
    default = OTHER_ANSWER + (RIGHT_ANSWER - OTHER_ANSWER) * problem.agreement
    class_prior = _class_prior(shares, classes)
    if confusion is None:
        return Prior.shared(class_prior, default, len(workers))
    owners, matrices = _confusion_matrices(confusion, classes, answers)
    if matrices.ndim == 2:
        return Prior.shared(class_prior, matrices, len(workers))
    if owners is None:
        if len(matrices) != len(workers):
            raise InputError(f"confusion_prior has {len(matrices):,} matrices for {len(workers):,} workers.")
        owners = workers
    codes = match(owners, workers)
    if (codes < 0).any():
        notify(f"confusion_prior names workers who gave no labels: {listing(owners[codes < 0])}.")
    matrix_of = np.zeros(len(workers), np.int32)
    matrix_of[codes[codes >= 0]] = 1 + np.flatnonzero(codes >= 0)
    # Where answers are not classes, the default matrix would say less than the user's own do.
    others = default if (match(classes, answers) >= 0).all() else matrices.mean(axis=0)
    return Prior(class_prior, np.concatenate([others[None], matrices]), matrix_of)


def read_meaning(confusion: Any, classes: Any, answers: pd.Index, has_gold: bool) -> tuple[Any, np.ndarray]:
    """The classes, which a prior may imply where the user names none, and its mean (classes, answers) matrix."""
    rows = _row_names(confusion)
    if classes is None and not isinstance(rows, int):
        classes = rows
    n_classes = rows if isinstance(rows, int) else len(rows)
    if classes is None and n_classes != len(answers) and not has_gold:
        classes = range(n_classes)
    if classes is not None:
        names = plain_index(list(classes))
    else:
        names = answers if n_classes == len(answers) else pd.RangeIndex(n_classes)
    matrices = _confusion_matrices(confusion, names, answers)[1]
    return classes, matrices if matrices.ndim == 2 else matrices.mean(axis=0)


def _row_names(confusion: Any) -> pd.Index | int:
    """The classes that a prior's rows name, or their number if they have no names."""
    if isinstance(confusion, Mapping) and confusion:
        return _row_names(next(iter(confusion.values())))
    if isinstance(confusion, pd.DataFrame):
        return confusion.index
    if "true_class" in getattr(confusion, "indexes", ()):
        return confusion.indexes["true_class"]
    return _matrix(confusion).shape[-2]


def _confusion_matrices(
    prior: Any, classes: pd.Index, answers: pd.Index
) -> tuple[pd.Index | None, np.ndarray]:
    """The workers that the prior names, if any, and its values as ([workers,] classes, answers)."""
    if isinstance(prior, Mapping) and prior:
        each = [_confusion_matrices(matrix, classes, answers)[1] for matrix in prior.values()]
        return plain_index(list(prior)), np.stack(each)
    owners, rows, columns = None, None, None
    if isinstance(prior, pd.DataFrame):
        rows, columns = prior.index, prior.columns
    elif {"true_class", "answer"} <= set(getattr(prior, "indexes", ())):
        prior = prior.transpose(..., "true_class", "answer")
        owners, rows, columns = (prior.indexes.get(name) for name in ("worker", "true_class", "answer"))
    values = _matrix(prior)
    if rows is None and values.shape[-2:] == (len(classes),) * 2 and (match(answers, classes) >= 0).all():
        # Where the answers are the classes, a square prior's diagonal means "right", in whatever order.
        rows = columns = classes
    if rows is not None:
        values = values[..., _positions(classes, rows, "class"), :][
            ..., _positions(answers, columns, "answer")
        ]
    if values.shape[-2:] != (len(classes), len(answers)):
        raise InputError(
            f"confusion_prior has shape {values.shape}. It needs a row for each class ({listing(classes)}) "
            f"and a column for each answer ({listing(answers)})."
        )
    return owners, values


def _class_prior(prior: Any, classes: pd.Index) -> np.ndarray:
    if prior is None:
        return np.ones(len(classes))
    if isinstance(prior, Mapping | pd.Series):
        named = pd.Series(prior)
        prior = named.to_numpy()[_positions(classes, named.index, "class")]
    values = _pseudo_counts(prior, "class_prior")
    if values.shape not in ((), (len(classes),)):
        raise InputError(
            f"class_prior has shape {values.shape}. It needs a value for each of {listing(classes)}."
        )
    return np.broadcast_to(values, len(classes)).copy()


def _matrix(prior: Any) -> np.ndarray:
    values = _pseudo_counts(prior, "confusion_prior")
    if values.ndim not in (2, 3):
        raise InputError("confusion_prior must be a classes x answers matrix, or one such matrix per worker.")
    return values


def _pseudo_counts(prior: Any, name: str) -> np.ndarray:
    try:
        values = np.array(prior, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error}).") from error
    if (bad := ~((values >= LEAST) & (values <= MOST))).any():
        raise InputError(
            f"{name} holds {values[bad][0]:g}. Pseudo-counts must be positive, from {LEAST} to {MOST:g}."
        )
    return values


def _positions(wanted: pd.Index, names: Any, what: str) -> np.ndarray:
    positions = match(wanted, plain_index(names), ignore_case=True)
    if (positions < 0).any():
        raise InputError(f"The prior has nothing for the {what} {listing(wanted[positions < 0])}.")
    return positions
