"""The table of workers: how much each did, how well, and whether anything looks wrong."""

from typing import Any

import numpy as np
import pandas as pd

from ibcc.crowd.trajectories import trend_columns
from ibcc.crowd.view import CrowdView, information, normalised, rate_columns
from ibcc.errors import notify
from ibcc.kernels.threads import run_all, thread_count
from ibcc.models.base import best_class

FLAGS = ("guessing", "one answer", "swapped")
# Each finding must clear its bound by this many standard errors.
Z = 2.5
# Fewer labels cannot support any flag.
LEAST_LABELS = 14
# Informedness is 0 by chance and 1 without error; on two classes it is sensitivity + specificity - 1.
GUESSING_BOUND = 0.3
# Past this many workers x classes, the six columns for each class would run to gigabytes.
MOST_CLASS_CELLS = 10_000_000


def _flag_columns(view: CrowdView) -> dict[str, Any]:
    """Each worker's flag, if any, and a phrase on its evidence."""
    flag = np.full(len(view.n_labels), -1, np.int8)
    reason = np.full(len(flag), None, object)
    crowd = float(_informedness(view.shares[None, :, None] * view.pooled, view.agreement)[0][0])
    # On a hard task, being half as good as the others is no fault.
    bound = min(GUESSING_BOUND, 0.6 * crowd)
    for workers in view.batches(np.flatnonzero(view.n_labels >= LEAST_LABELS)):
        counts = view.counts(workers)
        found = (_guessing(counts, view, bound), _one_answer(counts, view), _swapped(counts, view))
        for code, reasons in enumerate(found):
            flagged = workers[np.fromiter(reasons, np.intp)]
            flag[flagged], reason[flagged] = code, list(reasons.values())
    return {"flag": pd.Categorical.from_codes(flag, FLAGS), "flag_reason": pd.array(reason, "string")}


def _informedness(counts: np.ndarray, agreement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each worker's informedness, and a bound on its standard error."""
    says, seen = counts @ agreement.T, counts.sum(axis=2)
    total = seen.sum(axis=1)
    by_chance = (seen * says.sum(axis=1)).sum(axis=1) / total
    room = np.maximum(total - (seen * seen).sum(axis=1) / total, 1e-9)
    return (np.trace(says, axis1=1, axis2=2) - by_chance) / room, np.sqrt(0.5 / room)


def _guessing(counts: np.ndarray, view: CrowdView, bound: float) -> dict[int, str]:
    """Surely less informed than `bound`, with answers that show no other tie to the class."""
    informedness, error = _informedness(counts, view.agreement)
    error /= np.sqrt(view.certainty)
    seen, given = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    total = seen.sum(axis=1).ravel()
    expected = seen * given / total[:, None, None]
    chi_square = ((counts - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=(1, 2))
    freedom = np.maximum(((seen > 0.5).sum(axis=(1, 2)) - 1) * ((given > 0.5).sum(axis=(1, 2)) - 1), 1)
    unrelated = chi_square <= freedom + 3 * np.sqrt(2 * freedom) + 0.005 * total
    return {
        int(k): f"{total[k]:,.0f} answers that are no better than chance"
        for k in np.flatnonzero(unrelated & (informedness + Z * error < bound) & (informedness < bound / 2))
    }


def _one_answer(counts: np.ndarray, view: CrowdView) -> dict[int, str]:
    """One answer throughout, even on the items that called for another."""
    given = counts.sum(axis=1)
    usual = given.argmax(axis=1)
    share = given.max(axis=1) / given.sum(axis=1)
    # Where the crowd itself mostly gives that answer, giving it shows nothing.
    others = (1 - view.agreement.T[usual]) * (view.pooled.T[usual] < 0.5)
    seen = (counts.sum(axis=2) * others).sum(axis=1)
    same = (counts[np.arange(len(counts)), :, usual] * others).sum(axis=1)
    return {
        int(k): f'answered "{view.labels.answers[usual[k]]}" on {share[k]:.0%} of {given[k].sum():,.0f} items'
        for k in np.flatnonzero((share >= 0.95) & (same >= 0.9 * seen) & _surely_above(same, seen, 0.7))
    }


def _swapped(counts: np.ndarray, view: CrowdView) -> dict[int, str]:
    """Two or more classes that are each mostly given as another, and not all as the same one."""
    says = counts @ view.agreement.T
    unusual = (view.pooled @ view.agreement.T < 0.5) & ~np.eye(len(view.classes), dtype=bool)
    mistaken = _surely_above(says, says.sum(axis=2, keepdims=True), 0.5) & unusual
    return {
        int(k): ", ".join(
            f'gives "{view.classes[said]}" for "{view.classes[true]}"'
            for true, said in np.argwhere(mistaken[k])[:4]
        )
        for k in np.flatnonzero(mistaken.any(axis=1).sum(axis=1) >= 2)
    }


def _surely_above(hits: np.ndarray, trials: np.ndarray, rate: float) -> np.ndarray:
    """Wilson's score test that the rate of hits exceeds `rate`."""
    return hits - rate * trials > Z * np.sqrt(trials * rate * (1 - rate))


def worker_table(model: Any, *, level: float = 0.95, per_class: bool | None = None) -> pd.DataFrame:
    """One row for each worker of a fitted model.

    - `n_labels`.
    - `accuracy`: the chance of a right answer on a typical item, so that workers who saw different items
      compare fairly. An abstention is not a right answer.
    - `information`: the bits that one answer tells about the class.
    - `bias` and `bias_towards`: the class that the worker names most in excess of its share, and that excess.
    - `flag` ("guessing", "one answer" or "swapped") and `flag_reason`, where the evidence suffices.
      A fit on a cluster has neither.
    - For a dynamic model: `trend`, `accuracy_before`, `accuracy_after` and `memory`.
    - `sensitivity_<class>` and `specificity_<class>`, unless `per_class` is false; by default they are
      given up to 10 million workers x classes.

    Rates are posterior means, and `_low` and `_high` bound their central credible interval at `level`.
    """
    view = CrowdView(model, matrices_suffice=True)
    n_workers = len(view.n_labels)
    if per_class is None:
        per_class = n_workers * len(view.classes) <= MOST_CLASS_CELLS
        if not per_class:
            notify(
                "The worker table is too large for columns by class. The confusion matrices hold those rates."
            )

    def measure(workers: np.ndarray) -> dict[str, np.ndarray]:
        alpha = view.dirichlet(workers)
        rates = rate_columns(alpha, view, level, ("sensitivity", "specificity") if per_class else ())
        return _tendencies(normalised(alpha), view) | rates

    batches = list(view.batches(np.arange(n_workers)))
    parts = run_all(measure, batches, min(len(batches), thread_count(view.n_jobs, 10 * n_workers)))
    measured = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    columns: dict[str, Any] = {"n_labels": view.n_labels}
    for name in ("accuracy", "accuracy_low", "accuracy_high", "information", "bias"):
        columns[name] = measured.pop(name)
    columns["bias_towards"] = view.classes[measured.pop("bias_towards")]
    if view.holds_labels:
        columns |= _flag_columns(view)
    if view.is_dynamic:
        columns |= trend_columns(view)
    return pd.DataFrame(columns | measured, view.labels.workers.rename("worker"), copy=False)


def _tendencies(matrices: np.ndarray, view: CrowdView) -> dict[str, np.ndarray]:
    named = np.tensordot(matrices, view.shares, (1, 0)) @ view.agreement.T
    # Abstaining is no bias, so shares are taken among the answers that name a class.
    excess = normalised(named + 1e-300) - view.shares
    towards = best_class(1 + excess)
    return {
        "information": information(view.shares, matrices),
        "bias": np.maximum(excess[np.arange(len(excess)), towards], 0),
        "bias_towards": towards,
    }
