"""What gold teaches the default model: a correction to the probabilities that the labels alone gave.

The correction is a multinomial regression whose prior is to change nothing. How the gold was picked decides
its likelihood. docs/audits.md has the equations.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ibcc.data.gold import BY_CLASS, BY_VOTES, MISTAKES, RANDOM, TRAINING, UNDECLARED
from ibcc.data.problem import Problem
from ibcc.kernels.blocks import Block, Blocks, LocalBlocks
from ibcc.models.engine import Design

# Prior deviations of the weights: of the log-probability, whose mean is 1, and of the other inputs.
_OWN_SPREAD, _VOTE_SPREAD, _SKILL_SPREAD, _HABIT_SPREAD, _GROUP_SPREAD = 0.3, 0.5, 0.5, 0.25, 1.0
# Those of a class's offset, and of the extra offset that it gets on items that look like another class.
_OFFSET_SPREAD, _MIX_UP_SPREAD = 0.7, 1.0
# That of the log of a rare class's size, about what the labels say.
_SIZE_SPREAD = 1.25
# Past this, a weight for each pair of classes costs more time than it repays.
_MOST_CLASSES_FOR_MIX_UPS = 32
_MOST_GROUPS = 4
# A worker's record on gold starts as the crowd's, as if from this many labels.
_RECORD_STRENGTH = 5.0
# Planted items differ from real ones in ways that no number of them averages out, so all are worth this many.
_WORTH_OF_TRAINING = 100.0
# Gold that was picked by its votes shows only a band of the items, so the others count as this many checks
# that bear out their probabilities.
_ANCHOR = 15.0
# Items x classes in the regression, of the gold and of the other items. More are thinned.
_MOST_GOLD_CELLS, _MOST_OTHER_CELLS = 200_000, 60_000
# The chance that an item's labels say nothing of it, so that only gold items are certain.
_DOUBT = 1e-4
# The chance of a mistake that the probabilities do not foresee.
_UNFORESEEN = 0.05
# The share of such gold that is mistakes, and the power of its doubt by which a mistake is picked.
_WAYS_OF_PICKING_MISTAKES = (0.99, 0.0), (0.99, 1.0), (0.5, 1.0)
_BY_ITS_CLASS = BY_CLASS, TRAINING
# Fewer gold items of a class than this can be most of it by chance.
_LEAST_PLANTED = 30


@dataclass(frozen=True, eq=False)
class Correction:
    """The fitted regression. Its fields are saved by name."""

    own_weight: float
    vote_weight: float
    keys: np.ndarray
    named: np.ndarray
    evidence: np.ndarray
    """A sparse table: what a label of the pair with each of `keys` adds for the class `named`."""
    discounts: np.ndarray
    """(workers, classes): what any label of each worker takes away."""
    offsets: np.ndarray
    """(classes,)"""
    mix_ups: np.ndarray
    """(classes, classes), or no rows if there are too many classes."""
    assumed: int
    """The origin that best explains the gold of which none was declared, or `UNDECLARED` if there is none."""

    def apply(self, proba: Any, design: Design) -> Any:
        """Correct the (items, classes) probabilities, NumPy or Dask, of a design's items. No gold is held."""
        pairs, n_classes = design.blocks.pairs, design.n_classes
        rows, shape = pairs.find(*np.divmod(self.keys, pairs.n_answers)), (len(pairs), n_classes)
        occurs = rows >= 0
        evidence = sparse.csr_array((self.evidence[occurs], (rows[occurs], self.named[occurs])), shape)
        discounts = np.pad(self.discounts, [(0, pairs.n_workers - len(self.discounts)), (0, 0)])
        table = _Table(evidence, pairs.worker, discounts)
        logits = design.blocks.collect(_weighted_inputs, _votes(design), table, self.vote_weight)
        logits += self.own_weight * _log(proba) + self.offsets
        if len(self.mix_ups):
            logits += proba @ self.mix_ups
        return (1 - _DOUBT) * _softmax(logits) + _DOUBT / n_classes


def hold_gold(proba: Any, blocks: Blocks) -> Any:
    """The probabilities, NumPy or Dask, with each gold item certain of its class."""
    gold = blocks.collect(_gold_of)[:, None]
    return np.where(gold < 0, proba, gold == np.arange(proba.shape[1]))


def learn_correction(
    problem: Problem,
    design: Design,
    proba: Any,
    on_gold: np.ndarray | None = None,
    groups: pd.DataFrame | None = None,
) -> Correction:
    """Fit the correction to `proba`, which no gold informed. `groups` is a `Weighing.table`.

    A cluster does not say where its gold items lie, so there `on_gold` gives their rows of `proba`.
    """
    on_gold = proba[problem.gold >= 0] if on_gold is None else on_gold
    group = pd.Series() if groups is None else groups["group"].reindex(problem.labels.workers)
    members = [(group == name).to_numpy() for name in group.value_counts().index[:_MOST_GROUPS]]
    blocks, n_classes = design.blocks, design.n_classes
    gold, origin = blocks.gold_items(), problem.origins[problem.gold >= 0]
    inputs, kept = _Inputs(design, gold, members), _thinned(len(origin), _MOST_GOLD_CELLS // n_classes)
    rows, truth = inputs.of_gold(gold.select(kept), on_gold[kept]), gold.gold[kept]
    needs_rest = bool(np.isin(origin, (UNDECLARED, BY_VOTES, *_BY_ITS_CLASS)).any())
    sample = _thinned(blocks.n_items * needs_rest, _MOST_OTHER_CELLS // n_classes)
    is_other = np.asarray(blocks.collect(_gold_of)[sample]) < 0
    if isinstance(blocks, LocalBlocks):
        is_other &= ~problem.is_training[sample]
    # Gold that has none of the items with one label was not picked from among them, so they say nothing of it.
    is_compared = is_other & (np.asarray(blocks.collect(_sizes_of)[sample]) > 1)
    if gold.sizes.min() > 1 and blocks.n_items * is_compared.sum() > len(origin) * len(sample):
        is_other = is_compared
    # Thinning the gold must not change its share of the items.
    n_others = blocks.n_items * is_other.sum() / max(len(sample), 1) * len(kept) / len(origin)
    sample = sample[is_other]
    rest = inputs.of_items(blocks, sample, np.asarray(proba[sample]))
    regression = _Regression(inputs.spreads, rows, truth, rest, n_others)
    if (origin[kept] == UNDECLARED).any() and n_others and n_classes > 1:
        assumed, point = _weigh_origins(regression, origin[kept])
        if assumed == BY_CLASS and _looks_planted(regression, origin[kept] == UNDECLARED):
            planted = learn_correction(problem.assuming(TRAINING), design, proba, on_gold, groups)
            return replace(planted, assumed=TRAINING)
    else:
        assumed, point = UNDECLARED, regression.solve(origin[kept])[0]
    (own, vote, *weights), offsets, mix_ups = regression.unpack(point)
    parts = [weight * table.by_pair for weight, table in zip(weights, inputs.tables, strict=True)]
    evidence = sum(parts[1:], parts[0]).tocoo()
    table = (
        blocks.pairs.keys[evidence.row],
        evidence.col,
        evidence.data,
        weights[1] * inputs.tables[1].discounts,
    )
    return Correction(float(own), float(vote), *table, offsets, mix_ups, assumed)


class _Table(NamedTuple):
    """What each label adds to an input, by class."""

    by_pair: sparse.csr_array
    worker: np.ndarray | None = None
    """(pairs,), if there are `discounts`."""
    discounts: Any = None
    """(workers, classes)"""

    def totals(self, block: Block) -> np.ndarray:
        """(items, classes): the sums over each item's labels."""
        pair, start = (
            block.pair[block.start[0] : block.start[-1]].view(np.int32),
            block.start - block.start[0],
        )

        def summed(values: Any, rows: np.ndarray) -> Any:
            return (
                sparse.csr_array((np.ones(len(rows)), rows, start), (len(start) - 1, values.shape[0]))
                @ values
            )

        totals = summed(self.by_pair, pair).toarray()
        return totals if self.worker is None else totals - summed(self.discounts, self.worker[pair])

    def sums(self, block: Block) -> np.ndarray:
        """Labels on one item share their errors, so these totals grow as the root of their number."""
        return self.totals(block) / np.sqrt(block.sizes.clip(1))[:, None]


class _Rows(NamedTuple):
    inputs: np.ndarray
    """(inputs, classes, items). With the items last, sums over a few classes are quick."""
    proba: np.ndarray
    """(items, classes)"""


class _Inputs:
    """What the regression reads of an item: its log-probabilities, its votes, and sums over its labels.

    The sums are of how far each worker beat the crowd on gold, in all and on each class; and of each group's votes.
    """

    def __init__(self, design: Design, gold: Block, groups: list[np.ndarray]) -> None:
        self.pairs, self.votes = design.blocks.pairs, _votes(design)
        self.named, truth = design.answer_class[self.pairs.answer], np.repeat(gold.gold, gold.sizes)
        worker, is_wrong = self.pairs.worker[gold.pair], self.named[gold.pair] != truth

        def tally(rows: np.ndarray, columns: np.ndarray, *shape: int) -> sparse.csr_array:
            return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)

        self.answers = tally(gold.pair, truth, len(self.pairs), design.n_classes).tocoo()
        self.seen = tally(worker, truth, self.pairs.n_workers, design.n_classes).toarray()
        self.record = tally(worker, is_wrong, self.pairs.n_workers, 2).toarray()
        self.accuracy = (self.record[:, 0].sum() + 1) / (len(truth) + 2)
        self.tables = [self._skill(0, 0), self._habit(0), *map(self._votes_times, groups)]
        named = _OWN_SPREAD, _VOTE_SPREAD, _SKILL_SPREAD, _HABIT_SPREAD
        self.spreads = np.array([*named, *[_GROUP_SPREAD] * (len(self.tables) - 2)])

    def of_gold(self, gold: Block, proba: np.ndarray) -> _Rows:
        """Each gold item's inputs, from the workers' records on the other gold items."""
        is_truth = gold.gold[:, None] == np.arange(proba.shape[1])
        rows = self._rows(_all_inputs(gold, self.votes, *self.tables), proba)
        # A label that names the true class was a hit, and one that names another was a miss.
        rows.inputs[2] = np.where(is_truth, self._skill(1, 0).sums(gold), self._skill(0, 1).sums(gold)).T
        rows.inputs[3] = np.where(is_truth, self._habit(1).sums(gold), rows.inputs[3].T).T
        return rows

    def of_items(self, blocks: Blocks, items: np.ndarray, proba: np.ndarray) -> _Rows:
        if isinstance(blocks, LocalBlocks):
            return self._rows(_all_inputs(blocks.whole.select(items), self.votes, *self.tables), proba)
        return self._rows(np.asarray(blocks.collect(_all_inputs, self.votes, *self.tables)[items]), proba)

    @staticmethod
    def _rows(from_labels: np.ndarray, proba: np.ndarray) -> _Rows:
        return _Rows(
            np.concatenate([_log(proba).T[None], from_labels.transpose(1, 2, 0)]).copy(), proba.copy("F")
        )

    def _votes_times(self, by_worker: np.ndarray) -> _Table:
        return _Table(sparse.diags_array(by_worker[self.pairs.worker], dtype=float) @ self.votes.by_pair)

    def _skill(self, less_hits: int, less_misses: int) -> _Table:
        """For the class that a label names, its worker's log-odds of being right less the crowd's."""
        record = (self.record - [less_hits, less_misses]).clip(0)
        gains = np.log1p(record / (_RECORD_STRENGTH * np.array([self.accuracy, 1 - self.accuracy])))
        return self._votes_times(gains[:, 0] - gains[:, 1])

    def _habit(self, less: int) -> _Table:
        """The log of how much more often than usual a label's worker gave that answer on each class."""
        tally, slip = self.answers, (1 - self.accuracy) / max(self.pairs.n_answers - 1, 1)
        usual = np.where(self.named[tally.row] == tally.col, self.accuracy, slip)
        gains = np.log1p((tally.data - less) / (_RECORD_STRENGTH * usual))
        discounts = np.log1p((self.seen - less).clip(0) / _RECORD_STRENGTH)
        return _Table(sparse.csr_array((gains, tally.coords), tally.shape), self.pairs.worker, discounts)


class _Regression:
    """The posterior of the weights, as a function of a point whose prior is standard normal.

    `rest` is a sample of the `n_rest` items without gold.
    """

    def __init__(
        self, spreads: np.ndarray, gold: _Rows, truth: np.ndarray, rest: _Rows, n_rest: float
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

    def predict(self, rows: _Rows, point: np.ndarray) -> np.ndarray:
        weights, offsets, mix_ups = self.unpack(point)
        logits = np.tensordot(weights, rows.inputs, 1) + mix_ups.T @ rows.proba.T[: self.n_mixed]
        return _softmax(logits.T + offsets).clip(1e-300)

    def solve(self, origin: np.ndarray) -> tuple[np.ndarray, float]:
        """The likeliest point, and its log-posterior, for gold of these origins.

        Gold that was picked without knowing its class has the likelihood P(class | labels). Gold that was picked
        by its class is told from all other items as in a case-control study: an item is picked as one of class j
        with odds r_j P(j | labels), where the rates r are free. The crowd's mistakes alone teach nothing.
        """
        from scipy.optimize import minimize
        from scipy.special import xlogy

        by_class, is_truth = (
            np.isin(origin, _BY_ITS_CLASS),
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

    def _slope(self, rows: _Rows, point: np.ndarray, by_logit: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [
                self.spreads
                * np.cosh(point[: len(self.spreads)] / 2)
                * np.tensordot(rows.inputs, by_logit.T, 2),
                _OFFSET_SPREAD * by_logit.sum(axis=0),
                _MIX_UP_SPREAD * (rows.proba[:, : self.n_mixed].T @ by_logit).ravel(),
            ]
        )


def _weigh_origins(regression: _Regression, origin: np.ndarray) -> tuple[int, np.ndarray]:
    """The likeliest origin of the undeclared gold, and the weights averaged over the origins by their evidence.

    The origins start equally likely. Training gold has the likelihood of gold picked by class.
    """
    undeclared = origin == UNDECLARED
    unaimed, as_random = regression.solve(np.where(undeclared, RANDOM, origin))
    aimed, by_class = regression.solve(np.where(undeclared, BY_CLASS, origin))
    sizes = np.bincount(regression.truth[undeclared], minlength=regression.n_classes)
    by_class += _log_chance_of_quotas(sizes, regression.rest.proba.sum(axis=0))
    # Items that were checked later, as by an audit, were passed over when this gold was picked.
    later, rest = regression.gold.proba[~undeclared & (origin != TRAINING)], regression.rest.proba
    passed_over = np.concatenate([rest, later[:: max(round(regression.n_rest / len(rest)), 1)]])
    by_looks = _log_odds_of_picking(
        regression.gold.proba[undeclared], passed_over, regression.n_rest + len(later)
    )
    unmoved, as_mistakes = regression.solve(np.where(undeclared, MISTAKES, origin))
    as_mistakes += _log_chance_of_mistakes(regression, undeclared, by_looks)
    chances = _softmax(np.array([[as_random, as_random + by_looks, by_class, as_mistakes, by_class]]))[0]
    likeliest = (RANDOM, BY_VOTES, BY_CLASS, MISTAKES)[chances[:4].argmax()]
    anchored = regression.solve(np.where(undeclared, BY_VOTES, origin))[0] if chances[1] > 1e-3 else unaimed
    return likeliest, chances @ np.array([unaimed, anchored, aimed, unmoved, aimed])


def _log_chance_of_mistakes(regression: _Regression, picked: np.ndarray, by_looks: float) -> float:
    """Of these gold items and their classes, if they were picked for being wrongly labelled.

    They may have been found among items that were picked by their votes, with the log-odds `by_looks`.
    """
    from scipy.special import logsumexp

    proba, truth = regression.gold.proba[picked], regression.truth[picked]
    own, rest = (
        (1 - _UNFORESEEN) * each + _UNFORESEEN / each.shape[1] for each in (proba, regression.rest.proba)
    )
    is_wrong, doubt, usual = proba.argmax(axis=1) != truth, 1 - own.max(axis=1), 1 - rest.max(axis=1)
    wrong, right = np.log(doubt[is_wrong]), np.count_nonzero(~is_wrong)
    ways = [
        len(wrong) * np.log(share / np.mean(usual**power))
        + (power - 1) * wrong.sum()
        + right * np.log((1 - share) / (1 - usual.mean()))
        for share, power in _WAYS_OF_PICKING_MISTAKES
    ]
    ways.append(ways[0] + by_looks)
    # No one can have found many more mistakes than there are.
    excess = (len(wrong) / (regression.n_rest * usual.mean() + doubt.sum())) ** 4
    return float(
        np.log(own[np.arange(len(truth)), truth]).sum() + logsumexp(ways) - np.log(len(ways)) - excess
    )


def _looks_planted(regression: _Regression, undeclared: np.ndarray) -> bool:
    """Whether this gold, while a small part of the items, would be most of some class, as a sample seldom is."""
    sizes = np.bincount(regression.truth[undeclared], minlength=regression.n_classes)
    elsewhere = regression.n_rest * regression.rest.proba.mean(axis=0)
    return bool((sizes > elsewhere.clip(_LEAST_PLANTED)).any()) and 3 * sizes.sum() < regression.n_rest


def _log_chance_of_quotas(sizes: np.ndarray, usual: np.ndarray) -> float:
    """Of a sequence with these numbers of each class, if someone chose the numbers.

    They are equal for the classes that occur, or else Dirichlet-multinomial. Whoever chooses seldom stints a
    class whose `usual` size is small, or takes only one that is most of the items.
    """
    from scipy.special import gammaln

    wish = 1 + 2 * (1 - usual / usual.mean()).clip(0)
    free = (gammaln(sizes + wish) - gammaln(wish)).sum() + gammaln(wish.sum()) - gammaln((sizes + wish).sum())
    used = sizes > 0
    equal = gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1) if np.ptp(sizes[used]) == 0 else -np.inf
    if used.sum() == 1:
        equal += 4 * np.log1p(-usual[used].sum() / (usual.sum() + 1))
    return float(np.logaddexp(free, equal) - np.log(2))


def _log_odds_of_picking(picked: np.ndarray, rest: np.ndarray, n_rest: float) -> float:
    """The log-odds that items of these probabilities were picked by looking at them, against at random.

    That means so many of each likeliest class, or from the head of a list: of one class, or of the doubtful.
    """
    from scipy.special import betaln, logsumexp

    def log_ways(taken: Any, left: Any) -> Any:
        """The log of the binomial coefficient."""
        return -betaln(taken + 1, left + 1) - np.log1p(taken + left)

    n, scale = len(picked), n_rest / len(rest)
    taken, left = (np.bincount(each.argmax(axis=1), minlength=each.shape[1]) for each in (picked, rest))
    orders = log_ways(taken, n - taken.cumsum()).sum()
    by_quota = _log_chance_of_quotas(taken, taken + left) + orders - log_ways(taken, scale * left).sum()
    ours, theirs = (np.sort(np.column_stack([-each, each.max(axis=1)]), axis=0) for each in (picked, rest))
    by_list = []
    for own, others in zip(ours.T, theirs.T, strict=True):
        # The head ends at the last pick, or at one that leaves some strays.
        ends = own[[n - 1, 9 * n // 10, n // 2]]
        inside, passed = np.searchsorted(own, ends, "right"), scale * np.searchsorted(others, ends, "right")
        by_list.append(-log_ways(inside, passed) - log_ways(n - inside, n_rest - passed) - np.log(n + 1))
    by_head = logsumexp(by_list) - np.log(np.size(by_list))
    return float(np.logaddexp(by_quota, by_head) - np.log(2) + log_ways(n, n_rest))


def _votes(design: Design) -> _Table:
    """The worth of a label, for the class that it names."""
    pairs = design.blocks.pairs
    named = design.answer_class[pairs.answer]
    worth = (named >= 0) * (1.0 if design.worker_weight is None else design.worker_weight[pairs.worker])
    return _Table(
        sparse.csr_array((worth, named.clip(0), np.arange(len(pairs) + 1)), (len(pairs), design.n_classes))
    )


def _all_inputs(block: Block, votes: _Table, *tables: _Table) -> np.ndarray:
    """A step for `Blocks.collect`: (items, inputs, classes)."""
    return np.stack([np.log(votes.totals(block) + 0.5), *(table.sums(block) for table in tables)], axis=1)


def _weighted_inputs(block: Block, votes: _Table, evidence: _Table, vote_weight: float) -> np.ndarray:
    """A step for `Blocks.collect`: (items, classes)."""
    return vote_weight * np.log(votes.totals(block) + 0.5) + evidence.sums(block)


def _gold_of(block: Block) -> np.ndarray:
    return block.gold


def _sizes_of(block: Block) -> np.ndarray:
    return block.sizes


def _thinned(n_items: int, most: int) -> np.ndarray:
    """Positions of all items or, if they are too many, of a fixed random sample."""
    return np.sort(np.random.default_rng(0).choice(n_items, min(n_items, most), replace=False))


def _log(proba: Any) -> Any:
    return np.log(np.maximum(proba, _DOUBT / proba.shape[1]))


def _softmax(logits: Any) -> Any:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
