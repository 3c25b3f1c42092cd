"""The maximum-likelihood model that IBCC makes Bayesian (Dawid and Skene 1979)."""

from typing import Any

import numpy as np

from ibcc.data.problem import Problem
from ibcc.kernels.dirichlet import smoothed_rates
from ibcc.kernels.recycling import recycling
from ibcc.kernels.rows import new_table
from ibcc.kernels.sweep import opening_rows
from ibcc.models.base import Aggregator
from ibcc.models.engine import HELD_OUT_TOLERANCE, Design, EngineSettings, Fit, Posterior, lay_out
from ibcc.models.inspection import mean_matrices
from ibcc.models.priors import Prior
from ibcc.models.vb import Counts, alternate, first_counts, padded_counts

# Without it, an answer that a worker has not yet given on a class would rule that class out for good.
SMOOTHING = 0.01


class DawidSkene(Aggregator):
    """Expectation-maximisation for one confusion matrix per worker, from vote shares.

    It stops when an iteration changes the log-likelihood by less than `tol` per item. Gold items are held
    at their class. Besides the results of every method it has `confusion_`, `n_iter_` and `converged_`.
    """

    learns_from_gold = True

    def __init__(
        self,
        classes: Any = None,
        abstain: Any = None,
        answer_map: Any = None,
        max_iter: int = 1000,
        tol: float = 1e-6,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(classes, abstain, answer_map)
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    @property
    def confusion_(self) -> Any:
        """P(answer | true class), as a DataArray with axes (worker, true_class, answer)."""
        return mean_matrices(self._estimate, self.problem_, np.arange(len(self.problem_.labels.workers)))

    def proba_given(self, problem: Problem, items: np.ndarray) -> np.ndarray:
        """As `IBCC.proba_given`. The fit goes on from this one."""
        return self._run(problem, max(self.tol, HELD_OUT_TOLERANCE), self._estimate).proba[items]

    def _fit(self, problem: Problem) -> np.ndarray:
        self._estimate, proba, _ = self._run(problem, self.tol)
        self.n_iter_, self.converged_ = self._estimate.n_iter, self._estimate.converged
        return proba

    @recycling()
    def _run(self, problem: Problem, tol: float, start: Posterior | None = None) -> Fit:
        blocks = lay_out(problem, self.n_jobs)
        pairs, n_classes = blocks.pairs, len(problem.classes)
        smoothing = np.full((n_classes, pairs.n_answers), SMOOTHING)
        design = Design(
            blocks, problem.answer_class, Prior.shared(smoothing[:, 0], smoothing, pairs.n_workers)
        )

        rates = new_table(len(pairs), n_classes)

        def weigh(counts: Counts) -> tuple[np.ndarray, np.ndarray, float]:
            table = smoothed_rates(pairs, counts.pairs, SMOOTHING, rates, blocks.n_threads)
            shares = counts.classes[:n_classes] + SMOOTHING
            return table, opening_rows(shares / shares.sum()), 0.0

        settings = EngineSettings(max_iter=self.max_iter, tol=tol)
        return alternate(
            design,
            weigh,
            first_counts(design) if start is None else padded_counts(start),
            settings,
            Posterior,
        )
