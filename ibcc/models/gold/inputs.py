"""What the correction reads of an item: its probabilities, its votes, and its workers' records on the gold."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ibcc.kernels.blocks import Block, Blocks, LocalBlocks
from ibcc.models.base import DOUBT
from ibcc.models.engine import Design

# Prior deviations of the weights: of the log-probability, whose mean is 1, and of the other inputs.
_OWN_SPREAD, _VOTE_SPREAD, _SKILL_SPREAD, _HABIT_SPREAD, _GROUP_SPREAD = 0.3, 0.5, 0.5, 0.25, 1.0
# A worker's record on gold starts as the crowd's, as if from this many labels.
_RECORD_STRENGTH = 5.0


class Contributions(NamedTuple):
    """What each label adds to an input, by class."""

    by_pair: sparse.csr_array
    worker: np.ndarray | None = None
    """(pairs,), if there are `discounts`."""
    discounts: Any = None
    """(workers, classes)"""

    def totals(self, block: Block) -> np.ndarray:
        """(items, classes): the sums over each item's labels."""
        totals = _summed(block.trimmed(), self.by_pair).toarray()
        return totals if self.worker is None else totals - _summed(block.recoded(self.worker), self.discounts)

    def sums(self, block: Block) -> np.ndarray:
        """Labels on one item share their errors, so these totals grow as the root of their number."""
        return self.totals(block) / np.sqrt(block.sizes.clip(1))[:, None]


def _summed(block: Block, table: Any) -> Any:
    """For each item of a trimmed block, the sum of its labels' rows of a dense or sparse table."""
    rows, shape = block.pair.view(np.int32), (len(block.gold), table.shape[0])
    return sparse.csr_array((np.ones(len(rows)), rows, block.start), shape) @ table


class Features(NamedTuple):
    inputs: np.ndarray
    """(inputs, classes, items). With the items last, sums over a few classes are quick."""
    proba: np.ndarray
    """(items, classes)"""


class Inputs:
    """What the regression reads of an item: its log-probabilities, its votes, and sums over its labels.

    The sums are of how far each worker beat the crowd on gold, in all and on each class; and of each group's votes.
    """

    def __init__(self, design: Design, gold: Block, groups: list[np.ndarray]) -> None:
        self.pairs, self.votes = design.blocks.pairs, vote_contributions(design)
        self.named, truth = design.pair_class, np.repeat(gold.gold, gold.sizes)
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

    def of_gold(self, gold: Block, proba: np.ndarray) -> Features:
        """Each gold item's inputs, from the workers' records on the other gold items."""
        is_truth = gold.gold[:, None] == np.arange(proba.shape[1])
        rows = self._rows(_all_inputs(gold, self.votes, *self.tables), proba)
        # A label that names the true class was a hit, and one that names another was a miss.
        rows.inputs[2] = np.where(is_truth, self._skill(1, 0).sums(gold), self._skill(0, 1).sums(gold)).T
        rows.inputs[3] = np.where(is_truth, self._habit(1).sums(gold), rows.inputs[3].T).T
        return rows

    def of_items(self, blocks: Blocks, items: np.ndarray, proba: np.ndarray) -> Features:
        if isinstance(blocks, LocalBlocks):
            return self._rows(_all_inputs(blocks.whole.select(items), self.votes, *self.tables), proba)
        return self._rows(np.asarray(blocks.collect(_all_inputs, self.votes, *self.tables)[items]), proba)

    @staticmethod
    def _rows(from_labels: np.ndarray, proba: np.ndarray) -> Features:
        return Features(
            np.concatenate([floored_log(proba).T[None], from_labels.transpose(1, 2, 0)]).copy(),
            proba.copy("F"),
        )

    def _votes_times(self, by_worker: np.ndarray) -> Contributions:
        return Contributions(
            sparse.diags_array(by_worker[self.pairs.worker], dtype=float) @ self.votes.by_pair
        )

    def _skill(self, less_hits: int, less_misses: int) -> Contributions:
        """For the class that a label names, its worker's log-odds of being right less the crowd's."""
        record = (self.record - [less_hits, less_misses]).clip(0)
        gains = np.log1p(record / (_RECORD_STRENGTH * np.array([self.accuracy, 1 - self.accuracy])))
        return self._votes_times(gains[:, 0] - gains[:, 1])

    def _habit(self, less: int) -> Contributions:
        """The log of how much more often than usual a label's worker gave that answer on each class."""
        tally, slip = self.answers, (1 - self.accuracy) / max(self.pairs.n_answers - 1, 1)
        usual = np.where(self.named[tally.row] == tally.col, self.accuracy, slip)
        gains = np.log1p((tally.data - less) / (_RECORD_STRENGTH * usual))
        discounts = np.log1p((self.seen - less).clip(0) / _RECORD_STRENGTH)
        return Contributions(
            sparse.csr_array((gains, tally.coords), tally.shape), self.pairs.worker, discounts
        )


def vote_contributions(design: Design) -> Contributions:
    """The worth of a label, for the class that it names."""
    pairs, named = design.blocks.pairs, design.pair_class
    worth = (named >= 0) * (1.0 if design.worker_weight is None else design.worker_weight[pairs.worker])
    return Contributions(
        sparse.csr_array((worth, named.clip(0), np.arange(len(pairs) + 1)), (len(pairs), design.n_classes))
    )


def _all_inputs(block: Block, votes: Contributions, *tables: Contributions) -> np.ndarray:
    """A step for `Blocks.collect`: (items, inputs, classes)."""
    return np.stack([np.log(votes.totals(block) + 0.5), *(table.sums(block) for table in tables)], axis=1)


def floored_log(proba: Any) -> Any:
    return np.log(np.maximum(proba, DOUBT / proba.shape[1]))
