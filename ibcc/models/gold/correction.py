"""A correction, learnt from gold, to the probabilities that the labels alone gave.

It is a multinomial regression whose prior is to change nothing. docs/audits.md has the equations.
"""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ibcc.data.gold import BY_CLASS, BY_VOTES, TRAINING, UNDECLARED
from ibcc.data.problem import Problem
from ibcc.kernels.blocks import Block, Blocks, LocalBlocks
from ibcc.models.base import DOUBT, softmax
from ibcc.models.engine import Design
from ibcc.models.gold.inputs import Contributions, Inputs, floored_log, vote_contributions
from ibcc.models.gold.origins import looks_planted, weigh_origins
from ibcc.models.gold.regression import BY_ITS_CLASS, Regression

_MOST_GROUPS = 4
# Items x classes in the regression, of the gold and of the other items. More are thinned.
_MOST_GOLD_CELLS, _MOST_OTHER_CELLS = 200_000, 60_000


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
        table = Contributions(evidence, pairs.worker, discounts)
        logits = design.blocks.collect(_weighted_inputs, vote_contributions(design), table, self.vote_weight)
        logits += self.own_weight * floored_log(proba) + self.offsets
        if len(self.mix_ups):
            logits += proba @ self.mix_ups
        return (1 - DOUBT) * softmax(logits) + DOUBT / n_classes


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
    inputs, kept = Inputs(design, gold, members), _thinned(len(origin), _MOST_GOLD_CELLS // n_classes)
    rows, truth = inputs.of_gold(gold.select(kept), on_gold[kept]), gold.gold[kept]
    needs_rest = bool(np.isin(origin, (UNDECLARED, BY_VOTES, *BY_ITS_CLASS)).any())
    sample, n_others = _other_items(problem, blocks, gold, needs_rest * _MOST_OTHER_CELLS // n_classes)
    # Thinning the gold must not change its share of the items.
    n_others *= len(kept) / len(origin)
    rest = inputs.of_items(blocks, sample, np.asarray(proba[sample]))
    regression = Regression(inputs.spreads, rows, truth, rest, n_others)
    if (origin[kept] == UNDECLARED).any() and n_others and n_classes > 1:
        assumed, point = weigh_origins(regression, origin[kept])
        if assumed == BY_CLASS and looks_planted(regression, origin[kept] == UNDECLARED):
            planted = learn_correction(problem.assuming(TRAINING), design, proba, on_gold, groups)
            return replace(planted, assumed=TRAINING)
    else:
        assumed, point = UNDECLARED, regression.solve(origin[kept])[0]
    return _correction_at(point, regression, inputs, assumed)


def _other_items(problem: Problem, blocks: Blocks, gold: Block, most: int) -> tuple[np.ndarray, float]:
    """A sample of the items that were passed over when the gold was picked, and how many it stands for."""
    sample = _thinned(blocks.n_items, most)
    is_other = np.asarray(blocks.collect(attrgetter("gold"))[sample]) < 0
    if isinstance(blocks, LocalBlocks):
        is_other &= ~problem.is_training[sample]
    # Gold that has none of the items with one label was not picked from among them, so they say nothing of it.
    is_compared = is_other & (np.asarray(blocks.collect(attrgetter("sizes"))[sample]) > 1)
    if gold.sizes.min() > 1 and blocks.n_items * is_compared.sum() > len(gold.gold) * len(sample):
        is_other = is_compared
    return sample[is_other], blocks.n_items * is_other.sum() / max(len(sample), 1)


def _correction_at(point: np.ndarray, regression: Regression, inputs: Inputs, assumed: int) -> Correction:
    """The correction whose weights are this point, with the inputs that labels add folded into one table."""
    (own, vote, *weights), offsets, mix_ups = regression.unpack(point)
    parts = [weight * table.by_pair for weight, table in zip(weights, inputs.tables, strict=True)]
    evidence = sum(parts[1:], parts[0]).tocoo()
    return Correction(
        own_weight=float(own),
        vote_weight=float(vote),
        keys=inputs.pairs.keys[evidence.row],
        named=evidence.col,
        evidence=evidence.data,
        discounts=weights[1] * inputs.tables[1].discounts,
        offsets=offsets,
        mix_ups=mix_ups,
        assumed=assumed,
    )


def _weighted_inputs(
    block: Block, votes: Contributions, evidence: Contributions, vote_weight: float
) -> np.ndarray:
    """A step for `Blocks.collect`: (items, classes)."""
    return vote_weight * np.log(votes.totals(block) + 0.5) + evidence.sums(block)


def _thinned(n_items: int, most: int) -> np.ndarray:
    """Positions of all items or, if they are too many, of a fixed random sample."""
    return np.sort(np.random.default_rng(0).choice(n_items, min(n_items, most), replace=False))
