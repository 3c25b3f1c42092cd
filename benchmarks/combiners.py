"""Time the cosine combiner against pusion's, and every combiner at 100,000 and 1M items.

    python -m benchmarks.combiners [cosine] [scaling] [accuracy]

pusion pins versions of NumPy and SciPy that predate ours, so install it without them:
`pip install --no-deps pusion==0.2.0`. Without it, the peer is a per-item SciPy loop.
"""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cosine

from benchmarks.harness import best_time, print_table
from ibcc import datasets
from ibcc.data.simulate import simulate
from ibcc.fusion.combiners.cosine import combine_cosine
from ibcc.fusion.combiners.rules import RULES, combine
from ibcc.fusion.combiners.trained import (
    BehaviourKnowledgeSpace,
    DecisionTemplates,
    NaiveBayesCombiner,
    Stacking,
    WeightedVoteCombiner,
)
from ibcc.fusion.evidence.combination import adaptive_weights, combine_evidence
from ibcc.kernels.combiners import cosine_sums
from ibcc.metrics import accuracy
from ibcc.models.methods import make_method

N_CLASSIFIERS, N_CLASSES, PEER_ITEMS = 10, 10, 1000


def ensemble(n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulated probabilities, classifiers x items x classes, and the truth."""
    rng = np.random.default_rng(0)
    truth = rng.integers(N_CLASSES, size=n_items)
    scores = rng.random((N_CLASSIFIERS, n_items, N_CLASSES))
    for one in scores:
        one[np.arange(n_items), truth] += 0.3
        one /= one.sum(axis=1, keepdims=True)
    return scores, truth


def scipy_loop(outputs: np.ndarray) -> np.ndarray:
    def winner(item: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(item))
        for pair in itertools.combinations(np.flatnonzero(item.any(axis=1)), 2):
            sums[list(pair)] += 1 - cosine(*item[list(pair)])
        return item[sums.argmax()]

    return np.array([winner(item) for item in outputs.swapaxes(0, 1)])


def peer() -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    if (spec := importlib.util.find_spec("pusion")) is None:
        return "SciPy loop", scipy_loop
    # The package's own start-up imports PyTorch, which this combiner does not use.
    sys.modules["pusion"] = importlib.util.module_from_spec(spec)
    module = importlib.import_module("pusion.core.cosine_similarity_combiner")
    return "pusion", module.CosineSimilarityCombiner().combine


def has_one_winner(outputs: np.ndarray) -> np.ndarray:
    """The items with no vector of zeros and no tie between different vectors."""
    sums = cosine_sums(outputs.copy(), np.ones(len(outputs))).T
    best = outputs[sums.argmax(axis=0), np.arange(outputs.shape[1])]
    rival = (sums > sums.max(axis=0) - 1e-9) & (outputs != best).any(axis=2)
    return ~rival.any(axis=0) & outputs.any(axis=2).all(axis=0)


def against_pusion() -> None:
    name, their_combine = peer()
    scores, _ = ensemble(100_000)
    kinds = {
        "continuous": scores,
        "crisp": (scores == scores.max(axis=2, keepdims=True)).astype(float),
        "crisp, multi-label": (scores > 0.11).astype(float),
    }
    rows = []
    for kind, outputs in kinds.items():
        part = outputs[:, :PEER_ITEMS]
        same = (their_combine(part) == combine_cosine(outputs).to_numpy()[:PEER_ITEMS]).all(axis=1)
        same = same[has_one_winner(part)]
        theirs = best_time(partial(their_combine, part), 2) * outputs.shape[1] / PEER_ITEMS
        ours = best_time(partial(combine_cosine, outputs))
        times = {f"{name}, s": theirs, "ibcc, s": ours, "ratio": theirs / ours}
        rows.append({"input": kind, **times, "same result": f"{same.sum():,} of {len(same):,}"})
    print_table(rows)


def workloads(n_items: int) -> dict[str, Callable[[], Any]]:
    scores, truth = ensemble(n_items)
    labels = simulate(n_items, n_items // 100, N_CLASSES, N_CLASSIFIERS).labels
    # Training on a tenth of the items keeps the fit in proportion.
    known = pd.Series(truth[: n_items // 10])
    trained = (WeightedVoteCombiner, NaiveBayesCombiner, BehaviourKnowledgeSpace, DecisionTemplates, Stacking)
    return {
        **{rule: partial(combine, scores, rule) for rule in RULES},
        "combine_cosine": partial(combine_cosine, scores),
        "combine_evidence": partial(combine_evidence, scores, reliability=0.9),
        "adaptive_weights": partial(adaptive_weights, scores, truth),
        **{kind.__name__: lambda kind=kind: kind().fit(scores, known).predict(scores) for kind in trained},
        **{
            f"{name}, crowd": partial(make_method(name).fit, labels) for name in ("dempster-shafer", "cosine")
        },
    }


def scaling() -> None:
    small, large = workloads(100_000), workloads(1_000_000)
    rows = []
    for name in small:
        first, second = best_time(small[name]), best_time(large[name], 2)
        rows.append(
            {"combiner": name, "100,000 items, s": first, "1M items, s": second, "ratio": second / first}
        )
    print_table(rows)


def crowd_accuracy() -> None:
    scores = {}
    for name in datasets.names():
        labels, gold = datasets.load(name)
        for method in ("vote", "cosine", "dempster-shafer"):
            proba = make_method(method).fit(labels).proba_.loc[gold.index]
            group = "8 SONYC sets" if name.startswith("sonyc") else "17 standard sets"
            scores[method, group, name] = 100 * accuracy(proba.to_numpy(), proba.columns.get_indexer(gold))
    means = pd.Series(scores).groupby(level=[0, 1]).mean().unstack()
    print_table(means.rename_axis("accuracy %, no gold").reset_index().to_dict("records"))


if __name__ == "__main__":
    parts = {"cosine": against_pusion, "scaling": scaling, "accuracy": crowd_accuracy}
    for part in sys.argv[1:] or parts:
        parts[part]()
