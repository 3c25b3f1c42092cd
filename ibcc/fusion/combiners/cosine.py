"""The cosine-similarity combiner: the output that is most like all the others wins."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ibcc.data.ids import encode
from ibcc.data.problem import Problem
from ibcc.errors import InputError
from ibcc.fusion.combiners.rules import best_present
from ibcc.fusion.evidence.crowd import SubsetAggregator, score_items
from ibcc.fusion.profiles import Floats, Profiles, as_profiles
from ibcc.kernels.combiners import cosine_sums
from ibcc.models.voting import LEAST_WEIGHT, by_worker, settle, worker_accuracy


def combine_cosine(
    outputs: Any, coverage: Any = None, *, weights: Any = None, n_jobs: int | None = None
) -> Any:
    """For each item, the output of the classifier whose cosines with all the outputs add up to most.

    `outputs` is anything that `as_profiles` reads, crisp or continuous, single- or multi-label; the result
    is a frame of items x classes. A table's score s is the vector (1 - s, s), and gives a series.

    - Sums within 1e-12 (relative) tie, and the earliest classifier wins. Two classifiers always tie.
    - The sum includes a vector's cosine with itself, so a vector of zeros wins only if all are zeros.
    - A missing output takes no part. A missing class counts as 0, and comes back as NaN.
    - `coverage` gives the complementary-redundant form: `outputs` then holds a matrix for each classifier,
      and `coverage` the class of each of its columns. Its other classes are 0, as if it ruled them out.
    """
    profiles = _profiles(outputs, coverage)
    weight = profiles.weights(weights)

    def choose(block: Floats) -> Floats:
        winner = best_present(cosine_sums(block.copy(), weight))
        chosen = block[winner, np.arange(len(winner))]
        chosen[winner < 0] = np.nan
        return chosen

    return profiles.labelled(profiles.with_classes().map_blocks(choose, n_jobs))


def cosine_similarities(outputs: Any, coverage: Any = None) -> pd.DataFrame:
    """Each classifier's sum of cosines with the other classifiers, items x classifiers."""
    profiles = _profiles(outputs, coverage).with_classes()
    weight = profiles.weights()
    sums = profiles.map_blocks(
        lambda block: cosine_sums(block.copy(), weight) - (abs(block) > 0).any(axis=2).T
    )
    return pd.DataFrame(sums, index=profiles.items, columns=profiles.classifiers)


class Cosine(SubsetAggregator):
    """Score each class by its mean cosine with an item's answers, each a vector of 1s on its subset.

    Where every answer is one class, and without gold, this is the vote. With gold, a worker's cosines are
    weighted by how far their accuracy (see `worker_accuracy`) is above chance. `proba_` holds the scores
    scaled to add up to 1.
    """

    gives_probabilities = False

    def _fit(self, problem: Problem) -> Floats:
        frame, subsets = self._read_subsets(problem)
        members = frame.membership(subsets)
        unit = members / np.sqrt(members.sum(axis=1, keepdims=True))
        weights = np.ones(len(problem.labels.workers))
        if problem.has_gold:
            weights = np.maximum(worker_accuracy(problem) - 1 / len(problem.classes), LEAST_WEIGHT)
        self.weights_ = by_worker(problem, weights)

        def shares(tally: Floats) -> Floats:
            cosines = tally @ unit
            return settle(cosines / cosines.sum(axis=1, keepdims=True))

        return score_items(problem, weights, shares)


def _profiles(outputs: Any, coverage: Any) -> Profiles:
    if coverage is None:
        return as_profiles(outputs)
    matrices, covered = _by_name(outputs), _by_name(coverage)
    if not isinstance(coverage, Mapping) and len(coverage) == len(matrices):
        covered = dict(zip(matrices, coverage, strict=True))
    if matrices.keys() != covered.keys():
        raise InputError(
            f"The coverage needs one list of classes for each of the {len(matrices)} classifiers."
        )
    frames = {name: pd.DataFrame(matrix) for name, matrix in matrices.items()}
    if len({len(matrix) for matrix in matrices.values() if not isinstance(matrix, pd.DataFrame)}) > 1:
        raise InputError("The classifiers' matrices differ in length. Give each a row for every item.")
    classes = encode([name for names in covered.values() for name in names])[1]
    for name, frame in frames.items():
        if len(covered[name]) != frame.shape[1] or len(set(covered[name])) != frame.shape[1]:
            raise InputError(
                f"Classifier {name!r} has {frame.shape[1]} columns, but its coverage is {list(covered[name])}. "
                "Name a different class for each column."
            )
        filled = frame.set_axis(list(covered[name]), axis=1).reindex(columns=classes, fill_value=0.0)
        frames[name] = filled[frame.notna().any(axis=1)].reindex(frame.index)
    return as_profiles(frames)


def _by_name(parts: Mapping[Any, Any] | Sequence[Any]) -> dict[Any, Any]:
    return dict(parts if isinstance(parts, Mapping) else enumerate(parts))
