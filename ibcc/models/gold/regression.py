"""The correction's multinomial regression. How the gold was picked decides its likelihood."""

import numpy as np

from ibcc.data.gold import BY_CLASS, BY_VOTES, MISTAKES, TRAINING
from ibcc.models.base import softmax
from ibcc.models.gold.inputs import Features

# Prior deviations of a class's offset, and of the extra offset that it gets on items that look like another class.
_OFFSET_SPREAD, _MIX_UP_SPREAD = 0.7, 1.0
# That of the log of a rare class's size, about what the labels say.
_SIZE_SPREAD = 1.25
# Past this, a weight for each pair of classes costs more time than it repays.
_MOST_CLASSES_FOR_MIX_UPS = 32
# Planted items differ from real ones in ways that no number of them averages out, so all are worth this many.
_WORTH_OF_TRAINING = 100.0
# Gold that was picked by its votes shows only a band of the items, so the others count as this many checks
# that bear out their probabilities.
_ANCHOR = 15.0
BY_ITS_CLASS = BY_CLASS, TRAINING


class Regression:
    """The posterior of the weights, as a function of a point whose prior is standard normal.

    `rest` is a sample of the `n_rest` items without gold.
    """

    def __init__(
        self, spreads: np.ndarray, gold: Features, truth: np.ndarray, rest: Features, n_rest: float
    ) -> None:
        self.spreads, self.gold, self.truth, self.rest, self.n_rest = spreads, gold, truth, rest, n_rest
        self.n_classes = gold.proba.shape[1]
        self.n_mixed = self.n_classes * (self.n_classes <= _MOST_CLASSES_FOR_MIX_UPS)
        self.size = len(spreads) + self.n_classes * (1 + self.n_mixed)

    def unpack(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inputs' weights, the offsets and the mix-ups."""
        weights, offsets, mix_ups = np.split(point, np.cumsum([len(self.spreads), self.n_classes]))
        # The tails are heavy, so that gold can overturn a crowd that is mostly wrong.
        weights = self.spreads * 2 * np.sinh(weights / 2) + (np.arange(len(weights)) == 0)
        return weights, _OFFSET_SPREAD * offsets, _MIX_UP_SPREAD * mix_ups.reshape(-1, self.n_classes)

    def predict(self, rows: Features, point: np.ndarray) -> np.ndarray:
        weights, offsets, mix_ups = self.unpack(point)
        logits = np.tensordot(weights, rows.inputs, 1) + mix_ups.T @ rows.proba.T[: self.n_mixed]
        return softmax(logits.T + offsets).clip(1e-300)

    def solve(self, origin: np.ndarray) -> tuple[np.ndarray, float]:
        """The likeliest point, and its log-posterior, for gold of these origins.

        Gold that was picked without knowing its class has the likelihood P(class | labels). Gold that was picked
        by its class is told from all other items as in a case-control study: an item is picked as one of class j
        with odds r_j P(j | labels), where the rates r are free. The crowd's mistakes alone teach nothing.
        """
        from scipy.optimize import minimize
        from scipy.special import xlogy

        by_class, is_truth = (
            np.isin(origin, BY_ITS_CLASS),
            (np.arange(self.n_classes)[:, None] == self.truth).T,
        )
        trust = 1 / (1 + np.count_nonzero(origin == TRAINING) / _WORTH_OF_TRAINING)
        worth, quotas = np.where(by_class, trust, origin != MISTAKES), is_truth[by_class].sum(axis=0)
        samples = [(self.gold, 1.0), (self.rest, self.n_rest / max(len(self.rest.proba), 1))]
        usual = 1 + samples[1][1] * self.rest.proba.sum(axis=0) + self.gold.proba[~by_class].sum(axis=0)
        first_rates = quotas / usual
        # The labels may be far out on the size of a rare class, and not on that of a common one.
        firmness = 1 / (_SIZE_SPREAD * (1.01 - usual / usual.sum())) ** 2
        step = 1 / np.sqrt(firmness + trust * quotas)

        anchor = _ANCHOR / len(self.rest.proba) if self.n_rest and (origin == BY_VOTES).any() else 0.0

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            point, shifts = point[: self.size], step * point[self.size :]
            fitted, rates = self.predict(self.gold, point), first_rates * np.exp(shifts)
            value = point @ point / 2 - worth @ np.log((fitted * is_truth).sum(axis=1))
            value += shifts @ (firmness * shifts / 2 - trust * quotas)
            slope = point + self._slope(self.gold, point, worth[:, None] * (fitted - is_truth))
            by_shift = firmness * shifts - trust * quotas
            if anchor:
                fitted = self.predict(self.rest, point)
                value -= anchor * (self.rest.proba * np.log(fitted)).sum()
                slope += self._slope(self.rest, point, anchor * (fitted - self.rest.proba))
            for rows, weight in samples if quotas.any() else ():
                fitted = self.predict(rows, point)
                odds = (fitted @ rates)[:, None]
                picked = trust * weight * fitted * rates / (1 + odds)
                value += trust * weight * np.log1p(odds).sum()
                slope += self._slope(rows, point, picked - fitted * picked.sum(axis=1, keepdims=True))
                by_shift = by_shift + picked.sum(axis=0)
            return value, np.append(slope, step * by_shift)

        start = np.zeros(self.size + self.n_classes)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
        # What is left is the likelihood of the picked items' labels, given how many of each class were picked.
        sizes = np.append(quotas, self.n_rest + np.count_nonzero(~by_class))
        given = xlogy(sizes, sizes / sizes.sum()).sum() - xlogy(quotas, first_rates).sum()
        return best.x[: self.size], -float(best.fun + trust * given)

    def _slope(self, rows: Features, point: np.ndarray, by_logit: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [
                self.spreads
                * np.cosh(point[: len(self.spreads)] / 2)
                * np.tensordot(rows.inputs, by_logit.T, 2),
                _OFFSET_SPREAD * by_logit.sum(axis=0),
                _MIX_UP_SPREAD * (rows.proba[:, : self.n_mixed].T @ by_logit).ravel(),
            ]
        )
