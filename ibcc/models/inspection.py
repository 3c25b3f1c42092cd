"""What a fitted model has learnt, in the user's own ids."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ibcc.data.ids import match
from ibcc.data.problem import Problem
from ibcc.errors import InputError, listing
from ibcc.kernels.special import beta_interval
from ibcc.memory import require_memory
from ibcc.models.diagnostics import as_dataset, mixing_table
from ibcc.models.engine import Posterior

if TYPE_CHECKING:
    import xarray as xr

    from ibcc.models.gibbs import GibbsPosterior


class Inspection:
    """The results of `IBCC` beyond labels and probabilities."""

    problem_: Problem
    proba_: pd.DataFrame
    state_: Posterior
    cluster_: dict[str, int] | None
    """The numbers of "items" and "labels", if the fit was on a Dask frame."""

    @property
    def n_iter_(self) -> int:
        return self.state_.n_iter

    @property
    def converged_(self) -> bool:
        return self.state_.converged

    @property
    def bound_history_(self) -> np.ndarray:
        """The full lower bound on the log evidence at each iteration of `vb`. The other methods have none."""
        return self.state_.history

    @property
    def choices_(self) -> dict[str, str]:
        """What the method chose by itself, and why."""
        return dict(self.state_.choices)

    @property
    def pooled_confusion_(self) -> pd.DataFrame:
        """The whole crowd's confusion matrix, in which every label counts alike: classes by answers."""
        counts = self.state_.pairs.sum_by_answer(self.state_.counts).T + 1e-12
        return pd.DataFrame(
            counts / counts.sum(axis=1, keepdims=True),
            index=self.problem_.classes.rename("true_class"),
            columns=self.problem_.labels.answers.rename("answer"),
        )

    @cached_property
    def confusion_(self) -> "xr.DataArray":
        """Posterior mean P(answer | true class) with axes (worker, true_class, answer)."""
        return mean_matrices(self.state_, self.problem_, self._worker_codes(None, arrays=3))

    def confusion_interval(self, level: float = 0.95, workers: Any = None) -> "xr.Dataset":
        """Equal-tailed credible intervals, `low` and `high`, for every entry of these workers' matrices."""
        import xarray as xr

        codes = self._worker_codes(workers, arrays=5)
        low, high = _intervals(self.dirichlet(codes), level)
        return xr.Dataset(
            {"low": labelled(low, self.problem_, codes), "high": labelled(high, self.problem_, codes)}
        )

    def confusion_table(self, level: float = 0.95, workers: Any = None) -> pd.DataFrame:
        """A row per matrix entry: `worker, true_class, answer, count, probability, low, high`.

        `count` is how many of the worker's labels are expected to fall in that entry.
        """
        codes = self._worker_codes(workers, arrays=12)
        alpha = self.dirichlet(codes)
        low, high = _intervals(alpha, level)
        worker, true_class, answer = np.indices(alpha.shape, np.int32).reshape(3, -1)
        labels = self.problem_.labels
        columns = {
            "worker": labels.workers[codes][worker],
            "true_class": self.problem_.classes[true_class],
            "answer": labels.answers[answer],
            "count": self.state_.dense(self.state_.counts, codes).ravel(),
            "probability": (alpha / alpha.sum(axis=2, keepdims=True)).ravel(),
            "low": low.ravel(),
            "high": high.ravel(),
        }
        return pd.DataFrame(columns, copy=False)

    def dirichlet(self, worker_codes: np.ndarray) -> np.ndarray:
        """(workers, classes, answers): the posterior's Dirichlet parameters, for positions in `labels.workers`."""
        return self.state_.dirichlet(np.asarray(worker_codes, np.intp))

    def explain(self, item: Any) -> pd.DataFrame:
        """Who said what on an item, and how much it counted: `worker, label, weight, favours`, weightiest first.

        `weight` is the log-odds (natural) that the label adds for the item's likeliest class against the
        runner-up, by the worker's confusion matrix. `favours` is the class under which the label is
        likeliest. `attrs` names the two classes, as "class" and "against".
        """
        from scipy.special import digamma

        self.require_labels()
        labels, classes = self.problem_.labels, self.problem_.classes
        (code,) = _find([item], labels.items, "item")
        start, order = labels.by_item
        rows = order[start[code] : start[code + 1]]
        alpha = self.dirichlet(labels.worker[rows])
        evidence = digamma(alpha[np.arange(len(rows)), :, labels.answer[rows]]) - digamma(alpha.sum(axis=2))
        ranking = np.lexsort((-evidence.sum(axis=0), -self.proba_.to_numpy()[code]))
        best, rival = ranking[0], ranking[min(1, len(classes) - 1)]
        table = pd.DataFrame(
            {
                "worker": labels.workers[labels.worker[rows]],
                "label": labels.answers[labels.answer[rows]],
                "weight": evidence[:, best] - evidence[:, rival],
                "favours": classes[evidence.argmax(axis=1)],
            }
        ).sort_values("weight", ascending=False, kind="stable", ignore_index=True)
        table.attrs = {"class": classes[best], "against": classes[rival]}
        return table

    @cached_property
    def posterior_(self) -> "xr.Dataset":
        """Gibbs draws of `class_shares`, `log_likelihood` and `confusion`, which ArviZ takes as they are."""
        return as_dataset(self._sampled("posterior_").draws, self.problem_)

    @property
    def diagnostics_(self) -> pd.DataFrame:
        """`r_hat` and `ess` of the log-likelihood, the class shares and the matrix entries that mixed worst."""
        sampled = self._sampled("diagnostics_")
        return mixing_table(sampled.draws, sampled.mixing, self.problem_)

    def _sampled(self, name: str) -> "GibbsPosterior":
        if not hasattr(self.state_, "draws"):
            raise AttributeError(f"Only a model fitted with method='gibbs' has {name}.")
        return self.state_  # type: ignore[return-value]

    def require_labels(self) -> None:
        """Raise unless the model holds its labels."""
        if self.cluster_:
            raise InputError(
                "This model was fitted on a cluster and does not hold its labels. It can predict and show its "
                "confusion matrices; for anything else, fit on one machine."
            )

    def _worker_codes(self, workers: Any, arrays: int) -> np.ndarray:
        """The codes of these workers, or of all, given that so many dense arrays of their matrices must fit."""
        labels = self.problem_.labels
        if workers is None:
            codes = np.arange(len(labels.workers))
        else:
            codes = _find(
                workers if pd.api.types.is_list_like(workers) else [workers], labels.workers, "worker"
            )
        require_memory(
            8 * arrays * len(codes) * len(self.problem_.classes) * len(labels.answers),
            f"The full matrices of {len(codes):,} workers",
            "Ask for some at a time, with confusion_table(workers=...).",
        )
        return codes


def labelled(values: np.ndarray, problem: Problem, workers: np.ndarray) -> "xr.DataArray":
    """(workers, classes, answers) values with their names."""
    import xarray as xr

    labels = problem.labels
    axes = {"worker": labels.workers[workers], "true_class": problem.classes, "answer": labels.answers}
    return xr.DataArray(values, {name: index.to_numpy() for name, index in axes.items()}, tuple(axes))


def mean_matrices(state: Posterior, problem: Problem, workers: np.ndarray) -> "xr.DataArray":
    """The posterior mean confusion matrices of these workers."""
    alpha = state.dirichlet(workers)
    return labelled(alpha / alpha.sum(axis=2, keepdims=True), problem, workers).rename("confusion")


def _find(wanted: Any, index: pd.Index, what: str) -> np.ndarray:
    codes = match(wanted, index)
    if (codes < 0).any():
        lost = [value for value, code in zip(wanted, codes, strict=True) if code < 0]
        raise InputError(f"The model has no {what} {listing(lost)}. Its {what}s are {listing(index, 4)}.")
    return codes


def _intervals(alpha: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a probability between 0 and 1, such as 0.95.")
    return beta_interval(alpha, alpha.sum(axis=2, keepdims=True) - alpha, level)
